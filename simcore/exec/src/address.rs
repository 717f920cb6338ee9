//! Translates a thread's address to host memory. Every access that a kernel makes is checked here.

use std::hint::black_box;
use std::ptr;
use std::sync::Arc;

use ir::{
    Indexing, LOCAL_WINDOW, PARAM_WINDOW, RANK_SHIFT, SHARED_WINDOW, Space, Use, WARP, WINDOW_BYTES, is_in,
    is_local,
};
use memory::{Access, AccessibleRange, Pin};
use passes::Slot;
use rustc_hash::FxHashMap;

use super::context::{Context, Environment, Flow, RegisterFile, Trap, Warp};
use super::program::Instruction;
use crate::fault::FaultKind;

/// A range of generic addresses that is backed by contiguous host memory.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: u64,
    pub len: u64,
    pub host: *mut u8,
    pub writable: bool,
}

impl Window {
    pub const EMPTY: Self = Self { start: 0, len: 0, host: ptr::null_mut(), writable: false };

    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.len
    }

    /// The backing of `bytes` bytes, if they are all inside and the address is a multiple of `align`.
    #[inline(always)]
    pub fn translate(&self, address: u64, bytes: usize, align: usize) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.start);
        let starts = (self.len + 1).saturating_sub(bytes as u64);
        (offset < starts && address & (align as u64 - 1) == 0)
            .then(|| self.host.wrapping_add(offset as usize))
    }
}

const CACHED: usize = 64;
/// A launch is taken to use all of an allocation that has at most this many bytes for each of its threads.
const DENSE_BYTES: u64 = 16;

/// The allocations that a worker has used in this time slice. It holds them, so that their backing stays even if
/// they are freed meanwhile.
pub struct RegionCache {
    by_instruction: [Window; CACHED],
    by_address: [Window; CACHED],
    /// The longest that has been found. One of many adjoining mappings is slow to find again.
    longest: Window,
    held: FxHashMap<u64, Pin>,
}

