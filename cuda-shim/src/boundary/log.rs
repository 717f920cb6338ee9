//! `--log api` and `--trace`: each call that returns, with its arguments and what it gave back.

use std::sync::LazyLock;
use std::time::Instant;

use super::parameter::{Argument, Kind, Parameter};
use crate::{error, report, trace};

const MOST_TEXT_BYTES: usize = 200;

static IS_PRINTED: LazyLock<bool> = LazyLock::new(|| options::Log::from_environment().api);

#[inline]
pub fn is_on() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| *IS_PRINTED || options::asks_for_trace());
    *IS_ON
}

impl Argument {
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

/// Reads up to `length` bytes through the operating system, since a pointer that the call had no use for may be wild.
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
