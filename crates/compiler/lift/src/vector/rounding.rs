//! Float arithmetic in the wave's rounding mode.
//!
//! The IR rounds only to nearest. In a directed mode, the result moves by one unit in the last place if its
//! rounding error points in that direction.

use coxa_ir::{Expr, Math, Type};

use crate::mode::{self, DOWNWARD, UPWARD};
use crate::wave::Wave;

impl<'b> Wave<'b> {
    /// Corrects a result that was rounded to nearest. `error` gives a float with the sign of the exact result minus
    /// `nearest`, or zero or NaN if `nearest` is exact.
    pub fn round(&self, nearest: Expr<'b>, error: impl FnOnce() -> Expr<'b>) -> Expr<'b> {
        let rounding = self.rounding(nearest.ty());
        let saturates = self.mode_bit(mode::HALF_OVERFLOW) & u32::from(nearest.ty() == Type::I16);
        if rounding.is_zero() && saturates.is_zero() {
            return nearest;
        }
        let error = error();
        let is_negative = nearest.lt_signed(0);
        let outward = error.unless(is_negative, error.fneg());
        let grows = rounding.equals(is_negative.select(self.builder.u32(DOWNWARD), UPWARD));
        let shrinks = rounding.differs(0) & !grows;
        let result = nearest
            .unless(grows & outward.fgt(0.0), nearest + 1)
            .unless(shrinks & outward.flt(0.0), nearest - 1);
        result.unless(saturates & result.is_infinite() & error.fabs().fgt(0.0), result - 1)
    }

    fn round_fma(&self, nearest: Expr<'b>, [a, b, c]: [Expr<'b>; 3]) -> Expr<'b> {
        let rounding = self.rounding(nearest.ty());
        let error = || fma_error([a, b, c, nearest].map(|term| term.to_float(nearest.ty().max(Type::I32))));
        let result = self.round(nearest, error);
        if rounding.is_zero() {
            return result;
        }
        // Terms that cancel exactly give minus zero when rounding down.
        let cancels = rounding.equals(DOWNWARD) & nearest.feq(0.0) & !error().fabs().fgt(0.0);
        result.unless(cancels, (a ^ b | c).sign())
    }

    fn rounds_as_usual(&self, ty: Type) -> bool {
        self.rounding(ty).is_zero() && self.mode_bit(mode::HALF_OVERFLOW).is_zero()
    }

    pub fn float_add(&self, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
        self.round_fma(a.fadd(b), [a, self.builder.float(a.ty(), 1.0), b])
    }

    pub fn float_subtract(&self, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
        if self.rounds_as_usual(a.ty()) { a.fsub(b) } else { self.float_add(a, b.fneg()) }
    }

    pub fn float_multiply(&self, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
        if self.rounds_as_usual(a.ty()) {
            a.fmul(b)
        } else {
            self.round_fma(a.fmul(b), [a, b, (a ^ b).sign()])
        }
    }

    pub fn float_fma(&self, a: Expr<'b>, b: Expr<'b>, c: Expr<'b>) -> Expr<'b> {
        self.round_fma(a.fma(b, c), [a, b, c])
    }

    /// Converts a float to a narrower one.
    pub fn float_narrow(&self, wide: Expr<'b>, ty: Type) -> Expr<'b> {
        let nearest = wide.to_float(ty);
        self.round(nearest, || wide.fsub(nearest.to_float(wide.ty())))
    }
}

/// A sum and its rounding error.
fn two_sum<'b>(a: Expr<'b>, b: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    let sum = a.fadd(b);
    let from_b = sum.fsub(a);
    (sum, a.fsub(sum.fsub(from_b)).fadd(b.fsub(from_b)))
}

/// A float with the sign of `a * b + c - result`.
fn fma_error([a, b, c, result]: [Expr<'_>; 4]) -> Expr<'_> {
    let [a_exponent, b_exponent, c_exponent] = [a, b, c].map(|float| float.math(Math::FrexpExponent, &[]));
    let [a, b, c_mantissa] = [a, b, c].map(|float| float.math(Math::FrexpMantissa, &[]));
    // With the larger term scaled to near 1, nothing overflows. A far smaller term counts only by its sign,
    // so it is kept from underflowing.
    let product_exponent = a_exponent + b_exponent;
    let min_exponent = -2 * a.fraction_bits() as i32 - 8;
    let max_exponent = product_exponent
        .max_signed(c_exponent)
        .unless(c.feq(0.0), product_exponent)
        .unless(a.fmul(b).feq(0.0), c_exponent);
    let a = a.math(Math::Ldexp, &[(product_exponent - max_exponent).clamp_signed(min_exponent, 0)]);
    let c = c_mantissa.math(Math::Ldexp, &[(c_exponent - max_exponent).clamp_signed(min_exponent, 0)]);
    // Boldo and Muller's exact error of a fused multiply-add.
    let nearest = a.fma(b, c);
    let product = a.fmul(b);
    let (partial, first_loss) = two_sum(c, a.fma(b, product.fneg()));
    let (total, second_loss) = two_sum(product, partial);
    let loss = total.fsub(nearest).fadd(second_loss).fadd(first_loss);
    nearest.fsub(result.math(Math::Ldexp, &[-max_exponent])).fadd(loss)
}
