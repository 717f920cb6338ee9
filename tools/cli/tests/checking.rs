//! Tests `--check` and `--coverage` as CI uses them. What each check finds is in the workspace's `tests/bugs`.

mod common;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::sync::LazyLock;

use common::*;
use serde_json::{Value, json};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

static APP: LazyLock<String> =
    LazyLock::new(|| compile("checked", "checked", &["-G", "-g", &format!("{TESTS}/unlaunched.cu")]));
static PLAIN_APP: LazyLock<String> = LazyLock::new(|| compile("checked", "checked-plain", &[]));

fn line_of(file: &str, comment: &str) -> usize {
    let text = fs::read_to_string(format!("{TESTS}/{file}")).unwrap();
    text.lines().position(|line| line.contains(&format!("// {comment}"))).unwrap() + 1
}

fn read(name: &str) -> String {
    fs::read_to_string(format!("{SCRATCH}/{name}")).unwrap()
}

fn read_json(name: &str) -> Value {
    serde_json::from_str(&read(name)).unwrap()
}

/// Runs a script in which `$0` is the program.
fn run(options: &[&str], script: &str) -> std::process::Command {
    let mut command = cuda_sim(&[&["run"], options, &["--", "sh", "-c", script, &APP]].concat());
    command.current_dir(SCRATCH);
    command
}

#[test]
fn a_finding_makes_success_66_and_leaves_other_statuses() {
    expect(&mut run(&["--check"], "$0 clean"), 0, "");
    expect(&mut run(&[], "$0 overrun"), 0, "");
    expect(&mut run(&["--check=race,init,sync"], "$0 overrun"), 0, "");
    expect(&mut run(&["--check=race", "--check=mem"], "$0 overrun"), 66, "summary: 1 finding (1 mem)");
    expect(&mut run(&["--check"], "$0 overrun quit || true"), 66, "and 2 more threads");
    expect(&mut run(&["--check"], "$0 overrun fail"), 3, "1 finding");
    expect(&mut cuda_sim(&["run", "--check", &APP, "overrun"]), 66, "1 finding");
    expect(&mut run(&["--check=leak,api"], "$0 clean"), 0, "");
}

#[test]
fn without_line_information_a_finding_has_the_ptx_and_a_hint() {
    let mut command = cuda_sim(&["run", "--check", &PLAIN_APP, "overrun"]);
    for fragment in
        ["--> PTX line ", "   |  st.global.", "compile with -lineinfo", "allocated by cudaMalloc in main\n"]
    {
        expect(&mut command, 66, fragment);
    }
}

