//! Registers and constants.

use super::Printer;
use crate::decode::NAMED_PAIRS;
use crate::encoding::Role;
use crate::row::{OperandType, Slot};
use crate::{InlineFloat, Operand, Operation, sgpr};

const FLOAT_TEXTS: [&str; 9] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"];
const F16_BITS: [u32; 9] = [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118];
const BF16_BITS: [u32; 9] = [0x3f00, 0xbf00, 0x3f80, 0xbf80, 0x4000, 0xc000, 0x4080, 0xc080, 0x3e22];
const F64_HIGH_BITS: [u32; 8] = [0x3fe0, 0xbfe0, 0x3ff0, 0xbff0, 0x4000, 0xc000, 0x4010, 0xc010];
const INVERSE_TWO_PI_F32: u32 = 0x3e22_f983;

impl Printer {
    pub(super) fn operand(&self, operand: Operand, slot: Slot, registers: u8) -> String {
        // LLVM types the constants of a WMMA sum by the number of its registers. No other `f64` operand has four.
        let is_narrow_sum = slot.ty == OperandType::F64 && registers == 4;
        let slot = if is_narrow_sum { Slot::new(slot.role, OperandType::B32) } else { slot };
        let name = match operand {
            Operand::Sgpr(number) => return scalar_register(number, registers),
            Operand::Vgpr(number) => return register_range("v", number, registers),
            Operand::Agpr(number) => return register_range("a", number.into(), registers),
            Operand::Integer(value) => return value.to_string(),
            Operand::Literal(value) => return self.literal(value, slot),
            Operand::Literal64(value) => return literal_64(value, slot),
            Operand::Float(value) => match slot.ty {
                OperandType::I16 => return format!("{:#x}", F16_BITS[value as usize]),
                OperandType::B64 | OperandType::F64 if value == InlineFloat::InverseTwoPi => {
                    "0.15915494309189532"
                }
                _ => FLOAT_TEXTS[value as usize],
            },
            Operand::Null => "null",
            Operand::Scc => "src_scc",
            Operand::Vccz => "src_vccz",
            Operand::Execz => "src_execz",
            Operand::SharedBase => "src_shared_base",
            Operand::SharedLimit => "src_shared_limit",
            Operand::PrivateBase => "src_private_base",
            Operand::PrivateLimit => "src_private_limit",
            Operand::FlatScratchBase => "src_flat_scratch_base_lo",
            Operand::FlatScratchBaseHigh => "src_flat_scratch_base_hi",
            Operand::Graphics(name) => name,
        };
        name.to_owned()
    }

    /// A literal that an inline constant could have expressed is wrapped, so that it assembles the same.
    fn literal(&self, value: u32, slot: Slot) -> String {
        let is_small = |value: i32| (-16..=64).contains(&value);
        let float_32 = BF16_BITS[..8].iter().position(|&bits| bits << 16 == value);
        let float_32 = float_32.or((value == INVERSE_TWO_PI_F32).then_some(8));
        let low = value & 0xffff;
        if slot.role == Role::Literal {
            return match float_32 {
                _ if self.syntax.row.operation != Operation::s_setreg_imm32_b32 => format!("{value:#x}"),
                Some(index) => FLOAT_TEXTS[index].to_owned(),
                None if is_small(value as i32) => (value as i32).to_string(),
                None => format!("{value:#x}"),
            };
        }
        let is_inline_half = is_small((low as i16).into()) || F16_BITS.contains(&low);
        let (is_inlinable, shown) = match slot.ty {
            OperandType::F64 if value == 0 => return "0".to_owned(),
            OperandType::F64 => match F64_HIGH_BITS.iter().position(|&bits| bits << 16 == value) {
                Some(index) => return FLOAT_TEXTS[index].to_owned(),
                None => (false, value),
            },
            OperandType::B64 => (value <= 64, value),
            OperandType::I16 => (is_small(value as i32) || float_32.is_some(), low),
            OperandType::F16 => (is_inline_half, low),
            OperandType::Bf16 => (is_small((low as i16).into()) || BF16_BITS.contains(&low), value),
            OperandType::PackedF16 => (is_small(value as i32) || F16_BITS.contains(&value), value),
            OperandType::SplatF16 => (is_small(value as i32) || value >> 16 == low && is_inline_half, value),
            OperandType::PackedBf16 => (is_small(value as i32) || BF16_BITS.contains(&value), value),
            _ => (is_small(value as i32) || float_32.is_some(), value),
        };
        if is_inlinable { format!("lit({value:#x})") } else { format!("{shown:#x}") }
    }
}

/// One that a shorter form could have expressed is wrapped.
fn literal_64(value: u64, slot: Slot) -> String {
    match slot.ty {
        OperandType::F64 if value as u32 == 0 && value != 0 => format!("{:#x}", value >> 32),
        _ if value >> 32 == 0 => format!("lit64({value:#x})"),
        _ => format!("{value:#x}"),
    }
}

fn register_range(file: &str, first: u16, registers: u8) -> String {
    match registers {
        0 | 1 => format!("{file}{first}"),
        _ => format!("{file}[{first}:{}]", u32::from(first) + u32::from(registers) - 1),
    }
}

fn scalar_register(number: u8, registers: u8) -> String {
    match NAMED_PAIRS.iter().find(|pair| pair.0 == number & !1) {
        Some((_, name)) if registers > 1 => (*name).to_owned(),
        Some((_, name)) => format!("{name}_{}", if number & 1 == 0 { "lo" } else { "hi" }),
        None if number == sgpr::M0 => "m0".to_owned(),
        None if number >= sgpr::TTMP0 => register_range("ttmp", (number - sgpr::TTMP0).into(), registers),
        None => register_range("s", number.into(), registers),
    }
}
