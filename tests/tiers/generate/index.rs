//! Indexes and conditions, whose patterns across a warp change with the warp, the block and a loop's turn.

use super::body::{Body, Index, Register};
use super::values::Class;

impl Body {
    /// A word that is below `count`.
    pub fn index(&mut self, count: u32) -> Register {
        let mut index = self.pattern();
        if self.chance(20) {
            let (other, condition) = (self.pattern(), self.condition());
            let register =
                define!(self, B32, "selp.b32", "{}, {}, {condition}", index.register, other.register);
            index = Index { register, most: index.most.max(other.most) };
        }
        self.below(index, count)
    }

    pub fn below(&mut self, Index { register, most }: Index, count: u32) -> Register {
        match self.rng.u8(..6) {
            _ if most < count => register,
            0 => define!(self, B32, "rem.u32", "{register}, {count}"),
            1 if most < 2 * count => define!(self, B32, "min.u32", "{register}, {}", count - 1),
            _ => define!(self, B32, "and.b32", "{register}, {}", (1 << count.ilog2()) - 1),
        }
    }

    fn pattern(&mut self) -> Index {
        let thread @ Index { register: id, most } = self.thread;
        let index = |register, most| Index { register, most };
        let mut sum = match self.rng.u8(..17) {
            0 => return index(self.source(Class::B32), u32::MAX),
            1 => self.step(),
            2 => index(define!(self, B32, "mov.u32", "%tid.x"), self.style.block[0] - 1),
            3 => index(define!(self, B32, "mov.u32", "%tid.y"), self.style.block[1] - 1),
            4 => index(define!(self, B32, "xor.b32", "{id}, {}", self.rng.u8(1..32)), most | 31),
            5 => index(define!(self, B32, "sub.s32", "{most}, {id}"), most),
            6 => index(define!(self, B32, "shr.u32", "{id}, {}", self.rng.u8(1..6)), most / 2),
            7 => {
                let [x, y] = ['x', 'y'].map(|axis| define!(self, B32, "mov.u32", "%tid.{axis}"));
                let ([width, height, _], pitch) = (self.style.block, self.pick(&[17, 32, 33, 64]));
                index(define!(self, B32, "mad.lo.s32", "{y}, {pitch}, {x}"), (height - 1) * pitch + width - 1)
            }
            8 => {
                let axis = self.pick(&[0, 0, 1, 2]);
                let count = self.style.grid[axis] * self.style.block[axis];
                index(self.global_index(['x', 'y', 'z'][axis]), count - 1)
            }
            9 => index(define!(self, B32, "and.b32", "{id}, {}", self.pick(&[3, 15, 31, -4, -32])), most),
            10 => {
                // The rows of a tile are padded, as in a transpose.
                let (shift, pitch) = (self.rng.u32(2..6), self.pick(&[1, 33, 40]));
                let row = define!(self, B32, "shr.u32", "{id}, {shift}");
                let column = define!(self, B32, "and.b32", "{id}, {}", (1 << shift) - 1);
                index(
                    define!(self, B32, "mad.lo.s32", "{row}, {pitch}, {column}"),
                    (most >> shift) * pitch + 31,
                )
            }
            _ => thread,
        };
        if self.chance(8) {
            let shift = self.rng.u32(1..6);
            sum = index(define!(self, B32, "shl.b32", "{}, {shift}", sum.register), sum.most << shift);
        } else if self.chance(20) {
            let stride = self.pick(&[2, 3, 4, 8, 32, 33]);
            sum = index(define!(self, B32, "mul.lo.s32", "{}, {stride}", sum.register), sum.most * stride);
        } else if self.chance(10) {
            let stride = self.step();
            let product = define!(self, B32, "mul.lo.s32", "{}, {}", sum.register, stride.register);
            sum = index(product, sum.most * stride.most);
        }
        if self.chance(60) {
            let (step, scale) = (self.step(), self.pick(&[1, 1, 8, 32, most + 1]));
            let register = define!(self, B32, "mad.lo.s32", "{}, {scale}, {}", step.register, sum.register);
            sum = index(register, sum.most + step.most * scale);
        }
        sum
    }

    /// The block's index, or a loop's counter.
    pub fn step(&mut self) -> Index {
        self.counters.get(self.rng.usize(..=self.counters.len())).copied().unwrap_or(self.block)
    }

    /// True or false for a whole block, if the loops' counters are the same for it.
    pub fn step_condition(&mut self) -> Register {
        let (step, relation) = (self.step(), self.pick(&["lt", "ge", "ne", "eq"]));
        define!(self, Pred, "setp.{relation}.u32", "{}, {}", step.register, self.rng.u32(..=step.most).max(1))
    }

    pub fn condition(&mut self) -> Register {
        let Index { register: id, most } = self.thread;
        match self.rng.u8(..9) {
            0 => self.source(Class::Pred),
            8 => self.affine_condition(),
            1 | 2 => self.step_condition(),
            3 | 4 => {
                let relation = self.pick(&["lt", "ge", "lt", "ne", "eq"]);
                define!(self, Pred, "setp.{relation}.u32", "{id}, {}", self.rng.u32(..=most))
            }
            choice => {
                let word = if choice == 5 { self.source(Class::B32) } else { id };
                let bits = define!(self, B32, "and.b32", "{word}, {}", self.pick(&[1, 3, 8, 16, 31, 32, 96]));
                define!(self, Pred, "setp.ne.u32", "{bits}, 0")
            }
        }
    }

    /// A different number for each thread, below the size of the block. The whole block must be here.
    pub fn permutation(&mut self) -> Register {
        let Index { register: id, most } = self.thread;
        let threads = most + 1;
        let other = match self.rng.u8(..6) {
            0 => define!(self, B32, "sub.s32", "{most}, {id}"),
            1 => define!(self, B32, "xor.b32", "{id}, {}", self.rng.u32(..1 << threads.trailing_zeros())),
            2 | 3 => {
                // No block's size has the factor 13.
                let (factor, step) = (self.pick(&[1, 13]), self.step().register);
                let sum = define!(self, B32, "mad.lo.s32", "{id}, {factor}, {step}");
                define!(self, B32, "rem.u32", "{sum}, {threads}")
            }
            _ => return id,
        };
        if self.chance(50) {
            return other;
        }
        let condition = self.step_condition();
        define!(self, B32, "selp.b32", "{id}, {other}, {condition}")
    }
}
