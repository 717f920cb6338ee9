//! Translates the edges between nodes: the masks of the deferred ones, barriers, and the side exits to the interpreter.
//!
//! Each node has a block that skips it if it has no lanes, and one for its body. What an edge assigns goes in a block of its own.

use std::mem::offset_of;

use exec::{Position, SideExit};
use ir::{Barrier, BarrierKind, Op};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{ACTIVE, Translator};
use crate::analysis::{Divergence, is_inlined};
use crate::cfg::{self, Tier};
use crate::function::{Call, Entry, Exit, Place, Point, Reason, Variable};
use crate::graph::{Condition, Kind, Value};
use crate::runtime::Workspace;
use crate::scalar::{ALL_LANES, Number, Scalar, Test};
use crate::vector::Op::Equal32;

/// A loop whose polls repeat this often is taken to be waiting, as in the interpreter.
const REPEATS_TO_YIELD: u64 = 2;

#[derive(Default)]
pub struct Control {
    /// For each node, the block that tests its lanes. The next has its body.
    tests: Vec<usize>,
    /// The variables with the lanes that wait at each deferred node.
    waiting: FxHashMap<usize, Variable>,
    exited: usize,
    /// The blocks that only stop the warp. They are laid out last.
    side_exits: Vec<usize>,
}

type Lanes = SmallVec<[(usize, Option<Variable>); 2]>;

impl Translator<'_, '_> {
    pub(super) fn nodes(&mut self) {
        let (analysis, nodes) = (self.analysis, &self.analysis.cfg.nodes);
        self.function.places.resize_with(nodes.len(), || None);
        self.control.tests = nodes.iter().map(|_| [self.block(), self.block()][0]).collect();
        self.control.exited = self.block();
        let mut is_entry = vec![false; nodes.len()];
        is_entry[0] = true;
        for (number, node) in nodes.iter().enumerate() {
            let Some(divergence) = &analysis.divergence[number] else { continue };
            if divergence.may_be_empty && !divergence.is_full() {
                let (test, skip) = (self.control.tests[number], self.block());
                self.finish(test, Exit::Branch(self.g.is_set(self.get(ACTIVE)), test + 1, skip));
                let next = self.go(divergence, &[], None);
                self.finish(skip, Exit::Jump(next));
            }
            self.body(number, divergence);
            // The warps of a warpgroup go on together, and soon meet again.
            let barrier = node
                .wait()
                .and_then(|wait| if let Op::Barrier { barrier } = wait.op { Some(barrier) } else { None });
            let is_warpgroup = matches!(barrier, Some(Barrier { kind: BarrierKind::Warpgroup, .. }));
            if matches!(node.exit, cfg::Exit::Loop(_))
                || !is_warpgroup && (barrier.is_some() || node.tier == Tier::Interpreted)
            {
                node.successors().into_iter().for_each(|next| is_entry[next] = true);
            }
        }
        let weight = nodes.iter().rfind(|node| node.only_exits()).map_or(0, |node| node.weight);
        self.g.effect(Kind::Spend(weight), &[]);
        let point = self.point(Reason::Exited, Lanes::new());
        self.finish(self.control.exited, Exit::Stop(point, None));
        self.function.order.append(&mut self.control.side_exits);
        for (number, node) in
            nodes.iter().enumerate().filter(|&(number, node)| is_entry[number] && node.tier == Tier::Compiled)
        {
            let Some(divergence) = analysis.divergence[number].as_ref().filter(|_| !node.only_exits()) else {
                continue;
            };
            let lanes = self.lanes_at(divergence, &[(number, Some(ACTIVE))]);
            let (point, block) = (self.point(Reason::Entry, lanes), self.control.tests[number] + 1);
            self.function.entries.push(Entry {
                point,
                block,
                is_partial: divergence.is_partial,
                is_convergent: self.may_spin(number),
            });
        }
    }

    /// Whether a node is the head of a loop in which something polls.
    fn may_spin(&self, header: usize) -> bool {
        let nodes = &self.analysis.cfg.nodes[header..];
        let polls = |inst: &ir::Inst| {
            inst.op.effect().polls && !matches!(inst.op, Op::Load { access } if is_inlined(&access, true))
        };
        let latch = || nodes.iter().position(|node| matches!(node.exit, cfg::Exit::Loop(to) if to == header));
        self.program.polls
            && latch().is_some_and(|latch| nodes[..latch].iter().flat_map(|node| node.insts).any(polls))
    }

    fn active(&self, divergence: &Divergence) -> Value {
        if divergence.is_full() { ALL_LANES.number(&self.g) } else { self.get(ACTIVE) }
    }

