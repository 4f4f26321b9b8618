//! Stands in for the executor: takes a wave through a kernel, and calls the scoreboard at the lifter's marks.

use coxa_isa::Operation::*;
use coxa_isa::{Decoder, Instruction, Operand, Operands, sgpr};
use coxa_object::CodeObject;
use coxa_testkit::assembly_kernel;
use coxa_waits::{Hazard, Plan, Scoreboard};

const MAX_STEPS: usize = 5000;

pub fn kernel(target: &str, code: &str) -> CodeObject {
    let code = code.replace(';', "\n") + "\ns_endpgm";
    CodeObject::parse(assembly_kernel(target, &code, &[])).unwrap()
}

pub fn decoder(object: &CodeObject) -> Decoder {
    Decoder::new(object.target(), object.kernels()[0].descriptor.wave_size())
}

pub fn instruction_at(object: &CodeObject, address: u32) -> Option<Instruction> {
    decoder(object).decode(object.code_at(address.into())?).ok()
}

/// It knows only moves to EXEC, and arithmetic on addresses. `is_taken` decides each conditional branch, and `watch`
/// sees the scoreboard as each instruction does.
pub fn walk(
    object: &CodeObject,
    kernel: usize,
    plan: &Plan,
    is_taken: &mut dyn FnMut() -> bool,
    watch: &mut dyn FnMut(u32, &Instruction, &Scoreboard),
) -> Vec<Hazard> {
    let (mut scoreboard, mut hazards) = (Scoreboard::default(), Vec::new());
    let mut scalars = [0u32; sgpr::COUNT];
    let (mut exec, mut starts_block) = (u64::MAX, true);
    let mut address = object.kernels()[kernel].first_instruction() as u32;
    for _ in 0..MAX_STEPS {
        let Some(instruction) = instruction_at(object, address) else { break };
        if plan.needs_mark(address, starts_block) {
            scoreboard.run(plan, address, exec, &mut |hazard| hazards.push(hazard));
        }
        watch(address, &instruction, &scoreboard);
        let next = address + u32::from(instruction.size);
        (address, starts_block) = (next, false);
        let Operands::Scalar(scalar) = &instruction.operands else { continue };
        let [a, b] = [0, 1].map(|index| match scalar.src[index] {
            Some(Operand::Sgpr(number)) => scalars[usize::from(number)],
            Some(Operand::Integer(value)) => value as u32,
            Some(Operand::Literal(bits)) => bits,
            Some(Operand::Literal64(bits)) => bits as u32,
            _ => 0,
        });
        let label = next.wrapping_add_signed(4 * i32::from(scalar.immediate as i16));
        let (jump, result) = match instruction.operation {
            s_endpgm => break,
            s_branch | s_call_b64 => (Some(label), next),
            s_setpc_b64 | s_swappc_b64 => (Some(a), next),
            s_getpc_b64 => (None, next),
            s_add_u32 | s_add_i32 | s_add_nc_u64 => (None, a.wrapping_add(b)),
            operation if operation.name().starts_with("s_cbranch") => {
                (Some(if is_taken() { label } else { next }), 0)
            }
            _ => (None, a),
        };
        match (scalar.dst, scalar.src[0]) {
            (Some(Operand::Sgpr(sgpr::EXEC)), Some(Operand::Integer(_))) => exec = a as i32 as u64,
            (Some(Operand::Sgpr(number)), _) => scalars[usize::from(number)] = result,
            _ => {}
        }
        (address, starts_block) = (jump.unwrap_or(next), jump.is_some());
    }
    hazards
}

/// The hazards of a wave that takes the conditional branches as listed, and none after those.
pub fn hazards_on(target: &str, code: &str, branches: &[bool]) -> Vec<Hazard> {
    let object = kernel(target, code);
    let mut branches = branches.iter();
    let plan = Plan::of(&object, 0);
    let walk = |plan| walk(&object, 0, &plan, &mut || branches.next() == Some(&true), &mut |_, _, _| ());
    plan.map(walk).unwrap_or_default()
}

pub fn describe(hazards: &[Hazard]) -> String {
    let describe = |Hazard { register, is_write, wait, .. }: &Hazard| {
        format!("{} {register}: {wait}", if *is_write { "write" } else { "read" })
    };
    hazards.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// Statements in `code` can end with `;`. `expected` is empty if there should be no hazard.
#[track_caller]
pub fn check(target: &str, code: &str, expected: &str) {
    assert_eq!(describe(&hazards_on(target, code, &[])), expected, "{target}: {code}");
}

#[track_caller]
pub fn check_proved(target: &str, code: &str) {
    assert!(Plan::of(&kernel(target, code), 0).is_none(), "{target}: {code}");
}
