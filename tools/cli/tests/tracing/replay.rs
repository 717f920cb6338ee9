//! Tests `--capture` and `cuda-sim replay`.

use crate::*;

fn replay(folder: &str, launch: u32, options: &[&str]) -> Command {
    let mut command = cuda_sim(&["replay", folder, "--launch", &launch.to_string()]);
    command.args(options);
    command
}

/// Gives the option for a folder with the program's PTX, after a change.
fn edited(name: &str, old: &str, new: &str) -> String {
    let (folder, ptx) = (fresh(name), expect(&mut cuda_sim(&["inspect", "--ptx", &APP]), 0, ""));
    assert!(ptx.contains(old));
    fs::create_dir(&folder).unwrap();
    fs::write(format!("{folder}/edited.ptx"), ptx.replace(old, new)).unwrap();
    format!("--override-ptx={folder}")
}

#[test]
fn a_launch_runs_again_with_all_that_it_points_to() {
    let folder = fresh("pointers");
    // The program makes two passes over the list, which count themselves.
    let printed = expect(&mut tracing(&folder, &["--capture", "--gpu=a100"], "pointers together"), 0, "");
    assert!(printed.starts_with(&format!("{}\n", 2 * 321 * 2 + 1 + 2)));
    for launch in 0..5 {
        assert!(expect(&mut replay(&folder, launch, &[]), 0, "").contains("matches the recorded result"));
        expect(&mut replay(&folder, launch, &["--check"]), 0, "");
    }
    // As for a real driver, buffers get other addresses, which a pointer in disguise does not survive.
    let driver = format!("--driver={}", library().display());
    for launch in [0, 1, 2, 4] {
        expect(&mut replay(&folder, launch, &[&driver]), 0, "");
    }
    expect(&mut replay(&folder, 0, &["--driver=no-such-driver.so"]), 1, "no-such-driver.so");
}

#[test]
fn edited_ptx_is_compared_with_the_record() {
    let folder = record("edited", &["--capture"], "wander 2");
    let (other, same) =
        (edited("other", "1013904223", "1013904224"), edited("same", "bar.sync", "barrier.sync"));
    let driver = format!("--driver={}", library().display());
    for options in [&[other.as_str()][..], &[&other, &driver]] {
        let verdict = expect(&mut replay(&folder, 0, options), 1, "");
        let second = 1013904223_u32.wrapping_mul(1664525).wrapping_add(1013904223);
        assert!(verdict.contains("the buffer of argument 0 differs in"), "{verdict}");
        assert!(verdict.contains(&format!("first at offset 0: {second:#010x}")), "{verdict}");
    }
    expect(&mut replay(&folder, 0, &[&same]), 0, "");
    expect(&mut replay(&folder, 0, &[PAPER]), 1, "no file of --override-ptx has the kernel wander");
}

#[test]
fn a_replay_can_be_checked_and_traced() {
    let folder = record("overrun", &["--capture"], "overrun");
    expect(&mut replay(&folder, 0, &[]), 0, "");
    expect(&mut replay(&folder, 0, &["--check"]), 66, "0 bytes past the end of a 124-byte allocation");
    let again = fresh("replay");
    expect(&mut replay(&folder, 0, &["--trace", &again, ROWS]), 0, "");
    assert_eq!(launches(&again), launches(&folder));
    expect(&mut replay(&folder, 0, &["--trace", &folder]), 2, "already has a trace");
}

#[test]
fn what_cannot_be_replayed_says_why() {
    let folder = fresh("refused");
    expect(&mut tracing(&folder, &["--capture"], "texture fault"), 66, "null pointer");
    expect(&mut replay(&folder, 0, &[]), 1, "it uses textures");
    expect(&mut replay(&folder, 1, &[]), 1, "and so had the recorded one");
    expect(&mut replay(&folder, 2, &[]), 1, "has no launch 2");
    expect(&mut replay(&record("uncaptured", &[], "copy"), 0, &[]), 1, "without --capture");
    assert_eq!(launches(&folder)[1]["faulted"], true);
}