    fn waiting_at(&mut self, node: usize) -> Variable {
        self.control.waiting.get(&node).copied().unwrap_or_else(|| {
            let variable = self.variable(true);
            self.control.waiting.insert(node, variable);
            variable
        })
    }

    /// Lists where the lanes are: the running ones, and those at the deferred nodes.
    fn lanes_at(&mut self, divergence: &Divergence, running: &[(usize, Option<Variable>)]) -> Lanes {
        let known = |lanes: Option<Variable>| lanes.filter(|&lanes| lanes != ACTIVE || !divergence.is_full());
        let running = running.iter().map(|&(node, lanes)| (node, known(lanes)));
        running.chain(divergence.deferred.iter().map(|&node| (node, Some(self.waiting_at(node))))).collect()
    }

    fn point(&mut self, reason: Reason, lanes: Lanes) -> usize {
        let cfg = self.analysis.cfg;
        for &(node, _) in &lanes {
            self.function.places[node].get_or_insert_with(|| Place {
                position: cfg.nodes[node].position,
                live: cfg.live_in[node].ones().map(|global| global as u32).collect(),
                calls: cfg.nodes[node].calls.clone(),
            });
        }
        self.function.points.push(Point { reason, lanes });
        self.function.points.len() - 1
    }

    /// Gives a block that leaves to the interpreter.
    fn side_exit(
        &mut self,
        why: SideExit,
        divergence: &Divergence,
        running: &[(usize, Option<Variable>)],
    ) -> usize {
        self.stop(Reason::Left(why), divergence, running)
    }

    fn stop(
        &mut self,
        reason: Reason,
        divergence: &Divergence,
        running: &[(usize, Option<Variable>)],
    ) -> usize {
        let (lanes, block) = (self.lanes_at(divergence, running), self.block());
        self.function.blocks[block].exit = Exit::Stop(self.point(reason, lanes), None);
        self.control.side_exits.push(block);
        block
    }

    /// Adds lanes to nodes, and gives the block that goes on with the lowest that has some. `sure` is known to have lanes.
    fn go(&mut self, divergence: &Divergence, moves: &[(usize, Value)], sure: Option<usize>) -> usize {
        let targets: SmallVec<[usize; 2]> = moves.iter().map(|&(target, _)| target).collect();
        let Some(&next) = self.analysis.pending(divergence, &targets).0.first() else {
            return self.control.exited;
        };
        let there = self.analysis.divergence[next].as_ref().expect("the analysis has followed this edge");
        for &node in [next].iter().filter(|_| !there.is_full()).chain(&there.deferred) {
            let earlier = divergence.deferred.contains(&node).then(|| self.waiting_at(node));
            let arriving = moves.iter().filter(|&&(target, _)| target == node).map(|&(_, lanes)| lanes);
            let lanes = arriving
                .chain(earlier.map(|earlier| self.get(earlier)))
                .fold(0.number(&self.g), |all, lanes| self.g.narrow(Scalar::Or, all, lanes));
            let variable = if node == next { ACTIVE } else { self.waiting_at(node) };
            self.set(variable, lanes);
        }
        self.control.tests[next] + usize::from(sure == Some(next) || there.is_full())
    }

    /// Sends all the running lanes to a node.
    fn jump(&mut self, divergence: &Divergence, target: usize) -> Exit {
        Exit::Jump(match self.analysis.is_cold(target) {
            true => self.side_exit(SideExit::Uncompiled, divergence, &[(target, Some(ACTIVE))]),
            false => self.go(divergence, &[(target, self.active(divergence))], Some(target)),
        })
    }

    /// Ends a block with a side exit that is taken on a condition, and gives the block that follows otherwise.
    fn leave_if(&mut self, block: usize, condition: Condition, side_exit: usize) -> usize {
        let next = self.block();
        self.finish(block, Exit::Branch(condition, side_exit, next));
        next
    }

