//! Tests a trace's files: of several processes, cut short, damaged, and from the first release.

use std::os::unix::process::ExitStatusExt;

use crate::*;

fn script(folder: &str, options: &[&str], script: &str) -> Command {
    let mut command = cuda_sim(&["run", "--trace", folder]);
    command.args(options).args(["--", "sh", "-c", script, &APP]);
    command
}

#[test]
fn each_process_has_its_part_and_none_is_overwritten() {
    let folder = fresh("tree");
    expect(&mut script(&folder, &["--capture"], "cd /; $0 copy; $0 copy copy & $0 copy copy; wait"), 0, "");
    assert_eq!(column(&launches(&folder), "process"), [0, 1, 1, 2, 2]);
    assert_eq!(launches_in(&read(&["summary", &folder, "--json", "--process=2"])).len(), 2);
    expect(&mut cuda_sim(&["trace", "summary", &folder, "--process=3"]), 1, "has no process 3");
    expect(&mut cuda_sim(&["replay", &folder, "--launch=1"]), 1, "choose one with --process");
    expect(&mut cuda_sim(&["replay", &folder, "--launch=1", "--process=2"]), 0, "");

    assert_eq!(expect(&mut tracing(&folder, &[], "copy"), 2, "already has a trace"), "");
    expect(&mut cuda_sim(&["env", "--trace", &folder]), 2, "already has a trace");
    let mut bare = isolated(&*APP);
    bare.current_dir(library().parent().unwrap())
        .env("LD_PRELOAD", "./libcuda_sim.so")
        .env("CUDA_SIM_TRACE", &folder);
    expect(bare.arg("copy"), 0, "this is added as process 3");
    assert_eq!(column(&launches(&folder), "process"), [0, 1, 1, 2, 2, 3]);
}

#[test]
fn a_kill_loses_no_launch_that_has_ended() {
    let folder = fresh("killed");
    assert_eq!(tracing(&folder, &[ROWS], "copy copy kill").output().unwrap().status.signal(), Some(9));
    let summary = expect(&mut cuda_sim(&["trace", "summary", &folder, "--json"]), 0, "is cut short");
    assert!(summary.contains(r#""complete": false"#));
    assert_eq!(column(&launches_in(&summary), "global_load_sectors"), [4, 4]);
    let rows = expect(&mut cuda_sim(&["trace", "export", &folder, "--format=jsonl"]), 0, "is cut short");
    assert_eq!(
        rows.lines().count() as u64,
        column(&launches_in(&summary), "warp_instructions").iter().sum::<u64>()
    );
}

#[test]
fn a_write_that_fails_ends_the_trace_and_not_the_program() {
    let (folder, parts) = (fresh("full"), "copy wander 3000");
    let plain = expect(cuda_sim(&["run", &APP]).args(parts.split(' ')), 0, "");
    let limited = format!("ulimit -f 400; $0 {parts}");
    assert_eq!(expect(&mut script(&folder, &[ROWS], &limited), 0, "the trace is cut short here"), plain);
    let summary = expect(&mut cuda_sim(&["trace", "summary", &folder, "--json"]), 0, "1 launch with no end");
    assert_eq!(column(&launches_in(&summary), "launch"), [0]);
}

#[test]
fn what_is_no_sound_trace_is_refused_by_name() {
    let folder = record("damaged", &[], "copy");
    let path = format!("{folder}/process-0.trace");
    let whole = fs::read(&path).unwrap();
    for (at, cause) in
        [(whole.len() / 2, r#"process-0.trace" is damaged"#), (8, "format version 3, and not 1")]
    {
        let mut changed = whole.clone();
        changed[at] ^= 2;
        fs::write(&path, changed).unwrap();
        assert_eq!(expect(&mut cuda_sim(&["trace", "summary", &folder]), 1, cause), "");
        expect(&mut cuda_sim(&["replay", &folder, "--launch=0"]), 1, cause);
    }
    expect(&mut cuda_sim(&["trace", "summary", HERE]), 1, "has no trace");
    expect(&mut cuda_sim(&["trace", "summary", "no-such-folder"]), 1, "no-such-folder");
    expect(&mut cuda_sim(&["run", "--trace", &format!("{path}/below"), "true"]), 2, "cannot make the folder");
}

/// Never record this trace anew: it stands for the traces that users have kept. It is of `paper patterns pointers`,
/// with rows and captures.
#[test]
fn a_trace_of_format_version_1_opens_whole() {
    let folder = &format!("{HERE}/version-1");
    let (all, rows) = (launches(folder), rows(folder));
    assert_eq!(
        (all.len(), &all[0]["kernel"], &all[0]["warp_instructions"]),
        (15, &"paper".into(), &128.into())
    );
    assert_eq!(column(&all[1..6], "global_load_sectors"), [32, 64, 256, 8, 40]);
    assert_eq!(column(&all[6..11], "shared_bank_conflicts"), [0, 1, 31, 0, 0]);
    assert_eq!(rows.len() as u64, column(&all, "warp_instructions").iter().sum::<u64>());
    assert_eq!((&rows[5]["mask"], rows[5]["addresses"].as_array().unwrap().len()), (&0x1111_1111.into(), 8));
    assert!(read(&["export", folder, "--format=perfetto"]).contains("cuLaunchKernel"));
    assert!(read(&["summary", folder]).contains("float value = in[i * stride + shift];"));
    read(&["report", folder, "-o", &format!("{SCRATCH}/version-1.html")]);
    for launch in 0..all.len() {
        expect(&mut cuda_sim(&["replay", folder, "--launch", &launch.to_string()]), 0, "");
    }
}
