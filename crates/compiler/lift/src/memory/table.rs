//! The loads, stores and atomics that take one address for each lane, whichever encoding they have.
//!
//! Each encoding's module names the operations that do something more. One that is named in neither place is not
//! supported.

use coxa_ir::Atomic::*;
use coxa_isa::Operation::{self, *};

use super::access::{Action, DataShape, Half};

#[rustfmt::skip]
pub(crate) fn plain_action(operation: Operation) -> Option<Action> {
    let shape = DataShape::of(operation)?;
    let atomic = |op| shape.atomic(op);
    Some(match operation {
        buffer_load_b32 | buffer_load_b64 | buffer_load_b96 | buffer_load_b128 | buffer_load_i8
        | buffer_load_i16 | buffer_load_u8 | buffer_load_u16 | ds_load_b32 | ds_load_b64 | ds_load_b96
        | ds_load_b128 | ds_load_i8 | ds_load_i16 | ds_load_u8 | ds_load_u16 | flat_load_b32 | flat_load_b64
        | flat_load_b96 | flat_load_b128 | flat_load_i8 | flat_load_i16 | flat_load_u8 | flat_load_u16
        | global_load_b32 | global_load_b64 | global_load_b96 | global_load_b128 | global_load_i8
        | global_load_i16 | global_load_u8 | global_load_u16 | s_buffer_load_b32 | s_buffer_load_b64
        | s_buffer_load_b96 | s_buffer_load_b128 | s_buffer_load_b256 | s_buffer_load_b512 | s_buffer_load_i8
        | s_buffer_load_i16 | s_buffer_load_u8 | s_buffer_load_u16 | s_load_b32 | s_load_b64 | s_load_b96
        | s_load_b128 | s_load_b256 | s_load_b512 | s_load_i8 | s_load_i16 | s_load_u8 | s_load_u16
        | scratch_load_b32 | scratch_load_b64 | scratch_load_b96 | scratch_load_b128 | scratch_load_i8
        | scratch_load_i16 | scratch_load_u8 | scratch_load_u16 => Action::Load(shape),
        // A workgroup that asks for a multicast gets what it would by itself, and nothing sleeps on a monitor.
        cluster_load_b32 | cluster_load_b64 | cluster_load_b128 | flat_load_monitor_b32
        | flat_load_monitor_b64 | flat_load_monitor_b128 | global_load_monitor_b32 | global_load_monitor_b64
        | global_load_monitor_b128 => Action::Load(shape),
        // The decoder marks these as going to LDS.
        global_load_lds_b32 | global_load_lds_b96 | global_load_lds_b128 | global_load_lds_i8
        | global_load_lds_i16 | global_load_lds_u8 | global_load_lds_u16 | scratch_load_lds_b32
        | scratch_load_lds_i8 | scratch_load_lds_i16 | scratch_load_lds_u8 | scratch_load_lds_u16
            => Action::Load(shape),
        buffer_load_d16_b16 | buffer_load_d16_i8 | buffer_load_d16_u8 | flat_load_d16_b16 | flat_load_d16_i8
        | flat_load_d16_u8 | global_load_d16_b16 | global_load_d16_i8 | global_load_d16_u8
        | scratch_load_d16_b16 | scratch_load_d16_i8 | scratch_load_d16_u8 | ds_load_i8_d16 | ds_load_u8_d16
        | ds_load_u16_d16 => Action::Load(shape.in_half(Half::Low)),
        buffer_load_d16_hi_b16 | buffer_load_d16_hi_i8 | buffer_load_d16_hi_u8 | flat_load_d16_hi_b16
        | flat_load_d16_hi_i8 | flat_load_d16_hi_u8 | global_load_d16_hi_b16 | global_load_d16_hi_i8
        | global_load_d16_hi_u8 | scratch_load_d16_hi_b16 | scratch_load_d16_hi_i8 | scratch_load_d16_hi_u8
        | ds_load_i8_d16_hi | ds_load_u8_d16_hi | ds_load_u16_d16_hi
            => Action::Load(shape.in_half(Half::High)),

        buffer_store_b8 | buffer_store_b16 | buffer_store_b32 | buffer_store_b64 | buffer_store_b96
        | buffer_store_b128 | ds_store_b8 | ds_store_b16 | ds_store_b32 | ds_store_b64 | ds_store_b96
        | ds_store_b128 | flat_store_b8 | flat_store_b16 | flat_store_b32 | flat_store_b64 | flat_store_b96
        | flat_store_b128 | global_store_b8 | global_store_b16 | global_store_b32 | global_store_b64
        | global_store_b96 | global_store_b128 | s_buffer_store_b32 | s_buffer_store_b64 | s_buffer_store_b128
        | s_store_b32 | s_store_b64 | s_store_b128 | scratch_store_b8 | scratch_store_b16 | scratch_store_b32
        | scratch_store_b64 | scratch_store_b96 | scratch_store_b128 => Action::Store(shape),
        buffer_store_d16_hi_b8 | buffer_store_d16_hi_b16 | flat_store_d16_hi_b8 | flat_store_d16_hi_b16
        | global_store_d16_hi_b8 | global_store_d16_hi_b16 | scratch_store_d16_hi_b8
        | scratch_store_d16_hi_b16 | ds_store_b8_d16_hi | ds_store_b16_d16_hi
            => Action::Store(shape.in_half(Half::High)),

        buffer_atomic_swap_b32 | buffer_atomic_swap_b64 | flat_atomic_swap_b32 | flat_atomic_swap_b64
        | global_atomic_swap_b32 | global_atomic_swap_b64 | s_atomic_swap_b32 | s_atomic_swap_b64
        | s_buffer_atomic_swap_b32 | s_buffer_atomic_swap_b64 | ds_storexchg_rtn_b32 | ds_storexchg_rtn_b64
            => atomic(Swap),
        buffer_atomic_cmpswap_b32 | buffer_atomic_cmpswap_b64 | flat_atomic_cmpswap_b32
        | flat_atomic_cmpswap_b64 | global_atomic_cmpswap_b32 | global_atomic_cmpswap_b64
        | s_atomic_cmpswap_b32 | s_atomic_cmpswap_b64 | s_buffer_atomic_cmpswap_b32
        | s_buffer_atomic_cmpswap_b64 | ds_cmpstore_b32 | ds_cmpstore_b64 | ds_cmpstore_rtn_b32
        | ds_cmpstore_rtn_b64 => atomic(CompareSwap),
        buffer_atomic_cmpswap_f32 | buffer_atomic_cmpswap_f64 | flat_atomic_cmpswap_f32
        | flat_atomic_cmpswap_f64 | global_atomic_cmpswap_f32 | global_atomic_cmpswap_f64 | ds_cmpstore_f32
        | ds_cmpstore_f64 | ds_cmpstore_rtn_f32 | ds_cmpstore_rtn_f64 => atomic(FloatCompareSwap),
        buffer_atomic_add_u32 | buffer_atomic_add_u64 | flat_atomic_add_u32 | flat_atomic_add_u64
        | global_atomic_add_u32 | global_atomic_add_u64 | s_atomic_add_u32 | s_atomic_add_u64
        | s_buffer_atomic_add_u32 | s_buffer_atomic_add_u64 | ds_add_rtn_u32 | ds_add_rtn_u64 | ds_add_u32
        | ds_add_u64 => atomic(Add),
        buffer_atomic_sub_u32 | buffer_atomic_sub_u64 | flat_atomic_sub_u32 | flat_atomic_sub_u64
        | global_atomic_sub_u32 | global_atomic_sub_u64 | s_atomic_sub_u32 | s_atomic_sub_u64
        | s_buffer_atomic_sub_u32 | s_buffer_atomic_sub_u64 | ds_sub_rtn_u32 | ds_sub_rtn_u64 | ds_sub_u32
        | ds_sub_u64 => atomic(Sub),
        ds_rsub_rtn_u32 | ds_rsub_rtn_u64 | ds_rsub_u32 | ds_rsub_u64 => atomic(ReverseSub),
        buffer_atomic_csub_u32 | flat_atomic_csub_u32 | global_atomic_csub_u32 | ds_sub_clamp_rtn_u32
        | ds_sub_clamp_u32 => atomic(SubClamp),
        buffer_atomic_cond_sub_u32 | flat_atomic_cond_sub_u32 | global_atomic_cond_sub_u32
        | ds_cond_sub_rtn_u32 | ds_cond_sub_u32 => atomic(SubIfNoBorrow),
        buffer_atomic_inc_u32 | buffer_atomic_inc_u64 | flat_atomic_inc_u32 | flat_atomic_inc_u64
        | global_atomic_inc_u32 | global_atomic_inc_u64 | s_atomic_inc_u32 | s_atomic_inc_u64
        | s_buffer_atomic_inc_u32 | s_buffer_atomic_inc_u64 | ds_inc_rtn_u32 | ds_inc_rtn_u64 | ds_inc_u32
        | ds_inc_u64 => atomic(Increment),
        buffer_atomic_dec_u32 | buffer_atomic_dec_u64 | flat_atomic_dec_u32 | flat_atomic_dec_u64
        | global_atomic_dec_u32 | global_atomic_dec_u64 | s_atomic_dec_u32 | s_atomic_dec_u64
        | s_buffer_atomic_dec_u32 | s_buffer_atomic_dec_u64 | ds_dec_rtn_u32 | ds_dec_rtn_u64 | ds_dec_u32
        | ds_dec_u64 => atomic(Decrement),
        buffer_atomic_min_i32 | buffer_atomic_min_i64 | flat_atomic_min_i32 | flat_atomic_min_i64
        | global_atomic_min_i32 | global_atomic_min_i64 | s_atomic_min_i32 | s_atomic_min_i64
        | s_buffer_atomic_min_i32 | s_buffer_atomic_min_i64 | ds_min_i32 | ds_min_i64 | ds_min_rtn_i32
        | ds_min_rtn_i64 => atomic(MinSigned),
        buffer_atomic_max_i32 | buffer_atomic_max_i64 | flat_atomic_max_i32 | flat_atomic_max_i64
        | global_atomic_max_i32 | global_atomic_max_i64 | s_atomic_max_i32 | s_atomic_max_i64
        | s_buffer_atomic_max_i32 | s_buffer_atomic_max_i64 | ds_max_i32 | ds_max_i64 | ds_max_rtn_i32
        | ds_max_rtn_i64 => atomic(MaxSigned),
        buffer_atomic_min_u32 | buffer_atomic_min_u64 | flat_atomic_min_u32 | flat_atomic_min_u64
        | global_atomic_min_u32 | global_atomic_min_u64 | s_atomic_min_u32 | s_atomic_min_u64
        | s_buffer_atomic_min_u32 | s_buffer_atomic_min_u64 | ds_min_rtn_u32 | ds_min_rtn_u64 | ds_min_u32
        | ds_min_u64 => atomic(MinUnsigned),
        buffer_atomic_max_u32 | buffer_atomic_max_u64 | flat_atomic_max_u32 | flat_atomic_max_u64
        | global_atomic_max_u32 | global_atomic_max_u64 | s_atomic_max_u32 | s_atomic_max_u64
        | s_buffer_atomic_max_u32 | s_buffer_atomic_max_u64 | ds_max_rtn_u32 | ds_max_rtn_u64 | ds_max_u32
        | ds_max_u64 => atomic(MaxUnsigned),
        buffer_atomic_and_b32 | buffer_atomic_and_b64 | flat_atomic_and_b32 | flat_atomic_and_b64
        | global_atomic_and_b32 | global_atomic_and_b64 | s_atomic_and_b32 | s_atomic_and_b64
        | s_buffer_atomic_and_b32 | s_buffer_atomic_and_b64 | ds_and_b32 | ds_and_b64 | ds_and_rtn_b32
        | ds_and_rtn_b64 => atomic(And),
        buffer_atomic_or_b32 | buffer_atomic_or_b64 | flat_atomic_or_b32 | flat_atomic_or_b64
        | global_atomic_or_b32 | global_atomic_or_b64 | s_atomic_or_b32 | s_atomic_or_b64
        | s_buffer_atomic_or_b32 | s_buffer_atomic_or_b64 | ds_or_b32 | ds_or_b64 | ds_or_rtn_b32
        | ds_or_rtn_b64 => atomic(Or),
        buffer_atomic_xor_b32 | buffer_atomic_xor_b64 | flat_atomic_xor_b32 | flat_atomic_xor_b64
        | global_atomic_xor_b32 | global_atomic_xor_b64 | s_atomic_xor_b32 | s_atomic_xor_b64
        | s_buffer_atomic_xor_b32 | s_buffer_atomic_xor_b64 | ds_xor_b32 | ds_xor_b64 | ds_xor_rtn_b32
        | ds_xor_rtn_b64 => atomic(Xor),
        ds_mskor_b32 | ds_mskor_b64 | ds_mskor_rtn_b32 | ds_mskor_rtn_b64 => atomic(MaskOr),
        buffer_atomic_add_f32 | buffer_atomic_add_f64 | flat_atomic_add_f32 | flat_atomic_add_f64
        | global_atomic_add_f32 | global_atomic_add_f64 | ds_add_f32 | ds_add_f64 | ds_add_rtn_f32
        | ds_add_rtn_f64 => atomic(FloatAdd),
        buffer_atomic_min_f32 | buffer_atomic_min_f64 | flat_atomic_min_f32 | flat_atomic_min_f64
        | global_atomic_min_f32 | global_atomic_min_f64 | ds_min_f32 | ds_min_f64 | ds_min_rtn_f32
        | ds_min_rtn_f64 => atomic(FloatMin),
        buffer_atomic_max_f32 | buffer_atomic_max_f64 | flat_atomic_max_f32 | flat_atomic_max_f64
        | global_atomic_max_f32 | global_atomic_max_f64 | ds_max_f32 | ds_max_f64 | ds_max_rtn_f32
        | ds_max_rtn_f64 => atomic(FloatMax),
        buffer_atomic_pk_add_f16 | flat_atomic_pk_add_f16 | global_atomic_pk_add_f16 | ds_pk_add_f16
        | ds_pk_add_rtn_f16 => atomic(PackedHalfAdd),
        buffer_atomic_pk_add_bf16 | flat_atomic_pk_add_bf16 | global_atomic_pk_add_bf16 | ds_pk_add_bf16
        | ds_pk_add_rtn_bf16 => atomic(PackedBfloatAdd),

        _ => return None,
    })
}
