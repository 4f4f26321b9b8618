//! The `ds_*` instructions. Those that touch no memory are in [`super::swizzle`].

use coxa_ir::{Atomic, Coherence, Expr, Input, Op, Scope, Space, Type, Unary};
use coxa_isa::Operation::{self, *};
use coxa_isa::{Feature, Lds, Operand};

use super::access::{Action, DataShape, Dwords, Location};
use super::{plain_action, swizzle, transpose};
use crate::wave::Wave;

#[rustfmt::skip]
pub(crate) fn lift<'b>(wave: &Wave<'b>, operation: Operation, lds: &Lds) -> Option<()> {
    let shape = DataShape::of(operation);
    let write = |result: Option<Expr<'b>>| {
        wave.write(lds.dst?, result?);
        Some(())
    };
    match operation {
        ds_gws_barrier => grid_barrier(wave, lds),
        // GDS, the memory that a whole GPU shares, is not supported.
        _ if lds.gds => None,
        ds_nop => Some(()),

        ds_swizzle_b32 => write(swizzle::swizzle(wave, lds)),
        ds_bpermute_b32 => write(swizzle::gather(wave, lds)),
        ds_bpermute_fi_b32 => write(swizzle::gather_from_any_lane(wave, lds)),
        ds_permute_b32 => write(swizzle::scatter(wave, lds)),

        ds_append => count_lanes(wave, Atomic::Add, lds),
        ds_consume => count_lanes(wave, Atomic::Sub, lds),
        ds_condxchg32_rtn_b64 => exchange_marked(wave, lds),
        ds_load_b64_tr_b4 | ds_load_b64_tr_b8 | ds_load_b64_tr_b16 | ds_load_b96_tr_b6
            => load_transposed(wave, operation, lds),
        ds_load_tr4_b64 => load_tile(wave, lds, shape?, 4),
        ds_load_tr6_b96 => load_tile(wave, lds, shape?, 6),
        ds_load_tr8_b64 => load_tile(wave, lds, shape?, 8),
        ds_load_tr16_b128 => load_tile(wave, lds, shape?, 16),
        ds_atomic_barrier_arrive_rtn_b64 => access(wave, shape?.atomic(Atomic::BarrierArrive), lds),
        // The copies that it waits for are complete already.
        ds_atomic_async_barrier_arrive_b64 => {
            arrive_at_barrier(wave.exec(), wave.dword(lds.address?, 0) + u32::from(lds.offset));
            Some(())
        }
        ds_load_addtid_b32 => access_from(wave, Action::Load(shape?), lds, by_lane_number(wave)),
        ds_store_addtid_b32 => access_from(wave, Action::Store(shape?), lds, by_lane_number(wave)),

        // Unlike `ds_cmpstore_*`, these take the expected value first.
        ds_cmpst_b32 | ds_cmpst_b64 | ds_cmpst_rtn_b32 | ds_cmpst_rtn_b64
            => access(wave, shape?.atomic(Atomic::CompareSwap), &with_data_swapped(lds)),
        ds_cmpst_f32 | ds_cmpst_f64 | ds_cmpst_rtn_f32 | ds_cmpst_rtn_f64
            => access(wave, shape?.atomic(Atomic::FloatCompareSwap), &with_data_swapped(lds)),

        ds_load_2addr_b32 | ds_load_2addr_b64 => two_accesses(wave, Action::Load(shape?), lds, 1),
        ds_store_2addr_b32 | ds_store_2addr_b64 => two_accesses(wave, Action::Store(shape?), lds, 1),
        ds_storexchg_2addr_rtn_b32 | ds_storexchg_2addr_rtn_b64
            => two_accesses(wave, shape?.atomic(Atomic::Swap), lds, 1),
        ds_load_2addr_stride64_b32 | ds_load_2addr_stride64_b64
            => two_accesses(wave, Action::Load(shape?), lds, 64),
        ds_store_2addr_stride64_b32 | ds_store_2addr_stride64_b64
            => two_accesses(wave, Action::Store(shape?), lds, 64),
        ds_storexchg_2addr_stride64_rtn_b32 | ds_storexchg_2addr_stride64_rtn_b64
            => two_accesses(wave, shape?.atomic(Atomic::Swap), lds, 64),

        ds_store_src2_b32 | ds_store_src2_b64 => between_locations(wave, Action::Store(shape?), lds),
        ds_add_src2_u32 | ds_add_src2_u64 => between_locations(wave, shape?.atomic(Atomic::Add), lds),
        ds_sub_src2_u32 | ds_sub_src2_u64 => between_locations(wave, shape?.atomic(Atomic::Sub), lds),
        ds_rsub_src2_u32 | ds_rsub_src2_u64
            => between_locations(wave, shape?.atomic(Atomic::ReverseSub), lds),
        ds_inc_src2_u32 | ds_inc_src2_u64 => between_locations(wave, shape?.atomic(Atomic::Increment), lds),
        ds_dec_src2_u32 | ds_dec_src2_u64 => between_locations(wave, shape?.atomic(Atomic::Decrement), lds),
        ds_min_src2_i32 | ds_min_src2_i64 => between_locations(wave, shape?.atomic(Atomic::MinSigned), lds),
        ds_max_src2_i32 | ds_max_src2_i64 => between_locations(wave, shape?.atomic(Atomic::MaxSigned), lds),
        ds_min_src2_u32 | ds_min_src2_u64 => between_locations(wave, shape?.atomic(Atomic::MinUnsigned), lds),
        ds_max_src2_u32 | ds_max_src2_u64 => between_locations(wave, shape?.atomic(Atomic::MaxUnsigned), lds),
        ds_and_src2_b32 | ds_and_src2_b64 => between_locations(wave, shape?.atomic(Atomic::And), lds),
        ds_or_src2_b32 | ds_or_src2_b64 => between_locations(wave, shape?.atomic(Atomic::Or), lds),
        ds_xor_src2_b32 | ds_xor_src2_b64 => between_locations(wave, shape?.atomic(Atomic::Xor), lds),
        ds_add_src2_f32 => between_locations(wave, shape?.atomic(Atomic::FloatAdd), lds),
        ds_min_src2_f32 | ds_min_src2_f64 => between_locations(wave, shape?.atomic(Atomic::FloatMin), lds),
        ds_max_src2_f32 | ds_max_src2_f64 => between_locations(wave, shape?.atomic(Atomic::FloatMax), lds),

        _ => access(wave, plain_action(operation)?, lds),
    }
}

