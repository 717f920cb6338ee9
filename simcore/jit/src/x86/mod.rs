//! The back end for x86-64 with AVX2 or AVX-512.
//!
//! It emits the blocks in their order, and allocates registers as it goes. The first edge into a block decides where that
//! block has its variables, and later edges move them there. One call runs a list of warps: each jumps to the next when it stops.

mod allocate;
mod assembler;
mod edge;
mod mask;
mod memory;
mod op;
mod scalar;
mod scattered;
mod vector;

use std::mem::offset_of;

use exec::Sequence;
use iced_x86::Register::{
    self, AL, EAX, EBX, ESI, K2, K3, K4, K5, K6, K7, R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX,
    RCX, RDI, RDX, RSI, RSP,
};
use iced_x86::{Code as Opcode, MemoryOperand};
use memmap2::Mmap;

use self::allocate::{Allocator, Location};
use self::assembler::{Assembler, Label, Vector, asm, at};
use self::edge::Placement;
use crate::function::{Exit, Function, Reason};
use crate::graph::{Base, Kind, Nodes, Value};
use crate::runtime::{self, Frame, Workspace};
use crate::simplify::{Usage, live_out};

// RAX, RCX and RDX are scratch.
const WORKSPACE: Register = R15;
const UNIFORMS: Register = R14;
const FRAME: Register = RBX;
/// The first three survive a call.
const SCALARS: [Register; 9] = [RBP, R12, R13, RSI, RDI, R8, R9, R10, R11];
const CALLEE_SAVED: [Register; 6] = [RBX, RBP, R12, R13, R14, R15];

const SCRATCH: [Vector; 2] = [Vector(0), Vector(1)];
/// K1 is scratch.
const MASKS: [Register; 6] = [K2, K3, K4, K5, K6, K7];

pub struct Code {
    pages: Mmap,
    start: usize,
    entries: Vec<usize>,
}

impl Code {
    /// The address at which a warp goes on from the entry of that number.
    pub fn entry(&self, number: usize) -> *const u8 {
        self.pages.as_ptr().wrapping_add(self.start + self.entries[number])
    }

    /// Runs a list of warps. Gives the frame of the one that has taken a side exit or has faulted, or else null.
    ///
    /// # Safety
    /// The workspace, the uniform registers and the frames are set up for this code, and the CPU has its instructions.
    pub unsafe fn run(&self, workspace: *mut Workspace, uniforms: *mut u8, order: &Sequence) -> *mut Frame {
        type Entry = unsafe extern "C" fn(*mut Workspace, *mut u8, *const u8) -> *mut Frame;
        // SAFETY: the caller's promise, and the emitter has put a function of that type there.
        unsafe {
            std::mem::transmute::<*const u8, Entry>(self.pages.as_ptr().add(self.start))(
                workspace,
                uniforms,
                order.as_ptr(),
            )
        }
    }
}

/// Code that seldom runs, and so is emitted after the rest.
type Deferred = Box<dyn FnOnce(&mut Assembler)>;

struct Emitter<'a> {
    a: Assembler,
    function: &'a Function,
    usages: &'a [Usage],
    labels: Vec<Label>,
    /// Where each block has its variables at its start, once that is decided.
    placements: Vec<Option<Placement>>,
    /// The last block of the loop that each block is the head of, as a position in the order.
    loop_ends: Vec<Option<usize>>,
    deferred: Vec<Deferred>,
    /// The first returns null, and the second the running frame.
    finished: Label,
    leave: Label,
    slow_access: Label,
}

fn in_workspace(offset: usize) -> MemoryOperand {
    at(WORKSPACE, offset as u32)
}

fn in_frame(offset: usize) -> MemoryOperand {
    at(FRAME, offset as u32)
}

fn register_of(base: Base) -> Register {
    match base {
        Base::Uniforms => UNIFORMS,
        Base::Frame => FRAME,
        Base::Workspace => WORKSPACE,
    }
}

/// Gives none if a block needs too many spills, or if the host refuses executable memory.
pub fn emit(function: &Function, usages: &[Usage], lanes: usize) -> Option<Code> {
    let mut a = Assembler::new(lanes);
    let (labels, [finished, leave, slow_access]) =
        (function.blocks.iter().map(|_| a.label()).collect(), [(); 3].map(|()| a.label()));
    let (mut loop_ends, mut is_placed) =
        (vec![None; function.blocks.len()], vec![false; function.blocks.len()]);
    for (position, &block) in function.order.iter().enumerate() {
        is_placed[block] = true;
        function.blocks[block]
            .successors()
            .into_iter()
            .filter(|&next| is_placed[next])
            .for_each(|next| loop_ends[next] = Some(position));
    }
    let placements = vec![None; function.blocks.len()];
    let mut emitter = Emitter {
        a,
        function,
        usages,
        labels,
        placements,
        loop_ends,
        deferred: Vec::new(),
        finished,
        leave,
        slow_access,
    };
    emitter.prologue();
    for (position, &block) in function.order.iter().enumerate() {
        emitter.block(block, function.order.get(position + 1).copied())?;
    }
    let mut entries = Vec::new();
    for entry in &function.entries {
        let label = emitter.a.here();
        entries.push(emitter.a.offset_of(label));
        emitter.edge(&[], entry.block, None);
    }
    let Emitter { mut a, deferred, .. } = emitter;
    deferred.into_iter().for_each(|emit| emit(&mut a));
    let (pages, start) = a.finish().ok()?;
    Some(Code { pages, start, entries })
}

