//! Pointers that the program passes in.
//!
//! Any value of these types but null arrives through an exported function, whose C caller
//! promises that it is null or valid. That is what makes their methods safe.

use crate::error::{Error, Result, require};
use std::ffi::{CStr, c_char, c_void};

/// Where the caller wants a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// An argument that the caller passes by pointer.
#[repr(transparent)]
pub struct In<T>(*const T);

pub type Text = In<c_char>;

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for Out<T> {}

impl<T> Clone for In<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for In<T> {}

impl<T> Out<T> {
    pub const DECLINED: Self = Self(std::ptr::null_mut());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Calls a function of the API with a place of our own for its result.
    pub fn lend<R>(place: &mut T, call: impl FnOnce(Self) -> R) -> R {
        call(Self(place))
    }

    pub fn address(self) -> usize {
        self.0.addr()
    }

    pub fn set(self, value: T) -> Result {
        self.set_with(|| Ok(value))
    }

    /// Runs `make` only if there is somewhere to put what it makes.
    pub fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result {
        require(!self.is_null())?;
        let value = make()?;
        // SAFETY: not null, so valid (see the module's comment).
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// For a result that the caller may decline with a null pointer.
    pub fn set_optional(self, value: T) {
        _ = self.set(value);
    }

    /// Fills the start of an array of `capacity` elements with as many values as fit.
    pub fn fill(self, capacity: usize, values: impl IntoIterator<Item = T>) -> Result {
        require(!self.is_null())?;
        values
            .into_iter()
            .take(capacity)
            .enumerate()
            .try_for_each(|(index, value)| self.offset(index)?.set(value))
    }

    /// The value there now, for an argument that goes both ways.
    pub fn get(self) -> Result<T>
    where
        T: Copy,
    {
        In(self.0).get()
    }

    /// An element of an array that the API says is longer than `index`.
    pub fn offset(self, index: usize) -> Result<Self> {
        require(!self.is_null()).map(|()| Self(self.0.wrapping_add(index)))
    }

    /// For a result whose type another argument decides, as the manual lists.
    pub fn typed<U>(self) -> Out<U> {
        Out(self.0.cast())
    }
}

impl Out<u8> {
    /// Writes a C string into a buffer of `capacity` bytes, cut short to fit, and gives its length.
    pub fn set_text(self, capacity: usize, text: &str) -> Result<usize> {
        let length = text.len().min(capacity.checked_sub(1).ok_or(Error::INVALID_VALUE)?);
        self.fill(capacity, text.bytes().take(length).chain([0]))?;
        Ok(length)
    }
}

impl<T> In<T> {
    pub const NULL: Self = Self(std::ptr::null());

    /// For the program to read, for as long as the API says. The library itself never reads through it.
    pub fn lasting(pointer: *const T) -> Self {
        Self(pointer)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn as_ptr(self) -> *const T {
        self.0
    }

    pub fn get(self) -> Result<T>
    where
        T: Copy,
    {
        self.at(0)
    }

    /// An element of an array that the API says is longer than `index`.
    pub fn at(self, index: usize) -> Result<T>
    where
        T: Copy,
    {
        require(!self.is_null())?;
        // SAFETY: not null, so valid (see the module's comment).
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    /// An array that the API says has `length` elements. An empty one may be null.
    pub fn slice(&self, length: usize) -> Result<&[T]> {
        if length == 0 {
            return Ok(&[]);
        }
        require(!self.is_null() && self.0.is_aligned())?;
        // SAFETY: not null, so valid (see the module's comment).
        Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
    }
}

impl In<c_void> {
    /// For an argument whose type another argument decides, as the manual lists.
    pub fn typed<T>(self) -> In<T> {
        In(self.0.cast())
    }
}

impl Text {
    pub fn c_str(&self) -> Result<&CStr> {
        require(!self.is_null())?;
        // SAFETY: not null, so a C string (see the module's comment).
        Ok(unsafe { CStr::from_ptr(self.0) })
    }

    /// A symbol's name. All of those are ASCII, so other bytes name nothing.
    pub fn name(&self) -> Result<&str> {
        self.c_str()?.to_str().map_err(|_| Error::NOT_FOUND)
    }
}

/// A function's address, in a static table.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Address(pub *const c_void);

// SAFETY: it points to code, or to nothing, and is never written through.
unsafe impl Sync for Address {}
