//! `cuLink*`: gathers the PTX of its inputs, and gives a cubin that holds all of it.

use super::jit::{self, JitOptions, Limits, Reports, Values};
use super::source::{image_at, read_file, text_of, unwrap};
use super::{Failure, select};
use crate::api::context;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out, Text};
use crate::handle::{Handle, object};
use crate::report;
use fatbin::{Arch, ImageKind, Variant, Wrapper};
use options::remedy;
use parking_lot::Mutex;
use simcore::module::{Image, demangle};

/// `CUjitInputType`.
#[derive(Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u32)]
enum Input {
    Cubin = 0,
    Ptx = 1,
    Fatbinary = 2,
    Object = 3,
    Library = 4,
    Nvvm = 5,
}

/// What a `CUlinkState` stands for.
pub struct Link {
    target: Arch,
    limits: Limits,
    state: Mutex<State>,
}
object!(Link);

struct State {
    reports: Reports,
    units: Vec<String>,
    /// Each result lasts as long as the link.
    results: Vec<Vec<u8>>,
}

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

impl Link {
    fn add(
        &self,
        kind: u32,
        options: JitOptions,
        name: &str,
        read: impl FnOnce(Input) -> Result<Vec<String>, Failure>,
    ) -> Result {
        use jit::{ERROR_LOG_BUFFER, INFO_LOG_BUFFER, TARGET, TARGET_FROM_CUCONTEXT, WALL_TIME};
        let kind = Input::from_repr(kind).ok_or(Error::INVALID_VALUE)?;
        options.check()?;
        for of_the_whole_link in [WALL_TIME, INFO_LOG_BUFFER, ERROR_LOG_BUFFER, TARGET_FROM_CUCONTEXT, TARGET]
        {
            require(!options.has(of_the_whole_link)?)?;
        }
        if kind == Input::Nvvm {
            return Err(report::unsupported("LTO IR is"));
        }
        let limits = options.limits(self.limits)?;
        let mut state = self.state.lock();
        let units = state.reports.watch(|| read(kind).map_err(|failure| failure.within(name)))?;
        state.units.extend(units.into_iter().map(|text| limits.apply(text)));
        Ok(())
    }

    /// The PTX of an input's translation units.
    fn units(&self, kind: Input, bytes: &[u8]) -> Result<Vec<String>, Failure> {
        let modules = match (kind, fatbin::identify(bytes)) {
            (Input::Ptx, ImageKind::Ptx) => {
                let image =
                    Image::link(vec![text_of(bytes)?]).map_err(|error| Failure::of_ptx(&error, false))?;
                remedy::check_target(image.target(), image.kernel_names(), self.target.capability)
                    .map_err(Failure::of_wrong_target)?;
                return Ok(image.into_texts());
            }
            (Input::Cubin, ImageKind::Cubin)
            | (Input::Fatbinary, ImageKind::Fatbin)
            | (Input::Object, ImageKind::HostElf)
            | (Input::Library, ImageKind::Archive) => fatbin::modules(bytes)?,
            _ => return Err(fatbin::Error::Malformed("it is not of the stated type".into()).into()),
        };
        let units = modules.iter().map(|module| select(module, self.target.capability));
        Ok(units.collect::<Result<Vec<_>, _>>()?.concat())
    }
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

/// Checks that each name that is needed has one definition.
fn resolve(units: &[String]) -> Result<Image, Failure> {
    let invalid = |error| Failure::of_ptx(&error, false);
    let image = Image::link(units.to_vec()).map_err(invalid)?;
    let undefined = image.undefined().map_err(invalid)?;
    if undefined.is_empty() {
        return Ok(image);
    }
    let names: Vec<_> = undefined.into_iter().map(|name| format!("`{}`", demangle(name))).collect();
    Err(Failure::of_program(
        Error::INVALID_PTX,
        format!("cannot link: no input defines {}", names.join(", ")),
    ))
}

pub fn destroy(link: Handle<Link>) -> Result {
    link.remove().map(drop)
}
