//! The control-flow graph that is compiled: a kernel's basic blocks with its calls inlined, and the registers live in each.
//!
//! Nodes are in the order in which the interpreter prefers blocks, so all edges but those of loops go forward.

use exec::{Position, Program};
use fixedbitset::FixedBitSet;
use ir::{Barrier, BarrierKind, BlockId, Completion, Guard, Inst, Op, Origin, Reg, Scope, Space, Terminator};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// No further call is inlined once the graph has this many instructions.
const MOST_INSTRUCTIONS: usize = 60_000;
const DEEPEST_CALL: usize = 64;
const MOST_CASES: usize = 64;
/// An instruction that is called out has at most this many operands.
pub const MOST_OPERANDS: usize = 320;

pub enum Exit {
    Jump(usize),
    Branch(Guard, usize, usize),
    /// Each lane goes to the case of its selector.
    Switch(Reg, Vec<(u32, usize)>),
    Loop(usize),
    End,
}

/// What a profile says of a basic block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Behaviour {
    Unseen,
    /// It has run, and the lanes of a warp have hardly ever parted at its end.
    Convergent,
    Divergent,
    /// There is no profile.
    Any,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    Compiled,
    /// The interpreter runs it, and compiled code may go on after it.
    Interpreted,
    /// It has never run, so a warp leaves as soon as a lane is bound for it.
    Cold,
}

/// A basic block, or only the instruction that waits at its end. In an observed kernel, each access starts a node.
pub struct Node<'a> {
    pub position: Position,
    pub insts: &'a [Inst],
    pub exit: Exit,
    pub weight: u32,
    pub tier: Tier,
    /// The registers that hold the call sites through which it was inlined, with their values.
    pub calls: SmallVec<[(Reg, u32); 2]>,
    /// Registers that its exit reads, or that a call which is not inlined may read.
    also_reads: Vec<Reg>,
    pub is_in_loop: bool,
    /// Whether its branch is taken to be uniform. A warp for which that is wrong leaves.
    pub is_convergent: bool,
    /// Whether the interpreter has run it, and so has noted where its accesses go.
    pub is_profiled: bool,
}

impl Node<'_> {
    pub fn successors(&self) -> SmallVec<[usize; 2]> {
        match &self.exit {
            &Exit::Jump(next) | &Exit::Loop(next) => [next][..].into(),
            &Exit::Branch(_, taken, otherwise) => [taken, otherwise].into(),
            Exit::Switch(_, cases) => cases.iter().map(|case| case.1).collect(),
            Exit::End => SmallVec::new(),
        }
    }

    /// The instruction that waits, if it is such a node.
    pub fn wait(&self) -> Option<&Inst> {
        matches!(self.position, Position::Waiting(_)).then(|| &self.insts[0])
    }

    /// The position of its first instruction in its basic block.
    pub fn offset(&self) -> usize {
        if let Position::Within(_, index) = self.position { index as usize } else { 0 }
    }

    /// Whether lanes that come here do nothing but exit.
    pub fn only_exits(&self) -> bool {
        self.insts.is_empty() && matches!(self.exit, Exit::End)
    }
}

pub struct Cfg<'a> {
    pub nodes: Vec<Node<'a>>,
    /// The registers that are live between nodes. The sets below are of positions in this list.
    pub globals: Vec<Reg>,
    pub numbers: FxHashMap<Reg, usize>,
    pub live_in: Vec<FixedBitSet>,
}

struct Inliner<'a, 'h> {
    program: &'a Program,
    behaviour: &'h dyn Fn(BlockId) -> Behaviour,
    nodes: Vec<Node<'a>>,
    instructions: usize,
    linkage: Vec<Reg>,
    /// The functions that are being inlined, the outermost first.
    stack: Vec<usize>,
}

impl<'a> Cfg<'a> {
    pub fn new(program: &'a Program, behaviour: &dyn Fn(BlockId) -> Behaviour) -> Self {
        let registers = &program.ir.registers;
        let mut linkage: Vec<Reg> = program.ir.blocks().flat_map(|block| block.writes()).collect();
        linkage.retain(|&reg| registers.scope(reg) == Scope::Linkage);
        linkage.sort_unstable();
        linkage.dedup();
        let mut inliner =
            Inliner { program, behaviour, nodes: Vec::new(), instructions: 0, linkage, stack: Vec::new() };
        inliner.inline(0, &SmallVec::new());
        let mut nodes = inliner.nodes;
        for latch in 0..nodes.len() {
            if let Exit::Loop(header) = nodes[latch].exit {
                nodes[header..=latch].iter_mut().for_each(|node| node.is_in_loop = true);
            }
        }
        let mut cfg = Self { nodes, globals: Vec::new(), numbers: FxHashMap::default(), live_in: Vec::new() };
        cfg.find_liveness(&program.ir.registers);
        cfg
    }

