//! Where a dot or matrix product flushes denormals to zero. That depends on the chip far more than on MODE.
//!
//! | Chips | 16-bit factors | Sums of them |
//! |---|---|---|
//! | gfx90a | zero | zero |
//! | gfx11, and `v_dot2` before it | zero if bfloat16 | zero |
//! | gfx12, and the other chips' MFMA | kept | kept |
//!
//! LLVM's developers measured `v_dot2` on gfx90a and gfx950, and those of AMD's emulator, rocjitsu, gfx1100 and
//! gfx1201. The rest is from the manuals.

use coxa_ir::Expr;
use coxa_isa::Feature;

use crate::element::ElementType;
use crate::mode::flush;
use crate::wave::Wave;

const MIN_NORMAL_F16: f64 = 1.0 / 16384.0;

/// Its methods take and give binary32, whatever the product's formats.
#[derive(Clone, Copy)]
pub(super) struct Flushing<'a, 'b> {
    wave: &'a Wave<'b>,
    factor: ElementType,
    flushes_sums: bool,
}

impl<'a, 'b> Flushing<'a, 'b> {
    pub fn of_matrix(wave: &'a Wave<'b>, factor: ElementType) -> Self {
        Self {
            wave,
            factor,
            flushes_sums: wave.has(Feature::MatrixFlushesSums)
                && matches!(factor, ElementType::F16 | ElementType::BF16),
        }
    }

    pub fn of_dot(wave: &'a Wave<'b>, factor: ElementType, has_bfloat_sum: bool) -> Self {
        Self { wave, factor, flushes_sums: wave.has(Feature::DotFlushesSums) || has_bfloat_sum }
    }

    pub fn factor(self, value: Expr<'b>) -> Expr<'b> {
        match self.factor {
            ElementType::F16 if self.wave.has(Feature::ProductsFlushF16Factors) => {
                value.unless(value.fabs().flt(MIN_NORMAL_F16), value.sign())
            }
            ElementType::BF16 if self.flushes_sums => flush(value),
            ElementType::Single => self.wave.flush_input(value),
            _ => value,
        }
    }

    /// As [`Self::factor`], for a dword of them that has not been widened.
    pub fn packed_factors(self, dword: Expr<'b>) -> Expr<'b> {
        const SIGNS: u32 = 0x8000_8000;
        let exponents: u32 = match self.factor {
            ElementType::F16 if self.wave.has(Feature::ProductsFlushF16Factors) => 0x7c00_7c00,
            ElementType::BF16 if self.flushes_sums => 0x7f80_7f80,
            _ => return dword,
        };
        // An exponent that is not zero carries into the place of its sign.
        let are_normal = ((dword & exponents) + exponents) & SIGNS;
        dword & ((are_normal - (are_normal >> 15)) | SIGNS)
    }

    /// A product of binary16 numbers is so large that a denormal beside it is lost anyway.
    pub fn addend(self, value: Expr<'b>) -> Expr<'b> {
        match self.factor {
            ElementType::BF16 if self.flushes_sums => flush(value),
            ElementType::Single if self.wave.has(Feature::MatrixSumsFollowDenormalMode) => {
                self.wave.flush_input(value)
            }
            _ => value,
        }
    }

    /// A sum that is flushed loses its sign.
    pub fn sum(self, value: Expr<'b>) -> Expr<'b> {
        match self.factor {
            _ if self.flushes_sums => value.unless(value.fabs().flt(f64::from(f32::MIN_POSITIVE)), 0),
            ElementType::Single if self.wave.has(Feature::MatrixSumsFollowDenormalMode) => {
                self.wave.flush_output(value)
            }
            _ => value,
        }
    }
}
