//! Reads and writes an instruction's operands (manual, chapter 6 and 9.4.1).

use ir::{Class, Pure, Reg, Space, Type};
use ptx::ast::{Name, Operand};
use smallvec::SmallVec;

use crate::isa::{self, Pointer};
use crate::scope::{Binding, Memory, Register};
use crate::shape::constant_bits;
use crate::{Decoder, Result, Values};

const SINK: &Operand<'static> = &Operand::Sink;

impl<'d, 'k> Decoder<'d, '_, 'k> {
    pub fn binding(&mut self, name: &'k str) -> Result<Binding> {
        self.builder.lookup(name)?.ok_or_else(|| self.unexpected(format!("`{name}` is not declared")))
    }

    /// Returns a register, or one element of a vector register.
    fn register(&mut self, name: Name<'k>) -> Result<Register> {
        let Binding::Register(register) = self.binding(name.name)? else {
            return Err(self.unexpected(format!("`{}` is no register", name.name)));
        };
        let Some(selector) = name.selector else { return Ok(register) };
        let index = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|&known| known == selector);
        match index.map(|index| index as u32 % 4) {
            Some(index) if index < register.count && register.count > 1 => Ok(register.element(index)),
            _ => Err(self.unexpected(format!("`{}` has no element `.{selector}`", name.name))),
        }
    }

    pub fn predicate(&mut self, name: &'k str) -> Result<Reg> {
        let register = self.register(Name { name, selector: None })?;
        Ok(self.fitting(register, 1)?.first)
    }

    /// Checks a scalar register's width. Only loads, stores and conversions accept a register that is wider than their
    /// type.
    fn fitting(&self, register: Register, bits: u32) -> Result<Register> {
        let may_be_wider = bits > 1 && matches!(self.opcode(), "ld" | "ldu" | "st" | "cvt");
        if register.count == 1 && (register.bits == bits || may_be_wider && register.bits > bits) {
            return Ok(register);
        }
        let describe = |bits: u32| if bits == 1 { "a predicate".to_owned() } else { format!("{bits} bits") };
        let found = if register.count == 1 { describe(register.bits) } else { "a vector".to_owned() };
        Err(self.unexpected(format!("expected {}, found {found}", describe(bits))))
    }

    pub fn immediate(&self, index: usize) -> Result<u64> {
        let value =
            if let Operand::Constant(constant) = self.operand(index)? { constant.integer() } else { None };
        value.ok_or_else(|| self.unexpected("expected an integer constant"))
    }

    /// Returns all the instruction's modifiers in their order, taken or not.
    pub fn spelling(&self) -> &'d [&'k str] {
        &self.instruction.modifiers
    }

    /// Returns an operand without its minus sign and without a selector that `parse` knows; that selector; and whether
    /// there was a sign.
    pub fn undecorated<T>(
        &self,
        index: usize,
        parse: fn(&str) -> Option<T>,
    ) -> Result<(Operand<'k>, Option<T>, bool)> {
        let operand = self.operand(index)?;
        let (&Operand::Name(name) | &Operand::Negated(name)) = operand else {
            return Ok((operand.clone(), None, false));
        };
        let parsed = name.selector.and_then(parse);
        let plain = Name { selector: name.selector.filter(|_| parsed.is_none()), ..name };
        Ok((Operand::Name(plain), parsed, matches!(operand, Operand::Negated(_))))
    }

    pub fn source(&mut self, index: usize, bits: u32) -> Result<Reg> {
        self.read(self.operand(index)?, bits)
    }

    /// Returns the operands from `first` on, as the sources of an operation.
    pub fn sources(&mut self, operation: Pure, first: usize) -> Result<Values> {
        if !operation.is_valid() {
            return Err(self.unsupported());
        }
        (first..).zip(operation.types().0).map(|(index, ty)| self.source(index, ty.bits())).collect()
    }

    /// Reads a scalar of up to 64 bits.
    pub fn read(&mut self, operand: &Operand<'k>, bits: u32) -> Result<Reg> {
        let class = Class::of_bits(bits);
        let value = match *operand {
            Operand::Constant(constant) => self.constant(class, constant_bits(constant, bits)),
            Operand::Not(name) => {
                let predicate = self.predicate(name)?;
                self.apply(Pure::Not { ty: Type::Pred }, &[predicate])
            }
            Operand::Name(name) => match self.builder.lookup(name.name)? {
                Some(Binding::Code(address)) => self.constant(Class::Double, address),
                Some(Binding::Memory(memory)) => self.address_value(memory.pointer),
                None => match isa::special_register(self, name) {
                    Some(value) => value,
                    None => return Err(self.unexpected(format!("`{}` is not declared", name.name))),
                },
                Some(_) => {
                    let register = self.register(name)?;
                    self.fitting(register, bits)?.first
                }
            },
            Operand::Offset { .. } | Operand::Element { .. } => {
                let pointer = self.address(operand)?.1;
                self.address_value(pointer)
            }
            // Compilers write a vector of one.
            Operand::Vector(ref elements) if elements.len() == 1 => self.read(&elements[0], bits)?,
            _ => return Err(self.unexpected("expected a register or a constant")),
        };
        if (self.class(value) == Class::Predicate) != (class == Class::Predicate) {
            return Err(self.unexpected("a predicate and a number cannot stand for each other"));
        }
        Ok(self.resized(value, class, false))
    }

    pub fn address_value(&mut self, pointer: Pointer) -> Reg {
        if pointer.offset == 0 {
            return pointer.base;
        }
        let ty = if self.class(pointer.base) == Class::Word { Type::U32 } else { Type::U64 };
        self.apply_with(Pure::Add { ty }, pointer.base, pointer.offset as u64)
    }

    /// Returns an address, and the variable that it is in if it names one. The space is the variable's, or generic.
    fn address(&mut self, operand: &Operand<'k>) -> Result<(Option<Memory>, Pointer)> {
        let (name, offset) = match *operand {
            Operand::Address(address) => (address.base, address.offset),
            Operand::Offset { name, offset } => (Some(name), offset),
            Operand::Element { array, .. } => (Some(array), 0),
            _ => return Err(self.unexpected("expected an address")),
        };
        let bare = |base| (None, Pointer { space: Space::Generic, base, offset });
        let memory = match name.map(|name| self.binding(name)).transpose()? {
            Some(Binding::Memory(memory)) => memory,
            _ if matches!(operand, Operand::Element { .. }) => {
                return Err(self.unexpected("expected an array"));
            }
            Some(Binding::Register(Register { first, bits: 32 | 64, count: 1 })) => return Ok(bare(first)),
            None => return Ok(bare(self.constant(Class::Double, 0))),
            Some(_) => {
                return Err(self.unexpected("an address is a variable, or a register of 32 or 64 bits"));
            }
        };
        let mut pointer = Pointer { offset: memory.pointer.offset.wrapping_add(offset), ..memory.pointer };
        if let Operand::Element { register, offset, .. } = *operand {
            let size = memory.element_bytes;
            pointer.offset = pointer.offset.wrapping_add(offset.wrapping_mul(size as i64));
            if let Some(name) = register {
                let (None, index) = self.address(&Operand::Offset { name, offset: 0 })? else {
                    return Err(self.unexpected("an index is a register"));
                };
                let sources = [(pointer.base, false), (index.base, true)];
                let sources = sources.map(|(value, signed)| self.resized(value, Class::Double, signed));
                let bytes = self.apply_with(Pure::Mul { ty: Type::U64 }, sources[1], size);
                pointer.base = self.apply(Pure::Add { ty: Type::U64 }, &[sources[0], bytes]);
            }
        }
        Ok((Some(memory), pointer))
    }

    /// Returns the address operand of an access to `space`.
    pub fn pointer(&mut self, index: usize, space: Space) -> Result<Pointer> {
        let (variable, pointer) = self.address(self.operand(index)?)?;
        let Some(variable) = variable else {
            // A device function's own parameters are in local memory.
            let is_own = space == Space::Param
                && !self.builder.is_entry
                && self.instruction.modifiers.contains(&"param");
            return Ok(Pointer { space: if is_own { Space::Local } else { space }, ..pointer });
        };
        if space == pointer.space
            || space == Space::Generic
            || space == Space::Param && variable.is_call_parameter
        {
            return Ok(pointer);
        }
        Err(self.unexpected("the variable is in another state space than the instruction's"))
    }

    /// Returns where an access is in the kernel's parameters, if that is known and it is a good one.
    pub fn parameter_offset(&self, pointer: Pointer, size: usize) -> Option<u32> {
        let kernel = &self.builder.kernel;
        let base = kernel.registers.constant_of(pointer.base).filter(|_| pointer.space == Space::Param)?;
        let offset = u32::try_from(base.checked_add_signed(pointer.offset)?).ok()?;
        let fits = offset as usize + size <= kernel.info.param_bytes as usize;
        (fits && (offset as usize).is_multiple_of(size)).then_some(offset)
    }

    /// Returns how many elements an operand has: 1 for a scalar.
    pub fn vector_length(&mut self, operand: &Operand<'k>) -> u32 {
        match *operand {
            Operand::Vector(ref elements) => elements.len() as u32,
            Operand::Name(Name { name, selector: None }) => match self.builder.lookup(name) {
                Ok(Some(Binding::Register(register))) => register.count,
                _ => 1,
            },
            _ => 1,
        }
    }

    fn elements<'o>(
        &mut self,
        operand: &'o Operand<'k>,
        count: u32,
    ) -> Result<SmallVec<[Element<'o, 'k>; 4]>> {
        let found = self.vector_length(operand);
        if found != count {
            return Err(self.unexpected(format!("expected {count} elements, found {found}")));
        }
        Ok(match operand {
            Operand::Vector(elements) => elements.iter().map(Element::Written).collect(),
            &Operand::Name(name) if count > 1 => {
                let register = self.register(name)?;
                (0..count).map(|index| Element::Of(register.element(index))).collect()
            }
            _ => [Element::Written(operand)].into_iter().collect(),
        })
    }

    /// Returns the register of an element, unless it is `_`.
    fn element_register(&mut self, element: Element<'_, 'k>, bits: u32) -> Result<Option<Register>> {
        let register = match element {
            Element::Of(register) => register,
            Element::Written(&Operand::Name(name)) => self.register(name)?,
            Element::Written(Operand::Sink) => return Ok(None),
            Element::Written(_) => return Err(self.unexpected("expected a register")),
        };
        self.fitting(register, bits).map(Some)
    }

    /// Reads `count` values, each of which is two doubles if it has 128 bits.
    pub fn read_vector(&mut self, operand: &Operand<'k>, count: u32, bits: u32) -> Result<Values> {
        // A special register such as `%tid` is a vector of four.
        if let (&Operand::Name(Name { name, selector: None }), 4, 32) = (operand, count, bits)
            && self.builder.lookup(name)?.is_none()
        {
            let elements =
                ["x", "y", "z", "w"].map(|axis| Operand::Name(Name { name, selector: Some(axis) }));
            return elements.iter().map(|element| self.read(element, bits)).collect();
        }
        let mut values = Values::new();
        for element in self.elements(operand, count)? {
            match element {
                // A vector store may leave an element open.
                Element::Written(Operand::Sink) => return Err(self.unsupported()),
                Element::Written(operand) if bits <= 64 => values.push(self.read(operand, bits)?),
                _ => {
                    let parts = self.element_register(element, bits)?.into_iter().flat_map(Register::parts);
                    for part in parts.take(bits.div_ceil(64) as usize) {
                        values.push(self.resized(part, Class::of_bits(bits), false));
                    }
                }
            }
        }
        Ok(values)
    }

    /// Writes `count` values. Those of under 32 bits must already be extended to a word if their registers may be
    /// wider.
    pub fn write_vector(
        &mut self,
        operand: &Operand<'k>,
        count: u32,
        bits: u32,
        signed: bool,
        values: &[Reg],
    ) -> Result {
        let elements = self.elements(operand, count)?;
        for (element, values) in elements.into_iter().zip(values.chunks(bits.div_ceil(64) as usize)) {
            let Some(register) = self.element_register(element, bits)? else { continue };
            let mut last = values[0];
            for (index, part) in register.parts().enumerate() {
                last = match values.get(index) {
                    Some(&value) => self.resized(value, self.class(part), signed),
                    None if signed => self.apply_with(Pure::Shr { ty: Type::S64 }, last, 63),
                    None => self.constant(Class::Double, 0),
                };
                self.assign(part, last);
            }
        }
        Ok(())
    }

    pub fn write(&mut self, operand: &Operand<'k>, bits: u32, value: Reg) -> Result {
        self.write_vector(operand, 1, bits, false, &[value])
    }

    pub fn result(&mut self, index: usize, bits: u32, value: Reg) -> Result {
        self.write(self.operand(index)?, bits, value)
    }

    /// Returns whether a destination has more than `bits` bits.
    pub fn is_wider(&mut self, operand: &Operand<'k>, bits: u32) -> Result<bool> {
        Ok(self
            .element_register(Element::Written(operand), bits)?
            .is_some_and(|register| register.bits > bits))
    }

    /// Returns the two sides of `a|p`. The second is `_` if the operand has only one.
    pub fn pair(&self, index: usize) -> Result<(&'d Operand<'k>, &'d Operand<'k>)> {
        Ok(match self.operand(index)? {
            Operand::Pair(first, second) => (first, second),
            only => (only, SINK),
        })
    }

    /// Passes a register of a call through memory. A predicate takes a word.
    pub fn store_register(&mut self, pointer: Pointer, register: Register) -> Result {
        if register.bits == 1 {
            let word = isa::truth(self, register.first);
            return isa::store(self, pointer, 32, &[word]);
        }
        isa::store(self, pointer, register.bits, &register.parts().collect::<Values>())
    }

    pub fn load_register(&mut self, pointer: Pointer, register: Register) -> Result {
        if register.bits == 1 {
            let word = isa::load(self, pointer, 1, 32, false)?[0];
            let predicate = isa::nonzero(self, word);
            self.assign(register.first, predicate);
            return Ok(());
        }
        let values = isa::load(self, pointer, register.count, register.bits, false)?;
        register.parts().zip(values).for_each(|(part, value)| self.assign(part, value));
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Element<'o, 'k> {
    Written(&'o Operand<'k>),
    /// An element of a vector register.
    Of(Register),
}
