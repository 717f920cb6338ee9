//! Computes what one warp's access costs on a GPU: sectors of global memory, and passes over the banks of shared
//! memory.

use ir::{CONST_WINDOW, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WARP, bits, is_in};
use trace::event::Space;

pub const SECTOR_BYTES: u64 = 32;
const BANK_BYTES: u64 = 4;
/// One pass serves a word from each bank.
const PASS_BYTES: u64 = 32 * BANK_BYTES;

/// The cost of an access. Moving all the addresses by a multiple of [`SECTOR_BYTES`] leaves it the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The sectors that are touched, and the fewest that could hold the bytes.
    pub global: [u8; 2],
    /// The passes that are needed, and the fewest that would do without bank conflicts.
    pub shared: [u8; 2],
    pub is_local: bool,
}

#[inline(always)]
pub fn space_of(address: u64) -> Space {
    match address {
        _ if is_in(SHARED_WINDOW, address) => Space::Shared,
        _ if is_in(LOCAL_WINDOW, address) => Space::Local,
        _ if is_in(CONST_WINDOW, address) || is_in(PARAM_WINDOW, address) => Space::Const,
        _ => Space::Global,
    }
}

/// Packs the values of some lanes side by side. It uses `buffer` unless all lanes are active.
#[inline(always)]
pub fn packed<'a>(values: &'a [u64; WARP], lanes: u32, buffer: &'a mut [u64; WARP]) -> &'a [u64] {
    if lanes == u32::MAX {
        return values;
    }
    buffer.iter_mut().zip(bits(lanes)).for_each(|(slot, lane)| *slot = values[lane]);
    &buffer[..lanes.count_ones() as usize]
}

/// Gives each lane a one if it is the highest of `lanes` with its key, and else a zero. Comparing all pairs takes few vector instructions.
#[inline(always)]
fn representatives<K: Copy + PartialEq>(keys: &[K; WARP], lanes: u32) -> [u32; WARP] {
    let mut highest = [u32::MAX; WARP];
    for other in bits(lanes) {
        let key = keys[other % WARP];
        for lane in 0..WARP {
            highest[lane] = if keys[lane] == key { other as u32 } else { highest[lane] };
        }
    }
    (0..).zip(&mut highest).for_each(|(lane, highest)| *highest = u32::from(*highest == lane));
    highest
}

/// The number of aligned units of `bytes` that the lanes go to. `is_near` says that their addresses have the same upper word.
#[inline(always)]
fn distinct_units(addresses: &[u64; WARP], lanes: u32, bytes: u64, is_near: bool) -> u32 {
    if !is_near {
        return representatives(&addresses.map(|address| address & !(bytes - 1)), lanes).iter().sum();
    }
    let mut keys = [0; WARP];
    keys.iter_mut().zip(addresses).for_each(|(key, &address)| *key = address as u32 & !(bytes as u32 - 1));
    representatives(&keys, lanes).iter().sum()
}

impl Cost {
    /// Computes the cost of generic addresses. At least one lane must be active, and `bytes` a power of two up to a
    /// sector.
    #[inline(always)]
    pub fn of(addresses: &[u64; WARP], lanes: u32, bytes: u64) -> Self {
        let first = addresses[lanes.trailing_zeros() as usize % WARP];
        let mut differences = 0;
        for (lane, address) in (0..).zip(addresses) {
            differences |= ((address ^ first) >> 32) as u32 & (lanes >> lane & 1).wrapping_neg();
        }
        if differences == 0 {
            Self::in_space(space_of(first), addresses, lanes, bytes, true)
        } else {
            Self::of_any_spaces(addresses, lanes, bytes)
        }
    }

    #[cold]
    fn of_any_spaces(addresses: &[u64; WARP], lanes: u32, bytes: u64) -> Self {
        let [global, shared, local] = [Space::Global, Space::Shared, Space::Local].map(|space| {
            let own =
                bits(lanes).fold(0, |own, lane| own | u32::from(space_of(addresses[lane]) == space) << lane);
            if own == 0 { Self::default() } else { Self::in_space(space, addresses, own, bytes, false) }
        });
        Self { global: global.global, shared: shared.shared, is_local: local.is_local }
    }

    #[inline(always)]
    fn in_space(space: Space, addresses: &[u64; WARP], lanes: u32, bytes: u64, is_near: bool) -> Self {
        match space {
            Space::Global => Self { global: sectors(addresses, lanes, bytes, is_near), ..Self::default() },
            Space::Shared => Self { shared: passes(addresses, lanes, bytes), ..Self::default() },
            _ => Self { is_local: space == Space::Local, ..Self::default() },
        }
    }

    pub fn waste(self) -> u8 {
        self.global[0].saturating_sub(self.global[1]) + self.shared[0] - self.shared[1]
    }
}

