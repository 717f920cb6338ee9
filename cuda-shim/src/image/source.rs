//! Reads what a load call is given: a file, or an image in the program's memory.

use std::ffi::{CStr, OsStr};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;

use fatbin::{Fatbin, Wrapper};

use super::failure::Failure;
use crate::error::{Error, Result, require};
use crate::ffi::In;

const MOST_FILE_BYTES: u64 = 1 << 31;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Memory(ImagePointer<'a>),
    File(&'a CStr),
}

/// A pointer to a whole image in the program's memory, which has no length but what its headers say.
#[derive(Clone, Copy)]
pub struct ImagePointer<'a>(In<'a, u8>);

impl<'a> ImagePointer<'a> {
    /// # Safety
    /// Unless it is null, `image` must point to a whole image or a C string. A wrapper's addresses must be as
    /// [`Wrapper`] describes them. All of it must last for `'a`.
    pub unsafe fn new<T>(image: In<'a, T>) -> Result<Self> {
        require(!image.is_null())?;
        // SAFETY: an image has at least one byte.
        Ok(Self(unsafe { image.cast() }))
    }

    pub fn address(self) -> usize {
        self.0.as_ptr().addr()
    }

    pub fn bytes(self) -> Result<&'a [u8], fatbin::Error> {
        // SAFETY: `new` was promised a whole image.
        unsafe { image_at(self.0.as_ptr()) }
    }

    /// The module that the image points to, if it is a fatbin wrapper.
    pub fn unwrapped(self) -> Result<fatbin::Module<'a>, fatbin::Error> {
        let wrapper = Wrapper::parse(self.bytes()?)?;
        // SAFETY: `new` was promised that the wrapper's addresses are valid.
        unsafe { unwrap(wrapper) }
    }
}

/// The text of an image, which ends at its first NUL if it has one.
pub fn text_of(bytes: &[u8]) -> Result<String, Failure> {
    let text = CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes);
    ptx::check_size(text.len()).map_err(|error| Failure::of_program(Error::INVALID_PTX, error.message))?;
    Ok(String::from_utf8_lossy(text).into_owned())
}

pub fn read_file(path: &CStr) -> Result<Vec<u8>, Failure> {
    let path = OsStr::from_bytes(path.to_bytes());
    let mut bytes = Vec::new();
    // A pipe has no size to go by.
    let read = std::fs::File::open(path).and_then(|file| match file.metadata()?.len() {
        length if length > MOST_FILE_BYTES => Ok(length as usize),
        _ => file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes),
    });
    match read {
        Ok(length) if length as u64 <= MOST_FILE_BYTES => Ok(bytes),
        Ok(_) => {
            Err(Failure::of_program(Error::INVALID_IMAGE, format!("cannot load {path:?}: it is over 2 GiB")))
        }
        // Programs try one path after another.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Failure::of_program(Error::FILE_NOT_FOUND, String::new()))
        }
        Err(error) => {
            let is_memory = error.kind() == io::ErrorKind::OutOfMemory;
            let code = if is_memory { Error::OUT_OF_MEMORY } else { Error::FILE_NOT_FOUND };
            Err(Failure::of_program(code, format!("cannot load {path:?}: {error}")))
        }
    }
}

/// # Safety
/// `start` must point to a whole image or a C string, which lasts for `'a`.
unsafe fn image_at<'a>(start: *const u8) -> Result<&'a [u8], fatbin::Error> {
    // SAFETY: `image_length` asks only for bytes that those before them promise.
    let prefix = |length| unsafe { std::slice::from_raw_parts(start, length) };
    // SAFETY: what has no length of its own is a C string.
    Ok(fatbin::image_length(prefix)?
        .map_or_else(|| unsafe { CStr::from_ptr(start.cast()) }.to_bytes(), prefix))
}

/// # Safety
/// The wrapper's addresses must be as [`Wrapper`] describes them, and last for `'a`.
unsafe fn unwrap<'a>(wrapper: Wrapper) -> Result<fatbin::Module<'a>, fatbin::Error> {
    // SAFETY: each address is of a fatbin, by the caller's promise.
    let parse = |address: u64| Fatbin::parse(unsafe { image_at(address as _) }?);
    // SAFETY: the array ends with a null address, and is not read past it.
    let addresses = |array: u64| (0..).map(move |index| unsafe { *(array as *const u64).add(index) });
    let units = wrapper.units.into_iter().flat_map(addresses).take_while(|&address| address != 0);
    Ok(fatbin::Module::linked(parse(wrapper.fatbin)?, units.map(parse).collect::<Result<_, _>>()?))
}
