//! A vector instruction's sources and destination, with every modifier applied.

use coxa_ir::{Expr, Type};
use coxa_isa::Operation::{self, *};
use coxa_isa::{Extension, Feature, Operand, SdwaSelect, UnusedBits, Vector};

use super::dpp::LaneFetch;
use crate::number::NumberType;
use crate::wave::{Wave, is_per_lane};
use crate::{bits, mode};

/// The destination's bit in `op_sel` and in [`Wave::indexed_operands`].
const DESTINATION: u8 = 1 << 3;

pub(super) struct Alu<'a, 'b> {
    pub wave: &'a Wave<'b>,
    pub operation: Operation,
    pub result_type: NumberType,
    pub source_type: NumberType,
    pub vector: &'a Vector,
    lane_fetch: Option<LaneFetch<'b>>,
}

/// The first bit and the width.
fn span(field: SdwaSelect) -> (u32, u32) {
    match field {
        SdwaSelect::Byte(index) => (8 * u32::from(index), 8),
        SdwaSelect::Word(index) => (16 * u32::from(index), 16),
        SdwaSelect::Dword => (0, 32),
    }
}

impl<'a, 'b> Alu<'a, 'b> {
    pub fn new(wave: &'a Wave<'b>, operation: Operation, vector: &'a Vector) -> Self {
        Self {
            wave,
            operation,
            result_type: NumberType::or_dword(operation.result_type()),
            source_type: NumberType::or_dword(operation.source_type()),
            vector,
            lane_fetch: LaneFetch::of(wave, vector.extension),
        }
    }

    pub fn operand(&self, index: usize) -> Operand {
        self.vector.src[index].unwrap_or(Operand::Null)
    }

    pub fn destination(&self) -> Operand {
        self.vector.dst.unwrap_or(Operand::Null)
    }

