//! Compares [`VectorAdder`] with [`Adder`] on random tiles, and checks that it fails only for unusual ones.

use std::array::from_fn;

use ir::Words;
use ir::matrix::{Accumulator, Element, Operation, Product, Source, Tiling, Unit};

use super::element::format;
use super::vector::{Avx2, Avx512, Vector};
use super::{Adder, Lines, Planes, VectorAdder, narrow, widen};

const ROUNDS: usize = 200;

/// Marsaglia's xorshift generator.
struct Random(u64);

impl Random {
    fn below(&mut self, end: u32) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 32) as u32 % end
    }

    /// Returns a source of floats with these fields. Unless they are ordinary, their exponents lie around any one, and
    /// any share of them is zero.
    fn floats(
        &mut self,
        exponent_bits: u32,
        fraction_bits: u32,
        ordinary: bool,
    ) -> impl FnMut() -> u32 + use<> {
        let fields = 1 << exponent_bits;
        let (largest, range, zeros) = match ordinary {
            true => (fields / 2, 8, 2),
            false => (self.below(fields), 1 << self.below(6), self.below(17)),
        };
        let mut random = Random(self.0.rotate_left(17).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        self.below(1);
        move || {
            let magnitude = largest.saturating_sub(random.below(range)) << fraction_bits
                | random.below(1 << fraction_bits);
            random.below(2) << (exponent_bits + fraction_bits)
                | if random.below(16) < zeros { 0 } else { magnitude }
        }
    }

    fn tiles(&mut self, element: Element, ordinary: bool) -> [Words; 2] {
        let format = format(element).expect("it is a float");
        let mut next = self.floats(format.exponent_bits, format.fraction_bits, ordinary);
        let mut word =
            || (0..element.per_word()).map(|at| next() << format.padding << (at * element.bits())).sum();
        from_fn(|_| from_fn(|_| word()))
    }
}

type Inputs = [[Words; 2]; 3];

fn general(architecture: u32, product: &Product, inputs: &Inputs) -> [Words; 2] {
    let (element, per_word) = (product.elements[0], product.elements[0].per_word());
    let k = 8 * per_word;
    let [a, b] = [0, 1].map(|side| {
        Lines::of(product.elements[side], k, |k, row| {
            inputs[side][k / per_word / 4][4 * row + k / per_word % 4] >> (k % per_word * element.bits())
        })
    });
    let mut sums = from_fn(|at| match product.c {
        Accumulator::F16 => widen(inputs[2][0][at / 2] >> (at % 2 * 16)),
        _ => inputs[2][at % 2][at / 2],
    });
    let adder = Adder::new(architecture, product.unit, element, product.c.with(product.d), k, false);
    // SAFETY: the strips are of the adder's floats.
    unsafe { adder.add(false, a.strip(0, k), b.strip(0, k), &mut sums) };
    match product.d {
        Accumulator::F16 => {
            [from_fn(|lane| narrow(sums[2 * lane]) | narrow(sums[2 * lane + 1]) << 16), [0; 32]]
        }
        _ => from_fn(|parity| from_fn(|lane| sums[2 * lane + parity])),
    }
}

/// # Safety
/// The CPU has `V`'s instructions.
unsafe fn with_vectors<V: Vector>(adder: &VectorAdder, inputs: &Inputs) -> Option<[Words; 2]> {
    let (mut planes, mut results) = ([Planes::UNINIT; 2], [[0; 32]; 2]);
    // SAFETY: the caller guarantees the instructions, both chunks are decoded, and there is room for two registers.
    unsafe {
        for (side, chunk) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            adder.decode::<V>(side, chunk, &inputs[side][chunk], &mut planes[side])?;
        }
        adder.add::<V>(&planes[0], &planes[1], inputs[2].each_ref(), results.as_mut_ptr())?;
    }
    Some(results)
}

fn compare(architecture: u32, product: &Product, random: &mut Random) {
    use std::arch::is_x86_feature_detected as has;

    let adder = VectorAdder::new(architecture, product).expect("the product has vector code");
    for round in 0..ROUNDS {
        let ordinary = round % 8 == 0;
        let c = if product.c == Accumulator::F16 {
            [random.tiles(Element::F16, ordinary)[0]; 2]
        } else {
            let mut next = random.floats(8, 23, ordinary);
            from_fn(|_| from_fn(|_| next()))
        };
        let inputs =
            [random.tiles(product.elements[0], ordinary), random.tiles(product.elements[1], ordinary), c];
        // SAFETY: each width runs only on a CPU that has it.
        let results = unsafe {
            [
                (has!("avx2") && has!("f16c")).then(|| with_vectors::<Avx2>(&adder, &inputs)),
                has!("avx512bw").then(|| with_vectors::<Avx512>(&adder, &inputs)),
            ]
        };
        let expected = general(architecture, product, &inputs);
        for result in results.into_iter().flatten().filter(|result| ordinary || result.is_some()) {
            assert_eq!(result, Some(expected), "{product:?} on {architecture}, with {inputs:x?}");
        }
    }
}

#[test]
fn vector_sums_equal_general_ones() {
    use Accumulator::{F16, F32};
    use Element as E;

    let mut random = Random(1);
    for (architecture, unit) in
        [(89, Unit::Mma), (90, Unit::Mma), (90, Unit::Wmma), (90, Unit::Wgmma), (120, Unit::Mma)]
    {
        for elements in [
            [E::F16; 2],
            [E::Bf16; 2],
            [E::Tf32; 2],
            [E::E4m3, E::E5m2],
            [E::E3m2, E::PaddedE2m1],
            [E::E2m3, E::E4m3],
        ] {
            for (c, d) in [(F32, F32), (F16, F16), (F16, F32), (F32, F16)] {
                let (tiling, sources) = (Tiling { m: 1, n: 1, chunks: 2 }, [Source::Registers; 2]);
                let operation = Operation::Float;
                let product = Product {
                    unit,
                    operation,
                    tiling,
                    elements,
                    sources,
                    c,
                    d,
                    selector: None,
                    scaling: None,
                };
                compare(architecture, &product, &mut random);
            }
        }
    }
}
