//! `--log api` and `--trace`: each call that returns, with its arguments and what it gave back.

use crate::{error, report, trace};
use std::sync::LazyLock;
use std::time::Instant;

const MOST_TEXT_BYTES: usize = 200;

static IS_PRINTED: LazyLock<bool> = LazyLock::new(|| options::Log::from_environment().api);

#[inline]
pub fn is_on() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| *IS_PRINTED || options::asks_for_trace());
    *IS_ON
}

/// What a parameter of an exported function is, going by the name of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    /// A size, an address or flags.
    Wide,
    Float,
    /// With the name of the object's type.
    Handle(&'static str),
    Text,
    In,
    /// With the name of the result's type.
    Out(&'static str),
    /// A callback, or a structure passed by value.
    Other,
}

impl Kind {
    pub fn of(type_name: &'static str) -> Self {
        let (path, inner) = type_name.split_once('<').unwrap_or((type_name, ""));
        match (path.rsplit("::").next().unwrap_or_default(), inner.strip_suffix('>').unwrap_or(inner)) {
            _ if path.starts_with('*') => Self::Other,
            ("i32", _) => Self::Signed,
            ("u8" | "u16" | "u32", _) => Self::Unsigned,
            ("u64" | "usize", _) => Self::Wide,
            ("f32", _) => Self::Float,
            ("Handle", inner) => Self::Handle(inner),
            ("In", inner) if inner == std::any::type_name::<std::ffi::c_char>() => Self::Text,
            ("In", _) => Self::In,
            ("Out", inner) => Self::Out(inner),
            _ => Self::Other,
        }
    }
}

pub struct Argument {
    kind: Kind,
    /// `None` for a structure that no register holds.
    bits: Option<u64>,
}

/// Any parameter of an exported function.
pub trait Parameter {
    fn argument(&self) -> Argument;
}

impl<T: Copy> Parameter for T {
    fn argument(&self) -> Argument {
        // SAFETY: `self` has that size, and the API's types of up to eight bytes have no padding.
        unsafe { Argument::read(std::any::type_name::<T>(), std::ptr::from_ref(self).cast(), size_of::<T>()) }
    }
}

impl Argument {
    #[cold]
    unsafe fn read(type_name: &'static str, value: *const u8, size: usize) -> Self {
        let mut bytes = [0; 8];
        // SAFETY: by the caller's promise.
        let copied = bytes.get_mut(..size).map(|part| unsafe { value.copy_to(part.as_mut_ptr(), size) });
        Self { kind: Kind::of(type_name), bits: copied.map(|()| u64::from_le_bytes(bytes)) }
    }

    fn show(&self, succeeded: bool) -> String {
        let Some(bits) = self.bits else { return "{...}".into() };
        match self.kind {
            Kind::Signed => (bits as i32).to_string(),
            Kind::Unsigned => (bits as u32).to_string(),
            Kind::Wide if bits < 1 << 32 => bits.to_string(),
            Kind::Float => f32::from_bits(bits as u32).to_string(),
            Kind::Handle(_) | Kind::Text | Kind::In | Kind::Out(_) if bits == 0 => "NULL".into(),
            Kind::Text => {
                let bytes = peek(bits, MOST_TEXT_BYTES);
                let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
                format!("\"{}\"{}", text.escape_ascii(), if text.len() < bytes.len() { "" } else { "..." })
            }
            Kind::Out(inner) if succeeded => match result_at(bits, Kind::of(inner), inner) {
                Some(result) => format!("[{}]", result.show(false)),
                None => format!("{bits:#x}"),
            },
            _ => format!("{bits:#x}"),
        }
    }
}

/// What a call left at `address`, if that is one number or handle.
fn result_at(address: u64, kind: Kind, type_name: &str) -> Option<Argument> {
    let size = match kind {
        Kind::Wide | Kind::Handle(_) => 8,
        Kind::Signed | Kind::Float => 4,
        // Bytes are a buffer.
        Kind::Unsigned if type_name == "u32" => 4,
        _ => return None,
    };
    let bytes = Some(peek(address, size)).filter(|bytes| bytes.len() == size)?;
    Some(Argument { kind, bits: Some(bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))) })
}

/// Up to `length` bytes. The kernel reads them, since a pointer that the call had no use for may be wild.
fn peek(address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0_u8; length];
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
    let remote = libc::iovec { iov_base: address as _, iov_len: length };
    // SAFETY: only `bytes` is written, within its length.
    let read = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    bytes.truncate(read.max(0) as usize);
    bytes
}

/// Logs a call, whose arguments are `None` if the library has no use for them.
#[cold]
pub fn returned(name: &str, start: Instant, arguments: Option<&[&dyn Parameter]>, code: u32) {
    let shown = |all: &[&dyn Parameter]| {
        all.iter().map(|&one| one.argument().show(code == 0)).collect::<Vec<_>>().join(", ")
    };
    let describe = || (arguments.map_or("...".into(), shown), error::name(code).into_owned());
    trace::call(name, start, describe);
    if *IS_PRINTED {
        let (arguments, result) = describe();
        report::note(format_args!("{name}({arguments}) = {result}"));
    }
}
