//! The scalar memory instructions.

use coxa_ir::{Coherence, Expr, Input, Op, PRIVATE_APERTURE, SHARED_APERTURE, Scope, Space, Type};
use coxa_isa::{Feature, Operand, ScalarMemory};

use super::access::{Action, Dwords, Place, Shape};
use super::descriptor::Descriptor;
use crate::number::Number;
use crate::scalar::system::clock;
use crate::wave::Wave;

pub(crate) fn lift(wave: &Wave<'_>, operation: &str, memory: &ScalarMemory) -> Option<()> {
    let (builder, name) = (wave.builder, operation.strip_prefix("s_")?);
    match name {
        "memtime" | "memrealtime" => wave.write(memory.data?, clock(wave)),
        "get_waveid_in_workgroup" => wave.write(memory.data?, builder.input(Input::WaveId)),
        "dcache_inv" | "dcache_inv_vol" | "dcache_wb" | "dcache_wb_vol" | "gl1_inv" => {
            builder.effect(Op::Fence(Scope::Device));
        }
        _ if ["prefetch", "atc_probe", "dcache_discard"].iter().any(|hint| name.contains(hint)) => {}
        _ => return access(wave, name, memory),
    }
    Some(())
}

fn access<'b>(wave: &Wave<'b>, name: &str, memory: &ScalarMemory) -> Option<()> {
    let (name, is_buffer) = name.strip_prefix("buffer_").map_or((name, false), |name| (name, true));
    let action = Action::parse(name)?;
    let inputs = action.inputs(wave, memory.data)?;
    let register_offset = wave.read(memory.register_offset.unwrap_or(Operand::Null), Number::U32);
    // The low bits of each term of the address are ignored.
    let aligned = -(action.bytes().min(4) as i32);
    let offset = (register_offset & aligned).resize(Type::I64) + (memory.offset & aligned);
    let results = if is_buffer {
        let descriptor = Descriptor::read(wave, memory.base?);
        let size =
            descriptor.records().resize(Type::I64) * descriptor.stride().max_unsigned(1).resize(Type::I64);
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
                .flat_map(|dword| piece(Action::Load(Shape::dwords(1)), 4 * dword))
                .collect(),
            _ => piece(action, 0).collect(),
        }
    } else {
        let address = (wave.read(memory.base?, Number::unsigned(Type::I64)) & i64::from(aligned)) + offset;
        let meant = without_its_pointer(wave, action, address);
        meant.unwrap_or_else(|| perform(wave, action, memory, wave.builder.bool(true), address, &inputs))
    };
    if matches!(action, Action::Load(_)) || memory.cache.coherent {
        action.write_results(wave, memory.data, &results);
    }
    Some(())
}

/// In a gfx8 function that is not a kernel, LLVM reads three hidden arguments of version 5 through a null pointer.
fn without_its_pointer<'b>(wave: &Wave<'b>, action: Action, address: Expr<'b>) -> Option<Dwords<'b>> {
    const PRIVATE_BASE: u64 = 0xc0;
    let first = address.constant()?.checked_sub(PRIVATE_BASE)? as usize;
    (!wave.has(Feature::ApertureRegs) && matches!(action, Action::Load(_)) && first < 16).then_some(())?;
    let (builder, queue) = (wave.builder, wave.builder.input(Input::Queue));
    let arguments = [builder.u32(PRIVATE_APERTURE), builder.u32(SHARED_APERTURE), queue.low(), queue.high()];
    Some(arguments[first / 4..].get(..action.bytes() as usize / 4)?.into())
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
    let place = Place { space: Space::Global, mask, address };
    match action {
        Action::Load(_) if !memory.cache.coherent => action.perform(place, Coherence::Scalar, inputs),
        Action::Load(_) => {
            let read = action.perform(place, Coherence::Volatile, inputs);
            read.into_iter().map(|dword| wave.exec().first_lane(dword)).collect()
        }
        _ => {
            let read = action.perform(
                Place { mask: mask & wave.lane().equals(0), ..place },
                Coherence::Volatile,
                inputs,
            );
            read.into_iter().map(|dword| dword.read_lane(wave.builder.u32(0))).collect()
        }
    }
}