impl Emitter<'_> {
    fn prologue(&mut self) {
        let a = &mut self.a;
        // The top of the stack then points into the list of warps.
        CALLEE_SAVED.into_iter().chain([RDX]).for_each(|register| asm!(a, Push_r64, register));
        [(WORKSPACE, RDI), (UNIFORMS, RSI)]
            .into_iter()
            .for_each(|(to, from)| asm!(a, Mov_r64_rm64, to, from));
        self.next_warp();
        let a = &mut self.a;
        a.bind(self.finished);
        asm!(a, Xor_r32_rm32, EBX, EBX);
        a.bind(self.leave);
        asm!(a, Mov_r64_rm64, RAX, FRAME);
        [RCX]
            .into_iter()
            .chain(CALLEE_SAVED.into_iter().rev())
            .for_each(|register| asm!(a, Pop_r64, register));
        asm!(a, VEX_Vzeroupper);
        asm!(a, Retnq);

        // It takes the request in EAX, gives the pointer in RAX, and keeps every register that holds a value.
        a.bind(self.slow_access);
        let saved = |line: usize, byte: usize| in_workspace(offset_of!(Workspace, saved) + 64 * line + byte);
        let masks = MASKS.into_iter().enumerate().take(if a.is_avx512() { MASKS.len() } else { 0 });
        let vectors = SCRATCH.len() as u32..a.vectors();
        vectors.clone().for_each(|vector| a.store(saved(vector as usize, 0), Vector(vector)));
        masks.clone().for_each(|(index, mask)| asm!(a, VEX_Kmovw_m16_kr, saved(32, 2 * index), mask));
        SCALARS
            .into_iter()
            .enumerate()
            .for_each(|(index, scalar)| asm!(a, Mov_rm64_r64, saved(33, 8 * index), scalar));
        asm!(a, Push_r64, RAX);
        asm!(a, Mov_r32_rm32, ESI, EAX);
        call(a, runtime::slow_access as *const ());
        asm!(a, Pop_r64, RCX);
        vectors.for_each(|vector| a.load(Vector(vector), saved(vector as usize, 0)));
        masks.for_each(|(index, mask)| asm!(a, VEX_Kmovw_kr_km16, mask, saved(32, 2 * index)));
        SCALARS
            .into_iter()
            .enumerate()
            .for_each(|(index, scalar)| asm!(a, Mov_r64_rm64, scalar, saved(33, 8 * index)));
        let fault = a.label();
        asm!(a, Test_rm64_r64, RAX, RAX);
        a.jump(Opcode::Je_rel32_64, fault);
        asm!(a, Retnq);
        a.bind(fault);
        asm!(a, Add_rm64_imm8, RSP, 8);
        a.jump(Opcode::Jmp_rel32_64, self.leave);
    }

    /// `next` is the block that is laid out after it.
    fn block(&mut self, number: usize, next: Option<usize>) -> Option<()> {
        let (function, usage) = (self.function, &self.usages[number]);
        let (block, live) =
            (&function.blocks[number], live_out(function, self.usages, number, ir::WARP / self.a.lanes));
        let placement = self.placement(&[], number).clone();
        self.a.bind(self.labels[number]);
        let mut allocator =
            Allocator::new(function, block, &usage.order, &placement, &live, self.a.vectors());
        for &value in &usage.order {
            self.node(&mut allocator, &block.nodes, value);
            allocator.end_node(value);
        }
        let condition = if let Exit::Branch(condition, ..) = block.exit { Some(condition) } else { None };
        let variables = allocator.finish(&mut self.a)?;
        match (block.exit, condition) {
            (Exit::Branch(_, taken, otherwise), Some(condition)) => {
                let [holds, fails] = scalar::compare(
                    &mut self.a,
                    condition.test,
                    condition.wide,
                    allocator.place(condition.a),
                    allocator.place(condition.b),
                )
                .jumps;
                let (jump, far, near) =
                    if next == Some(taken) { (fails, otherwise, taken) } else { (holds, taken, otherwise) };
                let label = self.distant_edge(&variables, far);
                self.a.jump(jump, label);
                self.edge(&variables, near, next);
            }
            (Exit::Jump(target) | Exit::Branch(_, target, _), _) => self.edge(&variables, target, next),
            (Exit::Stop(point, resume), _) => {
                self.go_home(&variables);
                self.stop(point, resume, next);
            }
        }
        Some(())
    }

    fn stop(&mut self, point: usize, resume: Option<usize>, next: Option<usize>) {
        let (a, reason) = (&mut self.a, self.function.points[point].reason);
        let after = a.label();
        asm!(a, Mov_rm32_imm32, in_frame(offset_of!(Frame, point)), point as u32);
        if let Reason::Left(_) | Reason::Diverged(_) = reason {
            return a.jump(Opcode::Jmp_rel32_64, self.leave);
        } else if let Reason::Barrier { number, .. } = reason {
            a.address_of(RAX, after);
            asm!(a, Mov_rm64_r64, in_frame(offset_of!(Frame, resume)), RAX);
            asm!(a, Mov_r32_rm32, EAX, in_frame(offset_of!(Frame, bit)));
            asm!(a, Bts_rm64_imm8, RAX, 32 + number);
            asm!(a, Or_rm64_r64, in_workspace(offset_of!(Workspace, arrived)), RAX);
        }
        self.next_warp();
        self.a.bind(after);
        if let Some(resume) = resume {
            self.edge(&[], resume, next);
        }
    }

    /// Each place has its own copy of this, so that the host can predict the jump.
    fn next_warp(&mut self) {
        let a = &mut self.a;
        asm!(a, Mov_r64_rm64, RAX, at(RSP, 0));
        asm!(a, Movzx_r32_rm8, EBX, at(RAX, 0));
        asm!(a, Cmp_rm32_imm32, EBX, u32::from(Sequence::END));
        a.jump(Opcode::Je_rel32_64, self.finished);
        asm!(a, Inc_rm64, RAX);
        asm!(a, Mov_rm64_r64, at(RSP, 0), RAX);
        asm!(a, Imul_r32_rm32_imm32, EBX, EBX, self.function.frame_bytes);
        asm!(a, Add_r64_rm64, FRAME, in_workspace(offset_of!(Workspace, frames)));
        asm!(a, Jmp_rm64, in_frame(offset_of!(Frame, resume)));
    }

    /// Gives the label of code that is emitted later.
    fn defer(&mut self, emit: impl FnOnce(&mut Assembler) + 'static) -> Label {
        let label = self.a.label();
        self.deferred.push(Box::new(move |a| {
            a.bind(label);
            emit(a);
        }));
        label
    }

    fn node(&mut self, allocator: &mut Allocator, nodes: &Nodes, value: Value) {
        let (a, node) = (&mut self.a, &nodes.all[value.0 as usize]);
        match node.kind {
            Kind::Variable(..) => {}
            Kind::Splat(bits) => allocator.set_home(value, Location::Memory(a.splat(bits), 0)),
            Kind::Table(index) => {
                allocator.set_home(value, Location::Memory(a.constant(nodes.tables[index]), 0))
            }
            Kind::Number(number) => allocator.set_home(value, Location::Number(number)),
            Kind::Base(base) => allocator.set_home(value, Location::Scalar(register_of(base))),
            Kind::Stable(base, offset, bytes) => {
                allocator.set_home(value, Location::Memory(at(register_of(base), offset), bytes))
            }
            Kind::Spend(0) => {}
            Kind::Spend(weight) => {
                asm!(a, Sub_rm64_imm32, in_workspace(offset_of!(Workspace, fuel)), weight as i32)
            }
            Kind::Call(number) => {
                scalar::load(a, RCX, allocator.place(node.sources[0]));
                allocator.consume(&node.sources);
                allocator.prepare_call(a);
                asm!(a, Mov_r32_imm32, ESI, number as u32);
                call(a, runtime::call_out as *const ());
                asm!(a, Test_rm8_r8, AL, AL);
                a.jump(Opcode::Je_rel32_64, self.leave);
            }
            Kind::Scalar(op, wide) => scalar::apply(a, allocator, (op, wide), value, &node.sources),
            Kind::Apply(..)
            | Kind::CompareHalves(..)
            | Kind::SelectHalf(_)
            | Kind::FixRsqrt
            | Kind::Broadcast(_)
            | Kind::FirstLane(_)
            | Kind::Spread(_)
            | Kind::Pack => self.vector_node(allocator, nodes, value),
            Kind::Load(..)
            | Kind::Prefetch(_)
            | Kind::Stream(_)
            | Kind::Gather(_)
            | Kind::Store(..)
            | Kind::Accumulate(_)
            | Kind::Scatter(_)
            | Kind::Guard(_)
            | Kind::Commit(_) => self.memory_node(allocator, nodes, value),
        }
    }
}

/// Calls a function of the runtime, whose first argument is the workspace and whose third is the frame.
fn call(a: &mut Assembler, function: *const ()) {
    asm!(a, VEX_Vzeroupper);
    asm!(a, Mov_r64_rm64, RDI, WORKSPACE);
    asm!(a, Mov_r64_rm64, RDX, FRAME);
    asm!(a, Mov_r64_imm64, RAX, function.addr() as u64);
    asm!(a, Call_rm64, RAX);
}
