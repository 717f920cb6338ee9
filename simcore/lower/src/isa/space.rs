//! Lowers conversions between generic addresses and those of a state space (manual, 9.7.9.19 and 20).

use ir::{
    CONST_WINDOW, Class, Input, LOCAL_WINDOW, Pure, RANK_SHIFT, Reg, Relation, SHARED_WINDOW, Space, Type,
    WINDOW_BYTES,
};

use super::compare::of_words;
use super::memory::take_space;
use crate::{Decoder, Result};

/// Returns the generic address of an address in `space`.
fn generic(d: &mut Decoder, space: Space, address: Reg) -> Reg {
    let Some(window) = space.window() else { return address };
    let offset = d.resized(address, Class::Word, false);
    let offset = d.resized(offset, Class::Double, false);
    d.apply_with(Pure::Add { ty: Type::U64 }, offset, window)
}

pub fn cvta(d: &mut Decoder) -> Result {
    d.arity(2)?;
    let (to_space, space) = (d.flag("to"), take_space(d));
    if space == Space::Generic || d.ty()? != Type::U64 {
        return Err(d.unsupported());
    }
    let address = d.source(1, 64)?;
    let converted = match space.window() {
        Some(_) if to_space => d.apply_with(Pure::And { ty: Type::B64 }, address, WINDOW_BYTES - 1),
        _ => generic(d, space, address),
    };
    d.result(0, 64, converted)
}

pub fn isspacep(d: &mut Decoder) -> Result {
    d.arity(2)?;
    let (anywhere_in_cluster, space) = (d.has("shared::cluster"), take_space(d));
    if space == Space::Shared && !anywhere_in_cluster {
        let own = d.input(Class::Word, Input::Shared(0));
        let sources = [d.source(1, 64)?, generic(d, space, own)];
        let difference = d.apply(Pure::Xor { ty: Type::B64 }, &sources);
        let is_near = Pure::Compare { relation: Relation::Less, unordered: false, ty: Type::U64 };
        let inside = d.apply_with(is_near, difference, 1 << RANK_SHIFT);
        return d.result(0, 1, inside);
    }
    let address = d.source(1, 64)?;
    let high = d.apply(Pure::UpperHalf { ty: Type::B64 }, &[address]);
    let mut test = |relation, window: u64| d.apply_with(of_words(relation), high, window / WINDOW_BYTES);
    let inside = match space.window() {
        Some(window) => test(Relation::Equal, window),
        None if space == Space::Global => {
            let [first, rest @ ..] =
                [SHARED_WINDOW, LOCAL_WINDOW, CONST_WINDOW].map(|window| test(Relation::Unequal, window));
            rest.into_iter()
                .fold(first, |all, outside| d.apply(Pure::And { ty: Type::Pred }, &[all, outside]))
        }
        None => return Err(d.unsupported()),
    };
    d.result(0, 1, inside)
}
