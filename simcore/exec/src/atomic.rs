//! Binds the function of an `atom` or `red` to the host's atomics.

use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering};

use ir::{Class, SHARED_WINDOW, Space, Update, Use, WARP, bits, is_in};
use passes::Slot;
use portable_atomic::AtomicU128;
use semantics::atomic::UpdateBinder;

use super::access::{DATA, load_whole, store_whole};
use super::address::{Addressing, AnyAddressing, Indexed, Place, Window};
use super::context::{Context, Flow, RegisterFile, Warp};
use super::program::{Handler, Instruction};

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

/// The instruction has a register for each operand and, if it returns that, for the old value. At 16 bytes it has two for each.
pub fn handler(update: Update) -> Box<dyn Handler> {
    let updater = updater(update);
    assert_eq!(8 * updater.bytes() as u32, update.ty.bits(), "a function does not take the type of its row");
    updater
}

/// The handler of an `atom`, whose operation the bulk reductions use too.
pub trait Updater: Handler {
    fn bytes(&self) -> usize;

    /// # Safety
    /// `host` is aligned and valid for [`Self::bytes`].
    unsafe fn apply(&self, host: *mut u8, operand: u128, shared: bool);
}

struct Atomic<F, const BYTES: usize>(F);

impl<F: Fn(u128, u128, u128, bool) -> u128 + Send + Sync, const BYTES: usize> Updater for Atomic<F, BYTES> {
    fn bytes(&self) -> usize {
        BYTES
    }

    unsafe fn apply(&self, host: *mut u8, operand: u128, shared: bool) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut old = load_whole(host, BYTES);
            while !Self::exchange(host, old, self.0(old, operand, operand, shared) & Self::MASK) {
                old = load_whole(host, BYTES);
            }
        }
    }
}

impl<F: Fn(u128, u128, u128, bool) -> u128 + Send + Sync, const BYTES: usize> Atomic<F, BYTES> {
    const REGISTERS: usize = BYTES.div_ceil(8);
    const CLASS: Class = Class::of_bits(8 * BYTES as u32);
    const MASK: u128 = u128::MAX >> (128 - 8 * BYTES);

    #[inline(always)]
    unsafe fn operand(registers: RegisterFile, slots: [Slot; 2], warp: &Warp, lane: usize) -> u128 {
        // SAFETY: the callers pass registers of the instruction.
        let half = |slot| u128::from(unsafe { registers.get_bits(slot, Self::CLASS, warp, lane) });
        if BYTES == 16 { half(slots[1]) << 64 | half(slots[0]) } else { half(slots[0]) & Self::MASK }
    }

    /// Updates the block's own shared memory, which only this host thread can reach. Gives the lanes that are left,
    /// from the first that is outside it.
    #[inline(always)]
    unsafe fn in_shared(
        &self,
        context: &mut Context<'_>,
        warp: &Warp,
        addressing: Indexed,
        [index, b, c]: [Slot; 3],
        result: Option<Slot>,
    ) -> u32 {
        let (registers, window) = (context.registers, context.shared);
        let (mut left, mut changes, mut seen) = (warp.lanes, 0, 0u64);
        while left != 0 {
            let lane = left.trailing_zeros() as usize;
            // SAFETY: the callers pass registers of the instruction, and the window backs the address.
            unsafe {
                let address = addressing.address(registers.at(index, warp), lane);
                let Some(host) = window.translate(address, BYTES, BYTES) else { break };
                let operand = |slot| Self::operand(registers, [slot; 2], warp, lane);
                let (old, b) = (load_whole(host, BYTES), operand(b));
                let new = self.0(old, b, operand(c), true) & Self::MASK;
                store_whole(host, BYTES, new);
                changes |= new ^ old;
                if let Some(result) = result {
                    seen = seen
                        .wrapping_mul(9)
                        .wrapping_add(address << 20 ^ old as u64 ^ (b as u64).rotate_left(40));
                    registers.set_bits(result, Self::CLASS, warp, lane, old as u64);
                }
            }
            left &= left - 1;
        }
        context.signals.advanced |= changes != 0;
        if result.is_some() {
            context.signals.poll(warp.lanes.into(), seen);
        }
        left
    }

