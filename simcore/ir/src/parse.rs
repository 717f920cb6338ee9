//! Reads the text that `print` writes. It checks only the syntax: [`Kernel::verify`] does the rest.

use std::fmt;
use std::str::FromStr;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::modifier::parse_number;
use crate::print::{CLASSES, SCOPES};
use crate::{
    Block, BlockId, Call, Class, Function, Guard, Input, Inst, Kernel, Modifier, Modifiers, Op, Origin, Reg,
    Registers, Special, Stagger, Terminator, Type,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// It counts from 1.
    pub line: usize,
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "IR line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}

type Result<T> = std::result::Result<T, String>;

impl FromStr for Kernel {
    type Err = ParseError;

    fn from_str(text: &str) -> std::result::Result<Self, ParseError> {
        let mut parser = Parser::default();
        let mut last = 1;
        for (number, line) in (1..).zip(text.lines()) {
            let code = line.split_once("//").map_or(line, |(code, _)| code);
            let words: Vec<&str> = code.split([',', ' ', '\t']).filter(|word| !word.is_empty()).collect();
            if !words.is_empty() {
                parser.line(&words).map_err(|message| ParseError { line: number, message })?;
                last = number;
            }
        }
        parser.finish().map_err(|message| ParseError { line: last, message })
    }
}

#[derive(Default)]
struct Parser<'a> {
    /// Its registers are kept apart until the end.
    kernel: Option<Kernel>,
    registers: Registers,
    names: FxHashMap<&'a str, Reg>,
    /// The basic block whose terminator has not come yet.
    open: Option<Block>,
}

