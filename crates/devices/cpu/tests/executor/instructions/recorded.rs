//! Results that others recorded on AMD's cards or that the manuals spell out, where plain IEEE arithmetic differs.
//!
//! The model and the lifter rest on the same sources, so they could share a mistake. These values are a third check.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use coxa_host::settings::Engine;
use coxa_object::CodeObject;
use coxa_testkit::assembly_kernel;

use crate::harness::{FORMS, Kernel, executor};

// Bits 4 to 9 of MODE.
const USUAL: u32 = 0x3f;
const FLUSHING: u32 = 0x30;
const NOT_IEEE: u32 = 0x1f;
const GRAPHICS: u32 = 0x10;

const ONE: u32 = 0x3f80_0000;
const TWO: u32 = 0x4000_0000;
const FOUR: u32 = 0x4080_0000;
const MIN_NORMAL: u32 = 0x0080_0000;
const MINUS: u32 = 0x8000_0000;
const QUIET: u32 = 0x7fc0_0000;
const SIGNALLING: u32 = 0x7f80_0001;

/// A target, a mode, code that computes `v4`, the values of `v1` to `v3` and of `s1` to `s3`, and the result.
type Row = (&'static str, u32, &'static str, [u32; 3], u32);

const SCALED: &str = "v_mul_f32 v4, v1, v2 mul:2";
const HALVED: &str = "v_mul_f32 v4, v1, v2 div:2";
const MAX: &str = "v_max_f32 v4, v1, v2";
const TIE: &str = "s_max_i32 s1, s1, s2\ns_cselect_b32 s1, 1, 0\nv_mov_b32 v4, s1";
const DOT: &str = "v_dot2_f32_f16 v4, v1, v2, v3";
const BFLOAT_DOT: &str = "v_dot2_f32_bf16 v4, v1, v2, v3";
/// As compilers write `fmaxf`, and the same with the first step in another block.
const FMAXF: &str = "v_max_f32 v1, v1, v1\nv_max_f32 v4, v1, v2";
const FAR_FMAXF: &str =
    "v_max_f32 v1, v1, v1\ns_cmp_eq_u32 s10, 0\ns_cbranch_scc1 1\nv_mov_b32 v1, 0\nv_max_f32 v4, v1, v2";
const FAR_PRODUCT: &str =
    "v_mul_f32 v1, 1.0, v1\ns_cmp_eq_u32 s10, 0\ns_cbranch_scc1 1\nv_mov_b32 v1, 0\nv_max_f32 v4, v1, v2";
/// Each lane has one factor of each matrix, in `v1` and `v2`; its others are zero.
const HALF_MFMA: &str =
    "v_mov_b32 v8, v1\nv_mov_b32 v10, v2\nv_mfma_f32_4x4x4f16 v[4:7], v[8:9], v[10:11], 0";
const BFLOAT_MFMA: &str =
    "v_mov_b32 v8, v1\nv_mov_b32 v10, v2\nv_mfma_f32_4x4x4bf16_1k v[4:7], v[8:9], v[10:11], 0";
const SINGLE_MFMA: &str = "v_mfma_f32_4x4x1f32 v[4:7], v1, v2, 0";
const BFLOAT_WMMA: &str = "v_mov_b32 v8, v1\nv_mov_b32 v16, v2\nv_wmma_f32_16x16x16_bf16 v[24:31], v[8:15], v[16:23], 0\nv_mov_b32 v4, v24";

/// Four lanes at a time point at the row's first input, and at its second. Lane 8 gives the result.
const TRANSPOSED_BYTES: &str = "v_mbcnt_lo_u32_b32 v6, -1, 0\nv_and_b32 v6, 4, v6\nv_add_nc_u32 v6, v5, v6\n\
    global_load_tr_b64 v[6:7], v6, s[8:9]\nv_readlane_b32 s1, v6, 8\nv_mov_b32 v4, s1";

