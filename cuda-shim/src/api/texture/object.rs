//! Texture object and surface object management.

use simcore::device::Attribute;
use simcore::texture::Object;

use crate::driver::driver_with;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::context::{self, Active};
use crate::state::texture::describe::{
    NORMALIZED_COORDINATES, Resource, ResourceDescription, SEAMLESS_CUBEMAP, TextureDescription,
    ViewDescription,
};
use crate::state::texture::format;
use crate::state::texture::object::{SurfaceObject, TextureObject};

pub fn create_texture(
    object: Out<Handle<TextureObject>>,
    resource: In<ResourceDescription>,
    texture: In<TextureDescription>,
    part: In<ViewDescription>,
) -> Result {
    let context = context::current()?;
    let (resource, texture, part) = (resource.get()?, texture.get()?, part.get().ok());
    let mut view = resource.resource()?.view(&context)?;
    if let Some(part) = part {
        let descriptor = match resource.resource()? {
            Resource::Array(array) => array.value()?.descriptor,
            Resource::Mipmap(mipmap) => mipmap.value()?.0.descriptor,
            _ => return Err(Error::INVALID_VALUE),
        };
        view = part.of(view, descriptor.size)?;
    }
    require(view.geometry.cube || texture.flags & SEAMLESS_CUBEMAP == 0)?;
    require(view.levels.len() == 1 || texture.flags & NORMALIZED_COORDINATES != 0)?;
    let bound = texture.texture(view)?;
    object.set_with(|| {
        let (handle, made) =
            Handle::create_numbered(|_| TextureObject { context, resource, texture, view: part });
        made.context.textures.bind(handle.bits(), bound);
        Ok(handle)
    })
}

/// Programs destroy an object straight after a launch that uses it, so this waits for the launch.
fn unbind(context: &Active, handle: u64) -> Result {
    context.synchronize()?;
    context.textures.unbind(handle);
    Ok(())
}

/// The null handle is accepted, since programs destroy objects that they never created.
pub fn destroy_texture(object: Handle<TextureObject>) -> Result {
    if object.is_null() {
        return context::current().map(drop);
    }
    unbind(&object.get()?.context, object.bits())?;
    object.remove().map(drop)
}

pub fn texture_resource(resource: Out<ResourceDescription>, object: Handle<TextureObject>) -> Result {
    resource.set(object.get()?.resource)
}

pub fn texture_description(texture: Out<TextureDescription>, object: Handle<TextureObject>) -> Result {
    texture.set(object.get()?.texture)
}

pub fn texture_view(view: Out<ViewDescription>, object: Handle<TextureObject>) -> Result {
    view.set(object.get()?.view.ok_or(Error::INVALID_VALUE)?)
}

/// Unlike a surface reference, an object does not need its array to have been made for surfaces.
pub fn create_surface(object: Out<Handle<SurfaceObject>>, resource: In<ResourceDescription>) -> Result {
    let (context, resource) = (context::current()?, resource.get()?);
    let array @ Resource::Array(_) = resource.resource()? else { return Err(Error::INVALID_VALUE) };
    let view = array.view(&context)?;
    require(!view.format.is_compressed())?;
    object.set_with(|| {
        let (handle, made) = Handle::create_numbered(|_| SurfaceObject { context, resource });
        made.context.textures.bind(handle.bits(), Object::Surface(view));
        Ok(handle)
    })
}

pub fn destroy_surface(object: Handle<SurfaceObject>) -> Result {
    if object.is_null() {
        return context::current().map(drop);
    }
    unbind(&object.get()?.context, object.bits())?;
    object.remove().map(drop)
}

pub fn surface_resource(resource: Out<ResourceDescription>, object: Handle<SurfaceObject>) -> Result {
    resource.set(object.get()?.resource)
}

pub fn linear_max_width(width: Out<u64>, format: u32, channels: u32, device: i32) -> Result {
    let profile = &driver_with(device)?.profile;
    format::of_linear(format, channels)?;
    width.set(profile.limit(Attribute::MaximumTexture1dLinearWidth).into())
}
