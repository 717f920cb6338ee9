//! What each warp did, as bytes: the sites that it passed, with their lanes and addresses.
//!
//! A *segment* is what one warp did in one turn of its block. It depends on no other, so workers can write them in any
//! order, and a reader sorts them.

/// How the addresses of a warp's lanes follow from the first.
#[derive(Clone, Default)]
pub struct Pattern(Vec<u8>);

impl Pattern {
    /// Calls `each` with the differences between successive addresses, and how often each occurs in a row.
    pub fn steps(addresses: &[u64], mut each: impl FnMut(i64, u8)) {
        let mut steps = addresses.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) as i64).peekable();
        while let Some(step) = steps.next() {
            each(step, 1 + std::iter::from_fn(|| steps.next_if_eq(&step)).count() as u8);
        }
    }

    /// Makes this the pattern of up to 32 addresses.
    pub fn set(&mut self, addresses: &[u64]) {
        /// The most changes of step that are encoded as runs. With more, a list is shorter and quicker.
        const MOST_CHANGES: usize = 8;
        let (mut steps, count) = ([0; 32], addresses.len().saturating_sub(1));
        let (mut changes, mut last, mut magnitude) = (0, 0, 0);
        for (step, pair) in steps.iter_mut().zip(addresses.windows(2)) {
            *step = pair[1].wrapping_sub(pair[0]) as i64;
            changes += usize::from(std::mem::replace(&mut last, *step) != *step);
            magnitude |= *step ^ *step >> 63;
        }
        self.0.clear();
        if changes <= MOST_CHANGES {
            return Self::steps(addresses, |step, count| {
                put_signed(&mut self.0, step);
                self.0.push(count);
            });
        }
        let (width, mut list) = ((72 - magnitude.leading_zeros() as usize) / 8, [0; 8 * 32]);
        for (index, step) in steps[..count].iter().enumerate() {
            list[index * width..][..8].copy_from_slice(&step.to_le_bytes());
        }
        put_signed(&mut self.0, width as i64);
        self.0.push(0);
        self.0.extend_from_slice(&list[..count * width]);
    }
}

/// The segment that a warp is adding to.
#[derive(Default)]
pub struct WarpLog {
    bytes: Vec<u8>,
    /// The lane mask of the last entry.
    mask: u32,
    /// The address of the first lane of the last access.
    address: u64,
}

impl WarpLog {
    #[inline(always)]
    pub fn pass(&mut self, site: u32, mask: u32) {
        put(&mut self.bytes, u64::from(site) << 1 | u64::from(mask != self.mask));
        if std::mem::replace(&mut self.mask, mask) != mask {
            self.bytes.extend(mask.to_le_bytes());
        }
    }

    /// The mask has a lane.
    #[inline(always)]
    pub fn access(&mut self, site: u32, mask: u32, first: u64, pattern: &Pattern) {
        self.pass(site, mask);
        put_signed(&mut self.bytes, first.wrapping_sub(std::mem::replace(&mut self.address, first)) as i64);
        match pattern.0[..] {
            [step, count] => self.bytes.extend([step, count]),
            ref longer => self.bytes.extend_from_slice(longer),
        }
    }
}

/// Segments sort in the order in which rows are given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub block: u64,
    pub warp: u64,
    pub turn: u64,
}

/// Segments of one launch, for one record.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    /// The lowest and the highest.
    blocks: Option<[u64; 2]>,
    last_block: u64,
}

