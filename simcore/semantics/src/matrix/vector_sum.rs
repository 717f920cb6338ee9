//! Computes the sums of [`super::Adder`] in 32-bit lanes, in the layout that the registers of a warp already have.
//!
//! A product of two elements has at most 22 significant bits, so it is exact in f32. Scaled by a power of two and
//! converted to an integer, it is truncated as a tensor core truncates it, and such integers add exactly. That holds
//! for finite terms whose largest exponent is in [`EXPONENTS`]. A function that meets others returns `None`.

use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

use ir::matrix::{Accumulator, Element, Operation, Product};
use ir::{WARP, Words};

use super::element::{Format, format};
use super::sum::{Adder, Method};
use super::vector::Vector;
use crate::rounding::power_of_two;

/// The exponents that a block may be aligned to. With these, a product that underflows in f32 is truncated to zero
/// anyway, the scales and a sum other than zero are normal f32s, and no sum overflows.
const EXPONENTS: RangeInclusive<i32> = -100..=119;
/// A term's exponent is positive with this bias, which leaves the negative ones for terms that are zero.
const BIAS: i32 = 256;
/// This bit is set in the exponent of an element other than zero.
const NONZERO_BIT: u32 = 12;

const SIGN: u32 = 1 << 31;
const MAX_PLANES: usize = 8;

/// Two decoded elements from each word of a tile, or one of tf32. A tile of narrower elements has several planes.
#[repr(C, align(64))]
struct Plane {
    /// Each word has two integer elements, or the exponent fields of two floats.
    pairs: Words,
    /// These are the floats, as f32s.
    values: [MaybeUninit<Words>; 2],
}

/// Eight decoded rows of A or columns of B, in the order that they are added.
pub struct Planes([MaybeUninit<Plane>; MAX_PLANES]);

impl Planes {
    pub const UNINIT: Self = Self([const { MaybeUninit::uninit() }; MAX_PLANES]);
}

/// The families of elements that are decoded alike.
enum Family {
    F16,
    Bf16,
    Tf32,
    /// These are floats of a byte each, whose fields are moved to where an f16 has them.
    Bytes([Format; 2]),
    /// The masks clear what sign extension adds to an unsigned element.
    Integers {
        bits: u32,
        masks: [u32; 2],
        saturates: bool,
    },
}

/// An [`Adder`] for the products that have vector code.
pub struct VectorAdder {
    family: Family,
    /// The number of planes along K, and in a block.
    planes: usize,
    block: usize,
    /// A plane's index advances by the first with each chunk, and by the second within a chunk.
    strides: [usize; 2],
    /// Whether C is added after all the blocks.
    adds_last: bool,
    /// B is multiplied by this f32, which negates it or corrects the exponent bias of both factors.
    factor: u32,
    /// Adding this to the sum of two exponents in a [`Plane`] gives the product's, with [`BIAS`].
    product_bias: u32,
    /// The least exponent field of an accumulator other than zero, as an f32.
    least_field: u32,
    /// Terms are aligned to at least this exponent, which has [`BIAS`].
    floor: u32,
    fraction_bits: u32,
    mask: u32,
    /// Whether C, the sums and D are f16s.
    half_c: bool,
    half: bool,
    half_d: bool,
}

/// Repeats a 16-bit number in both halves of a word.
const fn both(half: u32) -> u32 {
    half << 16 | half
}

