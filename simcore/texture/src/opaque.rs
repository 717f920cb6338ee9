//! Encodes variables of the types `.texref`, `.samplerref` and `.surfref` (manual, 5.3).
//!
//! Such a variable at module scope is a word of global memory that holds its declaration, and its address is its
//! handle.

use crate::{AddressMode, Filter, Opaque, Sampler};

/// A variable's type, and the fields that its initialiser sets.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    pub ty: Opaque,
    pub sampler: Sampler,
    pub force_unnormalized_coords: bool,
}

/// This byte tells a declaration's word from other data.
const MARK: u8 = 0xa7;

impl Declaration {
    pub fn to_bytes(self) -> [u8; 8] {
        let Sampler { address_modes, filter, normalized_coords, .. } = self.sampler;
        let [x, y, z] = address_modes.map(|mode| mode as u8);
        let forced = self.force_unnormalized_coords;
        [x, y, z, filter as u8, normalized_coords.into(), forced.into(), self.ty as u8, MARK]
    }

    pub fn from_bytes(bytes: [u8; 8]) -> Option<Self> {
        let [x, y, z, filter, normalized @ 0..2, forced @ 0..2, ty, MARK] = bytes else { return None };
        let [x, y, z] = [x, y, z].map(AddressMode::from_repr);
        let sampler = Sampler {
            address_modes: [x?, y?, z?],
            filter: Filter::from_repr(filter)?,
            normalized_coords: normalized == 1,
            ..Sampler::default()
        };
        Some(Self {
            ty: *[Opaque::Texture, Opaque::Sampler, Opaque::Surface].get(usize::from(ty))?,
            sampler,
            force_unnormalized_coords: forced == 1,
        })
    }
}
