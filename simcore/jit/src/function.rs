//! A kernel as the back ends take it: basic blocks of vector and scalar operations, which pass values on in variables.
//!
//! It runs one warp. Each variable has a home in that warp's frame, and a back end may keep it in a host register instead.

use exec::{Position, SideExit};
use ir::{Access, BlockId, Class, Origin, Reg, Use, WARP};
use smallvec::SmallVec;

use crate::count::{Counter, Probe};
use crate::graph::{Condition, Nodes, Value};
use crate::shape::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable(pub u32);

#[derive(Clone, Copy)]
pub struct Home {
    pub offset: u32,
    pub is_scalar: bool,
}

#[derive(Clone, Copy)]
pub enum Exit {
    Jump(usize),
    /// It goes to the first block if the condition holds.
    Branch(Condition, usize, usize),
    /// The warp stops at the [`Point`] of this number. If that is a barrier, the warp later goes on at the block.
    Stop(usize, Option<usize>),
}

pub struct Block {
    pub nodes: Nodes,
    /// They take effect together, at its end.
    pub writes: Vec<(Variable, Value)>,
    pub exit: Exit,
}

impl Block {
    pub fn successors(&self) -> SmallVec<[usize; 2]> {
        match self.exit {
            Exit::Jump(next) | Exit::Stop(_, Some(next)) => [next][..].into(),
            Exit::Branch(_, taken, otherwise) => [taken, otherwise].into(),
            Exit::Stop(_, None) => SmallVec::new(),
        }
    }
}

/// Where an IR register is kept between blocks. Its scalars come first, and a constant has none.
#[derive(Clone, Copy)]
pub struct Storage {
    pub reg: Reg,
    pub class: Class,
    pub shape: Shape,
    /// Its variables are consecutive, and so are the homes of those of one kind.
    pub first: Variable,
}

impl Storage {
    /// How many scalars and vectors hold a value of that shape, with `parts` vectors to a warp's words.
    pub fn counts(shape: Shape, class: Class, parts: usize) -> (usize, usize) {
        match shape {
            Shape::Affine(..) | Shape::Predicate { .. } => (shape.known().is_none().into(), 0),
            Shape::Indexed { offsets: Some(_), .. } => (2, 0),
            Shape::Indexed { offsets: None, .. } => (1, parts),
            Shape::Splat => (0, 1),
            Shape::Varying { .. } => (0, if class == Class::Double { 2 * parts } else { parts }),
        }
    }
}

/// A node of the control-flow graph, as a place where lanes can be while their warp is stopped.
pub struct Place {
    pub position: Position,
    /// The live registers, as positions in [`Function::storage`].
    pub live: Vec<u32>,
    /// The registers that hold the sites of the calls that lead here, with their values.
    pub calls: SmallVec<[(Reg, u32); 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Entry,
    /// The warp is at the plain barrier of this number. It ends the block `at`, and the point has the node after it.
    Barrier {
        number: u32,
        at: BlockId,
    },
    Left(SideExit),
    /// Its lanes have parted at the end of this block, whose branch was taken to be uniform.
    Diverged(BlockId),
    Exited,
}

/// A point at which a warp can be stopped, with all its variables at their homes.
pub struct Point {
    pub reason: Reason,
    /// The nodes that may have lanes, each with the variable that holds them, or none if it has the whole warp.
    pub lanes: SmallVec<[(usize, Option<Variable>); 2]>,
}

/// A point at which the interpreter can hand a warp over.
pub struct Entry {
    pub point: usize,
    pub block: usize,
    /// Whether some lanes may have exited.
    pub is_partial: bool,
    /// Whether all its lanes must be at one node, as at the head of a loop that may spin.
    pub is_convergent: bool,
}

/// Where each lane's bytes are from the pointer that the guard of an access gives.
#[derive(Clone)]
pub enum Layout {
    /// At these distances.
    Fixed(Box<[i32; WARP]>),
    /// At those that the code has put in [`crate::runtime::Workspace::offsets`].
    Recorded,
}

/// A load or a store, as its slow path needs to know it.
pub struct Site {
    pub access: Access,
    pub usage: Use,
    /// It has several if it stands for loads of adjacent words.
    pub origins: SmallVec<[Origin; 4]>,
    /// The shape of its addresses, and what is to be added to them.
    pub address: (Shape, u64),
    pub layout: Layout,
    /// The distance between the words of one lane.
    pub word_stride: usize,
    /// The bytes from its lowest address on that must lie in the window, if it keeps one in its record.
    pub span: Option<u64>,
    /// Whether one check covers all its lanes, the inactive ones too.
    pub is_affine: bool,
    /// The basic block and the position of its instruction.
    pub instruction: (usize, usize),
}

/// What compiled code has the runtime do.
pub enum Call {
    /// It runs the interpreter's handler, on operands in the workspace.
    Handler(exec::Instruction),
    /// It reports lanes that the switch at the end of this block has no case for.
    NoTarget(BlockId),
    /// It tells the observer that lanes run this block.
    Pass(BlockId),
    /// It asks the observer to let an access pass, and sets [`crate::runtime::Workspace::is_refused`].
    Watch(Box<crate::observe::Watched>),
}

#[derive(Default)]
pub struct Function {
    pub blocks: Vec<Block>,
    /// The order in which to lay the blocks out. Only the back edges of loops go against it.
    pub order: Vec<usize>,
    pub homes: Vec<Home>,
    pub frame_bytes: u32,
    pub storage: Vec<Storage>,
    /// It has one for each node at which lanes can be stopped.
    pub places: Vec<Option<Place>>,
    pub points: Vec<Point>,
    pub entries: Vec<Entry>,
    pub sites: Vec<Site>,
    pub calls: Vec<Call>,
    pub counters: Vec<Counter>,
    pub probes: Vec<Probe>,
    /// How many cache entries the probes have.
    pub cached_accesses: u64,
}

impl Function {
    /// The variables that must be at their homes at a point.
    pub fn variables_at(&self, point: usize, parts: usize) -> impl Iterator<Item = Variable> {
        self.points[point].lanes.iter().flat_map(move |&(node, lanes)| {
            let live = self.places[node]
                .iter()
                .flat_map(|place| &place.live)
                .map(|&global| self.storage[global as usize]);
            let registers = live.flat_map(move |Storage { shape, class, first, .. }| {
                let (scalars, vectors) = Storage::counts(shape, class, parts);
                (first.0..first.0 + (scalars + vectors) as u32).map(Variable)
            });
            registers.chain(lanes)
        })
    }
}
