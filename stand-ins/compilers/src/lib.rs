//! `libcuda_sim_compilers.so`: adds `-lineinfo` to calls of NVRTC and nvJitLink, which makes them keep a copy of the
//! PTX in each cubin.
//!
//! It is preloaded. A program that links to those libraries finds the functions here first, and one that opens them
//! gets a wrapper from the `dlsym` in `lookup`. It never loads either library itself.

#![cfg(target_arch = "x86_64")]

mod lookup;

use std::ffi::{CStr, c_char, c_int, c_void};

/// `nvrtcCompileProgram` and `nvJitLinkCreate` both take a pointer, a count and that many options.
type Function = unsafe extern "C" fn(*mut c_void, c_int, *const *const c_char) -> c_int;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Compiler {
    Nvrtc,
    NvJitLink,
}

/// It calls nothing in the C library, since a sanitizer uses `dlsym` before its own `strlen` and `memcmp` work.
///
/// # Safety
/// `name` must be a C string, and `start` may have a NUL only at its end.
unsafe fn starts_with(name: *const c_char, start: &[u8]) -> bool {
    // SAFETY: reading stops at the first difference, and so at the string's end.
    (0..start.len()).all(|at| unsafe { name.add(at).read_volatile() } as u8 == start[at])
}

impl Compiler {
    /// The compiler whose options the function called `name` takes.
    ///
    /// # Safety
    /// `name` must be a C string.
    unsafe fn of(name: *const c_char) -> Option<Self> {
        // SAFETY: it is a C string.
        let starts_with = |start: &[u8]| unsafe { starts_with(name, start) };
        if starts_with(b"nvrtcCompileProgram\0") {
            Some(Self::Nvrtc)
        } else {
            (starts_with(b"nvJitLinkCreate\0") || starts_with(b"__nvJitLinkCreate_"))
                .then_some(Self::NvJitLink)
        }
    }

    fn libraries(self) -> &'static [&'static CStr] {
        match self {
            Self::Nvrtc => &[c"libnvrtc.so.13", c"libnvrtc.so.12", c"libnvrtc.so.11.2"],
            Self::NvJitLink => &[c"libnvJitLink.so.13", c"libnvJitLink.so.12"],
        }
    }

    /// Whether these options ask for a cubin, and for none with PTX in it.
    fn needs_line_info(self, options: &[&[u8]]) -> bool {
        let keeping: &[&[u8]] = match self {
            Self::Nvrtc => &[b"-lineinfo", b"--generate-line-info", b"-G", b"--device-debug"],
            Self::NvJitLink => &[b"-lineinfo", b"-g", b"-ptx"],
        };
        let is_real_target =
            |option: &&[u8]| option.split(|byte| b"= ".contains(byte)).any(|word| word.starts_with(b"sm_"));
        options.iter().any(is_real_target) && !options.iter().any(|option| keeping.contains(option))
    }

    /// # Safety
    /// `real` must be this compiler's function, and the rest valid arguments for it.
    unsafe fn call(
        self,
        real: Function,
        subject: *mut c_void,
        count: c_int,
        options: *const *const c_char,
    ) -> c_int {
        // SAFETY: there are `count` C strings. Null pointers are left for the real function to refuse.
        unsafe {
            let given = if count > 0 && !options.is_null() {
                std::slice::from_raw_parts(options, count as usize)
            } else {
                &[]
            };
            let texts: Option<Vec<_>> = given
                .iter()
                .map(|&option| (!option.is_null()).then(|| CStr::from_ptr(option).to_bytes()))
                .collect();
            if !texts.is_some_and(|texts| self.needs_line_info(&texts)) {
                return real(subject, count, options);
            }
            let extended = [given, &[c"-lineinfo".as_ptr()]].concat();
            real(subject, count + 1, extended.as_ptr())
        }
    }
}

/// Exports functions for programs that link to the libraries. Each passes on its return address, which tells
/// whose copy of the library is meant.
macro_rules! forward {
    ($compiler:ident: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            unsafe extern "C" fn body(
                subject: *mut c_void,
                count: c_int,
                options: *const *const c_char,
                caller: *const c_void,
            ) -> c_int {
                const NAME: &str = concat!(stringify!($name), "\0");
                // SAFETY: the name ends in a NUL, and the arguments are the program's own.
                unsafe {
                    let real = lookup::linked(Compiler::$compiler, NAME.as_ptr().cast(), caller);
                    Compiler::$compiler.call(real, subject, count, options)
                }
            }
            std::arch::naked_asm!("mov rcx, [rsp]", "jmp {}", sym body)
        }
    )*};
}

forward!(Nvrtc: nvrtcCompileProgram);
// The header turns a call into one of the function for its own release.
forward!(NvJitLink: nvJitLinkCreate
    __nvJitLinkCreate_12_0 __nvJitLinkCreate_12_1 __nvJitLinkCreate_12_2 __nvJitLinkCreate_12_3
    __nvJitLinkCreate_12_4 __nvJitLinkCreate_12_5 __nvJitLinkCreate_12_6 __nvJitLinkCreate_12_7
    __nvJitLinkCreate_12_8 __nvJitLinkCreate_12_9 __nvJitLinkCreate_13_0 __nvJitLinkCreate_13_1
    __nvJitLinkCreate_13_2 __nvJitLinkCreate_13_3 __nvJitLinkCreate_13_4 __nvJitLinkCreate_13_5
    __nvJitLinkCreate_13_6 __nvJitLinkCreate_13_7 __nvJitLinkCreate_13_8 __nvJitLinkCreate_13_9
);
