//! Emits the operations on general registers.

use iced_x86::Code::{self, *};
use iced_x86::Register::{self, AL, EAX, ECX, RAX, RCX, RDX};

use super::allocate::{Allocator, Location};
use super::assembler::{Assembler, asm, at, indexed};
use crate::graph::Value;
use crate::scalar::{Scalar, Test};

/// It changes no flags.
pub fn load(a: &mut Assembler, to: Register, from: Location) {
    match from {
        Location::Scalar(from) if from == to => {}
        Location::Scalar(from) => asm!(a, Mov_r64_rm64, to, from),
        Location::Memory(from, 4) => asm!(a, Mov_r32_rm32, to.full_register32(), from),
        Location::Memory(from, _) => asm!(a, Mov_r64_rm64, to, from),
        Location::Number(number) if number >> 32 == 0 => {
            asm!(a, Mov_r32_imm32, to.full_register32(), number as u32)
        }
        Location::Number(number) => asm!(a, Mov_r64_imm64, to, number),
        Location::Vector(_) => unreachable!("it is a scalar"),
    }
}

/// The value's own register, or `scratch` with it.
pub fn in_register(a: &mut Assembler, value: Location, scratch: Register) -> Register {
    let register = if let Location::Scalar(register) = value { register } else { scratch };
    load(a, register, value);
    register
}

fn sized(register: Register, wide: bool) -> Register {
    if wide { register } else { register.full_register32() }
}

/// The constant, if an instruction can hold it.
fn immediate(value: Location, wide: bool) -> Option<i32> {
    let Location::Number(number) = value else { return None };
    if wide { i32::try_from(number as i64).ok() } else { Some(number as i32) }
}

/// Emits `to = to op from`. The opcodes are for words and doubles, from a register and then with a constant. It may use RCX.
fn arithmetic(a: &mut Assembler, opcodes: [Code; 4], wide: bool, to: Register, from: Location) {
    let (opcode, to) = (opcodes[usize::from(wide)], sized(to, wide));
    match (from, immediate(from, wide)) {
        (_, Some(constant)) => asm!(a, (opcodes[2 + usize::from(wide)]), to, constant),
        (Location::Memory(from, bytes), _) if bytes == 8 || !wide => asm!(a, (opcode), to, from),
        _ => {
            let from = in_register(a, from, RCX);
            asm!(a, (opcode), to, sized(from, wide));
        }
    }
}

/// The instructions that act on the flags of a comparison.
pub struct Flags {
    /// They jump if it holds, and if it does not.
    pub jumps: [Code; 2],
    set: Code,
}

/// It may use RAX and RCX.
pub fn compare(a: &mut Assembler, test: Test, wide: bool, first: Location, second: Location) -> Flags {
    let first = in_register(a, first, RAX);
    match (test, immediate(second, wide)) {
        (Test::Disjoint, Some(bits)) => {
            asm!(a, (if wide { Test_rm64_imm32 } else { Test_rm32_imm32 }), sized(first, wide), bits)
        }
        (Test::Disjoint, None) => {
            let second = in_register(a, second, RCX);
            asm!(
                a,
                (if wide { Test_rm64_r64 } else { Test_rm32_r32 }),
                sized(first, wide),
                sized(second, wide)
            );
        }
        (Test::Equal | Test::Unequal, Some(0)) => asm!(
            a,
            (if wide { Test_rm64_r64 } else { Test_rm32_r32 }),
            sized(first, wide),
            sized(first, wide)
        ),
        _ => arithmetic(a, [Cmp_r32_rm32, Cmp_r64_rm64, Cmp_rm32_imm32, Cmp_rm64_imm32], wide, first, second),
    }
    let (jumps, set) = match test {
        Test::Equal | Test::Disjoint => ([Je_rel32_64, Jne_rel32_64], Sete_rm8),
        Test::Unequal => ([Jne_rel32_64, Je_rel32_64], Setne_rm8),
        Test::Less => ([Jl_rel32_64, Jge_rel32_64], Setl_rm8),
        Test::LessOrEqual => ([Jle_rel32_64, Jg_rel32_64], Setle_rm8),
        Test::Below => ([Jb_rel32_64, Jae_rel32_64], Setb_rm8),
        Test::BelowOrEqual => ([Jbe_rel32_64, Ja_rel32_64], Setbe_rm8),
    };
    Flags { jumps, set }
}

