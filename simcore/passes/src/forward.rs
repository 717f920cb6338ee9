//! Within each block, reads through copies, and folds the arithmetic of addresses into their accesses.

use ir::{Access, Block, Class, Indexing, Inst, Kernel, Op, Origin, Pure, Reg, Registers, Type};

use crate::{Result, blocks_of};

pub fn run(Kernel { registers, prologue, functions, .. }: &mut Kernel) -> Result {
    let mut forwarder = Forwarder { latest: vec![0; registers.count()], start: 1, registers, prologue };
    blocks_of(functions).into_iter().for_each(|block| forwarder.forward(block));
    Ok(())
}

struct Forwarder<'a> {
    registers: &'a mut Registers,
    prologue: &'a mut Vec<Inst>,
    /// It has the position of each register's latest definition, counting through all blocks.
    latest: Vec<usize>,
    /// The position of the block's first instruction.
    start: usize,
}

impl Forwarder<'_> {
    fn forward(&mut self, block: &mut Block) {
        for index in 0..block.insts.len() {
            let (earlier, rest) = block.insts.split_at_mut(index);
            let inst = &mut rest[0];
            inst.reads_mut().for_each(|reg| *reg = self.original(earlier, *reg));
            if let Some(access) = inst.op.access_mut()
                && access.indexing.is_none()
            {
                self.fold(earlier, access, &mut inst.src, inst.origin);
            }
            inst.dst.iter().for_each(|dst| self.latest[dst.index()] = self.start + index);
        }
        block.terminator.read_mut().into_iter().for_each(|reg| *reg = self.original(&block.insts, *reg));
        self.start += block.insts.len();
    }

    /// The instruction that gave `reg` its value, if it is among `earlier` and would give the same now.
    fn definition<'i>(&self, earlier: &'i [Inst], reg: Reg) -> Option<&'i Inst> {
        let latest = |reg: Reg| self.latest.get(reg.index()).copied().unwrap_or(0);
        let inst = &earlier[latest(reg).checked_sub(self.start)?];
        (inst.guard.is_none() && inst.src.iter().all(|&source| latest(source) < latest(reg))).then_some(inst)
    }

    fn original(&self, earlier: &[Inst], reg: Reg) -> Reg {
        self.definition(earlier, reg).filter(|inst| inst.op.is_copy()).map_or(reg, |copy| copy.src[0])
    }

    /// Makes `uniform + extend(index) * scale` the access's own business, which saves two passes over 64-bit lanes.
    fn fold(&mut self, earlier: &[Inst], access: &mut Access, sources: &mut [Reg], origin: Origin) {
        let is_uniform = |registers: &Registers, reg: Reg| registers.scope(reg).is_uniform();
        while let Some(sum) = self
            .definition(earlier, sources[0])
            .filter(|inst| matches!(inst.op, Op::Pure(Pure::Add { ty }) if ty.bits() == 64))
            && let Some(side) = sum.src.iter().position(|&source| is_uniform(self.registers, source))
        {
            (sources[0], sources[1]) =
                (sum.src[1 - side], self.add_uniform(sources[1], sum.src[side], origin));
        }
        if is_uniform(self.registers, sources[0]) {
            sources[1] = self.add_uniform(sources[1], sources[0], origin);
            sources[0] = self.registers.constant(Class::Word, 0);
            access.indexing = Some(Indexing { bias: 0, scale: 1 });
        } else if let Some((index, signed, scale)) = self.scaled_index(earlier, sources[0]) {
            // Adding 2^31 makes a signed index unsigned.
            let bias: u32 = if signed { 1 << 31 } else { 0 };
            sources[0] = index;
            access.indexing = Some(Indexing { bias, scale });
            access.offset = access.offset.wrapping_sub(u64::from(bias) * u64::from(scale));
        }
    }

    /// The word, its signedness and the factor of which `reg` is the product.
    fn scaled_index(&self, earlier: &[Inst], mut reg: Reg) -> Option<(Reg, bool, u32)> {
        let mut scale: u64 = 1;
        loop {
            let inst = self.definition(earlier, reg)?;
            let constant = || self.registers.constant_of(inst.src[1]);
            match inst.op {
                Op::Pure(Pure::Shl { ty }) if ty.bits() == 64 => {
                    (reg, scale) = (inst.src[0], scale.checked_mul(1 << constant().filter(|&by| by < 31)?)?)
                }
                Op::Pure(
                    Pure::Convert { to: Type::U64 | Type::S64, from: ty @ (Type::U32 | Type::S32) }
                    | Pure::MulWide { ty: ty @ (Type::U32 | Type::S32) },
                ) => {
                    let factor = if inst.src.len() == 2 { constant()? } else { 1 };
                    let scale = scale.checked_mul(factor).filter(|scale| (1..1 << 31).contains(scale))?;
                    return Some((inst.src[0], ty.is_signed(), scale as u32));
                }
                _ => return None,
            }
        }
    }

    fn add_uniform(&mut self, a: Reg, b: Reg, origin: Origin) -> Reg {
        if self.registers.constant_of(a) == Some(0) {
            return b;
        }
        let sum = self.registers.create(Class::Double, self.registers.scope(a).max(self.registers.scope(b)));
        self.prologue.push(Inst::new(Pure::Add { ty: Type::U64 }, &[sum], &[a, b], origin));
        sum
    }
}
