//! Every spelling of `mma`.

use crate::kernel::{Kernel, Suite};
use crate::layout::{Sparsity, a_fragment, accumulator_fragment, b_fragment, matrix};
use crate::number::*;

#[derive(Clone, Copy)]
struct Form {
    /// The modifier for sparsity, which is empty if A is dense.
    sparse: &'static str,
    m: usize,
    k: usize,
    kind: &'static str,
    /// The type of the scale factors, and how many a row has.
    scaling: Option<(&'static str, usize)>,
    arithmetic: Arithmetic,
}

fn form(m: usize, k: usize, types: [Type; 2], accumulator: Type) -> Form {
    let arithmetic = Arithmetic { opcode: "mma", types, c: accumulator, d: accumulator, modifier: "" };
    Form { sparse: "", m, k, kind: "", scaling: None, arithmetic }
}

impl Form {
    fn with(self, modifier: &'static str) -> Self {
        Self { arithmetic: Arithmetic { modifier, ..self.arithmetic }, ..self }
    }
}

pub fn add(suite: &mut Suite) {
    // The oldest GPU with the dense form, and with the sparse one of twice its K.
    let mut forms: Vec<(u32, Option<u32>, Form)> = Vec::new();
    for (ty, accumulator) in [(F16, F16), (F16, F32), (BF16, F32), (TF32, F32)] {
        forms.push((
            if ty == F16 { 75 } else { 80 },
            Some(80),
            form(16, 128 / ty.bits, [ty; 2], accumulator),
        ));
        forms.push((80, Some(80), form(16, 256 / ty.bits, [ty; 2], accumulator)));
    }
    for (types, modifier) in [pairs(&INT8), pairs(&INT4)]
        .concat()
        .into_iter()
        .flat_map(|types| [(types, ""), (types, ".satfinite")])
    {
        let k = 128 / types[0].bits;
        forms.push((75, None, form(8, k, types, S32).with(modifier)));
        forms.extend([k, 2 * k].map(|k| (80, Some(80), form(16, k, types, S32).with(modifier))));
    }
    for (m, k) in [(8, 128), (16, 128), (16, 256)] {
        forms.extend(
            [".xor.popc", ".and.popc"].map(|modifier| (80, None, form(m, k, [B1; 2], S32).with(modifier))),
        );
    }
    for (oldest, m, k) in [(80, 8, 4), (90, 16, 4), (90, 16, 8), (90, 16, 16)] {
        forms.extend(
            ["", ".rn", ".rz", ".rm", ".rp"].map(|mode| (oldest, None, form(m, k, [F64; 2], F64).with(mode))),
        );
    }
    for accumulator in [F16, F32] {
        for types in pairs(&FP8) {
            forms.push((90, None, form(16, 16, types, accumulator)));
            forms.push((90, (accumulator == F32).then_some(90), form(16, 32, types, accumulator)));
        }
        for types in pairs(&F8F6F4) {
            forms.push((120, Some(120), Form { kind: ".kind::f8f6f4", ..form(16, 32, types, accumulator) }));
        }
    }
    forms.push((120, None, Form { kind: ".kind::f8f6f4", ..form(16, 16, FP8, F32) }));
    let mut scaled = |kind, types: [Type; 2], scaling| {
        forms.push((
            120,
            Some(120),
            Form { kind, scaling: Some(scaling), ..form(16, 256 / types[0].bits, types, F32) },
        ));
    };
    for types in pairs(&F8F6F4) {
        scaled(".kind::mxf8f6f4.block_scale.scale_vec::1X", types, (".ue8m0", 1));
    }
    scaled(".kind::mxf8f6f4.block_scale", FP8, (".ue8m0", 1));
    scaled(".kind::mxf4.block_scale", [FP4; 2], (".ue8m0", 2));
    scaled(".kind::mxf4.block_scale.scale_vec::2X", [FP4; 2], (".ue8m0", 2));
    scaled(".kind::mxf4nvf4.block_scale.scale_vec::2X", [FP4; 2], (".ue8m0", 2));
    scaled(".kind::mxf4nvf4.block_scale.scale_vec::4X", [FP4; 2], (".ue8m0", 4));
    scaled(".kind::mxf4nvf4.block_scale.scale_vec::4X", [FP4; 2], (".ue4m3", 4));

    for (turn, (dense, sparse, form)) in forms.into_iter().enumerate() {
        suite.add(dense, 32, |kernel, random, gpu| build(kernel, random, gpu, form, turn));
        let variants =
            [".sp::ordered_metadata", ".sp"].into_iter().take(if form.kind.is_empty() { 2 } else { 1 });
        for (oldest, (index, sparse)) in sparse.into_iter().cycle().zip(variants.enumerate()) {
            let form = Form { sparse, k: 2 * form.k, ..form };
            suite.add(oldest, 32, |kernel, random, gpu| build(kernel, random, gpu, form, turn + index));
        }
    }
    for layouts in [["row", "col"], ["row", "row"], ["col", "col"], ["col", "row"]] {
        for (c, d) in [(F16, F16), (F16, F32), (F32, F32)] {
            let arithmetic = Arithmetic { opcode: "mma", types: [F16; 2], c, d, modifier: "" };
            suite.add(75, 32, |kernel, random, gpu| quad_pairs(kernel, random, gpu, layouts, arithmetic));
        }
    }
}

/// The scale factors of A's rows or B's columns, and the operands that hold them (manual, 9.7.14.3).
fn scales(
    kernel: &mut Kernel,
    random: &mut Random,
    lines: usize,
    (ty, count): (&str, usize),
    turn: usize,
) -> (Vec<Vec<Term>>, String) {
    let data = kernel.pack(4, 8, |_, _| match (random.data, ty) {
        (Data::Edges, ".ue8m0") if random.bits(4) == 0 => 0xff,
        (_, ".ue4m3") => random.bits(7),
        (Data::Wide, _) => random.bits(8),
        (Data::Tiny, _) => 56 + random.bits(4),
        _ => 120 + random.bits(4),
    });
    let (byte, thread) = (turn * count % 4, turn / 3 % (32 / lines));
    let factor = |line: usize, index: usize| {
        let member = if lines == 16 { 2 * thread + line / 8 } else { thread };
        match data[0][line % 8 * 4 + member] >> (8 * (byte + index)) & 0xff {
            code if ty == ".ue4m3" => Term::of(E4M3, code),
            0xff => Term { special: f64::NAN, ..Term::whole(1) },
            code => Term { lowest: code as i32 - 127, exponent: code as i32 - 127, ..Term::whole(1) },
        }
    };
    let factors = (0..lines).map(|line| (0..count).map(|index| factor(line, index)).collect()).collect();
    (factors, format!(", {}, {{{byte}, {thread}}}", kernel.source(32, data)))
}

/// Writes the kernel of one form. `turn` picks the selectors.
fn build(kernel: &mut Kernel, random: &mut Random, gpu: u32, form: Form, turn: usize) {
    let Form { sparse, m, k, kind, scaling, arithmetic } = form;
    let Arithmetic { types: [a_type, b_type], c: accumulator, modifier, .. } = arithmetic;
    let (bits, mut extras) = (a_type.bits, String::new());
    let mut sparsity = Sparsity::dense(m, k);
    if !sparse.is_empty() {
        let selector = turn % Sparsity::selectors(bits, k);
        sparsity = Sparsity::new(kernel, random, bits, k, selector, sparse != ".sp");
        extras += &format!(", {}, {selector}", kernel.source(32, sparsity.metadata.clone()));
    }
    let (a, b) = (random.factors(a_type, m, sparsity.columns[0].len()), random.factors(b_type, 8, k));
    let c = random.accumulators(accumulator, m, 8);
    let factors = scaling.map(|scaling| {
        [16, 8].map(|lines| {
            let (factors, operands) = scales(kernel, random, lines, scaling, turn + lines / 16);
            extras += &operands;
            factors
        })
    });
    let d = matrix(m, 8, |row, column| {
        let columns = &sparsity.columns[row];
        let products: Vec<_> =
            a[row].iter().zip(columns).map(|(&a, &k)| arithmetic.product(a, b[column][k])).collect();
        let Some([of_a, of_b]) = &factors else { return arithmetic.sum(gpu, &products, c[row][column]) };
        let factor = |index: usize| {
            let part = columns[index] * of_a[row].len() / k;
            of_a[row][part].times(of_b[column][part])
        };
        if bits == 8 {
            let products: Vec<_> = products.iter().map(|product| product.times(factor(0))).collect();
            return arithmetic.sum(gpu, &products, c[row][column]);
        }
        let groups = products.chunks(16).enumerate().map(|(index, group)| {
            let (factor, quarters) =
                (factor(16 * index), group.iter().map(|product| product.in_units(-2)).sum());
            (factor, factor.times(Term { lowest: -2, ..Term::whole(quarters) }))
        });
        // A group's factors count for the alignment even if its sum is zero.
        let floor = groups
            .clone()
            .filter(|(factor, _)| factor.significand != 0)
            .fold(-143, |top, (factor, _)| top.max(factor.exponent));
        fuse(groups.map(|(_, sum)| sum).chain([Term::of(F32, c[row][column])]), 35, floor)
            .encode(F32, 23, false)
    });
    let [a, b] = [a_fragment(kernel, bits, &a), b_fragment(kernel, bits, &b)]
        .map(|values| kernel.source(bits, values));
    let [c, d] = [c, d].map(|rows| accumulator_fragment(kernel, accumulator.bits, &rows));
    let (c, d) = (kernel.source(accumulator.bits, c), kernel.result(accumulator.bits, d));
    let types = [accumulator, a_type, b_type, accumulator].map(|ty| ty.name).join(".");
    let scale_type = scaling.map_or("", |(ty, _)| ty);
    kernel.body = format!(
        "mma{sparse}.sync.aligned.m{m}n8k{k}.row.col{kind}.{types}{scale_type}{modifier} {{{d}}}, {{{a}}}, {{{b}}}, {{{c}}}{extras};"
    );
}

/// `m8n8k4` of f16 (manual, 9.7.14.5.1). The four products' matrices are stacked.
fn quad_pairs(
    kernel: &mut Kernel,
    random: &mut Random,
    gpu: u32,
    layouts: [&str; 2],
    arithmetic: Arithmetic,
) {
    let (a, b, c) =
        (random.factors(F16, 32, 4), random.factors(F16, 32, 4), random.accumulators(arithmetic.c, 32, 8));
    let d =
        matrix(32, 8, |row, column| arithmetic.dot(gpu, &a[row], &b[row / 8 * 8 + column], c[row][column]));
    let first = |lane: usize| lane % 16 / 4 * 8 + if lane < 16 { 0 } else { 4 };
    let [a, b] = [(a, layouts[0] == "row"), (b, layouts[1] == "col")].map(|(lines, whole_line)| {
        let values = kernel.pack(4, 16, |lane, i| {
            if whole_line { lines[first(lane) + lane % 4][i] } else { lines[first(lane) + i][lane % 4] }
        });
        kernel.source(16, values)
    });
    let [c, d] = [(c, arithmetic.c), (d, arithmetic.d)].map(|(rows, ty)| {
        kernel.pack(8, ty.bits, |lane, i| match ty {
            F16 => rows[first(lane) + lane % 4][i],
            _ => rows[first(lane) + (lane & 1) + (i & 2)][(i & 4) + (lane & 2) + (i & 1)],
        })
    });
    let (c, d, layouts) = (kernel.source(32, c), kernel.result(32, d), layouts.join("."));
    let types = format!("{}.f16.f16.{}", arithmetic.d.name, arithmetic.c.name);
    kernel.body = format!("mma.sync.aligned.m8n8k4.{layouts}.{types} {{{d}}}, {{{a}}}, {{{b}}}, {{{c}}};");
}
