//! Writes atomic operations whose outcome does not depend on the order of the threads.

use super::body::Body;
use super::memory::{Mode, Place, Region, Space};
use super::values::Class::{self, B16, B32, B64, F32, F64};

/// Updates that commute with others of their kind. `inc` and `dec` do if they all have the same bound.
#[rustfmt::skip]
const COMMUTING: [(&str, Class); 20] = [
    ("add.u32", B32), ("add.u32", B32), ("add.s32", B32), ("add.u64", B64), ("min.s32", B32), ("min.u32", B32),
    ("max.s32", B32), ("max.u32", B32), ("min.s64", B64), ("min.u64", B64), ("max.s64", B64), ("max.u64", B64),
    ("and.b32", B32), ("and.b64", B64), ("or.b32", B32), ("or.b64", B64), ("xor.b32", B32), ("xor.b64", B64),
    ("inc.u32", B32), ("dec.u32", B32),
];

#[rustfmt::skip]
const OTHERS: [(&str, Class); 12] = [
    ("add.f32", F32), ("add.f32", F32), ("add.f64", F64), ("add.noftz.f16", B16), ("add.noftz.bf16", B16),
    ("add.noftz.f16x2", B32), ("add.noftz.bf16x2", B32), ("exch.b32", B32), ("exch.b64", B64), ("cas.b16", B16),
    ("cas.b32", B32), ("cas.b64", B64),
];

impl Body {
    pub fn atomic_mode(&mut self) -> Mode {
        let (operation, class) = self.pick(&COMMUTING);
        Mode::Atomic(operation, class)
    }

    pub fn atomic(&mut self) {
        if self.chance(50) { self.contended_atomic() } else { self.private_atomic() }
    }

    /// Updates a cell that other threads update too. The old value depends on their order, so nothing reads it.
    fn contended_atomic(&mut self) {
        let Some(region @ Region { mode: Mode::Atomic(operation, class), .. }) =
            self.region(|region| !region.is_readable())
        else {
            return;
        };
        let span = class.bits() / 8;
        let index = self.index(region.bytes / span);
        let site = self.site(&Place { region, index, span, offsets: vec![0] });
        let guard = if self.chance(30) { self.guard() } else { String::new() };
        let has_bound = matches!(operation, "inc.u32" | "dec.u32");
        let value = if has_bound { "1000".into() } else { self.operand(class) };
        let (operands, space) =
            (format!("[{}+{}], {value}", site.pointer, site.offsets[0]), site.space.suffix());
        match self.chance(50) {
            true => emit!(self, "{guard}red{space}.{operation} {operands}"),
            false => emit!(self, "{guard}atom{space}.{operation} {}, {operands}", self.register(class)),
        }
    }

    /// Updates a cell of the thread's own in any way, and uses the old value.
    fn private_atomic(&mut self) {
        let (operation, class) = if self.chance(50) { self.pick(&COMMUTING) } else { self.pick(&OTHERS) };
        let fits =
            |region: &Region| matches!(region.mode, Mode::Cells { bytes, .. } if 8 * bytes >= class.bits());
        let Some(region) = self.region(fits) else { return };
        let place = self.place(region, 0);
        let site = self.site(&place);
        let address = format!("[{}+{}]", site.pointer, self.pick(&site.offsets));
        let (space, bits, mut operands) = (site.space.suffix(), class.bits(), self.source(class).to_string());
        if operation.starts_with("cas") {
            let (present, other, succeeds) = (self.register(class), self.source(class), self.condition());
            emit!(self, "ld{space}.b{bits} {present}, {address}");
            emit!(self, "selp.b{bits} {present}, {present}, {other}, {succeeds}");
            operands = format!("{present}, {operands}");
        }
        let order = if site.space == Space::Global { self.pick(&["", "", ".acq_rel.gpu"]) } else { "" };
        let guard = if self.chance(30) { self.guard() } else { String::new() };
        let old = self.target(class, !guard.is_empty(), &[]);
        emit!(self, "{guard}atom{order}{space}.{operation} {old}, {address}, {operands}");
        self.wrote(&[old]);
    }
}
