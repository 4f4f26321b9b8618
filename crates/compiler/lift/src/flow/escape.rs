//! Finds the functions whose addresses escape, so that a call through a pointer need not bring in all the others.

use coxa_isa::Operation::*;
use coxa_isa::{Instruction, Operand, Operands};
use coxa_object::{CodeObject, Kernel};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::code::CodeReader;
use super::routine::{Entry, Step};
use super::tracking::{State, only_reads_destination};
use super::walk::Walk;
use super::{Destination, Transfer, gcc_runtime};
use crate::start;

/// Functions of up to this size in all are not worth telling apart.
const MAX_UNSORTED_BYTES: u64 = 32 << 10;
/// By the calling convention, a callee may change the scalar registers below this.
const FIRST_SAVED_SCALAR: u8 = 30;
const RETURN_ADDRESS: Operand = Operand::Sgpr(Entry::USUAL_LINK);
const STACK_POINTERS: [u8; 2] = [32, 33];
/// A register that is not written within this many instructions is taken to be read.
const MAX_LOOK_AHEAD: usize = 512;

/// The functions that a call through a pointer may reach.
///
/// It leaves out one whose address is not in the object's data, and does not *escape* from any code there. An address
/// escapes if an instruction reads it for anything but a copy, a spill or a call, or if a register still holds it where
/// the walk stops following it. It leaves out none if the code is too large to walk, or has kernels of two wave sizes.
pub(super) fn pointer_targets(code: CodeReader<'_>) -> &[u32] {
    code.object.pointer_targets(|| {
        let bytes: u64 = code.object.functions().iter().map(|function| function.size).sum();
        match bytes {
            _ if gcc_runtime::is_linked_in(code) => gcc_runtime::pointer_targets(code),
            ..=MAX_UNSORTED_BYTES => code.function_starts().collect(),
            _ => escaping_functions(code),
        }
    })
}

/// Whether a kernel of another object can come by a pointer to a function of this one.
pub fn lends_functions(object: &CodeObject) -> bool {
    match CodeReader::new(object, 0) {
        Ok(code) => code.stored_addresses().next().is_some() || !escaping_functions(code).is_empty(),
        // With no kernel, only its data can hold such a pointer.
        Err(_) => object.relative_relocations().next().is_some(),
    }
}

fn escaping_functions(code: CodeReader<'_>) -> Vec<u32> {
    let object = code.object;
    let mut targets: Vec<u32> = code.function_starts().collect();
    let is_alike = |kernel: &Kernel| kernel.wave_size(object.target()).lanes() == code.lanes;
    if !targets.is_empty() && object.kernels().iter().all(is_alike) {
        let mut walk = Walk::new(code);
        let escaped = walk.escaped.insert(code.stored_addresses().collect());
        // Such a symbol is from assembly, which need not keep to the convention.
        escaped.extend(
            object
                .functions()
                .iter()
                .filter(|function| function.size == 0)
                .map(|function| function.address as u32),
        );
        for kernel in object.kernels() {
            walk.visit(Entry { address: start::first_instruction(kernel), link: None });
        }
        walk.visit_all(targets.iter().copied());
        if let Some(escaped) = walk.escaped.as_ref().filter(|_| !walk.is_over_budget()) {
            targets.retain(|target| escaped.contains(target));
        }
    }
    targets
}

/// Adds the addresses that escape at this instruction.
pub(super) fn note_escapes(
    code: CodeReader<'_>,
    step: &Step,
    address: u32,
    state: &mut State,
    escaped: &mut FxHashSet<u32>,
) {
    if let Some(Destination::Computed(operand)) = step.transfer.and_then(Transfer::destination) {
        // A compiler that knows its callee may keep using a register that the convention gives up.
        if matches!(operand, Operand::Sgpr(..FIRST_SAVED_SCALAR))
            && !(matches!(step.transfer, Some(Transfer::Call { .. }))
                && may_read(code, operand, step.next(address)))
        {
            state.forget(operand);
        }
        // These may be arguments or results.
        return escaped.extend(
            (0..FIRST_SAVED_SCALAR).filter_map(|number| state.address_in(Some(Operand::Sgpr(number)))),
        );
    }
    let instruction = &step.instruction;
    let is_followed = match &instruction.operands {
        Operands::Vector(vector) => {
            instruction.operation == v_writelane_b32 && matches!(vector.src[1], Some(Operand::Integer(_)))
        }
        _ => matches!(instruction.operation, s_mov_b32 | s_mov_b64),
    };
    if !is_followed {
        escaped.extend(sources(instruction).into_iter().filter_map(|source| state.address_in(source)));
    }
    // GCC moves a scalar through a lane of a vector register to store it.
    let widths = || code.decoder.widths(instruction);
    let stored = match &instruction.operands {
        Operands::Flat(flat) if flat.address.is_some() => Some((flat.data, widths().data[0])),
        Operands::Lds(lds) => Some((lds.data[0], widths().data[0])),
        _ => None,
    };
    escaped.extend(stored.into_iter().flat_map(|(data, count)| state.addresses_in_lanes(data, count)));
    let spill_base = match &instruction.operands {
        Operands::Buffer(buffer) if buffer.address.is_none() => buffer.scalar_offset,
        Operands::Flat(flat) if flat.address.is_none() => flat.scalar_address,
        _ => None,
    };
    // Spills through a temporary register cannot be told apart.
    if matches!(spill_base, Some(Operand::Sgpr(number)) if !STACK_POINTERS.contains(&number)) {
        escaped.extend(state.addresses());
    }
}

/// The operands from which it may take a scalar's value.
fn sources(instruction: &Instruction) -> SmallVec<[Option<Operand>; 6]> {
    match &instruction.operands {
        Operands::Scalar(scalar) => {
            let may_keep = matches!(instruction.operation, s_cmov_b32 | s_cmov_b64 | s_cmovk_i32);
            scalar.src.into_iter().chain([scalar.dst.filter(|_| may_keep)]).collect()
        }
        Operands::Vector(vector) => vector.src.into_iter().collect(),
        Operands::ScalarMemory(memory) => [memory.data].into_iter().collect(),
        Operands::Dual(halves) => halves.iter().flat_map(sources).collect(),
        _ => SmallVec::new(),
    }
}

/// Whether the routine may read a scalar register, from this address on, before it writes it.
fn may_read(code: CodeReader<'_>, register: Operand, start: u32) -> bool {
    let (mut pending, mut seen) = (vec![start], FxHashSet::default());
    while let Some(address) = pending.pop() {
        let Some(instruction) = code.fetch(address).ok().filter(|_| seen.insert(address)) else { continue };
        if seen.len() > MAX_LOOK_AHEAD || sources(&instruction).contains(&Some(register)) {
            return true;
        }
        let step = Step::new(instruction, address, None);
        match step.transfer {
            Some(Transfer::End | Transfer::Trap | Transfer::Jump(Destination::Computed(RETURN_ADDRESS))) => {}
            Some(Transfer::Jump(Destination::Fixed(target))) => pending.push(target),
            Some(Transfer::Jump(_)) => return true,
            Some(Transfer::Branch { target, .. }) => pending.extend([target, step.next(address)]),
            _ => match &step.instruction.operands {
                Operands::Scalar(scalar)
                    if scalar.dst == Some(register)
                        && !only_reads_destination(step.instruction.operation) => {}
                Operands::Vector(vector) if vector.dst == Some(register) => {}
                _ => pending.push(step.next(address)),
            },
        }
    }
    false
}
