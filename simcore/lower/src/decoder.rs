//! Holds one PTX instruction while `isa` lowers it: its modifiers, the IR emitted so far, and its results.
//!
//! Values are computed into scratch registers, and written to the instruction's destinations at the end. So an
//! instruction may name one register as both source and destination, however many steps it takes.

use ir::{
    BlockId, Class, Cost, Guard, Input, Modifier, Modifiers, Op, Pure, Reg, Scope, Space, Terminator, Type,
};
use ptx::ast::{Instruction, Operand};
use smallvec::SmallVec;

use crate::builder::Builder;
use crate::isa::{self, Pointer};
use crate::scope::Binding;
use crate::{LoadError, LoadErrorKind, Result};

pub type Values = SmallVec<[Reg; 4]>;

pub struct Decoder<'d, 'f, 'k> {
    pub builder: &'d mut Builder<'f, 'k>,
    pub instruction: &'d Instruction<'k>,
    /// The modifiers that nothing has taken yet.
    modifiers: Modifiers<'k>,
    /// Whether the table has allowed all the operations so far.
    is_valid: bool,
    pub guard: Option<Guard>,
    /// The block in which the lanes whose guard is false go on, once the guard has become a branch.
    pub join: Option<BlockId>,
    /// Destinations, and their values.
    results: SmallVec<[(Reg, Reg); 4]>,
    /// The first register that this instruction created.
    first_new: usize,
}

impl<'d, 'f, 'k> Decoder<'d, 'f, 'k> {
    pub fn new(builder: &'d mut Builder<'f, 'k>, instruction: &'d Instruction<'k>) -> Result<Self> {
        let (modifiers, first_new) =
            (Modifiers::new(instruction.modifiers.iter().copied()), builder.kernel.registers.count());
        let mut decoder = Self {
            builder,
            instruction,
            modifiers,
            is_valid: true,
            guard: None,
            join: None,
            results: SmallVec::new(),
            first_new,
        };
        if let Some(guard) = instruction.guard {
            decoder.guard =
                Some(Guard { predicate: decoder.predicate(guard.predicate)?, negated: guard.negated });
        }
        Ok(decoder)
    }

    /// Emits code that stands for no instruction of the text.
    pub fn synthetic(
        builder: &mut Builder<'f, 'k>,
        emit: impl FnOnce(&mut Decoder<'_, 'f, 'k>) -> Result,
    ) -> Result {
        let nothing = Instruction { guard: None, opcode: "ld", modifiers: Vec::new(), operands: Vec::new() };
        let mut decoder = Decoder::new(builder, &nothing)?;
        emit(&mut decoder)?;
        decoder.finish()
    }

    pub fn opcode(&self) -> &'k str {
        self.instruction.opcode
    }

    /// Returns the error for operands that the verifier has passed, and that lowering cannot take.
    pub fn unexpected(&self, message: impl Into<String>) -> LoadError {
        self.builder.unexpected(message.into())
    }

    pub fn unsupported(&self) -> LoadError {
        let spelling = [&[self.opcode()], &self.instruction.modifiers[..]].concat().join(".");
        let message = format!(
            "cuda-sim does not support `{spelling}`; if ptxas accepts it, build for an older GPU or leave this \
             kernel to a real one"
        );
        self.builder.error(LoadErrorKind::Unsupported, message)
    }

    pub fn has(&self, name: &str) -> bool {
        self.modifiers.left().contains(&name)
    }

    /// Returns whether the instruction has the modifier, even if that has been taken.
    pub fn was_written_with(&self, name: &str) -> bool {
        self.instruction.modifiers.contains(&name)
    }

    /// Takes the first modifier that is recognised.
    pub fn take<T>(&mut self, recognise: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.modifiers.take(recognise)
    }

    /// Takes a modifier if it is there. One that nothing takes makes the instruction unsupported.
    pub fn flag(&mut self, name: &str) -> bool {
        self.modifiers.flag(name)
    }