    fn body(&mut self, number: usize, entering: &Divergence) {
        let (analysis, node, here) =
            (self.analysis, &self.analysis.cfg.nodes[number], [(number, Some(ACTIVE))]);
        let (mut block, divergence) = (self.control.tests[number] + 1, &analysis.within(number));
        if node.tier != Tier::Compiled && !node.only_exits() {
            let side_exit = self.side_exit(SideExit::Uncompiled, entering, &here);
            return self.finish(block, Exit::Jump(side_exit));
        } else if node.wait().is_some() && !entering.deferred.is_empty() {
            let (awaited, side_exit) =
                (self.awaited(number, entering), self.side_exit(SideExit::Uncompiled, entering, &here));
            block = self.leave_if(block, self.g.is_set(awaited), side_exit);
        }
        if let Some(is_refused) = self.observe(node, self.active(divergence)) {
            let side_exit = self.side_exit(SideExit::Uncompiled, entering, &here);
            block = self.leave_if(block, is_refused, side_exit);
        }
        if let (Some(wait), Position::Waiting(at), &cfg::Exit::Jump(next)) =
            (node.wait(), node.position, &node.exit)
            && !wait.op.is_collective()
        {
            let number = self
                .program
                .ir
                .registers
                .constant_of(wait.src[0])
                .expect("a plain barrier has a constant number") as u32;
            let (lanes, after) = (self.lanes_at(divergence, &[(next, Some(ACTIVE))]), self.block());
            let point = self.point(Reason::Barrier { number, at }, lanes);
            self.finish(block, Exit::Stop(point, Some(after)));
            let exit = self.jump(divergence, next);
            return self.finish(after, exit);
        }
        let active = self.active(divergence);
        if node.weight != 0 {
            self.g.effect(Kind::Spend(node.weight), &[]);
        }
        (0..node.insts.len()).for_each(|position| self.instruction(node, position, active));
        let (live, protected) = (analysis.cfg.live_out(number), analysis.protected(divergence));
        let mut written: Vec<_> =
            self.written.keys().filter_map(|reg| Some((*reg, *analysis.cfg.numbers.get(reg)?))).collect();
        written.sort_unstable();
        for (reg, global) in written.into_iter().filter(|&(_, global)| live.contains(global)) {
            self.write_back(reg, protected.contains(global).then_some(active));
        }
        self.exit(block, number, divergence);
    }

    /// The lanes at other nodes that a barrier or a collective would have to wait for.
    fn awaited(&mut self, number: usize, divergence: &Divergence) -> Value {
        let waiting: SmallVec<[Variable; 4]> =
            divergence.deferred.iter().map(|&node| self.waiting_at(node)).collect();
        let (g, wait) = (&self.g, &self.analysis.cfg.nodes[number].insts[0]);
        let others =
            waiting.into_iter().fold(0.number(g), |all, lanes| g.narrow(Scalar::Or, all, self.get(lanes)));
        if self.analysis.gathers_warp(number) {
            return others;
        }
        let members = self.read(wait.src[0]);
        let content = g.pack(|part| {
            g.binary(Equal32, g.and(self.lanes(&members, part).word(), g.broadcast(others, 4)), 0u32)
        });
        g.narrow(Scalar::And, g.invert(content), self.active(divergence))
    }

    fn exit(&mut self, block: usize, number: usize, divergence: &Divergence) {
        let (node, active) = (&self.analysis.cfg.nodes[number], self.active(divergence));
        match node.exit {
            cfg::Exit::Jump(next) => {
                let exit = self.jump(divergence, next);
                self.finish(block, exit);
            }
            cfg::Exit::End => {
                let next = self.go(divergence, &[], None);
                self.finish(block, Exit::Jump(next));
            }
            cfg::Exit::Loop(header) => self.back_edge(block, header, divergence),
            cfg::Exit::Branch(guard, taken, otherwise) if self.read(guard.predicate).shape.is_uniform() => {
                let targets = if guard.negated { [otherwise, taken] } else { [taken, otherwise] };
                self.branch(block, divergence, self.g.is_set(self.read(guard.predicate).values[0]), targets);
            }
            cfg::Exit::Branch(guard, taken, otherwise) if node.is_convergent => {
                let set = self.g.narrow(Scalar::And, self.predicate(guard).values[0], active);
                let lanes = [self.variable(true), self.variable(true)];
                self.writes.extend([(lanes[0], set), (lanes[1], self.g.narrow(Scalar::Xor, set, active))]);
                let at = node.position.block();
                let side_exit = self.stop(
                    Reason::Diverged(at),
                    divergence,
                    &[(taken, Some(lanes[0])), (otherwise, Some(lanes[1]))],
                );
                let (edges, some) = ([self.block(), self.block()], self.block());
                // The side that is laid out next is tested last, so that it needs no jump.
                let (far, near) = if taken > otherwise { (0, 1) } else { (1, 0) };
                let own = self.writes[self.writes.len() - 2 + near].1;
                self.finish(block, Exit::Branch(self.g.is_set(own), some, edges[far]));
                self.finish(some, Exit::Branch(self.g.is_set(self.get(lanes[far])), side_exit, edges[near]));
                for side in [far, near] {
                    let exit = self.jump(divergence, [taken, otherwise][side]);
                    self.finish(edges[side], exit);
                }
            }
            cfg::Exit::Branch(guard, taken, otherwise) => {
                let set = self.g.narrow(Scalar::And, self.predicate(guard).values[0], active);
                self.diverge(
                    block,
                    divergence,
                    &[(taken, set), (otherwise, self.g.narrow(Scalar::Xor, active, set))],
                    None,
                );
            }
            cfg::Exit::Switch(selector, ref cases) => {
                let (g, selector) = (&self.g, self.read(selector));
                let equal =
                    |value: u32| g.pack(|part| g.binary(Equal32, self.lanes(&selector, part).word(), value));
                let moves: Vec<_> = cases
                    .iter()
                    .map(|&(value, target)| (target, g.narrow(Scalar::And, equal(value), active)))
                    .collect();
                let lost = moves.iter().fold(active, |left, &(_, lanes)| g.narrow(Scalar::Xor, left, lanes));
                let at = node.position.block();
                self.diverge(block, divergence, &moves, Some((lost, Call::NoTarget(at))));
            }
        }
    }

