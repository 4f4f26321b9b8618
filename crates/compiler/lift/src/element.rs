//! The types that are packed several to a register: small integers, and floats narrower than binary32.

use coxa_ir::{Expr, Type, Unary};
use coxa_isa::{DataType, Feature, Target};

/// A binary32 has this many fraction bits, and this bias.
const FRACTION: u32 = 23;
const BIAS: u32 = 127;
const INFINITY: u32 = 0x7f80_0000;

/// The scale of a microscaled format is an 8-bit exponent with this bias, whose highest value is a NaN.
pub(crate) const SCALE_BIAS: u32 = 127;
pub(crate) const SCALE_NAN: u32 = 255;

/// How a format encodes infinities and NaNs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Specials {
    Ieee,
    /// All ones is NaN, and there is no infinity.
    NanAtTop,
    /// What would be minus zero is NaN, and there is no infinity.
    NanAtMinusZero,
    None,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SmallFloat {
    exponent: u32,
    fraction: u32,
    bias: u32,
    specials: Specials,
    is_signed: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Rounding<'b> {
    NearestEven,
    TowardZero,
    /// Adds the high bits of this dword below the last place, then rounds toward zero.
    Stochastic(Expr<'b>),
}

impl SmallFloat {
    pub const F16: Self = Self::new(5, 10, Specials::Ieee);
    pub const BF16: Self = Self::new(8, 7, Specials::Ieee);
    /// The formats of scales that are not powers of two.
    pub const E5M3: Self = Self { is_signed: false, ..Self::new(5, 3, Specials::NanAtTop) };
    pub const E4M3: Self = Self { is_signed: false, ..Self::new(4, 3, Specials::NanAtTop) };

    const fn new(exponent: u32, fraction: u32, specials: Specials) -> Self {
        let bias = (1 << (exponent - 1)) - !matches!(specials, Specials::NanAtMinusZero) as u32;
        Self { exponent, fraction, bias, specials, is_signed: true }
    }

    pub fn bits(self) -> u32 {
        u32::from(self.is_signed) + self.exponent + self.fraction
    }

    fn sign_bit(self) -> u32 {
        1 << (self.exponent + self.fraction)
    }

    fn largest_finite(self) -> u32 {
        let reserved = match self.specials {
            Specials::Ieee => 1 << self.fraction,
            Specials::NanAtTop => 1,
            Specials::NanAtMinusZero | Specials::None => 0,
        };
        self.sign_bit() - 1 - reserved
    }

    fn min_denormal(self) -> f64 {
        2f64.powi(1 - (self.bias + self.fraction) as i32)
    }

    /// Converts the code in the low bits of a dword to a binary32.
    pub fn widen(self, code: Expr<'_>) -> Expr<'_> {
        match self {
            Self::F16 => return code.resize(Type::I16).to_float(Type::I32),
            Self::BF16 => return code << 16,
            _ => {}
        }
        let (magnitude, sign) = (code & (self.sign_bit() - 1), code & self.sign_bit());
        let normal = (magnitude << (FRACTION - self.fraction)) + ((BIAS - self.bias) << FRACTION);
        let denormal = magnitude.unary(Unary::SignedToFloat).fmul(self.min_denormal());
        let value = normal.unless(magnitude.lt_unsigned(1u32 << self.fraction), denormal);
        let is_special = magnitude.gt_unsigned(self.largest_finite());
        let value = match self.specials {
            Specials::Ieee => value.unless(is_special, value | INFINITY),
            Specials::NanAtTop => value.unless(is_special, f64::NAN),
            Specials::NanAtMinusZero => value.unless((magnitude | sign).equals(self.sign_bit()), f64::NAN),
            Specials::None => value,
        };
        if self.is_signed { value | sign << (32 - self.bits()) } else { value }
    }

    /// Rounds a binary32. Where `saturates` holds, what is too large becomes the largest finite value.
    pub fn narrow<'b>(self, value: Expr<'b>, rounding: Rounding<'b>, saturates: Expr<'b>) -> Expr<'b> {
        if self == Self::F16 && matches!(rounding, Rounding::NearestEven) && saturates.is_zero() {
            return value.to_float(Type::I16).low();
        }
        let magnitude = value.fabs();
        let largest = self.largest_finite();
        let code = self.round_magnitude(magnitude, rounding);
        let keeps_infinity = self.specials == Specials::Ieee && self.bits() == 16;
        let saturates = saturates
            | u32::from(matches!(rounding, Rounding::TowardZero) || self.specials == Specials::None);
        let saturates = if keeps_infinity { saturates & !value.is_infinite() } else { saturates };
        let code = code.min_unsigned(saturates.select(value.builder.u32(largest), largest + 1));
        let sign = if self.is_signed { value.sign() >> (32 - self.bits()) } else { value.builder.u32(0) };
        match self.specials {
            Specials::Ieee | Specials::NanAtTop => code.unless(value.is_nan(), self.sign_bit() - 1) | sign,
            Specials::NanAtMinusZero => {
                (code | sign).unless(code.equals(0), 0).unless(value.is_nan(), self.sign_bit())
            }
            Specials::None => code | sign,
        }
    }

    /// Rounds a magnitude to this format's precision and encodes it, with no check for overflow.
    fn round_magnitude<'b>(self, magnitude: Expr<'b>, rounding: Rounding<'b>) -> Expr<'b> {
        let dropped = FRACTION - self.fraction;
        let round = |fixed: Expr<'b>| match rounding {
            Rounding::NearestEven => {
                (fixed + ((1u32 << (dropped - 1)) - 1) + fixed.field(dropped, 1)) >> dropped
            }
            Rounding::TowardZero => fixed >> dropped,
            Rounding::Stochastic(random) => (fixed + (random >> (32 - dropped))) >> dropped,
        };
        if self.bias == BIAS {
            return round(magnitude);
        }
        let in_ulps = magnitude.fmul(1.0 / self.min_denormal());
        let denormal = match rounding {
            Rounding::NearestEven => in_ulps.unary(Unary::RoundEven).unary(Unary::FloatToSigned),
            _ => round(in_ulps.fmul(f64::from(1 << dropped)).unary(Unary::FloatToSigned)),
        };
        let rebias = (BIAS - self.bias) << FRACTION;
        round(magnitude - rebias).unless(magnitude.lt_unsigned(rebias + (1 << FRACTION)), denormal)
    }
}