/// Waits for as many waves, anywhere in the grid, as the operand says and one more.
fn grid_barrier(wave: &Wave<'_>, lds: &Lds) -> Option<()> {
    let builder = wave.builder;
    let exec = wave.exec();
    let waves = exec.first_lane(wave.dword(lds.address.or(lds.data[0])?, 0)).field(0, 31) + 1;
    let number = ((wave.m0() >> 16) + u32::from(lds.offset)) & 7;
    let counter = builder.input(Input::GridBarriers) + (number << 2).resize(Type::I64);
    let all = builder.bool(true);
    let arrive = |mask| {
        let arrived =
            builder.emit(Op::Atomic(Space::Global, Atomic::Add), Type::I32, &[mask, counter, builder.u32(1)]);
        (all.first_lane(arrived).div_unsigned(waves) + 1) * waves
    };
    wave.await_count(counter, all, |is_new| arrive(wave.lane().equals(0) & is_new));
    Some(())
}

fn perform<'b>(action: Action, mask: Expr<'b>, address: Expr<'b>, inputs: &[Expr<'b>]) -> Dwords<'b> {
    action.perform(Location { space: Space::Lds, mask, address }, Coherence::Plain, inputs)
}

fn with_data_swapped(lds: &Lds) -> Lds {
    Lds { data: [lds.data[1], lds.data[0]], ..*lds }
}

/// One dword after another, from the address in M0.
fn by_lane_number<'b>(wave: &Wave<'b>) -> Expr<'b> {
    (wave.m0() & 0xffff) + (wave.lane() << 2)
}

fn access(wave: &Wave<'_>, action: Action, lds: &Lds) -> Option<()> {
    access_from(wave, action.in_memory(wave, Space::Lds), lds, wave.dword(lds.address?, 0))
}

