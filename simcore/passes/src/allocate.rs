//! Gives each register its storage, reusing it so that a warp's frame stays small enough for the cache.
//!
//! A *temporary* dies in the block that defines it. Blocks run whole, so all share one area, and writing one needs
//! no mask. Other registers are written under the mask, so each lane can have its own use of their storage.

use ir::{Block, Class, Kernel, Reg, Registers, Terminator};
use rustc_hash::FxHashMap;

use crate::calls::CallGraph;
use crate::liveness::live_out;
use crate::{Error, Result};

/// The most storage for one warp, or for the uniform registers: 131,072 words at once.
const MAX_AREA_BYTES: u64 = 16 << 20;
const CACHE_LINE: u64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Area {
    Uniform,
    Temporary,
    Permanent,
    Lasting,
}

/// A number for each class.
type ByClass<T> = [T; Class::ALL.len()];

/// Where a register is stored. A block's storage is an area of uniform registers and then one frame for each warp.
///
/// A uniform register is one warp's worth of equal lanes that every warp reads, so handlers need no second form.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slot {
    pub offset: u32,
    /// It is all ones if each warp has its own copy, else zero.
    pub varying: u32,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub uniform_bytes: u32,
    pub frame_bytes: u32,
    /// They are sorted by offset.
    pub ranges: Vec<SlotRange>,
}

/// A run of slots that are alike.
#[derive(Clone, Copy, Debug)]
pub struct SlotRange {
    pub end: u32,
    pub class: Class,
    /// Whether its values die in the basic block that makes them.
    pub is_temporary: bool,
}

impl Layout {
    pub fn range_of(&self, slot: Slot) -> SlotRange {
        self.ranges[self.ranges.partition_point(|range| range.end <= slot.offset)]
    }
}

pub struct Slots {
    pub layout: Layout,
    /// How many 32-bit registers a thread needs at most.
    pub words_in_use: u32,
    /// The most of those that are live at the end of one basic block.
    pub lasting_words: u32,
    /// Each register's area, and its position among those of its class there.
    places: Vec<Option<(Area, u32)>>,
    /// The offset of each class in each area.
    starts: [ByClass<u32>; 4],
}

impl Slots {
    /// Whether the register has storage.
    pub fn is_placed(&self, reg: Reg) -> bool {
        self.places[reg.index()].is_some()
    }

    pub fn slot(&self, registers: &Registers, reg: Reg) -> Slot {
        let ((area, position), class) =
            (self.places[reg.index()].expect("all operands are placed"), registers.class(reg));
        let offset = self.starts[area as usize][class as usize] + position * class.warp_bytes();
        Slot { offset, varying: if area == Area::Uniform { 0 } else { u32::MAX } }
    }

    pub fn is_temporary(&self, reg: Reg) -> bool {
        matches!(self.places[reg.index()], Some((Area::Temporary, _)))
    }
}

/// Hands out positions, the most recently freed first.
#[derive(Clone, Default)]
struct Pool {
    free: Vec<u32>,
    size: u32,
}

impl Pool {
    fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.size += 1;
            self.size - 1
        })
    }
}

struct Allocator<'a> {
    registers: &'a Registers,
    places: Vec<Option<(Area, u32)>>,
    pools: [ByClass<Pool>; 3],
    /// A lasting register has its first and last block here, and a temporary has its last instruction twice.
    extents: Vec<Option<(usize, usize)>>,
}

pub fn allocate(Kernel { registers, functions, prologue, .. }: &Kernel, graph: &CallGraph) -> Result<Slots> {
    let count = registers.count();
    let mut allocator = Allocator {
        registers,
        places: vec![None; count],
        pools: Default::default(),
        extents: vec![None; count],
    };
    prologue
        .iter()
        .flat_map(|inst| inst.src.iter().chain(&inst.dst))
        .for_each(|&reg| allocator.place_permanent(reg));
    let (mut lasting, mut lasting_words) = (Vec::new(), 0);
    for function in functions {
        let live_out = live_out(registers, &function.blocks)?;
        let words = |live: &[Reg]| {
            live.iter().map(|&reg| registers.class(reg).warp_bytes() / Class::Word.warp_bytes()).sum()
        };
        lasting_words = live_out.iter().map(|live| words(live)).fold(lasting_words, u32::max);
        lasting.push(allocator.place_lasting(&function.blocks, &live_out));
        function.blocks.iter().for_each(|block| allocator.place_temporaries(block));
    }

    // A function's lasting registers go above those of its callers.
    let stacked = Class::ALL
        .map(|class| graph.stack(|number, start| start + u64::from(lasting[number].1[class as usize])));
    for (number, (regs, _)) in lasting.iter().enumerate() {
        for &reg in regs {
            if let Some((_, position)) = &mut allocator.places[reg.index()] {
                *position += stacked[registers.class(reg) as usize].0[number] as u32;
            }
        }
    }
    let [uniform, temporary, permanent] = allocator.pools.map(|pools| pools.map(|pool| u64::from(pool.size)));
    let sizes = [uniform, temporary, permanent, stacked.map(|(_, top)| top)];

    // Predicates come last in an area and in a frame, so that the rest stays on cache lines.
    let (mut starts, mut end, mut ranges) = ([[0; 3]; 4], 0, Vec::new());
    let mut lay_out = |areas: &[Area]| {
        for class in Class::ALL.into_iter().rev() {
            for &area in areas {
                starts[area as usize][class as usize] = end as u32;
                end += sizes[area as usize][class as usize] * u64::from(class.warp_bytes());
                ranges.push(SlotRange { end: end as u32, class, is_temporary: area == Area::Temporary });
            }
        }
        end = end.next_multiple_of(CACHE_LINE);
        end
    };
    let uniform_bytes = lay_out(&[Area::Uniform]);
    // An odd number of lines spreads the warps' copies of a register over the cache's sets.
    let frame_bytes =
        (lay_out(&[Area::Temporary, Area::Permanent, Area::Lasting]) - uniform_bytes) | CACHE_LINE;
    if uniform_bytes.max(frame_bytes) > MAX_AREA_BYTES {
        let message = format!("it has over {MAX_AREA_BYTES} bytes of registers or constants in use at once");
        return Err(Error::TooLarge(message));
    }
    let layout = Layout { uniform_bytes: uniform_bytes as u32, frame_bytes: frame_bytes as u32, ranges };
    Ok(Slots {
        words_in_use: layout.frame_bytes / Class::Word.warp_bytes(),
        lasting_words,
        layout,
        places: allocator.places,
        starts,
    })
}

