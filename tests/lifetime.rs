//! Processes that are cut short, unload the driver, lack address space, or run side by side end as they should.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use cuda_sim_tests::driver::{Buffer, CudaError, Driver, Geometry};
use cuda_sim_tests::{Library, profile_dir};
use libloading::os::unix;
use libtest_mimic::{Arguments, Trial};
use wait_timeout::ChildExt;

/// Makes this program a CUDA program, and says which.
const ROLE: &str = "CUDA_SIM_TEST_ROLE";
/// The time after which a process counts as hung. No working one comes near it.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const STOPPED: &str = "work still running";

const PTX: &str = ".version 8.0\n.target sm_80\n.address_size 64
.entry count(.param .u64 out) { .reg .b64 a; ld.param.u64 a, [out]; red.global.add.u32 [a], 1; }
.entry forever(.param .u64 out) { .reg .b64 a; ld.param.u64 a, [out]; L: red.global.add.u32 [a], 1; bra L; }
.entry deep(.param .u64 out) {
    .local .b8 array[200000]; .reg .b64 a;
    st.local.u8 [array+199999], 1; bar.sync 0; ld.param.u64 a, [out]; red.global.add.u32 [a], 1;
}\0";

type Test = fn() -> Result<()>;

fn main() -> Result<ExitCode> {
    if let Ok(role) = env::var(ROLE) {
        return run_role(&role).map(|()| ExitCode::SUCCESS);
    }
    let tests: [(&str, Test); _] = [
        ("exit_with_a_kernel_running", exit_with_a_kernel_running),
        ("exit_while_another_thread_waits", exit_while_another_thread_waits),
        ("ctrl_c", ctrl_c),
        ("ctrl_c_with_a_handler_that_exits", ctrl_c_with_a_handler_that_exits),
        ("dlclose", || succeeds(child_in_role("dlclose")?)),
        ("limited_address_space", limited_address_space),
        ("sixteen_processes", sixteen_processes),
    ];
    let trials = tests
        .map(|(name, test)| Trial::test(name, move || Ok(test().map_err(|error| format!("{error:#}"))?)));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code())
}

fn launch<'a>(driver: &'a Driver, kernel: &str, blocks: u32) -> Result<Buffer<'a>> {
    let (function, out) = (driver.function(driver.load(PTX.as_bytes())?, kernel)?, driver.upload(&[0; 4])?);
    // SAFETY: each kernel takes one address.
    unsafe { driver.launch(function, Geometry::linear(blocks, 1024), &[out.argument()]) }?;
    Ok(out)
}

fn count(driver: &Driver, kernel: &str) -> Result<()> {
    ensure!(launch(driver, kernel, 8)?.download()? == 8192_u32.to_le_bytes(), "the count is wrong");
    Ok(())
}

fn run_role(role: &str) -> Result<()> {
    let path = Library::from_env()?.path;
    let driver: &Driver = Box::leak(Box::new(Driver::open(&path)?));
    let start = || {
        std::mem::forget(launch(driver, "forever", 8)?);
        println!("running");
        anyhow::Ok(())
    };
    match role {
        "count" => count(driver, "count")?,
        "leave" => start()?,
        "wait" => start().and_then(|()| driver.synchronize())?,
        "exit-from-thread" => {
            start()?;
            thread::spawn(|| {
                thread::sleep(Duration::from_millis(100));
                std::process::exit(7)
            });
            _ = driver.synchronize();
            loop {
                thread::park();
            }
        }
        "handle" => {
            extern "C" fn leave(_: i32) {
                std::process::exit(7)
            }
            // SAFETY: `exit` is not safe in a handler, but programs do this, and a real driver lets them.
            unsafe { libc::signal(libc::SIGINT, leave as *const () as usize) };
            start().and_then(|()| driver.synchronize())?;
        }
        "dlclose" => {
            let out = launch(driver, "count", 4000)?;
            // SAFETY: it is open already, and the second close is that of `Driver::open`.
            unsafe {
                let handle = unix::Library::new(path.as_os_str())?.into_raw();
                (0..2).try_for_each(|_| unix::Library::from_raw(handle).close())?;
            }
            let again = Driver::open(&path)?;
            ensure!(out.download()? == 4_096_000_u32.to_le_bytes(), "the count is wrong");
            count(&again, "count")?;
        }
        "too-much" => {
            count(driver, "count")?;
            for is_managed in [false, true] {
                let error = driver.allocate(2 << 30, is_managed).err().context("it had 2 GiB")?;
                ensure!(error.downcast::<CudaError>()?.code == 2, "that is not OUT_OF_MEMORY");
            }
            count(driver, "count")?;
        }
        "deep" => count(driver, "deep")?,
        _ => bail!("there is no such role"),
    }
    println!("done");
    Ok(())
}

fn child_in_role(role: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.env(ROLE, role).env("CUDA_SIM_HOST_THREADS", "2");
    Ok(command)
}

/// Runs `script` under `cuda-sim run`, with this program as `$0`.
fn under_run(role: &str, options: &[&str], script: &str) -> Result<Command> {
    let mut command = Command::new(profile_dir()?.join("cuda-sim"));
    command
        .arg("run")
        .args(options)
        .args(["--", "sh", "-c", script])
        .arg(env::current_exe()?)
        .env(ROLE, role);
    Ok(command)
}

