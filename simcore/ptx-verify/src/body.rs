//! Walks a function's statements: declares its names, and has each instruction checked.

use std::rc::Rc;
use std::sync::Arc;

use ptx::ast::{self, BranchTarget, FunctionKind, Instruction, StateSpace, Statement, StatementKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::initializer::{self, Referent};
use crate::instruction::{Spelling, without_ignored_modifiers};
use crate::module::Module;
use crate::operand::Operands;
use crate::scope::{Entity, Scopes};
use crate::signature::Prototype;
use crate::types::Class;
use crate::variable::{Place, Variable};
use crate::{Problem, ProblemKind, Result, ensure, special};

/// What the rules for a whole module need to know of a function.
#[derive(Default)]
pub(crate) struct Summary<'a> {
    /// The names of the module that it uses.
    pub used: FxHashSet<&'a str>,
    pub constants: Vec<Variable>,
    /// The first problem that leaves the rest of the module valid.
    pub deferred: Option<Problem>,
}

pub(crate) struct Body<'m, 'a> {
    pub module: Module<'m>,
    /// Where the statement starts that is being checked.
    pub at: u32,
    /// The declarations of the `.param` variables that calls have returned.
    pub results: FxHashSet<u32>,
    /// Whether the instruction that is being checked can read a special register.
    reads_special: bool,
    scopes: Scopes<'a>,
    /// The `.cta_group` of the `tcgen05` instructions so far.
    cta_group: Option<&'a str>,
    summary: Summary<'a>,
}

