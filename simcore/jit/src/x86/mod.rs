//! Emits regions as one x86-64 function, in which each loops over the warps and their chunks.

mod access;
mod allocate;
mod assembler;
mod detour;
mod mask;
mod op;
mod scattered;

use std::mem::offset_of;

use exec::{Warp, Window};
use iced_x86::Register::{
    self, AL, EAX, EBX, ECX, K2, K3, K4, K5, K6, K7, R8, R9, R10, R11, R11D, R12, R12D, R13, R14, R15, RAX,
    RBP, RBX, RCX, RDI, RDX, RSI,
};
use iced_x86::{Code, MemoryOperand};
use ir::WARP;
use memmap2::Mmap;

use self::access::Evidence;
use self::allocate::Allocator;
use self::assembler::{Assembler, Label, Mask, Vector, asm, at, indexed};
use self::detour::{Detour, Task, Write, call_slow_access};
use self::op::Format;
use super::graph::{Base, Kind, Node, Nodes, Place, Value};
use super::site::Sites;
use super::workspace::{Record, Workspace};
use crate::vector::Op;

// RAX, RCX and RDX are scratch.
const WORK: Register = R15;
const FILE: Register = R14;
const THIS_WARP: Register = R13;
/// The chunk's first lane.
const CHUNK: Register = R12;
/// The same, in bytes of a mask.
const CHUNK_BYTE: Register = R11;
/// The window of the warp's local memory.
const LOCAL: Register = R10;
const FRAME: Register = RBX;
const FRAME_WORDS: Register = RBP;
/// They keep the pointers of the latest sites.
const POINTERS: [Register; 4] = [RSI, RDI, R8, R9];
const CALLEE_SAVED: [Register; 6] = [RBX, RBP, R12, R13, R14, R15];

const SCRATCH: [Vector; 2] = [Vector(0), Vector(1)];
const FIRST_ALLOCATED: u32 = SCRATCH.len() as u32;
/// K1 is scratch.
const MASKS: [Register; 6] = [K2, K3, K4, K5, K6, K7];

/// Takes the workspace, the register file, and the bounds of a list of at least one warp.
type Entry = unsafe extern "C" fn(*mut Workspace, *mut u8, *const Warp, *const Warp);

pub struct Function {
    pages: Mmap,
    start: usize,
}

impl Function {
    pub fn entry(&self) -> Entry {
        // SAFETY: the emitter put a function of that type there.
        unsafe { std::mem::transmute(self.pages.as_ptr().add(self.start)) }
    }
}

pub struct Emitter {
    assembler: Assembler,
    /// Whether warps may lack lanes.
    is_masked: bool,
    detours: Vec<Detour>,
    /// Where the region's loop goes on.
    next_chunk: Label,
    /// Whether an earlier region has a fork.
    may_have_departed: bool,
    /// The site whose pointer each of [`POINTERS`] holds, the most recently used first.
    pointers: [(Register, Option<usize>); POINTERS.len()],
    has_overflowed: bool,
}

fn work(offset: usize) -> MemoryOperand {
    at(WORK, offset as u32)
}

fn memory(Place(base, offset): Place) -> MemoryOperand {
    match base {
        Base::File => at(FILE, offset),
        Base::Predicates => indexed(FRAME, CHUNK_BYTE, 1, offset),
        Base::Words => at(FRAME_WORDS, offset),
        Base::Doubles => indexed(FRAME, CHUNK, 8, offset),
        Base::Warp => indexed(THIS_WARP, CHUNK_BYTE, 1, offset),
        Base::Work => at(WORK, offset),
    }
}

impl Emitter {
    pub fn new(lanes: usize, is_masked: bool) -> Self {
        let mut assembler = Assembler::new(lanes);
        CALLEE_SAVED.into_iter().for_each(|register| asm!(assembler, Push_r64, register));
        asm!(assembler, Mov_r64_rm64, WORK, RDI);
        asm!(assembler, Mov_r64_rm64, FILE, RSI);
        asm!(assembler, Mov_rm64_r64, work(offset_of!(Workspace, first_warp)), RDX);
        asm!(assembler, Mov_rm64_r64, work(offset_of!(Workspace, end_of_warps)), RCX);
        let pointers = POINTERS.map(|register| (register, None));
        let next_chunk = assembler.label();
        Self {
            assembler,
            is_masked,
            detours: Vec::new(),
            next_chunk,
            may_have_departed: false,
            pointers,
            has_overflowed: false,
        }
    }

