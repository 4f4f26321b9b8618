//! The rule for each vector operation. An operation that is not named here is not supported.
//!
//! In a rule, `x.a()`, `x.b()` and `x.c()` are the sources, read as the last type in the operation's name.

use coxa_ir::{Math, Type, Unary};
use coxa_isa::Operation::{self, *};

use super::Rule::{self, *};
use super::dot::Addend;
use super::matrix::MatrixUnit;
use super::min_max::{NanRule, Order};
use super::small_float::Conversion;
use super::{bfloat, compare, convert, float, integer, lanes, lookup, mixed, pack, packed, sad, two_over_pi};
use crate::bits::{self, RelativeMove};
use crate::number::NumberType;
use crate::number::Relation::*;

#[rustfmt::skip]
pub(super) fn rule_for(operation: Operation) -> Option<Rule> {
    Some(match operation {
        // Moves between registers.
        v_nop | v_clrexcp | v_pipeflush => Effect(|_| Some(())),
        v_mov_b16 | v_mov_b32 | v_mov_b64 | v_accvgpr_mov_b32 | v_accvgpr_read_b32 | v_accvgpr_write_b32
            => Value(|x| x.signed_bits(0)),
        v_cndmask_b16 | v_cndmask_b32 => Value(|x| x.mask_source().select(x.signed_bits(1), x.signed_bits(0))),
        v_swap_b16 => Effect(lanes::swap_halves),
        v_swap_b32 => Effect(lanes::swap),
        v_swaprel_b32 => Effect(lanes::swap_relative),
        v_movreld_b32 => Effect(lanes::move_to_relative),
        v_movrels_b32 => Effect(|x| lanes::move_relative(x, RelativeMove::Source)),
        v_movrelsd_b32 => Effect(|x| lanes::move_relative(x, RelativeMove::Both)),
        v_movrelsd_2_b32 => Effect(|x| lanes::move_relative(x, RelativeMove::BothSeparately)),

        // Moves between lanes.
        v_readfirstlane_b32 => Effect(lanes::read_first_lane),
        v_readlane_b32 => Effect(lanes::read_lane),
        v_writelane_b32 => Effect(lanes::write_lane),
        v_mbcnt_lo_u32_b32 => Value(|x| lanes::count_below(x, false)),
        v_mbcnt_hi_u32_b32 => Value(|x| lanes::count_below(x, true)),
        v_permlane16_b32 => Effect(|x| lanes::permute_rows(x, lanes::selected_column(x), 0)),
        v_permlanex16_b32 => Effect(|x| lanes::permute_rows(x, lanes::selected_column(x), 16)),
        v_permlane16_var_b32 => Effect(|x| lanes::permute_rows(x, x.dword(1), 0)),
        v_permlanex16_var_b32 => Effect(|x| lanes::permute_rows(x, x.dword(1), 16)),
        v_permlane16_swap_b32 => Effect(|x| lanes::swap_rows(x, 16)),
        v_permlane32_swap_b32 => Effect(|x| lanes::swap_rows(x, 32)),
        v_permlane_bcast_b32 => Effect(|x| lanes::permute_groups(x, |_, chosen, width| chosen & (width - 1))),
        v_permlane_up_b32
            => Effect(|x| lanes::permute_groups(x, |place, count, width| place - count.min_unsigned(width))),
        v_permlane_down_b32
            => Effect(|x| lanes::permute_groups(x, |place, count, width| place + count.min_unsigned(width))),
        v_permlane_xor_b32 => Effect(lanes::butterfly),
        v_permlane_idx_gen_b32 => Value(lanes::address_in_group),
        v_permlane64_b32 => Effect(lanes::swap_wave_halves),

        // Integer arithmetic.
        v_add_nc_i16 | v_add_nc_i32 | v_add_nc_u16 | v_add_nc_u32 | v_add_nc_u64 => Value(integer::add),
        v_sub_nc_i16 | v_sub_nc_i32 | v_sub_nc_u16 | v_sub_nc_u32 | v_sub_nc_u64
            => Value(|x| integer::subtract(x, x.a(), x.b())),
        v_subrev_nc_u16 | v_subrev_nc_u32 => Value(|x| integer::subtract(x, x.b(), x.a())),
        v_add_co_u32 => Value(|x| integer::with_carry(x, bits::add(x.a(), x.b(), None))),
        v_sub_co_u32 => Value(|x| integer::with_borrow(x, bits::subtract(x.a(), x.b(), None))),
        v_subrev_co_u32 => Value(|x| integer::with_borrow(x, bits::subtract(x.b(), x.a(), None))),
        v_add_co_ci_u32 => Value(|x| integer::with_carry(x, bits::add(x.a(), x.b(), Some(x.mask_source())))),
        v_sub_co_ci_u32
            => Value(|x| integer::with_borrow(x, bits::subtract(x.a(), x.b(), Some(x.mask_source())))),
        v_subrev_co_ci_u32
            => Value(|x| integer::with_borrow(x, bits::subtract(x.b(), x.a(), Some(x.mask_source())))),
        v_add3_u32 => Value(|x| x.a() + x.b() + x.c()),
        v_xad_u32 => Value(|x| (x.a() ^ x.b()) + x.c()),
        v_add_lshl_u32 => Value(|x| (x.a() + x.b()) << x.c()),
        v_lshl_add_u32 => Value(|x| (x.a() << x.b()) + x.c()),
        v_lshl_add_u64 => Value(integer::shift_and_add_64),
        v_add_min_i32 | v_add_min_u32 => Value(|x| integer::add_and_limit(x, NumberType::min)),
        v_add_max_i32 | v_add_max_u32 => Value(|x| integer::add_and_limit(x, NumberType::max)),
        v_mul_lo_i32 | v_mul_lo_u16 | v_mul_lo_u32 | v_mul_u64 => Value(|x| x.a() * x.b()),
        v_mul_hi_i32 | v_mul_hi_u32 => Value(|x| x.source_type.multiply_high(x.a(), x.b())),
        v_mad_i16 | v_mad_u16 | v_mad_legacy_i16 | v_mad_legacy_u16 | v_mad_u32 => Value(integer::multiply_add),
        v_mad_i32_i16 | v_mad_u32_u16 => Value(integer::multiply_add_widening),
        v_mad_i64_i32 | v_mad_u64_u32 | v_mad_nc_i64_i32 | v_mad_nc_u64_u32
            => Value(integer::multiply_add_64),
        v_mul_i32_i24 | v_mul_u32_u24 | v_mad_i32_i24 | v_mad_u32_u24 => Value(integer::multiply_add_24),
        v_mul_hi_i32_i24 | v_mul_hi_u32_u24 => Value(integer::multiply_high_24),

        // Bits.
        v_and_b16 | v_and_b32 => Value(|x| x.a() & x.b()),
        v_or_b16 | v_or_b32 => Value(|x| x.a() | x.b()),
        v_xor_b16 | v_xor_b32 => Value(|x| x.a() ^ x.b()),
        v_xnor_b32 => Value(|x| !(x.a() ^ x.b())),
        v_not_b16 | v_not_b32 => Value(|x| !x.a()),
        v_or3_b32 => Value(|x| x.a() | x.b() | x.c()),
        v_xor3_b32 => Value(|x| x.a() ^ x.b() ^ x.c()),
        v_and_or_b32 => Value(|x| x.a() & x.b() | x.c()),
        v_lshl_or_b32 => Value(|x| x.a() << x.b() | x.c()),
        v_bitop3_b16 | v_bitop3_b32 => Value(integer::apply_truth_table),
        v_lshlrev_b16 | v_lshlrev_b32 | v_lshlrev_b64 => Value(|x| x.b() << integer::shift_count(x)),
        v_lshl_b32 | v_lshl_b64 => Value(|x| x.a() << x.dword(1)),
        v_lshr_b32 | v_lshr_b64 => Value(|x| x.a() >> x.dword(1)),
        v_ashr_i32 | v_ashr_i64 => Value(|x| x.a().shr_signed(x.dword(1))),
        v_lshrrev_b16 | v_lshrrev_b32 | v_lshrrev_b64 => Value(|x| x.b() >> integer::shift_count(x)),
        v_ashrrev_i16 | v_ashrrev_i32 | v_ashrrev_i64 => Value(|x| x.b().shr_signed(integer::shift_count(x))),
        v_alignbit_b32 => Value(|x| integer::align(x, |count| count & 31)),
        v_alignbyte_b32 => Value(|x| integer::align(x, |count| (count & 3) << 3)),
        v_perm_b32 => Value(|x| integer::permute_bytes(x.a(), x.b(), x.c())),
        v_perm_pk16_b4_u4 => Effect(|x| lookup::lift(x, 4)),
        v_perm_pk16_b6_u4 => Effect(|x| lookup::lift(x, 6)),
        v_perm_pk16_b8_u4 => Effect(|x| lookup::lift(x, 8)),
        v_bfe_i32 | v_bfe_u32 => Value(|x| bits::extract(x.source_type, x.a(), x.b(), x.c() & 31)),
        v_bfi_b32 => Value(|x| x.a() & x.b() | !x.a() & x.c()),
        v_bfm_b32 => Value(|x| bits::ones(x.source_type, x.a()) << x.b()),
        v_bfrev_b32 => Value(|x| x.a().unary(Unary::ReverseBits)),
        v_bcnt_u32_b32 => Value(|x| x.a().unary(Unary::CountOnes) + x.b()),
        v_clz_i32_u32 => Value(|x| bits::leading_zeros(x.a())),
        v_ctz_i32_b32 => Value(|x| bits::trailing_zeros(x.a())),
        v_cls_i32 => Value(|x| bits::leading_sign_bits(x.a())),
        v_prng_b32 => Value(|x| integer::next_random(x.a())),

        // Sums of absolute differences, and averages.
        v_sad_u8 | v_sad_u16 | v_sad_u32 => Value(sad::plain),
        v_sad_hi_u8 => Value(sad::in_high_half),
        v_msad_u8 => Value(sad::masked),
        v_qsad_pk_u16_u8 => Value(|x| sad::four_packed(x, false)),
        v_mqsad_pk_u16_u8 => Value(|x| sad::four_packed(x, true)),
        v_mqsad_u32_u8 => Value(sad::four_masked_dwords),
        v_lerp_u8 => Value(sad::average_bytes),

        // Minima, maxima and medians.
        v_min_i16 | v_min_i32 | v_min_u16 | v_min_u32 | v_min_i64 | v_min_u64 => IntegerMinMax(Order::Min),
        v_max_i16 | v_max_i32 | v_max_u16 | v_max_u32 | v_max_i64 | v_max_u64 => IntegerMinMax(Order::Max),
        v_min3_i16 | v_min3_i32 | v_min3_u16 | v_min3_u32 => IntegerMinMax(Order::Min3),
        v_max3_i16 | v_max3_i32 | v_max3_u16 | v_max3_u32 => IntegerMinMax(Order::Max3),
        v_minmax_i32 | v_minmax_u32 => IntegerMinMax(Order::MinThenMax),
        v_maxmin_i32 | v_maxmin_u32 => IntegerMinMax(Order::MaxThenMin),
        v_med3_i16 | v_med3_i32 | v_med3_u16 | v_med3_u32 => IntegerMinMax(Order::Median),
        v_min_f16 | v_min_f32 | v_min_f64 => FloatMinMax(Order::Min, NanRule::PreferNumber),
        v_max_f16 | v_max_f32 | v_max_f64 => FloatMinMax(Order::Max, NanRule::PreferNumber),
        v_min_legacy_f32 => Value(|x| float::first_if(x, |a, b| a.flt(b))),
        v_max_legacy_f32 => Value(|x| float::first_if(x, |a, b| b.fle(a))),
        v_min3_f16 | v_min3_f32 => FloatMinMax(Order::Min3, NanRule::PreferNumber),
        v_max3_f16 | v_max3_f32 => FloatMinMax(Order::Max3, NanRule::PreferNumber),
        v_minmax_f16 | v_minmax_f32 => FloatMinMax(Order::MinThenMax, NanRule::PreferNumber),
        v_maxmin_f16 | v_maxmin_f32 => FloatMinMax(Order::MaxThenMin, NanRule::PreferNumber),
        v_med3_f16 | v_med3_f32 => FloatMinMax(Order::Median, NanRule::PreferNumber),
        v_minimum_f16 | v_minimum_f32 | v_minimum_f64 => FloatMinMax(Order::Min, NanRule::Propagate),
        v_maximum_f16 | v_maximum_f32 | v_maximum_f64 => FloatMinMax(Order::Max, NanRule::Propagate),
        v_minimum3_f16 | v_minimum3_f32 => FloatMinMax(Order::Min3, NanRule::Propagate),
        v_maximum3_f16 | v_maximum3_f32 => FloatMinMax(Order::Max3, NanRule::Propagate),
        v_minimummaximum_f16 | v_minimummaximum_f32 => FloatMinMax(Order::MinThenMax, NanRule::Propagate),
        v_maximumminimum_f16 | v_maximumminimum_f32 => FloatMinMax(Order::MaxThenMin, NanRule::Propagate),

        // Float arithmetic.
        v_add_f16 | v_add_f32 | v_add_f64 => Float(|x| x.wave.float_add(x.a(), x.b())),
        v_sub_f16 | v_sub_f32 => Float(|x| x.wave.float_subtract(x.a(), x.b())),
        v_subrev_f16 | v_subrev_f32 => Float(|x| x.wave.float_subtract(x.b(), x.a())),
        v_mul_f16 | v_mul_f32 | v_mul_f64 => Float(float::multiply),
        v_fma_f16 | v_fma_f32 | v_fma_f64 | v_fma_legacy_f16 | v_fmaak_f16 | v_fmaak_f32 | v_fmamk_f16
        | v_fmamk_f32 | v_fmaak_f64 | v_fmamk_f64 => Float(|x| float::fused(x, x.c())),
        v_fmac_f16 | v_fmac_f32 | v_fmac_f64 => Float(|x| float::fused(x, x.float_accumulator())),
        v_mad_f16 | v_mad_f32 | v_mad_legacy_f16 | v_madak_f16 | v_madak_f32 | v_madmk_f16 | v_madmk_f32
            => Float(|x| float::unfused(x, x.c())),
        v_mac_f16 | v_mac_f32 => Float(|x| float::unfused(x, x.float_accumulator())),
        v_mul_dx9_zero_f32 => Float(float::multiply_dx9),
        v_fma_dx9_zero_f32 => Float(float::fma_dx9),
        v_fmac_dx9_zero_f32 => Float(|x| float::fused_dx9(x, x.float_accumulator())),
        v_mad_dx9_zero_f32 => Float(|x| float::unfused_dx9(x, x.c())),
        v_mac_dx9_zero_f32 => Float(|x| float::unfused_dx9(x, x.float_accumulator())),
        v_mullit_f32 => Float(float::multiply_for_lighting),
        v_ldexp_f16 => Float(float::ldexp_half),
        v_ldexp_f32 | v_ldexp_f64 => Float(float::ldexp),
        v_floor_f16 | v_floor_f32 | v_floor_f64 => Float(|x| x.a().float_unary(Unary::Floor)),
        v_ceil_f16 | v_ceil_f32 | v_ceil_f64 => Float(|x| x.a().float_unary(Unary::Ceil)),
        v_trunc_f16 | v_trunc_f32 | v_trunc_f64 => Float(|x| x.a().float_unary(Unary::RoundToZero)),
        v_rndne_f16 | v_rndne_f32 | v_rndne_f64 => Float(|x| x.a().float_unary(Unary::RoundEven)),
        v_fract_f16 | v_fract_f32 | v_fract_f64 => Float(float::fraction),
        v_frexp_mant_f16 | v_frexp_mant_f32 | v_frexp_mant_f64
            => Float(|x| x.a().float_math(Math::FrexpMantissa)),
        v_frexp_exp_i16_f16 | v_frexp_exp_i32_f32 | v_frexp_exp_i32_f64 => Value(convert::exponent),
        v_div_scale_f32 | v_div_scale_f64 => Float(float::div_scale),
        v_div_fmas_f32 | v_div_fmas_f64 => Float(float::div_fmas),
        v_div_fixup_f16 | v_div_fixup_f32 | v_div_fixup_f64 | v_div_fixup_legacy_f16
            => Float(float::div_fixup),
        v_trig_preop_f64 => Float(|x| two_over_pi::segment(x.a(), x.dword(1))),
        v_cubeid_f32 => Float(float::cube_face),
        v_cubesc_f32 => Float(float::cube_s),
        v_cubetc_f32 => Float(float::cube_t),
        v_cubema_f32 => Float(float::cube_major_axis),

        // Approximations.
        v_rcp_f16 | v_rcp_f32 | v_rcp_f64 | v_rcp_iflag_f32 => Float(|x| x.a().float_math(Math::Reciprocal)),
        v_rsq_f16 | v_rsq_f32 | v_rsq_f64 => Float(|x| x.a().float_math(Math::ReciprocalSqrt)),
        v_sqrt_f16 | v_sqrt_f32 | v_sqrt_f64 => Float(|x| x.a().float_math(Math::ApproximateSqrt)),
        v_exp_f16 | v_exp_f32 | v_exp_legacy_f32 => Float(|x| x.a().float_math(Math::Exp2)),
        v_log_f16 | v_log_f32 | v_log_legacy_f32 => Float(|x| x.a().float_math(Math::Log2)),
        v_sin_f16 | v_sin_f32 => Float(|x| x.a().float_math(Math::Sin)),
        v_cos_f16 | v_cos_f32 => Float(|x| x.a().float_math(Math::Cos)),
        v_tanh_f16 | v_tanh_f32 => Float(|x| float::tanh(x.a().to_float(Type::I32)).to_float(x.result_type.ty)),
        v_rcp_bf16 => Value(|x| bfloat::in_binary64(x, Math::Reciprocal)),
        v_rsq_bf16 => Value(|x| bfloat::in_binary64(x, Math::ReciprocalSqrt)),
        v_sqrt_bf16 => Value(|x| bfloat::in_binary64(x, Math::ApproximateSqrt)),
        v_exp_bf16 => Value(bfloat::exp2),
        v_log_bf16 => Value(bfloat::log2),
        v_sin_bf16 => Value(|x| bfloat::finish(x, x.bfloat(0).float_math(Math::Sin))),
        v_cos_bf16 => Value(|x| bfloat::finish(x, x.bfloat(0).float_math(Math::Cos))),
        v_tanh_bf16 => Value(|x| bfloat::finish(x, float::tanh(x.bfloat(0)))),
        v_s_rcp_f16 => OnScalars(v_rcp_f16),
        v_s_rcp_f32 => OnScalars(v_rcp_f32),
        v_s_rsq_f16 => OnScalars(v_rsq_f16),
        v_s_rsq_f32 => OnScalars(v_rsq_f32),
        v_s_sqrt_f16 => OnScalars(v_sqrt_f16),
        v_s_sqrt_f32 => OnScalars(v_sqrt_f32),
        v_s_exp_f16 => OnScalars(v_exp_f16),
        v_s_exp_f32 => OnScalars(v_exp_f32),
        v_s_log_f16 => OnScalars(v_log_f16),
        v_s_log_f32 => OnScalars(v_log_f32),

        // Two operations at once, and mixed precision.
        v_pk_add_f16 => Packed(v_add_f16),
        v_pk_add_f32 => Packed(v_add_f32),
        v_pk_add_i16 => Packed(v_add_nc_i16),
        v_pk_add_u16 => Packed(v_add_nc_u16),
        v_pk_ashrrev_i16 => Packed(v_ashrrev_i16),
        v_pk_fma_f16 => Packed(v_fma_f16),
        v_pk_fma_f32 => Packed(v_fma_f32),
        v_pk_fmac_f16 => Packed(v_fmac_f16),
        v_pk_lshlrev_b16 => Packed(v_lshlrev_b16),
        v_pk_lshrrev_b16 => Packed(v_lshrrev_b16),
        v_pk_mad_i16 => Packed(v_mad_i16),
        v_pk_mad_u16 => Packed(v_mad_u16),
        v_pk_max_f16 => Packed(v_max_f16),
        v_pk_max_i16 => Packed(v_max_i16),
        v_pk_max_u16 => Packed(v_max_u16),
        v_pk_maximum3_f16 => Packed(v_maximum3_f16),
        v_pk_maximum_f16 => Packed(v_maximum_f16),
        v_pk_min_f16 => Packed(v_min_f16),
        v_pk_min_i16 => Packed(v_min_i16),
        v_pk_min_u16 => Packed(v_min_u16),
        v_pk_minimum3_f16 => Packed(v_minimum3_f16),
        v_pk_minimum_f16 => Packed(v_minimum_f16),
        v_pk_mul_f16 => Packed(v_mul_f16),
        v_pk_mul_f32 => Packed(v_mul_f32),
        v_pk_mul_lo_u16 => Packed(v_mul_lo_u16),
        v_pk_sub_i16 => Packed(v_sub_nc_i16),
        v_pk_sub_u16 => Packed(v_sub_nc_u16),
        v_pk_max3_f16 => Packed(v_max3_f16),
        v_pk_max3_i16 => Packed(v_max3_i16),
        v_pk_max3_u16 => Packed(v_max3_u16),
        v_pk_min3_f16 => Packed(v_min3_f16),
        v_pk_min3_i16 => Packed(v_min3_i16),
        v_pk_min3_u16 => Packed(v_min3_u16),
        v_pk_add_min_i16 | v_pk_add_min_u16 => OnHalves(|x| integer::add_and_limit(x, NumberType::min)),
        v_pk_add_max_i16 | v_pk_add_max_u16 => OnHalves(|x| integer::add_and_limit(x, NumberType::max)),
        v_pk_add_bf16 => OnHalves(|x| bfloat::binary(x, |a, b| a.fadd(b))),
        v_pk_mul_bf16 => OnHalves(|x| bfloat::binary(x, |a, b| a.fmul(b))),
        v_pk_min_bf16 => OnHalves(|x| bfloat::binary(x, |a, b| a.fmin(b))),
        v_pk_max_bf16 => OnHalves(|x| bfloat::binary(x, |a, b| a.fmax(b))),
        v_pk_fma_bf16 => OnHalves(bfloat::fused),
        v_pk_mov_b32 => Effect(packed::move_dwords),
        v_fma_mix_f32 => Effect(|x| mixed::write_whole(x, mixed::fused(x))),
        v_fma_mixlo_f16 => Effect(|x| mixed::write_half(x, mixed::fused(x), 0)),
        v_fma_mixhi_f16 => Effect(|x| mixed::write_half(x, mixed::fused(x), 16)),
        v_fma_mix_f32_bf16 => Effect(|x| mixed::write_whole(x, mixed::fused_from_bfloats(x))),
        v_fma_mixlo_bf16 => Effect(|x| mixed::write_bfloat(x, 0)),
        v_fma_mixhi_bf16 => Effect(|x| mixed::write_bfloat(x, 16)),
        v_mad_mix_f32 => Effect(|x| mixed::write_whole(x, mixed::unfused(x))),
        v_mad_mixlo_f16 => Effect(|x| mixed::write_half(x, mixed::unfused(x), 0)),
        v_mad_mixhi_f16 => Effect(|x| mixed::write_half(x, mixed::unfused(x), 16)),

        // Conversions of one number.
        v_cvt_f16_i16 | v_cvt_f16_u16 | v_cvt_f32_i32 | v_cvt_f32_u32 | v_cvt_f64_i32 | v_cvt_f64_u32
            => Float(convert::integer_to_float),
        v_cvt_i16_f16 | v_cvt_i32_f32 | v_cvt_i32_f64 | v_cvt_u16_f16 | v_cvt_u32_f32 | v_cvt_u32_f64
            => Value(convert::float_to_integer),
        v_cvt_f32_f16 | v_cvt_f64_f32 => Float(|x| x.a().to_float(x.result_type.ty)),
        v_cvt_f16_f32 | v_cvt_f32_f64 => Float(|x| x.wave.float_narrow(x.a(), x.result_type.ty)),
        v_cvt_i32_i16 | v_cvt_u32_u16 => Value(|x| x.source_type.extend(x.a(), x.result_type.ty)),
        v_cvt_floor_i32_f32 => Value(convert::floor_to_integer),
        v_cvt_nearest_i32_f32 => Value(convert::nearest_integer),
        v_cvt_f32_ubyte0 => Float(|x| convert::byte_to_float(x, 0)),
        v_cvt_f32_ubyte1 => Float(|x| convert::byte_to_float(x, 1)),
        v_cvt_f32_ubyte2 => Float(|x| convert::byte_to_float(x, 2)),
        v_cvt_f32_ubyte3 => Float(|x| convert::byte_to_float(x, 3)),
        v_cvt_off_f32_i4 => Float(convert::sixteenths_to_float),
        v_cvt_norm_i16_f16 | v_cvt_norm_u16_f16 => Value(pack::normalize_one),

        // Conversions that pack integers or binary16 numbers.
        v_pack_b32_f16 => Value(|x| pack::pair(x, |half| x.finish_packed(half))),
        v_cvt_pk_rtz_f16_f32 => Value(pack::halves_toward_zero),
        v_cvt_pk_i16_f32 | v_cvt_pk_u16_f32
            => Value(|x| pack::pair(x, |value| convert::to_integer(value, x.result_type))),
        v_cvt_pk_i16_i32 => Value(|x| pack::pair(x, |value| x.result_type.saturate(value))),
        v_cvt_pk_u16_u32 => Value(|x| pack::pair(x, |value| value.min_unsigned(0xffff))),
        v_cvt_pk_norm_i16_f16 | v_cvt_pk_norm_i16_f32 | v_cvt_pk_norm_u16_f16 | v_cvt_pk_norm_u16_f32
            => Value(pack::normalize_pair),
        v_cvt_pk_u8_f32 => Value(|x| pack::insert_byte(x, x.dword(2))),
        v_cvt_pkaccum_u8_f32 => Value(|x| pack::insert_byte(x, x.accumulator(Type::I32))),
        v_sat_pk_u8_i16 => Value(pack::saturate_halves),
        v_sat_pk4_i4_i8 => Value(|x| pack::saturate_bytes(x, true)),
        v_sat_pk4_u4_u8 => Value(|x| pack::saturate_bytes(x, false)),
        v_ashr_pk_i8_i32 | v_ashr_pk_u8_i32 => Value(pack::shift_and_saturate),

        // Conversions of bfloat16 and smaller floats, and all that are scaled or stochastic.
        v_cvt_f32_bf8 | v_cvt_f32_bf16 | v_cvt_f32_fp8 | v_cvt_f16_bf8 | v_cvt_f16_fp8
            => Convert(Conversion::of(1)),
        v_cvt_pk_bf8_f32 | v_cvt_pk_bf16_f32 | v_cvt_pk_f16_f32 | v_cvt_pk_fp8_f32 | v_cvt_pk_f32_bf8
        | v_cvt_pk_f32_fp8 | v_cvt_pk_bf8_f16 | v_cvt_pk_fp8_f16 | v_cvt_pk_f16_bf8 | v_cvt_pk_f16_fp8
            => Convert(Conversion::of(2)),
        v_cvt_sr_bf8_f32 | v_cvt_sr_bf16_f32 | v_cvt_sr_f16_f32 | v_cvt_sr_fp8_f32 | v_cvt_sr_bf8_f16
        | v_cvt_sr_fp8_f16 => Convert(Conversion::of(1).stochastic()),
        v_cvt_sr_pk_bf16_f32 | v_cvt_sr_pk_f16_f32
            => Convert(Conversion::of(2).interleaved().stochastic_by_halves()),
        v_cvt_scalef32_f16_bf8 | v_cvt_scalef32_f16_fp8 | v_cvt_scalef32_f32_bf8 | v_cvt_scalef32_f32_fp8
            => Convert(Conversion::of(1).scaled()),
        v_cvt_scalef32_pk_bf8_bf16 | v_cvt_scalef32_pk_bf8_f16 | v_cvt_scalef32_pk_bf8_f32
        | v_cvt_scalef32_pk_bf16_bf8 | v_cvt_scalef32_pk_bf16_fp4 | v_cvt_scalef32_pk_bf16_fp8
        | v_cvt_scalef32_pk_f16_bf8 | v_cvt_scalef32_pk_f16_fp4 | v_cvt_scalef32_pk_f16_fp8
        | v_cvt_scalef32_pk_f32_bf8 | v_cvt_scalef32_pk_f32_fp4 | v_cvt_scalef32_pk_f32_fp8
        | v_cvt_scalef32_pk_fp4_bf16 | v_cvt_scalef32_pk_fp4_f16 | v_cvt_scalef32_pk_fp4_f32
        | v_cvt_scalef32_pk_fp8_bf16 | v_cvt_scalef32_pk_fp8_f16 | v_cvt_scalef32_pk_fp8_f32
            => Convert(Conversion::of(2).scaled()),
        v_cvt_scalef32_pk32_bf6_bf16 | v_cvt_scalef32_pk32_bf6_f16 | v_cvt_scalef32_pk32_bf16_bf6
        | v_cvt_scalef32_pk32_bf16_fp6 | v_cvt_scalef32_pk32_f16_bf6 | v_cvt_scalef32_pk32_f16_fp6
        | v_cvt_scalef32_pk32_f32_bf6 | v_cvt_scalef32_pk32_f32_fp6 | v_cvt_scalef32_pk32_fp6_bf16
        | v_cvt_scalef32_pk32_fp6_f16 => Convert(Conversion::of(32).scaled()),
        v_cvt_scalef32_2xpk16_bf6_f32 | v_cvt_scalef32_2xpk16_fp6_f32
            => Convert(Conversion::of(32).scaled().interleaved()),
        v_cvt_scalef32_sr_bf8_bf16 | v_cvt_scalef32_sr_bf8_f16 | v_cvt_scalef32_sr_bf8_f32
        | v_cvt_scalef32_sr_fp8_bf16 | v_cvt_scalef32_sr_fp8_f16 | v_cvt_scalef32_sr_fp8_f32
            => Convert(Conversion::of(1).scaled().stochastic()),
        v_cvt_scalef32_sr_pk_fp4_bf16 | v_cvt_scalef32_sr_pk_fp4_f16 | v_cvt_scalef32_sr_pk_fp4_f32
            => Convert(Conversion::of(2).scaled().stochastic()),
        v_cvt_scalef32_sr_pk32_bf6_bf16 | v_cvt_scalef32_sr_pk32_bf6_f16 | v_cvt_scalef32_sr_pk32_bf6_f32
        | v_cvt_scalef32_sr_pk32_fp6_bf16 | v_cvt_scalef32_sr_pk32_fp6_f16 | v_cvt_scalef32_sr_pk32_fp6_f32
            => Convert(Conversion::of(32).scaled().stochastic()),
        v_cvt_scalef32_pk8_bf8_bf16 | v_cvt_scalef32_pk8_bf8_f16 | v_cvt_scalef32_pk8_bf8_f32
        | v_cvt_scalef32_pk8_fp4_bf16 | v_cvt_scalef32_pk8_fp4_f16 | v_cvt_scalef32_pk8_fp4_f32
        | v_cvt_scalef32_pk8_fp8_bf16 | v_cvt_scalef32_pk8_fp8_f16 | v_cvt_scalef32_pk8_fp8_f32
            => Convert(Conversion::of(8).scaled()),
        v_cvt_scalef32_sr_pk8_bf8_bf16 | v_cvt_scalef32_sr_pk8_bf8_f16 | v_cvt_scalef32_sr_pk8_bf8_f32
        | v_cvt_scalef32_sr_pk8_fp4_bf16 | v_cvt_scalef32_sr_pk8_fp4_f16 | v_cvt_scalef32_sr_pk8_fp4_f32
        | v_cvt_scalef32_sr_pk8_fp8_bf16 | v_cvt_scalef32_sr_pk8_fp8_f16 | v_cvt_scalef32_sr_pk8_fp8_f32
            => Convert(Conversion::of(8).scaled().stochastic_by_halves()),
        v_cvt_scale_pk8_bf16_bf8 | v_cvt_scale_pk8_bf16_fp4 | v_cvt_scale_pk8_bf16_fp8
        | v_cvt_scale_pk8_f16_bf8 | v_cvt_scale_pk8_f16_fp4 | v_cvt_scale_pk8_f16_fp8
        | v_cvt_scale_pk8_f32_bf8 | v_cvt_scale_pk8_f32_fp4 | v_cvt_scale_pk8_f32_fp8
            => Convert(Conversion::of(8).scaled_by_block()),
        v_cvt_scalef32_pk16_bf6_bf16 | v_cvt_scalef32_pk16_bf6_f16 | v_cvt_scalef32_pk16_bf6_f32
        | v_cvt_scalef32_pk16_fp6_bf16 | v_cvt_scalef32_pk16_fp6_f16 | v_cvt_scalef32_pk16_fp6_f32
            => Convert(Conversion::of(16).scaled()),
        v_cvt_scalef32_sr_pk16_bf6_bf16 | v_cvt_scalef32_sr_pk16_bf6_f16 | v_cvt_scalef32_sr_pk16_bf6_f32
        | v_cvt_scalef32_sr_pk16_fp6_bf16 | v_cvt_scalef32_sr_pk16_fp6_f16 | v_cvt_scalef32_sr_pk16_fp6_f32
            => Convert(Conversion::of(16).scaled().stochastic_by_halves()),
        v_cvt_scale_pk16_bf16_bf6 | v_cvt_scale_pk16_bf16_fp6 | v_cvt_scale_pk16_f16_bf6
        | v_cvt_scale_pk16_f16_fp6 | v_cvt_scale_pk16_f32_bf6 | v_cvt_scale_pk16_f32_fp6
            => Convert(Conversion::of(16).scaled_by_block()),

        // Dot and matrix products.
        v_dot2_bf16_bf16 | v_dot2_f16_f16 | v_dot2_f32_bf16 | v_dot2_f32_f16 | v_dot2_i32_i16 | v_dot2_u32_u16
        | v_dot4_f32_bf8_bf8 | v_dot4_f32_bf8_fp8 | v_dot4_f32_fp8_bf8 | v_dot4_f32_fp8_fp8 | v_dot4_i32_i8
        | v_dot4_i32_iu8 | v_dot4_u32_u8 | v_dot8_i32_i4 | v_dot8_i32_iu4 | v_dot8_u32_u4
            => Dot(Addend::ThirdSource),
        v_dot2acc_f32_bf16 | v_dot2acc_f32_f16 | v_dot2acc_i32_i16 | v_dot4acc_i32_i8 | v_dot8acc_i32_i4
            => Dot(Addend::Destination),
        v_mfma_f32_4x4x1_16b_f32 | v_mfma_f32_4x4x2_16b_bf16 | v_mfma_f32_4x4x4_16b_bf16
        | v_mfma_f32_4x4x4_16b_f16 | v_mfma_f32_16x16x1_4b_f32 | v_mfma_f32_16x16x2_4b_bf16
        | v_mfma_f32_16x16x4_4b_bf16 | v_mfma_f32_16x16x4_4b_f16 | v_mfma_f32_16x16x4_f32
        | v_mfma_f32_16x16x8_bf16 | v_mfma_f32_16x16x8_xf32 | v_mfma_f32_16x16x16_bf16
        | v_mfma_f32_16x16x16_f16 | v_mfma_f32_16x16x32_bf8_bf8 | v_mfma_f32_16x16x32_bf8_fp8
        | v_mfma_f32_16x16x32_bf16 | v_mfma_f32_16x16x32_f16 | v_mfma_f32_16x16x32_fp8_bf8
        | v_mfma_f32_16x16x32_fp8_fp8 | v_mfma_f32_16x16x128_f8f6f4 | v_mfma_f32_32x32x1_2b_f32
        | v_mfma_f32_32x32x2_2b_bf16 | v_mfma_f32_32x32x2_f32 | v_mfma_f32_32x32x4_2b_bf16
        | v_mfma_f32_32x32x4_2b_f16 | v_mfma_f32_32x32x4_bf16 | v_mfma_f32_32x32x4_xf32
        | v_mfma_f32_32x32x8_bf16 | v_mfma_f32_32x32x8_f16 | v_mfma_f32_32x32x16_bf8_bf8
        | v_mfma_f32_32x32x16_bf8_fp8 | v_mfma_f32_32x32x16_bf16 | v_mfma_f32_32x32x16_f16
        | v_mfma_f32_32x32x16_fp8_bf8 | v_mfma_f32_32x32x16_fp8_fp8 | v_mfma_f32_32x32x64_f8f6f4
        | v_mfma_f64_4x4x4_4b_f64 | v_mfma_f64_16x16x4_f64 | v_mfma_i32_4x4x4_16b_i8
        | v_mfma_i32_16x16x4_4b_i8 | v_mfma_i32_16x16x16_i8 | v_mfma_i32_16x16x32_i8 | v_mfma_i32_16x16x64_i8
        | v_mfma_i32_32x32x4_2b_i8 | v_mfma_i32_32x32x8_i8 | v_mfma_i32_32x32x16_i8 | v_mfma_i32_32x32x32_i8
        | v_mfma_scale_f32_16x16x128_f8f6f4 | v_mfma_scale_f32_32x32x64_f8f6f4 => Matrix(MatrixUnit::Mfma),
        v_smfmac_f32_16x16x32_bf16 | v_smfmac_f32_16x16x32_f16 | v_smfmac_f32_16x16x64_bf8_bf8
        | v_smfmac_f32_16x16x64_bf8_fp8 | v_smfmac_f32_16x16x64_bf16 | v_smfmac_f32_16x16x64_f16
        | v_smfmac_f32_16x16x64_fp8_bf8 | v_smfmac_f32_16x16x64_fp8_fp8 | v_smfmac_f32_16x16x128_bf8_bf8
        | v_smfmac_f32_16x16x128_bf8_fp8 | v_smfmac_f32_16x16x128_fp8_bf8 | v_smfmac_f32_16x16x128_fp8_fp8
        | v_smfmac_f32_32x32x16_bf16 | v_smfmac_f32_32x32x16_f16 | v_smfmac_f32_32x32x32_bf8_bf8
        | v_smfmac_f32_32x32x32_bf8_fp8 | v_smfmac_f32_32x32x32_bf16 | v_smfmac_f32_32x32x32_f16
        | v_smfmac_f32_32x32x32_fp8_bf8 | v_smfmac_f32_32x32x32_fp8_fp8 | v_smfmac_f32_32x32x64_bf8_bf8
        | v_smfmac_f32_32x32x64_bf8_fp8 | v_smfmac_f32_32x32x64_fp8_bf8 | v_smfmac_f32_32x32x64_fp8_fp8
        | v_smfmac_i32_16x16x64_i8 | v_smfmac_i32_16x16x128_i8 | v_smfmac_i32_32x32x32_i8
        | v_smfmac_i32_32x32x64_i8 => Matrix(MatrixUnit::SparseMfma),
        v_wmma_bf16_16x16x16_bf16 | v_wmma_f16_16x16x16_f16 | v_wmma_f32_16x16x16_bf8_bf8
        | v_wmma_f32_16x16x16_bf8_fp8 | v_wmma_f32_16x16x16_bf16 | v_wmma_f32_16x16x16_f16
        | v_wmma_f32_16x16x16_fp8_bf8 | v_wmma_f32_16x16x16_fp8_fp8 | v_wmma_i32_16x16x16_iu4
        | v_wmma_i32_16x16x16_iu8 | v_wmma_i32_16x16x32_iu4 => Matrix(MatrixUnit::Wmma),
        v_swmmac_bf16_16x16x32_bf16 | v_swmmac_f16_16x16x32_f16 | v_swmmac_f32_16x16x32_bf8_bf8
        | v_swmmac_f32_16x16x32_bf8_fp8 | v_swmmac_f32_16x16x32_bf16 | v_swmmac_f32_16x16x32_f16
        | v_swmmac_f32_16x16x32_fp8_bf8 | v_swmmac_f32_16x16x32_fp8_fp8 | v_swmmac_i32_16x16x32_iu4
        | v_swmmac_i32_16x16x32_iu8 | v_swmmac_i32_16x16x64_iu4 => Matrix(MatrixUnit::SparseWmma),
        v_wmma_bf16_16x16x32_bf16 | v_wmma_bf16f32_16x16x32_bf16 | v_wmma_f16_16x16x128_bf8_bf8
        | v_wmma_f16_16x16x128_bf8_fp8 | v_wmma_f16_16x16x128_fp8_bf8 | v_wmma_f16_16x16x128_fp8_fp8
        | v_wmma_f16_16x16x32_f16 | v_wmma_f16_16x16x64_bf8_bf8 | v_wmma_f16_16x16x64_bf8_fp8
        | v_wmma_f16_16x16x64_fp8_bf8 | v_wmma_f16_16x16x64_fp8_fp8 | v_wmma_f32_16x16x128_bf8_bf8
        | v_wmma_f32_16x16x128_bf8_fp8 | v_wmma_f32_16x16x128_f8f6f4 | v_wmma_f32_16x16x128_fp8_bf8
        | v_wmma_f32_16x16x128_fp8_fp8 | v_wmma_f32_16x16x32_bf16 | v_wmma_f32_16x16x32_f16
        | v_wmma_f32_16x16x4_f32 | v_wmma_f32_16x16x64_bf8_bf8 | v_wmma_f32_16x16x64_bf8_fp8
        | v_wmma_f32_16x16x64_fp8_bf8 | v_wmma_f32_16x16x64_fp8_fp8 | v_wmma_f32_32x16x128_f4
        | v_wmma_i32_16x16x64_iu8 | v_wmma_scale_f32_16x16x128_f8f6f4 | v_wmma_scale_f32_32x16x128_f4
        | v_wmma_scale16_f32_16x16x128_f8f6f4 | v_wmma_scale16_f32_32x16x128_f4 => Matrix(MatrixUnit::Wmma),
        v_swmmac_bf16_16x16x64_bf16 | v_swmmac_bf16f32_16x16x64_bf16 | v_swmmac_f16_16x16x128_bf8_bf8
        | v_swmmac_f16_16x16x128_bf8_fp8 | v_swmmac_f16_16x16x128_fp8_bf8 | v_swmmac_f16_16x16x128_fp8_fp8
        | v_swmmac_f16_16x16x64_f16 | v_swmmac_f32_16x16x128_bf8_bf8 | v_swmmac_f32_16x16x128_bf8_fp8
        | v_swmmac_f32_16x16x128_fp8_bf8 | v_swmmac_f32_16x16x128_fp8_fp8 | v_swmmac_f32_16x16x64_bf16
        | v_swmmac_f32_16x16x64_f16 | v_swmmac_i32_16x16x128_iu8 => Matrix(MatrixUnit::SparseWmma),

        // Compares.
        v_cmp_f_f16 | v_cmp_f_f32 | v_cmp_f_f64 | v_cmp_f_i16 | v_cmp_f_i32 | v_cmp_f_i64 | v_cmp_f_u16
        | v_cmp_f_u32 | v_cmp_f_u64 => Compare(Never),
        v_cmp_t_f16 | v_cmp_t_f32 | v_cmp_t_f64 | v_cmp_t_i16 | v_cmp_t_i32 | v_cmp_t_i64 | v_cmp_t_u16
        | v_cmp_t_u32 | v_cmp_t_u64 => Compare(Always),
        v_cmp_lt_f16 | v_cmp_lt_f32 | v_cmp_lt_f64 | v_cmp_lt_i16 | v_cmp_lt_i32 | v_cmp_lt_i64 | v_cmp_lt_u16
        | v_cmp_lt_u32 | v_cmp_lt_u64 => Compare(Less),
        v_cmp_le_f16 | v_cmp_le_f32 | v_cmp_le_f64 | v_cmp_le_i16 | v_cmp_le_i32 | v_cmp_le_i64 | v_cmp_le_u16
        | v_cmp_le_u32 | v_cmp_le_u64 => Compare(LessOrEqual),
        v_cmp_gt_f16 | v_cmp_gt_f32 | v_cmp_gt_f64 | v_cmp_gt_i16 | v_cmp_gt_i32 | v_cmp_gt_i64 | v_cmp_gt_u16
        | v_cmp_gt_u32 | v_cmp_gt_u64 => Compare(Greater),
        v_cmp_ge_f16 | v_cmp_ge_f32 | v_cmp_ge_f64 | v_cmp_ge_i16 | v_cmp_ge_i32 | v_cmp_ge_i64 | v_cmp_ge_u16
        | v_cmp_ge_u32 | v_cmp_ge_u64 => Compare(GreaterOrEqual),
        v_cmp_eq_f16 | v_cmp_eq_f32 | v_cmp_eq_f64 | v_cmp_eq_i16 | v_cmp_eq_i32 | v_cmp_eq_i64 | v_cmp_eq_u16
        | v_cmp_eq_u32 | v_cmp_eq_u64 => Compare(Equal),
        v_cmp_lg_f16 | v_cmp_lg_f32 | v_cmp_lg_f64 | v_cmp_ne_i16 | v_cmp_ne_i32 | v_cmp_ne_i64 | v_cmp_ne_u16
        | v_cmp_ne_u32 | v_cmp_ne_u64 => Compare(LessOrGreater),
        v_cmp_o_f16 | v_cmp_o_f32 | v_cmp_o_f64 => Compare(Ordered),
        v_cmp_u_f16 | v_cmp_u_f32 | v_cmp_u_f64 => Compare(Unordered),
        v_cmp_nlt_f16 | v_cmp_nlt_f32 | v_cmp_nlt_f64 => Compare(NotLess),
        v_cmp_nle_f16 | v_cmp_nle_f32 | v_cmp_nle_f64 => Compare(NotLessOrEqual),
        v_cmp_ngt_f16 | v_cmp_ngt_f32 | v_cmp_ngt_f64 => Compare(NotGreater),
        v_cmp_nge_f16 | v_cmp_nge_f32 | v_cmp_nge_f64 => Compare(NotGreaterOrEqual),
        v_cmp_neq_f16 | v_cmp_neq_f32 | v_cmp_neq_f64 => Compare(NotEqual),
        v_cmp_nlg_f16 | v_cmp_nlg_f32 | v_cmp_nlg_f64 => Compare(NotLessOrGreater),
        v_cmp_class_f16 | v_cmp_class_f32 | v_cmp_class_f64
            => Effect(|x| compare::write(x, compare::is_in_class(x))),

        // Compares that also write EXEC.
        v_cmpx_f_f16 | v_cmpx_f_f32 | v_cmpx_f_f64 | v_cmpx_f_i16 | v_cmpx_f_i32 | v_cmpx_f_i64 | v_cmpx_f_u16
        | v_cmpx_f_u32 | v_cmpx_f_u64 => CompareExec(Never),
        v_cmpx_t_f16 | v_cmpx_t_f32 | v_cmpx_t_f64 | v_cmpx_t_i16 | v_cmpx_t_i32 | v_cmpx_t_i64 | v_cmpx_t_u16
        | v_cmpx_t_u32 | v_cmpx_t_u64 => CompareExec(Always),
        v_cmpx_lt_f16 | v_cmpx_lt_f32 | v_cmpx_lt_f64 | v_cmpx_lt_i16 | v_cmpx_lt_i32 | v_cmpx_lt_i64
        | v_cmpx_lt_u16 | v_cmpx_lt_u32 | v_cmpx_lt_u64 => CompareExec(Less),
        v_cmpx_le_f16 | v_cmpx_le_f32 | v_cmpx_le_f64 | v_cmpx_le_i16 | v_cmpx_le_i32 | v_cmpx_le_i64
        | v_cmpx_le_u16 | v_cmpx_le_u32 | v_cmpx_le_u64 => CompareExec(LessOrEqual),
        v_cmpx_gt_f16 | v_cmpx_gt_f32 | v_cmpx_gt_f64 | v_cmpx_gt_i16 | v_cmpx_gt_i32 | v_cmpx_gt_i64
        | v_cmpx_gt_u16 | v_cmpx_gt_u32 | v_cmpx_gt_u64 => CompareExec(Greater),
        v_cmpx_ge_f16 | v_cmpx_ge_f32 | v_cmpx_ge_f64 | v_cmpx_ge_i16 | v_cmpx_ge_i32 | v_cmpx_ge_i64
        | v_cmpx_ge_u16 | v_cmpx_ge_u32 | v_cmpx_ge_u64 => CompareExec(GreaterOrEqual),
        v_cmpx_eq_f16 | v_cmpx_eq_f32 | v_cmpx_eq_f64 | v_cmpx_eq_i16 | v_cmpx_eq_i32 | v_cmpx_eq_i64
        | v_cmpx_eq_u16 | v_cmpx_eq_u32 | v_cmpx_eq_u64 => CompareExec(Equal),
        v_cmpx_lg_f16 | v_cmpx_lg_f32 | v_cmpx_lg_f64 | v_cmpx_ne_i16 | v_cmpx_ne_i32 | v_cmpx_ne_i64
        | v_cmpx_ne_u16 | v_cmpx_ne_u32 | v_cmpx_ne_u64 => CompareExec(LessOrGreater),
        v_cmpx_o_f16 | v_cmpx_o_f32 | v_cmpx_o_f64 => CompareExec(Ordered),
        v_cmpx_u_f16 | v_cmpx_u_f32 | v_cmpx_u_f64 => CompareExec(Unordered),
        v_cmpx_nlt_f16 | v_cmpx_nlt_f32 | v_cmpx_nlt_f64 => CompareExec(NotLess),
        v_cmpx_nle_f16 | v_cmpx_nle_f32 | v_cmpx_nle_f64 => CompareExec(NotLessOrEqual),
        v_cmpx_ngt_f16 | v_cmpx_ngt_f32 | v_cmpx_ngt_f64 => CompareExec(NotGreater),
        v_cmpx_nge_f16 | v_cmpx_nge_f32 | v_cmpx_nge_f64 => CompareExec(NotGreaterOrEqual),
        v_cmpx_neq_f16 | v_cmpx_neq_f32 | v_cmpx_neq_f64 => CompareExec(NotEqual),
        v_cmpx_nlg_f16 | v_cmpx_nlg_f32 | v_cmpx_nlg_f64 => CompareExec(NotLessOrGreater),
        v_cmpx_class_f16 | v_cmpx_class_f32 | v_cmpx_class_f64
            => Effect(|x| compare::write_with_exec(x, compare::is_in_class(x))),

        _ => return None,
    })
}
