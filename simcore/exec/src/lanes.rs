//! Binds a pure function of one lane's values to the loop over warps, lanes and masks.

use std::marker::PhantomData;

use ir::{Class, WARP, bits};
use passes::Slot;
use semantics::{Binder, LaneFn, Sources, Value};

use super::context::{Context, Flow, RegisterFile, Warp};
use super::program::{Handler, Instruction};
use super::simd::{Isa, VectorHandler, Wide};

/// A Rust type as which a register's lanes are read and written.
///
/// # Safety
/// For all unsafe methods: `register` is one warp's copy of a register of `Class::of_bits(BITS)`, and `lane` is
/// under 32.
pub trait Lane: Copy + Send + Sync + 'static {
    const BITS: u32;
    /// A lane has this type while it is in a vector.
    type Raw: Copy + Default;

    fn raw(self) -> Self::Raw;

    unsafe fn read(register: *const u8, lane: usize) -> Self;

    unsafe fn write(self, register: *mut u8, lane: usize);

    /// Writes the lanes in the mask.
    unsafe fn store<I: Isa>(register: *mut u8, values: &[Self::Raw; WARP], lanes: u32);

    /// Does as [`Self::store`] does, but is faster for values that are in memory and not in the host's registers.
    #[inline(always)]
    unsafe fn copy<I: Isa>(register: *mut u8, values: &[Self::Raw; WARP], lanes: u32) {
        // SAFETY: the trait's contract. Any register but a predicate is an array of raw values.
        unsafe {
            match lanes {
                u32::MAX if Self::BITS > 1 => register.cast::<[Self::Raw; WARP]>().write(*values),
                _ => Self::store::<I>(register, values, lanes),
            }
        }
    }
}

macro_rules! number_lanes {
    ($raw:ty, $blend:ident: $($ty:ty, $to_raw:expr, $from_raw:expr;)*) => {$(
        impl Lane for $ty {
            const BITS: u32 = 8 * size_of::<$ty>() as u32;
            type Raw = $raw;

            #[inline(always)]
            fn raw(self) -> $raw {
                $to_raw(self)
            }

            #[inline(always)]
            unsafe fn read(register: *const u8, lane: usize) -> Self {
                // SAFETY: the trait's contract.
                $from_raw(unsafe { register.cast::<$raw>().add(lane).read() })
            }

            #[inline(always)]
            unsafe fn write(self, register: *mut u8, lane: usize) {
                // SAFETY: the trait's contract.
                unsafe { register.cast::<$raw>().add(lane).write(self.raw()) }
            }

            #[inline(always)]
            unsafe fn store<I: Isa>(register: *mut u8, values: &[$raw; WARP], lanes: u32) {
                // SAFETY: the trait's contract.
                unsafe {
                    if lanes == u32::MAX {
                        for (lane, &value) in values.iter().enumerate() {
                            register.cast::<$raw>().add(lane).write(value);
                        }
                    } else {
                        I::$blend(register.cast(), values, lanes);
                    }
                }
            }
        }
    )*};
}

number_lanes! { u32, blend_words:
    u8, u32::from, |raw| raw as u8;
    i8, |value| value as u32, |raw| raw as i8;
    u16, u32::from, |raw| raw as u16;
    i16, |value| value as u32, |raw| raw as i16;
    u32, u32::from, u32::from;
    i32, i32::cast_unsigned, u32::cast_signed;
    f32, f32::to_bits, f32::from_bits;
}

number_lanes! { u64, blend_doubles:
    u64, u64::from, u64::from;
    i64, i64::cast_unsigned, u64::cast_signed;
    f64, f64::to_bits, f64::from_bits;
}

/// A predicate register is a mask of lanes.
impl Lane for bool {
    const BITS: u32 = 1;
    type Raw = u32;

    #[inline(always)]
    fn raw(self) -> u32 {
        if self { u32::MAX } else { 0 }
    }

    #[inline(always)]
    unsafe fn read(register: *const u8, lane: usize) -> Self {
        // SAFETY: the trait's contract.
        unsafe { register.cast::<u32>().read() & (1 << lane) != 0 }
    }

    #[inline(always)]
    unsafe fn write(self, register: *mut u8, lane: usize) {
        // SAFETY: the trait's contract.
        unsafe { merge_predicate(register, self.raw(), 1 << lane) }
    }

    #[inline(always)]
    unsafe fn store<I: Isa>(register: *mut u8, values: &[u32; WARP], lanes: u32) {
        // SAFETY: the trait's contract.
        unsafe { merge_predicate(register, I::pack(values), lanes) }
    }
}

