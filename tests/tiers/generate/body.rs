//! A function as it is being written: its text, the values that are defined at its end, and their way to the output.

use std::fmt::{self, Write};

use fastrand::Rng;

use super::function::{INPUT_BYTES, INPUTS};
use super::memory::{Region, Site};
use super::values::{Class, pick};
use super::{Row, Style};

/// Writes an instruction.
macro_rules! emit {
    ($body:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $body.instruction(&text)
    }};
}

/// Writes an instruction with a new register for its result, and gives that. Random code will not touch it.
macro_rules! define {
    ($body:expr, $class:ident, $opcode:literal, $($format:tt)*) => {{
        let sources = format!($($format)*);
        let result = $body.register($crate::generate::values::Class::$class);
        $body.instruction(&format!("{} {result}, {sources}", format_args!($opcode)));
        result
    }};
}

#[derive(Clone, Copy, PartialEq, Default)]
pub struct Register {
    pub class: Class,
    number: u32,
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "%{}{}", self.class.letter(), self.number)
    }
}

/// A register that every active lane has written, and that random code may read and overwrite.
struct Value {
    register: Register,
    /// The depth of the scope at whose end the value goes out of use.
    depth: u32,
    is_unread: bool,
}

/// A word that is at most `most`.
#[derive(Clone, Copy, Default)]
pub struct Index {
    pub register: Register,
    pub most: u32,
}

/// Which threads are sure to reach a point together.
#[derive(Clone, Copy, Default)]
pub struct Convergence {
    /// Whether all the block's threads that have not exited reach the point.
    pub is_block: bool,
    /// A mask of the warp's lanes.
    pub members: Option<Register>,
}

#[derive(Default)]
pub struct Body {
    pub rng: Rng,
    pub style: Style,
    text: String,
    registers: [u32; 6],
    labels: u32,
    values: Vec<Value>,
    /// The depth of the current scope. The first values are of depth 0, and last to the end.
    pub depth: u32,
    /// A hash of the values that have no row.
    pub sum: Register,
    /// The thread's place in a row of words, and in one of doubles. Only a kernel has them.
    pub output: Option<[Register; 2]>,
    pub rows: Vec<Row>,
    /// The thread's places in the first halves of the integers, the singles and the doubles. Only a kernel has them.
    pub inputs: Option<[Register; 3]>,
    /// Linear, in the block and in the grid.
    pub thread: Index,
    pub block: Index,
    /// The counters of the enclosing loops. They are the same for a whole block if `convergence.is_block`.
    pub counters: Vec<Index>,
    pub convergence: Convergence,
    /// Labels that any lane may branch to.
    pub escapes: Vec<String>,
    pub regions: Vec<Region>,
    pub sites: Vec<Site>,
    /// How many functions there are to call.
    pub callees: u32,
    pub statements_left: u32,
    /// The fault comes when so many statements are left.
    pub fault_at: Option<u32>,
}

impl Body {
    pub fn new(rng: Rng, style: Style) -> Self {
        let mut body = Self { rng, style, ..Self::default() };
        body.sum = define!(body, B32, "mov.b32", "0");
        body.thread = body.linear("tid", style.block);
        body.block = body.linear("ctaid", style.grid);
        body
    }

    fn linear(&mut self, name: &str, shape: [u32; 3]) -> Index {
        let mut register = define!(self, B32, "mov.u32", "%{name}.x");
        for (axis, step, size) in [('y', shape[0], shape[1]), ('z', shape[0] * shape[1], shape[2])] {
            if size > 1 {
                let part = define!(self, B32, "mov.u32", "%{name}.{axis}");
                register = define!(self, B32, "mad.lo.s32", "{part}, {step}, {register}");
            }
        }
        Index { register, most: shape.iter().product::<u32>() - 1 }
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(&mut self.rng, choices)
    }

    pub fn instruction(&mut self, text: &str) {
        self.text.extend(["    ", text, ";\n"]);
    }

    pub fn line(&mut self, text: &str) {
        self.text.extend([text, "\n"]);
    }

    pub fn label(&mut self) -> String {
        self.labels += 1;
        format!("$L{}", self.labels)
    }

    pub fn register(&mut self, class: Class) -> Register {
        self.registers[class as usize] += 1;
        Register { class, number: self.registers[class as usize] - 1 }
    }

    /// A value to read. Those that nothing has read yet are the likeliest.
    pub fn source(&mut self, class: Class) -> Register {
        let unread = self.values.iter().rposition(|value| value.register.class == class && value.is_unread);
        let index = unread.filter(|_| self.chance(50)).unwrap_or_else(|| self.any_value(class));
        let value = &mut self.values[index];
        value.is_unread &= value.depth != self.depth;
        value.register
    }

    fn any_value(&mut self, class: Class) -> usize {
        let mut indexes = (0..self.values.len()).filter(|&index| self.values[index].register.class == class);
        indexes.nth(self.rng.usize(..indexes.clone().count())).expect("a value of each class")
    }

