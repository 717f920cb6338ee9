//! Writes the PTX of a row's kernel: a loop of its steps, between loads of operands and stores of results.
//!
//! Every block does the same work on the same data, so that the output does not depend on the size of the
//! grid while blocks run one at a time.

use anyhow::Result;
use regex_lite::{Captures, Regex};

use super::row::Row;

pub const THREADS: usize = 128;
/// The steps in one round of the loop, and the rounds. A chain is short enough for f16 to stay finite.
const UNROLL: usize = 16;
pub const ROUNDS: usize = 96;
pub const STEPS: usize = UNROLL * ROUNDS;

/// Each step of a round has its own slot of memory for each lane. Rounds start at one of four slots in turn,
/// so that no address is invariant.
const SLOTS: usize = UNROLL + 3;
/// The most memory that a kernel uses in one state space.
pub const SCRATCH_BYTES: usize = SLOTS * THREADS * 16;
/// A word that is a normal number as f32, f16x2 or half of an f64, and stays so when an index is added.
const FILLER: usize = 0x3f80_3800;

/// The addresses of one operand, such as `[shared 4 scattered]`.
#[derive(PartialEq)]
struct Area {
    space: String,
    stride: usize,
    pattern: String,
}

impl Area {
    fn new(found: &Captures) -> Self {
        Self {
            space: found[1].into(),
            stride: found[2].parse().unwrap_or(0),
            pattern: found[3].trim().into(),
        }
    }

    /// The number of addresses in a slot. Each thread has its own local memory, so two are enough there.
    fn lanes(&self) -> usize {
        if self.space == "local" { 2 } else { THREADS }
    }

    fn slot_bytes(&self) -> usize {
        self.lanes() * self.stride
    }

    /// Runs `body` for each word that this thread fills or sums, with its `index` and its address in `at`.
    fn each_word(&self, label: &str, body: &str) -> String {
        let (space, words) = (&self.space, SLOTS * self.slot_bytes() / 4);
        let (first, step) = if space == "local" { ("0", 1) } else { ("thread", THREADS) };
        format!(
            "mov.u32 index, {first};
            {label}_{space}:
            mad.wide.u32 at, index, 4, {space}_base; {body}
            add.u32 index, index, {step}; setp.lt.u32 p, index, {words}; @p bra {label}_{space};\n"
        )
    }

    fn declaration(&self) -> String {
        let words = SLOTS * self.slot_bytes() / 4;
        let values: Vec<_> = (0..words).map(|index| (FILLER + index).to_string()).collect();
        match self.space.as_str() {
            "const" => format!(".const .align 16 .u32 const_area[{words}] = {{{}}};\n", values.join(", ")),
            "shared" => format!(".shared .align 16 .u32 shared_area[{words}];\n"),
            _ => String::new(),
        }
    }

    /// Finds and fills the area, and finds this thread's address in its first slot.
    fn prologue(&self) -> String {
        let Self { space, stride, pattern } = self;
        let base = match space.as_str() {
            "global" => "ld.param.u64 global_base, [scratch];".into(),
            "local" => format!(
                ".local .align 16 .b8 local_area[{}]; mov.u64 local_base, local_area;",
                SLOTS * self.slot_bytes()
            ),
            _ => format!("mov.u64 {space}_base, {space}_area;"),
        };
        let lane = match pattern.as_str() {
            "same" => "mov.u32 index, 0;".into(),
            "scattered" => {
                format!("mul.lo.u32 index, thread, 37; and.b32 index, index, {};", self.lanes() - 1)
            }
            _ => "mov.u32 index, thread;".into(),
        };
        // Global memory holds other words than shared, so that a copy between them shows.
        let filler = FILLER + usize::from(space == "global");
        let fill = match space.as_str() {
            "const" => String::new(),
            _ => self.each_word("fill", &format!("add.u32 r, index, {filler}; st.{space}.u32 [at], r;")),
        };
        format!(
            ".reg .b64 {space}_base, {space}_lane, {space}_at; {base}
            {lane} mad.wide.u32 {space}_lane, index, {stride}, {space}_base;
            {fill} bar.sync 0;\n"
        )
    }