    /// A source after register indexing and DPP alone.
    pub fn whole(&self, index: usize, number: NumberType) -> Expr<'b> {
        let wave = self.wave;
        let operand = self.operand(index);
        let value = match operand {
            _ if wave.indexed_operands.get() >> index & 1 == 0 || !is_per_lane(operand) => {
                wave.read(operand, number)
            }
            _ if number.ty == Type::I64 => wave.refuse(number.ty),
            _ => wave.read_relative(operand, wave.m0() & 0xff).resize(number.ty),
        };
        self.lane_fetch.filter(|_| index == 0).map_or(value, |lane_fetch| lane_fetch.fetch(value))
    }

    /// A source, or the part of it that SDWA or `op_sel` picks.
    pub fn bits(&self, index: usize, number: NumberType) -> Expr<'b> {
        // A constant for a narrow operand fills the low bits of its dword.
        let dword = || match self.operand(index) {
            Operand::Float(_) => self.whole(index, number).low(),
            _ => self.whole(index, NumberType::U32),
        };
        match self.vector.extension {
            Extension::Sdwa(sdwa) if index < 2 && sdwa.src[index] != SdwaSelect::Dword => {
                let (first, width) = span(sdwa.src[index]);
                let extract = if sdwa.sign_extend[index] { Expr::signed_field } else { Expr::field };
                extract(dword(), first, width).resize(number.ty)
            }
            _ if number.ty == Type::I16 && self.vector.op_sel >> index & 1 != 0 => {
                (dword() >> 16).resize(number.ty)
            }
            _ => self.whole(index, number),
        }
    }

    pub fn dword(&self, index: usize) -> Expr<'b> {
        self.bits(index, NumberType::U32)
    }

    /// Applies the `abs` and `neg` of source `index`.
    pub fn with_sign(&self, index: usize, value: Expr<'b>) -> Expr<'b> {
        let value = if self.vector.abs >> index & 1 != 0 { value.fabs() } else { value };
        if self.vector.neg >> index & 1 != 0 { value.fneg() } else { value }
    }

    /// A float source, even if it is denormal.
    pub fn exact_float(&self, index: usize, ty: Type) -> Expr<'b> {
        self.with_sign(index, self.bits(index, NumberType::float(ty)))
    }

    pub fn float(&self, index: usize, ty: Type) -> Expr<'b> {
        self.wave.flush_input(self.exact_float(index, ty))
    }

    /// A bfloat16 source, as a binary32.
    pub fn bfloat(&self, index: usize) -> Expr<'b> {
        self.with_sign(
            index,
            match self.operand(index) {
                Operand::Float(_) => self.dword(index) & 0xffff_0000u32,
                _ => self.bits(index, NumberType::unsigned(Type::I16)).low() << 16,
            },
        )
    }

    /// A source as the operation's last type, with all modifiers that apply to that type.
    pub fn source(&self, index: usize) -> Expr<'b> {
        let number = self.source_type;
        if number.is_float() { self.float(index, number.ty) } else { self.bits(index, number) }
    }

    pub fn a(&self) -> Expr<'b> {
        self.source(0)
    }

    pub fn b(&self) -> Expr<'b> {
        self.source(1)
    }

    pub fn c(&self) -> Expr<'b> {
        self.source(2)
    }

    /// A source of a move or a select, which takes `abs` and `neg` though it is not a float.
    pub fn signed_bits(&self, index: usize) -> Expr<'b> {
        self.with_sign(index, self.bits(index, self.source_type))
    }

    /// This lane's bit of the third source: a carry, or the condition of a select.
    pub fn mask_source(&self) -> Expr<'b> {
        self.wave.read_mask(self.operand(2))
    }

    pub fn float_accumulator(&self) -> Expr<'b> {
        self.wave.flush_input(self.accumulator(self.source_type.ty))
    }

    /// What the destination holds before the instruction.
    pub fn accumulator(&self, ty: Type) -> Expr<'b> {
        if ty == Type::I16 && self.vector.op_sel & DESTINATION != 0 {
            (self.wave.dword(self.destination(), 0) >> 16).resize(ty)
        } else {
            self.wave.read(self.destination(), NumberType::unsigned(ty))
        }
    }

    /// Whether a 16-bit result leaves the other half of its register alone, instead of clearing it.
    fn keeps_other_half(&self) -> bool {
        is_per_lane(self.destination())
            && (self.wave.has(Feature::Every16BitOpKeepsOtherHalf)
                || self.wave.has(Feature::OpSelKeepsOtherHalf) && gained_op_sel_on_gfx9(self.operation))
    }

    /// Writes a result of 16, 32 or 64 bits, to the part of the destination that SDWA or `op_sel` picks.
    pub fn write(&self, value: Expr<'b>) -> Option<()> {
        let old = || self.wave.dword(self.destination(), 0);
        self.write_whole(match self.vector.extension {
            Extension::Sdwa(sdwa) if sdwa.dst != SdwaSelect::Dword => {
                let (first, width) = span(sdwa.dst);
                match sdwa.unused {
                    UnusedBits::Pad => value.low().field(0, width) << first,
                    UnusedBits::SignExtend => value.low().signed_field(0, width) << first,
                    UnusedBits::Preserve => bits::insert(old(), value, first, width),
                }
            }
            Extension::Sdwa(_) => value.low(),
            _ if value.ty() != Type::I16 => value,
            _ if self.vector.op_sel & DESTINATION != 0 => bits::halves(old(), value),
            _ if self.keeps_other_half() => old() & 0xffff_0000u32 | value.low(),
            _ => value.low(),
        })
    }

    /// Writes one or two whole registers, in the lanes that DPP leaves enabled.
    pub fn write_whole(&self, value: Expr<'b>) -> Option<()> {
        let wave = self.wave;
        let destination = self.vector.dst?;
        let value = match self.lane_fetch {
            Some(lane_fetch) => {
                lane_fetch.is_enabled.select(value, wave.read(destination, NumberType::unsigned(value.ty())))
            }
            None => value,
        };
        if wave.indexed_operands.get() & DESTINATION == 0 {
            wave.write(destination, value);
        } else {
            (value.ty() == Type::I32).then(|| wave.write_relative(destination, wave.m0() & 0xff, value))?;
        }
        Some(())
    }

    /// Applies the output modifier. Most targets ignore it in IEEE mode, and if the result may be denormal.
    pub fn scaled(&self, value: Expr<'b>) -> Expr<'b> {
        let wave = self.wave;
        let ty = value.ty();
        let factor = match self.vector.output_modifier {
            0 => return value,
            code => [2.0, 4.0, 0.5][usize::from(code - 1)],
        };
        // As rocjitsu records from RDNA cards: a zero or a denormal becomes +0, but an underflow keeps its sign.
        let scaled = (wave.float_multiply(value, wave.builder.float(ty, factor)))
            .unless(value.exponent_field().equals(1) & u32::from(factor < 1.0), value.sign())
            .unless(value.exponent_field().equals(0), 0);
        let may_be_denormal =
            wave.keeps_denormal_results(ty) & u32::from(!never_gives_denormals(self.operation));
        let is_ignored =
            (wave.is_ieee() | may_be_denormal) & u32::from(!wave.has(Feature::OutputModifierInEveryMode));
        scaled.unless(is_ignored, value)
    }

    pub fn clamped(&self, value: Expr<'b>) -> Expr<'b> {
        if !self.vector.clamp {
            return value;
        }
        value.fmax(0.0).fmin(1.0).unless(value.is_nan() & !self.wave.clamps_nan(), value)
    }

    /// Applies the output modifier, the clamp and the denormal mode to a float result.
    pub fn finish_float(&self, value: Expr<'b>) -> Expr<'b> {
        self.wave.flush_output(self.clamped(self.scaled(value)))
    }

    /// The same for one of several results that share a register, which have no output modifier.
    pub fn finish_packed(&self, value: Expr<'b>) -> Expr<'b> {
        self.wave.flush_output(self.clamped(value))
    }

    /// For a result that has been rounded to nearest, which must be what the mode asks for.
    pub fn require_nearest_rounding(&self, ty: Type) {
        let wave = self.wave;
        wave.require(
            wave.rounding(ty).equals(mode::TO_NEAREST_EVEN),
            "is not supported in a directed rounding mode",
        );
        if ty == Type::I16 {
            wave.require(
                !wave.mode_bit(mode::HALF_OVERFLOW),
                "is not supported with binary16 overflow clamping",
            );
        }
    }

    /// Whether the condition holds in a lane that DPP leaves enabled.
    pub fn enabled(&self, condition: Expr<'b>) -> Expr<'b> {
        self.lane_fetch.map_or(condition, |lane_fetch| condition & lane_fetch.is_enabled)
    }

    /// Writes a compare's result or a carry.
    pub fn write_mask(&self, condition: Expr<'b>) {
        if let Some(destination) = self.vector.mask_dst.filter(|&operand| operand != Operand::Null) {
            self.wave.write_mask(destination, self.enabled(condition));
        }
    }
}

/// The 16-bit operations that [`Feature::OpSelKeepsOtherHalf`] is about.
#[rustfmt::skip]
fn gained_op_sel_on_gfx9(operation: Operation) -> bool {
    matches!(
        operation,
        v_add_nc_i16 | v_sub_nc_i16 | v_ashr_pk_i8_i32 | v_ashr_pk_u8_i32 | v_bitop3_b16 | v_mad_f16
        | v_mad_i16 | v_mad_u16 | v_madak_f16 | v_madmk_f16 | v_mac_f16 | v_fma_f16 | v_div_fixup_f16
        | v_max3_f16 | v_max3_i16 | v_max3_u16 | v_med3_f16 | v_med3_i16 | v_med3_u16 | v_min3_f16
        | v_min3_i16 | v_min3_u16
    )
}

/// The operations that flush a denormal result whatever MODE says.
#[rustfmt::skip]
fn never_gives_denormals(operation: Operation) -> bool {
    matches!(
        operation,
        v_cubeid_f32 | v_cubema_f32 | v_cubesc_f32 | v_cubetc_f32 | v_exp_f32 | v_exp_legacy_f32 | v_log_f32
        | v_log_legacy_f32 | v_mac_dx9_zero_f32 | v_mac_f32 | v_mad_dx9_zero_f32 | v_mad_f32 | v_mad_mix_f32
        | v_madak_f32 | v_madmk_f32 | v_rcp_f32 | v_rcp_iflag_f32 | v_rsq_f32 | v_sqrt_f32
    )
}