    /// Takes the first modifier that is one of these.
    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take(|name| choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1))
    }

    pub fn required<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.choice(choices).ok_or_else(|| self.unsupported())
    }

    pub fn required_flag(&mut self, name: &str) -> Result {
        self.required(&[(name, ())])
    }

    /// Takes all the modifiers that fit, and returns whether there was one.
    pub fn ignore(&mut self, fits: impl Fn(&str) -> bool) -> bool {
        self.modifiers.ignore(fits)
    }

    pub fn peek_type(&self) -> Option<Type> {
        self.modifiers.left().iter().find_map(|name| Type::parse(name))
    }

    /// Takes the next modifier that is one of the type's keywords.
    pub fn keyword<T: Modifier>(&mut self) -> Result<T> {
        T::take("", &mut self.modifiers).ok_or_else(|| self.unsupported())
    }

    /// Takes the next type.
    pub fn ty(&mut self) -> Result<Type> {
        self.keyword()
    }

    /// Takes the modifiers of the pure operation that has the opcode's name.
    pub fn operation(&mut self) -> Result<Pure> {
        Pure::take(self.opcode(), &mut self.modifiers).ok_or_else(|| self.unsupported())
    }

    pub fn operand_count(&self) -> usize {
        self.instruction.operands.len()
    }

    pub fn arity(&self, count: usize) -> Result {
        match self.operand_count() {
            found if found == count => Ok(()),
            found => Err(self.unexpected(format!("expected {count} operands, found {found}"))),
        }
    }

    pub fn operand(&self, index: usize) -> Result<&'d Operand<'k>> {
        self.instruction.operands.get(index).ok_or_else(|| self.unexpected("too few operands"))
    }

    pub fn input(&mut self, class: Class, input: Input) -> Reg {
        self.builder.kernel.registers.input(class, input)
    }

    pub fn constant(&mut self, class: Class, bits: u64) -> Reg {
        self.builder.kernel.registers.constant(class, bits)
    }

    pub fn reserved_shared(&mut self) -> u32 {
        self.builder.kernel.reserved_shared()
    }

    pub fn carry_flag(&self) -> Reg {
        self.builder.carry
    }

    pub fn class(&self, reg: Reg) -> Class {
        self.builder.kernel.registers.class(reg)
    }

    pub fn scratch(&mut self, class: Class) -> Reg {
        self.builder.kernel.registers.create(class, Scope::Scratch)
    }

    /// Emits a pure operation. It runs whatever the guard says, which does no harm.
    pub fn apply(&mut self, operation: Pure, sources: &[Reg]) -> Reg {
        self.is_valid &= operation.is_valid();
        let result = self.scratch(operation.types().1.class());
        self.builder.emit(operation.into(), &[result], sources);
        result
    }

    /// Applies an operation of two sources to a value and a constant.
    pub fn apply_with(&mut self, operation: Pure, value: Reg, constant: u64) -> Reg {
        let constant = self.constant(operation.types().0[1].class(), constant);
        self.apply(operation, &[value, constant])
    }

    /// Applies an operation to the operands from `first` on.
    pub fn compute(&mut self, operation: Pure, first: usize) -> Result<Reg> {
        let sources = self.sources(operation, first)?;
        Ok(self.apply(operation, &sources))
    }

    /// Lowers the whole of an instruction `d, a, b...` that is one operation.
    pub fn lanewise(&mut self, operation: Pure) -> Result<Cost> {
        isa::lanewise_flushed(self, false, operation)
    }

    /// Extends a word to a double, or cuts a double to a word, if the value is not of that class.
    pub fn resized(&mut self, value: Reg, class: Class, signed: bool) -> Reg {
        if self.class(value) == class { value } else { self.apply(isa::resize(class, signed), &[value]) }
    }

    /// Emits an operation that only the guarded lanes may run, and gives its results.
    pub fn effect(&mut self, op: Op, sources: &[Reg]) -> Values {
        self.is_valid &= op.is_valid();
        let results: Values = op.signature().results.into_iter().map(|class| self.scratch(class)).collect();
        self.builder.emit(op, &results, sources).guard = self.guard;
        results
    }

    /// Converts an address to the field of an operation, whose source is then the pointer's base.
    pub fn field(&self, Pointer { space, base, offset }: Pointer) -> ir::Pointer {
        ir::Pointer { space, class: self.class(base), offset }
    }

    /// Says that the kernel may reach the shared memory of other blocks.
    pub fn uses_cluster(&mut self) {
        self.builder.kernel.clustered = true;
    }

    /// Returns whether an operand is a predicate register.
    pub fn is_predicate(&mut self, index: usize) -> Result<bool> {
        Ok(match *self.operand(index)? {
            Operand::Name(name) => self.predicate(name.name).is_ok(),
            ref other => matches!(other, Operand::Not(_)),
        })
    }

    /// Returns a variable, or a register that holds a generic address, named without brackets.
    pub fn bare_pointer(&mut self, operand: &Operand<'k>) -> Result<Pointer> {
        if let Operand::Name(name) = operand
            && let Some(Binding::Memory(memory)) = self.builder.lookup(name.name)?
        {
            return Ok(memory.pointer);
        }
        Ok(Pointer { space: Space::Generic, base: self.read(operand, 64)?, offset: 0 })
    }

    /// Returns an integer operand of 32 or 64 bits.
    pub fn integer(&mut self, index: usize) -> Result<Reg> {
        self.source(index, 64).or_else(|_| self.source(index, 32))
    }

    /// Has `target` set to `value` when the instruction is done.
    pub fn assign(&mut self, target: Reg, value: Reg) {
        self.results.push((target, value));
    }

    fn is_new(&self, value: Reg) -> bool {
        value.index() >= self.first_new && self.builder.kernel.registers.scope(value) == Scope::Scratch
    }

    fn snapshot(&mut self, value: Reg) -> Reg {
        let copy = self.scratch(self.class(value));
        self.builder.copy(copy, value);
        copy
    }

    pub fn finish(mut self) -> Result {
        if !self.modifiers.left().is_empty() || !self.is_valid {
            return Err(self.unsupported());
        }
        let mut results = std::mem::take(&mut self.results);
        let mut direct = true;
        if results.len() > 1 {
            // Writing one result must not change another, nor the guard.
            let targets: Values = results.iter().map(|&(target, _)| target).collect();
            for (_, value) in results.iter_mut().filter(|(_, value)| targets.contains(value)) {
                *value = self.snapshot(*value);
            }
            if let Some(guard) = self.guard.filter(|guard| targets.contains(&guard.predicate)) {
                self.guard = Some(Guard { predicate: self.snapshot(guard.predicate), ..guard });
                direct = false;
            }
        }
        for &(target, value) in &results {
            let is_only_use = results.iter().filter(|result| result.1 == value).count() == 1;
            if !(direct && is_only_use && self.is_new(value) && self.redirect(value, target)) {
                self.builder.copy(target, value).guard = self.guard;
            }
        }
        if let Some(join) = self.join {
            self.builder.end_block(Terminator::Jump(join), join);
        }
        Ok(())
    }

    /// Makes the definition of a scratch value write `target` itself, if nothing after it would notice.
    fn redirect(&mut self, value: Reg, target: Reg) -> bool {
        let guard = self.guard;
        for inst in self.builder.block().insts.iter_mut().rev() {
            if inst.dst.contains(&target) {
                break;
            } else if let Some(dst) = inst.dst.iter_mut().find(|dst| **dst == value) {
                *dst = target;
                inst.guard = guard;
                return true;
            } else if inst.reads().any(|read| read == value || read == target) {
                break;
            }
        }
        false
    }
}
