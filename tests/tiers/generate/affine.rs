//! Makes values that are uniform, or affine in the indexes of the thread and the block, and takes them through the
//! operations that keep or break that form. Random code then overwrites them under branches and in loops.

use super::body::{Body, Register};
use super::values::Class;

/// Factors and terms. The last few make a warp's values wrap, as signed or as unsigned numbers.
const CONSTANTS: [i64; 16] =
    [0, 1, 1, 2, 3, 4, 16, 32, 33, 256, -1, -4, -20, 0x7fff_fff0, 0x0800_0000, 0xfff0];
const MASKS: [i64; 12] = [1, 3, 7, 15, 31, 63, 255, 0xffff, -2, -8, -32, 0x3e0];

impl Body {
    /// Defines a value by a short chain of index arithmetic.
    pub fn affine(&mut self) {
        let mut value = match self.rng.u8(..8) {
            0 | 1 => self.uniform(),
            2 => self.source(Class::B32),
            _ => self.varying(),
        };
        for _ in 0..self.rng.u8(..5) {
            value = self.affine_step(value);
        }
        let guard = if self.chance(self.style.guarded) { self.guard() } else { String::new() };
        let result = self.target(value.class, !guard.is_empty(), &[]);
        let bits = value.class.bits();
        if self.chance(25) {
            // If the result is also the source, this makes an induction variable of an enclosing loop.
            let old = self.source(value.class);
            emit!(self, "{guard}add.s{bits} {result}, {old}, {value}");
            emit!(self, "add.s{bits} {old}, {old}, {}", self.pick(&CONSTANTS));
        } else {
            emit!(self, "{guard}mov.b{bits} {result}, {value}");
        }
        self.wrote(&[result]);
    }

    /// Returns a word that is the same for all the lanes that have made as many turns of each loop.
    pub fn uniform(&mut self) -> Register {
        let axis = self.pick(&['x', 'x', 'y', 'z']);
        match self.rng.u8(..6) {
            0 => define!(self, B32, "mov.u32", "%{}.{axis}", self.pick(&["ctaid", "ntid", "nctaid"])),
            1 if self.output.is_some() => {
                define!(self, B32, "ld.param.b32", "[table+{}]", 4 * self.rng.u8(..16))
            }
            2 | 3 => self.step().register,
            _ => define!(self, B32, "mov.u32", "{}", self.pick(&CONSTANTS)),
        }
    }

    fn varying(&mut self) -> Register {
        let axis = self.pick(&['x', 'x', 'x', 'y', 'z']);
        match self.rng.u8(..6) {
            0 => self.thread.register,
            1 => define!(self, B32, "mov.u32", "%laneid"),
            2 | 3 => define!(self, B32, "mov.u32", "%tid.{axis}"),
            _ => self.global_index(axis),
        }
    }

    /// Computes `blockIdx * blockDim + threadIdx` along an axis.
    pub fn global_index(&mut self, axis: char) -> Register {
        let [block, size, thread] =
            ["ctaid", "ntid", "tid"].map(|name| define!(self, B32, "mov.u32", "%{name}.{axis}"));
        define!(self, B32, "mad.lo.s32", "{block}, {size}, {thread}")
    }

    fn affine_step(&mut self, value: Register) -> Register {
        let (bits, sign) = (value.class.bits(), self.pick(&['s', 'u']));
        let mut other = if self.chance(70) { self.uniform() } else { self.varying() };
        if bits == 64 {
            other = define!(self, B64, "cvt.{sign}64.{sign}32", "{other}");
        }
        let (opcode, operand) = match self.rng.u8(..16) {
            0..2 if bits == 32 => return define!(self, B64, "cvt.{sign}64.{sign}32", "{value}"),
            2 if bits == 32 => return define!(self, B64, "mul.wide.{sign}32", "{value}, {other}"),
            3 if bits == 32 => return define!(self, B32, "cvt.{sign}32.{sign}16", "{value}"),
            0..2 => return define!(self, B32, "cvt.u32.u64", "{value}"),
            2..7 => (self.pick(&["add.s", "add.s", "sub.s"]), other.to_string()),
            7..9 => ("mul.lo.s", other.to_string()),
            9..12 => {
                let count = self.pick(&[1, 2, 2, 3, 4, 5, 8, 27, 31, 32]);
                (self.pick(&["shl.b", "shl.b", "shr.u", "shr.s"]), count.to_string())
            }
            12..15 => (self.pick(&["and.b", "and.b", "or.b", "xor.b"]), self.pick(&MASKS).to_string()),
            _ => (self.pick(&["min.s", "max.u", "div.u", "rem.u", "div.s"]), other.to_string()),
        };
        let result = self.register(value.class);
        emit!(self, "{opcode}{bits} {result}, {value}, {operand}");
        result
    }

    /// Compares an affine value with a uniform one, as a test of bounds does.
    pub fn affine_condition(&mut self) -> Register {
        let (varying, bound) = (self.varying(), self.uniform());
        let value = self.affine_step(varying);
        let (relation, sign) = (self.pick(&["lt", "ge", "gt", "eq"]), self.pick(&['s', 'u']));
        if value.class == Class::B32 {
            return define!(self, Pred, "setp.{relation}.{sign}32", "{value}, {bound}");
        }
        let bound = define!(self, B64, "cvt.{sign}64.{sign}32", "{bound}");
        define!(self, Pred, "setp.{relation}.{sign}64", "{value}, {bound}")
    }
}
