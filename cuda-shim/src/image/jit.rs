//! A call's `CUjit_option`s. Those that limit kernels become their directives, those that report are answered, and
//! those that tune a compiler have nothing to tune.

use super::code;
use super::failure::Failure;
use super::limits::Limits;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::report;
use fatbin::{Arch, Variant};
use std::time::{Duration, Instant};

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

/// Each slot holds a number or a pointer, and some are results.
pub type Values = Out<Out<u8>>;

#[derive(Clone, Copy)]
pub struct JitOptions {
    pub count: u32,
    pub options: In<u32>,
    pub values: Values,
}

impl JitOptions {
    fn position(self, option: u32) -> Result<Option<usize>> {
        Ok(self.options.slice(self.count as usize)?.iter().rposition(|&given| given == option))
    }

    pub fn has(self, option: u32) -> Result<bool> {
        Ok(self.position(option)?.is_some())
    }

    fn slot(self, option: u32) -> Result<Option<Values>> {
        self.position(option)?.map(|index| self.values.offset(index)).transpose()
    }

    fn number(self, option: u32) -> Result<Option<u32>> {
        self.slot(option)?.map(|slot| slot.typed().get()).transpose()
    }

    pub fn check(self) -> Result {
        require(self.options.slice(self.count as usize)?.iter().all(|&option| option < NUM_OPTIONS))?;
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

    pub fn reports(self) -> Result<Reports> {
        let log = |buffer, size| -> Result<Option<Log>> {
            let (Some(buffer), Some(size)) = (self.slot(buffer)?, self.slot(size)?) else { return Ok(None) };
            let capacity = size.typed::<u32>().get()? as usize;
            let mut log = Log { buffer: buffer.get()?, capacity, filled: size.typed(), text: String::new() };
            log.add("");
            Ok(Some(log))
        };
        let is_verbose = self.number(LOG_VERBOSE)? > Some(0);
        Ok(Reports {
            wall_time: self.slot(WALL_TIME)?.map_or(Out::DECLINED, Out::typed),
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

struct Log {
    buffer: Out<u8>,
    capacity: usize,
    filled: Out<usize>,
    text: String,
}

impl Log {
    fn add(&mut self, lines: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text += lines;
        self.filled.set_optional(self.buffer.set_text(self.capacity, &self.text).unwrap_or(0));
    }
}

/// The places for results, which add up over the steps of a link.
pub struct Reports {
    wall_time: Out<f32>,
    elapsed: Duration,
    info: Option<Log>,
    errors: Option<Log>,
}

// SAFETY: the API requires the places to stay valid, for any thread, while the link state lives.
unsafe impl Send for Reports {}

impl Reports {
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
