//! What names mean, and the symbol table of a function's nested `{ }` scopes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::signature::Prototype;
use crate::special::Special;
use crate::variable::Variable;
use crate::{Problem, Result, ensure};

#[derive(Clone)]
pub(crate) enum Entity {
    Variable(Variable),
    Special(Special),
    Function(Arc<Prototype>),
    Label,
    BranchTargets,
    /// `.calltargets` or `.callprototype`: what an indirect call must agree with.
    CallTargets(Arc<[Arc<Prototype>]>),
}

/// Splits `%r12` into `%r` and 12.
pub(crate) fn split_number(name: &str) -> Option<(&str, u32)> {
    let prefix = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    Some((prefix, name[prefix.len()..].parse().ok()?))
}

#[derive(Default)]
struct Scope<'a> {
    names: FxHashMap<&'a str, Entity>,
    /// The length of each `name<N>`.
    ranges: FxHashMap<&'a str, (u32, Entity)>,
    /// The least number that follows each prefix in `names`.
    least_numbers: FxHashMap<&'a str, u32>,
}

impl Scope<'_> {
    fn get(&self, name: &str) -> Option<&Entity> {
        let in_range = || {
            let (prefix, number) = split_number(name)?;
            self.ranges.get(prefix).filter(|range| number < range.0).map(|range| &range.1)
        };
        in_range().or_else(|| self.names.get(name))
    }
}

#[derive(Default)]
pub(crate) struct Scopes<'a>(Vec<Scope<'a>>);

impl<'a> Scopes<'a> {
    pub(crate) fn open(&mut self) {
        self.0.push(Scope::default());
    }

    pub(crate) fn close(&mut self) {
        self.0.pop();
    }

    /// Declares `name`, or `name<count>`, in the innermost scope.
    pub(crate) fn declare(&mut self, name: &'a str, count: Option<u32>, entity: Entity, at: u32) -> Result {
        let scope = self.0.last_mut().expect("a function opens a scope first");
        let is_new = match count {
            Some(count) => {
                // ptxas overlooks an earlier `name0`.
                if scope.least_numbers.get(name) == Some(&0) {
                    return Err(Problem::doubtful(at, format!("`{name}0` is declared twice in one scope")));
                }
                scope.least_numbers.get(name).is_none_or(|&least| least >= count)
                    && scope.ranges.insert(name, (count, entity)).is_none()
            }
            None => {
                if let Some((prefix, number)) = split_number(name) {
                    let least = scope.least_numbers.entry(prefix).or_insert(number);
                    *least = number.min(*least);
                }
                let is_new = match scope.get(name) {
                    Some(Entity::Function(_)) => matches!(entity, Entity::Function(_)),
                    earlier => earlier.is_none(),
                };
                scope.names.insert(name, entity);
                is_new
            }
        };
        ensure!(is_new, at, "`{name}` is declared twice in one scope");
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Entity> {
        self.0.iter().rev().find_map(|scope| scope.get(name))
    }
}
