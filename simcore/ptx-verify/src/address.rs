//! Checks the operands that are addresses, and the handles of textures, surfaces and tensor maps (manual, 6.4).

use ptx::ast::{Address, Name, Operand, StateSpace};

use crate::operand::Operands;
use crate::pattern::{Handle, Slot};
use crate::scope::Entity;
use crate::types::{Class, Type};
use crate::variable::{Place, Variable};
use crate::{Problem, ProblemKind, Result, ensure};

impl<'a> Operands<'_, '_, 'a> {
    /// An address in `space`, or else a generic one, for which a variable may be in the spaces of `generic`.
    pub(crate) fn address(
        &mut self,
        operand: &Operand<'a>,
        space: Option<StateSpace>,
        generic: &[StateSpace],
    ) -> Result<bool> {
        let at = self.body.at;
        let variable = match *operand {
            Operand::Address(Address { base, suffix, .. }) => {
                if let Some(suffix) = suffix {
                    let is_global = matches!(space, None | Some(StateSpace::Global));
                    let is_allowed = suffix == "unified" && self.is(&["ld", "ldu"]) && is_global;
                    ensure!(is_allowed, at, "this address cannot have `.{suffix}`");
                }
                let Some(base) = base else {
                    let is_allowed = space == Some(StateSpace::Local) || self.doubt(self.is(&["fence"]));
                    ensure!(is_allowed, at, "only a local address can be a constant");
                    return Ok(true);
                };
                match self.body.lookup(base)? {
                    Entity::Variable(variable) => variable,
                    Entity::Special(special) => {
                        return Ok(self.doubt(!special.is_vector && special.ty.is_integer_or_bits()));
                    }
                    _ => return Ok(false),
                }
            }
            Operand::Element { array, register, .. } => match self.element(array, register)? {
                Some(array) => array,
                None => return Ok(false),
            },
            _ => return Ok(false),
        };
        if variable.space == StateSpace::Reg {
            // ptxas lets the asynchronous and the matrix instructions widen an address.
            let is_plain = self.is(&[
                "ld",
                "ldu",
                "st",
                "atom",
                "red",
                "prefetch",
                "prefetchu",
                "applypriority",
                "discard",
                "mbarrier",
                "multimem",
            ]);
            let is_wide = space.is_none_or(|space| space == StateSpace::Global)
                && is_plain
                && !self.has("async")
                && !self.has("tensormap");
            self.doubt(variable.ty.bits < 32);
            ensure!(!is_wide || variable.ty.bits != 32, at, "a global or generic address has 64 bits");
            return Ok(variable.vector == 1 && variable.ty.is_integer_or_bits() && variable.ty.bits <= 64);
        }
        let is_there = space.map_or(generic.contains(&variable.space), |space| space == variable.space);
        let is_generic = space.is_none()
            && matches!(variable.space, StateSpace::Global | StateSpace::Shared | StateSpace::Local);
        let is_there = is_there || self.doubt(is_generic || self.is(&["fence"]));
        ensure!(is_there, at, "the variable is in another state space than the instruction's");
        if let Operand::Address(Address { suffix: Some(_), .. }) = operand {
            ensure!(variable.is_unified, at, "the variable does not have the attribute `.unified`");
        }
        if variable.space == StateSpace::Param {
            self.parameter(&variable)?;
        }
        Ok(variable.ty.class != Class::Opaque)
    }

    /// The rules for `ld.param` and `st.param` (manual, 5.1.6).
    fn parameter(&mut self, variable: &Variable) -> Result {
        let (at, is_store) = (self.body.at, self.instruction.opcode == "st");
        match variable.place {
            Place::KernelParameter | Place::Input => {
                ensure!(!is_store, at, "a function cannot write its own parameters");
                let is_of_kernel = variable.place == Place::KernelParameter;
                ensure!(
                    !(is_of_kernel && self.has("param::func")),
                    at,
                    "a kernel's parameter is not in `.param::func`"
                );
            }
            Place::Output => {
                ensure!(is_store, at, "a function cannot read its own result");
            }
            Place::Body | Place::Module => {
                let is_legacy = self.body.module.target().version.major < 2;
                ensure!(
                    self.instruction.guard.is_none(),
                    at,
                    "an access to a call's parameter cannot have a guard"
                );
                if !is_store && !self.body.results.contains(&variable.offset) && !self.doubt(is_legacy) {
                    let problem =
                        Problem::new(at, "this `.param` is read, and is not the result of an earlier call");
                    self.body.defer(problem.of_kind(ProblemKind::InvalidIfReached));
                }
            }
        }
        Ok(())
    }

