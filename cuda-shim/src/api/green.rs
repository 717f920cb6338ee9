//! Green contexts.

use std::sync::Arc;

use super::barrier;
use super::resource::report;
use super::stream::{NON_BLOCKING, create_with_priority};
use crate::error::{Error, Result, require};
use crate::ffi::Out;
use crate::handle::Handle;
use crate::state::context::{self, Context};
use crate::state::event::Event;
use crate::state::green::Green;
use crate::state::resource::{Description, MULTIPROCESSORS, Resource};
use crate::state::stream::{self, Stream};
use crate::state::{primary, teardown};

pub fn create(
    green: Out<Handle<Green>>,
    description: Handle<Description>,
    device: i32,
    flags: u32,
) -> Result {
    context::primary(device)?;
    let resource = description.get()?.0;
    require(flags <= 1 && resource.device() == device)?;
    green.set_with(|| {
        primary::retain(device)?;
        Ok(Green::register(device, resource))
    })
}

pub fn destroy(green: Handle<Green>) -> Result {
    let context = Arc::clone(&green.remove()?.context);
    teardown::clear(&context);
    context.handle.remove()?;
    primary::release(context.device)
}

pub fn convert(context: Out<Handle<Context>>, green: Handle<Green>) -> Result {
    context.set(green.get()?.context.handle)
}

pub fn id(green: Handle<Green>, id: Out<u64>) -> Result {
    let green = if green.is_null() { Green::current().ok_or(Error::INVALID_CONTEXT) } else { green.get() };
    id.set(green?.handle.bits())
}

pub fn create_stream(stream: Out<Handle<Stream>>, green: Handle<Green>, flags: u32, priority: i32) -> Result {
    let green = green.get()?;
    require(flags == NON_BLOCKING)?;
    let covered = context::CURRENT.replace(green.context.handle);
    let created = create_with_priority(stream, flags, priority);
    context::CURRENT.set(covered);
    created
}

pub fn record(green: Handle<Green>, event: Handle<Event>) -> Result {
    barrier::record(green.get()?.context.handle, event)
}

pub fn wait(green: Handle<Green>, event: Handle<Event>) -> Result {
    barrier::wait(green.get()?.context.handle, event)
}

pub fn of_stream(stream: Handle<Stream>, green: Out<Handle<Green>>) -> Result {
    green.set(Green::of_stream(stream)?.map_or(Handle::NULL, |found| found.handle))
}

pub fn contexts_of_stream(
    stream: Handle<Stream>,
    context: Out<Handle<Context>>,
    green: Out<Handle<Green>>,
) -> Result {
    context.set_optional(stream::resolve(stream)?.context.handle);
    green.set_optional(Green::of_stream(stream)?.map_or(Handle::NULL, |found| found.handle));
    Ok(())
}

pub fn context_of_stream(stream: Handle<Stream>, context: Out<Handle<Context>>) -> Result {
    let own = stream::resolve(stream)?.context.handle;
    context.set(Green::of_stream(stream)?.map_or(own, |found| found.context.handle))
}

fn resource_in(green: Option<Arc<Green>>, device: i32) -> Result<Resource> {
    green.map_or_else(|| Resource::of_device(device), |green| Ok(green.resource))
}

pub fn resource(green: Handle<Green>, result: Out<Resource>, kind: u32) -> Result {
    report(green.get()?.resource, result, kind)
}

pub fn resource_of_context(context: Handle<Context>, result: Out<Resource>, kind: u32) -> Result {
    let context = context::given_or_current(context)?;
    report(resource_in(Green::of(&context), context.device)?, result, kind)
}

pub fn resource_of_stream(stream: Handle<Stream>, result: Out<Resource>, kind: u32) -> Result {
    let resource = resource_in(Green::of_stream(stream)?, stream::resolve(stream)?.context.device)?;
    if kind == MULTIPROCESSORS { result.set(resource) } else { Err(Error::INVALID_RESOURCE_TYPE) }
}