    fn start_of_round(&self) -> String {
        format!(
            "and.b32 index, round, 3; mad.wide.u32 {0}_at, index, {1}, {0}_lane;\n",
            self.space,
            self.slot_bytes()
        )
    }

    /// Adds the area's words to the thread's checksum.
    fn epilogue(&self) -> String {
        let body = format!("ld.{}.u32 r, [at]; mad.lo.u32 sum, sum, 31, r;", self.space);
        format!("bar.sync 0;\n{}", self.each_word("sum", &body))
    }
}

/// A module with the kernel `operation(rounds, operands, scratch, texture, results)`.
/// The results are the four chains, and then a 32-bit checksum of memory, each for every thread.
pub fn module(row: &Row) -> Result<String> {
    let (chain, address) = (Regex::new(r"\bx\b")?, Regex::new(r"\[(\w+) (\d+)( \w+|)\]")?);
    let step: String = row.instructions.iter().map(|(text, _)| format!("{text}; ")).collect();
    let step = step.replace('X', "{x0, x1, x2, x3}");
    let steps = (0..UNROLL).map(|k| {
        let text = address.replace_all(&step, |found: &Captures| {
            format!("[{}_at+{}]", &found[1], k * Area::new(found).slot_bytes())
        });
        format!("{{ {}}}\n", chain.replace_all(&text, format!("x{}", k % 4)))
    });
    let steps: String = steps.collect();

    let mut areas: Vec<_> = address.captures_iter(&step).map(|found| Area::new(&found)).collect();
    areas.dedup();
    let [declarations, prologue, start_of_round, epilogue] =
        [Area::declaration, Area::prologue, Area::start_of_round, Area::epilogue]
            .map(|part| areas.iter().map(part).collect::<String>());

    let (bytes, bits) = (row.format.bytes, 8 * row.format.bytes);
    let offset = |i: usize| i * THREADS * bytes;
    let operands = ["x0", "x1", "x2", "x3", "a", "b"].iter().enumerate();
    let loads: String =
        operands.map(|(i, name)| format!("ld.global.b{bits} {name}, [at+{}];\n", offset(i))).collect();
    let stores: String = (0..4).map(|i| format!("st.global.b{bits} [at+{}], x{i};\n", offset(i))).collect();
    let checksums = offset(4);
    Ok(format!(
        ".version 8.7
        .target sm_120
        .address_size 64
        {declarations}
        .func (.param .b32 result) callee(.param .b32 argument) {{
            .reg .b32 value;
            ld.param.b32 value, [argument]; mad.lo.u32 value, value, 5, 1; st.param.b32 [result], value;
            ret;
        }}
        .visible .entry operation(
            .param .u32 rounds, .param .u64 operands, .param .u64 scratch, .param .u64 image, .param .u64 results
        ) {{
            .reg .b{bits} x0, x1, x2, x3, a, b, t;
            .reg .b16 m;
            .reg .b32 h, q, r, s, u, thread, index, round, sum;
            .reg .b64 d, at, texture;
            .reg .pred p;
            mov.u32 thread, %tid.x; mov.u32 sum, 0; mov.u64 d, 0;
            and.b32 h, thread, 3; mad.lo.u32 h, h, 0x01010101, 0x38303430;
            ld.param.u64 texture, [image];
            ld.param.u64 at, [operands]; mad.wide.u32 at, thread, {bytes}, at;
            {loads}{prologue}
            ld.param.u32 round, [rounds];
        loop:
            {start_of_round}{steps}
            sub.u32 round, round, 1; setp.ne.u32 p, round, 0; @p bra loop;
            {epilogue}
            ld.param.u64 d, [results]; mad.wide.u32 at, thread, {bytes}, d;
            {stores}
            mad.wide.u32 at, thread, 4, d; st.global.u32 [at+{checksums}], sum;
            ret;
        }}\n"
    ))
}