#[inline(always)]
unsafe fn merge_predicate(register: *mut u8, value: u32, lanes: u32) {
    let register = register.cast::<u32>();
    // SAFETY: the callers pass a predicate register.
    unsafe { register.write(register.read() & !lanes | value & lanes) }
}

const MAX_SOURCES: usize = 4;

/// Reads one lane of an instruction's source registers.
struct LaneOf<'a> {
    registers: &'a [*const u8; MAX_SOURCES],
    lane: usize,
}

impl Sources for LaneOf<'_> {
    #[inline(always)]
    fn get<T: Value>(&self, index: usize) -> T {
        let (register, lane) = (self.registers[index], self.lane);
        // SAFETY: only `Bound` makes one, for a function whose sources have the classes of these registers.
        T::from_register(unsafe {
            match const { Class::of_bits(T::BITS) } {
                Class::Predicate => bool::read(register, lane).into(),
                Class::Word => u32::read(register, lane).into(),
                Class::Double => u64::read(register, lane),
            }
        })
    }
}

/// The handler of a pure operation, which is of no use until its operands have been checked.
pub struct Unchecked {
    handler: Box<dyn Handler>,
    source_bits: &'static [u32],
    result_bits: u32,
}

impl Unchecked {
    fn new<S, F: LaneFn<S>>(handler: impl Handler + 'static) -> Self {
        Self { handler: Box::new(handler), source_bits: F::SOURCE_BITS, result_bits: F::Result::BITS }
    }

    /// # Panics
    /// If the function's types differ from those in its row of the table.
    pub fn for_operands(self, classes: &[Class]) -> Box<dyn Handler> {
        let own = self.source_bits.iter().chain([&self.result_bits]).map(|&bits| Class::of_bits(bits));
        assert!(own.eq(classes.iter().copied()), "a function does not take the {classes:?} of its row");
        self.handler
    }
}

/// Makes handlers of the functions in `semantics`.
pub struct Handlers;

impl Binder for Handlers {
    type Output = Unchecked;

    fn vectorised<S: 'static, F: LaneFn<S>>(function: F) -> Unchecked {
        Unchecked::new::<S, F>(Wide(Bound(function, PhantomData)))
    }

    fn with_fallback<S: 'static, F: LaneFn<S>>(
        function: F,
        fallback: impl LaneFn<S, Result = F::Result>,
    ) -> Unchecked {
        Unchecked::new::<S, F>(Wide(WithFallback(Bound(function, PhantomData), fallback)))
    }

    fn per_lane<S: 'static, F: LaneFn<S>>(function: F) -> Unchecked {
        Unchecked::new::<S, F>(Bound(function, PhantomData))
    }

    fn on_masks<const N: usize>(function: impl Fn([u32; N]) -> u32 + Send + Sync + 'static) -> Unchecked {
        Unchecked { handler: Box::new(Logic(function)), source_bits: &[1; N], result_bits: 1 }
    }
}

struct Bound<F, S>(F, PhantomData<fn(S)>);

/// The slots of an instruction's sources and its result are read once, so that they stay in host registers.
struct Operands {
    sources: [Slot; MAX_SOURCES],
    result: u32,
}

impl Operands {
    #[inline(always)]
    unsafe fn new(instruction: &Instruction, count: usize) -> Self {
        // SAFETY: the callers pass their own number of sources, after which comes the result.
        unsafe {
            let source = |index: usize| instruction.operand(index.min(count - 1));
            Self {
                sources: [source(0), source(1), source(2), source(3)],
                result: instruction.operand(count).offset,
            }
        }
    }

    #[inline(always)]
    fn locate(&self, registers: RegisterFile, warp: &Warp) -> ([*const u8; MAX_SOURCES], *mut u8) {
        let source = |index: usize| registers.at(self.sources[index], warp).cast_const();
        // A uniform result is computed by the first warp alone, whose frame offset is zero.
        let result = registers.at(Slot { offset: self.result, varying: u32::MAX }, warp);
        ([source(0), source(1), source(2), source(3)], result)
    }
}

impl<S, F: LaneFn<S>> Bound<F, S> {
    /// # Safety
    /// The registers have the classes of the function's sources.
    #[inline(always)]
    unsafe fn all_lanes<T: Copy + Default>(
        &self,
        registers: &[*const u8; MAX_SOURCES],
        cut: impl Fn(u64) -> T,
    ) -> [T; WARP] {
        let mut values = [T::default(); WARP];
        for (lane, value) in values.iter_mut().enumerate() {
            *value = cut(self.0.apply(&LaneOf { registers, lane }).to_register());
        }
        values
    }
}