fn access_from<'b>(wave: &Wave<'b>, action: Action, lds: &Lds, base: Expr<'b>) -> Option<()> {
    let inputs = match (action, lds.data) {
        (Action::Atomic(op, ty), [Some(first), Some(second)]) if op.has_second_operand() => {
            let dwords = |operand: Operand| (0..ty.bytes() / 4).map(move |index| wave.dword(operand, index));
            dwords(first).chain(dwords(second)).collect()
        }
        _ => action.inputs(wave, lds.data[0])?,
    };
    let results = perform(action, wave.exec(), base + u32::from(lds.offset), &inputs);
    action.write_results(wave, lds.dst, &results);
    Some(())
}

/// Each of the two offsets counts in steps of `stride` elements.
fn two_accesses(wave: &Wave<'_>, action: Action, lds: &Lds, stride: u32) -> Option<()> {
    let base = wave.dword(lds.address?, 0);
    let offsets = lds.offset.to_le_bytes();
    // A store with equal offsets writes only its first value.
    let count = if matches!(action, Action::Store(_)) && offsets[0] == offsets[1] { 1 } else { 2 };
    let mut results = Dwords::new();
    for (offset, data) in offsets.into_iter().zip(lds.data).take(count) {
        let offset = u32::from(offset) * stride * action.bytes();
        results.extend(perform(action, wave.exec(), base + offset, &action.inputs(wave, data)?));
    }
    action.write_results(wave, lds.dst, &results);
    Some(())
}

/// The name has the type that each lane loads, then that of an element.
fn load_transposed(wave: &Wave<'_>, operation: Operation, lds: &Lds) -> Option<()> {
    let action = Action::Load(DataShape::bytes(operation.result_type()?.bits() / 8));
    let width = operation.source_type()?.bits();
    let rows = perform(action, wave.exec(), wave.dword(lds.address?, 0) + u32::from(lds.offset), &[]);
    action.write_results(wave, lds.dst, &transpose::in_rows_of_16(wave, &rows, width));
    Some(())
}

fn load_tile(wave: &Wave<'_>, lds: &Lds, shape: DataShape, width: u32) -> Option<()> {
    let action = Action::Load(shape);
    let rows = perform(action, wave.exec(), wave.dword(lds.address?, 0) + u32::from(lds.offset), &[]);
    action.write_results(wave, lds.dst, &transpose::for_wmma(wave, &rows, width));
    Some(())
}

/// Each lane of the mask arrives once at a barrier in LDS.
pub(super) fn arrive_at_barrier<'b>(mask: Expr<'b>, address: Expr<'b>) {
    mask.builder.effect(Op::Fence(Scope::Workgroup));
    let count = [1, 0].map(|dword| mask.builder.u32(dword));
    perform(Action::Atomic(Atomic::BarrierArrive, Type::I64), mask, address, &count);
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
fn count_lanes(wave: &Wave<'_>, op: Atomic, lds: &Lds) -> Option<()> {
    let exec = wave.exec();
    // The older manuals add M0, and LLVM puts an address there. MIOpen's kernels leave larger numbers in it and
    // expect nothing to be added, so only a number that could be an address counts.
    let takes_base = wave.has(Feature::DsAppendAddsM0);
    let base = (wave.m0().le_unsigned(0xffff) & u32::from(takes_base)).select(wave.m0(), 0);
    let is_first = exec & wave.lane().equals(exec.first_lane(wave.lane()));
    let count = exec.ballot().unary(Unary::CountOnes).low();
    let old = perform(Action::Atomic(op, Type::I32), is_first, base + u32::from(lds.offset), &[count]);
    wave.write(lds.dst?, exec.first_lane(old[0]));
    Some(())
}

/// The `src2` forms take their operand from a second location, a signed number of dwords from the first.
fn between_locations(wave: &Wave<'_>, action: Action, lds: &Lds) -> Option<()> {
    let action = action.in_memory(wave, Space::Lds);
    let operand = wave.dword(lds.address?, 0);
    let (address, distance) = if lds.offset >> 15 != 0 {
        (operand.field(0, 17), operand.shr_signed(17))
    } else {
        (operand, wave.builder.u32(lds.offset.into()).signed_field(0, 15))
    };
    let inputs = perform(
        Action::Load(DataShape::dwords(action.bytes() / 4)),
        wave.exec(),
        address + (distance << 2),
        &[],
    );
    perform(action, wave.exec(), address, &inputs);
    Some(())
}
