//! Runs `atom` and `red`. One handler checks a warp's addresses, and an [`Updater`] for each operation changes memory.
//!
//! Only one host thread reaches a cluster's shared memory, so plain accesses serve there. Global memory needs the host's
//! atomics, which are slow, so lanes with one address or with adjacent ones share a single one.

use std::hint::black_box;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering};

use ir::{AtomicOperation, SHARED_WINDOW, Update, Use, WARP, bits, is_in};
use portable_atomic::AtomicU128;
use semantics::atomic::UpdateBinder;
use semantics::warp::lane_bits;

use super::access::{DATA, load_whole};
use super::address::{Addressing, Flat, Indexed, Place};
use super::context::{Context, Flow, Warp};
use super::lanes::Lane;
use super::program::{Handler, Instruction};
use super::simd::{Isa, VectorHandler, Wide};

/// The size of the host's widest atomic.
const WIDEST: usize = 16;

struct Updaters;

impl UpdateBinder for Updaters {
    type Output = Box<dyn Updater>;

    fn update<const BYTES: usize>(
        function: impl Fn(u128, u128, u128, bool) -> u128 + Send + Sync + 'static,
    ) -> Self::Output {
        Box::new(Atomic::<_, BYTES>(function))
    }
}

pub fn updater(update: Update) -> Box<dyn Updater> {
    semantics::atomic::bind::<Updaters>(update)
}

/// Returns the handler of an instruction that has a register for each operand and, if it returns that, for the old value.
/// At 16 bytes it has two for each.
pub fn handler(update: Update) -> Box<dyn Handler> {
    let (updater, is_sum) =
        (updater(update), update.operation == AtomicOperation::Add && update.ty.is_integer());
    let bytes = updater.bytes();
    assert_eq!(8 * bytes as u32, update.ty.bits(), "a function does not take the type of its row");
    match bytes {
        ..=4 => Box::new(Wide(Atomics::<u32> { updater, bytes, is_sum, register: PhantomData })),
        _ => Box::new(Wide(Atomics::<u64> { updater, bytes, is_sum, register: PhantomData })),
    }
}

/// The updates of some lanes of a warp, whose addresses have been checked and are all shared or all not.
pub struct Batch<'a> {
    lanes: u32,
    addresses: &'a [u64; WARP],
    /// Adding an address to this gives its backing.
    origin: *mut u8,
    is_shared: bool,
    /// Whether all 32 lanes take part, and each one's bytes follow those of the lane before.
    is_adjacent: bool,
    /// Whether all the lanes have one address.
    is_single: bool,
    /// Whether the old values are wanted.
    returns: bool,
    /// Whether the operation is a sum of integers, which the host can do without comparing.
    is_sum: bool,
    /// The low and high registers of the two operands. A value of up to 8 bytes has only the low one.
    operands: [[*const u8; 2]; 2],
    /// Room for the old values, which has the form of such registers.
    olds: [*mut u8; 2],
}

impl Batch<'_> {
    #[inline(always)]
    fn host(&self, lane: usize) -> *mut u8 {
        self.origin.wrapping_add(self.addresses[lane % WARP] as usize)
    }
}

/// The operation of an `atom`, which the bulk reductions use too.
pub trait Updater: Send + Sync {
    fn bytes(&self) -> usize;

    /// # Safety
    /// `host` is aligned and valid for [`Self::bytes`].
    unsafe fn apply(&self, host: *mut u8, operand: u128, shared: bool);

    /// Updates memory in the order of the lanes, and returns whether it has changed.
    ///
    /// # Safety
    /// Each lane's backing is aligned and valid for [`Self::bytes`], and the registers have the class for that size.
    unsafe fn apply_batch(&self, batch: &Batch<'_>) -> bool;
}

struct Atomic<F, const BYTES: usize>(F);

impl<F: Fn(u128, u128, u128, bool) -> u128 + Send + Sync, const BYTES: usize> Updater for Atomic<F, BYTES> {
    fn bytes(&self) -> usize {
        BYTES
    }

    unsafe fn apply(&self, host: *mut u8, operand: u128, shared: bool) {
        // SAFETY: the caller's promise.
        unsafe { modify::<BYTES>(host, |old| self.0(old, operand, operand, shared) & Self::MASK) };
    }

