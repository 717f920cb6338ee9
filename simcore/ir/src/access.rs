//! State spaces, and the fields of operations that reach memory.

use std::fmt::Write;

use crate::{Class, Cost, Effect, Modifier, Modifiers, Type};

/// The length and the alignment of each window through which a generic address reaches a state space.
pub const WINDOW_BYTES: u64 = 1 << 32;
pub const SHARED_WINDOW: u64 = 0x2000_0000_0000;
pub const LOCAL_WINDOW: u64 = SHARED_WINDOW + WINDOW_BYTES;
pub const PARAM_WINDOW: u64 = LOCAL_WINDOW + WINDOW_BYTES;
pub const CONST_WINDOW: u64 = PARAM_WINDOW + WINDOW_BYTES;
pub const CODE_WINDOW: u64 = CONST_WINDOW + WINDOW_BYTES;

/// The bits of a shared address from here up are the rank of its block in the cluster.
pub const RANK_SHIFT: u32 = 24;
/// The most local memory that CUDA gives a thread.
pub const MAX_LOCAL_BYTES: u64 = 512 << 10;

/// Whether a generic address is in a window.
#[inline(always)]
pub fn is_in(window: u64, address: u64) -> bool {
    address.wrapping_sub(window) < WINDOW_BYTES
}

/// Whether an access to `space` at this generic address goes to local memory.
#[inline(always)]
pub fn is_local(space: Space, address: u64) -> bool {
    matches!(space, Space::Generic | Space::Local) && is_in(LOCAL_WINDOW, address)
}

keywords! {
    /// Where an address points. The parameters of device functions are in local memory.
    #[derive(Default)]
    enum Space { #[default] Generic "generic", Global "global", Shared "shared", Local "local", Const "const", Param "param" }

    /// The threads that may take part in a strong operation (manual, 8.5). A weak operation has none.
    #[derive(Default)]
    enum ThreadScope { #[default] Weak "weak", Block "cta", Cluster "cluster", Device "gpu", System "sys" }

    enum AtomicOperation {
        Add "add", And "and", Or "or", Xor "xor", Min "min", Max "max", Inc "inc", Dec "dec", Exch "exch", Cas "cas",
    }

    /// What a fence orders.
    enum FenceKind {
        Memory "memory",
        /// It orders the initialisations of mbarriers, and nothing else (`fence.mbarrier_init`).
        MbarrierInit "mbarrier_init",
        /// It orders accesses through different proxies.
        Proxy "proxy",
    }
}

records! {
    /// The scope and the semantics of an operation (manual, 8.4 and 8.5).
    #[derive(Default)]
    struct MemoryOrder {
        scope: ThreadScope,
        acquires: bool,
        releases: bool,
        /// Without `.relaxed`, an arrival at a barrier releases and a wait acquires.
        relaxed: bool,
    }

    /// How a 32-bit index becomes a byte offset: add `bias` in 32 bits, then multiply by `scale` in 64.
    struct Indexing {
        bias: u32,
        scale: u32,
    }

    /// One memory access. Its first two sources are an index and a uniform 64-bit base, and it goes to the generic
    /// address `base + index + offset`.
    #[derive(Default)]
    struct Access {
        space: Space,
        /// With none, the index has 64 bits.
        indexing: Option<Indexing>,
        offset: u64,
        /// The bytes that go to or from each register: 1, 2, 4 or 8. Under 4, there is one register.
        element: u8,
        count: u8,
        /// Whether a load of 1 or 2 bytes extends the sign.
        signed: bool,
        order: MemoryOrder,
        /// Whether it loads what the kernel promises not to write (`.nc`).
        read_only: bool,
        /// Whether it passes a parameter or a result, which a GPU has in registers and constants.
        parameter: bool,
        /// Whether it is a part of one access that a whole warp makes (`wmma`).
        collective: bool,
    }

    /// An atomic operation on elements of one type.
    struct Update {
        operation: AtomicOperation,
        ty: Type,
    }
}

impl Space {
    /// The generic address of the space's address 0, for the spaces whose addresses have 32 bits.
    #[inline(always)]
    pub fn window(self) -> Option<u64> {
        match self {
            Space::Generic | Space::Global => None,
            Space::Shared => Some(SHARED_WINDOW),
            Space::Local => Some(LOCAL_WINDOW),
            Space::Const => Some(CONST_WINDOW),
            Space::Param => Some(PARAM_WINDOW),
        }
    }
}

impl MemoryOrder {
    pub const WEAK: Self =
        Self { scope: ThreadScope::Weak, acquires: false, releases: false, relaxed: false };
}

impl Access {
    #[inline(always)]
    pub fn size(&self) -> usize {
        usize::from(self.element) * usize::from(self.count)
    }

    /// Whether other threads may watch it, so that it must be one host access for each lane.
    #[inline(always)]
    pub fn is_strong(&self) -> bool {
        self.order.scope != ThreadScope::Weak
    }

    pub(crate) fn is_valid(&self) -> bool {
        let is_whole = matches!((self.element, self.count), (1 | 2, 1) | (4, 1 | 2 | 4 | 8) | (8, 1 | 2 | 4));
        is_whole
            && (!self.signed || self.element < 4)
            && (self.indexing.is_some() || self.space.window().is_none())
    }

    /// The class and the number of the registers that it moves.
    pub(crate) fn data(&self) -> (Class, usize) {
        (Class::of_bits(8 * u32::from(self.element)), self.count.into())
    }

    pub(crate) fn effect(&self, effect: fn(Space) -> Effect) -> Effect {
        effect(self.space).ordered(self.order).ordering_warp(self.collective)
    }

    pub(crate) fn cost(&self, cost: Cost) -> Cost {
        if self.parameter { Cost::MOVE } else { cost }
    }
}

impl Update {
    /// Whether the type has the operation.
    pub fn is_valid(self) -> bool {
        use AtomicOperation::*;
        use Type::{B16, B32, B64, B128, F32, F64, S32, S64, U32, U64};
        match (self.operation, self.ty) {
            (operation, ty) if ty.is_half() => matches!(operation, Add | Min | Max),
            (Add, F32 | F64) | (Add | Min | Max, U32 | S32 | U64 | S64) | (Inc | Dec, U32) => true,
            (And | Or | Xor | Exch | Cas, B32 | B64) | (Exch | Cas, B128) | (Cas, B16) => true,
            _ => false,
        }
    }
}

/// An address operand of an operation that is no plain access: a register of that class, plus an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub space: Space,
    pub class: Class,
    pub offset: i64,
}

/// It prints as `field=shared:b32:16`.
impl Modifier for Pointer {
    fn print(&self, field: &str, text: &mut String) {
        _ = write!(
            text,
            ".{field}={}:{}:{}",
            self.space.name(),
            Type::of_class(self.class).name(),
            self.offset
        );
    }

    fn take(field: &str, modifiers: &mut Modifiers<'_>) -> Option<Self> {
        modifiers.value(field, |value| {
            let (space, rest) = value.split_once(':')?;
            let (ty, offset) = rest.split_once(':')?;
            Some(Self {
                space: Space::parse(space)?,
                class: Type::parse(ty)?.class(),
                offset: offset.parse().ok()?,
            })
        })
    }
}
