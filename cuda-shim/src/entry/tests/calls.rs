//! Calls every exported function with null and wild arguments, before and after `cuInit`.

use std::env;
use std::process::Command;

use super::{Answer, Kind, table};
use crate::entry::EntryPoint;
use crate::error::{Error, code};

const IN_CHILD: &str = "CUDA_SIM_TEST_CALLS";
/// More than any function has, and more than the largest structure that is passed by value.
const WORDS: usize = 24;

/// Stands for a new object of the type that each parameter wants.
const LIVE: u64 = 0x11fe;

/// What each kind of parameter is given. Sizes, addresses and callbacks are always 0.
#[derive(Clone, Copy, Debug)]
struct Filling {
    handle: u64,
    number: u64,
    /// Whether pointers lead to zeros, or are null.
    points: bool,
}

/// The x86-64 convention lets a caller pass more arguments than are read.
fn invoke(entry: &EntryPoint, arguments: &[u64]) -> u32 {
    #[repr(C)]
    struct OnStack([u64; WORDS - 6]);
    type Any = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, OnStack) -> u32;
    let mut words = [0; WORDS];
    words[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f, rest @ ..] = words;
    // SAFETY: every parameter type takes the zeros and handles that it gets, and each pointer is null or valid.
    unsafe {
        std::mem::transmute::<*const std::ffi::c_void, Any>(entry.address.0)(a, b, c, d, e, f, OnStack(rest))
    }
}

fn named(symbol: &str) -> &'static EntryPoint {
    table::all().find(|entry| entry.symbol == symbol).unwrap()
}

/// The handle of a new object, or null for a type that takes more than a call or two to make.
fn make(ty: &str) -> u64 {
    let ptx = c".version 7.0 .target sm_52 .address_size 64 .entry k(.param .u32 a) { ret; }".as_ptr() as u64;
    let name = c"k".as_ptr() as u64;
    let (symbol, rest) = match ty.rsplit("::").next().unwrap() {
        "Context" => ("cuCtxGetCurrent", vec![]),
        "Stream" => ("cuStreamCreate", vec![]),
        "Event" => ("cuEventCreate", vec![]),
        "Pool" => ("cuDeviceGetDefaultMemPool", vec![]),
        "Module" => ("cuModuleLoadData", vec![ptx]),
        "Function" => ("cuModuleGetFunction", vec![make("Module"), name]),
        "Library" => ("cuLibraryLoadData", vec![ptx]),
        "Kernel" => ("cuLibraryGetKernel", vec![make("Library"), name]),
        "Graph" => ("cuGraphCreate", vec![]),
        "Node" => ("cuGraphAddEmptyNode", vec![make("Graph")]),
        "Exec" => ("cuGraphInstantiateWithFlags", vec![make("Graph")]),
        "TextureReference" => ("cuTexRefCreate", vec![]),
        "Array" => ("cuArrayCreate_v2", vec![const { &[4_u64, 4, 1 << 32 | 0x20] }.as_ptr() as u64]),
        _ => return 0,
    };
    // Earlier calls have left captures open, which would forbid making an array.
    crate::state::capturing::MODE.set(2);
    let mut handle = 0_u64;
    assert_eq!(invoke(named(symbol), &[vec![&raw mut handle as u64], rest].concat()), 0, "{symbol}");
    handle
}

/// The result, and whether the function takes a handle.
fn call(entry: &EntryPoint, filling: Filling) -> (u32, bool) {
    let parameters = if let Answer::Works(parameters) = entry.row.answer { parameters() } else { Vec::new() };
    let mut buffers = vec![[0_u128; 128]; parameters.len()];
    let mut arguments = Vec::new();
    for (&(kind, size), buffer) in parameters.iter().zip(&mut buffers) {
        match kind {
            Kind::Handle(ty) if filling.handle == LIVE => arguments.push(make(ty)),
            Kind::Handle(_) => arguments.push(filling.handle),
            Kind::Signed | Kind::Unsigned => arguments.push(filling.number),
            Kind::Text | Kind::In | Kind::Out(_) if filling.points => {
                arguments.push(buffer.as_mut_ptr() as u64)
            }
            // These take no integer register.
            Kind::Float => {}
            _ if size > 16 => {}
            _ => arguments.extend(vec![0; size.div_ceil(8)]),
        }
    }
    // The last line names a call that crashes.
    println!("{} {filling:x?}", entry.symbol);
    (invoke(entry, &arguments), parameters.iter().any(|&(kind, _)| matches!(kind, Kind::Handle(_))))
}

