//! The formats that operations name. Every float is worked on as a binary64.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Unsigned,
    Signed,
    Float { fraction: u32, bias: i32, specials: Specials },
}

/// What the highest codes of a float format mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    Ieee,
    OneNan,
    /// They are numbers, and NaN takes the place of minus zero.
    Fnuz,
    Finite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    pub class: Class,
    pub bits: u32,
}

impl Number {
    pub const F32: Self = Self::float(32);

    pub const fn unsigned(bits: u32) -> Self {
        Self { class: Class::Unsigned, bits }
    }

    pub const fn float(bits: u32) -> Self {
        let (fraction, bias) = match bits {
            16 => (10, 15),
            32 => (23, 127),
            _ => (52, 1023),
        };
        Self { class: Class::Float { fraction, bias, specials: Specials::Ieee }, bits }
    }

    pub fn parse(name: &str, is_fnuz: bool) -> Option<Self> {
        let small = |bits, fraction, bias, specials| {
            Some(Self { class: Class::Float { fraction, bias, specials }, bits })
        };
        match name {
            "bf16" => small(16, 7, 127, Specials::Ieee),
            "fp8" if is_fnuz => small(8, 3, 8, Specials::Fnuz),
            "bf8" if is_fnuz => small(8, 2, 16, Specials::Fnuz),
            "fp8" => small(8, 3, 7, Specials::OneNan),
            "bf8" => small(8, 2, 15, Specials::Ieee),
            "fp6" => small(6, 3, 1, Specials::Finite),
            "bf6" => small(6, 2, 3, Specials::Finite),
            "fp4" => small(4, 1, 1, Specials::Finite),
            _ => match (name.get(..1)?, name[1..].parse().ok()?) {
                ("f", bits) => Some(Self::float(bits)),
                ("i", bits) => Some(Self { class: Class::Signed, bits }),
                ("u" | "b", bits) => Some(Self::unsigned(bits)),
                _ => None,
            },
        }
    }

    /// The words of a name that are not formats, and those that are.
    pub fn split(name: &str, is_fnuz: bool) -> (String, Vec<Self>) {
        let words = || name.split('_').map(|word| (word, Self::parse(word, is_fnuz)));
        let stem: Vec<_> = words().filter(|(_, number)| number.is_none()).map(|(word, _)| word).collect();
        (stem.join("_"), words().filter_map(|(_, number)| number).collect())
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float { .. })
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits - 1)
    }

    pub fn integer(self, code: u64) -> i128 {
        let is_negative = self.class == Class::Signed && code & self.sign_bit() != 0;
        i128::from(code & self.mask()) - (i128::from(is_negative) << self.bits)
    }

    pub fn saturate(self, value: i128) -> u64 {
        let least = if self.class == Class::Signed { -i128::from(self.sign_bit()) } else { 0 };
        value.clamp(least, least + i128::from(self.mask())) as u64 & self.mask()
    }

    pub fn decode(self, code: u64) -> f64 {
        let Class::Float { fraction, bias, specials } = self.class else { return self.integer(code) as f64 };
        if self.bits == 64 {
            return f64::from_bits(code);
        }
        let all_ones = self.sign_bit() - 1;
        let is_negative = code & self.sign_bit() != 0;
        let exponent = (code & all_ones) >> fraction;
        let digits = code & ((1 << fraction) - 1);
        let magnitude = match specials {
            Specials::Ieee if exponent == all_ones >> fraction => {
                [f64::NAN, f64::INFINITY][usize::from(digits == 0)]
            }
            Specials::OneNan if code & all_ones == all_ones => f64::NAN,
            Specials::Fnuz if code & self.mask() == self.sign_bit() => f64::NAN,
            _ => {
                (digits + (exponent.min(1) << fraction)) as f64
                    * 2f64.powi(exponent.max(1) as i32 - bias - fraction as i32)
            }
        };
        if is_negative { -magnitude } else { magnitude }
    }

    /// A float rounds to nearest even. An integer rounds toward zero and saturates.
    pub fn encode(self, value: f64) -> u64 {
        self.encode_with(value, f64::round_ties_even)
    }

    /// `round` takes a magnitude in ULPs.
    pub fn encode_with(self, value: f64, round: impl Fn(f64) -> f64) -> u64 {
        let Class::Float { fraction, bias, specials } = self.class else {
            return self.saturate(value as i128);
        };
        if self.bits == 64 {
            return value.to_bits();
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(1 - bias).min(200);
        let places = round(value.abs().min(1e60) / 2f64.powi(exponent - fraction as i32)) as u64;
        let code = (((exponent + bias - 1) as u64) << fraction) + places;
        let all_ones = self.sign_bit() - 1;
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        match specials {
            Specials::Fnuz if value.is_nan() || code > all_ones => self.sign_bit(),
            Specials::Fnuz if code == 0 => 0,
            Specials::Ieee if !value.is_nan() => sign | code.min(all_ones >> fraction << fraction),
            _ => sign | code.min(all_ones),
        }
    }

    pub fn round(self, value: f64) -> f64 {
        self.decode(self.encode(value))
    }

    /// Zero in place of a denormal.
    pub fn flush(self, value: f64) -> f64 {
        if value.abs() < self.min_normal() { 0f64.copysign(value) } else { value }
    }

    pub fn min_normal(self) -> f64 {
        if let Class::Float { bias, .. } = self.class { 2f64.powi(1 - bias) } else { 0.0 }
    }

    pub fn is_signalling(self, code: u64) -> bool {
        matches!(self.class, Class::Float { fraction, .. } if code >> (fraction - 1) & 1 == 0)
            && self.decode(code).is_nan()
    }
}
