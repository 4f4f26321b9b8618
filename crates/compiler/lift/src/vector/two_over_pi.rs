//! `v_trig_preop_f64`, which gives the bits of 2/π that reduce a large angle.

use coxa_ir::{Expr, Math, Type, Unary};

/// The first 1,200 bits after the point.
const FRACTION: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];

/// Above this exponent, each step makes one more leading bit of 2/π irrelevant: it adds only whole turns.
const FIRST_SKIPPING_EXPONENT: u32 = 1077;
/// From this exponent on, the result is scaled by 2^128 so that it is not denormal.
const FIRST_SCALED_EXPONENT: u32 = 1968;

/// Segment number `index` of 53 bits, counted from the first bit that affects the angle's fraction of a turn.
pub(super) fn segment<'b>(angle: Expr<'b>, index: Expr<'b>) -> Expr<'b> {
    let builder = angle.builder;
    let exponent = angle.exponent_field();
    let skipped =
        (index & 31) * 53 + (exponent.max_unsigned(FIRST_SKIPPING_EXPONENT) - FIRST_SKIPPING_EXPONENT);
    let word = |at: Expr<'b>| {
        (0u32..)
            .zip(FRACTION)
            .fold(builder.u64(0), |word, (position, bits)| word.unless(at.equals(position), bits))
    };
    let bits = (word(skipped >> 6) << skipped | word((skipped >> 6) + 1) >> 1 >> !skipped) >> 11;
    let [high, low] = [bits.high(), bits.low()].map(|half| half.convert(Unary::UnsignedToFloat, Type::I64));

    let scale = exponent.lt_unsigned(FIRST_SCALED_EXPONENT).select(builder.u32(0), 128) - 53 - skipped;
    high.fma(4_294_967_296.0, low).math(Math::Ldexp, &[scale])
}