fn start(mut command: Command) -> Result<Child> {
    // Printing the backtrace of a player's own error hangs if memory runs out meanwhile.
    command.env("RUST_BACKTRACE", "0");
    Ok(command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?)
}

/// Signals the child's process group, as a terminal does. Returns whether the group had a process.
fn signal_group(child: &Child, signal: i32) -> bool {
    // SAFETY: the group is the child's own.
    unsafe { libc::killpg(child.id() as i32, signal) == 0 }
}

/// The status and stderr of a child, which must leave no process behind.
fn ending(mut child: Child) -> Result<(ExitStatus, String)> {
    let status = child.wait_timeout(TIME_LIMIT)?;
    ensure!(!signal_group(&child, libc::SIGKILL), "a process is still running");
    let mut stderr = String::new();
    child.stderr.context("no stderr")?.read_to_string(&mut stderr)?;
    ensure!(!stderr.contains("panicked"), "{stderr}");
    Ok((status.context("no status")?, stderr))
}

fn succeeds(command: Command) -> Result<()> {
    let (status, stderr) = ending(start(command)?)?;
    ensure!(status.success() && stderr.is_empty(), "{status}\n{stderr}");
    Ok(())
}

fn interrupted(mut command: Command) -> Result<(ExitStatus, String)> {
    // A shell's background job ignores the signal, and its children would inherit that.
    let heed = || {
        // SAFETY: it installs no handler.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        Ok(())
    };
    // SAFETY: `signal` may be called after a fork.
    unsafe { command.pre_exec(heed) };
    let (mut child, mut line) = (start(command)?, String::new());
    BufReader::new(child.stdout.as_mut().context("no stdout")?).read_line(&mut line)?;
    ensure!(line == "running\n", "{:?}", ending(child)?);
    // So that it is inside its wait.
    thread::sleep(Duration::from_millis(100));
    signal_group(&child, libc::SIGINT);
    ending(child)
}

fn exit_with_a_kernel_running() -> Result<()> {
    let (status, stderr) = ending(start(under_run("leave", &[], "exec \"$0\"")?)?)?;
    ensure!(status.code() == Some(69) && stderr.contains(STOPPED), "{status}\n{stderr}");
    Ok(())
}

fn exit_while_another_thread_waits() -> Result<()> {
    let (status, stderr) = ending(start(child_in_role("exit-from-thread")?)?)?;
    ensure!(status.code() == Some(7) && stderr.contains(STOPPED), "{status}\n{stderr}");
    Ok(())
}

fn ctrl_c() -> Result<()> {
    let (traced, temporary) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let trace = format!("--trace={}", traced.path().display());
    for mut command in [child_in_role("wait")?, under_run("wait", &["--check", &trace], "exec \"$0\"")?] {
        command.env("TMPDIR", temporary.path());
        let (status, stderr) = interrupted(command)?;
        ensure!(status.signal() == Some(libc::SIGINT), "{status}\n{stderr}");
    }
    ensure!(fs::read_dir(&temporary)?.count() == 0, "temporary files are left");
    let summary = Command::new(profile_dir()?.join("cuda-sim"))
        .args(["trace", "summary"])
        .arg(traced.path())
        .output()?;
    let warnings = String::from_utf8_lossy(&summary.stderr);
    ensure!(summary.status.success() && warnings.contains("1 launch with no end"), "{warnings}");
    Ok(())
}

fn ctrl_c_with_a_handler_that_exits() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let trace = format!("--trace={}", folder.path().display());
    let (status, stderr) = interrupted(under_run("handle", &["--check", &trace], "exec \"$0\"")?)?;
    ensure!(status.code() == Some(7) && stderr.contains(STOPPED), "{status}\n{stderr}");
    Ok(())
}

fn limited_address_space() -> Result<()> {
    let limited = |role, megabytes: u32, options: &[&str]| {
        under_run(role, options, &format!("ulimit -v {}; exec \"$0\"", megabytes << 10))
    };
    for options in [&["--host-threads=2"][..], &["--host-threads=2", "--check"]] {
        succeeds(limited("too-much", 1024, options)?)?;
    }
    // Wherever the room runs out, a call fails: nothing aborts.
    let tight = (24..64).step_by(4).chain((64..600).step_by(96));
    for (role, megabytes) in tight.flat_map(|megabytes| [("count", megabytes), ("deep", megabytes)]) {
        let (status, stderr) = ending(start(limited(role, megabytes, &["--host-threads=8"])?)?)?;
        let is_explained = stderr.contains("ulimit -v");
        let is_clean = status.success() || status.code().is_some() && is_explained;
        ensure!(is_clean, "{role} in {megabytes} MB: {status}\n{stderr}");
    }
    Ok(())
}

fn sixteen_processes() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let trace = format!("--trace={}", folder.path().display());
    let script =
        "for n in $(seq 16); do \"$0\" & all=\"$all $!\"; done; for one in $all; do wait $one || exit; done";
    let (status, stderr) = ending(start(under_run("count", &["--check", &trace], script)?)?)?;
    ensure!(status.success(), "{status}\n{stderr}");
    let mut summary = Command::new(profile_dir()?.join("cuda-sim"));
    let summary = summary.args(["trace", "summary", "--json"]).arg(folder.path()).output()?;
    let launches =
        serde_json::from_slice::<serde_json::Value>(&summary.stdout)?["launches"].as_array().map(Vec::len);
    ensure!(launches == Some(16) && summary.stderr.is_empty(), "{launches:?} launches");
    Ok(())
}