impl VectorAdder {
    /// Returns `None` for scaled products, single bits, and blocks that are not whole planes. A sparse A is to be given
    /// as a dense one, with zeros.
    pub fn new(architecture: u32, product: &Product) -> Option<Self> {
        let (elements, chunks) = (product.elements, product.chunks()[1]);
        let (per_word, formats) = (elements[0].per_word(), elements.map(format));
        let family = match elements {
            _ if product.scaling.is_some() => return None,
            [Element::F16, Element::F16] => Family::F16,
            [Element::Bf16, Element::Bf16] => Family::Bf16,
            [Element::Tf32, _] => Family::Tf32,
            [Element::S8 | Element::U8 | Element::S4 | Element::U4, _] => {
                let bits = elements[0].bits() as u32;
                let mask = |element| match element {
                    Element::U8 | Element::U4 => both((1 << bits) - 1),
                    _ => u32::MAX,
                };
                let saturates = product.operation == Operation::Saturating;
                Family::Integers { bits, masks: elements.map(mask), saturates }
            }
            _ if per_word == 4 && !elements.contains(&Element::Ue4m3) => {
                Family::Bytes([formats[0]?, formats[1]?])
            }
            _ => return None,
        };
        let sparse = product.selector.is_some();
        let (k, per_plane) = (chunks * 4 * per_word, 4 * per_word.min(2));
        let adder = Adder::new(architecture, product.unit, elements[0], product.c.with(product.d), k, sparse);
        let biases: i32 = formats.iter().flatten().map(|format| format.bias()).sum();
        let sign = if product.operation == Operation::Negated { -1.0 } else { 1.0 };
        let factor = if matches!(family, Family::Bytes(_)) { power_of_two(2 * 15 - biases) } else { 1.0 };
        let is_interleaved = adder.method == Method::Interleaved && product.operation.is_float();
        let is_supported = if product.operation.is_float() {
            adder.block >= per_plane && !(sparse && is_interleaved)
        } else {
            [product.c, product.d] == [Accumulator::S32; 2]
        };
        (is_supported && k <= MAX_PLANES * per_plane).then(|| Self {
            family,
            planes: k / per_plane,
            block: adder.block.min(k) / per_plane,
            strides: if is_interleaved { [1, chunks] } else { [per_word.div_ceil(2), 1] },
            adds_last: is_interleaved,
            factor: ((sign * factor) as f32).to_bits(),
            product_bias: (BIAS - biases - (2 << NONZERO_BIT)) as u32,
            least_field: if adder.half { 127 - 14 } else { 1 },
            floor: (adder.floor.max(*EXPONENTS.start()) + BIAS) as u32,
            fraction_bits: adder.fraction_bits as u32,
            mask: adder.mask,
            half_c: product.c == Accumulator::F16,
            half: adder.half,
            half_d: product.d == Accumulator::F16,
        })
    }

    /// Decodes one chunk of A (side 0) or B (side 1). It fails if an element is an infinity or a NaN.
    ///
    /// # Safety
    /// The CPU has `V`'s instructions.
    #[inline(always)]
    pub unsafe fn decode<V: Vector>(
        &self,
        side: usize,
        chunk: usize,
        tile: &Words,
        planes: &mut Planes,
    ) -> Option<()> {
        // SAFETY: the caller guarantees the instructions, and each store is inside a plane.
        unsafe {
            let tile = if side == 0 { *tile } else { V::group_by_word(tile) };
            let first_plane = chunk * self.strides[0];
            // Bit 15 of either half is set for an element that is not finite.
            let mut special = V::splat(0);
            for part in 0..WARP / V::LANES {
                let (first, words) = (part * V::LANES, V::load(&tile, part * V::LANES));
                let plane = planes.0[first_plane].as_mut_ptr();
                match self.family {
                    Family::F16 => {
                        let exponents = exponents(words, 10, 0x7c00, &mut special);
                        self.store(side, plane, first, exponents, words.widen());
                    }
                    Family::Bf16 => {
                        let values = [words.shl(16), words.and(V::splat(0xffff_0000))];
                        self.store(side, plane, first, exponents(words, 7, 0x7f80, &mut special), values);
                    }
                    Family::Tf32 => {
                        let magnitude = words.and(V::splat(0x7fff_e000));
                        let (field, nonzero) = (magnitude.sar(23), magnitude.min_unsigned(V::splat(1)));
                        special = special.or(field.add(V::splat(0x8000 - 0xff)));
                        let exponents = field.max(nonzero).or(nonzero.shl(NONZERO_BIT));
                        self.store(side, plane, first, exponents, [words.and(V::splat(0xffff_e000)); 2]);
                    }
                    Family::Bytes(ref formats) => {
                        let format = &formats[side];
                        for pair in 0..2 {
                            let plane = planes.0[first_plane + pair * self.strides[1]].as_mut_ptr();
                            let (halves, least_special) = to_halves(format, words, pair);
                            let exponents = exponents(halves, 10, least_special, &mut special);
                            self.store(side, plane, first, exponents, halves.widen());
                        }
                    }
                    // The order of an exact sum is free, so the planes take their elements from each half in turn.
                    Family::Integers { bits, ref masks, .. } => {
                        let mut rest = words;
                        for plane in &mut planes.0[first_plane..][..self.strides[0]] {
                            let pairs = rest.sar_16(16 - bits).and(V::splat(masks[side]));
                            pairs.store(&raw mut (*plane.as_mut_ptr()).pairs, first);
                            rest = rest.shl_16(bits);
                        }
                    }
                }
            }
            (!special.intersects(both(0x8000))).then_some(())
        }
    }