impl RegionCache {
    pub fn new() -> Self {
        Self {
            by_instruction: [Window::EMPTY; CACHED],
            by_address: [Window::EMPTY; CACHED],
            longest: Window::EMPTY,
            held: FxHashMap::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn held(&self) -> impl Iterator<Item = &Pin> {
        self.held.values()
    }

    #[inline(never)]
    fn find(&mut self, environment: &Environment, address: u64) -> Window {
        let cached = &mut self.by_address[(address >> 9 ^ address >> 15) as usize % CACHED];
        if self.longest.contains(address) {
            return self.longest;
        } else if !cached.contains(address) {
            let resources = &environment.resources;
            let Some(reach) = resources.memory.accessible_range(address, resources.device()) else {
                return Window::EMPTY;
            };
            let pin = self.held.entry(reach.region.id()).or_insert_with(|| {
                let threads =
                    environment.launch.grid.volume().saturating_mul(environment.launch.block.volume());
                reach.region.prepare(0..0, reach.region.size() / DENSE_BYTES <= threads);
                environment
                    .recording
                    .as_ref()
                    .inspect(|recording| recording.will_access(&reach, environment.state()));
                Arc::clone(&reach.region).pin()
            });
            let AccessibleRange { addresses, is_writable: writable, .. } = reach;
            let host = pin.backing_of(addresses.start);
            *cached = Window { start: addresses.start, len: addresses.end - addresses.start, host, writable };
            if cached.len > self.longest.len {
                self.longest = *cached;
            }
        }
        *cached
    }
}

/// Where one lane's checked access goes.
pub enum Place {
    Host(*mut u8),
    /// An offset into the lane's local memory.
    Local(usize),
}

impl Context<'_> {
    /// The window that holds `address` and allows the use, or an empty one. `hint` tells instructions apart.
    #[inline(always)]
    pub fn window(&mut self, space: Space, hint: u32, address: u64, usage: Use) -> Window {
        if space == Space::Shared {
            return self.shared_window(address);
        }
        let hint = hint as usize % CACHED;
        let mut window = self.regions.by_instruction[hint];
        if !window.contains(address) {
            if space == Space::Generic && is_in(SHARED_WINDOW, address) {
                return self.shared_window(address);
            } else if is_in(PARAM_WINDOW, address) {
                window = self.params;
            } else {
                window = self.regions.find(self.environment, address);
                self.regions.by_instruction[hint] = window;
            }
        }
        if usage == Use::Read || window.writable { window } else { Window::EMPTY }
    }

    #[inline(always)]
    fn shared_window(&self, address: u64) -> Window {
        self.peers.get((address as u32 >> RANK_SHIFT) as usize).copied().unwrap_or(self.shared)
    }

    /// Checks one lane's access of `size` bytes, a power of two.
    #[inline]
    pub fn place(
        &mut self,
        space: Space,
        hint: u32,
        thread: u32,
        address: u64,
        size: usize,
        usage: Use,
    ) -> Flow<Place> {
        if !is_local(space, address) {
            if let Some(host) = self.window(space, hint, address, usage).translate(address, size, size) {
                return Ok(Place::Host(host));
            }
        } else if usage != Use::Atomic
            && let Some(offset) = self.locals[thread as usize / WARP].check(address, size)
        {
            return Ok(Place::Local(offset));
        }
        Err(self.explain(space, thread, address, [size; 2], usage))
    }

    #[cold]
    pub(super) fn explain(
        &mut self,
        space: Space,
        thread: u32,
        address: u64,
        [size, align]: [usize; 2],
        usage: Use,
    ) -> Box<Trap> {
        let (offset, resources) = (address % WINDOW_BYTES, &self.environment.resources);
        let wanted = if usage == Use::Read { Access::Read } else { Access::ReadWrite };
        let outside = |name: &str, owner: &str, len: u64| {
            (
                FaultKind::IllegalAddress,
                format!("at {name} address {offset:#x} is outside the {owner} {len} bytes"),
            )
        };
        let (kind, problem) = if is_local(space, address) && usage == Use::Atomic {
            (FaultKind::InvalidAddressSpace, "is in local memory, which has no atomics".to_owned())
        } else if !address.is_multiple_of(align as u64) {
            (
                FaultKind::MisalignedAddress,
                format!("at {address:#x} is misaligned: it needs a multiple of {align}"),
            )
        } else if is_local(space, address) {
            outside("local", "thread's", self.locals[thread as usize / WARP].bytes() as u64)
        } else if space == Space::Global && (is_in(SHARED_WINDOW, address) || is_in(LOCAL_WINDOW, address)) {
            (FaultKind::IllegalAddress, "to global memory has a pointer to shared or local memory".to_owned())
        } else if is_in(SHARED_WINDOW, address) && self.shared_window(address).host.is_null() {
            let rank = offset >> RANK_SHIFT;
            (
                FaultKind::ExitedBlock,
                format!(
                    "is in the shared memory of the cluster's block {rank}, which has exited; \
                     end the kernel with cluster.sync()"
                ),
            )
        } else if is_in(SHARED_WINDOW, address) {
            outside("shared", "block's", self.shared.len)
        } else if let Some(refusal) = resources.memory.describe_refusal(address, resources.device(), wanted) {
            (FaultKind::IllegalAddress, format!("at {address:#x} {refusal}"))
        } else if self.window(space, 0, address, Use::Read).translate(address, size, align).is_some() {
            (
                FaultKind::IllegalAddress,
                format!("at {address:#x} is in constant memory or the kernel's parameters"),
            )
        } else if is_in(PARAM_WINDOW, address) {
            outside("parameter", "kernel's", self.params.len)
        } else {
            let described = self.environment.resources.memory.describe(address);
            (FaultKind::IllegalAddress, format!("at {address:#x} {described}"))
        };
        let verb = match usage {
            Use::Read => "read",
            Use::Write => "write",
            Use::Atomic => "atomic update",
        };
        let plural = if size == 1 { "" } else { "s" };
        Trap::new(kind, thread, format!("{verb} of {size} byte{plural} {problem}"))
    }
}

/// An instruction's address calculation.
///
/// # Safety
/// For all methods: the instruction is an access of this form, and `index` is its first source for one warp.
pub trait Addressing: Copy + Send + Sync + 'static {
    unsafe fn new(instruction: &Instruction, registers: RegisterFile) -> Self;

    unsafe fn address(self, index: *const u8, lane: usize) -> u64;

    /// Whether, within each row of `ROW` lanes, every access starts where the one before ends, or where it starts
    /// if not `ADJACENT`.
    unsafe fn is_regular<const ROW: usize, const ADJACENT: bool>(self, index: *const u8) -> bool;

    /// Whether the index could wrap around within a row that lies in the window, which `is_regular` cannot see.
    fn may_wrap(self, _: &Window) -> bool {
        false
    }
}

#[inline(always)]
unsafe fn base(instruction: &Instruction, registers: RegisterFile) -> u64 {
    // SAFETY: the second source of an access is a uniform double.
    let base: u64 = unsafe { registers.get(instruction.operand(1), &Warp::default(), 0) };
    base.wrapping_add(instruction.access.offset)
}

/// Row `n` counts in steps of 2^(n-1), and row 0 in steps of nothing.
macro_rules! ramps {
    ($ty:ty) => {{
        let (mut ramps, mut cell) = ([[0; WARP]; 7], 0);
        while cell < 7 * WARP {
            ramps[cell / WARP][cell % WARP] =
                ((cell % WARP) << (cell / WARP) >> 1) as $ty * (cell >= WARP) as $ty;
            cell += 1;
        }
        ramps
    }};
}
static WORD_RAMPS: [[u32; WARP]; 7] = ramps!(u32);
static DOUBLE_RAMPS: [[u64; WARP]; 7] = ramps!(u64);

/// Whether each row of an index register is its first lane plus the ramp.
///
/// The compiler must know neither the ramp nor that the first lane is one of the row, or it would treat that lane
/// apart and spoil the vectors.
macro_rules! follows {
    ($ty:ty, $index:expr, $ramp:expr) => {{
        let (lanes, mut difference) = ($index.cast::<$ty>(), 0);
        for row in 0..WARP / ROW {
            // SAFETY: the index is a register of this type.
            unsafe {
                let first = lanes.add(row * ROW).read_volatile();
                for lane in 0..ROW {
                    difference |= lanes.add(row * ROW + lane).read().wrapping_sub($ramp[lane]) ^ first;
                }
            }
        }
        difference == 0
    }};
}

