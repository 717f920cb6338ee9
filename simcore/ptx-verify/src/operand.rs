//! Matches an instruction's operands against those of its forms (manual, chapter 6 and 9.4).
//!
//! ptxas lets some operands pass that the manual forbids, in one instruction and not in the next. Those are neither
//! accepted nor called invalid: [`Operands::doubt`] makes the instruction [`crate::ProblemKind::Unknown`].

use ptx::ast::{Constant, Instruction, Name, Operand};

use crate::body::Body;
use crate::instruction::{Quoted, Spelling};
use crate::pattern::{Length, Pattern, Presence, Role, Slot, TypeOf, Value};
use crate::scope::Entity;
use crate::types::Type;
use crate::{Problem, Result, ensure};

pub(crate) struct Operands<'o, 'm, 'a> {
    pub body: &'o mut Body<'m, 'a>,
    pub instruction: &'o Instruction<'a>,
    pub spelling: &'o Spelling,
    /// Whether an operand has been taken that the manual does not allow, and that ptxas may let pass.
    pub is_doubtful: bool,
}

/// The operand that did not fit, and what it should have been. There is none if their number is wrong.
type Mismatch = Option<(usize, &'static Slot)>;

impl<'a> Operands<'_, '_, 'a> {
    pub(crate) fn check(mut self) -> Result {
        let (target, at) = (self.body.module.target(), self.body.at);
        if let ("vmad", [_, a, b, c]) = (self.instruction.opcode, &self.instruction.operands[..]) {
            let [a, b, c] = [a, b, c].map(|operand| matches!(operand, Operand::Negated(_)));
            ensure!(a == b || !c, at, "`vmad` can negate the product or the addend, and not both");
        }
        let (mut furthest, mut unmet, mut may_pass) = (None, None, false);
        for &(form, requirement) in &self.spelling.forms {
            if matches!(form.operands[..], [Slot { ref patterns, .. }] if matches!(patterns[0].0, Pattern::Call))
            {
                return self.body.call(&self.instruction.operands);
            }
            self.is_doubtful = form.is_doubtful;
            let mut ignored = None;
            let mismatch = if form.is_doubtful { &mut ignored } else { &mut furthest };
            match (self.list(&form.operands, 0, mismatch)?, requirement) {
                (true, None) if self.is_doubtful => may_pass = true,
                (true, None) => return Ok(()),
                (true, Some(requirement)) => unmet = Some(requirement),
                (false, _) => {}
            }
        }
        let quoted = Quoted(self.instruction);
        if may_pass {
            return Err(Problem::doubtful(at, format!("the PTX manual has no {quoted} with such operands")));
        } else if let Some(requirement) = unmet {
            return target.check(&requirement, at, format_args!("{quoted} with these operands"));
        }
        let message = match furthest {
            Some((index, slot)) => {
                let wanted: Vec<_> = slot.patterns.iter().map(|pattern| self.describe(&pattern.0)).collect();
                format!("operand {} of {quoted} must be {}", index + 1, wanted.join(", or "))
            }
            None => format!("{quoted} cannot have {} operands", self.instruction.operands.len()),
        };
        Err(Problem::new(at, message).of_kind(target.unlisted(self.instruction.opcode == "tcgen05")))
    }

    /// Takes an operand that ptxas may let pass, if `is_possible`.
    pub(crate) fn doubt(&mut self, is_possible: bool) -> bool {
        self.is_doubtful |= is_possible;
        is_possible
    }

    pub(crate) fn is(&self, opcodes: &[&str]) -> bool {
        opcodes.contains(&self.instruction.opcode)
    }

    pub(crate) fn has(&self, modifier: &str) -> bool {
        self.instruction.modifiers.contains(&modifier)
    }

    /// Whether the operands from `index` on fit these slots.
    fn list(&mut self, slots: &'static [Slot], index: usize, furthest: &mut Mismatch) -> Result<bool> {
        let operands = &self.instruction.operands[index..];
        let is_required = |slot: &&Slot| match &slot.presence {
            Presence::With(modifiers) => modifiers.iter().any(|modifier| self.has(modifier)),
            other => matches!(other, Presence::Required),
        };
        let required = slots.iter().filter(is_required).count();
        let optional = slots.iter().filter(|slot| matches!(slot.presence, Presence::Optional)).count();
        if !(required..=required + optional).contains(&operands.len()) {
            return Ok(false);
        }
        let Some((slot, rest)) = slots.split_first() else { return Ok(true) };
        let (must, may) = (is_required(&slot), matches!(slot.presence, Presence::Optional));
        if must || may && operands.len() > required {
            if !self.slot(slot, &operands[0])? {
                if furthest.is_none_or(|(other, _)| other < index) {
                    *furthest = Some((index, slot));
                }
            } else if self.list(rest, index + 1, furthest)? {
                return Ok(true);
            }
        }
        Ok(!must && self.list(rest, index, furthest)?)
    }

    pub(crate) fn slot(&mut self, slot: &Slot, operand: &Operand<'a>) -> Result<bool> {
        let (was_doubtful, mut may_pass) = (self.is_doubtful, false);
        for (pattern, requirement) in &slot.patterns {
            self.is_doubtful = false;
            let fits = self.pattern(pattern, operand)?;
            may_pass |= fits;
            if fits && !self.is_doubtful {
                self.is_doubtful = was_doubtful;
                let (target, what) = (self.body.module.target(), Quoted(self.instruction));
                if let Some(requirement) = requirement {
                    target.check(requirement, self.body.at, format_args!("{what} with these operands"))?;
                }
                return Ok(true);
            }
        }
        self.is_doubtful = was_doubtful;
        Ok(self.doubt(may_pass))
    }

    fn pattern(&mut self, pattern: &Pattern, operand: &Operand<'a>) -> Result<bool> {
        Ok(match (pattern, operand) {
            (Pattern::Value(value), _) => self.value(value, operand)?,
            (Pattern::Pair(a, b), Operand::Pair(first, second)) => {
                (**first != Operand::Sink || **second != Operand::Sink)
                    && self.value(a, first)?
                    && self.value(b, second)?
            }
            (Pattern::Sink, Operand::Sink) | (Pattern::Any, _) => true,
            (Pattern::Integer(ranges), Operand::Constant(constant)) => {
                constant.integer().is_some_and(|value| {
                    let fits = |value: i64| {
                        ranges
                            .iter()
                            .any(|&[first, last, step]| (first..=last).contains(&value) && value % step == 0)
                    };
                    // ptxas may look only at the low 32 bits.
                    ranges.is_empty() || fits(value as i64) || self.doubt(fits((value as u32).into()))
                })
            }
            (Pattern::Selectors, _) => self.selectors(operand)?,
            (Pattern::Single, Operand::Constant(Constant::F32(_))) => true,
            (Pattern::Fraction, &Operand::Constant(Constant::F64(value))) => value > 0.0 && value <= 1.0,
            (Pattern::Fraction, &Operand::Constant(Constant::F32(bits))) => {
                (1..=1_f32.to_bits()).contains(&bits)
            }
            (&Pattern::Address(position, generic), _) => {
                self.address(operand, self.spelling.spaces.get(position).copied(), generic)?
            }
            (Pattern::Bare, _) => !matches!(operand, Operand::Address(_) | Operand::Tuple(_)),
            (Pattern::TensorAddress, _) => self.tensor_address(operand)?,
            (Pattern::Handle(handle, coordinates), _) => {
                self.handle(*handle, coordinates.as_deref(), operand)?
            }
            (Pattern::Label, &Operand::Name(Name { name, selector: None })) => {
                matches!(self.body.lookup(name)?, Entity::Label)
            }
            (Pattern::Targets, &Operand::Name(Name { name, selector: None })) => {
                matches!(self.body.lookup(name)?, Entity::BranchTargets)
            }
            _ => false,
        })
    }

    pub(crate) fn type_of(&self, value: &Value) -> Type {
        match value.ty {
            TypeOf::Fixed(ty) => ty,
            TypeOf::Instruction(index) => self.spelling.types[index],
            TypeOf::Layer => self.spelling.types[1],
        }
    }

    fn length_of(&self, value: &Value) -> Option<u32> {
        match value.length {
            Length::Scalar => None,
            Length::Fixed(length) => Some(length),
            Length::OfModifier => self.spelling.vector,
            Length::ShapeOver(divisor) => Some(self.spelling.columns / divisor),
        }
    }

    fn value(&mut self, value: &Value, operand: &Operand<'a>) -> Result<bool> {
        match (self.length_of(value), operand) {
            (Some(length), _) => self.vector(value, length, operand),
            (None, Operand::Vector(_)) if value.length == Length::OfModifier && !self.is(&["multimem"]) => {
                self.vector(value, 1, operand)
            }
            // CUTLASS puts braces around the scale factors.
            (None, Operand::Vector(elements))
                if elements.len() == 1 && value.role == Role::Register && self.is(&["mma"]) =>
            {
                self.scalar(value, &elements[0])
            }
            (None, _) => Ok(self.scalar(value, operand)?
                || !value.role.is_written() && self.may_pass_as_scalar(operand)?),
        }
    }

    /// Whether ptxas expands the instruction as a macro, which some operands do not survive.
    pub(crate) fn is_expanded(&self) -> bool {
        let is_video = self.instruction.opcode.starts_with('v') && !self.is(&["vote"]);
        is_video || self.is(&["mma", "wmma", "wgmma", "tcgen05"]) || self.has("async") || self.has("grad")
    }

    #[cold]
    fn describe(&self, pattern: &Pattern) -> String {
        let range = |&[first, last, step]: &[i64; 3]| match step {
            _ if first == last => first.to_string(),
            1 => format!("a constant from {first} to {last}"),
            _ => format!("a multiple of {step} from {first} to {last}"),
        };
        match pattern {
            Pattern::Value(value) => {
                let ty = self.type_of(value).name;
                match (self.length_of(value), value.role) {
                    (Some(length), _) => format!("a vector of {length} `.{ty}`"),
                    (_, Role::Destination | Role::DestinationOrSink | Role::Register) => {
                        format!("a register for `.{ty}`")
                    }
                    _ => format!("a value of type `.{ty}`"),
                }
            }
            Pattern::Pair(..) => "a pair `d|p`".into(),
            Pattern::Sink => "`_`".into(),
            Pattern::Integer(ranges) if ranges.is_empty() => "an integer constant".into(),
            Pattern::Integer(ranges) => ranges.iter().map(range).collect::<Vec<_>>().join(" or "),
            Pattern::Selectors => "a byte's and a thread's index that the scale factors allow".into(),
            Pattern::Single => "a `0f` constant".into(),
            Pattern::Fraction => "a constant above 0 and up to 1".into(),
            Pattern::Address(..) | Pattern::TensorAddress => "an address".into(),
            Pattern::Handle(_, None) => "a handle in brackets".into(),
            Pattern::Handle(..) => "a handle and its coordinates in brackets".into(),
            Pattern::Label => "a label".into(),
            Pattern::Targets => "the label of `.branchtargets`".into(),
            Pattern::Call | Pattern::Any | Pattern::Bare => "another operand".into(),
        }
    }
}
