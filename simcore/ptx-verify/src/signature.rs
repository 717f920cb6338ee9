//! Checks the parameters and directives of a function or a `.callprototype` (manual, 11.2 to 11.8).

use ptx::ast::{self, Directive, FunctionKind, Linkage, Signature, StateSpace};

use crate::target::{Target, version};
use crate::types::Class;
use crate::variable::{Place, Variable};
use crate::{Problem, Result, ensure};

/// The most bytes of a kernel's parameters, before version 8.1 and from then on.
const MAX_PARAMETER_BYTES: [u64; 2] = [4352, 32_764];

pub(crate) struct Prototype {
    pub kind: FunctionKind,
    pub returns: Vec<Variable>,
    pub params: Vec<Variable>,
    never_returns: bool,
}

impl Prototype {
    pub(crate) fn of_function(function: &ast::Function<'_>, at: u32, target: &Target) -> Result<Self> {
        let (name, signature) = (function.name, &function.signature);
        match function.linkage {
            Linkage::Common => return Err(Problem::new(at, "only a global variable can be `.common`")),
            Linkage::Weak => target.require("3.1", at, "`.weak`")?,
            _ => {}
        }
        for attribute in &function.attributes {
            let is_unified =
                attribute.name == "unified" && attribute.integers().is_some_and(|all| all.len() == 2);
            if !is_unified {
                let problem = Problem::new(at, format!("`{name}` cannot have this `.{}`", attribute.name));
                return Err(problem.of_kind(target.unlisted(attribute.name != "managed")));
            }
            target.require("8.0/90", at, "`.unified`")?;
        }
        let is_named = signature.returns.iter().chain(&signature.params).all(|formal| formal.name != "_");
        ensure!(is_named || function.kind == FunctionKind::Entry, at, "a parameter of `{name}` has no name");
        Self::of(signature, function.kind, at, target)
    }

    pub(crate) fn of(
        signature: &Signature<'_>,
        kind: FunctionKind,
        at: u32,
        target: &Target,
    ) -> Result<Self> {
        let formals = |list: &[ast::Variable<'_>], place| -> Result<Vec<_>> {
            list.iter().map(|declared| formal(declared, place, target)).collect()
        };
        let place = if kind == FunctionKind::Entry { Place::KernelParameter } else { Place::Input };
        let (returns, params) =
            (formals(&signature.returns, Place::Output)?, formals(&signature.params, place)?);
        let is_sized = params.iter().rev().skip(1).all(|formal| formal.bytes > 0);
        ensure!(is_sized, at, "only the last parameter can be an array without a size");
        if params.last().is_some_and(|last| last.bytes == 0) {
            target.require("6.0/30", at, "a parameter without a size")?;
        }
        let are_registers = returns.iter().all(|formal| formal.space == StateSpace::Reg);
        ensure!(returns.len() < 2 || are_registers, at, "several results must all be registers");
        if kind == FunctionKind::Entry {
            check_parameter_bytes(&params, at, target)?;
        }
        signature.directives.iter().try_for_each(|directive| check_directive(directive, kind, target))?;
        let has = |name| signature.directive(name).is_some();
        for [a, b] in [["maxntid", "reqntid"], ["maxclusterrank", "reqnctapercluster"]] {
            ensure!(!(has(a) && has(b)), at, "a kernel cannot have both `.{a}` and `.{b}`");
        }
        let has_shape = has("reqntid") && has("reqnctapercluster");
        ensure!(
            !has("blocksareclusters") || has_shape,
            at,
            "`.blocksareclusters` needs `.reqntid` and `.reqnctapercluster`"
        );
        ensure!(!has("noreturn") || returns.is_empty(), at, "a function with a result cannot be `.noreturn`");
        Ok(Self { kind, returns, params, never_returns: has("noreturn") })
    }

    /// Whether two declarations can be of one function.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let agree = |ours: &[Variable], theirs: &[Variable]| {
            let same =
                |(a, b): (&Variable, &Variable)| a.agrees_with(b) && (a.bytes, a.align) == (b.bytes, b.align);
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(same)
        };
        (self.kind, self.never_returns) == (other.kind, other.never_returns)
            && agree(&self.returns, &other.returns)
            && agree(&self.params, &other.params)
    }
}

fn formal(declared: &ast::Variable<'_>, place: Place, target: &Target) -> Result<Variable> {
    let formal = Variable::of(declared, place, target)?;
    ensure!(declared.dimensions.len() < 2, formal.offset, "a parameter has at most one dimension");
    Ok(formal)
}

fn check_parameter_bytes(params: &[Variable], at: u32, target: &Target) -> Result {
    let bytes = total_bytes(0, params.iter().filter(|formal| formal.ty.class != Class::Opaque));
    let limit = MAX_PARAMETER_BYTES[usize::from(target.version >= version(8, 1))];
    ensure!(bytes <= limit, at, "the parameters have over {limit} bytes");
    if bytes > MAX_PARAMETER_BYTES[0] {
        target.require("/70", at, format_args!("a kernel with {bytes} bytes of parameters"))?;
    }
    Ok(())
}

/// Where variables end that are laid out in order from `start`.
pub(crate) fn total_bytes<'v>(start: u64, variables: impl IntoIterator<Item = &'v Variable>) -> u64 {
    variables.into_iter().fold(start, |end, variable| {
        end.checked_next_multiple_of(variable.align)
            .map_or(u64::MAX, |start| start.saturating_add(variable.bytes))
    })
}

fn check_directive(directive: &Directive<'_>, kind: FunctionKind, target: &Target) -> Result {
    use FunctionKind::{Entry, Func};
    let (at, name) = (directive.span.start, directive.name);
    // The kind of function that can have it, how many integers it takes, the least of those, and its requirement.
    let (owner, counts, least, requirement) = match name {
        "pragma" => return Ok(()),
        "language" => return target.require("9.2", at, "`.language`"),
        "maxnreg" => (Entry, 1..=1, 1, ""),
        "maxntid" => (Entry, 1..=3, 1, ""),
        "reqntid" => (Entry, 1..=3, 1, "2.1"),
        "minnctapersm" => (Entry, 1..=1, 1, "2.0"),
        "maxnctapersm" => (Entry, 1..=1, 1, "..2.1"),
        "reqnctapercluster" => (Entry, 1..=3, 0, "7.8/90"),
        "explicitcluster" => (Entry, 0..=0, 0, "7.8/90"),
        "maxclusterrank" => (Entry, 1..=1, 0, "7.8/90"),
        "blocksareclusters" => (Entry, 0..=0, 0, "9.0/90"),
        "noreturn" => (Func, 0..=0, 0, "6.4/30"),
        "abi_preserve" | "abi_preserve_control" => (Func, 1..=1, 0, "9.0/80"),
        // A later version's directive tunes the code, and is no reason to refuse the kernel.
        _ if target.unlisted(true) == crate::ProblemKind::Unknown => return Ok(()),
        _ => return Err(Problem::new(at, format!("`.{name}` is no directive of a function"))),
    };
    let owners = if owner == Entry { "kernels" } else { "device functions" };
    ensure!(owner == kind, at, "`.{name}` is only for {owners}");
    let values = directive.integers().filter(|values| counts.contains(&values.len()));
    let Some(values) = values else {
        return Err(Problem::new(at, format!("`.{name}` cannot have these arguments")));
    };
    ensure!(
        values.iter().all(|&value| (least..=u32::MAX.into()).contains(&value)),
        at,
        "`.{name}` cannot have this value"
    );
    target.require(requirement, at, format_args!("`.{name}`"))
}
