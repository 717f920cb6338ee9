//! Checks an operand that is a vector: a vector register, or elements in braces (manual, 6.4.3).

use ptx::ast::{Constant, Name, Operand, StateSpace};

use crate::operand::Operands;
use crate::pattern::{Length, Role, Selector, TypeOf, Value};
use crate::scalar::element_index;
use crate::scope::Entity;
use crate::types::{Class, Type};
use crate::{Result, ensure};

impl<'a> Operands<'_, '_, 'a> {
    pub(crate) fn vector(&mut self, value: &Value, length: u32, operand: &Operand<'a>) -> Result<bool> {
        let elements = match *operand {
            Operand::Vector(ref elements) if elements.len() == length as usize => elements,
            Operand::Name(Name { name, selector: None }) if length > 1 && !self.is_sparse() => {
                return Ok(match self.body.lookup(name)? {
                    Entity::Variable(register) if register.space == StateSpace::Reg => {
                        self.doubt(self.is_expanded() || self.is(&["cvt"]));
                        register.vector == length && self.accepts(value, register.ty)
                    }
                    Entity::Special(special) => {
                        let is_narrowed = special.was_narrower && self.type_of(value).bits == 16;
                        value.role == Role::SourceOrAddress
                            && special.is_vector
                            && length == 4
                            && (is_narrowed || self.accepts(value, special.ty))
                    }
                    _ => false,
                });
            }
            _ => return Ok(self.doubt(self.is_sparse())),
        };
        self.elements(value, elements)
    }

