//! Loads and stores: whole rows of lanes where the addresses allow, else lane by lane.
//!
//! Guest memory is reached only through raw pointers, and only at the bytes of active lanes.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};

use ir::{Access, Class, MemoryOrder, Space, Use, WARP, bits, is_local};
use passes::Slot;
use portable_atomic::AtomicU128;

use super::address::{Addressing, AnyAddressing, Flat, Indexed, Place, Window};
use super::context::{Context, Flow, Warp};
use super::local::LocalAccess;
use super::program::{Handler, Instruction};
use super::simd::{Isa, VectorHandler, Wide};
use crate::lanes::Lane;

/// Where the data registers start among the operands of a load or a store.
pub const DATA: usize = 2;

pub fn load(access: &Access) -> Box<dyn Handler> {
    match (access.element, access.signed) {
        (1, true) => handler::<i8, 1, false>(access),
        (2, true) => handler::<i16, 1, false>(access),
        _ => by_shape::<false>(access),
    }
}

pub fn store(access: &Access) -> Box<dyn Handler> {
    by_shape::<true>(access)
}

fn by_shape<const STORE: bool>(access: &Access) -> Box<dyn Handler> {
    match (access.element, access.count) {
        (1, 1) => handler::<u8, 1, STORE>(access),
        (2, 1) => handler::<u16, 1, STORE>(access),
        (4, 1) => handler::<u32, 1, STORE>(access),
        (4, 2) => handler::<u32, 2, STORE>(access),
        (4, 4) => handler::<u32, 4, STORE>(access),
        (8, 1) => handler::<u64, 1, STORE>(access),
        (8, 2) => handler::<u64, 2, STORE>(access),
        _ => Box::new(LaneByLane::<STORE>),
    }
}

fn handler<T: Lane, const N: usize, const STORE: bool>(access: &Access) -> Box<dyn Handler> {
    if access.space == Space::Local {
        Box::new(Wide(LocalAccess::<STORE>))
    } else if access.is_strong() && access.space == Space::Shared {
        let weak = handler::<T, N, STORE>(&Access { order: MemoryOrder::WEAK, ..*access });
        Box::new(Wide(StrongInShared::<STORE>(weak)))
    } else if access.is_strong() && N == 1 {
        Box::new(Strong::<T, STORE>(PhantomData))
    } else if access.is_strong() {
        Box::new(LaneByLane::<STORE>)
    } else if access.indexing.is_some() {
        Box::new(Wide(Transfer::<Indexed, T, N, STORE>(PhantomData)))
    } else {
        Box::new(Wide(Transfer::<Flat, T, N, STORE>(PhantomData)))
    }
}

/// The lanes of a row: as wide as the narrowest common block.
const ROW: usize = 8;
/// A warp's next block is likely to stream on from where this one is, and the host's prefetcher stops at each page.
const PREFETCH_AHEAD: usize = 1024;

/// How the lanes of a warp are laid out in memory, from the cheapest to move.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Pattern {
    Adjacent,
    AdjacentInRows,
    EqualInRows,
    Scattered,
}

/// A weak access of `N` elements, fast while a warp's lanes stay inside one window.
struct Transfer<A, T, const N: usize, const STORE: bool>(PhantomData<(A, T)>);

impl<A: Addressing, T: Lane, const N: usize, const STORE: bool> Transfer<A, T, N, STORE> {
    const SIZE: usize = N * size_of::<T>();
    const USE: Use = if STORE { Use::Write } else { Use::Read };

    /// Moves `LANES` lanes from `first` on, whose memory is `stride` bytes apart. All are read before any is written,
    /// which lets the compiler use vectors.
    #[inline(always)]
    unsafe fn transfer<const LANES: usize>(data: [*mut u8; N], first: usize, host: *mut u8, stride: usize) {
        // SAFETY: the callers checked the memory, and `data` are registers of `T`'s class.
        unsafe {
            let element = |lane: usize, index: usize| host.add(lane * stride).cast::<T>().add(index);
            let mut values = [[T::read(data[0], first); LANES]; N];
            for (index, values) in values.iter_mut().enumerate() {
                for (lane, value) in values.iter_mut().enumerate() {
                    *value =
                        if STORE { T::read(data[index], first + lane) } else { element(lane, index).read() };
                }
            }
            for (index, values) in values.iter().enumerate() {
                for (lane, value) in values.iter().enumerate() {
                    if STORE {
                        element(lane, index).write(*value)
                    } else {
                        value.write(data[index], first + lane)
                    }
                }
            }
        }
    }

