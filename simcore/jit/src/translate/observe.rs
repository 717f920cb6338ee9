//! Translates what an observed kernel tells its observer: each access before it runs, and the last block that a thread works in.

use std::mem::offset_of;

use exec::{DATA, Position};
use ir::Inst;

use super::Translator;
use super::instruction::Operands;
use crate::cfg::Node;
use crate::function::Call;
use crate::graph::{Condition, Kind, Value, Width};
use crate::observe::{Addresses, Watched};
use crate::runtime::Workspace;
use crate::scalar::{ALL_LANES, Number, Scalar};
use crate::shape::Shape;

impl Translator<'_, '_> {
    /// Tells the observer, if there is one, that lanes are about to run a node. Gives the condition on which the interpreter must.
    pub(super) fn observe(&mut self, node: &Node<'_>, active: Value) -> Option<Condition> {
        let told = self.program.observed.get()?;
        let refused = match node.position {
            Position::Before(block) => {
                if told[block.index()] {
                    self.call(Call::Pass(block), active);
                }
                return None;
            }
            // A collective of a whole warp has no absent lane, and no mask that could be wrong.
            Position::Waiting(_) => {
                let members = self.read(node.wait().filter(|wait| wait.op.is_collective())?.src[0]);
                let members =
                    if members.shape.is_uniform() { self.scalar(&members) } else { 0.number(&self.g) };
                self.g.narrow(Scalar::Xor, self.g.narrow(Scalar::And, members, active), ALL_LANES)
            }
            Position::Within(..) => {
                self.watch(&node.insts[0], active);
                self.g.load(Width::Scalar(4), self.g.workspace(), offset_of!(Workspace, is_refused) as i32)
            }
        };
        Some(self.g.is_set(refused))
    }

    fn call(&mut self, call: Call, lanes: Value) {
        self.g.effect(Kind::Call(self.function.calls.len()), &[lanes]);
        self.function.calls.push(call);
    }

    fn watch(&mut self, inst: &Inst, active: Value) {
        let access = inst.op.access().expect("such a node starts with an access");
        let sources: Operands = inst.src[..DATA].iter().map(|&source| self.read(source)).collect();
        let lanes = inst
            .guard
            .map_or(active, |guard| self.g.logic(Scalar::And, self.predicate(guard).values[0], active));
        let address = self.address(&access, &sources, 0);
        let addresses = match address.shape {
            Shape::Affine(offsets, _) => Addresses::affine(&self.rules.tables[offsets], None, 1, access),
            Shape::Indexed { offsets: Some(offsets), signed, scale } => {
                Addresses::affine(&self.rules.tables[offsets], Some(signed), scale, access)
            }
            _ => None,
        };
        let mut slots = Box::default();
        if addresses.is_some() {
            for (offset, &value) in
                (offset_of!(Workspace, addresses) as i32..).step_by(8).zip(&address.values)
            {
                self.g.store(Width::Scalar(8), self.g.workspace(), offset, value, None);
            }
        } else {
            slots = self.pass_operands(inst, &sources);
        }
        let instruction = exec::detached(inst.op, slots, inst.origin);
        self.call(Call::Watch(Box::new(Watched { instruction, addresses })), lanes);
    }
}
