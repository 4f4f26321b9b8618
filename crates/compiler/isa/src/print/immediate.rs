//! The immediates of scalar instructions, many of which pack several named fields.

use super::Printer;
use crate::Family::*;
use crate::row::OperandType;
use crate::{Feature, HardwareField};

const DELAY_CAUSES: [&str; 12] = [
    "NO_DEP",
    "VALU_DEP_1",
    "VALU_DEP_2",
    "VALU_DEP_3",
    "VALU_DEP_4",
    "TRANS32_DEP_1",
    "TRANS32_DEP_2",
    "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1",
    "SALU_CYCLE_1",
    "SALU_CYCLE_2",
    "SALU_CYCLE_3",
];
const DELAY_SKIPS: [&str; 6] = ["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];

/// A counter's name, its value and the value that means not to wait for it.
type Counter = (&'static str, u16, u16);

impl Printer {
    pub(super) fn immediate(&self, style: OperandType, value: u16) -> String {
        match style {
            OperandType::Decimal => value.to_string(),
            OperandType::Number if value <= 64 => value.to_string(),
            OperandType::HardwareRegister => self.hardware_register(value),
            OperandType::Message => self.message(value),
            OperandType::Counters => self.wait_counters(value),
            OperandType::Dependencies => self.dependency_counters(value),
            OperandType::Delay => delay(value),
            OperandType::IndexMode if value < 16 => {
                let names = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate();
                let set: Vec<_> =
                    names.filter(|(bit, _)| value >> bit & 1 != 0).map(|(_, name)| name).collect();
                format!("gpr_idx({})", set.join(","))
            }
            OperandType::Version => version(value),
            _ => format!("{value:#x}"),
        }
    }

    fn hardware_register(&self, value: u16) -> String {
        let [number, lowest, width] = HardwareField::unpack(value);
        let name = self.decoder.table.name("hwreg", number).map_or(number.to_string(), str::to_owned);
        if (lowest, width) == (0, 32) {
            format!("hwreg({name})")
        } else {
            format!("hwreg({name}, {lowest}, {width})")
        }
    }

    fn message(&self, value: u16) -> String {
        let (defined, number, operation, stream) = match self.decoder.target.family() {
            Gfx11 | Gfx12 | Cdna5 => (0xff, value & 0xff, 0, 0),
            Gfx7 | Gfx8 | Gfx9 | Cdna2 | Cdna3 | Gfx10 => (0x37f, value & 15, value >> 4 & 7, value >> 8 & 3),
        };
        match self.decoder.table.name("message", value & defined) {
            Some(name) => format!("sendmsg({name})"),
            None if value & !defined == 0 => format!("sendmsg({number}, {operation}, {stream})"),
            None => value.to_string(),
        }
    }

    fn wait_counters(&self, value: u16) -> String {
        let vector_loads = value & 15 | value >> 14 << 4;
        let [vm, export, lgkm] = match self.decoder.target.family() {
            Gfx7 | Gfx8 => [(value & 15, 15), (value >> 4, 7), (value >> 8, 15)],
            Gfx9 | Cdna2 | Cdna3 => [(vector_loads, 63), (value >> 4, 7), (value >> 8, 15)],
            Gfx10 => [(vector_loads, 63), (value >> 4, 7), (value >> 8, 63)],
            Gfx11 | Gfx12 | Cdna5 => [(value >> 10, 63), (value, 7), (value >> 4, 63)],
        };
        let named = [("vmcnt", vm), ("expcnt", export), ("lgkmcnt", lgkm)];
        counters(&named.map(|(name, (value, max))| (name, value & max, max)))
    }

    fn dependency_counters(&self, value: u16) -> String {
        let fields = [
            ("depctr_hold_cnt", 7, 1),
            ("depctr_sa_sdst", 0, 1),
            ("depctr_va_vdst", 12, 15),
            ("depctr_va_sdst", 9, 7),
            ("depctr_va_ssrc", 8, 1),
            ("depctr_va_vcc", 1, 1),
            ("depctr_vm_vsrc", 2, 7),
        ];
        let fields = &fields[usize::from(!self.decoder.target.has(Feature::DepCtrHoldCnt))..];
        let defined = fields.iter().fold(0, |all, (_, lowest, max)| all | max << lowest);
        if value & !defined != 0 {
            return format!("{value:#x}");
        }
        counters(
            &fields.iter().map(|&(name, lowest, max)| (name, value >> lowest & max, max)).collect::<Vec<_>>(),
        )
    }
}

/// The counters that are waited for, or all of them if none is.
fn counters(counters: &[Counter]) -> String {
    let waits_for_none = counters.iter().all(|(_, value, max)| value == max);
    let shown = counters.iter().filter(|(_, value, max)| waits_for_none || value != max);
    shown.map(|(name, value, _)| format!("{name}({value})")).collect::<Vec<_>>().join(" ")
}

fn delay(value: u16) -> String {
    let fields: [(_, _, &[&str]); 3] = [
        ("instid0", value & 15, &DELAY_CAUSES),
        ("instskip", value >> 4 & 7, &DELAY_SKIPS),
        ("instid1", value >> 7 & 15, &DELAY_CAUSES),
    ];
    let parts: Vec<_> = fields
        .into_iter()
        .filter(|field| field.1 != 0)
        .map(|(field, index, names)| {
            format!("{field}({})", names.get(usize::from(index)).unwrap_or(&"invalid"))
        })
        .collect();
    if parts.is_empty() { "0".to_owned() } else { parts.join(" | ") }
}

fn version(value: u16) -> String {
    if value & 0x1f00 != 0 {
        return format!("{value:#x}");
    }
    let mut text = match value & 0xff {
        0 => "UC_VERSION_GFX7".to_owned(),
        4 => "UC_VERSION_GFX10".to_owned(),
        6 => "UC_VERSION_GFX11".to_owned(),
        9 => "UC_VERSION_GFX12".to_owned(),
        other => other.to_string(),
    };
    for (bit, name) in [(13, "W64"), (14, "W32"), (15, "MDP")] {
        if value >> bit & 1 != 0 {
            text = if text.contains('|') { format!("({text})") } else { text }
                + &format!("|UC_VERSION_{name}_BIT");
        }
    }
    text
}
