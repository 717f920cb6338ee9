//! Models textures and surfaces: how their texels lie in memory, how they are sampled, and what their handles stand
//! for.

mod cube;
mod format;
mod opaque;
mod sample;
mod sampler;
#[cfg(test)]
mod tests;
mod texels;
mod view;

use std::sync::Arc;

pub use format::{Encoding, Format};
pub use ir::texture::{Geometry, Opaque};
pub use opaque::Declaration;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
pub use sample::{Detail, Request, Sampling};
pub use sampler::{AddressMode, Filter, Sampler};
pub use texels::Texels;
pub use view::{Level, View};

/// The four channels of a texel, as a kernel's registers hold them: integers, or the bits of floats.
pub type Texel = [u32; 4];

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Texture(View, Sampler),
    Surface(View),
}

/// What the handles of one context stand for. A handle is the number of a texture or surface object, or the
/// address of a `.texref` or `.surfref` variable.
#[derive(Default)]
pub struct Bindings(RwLock<FxHashMap<u64, Arc<Object>>>);

impl Bindings {
    pub fn bind(&self, handle: u64, object: Object) {
        self.0.write().insert(handle, Arc::new(object));
    }

    pub fn unbind(&self, handle: u64) {
        self.0.write().remove(&handle);
    }

    pub fn get(&self, handle: u64) -> Option<Arc<Object>> {
        self.0.read().get(&handle).cloned()
    }
}
