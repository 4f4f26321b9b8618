//! What each scalar operation does. One that is named neither here nor in [`crate::flow`] is not supported.
//!
//! `x.a()` and `x.b()` are the sources, read as the last type in the operation's name.

use coxa_ir::register::Stop;
use coxa_ir::{Input, Unary};
use coxa_isa::Operation::{self, *};
use coxa_isa::{Scalar, VgprMsbs};

use super::alu::Alu;
use super::{barriers, system};
use crate::bits::{self, RelativeMove};
use crate::mode;
use crate::number::Relation::*;
use crate::registers::Register;
use crate::wave::Wave;

#[rustfmt::skip]
pub(crate) fn lift(wave: &Wave<'_>, operation: Operation, scalar: &Scalar, address: u32) -> Option<()> {
    let x = &Alu::new(wave, operation, scalar);
    let builder = wave.builder;
    let immediate = scalar.immediate;
    match operation {
        // Moves.
        s_mov_b32 | s_mov_b64 => x.write(x.a()),
        s_movk_i32 => x.write(x.immediate()),
        s_cmov_b32 | s_cmov_b64 => x.write(wave.scc().select(x.a(), x.old())),
        s_cmovk_i32 => x.write(wave.scc().select(x.immediate(), x.old())),
        s_cselect_b32 | s_cselect_b64 => x.write(wave.scc().select(x.a(), x.b())),
        s_movrels_b32 | s_movrels_b64 => x.move_relative(RelativeMove::Source)?,
        s_movreld_b32 | s_movreld_b64 => x.move_relative(RelativeMove::Destination)?,
        s_movrelsd_2_b32 => x.move_relative(RelativeMove::BothSeparately)?,
        s_getpc_b64 => x.write(builder.input(Input::ImageBase) + (u64::from(address) + 4)),

        // Arithmetic that sets SCC to a carry, an overflow or the source that was chosen.
        s_add_i32 => x.write_with_scc(bits::add_signed(x.a(), x.b())),
        s_addk_i32 => x.write_with_scc(bits::add_signed(x.old(), x.immediate())),
        s_sub_i32 => x.write_with_scc((x.a() - x.b(), bits::overflows(x.a(), !x.b(), x.a() - x.b()))),
        s_add_u32 => x.write_with_scc(bits::add(x.a(), x.b(), None)),
        s_addc_u32 => x.write_with_scc(bits::add(x.a(), x.b(), Some(wave.scc()))),
        s_sub_u32 => x.write_with_scc(bits::subtract(x.a(), x.b(), None)),
        s_subb_u32 => x.write_with_scc(bits::subtract(x.a(), x.b(), Some(wave.scc()))),
        s_lshl1_add_u32 => x.shift_and_add(1),
        s_lshl2_add_u32 => x.shift_and_add(2),
        s_lshl3_add_u32 => x.shift_and_add(3),
        s_lshl4_add_u32 => x.shift_and_add(4),
        s_min_i32 | s_min_u32 => x.min(),
        s_max_i32 | s_max_u32 => x.max(),

        // Arithmetic that leaves SCC alone.
        s_add_nc_u64 => x.write(x.a() + x.b()),
        s_sub_nc_u64 => x.write(x.a() - x.b()),
        s_mul_i32 | s_mul_u64 => x.write(x.a() * x.b()),
        s_mulk_i32 => x.write(x.old() * x.immediate()),
        s_mul_hi_i32 | s_mul_hi_u32 => x.write(x.source_type.multiply_high(x.a(), x.b())),

        // Operations that set SCC if their result is not zero.
        s_abs_i32 => x.write_and_test(bits::magnitude(x.a())),
        s_absdiff_i32 => x.write_and_test(bits::magnitude(x.a() - x.b())),
        s_lshl_b32 | s_lshl_b64 => x.write_and_test(x.a() << x.dword(1)),
        s_lshr_b32 | s_lshr_b64 => x.write_and_test(x.a() >> x.dword(1)),
        s_ashr_i32 | s_ashr_i64 => x.write_and_test(x.a().shr_signed(x.dword(1))),
        s_bfe_i32 | s_bfe_i64 | s_bfe_u32 | s_bfe_u64 => x.write_and_test(x.bit_field()),
        s_bcnt0_i32_b32 | s_bcnt0_i32_b64 => x.write_and_test((!x.a()).unary(Unary::CountOnes).low()),
        s_bcnt1_i32_b32 | s_bcnt1_i32_b64 => x.write_and_test(x.a().unary(Unary::CountOnes).low()),
        s_wqm_b32 | s_wqm_b64 => x.write_and_test(x.nonzero_quads() * 15),
        s_quadmask_b32 | s_quadmask_b64 => x.write_and_test(x.quad_mask()),
        s_not_b32 | s_not_b64 => x.write_and_test_mask(!x.a()),
        s_and_b32 | s_and_b64 => x.logic(|a, b| a & b),
        s_or_b32 | s_or_b64 => x.logic(|a, b| a | b),
        s_xor_b32 | s_xor_b64 => x.logic(|a, b| a ^ b),
        s_nand_b32 | s_nand_b64 => x.logic(|a, b| !(a & b)),
        s_nor_b32 | s_nor_b64 => x.logic(|a, b| !(a | b)),
        s_xnor_b32 | s_xnor_b64 => x.logic(|a, b| !(a ^ b)),
        s_and_not1_b32 | s_and_not1_b64 => x.logic(|a, b| a & !b),
        s_or_not1_b32 | s_or_not1_b64 => x.logic(|a, b| a | !b),

        // Logic on EXEC, which is `b`. The destination gets the old EXEC, or for `wrexec` the new one.
        s_and_saveexec_b32 | s_and_saveexec_b64 => x.save_exec(|a, b| a & b),
        s_or_saveexec_b32 | s_or_saveexec_b64 => x.save_exec(|a, b| a | b),
        s_xor_saveexec_b32 | s_xor_saveexec_b64 => x.save_exec(|a, b| a ^ b),
        s_nand_saveexec_b32 | s_nand_saveexec_b64 => x.save_exec(|a, b| !(a & b)),
        s_nor_saveexec_b32 | s_nor_saveexec_b64 => x.save_exec(|a, b| !(a | b)),
        s_xnor_saveexec_b32 | s_xnor_saveexec_b64 => x.save_exec(|a, b| !(a ^ b)),
        s_and_not0_saveexec_b32 | s_and_not0_saveexec_b64 => x.save_exec(|a, b| !a & b),
        s_or_not0_saveexec_b32 | s_or_not0_saveexec_b64 => x.save_exec(|a, b| !a | b),
        s_and_not1_saveexec_b32 | s_and_not1_saveexec_b64 => x.save_exec(|a, b| a & !b),
        s_or_not1_saveexec_b32 | s_or_not1_saveexec_b64 => x.save_exec(|a, b| a | !b),
        s_and_not0_wrexec_b32 | s_and_not0_wrexec_b64 => x.write_exec(|a, b| !a & b),
        s_and_not1_wrexec_b32 | s_and_not1_wrexec_b64 => x.write_exec(|a, b| a & !b),

        // Operations on bits that leave SCC alone.
        s_bfm_b32 | s_bfm_b64 => x.write(bits::ones(x.source_type, x.dword(0)) << x.dword(1)),
        s_brev_b32 | s_brev_b64 => x.write(x.a().unary(Unary::ReverseBits)),
        s_sext_i32_i8 | s_sext_i32_i16 => x.write(x.dword(0).signed_field(0, x.source_type.ty.bits())),
        s_bitset0_b32 | s_bitset0_b64 => x.write(x.old() & !x.named_bit()),
        s_bitset1_b32 | s_bitset1_b64 => x.write(x.old() | x.named_bit()),
        s_bitreplicate_b64_b32 => x.write(bits::double_each_bit(x.a())),
        s_pack_ll_b32_b16 => x.write(bits::halves(x.dword(0), x.dword(1))),
        s_pack_lh_b32_b16 => x.write(bits::halves(x.dword(0), x.dword(1) >> 16)),
        s_pack_hl_b32_b16 => x.write(bits::halves(x.dword(0) >> 16, x.dword(1))),
        s_pack_hh_b32_b16 => x.write(bits::halves(x.dword(0) >> 16, x.dword(1) >> 16)),
        s_clz_i32_u32 | s_clz_i32_u64 => x.write(bits::leading_zeros(x.a())),
        s_ctz_i32_b32 | s_ctz_i32_b64 => x.write(bits::trailing_zeros(x.a())),
        s_ff0_i32_b32 | s_ff0_i32_b64 => x.write(bits::trailing_zeros(!x.a())),
        s_cls_i32 | s_cls_i32_i64 => x.write(bits::leading_sign_bits(x.a())),

        // Compares, which write only SCC.
        s_cmp_lt_f16 | s_cmp_lt_f32 | s_cmp_lt_i32 | s_cmp_lt_u32 => x.compare(Less, x.a(), x.b()),
        s_cmp_le_f16 | s_cmp_le_f32 | s_cmp_le_i32 | s_cmp_le_u32 => x.compare(LessOrEqual, x.a(), x.b()),
        s_cmp_gt_f16 | s_cmp_gt_f32 | s_cmp_gt_i32 | s_cmp_gt_u32 => x.compare(Greater, x.a(), x.b()),
        s_cmp_ge_f16 | s_cmp_ge_f32 | s_cmp_ge_i32 | s_cmp_ge_u32 => x.compare(GreaterOrEqual, x.a(), x.b()),
        s_cmp_eq_f16 | s_cmp_eq_f32 | s_cmp_eq_i32 | s_cmp_eq_u32 | s_cmp_eq_u64
            => x.compare(Equal, x.a(), x.b()),
        s_cmp_lg_f16 | s_cmp_lg_f32 | s_cmp_lg_i32 | s_cmp_lg_u32 | s_cmp_lg_u64
            => x.compare(LessOrGreater, x.a(), x.b()),
        s_cmp_o_f16 | s_cmp_o_f32 => x.compare(Ordered, x.a(), x.b()),
        s_cmp_u_f16 | s_cmp_u_f32 => x.compare(Unordered, x.a(), x.b()),
        s_cmp_nlt_f16 | s_cmp_nlt_f32 => x.compare(NotLess, x.a(), x.b()),
        s_cmp_nle_f16 | s_cmp_nle_f32 => x.compare(NotLessOrEqual, x.a(), x.b()),
        s_cmp_ngt_f16 | s_cmp_ngt_f32 => x.compare(NotGreater, x.a(), x.b()),
        s_cmp_nge_f16 | s_cmp_nge_f32 => x.compare(NotGreaterOrEqual, x.a(), x.b()),
        s_cmp_neq_f16 | s_cmp_neq_f32 => x.compare(NotEqual, x.a(), x.b()),
        s_cmp_nlg_f16 | s_cmp_nlg_f32 => x.compare(NotLessOrGreater, x.a(), x.b()),
        s_cmpk_lt_i32 | s_cmpk_lt_u32 => x.compare(Less, x.old(), x.immediate()),
        s_cmpk_le_i32 | s_cmpk_le_u32 => x.compare(LessOrEqual, x.old(), x.immediate()),
        s_cmpk_gt_i32 | s_cmpk_gt_u32 => x.compare(Greater, x.old(), x.immediate()),
        s_cmpk_ge_i32 | s_cmpk_ge_u32 => x.compare(GreaterOrEqual, x.old(), x.immediate()),
        s_cmpk_eq_i32 | s_cmpk_eq_u32 => x.compare(Equal, x.old(), x.immediate()),
        s_cmpk_lg_i32 | s_cmpk_lg_u32 => x.compare(LessOrGreater, x.old(), x.immediate()),
        s_bitcmp0_b32 | s_bitcmp0_b64 => x.test_bit(false),
        s_bitcmp1_b32 | s_bitcmp1_b64 => x.test_bit(true),

        // Floats.
        s_add_f16 => x.as_vector(v_add_f16)?,
        s_add_f32 => x.as_vector(v_add_f32)?,
        s_ceil_f16 => x.as_vector(v_ceil_f16)?,
        s_ceil_f32 => x.as_vector(v_ceil_f32)?,
        s_cvt_f16_f32 => x.as_vector(v_cvt_f16_f32)?,
        s_cvt_f32_f16 => x.as_vector(v_cvt_f32_f16)?,
        s_cvt_f32_i32 => x.as_vector(v_cvt_f32_i32)?,
        s_cvt_f32_u32 => x.as_vector(v_cvt_f32_u32)?,
        s_cvt_i32_f32 => x.as_vector(v_cvt_i32_f32)?,
        s_cvt_pk_rtz_f16_f32 => x.as_vector(v_cvt_pk_rtz_f16_f32)?,
        s_cvt_u32_f32 => x.as_vector(v_cvt_u32_f32)?,
        s_floor_f16 => x.as_vector(v_floor_f16)?,
        s_floor_f32 => x.as_vector(v_floor_f32)?,
        s_fmaak_f32 => x.as_vector(v_fmaak_f32)?,
        s_fmac_f16 => x.as_vector(v_fmac_f16)?,
        s_fmac_f32 => x.as_vector(v_fmac_f32)?,
        s_fmamk_f32 => x.as_vector(v_fmamk_f32)?,
        s_max_f16 => x.as_vector(v_max_f16)?,
        s_max_f32 => x.as_vector(v_max_f32)?,
        s_maximum_f16 => x.as_vector(v_maximum_f16)?,
        s_maximum_f32 => x.as_vector(v_maximum_f32)?,
        s_min_f16 => x.as_vector(v_min_f16)?,
        s_min_f32 => x.as_vector(v_min_f32)?,
        s_minimum_f16 => x.as_vector(v_minimum_f16)?,
        s_minimum_f32 => x.as_vector(v_minimum_f32)?,
        s_mul_f16 => x.as_vector(v_mul_f16)?,
        s_mul_f32 => x.as_vector(v_mul_f32)?,
        s_rndne_f16 => x.as_vector(v_rndne_f16)?,
        s_rndne_f32 => x.as_vector(v_rndne_f32)?,
        s_sub_f16 => x.as_vector(v_sub_f16)?,
        s_sub_f32 => x.as_vector(v_sub_f32)?,
        s_trunc_f16 => x.as_vector(v_trunc_f16)?,
        s_trunc_f32 => x.as_vector(v_trunc_f32)?,
        s_cvt_hi_f32_f16 => x.as_vector_on_high_half(v_cvt_f32_f16)?,

        // Waits. Every access completes at once, but a wait for stores can be the end of a release.
        s_waitcnt => system::wait_for_counters(wave, immediate),
        s_waitcnt_vscnt | s_wait_storecnt => system::wait_for_stores(wave, immediate),
        s_wait_storecnt_dscnt => system::wait_for_stores(wave, immediate >> 8),
        s_waitcnt_depctr | s_waitcnt_expcnt | s_waitcnt_lgkmcnt | s_waitcnt_vmcnt | s_wait_bvhcnt
        | s_wait_dscnt | s_wait_event | s_wait_expcnt | s_wait_idle | s_wait_kmcnt | s_wait_loadcnt
        | s_wait_loadcnt_dscnt | s_wait_samplecnt | s_wait_xcnt | s_wait_asynccnt | s_wait_tensorcnt => {}

        // Barriers and messages.
        s_barrier => barriers::barrier(wave),
        s_barrier_signal => _ = barriers::signal(wave, scalar)?,
        s_barrier_signal_isfirst => wave.set(Register::Scc, barriers::signal(wave, scalar)?),
        s_barrier_wait => barriers::wait(wave, immediate)?,
        s_barrier_init => barriers::initialize(wave, scalar)?,
        s_barrier_join => barriers::join(wave, scalar)?,
        s_barrier_leave => barriers::leave(wave)?,
        s_get_barrier_state => x.write(barriers::state(wave, scalar)?),
        s_sleep | s_sleep_var | s_monitor_sleep => wave.suspend(Stop::Yield),
        s_sendmsg => system::send_message(wave, immediate)?,
        s_sendmsg_rtn_b32 => x.write(system::answer_to_message(wave, immediate)?.low()),
        s_sendmsg_rtn_b64 => x.write(system::answer_to_message(wave, immediate)?),

        // Hardware registers and register indexing.
        s_round_mode => wave.set_mode_field(mode::ROUNDING, 4, builder.u32(immediate.into())),
        s_denorm_mode => wave.set_mode_field(mode::DENORMALS, 4, builder.u32(immediate.into())),
        s_getreg_b32 => x.write(system::read_hardware(wave, immediate)?),
        s_setreg_b32 => system::write_hardware(wave, immediate, x.old())?,
        s_setreg_imm32_b32 => system::write_hardware(wave, immediate, x.a())?,
        s_get_shader_cycles_u64 => x.write(system::cycles(wave)),
        s_set_vgpr_msb => wave.set_msbs(VgprMsbs::of_immediate(immediate)),
        s_set_gpr_idx_on => system::start_indexing(x),
        s_set_gpr_idx_mode => system::set_indexing_mode(x),
        s_set_gpr_idx_idx => system::set_index(x),
        s_set_gpr_idx_off => wave.indexed_operands.set(0),

        // Hints to the scheduler and the caches.
        s_nop | s_clause | s_delay_alu | s_setprio | s_wakeup | s_version | s_icache_inv
        | s_set_inst_prefetch_distance | s_setprio_inc_wg | s_wakeup_barrier => {}
        // There is no profiler to tell, and no debugger to branch to.
        s_decperflevel | s_incperflevel | s_ttracedata | s_ttracedata_imm | s_cbranch_cdbgsys
        | s_cbranch_cdbgsys_and_user | s_cbranch_cdbgsys_or_user | s_cbranch_cdbguser => {}
        // A breakpoint, and the end of a halt. The other traps and halts end their block, and never come here.
        s_trap | s_sethalt => {}

        _ => return None,
    }
    Some(())
}