    /// Its chunks have `lanes` lanes.
    pub fn region(&mut self, nodes: &Nodes, sites: &Sites, lanes: usize) {
        let a = &mut self.assembler;
        let (next_chunk, next_warp) = (a.label(), a.label());
        self.next_chunk = next_chunk;
        [R11D, R12D].into_iter().for_each(|counter| asm!(a, Xor_r32_rm32, counter, counter));
        asm!(a, Mov_r64_rm64, THIS_WARP, work(offset_of!(Workspace, first_warp)));
        let warp = a.here();
        if self.may_have_departed {
            asm!(a, Mov_r32_rm32, EAX, work(offset_of!(Workspace, departed)));
            asm!(a, Mov_r32_rm32, ECX, at(THIS_WARP, offset_of!(Warp, index) as u32));
            asm!(a, Bt_rm32_r32, EAX, ECX);
            a.jump(Code::Jb_rel32_64, next_warp);
        }
        asm!(a, Mov_r32_rm32, EBX, at(THIS_WARP, offset_of!(Warp, frame) as u32));
        asm!(a, Add_r64_rm64, FRAME, FILE);
        if sites.uses_local {
            asm!(
                a,
                Imul_r32_rm32_imm32,
                EAX,
                at(THIS_WARP, offset_of!(Warp, index) as u32),
                size_of::<Window>() as u32
            );
            asm!(a, Lea_r64_m, LOCAL, indexed(WORK, RAX, 1, offset_of!(Workspace, locals) as u32));
        }
        let chunk = a.here();
        if self.is_masked && lanes < WARP {
            let code = a.pick(Code::Cmp_rm8_imm8, Code::Cmp_rm16_imm8);
            asm!(a, (code), memory(Place(Base::Warp, offset_of!(Warp, lanes) as u32)), 0);
            a.jump(Code::Je_rel32_64, next_chunk);
        }
        asm!(a, Lea_r64_m, FRAME_WORDS, indexed(FRAME, CHUNK, 4, 0));

        let mut allocator = Allocator::new(nodes, a.vectors());
        self.pointers.iter_mut().for_each(|(_, site)| *site = None);
        let piece = |value: Value| match nodes.all[value.0 as usize].kind {
            Kind::Fetch(piece) => Some(piece),
            _ => None,
        };
        let site = |&value: &Value| piece(value).map(|piece| sites.pieces[piece].site);
        let (runs, longest) =
            (nodes.order.chunk_by(|a, b| site(a).is_some() && site(a) == site(b)), a.lanes / 2);
        for run in runs.flat_map(|run| run.chunks(longest)) {
            let load =
                |&value: &Value| Some((piece(value)?, allocator.define_pinned(&mut self.assembler, value)));
            match run.iter().map(load).collect::<Option<Vec<_>>>() {
                Some(loads) => self.fetch(loads, sites),
                None => self.node(&mut allocator, run[0], &nodes.all[run[0].0 as usize], nodes, sites),
            }
            run.iter().for_each(|&value| allocator.release_if_dead(value));
            allocator.end_node();
        }
        self.has_overflowed |= allocator.has_overflowed();

        let a = &mut self.assembler;
        a.bind(next_chunk);
        if lanes < WARP {
            asm!(a, Add_rm32_imm8, R11D, lanes as u32 / 8);
            asm!(a, Add_rm32_imm8, R12D, lanes as u32);
            asm!(a, Cmp_rm32_imm8, R12D, WARP as u32);
            a.jump(Code::Jb_rel32_64, chunk);
            [R11D, R12D].into_iter().for_each(|counter| asm!(a, Xor_r32_rm32, counter, counter));
        }
        a.bind(next_warp);
        asm!(a, Add_rm64_imm8, THIS_WARP, size_of::<Warp>() as u32);
        asm!(a, Cmp_r64_rm64, THIS_WARP, work(offset_of!(Workspace, end_of_warps)));
        a.jump(Code::Jb_rel32_64, warp);
    }