/// Loads the first input through a descriptor that has the second for its last word, and the third for its records.
const BUFFER_LOAD: &str = "s_mov_b64 s[12:13], s[8:9]\ns_mov_b32 s14, s3\ns_mov_b32 s15, s2\n\
    buffer_load_dword v4, v5, s[12:15], s10 offen";
const ROW_BROADCAST: &str = "v_mov_b32 v4, v2\nv_mov_b32_dpp v4, v1 row_bcast:15 row_mask:15 bank_mask:15\n\
    v_readfirstlane_b32 s1, v4\nv_mov_b32 v4, s1";
const APPEND: &str = "s_mov_b32 m0, s1\nds_write_b32 v0, v2\nds_append v4";
/// A's lanes hold 1 and 2, at the places that `v3` gives. B's hold `v1`, `v2`, `v1` and `v1`.
const SPARSE: &str = "v_mov_b64 v[4:5], 0\nv_mov_b64 v[6:7], 0\nv_mov_b32 v24, 0x40003c00\nv_mov_b32 v25, 0\n\
    v_mov_b32 v26, v1\nv_mov_b32 v27, v2\nv_mov_b32 v28, v1\nv_mov_b32 v29, v1\n\
    v_smfmac_f32_16x16x32_f16 v[4:7], v[24:25], v[26:29], v3";
/// `v_mfma_scale_f32_16x16x128_f8f6f4 v[4:7], v[8:15], v[16:23], 0, s3, s3`, which only older assemblers take.
const SCALAR_SCALE: &str =
    "v_mov_b32 v8, v1\nv_mov_b32 v16, v2\n.long 0xd3ac0000, 0x00000603, 0xd3ad0804, 0x02022108";
const SATURATING: &str = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1\nv_mov_b32 v4, 0\n\
    v_cvt_pk_bf8_f32 v4, v1, v2\ns_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 0";
const HALF_ONES: u32 = 0x3c00_3c00;
const TWELVE: u32 = 0x4140_0000;

