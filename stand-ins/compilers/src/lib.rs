//! `libcuda_sim_compilers.so`: adds `-lineinfo` to calls of NVRTC and nvJitLink, which makes them keep a copy of the
//! PTX in each cubin, and keeps NVRTC's sources for the findings to quote.
//!
//! It is preloaded. A program that links to those libraries finds the functions here first, and one that opens them
//! gets a wrapper from the `dlsym` in `lookup`. It never loads either library itself.

#![cfg(target_arch = "x86_64")]

mod lookup;
mod sources;

use std::ffi::{CStr, c_char, c_int, c_void};

/// Each function here has up to six arguments that are pointers or integers, and so takes them in the same registers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> c_int;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    /// It takes a pointer, a count and that many options, as the next does.
    Compile,
    Link,
    /// `nvrtcCreateProgram`, whose second and third arguments are a source and its name.
    Create,
}

/// It calls nothing in the C library, since a sanitizer uses `dlsym` before its own `strlen` and `memcmp` work.
///
/// # Safety
/// `name` must be a C string, and `start` may have a NUL only at its end.
unsafe fn starts_with(name: *const c_char, start: &[u8]) -> bool {
    // SAFETY: reading stops at the first difference, and so at the string's end.
    (0..start.len()).all(|at| unsafe { name.add(at).read_volatile() } as u8 == start[at])
}

impl Call {
    /// # Safety
    /// `name` must be a C string.
    unsafe fn of(name: *const c_char) -> Option<Self> {
        // SAFETY: it is a C string.
        let starts_with = |start: &[u8]| unsafe { starts_with(name, start) };
        if starts_with(b"nvrtcCompileProgram\0") {
            Some(Self::Compile)
        } else if starts_with(b"nvrtcCreateProgram\0") {
            Some(Self::Create)
        } else {
            (starts_with(b"nvJitLinkCreate\0") || starts_with(b"__nvJitLinkCreate_")).then_some(Self::Link)
        }
    }

    fn libraries(self) -> &'static [&'static CStr] {
        match self {
            Self::Compile | Self::Create => &[c"libnvrtc.so.13", c"libnvrtc.so.12", c"libnvrtc.so.11.2"],
            Self::Link => &[c"libnvJitLink.so.13", c"libnvJitLink.so.12"],
        }
    }

    /// Whether these options lack line information, and are NVRTC's or else ask for a cubin.
    fn needs_line_info(self, options: &[&[u8]]) -> bool {
        let has = |wanted: &[&[u8]]| options.iter().any(|option| wanted.contains(option));
        let is_real_target =
            |option: &&[u8]| option.split(|byte| b"= ".contains(byte)).any(|word| word.starts_with(b"sm_"));
        match self {
            Self::Link => options.iter().any(is_real_target) && !has(&[b"-lineinfo", b"-g", b"-ptx"]),
            _ => !has(&[b"-lineinfo", b"--generate-line-info", b"-G", b"--device-debug"]),
        }
    }

    /// # Safety
    /// `real` must be this function, and the arguments valid for it.
    unsafe fn make(self, real: Function, [a, b, c, d, e, f]: [usize; 6]) -> c_int {
        // SAFETY: these are C strings, and there are `count` options. Null pointers are left for the real function to refuse.
        unsafe {
            let text =
                |address: usize| (address != 0).then(|| CStr::from_ptr(address as *const c_char).to_bytes());
            if self == Self::Create {
                let marked = text(b).and_then(|source| sources::keep(source, text(c).unwrap_or_default()));
                return real(a, marked.as_ref().map_or(b, |source| source.as_ptr() as usize), c, d, e, f);
            }
            let count = b as c_int;
            let given = if count > 0 && c != 0 {
                std::slice::from_raw_parts(c as *const usize, count as usize)
            } else {
                &[]
            };
            let texts: Option<Vec<_>> = given.iter().map(|&option| text(option)).collect();
            if given.len() as c_int != count || !texts.is_some_and(|texts| self.needs_line_info(&texts)) {
                return real(a, b, c, d, e, f);
            }
            let extended = [given, &[c"-lineinfo".as_ptr() as usize]].concat();
            real(a, extended.len(), extended.as_ptr() as usize, d, e, f)
        }
    }
}

/// Exports functions for programs that link to the libraries. Each passes on its return address, which tells
/// whose copy of the library is meant.
macro_rules! forward {
    ($call:ident: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            unsafe extern "C" fn body(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, caller: *const c_void) -> c_int {
                const NAME: &str = concat!(stringify!($name), "\0");
                // SAFETY: the name ends in a NUL, and the arguments are the program's own.
                unsafe { Call::$call.make(lookup::linked(Call::$call, NAME.as_ptr().cast(), caller), [a, b, c, d, e, f]) }
            }
            std::arch::naked_asm!("push qword ptr [rsp]", "call {}", "pop rcx", "ret", sym body)
        }
    )*};
}

forward!(Create: nvrtcCreateProgram);
forward!(Compile: nvrtcCompileProgram);
// The header turns a call into one of the function for its own release.
forward!(Link: nvJitLinkCreate
    __nvJitLinkCreate_12_0 __nvJitLinkCreate_12_1 __nvJitLinkCreate_12_2 __nvJitLinkCreate_12_3
    __nvJitLinkCreate_12_4 __nvJitLinkCreate_12_5 __nvJitLinkCreate_12_6 __nvJitLinkCreate_12_7
    __nvJitLinkCreate_12_8 __nvJitLinkCreate_12_9 __nvJitLinkCreate_13_0 __nvJitLinkCreate_13_1
    __nvJitLinkCreate_13_2 __nvJitLinkCreate_13_3 __nvJitLinkCreate_13_4 __nvJitLinkCreate_13_5
    __nvJitLinkCreate_13_6 __nvJitLinkCreate_13_7 __nvJitLinkCreate_13_8 __nvJitLinkCreate_13_9
);
