//! The JIT's pages are never writable and executable at once, go with their module, and can be done without.
//!
//! It is one test, since a seccomp filter binds the whole process for good.
#![cfg(target_arch = "x86_64")]

use std::fs;

use anyhow::{Result, ensure};
use cuda_sim_tests::driver::{Driver, Geometry, Module};
use cuda_sim_tests::{Library, ways};
use libc::{PROT_EXEC, PROT_WRITE};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    TargetArch,
};

const THREADS: u32 = 256;
const TURNS: u32 = 100_000;
const PTX: &str = ".version 8.0\n.target sm_80\n.address_size 64
.entry hot(.param .u64 out, .param .u32 turns) {
    .reg .b32 t, x, n; .reg .b64 a; .reg .pred p;
    mov.u32 t, %tid.x; mov.u32 x, t; ld.param.u32 n, [turns];
L:  mad.lo.u32 x, x, 3, n; sub.u32 n, n, 1; setp.ne.u32 p, n, 0; @p bra L;
    ld.param.u64 a, [out]; mad.wide.u32 a, t, 4, a; st.global.u32 [a], x;
}\0";

/// Makes `action` the answer to every later request for pages with all of these permissions.
fn forbid(permissions: i32, action: SeccompAction) -> Result<()> {
    let bits = permissions as u64;
    let has_all = SeccompCondition::new(2, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(bits), bits)?;
    let rule = SeccompRule::new(vec![has_all])?;
    let rules = [libc::SYS_mmap, libc::SYS_mprotect].map(|call| (call, vec![rule.clone()]));
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, action, TargetArch::x86_64)?;
    Ok(seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)?)
}

/// Counts the process's mappings that are executable and of no file.
fn code_mappings() -> Result<usize> {
    let is_code = |line: &&str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        fields.len() == 5 && fields[1].contains('x')
    };
    Ok(fs::read_to_string("/proc/self/maps")?.lines().filter(is_code).count())
}

fn run_hot_loop(driver: &Driver) -> Result<Module> {
    let (module, out) = (driver.load(PTX.as_bytes())?, driver.upload(&[0; 4 * THREADS as usize])?);
    let arguments = [out.argument(), TURNS.to_le_bytes().into()];
    // SAFETY: those are the kernel's parameters.
    unsafe { driver.launch(driver.function(module, "hot")?, Geometry::linear(1, THREADS), &arguments) }?;
    let result = |thread| (1..=TURNS).rev().fold(thread, |x: u32, n| x.wrapping_mul(3).wrapping_add(n));
    let expected: Vec<u8> = (0..THREADS).map(result).flat_map(u32::to_le_bytes).collect();
    ensure!(out.download()? == expected, "the results are wrong");
    Ok(module)
}

#[test]
fn code_pages() -> Result<()> {
    forbid(PROT_WRITE | PROT_EXEC, SeccompAction::KillProcess)?;
    let driver = Driver::open(&Library::from_env()?.path)?;
    let module = run_hot_loop(&driver)?;
    assert_eq!(code_mappings()? > 0, ways().any(|way| way.engine == "jit"));
    // SAFETY: it is not used again.
    unsafe { driver.unload(module) }?;
    assert_eq!(code_mappings()?, 0);

    forbid(PROT_EXEC, SeccompAction::Errno(libc::EACCES as u32))?;
    run_hot_loop(&driver)?;
    assert_eq!(code_mappings()?, 0);
    Ok(())
}