    /// Ends a block whose lanes all go to the first node if a condition holds, and else to the second.
    fn branch(&mut self, block: usize, divergence: &Divergence, condition: Condition, targets: [usize; 2]) {
        let mut edges = targets.map(|target| (self.block(), target));
        self.finish(block, Exit::Branch(condition, edges[0].0, edges[1].0));
        edges.sort_by_key(|&(_, target)| std::cmp::Reverse(target));
        for (edge, target) in edges {
            let exit = self.jump(divergence, target);
            self.finish(edge, exit);
        }
    }

    /// Ends a block whose lanes go to several nodes. `lost` has those that may have none, with the call that reports them.
    fn diverge(
        &mut self,
        mut block: usize,
        divergence: &Divergence,
        moves: &[(usize, Value)],
        lost: Option<(Value, Call)>,
    ) {
        let mut moves = moves.to_vec();
        if lost.is_some() || moves.iter().any(|&(target, _)| self.analysis.is_cold(target)) {
            let kept: Vec<_> = moves.iter().map(|&(target, _)| (target, Some(self.variable(true)))).collect();
            moves
                .iter()
                .zip(&kept)
                .for_each(|(&(_, lanes), kept)| self.writes.extend(kept.1.map(|variable| (variable, lanes))));
            if let Some((lanes, call)) = lost {
                let (variable, report) = (self.variable(true), self.block());
                self.set(variable, lanes);
                block = self.leave_if(block, self.g.is_set(lanes), report);
                self.g.effect(Kind::Call(self.function.calls.len()), &[self.get(variable)]);
                self.function.calls.push(call);
                self.finish(report, Exit::Jump(self.control.exited));
            } else {
                let next = self.block();
                self.finish(std::mem::replace(&mut block, next), Exit::Jump(next));
            }
            let read = |this: &Self| -> Vec<_> {
                kept.iter().filter_map(|&(target, lanes)| Some((target, this.get(lanes?)))).collect()
            };
            let cold = read(self).into_iter().filter(|&(target, _)| self.analysis.is_cold(target));
            if let Some(lanes) = cold.map(|(_, lanes)| lanes).reduce(|a, b| self.g.narrow(Scalar::Or, a, b)) {
                let side_exit = self.side_exit(SideExit::Uncompiled, divergence, &kept);
                block = self.leave_if(block, self.g.is_set(lanes), side_exit);
            }
            moves = read(self);
        }
        let next = self.go(divergence, &moves, None);
        self.finish(block, Exit::Jump(next));
    }

    fn back_edge(&mut self, mut block: usize, header: usize, divergence: &Divergence) {
        let running = [(header, Some(ACTIVE))];
        if self.may_spin(header) {
            let [sum, added, repeats] = [(); 3].map(|()| self.variable(true));
            let (g, now) = (&self.g, self.load_from_workspace(offset_of!(Workspace, polled)));
            let new = g.wide(Scalar::Sub, now, self.get(sum));
            let is_same = g.wide(Scalar::Compare(Test::Equal), new, self.get(added));
            let is_same = g.narrow(Scalar::And, is_same, g.wide(Scalar::Compare(Test::Unequal), new, 0));
            let count = g.narrow(Scalar::And, g.narrow(Scalar::Add, self.get(repeats), 1), is_same);
            let spins = g.narrow(Scalar::Compare(Test::BelowOrEqual), REPEATS_TO_YIELD, count);
            self.writes.extend([(sum, now), (added, new), (repeats, g.choose_number(spins, 0, count))]);
            let side_exit = self.side_exit(SideExit::Spinning, divergence, &running);
            block = self.leave_if(block, self.g.is_set(spins), side_exit);
        }
        let is_spent =
            Condition { test: Test::LessOrEqual, wide: true, a: self.fuel(), b: 0.number(&self.g) };
        let side_exit = self.side_exit(SideExit::OutOfFuel, divergence, &running);
        block = self.leave_if(block, is_spent, side_exit);
        let exit = self.jump(divergence, header);
        self.finish(block, exit);
    }
}