    #[inline(always)]
    unsafe fn store<V: Vector>(
        &self,
        side: usize,
        plane: *mut Plane,
        first: usize,
        exponents: V,
        values: [V; 2],
    ) {
        // SAFETY: the caller guarantees the instructions, and that the lanes are inside the plane.
        unsafe {
            exponents.store(&raw mut (*plane).pairs, first);
            for (index, value) in values.into_iter().enumerate() {
                let value = if side == 0 { value } else { value.mul_f32(V::splat(self.factor)) };
                value.store((&raw mut (*plane).values[index]).cast(), first);
            }
        }
    }

    /// Computes 8 by 8 results. `c` has the registers of the even and the odd columns, which for f16 are the same.
    ///
    /// # Safety
    /// The CPU has `V`'s instructions, this adder has decoded all the chunks of `a` and `b`, and `d` has room for the
    /// registers of the results.
    #[inline(always)]
    pub unsafe fn add<V: Vector>(&self, a: &Planes, b: &Planes, c: [&Words; 2], d: *mut Words) -> Option<()> {
        // SAFETY: the caller guarantees the instructions, the planes and the room.
        unsafe {
            let a = std::slice::from_raw_parts(a.0.as_ptr().cast::<Plane>(), self.planes);
            let b = std::slice::from_raw_parts(b.0.as_ptr().cast::<Plane>(), self.planes);
            // The sign is set in a lane whose result cannot be trusted.
            let mut failed = V::splat(0);
            for part in 0..WARP / V::LANES {
                let first = part * V::LANES;
                let c = [V::load(c[0], first), V::load(c[1], first)];
                let [even, odd] = match self.family {
                    Family::Integers { saturates, .. } => integers(a, b, first, c, saturates),
                    _ => self.floats(a, b, first, if self.half_c { c[0].widen() } else { c }, &mut failed),
                };
                if self.half_d {
                    V::narrow([even, odd]).store(d, first);
                } else {
                    even.store(d, first);
                    odd.store(d.add(1), first);
                }
            }
            (!failed.intersects(SIGN)).then_some(())
        }
    }

    #[inline(always)]
    unsafe fn floats<V: Vector>(
        &self,
        a: &[Plane],
        b: &[Plane],
        first: usize,
        c: [V; 2],
        failed: &mut V,
    ) -> [V; 2] {
        // SAFETY: the caller guarantees the instructions, and the planes are a whole number of blocks of floats.
        unsafe {
            let (mut sums, mut start) = (if self.adds_last { [V::splat(0); 2] } else { c }, 0);
            while start < self.planes {
                let block = start..start + self.block;
                start = block.end;
                sums =
                    self.block(a.get_unchecked(block.clone()), b.get_unchecked(block), first, sums, failed);
            }
            if self.adds_last {
                for (sum, c) in sums.iter_mut().zip(c) {
                    *failed = failed.or(exceeds(c, f32::MAX));
                    *sum = sum.add_f32(c);
                }
            }
            // An f32 has over twice the bits of an f16, so a sum of two f16s may be rounded to both in turn.
            if self.half_d && (self.adds_last || !self.half) {
                sums = [round_to_half(sums[0], failed), round_to_half(sums[1], failed)];
            }
            sums
        }
    }

