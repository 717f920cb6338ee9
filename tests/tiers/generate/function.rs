//! Whole functions: what they define before their random statements, and what they store after them.

use fastrand::Rng;

use super::body::{Body, Convergence, Register};
use super::control::SIGNATURE;
use super::memory::{Mode, Region, Site, Space};
use super::values::Class;
use super::{BUFFERS, Row, Style};

// Faults come just past these, so those of allocations are multiples of the 512 bytes that they are rounded up to.
pub const INPUT_BYTES: u32 = 8192;
pub const TOTAL_BYTES: u32 = 512;
pub const CONSTANT_BYTES: u32 = 512;
pub const TABLE_BYTES: u32 = 64;
/// A thread's share of shared memory, of local memory and of the scratch buffer.
const THREAD_BYTES: u32 = 32;

pub const INPUTS: [Class; 3] = [Class::B64, Class::F32, Class::F64];

/// The size of each block's part of the scratch buffer.
pub fn scratch_bytes(style: Style) -> u32 {
    (THREAD_BYTES * style.threads()).next_multiple_of(512)
}

fn region(space: Space, base: Register, bytes: u32, content: Class, mode: Mode) -> Region {
    Region { space, base, bytes, content, mode, has_phases: false }
}

fn add_constants(body: &mut Body) {
    let base = define!(body, B64, "mov.u64", "constants");
    body.regions.push(region(Space::Const, base, CONSTANT_BYTES, Class::F64, Mode::ReadOnly));
}

/// Generates a device function, which may call itself and those with lower numbers, and returns its sum.
pub fn callee(rng: Rng, style: Style, number: u32) -> String {
    let mut body = Body::new(rng, Style { has_collectives: false, ..style });
    let mut parameters = String::new();
    let mut values = Vec::new();
    for (index, class) in SIGNATURE.into_iter().enumerate() {
        parameters += &format!(".param .b{} parameter{index}, ", class.bits());
        values.push(body.register(class));
        emit!(body, "ld.param.b{} {}, [parameter{index}]", class.bits(), values[index]);
    }
    values.push(define!(body, B16, "cvt.u16.u64", "{}", values[1]));
    values.push(define!(body, Pred, "setp.lt.s32", "{}, 0", values[0]));
    body.wrote(&values);
    let pointer = define!(body, B64, "ld.param.b64", "[pointer]");
    let (space, content) = (Space::Generic, Class::B32);
    body.sites.push(Site { space, pointer, span: 4, offsets: vec![0], content, is_writable: true });
    add_constants(&mut body);
    if number > 0 {
        let filler = body.source(Class::B32);
        add_local(&mut body, [filler; 4]);
    }
    (body.callees, body.statements_left) = (number, body.rng.u32(1..12));
    body.scope(|body| {
        if body.chance(35) {
            body.statements(3);
            let depth = define!(body, B32, "ld.param.b32", "[depth]");
            body.recurse(&format!("function{number}"), pointer, depth);
        }
        body.statements(12)
    });
    body.line("$end:");
    body.retire_scope();
    emit!(body, "st.param.b32 [result], {}", body.sum);
    parameters += ".param .b64 pointer, .param .b32 depth";
    let head = format!(".func (.param .b32 result) function{number}({parameters})");
    format!("\n{head}\n{{\n{}    ret;\n}}\n", body.text())
}

