//! Lowers `lop3` (manual, 9.7.8.6). The other logic instructions are operations of the IR as they are.

use ir::Pure;

use super::compare::{nonzero, take_combiner};
use crate::{Decoder, Result};

pub fn lop3(d: &mut Decoder) -> Result {
    d.required_flag("b32")?;
    let combiner = if d.has("xor") { None } else { take_combiner(d) };
    d.arity(5 + usize::from(combiner.is_some()))?;
    let value = d.compute(Pure::Lop3 { table: d.immediate(4)? as u8 }, 1)?;
    let Some(combiner) = combiner else { return d.result(0, 32, value) };
    let (word, predicate) = d.pair(0)?;
    let sources = [nonzero(d, value), d.source(5, 1)?];
    let combined = d.apply(combiner, &sources);
    d.write(predicate, 1, combined)?;
    d.write(word, 32, value)
}
