//! Moves a function's local variables apart, for an observer that checks their bounds.
//!
//! LLVM, and so nvcc, puts them all into one array, `__local_depot`, whose addresses it keeps in `%SP` and `%SPL`. But it takes the
//! address of a variable only by adding that variable's offset to one of those, which shows where each starts.

use std::collections::BTreeSet;
use std::ops::Range;

use ptx::ast::{Address, Constant, Instruction, Name, Operand, Statement, StatementKind};

pub const NAME: &str = "__local_depot";
/// The redzones are as long as they can be within these bounds, and this total.
const REDZONE: [u64; 2] = [16, 256];
const REDZONE_BUDGET: u64 = 4096;

fn is_base(name: &str) -> bool {
    matches!(name, "%SP" | "%SPL") || name.starts_with(NAME)
}

fn instructions<'s, 'k>(statements: &'s mut [Statement<'k>], all: &mut Vec<&'s mut Instruction<'k>>) {
    for statement in statements {
        match &mut statement.kind {
            StatementKind::Instruction(instruction) => all.push(instruction),
            StatementKind::Block(inner) => instructions(inner, all),
            _ => {}
        }
    }
}

/// Returns the offsets into the depot, each with whether it takes a variable's address. Gives `None` if the depot is used otherwise.
fn offsets<'s>(body: &'s mut [Statement<'_>]) -> Option<Vec<(&'s mut i64, bool)>> {
    let (mut all, mut offsets) = (Vec::new(), Vec::new());
    instructions(body, &mut all);
    for Instruction { opcode, modifiers, operands, .. } in all {
        let names_base =
            |index: usize| matches!(operands.get(index), Some(Operand::Name(name)) if is_base(name.name));
        if matches!(*opcode, "mov" | "cvta") && names_base(0) && names_base(1) {
            continue;
        }
        let adds = *opcode == "add" && modifiers[..] == ["u64"] && names_base(1) && !names_base(0);
        let takes_address = adds && matches!(operands.get(2), Some(Operand::Constant(Constant::Signed(_))));
        for operand in operands {
            match operand {
                Operand::Constant(Constant::Signed(offset)) if takes_address => offsets.push((offset, true)),
                Operand::Address(Address { base: Some(base), offset, .. }) if is_base(base) => {
                    offsets.push((offset, false))
                }
                Operand::Name(Name { name, .. })
                | Operand::Offset { name, .. }
                | Operand::Element { array: name, .. }
                    if is_base(name) && !takes_address =>
                {
                    return None;
                }
                _ => {}
            }
        }
    }
    Some(offsets)
}

/// Puts redzones into a function's depot, and returns where its variables then are.
pub fn spread(body: &mut [Statement<'_>]) -> Option<Vec<Range<u32>>> {
    let index = body.iter().position(
        |statement| matches!(&statement.kind, StatementKind::Variables(all) if all[0].name.starts_with(NAME)),
    )?;
    let (declaration, code) = body[index..].split_first_mut()?;
    let StatementKind::Variables(declared) = &mut declaration.kind else { return None };
    let (align, "b8", [Some(bytes)]) = (declared[0].align?, declared[0].ty, &mut declared[0].dimensions[..])
    else {
        return None;
    };
    let offsets = offsets(code).filter(|_| *bytes <= ir::MAX_LOCAL_BYTES / 2)?;
    let starts = offsets
        .iter()
        .filter(|(_, is_start)| *is_start)
        .filter_map(|(offset, _)| u64::try_from(**offset).ok());
    let starts: Vec<u64> =
        starts.filter(|start| start < bytes).chain([0]).collect::<BTreeSet<_>>().into_iter().collect();
    let redzone =
        (REDZONE_BUDGET / starts.len() as u64).clamp(REDZONE[0], REDZONE[1]).next_multiple_of(align.into());
    for (offset, _) in offsets {
        let earlier = starts[1..].partition_point(|&start| start as i64 <= *offset);
        *offset = offset.wrapping_add((earlier as u64 * redzone) as i64);
    }
    let ends = starts[1..].iter().chain([&*bytes]);
    let variables = (0..)
        .zip(starts.iter().zip(ends))
        .map(|(index, (start, end))| (start + index * redzone) as u32..(end + index * redzone) as u32);
    let variables: Vec<_> = variables.collect();
    *bytes = variables.last()?.end.into();
    Some(variables)
}