/// Reads a name with modifiers, all of which `take` must take.
fn dotted<T>(word: &str, take: impl FnOnce(&str, &mut Modifiers<'_>) -> Option<T>) -> Result<T> {
    let mut parts = word.split('.');
    let (name, mut modifiers) = (parts.next().unwrap_or_default(), Modifiers::new(parts));
    match (take(name, &mut modifiers), modifiers.left()) {
        (Some(value), []) => Ok(value),
        (Some(_), [first, ..]) => Err(format!("`{name}` has no modifier `.{first}`")),
        (None, _) => Err(format!("`{word}` is unknown, or lacks a modifier")),
    }
}

/// Reads the number in `b12` or `f12`.
fn numbered<T: FromStr>(word: &str, letter: char) -> Result<T> {
    let number = word.strip_prefix(letter).and_then(|digits| digits.parse().ok());
    number.ok_or_else(|| format!("expected `{letter}` and a number, found `{word}`"))
}

fn in_order(word: &str, letter: char, wanted: usize) -> Result<()> {
    if numbered(word, letter) == Ok(wanted) {
        Ok(())
    } else {
        Err(format!("expected `{letter}{wanted}`, found `{word}`"))
    }
}

fn block_id(word: &str) -> Result<BlockId> {
    numbered(word, 'b').map(BlockId)
}

fn input(word: &str) -> Option<(Class, Input)> {
    Some(if let Ok(truth) = word.parse::<bool>() {
        (Class::Predicate, Input::Constant(truth.into()))
    } else if let Some(offset) = word.strip_prefix("shared+") {
        (Class::Word, Input::Shared(offset.parse().ok()?))
    } else if let Some((ty, offset)) = word.strip_prefix("param.").and_then(|rest| rest.split_once('+')) {
        let ty = Type::parse(ty).filter(|ty| ty.is_integer())?;
        (
            ty.class(),
            Input::Param { offset: offset.parse().ok()?, bytes: ty.bits() as u8 / 8, signed: ty.is_signed() },
        )
    } else if word.starts_with('%') {
        let (name, axis) = word.split_once('.').map_or((word, None), |(name, axis)| (name, Some(axis)));
        Special::parse(name, axis).map(|special| (special.class(), Input::Special(special)))?
    } else if let Some(number) = word.strip_suffix('L') {
        (Class::Double, Input::Constant(parse_number(number)?))
    } else {
        (Class::Word, Input::Constant(parse_number::<u32>(word)?.into()))
    })
}

impl<'a> Parser<'a> {
    fn line(&mut self, words: &[&'a str]) -> Result<()> {
        let head = words[0].split('.').next().unwrap_or_default();
        match (head, &words[1..], words[0].strip_suffix(':')) {
            ("kernel", &[name, pointer, charge], _) if self.kernel.is_none() => {
                let storage = dotted(words[0], |_, modifiers| Modifier::take("", modifiers))?;
                let stack = [self.register(pointer)?, self.register(charge)?];
                let (registers, prologue, functions) = Default::default();
                self.kernel =
                    Some(Kernel { name: name.into(), storage, registers, stack, prologue, functions });
            }
            ("function", &[name, base], _) => {
                let (address, frame) = dotted(words[0], |_, modifiers| {
                    Some((Modifier::take("address", modifiers)?, Modifier::take("", modifiers)?))
                })?;
                let frame_base = self.register(base)?;
                let functions = self.functions()?;
                in_order(name, 'f', functions.len())?;
                functions.push(Function { address, frame, frame_base, blocks: Vec::new() });
            }
            (_, [], Some(label)) => {
                let (weight, stagger) = dotted(label, |_, modifiers| {
                    Some((
                        Modifier::take("weight", modifiers)?,
                        Stagger::take("", modifiers).unwrap_or_default(),
                    ))
                })?;
                in_order(head.trim_end_matches(':'), 'b', self.blocks()?.len())?;
                self.open =
                    Some(Block { weight, stagger, ..Block::new(Terminator::Exit, Origin::default()) });
            }
            _ => self.statement(words)?,
        }
        Ok(())
    }

    /// The functions so far, between two basic blocks.
    fn functions(&mut self) -> Result<&mut Vec<Function>> {
        match (&mut self.kernel, &self.open) {
            (None, _) => Err("expected `kernel NAME, STACK_POINTER, STACK_CHARGE`".into()),
            (_, Some(_)) => Err("the last basic block has no terminator".into()),
            (Some(kernel), None) => Ok(&mut kernel.functions),
        }
    }

    fn blocks(&mut self) -> Result<&mut Vec<Block>> {
        Ok(&mut self.functions()?.last_mut().ok_or("expected `function f0, FRAME_BASE`")?.blocks)
    }

    fn statement(&mut self, words: &[&'a str]) -> Result<()> {
        let (words, origin) = match words {
            [words @ .., last] if last.starts_with('!') && !words.is_empty() => {
                (words, Origin(numbered(last, '!')?))
            }
            _ => (words, Origin::default()),
        };
        if let Some(terminator) = self.terminator(words[0], &words[1..])? {
            let block = self.open.take().ok_or("a terminator outside a basic block")?;
            self.blocks()?.push(Block { terminator, origin, ..block });
            return Ok(());
        }
        let guard = words[0].starts_with('@').then(|| self.guard(words[0])).transpose()?;
        let words = &words[usize::from(guard.is_some())..];
        let (results, rest) = match words.iter().position(|&word| word == "=") {
            Some(equals) => (&words[..equals], &words[equals + 1..]),
            None => (&[][..], words),
        };
        let (op, sources) = rest.split_first().ok_or("expected an operation")?;
        let inst = Inst {
            op: dotted(op, Op::take)?,
            dst: self.list(results)?,
            src: self.list(sources)?,
            guard,
            origin,
        };
        match (&mut self.open, &mut self.kernel) {
            (Some(block), _) => block.insts.push(inst),
            (None, Some(kernel)) if kernel.functions.is_empty() => kernel.prologue.push(inst),
            _ => return Err("an instruction outside a basic block and the prologue".into()),
        }
        Ok(())
    }

    fn terminator(&mut self, head: &str, operands: &[&'a str]) -> Result<Option<Terminator>> {
        Ok(Some(match (head, operands) {
            ("jump", &[next]) => Terminator::Jump(block_id(next)?),
            ("sync", &[next]) => Terminator::Sync(block_id(next)?),
            ("loop", &[header]) => Terminator::Loop(block_id(header)?),
            ("branch", &[guard, taken, otherwise]) => Terminator::Branch {
                guard: self.guard(guard)?,
                taken: block_id(taken)?,
                otherwise: block_id(otherwise)?,
            },
            ("switch", &[selector, ref targets @ ..]) => Terminator::Switch {
                selector: self.register(selector)?,
                targets: targets.iter().map(|target| block_id(target)).collect::<Result<_>>()?,
            },
            ("return", &[site]) => Terminator::Return(self.register(site)?),
            ("exit", []) => Terminator::Exit,
            (_, &[ref operands @ .., next]) if head.split('.').next() == Some("call") => {
                let site = dotted(head, |_, modifiers| Modifier::take("site", modifiers))?;
                let selector = operands.first().filter(|word| !word.starts_with('f'));
                let selector = selector.map(|word| self.register(word)).transpose()?;
                let callees =
                    operands[usize::from(selector.is_some())..].iter().map(|word| numbered(word, 'f'));
                let callees = callees.collect::<Result<_>>()?;
                Terminator::Call(Box::new(Call { selector, callees, site, next: block_id(next)? }))
            }
            _ => return Ok(None),
        }))
    }

    fn guard(&mut self, word: &'a str) -> Result<Guard> {
        let name = word.strip_prefix('@').ok_or_else(|| format!("expected a guard, found `{word}`"))?;
        Ok(Guard { predicate: self.register(name.trim_start_matches('!'))?, negated: name.starts_with('!') })
    }

    fn list(&mut self, words: &[&'a str]) -> Result<SmallVec<[Reg; 4]>> {
        words.iter().map(|word| self.register(word)).collect()
    }

    /// After its scope and the letter of its class, a register may have any name.
    fn register(&mut self, word: &'a str) -> Result<Reg> {
        if let Some(&known) = self.names.get(word) {
            return Ok(known);
        }
        let named = || {
            let (scope, name) =
                SCOPES.iter().find_map(|&(scope, prefix)| Some((scope, word.strip_prefix(prefix)?)))?;
            Some((CLASSES.iter().find(|class| name.starts_with(class.1))?.0, scope))
        };
        let reg = match (input(word), named()) {
            (Some((class, input)), _) => self.registers.input(class, input),
            (None, Some((class, scope))) => self.registers.create(class, scope),
            (None, None) => return Err(format!("`{word}` is no register or constant")),
        };
        self.names.insert(word, reg);
        Ok(reg)
    }

    fn finish(mut self) -> Result<Kernel> {
        self.blocks()?;
        let kernel = self.kernel.expect("it has a function");
        Ok(Kernel { registers: self.registers, ..kernel })
    }
}
