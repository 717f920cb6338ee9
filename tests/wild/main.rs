//! Kernels that are given the host's addresses, or ones far from their own memory, fault and touch nothing.

mod canaries;
mod forms;
mod kernel;

use std::env;
use std::ffi::{c_int, c_void};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use canaries::{CANARY, Canaries, Canary};
use cuda_sim_tests::Library;
use cuda_sim_tests::driver::{CudaError, Driver, Geometry};
use fastrand::Rng;
use forms::{Form, Space};
use kernel::{AddressPattern, Shape};
use libtest_mimic::{Arguments, Trial};

/// Options are fixed for a process, so each setting has a child, which has this variable.
const CHILD: &str = "CUDA_SIM_TEST_CHILD";
const SETTINGS: [(&str, &str); 5] = [
    ("CUDA_SIM_ENGINE", "auto"),
    ("CUDA_SIM_ENGINE", "interpreter"),
    ("CUDA_SIM_SIMD", "avx2"),
    ("CUDA_SIM_SIMD", "portable"),
    ("CUDA_SIM_CHECK", "1"),
];
/// An illegal address or instruction, a misaligned address, the wrong state space, and a call to nothing.
const FAULTS: [c_int; 5] = [700, 715, 716, 717, 718];

fn main() -> Result<ExitCode> {
    if env::var_os(CHILD).is_some() {
        return attempt_all().map(|()| ExitCode::SUCCESS);
    }
    let trials = SETTINGS.map(|(name, value)| {
        Trial::test(format!("{name}={value}"), move || {
            let variables = [(CHILD, "1"), ("CUDA_SIM_GPU", "h100"), (name, value)];
            let output = cuda_sim_tests::child(&env::current_exe()?, &variables).output()?;
            let [stdout, stderr] =
                [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            let last = stderr.lines().rev().take(8).collect::<Vec<_>>();
            match stdout == "passed\n" && !stderr.contains("panicked") {
                true => Ok(()),
                false => Err(format!("{}\n{stdout}{last:#?}", output.status).into()),
            }
        })
    });
    Ok(libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code())
}

/// Runs all the attempts, and prints each failure.
fn attempt_all() -> Result<()> {
    let number = |name, default| env::var(name).map_or(Ok(default), |value| value.parse());
    let mut random = Rng::with_seed(number("CUDA_SIM_TEST_SEED", 0)?);
    let mut on_stack = Canary([0; _]);
    let (library, canaries) = (Library::from_env()?, Canaries::new(&mut on_stack)?);
    for form in forms::all() {
        for _ in 0..number("CUDA_SIM_TEST_ROUNDS", 6)? {
            let stride = if form.by_lane { random.choice([0, 16, 32, width(&form)]).unwrap_or(0) } else { 0 };
            let shape = Shape { stride, is_masked: form.by_lane && random.bool() };
            let aim = wild_aim(&mut random, &form, shape, &canaries);
            if let Err(error) = attempt(&library, &form, shape, &aim) {
                println!("{} {shape:?} {aim:x?}: {error:#}", form.text);
            }
            ensure!(canaries.are_whole(), "{} {shape:?} {aim:x?} wrote to the host", form.text);
        }
    }
    println!("passed");
    Ok(())
}

/// The stride that makes a warp's accesses adjacent, for the scalar ones.
fn width(form: &Form) -> u32 {
    let opcode = form.text.split(' ').next().unwrap_or_default();
    let bits = opcode.rsplit('.').next().and_then(|ty| ty.get(1..)?.parse::<u32>().ok());
    let is_scalar = ["ld.", "st.", "atom.", "red."].iter().any(|name| opcode.starts_with(name));
    bits.filter(|_| is_scalar && !opcode.contains(".v")).map_or(16, |bits| bits / 8)
}

fn wild_aim(random: &mut Rng, form: &Form, shape: Shape, canaries: &Canaries) -> AddressPattern {
    let is_narrow = !form.is_generic && !matches!(form.home, Space::Global | Space::Nowhere);
    let (is_relative, target) = loop {
        let host = random.choice(canaries.addresses()).unwrap_or(0);
        // A GPU cuts a narrow address to 32 bits, of which the top 8 may be a block's rank.
        if random.u8(..3) > 0 && !(is_narrow && host & 0xff_0000 == 0) {
            break (false, host);
        } else if random.u8(..3) == 0 {
            // Past any good memory, and short of the next allocation.
            break (true, (random.choice([-1, 1]).unwrap_or(1) * (random.i64(8..64) << 17)) as u64);
        }
    };
    let index = random.choice([0, 0, -1000, i32::MIN, i32::MAX - 100]).unwrap_or(0);
    let start = target.wrapping_add_signed(-i64::from(index) * i64::from(shape.stride));
    let mask = [u32::MAX, 1 << random.u8(..32), 0xff << (8 * random.u8(..4)), random.u32(1..)];
    AddressPattern { is_relative, start, index, mask: mask[random.usize(..mask.len())] }
}

fn attempt(library: &Library, form: &Form, shape: Shape, aim: &AddressPattern) -> Result<()> {
    let driver = Driver::open(&library.path)?;
    // SAFETY: it is open already.
    let api = unsafe { libloading::Library::new(library.path.as_os_str()) }?;
    let outcome = launch_good_then_wild(&driver, &api, form, shape, aim);
    // SAFETY: the signature is that of cuda.h.
    let reset = unsafe { api.get::<unsafe extern "C" fn(c_int) -> c_int>("cuDevicePrimaryCtxReset_v2")?(0) };
    ensure!(reset == 0, "cannot reset the context");
    outcome
}

fn launch_good_then_wild(
    driver: &Driver,
    api: &libloading::Library,
    form: &Form,
    shape: Shape,
    aim: &AddressPattern,
) -> Result<()> {
    let function = driver.function(driver.load(kernel::ptx(form, shape).as_bytes())?, "wild")?;
    let (global, map) = (driver.allocate(kernel::BYTES as u64, false)?, driver.allocate(128, false)?);
    driver.write(global, &[0; kernel::BYTES])?;
    driver.write(map, &tensor_map(api, global)?)?;
    // Managed memory can still be read after a fault.
    let out_bytes = 32 * kernel::THREADS as usize;
    let out = driver.allocate(out_bytes as u64, true)?;
    let launch = |aim: &AddressPattern| {
        // SAFETY: the arguments are the kernel's.
        unsafe {
            driver.launch(function, Geometry::linear(2, kernel::THREADS), &aim.arguments([global, map, out]))
        }?;
        driver.synchronize()
    };
    if form.home != Space::Nowhere {
        launch(&AddressPattern::GOOD).context("with a good address")?;
    }
    let code = launch(aim).err().context("it did not fault")?.downcast::<CudaError>()?.code;
    ensure!(FAULTS.contains(&code), "the error is {code}");
    // SAFETY: it is managed memory of that size, and the kernel has ended.
    let results = unsafe { std::slice::from_raw_parts(out as *const u8, out_bytes) };
    ensure!(!results.contains(&CANARY), "it read from the host");
    Ok(())
}

/// Encodes a tensor map for 64 bytes at an address, in boxes of 16.
fn tensor_map(api: &libloading::Library, address: u64) -> Result<Vec<u8>> {
    type Encode =
        unsafe extern "C" fn(*mut c_void, u32, u32, u64, &u64, &u64, &u32, &u32, u32, u32, u32, u32) -> c_int;
    let mut map = Box::new(Canary([0; _]));
    // SAFETY: the signature is that of cuda.h, and the map is large and aligned enough.
    let result = unsafe {
        api.get::<Encode>("cuTensorMapEncodeTiled")?(
            map.0.as_mut_ptr().cast(),
            0,
            1,
            address,
            &64,
            &0,
            &16,
            &1,
            0,
            0,
            0,
            0,
        )
    };
    ensure!(result == 0, "cuTensorMapEncodeTiled returned {result}");
    Ok(map.0[..128].into())
}
