//! `wgmma` in every type, dense and sparse, with each source of A and each layout in shared memory.

use crate::kernel::{Kernel, Suite, put};
use crate::layout::{Sparsity, a_fragment, accumulator_fragment, matrix};
use crate::number::*;

/// How A or B lies in shared memory.
#[derive(Clone, Copy)]
struct Placement {
    /// The width of the swizzle in bytes, where 16 is no swizzle.
    swizzle: usize,
    transposed: bool,
}

#[derive(Clone, Copy)]
struct Form {
    arithmetic: Arithmetic,
    sparse: bool,
    n: usize,
    /// How A lies in shared memory, or `None` if it is in registers.
    a: Option<Placement>,
    b: Placement,
}

const SWIZZLES: [usize; 4] = [16, 32, 64, 128];

pub fn add(suite: &mut Suite) {
    if suite.architecture != 90 {
        return;
    }
    let arithmetic = |types, d, modifier| Arithmetic { opcode: "wgmma", types, c: d, d, modifier };
    let mut all = vec![arithmetic([B1; 2], S32, ".and.popc")];
    all.extend([(F16, F16), (F16, F32), (BF16, F32), (TF32, F32)].map(|(ty, d)| arithmetic([ty; 2], d, "")));
    all.extend(pairs(&FP8).into_iter().flat_map(|types| [F16, F32].map(|d| arithmetic(types, d, ""))));
    all.extend(
        pairs(&INT8)
            .into_iter()
            .flat_map(|types| ["", ".satfinite"].map(|modifier| arithmetic(types, S32, modifier))),
    );
    let mut forms = Vec::new();
    let plain = |turn: usize| Placement { swizzle: SWIZZLES[turn % 4], transposed: false };
    for (index, &arithmetic) in all.iter().enumerate() {
        for sparse in [false, true].into_iter().filter(|&sparse| !sparse || arithmetic.types[0] != B1) {
            for a in [None, Some(plain(index))] {
                forms.push(Form {
                    arithmetic,
                    sparse,
                    n: 8 + index % 3 * 8,
                    a,
                    b: plain(index / 2 + forms.len()),
                });
            }
        }
    }
    let arithmetic = all[2];
    for (turn, sparse) in (0..4).flat_map(|turn| [(turn, false), (turn, true)]) {
        let transposed = |turn| Placement { transposed: true, ..plain(turn) };
        // Wide enough for a second row of the largest pattern.
        forms.push(Form { arithmetic, sparse, n: 80, a: Some(plain(turn)), b: transposed(turn) });
        forms.push(Form { arithmetic, sparse, n: 8, a: Some(transposed(turn)), b: plain(turn) });
        forms.push(Form { arithmetic, sparse, n: 16, a: None, b: transposed(turn) });
    }
    forms.push(Form { arithmetic, sparse: false, n: 256, a: Some(plain(3)), b: plain(3) });
    for (turn, mut form) in forms.into_iter().enumerate() {
        // The 64 bytes of K that a sparse B has do not fit a row of that pattern.
        if form.sparse && form.b.swizzle == 32 && !form.b.transposed {
            form.b.swizzle = 64;
        }
        suite.add(90, 128, |kernel, random, gpu| build(kernel, random, gpu, form, turn));
    }
}

