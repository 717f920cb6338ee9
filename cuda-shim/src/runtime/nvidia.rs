//! The tables that NVIDIA's runtime and libraries ask for, apart from those of the handshake and of storage.

use std::ffi::c_void;
use std::sync::atomic::AtomicU32;

use super::table::table;
use crate::api::{context, module};
use crate::boundary;
use crate::error::Error;
use crate::ffi::{Address, In, Out};
use crate::handle::Handle;
use crate::state::context::{Context, primary};
use crate::state::module::Module;

table!(
    RUNTIME,
    1 = load_module,
    2 = primary_context,
    3,
    4,
    5,
    6 = load_module,
    7 = succeed,
    8 = load_fatbin,
    9,
    10,
    11,
    12 = succeed
);
table!(HOOKS, 1, 2 = hook_flags::<1024>, 3, 4, 5, 6 = hook_flags::<14>);
table!(TOOLS_TLS, 1, 2 = current_context, 3);
table!(CONTEXT_CHECK, 1, 2 = check_context, 3 = succeed);
table!(
    CONTEXT_QUERIES,
    1,
    2,
    3,
    4 = context_id,
    5,
    6,
    7,
    8,
    9,
    10,
    11,
    12,
    13,
    14,
    15,
    16,
    17,
    18,
    19,
    20,
    21,
    22,
    23,
    24,
    25,
    26,
    27,
    28,
    29,
    30,
    31,
    32,
    33,
    34,
    35,
    36,
    37,
    38,
    39,
    40,
    41,
    42,
    43,
    44,
    45,
    46,
    47,
    48,
    49,
    50,
    51 = decline,
    52,
    53,
    54,
    55,
    56,
    57,
    58,
    59,
    60,
    61,
    62,
    63,
    64,
    65,
    66,
    67,
    68,
    69,
    70,
    71,
    72,
    73,
    74,
    75,
    76,
    77,
    78,
    79,
    80,
    81,
    82,
    83,
    84,
    85,
    86,
    87,
    88,
    89,
    90,
    91,
    92,
    93,
    94,
    95
);

/// Refuses, without a message, a query whose meaning is not known and whose caller goes on without it.
extern "C" fn decline() -> u32 {
    crate::error::code(Err(Error::NOT_SUPPORTED))
}

extern "C" fn succeed() -> u32 {
    0
}

/// Gives the handle without retaining the context.
extern "C" fn primary_context(context: Out<Handle<Context>>, device: i32) -> u32 {
    boundary::call("cudaSetDevice", false, || context.set(primary(device)?.handle))
}

extern "C" fn current_context(context: Out<Handle<Context>>) -> u32 {
    boundary::call("cuCtxGetCurrent", false, || context::get_current(context))
}

extern "C" fn context_id(context: Handle<Context>, id: Out<u64>) -> u32 {
    boundary::call("cuCtxGetId", false, || context::id(context, id))
}

/// # Safety
/// The image must be whole, as for `cuModuleLoadData`.
unsafe extern "C" fn load_module(module: Out<Handle<Module>>, wrapper: In<c_void>) -> u32 {
    // SAFETY: the caller promises a whole image.
    boundary::call("the runtime's module load", false, || unsafe {
        module::load_for_runtime(module, wrapper)
    })
}

/// # Safety
/// The image must be whole, as for `cuModuleLoadData`.
unsafe extern "C" fn load_fatbin(fatbin: In<c_void>, module: Out<Handle<Module>>) -> u32 {
    // SAFETY: the caller promises a whole image.
    unsafe { load_module(module, fatbin) }
}

/// Flags by which a profiler would ask to hear of the runtime's calls. All stay 0.
extern "C" fn hook_flags<const COUNT: usize>(flags: Out<*const AtomicU32>, count: Out<usize>) {
    static FLAGS: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; 1024];
    flags.set_optional(FLAGS.as_ptr());
    count.set_optional(COUNT);
}

extern "C" fn check_context(_: Handle<Context>, answer: Out<u32>) -> u32 {
    crate::error::code(answer.set(0))
}
