//! The scalar memory instructions.

use coxa_ir::{Coherence, Expr, Input, Op, PRIVATE_APERTURE, SHARED_APERTURE, Scope, Space, Type};
use coxa_isa::Operation::{self, *};
use coxa_isa::{Feature, Operand, ScalarMemory};

use super::access::{Action, DataShape, Dwords, Location, choose};
use super::descriptor::Descriptor;
use super::plain_action;
use crate::number::NumberType;
use crate::scalar::system::{clock, cycles};
use crate::wave::Wave;

pub(crate) fn lift(wave: &Wave<'_>, operation: Operation, memory: &ScalarMemory) -> Option<()> {
    let builder = wave.builder;
    match operation {
        s_memtime => wave.write(memory.data?, cycles(wave)),
        s_memrealtime => wave.write(memory.data?, clock(wave)),
        s_get_waveid_in_workgroup => wave.write(memory.data?, builder.input(Input::WaveId)),
        s_dcache_inv | s_dcache_inv_vol | s_dcache_wb | s_dcache_wb_vol | s_gl1_inv => {
            builder.effect(Op::Fence(Scope::Device));
        }
        // Hints to the caches and to address translation.
        s_prefetch_data | s_prefetch_data_pc_rel | s_buffer_prefetch_data => {}
        s_prefetch_inst | s_prefetch_inst_pc_rel => {}
        s_atc_probe | s_atc_probe_buffer | s_dcache_discard | s_dcache_discard_x2 => {}
        _ => return access(wave, plain_action(operation)?, memory),
    }
    Some(())
}

fn access<'b>(wave: &Wave<'b>, action: Action, memory: &ScalarMemory) -> Option<()> {
    let inputs = action.inputs(wave, memory.data)?;
    let register_offset = wave.read(memory.register_offset.unwrap_or(Operand::Null), NumberType::U32);
    // The low bits of each term of the address are ignored.
    let aligned = -(action.bytes().min(4) as i32);
    let register_offset = match memory.scales_offset {
        true => register_offset.resize(Type::I64) * action.bytes(),
        false => (register_offset & aligned).resize(Type::I64),
    };
    let offset = register_offset + (memory.offset & aligned);
    let results = if memory.is_buffer {
        let descriptor = Descriptor::read(wave, memory.base?);
        let size = descriptor.bytes();
        let piece = |action: Action, first: u32| {
            let fits = (offset + (first + action.bytes())).le_unsigned(size);
            let read = perform(
                wave,
                action,
                memory,
                fits,
                (descriptor.base() & i64::from(aligned)) + offset + first,
                &inputs,
            );
            read.into_iter().map(move |dword| fits.select(dword, 0))
        };
        match action {
            Action::Load(shape) if shape.bytes > 4 => (0..shape.bytes / 4)
                .flat_map(|dword| piece(Action::Load(DataShape::dwords(1)), 4 * dword))
                .collect(),
            _ => piece(action, 0).collect(),
        }
    } else {
        let address =
            (wave.read(memory.base?, NumberType::unsigned(Type::I64)) & i64::from(aligned)) + offset;
        let intended = loads_through_null_pointer(wave, action, address);
        let is_usual =
            intended.iter().fold(wave.builder.bool(true), |so_far, &(is_this, _)| so_far & !is_this);
        let mut results = perform(wave, action, memory, is_usual, address, &inputs);
        intended.iter().for_each(|(is_this, dwords)| choose(&mut results, *is_this, dwords));
        results
    };
    if matches!(action, Action::Load(_)) || memory.cache.coherent {
        action.write_results(wave, memory.data, &results);
    }
    Some(())
}

/// Works round an LLVM bug. In a gfx8 function that is not a kernel, it reads three hidden arguments of code object
/// version 5 through a null pointer. This gives each such load that this one may be, with the values that it meant.
fn loads_through_null_pointer<'b>(
    wave: &Wave<'b>,
    action: Action,
    address: Expr<'b>,
) -> Vec<(Expr<'b>, Dwords<'b>)> {
    /// The offset of the first of them among the hidden arguments.
    const PRIVATE_BASE: u32 = 0xc0;
    // A fragment may start after the constant was made.
    let may_be_null = address.constant().is_some() || wave.file.is_some();
    if wave.has(Feature::ApertureRegs) || !matches!(action, Action::Load(_)) || !may_be_null {
        return Vec::new();
    }
    let builder = wave.builder;
    let queue = wave.builder.input(Input::Queue);
    let arguments = [builder.u32(PRIVATE_APERTURE), builder.u32(SHARED_APERTURE), queue.low(), queue.high()];
    let loads = (PRIVATE_BASE..).step_by(4).zip(arguments.windows(action.bytes() as usize / 4));
    loads.map(|(offset, dwords)| (address.equals(offset), dwords.into())).collect()
}

/// Carries out the access once for the whole wave, whatever EXEC is.
fn perform<'b>(
    wave: &Wave<'b>,
    action: Action,
    memory: &ScalarMemory,
    mask: Expr<'b>,
    address: Expr<'b>,
    inputs: &[Expr<'b>],
) -> Dwords<'b> {
    let location = Location { space: Space::Global, mask, address };
    match action {
        Action::Load(_) if !memory.cache.coherent => action.perform(location, Coherence::Scalar, inputs),
        Action::Load(_) => {
            let read = action.perform(location, Coherence::Volatile, inputs);
            read.into_iter().map(|dword| wave.exec().first_lane(dword)).collect()
        }
        _ => {
            let read = action.perform(
                Location { mask: mask & wave.lane().equals(0), ..location },
                Coherence::Volatile,
                inputs,
            );
            read.into_iter().map(|dword| dword.read_lane(wave.builder.u32(0))).collect()
        }
    }
}
