//! The bits of the MODE register that say what happens to denormals and NaNs.

use super::Wave;
use super::chip::Generation;
use super::number::Number;

/// Bits 4 to 9 of the register.
#[derive(Clone, Copy, Debug)]
pub struct Mode(pub u8);

impl Mode {
    /// What compilers ask for: every denormal is kept, NaN is clamped to zero, and IEEE mode is on.
    pub const USUAL: Self = Self(0b11_1111);
    const KEEPS_OUTPUTS: u8 = 0b00_1010;
    const CLAMPS_NAN: u8 = 0b01_0000;
    const IEEE: u8 = 0b10_0000;

    /// The nearest mode in which every chip applies an output modifier.
    pub fn for_output_modifier(self) -> Self {
        Self(self.0 & !(Self::KEEPS_OUTPUTS | Self::IEEE))
    }

    /// Whether inputs, then whether outputs, of this format keep their denormals.
    pub(super) fn keeps(self, number: Number) -> [bool; 2] {
        let is_governed = number == Number::float(number.bits.max(16));
        [1, 2].map(|bit| !is_governed || self.0 >> if number.bits == 32 { 0 } else { 2 } & bit != 0)
    }
}

impl Wave {
    fn is_gfx12(&self) -> bool {
        self.chip.generation == Generation::Gfx12
    }

    pub(super) fn is_ieee(&self) -> bool {
        self.mode.0 & Mode::IEEE != 0 && !self.is_gfx12()
    }

    pub(super) fn clamps_nan(&self) -> bool {
        self.mode.0 & Mode::CLAMPS_NAN != 0 || self.is_gfx12()
    }

    pub(super) fn applies_output_modifier(&self, number: Number, always_flushes: bool) -> bool {
        self.is_gfx12() || !self.is_ieee() && (always_flushes || !self.mode.keeps(number)[1])
    }

    /// The code of a source as arithmetic sees it.
    pub(super) fn input(&self, number: Number, code: u64) -> u64 {
        let is_tiny = || number.flush(number.decode(code)) == 0.0;
        if !self.mode.keeps(number)[0] && is_tiny() { code & number.sign_bit() } else { code }
    }

    pub(super) fn output(&self, number: Number, value: f64) -> f64 {
        if self.mode.keeps(number)[1] { value } else { number.flush(number.round(value)) }
    }
}
