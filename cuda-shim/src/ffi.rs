//! Pointers that the program passes in.
//!
//! [`In`], [`Out`] and [`Text`] are null, or valid for their lifetime. An exported function gets them from its C
//! caller, who promises that for the length of the call, and safe code can make no other. So reading or writing one
//! value is safe. What the type cannot know is `unsafe`: the length of an array, the type behind a `void *`, and a
//! longer life.
//!
//! The C structures that the library also fills in hold raw pointers instead.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;

use crate::error::{Error, Result, require};

/// Where the caller wants a result.
#[repr(transparent)]
pub struct Out<'a, T>(*mut T, PhantomData<&'a Cell<T>>);

/// An argument that the caller passes by pointer.
#[repr(transparent)]
pub struct In<'a, T>(*const T, PhantomData<&'a T>);

/// A C string that the caller passes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text<'a>(In<'a, c_char>);

/// A function's address, in a static table.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Address(pub *const c_void);

// SAFETY: it is only a number to safe code, and the library never reads or writes through it.
unsafe impl Sync for Address {}

impl<T> Clone for Out<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for Out<'_, T> {}

impl<T> Clone for In<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for In<'_, T> {}

impl<'a, T> From<&'a mut T> for Out<'a, T> {
    fn from(place: &'a mut T) -> Self {
        Self(place, PhantomData)
    }
}

impl<'a, T> Out<'a, T> {
    pub const DECLINED: Self = Self(std::ptr::null_mut(), PhantomData);

    pub fn is_null(self) -> bool {
        self.0.is_null()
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
        // SAFETY: it is not null, so it is valid.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// Sets a result that the caller may decline with a null pointer.
    pub fn set_optional(self, value: T) {
        _ = self.set(value);
    }

    /// The value there now, for an argument that goes both ways.
    pub fn get(self) -> Result<T>
    where
        T: Copy,
    {
        In(self.0, PhantomData).get()
    }

    /// Fills the start of an array with as many values as fit.
    ///
    /// # Safety
    /// Unless it is null, the array must have room for `capacity` elements, or for all the values if they are fewer.
    pub unsafe fn fill(self, capacity: usize, values: impl IntoIterator<Item = T>) -> Result {
        require(!self.is_null())?;
        let mut values = values.into_iter().take(capacity).enumerate();
        // SAFETY: each index is below both the capacity and the number of values.
        values.try_for_each(|(index, value)| unsafe { self.offset(index) }?.set(value))
    }

    /// The place of one element of an array.
    ///
    /// # Safety
    /// Unless it is null, the array must have more than `index` elements.
    pub unsafe fn offset(self, index: usize) -> Result<Self> {
        require(!self.is_null()).map(|()| Self(self.0.wrapping_add(index), PhantomData))
    }

    /// The same place as one for a `U`.
    ///
    /// # Safety
    /// Unless it is null, the place must be one for a `U`, and writing one must leave valid whatever else is read
    /// there.
    pub unsafe fn cast<U>(self) -> Out<'a, U> {
        Out(self.0.cast(), PhantomData)
    }
}

impl Out<'_, u8> {
    /// Writes a C string into a buffer, cut short to fit, and returns its length.
    ///
    /// # Safety
    /// Unless it is null, the buffer must have `capacity` bytes.
    pub unsafe fn set_text(self, capacity: usize, text: &str) -> Result<usize> {
        let length = text.len().min(capacity.checked_sub(1).ok_or(Error::INVALID_VALUE)?);
        // SAFETY: the caller promises that capacity.
        unsafe { self.fill(capacity, text.bytes().take(length).chain([0])) }?;
        Ok(length)
    }
}

impl<'a, T> In<'a, T> {
    pub const NULL: Self = Self(std::ptr::null(), PhantomData);

    /// # Safety
    /// `pointer` must be null, or valid for `'a` as the argument that it stands for.
    pub unsafe fn new(pointer: *const T) -> Self {
        Self(pointer, PhantomData)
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
        // SAFETY: it is null or valid for one value.
        unsafe { self.at(0) }
    }

    /// Reads one element of an array.
    ///
    /// # Safety
    /// Unless it is null, the array must have more than `index` elements.
    pub unsafe fn at(self, index: usize) -> Result<T>
    where
        T: Copy,
    {
        require(!self.is_null())?;
        // SAFETY: the caller promises that the element exists.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    /// A whole array. An empty one may be null.
    ///
    /// # Safety
    /// Unless it is null, the array must have `length` elements, which do not change while the slice is used.
    pub unsafe fn slice(self, length: usize) -> Result<&'a [T]> {
        if length == 0 {
            return Ok(&[]);
        }
        require(!self.is_null() && self.0.is_aligned())?;
        // SAFETY: it is aligned and not null, and the caller promises the rest.
        Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
    }

    /// The same pointer as one to a `U`.
    ///
    /// # Safety
    /// Unless it is null, it must point to a valid `U`.
    pub unsafe fn cast<U>(self) -> In<'a, U> {
        In(self.0.cast(), PhantomData)
    }
}

impl<'a> Text<'a> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn as_ptr(self) -> *const c_char {
        self.0.as_ptr()
    }

    pub fn c_str(self) -> Result<&'a CStr> {
        require(!self.is_null())?;
        // SAFETY: it is not null, so it is a C string.
        Ok(unsafe { CStr::from_ptr(self.as_ptr()) })
    }

    /// A symbol's name. All of those are ASCII, so other bytes name nothing.
    pub fn name(self) -> Result<&'a str> {
        self.c_str()?.to_str().map_err(|_| Error::NOT_FOUND)
    }
}
