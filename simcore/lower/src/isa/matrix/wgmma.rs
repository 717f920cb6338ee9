//! Lowers `wgmma` (manual, 9.7.15). Each warp computes its 16 rows at once, since ptxas adds a wait wherever a result
//! is used. Nothing protects the operands in shared memory, so the wait reads those again.

use ir::matrix::{Element, Operation, Product, Source, Tiling, Unit};
use ir::{Cost, Groups, Op};
use ptx::ast::Operand;

use super::{ACCUMULATORS, ELEMENTS, Shape, allow, emit, fragment, is_fp8, selector, take_operation};
use crate::isa::copy::commit_or_wait;
use crate::{Decoder, Result, Values};

pub fn lower(d: &mut Decoder) -> Result<Cost> {
    if d.flag("fence") {
        return d.arity(0).map(|()| Cost::OTHER);
    } else if d.has("commit_group") || d.has("wait_group") {
        let waits = d.has("wait_group");
        commit_or_wait(d, Groups::Products)?;
        // Programs assume that one warp's end of a product is everyone's.
        if waits {
            d.meet_warpgroup();
        }
        return Ok(Cost::OTHER);
    }
    d.required_flag("mma_async")?;
    let (sparse, shape, accumulator) = (d.flag("sp"), Shape::take(d)?, d.required(ACCUMULATORS)?);
    let elements = [d.required(ELEMENTS)?, d.required(ELEMENTS)?];
    let mut operation = take_operation(d, elements, [accumulator; 2])?;
    let (bits, is_float) = (elements[0].bits(), operation.is_float());
    let tiling = Tiling { m: 2, ..shape.tiling(bits, sparse) };
    let has_types = match elements[0] {
        Element::B1 => operation == Operation::And && !sparse,
        _ => bits > 8 || bits == 8 && (!is_float || elements.into_iter().all(is_fp8)),
    };
    let step = if is_float || shape.n < 32 { 8 } else { 16 };
    allow(d, has_types && shape.m == 64 && shape.n.is_multiple_of(step) && tiling.chunks == 2)?;

    let a = d.operand(1)?;
    let shared = [!matches!(a, Operand::Vector(_)) && d.vector_length(a) == 1, true];
    // The operand that says whether to add D is followed by the signs of floats, and the transpositions of 16-bit ones
    // in shared memory.
    let adds = if sparse { 5 } else { 3 };
    let transposable = shared.map(|shared| shared && bits == 16);
    let first_transposition = adds + if is_float { 3 } else { 1 };
    d.arity(first_transposition + transposable.into_iter().filter(|&is| is).count())?;
    if is_float {
        let negative = |index| is_second(d, index, [1, -1], "the scale of A or B");
        if negative(adds + 1)? != negative(adds + 2)? {
            operation = Operation::Negated;
        }
    }
    let source = |side: usize, index: usize| -> Result<Source> {
        let transposed = transposable[side] && is_second(d, index, [0, 1], "the transposition of A or B")?;
        Ok(if shared[side] {
            if transposed { Source::SharedMn } else { Source::SharedK }
        } else {
            Source::Registers
        })
    };
    let product = Product {
        unit: Unit::Wgmma,
        operation,
        tiling,
        elements,
        sources: [source(0, first_transposition)?, source(1, d.operand_count() - 1)?],
        c: accumulator,
        d: accumulator,
        selector: sparse.then(|| selector(d, 4, elements[0], tiling)).transpose()?,
        scaling: None,
    };
    d.converge_warpgroup();
    let counts = product.registers();
    let mut sources: Values = fragment(d, 1, counts[0], if shared[0] { 64 } else { 32 })?;
    sources.push(d.source(2, 64)?);
    for (side, descriptor) in [sources[0], sources[counts[0]]].into_iter().enumerate() {
        if let Some(tiles) = product.tiles(side) {
            d.effect(Op::WatchTiles { tiles }, &[descriptor]);
        }
    }
    sources.extend(fragment(d, 0, counts[2], 32)?);
    if sparse {
        sources.push(d.source(3, 32)?);
    }
    sources.push(d.source(adds, 1)?);
    emit(d, Op::Product { product }, &sources)
}

/// Returns whether an immediate operand has the second of its two allowed values.
fn is_second(d: &Decoder, index: usize, [first, second]: [i64; 2], what: &str) -> Result<bool> {
    match d.immediate(index)? as i64 {
        value if value == first || value == second => Ok(value == second),
        _ => Err(d.unexpected(format!("{what} must be {first} or {second}"))),
    }
}
