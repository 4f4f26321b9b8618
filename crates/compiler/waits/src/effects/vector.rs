//! The registers, halves and lanes that vector ALU instructions use.

use coxa_isa::Operation::{self, *};
use coxa_isa::{DataType, Extension, Feature, Operand, SdwaSelect, Vector, Widths};

use super::{Access, Effects, Lanes};
use crate::registers::{Halves, Span};

/// The destination's bit in `op_sel`.
const DESTINATION: u8 = 1 << 3;

impl Effects {
    pub(super) fn vector(&mut self, operation: Operation, vector: &Vector, widths: Widths) {
        let is_relative = matches!(operation, v_movrelsd_b32 | v_movrelsd_2_b32 | v_swaprel_b32);
        let is_indexing = self.is_indexing;
        let known = |span: Option<Span>, is_relative: bool| {
            span.filter(|span| span.is_scalar() || !(is_indexing || is_relative))
        };
        let lanes = self.lanes(operation, vector);
        for (index, (source, width)) in vector.src.into_iter().zip(widths.src).enumerate() {
            let span = known(self.source(source, width), is_relative || operation == v_movrels_b32);
            let Some(span) = span else { continue };
            let lanes = match operation {
                v_readlane_b32 | v_writelane_b32 if span.is_scalar() => Lanes::All,
                _ if span.is_scalar() => Lanes::Active,
                _ => lanes,
            };
            let [low, high] = [vector.op_sel, vector.op_sel_hi].map(|bits| bits >> index & 1);
            match operation {
                v_pk_add_f32 | v_pk_mul_f32 | v_pk_fma_f32
                    if span.is_scalar() && self.target.has(Feature::PackedF32ScalarSplat) =>
                {
                    self.read(Some(span.nth(0)), lanes)
                }
                v_pk_mov_b32 => self.read(Some(span.nth(low)), lanes),
                v_pk_add_f32 | v_pk_mul_f32 | v_pk_fma_f32 if low == high => {
                    self.read(Some(span.nth(low)), lanes)
                }
                _ => self.read(Some(span.only(source_halves(operation, vector, index))), lanes),
            }
        }
        if let Extension::ScaledMatrix { scales, .. } = vector.extension {
            scales.into_iter().for_each(|scale| self.read(Span::of(Some(scale), 1), lanes));
        }
        if matches!(operation, v_div_fmas_f32 | v_div_fmas_f64) {
            self.read(self.vcc(), Lanes::Active);
        }
        let destination = known(Span::of(vector.dst, widths.dst), is_relative || operation == v_movreld_b32);
        if let Some(span) = destination {
            let lanes = if span.is_scalar() { Lanes::All } else { lanes };
            let access = if reads_destination(operation) { Access::Read } else { Access::WRITE };
            self.touch(Some(span.only(result_halves(operation, vector))), lanes, access, true);
        }
        self.write(Span::of(vector.mask_dst, widths.mask_dst), Lanes::All);
        self.changes_exec |= operation.name().starts_with("v_cmpx");
    }

    /// The lanes in which it uses vector registers.
    fn lanes(&self, operation: Operation, vector: &Vector) -> Lanes {
        match (operation, vector.src[1]) {
            (v_readlane_b32 | v_writelane_b32, Some(Operand::Integer(lane))) => {
                Lanes::One(lane as u8 % self.decoder.wave_size().lanes() as u8)
            }
            (v_readlane_b32 | v_writelane_b32, _) => Lanes::Unknown,
            (v_readfirstlane_b32, _) => Lanes::FirstActive,
            _ if matches!(vector.extension, Extension::Dpp(_) | Extension::Dpp8 { .. }) => Lanes::SomeActive,
            _ if operation.name().starts_with("v_permlane") => Lanes::SomeActive,
            _ => Lanes::Active,
        }
    }
}

fn reads_destination(operation: Operation) -> bool {
    const PREFIXES: [&str; 9] = [
        "v_fmac",
        "v_mac",
        "v_pk_fmac",
        "v_dot2acc",
        "v_dot4acc",
        "v_dot8acc",
        "v_smfmac",
        "v_swmmac",
        "v_swap",
    ];
    PREFIXES.iter().any(|prefix| operation.name().starts_with(prefix))
}

fn selected(select: SdwaSelect) -> Option<Halves> {
    match select {
        SdwaSelect::Byte(index) => Some(Halves::one(index >= 2)),
        SdwaSelect::Word(index) => Some(Halves::one(index == 1)),
        SdwaSelect::Dword => None,
    }
}

fn source_halves(operation: Operation, vector: &Vector, index: usize) -> Halves {
    if let Extension::Sdwa(sdwa) = vector.extension
        && let Some(halves) = sdwa.src.get(index).copied().and_then(selected)
    {
        return halves;
    }
    let [low, high] = [vector.op_sel, vector.op_sel_hi].map(|bits| bits >> index & 1 != 0);
    match operation {
        v_fma_mix_f32 | v_fma_mixlo_f16 | v_fma_mixhi_f16 | v_mad_mix_f32 | v_mad_mixlo_f16
        | v_mad_mixhi_f16 | v_fma_mix_f32_bf16 | v_fma_mixlo_bf16 | v_fma_mixhi_bf16 => {
            if high {
                Halves::one(low)
            } else {
                Halves::BOTH
            }
        }
        v_cvt_f32_ubyte0 | v_cvt_f32_ubyte1 => Halves::LOW,
        v_cvt_f32_ubyte2 | v_cvt_f32_ubyte3 => Halves::HIGH,
        _ if operation.source_type().is_none_or(|ty| ty.bits() > 16) => Halves::BOTH,
        _ if operation == v_pk_fmac_f16 || is_product(operation) => Halves::BOTH,
        _ if operation.name().starts_with("v_pk_") => Halves::one(low).with(Halves::one(high)),
        // Each conversion has its own way to pick a byte.
        _ if vector.op_sel != 0 && operation.source_type().map(DataType::bits) != Some(16) => Halves::NONE,
        _ => Halves::one(low),
    }
}

fn result_halves(operation: Operation, vector: &Vector) -> Halves {
    if let Extension::Sdwa(sdwa) = vector.extension
        && let Some(halves) = selected(sdwa.dst)
    {
        return halves;
    }
    match operation {
        v_fma_mixhi_f16 | v_fma_mixhi_bf16 | v_mad_mixhi_f16 => Halves::HIGH,
        _ if operation.result_type().is_none_or(|ty| ty.bits() > 16) => Halves::BOTH,
        _ if operation.name().starts_with("v_pk_") => Halves::BOTH,
        _ => Halves::one(vector.op_sel & DESTINATION != 0),
    }
}

/// Whether it is a dot or matrix product, whose sources are full of narrow elements.
fn is_product(operation: Operation) -> bool {
    operation.matrix_shape().is_some() || operation.name().starts_with("v_dot")
}
