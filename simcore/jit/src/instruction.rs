//! The JIT's own view of an instruction. Its routes also have instructions that the program lacks.

use exec::{Program, Slot};
use ir::{Access, AtomicOperation, BlockId, Op, Origin, Pure, Space, Type, Update};
use smallvec::SmallVec;

/// What the JIT knows of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Opaque,
    Copy,
    Pure(Pure),
    Load,
    Store,
    /// An atomic addition to a word of shared memory, without a result.
    Tally,
    Permute,
    Ballot,
    /// A warp goes on if its one operand has this value in all lanes.
    Fork(u32),
    /// The next `length` instructions, of that weight, are for the lanes whose predicate is not `skip`.
    Aside {
        skip: u32,
        length: u32,
        weight: u32,
    },
}

impl Form {
    fn of(op: Op) -> Self {
        match op {
            Op::Pure(Pure::Copy { .. }) => Self::Copy,
            Op::Pure(pure) => Self::Pure(pure),
            Op::Load { .. } => Self::Load,
            Op::Store { .. } => Self::Store,
            Op::Atomic {
                access: Access { space: Space::Shared, .. },
                update: Update { operation: AtomicOperation::Add, ty: Type::U32 | Type::S32 },
                returns: false,
            } => Self::Tally,
            Op::Permute { .. } => Self::Permute,
            Op::Ballot { .. } => Self::Ballot,
            _ => Self::Opaque,
        }
    }
}

/// Names an instruction of the program without borrowing it.
#[derive(Clone, Copy)]
pub struct Bookmark {
    block: BlockId,
    /// Any past the last stands for the collective.
    index: usize,
}

impl Bookmark {
    #[inline(always)]
    pub fn find(self, program: &Program) -> Option<&exec::Instruction> {
        let block = &program.blocks[self.block.index()];
        block.instructions.get(self.index).or_else(|| block.collective()?.instruction.as_ref())
    }
}

pub struct Instruction {
    pub form: Form,
    /// The sources, then the destinations.
    pub operands: SmallVec<[Slot; 6]>,
    /// A predicate, and all ones if it is negated.
    pub guard: Option<(Slot, u32)>,
    pub access: Access,
    pub origin: Origin,
    /// It finds nothing for a fork or an aside.
    pub bookmark: Bookmark,
}

impl Instruction {
    fn new(instruction: &exec::Instruction, bookmark: Bookmark) -> Self {
        let &exec::Instruction { ref operands, guard, access, origin, ref definition, .. } = instruction;
        Self { form: Form::of(definition.op), operands: operands[..].into(), guard, access, origin, bookmark }
    }

    pub fn all_of(program: &Program, block: BlockId) -> impl Iterator<Item = Self> {
        let all = program.blocks[block.index()].instructions.iter().enumerate();
        all.map(move |(index, instruction)| Self::new(instruction, Bookmark { block, index }))
    }

    /// What stands for a block's exit: a `test` of a register if there is one, or else a collective that has results.
    pub fn of_exit(program: &Program, block: BlockId, test: Option<(Slot, Form)>) -> Option<Self> {
        let bookmark = Bookmark { block, index: usize::MAX };
        let Some((register, form)) = test else { return Some(Self::new(bookmark.find(program)?, bookmark)) };
        let origin = program.blocks[block.index()].origin;
        Some(Self {
            form,
            operands: [register][..].into(),
            guard: None,
            access: Access::default(),
            origin,
            bookmark,
        })
    }
}
