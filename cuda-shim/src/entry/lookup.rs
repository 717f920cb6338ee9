//! Driver entry point access: how `cuGetProcAddress` chooses among the variants of a function.

use std::collections::HashMap;
use std::sync::LazyLock;

use options::identity::CUDA_VERSION;

use super::{EntryPoint, table};
use crate::error::{Error, Result, require};
use crate::ffi::{Address, Out, Text};

/// `CUdriverProcAddressQueryResult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Lookup {
    Found,
    NoSuchSymbol,
    VersionTooOld,
}

/// The newest variant of `name` that release `version` has, and its per-thread twin if that is preferred.
pub(super) fn find(name: &str, version: i32, per_thread: bool) -> Result<&'static EntryPoint, Lookup> {
    static BY_NAME: LazyLock<HashMap<&str, Vec<&EntryPoint>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        table::all().for_each(|entry| by_name.entry(entry.name()).or_default().push(entry));
        by_name
    });
    let variants = BY_NAME.get(name).ok_or(Lookup::NoSuchSymbol)?.iter().copied();
    let usable = variants.filter(|entry| entry.since <= version && (per_thread || !entry.is_per_thread()));
    usable.max_by_key(|entry| (entry.is_per_thread(), entry.since)).ok_or(Lookup::VersionTooOld)
}

pub(super) fn proc_address_v2(
    name: Text,
    function: Out<Address>,
    version: i32,
    flags: u64,
    status: Out<Lookup>,
) -> Result {
    const PER_THREAD_DEFAULT_STREAM: u64 = 2;
    function.set(Address(std::ptr::null()))?;
    require(version <= CUDA_VERSION && flags <= PER_THREAD_DEFAULT_STREAM)?;
    let found = find(&name.c_str()?.to_string_lossy(), version, flags == PER_THREAD_DEFAULT_STREAM);
    status.set_optional(found.err().unwrap_or(Lookup::Found));
    found.map_or(Ok(()), |entry| function.set(entry.address))
}

/// Unlike its successor, this one fails when it finds nothing, and the 11.8 runtime depends on that.
pub(super) fn proc_address(name: Text, function: Out<Address>, version: i32, flags: u64) -> Result {
    proc_address_v2(name, function, version, flags, Out::DECLINED)?;
    if function.get()?.0.is_null() { Err(Error::NOT_FOUND) } else { Ok(()) }
}
