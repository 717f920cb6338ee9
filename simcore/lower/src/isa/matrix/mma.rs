//! Lowers `mma`, dense, sparse and block-scaled (manual, 9.7.14.5.14 and 9.7.14.6.3).

use ir::matrix::{Accumulator, Element, Major, Product, Quads, Scaling, Source, Unit};
use ir::{Cost, Op, Reg, Rounding};

use super::{
    ACCUMULATORS, ELEMENTS, Shape, allow, emit, fragment, is_fp8, selector, take_layout, take_operation,
};
use crate::{Decoder, Result, Values};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    F8f6f4,
    Mxf8f6f4,
    Mxf4,
    Mxf4nvf4,
}

pub fn lower(d: &mut Decoder) -> Result<Cost> {
    let (shape, k_major) = (Shape::take(d)?, [take_layout(d)?, !take_layout(d)?]);
    if d.has("f64") {
        allow(d, k_major == [true; 2])?;
        return doubles(d, shape);
    }
    let result = d.required(ACCUMULATORS)?;
    let mut elements = [d.required(ELEMENTS)?, d.required(ELEMENTS)?];
    let addend = d.required(ACCUMULATORS)?;
    let operation = take_operation(d, elements, [addend, result])?;
    if shape == Shape::M8N8K4 && elements[0] == Element::F16 {
        allow(d, addend == result || result == Accumulator::F32)?;
        let quads =
            Quads { majors: k_major.map(|is| if is { Major::K } else { Major::Mn }), c: addend, d: result };
        let counts = quads.registers();
        d.arity(4)?;
        let sources = fragments(d, counts, 32)?.concat();
        return emit(d, Op::QuadProduct { quads }, &sources);
    }

    let sparse = d.choice(&[("sp", ()), ("sp::ordered_metadata", ())]).is_some();
    let kind = d.choice(&[
        ("kind::f8f6f4", Kind::F8f6f4),
        ("kind::mxf8f6f4", Kind::Mxf8f6f4),
        ("kind::mxf4", Kind::Mxf4),
        ("kind::mxf4nvf4", Kind::Mxf4nvf4),
    ]);
    let is_float = operation.is_float();
    let is_narrow = is_float && elements[0].bits() == 8;
    allow(d, if kind.is_some() { is_narrow } else { !is_narrow || elements.into_iter().all(is_fp8) })?;
    if matches!(kind, Some(Kind::Mxf4 | Kind::Mxf4nvf4)) {
        allow(d, elements == [Element::PaddedE2m1; 2])?;
        elements = [Element::E2m1; 2];
    }
    let tiling = shape.tiling(elements[0].bits(), sparse);
    let listed = match (shape.m, shape.n, tiling.chunks) {
        (8, 8, 1) => !is_float && !sparse,
        // The manual does not list this shape with `kind::f8f6f4`, but ptxas accepts it for fp8.
        (16, 8, 1) if is_narrow => {
            !sparse && matches!(kind, None | Some(Kind::F8f6f4)) && elements.into_iter().all(is_fp8)
        }
        (16, 8, 1 | 2) => true,
        _ => false,
    };
    allow(d, listed && addend == result && k_major == [true; 2] && !(sparse && elements[0] == Element::B1))?;
    let scaling = take_scaling(d, kind)?;
    allow(d, scaling.is_none() || [addend, result] == [Accumulator::F32; 2])?;

    let first_scale = if sparse { 6 } else { 4 };
    d.arity(first_scale + if scaling.is_some() { 4 } else { 0 })?;
    let product = Product {
        unit: Unit::Mma,
        operation,
        tiling,
        elements,
        sources: [Source::Registers; 2],
        c: addend,
        d: result,
        selector: sparse.then(|| selector(d, 5, elements[0], tiling)).transpose()?,
        scaling,
    };
    let mut sources = fragments(d, product.registers(), 32)?.concat();
    if sparse {
        sources.push(d.source(4, 32)?);
    }
    for index in (first_scale..d.operand_count()).step_by(2) {
        sources.push(d.source(index, 32)?);
        sources.extend(fragment(d, index + 1, 2, 16)?);
    }
    emit(d, Op::Product { product }, &sources)
}

/// Reads A, B and C.
pub fn fragments(d: &mut Decoder, [a, b, c, _]: [usize; 4], bits: u32) -> Result<[Vec<Reg>; 3]> {
    Ok([fragment(d, 1, a, bits)?, fragment(d, 2, b, bits)?, fragment(d, 3, c, bits)?].map(Values::into_vec))
}

fn take_scaling(d: &mut Decoder, kind: Option<Kind>) -> Result<Option<Scaling>> {
    use Element::{Ue4m3, Ue8m0};
    let Some(kind) = kind.filter(|&kind| kind != Kind::F8f6f4) else { return Ok(None) };
    d.required_flag("block_scale")?;
    let element = d.required(&[("ue8m0", Ue8m0), ("ue4m3", Ue4m3)])?;
    let factors = d.choice(&[("scale_vec::1X", 1), ("scale_vec::2X", 2), ("scale_vec::4X", 4)]);
    let factors = match (kind, element, factors) {
        (Kind::Mxf8f6f4, Ue8m0, None | Some(1)) => 1,
        (Kind::Mxf4, Ue8m0, None | Some(2)) | (Kind::Mxf4nvf4, Ue8m0, Some(2)) => 2,
        (Kind::Mxf4nvf4, _, Some(4)) => 4,
        _ => return Err(d.unsupported()),
    };
    Ok(Some(Scaling { element, factors }))
}

/// Lowers a product of f64s, as one step for each 8 rows and 4 of K.
pub fn doubles(d: &mut Decoder, shape: Shape) -> Result<Cost> {
    (0..4).try_for_each(|_| d.required_flag("f64"))?;
    allow(d, matches!((shape.m, shape.n, shape.k), (8, 8, 4) | (16, 8, 4 | 8 | 16)))?;
    d.arity(4)?;
    let (rounding, halves) = (d.take(Rounding::parse).unwrap_or(Rounding::Nearest), shape.m / 8);
    let [a, b, mut sums] = fragments(d, [halves * shape.k / 4, shape.k / 4, 2 * halves, 0], 64)?;
    let step = Op::DoubleProduct { rounding };
    for (index, &a) in a.iter().enumerate() {
        let pair = &mut sums[index % halves * 2..][..2];
        let sources = [a, b[index / halves], pair[0], pair[1]];
        pair.copy_from_slice(&d.effect(step, &sources));
    }
    d.write_vector(d.operand(0)?, sums.len() as u32, 64, false, &sums)?;
    Ok(Cost { flops: step.cost().flops * a.len() as u32, ..step.cost() })
}
