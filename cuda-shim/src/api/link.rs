//! Module management: the `cuLink` functions.

use fatbin::{Arch, ImageKind, Variant};
use parking_lot::Mutex;

use crate::error::{Result, require};
use crate::ffi::{In, Out, Text};
use crate::handle::Handle;
use crate::image::jit::{JitOptions, Values};
use crate::image::limits::Limits;
use crate::image::select::select;
use crate::image::source::{ImagePointer, read_file};
use crate::state::context;
use crate::state::link::{Input, Link, State, resolve};

pub unsafe fn create(count: u32, options: In<u32>, values: Values, link: Out<Handle<Link>>) -> Result {
    let capability = context::current()?.driver.profile.architecture();
    // SAFETY: the manual requires `count` options, each with its value.
    let options = unsafe { JitOptions::new(count, options, values) };
    options.check()?;
    link.set_with(|| {
        let target = options.target()?.unwrap_or(Arch { capability, variant: Variant::Baseline });
        let limits = options.limits(Limits::default())?;
        let state = State {
            // SAFETY: the manual requires the places to stay valid until the link is destroyed.
            reports: unsafe { options.reports()?.into_static() },
            units: Vec::new(),
            results: Vec::new(),
        };
        Ok(Handle::new(Link { target, limits, state: Mutex::new(state) }))
    })
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub unsafe fn add_data(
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
    // SAFETY: the manual requires `size` bytes there. The pointer is followed further only if they are a wrapper.
    let (bytes, image) = unsafe { (data.slice(size)?, ImagePointer::new(data)?) };
    let name = name.c_str().unwrap_or_default().to_string_lossy();
    // SAFETY: the manual requires `count` options, each with its value.
    let options = unsafe { JitOptions::new(count, options, values) };
    link.add(kind, options, &name, |kind| {
        if kind != Input::Fatbinary || fatbin::identify(bytes) != ImageKind::Wrapper {
            return link.units(kind, bytes);
        }
        let module = image.unwrapped()?;
        Ok(select(&module, link.target.capability)?)
    })
}

pub unsafe fn add_file(
    link: Handle<Link>,
    kind: u32,
    path: Text,
    count: u32,
    options: In<u32>,
    values: Values,
) -> Result {
    let (link, path) = (link.get()?, path.c_str()?);
    // SAFETY: the manual requires `count` options, each with its value.
    let options = unsafe { JitOptions::new(count, options, values) };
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