const ROWS: &[Row] = &[
    // What the kernels or the tests of hipBLASLt, MIOpen, rocWMMA and Composable Kernel rely on.
    ("gfx90a", USUAL, BUFFER_LOAD, [7, 0x2_0000, 4096], 7),
    ("gfx90a", USUAL, BUFFER_LOAD, [7, 0x7000, 4096], 0),
    ("gfx1100", USUAL, BUFFER_LOAD, [7, 0x3100_4000, 4096], 7),
    ("gfx1100", USUAL, BUFFER_LOAD, [7, 0x3100_0000, 4096], 0),
    ("gfx90a", USUAL, ROW_BROADCAST, [1, 2, 0], 1),
    ("gfx90a", USUAL, APPEND, [0x1_ffff, 9, 0], 9),
    ("gfx950", USUAL, SPARSE, [HALF_ONES, HALF_ONES, 0x4f], TWELVE),
    ("gfx1201", USUAL, TRANSPOSED_BYTES, [1, 2, 0], 0x0202_0202),
    // LLVM's developers, on gfx950.
    ("gfx950", USUAL, SCALAR_SCALE, [0x38, 0x38, ONE], FOUR),
    // tinygrad's tests, on RDNA3 and CDNA4.
    ("gfx1100", 0x3c, SCALED, [TWO, TWO, 0], FOUR),
    ("gfx950", USUAL, "v_mov_b32 v4, v3\nv_cvt_pk_fp8_f32 v4, v1, v2", [ONE, TWO, 0x1234_5678], 0x1234_4038),
    // The rules that rocjitsu records from RDNA3 and RDNA4.
    ("gfx1100", GRAPHICS, SCALED, [TWO, ONE, 0], FOUR),
    ("gfx1100", GRAPHICS, HALVED, [MINUS | MIN_NORMAL, ONE, 0], MINUS),
    ("gfx1201", USUAL, SCALED, [TWO, ONE, 0], FOUR),
    ("gfx1201", USUAL, SCALED, [MINUS | (MIN_NORMAL - 1), ONE, 0], 0),
    ("gfx1201", USUAL, "v_cvt_floor_i32_f32 v4, v1", [QUIET, 0, 0], 0x7fff_ffff),
    ("gfx1100", USUAL, "v_cvt_floor_i32_f32 v4, v1", [QUIET, 0, 0], 0x7fff_ffff),
    ("gfx1201", USUAL, SATURATING, [0x7f80_0000, 0x7f00_0000, 0], 0x7b7c),
    ("gfx1201", USUAL, "v_cvt_nearest_i32_f32 v4, v1", [MINUS | QUIET, 0, 0], MINUS),
    ("gfx1201", USUAL, "s_round_mode 1\nv_cvt_pk_u8_f32 v4, v1, 0, 0\ns_round_mode 0", [ONE + 1, 0, 0], 2),
    ("gfx1100", USUAL, "v_dot2_f32_f16 v4, v1, v2, v3 neg_hi:[0,0,1]", [0, 0, MINUS | TWO], TWO),
    ("gfx1100", USUAL, DOT, [0, 0, 1], 0),
    ("gfx1201", FLUSHING, DOT, [0, 0, 1], 1),
    ("gfx1100", USUAL, BFLOAT_DOT, [0x0040, 0x4080, 0], 0),
    ("gfx1201", USUAL, BFLOAT_DOT, [0x0040, 0x4080, 0], 2 * MIN_NORMAL),
    ("gfx1100", USUAL, BFLOAT_WMMA, [0x0040, 0x4080, 0], 0),
    // Measured for LLVM's fusing of products into `v_dot2`.
    ("gfx90a", USUAL, DOT, [0x8001, 0x0400, 0], 0),
    ("gfx950", USUAL, DOT, [0x8001, 0x0400, 0], 0xac80_0000),
    ("gfx950", FLUSHING, DOT, [0x8001, 0x0400, 0], 0xac80_0000),
    // The manuals.
    ("gfx90a", USUAL, BUFFER_LOAD, [7, 1 << 23, 0], 7),
    ("gfx950", USUAL, APPEND, [16, 9, 0], 9),
    ("gfx950", USUAL, SPARSE, [HALF_ONES, 0x7c00_3c00, 0x44], TWELVE),
    ("gfx90a", USUAL, "ds_write2_b32 v0, v1, v2\nds_read_b32 v4, v0", [1, 2, 0], 1),
    ("gfx1100", NOT_IEEE, SCALED, [TWO, ONE, 0], TWO),
    ("gfx1100", GRAPHICS, "v_cvt_pk_rtz_f16_f32_e64 v4, v1, v2 mul:2", [ONE, TWO, 0], 0x4000_3c00),
    ("gfx1100", USUAL, "v_dot2_f32_f16 v4, v1, v2, v3 clamp", [0, 0, TWO], TWO),
    ("gfx1100", USUAL, "v_dot2_f32_bf16 v4, v1, 1.0, v3", [0x3f80_3f80, 0, 0], TWO),
    ("gfx1100", USUAL, "v_mov_b32 v4, 0\nv_dot2_f16_f16 v4, v1, 1.0, v3", [0x3c00_3c00, 0, 0], 0x4000),
    ("gfx90a", USUAL, HALF_MFMA, [0x0001, 0x3c00, 0], 0),
    ("gfx950", FLUSHING, HALF_MFMA, [0x0001, 0x3c00, 0], 0x3380_0000),
    ("gfx90a", USUAL, BFLOAT_MFMA, [0x0080, 0x3f00, 0], 0),
    ("gfx950", FLUSHING, BFLOAT_MFMA, [0x0080, 0x3f00, 0], MIN_NORMAL / 2),
    ("gfx90a", USUAL, SINGLE_MFMA, [MIN_NORMAL / 2, TWO, 0], MIN_NORMAL),
    ("gfx90a", FLUSHING, SINGLE_MFMA, [MIN_NORMAL, 0x3f00_0000, 0], 0),
    ("gfx950", FLUSHING, SINGLE_MFMA, [MIN_NORMAL / 2, TWO, 0], 0),
    ("gfx950", FLUSHING, SINGLE_MFMA, [MIN_NORMAL, 0x3f00_0000, 0], MIN_NORMAL / 2),
    ("gfx90a", USUAL, MAX, [QUIET, ONE, 0], ONE),
    ("gfx90a", USUAL, MAX, [SIGNALLING, ONE, 0], QUIET),
    ("gfx90a", NOT_IEEE, MAX, [SIGNALLING, ONE, 0], ONE),
    ("gfx1201", USUAL, MAX, [SIGNALLING, ONE, 0], ONE),
    ("gfx90a", USUAL, "v_max_f32 v4, v1, v1", [SIGNALLING, 0, 0], QUIET | SIGNALLING),
    ("gfx90a", USUAL, "v_max3_f32 v4, v1, v2, v3", [SIGNALLING, TWO, ONE], ONE),
    ("gfx90a", USUAL, FMAXF, [SIGNALLING, ONE, 0], ONE),
    ("gfx90a", USUAL, FAR_FMAXF, [SIGNALLING, ONE, 0], ONE),
    ("gfx90a", USUAL, FAR_PRODUCT, [SIGNALLING, ONE, 0], ONE),
    ("gfx90a", USUAL, TIE, [7, 7, 0], 0),
    ("gfx950", USUAL, TIE, [7, 7, 0], 1),
    ("gfx1201", USUAL, TIE, [7, 7, 0], 1),
];

