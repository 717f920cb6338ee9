//! Checks a call's results and arguments against the function's parameters (manual, 9.7.12.5 and chapter 7).

use std::sync::Arc;

use ptx::ast::{Constant, FunctionKind, Name, Operand, StateSpace};

use crate::body::Body;
use crate::scope::Entity;
use crate::signature::Prototype;
use crate::types::{Class, Type};
use crate::variable::{Place, Variable};
use crate::{Problem, ProblemKind, Result, ensure};

impl<'a> Body<'_, 'a> {
    /// `call (results), function, (arguments), targets`, where all but the function may be left out.
    pub(crate) fn call(&mut self, operands: &[Operand<'a>]) -> Result {
        let at = self.at;
        fn list<'o, 'a>(operands: &'o [Operand<'a>]) -> (&'o [Operand<'a>], &'o [Operand<'a>]) {
            match operands {
                [Operand::List(list), rest @ ..] => (list, rest),
                all => (&[], all),
            }
        }
        let (results, rest) = list(operands);
        let [Operand::Name(Name { name, selector: None }), ref rest @ ..] = *rest else {
            return Err(Problem::new(at, "expected a function to call"));
        };
        let (arguments, rest) = list(rest);
        let prototypes = match (self.lookup(name)?, rest) {
            (Entity::Function(prototype), []) => {
                ensure!(prototype.kind == FunctionKind::Func, at, "a kernel cannot be called");
                vec![prototype]
            }
            (Entity::Variable(pointer), &[Operand::Name(Name { name: targets, selector: None })]) => {
                let is_pointer =
                    pointer.ty.is_integer_or_bits() && matches!(pointer.ty.bits * pointer.vector, 32 | 64);
                ensure!(
                    pointer.space == StateSpace::Reg && is_pointer,
                    at,
                    "`{name}` is no function pointer"
                );
                if !self.module.has_abi() {
                    let message =
                        "a module cannot have both an indirect call and a function with several results";
                    self.defer(Problem::new(at, message).of_kind(ProblemKind::InvalidIfReached));
                }
                self.targets(targets)?
            }
            _ => {
                let message =
                    "a call names a function, or else a register and then its prototype or its targets";
                return Err(Problem::new(at, message));
            }
        };
        prototypes.iter().try_for_each(|prototype| self.pass(prototype, results, arguments))
    }

    fn targets(&mut self, name: &'a str) -> Result<Vec<Arc<Prototype>>> {
        let found = match self.lookup(name)? {
            Entity::CallTargets(prototypes) => Some(prototypes.to_vec()),
            Entity::Variable(table) if table.is_array && table.ty.class == Class::Unsigned => {
                match table.place {
                    Place::Module => self.module.table_of_functions(name, self.at),
                    _ => Some(Vec::new()),
                }
            }
            _ => None,
        };
        found.ok_or_else(|| {
            Problem::new(self.at, format!("`{name}` is no prototype, and no list of functions"))
        })
    }

    fn pass(&mut self, prototype: &Prototype, results: &[Operand<'a>], arguments: &[Operand<'a>]) -> Result {
        let (at, Prototype { returns, params, .. }) = (self.at, prototype);
        ensure!(
            results.len() == returns.len(),
            at,
            "the call has {} results, and the function {}",
            results.len(),
            returns.len()
        );
        let may_omit_last = params.last().is_some_and(|last| last.bytes == 0);
        let is_complete =
            arguments.len() == params.len() || may_omit_last && arguments.len() + 1 == params.len();
        ensure!(
            is_complete,
            at,
            "the call has {} arguments, and the function takes {}",
            arguments.len(),
            params.len()
        );
        for (what, operands, formals) in [("result", results, returns), ("argument", arguments, params)] {
            for (number, (operand, formal)) in (1..).zip(operands.iter().zip(formals)) {
                ensure!(
                    self.fits(operand, formal)?,
                    at,
                    "{what} {number} of the call does not have the function's type"
                );
                let is_predicate = formal.ty.class == Class::Predicate;
                let is_narrow =
                    formal.ty.is_integer() && formal.ty.bits < 32 && formal.vector == 1 && !formal.is_array;
                if (is_narrow || is_predicate) && self.module.has_abi() {
                    let problem = Problem::new(
                        at,
                        format!("the ABI cannot pass {what} {number}, which is a `.{}`", formal.ty.name),
                    );
                    self.defer(problem.of_kind(ProblemKind::InvalidIfReached));
                }
            }
        }
        Ok(())
    }

    fn fits(&mut self, operand: &Operand<'a>, formal: &Variable) -> Result<bool> {
        let whole = |variable: &Variable| match variable.vector {
            1 => variable.ty,
            length => Type::untyped(length * variable.ty.bits),
        };
        let actual = match *operand {
            Operand::Sink => return Ok(formal.place == Place::Output),
            Operand::Constant(constant) => {
                let is_integer = matches!(constant, Constant::Signed(_) | Constant::Unsigned(_));
                return Ok(!formal.is_array
                    && match whole(formal).class {
                        Class::Bits => true,
                        Class::Float => !is_integer,
                        _ => is_integer && formal.ty.is_integer(),
                    });
            }
            Operand::Name(Name { name, selector: None }) => match self.lookup(name)? {
                Entity::Variable(actual) => actual,
                _ => return Ok(false),
            },
            _ => return Ok(false),
        };
        if actual.space == StateSpace::Param {
            ensure!(
                actual.place == Place::Body,
                self.at,
                "a function cannot pass its own `.param` to a call"
            );
            self.results.extend((formal.place == Place::Output).then_some(actual.offset));
        } else if actual.space != StateSpace::Reg {
            return Ok(false);
        }
        Ok(match (formal.is_array, actual.is_array) {
            (true, true) => {
                actual.align == formal.align && (formal.bytes == 0 || actual.bytes == formal.bytes)
            }
            (false, false) => {
                let align = |variable: &Variable| variable.align.max(variable.bytes);
                whole(formal).accepts(whole(&actual)) && align(formal) == align(&actual)
            }
            _ => false,
        })
    }
}
