//! Passes signals on to the program of a run, and ends as it did.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::{io, mem, ptr};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, sigset_t};

fn signal_set(signals: &[c_int]) -> sigset_t {
    // SAFETY: `sigemptyset` initialises the set before anything else uses it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// Blocks the signals that `wait` takes. With no handlers involved, the child inherits just what we did.
pub fn hold(command: &mut Command) -> sigset_t {
    let held = signal_set(&[SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
    let mut inherited = signal_set(&[]);
    // SAFETY: the sets are valid, and the closure makes only calls that are safe between fork and exec.
    unsafe {
        libc::signal(SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_BLOCK, &held, &mut inherited);
        command.pre_exec(move || {
            // SIGKILL cannot be passed on, so the kernel is asked to.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::sigprocmask(libc::SIG_SETMASK, &inherited, ptr::null_mut());
            Ok(())
        });
    }
    held
}

/// Waits for the child, and passes the signals on meanwhile.
pub fn wait(mut child: Child, held: &sigset_t) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // SAFETY: `info` is writable, and the child has not been reaped, so its id is still its own.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            let signal = libc::sigwaitinfo(held, &mut info);
            // The terminal's keys signal the whole process group, so the child has had those already.
            let is_from_keyboard = matches!(signal, SIGINT | SIGQUIT) && info.si_code == libc::SI_KERNEL;
            if signal > 0 && signal != SIGCHLD && !is_from_keyboard {
                libc::kill(child.id() as libc::pid_t, signal);
            }
        }
    }
}

/// Ends as the child did, so that a shell stops its script at Ctrl-C. Failing that, gives a shell's status for it.
pub fn die_of(signal: c_int) -> u8 {
    // SAFETY: the arguments are valid, and nothing is left to clean up.
    unsafe {
        // Any core file should be the child's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &signal_set(&[signal]), ptr::null_mut());
        libc::raise(signal);
    }
    128 + signal as u8
}
