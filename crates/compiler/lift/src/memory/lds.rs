//! The `ds_*` instructions that touch LDS.

use coxa_ir::{Atomic, Coherence, Expr, Input, Op, Scope, Space, Type, Unary};
use coxa_isa::{Feature, Lds, Operand};

use super::access::{Action, Dwords, Place, Shape};
use super::{swizzle, transpose};
use crate::wave::Wave;

pub(crate) fn lift(wave: &Wave<'_>, operation: &str, lds: &Lds) -> Option<()> {
    if operation == "ds_gws_barrier" {
        return grid_barrier(wave, lds);
    }
    let name = operation.strip_prefix("ds_").filter(|_| !lds.gds)?;
    match name {
        "nop" => Some(()),
        "append" | "consume" => count_lanes(wave, name, lds),
        "condxchg32_rtn_b64" => exchange_marked(wave, lds),
        _ if name.contains("_tr_") => load_transposed(wave, name, lds),
        _ if name.contains("_src2_") => between_locations(wave, &name.replace("_src2", ""), lds),
        _ => swizzle::lift(wave, name, lds).or_else(|| access(wave, name, lds)),
    }
}

/// Waits for as many waves, anywhere in the grid, as the operand says and one more.
fn grid_barrier(wave: &Wave<'_>, lds: &Lds) -> Option<()> {
    let (builder, exec) = (wave.builder, wave.exec());
    let waves = exec.first_lane(wave.dword(lds.address.or(lds.data[0])?, 0)).field(0, 31) + 1;
    let number = ((wave.m0() >> 16) + u32::from(lds.offset)) & 7;
    let counter = builder.input(Input::GridBarriers) + (number << 2).resize(Type::I64);
    let (all, is_first) = (builder.bool(true), wave.lane().equals(0));
    let arrived =
        builder.emit(Op::Atomic(Space::Global, Atomic::Add), Type::I32, &[is_first, counter, builder.u32(1)]);
    builder.emit(
        Op::Await,
        Type::Void,
        &[counter, (all.first_lane(arrived).div_unsigned(waves) + 1) * waves],
    );
    builder.effect(Op::Fence(Scope::Device));
    Some(())
}

fn action_of(wave: &Wave<'_>, name: &str) -> Option<Action> {
    Some(Action::parse(name).or_else(|| Action::atomic(name))?.in_memory(wave, Space::Lds))
}

fn perform<'b>(action: Action, mask: Expr<'b>, address: Expr<'b>, inputs: &[Expr<'b>]) -> Dwords<'b> {
    action.perform(Place { space: Space::Lds, mask, address }, Coherence::Plain, inputs)
}

fn access(wave: &Wave<'_>, name: &str, lds: &Lds) -> Option<()> {
    let words = name.split('_').filter(|word| !matches!(*word, "rtn" | "2addr" | "stride64" | "addtid"));
    let action = action_of(wave, &words.collect::<Vec<_>>().join("_"))?;
    let base = match lds.address {
        _ if name.contains("addtid") => (wave.m0() & 0xffff) + (wave.lane() << 2),
        address => wave.dword(address?, 0),
    };
    let mut results = Dwords::new();
    if name.contains("2addr") {
        let unit = action.bytes() * if name.contains("stride64") { 64 } else { 1 };
        let offsets = lds.offset.to_le_bytes();
        let count = if matches!(action, Action::Store(_)) && offsets[0] == offsets[1] { 1 } else { 2 };
        for (offset, data) in offsets.into_iter().zip(lds.data).take(count) {
            results.extend(perform(
                action,
                wave.exec(),
                base + u32::from(offset) * unit,
                &action.inputs(wave, data)?,
            ));
        }
    } else {
        let inputs = match (action, lds.data) {
            (Action::Atomic(op, ty), [Some(first), Some(second)]) if op.has_second_operand() => {
                // The older compare-and-store takes the expected value first.
                let operands = if name.starts_with("cmpst_") { [second, first] } else { [first, second] };
                let dwords =
                    |operand: Operand| (0..ty.bytes() / 4).map(move |index| wave.dword(operand, index));
                operands.into_iter().flat_map(dwords).collect()
            }
            _ => action.inputs(wave, lds.data[0])?,
        };
        results = perform(action, wave.exec(), base + u32::from(lds.offset), &inputs);
    }
    action.write_results(wave, lds.dst, &results);
    Some(())
}

fn load_transposed(wave: &Wave<'_>, name: &str, lds: &Lds) -> Option<()> {
    let (load, width) = transpose::parse(name)?;
    let action = Action::parse(&load)?;
    let rows = perform(action, wave.exec(), wave.dword(lds.address?, 0) + u32::from(lds.offset), &[]);
    action.write_results(wave, lds.dst, &transpose::in_rows_of_16(wave, &rows, width));
    Some(())
}

/// Exchanges each of two dwords whose sign bit is set, storing it without that bit.
fn exchange_marked(wave: &Wave<'_>, lds: &Lds) -> Option<()> {
    let address = (wave.dword(lds.address?, 0) + u32::from(lds.offset)) & 0xfff8;
    for index in 0..2u32 {
        let dword = wave.dword(lds.data[0]?, index);
        let inputs = [dword.shr_signed(31), dword & dword.shr_signed(31) & i32::MAX];
        let old =
            perform(Action::Atomic(Atomic::MaskOr, Type::I32), wave.exec(), address + 4 * index, &inputs);
        wave.write_dword(lds.dst?, index, old[0]);
    }
    Some(())
}

/// Adds or subtracts the number of active lanes, and gives each of them the old count.
fn count_lanes(wave: &Wave<'_>, name: &str, lds: &Lds) -> Option<()> {
    let (exec, op) = (wave.exec(), if name == "append" { Atomic::Add } else { Atomic::Sub });
    // The older manuals add M0, and LLVM puts an address there. MIOpen's kernels leave larger numbers, which add nothing.
    let takes_base = wave.has(Feature::DsAppendAddsM0);
    let base = (wave.m0().le_unsigned(0xffff) & u32::from(takes_base)).select(wave.m0(), 0);
    let is_first = exec & wave.lane().equals(exec.first_lane(wave.lane()));
    let count = exec.ballot().unary(Unary::CountOnes).low();
    let old = perform(Action::Atomic(op, Type::I32), is_first, base + u32::from(lds.offset), &[count]);
    lds.dst.map(|destination| wave.write(destination, exec.first_lane(old[0])))
}

/// The `src2` forms take their operand from a second location, a signed number of dwords from the first.
fn between_locations(wave: &Wave<'_>, name: &str, lds: &Lds) -> Option<()> {
    let (action, operand) = (action_of(wave, name)?, wave.dword(lds.address?, 0));
    let (address, distance) = if lds.offset >> 15 != 0 {
        (operand.field(0, 17), operand.shr_signed(17))
    } else {
        (operand, wave.builder.u32(lds.offset.into()).signed_field(0, 15))
    };
    let inputs =
        perform(Action::Load(Shape::dwords(action.bytes() / 4)), wave.exec(), address + (distance << 2), &[]);
    perform(action, wave.exec(), address, &inputs);
    Some(())
}