    /// Moves a whole warp, `LANES` lanes for each check. Returns those that are left because they are outside the window.
    #[inline(always)]
    unsafe fn rows<I: Isa, const LANES: usize>(
        addressing: A,
        index: *const u8,
        data: [*mut u8; N],
        window: &Window,
        stride: usize,
        prefetch: bool,
    ) -> u32 {
        let bytes = Self::SIZE + (LANES - 1) * stride;
        for row in 0..WARP / LANES {
            // SAFETY: the operands are the instruction's, and the window backs all these lanes.
            unsafe {
                let Some(host) = window.translate(addressing.address(index, row * LANES), bytes, Self::SIZE)
                else {
                    return u32::MAX << (row * LANES);
                };
                if prefetch {
                    (0..bytes)
                        .step_by(64)
                        .for_each(|line| I::prefetch(host.wrapping_add(PREFETCH_AHEAD + line)));
                }
                for lane in (0..LANES / ROW).map(|part| part * ROW) {
                    Self::transfer::<ROW>(data, row * LANES + lane, host.add(lane * stride), stride);
                }
            }
        }
        0
    }

    /// Moves lanes one by one, and returns those that are left from the first that is outside the window.
    #[inline(always)]
    unsafe fn lanes(
        addressing: A,
        index: *const u8,
        data: [*mut u8; N],
        window: &Window,
        mut lanes: u32,
    ) -> u32 {
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            // SAFETY: the operands are the instruction's, and the window backs the access.
            unsafe {
                match window.translate(addressing.address(index, lane), Self::SIZE, Self::SIZE) {
                    Some(host) => Self::transfer::<1>(data, lane, host, 0),
                    None => break,
                }
            }
            lanes &= lanes - 1;
        }
        lanes
    }
}