    /// For each node that is left to the interpreter, the instruction or the exit that is the reason.
    pub fn interpreted(&self, program: &Program) -> impl Iterator<Item = Origin> {
        self.nodes.iter().filter(|node| node.tier == Tier::Interpreted).map(|node| {
            let block = node.position.block();
            node.insts
                .iter()
                .find(|inst| !is_compiled(program, inst))
                .map_or(program.blocks[block.index()].origin, |inst| inst.origin)
        })
    }

    pub fn live_out(&self, node: usize) -> FixedBitSet {
        let mut live = FixedBitSet::with_capacity(self.globals.len());
        self.nodes[node].successors().into_iter().for_each(|next| live.union_with(&self.live_in[next]));
        live
    }

    /// It is the usual backward data-flow analysis, over only the registers that some node reads before it writes them.
    fn find_liveness(&mut self, registers: &ir::Registers) {
        let mut written_in = vec![usize::MAX; registers.count()];
        let mut exposed = vec![Vec::new(); self.nodes.len()];
        let overwrites = |inst: &Inst, dst| inst.guard.is_none() || registers.scope(dst) == Scope::Scratch;
        for (number, node) in self.nodes.iter().enumerate() {
            let mut read = |reg: Reg, written_in: &[usize]| {
                if written_in[reg.index()] != number && !registers.scope(reg).is_uniform() {
                    exposed[number].push(*self.numbers.entry(reg).or_insert_with(|| {
                        self.globals.push(reg);
                        self.globals.len() - 1
                    }));
                }
            };
            for inst in node.insts {
                inst.reads().for_each(|reg| read(reg, &written_in));
                for &dst in &inst.dst {
                    if !overwrites(inst, dst) {
                        read(dst, &written_in);
                    }
                    written_in[dst.index()] = number;
                }
            }
            node.also_reads.iter().for_each(|&reg| read(reg, &written_in));
        }
        let written = |node: &Node<'_>| -> Vec<usize> {
            node.insts
                .iter()
                .flat_map(|inst| &inst.dst)
                .filter_map(|dst| self.numbers.get(dst).copied())
                .collect()
        };
        let written: Vec<_> = self.nodes.iter().map(written).collect();
        self.live_in = vec![FixedBitSet::with_capacity(self.globals.len()); self.nodes.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for number in (0..self.nodes.len()).rev() {
                let mut live = self.live_out(number);
                written[number].iter().for_each(|&global| live.remove(global));
                live.extend(exposed[number].iter().copied());
                has_changed |= live != self.live_in[number];
                self.live_in[number] = live;
            }
        }
    }
}

