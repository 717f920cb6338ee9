//! Finds what a kernel does with the values that it loads.

use ir::{Inst, Kernel, Op, Origin, Reg, Space};
use rustc_hash::{FxHashMap, FxHashSet};

fn insts(kernel: &Kernel) -> impl Iterator<Item = &Inst> {
    kernel.blocks().flat_map(|block| &block.insts)
}

/// Gives the bytes that each vector load uses, if nothing reads its last elements. Compilers round an aligned load up like that.
pub fn used_bytes(kernel: &Kernel) -> FxHashMap<Origin, u64> {
    let read: FxHashSet<Reg> = insts(kernel)
        .flat_map(Inst::reads)
        .chain(kernel.blocks().flat_map(|block| block.terminator.read()))
        .collect();
    let used = |inst: &Inst| {
        let Op::Load { access } = inst.op else { return None };
        let count = inst.dst.iter().rposition(|dst| read.contains(dst))? + 1;
        (count < inst.dst.len()).then(|| (inst.origin, (count * access.size() / inst.dst.len()) as u64))
    };
    insts(kernel).filter_map(used).collect()
}

/// Returns whether a value from global or shared memory may decide if or where the kernel stores, and so how much of its output it fills.
pub fn has_data_dependent_stores(kernel: &Kernel) -> bool {
    let mut definitions = FxHashMap::<Reg, Vec<&Inst>>::default();
    let mut pending: Vec<Reg> = kernel.blocks().flat_map(|block| block.terminator.read()).collect();
    for inst in insts(kernel) {
        inst.dst.iter().for_each(|&dst| definitions.entry(dst).or_default().push(inst));
        if matches!(inst.op, Op::Store { .. }) {
            pending.extend(
                inst.src[..exec::DATA].iter().copied().chain(inst.guard.map(|guard| guard.predicate)),
            );
        }
    }
    while let Some(reg) = pending.pop() {
        for inst in definitions.remove(&reg).into_iter().flatten() {
            if matches!(inst.op.effect().reads, Some(Space::Global | Space::Generic | Space::Shared)) {
                return true;
            }
            pending.extend(inst.reads());
        }
    }
    false
}