    /// Adds one block of products to the sums of the even and the odd columns.
    #[inline(always)]
    unsafe fn block<V: Vector>(
        &self,
        a: &[Plane],
        b: &[Plane],
        first: usize,
        mut sums: [V; 2],
        failed: &mut V,
    ) -> [V; 2] {
        // SAFETY: the caller guarantees the instructions, and that the planes have values.
        unsafe {
            let mut largest = [V::splat(0); 2];
            for (a, b) in a.iter().zip(b) {
                for word in 0..4 {
                    let a = V::load(&a.pairs, first).quad_lane(word);
                    for (parity, largest) in largest.iter_mut().enumerate() {
                        *largest = largest.max_16(a.add_16(columns(&b.pairs, word, parity)));
                    }
                }
            }
            let (mut scales, mut totals) = (sums, sums);
            for parity in 0..2 {
                scales[parity] = self.scale(largest[parity], sums[parity], failed);
                totals[parity] = sums[parity].mul_f32(scales[parity]).to_integer();
            }
            for (a, b) in a.iter().zip(b) {
                // Each term is under 2^27, so the eight of a plane fit an i32. A whole block may not.
                let mut terms = [V::splat(0); 2];
                add_terms(&mut terms, a, b, 0, first, scales);
                if !matches!(self.family, Family::Tf32) {
                    add_terms(&mut terms, a, b, 1, first, scales);
                }
                for (total, terms) in totals.iter_mut().zip(terms) {
                    *failed = failed.or(overflows(*total, terms));
                    *total = total.add(terms);
                }
            }
            for parity in 0..2 {
                let (truncated, inverse) = (totals[parity].to_f32(), V::splat(254 << 23).sub(scales[parity]));
                sums[parity] = if self.half {
                    // Rounding to odd first makes the second rounding that of the exact sum.
                    let sticky = truncated.to_integer().xor(totals[parity]).min_unsigned(V::splat(1));
                    round_to_half(truncated.or(sticky).mul_f32(inverse), failed)
                } else {
                    truncated.mul_f32(inverse).and(V::splat(self.mask))
                };
            }
            sums
        }
    }

    /// Returns the power of two that makes the last bit kept a unit. `largest` has the largest exponents of the low and
    /// of the high products.
    #[inline(always)]
    unsafe fn scale<V: Vector>(&self, largest: V, c: V, failed: &mut V) -> V {
        // SAFETY: the caller guarantees the instructions.
        unsafe {
            let products = largest.max_16(largest.shl(16)).sar(16).add(V::splat(self.product_bias));
            let magnitude = c.and(V::splat(!SIGN));
            let field = magnitude.sar(23).max(V::splat(self.least_field));
            let if_zero = magnitude.sub(V::splat(1)).and(V::splat(SIGN));
            let exponent = products.max(field.add(V::splat((BIAS - 127) as u32)).or(if_zero));
            let too_high = V::splat((EXPONENTS.end() + BIAS) as u32).sub(exponent);
            let too_low = exponent.sub(V::splat((EXPONENTS.start() + BIAS) as u32));
            *failed = failed.or(too_high.or(too_low).and(exponent.xor(V::splat(SIGN))));
            V::splat(127 + BIAS as u32 + self.fraction_bits).sub(exponent.max(V::splat(self.floor))).shl(23)
        }
    }
}

/// Returns the exponents of pairs of 16-bit floats as a [`Plane`] has them. It sets bit 15 of a half of `special` for a
/// magnitude of at least `least_special`.
#[inline(always)]
unsafe fn exponents<V: Vector>(pairs: V, fraction_bits: u32, least_special: u32, special: &mut V) -> V {
    // SAFETY: the caller guarantees the instructions.
    unsafe {
        let magnitudes = pairs.and(V::splat(both(0x7fff)));
        *special = special.or(magnitudes.add_16(V::splat(both(0x8000 - least_special))));
        let nonzero = magnitudes.min_16(V::splat(both(1)));
        magnitudes.sar_16(fraction_bits).max_16(nonzero).or(nonzero.shl_16(NONZERO_BIT))
    }
}

