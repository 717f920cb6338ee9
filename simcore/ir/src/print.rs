//! Writes a kernel as text, which `parse` reads back.

use std::fmt::{self, Write};

use crate::modifier::number_text;
use crate::{
    Axis, BlockId, Class, Guard, Input, Inst, Kernel, Modifier, Op, Origin, Reg, Registers, Scope, Special,
    Stagger, Terminator,
};

/// What a register's name starts with in each scope, and then in each class.
pub(crate) const SCOPES: [(Scope, &str); 6] = [
    (Scope::Launch, "%launch."),
    (Scope::Block, "%block."),
    (Scope::Thread, "%thread."),
    (Scope::Linkage, "%link."),
    (Scope::Scratch, "%tmp."),
    (Scope::Function, "%"),
];
pub(crate) const CLASSES: [(Class, char); 3] =
    [(Class::Predicate, 'p'), (Class::Word, 'r'), (Class::Double, 'd')];

fn modifiers(field: &str, value: impl Modifier) -> String {
    let mut text = String::new();
    value.print(field, &mut text);
    text
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.print(&mut text);
        f.write_str(&text)
    }
}

impl fmt::Display for Special {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, along) in Self::VECTORS {
            if let Some(axis) = [Axis::X, Axis::Y, Axis::Z].into_iter().find(|&axis| along(axis) == *self) {
                return write!(f, "{name}.{}", axis.name());
            }
        }
        f.write_str(Self::SCALARS.iter().find(|scalar| scalar.1 == *self).expect("each has a name").0)
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.annotated(|_| None))
    }
}

impl Kernel {
    /// The kernel's text. `comment` may say something about each origin, where a run of its instructions starts.
    pub fn annotated(&self, comment: impl FnMut(Origin) -> Option<String>) -> String {
        let kernel = self.clone().renumbered();
        let mut printer =
            Printer { registers: &kernel.registers, text: String::new(), origin: None, comment };
        let (storage, stack) = (modifiers("", kernel.storage), printer.list(&kernel.stack));
        _ = writeln!(printer.text, "kernel{storage} {}, {stack}", kernel.name);
        kernel.prologue.iter().for_each(|inst| printer.instruction(inst));
        for (number, function) in kernel.functions.iter().enumerate() {
            let (address, frame) = (modifiers("address", function.address), modifiers("", function.frame));
            let base = printer.register(function.frame_base);
            _ = writeln!(printer.text, "\nfunction{address}{frame} f{number}, {base}");
            for (number, block) in function.blocks.iter().enumerate() {
                let stagger = modifiers("", Some(block.stagger).filter(|&stagger| stagger != Stagger::Clear));
                _ = writeln!(printer.text, "b{number}{}{stagger}:", modifiers("weight", block.weight));
                block.insts.iter().for_each(|inst| printer.instruction(inst));
                printer.line(&printer.terminator(&block.terminator), block.origin);
            }
        }
        printer.text
    }
}

struct Printer<'a, F> {
    registers: &'a Registers,
    text: String,
    /// The origin of the last line.
    origin: Option<Origin>,
    comment: F,
}

impl<F: FnMut(Origin) -> Option<String>> Printer<'_, F> {
    fn register(&self, reg: Reg) -> String {
        let class = self.registers.class(reg);
        match (self.registers.input_of(reg), class) {
            (Some(Input::Constant(bits)), Class::Predicate) => (bits != 0).to_string(),
            (Some(Input::Constant(bits)), Class::Word) => number_text(bits),
            (Some(Input::Constant(bits)), Class::Double) => number_text(bits) + "L",
            (Some(Input::Shared(offset)), _) => format!("shared+{offset}"),
            (Some(Input::Param { offset, bytes, signed }), _) => {
                format!("param.{}{}+{offset}", if signed { 's' } else { 'u' }, 8 * u32::from(bytes))
            }
            (Some(Input::Special(special)), _) => special.to_string(),
            (None, _) => {
                let scope = SCOPES
                    .iter()
                    .find(|scope| scope.0 == self.registers.scope(reg))
                    .expect("each has a name");
                format!("{}{}{}", scope.1, CLASSES[class as usize].1, reg.index())
            }
        }
    }

    fn list(&self, regs: &[Reg]) -> String {
        regs.iter().map(|&reg| self.register(reg)).collect::<Vec<_>>().join(", ")
    }

    fn guard(&self, guard: Guard) -> String {
        format!("@{}{}", if guard.negated { "!" } else { "" }, self.register(guard.predicate))
    }

    fn instruction(&mut self, inst: &Inst) {
        let guard = inst.guard.map_or(String::new(), |guard| self.guard(guard) + " ");
        let results = if inst.dst.is_empty() { String::new() } else { self.list(&inst.dst) + " = " };
        self.line(format!("{guard}{results}{} {}", inst.op, self.list(&inst.src)).trim_end(), inst.origin);
    }

    fn terminator(&self, terminator: &Terminator) -> String {
        let (name, mut operands) = match terminator {
            Terminator::Jump(_) => ("jump".into(), Vec::new()),
            Terminator::Branch { guard, .. } => ("branch".into(), vec![self.guard(*guard)]),
            Terminator::Switch { selector, .. } => ("switch".into(), vec![self.register(*selector)]),
            Terminator::Sync(_) => ("sync".into(), Vec::new()),
            Terminator::Loop(_) => ("loop".into(), Vec::new()),
            Terminator::Call(call) => {
                let selector = call.selector.map(|selector| self.register(selector));
                let callees = call.callees.iter().map(|callee| format!("f{callee}"));
                (
                    format!("call{}", modifiers("site", call.site)),
                    selector.into_iter().chain(callees).collect(),
                )
            }
            Terminator::Return(site) => ("return".into(), vec![self.register(*site)]),
            Terminator::Exit => return "exit".into(),
        };
        operands.extend(terminator.successors().into_iter().map(|BlockId(block)| format!("b{block}")));
        [name, operands.join(", ")].join(" ")
    }

    fn line(&mut self, line: &str, origin: Origin) {
        if self.origin.replace(origin) != Some(origin)
            && let Some(comment) = (self.comment)(origin)
        {
            _ = writeln!(self.text, "    // {}", comment.replace(char::is_control, "?"));
        }
        _ = match origin {
            Origin(0) => writeln!(self.text, "    {line}"),
            Origin(number) => writeln!(self.text, "    {line} !{number}"),
        };
    }
}
