//! A call's `CUjit_option`s. Those that limit kernels become their directives, those that report are answered, and
//! those that tune a compiler have nothing to tune.

use std::time::{Duration, Instant};

use fatbin::{Arch, Variant};

use super::code;
use super::failure::Failure;
use super::limits::Limits;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::report;

// `CUjit_option`.
const MAX_REGISTERS: u32 = 0;
const THREADS_PER_BLOCK: u32 = 1;
pub const WALL_TIME: u32 = 2;
pub const INFO_LOG_BUFFER: u32 = 3;
const INFO_LOG_BUFFER_SIZE_BYTES: u32 = 4;
pub const ERROR_LOG_BUFFER: u32 = 5;
const ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
const OPTIMIZATION_LEVEL: u32 = 7;
pub const TARGET_FROM_CUCONTEXT: u32 = 8;
pub const TARGET: u32 = 9;
const FALLBACK_STRATEGY: u32 = 10;
const LOG_VERBOSE: u32 = 12;
const CACHE_MODE: u32 = 14;
const GLOBAL_SYMBOL_COUNT: u32 = 19;
const MAX_THREADS_PER_BLOCK: u32 = 32;
const OVERRIDE_DIRECTIVE_VALUES: u32 = 33;
const NUM_OPTIONS: u32 = 36;

// What a `CUjit_target` adds to the compute capability.
const ACCELERATED_TARGET_BASE: u32 = 0x10000;
const FAMILY_TARGET_BASE: u32 = 0x20000;

/// The array of the options' values. Each slot holds a number or a pointer, and some are results.
pub type Values<'a> = Out<'a, *mut u8>;

#[derive(Clone, Copy)]
pub struct JitOptions<'a> {
    count: usize,
    options: In<'a, u32>,
    values: Values<'a>,
}

impl<'a> JitOptions<'a> {
    /// # Safety
    /// Unless they are null, both arrays must have `count` elements, and each value must be what its option calls for.
    pub unsafe fn new(count: u32, options: In<'a, u32>, values: Values<'a>) -> Self {
        Self { count: count as usize, options, values }
    }

