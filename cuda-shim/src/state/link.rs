//! A link in progress: it gathers the PTX of its inputs, and gives a cubin that holds all of it.

use fatbin::{Arch, ImageKind};
use options::remedy;
use parking_lot::Mutex;
use simcore::module::{Image, demangle};

use crate::error::{Error, Result, require};
use crate::handle::object;
use crate::image::failure::Failure;
use crate::image::jit::{JitOptions, Reports};
use crate::image::limits::Limits;
use crate::image::select::select;
use crate::image::source::text_of;
use crate::report;

/// `CUjitInputType`.
#[derive(Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u32)]
pub enum Input {
    Cubin = 0,
    Ptx = 1,
    Fatbinary = 2,
    Object = 3,
    Library = 4,
    Nvvm = 5,
}

/// What a `CUlinkState` stands for.
pub struct Link {
    pub target: Arch,
    pub limits: Limits,
    pub state: Mutex<State>,
}
object!(Link);

pub struct State {
    pub reports: Reports<'static>,
    pub units: Vec<String>,
    /// Each result lasts as long as the link.
    pub results: Vec<Vec<u8>>,
}

impl Link {
    pub fn add(
        &self,
        kind: u32,
        options: JitOptions,
        name: &str,
        read: impl FnOnce(Input) -> Result<Vec<String>, Failure>,
    ) -> Result {
        use crate::image::jit::{
            ERROR_LOG_BUFFER, INFO_LOG_BUFFER, TARGET, TARGET_FROM_CUCONTEXT, WALL_TIME,
        };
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
    pub fn units(&self, kind: Input, bytes: &[u8]) -> Result<Vec<String>, Failure> {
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

/// Checks that each name that is needed has one definition.
pub fn resolve(units: &[String]) -> Result<Image, Failure> {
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
