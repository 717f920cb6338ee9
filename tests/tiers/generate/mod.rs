//! Makes a kernel and its launch from a seed. It has no race, reads nothing undefined, and has at most one lane that
//! faults, so every way of running it must end the same.

#[macro_use]
mod body;
mod affine;
mod arithmetic;
mod atomic;
mod control;
mod fault;
mod function;
mod index;
mod memory;
mod spelled;
mod values;

use std::ops::Range;

use body::Register;
use cuda_sim_tests::driver::Geometry;
use fastrand::Rng;
pub use spelled::Target;
pub use values::Class;
use values::pick;

/// The kernel's pointer parameters, in order.
pub const BUFFERS: [&str; 6] = ["output", "scratch", "totals", "integers", "singles", "doubles"];
/// The number of buffers that the kernel writes, which are the first in [`BUFFERS`].
pub const WRITTEN: usize = 3;

pub struct Kernel {
    /// The module, whose kernel is called `generated`.
    pub ptx: String,
    pub target: Target,
    pub geometry: Geometry,
    pub buffers: [Vec<u8>; BUFFERS.len()],
    /// The parameter after the pointers, which is a structure.
    pub table: Vec<u8>,
    /// Whether a last parameter takes a 2D texture object of the buffer `singles`.
    pub has_texture: bool,
    pub rows: Vec<Row>,
    /// Whether the kernel has an access that faults if a thread gets there.
    pub may_fault: bool,
}

/// A part of the output, in which each thread of the grid stores one register.
pub struct Row {
    pub bytes: Range<usize>,
    /// The bytes that each thread has in the row.
    pub size: usize,
    pub register: Register,
}

/// What sets one kernel apart from the next. Shares are in percent.
#[derive(Clone, Copy, Default)]
struct Style {
    target: Target,
    grid: [u32; 3],
    block: [u32; 3],
    /// The shares of values that are special, and of operands that are loaded just before their use.
    special: u32,
    fresh: u32,
    /// The share of statements that are not straight code, and of the rest that are accesses.
    control: u32,
    memory: u32,
    /// The share of arithmetic that is of one family.
    focus: u32,
    family: u32,
    /// The shares of arithmetic that is drawn from all spellings, and that works on indexes.
    spelled: u32,
    affine: u32,
    /// The shares of instructions that are rare, that have a guard, and that overwrite a value.
    rare: u32,
    guarded: u32,
    in_place: u32,
    /// The share of results that go to the output at once. Others do if nothing reads them.
    observed: u32,
    /// The most statements in a branch or a loop, values in a scope, and rows of the output before the last values'.
    run: u32,
    live: usize,
    rows: usize,
    has_collectives: bool,
    /// Whether every warp has 32 lanes, none of which exits early.
    has_whole_warps: bool,
    has_texture: bool,
    /// Whether the launch is long enough for the default engine to compile it, and to be preempted.
    is_long: bool,
}

impl Style {
    fn new(rng: &mut Rng, target: Target) -> Self {
        #[rustfmt::skip]
        let block = pick(rng, &[
            [256, 1, 1], [32, 8, 1], [16, 16, 1], [8, 32, 1], [5, 7, 1], [1, 1, 1], [33, 1, 1], [32, 1, 1], [64, 1, 1],
            [64, 1, 1], [128, 1, 1], [100, 1, 1], [16, 4, 1], [8, 8, 1], [4, 4, 3], [24, 1, 1], [48, 2, 1],
            [96, 1, 1], [2, 32, 1], [1, 40, 1], [64, 2, 2], [8, 2, 4], [12, 8, 1],
        ]);
        let (block, grid) = match rng.u8(..40) {
            0 => (pick(rng, &[[1024, 1, 1], [32, 32, 1], [300, 1, 1]]), [2, 1, 1]),
            _ if block.iter().product::<u32>() > 100 => {
                (block, pick(rng, &[[2, 1, 1], [3, 1, 1], [1, 3, 1]]))
            }
            _ => (block, pick(rng, &[[1, 1, 1], [3, 1, 1], [4, 1, 1], [5, 1, 1], [2, 2, 1], [1, 2, 3]])),
        };
        let (threads, is_long) = (block.iter().product::<u32>(), rng.u8(..40) == 0);
        let blocks = 768 / threads.div_ceil(32);
        let grid =
            if is_long { pick(rng, &[grid, grid, grid, [blocks, 1, 1], [blocks / 6, 3, 2]]) } else { grid };
        Self {
            target,
            grid,
            block,
            special: pick(rng, &[2, 10, 30, 70]),
            fresh: pick(rng, &[0, 0, 10, 60]),
            control: pick(rng, &[0, 4, 12, 12, 35]),
            memory: pick(rng, &[2, 10, 25, 50]),
            focus: pick(rng, &[0, 0, 70]),
            family: rng.u32(..100),
            spelled: pick(rng, &[0, 0, 10, 30, 70]),
            affine: pick(rng, &[0, 10, 25, 70]),
            rare: pick(rng, &[0, 0, 3, 12]),
            guarded: pick(rng, &[0, 5, 25]),
            in_place: pick(rng, &[5, 30, 70]),
            observed: pick(rng, &[0, 0, 25, 100]),
            run: pick(rng, &[3, 10, 30]),
            live: pick(rng, &[3, 10, 50]),
            rows: pick(rng, &[0, 0, 40]),
            has_collectives: rng.bool(),
            has_whole_warps: threads % 32 == 0 && rng.u8(..3) == 0,
            has_texture: rng.u8(..12) == 0,
            is_long,
        }
    }

    fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    fn blocks(&self) -> u32 {
        self.grid.iter().product()
    }
}

impl Kernel {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let style = Style::new(&mut rng, Target::of(seed));
        let mut ptx = format!(".version 9.5\n.target {}\n.address_size 64\n\n", style.target.arch());
        let constants = (0..function::CONSTANT_BYTES / 8).map(|_| Class::F64.value(&mut rng, style.special));
        let constants: Vec<_> = constants.map(|bits| format!("{bits:#x}")).collect();
        ptx += &format!(".const .align 16 .b64 constants[] = {{{}}};\n", constants.join(", "));
        let callees = pick(&mut rng, &[0, 0, 1, 2]) * u32::from(style.control > 0);
        for number in 0..callees {
            ptx += &function::callee(rng.fork(), style, number);
        }
        let may_fault = rng.u8(..4) == 0;
        let (text, rows) = function::entry(rng.fork(), style, callees, may_fault);
        ptx += &text;

        let mut array = |class: Class, bytes| class.array(&mut rng, style.special, bytes);
        let output = vec![0xcd; rows.last().map_or(0, |row| row.bytes.end)];
        let scratch = array(Class::B32, function::scratch_bytes(style) * style.blocks());
        let totals = array(Class::B32, function::TOTAL_BYTES);
        let [integers, singles, doubles] = function::INPUTS.map(|class| array(class, function::INPUT_BYTES));
        Self {
            ptx,
            target: style.target,
            has_texture: style.has_texture,
            geometry: Geometry { grid: style.grid, block: style.block, shared_bytes: 0 },
            buffers: [output, scratch, totals, integers, singles, doubles],
            table: array(Class::F32, function::TABLE_BYTES),
            rows,
            may_fault,
        }
    }
}