    fn elements(&mut self, value: &Value, elements: &[Operand<'a>]) -> Result<bool> {
        let length = elements.len() as u32;
        let (wanted, is_written) = (self.type_of(value), value.role.is_written());
        // The registers must have one width and agree with each other.
        let (mut typed, mut untyped) = (None::<Type>, None::<Type>);
        let (mut integer, mut float) = (None, None);
        let is_layered = matches!(value.ty, TypeOf::Layer);
        for (position, element) in elements.iter().enumerate() {
            let is_layer = is_layered && position == 0;
            match *element {
                Operand::Sink if is_written && !self.is(&["wgmma"]) || self.may_leave_out(value, length) => {}
                Operand::Constant(constant) if is_layer && constant.integer().is_none() => return Ok(false),
                Operand::Constant(_) if is_layer => {}
                Operand::Constant(constant) if !is_written => {
                    let first = if constant.integer().is_some() { &mut integer } else { &mut float };
                    first.get_or_insert(constant);
                }
                Operand::Name(name) => {
                    let Some(ty) = self.element_type(name, is_written)? else { return Ok(false) };
                    let first = if ty.class == Class::Bits { &mut untyped } else { &mut typed };
                    let fits = if is_layer {
                        ty.bits == 32 && ty.is_integer_or_bits()
                    } else {
                        first.get_or_insert(ty).accepts(ty)
                    };
                    if !fits {
                        return Ok(false);
                    }
                }
                _ => return Ok(false),
            }
        }
        self.doubt(length == 8 && value.may_be_wider && wanted.bits < 32);
        let constant = integer.or(float);
        let mixes = typed.is_some_and(|ty| {
            integer.is_some() && !ty.is_integer() || float.is_some() && ty.class != Class::Float
        });
        if mixes && untyped.is_none() || integer.is_some() && float.is_some() {
            return Ok(self.doubt(is_layered || untyped.is_some()));
        }
        let registers_fit = match (typed, untyped) {
            (Some(ty), _) if ty.class == Class::Predicate => {
                self.doubt(untyped.is_some() || !self.is(&["ld", "st", "mov"]))
            }
            (_, Some(ty)) => {
                self.doubt(
                    typed.is_some()
                        && self.is_expanded()
                        && !matches!(wanted.class, Class::Float | Class::Signed),
                );
                typed.is_none_or(|other| other.bits == ty.bits) && self.accepts(value, ty)
            }
            // ptxas forgets the type of a vector of integers, in most instructions.
            (Some(ty), None) => {
                let as_bits = ty.is_integer() && self.accepts(value, Type::untyped(ty.bits));
                self.doubt(as_bits && wanted.class == Class::Float && ty.bits > wanted.bits);
                self.doubt(wanted.class == Class::Bits && self.has("block_scale"));
                self.accepts(value, ty)
                    || self.doubt(self.is_sparse() && wanted.class == Class::Alternate)
                    || as_bits && (self.is(&["ld", "ldu", "st", "mov"]) || self.doubt(true))
            }
            (None, None) => constant.is_some_and(|constant| {
                wanted.accepts_constant(constant)
                    || self.doubt(self.is_expanded() || is_layered || wanted.bits == 64)
            }),
        };
        let Some(constant) = constant else { return Ok(registers_fit) };
        let is_double = matches!(constant, Constant::F64(_))
            && wanted.bits < 64
            && !self.is(&["st", "mov", "tex", "tld4"]);
        self.doubt(value.role == Role::Register || is_double || !wanted.accepts_constant(constant));
        Ok(registers_fit
            || self.doubt(matches!(elements[0], Operand::Constant(_)) && typed.or(untyped).is_some()))
    }

    /// ptxas does not always check the shape of a sparse product's operands.
    fn is_sparse(&self) -> bool {
        self.has("sp") || self.has("sp::ordered_metadata")
    }

    /// Whether `_` can be an element of a source: in a store of 256 bits, and among the narrow parts of a `mov`.
    fn may_leave_out(&self, value: &Value, length: u32) -> bool {
        let bits = self.type_of(value).bits;
        self.instruction.opcode == "st" && length * bits == 256
            || self.instruction.opcode == "mov" && bits < 32
    }

    /// The type of a name in braces. ptxas takes any scalar there, whatever its state space.
    fn element_type(&mut self, Name { name, selector }: Name<'a>, is_written: bool) -> Result<Option<Type>> {
        let (ty, length) = match self.body.lookup(name)? {
            Entity::Variable(variable) if !variable.is_array => {
                self.doubt(variable.space != StateSpace::Reg || variable.ty.class == Class::Predicate);
                self.doubt(variable.vector > 1 && self.is_expanded());
                (variable.ty, variable.vector)
            }
            Entity::Special(special) => {
                self.doubt(is_written || !self.is(&["mov", "st"]));
                (Type::untyped(special.ty.bits), if special.is_vector { 4 } else { 1 })
            }
            _ => return Ok(None),
        };
        let Some(selector) = selector else { return Ok((length == 1).then_some(ty)) };
        if length == 1 {
            return Ok(self.doubt(Selector::Part.accepts(Some(selector))).then_some(Type::untyped(32)));
        }
        ensure!(
            element_index(selector).is_some_and(|index| index < length),
            self.body.at,
            "`{name}` has no element `.{selector}`"
        );
        Ok(Some(ty))
    }

    /// Checks an operand of the form `{byte-id, thread-id}` (manual, 9.7.14.3).
    pub(crate) fn selectors(&mut self, operand: &Operand<'a>) -> Result<bool> {
        let Operand::Vector(elements) = operand else { return Ok(false) };
        let is_of_a = self.instruction.operands.iter().rev().nth(2).is_some_and(|a| std::ptr::eq(a, operand));
        let bytes = if self.has("scale_vec::4X") {
            4
        } else if self.has("kind::mxf8f6f4") {
            1
        } else {
            2
        };
        let fits = |(position, element): (usize, &Operand<'_>)| match element {
            Operand::Constant(constant) if position == 0 => {
                constant.integer().is_some_and(|byte| byte < 4 && byte % bytes == 0)
            }
            Operand::Constant(constant) => {
                constant.integer().is_some_and(|thread| thread < if is_of_a { 2 } else { 4 })
            }
            _ => true,
        };
        let index = Value {
            role: Role::Source,
            ty: TypeOf::Fixed(Type::untyped(16)),
            may_be_wider: false,
            length: Length::Scalar,
            selector: None,
        };
        Ok(elements.iter().enumerate().all(fits) && self.vector(&index, 2, operand)?)
    }
}