pub fn apply(
    a: &mut Assembler,
    allocator: &mut Allocator,
    (op, wide): (Scalar, bool),
    value: Value,
    sources: &[Value],
) {
    let mut from = [Location::Number(0); 3];
    from.iter_mut().zip(sources).for_each(|(from, &source)| *from = allocator.source(a, source));
    let [mut first, mut second, third] = from;
    let own = allocator.define_after(a, value, sources);
    let Location::Scalar(own) = own else { unreachable!("it is a scalar") };
    if op.commutes() && second == Location::Scalar(own) {
        (first, second) = (second, first);
    }
    // The result is made elsewhere if its register has a source that is read late.
    let to = if [second, third].contains(&Location::Scalar(own)) { RDX } else { own };
    let by_width = |narrow, double| if wide { double } else { narrow };
    let mut in_place = |opcodes| {
        load(a, to, first);
        arithmetic(a, opcodes, wide, to, second);
    };
    match (op, first, second, immediate(second, wide)) {
        (Scalar::Add, Location::Scalar(base), _, Some(addend)) => {
            asm!(a, (by_width(Lea_r32_m, Lea_r64_m)), sized(to, wide), at(base, addend))
        }
        (Scalar::Add, Location::Scalar(base), Location::Scalar(index), _) => {
            asm!(a, (by_width(Lea_r32_m, Lea_r64_m)), sized(to, wide), indexed(base, index, 1, 0))
        }
        (Scalar::Add, ..) => in_place([Add_r32_rm32, Add_r64_rm64, Add_rm32_imm32, Add_rm64_imm32]),
        (Scalar::Sub, ..) => in_place([Sub_r32_rm32, Sub_r64_rm64, Sub_rm32_imm32, Sub_rm64_imm32]),
        (Scalar::And, ..) => in_place([And_r32_rm32, And_r64_rm64, And_rm32_imm32, And_rm64_imm32]),
        (Scalar::Or, ..) => in_place([Or_r32_rm32, Or_r64_rm64, Or_rm32_imm32, Or_rm64_imm32]),
        (Scalar::Xor, ..) => in_place([Xor_r32_rm32, Xor_r64_rm64, Xor_rm32_imm32, Xor_rm64_imm32]),
        (Scalar::Mul, _, _, None) => in_place([Imul_r32_rm32, Imul_r64_rm64, INVALID, INVALID]),
        (Scalar::Mul, _, _, Some(factor)) => {
            let first = in_register(a, first, RAX);
            asm!(
                a,
                (by_width(Imul_r32_rm32_imm32, Imul_r64_rm64_imm32)),
                sized(to, wide),
                sized(first, wide),
                factor
            );
        }
        (Scalar::Shl | Scalar::Shr | Scalar::Sar, _, _, count) => {
            let [by_constant, by_register] = match op {
                Scalar::Shl => [
                    by_width(Shl_rm32_imm8, Shl_rm64_imm8),
                    by_width(VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64),
                ],
                Scalar::Shr => [
                    by_width(Shr_rm32_imm8, Shr_rm64_imm8),
                    by_width(VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64),
                ],
                _ => [
                    by_width(Sar_rm32_imm8, Sar_rm64_imm8),
                    by_width(VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64),
                ],
            };
            if let Some(count) = count {
                load(a, to, first);
                asm!(a, (by_constant), sized(to, wide), count as u32 % 64);
            } else {
                let (first, second) = (in_register(a, first, RAX), in_register(a, second, RCX));
                asm!(a, (by_register), sized(to, wide), sized(first, wide), sized(second, wide));
            }
        }
        (Scalar::Compare(test), ..) => {
            let flags = compare(a, test, wide, first, second);
            asm!(a, (flags.set), AL);
            asm!(a, Movzx_r32_rm8, to.full_register32(), AL);
            asm!(a, Neg_rm32, to.full_register32());
        }
        (Scalar::Min | Scalar::Max, ..) => {
            load(a, to, first);
            let second = sized(in_register(a, second, RCX), wide);
            asm!(a, (by_width(Cmp_r32_rm32, Cmp_r64_rm64)), sized(to, wide), second);
            let opcode = if op == Scalar::Min {
                by_width(Cmovg_r32_rm32, Cmovg_r64_rm64)
            } else {
                by_width(Cmovl_r32_rm32, Cmovl_r64_rm64)
            };
            asm!(a, (opcode), sized(to, wide), second);
        }
        (Scalar::Select, ..) => {
            compare(a, Test::Unequal, false, first, Location::Number(0));
            load(a, to, third);
            let set = in_register(a, second, RCX);
            asm!(a, Cmovne_r64_rm64, to, set);
        }
        (Scalar::Extend | Scalar::Truncate, ..) => {
            let first = in_register(a, first, RAX).full_register32();
            asm!(a, (by_width(Mov_r32_rm32, Movsxd_r64_rm32)), sized(to, wide), first);
        }
        (Scalar::Population, ..) => {
            let first = in_register(a, first, RAX).full_register32();
            asm!(a, Popcnt_r32_rm32, to.full_register32(), first);
        }
        (Scalar::Highest, ..) => {
            let first = in_register(a, first, RDX).full_register32();
            asm!(a, Lzcnt_r32_rm32, ECX, first);
            asm!(a, Mov_r32_imm32, EAX, 1u32 << 31);
            asm!(a, VEX_Shrx_r64_rm64_r64, to, RAX, RCX);
        }
    }
    load(a, own, Location::Scalar(to));
}
