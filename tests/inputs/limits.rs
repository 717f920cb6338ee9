//! The limits of docs/limits.md: what is just inside one runs, and what is far past it is refused by name.

use std::fs::File;

use crate::{kernel, run, run_file};

const OUT_OF_MEMORY: i32 = 2;
const INVALID_IMAGE: i32 = 200;
const INVALID_PTX: i32 = 218;
const NOT_SUPPORTED: i32 = 801;

/// Repeats a text `count` times, with `#` replaced by the number of the copy.
fn each(count: usize, text: &str) -> String {
    (0..count).map(|number| text.replace('#', &number.to_string())).collect()
}

#[test]
fn the_size_of_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sparse");
    File::create(&path).unwrap().set_len((2 << 30) + 1).unwrap();
    run_file(&path, &[]).assert_refused(INVALID_IMAGE, "over 2 GiB");
    run_file("/dev/zero".as_ref(), &[]).assert_refused(OUT_OF_MEMORY, "out of memory");
}

/// A fatbin of PTX entries for `compute_80`, each with 8 bytes that state a size once decompressed.
fn fatbin(entries: usize, flags: u64, size: u64) -> Vec<u8> {
    let entry = [64 << 32 | 1, 8, 8, 80 << 32, 0, flags, 0, size, 0];
    let header = [0x0010_0001_ba55_ed50, 72 * entries as u64];
    header.into_iter().chain(entry.repeat(entries)).flat_map(u64::to_le_bytes).collect()
}

#[test]
fn decompressed_sizes() {
    let (lz4, zstd) = (0x2000, 0x8000);
    for flags in [lz4, zstd] {
        run(fatbin(1, flags, (1 << 30) + 1)).assert_refused(INVALID_IMAGE, "the limit is 1073741824");
        run(fatbin(17, flags, 1 << 30)).assert_refused(INVALID_IMAGE, "the limit is 17179869184");
    }
    run(fatbin(1, lz4, 1 << 30)).assert_refused(INVALID_IMAGE, "8 bytes cannot hold");
    run(fatbin(1, zstd, 1 << 30)).assert_refused(OUT_OF_MEMORY, "ulimit -v");
}

#[test]
fn nested_braces() {
    let nested =
        |depth| run(kernel("", &format!("{}mov.u32 %x, 1;{}", "{".repeat(depth), "}".repeat(depth))));
    assert_eq!(nested(127).result, Ok(1));
    nested(1_000_000).assert_refused(INVALID_PTX, "nested more than 128");
}

#[test]
fn nested_loops() {
    let nested = |depth| {
        let ends: String = (0..depth).rev().map(|number| format!("@%p bra L{number};")).collect();
        run(kernel("", &(each(depth, "L#: add.u32 %x, %x, 1;") + &ends)))
    };
    assert_eq!(nested(256).result, Ok(256));
    nested(257).assert_refused(NOT_SUPPORTED, "loops are nested more than 256");
}

/// PTX in which `registers` registers are live across `branches` branches.
fn live(registers: usize, branches: usize) -> String {
    let parts = [
        (registers, "add.u32 %r#, %x, 1;"),
        (branches, "@%p bra L#; L#:"),
        (registers, "add.u32 %x, %x, %r#;"),
    ];
    kernel("", &parts.map(|(count, text)| each(count, text)).concat())
}

#[test]
fn live_registers() {
    assert_eq!(run(live(100_000, 1)).result, Ok(100_000));
    run(live(140_000, 1)).assert_refused(NOT_SUPPORTED, "over 16777216 bytes of registers");
    run(live(20_000, 20_000)).assert_refused(NOT_SUPPORTED, "summed over its basic blocks");
}

#[test]
fn declarations_cost_only_what_is_used() {
    let digits = "1".repeat(1 << 20);
    let body = format!(
        ".reg .b32 %s<4294967295>; mov.u32 %s4294967294, 5; {{ .reg .b32 n{digits}; {{ mov.u32 n{digits}, 2; }} add.u32 %x, %s4294967294, n{digits}; }}"
    );
    assert_eq!(run(kernel("", &body)).result, Ok(7));
}

#[test]
fn a_long_list_of_variables() {
    let items = format!(
        ".global .attribute(.managed) .u32 pair[2] = {{1, 2}}; .global .u32 {}last[2] = {{3, 4}};",
        each(20_000, "g# = 1, ")
    );
    let loads = each(20_000, "ld.global.u32 %r0, [g#]; add.u32 %x, %x, %r0;");
    let rest = "ld.global.u32 %r0, [pair+4]; ld.global.u32 %r1, [last+4]; mad.lo.u32 %x, %r0, %r1, %x;";
    assert_eq!(run(kernel(&items, &(loads + rest))).result, Ok(20_008));
}

#[test]
fn indirect_targets() {
    let branches = "table: .branchtargets L<4000000000>; brx.idx %x, table; L0:";
    run(kernel("", branches)).assert_refused(INVALID_PTX, "`L1` is no label");
    let functions =
        each(5000, ".func f#() { ret; }") + &format!(".global .u64 all[] = {{{}0}};", each(5000, "f#, "));
    let calls = "prototype: .callprototype _ ();".to_owned() + &"call %a, (), prototype;".repeat(5000);
    run(kernel(&functions, &calls)).assert_refused(NOT_SUPPORTED, "over 16777216 targets");
}

#[test]
fn the_sizes_of_variables() {
    let dimensions = format!(".local .b8 a{};", "[1]".repeat(129));
    for (items, body, code, cause) in [
        ("", ".local .b8 a[524289];", INVALID_PTX, "over 524288 bytes of local memory"),
        ("", ".shared .b8 a[8388609];", INVALID_PTX, "too much shared memory"),
        ("", ".global .b8 a[1099511627777];", INVALID_PTX, "over 1099511627776 bytes"),
        ("", ".global .b8 a[1099511627776];", OUT_OF_MEMORY, "out of device memory"),
        (".global .b8 v<4000000000>;", "", NOT_SUPPORTED, "over 16777216 bytes"),
        ("", &dimensions, INVALID_PTX, "over 128 dimensions"),
        (".func f(.reg .v4000000000 .b8 v) { ret; }", "call f, (%x);", INVALID_PTX, "has 2 or 4 elements"),
    ] {
        run(kernel(items, body)).assert_refused(code, cause);
    }
    let wide = kernel("", "").replace("out)", "out, .param .b8 a[32757])");
    run(&wide).assert_refused(INVALID_PTX, "over 4352 bytes");
    run(wide.replace(".version 8.0", ".version 8.1")).assert_refused(INVALID_PTX, "over 32764 bytes");
}
