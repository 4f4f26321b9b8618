//! Which registers, halves and lanes an instruction uses.

use crate::wave::{check, check_proved};

const LOAD: &str = "ds_read_b32 v1, v0";
const READ: &str = "read v1: s_waitcnt lgkmcnt(0)";
const WRITE: &str = "write v1: s_waitcnt lgkmcnt(0)";

#[test]
fn other_lanes_are_free() {
    let with = |exec, code| format!("s_mov_b64 exec, 6; {LOAD}; s_mov_b64 exec, {exec}; {code}");
    for (exec, code, expected) in [
        (9, "v_mov_b32 v1, v1", ""),
        (0, "v_mov_b32 v1, v1", ""),
        (3, "v_mov_b32 v1, v1", READ),
        (3, "v_readfirstlane_b32 s4, v1", ""),
        (12, "v_readfirstlane_b32 s4, v1", READ),
        (0, "v_readlane_b32 s4, v1, 2", READ),
        (6, "v_readlane_b32 s4, v1, 3", ""),
        (6, "v_readlane_b32 s4, v1, s5", ""),
        (0, "v_writelane_b32 v1, s4, 1", WRITE),
        (6, "v_mov_b32 v2, v1 row_shr:1", READ),
        (7, "v_mov_b32 v2, v1 row_shr:1", ""),
    ] {
        check("gfx90a", &with(exec, code), expected);
    }
}

#[test]
fn a_load_for_no_lanes_still_counts() {
    let code = "s_mov_b64 exec, 0; ds_read_b32 v2, v0; s_mov_b64 exec, -1; s_waitcnt lgkmcnt(1)";
    check("gfx90a", &format!("{LOAD}; {code}; v_add_f32 v3, v1, v2"), "");
}

#[test]
fn the_other_half_is_free() {
    let [low, high] = ["ds_read_u16_d16 v1, v0", "ds_read_u16_d16_hi v1, v0"];
    let uses_high = [
        ("gfx906", "v_mov_b32_sdwa v2, v1 src0_sel:WORD_1", READ),
        ("gfx906", "v_pk_add_f16 v2, v1, v3 op_sel:[1,0]", READ),
        ("gfx906", "v_fma_mix_f32 v2, v1, v3, v3 op_sel:[1,0,0] op_sel_hi:[1,0,0]", READ),
        ("gfx906", "v_cvt_f32_ubyte2 v2, v1", READ),
        ("gfx906", "ds_write_b16_d16_hi v0, v1", READ),
        ("gfx906", "buffer_load_short_d16_hi v1, off, s[4:7], 0", WRITE),
        ("gfx1100", "v_add_f16 v2.l, v1.h, v3.l", READ),
        ("gfx1100", "v_mov_b16 v1.h, v3.l", WRITE),
    ];
    let uses_low = [
        ("gfx906", "v_cvt_f32_f16 v2, v1", READ),
        ("gfx906", "ds_write_b8 v0, v1", READ),
        ("gfx1100", "v_mov_b16 v1.l, v3.h", WRITE),
    ];
    for (uses, same, other) in [(&uses_high[..], high, low), (&uses_low, low, high)] {
        for (target, code, expected) in uses {
            check(target, &format!("{same}; {code}"), expected);
            check_proved(target, &format!("{other}; {code}"));
        }
    }
    check("gfx906", &format!("{high}; v_pk_add_f16 v2, v1, v3"), READ);
}

#[test]
fn wide_and_implicit_operands() {
    for (target, code) in [
        ("gfx90a", "v_add_f64 v[2:3], v[0:1], v[2:3]"),
        ("gfx90a", "v_fmac_f32 v1, v2, v3"),
        ("gfx90a", "v_pk_mul_f32 v[2:3], v[0:1], v[2:3]"),
        ("gfx90a", "v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]"),
        ("gfx90a", "global_store_dword v[0:1], v2, off"),
        ("gfx90a", "buffer_load_dword v2, v[0:1], s[4:7], 0 idxen offen"),
        ("gfx90a", "ds_bpermute_b32 v2, v0, v1"),
        ("gfx1100", "v_dual_mov_b32 v2, v4 :: v_dual_mov_b32 v3, v1"),
    ] {
        check(target, &format!("{LOAD}; {code}"), READ);
    }
    check_proved("gfx90a", &format!("{LOAD}; global_store_dword v0, v2, s[0:1]"));
    check_proved("gfx90a", &format!("{LOAD}; v_pk_mul_f32 v[2:3], v[0:1], v[2:3] op_sel_hi:[0,1]"));
    check("gfx90a", "ds_read_b64 a[2:3], v0; v_accvgpr_read_b32 v3, a3", "read a3: s_waitcnt lgkmcnt(0)");
    check_proved("gfx90a", "ds_read_b64 a[2:3], v0; v_mov_b32 v3, v2");
}

#[test]
fn vcc_is_as_wide_as_the_wave() {
    for code in ["s_cbranch_vccz 0", "v_cndmask_b32 v1, v2, v3", "v_div_fmas_f32 v1, v2, v3, v4"] {
        let code = format!("s_load_dword vcc_hi, s[0:1], 0; {code}");
        check("gfx90a", &code, "read vcc_hi: s_waitcnt lgkmcnt(0)");
        check_proved("gfx1100", &code);
    }
    check(
        "gfx90a",
        "s_load_dword vcc_lo, s[0:1], 0; v_cmp_eq_u32 v1, v2",
        "write vcc_lo: s_waitcnt lgkmcnt(0)",
    );
}

#[test]
fn indexed_operands_are_left_out() {
    check_proved("gfx1100", &format!("{LOAD}; v_movrels_b32 v2, v1; v_movreld_b32 v1, v2"));
    let indexed = format!("{LOAD}; s_set_gpr_idx_on s4, gpr_idx(SRC0); v_mov_b32 v2, v1; s_set_gpr_idx_off");
    check_proved("gfx90a", &indexed);
    check("gfx90a", &format!("{indexed}; v_mov_b32 v2, v1"), READ);
}