/// The spellings that a function has used, most of which it uses many times.
type Spellings<'s, 'a> = FxHashMap<(&'a str, &'s [&'a str]), Rc<Spelling>>;

impl<'m, 'a> Body<'m, 'a> {
    pub(crate) fn check(
        module: Module<'m>,
        function: &ast::Function<'a>,
        prototype: &Prototype,
    ) -> Result<Summary<'a>> {
        let mut body = Self {
            module,
            at: 0,
            results: FxHashSet::default(),
            scopes: Scopes::default(),
            cta_group: None,
            reads_special: false,
            summary: Summary::default(),
        };
        // The parameters are in the same scope as the body's own names.
        body.scopes.open();
        let declared = function.signature.returns.iter().chain(&function.signature.params);
        for (declared, formal) in declared.zip(prototype.returns.iter().chain(&prototype.params)) {
            if function.body.is_some() {
                formal.check_storage()?;
                body.scopes.declare(declared.name, None, Entity::Variable(*formal), declared.span.start)?;
            }
        }
        body.statements(function.body.as_deref().unwrap_or_default(), &mut Spellings::default())?;
        Ok(body.summary)
    }

    /// Keeps a problem that does not make the module invalid by itself, so that the search for one goes on.
    pub(crate) fn defer(&mut self, problem: Problem) {
        self.summary.deferred.get_or_insert(problem);
    }

    fn statements<'s>(
        &mut self,
        statements: &'s [Statement<'a>],
        spellings: &mut Spellings<'s, 'a>,
    ) -> Result {
        for statement in statements {
            if let StatementKind::Label(name) = statement.kind {
                self.scopes.declare(name, None, Entity::Label, statement.span.start)?;
            }
        }
        for statement in statements {
            self.at = statement.span.start;
            match self.statement(statement, spellings) {
                Err(problem)
                    if problem.kind != ProblemKind::Invalid
                        && matches!(statement.kind, StatementKind::Instruction(_)) =>
                {
                    self.defer(problem);
                }
                checked => checked?,
            }
        }
        Ok(())
    }

    fn statement<'s>(&mut self, statement: &'s Statement<'a>, spellings: &mut Spellings<'s, 'a>) -> Result {
        let (at, target) = (self.at, self.module.target());
        match &statement.kind {
            StatementKind::Instruction(instruction) => self.instruction(instruction, spellings),
            StatementKind::Variables(variables) => {
                variables.iter().try_for_each(|declared| self.variable(declared))
            }
            StatementKind::Block(inner) => {
                self.scopes.open();
                self.statements(inner, spellings)?;
                self.scopes.close();
                Ok(())
            }
            StatementKind::BranchTargets { label, targets } => {
                target.require("2.1/20", at, "`.branchtargets`")?;
                targets.iter().try_for_each(|target| self.branch_target(target))?;
                self.scopes.declare(label, None, Entity::BranchTargets, at)
            }
            StatementKind::CallTargets { label, targets } => {
                target.require("2.1/20", at, "`.calltargets`")?;
                let prototypes = targets.iter().map(|name| match self.lookup(name)? {
                    Entity::Function(prototype) => Ok(prototype),
                    _ => Err(Problem::new(at, format!("`{name}` is no function"))),
                });
                let entity = Entity::CallTargets(prototypes.collect::<Result<_>>()?);
                self.scopes.declare(label, None, entity, at)
            }
            StatementKind::CallPrototype { label, signature } => {
                target.require("2.1/20", at, "`.callprototype`")?;
                let prototype = Arc::new(Prototype::of(signature, FunctionKind::Func, at, target)?);
                self.scopes.declare(label, None, Entity::CallTargets(Arc::new([prototype])), at)
            }
            StatementKind::Function(function) => {
                let prototype = Arc::new(Prototype::of_function(function, at, target)?);
                self.scopes.declare(function.name, None, Entity::Function(prototype), at)
            }
            StatementKind::Pragma(strings) => {
                strings.iter().try_for_each(|string| match string.split(' ').next() {
                    Some(name @ "used_bytes_mask") => target.require("8.3", at, format_args!("`{name}`")),
                    Some(name @ "enable_smem_spilling") => {
                        target.require("8.7", at, format_args!("`{name}`"))
                    }
                    _ => Ok(()),
                })
            }
            StatementKind::Loc(ast::Loc { inlined: Some(_), .. }) => {
                target.require("7.2", at, "`inlined_at`")
            }
            _ => Ok(()),
        }
    }

    fn branch_target(&self, &BranchTarget { name, count }: &BranchTarget<'a>) -> Result {
        let check = |name: &str| {
            ensure!(matches!(self.scopes.get(name), Some(Entity::Label)), self.at, "`{name}` is no label");
            Ok(())
        };
        count.map_or_else(
            || check(name),
            |count| (0..count).try_for_each(|number| check(&format!("{name}{number}"))),
        )
    }

    fn variable(&mut self, declared: &ast::Variable<'a>) -> Result {
        let (at, target) = (declared.span.start, self.module.target());
        let variable = match Variable::of(declared, Place::Body, target) {
            // Without its alignment and size it is still declared, so that an error further on is found.
            Err(problem) if problem.kind != ProblemKind::Invalid => {
                self.defer(problem);
                let dimensions = declared.dimensions.iter().map(|_| Some(1)).collect();
                Variable::of(
                    &ast::Variable { align: None, dimensions, ..declared.clone() },
                    Place::Body,
                    target,
                )?
            }
            result => result?,
        };
        self.scopes.declare(declared.name, declared.count, Entity::Variable(variable), at)?;
        initializer::check(declared, &variable, target, &mut |name| match self.scopes.get(name) {
            Some(Entity::Variable(variable)) => Some(Referent::Variable(variable.space)),
            Some(Entity::Function(_)) => Some(Referent::Function),
            Some(_) => None,
            None => self.module.referent(name, at),
        })?;
        self.summary.constants.extend((variable.space == StateSpace::Const).then_some(variable));
        Ok(())
    }

    fn instruction<'s>(
        &mut self,
        instruction: &'s Instruction<'a>,
        spellings: &mut Spellings<'s, 'a>,
    ) -> Result {
        self.reads_special = matches!(instruction.opcode, "mov" | "cvt");
        if let Some(guard) = instruction.guard {
            let is_predicate = match self.lookup(guard.predicate)? {
                Entity::Variable(Variable { ty, .. }) | Entity::Special(special::Special { ty, .. }) => {
                    ty.class == Class::Predicate
                }
                _ => false,
            };
            ensure!(is_predicate, self.at, "the guard `{}` is no predicate", guard.predicate);
        }
        let key = (instruction.opcode, &instruction.modifiers[..]);
        let spelling = match spellings.get(&key) {
            Some(known) => Rc::clone(known),
            None => {
                let spelling = Spelling::of(instruction, self.module.target(), self.at);
                // The operands must fit even if ptxas ignores a modifier.
                if let Some(modifiers) =
                    spelling.is_err().then(|| without_ignored_modifiers(instruction)).flatten()
                {
                    let plain = Instruction { modifiers, ..instruction.clone() };
                    self.instruction(&plain, &mut Spellings::default())?;
                }
                Rc::clone(spellings.entry(key).or_insert(Rc::new(spelling?)))
            }
        };
        if instruction.opcode == "tcgen05"
            && let Some(&group) = instruction.modifiers.iter().find(|word| word.starts_with("cta_group"))
            && *self.cta_group.get_or_insert(group) != group
        {
            let problem = Problem::new(self.at, "a function cannot mix `.cta_group::1` and `.cta_group::2`");
            self.defer(problem.of_kind(ProblemKind::InvalidIfReached));
        }
        Operands { body: self, instruction, spelling: &spelling, is_doubtful: false }.check()
    }

    /// What a name means at the current statement.
    pub(crate) fn lookup(&mut self, name: &'a str) -> Result<Entity> {
        if let Some(entity) = self.scopes.get(name) {
            return Ok(entity.clone());
        } else if let Some(entity) = self.module.lookup(name, self.at)? {
            self.summary.used.insert(name);
            return Ok(entity.clone());
        }
        let target = self.module.target();
        let Some(special) = special::lookup(name) else {
            let problem = Problem::new(self.at, format!("`{name}` is not declared"));
            // It may be a later version's special register, unless it is named as compilers name their own.
            let may_be_special = self.reads_special
                && name.starts_with('%')
                && name.trim_end_matches(|c: char| c.is_ascii_digit()).len() > 4;
            return Err(if may_be_special { problem.of_kind(target.unlisted(true)) } else { problem });
        };
        target.require(special.requirement, self.at, format_args!("`{name}`"))?;
        Ok(Entity::Special(special))
    }
}
