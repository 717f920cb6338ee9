//! Keeps the symbol table of a function, with its nested `{ }` scopes.

use ir::{BlockId, Class, Reg, Registers, Scope};
use ptx::ast::BranchTarget;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Decoder;
use crate::isa::Pointer;

/// A register's number has 32 bits, and so at most this many digits.
const MOST_DIGITS: usize = 10;

/// A declared register: `count` elements of `bits` bits, in consecutive registers of the IR.
#[derive(Clone, Copy)]
pub struct Register {
    pub first: Reg,
    pub bits: u32,
    pub count: u32,
}

impl Register {
    pub fn create(registers: &mut Registers, bits: u32, count: u32) -> Self {
        let class = Class::of_bits(bits);
        let first = registers.create(class, Scope::Function);
        for _ in 1..count * bits.div_ceil(64) {
            registers.create(class, Scope::Function);
        }
        Self { first, bits, count }
    }

    pub fn element(self, index: u32) -> Self {
        Self { first: self.first.plus(index * self.bits.div_ceil(64)), count: 1, ..self }
    }

    pub fn parts(self) -> impl Iterator<Item = Reg> {
        (0..self.count * self.bits.div_ceil(64)).map(move |index| self.first.plus(index))
    }
}

#[derive(Clone, Copy)]
pub struct Memory {
    pub pointer: Pointer,
    /// The size of an element, by which `array[index]` scales its index.
    pub element_bytes: u64,
    /// Whether it is a `.param` that calls can pass.
    pub is_call_parameter: bool,
}

#[derive(Clone, Copy)]
pub enum Binding {
    Register(Register),
    Memory(Memory),
    /// A function, by its code address.
    Code(u64),
    Label(BlockId),
    /// `.branchtargets`, by its position in [`Scopes::tables`].
    Table(usize),
}

/// `name<N>`, whose names are bound when first used.
#[derive(Clone, Copy)]
pub struct Range {
    pub length: u32,
    pub members: Members,
}

#[derive(Clone, Copy)]
pub enum Members {
    Registers { bits: u32, count: u32, is_integer: bool },
    Memory { first: Memory, stride: u64 },
}

/// One scope. Each name has the offset in the text from which it is visible.
#[derive(Default)]
struct Level<'k> {
    names: FxHashMap<&'k str, (u32, Binding)>,
    ranges: FxHashMap<&'k str, (u32, Range)>,
}

#[derive(Default)]
pub struct Scopes<'k> {
    levels: Vec<Level<'k>>,
    pub tables: Vec<Vec<BranchTarget<'k>>>,
    /// The registers that are declared as integers, and not as bits or floats.
    pub integers: FxHashSet<Reg>,
}

impl<'k> Scopes<'k> {
    pub fn open(&mut self) {
        self.levels.push(Level::default());
    }

    pub fn close(&mut self) {
        self.levels.pop();
    }

    /// Returns whether the innermost scope is the function's body. The two outside it hold the module's names and the
    /// parameters.
    pub fn is_in_outermost_body(&self) -> bool {
        self.levels.len() == 3
    }

    fn innermost(&mut self) -> &mut Level<'k> {
        self.levels.last_mut().expect("a function opens a scope first")
    }

    /// Declares a name, and returns whether it is new in this scope.
    pub fn declare(&mut self, name: &'k str, from: u32, binding: Binding) -> bool {
        self.innermost().names.insert(name, (from, binding)).is_none()
    }

    pub fn declare_range(&mut self, name: &'k str, from: u32, range: Range) -> bool {
        self.innermost().ranges.insert(name, (from, range)).is_none()
    }

    /// Remembers what a name of the module means, under all that the function declares.
    pub fn remember(&mut self, name: &'k str, binding: Binding) {
        self.levels[0].names.insert(name, (0, binding));
    }

    pub fn label(&self, name: &str) -> Option<BlockId> {
        match self.levels.iter().rev().find_map(|level| level.names.get(name))? {
            (_, Binding::Label(block)) => Some(*block),
            _ => None,
        }
    }

    /// Returns what a name means at an offset of the text.
    pub fn lookup(&mut self, name: &'k str, at: u32, registers: &mut Registers) -> Option<Binding> {
        for level in self.levels.iter_mut().rev() {
            if let Some(&(from, binding)) = level.names.get(name)
                && from <= at
            {
                return Some(binding);
            }
            // The range's own name may end in digits too.
            let digits = name.trim_end_matches(|letter: char| letter.is_ascii_digit()).len()..name.len();
            for (prefix, number) in
                digits.skip_while(|split| name.len() - split > MOST_DIGITS).map(|split| name.split_at(split))
            {
                if let Some(&(from, range)) = level.ranges.get(prefix)
                    && from <= at
                    && (number == "0" || !number.starts_with('0'))
                    && let Some(number) = number.parse::<u32>().ok().filter(|&number| number < range.length)
                {
                    let binding = match range.members {
                        Members::Registers { bits, count, is_integer } => {
                            let register = Register::create(registers, bits, count);
                            self.integers.extend(is_integer.then_some(register.first));
                            Binding::Register(register)
                        }
                        Members::Memory { mut first, stride } => {
                            first.pointer.offset += (stride * u64::from(number)) as i64;
                            Binding::Memory(first)
                        }
                    };
                    level.names.insert(name, (from, binding));
                    return Some(binding);
                }
            }
        }
        None
    }
}

impl<'k> Decoder<'_, '_, 'k> {
    /// Returns whether a name is of a register that is declared as an integer.
    pub fn is_integer_register(&mut self, name: &'k str) -> bool {
        let Ok(Some(Binding::Register(register))) = self.builder.lookup(name) else { return false };
        self.builder.scopes.integers.contains(&register.first)
    }
}