impl Allocator<'_> {
    fn place(&mut self, reg: Reg, area: Area) {
        if self.places[reg.index()].is_none() {
            self.places[reg.index()] =
                Some((area, self.pools[area as usize][self.registers.class(reg) as usize].take()));
        }
    }

    fn place_permanent(&mut self, reg: Reg) {
        self.place(reg, if self.registers.scope(reg).is_uniform() { Area::Uniform } else { Area::Permanent });
    }

    /// Places the registers that outlive a block by a linear scan over the blocks. Returns them, and how many
    /// positions they take.
    fn place_lasting(&mut self, blocks: &[Block], live_out: &[Vec<Reg>]) -> (Vec<Reg>, ByClass<u32>) {
        let (mut lasting, mut first_blocks) = (Vec::new(), FxHashMap::default());
        for (number, block) in blocks.iter().enumerate() {
            // Other blocks run while lanes are parked with their operands.
            let waiting = block.insts.last().filter(|_| matches!(block.terminator, Terminator::Sync(_)));
            let operands = waiting.into_iter().flat_map(|inst| inst.src.iter().chain(&inst.dst));
            // A temporary belongs to one block. A register that is spilled around a call is named in two.
            let named = block.writes().filter(|&reg| *first_blocks.entry(reg).or_insert(number) != number);
            for reg in live_out[number]
                .iter()
                .chain(operands)
                .copied()
                .chain(named)
                .filter(|&reg| !self.registers.scope(reg).is_permanent())
            {
                let extent = self.extents[reg.index()].get_or_insert_with(|| {
                    lasting.push(reg);
                    (number, number)
                });
                extent.1 = number;
            }
        }
        for (number, block) in blocks.iter().enumerate() {
            for reg in block.reads().chain(block.writes()) {
                if self.registers.scope(reg).is_permanent() {
                    self.place_permanent(reg);
                } else if let Some((first, last)) = &mut self.extents[reg.index()] {
                    (*first, *last) = (number.min(*first), number.max(*last));
                }
            }
        }
        let mut events = Vec::new();
        for &reg in &lasting {
            let (first, last) = self.extents[reg.index()].unwrap_or_default();
            events.extend([(first, false, reg), (last, true, reg)]);
        }
        events.sort_unstable();
        let mut pools: ByClass<Pool> = Default::default();
        for (_, ends, reg) in events {
            let pool = &mut pools[self.registers.class(reg) as usize];
            match self.places[reg.index()] {
                Some((_, position)) if ends => pool.free.push(position),
                _ => self.places[reg.index()] = Some((Area::Lasting, pool.take())),
            }
        }
        (lasting, pools.map(|pool| pool.size))
    }

    fn place_temporaries(&mut self, block: &Block) {
        let steps = || {
            let insts = block
                .insts
                .iter()
                .map(|inst| (inst.reads().collect::<smallvec::SmallVec<[Reg; 4]>>(), &inst.dst[..]));
            insts.chain([(block.terminator.read().into_iter().collect(), &[][..])]).enumerate()
        };
        for (index, (reads, writes)) in steps() {
            for &reg in reads.iter().chain(writes).filter(|reg| self.places[reg.index()].is_none()) {
                self.extents[reg.index()] = Some((index, index));
            }
        }
        for (index, (reads, writes)) in steps() {
            reads.iter().for_each(|&reg| self.place(reg, Area::Temporary));
            // Handlers read a lane's sources before they write its results, so a result may take a source's place.
            reads.iter().filter(|reg| !writes.contains(reg)).for_each(|&reg| self.free_after(reg, index));
            writes.iter().for_each(|&reg| self.place(reg, Area::Temporary));
            writes.iter().for_each(|&reg| self.free_after(reg, index));
        }
    }

    fn free_after(&mut self, reg: Reg, index: usize) {
        if let Some((Area::Temporary, position)) = self.places[reg.index()]
            && self.extents[reg.index()].take_if(|extent| extent.1 == index).is_some()
        {
            self.pools[Area::Temporary as usize][self.registers.class(reg) as usize].free.push(position);
        }
    }
}
