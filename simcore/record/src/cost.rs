//! Computes what one warp's access costs on a GPU: sectors of global memory, and passes over the banks of shared
//! memory.

use ir::{CONST_WINDOW, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WARP, WINDOW_BYTES, bits, is_in};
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

/// Visits each different `address >> shift` once, for up to a warp's addresses. That is quicker than sorting them.
#[inline(always)]
fn each_distinct(addresses: &[u64], shift: u32, mut visit: impl FnMut(u64)) {
    // This is an open-addressing hash table of positions, counted from 1.
    let mut table = [0_u8; 256];
    for (position, address) in (1..).zip(addresses) {
        let unit = address >> shift;
        let mut slot = (unit.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
        loop {
            match table[usize::from(slot)] {
                0 => {
                    table[usize::from(slot)] = position;
                    break visit(unit);
                }
                other if addresses[usize::from(other) - 1] >> shift == unit => break,
                _ => slot = slot.wrapping_add(1),
            }
        }
    }
}

impl Cost {
    /// Computes the cost of generic addresses. At least one lane must be active, and `bytes` a power of two up to a
    /// sector.
    pub fn of(addresses: &[u64; WARP], lanes: u32, bytes: u64) -> Self {
        let mut buffer = [0; WARP];
        let active = packed(addresses, lanes, &mut buffer);
        let spread = active.iter().fold(0, |spread, address| spread | address ^ active[0]);
        let (space, none) = (space_of(active[0]), Self::default());
        let alike = match spread < WINDOW_BYTES {
            true => lanes,
            false => bits(lanes)
                .fold(0, |alike, lane| alike | u32::from(space_of(addresses[lane]) == space) << lane),
        };
        if alike != lanes {
            let [a, b] = [alike, lanes ^ alike].map(|lanes| Self::of(addresses, lanes, bytes));
            return Self {
                global: a.global.max(b.global),
                shared: a.shared.max(b.shared),
                is_local: a.is_local || b.is_local,
            };
        }
        match space {
            Space::Global => Self { global: sectors(active, bytes), ..none },
            Space::Shared => Self { shared: passes(addresses, lanes, bytes), ..none },
            _ => Self { is_local: space == Space::Local, ..none },
        }
    }

    pub fn waste(self) -> u8 {
        self.global[0].saturating_sub(self.global[1]) + self.shared[0] - self.shared[1]
    }
}

fn sectors(addresses: &[u64], bytes: u64) -> [u8; 2] {
    let is_sorted = addresses.is_sorted();
    let distinct = |unit: u64| {
        if is_sorted {
            return 1 + addresses.windows(2).filter(|pair| pair[0] ^ pair[1] >= unit).count();
        }
        let mut count = 0;
        each_distinct(addresses, unit.trailing_zeros(), |_| count += 1);
        count
    };
    let sectors = distinct(SECTOR_BYTES);
    let elements = if sectors == addresses.len() { sectors } else { distinct(bytes) };
    [sectors as u8, (elements as u64 * bytes).div_ceil(SECTOR_BYTES) as u8]
}

/// Accesses wider than a bank are served for half or a quarter of the warp at a time. Each such part takes as many
/// passes as one bank has different words.
fn passes(addresses: &[u64; WARP], lanes: u32, bytes: u64) -> [u8; 2] {
    let width = bytes.max(BANK_BYTES);
    let (at_once, mut buffer, mut cost) = ((PASS_BYTES / width) as usize, [0; WARP], [0; 2]);
    let parts = (0..WARP).step_by(at_once).map(|first| lanes & u32::MAX >> (WARP - at_once) << first);
    for part in parts.filter(|&part| part != 0) {
        let mut depths = [0_u8; WARP];
        each_distinct(packed(addresses, part, &mut buffer), width.trailing_zeros(), |word| {
            depths[word as usize & (at_once - 1)] += 1;
        });
        cost = [cost[0] + depths.into_iter().fold(1, u8::max), cost[1] + 1];
    }
    cost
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
