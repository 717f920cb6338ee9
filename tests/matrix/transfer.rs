//! Every shape and type of `ldmatrix`, `stmatrix` and `movmatrix`.
//!
//! The manual gives the layouts of bytes only in figures. Here they are as in CuTe's traits.

use crate::kernel::{Kernel, Suite, put};
use crate::number::{F16, Random};

/// The row, counting through all the matrices, and the column of a lane's `i`th element.
type Layout = fn(lane: usize, i: usize) -> (usize, usize);

const PLAIN: Layout = |lane, i| (i / 2 * 8 + lane / 4, lane % 4 * 2 + i % 2);
const TRANSPOSED: Layout = |lane, i| (i / 2 * 8 + lane % 4 * 2 + i % 2, lane / 4);
const M8N16: Layout = |lane, i| (i / 4 * 8 + lane / 4, lane % 4 * 4 + i % 4);
const M16N16: Layout = |lane, i| (i / 8 * 16 + lane % 4 * 4 + i % 4, lane / 4 + i / 4 % 2 * 8);
const M16N8: Layout = |lane, i| (i / 4 * 8 + lane % 4 * 2 + i % 2, lane / 4 + i / 2 % 2 * 8);

/// The oldest GPU, the spelling, the bits of an element in memory, and the layout.
const FORMS: [(u32, &str, usize, Layout); 10] = [
    (75, "ldmatrix.sync.aligned.m8n8.NUM.SPACE.b16", 16, PLAIN),
    (75, "ldmatrix.sync.aligned.m8n8.NUM.trans.SPACE.b16", 16, TRANSPOSED),
    (90, "stmatrix.sync.aligned.m8n8.NUM.SPACE.b16", 16, PLAIN),
    (90, "stmatrix.sync.aligned.m8n8.NUM.trans.SPACE.b16", 16, TRANSPOSED),
    (120, "stmatrix.sync.aligned.m16n8.NUM.trans.SPACE.b8", 8, M16N8),
    (120, "ldmatrix.sync.aligned.m16n16.NUM.trans.SPACE.b8", 8, M16N16),
    (120, "ldmatrix.sync.aligned.m16n16.NUM.trans.SPACE.b8x16.b6x16_p32", 6, M16N16),
    (120, "ldmatrix.sync.aligned.m16n16.NUM.trans.SPACE.b8x16.b4x16_p64", 4, M16N16),
    (120, "ldmatrix.sync.aligned.m8n16.NUM.SPACE.b8x16.b6x16_p32", 6, M8N16),
    (120, "ldmatrix.sync.aligned.m8n16.NUM.SPACE.b8x16.b4x16_p64", 4, M8N16),
];

pub fn add(suite: &mut Suite) {
    for (oldest, spelling, bits, layout) in FORMS {
        let per_matrix = if spelling.contains("m16n16") { 2 } else { 1 };
        for matrices in [1, 2, 4].into_iter().filter(|matrices| matrices * per_matrix <= 4) {
            for space in [".shared", ".shared::cta", ""] {
                let spelling = spelling.replace("NUM", &format!("x{matrices}")).replace(".SPACE", space);
                suite.add(oldest, 64, |kernel, random, _| {
                    build(kernel, random, &spelling, matrices * per_matrix, bits, layout)
                });
            }
        }
    }
    suite.add(75, 32, |kernel, random, _| {
        let rows = random.factors(F16, 8, 8);
        let [a, d] = [PLAIN, TRANSPOSED]
            .map(|layout| kernel.pack(2, 16, |lane, i| rows[layout(lane, i).0][layout(lane, i).1]));
        let both = kernel.updated(16, a, d);
        kernel.body = format!("movmatrix.sync.aligned.m8n8.trans.b16 {both}, {both};");
    });
}

/// Writes the kernel of one spelling. Each of two warps has its rows scattered among the other's.
fn build(
    kernel: &mut Kernel,
    random: &mut Random,
    spelling: &str,
    registers: usize,
    bits: usize,
    layout: Layout,
) {
    let (is_store, container) = (spelling.starts_with("st"), bits.max(8));
    kernel.memory = random.bytes(65 * 16);
    let step = 2 * random.bits(5) as usize + 1;
    let offset = |thread: usize| 16 * (thread * step % 64);
    let position = |thread: usize, i: usize| {
        let (row, column) = layout(thread % 32, i);
        8 * (16 + offset(thread / 32 * 32 + row)) + column * bits
    };
    let mut after = kernel.memory.repeat(2);
    let values = kernel.pack(registers * 32 / container, container, |thread, i| {
        let first = position(thread, i);
        if is_store {
            let value = random.bits(bits);
            put(&mut after, first, bits, value);
            return value;
        }
        (0..bits).map(|bit| u64::from(after[(first + bit) / 8] >> ((first + bit) % 8) & 1) << bit).sum()
    });
    kernel.memory_after = Some(after);
    // The lanes that give no row may have any address, except on the oldest GPU.
    let unused = |thread: usize| thread % 32 >= 8 * registers && kernel.architecture > 75;
    let offsets =
        kernel.pack(1, 32, |thread, _| if unused(thread) { 0x7fff_0001 } else { offset(thread) as u64 });
    let offsets = kernel.source(32, offsets);
    let address = if spelling.contains("shared") { "[%near + 16]" } else { "[%far + 16]" };
    let operands = match is_store {
        true => format!("{address}, {{{}}}", kernel.source(32, values)),
        false => format!("{{{}}}, {address}", kernel.result(32, values)),
    };
    kernel.body = format!(
        "add.u32 %near, %shared, {offsets}; cvt.u64.u32 %far, %near; cvta.shared.u64 %far, %far;\n{spelling} {operands};"
    );
}
