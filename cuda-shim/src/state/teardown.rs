//! Destroys everything that a context owns, when it is reset or released.

use std::sync::Arc;

use super::context::{Active, Context};
use super::event::Event;
use super::function::Function;
use super::graph::capture;
use super::module::Module;
use super::stream::Stream;
use super::texture::{array, object, reference};
use super::{ipc, memory, peer};
use crate::handle::Object;

/// Waits for the context's work, and destroys all that it has.
pub fn reset(context: &Context) {
    let _transition = context.transition.lock();
    if let Some(active) = context.if_active() {
        // A fault is what a reset clears, so it is no reason to stop.
        _ = active.drain();
    }
    clear(context);
}

/// Destroys all that the context has, without waiting for its work.
pub fn clear(context: &Context) {
    context.storage.clear(context.handle.bits());
    let Some(active) = context.lifecycle.lock().active.take() else { return };
    let is_ours = |owner: &Arc<Active>| Arc::ptr_eq(owner, &active);
    Function::registry().remove_where(|function| is_ours(&function.module.context));
    Module::registry().remove_where(|module| is_ours(&module.context));
    capture::abandon(|stream| Arc::ptr_eq(stream.context(), &active.sim));
    Stream::registry().remove_where(|stream| is_ours(&stream.context));
    Event::registry().remove_where(|event| is_ours(&event.context));
    destroy_textures(&active);
    memory::free_all(&active);
    ipc::close_all(&active);
    peer::unlink_all(&active);
}

/// Destroys a context's arrays, objects and references.
fn destroy_textures(context: &Arc<Active>) {
    let is_ours = |owner: &Arc<Active>| Arc::ptr_eq(owner, context);
    object::TextureObject::registry().remove_where(|texture| is_ours(&texture.context));
    object::SurfaceObject::registry().remove_where(|surface| is_ours(&surface.context));
    reference::TextureReference::registry().remove_where(|texture| is_ours(&texture.context));
    reference::SurfaceReference::registry().remove_where(|surface| is_ours(&surface.context));
    array::Array::registry().remove_where(|array| is_ours(&array.context));
    array::Mipmap::registry().remove_where(|mipmap| is_ours(&mipmap.0.context));
}
