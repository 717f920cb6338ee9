//! Module management: the `cuLink` functions.

use crate::error::{Result, require};
use crate::ffi::{In, Out, Text};
use crate::handle::Handle;
use crate::image::jit::{JitOptions, Values};
use crate::image::limits::Limits;
use crate::image::select::select;
use crate::image::source::{image_at, read_file, unwrap};
use crate::state::context;
use crate::state::link::{Input, Link, State, resolve};
use fatbin::{Arch, ImageKind, Variant, Wrapper};
use parking_lot::Mutex;

pub fn create(count: u32, options: In<u32>, values: Values, link: Out<Handle<Link>>) -> Result {
    let capability = context::current()?.driver.profile.architecture();
    let options = JitOptions { count, options, values };
    options.check()?;
    link.set_with(|| {
        let target = options.target()?.unwrap_or(Arch { capability, variant: Variant::Baseline });
        let limits = options.limits(Limits::default())?;
        let state = State { reports: options.reports()?, units: Vec::new(), results: Vec::new() };
        Ok(Handle::new(Link { target, limits, state: Mutex::new(state) }))
    })
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub fn add_data(
    link: Handle<Link>,
    kind: u32,
    data: In<u8>,
    size: usize,
    name: Text,
    count: u32,
    options: In<u32>,
    values: Values,
) -> Result {
    let link = link.get()?;
    require(!data.is_null() && (1..=isize::MAX as usize).contains(&size))?;
    let (bytes, name) = (data.slice(size)?, name.c_str().unwrap_or_default().to_string_lossy());
    link.add(kind, JitOptions { count, options, values }, &name, |kind| {
        if kind != Input::Fatbinary || fatbin::identify(bytes) != ImageKind::Wrapper {
            return link.units(kind, bytes);
        }
        // SAFETY: a wrapper in memory is whole, and points to the rest of the image.
        let module = unsafe { unwrap(Wrapper::parse(image_at(data.as_ptr())?)?) }?;
        Ok(select(&module, link.target.capability)?)
    })
}

pub fn add_file(
    link: Handle<Link>,
    kind: u32,
    path: Text,
    count: u32,
    options: In<u32>,
    values: Values,
) -> Result {
    let (link, path) = (link.get()?, path.c_str()?);
    let options = JitOptions { count, options, values };
    link.add(kind, options, &path.to_string_lossy(), |kind| link.units(kind, &read_file(path)?))
}

pub fn complete(link: Handle<Link>, cubin: Out<*const u8>, size: Out<usize>) -> Result {
    let link = link.get()?;
    let State { reports, units, results } = &mut *link.state.lock();
    cubin.set_with(|| {
        let (image, result) =
            reports.watch(|| Ok((resolve(units)?, fatbin::cubin_of(units, link.target)?)))?;
        reports.describe(&image);
        size.set_optional(result.len());
        let address = result.as_ptr();
        results.push(result);
        Ok(address)
    })
}

pub fn destroy(link: Handle<Link>) -> Result {
    link.remove().map(drop)
}