/// Moves the fields of each word's low or high pair of bytes to where f16s have them. It also returns the least of those
/// magnitudes that is not finite.
#[inline(always)]
unsafe fn to_halves<V: Vector>(format: &Format, words: V, pair: usize) -> (V, u32) {
    const LOW_PAIRS: [u32; 4] = [0x0101_0000, 0x0505_0404, 0x0909_0808, 0x0d0d_0c0c];
    let (width, shift) = (format.exponent_bits + format.fraction_bits, 10 - format.fraction_bits);
    // SAFETY: the caller guarantees the instructions.
    unsafe {
        let codes = words.shuffle_bytes(V::splat_quad(&LOW_PAIRS).add(V::splat(0x0202_0202 * pair as u32)));
        let at_top = codes.shl_16(15 - width - format.padding);
        let mask = 0x8000 | ((1 << width) - 1) << shift;
        (at_top.sar_16(5 - format.exponent_bits).and(V::splat(both(mask))), format.special << shift)
    }
}

/// Gives each lane one word of the column of B that it has the even or the odd result of.
#[inline(always)]
unsafe fn columns<V: Vector>(b: &Words, word: usize, parity: usize) -> V {
    // SAFETY: the caller guarantees the instructions.
    unsafe { V::splat_quad(&b.as_chunks().0[2 * word + parity]) }
}

/// Adds the truncated products of the low or the high values of two planes.
#[inline(always)]
unsafe fn add_terms<V: Vector>(
    terms: &mut [V; 2],
    a: &Plane,
    b: &Plane,
    half: usize,
    first: usize,
    scales: [V; 2],
) {
    // SAFETY: the caller guarantees the instructions, and that the planes have values.
    unsafe {
        let (a, b) = (V::load(a.values[half].assume_init_ref(), first), b.values[half].assume_init_ref());
        for word in 0..4 {
            for parity in 0..2 {
                let product = a.quad_lane(word).mul_f32(columns(b, word, parity));
                terms[parity] = terms[parity].add(product.mul_f32(scales[parity]).to_integer());
            }
        }
    }
}

#[inline(always)]
unsafe fn integers<V: Vector>(a: &[Plane], b: &[Plane], first: usize, c: [V; 2], saturates: bool) -> [V; 2] {
    // SAFETY: the caller guarantees the instructions.
    unsafe {
        let mut sums = [V::splat(0); 2];
        for (a, b) in a.iter().zip(b) {
            for word in 0..4 {
                let a = V::load(&a.pairs, first).quad_lane(word);
                for (parity, sum) in sums.iter_mut().enumerate() {
                    *sum = sum.add(a.dot_16(columns(&b.pairs, word, parity)));
                }
            }
        }
        for (sum, c) in sums.iter_mut().zip(c) {
            let (wrapped, limit) = (c.add(*sum), c.sar(31).xor(V::splat(!SIGN)));
            *sum = if saturates {
                wrapped.xor(wrapped.xor(limit).and(overflows(c, *sum).sar(31)))
            } else {
                wrapped
            };
        }
        sums
    }
}

/// Sets the sign of each lane whose sum does not fit an i32.
#[inline(always)]
unsafe fn overflows<V: Vector>(x: V, y: V) -> V {
    // SAFETY: the caller guarantees the instructions.
    unsafe { x.add(y).xor(x).and(x.add(y).xor(y)) }
}

/// Sets the sign of each lane whose f32 is a NaN, or over the limit in magnitude.
#[inline(always)]
unsafe fn exceeds<V: Vector>(x: V, limit: f32) -> V {
    // SAFETY: the caller guarantees the instructions.
    unsafe { V::splat(limit.to_bits()).sub(x.and(V::splat(!SIGN))) }
}

/// Rounds f32s to the nearest f16s as [`super::element::round_to_half`] does, but fails near an overflow.
#[inline(always)]
unsafe fn round_to_half<V: Vector>(x: V, failed: &mut V) -> V {
    // SAFETY: the caller guarantees the instructions.
    unsafe {
        *failed = failed.or(exceeds(x, 65504.0));
        let binade = x.and(V::splat(0xff << 23)).max(V::splat((127 - 14) << 23));
        let magic = binade.add(V::splat(13 << 23 | 1 << 22));
        x.add_f32(magic).sub_f32(magic)
    }
}