pub fn entry(rng: Rng, style: Style, callees: u32, may_fault: bool) -> (String, Vec<Row>) {
    let mut body = Body::new(rng, style);
    let (thread, block, threads) = (body.thread.register, body.block.register, style.threads());
    let id = define!(body, B32, "mad.lo.s32", "{block}, {threads}, {thread}");
    let [output, scratch, totals, inputs @ ..] =
        BUFFERS.map(|name| define!(body, B64, "ld.param.u64", "[{name}]"));
    body.output = Some([4, 8].map(|size| define!(body, B64, "mad.wide.u32", "{id}, {size}, {output}")));

    for (base, content) in inputs.into_iter().zip(INPUTS) {
        body.regions.push(region(Space::Global, base, INPUT_BYTES, content, Mode::ReadOnly));
    }
    add_constants(&mut body);
    let table = define!(body, B64, "mov.u64", "table");
    body.regions.push(region(Space::Param, table, TABLE_BYTES, Class::F32, Mode::ReadOnly));
    let mode = body.atomic_mode();
    body.regions.push(region(Space::Global, totals, TOTAL_BYTES, Class::B32, mode));
    let part = define!(body, B64, "mad.wide.u32", "{block}, {}, {scratch}", scratch_bytes(style));
    let part = region(Space::Global, part, scratch_bytes(style), Class::B32, Mode::ReadOnly);
    body.regions.push(Region { has_phases: true, ..part });

    first_values(&mut body, id, inputs);
    // The pointers through which each thread fills its bytes, and at last reads them back.
    let mut own = Vec::new();
    if body.chance(50) {
        let filler = [(); 4].map(|()| body.source(Class::B32));
        own.push((".local", add_local(&mut body, filler)));
    }
    if body.chance(65) {
        own.push((".shared", add_shared(&mut body)));
    }
    let members = style.has_collectives.then(|| {
        // Lanes that the block lacks may be named, and count as exited.
        let (all, yes) = (u32::MAX, define!(body, Pred, "mov.pred", "1"));
        define!(body, B32, "vote.sync.ballot.b32", "{yes}, {all}")
    });
    body.convergence = Convergence { is_block: true, members };
    body.change_modes();

    (body.callees, body.statements_left) = (callees, body.pick(&[6, 20, 40, 60]));
    body.fault_at = may_fault.then(|| body.rng.u32(..body.statements_left));
    body.scope(|body| {
        if style.is_long {
            body.long_loop();
        } else if body.chance(30) {
            body.repeat();
        }
        body.statements(100)
    });
    body.instruction("bar.sync 0");
    own.into_iter().for_each(|(space, pointer)| read_back(&mut body, space, pointer));
    body.line("$end:");
    body.retire_scope();
    body.store_row(body.sum, body.sum);

    let pointers = BUFFERS.map(|name| format!(".param .u64 {name}, ")).concat();
    let texture = if style.has_texture { ", .param .u64 texture" } else { "" };
    let head =
        format!(".visible .entry generated({pointers}.param .align 16 .b8 table[{TABLE_BYTES}]{texture})");
    // The limit on registers lets the largest blocks be launched.
    (format!("\n{head} .maxnreg 64\n{{\n{}    ret;\n}}\n", body.text()), body.rows)
}

/// Defines the values that a body starts with, at least one of each class.
fn first_values(body: &mut Body, id: Register, inputs: [Register; 3]) {
    let index = define!(body, B32, "and.b32", "{id}, {}", INPUT_BYTES / 16 - 1);
    body.inputs = Some(inputs.map(|base| define!(body, B64, "mad.wide.u32", "{index}, 8, {base}")));
    let mut values = Vec::new();
    for &class in &Class::ALL[1..] {
        let count = body.pick(&[1, 1, 2, 3]) + u32::from(class == Class::B32);
        values.extend((0..count).map(|_| body.input(class)));
    }
    if body.style.affine > 0 {
        let (uniform, index) = (body.uniform(), body.global_index('x'));
        values.extend([uniform, index].map(|word| define!(body, B32, "mov.b32", "{word}")));
        values.push(define!(body, B64, "cvt.s64.s32", "{}", body.pick(&[uniform, index])));
        values.push(define!(body, F32, "ld.param.f32", "[table]"));
    }
    for relation in ["lt.s16", "hi.u16"] {
        values.push(define!(body, Pred, "setp.{relation}", "{}, 40", values[0]));
    }
    let observed = std::mem::take(&mut body.style.observed);
    body.wrote(&values);
    body.style.observed = observed;
}

fn fill(body: &mut Body, space: &str, pointer: Register, [a, b, c, d]: [Register; 4]) {
    emit!(body, "st{space}.v4.b32 [{pointer}], {{{a}, {b}, {c}, {d}}}");
    emit!(body, "st{space}.v4.b32 [{pointer}+16], {{{d}, {a}, {c}, {b}}}");
}

fn add_local(body: &mut Body, filler: [Register; 4]) -> Register {
    emit!(body, ".local .align 16 .b8 frame[{THREAD_BYTES}]");
    let base = define!(body, B64, "mov.u64", "frame");
    fill(body, ".local", base, filler);
    body.regions.push(region(Space::Local, base, THREAD_BYTES, Class::B32, Mode::Private));
    base
}

fn add_shared(body: &mut Body) -> Register {
    let bytes = THREAD_BYTES * body.style.threads();
    emit!(body, ".shared .align 16 .b8 tile[{bytes}]");
    let base = define!(body, B64, "mov.u64", "tile");
    let pointer = define!(body, B64, "mad.wide.u32", "{}, {THREAD_BYTES}, {base}", body.thread.register);
    let filler = [(); 4].map(|()| body.source(Class::F32));
    fill(body, ".shared", pointer, filler);
    body.instruction("bar.sync 0");
    let tile = region(Space::Shared, base, bytes, Class::F32, Mode::ReadOnly);
    body.regions.push(Region { has_phases: true, ..tile });
    pointer
}

fn read_back(body: &mut Body, space: &str, pointer: Register) {
    for offset in (0..THREAD_BYTES).step_by(8) {
        let value = define!(body, B64, "ld{space}.b64", "[{pointer}+{offset}]");
        body.observe(value);
    }
}