/// The type of the elements that a dot product, a matrix product or a packed conversion works on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ElementType {
    Integer {
        bits: u32,
        is_signed: bool,
    },
    Small(SmallFloat),
    Single,
    /// A binary32 of which only ten fraction bits count.
    ReducedSingle,
    Double,
}

impl ElementType {
    pub const F16: Self = Self::Small(SmallFloat::F16);
    pub const BF16: Self = Self::Small(SmallFloat::BF16);

    /// `neg` is the source's modifier, which makes `iu8` and `iu4` signed. `None` for a type that is no element.
    pub fn new(data_type: DataType, target: Target, neg: bool) -> Option<Self> {
        let small = |exponent, fraction, specials| Self::Small(SmallFloat::new(exponent, fraction, specials));
        let or_fnuz =
            |specials| if target.has(Feature::Fp8Fnuz) { Specials::NanAtMinusZero } else { specials };
        Some(match data_type {
            DataType::Unsigned(bits) => Self::Integer { bits, is_signed: false },
            DataType::Signed(bits) => Self::Integer { bits, is_signed: true },
            DataType::EitherSign(bits) => Self::Integer { bits, is_signed: neg },
            DataType::Float(16) => Self::F16,
            DataType::Float(32) => Self::Single,
            DataType::Float(64) => Self::Double,
            DataType::Xf32 => Self::ReducedSingle,
            DataType::Bf16 => Self::BF16,
            DataType::Fp8 => small(4, 3, or_fnuz(Specials::NanAtTop)),
            DataType::Bf8 => small(5, 2, or_fnuz(Specials::Ieee)),
            DataType::Fp6 => small(2, 3, Specials::None),
            DataType::Bf6 => small(3, 2, Specials::None),
            DataType::Fp4 => small(2, 1, Specials::None),
            DataType::Bits(_) | DataType::Float(_) | DataType::F8f6f4 => return None,
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Integer { bits, .. } => bits,
            Self::Small(format) => format.bits(),
            Self::Single | Self::ReducedSingle => 32,
            Self::Double => 64,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Integer { .. })
    }

    /// One of the elements that lie end to end in some dwords, as an `I32`, a binary32 or a binary64.
    pub fn get<'b>(self, dword: impl Fn(u32) -> Expr<'b>, index: u32) -> Expr<'b> {
        let code = || packed_field(&dword, index, self.bits());
        match self {
            Self::Integer { bits, is_signed: true } => {
                dword(index * bits / 32).signed_field(index * bits % 32, bits)
            }
            Self::Integer { .. } | Self::Single => code(),
            Self::Small(format) => format.widen(code()),
            Self::ReducedSingle => code() & !0x1fff,
            Self::Double => dword(2 * index).pack(dword(2 * index + 1)),
        }
    }
}

/// One of the fields of up to 32 bits that lie end to end in some dwords.
pub(crate) fn packed_field<'b>(dword: impl Fn(u32) -> Expr<'b>, index: u32, width: u32) -> Expr<'b> {
    let at = index * width / 32;
    let first = index * width % 32;
    if first + width <= 32 {
        dword(at).field(first, width)
    } else {
        (dword(at) >> first | dword(at + 1) << (32 - first)).field(0, width)
    }
}

/// The dwords that hold these fields end to end. No field has bits set above its width.
pub(crate) fn pack_fields<'b>(fields: impl IntoIterator<Item = Expr<'b>>, width: u32) -> Vec<Expr<'b>> {
    let mut dwords: Vec<Expr<'b>> = Vec::new();
    for (index, field) in (0..).zip(fields) {
        let first = index * width % 32;
        match dwords.last_mut() {
            Some(last) if first != 0 => *last = *last | field << first,
            _ => dwords.push(field),
        }
        if first + width > 32 {
            dwords.push(field >> (32 - first));
        }
    }
    dwords
}
