//! The parser and the verifier refuse what is wrong, and say what it is.

use ir::Kernel;

const HEAD: &str = "kernel k, %link.r0, %link.r1\nfunction.align=1 f0, %r2\nb0:\n";

fn problem(body: &str) -> Option<String> {
    match format!("{HEAD}{}", body.replace("; ", "\n")).parse::<Kernel>() {
        Ok(kernel) => kernel.verify().err().map(|error| error.to_string()),
        Err(error) => Some(error.to_string()),
    }
}

#[test]
fn valid_ir_passes_with_any_line_ends_and_comments() {
    assert_eq!(problem("\r\n  %r3 = add.u32 %tid.x, 1 // one more\r\n\r\nexit\r\n"), None);
}

#[test]
fn each_fault_is_named() {
    for (body, expected) in [
        ("%r3 = sum.u32 1, 2; exit", "line 4: `sum.u32` is unknown"),
        ("%r3 = add 1, 2; exit", "lacks a modifier"),
        ("%r3 = add.u32.sat 1, 2; exit", "`add` has no modifier `.sat`"),
        ("%x3 = add.u32 1, 2; exit", "`%x3` is no register"),
        ("%r3 = add.u32 1, 2", "has no terminator"),
        ("exit; b2:; exit", "expected `b1`"),
        ("%r3 = add.f32 1, 2; exit", "its fields do not go together"),
        ("%r3 = add.u32 1; exit", "its sources must be [Word, Word]"),
        ("%d3 = add.u32 1, 2; exit", "its results must be [Word]"),
        ("%tid.x = add.u32 1, 2; exit", "it writes an input"),
        ("@%r3 trap; exit", "its guard is no predicate"),
        ("%launch.r3 = add.u32 1, 2; exit", "it writes a uniform register"),
        ("%r3 = add.u32 %block.r4, 2; exit", "a uniform register that is not set"),
        ("%r3 = ld.global.element=4.count=1.weak %d4, %d5; exit", "its base is not uniform"),
        ("barrier.sync 0, 0; exit", "just before `sync`"),
        ("sync b0", "follows nothing that waits"),
        ("branch @%r3, b0, b0", "the wrong class"),
        ("jump b1", "a target does not exist"),
        ("call.site=1 f1, b0", "a callee does not exist"),
    ] {
        let found = problem(body).unwrap_or_default();
        assert!(found.contains(expected), "`{body}` gives `{found}`");
    }
}
