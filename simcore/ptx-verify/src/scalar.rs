//! Checks an operand that is one value: a register, a constant or an address that is taken (manual, 6.2 to 6.5).

use ptx::ast::{Constant, FunctionKind, Name, Operand, StateSpace};

use crate::Result;
use crate::operand::Operands;
use crate::pattern::{Role, TypeOf, Value};
use crate::scope::Entity;
use crate::types::{Class, Type};

/// The position of the element that `.x` to `.w`, or `.r` to `.a`, select.
pub(crate) fn element_index(selector: &str) -> Option<u32> {
    ["x", "y", "z", "w", "r", "g", "b", "a"]
        .iter()
        .position(|&known| known == selector)
        .map(|index| index as u32 % 4)
}

impl<'a> Operands<'_, '_, 'a> {
    /// Some instructions take a vector or a predicate where the manual has a 32-bit source.
    pub(crate) fn may_pass_as_scalar(&mut self, operand: &Operand<'a>) -> Result<bool> {
        let is_matrix = self.is(&["mma", "wgmma", "movmatrix"]);
        let (is_vector, is_predicate) = match *operand {
            Operand::Name(name) => match self.body.lookup(name.name)? {
                Entity::Variable(variable) => (variable.vector > 1, variable.ty.class == Class::Predicate),
                _ => (false, false),
            },
            _ => (
                matches!(operand, Operand::Vector(_)),
                matches!(operand, Operand::Not(_) | Operand::Constant(Constant::F32(_))),
            ),
        };
        let takes_vectors = is_matrix || self.is(&["mbarrier", "tex", "txq", "clusterlaunchcontrol"]);
        Ok(self.doubt(is_vector && takes_vectors || is_predicate && is_matrix))
    }

    pub(crate) fn accepts(&mut self, value: &Value, found: Type) -> bool {
        let wanted = self.type_of(value);
        // ptxas may take an `.f16x2` register for a 32-bit integer where the instruction's own type is wanted.
        let takes_halves = wanted.is_integer() || matches!(wanted.class, Class::Packed | Class::Predicate);
        let is_own = matches!(value.ty, TypeOf::Instruction(_))
            || self.is(&["mul", "mad", "vote", "cvt", "dp4a", "dp2a"]);
        let is_untyped = found.class == Class::Halves && takes_halves && is_own;
        let found = if is_untyped { Type::untyped(32) } else { found };
        let fits = if value.may_be_wider { wanted.accepts_wider(found) } else { wanted.accepts(found) };
        let fits = fits || is_untyped && wanted.class == Class::Predicate;
        let is_erratic =
            wanted.class == Class::Predicate || self.is_expanded() || matches!(value.ty, TypeOf::Fixed(_));
        self.doubt(fits && (is_untyped && is_erratic || found.bits == 128 && self.is(&["cvt"])));
        fits
    }

    pub(crate) fn scalar(&mut self, value: &Value, operand: &Operand<'a>) -> Result<bool> {
        let wanted = self.type_of(value);
        let is_source = !matches!(value.role, Role::Destination | Role::DestinationOrSink | Role::Register);
        match *operand {
            Operand::Name(name) => self.named(value, name, is_source),
            Operand::Negated(name) => {
                Ok(value.role == Role::SourceOrNegated && self.named(value, name, false)?)
            }
            Operand::Sink => Ok(value.role == Role::DestinationOrSink),
            Operand::Constant(constant) => Ok(is_source && wanted.accepts_constant(constant)),
            Operand::Not(name) => {
                let is_read = is_source || value.role == Role::Register;
                Ok(is_read
                    && wanted.class == Class::Predicate
                    && self.named(value, Name { name, selector: None }, false)?)
            }
            Operand::Offset { name, .. } if is_source || value.role == Role::Register => {
                let is_plain = wanted.is_integer_or_bits()
                    && self.is(&["mov", "add", "sub", "cvta", "st", "setp", "selp"])
                    && !self.has("async");
                Ok(match self.body.lookup(name)? {
                    Entity::Variable(base) if base.space == StateSpace::Reg => {
                        is_plain && base.ty.is_integer_or_bits() && wanted.accepts(base.ty)
                            || self.doubt(true)
                    }
                    // `ptxas` lets a word take a global address if that has an offset.
                    Entity::Variable(base)
                        if base.space == StateSpace::Global
                            && wanted.bits == 32
                            && wanted.is_integer_or_bits() =>
                    {
                        self.doubt(true)
                    }
                    Entity::Variable(base) if value.role == Role::SourceOrAddress => {
                        self.address_taken(&base, wanted)?
                    }
                    Entity::Variable(base) => {
                        is_plain && wanted.bits == 64 && base.space != StateSpace::Param || self.doubt(true)
                    }
                    _ => self.doubt(true),
                })
            }
            Operand::Element { array, register, .. } if value.role == Role::SourceOrAddress => {
                Ok(match self.element(array, register)? {
                    Some(array) => self.address_taken(&array, wanted)?,
                    None => false,
                })
            }
            _ => Ok(false),
        }
    }

    fn named(&mut self, value: &Value, Name { name, selector }: Name<'a>, is_source: bool) -> Result<bool> {
        let wanted = self.type_of(value);
        let is_element = |length: u32| selector.and_then(element_index).is_some_and(|index| index < length);
        Ok(match self.body.lookup(name)? {
            Entity::Variable(register) if register.space == StateSpace::Reg => {
                let is_scalar = match (register.vector, value.selector) {
                    (1, Some(kind)) => kind.accepts(selector),
                    (1, None) => selector.is_none(),
                    (length, _) => {
                        let is_directed = ["rz", "rm", "rp"].iter().any(|rounding| self.has(rounding));
                        self.doubt(self.is_expanded() || is_directed && self.is(&["div", "rcp", "sqrt"]));
                        is_element(length)
                    }
                };
                is_scalar && self.accepts(value, register.ty)
            }
            Entity::Variable(variable) => {
                value.role == Role::SourceOrAddress
                    && selector.is_none()
                    && self.address_taken(&variable, wanted)?
            }
            Entity::Special(special) => {
                let may_read = matches!(value.role, Role::SourceOrAddress | Role::SourceOrSpecial)
                    && self.is(&["mov", "cvt"])
                    && wanted.class != Class::Float;
                let is_narrowed =
                    special.was_narrower && wanted.is_integer_or_bits() && wanted.bits < special.ty.bits;
                may_read
                    && if special.is_vector { is_element(4) } else { selector.is_none() }
                    && (is_narrowed || self.accepts(value, special.ty))
            }
            Entity::Function(prototype) if selector.is_none() => {
                if prototype.kind == FunctionKind::Entry {
                    self.body.module.target().require("3.1/35", self.body.at, "a kernel's address")?;
                }
                let is_address =
                    self.is(&["mov"]) && wanted.is_integer_or_bits() && matches!(wanted.bits, 32 | 64);
                !value.role.is_written() && (is_source && is_address || self.doubt(true))
            }
            _ => false,
        })
    }
}
