//! Tests linking, run-time compilers and overrides, as Driver API programs meet them.

mod common;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use common::*;

/// Returns the folder whose `lib` has NVRTC and nvJitLink.
fn compilers() -> PathBuf {
    env::var_os("CUDA_SIM_TEST_COMPILERS").map_or_else(toolkit, PathBuf::from)
}

/// Builds a program of `modules/` with the host's compiler.
fn build(source: &str, name: &str, flags: &[&str]) -> String {
    let output = format!("{SCRATCH}/{name}");
    let mut compiler = Command::new("g++");
    compiler.arg(format!("{}/tests/modules/{source}.cpp", env!("CARGO_MANIFEST_DIR"))).arg(library());
    for root in [compilers(), toolkit()] {
        compiler.arg("-I").arg(root.join("include")).arg("-L").arg(root.join("lib"));
    }
    expect(compiler.args(["-std=c++17", "-Wno-deprecated-declarations", "-o", &output]).args(flags), 0, "");
    output
}

#[test]
fn the_linker_takes_every_kind_of_input() {
    let kinds = [("ptx", "-ptx"), ("cubin", "-cubin"), ("fatbin", "-fatbin"), ("o", "-c")];
    for (extension, flag) in kinds {
        compile(
            "modules/callee",
            &format!("callee.{extension}"),
            &[flag, "-rdc=true", "-arch=sm_120", "-lineinfo"],
        );
    }
    scratch_file("notes.txt", "no object");
    expect(Command::new("ar").args(["rcs", "callee.a", "notes.txt", "callee.o"]).current_dir(SCRATCH), 0, "");
    let mut run = cuda_sim(&["run", &build("link", "link", &[]), SCRATCH]);
    run.arg(toolkit().join("lib/libcudadevrt.a"));
    assert_eq!(expect(&mut run, 0, "cannot link: no input defines `scale`"), "passed\n");
    assert!(
        expect(&mut cuda_sim(&["inspect", &format!("{SCRATCH}/linked.cubin")]), 0, "").contains("1 of 1")
    );
}

const LINKED: [&str; 3] = ["-DLINKED", "-l:libnvrtc.so.13", "-l:libnvJitLink.so.13"];

fn with_compilers(mut command: Command) -> Command {
    command.env("LD_LIBRARY_PATH", compilers().join("lib"));
    command
}

#[test]
fn linked_compilers_keep_the_ptx() {
    let program = build("compile", "compile-linked", &LINKED);
    assert_eq!(expect(&mut with_compilers(cuda_sim(&["run", &program])), 0, ""), "passed\n");
    expect(with_compilers(isolated(&program)).env("LD_PRELOAD", library()), 1, "use `cuda-sim run`");
}

#[test]
fn opened_compilers_keep_the_ptx() {
    let (program, names) =
        (build("compile", "compile-opened", &[]), ["libnvrtc.so.13", "libnvJitLink.so.13"]);
    assert_eq!(expect(with_compilers(cuda_sim(&["run", &program])).args(names), 0, ""), "passed\n");
    let mut shell = isolated("sh");
    shell.args(["-c", r#"eval "$("$0" env)" && "$@""#, PROGRAM, &program]);
    assert_eq!(expect(shell.args(names.map(|name| compilers().join("lib").join(name))), 0, ""), "passed\n");
}

#[test]
fn the_compilers_seem_absent_until_a_plugin_brings_them() {
    let plugin = build("compile", "compile.so", &[&LINKED[..], &["-shared", "-fPIC"]].concat());
    let run = cuda_sim(&["run", &build("loader", "loader", &[]), &plugin]);
    assert_eq!(expect(&mut with_compilers(run), 0, ""), "passed\n");
}

const HEAD: &str = ".version 7.0\n.target sm_52\n.address_size 64\n";

/// Returns the PTX of a kernel `name` that stores `twice(base) + addend`.
fn kernel(name: &str, addend: i32) -> String {
    format!(
        ".visible .entry {name}(.param .u64 out) {{ .reg .b32 r; .reg .b64 p; .param .b32 x, y;
            ld.global.u32 r, [base]; st.param.b32 [x], r; call (y), twice, (x); ld.param.b32 r, [y];
            add.s32 r, r, {addend}; ld.param.u64 p, [out]; st.u32 [p], r; }}\n"
    )
}