/// The form of an access whose index has 64 bits.
#[derive(Clone, Copy)]
pub struct Flat {
    base: u64,
    ramps: [&'static [u64; WARP]; 2],
}

impl Addressing for Flat {
    #[inline(always)]
    unsafe fn new(instruction: &Instruction, registers: RegisterFile) -> Self {
        let all = black_box(&DOUBLE_RAMPS);
        let ramps = [&all[0], &all[(instruction.access.size().trailing_zeros() as usize + 1).min(6)]];
        // SAFETY: the trait's contract.
        Self { base: unsafe { base(instruction, registers) }, ramps }
    }

    #[inline(always)]
    unsafe fn address(self, index: *const u8, lane: usize) -> u64 {
        // SAFETY: the trait's contract.
        self.base.wrapping_add(unsafe { index.cast::<u64>().add(lane).read() })
    }

    #[inline(always)]
    unsafe fn is_regular<const ROW: usize, const ADJACENT: bool>(self, index: *const u8) -> bool {
        follows!(u64, index, self.ramps[usize::from(ADJACENT)])
    }
}

/// The form of an access whose index has 32 bits.
#[derive(Clone, Copy)]
pub struct Indexed {
    base: u64,
    indexing: Indexing,
    /// The indexes of equal accesses, and of adjacent ones if the scale allows any.
    ramps: [Option<&'static [u32; WARP]>; 2],
}

impl Addressing for Indexed {
    #[inline(always)]
    unsafe fn new(instruction: &Instruction, registers: RegisterFile) -> Self {
        let indexing = instruction.access.indexing.unwrap_or(Indexing { bias: 0, scale: 1 });
        let step = instruction.access.size().trailing_zeros().wrapping_sub(indexing.scale.trailing_zeros());
        let all = black_box(&WORD_RAMPS);
        let ramps = [Some(&all[0]), all[1..].get(step as usize).filter(|_| indexing.scale.is_power_of_two())];
        // SAFETY: the trait's contract.
        Self { base: unsafe { base(instruction, registers) }, indexing, ramps }
    }

    #[inline(always)]
    unsafe fn address(self, index: *const u8, lane: usize) -> u64 {
        // SAFETY: the trait's contract.
        let index = unsafe { index.cast::<u32>().add(lane).read() }.wrapping_add(self.indexing.bias);
        self.base.wrapping_add(u64::from(index) * u64::from(self.indexing.scale))
    }

    #[inline(always)]
    unsafe fn is_regular<const ROW: usize, const ADJACENT: bool>(self, index: *const u8) -> bool {
        let Some(ramp) = self.ramps[usize::from(ADJACENT)] else { return false };
        follows!(u32, index, ramp)
    }

    #[inline(always)]
    fn may_wrap(self, window: &Window) -> bool {
        window.contains(self.base.wrapping_add(u64::from(self.indexing.scale) << 32))
    }
}

/// The addresses of an instruction of either form, for the paths that go lane by lane.
#[derive(Clone, Copy)]
pub struct AnyAddressing {
    index: Slot,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    Indexed(Indexed),
    Flat(Flat),
}

impl AnyAddressing {
    /// # Safety
    /// The instruction is an access in the running program.
    #[inline(always)]
    pub unsafe fn new(instruction: &Instruction, registers: RegisterFile) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let form = match instruction.access.indexing {
                Some(_) => Form::Indexed(Indexed::new(instruction, registers)),
                None => Form::Flat(Flat::new(instruction, registers)),
            };
            Self { index: instruction.operand(0), form }
        }
    }

    pub fn is_uniform(&self) -> bool {
        self.index.varying == 0
    }

    /// # Safety
    /// The registers and the warp are the running block's.
    #[inline(always)]
    pub unsafe fn addresses(&self, registers: RegisterFile, warp: &Warp) -> [u64; WARP] {
        let index = registers.at(self.index, warp);
        let mut addresses = [0; WARP];
        // SAFETY: the index has the class of its form.
        unsafe {
            match self.form {
                Form::Indexed(form) => (0..WARP).for_each(|lane| addresses[lane] = form.address(index, lane)),
                Form::Flat(form) => (0..WARP).for_each(|lane| addresses[lane] = form.address(index, lane)),
            }
        }
        addresses
    }

    /// # Safety
    /// It has the contract of [`Self::addresses`].
    #[inline(always)]
    pub unsafe fn address(&self, registers: RegisterFile, warp: &Warp, lane: usize) -> u64 {
        let index = registers.at(self.index, warp);
        // SAFETY: the index has the class of its form.
        unsafe {
            match self.form {
                Form::Indexed(form) => form.address(index, lane % WARP),
                Form::Flat(form) => form.address(index, lane % WARP),
            }
        }
    }
}
