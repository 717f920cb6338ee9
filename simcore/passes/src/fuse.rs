//! Fuses a `mul` whose only use is an `add` or a `sub`, if neither has a rounding modifier.

use ir::{FloatMode, Inst, Kernel, Op, Pure, Scope};
use rustc_hash::FxHashMap;

use crate::{Result, blocks_of, count};

pub fn run(Kernel { registers, functions, .. }: &mut Kernel) -> Result {
    let mut blocks = blocks_of(functions);
    let writes = count(registers, blocks.iter().flat_map(|block| block.writes()));
    let reads = count(registers, blocks.iter().flat_map(|block| block.reads()));
    let mut products = FxHashMap::default();
    for inst in blocks.iter().flat_map(|block| &block.insts) {
        if let (Op::Pure(Pure::FloatMul { mode }), None) = (inst.op, inst.guard)
            && mode.may_fuse()
            && writes[inst.dst[0].index()] == 1
            && reads[inst.dst[0].index()] == 1
        {
            products.insert(inst.dst[0], mode);
        }
    }
    let mut factors = FxHashMap::default();
    for inst in blocks.iter_mut().flat_map(|block| &mut block.insts) {
        let Op::Pure(Pure::FloatAdd { mode } | Pure::FloatSub { mode }) = inst.op else { continue };
        let subtracts = matches!(inst.op, Op::Pure(Pure::FloatSub { .. }));
        let Some(side) = inst.src.iter().position(|source| products.get(source) == Some(&mode)) else {
            continue;
        };
        let (product, addend) = (inst.src[side], inst.src[1 - side]);
        let copies = [(); 2].map(|()| registers.create(registers.class(product), Scope::Function));
        factors.insert(product, copies);
        inst.op = Op::Pure(Pure::Fma {
            mode: FloatMode::nearest(mode.ty, mode.ftz),
            negate_product: subtracts && side == 1,
            negate_addend: subtracts && side == 0,
        });
        inst.src = [copies[0], copies[1], addend][..].into();
    }
    // The factors are copied where the `mul` was, since they may change before the `add`. Most copies go away later.
    for block in blocks.iter_mut().filter(|_| !factors.is_empty()) {
        for inst in std::mem::take(&mut block.insts) {
            match inst.dst.first().and_then(|product| factors.get(product)) {
                Some(copies) => {
                    let copy = |side: usize| {
                        Inst::new(
                            Op::copy(registers.class(copies[side])),
                            &[copies[side]],
                            &[inst.src[side]],
                            inst.origin,
                        )
                    };
                    block.insts.extend([copy(0), copy(1)]);
                }
                None => block.insts.push(inst),
            }
        }
    }
    Ok(())
}