/// The functions that the manual lets succeed before `cuInit`.
fn needs_no_init(symbol: &str) -> bool {
    let starts = ["cuGetError", "cuDriverGetVersion", "cuGetProcAddress", "cuLogs", "cuCoredump"];
    starts.iter().any(|start| symbol.starts_with(start))
}

fn call_everything() {
    const WILD: u64 = 0x7bad_0000_1230;
    let mut wrong = Vec::new();
    let (mut context, mut event) = (0_u64, 0_u64);
    for stage in ["before cuInit", "without a context", "with a context"] {
        // The last is a live handle of a type that few functions take, and those are left out.
        let handles = [0, WILD, u64::MAX, if context == 0 { 0 } else { LIVE }, event];
        for (handle, number, points) in handles.into_iter().flat_map(|handle| {
            [(handle, 0, false), (handle, 0, true), (handle, 1, true), (handle, u64::MAX, false)]
        }) {
            let is_foreign = handle == event && event != 0;
            for entry in table::all().filter(|entry| entry.symbol != "cuInit") {
                if is_foreign && entry.symbol.contains("Event") {
                    continue;
                }
                // Some calls change the current context.
                if stage != "before cuInit" {
                    assert_eq!(invoke(named("cuCtxSetCurrent"), &[context]), 0);
                }
                if context != 0 {
                    assert_eq!(invoke(named("cuDevicePrimaryCtxRetain"), &[&raw mut context as u64, 0]), 0);
                }
                let (result, takes_handle) = call(entry, Filling { handle, number, points });
                let is_right = match entry.row.answer {
                    Answer::Works(_) if result != 0 => result != code(Err(Error::UNKNOWN)),
                    Answer::Works(_) if stage == "before cuInit" => needs_no_init(entry.symbol),
                    Answer::Works(_) => handle == 0 || handle == LIVE || !takes_handle,
                    Answer::Headless { error, .. } if context != 0 => result == code(Err(error)),
                    _ => result != 0,
                };
                if !is_right {
                    wrong.push(format!(
                        "{} gave {result} {stage}, for {handle:#x} {number:#x} {points}",
                        entry.symbol
                    ));
                }
            }
        }
        assert_eq!(invoke(named("cuInit"), &[0]), 0);
        if stage == "without a context" {
            assert_eq!(invoke(named("cuDevicePrimaryCtxRetain"), &[&raw mut context as u64, 0]), 0);
            assert_eq!(invoke(named("cuCtxSetCurrent"), &[context]), 0);
            assert_eq!(invoke(named("cuEventCreate"), &[&raw mut event as u64, 0]), 0);
        }
    }

    wrong.iter().for_each(|line| println!("wrong: {line}"));
    println!("all were called");
}

/// The calls are made in a process of their own, which has not called `cuInit`, and whose exit status the library may
/// change.
#[test]
fn no_function_crashes_or_accepts_a_wild_handle() {
    if env::var_os(IN_CHILD).is_some() {
        return call_everything();
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.args(["--nocapture", "no_function_crashes"]).env(IN_CHILD, "1").output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let last = stdout.lines().rfind(|line| line.starts_with("cu"));
    assert!(stdout.contains("all were called"), "{} in {last:?}\n{stderr}", output.status);
    assert!(!stderr.contains("panicked"), "{stderr}");
    let wrong: Vec<_> = stdout.lines().filter_map(|line| line.strip_prefix("wrong: ")).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}
