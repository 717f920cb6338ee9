//! Texture objects and surface objects.

use std::sync::Arc;

use super::describe::{ResourceDescription, TextureDescription, ViewDescription};
use crate::error::Error;
use crate::handle::object;
use crate::state::context::Active;

pub struct TextureObject {
    pub context: Arc<Active>,
    pub resource: ResourceDescription,
    pub texture: TextureDescription,
    pub view: Option<ViewDescription>,
}
object!(TextureObject, Error::INVALID_VALUE);

pub struct SurfaceObject {
    pub context: Arc<Active>,
    pub resource: ResourceDescription,
}
object!(SurfaceObject, Error::INVALID_VALUE);
