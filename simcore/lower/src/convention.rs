//! Implements the calling convention: how a call passes its arguments and results, and how a function takes room on the
//! stack.

use ir::{Call, Class, Op, Pure, Reg, Terminator, Type};
use ptx::SymbolKind;
use ptx::ast::{Constant, Operand};

use crate::builtins::system_call;
use crate::isa::{self, Pointer};
use crate::scope::{Binding, Register};
use crate::{Decoder, Result, Shape, SymbolId};

/// A result or an argument of a call, in the caller's frame.
struct Passed {
    pointer: Pointer,
    /// Where a result goes afterwards, if the call names a register.
    register: Option<Register>,
}

impl<'k> Decoder<'_, '_, 'k> {
    /// Lowers `call (results), target, (arguments), candidates`, where all but the target may be left out.
    pub fn call(&mut self) -> Result {
        let (results, rest) = match &self.instruction.operands[..] {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            all => (&[][..], all),
        };
        let (target, arguments) = match rest {
            [target, Operand::List(arguments), ..] => (target, &arguments[..]),
            [target, ..] => (target, &[][..]),
            [] => return Err(self.unexpected("expected a function to call")),
        };
        let (name, image) = (self.plain_name(target, "a function or a register")?, self.builder.kernel.image);
        let direct = match self.binding(name) {
            Ok(Binding::Code(_)) => image.resolve(self.builder.unit, name),
            // A declaration inside the body is not among the module's names.
            Err(_) if system_call(name).is_some() => None,
            other => other.map(|_| None)?,
        };
        let is_register = matches!(self.builder.lookup(name)?, Some(Binding::Register(_)));

        self.branch_on_guard();
        let outer_top = self.builder.frame_top;
        let mut passed = Vec::new();
        for (index, operand) in results.iter().chain(arguments).enumerate() {
            passed.push(self.pass(operand, direct, index, index >= results.len())?);
        }
        let (returned, given) = passed.split_at(results.len());
        match direct.filter(|&symbol| image.symbol(symbol).is_definition) {
            Some(symbol) if image.symbol(symbol).kind == SymbolKind::Entry => {
                return Err(self.unexpected("a kernel cannot be called"));
            }
            Some(symbol) => {
                let callee = self.builder.kernel.require(symbol);
                self.enter(None, vec![callee], &passed);
            }
            None if is_register => {
                let bits = if self.is_wider_than_word(name)? { 64 } else { 32 };
                let address = self.read(target, bits)?;
                let selector = self.resized(address, Class::Word, false);
                let callees = self.builder.kernel.require_indirect_targets([returned.len(), given.len()]);
                self.add_targets(callees.len())?;
                self.probe_target(selector);
                self.enter(Some(selector), callees, &passed);
            }
            None => {
                let given: Vec<Pointer> = given.iter().map(|passed| passed.pointer).collect();
                self.call_builtin(name, returned.first().map(|passed| passed.pointer), &given)?;
            }
        }
        for &Passed { pointer, register } in returned {
            register.map_or(Ok(()), |register| self.load_register(pointer, register))?;
        }
        self.builder.frame_top = outer_top;
        Ok(())
    }

    fn is_wider_than_word(&mut self, name: &'k str) -> Result<bool> {
        Ok(matches!(self.binding(name)?, Binding::Register(register) if register.bits > 32))
    }

    /// Passes one operand of a call. A `.param` variable is passed where it is, and a register or a constant gets a
    /// place in the frame.
    fn pass(
        &mut self,
        operand: &Operand<'k>,
        callee: Option<SymbolId>,
        index: usize,
        is_argument: bool,
    ) -> Result<Passed> {
        if let (&Operand::Constant(constant), true) = (operand, is_argument) {
            let bits = self.formal_bits(callee, index, constant)?;
            let (pointer, value) = (self.builder.reserve(8, 8)?, self.read(operand, bits)?);
            isa::store(self, pointer, bits, &[value])?;
            return Ok(Passed { pointer, register: None });
        }
        match self.binding(self.plain_name(operand, "a parameter, a register or a constant")?)? {
            Binding::Memory(memory) if memory.is_call_parameter => {
                Ok(Passed { pointer: memory.pointer, register: None })
            }
            Binding::Register(register) => {
                let bytes = (register.count * register.bits).div_ceil(8).next_power_of_two().max(8);
                let pointer = self.builder.reserve(bytes.into(), bytes)?;
                if is_argument {
                    self.store_register(pointer, register)?;
                }
                Ok(Passed { pointer, register: Some(register) })
            }
            _ => Err(self.unexpected("expected a parameter, a register or a constant")),
        }
    }

    /// Returns the width at which to pass a constant. Only a float's bits depend on the parameter's type.
    fn formal_bits(&self, callee: Option<SymbolId>, index: usize, constant: Constant) -> Result<u32> {
        let natural = if matches!(constant, Constant::F32(_)) { 32 } else { 64 };
        let Some(callee) = callee.filter(|_| constant.integer().is_none()) else { return Ok(natural) };
        let kernel = &self.builder.kernel;
        let signature = kernel.parse_function(callee)?.signature;
        let Some(formal) = signature.returns.iter().chain(&signature.params).nth(index) else {
            return Ok(natural);
        };
        Ok(Shape::of(kernel.image.text(callee), formal)?.ty.bits().clamp(16, 64))
    }

    fn enter(&mut self, selector: Option<Reg>, callees: Vec<usize>, passed: &[Passed]) {
        for (index, passed) in passed.iter().enumerate() {
            let (argument, address) =
                (self.builder.kernel.argument(index), self.address_value(passed.pointer));
            self.builder.copy(argument, address);
        }
        let site = self.builder.kernel.call_sites;
        self.builder.kernel.call_sites += 1;
        let (link, number) = (self.builder.kernel.linkage.site, self.constant(Class::Word, site.into()));
        self.builder.copy(link, number);
        self.builder.mark(Op::WillCall);
        let next = self.builder.new_block();
        self.builder.end_block(Terminator::Call(Box::new(Call { selector, callees, site, next })), next);
        self.builder.mark(Op::Returned);
    }

    pub fn stack_pointer(&mut self) -> Reg {
        self.builder.frame.allocates = true;
        self.builder.kernel.linkage.stack_pointer
    }

    /// Takes `size` bytes of stack, and gives their local address.
    pub fn allocate(&mut self, size: Reg, align: u32) -> Reg {
        let (pointer, charge) = (self.stack_pointer(), self.builder.kernel.linkage.stack_charge);
        let pushed = self.effect(Op::Push { align }, &[size, size, pointer, charge]);
        self.assign(pointer, pushed[1]);
        self.assign(charge, pushed[2]);
        pushed[0]
    }

    pub fn restore_stack(&mut self, saved: Reg) {
        let (pointer, charge) = (self.stack_pointer(), self.builder.kernel.linkage.stack_charge);
        let mut saturating_sub = |a: Reg, b: Reg| {
            let greater = self.apply(Pure::Max { ty: Type::U32 }, &[a, b]);
            self.apply(Pure::Sub { ty: Type::U32 }, &[greater, b])
        };
        let freed = saturating_sub(pointer, saved);
        let rest = saturating_sub(charge, freed);
        self.assign(charge, rest);
        self.assign(pointer, saved);
    }
}
