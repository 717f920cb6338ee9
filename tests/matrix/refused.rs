//! Matrix instructions with bad operands or modifiers, which neither ptxas nor the driver may accept.

use anyhow::{Result, ensure};
use cuda_sim_tests::driver::Driver;

use crate::{assemble, module};

/// A good instruction, and the replacements that each make it invalid.
const CASES: [(&str, &[(&str, &str)]); 6] = [
    (
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {r0, r1, r2, r3}, {r4, r5}, {r6}, {r3, r2, r1, r0};",
        &[
            ("{r4, r5}", "{r4}"),
            ("{r6}", "{wide}"),
            ("{r6}", "{p}"),
            ("r2, r3}", "r2, 0}"),
            (", {r3, r2, r1, r0}", ""),
            ("k8", "k12"),
            ("m16", "m0"),
            ("n8", "n99999999999999999999"),
            ("row.col", "col.col"),
            ("f16.f16", "f16.bf16"),
            ("f32.f16", "s32.f16"),
            (".sync", ""),
        ],
    ),
    (
        "mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {r0, r1, r2, r3}, {r4, r5}, {r6, r7}, \
         {r0, r1, r2, r3}, r7, 1;",
        &[("1;", "2;"), ("1;", "r0;"), ("s8.s8", "s8.s4")],
    ),
    (
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {r0, r1, r2, r3}, wide, wide, p, 1, -1, 0, 1;",
        &[
            ("-1", "2"),
            ("0, 1;", "0, 2;"),
            ("0, 1;", "0;"),
            ("n8", "n16"),
            ("n8", "n12"),
            ("wide, p", "r4, p"),
        ],
    ),
    (
        "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {r0, r1}, [r2];",
        &[("x2", "x4"), ("x2", "x3"), ("shared", "global"), ("[r2]", "r2")],
    ),
    (
        "wmma.load.a.sync.aligned.row.m8n8k32.s4 {r0}, [wide], 32;",
        &[("row", "col"), ("s4", "s8"), ("{r0}", "{r0, r1}"), (".a.", ".d.")],
    ),
    ("movmatrix.sync.aligned.m8n8.trans.b16 r0, r1;", &[(".trans", ""), ("r1", "wide")]),
];

fn check(accept: impl Fn(&str) -> Result<()>) -> Result<()> {
    let ptx = |instruction: &str| {
        let entry = format!(
            ".visible .entry k() {{ .reg .b32 r<8>; .reg .b64 wide; .reg .pred p;\n{instruction}\nret; }}"
        );
        module("sm_90a", [entry].into_iter())
    };
    for (good, replacements) in CASES {
        accept(&ptx(good))?;
        for bad in replacements.iter().map(|(from, to)| good.replacen(from, to, 1)) {
            ensure!(accept(&ptx(&bad)).is_err(), "this is accepted: {bad}");
        }
    }
    Ok(())
}

pub fn by_the_driver(driver: &Driver) -> Result<()> {
    check(|ptx| driver.function(driver.load(format!("{ptx}\0").as_bytes())?, "k").map(drop))
}

pub fn by_ptxas() -> Result<()> {
    check(|ptx| assemble("sm_90a", ptx))
}