#[inline(always)]
fn sectors(addresses: &[u64; WARP], lanes: u32, bytes: u64, is_near: bool) -> [u8; 2] {
    let sectors = distinct_units(addresses, lanes, SECTOR_BYTES, is_near);
    let elements = if sectors == lanes.count_ones() {
        sectors
    } else {
        distinct_units(addresses, lanes, bytes, is_near)
    };
    [sectors as u8, (u64::from(elements) * bytes).div_ceil(SECTOR_BYTES) as u8]
}

/// Accesses wider than a bank are served for half or a quarter of the warp at a time. Each such part takes as many
/// passes as one bank has different words.
#[inline(always)]
fn passes(addresses: &[u64; WARP], lanes: u32, bytes: u64) -> [u8; 2] {
    let width = bytes.max(BANK_BYTES).ilog2();
    let at_once = (PASS_BYTES >> width) as u32;
    // A key has the lane's part in its low bits, and a bank's number has it in its high ones.
    let (mut keys, mut banks) = ([0; WARP], [0; WARP]);
    for (lane, (key, &address)) in (0..).zip(keys.iter_mut().zip(addresses)) {
        *key = address as u32 >> width << width | lane >> at_once.ilog2();
    }
    let representatives = representatives(&keys, lanes);
    for (lane, bank) in (0..).zip(&mut banks) {
        let own = keys[lane as usize] >> width & (at_once - 1) | lane & !(at_once - 1);
        *bank = (own | representatives[lane as usize].wrapping_sub(1)) as u8;
    }
    let mut depths = [0_u8; WARP];
    for lane in bits(lanes) {
        let bank = banks[lane % WARP];
        (0..).zip(&mut depths).for_each(|(own, depth)| *depth += u8::from(own == bank));
    }
    if at_once == WARP as u32 {
        return [depths.into_iter().fold(0, u8::max), 1];
    }
    let deepest = depths.chunks(at_once as usize).map(|part| part.iter().copied().fold(0, u8::max));
    deepest.fold([0; 2], |[needed, fewest], depth| [needed + depth, fewest + depth.min(1)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(base: u64, bytes: u64, lanes: u32, offset: impl Fn(u64) -> u64) -> Cost {
        Cost::of(&std::array::from_fn(|lane| base + offset(lane as u64)), lanes, bytes)
    }

    #[test]
    fn sectors_are_distinct_within_a_warp() {
        let global = |bytes, lanes, offset: fn(u64) -> u64| cost(1 << 44, bytes, lanes, offset).global;
        assert_eq!(global(4, !0, |lane| 4 * lane), [4, 4]);
        assert_eq!(global(4, !0, |lane| 4 * lane + 4), [5, 4]);
        assert_eq!(global(4, !0, |lane| 4 * (lane * 5 % 32)), [4, 4]);
        assert_eq!(global(4, !0, |lane| 8 * lane), [8, 4]);
        assert_eq!(global(4, !0, |lane| 4096 * lane), [32, 4]);
        assert_eq!(global(4, !0, |_| 28), [1, 1]);
        assert_eq!(global(1, !0, |lane| lane), [1, 1]);
        assert_eq!(global(16, !0, |lane| 16 * lane), [16, 16]);
        assert_eq!(global(8, 0x8000_0001, |lane| 8 * lane), [2, 1]);
    }

    #[test]
    fn passes_follow_the_banks() {
        let shared = |bytes, lanes, offset: fn(u64) -> u64| cost(SHARED_WINDOW, bytes, lanes, offset).shared;
        assert_eq!(shared(4, !0, |lane| 4 * lane), [1, 1]);
        assert_eq!(shared(4, !0, |lane| 8 * lane), [2, 1]);
        assert_eq!(shared(4, !0, |lane| 12 * lane), [1, 1]);
        assert_eq!(shared(4, !0, |lane| 128 * lane), [32, 1]);
        assert_eq!(shared(4, !0, |lane| 132 * lane), [1, 1]);
        assert_eq!(shared(4, !0, |lane| 128 * (lane % 2)), [2, 1]);
        assert_eq!(shared(4, !0, |_| 40), [1, 1]);
        assert_eq!(shared(1, !0, |lane| lane), [1, 1]);
        assert_eq!(shared(8, !0, |lane| 8 * lane), [2, 2]);
        assert_eq!(shared(8, !0, |lane| 16 * lane), [4, 2]);
        assert_eq!(shared(16, !0, |lane| 16 * lane), [4, 4]);
        assert_eq!(shared(16, !0, |lane| 128 * (lane % 8) + 16 * (lane / 8)), [32, 4]);
        assert_eq!(shared(16, 0xff, |lane| 144 * lane), [1, 1]);
    }

    #[test]
    fn a_generic_access_is_split_by_space() {
        let bases = [1 << 44, SHARED_WINDOW, LOCAL_WINDOW, CONST_WINDOW];
        let mixed = cost(0, 4, !0, |lane| bases[lane as usize % 4] + 32 * lane);
        assert_eq!(mixed, Cost { global: [8, 1], shared: [8, 1], is_local: true });
    }
}
