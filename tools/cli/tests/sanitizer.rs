//! Tests the stand-in for `compute-sanitizer`, as scripts and CTest call it.

#[expect(dead_code, reason = "the other test programs use the rest")]
mod common;

use std::process::Command;
use std::sync::LazyLock;

use common::*;

static APP: LazyLock<String> = LazyLock::new(|| compile("checked", "sanitized", &["-lineinfo"]));

/// Runs a script after `cuda-sim env`. In it, `$0` is the program.
fn script(text: &str) -> Command {
    let mut command = isolated("sh");
    command.args(["-c", &format!("eval \"$('{PROGRAM}' env)\"; {text}"), &APP]).current_dir(SCRATCH);
    command
}

#[test]
fn a_clean_run_has_the_banner_and_the_summary() {
    for (flags, summary) in [
        ("", "ERROR SUMMARY: 0 errors"),
        ("--tool=initcheck --padding 32 --target-processes all", "ERROR SUMMARY: 0 errors"),
        ("--tool racecheck", "RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"),
        (
            "--leak-check full",
            "LEAK SUMMARY: 0 bytes leaked in 0 allocations\n========= ERROR SUMMARY: 0 errors",
        ),
    ] {
        let stdout = expect(&mut script(&format!("compute-sanitizer {flags} $0 clean")), 0, "");
        assert_eq!(stdout, format!("========= COMPUTE-SANITIZER\n========= {summary}\n"));
    }
}

#[test]
fn a_finding_has_one_line_that_ctest_counts() {
    let stdout = expect(&mut script("compute-sanitizer --error-exitcode 9 $0 overrun"), 9, "");
    let defect = regex_lite::Regex::new("(?m)^========= [A-Z][a-z].*").unwrap();
    let defects: Vec<_> = defect.find_iter(&stdout).map(|line| line.as_str()).collect();
    assert_eq!(defects, ["========= Invalid __global__ write of size 4 bytes"]);
    assert!(stdout.lines().all(|line| line.starts_with("=========")), "{stdout}");
    assert!(
        stdout.contains("checked.cu:15\n=========     by thread (17,0,0) in block (0,0,0)\n"),
        "{stdout}"
    );
    assert!(stdout.ends_with("========= ERROR SUMMARY: 1 error\n"), "{stdout}");
}

#[test]
fn statuses() {
    for (line, status) in [
        ("$0 overrun", 66),
        ("--error-exitcode 0 $0 overrun", 0),
        ("--tool synccheck --error-exitcode 1 $0 overrun", 0),
        ("$0 clean fail", 3),
        ("--check-exit-code no $0 clean fail", 0),
        ("true", 255),
    ] {
        expect(&mut script(&format!("compute-sanitizer {line}")), status, "");
    }
    expect(&mut cuda_sim(&["run", "sh", "-c", "compute-sanitizer $0 overrun; true", &APP]), 66, "1 finding");
}

#[test]
fn filters_choose_kernels_and_then_launches() {
    for (flags, status) in [
        ("--kernel-name kns=over", 66),
        ("--kernel-name kne=_Z6numberPii", 0),
        ("--kernel-name-exclude regex=o.{1,2}rrun", 0),
        ("--launch-count 2", 0),
        ("-s 2 -c 1", 66),
        ("--kernel-name kns=over --launch-count 1", 66),
    ] {
        expect(
            &mut script(&format!("compute-sanitizer '{}' $0 clean clean overrun", flags.replace(' ', "' '"))),
            status,
            "",
        );
    }
}

#[test]
fn a_log_file_takes_the_lines() {
    let stdout = expect(
        &mut script("X=leak compute-sanitizer --log-file %q{X}%%.log --leak-check=full $0 clean fail"),
        3,
        "",
    );
    let log = std::fs::read_to_string(format!("{SCRATCH}/leak%.log")).unwrap();
    assert!(
        stdout.is_empty()
            && log.contains("= Leaked 68 bytes at ")
            && log.contains("68 bytes leaked in 1 allocations"),
        "{log}"
    );
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for (flags, message) in [
        ("--xml yes", "cannot honour --xml"),
        ("--track-unused-memory", "cannot honour --track-unused-memory"),
        ("--tool=fast", "memcheck, racecheck"),
        ("--kernel-name scan", "kne=NAME"),
    ] {
        expect(&mut script(&format!("compute-sanitizer {flags} $0 clean")), 2, message);
    }
}
