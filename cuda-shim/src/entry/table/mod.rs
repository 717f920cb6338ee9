//! Every exported function, with the release of CUDA that introduced it.
//!
//! An implemented row is `SYMBOL RELEASE | PER_THREAD_TWIN RELEASE = function(parameter types);`. A headless group
//! is `"WHAT THE GPU LACKS", WHAT IS CHECKED FIRST, ERROR { symbols }`. An unfinished symbol names itself on stderr
//! and returns `CUDA_ERROR_NOT_SUPPORTED`. The unsuffixed memory functions among those are the 32-bit API of CUDA 2.

mod devices;
mod general;
mod graphs;
mod interop;
mod launches;
mod memory;
mod modules;
mod streams;
mod textures;

use std::ffi::{c_char, c_void};

use super::{EntryPoint, entry_points, export};
use crate::api::*;
use crate::ffi::{Address, In, Out, Text};
use crate::handle::Handle;
use crate::state;

type Array = Handle<state::texture::array::Array>;
type Context = Handle<state::context::Context>;
type Event = Handle<state::event::Event>;
type Exec = Handle<state::graph::exec::Exec>;
type Function = Handle<state::function::Function>;
type Graph = Handle<state::graph::Graph>;
type Kernel = Handle<state::library::Kernel>;
type Library = Handle<state::library::Library>;
type Mipmap = Handle<state::texture::array::Mipmap>;
type Module = Handle<state::module::Module>;
type Node = Handle<state::graph::Node>;
type Pool = Handle<state::pool::Pool>;
type Stream = Handle<state::stream::Stream>;
type SurfObject = Handle<state::texture::object::SurfaceObject>;
type SurfRef = Handle<state::texture::reference::SurfaceReference>;
type TexObject = Handle<state::texture::object::TextureObject>;
type TexRef = Handle<state::texture::reference::TextureReference>;
type UserObject = Handle<state::graph::user_object::UserObject>;

pub(super) fn all() -> impl Iterator<Item = &'static EntryPoint> {
    [
        general::ENTRY_POINTS,
        devices::ENTRY_POINTS,
        modules::ENTRY_POINTS,
        memory::ENTRY_POINTS,
        textures::ENTRY_POINTS,
        streams::ENTRY_POINTS,
        launches::ENTRY_POINTS,
        graphs::ENTRY_POINTS,
        interop::ENTRY_POINTS,
    ]
    .into_iter()
    .flatten()
}