#[test]
fn reports_merge_a_tree_and_fold_its_repeats() {
    let options = ["--check", "--report", "tree.json", "--report", "tree.sarif", "--report", "tree.xml"];
    expect(&mut run(&options, "cd /; $0 overrun overrun & $0 overrun; wait; $0 clean"), 66, "(9 times)");
    let (report, line) = (read_json("tree.json"), line_of("checked.cu", "overrun"));
    assert_eq!((&report["launches"], &report["problem"]), (&json!(4), &Value::Null));
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&finding["check"], &finding["count"]), (&json!("mem"), &json!(9)));
    let site = &finding["sites"][0];
    assert_eq!(
        (&site["line"], &site["thread"], &site["kernel"]),
        (&json!(line), &json!([17, 0, 0]), &json!("overrun(int*)"))
    );
    assert_eq!(
        finding["history"][0]["frames"][0]["function"].as_str().map(|name| name.contains("main")),
        Some(true)
    );

    let result = &read_json("tree.sarif")["runs"][0]["results"][0];
    assert_eq!(result["ruleId"], "out-of-bounds");
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], line);
    let junit = read("tree.xml");
    assert!(junit.contains(r#"tests="4" failures="1" errors="0""#), "{junit}");
    assert!(junit.contains("&quot;&lt;&amp;&gt;&quot; ]]&gt;"), "{junit}");
}

#[test]
fn findings_and_coverage_survive_a_crash() {
    let options = ["--check", "--report", "crash.json", "--report", "crash.xml", "--coverage", "crash.info"];
    assert_eq!(run(&options, "exec $0 overrun crash").output().unwrap().status.signal(), Some(libc::SIGABRT));
    assert_eq!(read_json("crash.json")["findings"][0]["count"], 3);
    assert!(read("crash.xml").contains(r#"failures="1" errors="1""#));
    assert!(read("crash.info").contains(&format!("DA:{},20\n", line_of("checked.cu", "overrun"))));

    let mut bare = isolated(&*APP);
    bare.current_dir(SCRATCH)
        .env("LD_PRELOAD", library())
        .envs([("CUDA_SIM_CHECK", "1"), ("CUDA_SIM_REPORT", "bare.json")]);
    assert_eq!(bare.args(["overrun", "crash"]).output().unwrap().status.signal(), Some(libc::SIGABRT));
    let report = read_json("bare.json");
    assert!(report["findings"][0]["kind"] == "out-of-bounds" && report["problem"].is_string(), "{report}");
}

#[test]
fn built_in_suppressions_hide_no_access_of_the_users_and_can_be_turned_off() {
    let app = compile("inside_library", "inside-library", &["-G"]);
    expect(&mut cuda_sim(&["run", "--check", &app]), 0, "no findings, 1 suppressed");
    expect(&mut cuda_sim(&["run", "--check", &app, "functor"]), 66, "1 finding (1 race)");
    expect(&mut cuda_sim(&["run", "--check", "--no-default-suppressions", &app]), 66, "1 finding (1 race)");
}

#[test]
fn without_line_information_a_result_in_sarif_still_has_a_file() {
    let report = format!("{SCRATCH}/plain.sarif");
    expect(&mut cuda_sim(&["run", "--check", "--report", &report, &PLAIN_APP, "overrun"]), 66, "1 finding");
    let result = &read_json("plain.sarif")["runs"][0]["results"][0];
    for location in [&result["locations"][0], &result["relatedLocations"][0]] {
        assert!(location["physicalLocation"]["artifactLocation"]["uri"].is_string(), "{result}");
    }
}

#[test]
fn a_suppression_accepts_its_finding_and_no_other() {
    let rule =
        |line| format!("version = 1\n[[suppress]]\nfile = 'checked.cu'\nline = {line}\nreason = 'known'\n");
    scratch_file("fits.toml", rule(line_of("checked.cu", "overrun")));
    scratch_file("misses.toml", rule(1));
    expect(&mut run(&["--check", "--suppress", "misses.toml"], "$0 overrun"), 66, "1 finding");
    let options =
        ["--check", "--suppress", "fits.toml", "--suppress", "misses.toml", "--report", "accepted.json"];
    expect(&mut run(&options, "cd / && $0 overrun"), 0, "summary: no findings, 1 suppressed");
    let report = read_json("accepted.json");
    assert_eq!((&report["findings"], &report["suppressed"][0]["reason"]), (&json!([]), &json!("known")));
}

#[test]
fn kernel_and_launches_choose_what_is_checked() {
    let script = "$0 clean overrun clean";
    for (option, status) in [
        ("--kernel=^overrun\\(", 66),
        ("--kernel=_Z7overrun", 66),
        ("--kernel=number", 0),
        ("--launches=1..2", 66),
        ("--launches=..1", 0),
        ("--launches=2..", 0),
    ] {
        expect(&mut run(&["--check", option], script), status, if status == 0 { "" } else { "1 finding" });
    }
    expect(&mut run(&["--check", "--kernel=nothing"], script), 69, "no launch was checked");
}

#[test]
fn a_seed_chooses_an_order_that_repeats() {
    let order = |seed: &str| expect(&mut run(&["--check", "--seed", seed], "$0 order"), 0, "");
    assert_eq!(order("0"), (0..16).map(|warp| format!("{warp} ")).collect::<String>());
    assert_eq!(order("1"), (0..16).rev().map(|warp| format!("{warp} ")).collect::<String>());
    assert_eq!(order("5"), order("5"));
    assert!(["0", "1", "2", "3"].map(order).into_iter().collect::<BTreeSet<_>>().len() > 2);
}

#[test]
fn coverage_counts_threads_and_has_kernels_that_never_ran() {
    expect(&mut run(&["--coverage", "tree.info"], "$0 clean && $0 clean clean"), 0, "");
    let lcov = read("tree.info");
    let record = |file: &str| {
        lcov.split("end_of_record").find(|record| record.contains(&format!("/{file}\n"))).unwrap()
    };
    let line = |comment| line_of("checked.cu", comment);
    for wanted in [
        format!("DA:{},15\n", line("low")),
        format!("DA:{},0\n", line("high")),
        format!("DA:{},0\n", line("overrun")),
        "FNDA:15,_Z6numberPii\n".into(),
    ] {
        assert!(record("checked.cu").contains(&wanted), "{wanted}{lcov}");
    }
    let branch = format!("BRDA:{},", line("branch"));
    let outcomes = lcov.lines().filter_map(|line| line.strip_prefix(&branch)?.rsplit(',').next());
    assert_eq!(outcomes.collect::<BTreeSet<_>>(), BTreeSet::from(["0", "15"]));
    assert!(record("unlaunched.cu").contains(&format!("DA:{},0\n", line_of("unlaunched.cu", "never"))));
    assert_eq!(lcov.matches("SF:").count(), 2, "the toolkit's headers are left out");
    expect(
        cuda_sim(&["run", "--coverage", "none.info", &PLAIN_APP, "clean"]).current_dir(SCRATCH),
        0,
        "-lineinfo",
    );
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_the_run() {
    for (options, message) in [
        (["--check", "--report=report.txt"], ".json, .sarif, or .xml"),
        (["--check", "--report=no-such-folder/report.json"], "cannot write"),
        (["--seed=1", "--report=report.json"], "without --check"),
    ] {
        assert_eq!(expect(&mut run(&options, "echo ran"), 2, message), "");
    }
}

#[test]
fn thrusts_unique_is_no_finding_and_hides_none() {
    let program = compile("unique", "unique", &[]);
    expect(&mut cuda_sim(&["run", "--check", &program]), 0, "no findings");
    expect(&mut cuda_sim(&["run", "--check", &program, "race"]), 66, "by another block");
}