#[test]
fn an_override_replaces_kernels_and_shares_the_programs_names() {
    let definitions = |factor| {
        format!(
            ".global .u32 base = 1;\n.func (.param .b32 y) twice(.param .b32 x) {{ .reg .b32 r;
                ld.param.b32 r, [x]; mul.lo.s32 r, r, {factor}; st.param.b32 [y], r; }}\n"
        )
    };
    let own =
        scratch_file("own.ptx", [HEAD, &definitions(2), &kernel("first", 1), &kernel("second", 2)].concat());
    let program = build("overridden", "overridden", &[]);
    let run = |texts: &[String], status, message| {
        let mut run = cuda_sim(&["run"]);
        for (number, text) in texts.iter().enumerate() {
            let folder = format!("overrides-{number}");
            fs::create_dir_all(format!("{SCRATCH}/{folder}")).unwrap();
            scratch_file(&format!("{folder}/new.ptx"), [HEAD, text].concat());
            run.args(["--override-ptx", &folder]);
        }
        expect(run.args(["sh", "-c", "cd / && $0 $1", &program, &own]).current_dir(SCRATCH), status, message)
    };
    let declared = |name, addend| {
        ".extern .global .u32 base;\n.extern .func (.param .b32 y) twice(.param .b32 x);\n".to_owned()
            + &kernel(name, addend)
    };
    assert_eq!(run(&[], 0, ""), "11 12 ");
    assert_eq!(run(&[declared("first", 100)], 0, ""), "110 12 ");
    assert_eq!(run(&[declared("first", 100), declared("second", 200)], 0, ""), "110 210 ");
    // An edited copy has its own function, and the program's variable.
    assert_eq!(run(&[definitions(3) + &kernel("second", 2) + &kernel("third", 0)], 0, ""), "11 17 ");
    assert_eq!(run(&[declared("frist", 100)], 0, "new.ptx replaced nothing"), "11 12 ");
    for (texts, message) in [
        (
            vec![".entry first(.param .u32 a) { ret; }".into()],
            "are (4 bytes at 0) here, and (8 bytes at 0) in the",
        ),
        (vec![declared("first", 0).replace(".u32 base", ".u64 base")], "`base` has 8 bytes here, and 4"),
        (vec![declared("first", 1), declared("first", 2)], "overrides-0/new.ptx defines first too"),
        (vec![".entry first( {".into()], "overrides-0/new.ptx: PTX"),
    ] {
        assert_eq!(run(&texts, 69, message), "");
    }
}

#[test]
fn old_and_rare_calls_work_and_are_logged() {
    let arguments = [build("old_and_rare", "old-and-rare", &[]), format!("{SCRATCH}/error.log")];
    let missing = "cuGraphicsUnregisterResource: the simulated GPU has no graphics resources";
    assert_eq!(expect(cuda_sim(&["run"]).args(&arguments), 0, missing), "passed\n");
    let stderr = |options: &[&str]| {
        String::from_utf8(cuda_sim(options).args(&arguments).output().unwrap().stderr).unwrap()
    };
    assert!(!stderr(&["run", "--log", "launches"]).contains("CUDA_SUCCESS"));
    for options in [&["run", "--log", "api,launches"][..], &["run", "--log=launches", "--log=api"]] {
        let log = stderr(options);
        assert!(
            log.starts_with("cuda-sim: cuGraphicsUnregisterResource(...) = CUDA_ERROR_NOT_INITIALIZED\n"),
            "{log}"
        );
        let (_, rest) = log.split_once("cuMemAlloc_v2([").unwrap();
        let (address, _) = rest.split_once("], 4) = CUDA_SUCCESS\n").unwrap();
        for part in [
            &format!("cuMemsetD32_v2({address}, 0, 1) = CUDA_SUCCESS\n"),
            ", \"count\") = CUDA_SUCCESS\n",
            ", 12, 20.5) = CUDA_SUCCESS\n",
            ", -1, 1) = CUDA_ERROR_INVALID_VALUE\n",
            "launch 1: count grid (2,5,1) block (2,3,5)",
        ] {
            assert!(log.contains(part), "{part} in {log}");
        }
    }
}