    #[inline(always)]
    unsafe fn exchange(host: *mut u8, old: u128, new: u128) -> bool {
        macro_rules! with {
            ($atomic:ty) => {
                // SAFETY: the callers checked the memory and its alignment.
                unsafe { <$atomic>::from_ptr(host.cast()) }
                    .compare_exchange(old as _, new as _, Ordering::SeqCst, Ordering::Relaxed)
                    .is_ok()
            };
        }
        match BYTES {
            2 => with!(AtomicU16),
            4 => with!(AtomicU32),
            8 => with!(AtomicU64),
            _ => with!(AtomicU128),
        }
    }
}

impl<F: Fn(u128, u128, u128, bool) -> u128 + Send + Sync, const BYTES: usize> Handler for Atomic<F, BYTES> {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let (registers, space, hint) = (context.registers, instruction.access.space, instruction.origin.0);
        let slots = |index: usize| {
            let slots = instruction.operands.get(DATA + index * Self::REGISTERS..)?.get(..Self::REGISTERS)?;
            Some([slots[0], slots[Self::REGISTERS - 1]])
        };
        let (Some(b), Some(c), result) = (slots(0), slots(1), slots(2)) else {
            unreachable!("an atomic's sources")
        };
        let (mut window, mut shared, mut changed) = (Window::EMPTY, false, false);
        let mut olds = [0; WARP];
        // SAFETY: the registers are as `handler` describes, and each pointer comes from a checked address.
        unsafe {
            let addressing = AnyAddressing::new(instruction, registers);
            for &(mut warp) in warps {
                if space == Space::Shared && BYTES <= 8 {
                    let (indexed, operands) =
                        (Indexed::new(instruction, registers), [instruction.operand(0), b[0], c[0]]);
                    warp.lanes =
                        self.in_shared(context, &warp, indexed, operands, result.map(|result| result[0]));
                    if warp.lanes == 0 {
                        continue;
                    }
                }
                let warp = &warp;
                let addresses = addressing.addresses(registers, warp);
                let mut update = |value: u128, lane: usize, shared: bool| {
                    olds[lane % WARP] = value;
                    let operand = |slots| Self::operand(registers, slots, warp, lane);
                    self.0(value, operand(b), operand(c), shared) & Self::MASK
                };
                let mut left = warp.lanes;
                while left != 0 {
                    let lane = left.trailing_zeros() as usize;
                    let address = addresses[lane];
                    let host = match window.translate(address, BYTES, BYTES) {
                        Some(host) => host,
                        None => {
                            window = context.window(space, hint, address, Use::Atomic);
                            shared = is_in(SHARED_WINDOW, address);
                            match context.place(
                                space,
                                hint,
                                warp.thread(lane),
                                address,
                                BYTES,
                                Use::Atomic,
                            )? {
                                Place::Host(host) => host,
                                Place::Local(_) => unreachable!("local memory has no atomics"),
                            }
                        }
                    };
                    if shared {
                        // Only the thread that runs a cluster reaches its shared memory.
                        let old = load_whole(host, BYTES);
                        let new = update(old, lane, true);
                        store_whole(host, BYTES, new);
                        changed |= new != old;
                        left &= left - 1;
                        continue;
                    }
                    // Neighbouring lanes with one address make one exchange.
                    let others = bits(left).find(|&lane| addresses[lane] != address);
                    let run = left & others.map_or(u32::MAX, |lane| (1 << lane) - 1);
                    left &= !run;
                    loop {
                        let old = load_whole(host, BYTES);
                        let new = bits(run).fold(old, |value, lane| update(value, lane, false));
                        if new == old || Self::exchange(host, old, new) {
                            changed |= new != old;
                            break;
                        }
                    }
                }
                let Some(result) = result else { continue };
                for lane in bits(warp.lanes) {
                    let (old, operand) = (olds[lane], Self::operand(registers, b, warp, lane));
                    context.signals.poll(addresses[lane], old as u64 ^ (operand as u64).rotate_left(32));
                    for (half, &slot) in result[..Self::REGISTERS].iter().enumerate() {
                        registers.set_bits(slot, Self::CLASS, warp, lane, (old >> (64 * half)) as u64);
                    }
                }
            }
        }
        context.signals.advanced |= changed;
        Ok(())
    }
}