/// Adds a matrix to shared memory in its canonical layout (manual, 9.7.15.5.1.2.1.3), and sets `%name` to its descriptor.
fn place(
    kernel: &mut Kernel,
    random: &mut Random,
    name: &str,
    bits: usize,
    lines: &Matrix,
    placement: Placement,
    turn: usize,
) {
    let (Placement { swizzle, transposed }, k) = (placement, lines[0].len());
    let (t, w) = (128 / bits, swizzle / 16);
    // In bytes, with gaps so that neither can stand for the other.
    let (leading, stride) = match (w, transposed) {
        (1, _) => (144, 144 * k / t),
        (_, false) => (16, 8 * swizzle),
        (_, true) => (8 * swizzle * (k / 8 + 1), 8 * swizzle),
    };
    // Some patterns start off their boundary, and some operands start further along their pattern's rows.
    let base = if w > 1 && turn % 3 == 1 { 1 + turn % 7 } else { 0 };
    let advance = if transposed { 0 } else { turn * k * bits / 8 % swizzle };
    let pattern = kernel.memory.len().next_multiple_of(1024) + 128 * base;
    for (mn, elements) in lines.iter().enumerate() {
        for (k, &element) in elements.iter().enumerate() {
            let (elements, bytes) = match (w, transposed) {
                (1, false) => (mn % 8 * t + k % t, mn / 8 * stride + k / t * leading),
                (_, false) => (mn % 8 * w * t + k, mn / 8 * stride),
                (1, true) => (mn % t + k % 8 * t, mn / t * stride + k / 8 * leading),
                (_, true) => (mn % (t * w) + k % 8 * w * t, mn / (t * w) * leading + k / 8 * stride),
            };
            let plain = elements * bits + 8 * (bytes + advance);
            let position = 8 * pattern + (plain ^ (plain >> 10 & (w - 1)) << 7);
            if position / 8 >= kernel.memory.len() {
                let more = (position / 8 + 1).next_multiple_of(16) - kernel.memory.len();
                kernel.memory.extend(random.bytes(more));
            }
            put(&mut kernel.memory, position, bits, element);
        }
    }
    let mode = [0, 3, 2, 1][w.ilog2() as usize];
    let descriptor =
        (pattern + advance) >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | base << 49 | mode << 62;
    kernel.body += &format!(
        ".reg .b64 %{name}; bfe.u32 %word, %shared, 4, 14; cvt.u64.u32 %{name}, %word; add.u64 %{name}, %{name}, {descriptor:#x};\n"
    );
}

/// `turn` picks the signs, the selector, and whether to add D.
fn build(kernel: &mut Kernel, random: &mut Random, gpu: u32, form: Form, turn: usize) {
    let Form { arithmetic, sparse, n, .. } = form;
    let Arithmetic { types: [a_type, b_type], d: accumulator, modifier, .. } = arithmetic;
    let (bits, mut extras) = (a_type.bits, String::new());
    let (stored, k) = (256 / bits, (256 / bits) << usize::from(sparse));
    let mut sparsity = Sparsity::dense(64, k);
    if sparse {
        let selector = turn % Sparsity::selectors(bits, k);
        sparsity = Sparsity::new(kernel, random, bits, k, selector, true);
        extras += &format!(", {}, {selector}", kernel.source(32, sparsity.metadata.clone()));
    }
    let (adds, text) = [(true, "1"), (true, "%more"), (false, "0"), (true, "1"), (false, "%more")][turn % 5];
    extras += &format!(", {text}");
    let signs = if accumulator == S32 { [1, 1] } else { [[1, 1], [-1, 1], [1, -1], [-1, -1]][turn / 3 % 4] };
    if accumulator != S32 {
        extras += &format!(", {}, {}", signs[0], signs[1]);
    }
    for placement in form.a.into_iter().chain([form.b]).filter(|_| bits == 16) {
        extras += &format!(", {}", u8::from(placement.transposed));
    }

    let (a, b, c) = (
        random.factors(a_type, 64, stored),
        random.factors(b_type, n, k),
        random.accumulators(accumulator, 64, n),
    );
    let d = matrix(64, n, |row, column| {
        let products =
            a[row].iter().zip(&sparsity.columns[row]).map(|(&a, &k)| arithmetic.product(a, b[column][k]));
        let products: Vec<_> =
            products.map(|product| product.times(Term::whole(signs[0] * signs[1]))).collect();
        arithmetic.sum(gpu, &products, if adds { c[row][column] } else { 0 })
    });
    place(kernel, random, "b", bits, &b, form.b, turn);
    let a = match form.a {
        Some(placement) => {
            place(kernel, random, "a", bits, &a, placement, turn / 2);
            "%a".into()
        }
        None => format!("{{{}}}", kernel.source(bits, a_fragment(kernel, bits, &a))),
    };
    let [c, d] = [c, d].map(|rows| accumulator_fragment(kernel, accumulator.bits, &rows));
    let (d, types) = (kernel.updated(32, c, d), [accumulator, a_type, b_type].map(|ty| ty.name).join("."));
    let (sparse, threads) = (if sparse { ".sp" } else { "" }, if adds { 128 } else { 0 });
    kernel.body += &format!(
        "setp.lt.u32 %more, %thread, {threads}; fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;
        wgmma.mma_async{sparse}.sync.aligned.m64n{n}k{k}.{types}{modifier} {{{d}}}, {a}, %b{extras};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
    );
}