impl<S, F: LaneFn<S>> VectorHandler for Bound<F, S> {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        let (registers, spare_lanes) = (context.registers, instruction.spare_lanes);
        // SAFETY: `Unchecked::for_operands` has checked the operands.
        unsafe {
            let operands = Operands::new(instruction, F::SOURCE_BITS.len());
            for warp in warps {
                let (sources, result) = operands.locate(registers, warp);
                let lanes = warp.lanes | spare_lanes;
                match const { Class::of_bits(F::Result::BITS) } {
                    Class::Predicate => {
                        bool::store::<I>(result, &self.all_lanes(&sources, |bits| bits as u32), lanes)
                    }
                    Class::Word => {
                        u32::store::<I>(result, &self.all_lanes(&sources, |bits| bits as u32), lanes)
                    }
                    Class::Double => u64::store::<I>(result, &self.all_lanes(&sources, |bits| bits), lanes),
                }
            }
        }
        Ok(())
    }
}

impl<S, F: LaneFn<S>> Handler for Bound<F, S> {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        // SAFETY: `Unchecked::for_operands` has checked the operands.
        unsafe {
            let operands = Operands::new(instruction, F::SOURCE_BITS.len());
            for warp in warps {
                let (sources, result) = operands.locate(context.registers, warp);
                for lane in bits(warp.lanes) {
                    let bits = self.0.apply(&LaneOf { registers: &sources, lane }).to_register();
                    match const { Class::of_bits(F::Result::BITS) } {
                        Class::Predicate => (bits != 0).write(result, lane),
                        Class::Word => (bits as u32).write(result, lane),
                        Class::Double => bits.write(result, lane),
                    }
                }
            }
        }
        Ok(())
    }
}

/// A vectorised function of floats, and the one that replaces the NaNs among its results.
struct WithFallback<F, G, S>(Bound<F, S>, G);

impl<S, F: LaneFn<S>, G: LaneFn<S>> WithFallback<F, G, S> {
    /// Computes and stores one warp's results, whose type is `T`.
    ///
    /// # Safety
    /// The CPU has `I`, and the registers have the classes of the functions' operands.
    #[inline(always)]
    unsafe fn warp<I: Isa, T: Lane + Value + Default + PartialEq>(
        &self,
        (sources, result): ([*const u8; MAX_SOURCES], *mut u8),
        active: u32,
        spare: u32,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let (values, mut raw) = (self.0.all_lanes(&sources, T::from_register), [T::Raw::default(); WARP]);
            let mut nans = [0; WARP];
            for lane in 0..WARP {
                #[expect(clippy::eq_op, reason = "only a NaN differs from itself")]
                let is_nan = values[lane] != values[lane];
                (raw[lane], nans[lane]) = (values[lane].raw(), is_nan.raw());
            }
            for lane in bits(I::pack(&nans) & active) {
                raw[lane % WARP] = T::from_register(self.fall_back(&sources, lane)).raw();
            }
            T::store::<I>(result, &raw, active | spare);
        }
    }

    #[inline(never)]
    fn fall_back(&self, registers: &[*const u8; MAX_SOURCES], lane: usize) -> u64 {
        self.1.apply(&LaneOf { registers, lane }).to_register()
    }
}

impl<S, F: LaneFn<S>, G: LaneFn<S>> VectorHandler for WithFallback<F, G, S> {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        // SAFETY: `Unchecked::for_operands` has checked the operands.
        unsafe {
            let operands = Operands::new(instruction, F::SOURCE_BITS.len());
            for warp in warps {
                let registers = operands.locate(context.registers, warp);
                match F::Result::BITS {
                    32 => self.warp::<I, f32>(registers, warp.lanes, instruction.spare_lanes),
                    64 => self.warp::<I, f64>(registers, warp.lanes, instruction.spare_lanes),
                    _ => unreachable!("only floats can be NaN"),
                }
            }
        }
        Ok(())
    }
}

/// A bitwise function of `N` predicates, which works on a warp's masks at once.
struct Logic<F, const N: usize>(F);

impl<F: Fn([u32; N]) -> u32 + Send + Sync, const N: usize> Handler for Logic<F, N> {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let registers = context.registers;
        // SAFETY: the instruction has `N` predicate sources and a predicate result.
        unsafe {
            let operands = Operands::new(instruction, N);
            for warp in warps {
                let (sources, result) = operands.locate(registers, warp);
                let value = self.0(std::array::from_fn(|index| sources[index].cast::<u32>().read()));
                merge_predicate(result, value, warp.lanes);
            }
        }
        Ok(())
    }
}