    unsafe fn apply_batch(&self, batch: &Batch<'_>) -> bool {
        // The copy cannot alias guest memory, so its fields stay in host registers.
        let batch = Batch { ..*batch };
        // SAFETY: the caller's promise.
        unsafe {
            if batch.is_shared {
                self.in_shared(&batch)
            } else if batch.is_adjacent
                && batch.host(0).addr().is_multiple_of(WIDEST)
                && AtomicU128::is_lock_free()
            {
                self.in_groups(&batch)
            } else {
                self.in_runs(&batch)
            }
        }
    }
}

/// Each unsafe method has the contract of [`Updater::apply_batch`].
impl<F: Fn(u128, u128, u128, bool) -> u128 + Send + Sync, const BYTES: usize> Atomic<F, BYTES> {
    const MASK: u128 = u128::MAX >> (128 - 8 * BYTES);

    /// Returns what a lane makes of an old value.
    #[inline(always)]
    unsafe fn value(&self, batch: &Batch<'_>, lane: usize, old: u128, is_shared: bool) -> u128 {
        // SAFETY: the registers have the class for this size.
        let operand = |[low, high]: [*const u8; 2]| unsafe {
            match BYTES {
                ..=4 => u128::from(u32::read(low, lane)) & Self::MASK,
                8 => u64::read(low, lane).into(),
                _ => u128::from(u64::read(high, lane)) << 64 | u128::from(u64::read(low, lane)),
            }
        };
        self.0(old, operand(batch.operands[0]), operand(batch.operands[1]), is_shared) & Self::MASK
    }

    /// Does as [`Self::value`] does, and records the old value.
    #[inline(always)]
    unsafe fn update(&self, batch: &Batch<'_>, lane: usize, old: u128, is_shared: bool) -> u128 {
        // SAFETY: the registers have the class for this size.
        unsafe {
            match BYTES {
                ..=4 => (old as u32).write(batch.olds[0], lane),
                _ => (old as u64).write(batch.olds[0], lane),
            }
            if BYTES == 16 {
                ((old >> 64) as u64).write(batch.olds[1], lane);
            }
            self.value(batch, lane, old, is_shared)
        }
    }

    /// Returns what some lanes make of an old value, one after another. Without records, the loop can be vectorised.
    #[inline(always)]
    unsafe fn fold(&self, batch: &Batch<'_>, lanes: u32, old: u128, is_shared: bool, records: bool) -> u128 {
        // SAFETY: the same contract.
        unsafe {
            if lanes == u32::MAX && !records {
                (0..WARP).fold(old, |value, lane| self.value(batch, lane, value, is_shared))
            } else {
                bits(lanes).fold(old, |value, lane| self.update(batch, lane, value, is_shared))
            }
        }
    }

    #[inline(always)]
    unsafe fn in_shared(&self, batch: &Batch<'_>) -> bool {
        // SAFETY: the memory is valid and aligned, and no other host thread reaches it.
        unsafe {
            if batch.is_single {
                let host = batch.host(batch.lanes.trailing_zeros() as usize);
                return replace::<BYTES>(host, |old| self.fold(batch, batch.lanes, old, true, batch.returns))
                    != 0;
            }
            let update = |changes: u64, lane: usize| {
                changes | replace::<BYTES>(batch.host(lane), |old| self.update(batch, lane, old, true))
            };
            0 != if batch.lanes == u32::MAX {
                (0..WARP).fold(0, update)
            } else {
                bits(batch.lanes).fold(0, update)
            }
        }
    }

    /// Updates adjacent values, as many at a time as the host's widest atomic holds. It must be the host's own
    /// instruction and no lock, since other threads update the same bytes in smaller pieces.
    #[inline(always)]
    unsafe fn in_groups(&self, batch: &Batch<'_>) -> bool {
        let mut changed = false;
        for first in (0..WARP).step_by(WIDEST / BYTES) {
            // SAFETY: the group's lanes own all its bytes, and the first group is aligned.
            changed |= unsafe {
                modify::<WIDEST>(batch.host(first), |old| {
                    (0..WIDEST / BYTES).fold(0, |new, index| {
                        let shift = 8 * BYTES * index;
                        new | self.update(batch, first + index, old >> shift & Self::MASK, false) << shift
                    })
                })
            };
        }
        changed
    }

