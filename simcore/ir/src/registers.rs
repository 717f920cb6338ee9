//! A kernel's virtual registers, and the values that come from outside its code.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The register created `count` after this one.
    pub fn plus(self, count: u32) -> Self {
        Self(self.0 + count)
    }
}

/// How a register is stored. Values of 8 and 16 bits sit in the low bits of a word, whose other bits mean
/// nothing; a 128-bit value is two doubles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Predicate,
    Word,
    Double,
}

impl Class {
    pub const ALL: [Class; 3] = [Class::Predicate, Class::Word, Class::Double];

    #[inline(always)]
    pub const fn of_bits(bits: u32) -> Self {
        match bits {
            1 => Class::Predicate,
            0..=32 => Class::Word,
            _ => Class::Double,
        }
    }

    /// The storage for one warp.
    pub const fn warp_bytes(self) -> u32 {
        match self {
            Class::Predicate => 4,
            Class::Word => 128,
            Class::Double => 256,
        }
    }
}

keywords! {
    enum Axis { X "x", Y "y", Z "z" }
}

/// The special registers (manual, chapter 10) that stay the same while a thread runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    Tid(Axis),
    Ntid(Axis),
    Ctaid(Axis),
    Nctaid(Axis),
    ClusterId(Axis),
    NclusterId(Axis),
    ClusterCtaid(Axis),
    ClusterNctaid(Axis),
    ClusterRank,
    ClusterBlocks,
    IsExplicitCluster,
    LaneId,
    WarpId,
    SmId,
    NsmId,
    GridId,
    /// The address of the barrier of a cooperative launch, or 0.
    Workspace,
    /// Where `extern __shared__` arrays start.
    DynamicSharedStart,
    DynamicSharedBytes,
    TotalSharedBytes,
}

impl Special {
    /// The registers that have a value along each axis, with their names.
    pub const VECTORS: [(&str, AlongAxis); 8] = [
        ("%tid", Self::Tid),
        ("%ntid", Self::Ntid),
        ("%ctaid", Self::Ctaid),
        ("%nctaid", Self::Nctaid),
        ("%clusterid", Self::ClusterId),
        ("%nclusterid", Self::NclusterId),
        ("%cluster_ctaid", Self::ClusterCtaid),
        ("%cluster_nctaid", Self::ClusterNctaid),
    ];

    /// The others. PTX has no name for the last two.
    pub const SCALARS: [(&str, Self); 12] = [
        ("%cluster_ctarank", Self::ClusterRank),
        ("%cluster_nctarank", Self::ClusterBlocks),
        ("%is_explicit_cluster", Self::IsExplicitCluster),
        ("%laneid", Self::LaneId),
        ("%warpid", Self::WarpId),
        ("%smid", Self::SmId),
        ("%nsmid", Self::NsmId),
        ("%gridid", Self::GridId),
        ("%dynamic_smem_size", Self::DynamicSharedBytes),
        ("%total_smem_size", Self::TotalSharedBytes),
        ("%dynamic_smem_start", Self::DynamicSharedStart),
        ("%workspace", Self::Workspace),
    ];

    /// Finds a register by its name, and by its axis if it has one.
    pub fn parse(name: &str, axis: Option<&str>) -> Option<Self> {
        match axis {
            Some(axis) => Some(Self::VECTORS.iter().find(|vector| vector.0 == name)?.1(Axis::parse(axis)?)),
            None => Self::SCALARS.iter().find(|scalar| scalar.0 == name).map(|scalar| scalar.1),
        }
    }

    pub fn class(self) -> Class {
        match self {
            Self::IsExplicitCluster => Class::Predicate,
            Self::GridId | Self::Workspace => Class::Double,
            _ => Class::Word,
        }
    }
}

pub type AlongAxis = fn(Axis) -> Special;

/// A value that the engine puts in a register before the code runs. No instruction writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Constant(u64),
    /// The address of this byte of the block's shared memory.
    Shared(u32),
    /// Bytes of the kernel's arguments.
    Param {
        offset: u32,
        bytes: u8,
        signed: bool,
    },
    Special(Special),
}

/// How widely a register's value is shared, from the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// It has one value for the whole launch, or for all its blocks of one rank in their clusters.
    Launch,
    /// It has one value for each thread block.
    Block,
    /// It has one value for each thread position, the same in every block.
    Thread,
    /// All functions write it, as they do the stack pointer and the registers that calls pass.
    Linkage,
    /// An ordinary register of one function.
    Function,
    /// Lowering made it, and it is never read in a lane that its one definition skipped.
    Scratch,
}

impl Scope {
    pub fn is_uniform(self) -> bool {
        self <= Scope::Block
    }

    /// Whether it has storage of its own for the whole kernel, so that liveness does not concern it.
    pub fn is_permanent(self) -> bool {
        self <= Scope::Linkage
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    all: Vec<(Class, Scope, Option<Input>)>,
    inputs: FxHashMap<(Class, Input), Reg>,
}

impl Registers {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn create(&mut self, class: Class, scope: Scope) -> Reg {
        self.all.push((class, scope, None));
        Reg(self.all.len() as u32 - 1)
    }

    pub fn input(&mut self, class: Class, input: Input) -> Reg {
        *self.inputs.entry((class, input)).or_insert_with(|| {
            let scope = match input {
                Input::Special(Special::Tid(_) | Special::LaneId | Special::WarpId) => Scope::Thread,
                Input::Special(Special::Ctaid(_) | Special::ClusterId(_) | Special::SmId) => Scope::Block,
                _ => Scope::Launch,
            };
            self.all.push((class, scope, Some(input)));
            Reg(self.all.len() as u32 - 1)
        })
    }

    pub fn constant(&mut self, class: Class, bits: u64) -> Reg {
        let bits = match class {
            Class::Predicate => u64::from(bits != 0),
            Class::Word => u64::from(bits as u32),
            Class::Double => bits,
        };
        self.input(class, Input::Constant(bits))
    }

    pub fn class(&self, reg: Reg) -> Class {
        self.all[reg.index()].0
    }

    pub fn scope(&self, reg: Reg) -> Scope {
        self.all[reg.index()].1
    }

    pub fn set_scope(&mut self, reg: Reg, scope: Scope) {
        self.all[reg.index()].1 = scope;
    }

    pub fn inputs(&self) -> impl Iterator<Item = (Reg, Input)> {
        (0..).zip(&self.all).filter_map(|(index, &(_, _, input))| Some((Reg(index), input?)))
    }

    pub fn input_of(&self, reg: Reg) -> Option<Input> {
        self.all[reg.index()].2
    }

    pub fn constant_of(&self, reg: Reg) -> Option<u64> {
        if let Some(Input::Constant(bits)) = self.all[reg.index()].2 { Some(bits) } else { None }
    }
}
