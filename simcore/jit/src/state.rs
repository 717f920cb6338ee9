//! Moves a warp's registers between the interpreter's slots and the homes of compiled code (on-stack replacement).

use exec::{Program, RegisterFile, Warp};
use ir::{Class, WARP, bits};

use crate::function::{Entry, Storage, Variable};
use crate::runtime::Frame;
use crate::select::CANONICAL_NAN;
use crate::shape::{Shape, Tables, mask_of};
use crate::version::Version;

fn extend(signed: bool, index: u32) -> u64 {
    if signed { index as i32 as u64 } else { index.into() }
}

fn canonical(word: u32) -> u32 {
    if f32::from_bits(word).is_nan() { CANONICAL_NAN } else { word }
}

/// The value of each lane of a word or a double.
///
/// # Safety
/// The pointers are to the scalars and the vectors of such a value. A constant needs none.
pub unsafe fn lanes_of(
    tables: &Tables,
    shape: Shape,
    class: Class,
    scalars: *const u64,
    vectors: *const u32,
) -> [u64; WARP] {
    // SAFETY: the caller's promise.
    unsafe {
        let at = |lane: usize| {
            if class == Class::Double {
                vectors.cast::<u64>().add(lane).read()
            } else {
                vectors.add(lane).read().into()
            }
        };
        match shape {
            Shape::Affine(offsets, _) => {
                let first = shape.known().unwrap_or_else(|| scalars.read());
                tables[offsets].map(|offset| first.wrapping_add_signed(offset) & mask_of(class))
            }
            Shape::Indexed { offsets, signed, scale } => std::array::from_fn(|lane| {
                let index = offsets.map_or_else(
                    || vectors.add(lane).read(),
                    |offsets| scalars.add(1).read().wrapping_add_signed(tables[offsets][lane]) as u32,
                );
                scalars.read().wrapping_add(extend(signed, index).wrapping_mul(scale))
            }),
            Shape::Splat => [at(0); WARP],
            Shape::Varying { any_nan: true } => std::array::from_fn(|lane| canonical(at(lane) as u32).into()),
            Shape::Varying { any_nan: false } => std::array::from_fn(at),
            Shape::Predicate { .. } => unreachable!("a predicate is a mask"),
        }
    }
}

/// One warp, in both tiers.
pub struct State<'a> {
    pub program: &'a Program,
    pub version: &'a Version,
    pub registers: RegisterFile,
    pub warp: Warp,
    pub frame: *mut Frame,
}