impl Batch {
    /// Takes what a block's warps have logged in a turn.
    pub fn add(&mut self, block: u64, turn: u64, logs: &mut [WarpLog]) {
        for (warp, log) in (0..).zip(logs).filter(|(_, log)| !log.bytes.is_empty()) {
            let [lowest, highest] = self.blocks.unwrap_or([block; 2]);
            self.blocks = Some([lowest.min(block), highest.max(block)]);
            put_signed(
                &mut self.bytes,
                block.wrapping_sub(std::mem::replace(&mut self.last_block, block)) as i64,
            );
            [warp, turn, log.bytes.len() as u64].into_iter().for_each(|number| put(&mut self.bytes, number));
            self.bytes.append(&mut log.bytes);
            (log.mask, log.address) = (0, 0);
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn take(&mut self, write: impl FnOnce([u64; 2], &[u8])) {
        if let Some(blocks) = self.blocks.take() {
            write(blocks, &self.bytes);
            self.bytes.clear();
            self.last_block = 0;
        }
    }
}

/// Appends a number in unsigned LEB128.
#[inline(always)]
fn put(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Appends a number with its sign in the lowest bit (zigzag encoding).
#[inline(always)]
fn put_signed(bytes: &mut Vec<u8>, number: i64) {
    put(bytes, (number << 1 ^ number >> 63) as u64);
}

/// Reads a batch or a segment. Each method gives `None` if the bytes make no sense.
pub struct Cursor<'a> {
    bytes: &'a [u8],
    mask: u32,
    /// The last block of a batch, or address of a segment.
    last: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, mask: 0, last: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.bytes.is_empty()
    }

    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.bytes.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Some(number);
            }
        }
        None
    }

    fn signed(&mut self) -> Option<i64> {
        self.number().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    fn advance(&mut self) -> Option<u64> {
        self.last = self.last.wrapping_add_signed(self.signed()?);
        Some(self.last)
    }

    pub fn segment(&mut self) -> Option<(Key, &'a [u8])> {
        let key = Key {
            block: self.advance()?,
            warp: self.number().filter(|&warp| warp < 32)?,
            turn: self.number()?,
        };
        let bytes = self.number()?.try_into().ok()?;
        Some((key, self.bytes.split_off(..bytes)?))
    }

    /// A site and its lanes. For an access, [`Self::addresses`] must follow.
    pub fn entry(&mut self) -> Option<(usize, u32)> {
        let head = self.number()?;
        if head & 1 != 0 {
            self.mask = u32::from_le_bytes(self.bytes.split_off(..4)?.try_into().ok()?);
        }
        Some(((head >> 1).try_into().ok()?, self.mask))
    }

    pub fn addresses(&mut self, addresses: &mut Vec<u64>) -> Option<()> {
        let (mut address, mut left) = (self.advance()?, self.mask.count_ones().checked_sub(1)?);
        addresses.push(address);
        let mut step_by = |step| {
            address = address.wrapping_add_signed(step);
            addresses.push(address);
        };
        while left > 0 {
            let (step, &count) = (self.signed()?, self.bytes.split_off_first()?);
            if count == 0 {
                let width = Some(step as usize).filter(|width| (1..=8).contains(width))?;
                for bytes in self.bytes.split_off(..left as usize * width)?.chunks(width) {
                    let sign = i64::from(bytes[width - 1] as i8 >> 7);
                    step_by(bytes.iter().rfold(sign, |step, &byte| step << 8 | i64::from(byte)));
                }
                break;
            }
            left = left.checked_sub(count.into())?;
            (0..count).for_each(|_| step_by(step));
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_of_every_width_come_back() {
        for (bits, lanes) in (0..64).flat_map(|bits| [1, 5, 12, 32].map(|lanes| (bits, lanes))) {
            let addresses: Vec<u64> = (0..lanes).map(|lane| ((lane & 1) << bits) ^ (lane >> 2)).collect();
            let (mut log, mut pattern, mut read) = (WarpLog::default(), Pattern::default(), Vec::new());
            pattern.set(&addresses);
            log.access(300, u32::MAX >> (32 - lanes), addresses[0], &pattern);
            let mut cursor = Cursor::new(&log.bytes);
            assert_eq!(cursor.entry().map(|(site, _)| site), Some(300));
            cursor.addresses(&mut read).unwrap();
            assert!(read == addresses && cursor.is_done(), "{bits} {lanes}");
        }
    }
}