    /// Makes one update for each run of lanes that have the same address.
    #[inline(always)]
    unsafe fn in_runs(&self, batch: &Batch<'_>) -> bool {
        let (mut left, mut changed) = (batch.lanes, false);
        while left != 0 {
            let host = batch.host(left.trailing_zeros() as usize);
            let rest = if batch.is_single { 0 } else { left & (left - 1) };
            let other = bits(rest).find(|&lane| batch.host(lane) != host);
            let run = left & other.map_or(u32::MAX, |lane| (1 << lane) - 1);
            left &= !run;
            // SAFETY: the memory is valid and aligned.
            unsafe {
                // Adding zero is a way to poll, which must not write.
                let sum = if batch.is_sum { self.fold(batch, run, 0, false, false) } else { 0 };
                if sum == 0 {
                    changed |= modify::<BYTES>(host, |old| self.fold(batch, run, old, false, batch.returns));
                    continue;
                }
                let old = fetch_add::<BYTES>(host, sum);
                changed = true;
                if batch.returns {
                    self.fold(batch, run, old, false, true);
                }
            }
        }
        changed
    }
}

/// Replaces a value with a function of it by plain accesses. The result is zero unless the value has changed.
///
/// # Safety
/// It has the contract of [`modify`], and no other host thread reaches the bytes.
#[inline(always)]
unsafe fn replace<const BYTES: usize>(host: *mut u8, function: impl FnOnce(u128) -> u128) -> u64 {
    macro_rules! replace {
        ($ty:ty) => {
            // SAFETY: the caller's promise.
            unsafe {
                let old = u128::from(host.cast::<$ty>().read());
                let new = function(old);
                host.cast::<$ty>().write(new as $ty);
                new ^ old
            }
        };
    }
    let changes = match BYTES {
        2 => replace!(u16),
        4 => replace!(u32),
        8 => replace!(u64),
        _ => replace!(u128),
    };
    changes as u64 | (changes >> 64) as u64
}

/// Replaces a value with a function of it, atomically, and returns whether it has changed.
///
/// # Safety
/// `host` is aligned and valid for `BYTES`, which is a power of two from 2 to 16.
#[inline(always)]
unsafe fn modify<const BYTES: usize>(host: *mut u8, function: impl Fn(u128) -> u128) -> bool {
    loop {
        // SAFETY: the caller's promise.
        let old = unsafe { load_whole(host, BYTES) };
        let new = function(old);
        macro_rules! exchange {
            ($atomic:ty) => {
                // SAFETY: the caller's promise.
                unsafe { <$atomic>::from_ptr(host.cast()) }
                    .compare_exchange(old as _, new as _, Ordering::SeqCst, Ordering::Relaxed)
                    .is_ok()
            };
        }
        let is_done = match BYTES {
            _ if new == old => true,
            2 => exchange!(AtomicU16),
            4 => exchange!(AtomicU32),
            8 => exchange!(AtomicU64),
            _ => exchange!(AtomicU128),
        };
        if is_done {
            return new != old;
        }
    }
}

/// # Safety
/// `host` is aligned and valid for `BYTES`.
#[inline(always)]
unsafe fn fetch_add<const BYTES: usize>(host: *mut u8, term: u128) -> u128 {
    // SAFETY: the caller's promise.
    unsafe {
        match BYTES {
            4 => AtomicU32::from_ptr(host.cast()).fetch_add(term as u32, Ordering::SeqCst).into(),
            8 => AtomicU64::from_ptr(host.cast()).fetch_add(term as u64, Ordering::SeqCst).into(),
            _ => unreachable!("sums of integers have 4 or 8 bytes"),
        }
    }
}

/// The handler of an atomic whose registers hold a `T`.
struct Atomics<T> {
    updater: Box<dyn Updater>,
    bytes: usize,
    is_sum: bool,
    register: PhantomData<T>,
}

/// Each lane's value has a different odd factor in the hash of what a warp has polled.
static FACTORS: [u32; WARP] = {
    let (mut factors, mut lane) = ([0x9e37_79b9u32; WARP], 1);
    while lane < WARP {
        factors[lane] = factors[lane - 1].wrapping_mul(factors[0]);
        lane += 1;
    }
    factors
};

#[inline(always)]
fn fold_halves(value: u64) -> u32 {
    value as u32 ^ ((value >> 32) as u32).rotate_left(7)
}

/// Keeps an array's vectors from straddling cache lines.
#[repr(align(64))]
struct Aligned<T>(T);

/// Computes every lane's address. The compiler must not know the count, or it would unroll the loop into scalar code.
///
/// # Safety
/// It has the contract of [`Addressing::address`].
#[inline(always)]
unsafe fn locate(addressing: impl Addressing, index: *const u8, addresses: &mut [u64; WARP]) {
    for (lane, address) in addresses.iter_mut().enumerate().take(black_box(WARP)) {
        // SAFETY: the caller's promise.
        *address = unsafe { addressing.address(index, lane) };
    }
}

impl<T> Atomics<T> {
    /// Checks and updates one lane at a time, for a warp that is in several windows or faults.
    ///
    /// # Safety
    /// The batch's registers are those of the instruction and the warp.
    #[inline(never)]
    unsafe fn lane_by_lane(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warp: &Warp,
        batch: &Batch<'_>,
    ) -> Flow<bool> {
        let (space, hint, mut changed) = (instruction.access.space, instruction.origin.0, false);
        for lane in bits(warp.lanes) {
            let address = batch.addresses[lane];
            let place = context.place(space, hint, warp.thread(lane), address, self.bytes, Use::Atomic)?;
            let Place::Host(host) = place else { unreachable!("local memory has no atomics") };
            let (origin, is_shared) = (host.wrapping_sub(address as usize), is_in(SHARED_WINDOW, address));
            let single = Batch { lanes: 1 << lane, origin, is_shared, is_adjacent: false, ..*batch };
            // SAFETY: `place` checked the address.
            changed |= unsafe { self.updater.apply_batch(&single) };
        }
        Ok(changed)
    }
}

impl<T: Lane<Raw = T> + Default + Into<u64>> VectorHandler for Atomics<T> {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        let (registers, bytes, count) =
            (context.registers, self.bytes as u64, 1 + usize::from(self.bytes > 8));
        let (sources, results) = instruction.operands[DATA..].split_at(2 * count);
        let (addresses, olds) = (&mut Aligned([0; WARP]).0, &mut Aligned([[T::default(); WARP]; 2]).0);
        // SAFETY: the registers are as `handler` describes, and a batch's addresses are checked against its window.
        unsafe {
            for warp in warps.iter().filter(|warp| warp.lanes != 0) {
                let index = registers.at(instruction.operand(0), warp);
                match instruction.access.indexing {
                    Some(_) => locate(Indexed::new(instruction, registers), index, addresses),
                    None => locate(Flat::new(instruction, registers), index, addresses),
                }
                let first = addresses[warp.lanes.trailing_zeros() as usize];
                let window =
                    context.window(instruction.access.space, instruction.origin.0, first, Use::Atomic);
                let starts = (window.len + 1).saturating_sub(bytes);
                let (mut refused, mut others, mut gaps, mut next) = (0, 0, 0, first);
                for (lane, &address) in addresses.iter().enumerate() {
                    let is_refused =
                        (address.wrapping_sub(window.start) >= starts) | (address & (bytes - 1) != 0);
                    refused |= u64::from(is_refused) << lane;
                    others |= u64::from(address != first) << lane;
                    gaps |= address ^ next;
                    next = next.wrapping_add(bytes);
                }
                let source = |index: usize| registers.at(sources[index], warp).cast_const();
                let room = olds.as_mut_ptr();
                let batch = Batch {
                    lanes: warp.lanes,
                    addresses,
                    origin: window.host.wrapping_sub(window.start as usize),
                    is_shared: is_in(SHARED_WINDOW, first),
                    is_adjacent: gaps == 0 && warp.lanes == u32::MAX,
                    is_single: others as u32 & warp.lanes == 0,
                    returns: !results.is_empty(),
                    is_sum: self.is_sum,
                    operands: [[source(0), source(count - 1)], [source(count), source(2 * count - 1)]],
                    olds: [room.cast(), room.add(1).cast()],
                };
                context.signals.advanced |= match refused as u32 & warp.lanes {
                    0 => self.updater.apply_batch(&batch),
                    _ => self.lane_by_lane(instruction, context, warp, &batch)?,
                };
                if results.is_empty() {
                    continue;
                }
                let (mut seen, bits) = (0u32, lane_bits());
                for lane in 0..WARP {
                    let operand: u64 = T::read(batch.operands[0][0], lane).into();
                    let [old, operand] = [fold_halves(olds[0][lane].into()), fold_halves(operand)];
                    let polled = (addresses[lane] as u32).rotate_left(9) ^ old ^ operand.rotate_left(19);
                    let hash = (polled ^ polled >> 16).wrapping_mul(FACTORS[lane]);
                    seen = seen.wrapping_add(if warp.lanes & bits[lane] != 0 { hash } else { 0 });
                }
                context.signals.poll(first, u64::from(seen) << 32 | u64::from(warp.lanes));
                for (&slot, values) in results.iter().zip(&*olds) {
                    T::copy::<I>(registers.at(slot, warp), values, warp.lanes);
                }
            }
        }
        Ok(())
    }
}