#[test]
fn the_header_tells_whether_a_program_is_simulated() {
    // This stands for another driver, which refuses a table that it does not know.
    let other = format!("{SCRATCH}/other-driver");
    fs::create_dir_all(&other).unwrap();
    let source = scratch_file("other-driver.c", "int cuGetExportTable() { return 1; }");
    expect(Command::new("gcc").args(["-shared", &source, "-o", &format!("{other}/libcuda.so.1")]), 0, "");
    for flags in [["-xc", "-std=c89", "-no-pie"], ["-xc++", "-std=c++17", "-O2"]] {
        let (mut gcc, program) = (Command::new("gcc"), format!("{SCRATCH}/simulated"));
        gcc.current_dir(env!("CARGO_MANIFEST_DIR")).args(flags).args(["-Wall", "-Wextra", "-pedantic"]);
        expect(gcc.args(["-I../../include", "tests/modules/simulated.c", "-o", &program]), 0, "");
        assert_eq!(expect(&mut isolated(&program), 0, ""), "0\n");
        assert_eq!(expect(isolated(&program).env("LD_LIBRARY_PATH", &other), 0, ""), "0\n");
        assert_eq!(expect(isolated(&program).env("LD_PRELOAD", library()), 0, ""), "1\n");
        assert_eq!(expect(&mut cuda_sim(&["run", &program]), 0, "no kernel was launched"), "1\n");
    }
}

#[test]
fn a_kernel_that_a_linked_cubin_has_only_as_machine_code_is_not_simulated() {
    let tool = |name: &str, arguments: &[&str]| {
        expect(
            Command::new(toolkit().join("bin").join(name))
                .arg("-arch=sm_120")
                .args(arguments)
                .current_dir(SCRATCH),
            0,
            "",
        )
    };
    let first = ".visible .global .u32 base;\n.visible .entry first(.param .u64 out) { ret; }\n.visible .entry other() { ret; }";
    scratch_file("half-1.ptx", [HEAD, first].concat());
    scratch_file("half-2.ptx", [HEAD, ".visible .entry second(.param .u64 out) { ret; }"].concat());
    tool("ptxas", &["-c", "-lineinfo", "half-1.ptx", "-o", "half-1.cubin"]);
    tool("ptxas", &["-c", "half-2.ptx", "-o", "half-2.cubin"]);
    tool("nvlink", &["half-1.cubin", "half-2.cubin", "-o", "halves.cubin"]);
    let mut run = cuda_sim(&["run", &build("overridden", "halves", &[]), &format!("{SCRATCH}/halves.cubin")]);
    expect(&mut run, 1, "cannot run second: there is no PTX");
}

#[test]
fn listed_libraries_get_their_own_treatment() {
    let loader = build("loader", "library-loader", &[]);
    let run = |name, code| {
        let flags = ["-shared", "-Xcompiler=-fPIC", "-gencode", code];
        cuda_sim(&["run", "--gpu=h100", &loader, &compile("modules/library", name, &flags)])
    };
    let (newer_ptx, machine_code) = ("arch=compute_120,code=compute_120", "arch=compute_90,code=sm_90");
    assert_eq!(expect(&mut run("libcublas.so.0", newer_ptx), 0, ""), "13.0 0\n");
    assert_eq!(expect(&mut run("libother.so", newer_ptx), 69, "--gpu rtx5090"), "9.0 209\n");
    assert_eq!(
        expect(&mut run("libtorch_cuda.so", machine_code), 69, "its operators must run on the host"),
        "9.0 209\n"
    );

    std::fs::create_dir_all(format!("{SCRATCH}/site-packages/fast")).unwrap();
    expect(&mut run("site-packages/fast/_C.so", machine_code), 69, "part of the Python package `fast`");

    let checked = |name, threads, status, message| {
        let library = format!("{SCRATCH}/{name}");
        expect(&mut cuda_sim(&["run", "--check", &loader, &library, threads]), status, message)
    };
    checked("libother.so", "2", 66, "race in shared memory");
    checked("libcublas.so.0", "2", 0, "no findings, 1 suppressed");
    checked("libcublas.so.0", "3", 66, "1 finding (1 mem), 1 suppressed");
}
