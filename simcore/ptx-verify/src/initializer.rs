//! Checks a variable's initialiser against its type (manual, 5.4.4).

use ptx::ast::{self, Constant, Initializer, Linkage, StateSpace, SymbolAddress};

use crate::target::Target;
use crate::types::Class;
use crate::variable::Variable;
use crate::{Problem, Result, ensure};

/// The members of the opaque types (manual, 5.3).
const FIELDS: [&str; 15] = [
    "width",
    "height",
    "depth",
    "channel_data_type",
    "channel_order",
    "normalized_coords",
    "force_unnormalized_coords",
    "filter_mode",
    "addr_mode_0",
    "addr_mode_1",
    "addr_mode_2",
    "array_size",
    "num_mipmap_levels",
    "num_samples",
    "memory_layout",
];

/// What a name in an initialiser is.
pub(crate) enum Referent {
    Function,
    Variable(StateSpace),
}

struct Checker<'c> {
    name: &'c str,
    variable: &'c Variable,
    target: &'c Target,
    resolve: &'c mut dyn FnMut(&str) -> Option<Referent>,
}

pub(crate) fn check(
    declared: &ast::Variable<'_>,
    variable: &Variable,
    target: &Target,
    resolve: &mut dyn FnMut(&str) -> Option<Referent>,
) -> Result {
    let Some(initializer) = &declared.initializer else { return Ok(()) };
    let (at, name) = (variable.offset, declared.name);
    ensure!(
        declared.linkage != Linkage::Extern,
        at,
        "the `.extern` variable `{name}` cannot have an initialiser"
    );
    let is_static = matches!(variable.space, StateSpace::Global | StateSpace::Const);
    ensure!(is_static, at, "only global and constant variables can have initialisers");
    Checker { name, variable, target, resolve }.array(initializer, &declared.dimensions)
}

impl Checker<'_> {
    fn problem(&self, what: &str) -> Problem {
        Problem::new(self.variable.offset, format!("the initialiser of `{}` {what}", self.name))
    }

    fn array(&mut self, initializer: &Initializer<'_>, dimensions: &[Option<u64>]) -> Result {
        let vector = self.variable.vector as usize;
        match (initializer, dimensions.split_first()) {
            (Initializer::List(list), Some((extent, inner))) => {
                if extent.is_some_and(|extent| extent > 0 && list.len() as u64 > extent) {
                    return Err(self.problem("has too many values"));
                }
                list.iter().try_for_each(|element| self.array(element, inner))
            }
            (_, Some(_)) => Err(self.problem("needs a list in braces for each dimension")),
            (Initializer::List(list), None) if vector > 1 && list.len() == vector => {
                list.iter().try_for_each(|element| self.scalar(element))
            }
            (_, None) if vector > 1 => Err(self.problem("needs a value for each element of a vector")),
            (_, None) => self.scalar(initializer),
        }
    }

    fn scalar(&mut self, initializer: &Initializer<'_>) -> Result {
        let ty = self.variable.ty;
        let fits = match initializer {
            Initializer::Constant(Constant::F32(_) | Constant::F64(_)) => {
                ty.class == Class::Bits || ty.class == Class::Float && ty.bits > 16
            }
            Initializer::Constant(_) => ty.is_integer_or_bits(),
            Initializer::Address(address) => {
                self.address(address)?;
                ty.class == Class::Unsigned && (ty.bits >= 32 || ty.bits == 8 && address.byte.is_some())
            }
            Initializer::Fields(fields) => {
                ty.class == Class::Opaque && fields.iter().all(|field| FIELDS.contains(&field.0))
            }
            Initializer::List(_) => false,
        };
        if fits { Ok(()) } else { Err(self.problem(&format!("has a value that is no `.{}`", ty.name))) }
    }

    fn address(&mut self, address: &SymbolAddress<'_>) -> Result {
        let (at, name) = (self.variable.offset, address.name);
        if address.byte.is_some() {
            self.target.require("7.1", at, "a mask in an initialiser")?;
        }
        if address.generic {
            self.target.require("3.1", at, "`generic()`")?;
        }
        match (self.resolve)(name) {
            Some(Referent::Variable(StateSpace::Global | StateSpace::Const)) => Ok(()),
            Some(Referent::Function) if !address.generic && address.offset == 0 => Ok(()),
            Some(Referent::Function) => Err(self.problem("can take a function's address only as it is")),
            Some(_) => Err(self.problem(&format!("names `{name}`, which is no global or constant variable"))),
            None => Err(self.problem(&format!("names `{name}`, which is not declared before it"))),
        }
    }
}
