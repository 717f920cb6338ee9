//! Finds the pointers through which a kernel can write global memory, by a backward slice from the addresses of its stores.

use ir::{Class, Input, Inst, Kernel, Op, Pure, Reg, Space};
use rustc_hash::FxHashMap;

/// A value that a written address may be derived from.
#[derive(Clone, Copy)]
pub enum Root {
    Constant(u64),
    /// It is at this offset among the arguments.
    Param(u32),
}

impl Root {
    pub fn value(self, params: &[u8]) -> u64 {
        match self {
            Self::Constant(value) => value,
            Self::Param(offset) => {
                params[offset as usize..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
            }
        }
    }
}

/// Returns `None` if an address may come from elsewhere, such as from memory.
pub fn roots(kernel: &Kernel) -> Option<Vec<Root>> {
    let (mut roots, mut pending) = (Vec::new(), Vec::new());
    let mut definitions = FxHashMap::<Reg, Vec<&Inst>>::default();
    for inst in kernel.prologue.iter().chain(kernel.blocks().flat_map(|block| &block.insts)) {
        inst.dst.iter().for_each(|&dst| definitions.entry(dst).or_default().push(inst));
        if matches!(inst.op.effect().writes, Some(Space::Global | Space::Generic)) {
            roots.push(Root::Constant(inst.op.access()?.offset));
            pending.extend(&inst.src[..exec::DATA]);
        }
    }
    while let Some(reg) = pending.pop() {
        match kernel.registers.input_of(reg) {
            _ if kernel.registers.class(reg) != Class::Double => continue,
            Some(Input::Constant(value)) => roots.push(Root::Constant(value)),
            Some(Input::Param { offset, .. }) => roots.push(Root::Param(offset)),
            _ => {}
        }
        for inst in definitions.remove(&reg).into_iter().flatten() {
            match inst.op {
                // These make offsets.
                Op::Pure(Pure::Mul { .. } | Pure::Shl { .. }) => {}
                Op::Pure(Pure::Join { .. }) => return None,
                Op::Pure(_) => pending.extend(&inst.src),
                _ => return None,
            }
        }
    }
    Some(roots)
}