    /// The array of `array[index]`, if it is one and the index is an integer.
    pub(crate) fn element(&mut self, array: &'a str, index: Option<&'a str>) -> Result<Option<Variable>> {
        let is_integer = match index.map(|name| self.body.lookup(name)).transpose()? {
            Some(Entity::Variable(index)) => {
                index.ty.is_integer_or_bits() && (index.space == StateSpace::Reg || self.doubt(true))
            }
            other => other.is_none(),
        };
        Ok(match self.body.lookup(array)? {
            Entity::Variable(array) if array.is_array && is_integer => Some(array),
            _ => None,
        })
    }

    /// Whether the instruction can take a variable's address as a value of type `wanted`.
    pub(crate) fn address_taken(&mut self, variable: &Variable, wanted: Type) -> Result<bool> {
        let at = self.body.at;
        let implied = self.is(&["mapa", "getctarank"]).then_some(StateSpace::Shared);
        let is_there =
            self.spelling.spaces.first().copied().or(implied).is_none_or(|space| space == variable.space);
        ensure!(is_there, at, "the variable is in another state space than the instruction's");
        let is_of_call = (variable.space, variable.place) == (StateSpace::Param, Place::Body);
        ensure!(!is_of_call, at, "a call's parameter has no address");
        if variable.ty.class == Class::Opaque {
            return Ok(wanted.name == "u64" && (self.is(&["mov"]) || self.doubt(true)));
        }
        ensure!(
            variable.space != StateSpace::Global || wanted.bits != 32,
            at,
            "a global address has 64 bits"
        );
        self.doubt(self.spelling.vector.is_some());
        Ok(wanted.is_integer_or_bits())
    }

    pub(crate) fn tensor_address(&mut self, operand: &Operand<'a>) -> Result<bool> {
        let Operand::Address(Address { base: Some(base), suffix: None, .. }) = *operand else {
            return Ok(false);
        };
        let Entity::Variable(base) = self.body.lookup(base)? else { return Ok(false) };
        self.doubt(!matches!(base.ty.class, Class::Bits | Class::Unsigned));
        Ok(base.space == StateSpace::Reg && base.ty.bits == 32 && base.ty.class != Class::Float)
    }

    pub(crate) fn handle(
        &mut self,
        handle: Handle,
        coordinates: Option<&Slot>,
        operand: &Operand<'a>,
    ) -> Result<bool> {
        let has_samplers = self.body.module.target().has_samplers;
        let types: &[&str] = match handle {
            Handle::Texture if has_samplers => &["texref", "samplerref"],
            Handle::Sampler if has_samplers => &["samplerref"],
            Handle::Texture | Handle::Texref | Handle::Sampler => &["texref"],
            Handle::Samplerref => &["samplerref"],
            Handle::Surfref => &["surfref"],
            Handle::Map => &[""],
        };
        match (operand, coordinates) {
            (&Operand::Address(Address { base: Some(name), offset: 0, suffix: None }), None) => {
                self.is_handle(name, false, types[0])
            }
            (Operand::Tuple(members), Some(coordinates)) if members.len() == types.len() + 1 => {
                for (member, ty) in members.iter().zip(types) {
                    let name = match *member {
                        Operand::Name(Name { name, selector: None }) => name,
                        Operand::Offset { name, .. } if handle == Handle::Map => name,
                        Operand::Element { array, .. } => array,
                        _ => return Ok(false),
                    };
                    if !self.is_handle(name, matches!(member, Operand::Element { .. }), ty)? {
                        return Ok(false);
                    }
                }
                self.slot(coordinates, &members[types.len()])
            }
            _ => Ok(false),
        }
    }

    /// Whether a name is a variable of an opaque type, or else a register that holds one. A tensor map has no type.
    fn is_handle(&mut self, name: &'a str, is_element: bool, ty: &str) -> Result<bool> {
        let Entity::Variable(variable) = self.body.lookup(name)? else { return Ok(false) };
        if variable.space == StateSpace::Reg {
            let target = self.body.module.target();
            target.require(
                if target.has_samplers { "4.3" } else { "3.1" },
                self.body.at,
                "a handle in a register",
            )?;
        }
        let is_whole_array = variable.is_array && !is_element && !ty.is_empty();
        Ok(!is_whole_array
            && match variable.space {
                StateSpace::Reg => {
                    variable.vector == 1 && variable.ty.is_integer_or_bits() && variable.ty.bits == 64
                        || self.doubt(ty.is_empty())
                }
                space if ty.is_empty() => space == StateSpace::Global || self.doubt(true),
                _ => variable.ty.name == ty,
            })
    }
}