impl<A: Addressing, T: Lane, const N: usize, const STORE: bool> VectorHandler for Transfer<A, T, N, STORE> {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        let (registers, space) = (context.registers, instruction.access.space);
        // SAFETY: `handler` chose the parameters from this instruction's access.
        unsafe {
            let addressing = A::new(instruction, registers);
            let index_slot = instruction.operand(0);
            let data_slots: [_; N] = std::array::from_fn(|index| instruction.operand(DATA + index));
            let mut rest = warps;
            while let Some(warp) = rest.first() {
                let first = addressing.address(registers.at(index_slot, warp), warp.first_lane());
                if is_local(space, first) {
                    instruction.definition.history.was_local.set();
                    return I::dispatch(&Wide(LocalAccess::<STORE>), instruction, context, rest);
                }
                let window = context.window(space, instruction.origin.0, first, Self::USE);
                let prefetch = space != Space::Shared;
                // Warps tend to be alike, so a pattern that has failed is not tried again.
                let mut pattern =
                    if addressing.may_wrap(&window) { Pattern::Scattered } else { Pattern::Adjacent };
                while let Some(warp) = rest.split_off_first() {
                    let index = registers.at(index_slot, warp).cast_const();
                    let data: [_; N] = std::array::from_fn(|index| registers.at(data_slots[index], warp));
                    let mut lanes = warp.lanes;
                    if lanes == u32::MAX {
                        if pattern == Pattern::Adjacent && addressing.is_regular::<WARP, true>(index) {
                            lanes =
                                Self::rows::<I, WARP>(addressing, index, data, &window, Self::SIZE, prefetch);
                        } else if pattern <= Pattern::AdjacentInRows
                            && addressing.is_regular::<ROW, true>(index)
                        {
                            pattern = Pattern::AdjacentInRows;
                            lanes = Self::rows::<I, ROW>(addressing, index, data, &window, Self::SIZE, false);
                        } else if !STORE
                            && pattern <= Pattern::EqualInRows
                            && addressing.is_regular::<ROW, false>(index)
                        {
                            pattern = Pattern::EqualInRows;
                            lanes = Self::rows::<I, ROW>(addressing, index, data, &window, 0, false);
                        } else {
                            pattern = Pattern::Scattered;
                        }
                        if pattern != Pattern::Scattered {
                            instruction.definition.history.was_regular.set();
                        }
                    }
                    if lanes != 0
                        && addressing.address(index, lanes.ilog2() as usize)
                            < addressing.address(index, warp.first_lane())
                    {
                        instruction.definition.history.has_descended.set();
                    }
                    lanes = Self::lanes(addressing, index, data, &window, lanes);
                    if lanes != 0 {
                        LaneByLane::<STORE>.portable(instruction, context, &[Warp { lanes, ..*warp }])?;
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

/// A strong access to shared memory. No other worker can reach that, so it is a weak one that the scheduler hears of.
struct StrongInShared<const STORE: bool>(Box<dyn Handler>);

impl<const STORE: bool> VectorHandler for StrongInShared<STORE> {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        context.signals.advanced |= STORE;
        let poll = |context: &mut Context<'_>, slots: &[Slot], is_double: bool| {
            for warp in warps.iter().filter(|_| !STORE) {
                for &slot in slots {
                    let register = context.registers.at(slot, warp);
                    let sum = (0..WARP).fold(0u32, |sum, lane| {
                        // SAFETY: a shared index is a word, and the data registers have the element's class.
                        let word = unsafe {
                            if is_double {
                                let double = u64::read(register, lane);
                                double as u32 ^ ((double >> 32) as u32).rotate_left(17)
                            } else {
                                u32::read(register, lane)
                            }
                        };
                        sum.wrapping_add(word.wrapping_mul((warp.lanes >> lane & 1) * (2 * lane as u32 + 1)))
                    });
                    context.signals.poll(slot.offset.into(), sum.into());
                }
            }
        };
        // A result may take the index's place.
        poll(context, &instruction.operands[..1], false);
        // SAFETY: the same contract.
        unsafe { I::dispatch(&*self.0, instruction, context, warps) }?;
        poll(context, &instruction.operands[DATA..], instruction.access.element == 8);
        Ok(())
    }
}

/// A strong access of one element, fast while lanes stay inside one window.
struct Strong<T, const STORE: bool>(PhantomData<T>);

impl<T: Lane, const STORE: bool> Handler for Strong<T, STORE> {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let (registers, space, size) = (context.registers, instruction.access.space, size_of::<T>());
        let (class, usage) = (Class::of_bits(T::BITS), if STORE { Use::Write } else { Use::Read });
        context.signals.advanced |= STORE;
        // SAFETY: `handler` chose `T` from this instruction's access, and the window backs each host access.
        unsafe {
            let (addressing, data) = (AnyAddressing::new(instruction, registers), instruction.operand(DATA));
            for warp in warps {
                let addresses = addressing.addresses(registers, warp);
                let window = context.window(space, instruction.origin.0, addresses[warp.first_lane()], usage);
                let (mut left, mut seen) = (warp.lanes, 0u64);
                while left != 0 {
                    let lane = left.trailing_zeros() as usize;
                    let Some(host) = window.translate(addresses[lane], size, size) else { break };
                    if STORE {
                        store_whole(host, size, registers.get_bits(data, class, warp, lane).into());
                    } else {
                        let bits = load_whole(host, size) as u64;
                        seen = seen.wrapping_mul(9).wrapping_add(addresses[lane].rotate_left(29) ^ bits);
                        registers.set(data, warp, lane, T::read(std::ptr::from_ref(&bits).cast(), 0));
                    }
                    left &= left - 1;
                }
                if !STORE && left != warp.lanes {
                    context.signals.poll(warp.lanes.into(), seen);
                }
                if left != 0 {
                    LaneByLane::<STORE>.portable(instruction, context, &[Warp { lanes: left, ..*warp }])?;
                }
            }
        }
        Ok(())
    }
}

/// Any access at all, with one host access for each 16 bytes of a lane. The faster handlers end here when a lane
/// does not fit them, and so only this one reports faults.
pub struct LaneByLane<const STORE: bool>;

impl<const STORE: bool> Handler for LaneByLane<STORE> {
    #[inline(never)]
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let (registers, access) = (context.registers, &instruction.access);
        let (size, element_bits) = (access.size(), 8 * usize::from(access.element));
        let class = Class::of_bits(element_bits as u32);
        let unused_bits = 64 - element_bits;
        let usage = if STORE { Use::Write } else { Use::Read };
        let piece_bytes = size.min(16);
        let pieces = instruction.operands[DATA..].chunks(piece_bytes / usize::from(access.element));
        context.signals.advanced |= STORE && access.is_strong();
        // SAFETY: the data registers have the element's class, and `place` checked the memory and its alignment.
        unsafe {
            let addressing = AnyAddressing::new(instruction, registers);
            for (warp, lane) in warps.iter().flat_map(|warp| bits(warp.lanes).map(move |lane| (warp, lane))) {
                let address = addressing.address(registers, warp, lane);
                let place = context.place(
                    access.space,
                    instruction.origin.0,
                    warp.thread(lane),
                    address,
                    size,
                    usage,
                )?;
                let local = &mut context.locals[warp.index as usize];
                for (skip, slots) in (0..).step_by(piece_bytes).zip(pieces.clone()) {
                    if STORE {
                        let value = slots.iter().rev().fold(0, |value: u128, &slot| {
                            value << element_bits | u128::from(registers.get_bits(slot, class, warp, lane))
                        });
                        match place {
                            Place::Host(host) => store_whole(host.add(skip), piece_bytes, value),
                            Place::Local(offset) => local.write(lane, offset + skip, piece_bytes, value),
                        }
                        continue;
                    }
                    let value = match place {
                        Place::Host(host) => load_whole(host.add(skip), piece_bytes),
                        Place::Local(offset) => local.read(lane, offset + skip, piece_bytes),
                    };
                    if access.is_strong() && matches!(place, Place::Host(_)) {
                        context.signals.poll(address, value as u64 ^ ((value >> 64) as u64).rotate_left(17));
                    }
                    for (index, &slot) in slots.iter().enumerate() {
                        let mut bits = (value >> (index * element_bits)) as u64;
                        if access.signed {
                            bits = ((bits << unused_bits) as i64 >> unused_bits) as u64;
                        }
                        registers.set_bits(slot, class, warp, lane, bits);
                    }
                }
            }
        }
        Ok(())
    }
}

/// # Safety
/// `host` is aligned and valid for `size` bytes, a power of two up to 16.
#[inline(always)]
pub unsafe fn load_whole(host: *mut u8, size: usize) -> u128 {
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            1 => AtomicU8::from_ptr(host).load(Ordering::Acquire).into(),
            2 => AtomicU16::from_ptr(host.cast()).load(Ordering::Acquire).into(),
            4 => AtomicU32::from_ptr(host.cast()).load(Ordering::Acquire).into(),
            8 => AtomicU64::from_ptr(host.cast()).load(Ordering::Acquire).into(),
            _ => AtomicU128::from_ptr(host.cast()).load(Ordering::Acquire),
        }
    }
}

/// # Safety
/// It has the contract of [`load_whole`].
#[inline(always)]
pub unsafe fn store_whole(host: *mut u8, size: usize, value: u128) {
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            1 => AtomicU8::from_ptr(host).store(value as u8, Ordering::Release),
            2 => AtomicU16::from_ptr(host.cast()).store(value as u16, Ordering::Release),
            4 => AtomicU32::from_ptr(host.cast()).store(value as u32, Ordering::Release),
            8 => AtomicU64::from_ptr(host.cast()).store(value as u64, Ordering::Release),
            _ => AtomicU128::from_ptr(host.cast()).store(value, Ordering::Release),
        }
    }
}