    /// A load from the inputs, which have more special values than arithmetic leaves.
    pub fn input(&mut self, class: Class) -> Register {
        let which = INPUTS.iter().position(|&content| content == class).unwrap_or(0);
        let (pointer, value) = (self.inputs.expect("a kernel")[which], self.register(class));
        let offset = class.bits() / 8 * self.rng.u32(..INPUT_BYTES / 16);
        emit!(self, "ld.global.nc.b{} {value}, [{pointer}+{offset}]", class.bits());
        value
    }

    /// A value, an input or an immediate.
    pub fn operand(&mut self, class: Class) -> String {
        if class != Class::Pred && self.inputs.is_some() && self.chance(self.style.fresh) {
            return self.input(class).to_string();
        }
        match class != Class::Pred && self.chance(20) {
            true => class.literal(class.value(&mut self.rng, self.style.special.max(15))),
            false => self.source(class).to_string(),
        }
    }

    /// A register to write, which is none of `others`. [`Self::wrote`] must follow the instruction.
    pub fn target(&mut self, class: Class, is_guarded: bool, others: &[Register]) -> Register {
        if is_guarded || self.chance(self.style.in_place) {
            let index = self.any_value(class);
            let Value { register, is_unread, .. } = self.values[index];
            if !others.contains(&register) {
                if is_unread {
                    self.observe(register);
                }
                return register;
            }
        }
        let register = self.register(class);
        if is_guarded {
            let old = self.source(class);
            self.copy(register, old);
        }
        register
    }

    pub fn copy(&mut self, to: Register, from: Register) {
        emit!(self, "mov.{} {to}, {from}", to.class.untyped());
    }

    /// Makes values of the registers, and retires others if there are too many.
    pub fn wrote(&mut self, registers: &[Register]) {
        for &register in registers {
            let is_unread = !self.chance(self.style.observed);
            if !is_unread {
                self.observe(register);
            }
            match self.values.iter_mut().find(|value| value.register == register) {
                Some(value) => value.is_unread = is_unread,
                None => self.values.push(Value { register, depth: self.depth, is_unread }),
            }
        }
        let first = self.values.partition_point(|value| value.depth < self.depth);
        while self.depth > 0 && self.values.len() - first > self.style.live {
            let value = self.values.remove(self.rng.usize(first..self.values.len()));
            self.retire(value);
        }
    }

    /// What `write` defines ends with it.
    pub fn scope(&mut self, write: impl FnOnce(&mut Self)) {
        let sites = self.sites.len();
        self.depth += 1;
        write(self);
        self.retire_scope();
        self.depth -= 1;
        self.sites.truncate(sites);
    }

    pub fn retire_scope(&mut self) {
        let first = self.values.partition_point(|value| value.depth < self.depth);
        self.values.split_off(first).into_iter().for_each(|value| self.retire(value));
    }

    fn retire(&mut self, value: Value) {
        if value.is_unread || value.depth == 0 {
            self.observe(value.register);
        }
    }

    /// Makes the output depend on a register. A row tells more than the sum, but keeps only a loop's last turn.
    pub fn observe(&mut self, register: Register) {
        let (sum, has_room) = (self.sum, self.output.is_some() && self.rows.len() < self.style.rows);
        let word = match register.class {
            Class::Pred => define!(self, B32, "selp.b32", "0x9e3779b9, 1, {register}"),
            Class::B16 => define!(self, B32, "cvt.u32.u16", "{register}"),
            _ => register,
        };
        if self.output.is_some() && (self.depth == 0 || has_room) {
            self.store_row(word, register);
            if self.counters.is_empty() {
                return;
            }
        }
        emit!(self, "shf.l.wrap.b32 {sum}, {sum}, {sum}, 7");
        if word.class.bits() == 64 {
            let [low, high] = [Class::B32; 2].map(|class| self.register(class));
            emit!(self, "mov.b64 {{{low}, {high}}}, {word}");
            emit!(self, "mad.lo.u32 {sum}, {high}, 77, {sum}");
            emit!(self, "xor.b32 {sum}, {sum}, {low}");
        } else {
            emit!(self, "add.u32 {sum}, {sum}, {word}");
        }
    }

    /// Stores `data`, which shows `register`, in a new row of the output.
    pub fn store_row(&mut self, data: Register, register: Register) {
        let (bits, start) = (data.class.bits(), self.rows.last().map_or(0, |row| row.bytes.end));
        let pointer = self.output.expect("a kernel")[bits as usize / 64];
        let length = (self.style.threads() * self.style.blocks() * bits / 8).next_multiple_of(8);
        emit!(self, "st.global.b{bits} [{pointer}+{start}], {data}");
        self.rows.push(Row { bytes: start..start + length as usize, size: bits as usize / 8, register });
    }

    /// The text between the function's braces.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for (class, count) in Class::ALL.into_iter().zip(self.registers) {
            let _ = writeln!(text, "    .reg .{} %{}<{count}>;", class.untyped(), class.letter());
        }
        text + &self.text
    }
}