/// Reads each row's inputs from four words of its own, at `v5`, so that nothing folds, and puts its result in the last.
fn kernel(target: &str, rows: &[&Row]) -> Arc<CodeObject> {
    let mut code = "s_load_dwordx4 s[8:11], s[0:1], 0\nv_mov_b32 v0, 0\n".to_owned();
    (8..24).for_each(|register| writeln!(code, "v_mov_b32 v{register}, 0").unwrap());
    for (offset, (_, mode, body, ..)) in (0..).step_by(16).zip(rows) {
        for index in 1..4 {
            writeln!(code, "s_load_dword s{index}, s[8:9], {}", offset + 4 * (index - 1)).unwrap();
            writeln!(code, "v_mov_b32 v{index}, s{index}").unwrap();
        }
        writeln!(code, "v_mov_b32 v5, {offset}").unwrap();
        writeln!(code, "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 6), {mode}\n{body}").unwrap();
        writeln!(code, "global_store_dword v0, v4, s[8:9] offset:{}", offset + 12).unwrap();
    }
    Arc::new(CodeObject::parse(assembly_kernel(target, &(code + "s_endpgm"), &[])).unwrap())
}

#[test]
fn corner_cases_give_what_the_hardware_is_known_to() {
    let mut by_target: BTreeMap<&str, Vec<&Row>> = BTreeMap::new();
    for row in ROWS {
        by_target.entry(row.0).or_default().push(row);
    }
    let mut wrong = String::new();
    for (target, rows) in by_target {
        let object = kernel(target, &rows);
        let words: Vec<u32> = rows.iter().flat_map(|&&(.., [a, b, c], _)| [a, b, c, 0xdead]).collect();
        let lanes = object.target().native_wave_size().lanes();
        Kernel::in_forms(&executor(Engine::Compile, 1), &object, "main", FORMS, |kernel, form| {
            let results = kernel.map([1, lanes], &words, 0).unwrap();
            for (row, words) in rows.iter().zip(results.chunks(4)).filter(|(row, words)| row.4 != words[3]) {
                writeln!(wrong, "{form:?} gives {:#x} for {row:x?}", words[3]).unwrap();
            }
        });
    }
    assert!(wrong.is_empty(), "{wrong}");
}
