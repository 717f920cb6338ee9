//! A device's multiprocessors as a resource, and splitting them into groups for green contexts.

use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::report;
use crate::state::resource::{Description, MULTIPROCESSORS, PAIR, Resource, configured};

const WORK_QUEUES: [u32; 2] = [1000, 10000];

/// `CU_DEV_SM_RESOURCE_GROUP_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Group {
    count: u32,
    alignment: u32,
    _preferred_alignment: u32,
    flags: u32,
    locality_domain: u32,
    _reserved: [u32; 11],
}

/// Answers a query for a resource of type `kind`.
pub fn report(resource: Resource, result: Out<Resource>, kind: u32) -> Result {
    match kind {
        MULTIPROCESSORS => result.set(resource),
        _ if WORK_QUEUES.contains(&kind) => Err(report::unsupported("work queue resources are")),
        _ => Err(Error::INVALID_RESOURCE_TYPE),
    }
}

pub fn of_device(device: i32, result: Out<Resource>, kind: u32) -> Result {
    report(Resource::of_device(device)?, result, kind)
}

pub unsafe fn split_by_count(
    results: Out<Resource>,
    groups: Out<u32>,
    input: In<Resource>,
    remainder: Out<Resource>,
    flags: u32,
    least: u32,
) -> Result {
    const IGNORE_COSCHEDULING: u32 = 1;
    driver()?;
    let whole = input.get()?.for_splitting()?;
    require(flags <= 2 && least <= whole.count)?;
    let grain =
        if flags == IGNORE_COSCHEDULING { PAIR } else { Resource::of_device(whole.device())?.alignment };
    let count = least.max(1).next_multiple_of(grain).min(whole.count.max(1));
    if results.is_null() {
        return groups.set(whole.count / count);
    }
    let (made, whole) = (groups.get()?.min(whole.count / count), Resource { alignment: grain, ..whole });
    require(made > 0)?;
    // SAFETY: the manual requires room for as many results as `groups` held, and `made` is no more.
    unsafe { results.fill(made as usize, std::iter::repeat(Resource { count, ..whole })) }?;
    remainder.set_optional(whole.remainder(whole.count - made * count));
    groups.set(made)
}

pub unsafe fn split(
    results: Out<Resource>,
    count: u32,
    input: In<Resource>,
    remainder: Out<Resource>,
    flags: u32,
    groups: Out<Group>,
) -> Result {
    const BACKFILL: u32 = 1;
    const IN_LOCALITY_DOMAIN: u32 = 2;
    driver()?;
    let whole = input.get()?.for_splitting()?;
    let (usual, mut left) = (Resource::of_device(whole.device())?.alignment, whole.count);
    require(flags == 0 && count > 0)?;
    for index in 0..count as usize {
        // SAFETY: the manual requires `count` elements in each array.
        let group = unsafe { groups.offset(index) }?.get()?;
        let alignment = if group.alignment == 0 { usual } else { group.alignment };
        let grain = if group.flags & BACKFILL == 0 { alignment } else { PAIR };
        require(alignment.is_multiple_of(PAIR) && alignment <= if usual == PAIR { PAIR } else { 32 })?;
        require(
            group.flags < 8 && (group.flags & IN_LOCALITY_DOMAIN == 0 || group.locality_domain as i32 <= 0),
        )?;
        let count = if group.count == 0 { left / grain * grain } else { group.count };
        configured(
            count <= left && count.is_multiple_of(grain) && (count >= alignment || results.is_null()),
        )?;
        left -= count;
        // SAFETY: the manual requires `count` elements in each array.
        unsafe { groups.offset(index) }?.set(Group { count, ..group })?;
        if !results.is_null() {
            // SAFETY: the manual requires `count` elements in each array.
            unsafe { results.offset(index) }?.set(Resource {
                count,
                alignment,
                flags: group.flags,
                ..whole
            })?;
        }
    }
    remainder.set_optional(Resource { alignment: PAIR, ..whole }.remainder(left));
    Ok(())
}

pub unsafe fn describe(description: Out<Handle<Description>>, parts: In<Resource>, count: u32) -> Result {
    driver()?;
    require(count > 0)?;
    let mut all = parts.get()?.checked()?;
    for index in 1..count as usize {
        // SAFETY: the manual requires `count` elements in each array.
        let part = unsafe { parts.at(index) }?.checked()?;
        configured(
            part.origin.split != 0
                && (part.origin.split, part.alignment) == (all.origin.split, all.alignment),
        )?;
        all.count += part.count;
        configured(all.checked().is_ok())?;
    }
    description.set_with(|| Ok(Handle::new(Description(all.of_split(0)))))
}