    fn options(self) -> Result<&'a [u32]> {
        // SAFETY: `new` was promised that many options.
        unsafe { self.options.slice(self.count) }
    }

    fn position(self, option: u32) -> Result<Option<usize>> {
        Ok(self.options()?.iter().rposition(|&given| given == option))
    }

    pub fn has(self, option: u32) -> Result<bool> {
        Ok(self.position(option)?.is_some())
    }

    /// The slot of an option's value.
    ///
    /// # Safety
    /// The option must be one whose slot holds a `T`.
    unsafe fn slot<T>(self, option: u32) -> Result<Option<Out<'a, T>>> {
        // SAFETY: `new` was promised a value for each option, and the caller promises its type.
        self.position(option)?.map(|index| Ok(unsafe { self.values.offset(index)?.cast() })).transpose()
    }

    fn number(self, option: u32) -> Result<Option<u32>> {
        // SAFETY: this is asked only of options that are numbers.
        unsafe { self.slot(option) }?.map(Out::get).transpose()
    }

    pub fn check(self) -> Result {
        require(self.options()?.iter().all(|&option| option < NUM_OPTIONS))?;
        require(!(self.has(TARGET)? && self.has(THREADS_PER_BLOCK)?))?;
        for (option, most) in [(OPTIMIZATION_LEVEL, 4), (FALLBACK_STRATEGY, 1), (CACHE_MODE, 2)] {
            require(self.number(option)? <= Some(most))?;
        }
        self.target()?;
        if self.number(GLOBAL_SYMBOL_COUNT)? > Some(0) {
            return Err(report::unsupported("linking against host symbols is"));
        }
        Ok(())
    }

    pub fn target(self) -> Result<Option<Arch>> {
        let Some(target) = self.number(TARGET)? else { return Ok(None) };
        let capability = target % ACCELERATED_TARGET_BASE;
        let variant = match target - capability {
            0 => Variant::Baseline,
            ACCELERATED_TARGET_BASE => Variant::Specific,
            FAMILY_TARGET_BASE => Variant::Family,
            _ => return Err(Error::INVALID_VALUE),
        };
        require((30..=255).contains(&capability)).map(|()| Some(Arch { capability, variant }))
    }

    /// The limits given here, and otherwise those of `outer`.
    pub fn limits(self, outer: Limits) -> Result<Limits> {
        let limit = |option| self.number(option).map(|number| number.filter(|&number| number > 0));
        Ok(Limits {
            registers: limit(MAX_REGISTERS)?.or(outer.registers),
            threads: limit(MAX_THREADS_PER_BLOCK)?.or(outer.threads),
            overrides: self.number(OVERRIDE_DIRECTIVE_VALUES)?.map_or(outer.overrides, |value| value != 0),
        })
    }

    pub fn reports(self) -> Result<Reports<'a>> {
        let log = |buffer, size| -> Result<Option<Log<'a>>> {
            // SAFETY: the options below are those of a log's buffer and of its size.
            let slots = unsafe { (self.slot::<Out<u8>>(buffer)?, self.slot::<usize>(size)?) };
            let (Some(buffer), Some(filled)) = slots else { return Ok(None) };
            let capacity = self.number(size)?.unwrap_or(0) as usize;
            let mut log = Log { buffer: buffer.get()?, capacity, filled, text: String::new() };
            log.add("");
            Ok(Some(log))
        };
        let is_verbose = self.number(LOG_VERBOSE)? > Some(0);
        Ok(Reports {
            // SAFETY: this option's slot is for a float.
            wall_time: unsafe { self.slot(WALL_TIME) }?.unwrap_or(Out::DECLINED),
            elapsed: Duration::ZERO,
            info: log(INFO_LOG_BUFFER, INFO_LOG_BUFFER_SIZE_BYTES)?.filter(|_| is_verbose),
            errors: log(ERROR_LOG_BUFFER, ERROR_LOG_BUFFER_SIZE_BYTES)?,
        })
    }

    /// Loads code, and fills in the results.
    pub fn load(self, load: impl FnOnce(Limits) -> Result<code::Code, Failure>) -> Result<code::Code> {
        self.check()?;
        let (limits, mut reports) = (self.limits(Limits::default())?, self.reports()?);
        let code = reports.watch(|| load(limits))?;
        if let code::Code::Ptx { image, .. } = &code {
            reports.describe(image);
        }
        Ok(code)
    }
}

struct Log<'a> {
    buffer: Out<'a, u8>,
    capacity: usize,
    filled: Out<'a, usize>,
    text: String,
}

impl Log<'_> {
    fn add(&mut self, lines: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text += lines;
        // SAFETY: the capacity is the one that came with the buffer.
        let length = unsafe { self.buffer.set_text(self.capacity, &self.text) };
        self.filled.set_optional(length.unwrap_or(0));
    }
}

/// The places for results, which add up over the steps of a link.
pub struct Reports<'a> {
    wall_time: Out<'a, f32>,
    elapsed: Duration,
    info: Option<Log<'a>>,
    errors: Option<Log<'a>>,
}

// SAFETY: places that last so long come from `into_static`, which is promised that any thread may write to them.
unsafe impl Send for Reports<'static> {}

impl Reports<'_> {
    /// Keeps the places beyond the call that gave them.
    ///
    /// # Safety
    /// They must stay valid, for any thread to write to, for as long as the result is used.
    pub unsafe fn into_static(self) -> Reports<'static> {
        // SAFETY: only the lifetime changes, and the caller answers for that.
        unsafe { std::mem::transmute(self) }
    }

    /// Times a step, and logs its failure.
    pub fn watch<T>(&mut self, step: impl FnOnce() -> Result<T, Failure>) -> Result<T> {
        let start = Instant::now();
        let result = step();
        self.elapsed += start.elapsed();
        self.wall_time.set_optional(self.elapsed.as_secs_f32() * 1e3);
        result.map_err(|failure| {
            self.errors.iter_mut().for_each(|log| log.add(&failure.message));
            failure.report()
        })
    }

    pub fn describe(&mut self, image: &simcore::module::Image) {
        if let Some(log) = &mut self.info {
            let lines: Vec<_> =
                image.kernel_names().map(|name| format!("cuda-sim: found kernel {name}")).collect();
            log.add(&lines.join("\n"));
        }
    }
}
