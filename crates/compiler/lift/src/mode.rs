//! The MODE register, and what it does to floats.

use coxa_ir::{Expr, Math, Type, register};
use coxa_isa::{Feature, VgprMsbs};

use crate::registers::Register;
use crate::wave::Wave;

// Where the fields of MODE start.
/// Two bits for binary32, then two for the other widths.
pub(crate) const ROUNDING: u32 = 0;
/// Whether inputs and whether outputs keep denormals: for binary32, then for the other widths.
pub(crate) const DENORMALS: u32 = 4;
pub(crate) const DX10_CLAMP: u32 = 8;
pub(crate) const IEEE: u32 = 9;
pub(crate) const HALF_OVERFLOW: u32 = 23;
/// The mode that compilers ask for from gfx9 on.
pub(crate) const USUAL: u32 = 0xf << DENORMALS | 1 << DX10_CLAMP | 1 << IEEE;

// The values of a rounding field.
pub(crate) const TO_NEAREST_EVEN: u32 = 0;
pub(crate) const UPWARD: u32 = 1;
pub(crate) const DOWNWARD: u32 = 2;
pub(crate) const TOWARD_ZERO: u32 = 3;

/// Zero of the same sign in place of a denormal.
pub(crate) fn flush(value: Expr<'_>) -> Expr<'_> {
    if value.ty() == Type::I16 {
        const EXPONENT_BITS: u32 = 0x7c00;
        value.unless(!value.has(EXPONENT_BITS), value.sign())
    } else {
        value.math(Math::FlushDenormal, &[])
    }
}

/// Where a width's two bits are within the rounding field and within the denormal field.
fn pair(ty: Type) -> u32 {
    if ty == Type::I32 { 0 } else { 2 }
}

impl<'b> Wave<'b> {
    pub fn mode_bit(&self, bit: u32) -> Expr<'b> {
        if (self.facts.changing_mode_bits & !self.msb_bits()) >> bit & 1 != 0 {
            self.get(Register::ModeBit(bit as u8))
        } else {
            self.builder.bool(self.constant_mode.get() >> bit & 1 != 0)
        }
    }

    pub fn mode_field(&self, first: u32, width: u32) -> Expr<'b> {
        let with_bit = |field: Expr<'b>, bit: u32| field | self.mode_bit(first + bit).low() << bit;
        (0..width).fold(self.builder.u32(0), with_bit)
    }

    pub fn set_mode_field(&self, first: u32, width: u32, value: Expr<'b>) {
        if self.file.is_some() {
            let field = u32::MAX >> (32 - width) << first;
            let mode = value << first & field | self.constant_mode.get() & !field;
            return self.set(Register::Fragment(register::MODE), mode);
        }
        for bit in 0..width {
            self.set(Register::ModeBit((first + bit) as u8), value.has(1u32 << bit));
        }
    }

    /// The bits of MODE that hold the MSBs, which are always constants.
    fn msb_bits(&self) -> u32 {
        if self.has(Feature::VgprMsbs) { VgprMsbs::MODE_BITS } else { 0 }
    }

    pub fn msbs(&self) -> VgprMsbs {
        VgprMsbs::from_mode(self.constant_mode.get() & self.msb_bits())
    }

    pub fn set_msbs(&self, msbs: VgprMsbs) {
        self.constant_mode.update(|mode| msbs.in_mode(mode));
        if self.file.is_some() {
            self.set(Register::Fragment(register::MODE), self.builder.u32(self.constant_mode.get()));
        }
    }

    /// As [`Self::set_mode_field`], for `s_setreg_b32`.
    pub fn write_mode_register(&self, first: u32, width: u32, value: Expr<'b>) {
        let msb_bits = u32::MAX >> (32 - width) << first & self.msb_bits();
        let keeps_msbs = !(value << first ^ self.constant_mode.get()).has(msb_bits);
        self.require(keeps_msbs, "is not supported where it changes what `s_set_vgpr_msb` has set");
        self.set_mode_field(first, width, value);
    }

    pub fn is_ieee(&self) -> Expr<'b> {
        self.mode_bit(IEEE) & u32::from(self.has(Feature::IeeeMode))
    }

    /// Whether the clamp makes a NaN zero.
    pub fn clamps_nan(&self) -> Expr<'b> {
        self.mode_bit(DX10_CLAMP) | u32::from(!self.has(Feature::Dx10ClampMode))
    }

    /// The rounding field for floats of this width.
    pub fn rounding(&self, ty: Type) -> Expr<'b> {
        self.mode_field(ROUNDING + pair(ty), 2)
    }

    pub fn keeps_denormal_results(&self, ty: Type) -> Expr<'b> {
        self.mode_bit(DENORMALS + pair(ty) + 1)
    }

    pub fn flush_input(&self, value: Expr<'b>) -> Expr<'b> {
        flush_unless(self.mode_bit(DENORMALS + pair(value.ty())), value)
    }

    pub fn flush_output(&self, value: Expr<'b>) -> Expr<'b> {
        flush_unless(self.keeps_denormal_results(value.ty()), value)
    }
}

fn flush_unless<'b>(keeps: Expr<'b>, value: Expr<'b>) -> Expr<'b> {
    if keeps.is_all_ones() { value } else { keeps.select(value, flush(value)) }
}