    fn node(&mut self, allocator: &mut Allocator, value: Value, node: &Node, nodes: &Nodes, sites: &Sites) {
        let (a, sources) = (&mut self.assembler, &node.sources[..]);
        match node.kind {
            Kind::Splat(bits) => allocator.offer_home(value, a.splat(bits)),
            Kind::Table(index) => allocator.offer_home(value, a.constant(nodes.tables[index])),
            Kind::Read(place) => allocator.occupy(value, memory(place)),
            Kind::Mask(place) => {
                let to = allocator.define_mask(a, value);
                asm!(a, VEX_Kmovw_kr_km16, to, memory(place));
            }
            Kind::Bits(place) => {
                let to = allocator.define(a, value);
                a.broadcast(to, memory(place), a.lanes / 8);
            }
            Kind::Apply(..) if a.is_avx512() && mask::apply(a, allocator, nodes, value) => {}
            Kind::Apply(op, immediate) => apply(a, allocator, op, immediate, value, sources),
            Kind::Write(place) => {
                let from = allocator.register(a, sources[0]);
                allocator.evacuate(a, memory(place));
                a.store(memory(place), from);
                allocator.occupy(sources[0], memory(place));
                allocator.consume(sources);
            }
            Kind::WriteBits(place) => {
                match allocator.mask(a, sources[0]) {
                    Mask::Bits(mask) => asm!(a, VEX_Kmovw_m16_kr, memory(place), mask),
                    mask => {
                        a.lane_bits(EAX, mask);
                        asm!(a, Mov_rm8_r8, memory(place), AL);
                    }
                }
                allocator.consume(sources);
            }
            Kind::Pack => {
                access::lane_bits(a, &allocator.mask_locations(sources));
                allocator.consume(sources);
                let to = allocator.define(a, value);
                asm!(a, VEX_Vmovd_xmm_rm32, SCRATCH[0].quarter(), ECX);
                a.broadcast(to, SCRATCH[0], 4);
            }
            Kind::Leader(bytes) => {
                let (values, masks) = sources.split_at(sources.len() - sources.len() / (1 + bytes / 4));
                let values = allocator.locations(a, values);
                let first = access::leader(a, bytes, &values, &allocator.mask_locations(masks));
                allocator.consume(sources);
                let to = allocator.define(a, value);
                a.broadcast(to, first, bytes);
            }
            Kind::MendRsqrt => {
                let (number, lanes) = (allocator.register(a, sources[1]), allocator.mask(a, sources[2]));
                let to = allocator.define_as(a, value, sources[0]);
                allocator.consume(sources);
                a.test_any(lanes);
                let (mend, back) = self.detour(Task::Mend { to, number, lanes });
                self.assembler.jump(Code::Jne_rel32_64, mend);
                self.assembler.bind(back);
            }
            Kind::Fork(fork) => {
                let deferred = nodes.deferred.get(&value).map_or(&[][..], Vec::as_slice);
                for &(place, _) in deferred {
                    allocator.evacuate(a, memory(place));
                    allocator.unpin();
                }
                let writes = deferred.iter().zip(allocator.locations(a, &sources[1..]));
                let writes =
                    writes.map(|(&(to, is_f32), from)| Write { to: memory(to), from, is_f32 }).collect();
                a.test_any(allocator.mask_locations(&sources[..1])[0]);
                allocator.consume(sources);
                let depart = self.detour_to(self.next_chunk, Task::Depart { fork, writes });
                self.assembler.jump(Code::Jne_rel32_64, depart);
                self.may_have_departed = true;
            }
            Kind::Aside(weight) => {
                a.test_any(allocator.mask_locations(sources)[0]);
                allocator.consume(sources);
                a.jump(Code::Je_rel32_64, self.next_chunk);
                asm!(a, Add_rm64_imm32, work(offset_of!(Workspace, executed_aside)), weight as i32);
            }
            Kind::Shift(site) => {
                let to = allocator.define(a, value);
                self.bound(&sites.all[site], to);
            }
            Kind::Limit(site) => {
                allocator.consume(sources);
                let to = allocator.define(a, value);
                a.broadcast(to, access::record(&sites.all[site], offset_of!(Record, limit)), 4);
            }
            Kind::Guard(number) => {
                let site = &sites.all[number];
                let (leading, chunk) = sources.split_at(1 + usize::from(site.key.pattern.is_some()));
                let (indexes, masks) =
                    chunk.split_at(site.key.lanes / a.lanes * site.key.index.values().len());
                let is_sure = nodes.all[sources[0].0 as usize].kind == Kind::Splat(0);
                let evidence = Evidence {
                    faults: Some(allocator.location(a, leading[0])).filter(|_| !is_sure),
                    anchor: leading.get(1).map(|&anchor| allocator.location(a, anchor)),
                    indexes: allocator.locations(a, indexes),
                    masks: allocator.mask_locations(masks),
                };
                self.guard(number, sites, evidence);
                allocator.consume(sources);
            }
            Kind::Fetch(_) => unreachable!("loads are emitted in runs"),
            Kind::Confirm(piece) => {
                let to = allocator.define_as(a, value, sources[0]);
                allocator.consume(sources);
                self.confirm(piece, sites, to);
            }
            Kind::Put(piece) => {
                let from = allocator.register(a, sources[0]);
                let mask = sources.get(1).map(|&mask| allocator.mask(a, mask));
                allocator.consume(sources);
                self.put(piece, sites, from, nodes.all[sources[0].0 as usize].kind.is_uniform(), mask);
            }
        }
    }