// For all methods: the registers are those of a running block of the program, which has the warp, and the frame is laid out for
// the version.
impl State<'_> {
    fn home<T>(&self, variable: Variable) -> *mut T {
        let offset = self.version.function.homes.get(variable.0 as usize).map_or(0, |home| home.offset);
        self.frame.wrapping_byte_add(offset as usize).cast()
    }

    /// The homes of a register's scalars and vectors.
    fn homes(&self, storage: &Storage) -> (*mut u64, *mut u32) {
        let scalars = Storage::counts(storage.shape, storage.class, 1).0 as u32;
        (self.home(storage.first), self.home(Variable(storage.first.0 + scalars)))
    }

    fn slot(&self, reg: ir::Reg) -> exec::Slot {
        self.program.slots.slot(&self.program.ir.registers, reg)
    }

    /// Stops the warp at an entry, if that has a node for each of the `places` and the registers have the shapes that the code needs.
    pub unsafe fn import(&self, entry: &Entry, places: &[(ir::BlockId, u32)]) -> bool {
        let function = &self.version.function;
        let (nodes, mut left) =
            (&function.points[entry.point].lanes, places.iter().fold(0, |all, place| all | place.1));
        if !entry.is_partial && left != u32::MAX || entry.is_convergent && places.len() > 1 {
            return false;
        }
        let mut needs: Vec<(u32, u32)> = Vec::new();
        for (index, &(node, variable)) in nodes.iter().enumerate() {
            let place = function.places[node].as_ref().expect("a point's nodes have places");
            let here = places.iter().find(|other| exec::Position::Before(other.0) == place.position);
            // SAFETY: a call site is a word.
            let is_from = |lane, &(reg, site): &(ir::Reg, u32)| unsafe { self.registers.get::<u32>(self.slot(reg), &self.warp, lane) } == site;
            let lanes = bits(here.map_or(0, |here| here.1) & left)
                .filter(|&lane| place.calls.iter().all(|call| is_from(lane, call)));
            let lanes = lanes.fold(0, |lanes, lane| lanes | 1 << lane);
            if index == 0 && lanes == 0 {
                return false;
            }
            left &= !lanes;
            // SAFETY: a mask is a scalar.
            variable.inspect(|&variable| unsafe { self.home::<u64>(variable).write(lanes.into()) });
            needs.extend(place.live.iter().filter(|_| lanes != 0).map(|&global| (global, lanes)));
        }
        needs.sort_unstable();
        let import = |needs: &[(u32, u32)]| {
            // SAFETY: the caller's promise.
            unsafe {
                self.import_register(
                    &function.storage[needs[0].0 as usize],
                    needs.iter().fold(0, |all, need| all | need.1),
                )
            }
        };
        left == 0 && needs.chunk_by(|a, b| a.0 == b.0).all(import)
    }

    /// Gives a register's homes the value that it has in these lanes, and tells whether that has the register's shape.
    unsafe fn import_register(&self, storage: &Storage, lanes: u32) -> bool {
        let (&Storage { class, shape, .. }, (scalars, vectors), tables) =
            (storage, self.homes(storage), &self.version.tables);
        let (slot, first) = (self.slot(storage.reg), lanes.trailing_zeros() as usize);
        // SAFETY: the slot has the register's class, and the homes are those of its shape.
        unsafe {
            let value = |lane| self.registers.get_bits(slot, class, &self.warp, lane);
            match shape {
                Shape::Varying { any_nan: false } => {
                    vectors
                        .cast::<u8>()
                        .copy_from(self.registers.at(slot, &self.warp), class.warp_bytes() as usize);
                    return true;
                }
                Shape::Varying { any_nan: true } => {
                    vectors.copy_from(self.registers.at(slot, &self.warp).cast(), WARP)
                }
                Shape::Predicate { is_uniform, known } => {
                    let mask = self.registers.predicate(slot, &self.warp);
                    let kept =
                        known.unwrap_or(if is_uniform { (mask >> first & 1).wrapping_neg() } else { mask });
                    if known.is_none() {
                        scalars.write(kept.into());
                    }
                    return (kept ^ mask) & lanes == 0;
                }
                Shape::Affine(offsets, known) => {
                    let own = value(first).wrapping_sub(tables[offsets][first] as u64) & mask_of(class);
                    if !known.allows(own) {
                        return false;
                    } else if !known.is_known {
                        scalars.write(own);
                    }
                }
                Shape::Indexed { offsets, signed, scale } => {
                    // Any base will do that leaves the indexes room on both sides.
                    let middle = if signed { 0 } else { 1 << 30 };
                    let own = middle + offsets.map_or(0, |offsets| tables[offsets][first]);
                    let base = value(first).wrapping_sub(extend(signed, own as u32).wrapping_mul(scale));
                    scalars.write(base);
                    match offsets {
                        Some(_) => scalars.add(1).write(middle as u64),
                        None => (0..WARP).for_each(|lane| {
                            vectors
                                .add(lane)
                                .write((value(lane).wrapping_sub(base) as i64 / scale as i64) as u32)
                        }),
                    }
                }
                Shape::Splat => {
                    let bits =
                        if class == Class::Double { value(first) } else { value(first) * (1 << 32 | 1) };
                    std::slice::from_raw_parts_mut(vectors.cast::<u64>(), self.version.target.part_lanes / 2)
                        .fill(bits);
                }
            }
            let kept = lanes_of(tables, shape, class, scalars, vectors);
            bits(lanes).all(|lane| kept[lane] == value(lane))
        }
    }

    /// Gives the interpreter the live registers of the stopped warp, and tells `place` each node that has lanes.
    pub unsafe fn export(&self, point: usize, mut place: impl FnMut(exec::Position, u32)) {
        let function = &self.version.function;
        for &(node, variable) in &function.points[point].lanes {
            // SAFETY: a mask is a scalar.
            let lanes = variable.map_or(u32::MAX, |variable| unsafe { self.home::<u32>(variable).read() });
            let Some(here) = function.places[node].as_ref().filter(|_| lanes != 0) else { continue };
            let live = here.live.iter().map(|&global| &function.storage[global as usize]);
            for storage in live.filter(|storage| self.program.ir.registers.input_of(storage.reg).is_none()) {
                // SAFETY: the caller's promise.
                unsafe { self.export_register(storage, lanes) };
            }
            place(here.position, lanes);
        }
    }

    /// Other lanes may have another register in the same slot.
    unsafe fn export_register(&self, storage: &Storage, lanes: u32) {
        let (&Storage { class, shape, .. }, (scalars, vectors), slot) =
            (storage, self.homes(storage), self.slot(storage.reg));
        let register = self.registers.at(slot, &self.warp);
        // SAFETY: the slot has the register's class, and the homes are those of its shape.
        unsafe {
            if let Shape::Predicate { known, .. } = shape {
                let (register, mask) =
                    (register.cast::<u32>(), known.unwrap_or_else(|| scalars.read() as u32));
                register.write(register.read() & !lanes | mask & lanes);
            } else if shape == Shape::VARYING && lanes == u32::MAX {
                register.copy_from(vectors.cast(), class.warp_bytes() as usize);
            } else {
                let values = lanes_of(&self.version.tables, shape, class, scalars, vectors);
                bits(lanes)
                    .for_each(|lane| self.registers.set_bits(slot, class, &self.warp, lane, values[lane]));
            }
        }
    }
}