impl<'a> Inliner<'a, '_> {
    /// Adds a function's nodes, and gives those that return.
    fn inline(&mut self, function: usize, calls: &SmallVec<[(Reg, u32); 2]>) -> Vec<usize> {
        let (program, blocks) = (self.program, &self.program.ir.functions[function].blocks);
        self.stack.push(function);
        // Until the end, the exits of the nodes in `own` name blocks of the function.
        let (mut firsts, mut own, mut returns) = (Vec::new(), Vec::new(), Vec::new());
        for (index, block) in (0..).zip(blocks) {
            let id = BlockId(program.first_blocks[function].0 + index);
            let behaviour = (self.behaviour)(id);
            let tier = if behaviour == Behaviour::Unseen { Tier::Cold } else { Tier::Compiled };
            let (insts, wait) = block
                .insts
                .split_at(block.insts.len() - usize::from(matches!(block.terminator, Terminator::Sync(_))));
            let number = self.nodes.len();
            firsts.push(number);
            self.instructions += insts.len() + 1;
            let node = |position, insts: &'a [Inst], weight| Node {
                position,
                insts,
                exit: Exit::Jump(number + 1),
                weight,
                tier: if tier == Tier::Compiled && !insts.iter().all(|inst| is_compiled(program, inst)) {
                    Tier::Interpreted
                } else {
                    tier
                },
                calls: calls.clone(),
                also_reads: Vec::new(),
                is_in_loop: false,
                is_profiled: behaviour != Behaviour::Any,
                is_convergent: behaviour == Behaviour::Convergent,
            };
            self.nodes.push(node(Position::Before(id), insts, block.weight));
            if program.observed.get().is_some() && self.nodes[number].tier == Tier::Compiled {
                let mut start = 0;
                for (index, _) in insts.iter().enumerate().filter(|(_, inst)| is_watched(inst)) {
                    let last = self.nodes.len() - 1;
                    (self.nodes[last].insts, self.nodes[last].exit) =
                        (&insts[start..index], Exit::Jump(last + 1));
                    self.nodes.push(node(Position::Within(id, index as u32), &insts[index..], 0));
                    start = index;
                }
            }
            let body = self.nodes.len() - 1;
            self.nodes[body].also_reads.extend(block.terminator.read());
            self.nodes[body].exit = Exit::Jump(body + 1);
            if !wait.is_empty() {
                self.nodes.push(node(Position::Waiting(id), wait, 0));
            }
            let last = self.nodes.len() - 1;
            self.nodes[last].exit = match &block.terminator {
                Terminator::Jump(next) | Terminator::Sync(next) => Exit::Jump(next.index()),
                Terminator::Loop(header) => Exit::Loop(header.index()),
                &Terminator::Branch { guard, taken, otherwise } => {
                    Exit::Branch(guard, taken.index(), otherwise.index())
                }
                Terminator::Switch { selector, targets } => {
                    if targets.len() > MOST_CASES {
                        self.interpret(last);
                    }
                    Exit::Switch(*selector, (0..).zip(targets.iter().map(|target| target.index())).collect())
                }
                Terminator::Exit => Exit::End,
                Terminator::Return(_) => {
                    returns.push(last);
                    continue;
                }
                Terminator::Call(call) => {
                    let ends = self.call(last, call, calls);
                    ends.iter().for_each(|&end| self.nodes[end].exit = Exit::Jump(call.next.index()));
                    own.extend(ends);
                    continue;
                }
            };
            own.push(last);
        }
        for number in own {
            match &mut self.nodes[number].exit {
                Exit::Jump(next) | Exit::Loop(next) => *next = firsts[*next],
                Exit::Branch(_, taken, otherwise) => {
                    (*taken, *otherwise) = (firsts[*taken], firsts[*otherwise])
                }
                Exit::Switch(_, cases) => cases.iter_mut().for_each(|case| case.1 = firsts[case.1]),
                Exit::End => {}
            }
        }
        self.stack.pop();
        returns
    }

    fn interpret(&mut self, node: usize) {
        if self.nodes[node].tier == Tier::Compiled {
            self.nodes[node].tier = Tier::Interpreted;
        }
    }

    /// Inlines the callees of the call that ends a node, if it can. Gives the nodes after which the caller goes on.
    fn call(&mut self, node: usize, call: &ir::Call, calls: &SmallVec<[(Reg, u32); 2]>) -> Vec<usize> {
        let (program, mut callees) = (self.program, call.callees.clone());
        let functions = &program.ir.functions;
        let spills = |callee: &usize| {
            functions[*callee].blocks[0].insts.iter().any(|inst| matches!(inst.op, Op::Push { .. }))
        };
        let is_inlined = self.nodes[node].tier == Tier::Compiled
            && (1..=MOST_CASES).contains(&callees.len())
            && self.instructions < MOST_INSTRUCTIONS
            && self.stack.len() < DEEPEST_CALL
            && !callees.iter().any(|callee| self.stack.contains(callee) || spills(callee));
        if !is_inlined {
            self.interpret(node);
            self.nodes[node].also_reads.extend(&self.linkage);
            return vec![node];
        }
        callees.sort_by_key(|&callee| program.first_blocks[callee]);
        let (mut cases, mut ends) = (Vec::new(), Vec::new());
        for callee in callees {
            let site = functions[callee].blocks.iter().find_map(|block| match block.terminator {
                Terminator::Return(site) => Some((site, call.site)),
                _ => None,
            });
            cases.push((functions[callee].address, self.nodes.len()));
            ends.extend(self.inline(callee, &calls.iter().copied().chain(site).collect()));
        }
        self.nodes[node].exit =
            call.selector.map_or(Exit::Jump(node + 1), |selector| Exit::Switch(selector, cases));
        ends
    }
}

/// Whether an observer must let an instruction pass before it runs.
fn is_watched(inst: &Inst) -> bool {
    matches!(inst.op, Op::Load { access } | Op::Store { access } | Op::Atomic { access, .. } if access.space != Space::Param)
}

/// Whether an observer needs to hear no more of an operation than compiled code tells it.
fn is_quiet(op: &Op) -> bool {
    let effect = op.effect();
    match *op {
        _ if effect.orders_warp || effect.completion != Completion::InOrder => false,
        Op::Load { access } | Op::Store { access } => !access.is_strong(),
        Op::Atomic { access, .. } => access.space == Space::Shared,
        Op::Product { .. } | Op::QuadProduct { .. } | Op::DoubleProduct { .. } => effect.reads.is_none(),
        _ => {
            op.is_pure()
                || op.is_counter()
                || op.waits()
                || matches!(op, Op::ActiveMask | Op::TransposeMatrix)
        }
    }
}

/// The interpreter keeps the barriers that need its counts, and what prints, so that the order of the lines is the same.
fn is_compiled(program: &Program, inst: &Inst) -> bool {
    match inst.op {
        op if program.observed.get().is_some() && !is_quiet(&op) => false,
        Op::Barrier { barrier: Barrier { kind, plain, .. } } => plain && kind == BarrierKind::Sync,
        Op::Printf | Op::AssertFail | Op::Runtime { .. } => false,
        _ => inst.src.len() + inst.dst.len() <= MOST_OPERANDS,
    }
}