    /// None if the code cannot be run.
    pub fn finish(mut self) -> Option<Function> {
        let a = &mut self.assembler;
        let (exit, slow_access) = (a.here(), a.label());
        CALLEE_SAVED.into_iter().rev().for_each(|register| asm!(a, Pop_r64, register));
        asm!(a, VEX_Vzeroupper);
        asm!(a, Retnq);
        if !self.detours.is_empty() {
            self.detours.iter().for_each(|detour| detour.emit(a, slow_access));
            a.bind(slow_access);
            call_slow_access(a, exit);
        }
        let (pages, start) = self.assembler.finish().ok().filter(|_| !self.has_overflowed)?;
        Some(Function { pages, start })
    }
}

fn apply(
    a: &mut Assembler,
    allocator: &mut Allocator,
    op: Op,
    immediate: u8,
    value: Value,
    sources: &[Value],
) {
    let format = op.format();
    if let [source] = *sources {
        let source = match format {
            Format::ShiftByImmediate | Format::Extract(_) => allocator.register(a, source).into(),
            _ => allocator.operand(a, source),
        };
        allocator.consume(sources);
        let to = allocator.define(a, value);
        return a.unary(op, to, source, immediate);
    }
    if let (Format::Select, &[mask, set, clear]) = (format, sources) {
        let (mask, clear, set) =
            (allocator.mask(a, mask), allocator.register(a, clear), allocator.operand(a, set));
        allocator.consume(sources);
        let to = allocator.define(a, value);
        return a.select(to, mask, set, clear);
    }
    // Only the second source can be in memory.
    let swaps =
        op.commutes() && !allocator.is_in_register(sources[0]) && allocator.is_in_register(sources[1]);
    let first = allocator.register(a, sources[usize::from(swaps)]);
    let second = allocator.operand(a, sources[usize::from(!swaps)]);
    let to = if let Some(&overwritten) = sources.get(2) {
        let to = allocator.define_as(a, value, overwritten);
        allocator.consume(sources);
        to
    } else {
        allocator.consume(sources);
        allocator.define(a, value)
    };
    a.binary(op, to, first, second, immediate);
}
