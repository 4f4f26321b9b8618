//! Scalar memory, LDS, flat and buffer instructions.

use super::Printer;
use crate::Family::*;
use crate::Operation::*;
use crate::encoding::{EncodingKind, Role};
use crate::row::{OperandType, Slot};
use crate::{Buffer, CachePolicy, Feature, Flat, Lds, Operand, ScalarMemory, Segment, Tensor};

/// The buffer format that LLVM leaves out.
const DEFAULT_FORMAT: u8 = 1;
const SCOPE_DEVICE: usize = 2;
const SCOPE_SYSTEM: usize = 3;

fn signed_hex(value: i32) -> String {
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

impl Printer {
    /// Adds the operand, if there is one, at the width that the row gives it.
    fn push_role(&mut self, role: Role, operand: Option<Operand>) {
        if let (Some(slot), Some(_)) = (self.syntax.row.slot(role), operand) {
            self.push_or_off(operand, slot.registers(self.decoder.wave));
        }
    }

    pub(super) fn push_or_off(&mut self, operand: Option<Operand>, registers: u8) {
        let slot = Slot::new(Role::Address, OperandType::B32);
        self.push_operand(operand.map_or("off".to_owned(), |operand| self.operand(operand, slot, registers)));
    }

    pub(super) fn scalar_memory(&mut self, memory: &ScalarMemory) {
        let syntax = self.syntax;
        let count = match (syntax.row.slot(Role::Data0), memory.data) {
            (Some(slot), Some(Operand::Integer(value))) if slot.is_immediate() => {
                Some(self.immediate(slot.ty, value as u16))
            }
            _ => None,
        };
        let offset = signed_hex(memory.offset);
        if matches!(
            syntax.row.operation,
            s_prefetch_data
                | s_prefetch_data_pc_rel
                | s_prefetch_inst
                | s_prefetch_inst_pc_rel
                | s_buffer_prefetch_data
        ) {
            self.push_role(Role::Base, memory.base);
            self.push_operand(offset);
            self.push_or_off(memory.register_offset.or(Some(Operand::Null)), 1);
            if let Some(count) = count {
                self.push_operand(count);
            }
            return;
        }
        match count {
            Some(count) => self.push_operand(count),
            None => self.push_role(Role::Data0, memory.data),
        }
        if memory.base.is_none() {
            return;
        }
        self.push_role(Role::Base, memory.base);
        let shows_offset = match self.decoder.target.family() {
            Gfx7 if memory.register_offset.is_none() => {
                return self.push_operand(format_args!("{:#x}", memory.offset / 4));
            }
            Gfx7 | Gfx8 | Gfx9 | Cdna2 | Cdna3 => syntax.is_set(Role::HasOffset),
            Gfx10 | Gfx11 => memory.offset != 0,
            Gfx12 | Cdna5 => true,
        };
        if memory.register_offset.is_none() && shows_offset {
            self.push_operand(offset);
        } else {
            self.push_or_off(memory.register_offset.or(Some(Operand::Null)), 1);
            self.push_modifier(shows_offset, format_args!("offset:{offset}"));
        }
        self.push_modifier(memory.scales_offset, "scale_offset");
        self.cache_policy(memory.cache);
    }

    pub(super) fn lds(&mut self, lds: &Lds) {
        self.push_role(Role::Dst, lds.dst);
        self.push_role(Role::Address, lds.address);
        self.push_role(Role::Data0, lds.data[0]);
        self.push_role(Role::Data1, lds.data[1]);
        match self.syntax.row.operation {
            ds_swizzle_b32 if lds.offset != 0 => {
                self.text += &format!(" offset:{}", self.swizzle(lds.offset))
            }
            _ if self.syntax.row.flags.has_two_offsets => {
                self.push_number("offset0", lds.offset & 0xff);
                self.push_number("offset1", lds.offset >> 8);
            }
            _ => self.push_number("offset", lds.offset),
        }
        self.push_modifier(lds.gds, "gds");
    }

    fn swizzle(&self, pattern: u16) -> String {
        let has_rotate = self.decoder.target.has(Feature::DsSwizzleRotate);
        let (and, or, xor) = (pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31);
        let group = 32 - and;
        let arguments = match pattern {
            0xe000.. if has_rotate => format!("FFT,{and}"),
            0xc000.. if has_rotate => format!("ROTATE,{},{or}", xor & 1),
            0x8000..=0x80ff => {
                format!(
                    "QUAD_PERM{}",
                    [0, 2, 4, 6].map(|shift| format!(",{}", pattern >> shift & 3)).concat()
                )
            }
            0x8100.. => return pattern.to_string(),
            _ if (and, or) == (31, 0) && xor.is_power_of_two() => format!("SWAP,{xor}"),
            _ if (and, or) == (31, 0) && xor != 0 && (xor + 1).is_power_of_two() => {
                format!("REVERSE,{}", xor + 1)
            }
            _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
                format!("BROADCAST,{group},{or}")
            }
            _ => {
                let (from_zero, from_one) = (or ^ xor, (and | or) ^ xor);
                let letter = |bit: u16| {
                    ['0', 'p', 'i', '1'][usize::from((from_zero >> bit & 1) << 1 | from_one >> bit & 1)]
                };
                format!("BITMASK_PERM,\"{}\"", (0..5).rev().map(letter).collect::<String>())
            }
        };
        format!("swizzle({arguments})")
    }

    pub(super) fn flat(&mut self, flat: &Flat) {
        let row = self.syntax.row;
        let wave = self.decoder.wave;
        self.push_role(Role::Dst, flat.dst.or(flat.lds_address));
        if let Some(slot) = row.slot(Role::Address) {
            self.push_or_off(
                flat.address,
                if flat.scalar_address.is_some() { 1 } else { slot.registers(wave) },
            );
        }
        self.push_role(Role::Data0, flat.data.or(flat.lds_address));
        let shows_base = flat.segment != Segment::Flat || flat.scalar_address.is_some();
        if let Some(slot) = row.slot(Role::Base).filter(|_| shows_base) {
            self.push_or_off(flat.scalar_address, slot.registers(wave));
        }
        self.push_number("offset", flat.offset);
        self.push_modifier(flat.scales_offset, "scale_offset");
        self.cache_policy(flat.cache);
        self.push_modifier(flat.to_lds && !row.flags.is_lds_transfer, "lds");
    }

    pub(super) fn buffer(&mut self, buffer: &Buffer) {
        let row = self.syntax.row;
        if let (Some(slot), Some(_)) = (row.slot(Role::Data0), buffer.data) {
            self.push_or_off(
                buffer.data,
                slot.registers(self.decoder.wave) + u8::from(buffer.texture_fail_enable),
            );
        }
        if row.slot(Role::Address).is_some() {
            self.push_or_off(buffer.address, u8::from(buffer.indexed) + u8::from(buffer.has_offset));
        }
        self.push_role(Role::Base, buffer.descriptor);
        self.push_role(Role::ScalarOffset, buffer.scalar_offset);
        match buffer.format.map(|format| (format, self.decoder.table.name("format", format.into()))) {
            None | Some((DEFAULT_FORMAT, _)) => {}
            Some((_, Some(name))) => self.text += &format!(" format:{name}"),
            Some((number, None)) => self.text += &format!(" format:{number}"),
        }
        self.push_modifier(buffer.indexed, "idxen");
        self.push_modifier(buffer.has_offset, "offen");
        // LLVM reads gfx12's 24 bits as signed.
        self.push_number("offset", (buffer.offset << 8) as i32 >> 8);
        let lds_comes_first = row.slot(Role::Address).is_none();
        self.push_modifier(buffer.to_lds && lds_comes_first, "lds");
        self.cache_policy(buffer.cache);
        self.push_modifier(buffer.to_lds && !row.flags.is_lds_transfer, "lds");
        self.push_modifier(buffer.texture_fail_enable, "tfe");
    }

    pub(super) fn tensor(&mut self, tensor: &Tensor) {
        let shown = if tensor.groups[2..] == [Operand::Null; 2] { 2 } else { 4 };
        for (group, registers) in tensor.groups.into_iter().zip(Tensor::GROUP_REGISTERS).take(shown) {
            self.push_or_off(Some(group), registers);
        }
        self.cache_policy(tensor.cache);
    }

    pub(super) fn cache_policy(&mut self, cache: CachePolicy) {
        let is_scalar = self.syntax.encoding.kind == EncodingKind::Smem;
        let names: &[&str] = match self.decoder.target.family() {
            Gfx12 | Cdna5 => return self.hint_and_scope(cache.bits, if is_scalar { 2 } else { 3 }),
            _ if is_scalar => &["glc", "dlc"],
            Cdna3 => &["sc0", "nt", "sc1"],
            Gfx7 | Gfx8 | Gfx9 | Cdna2 => &["glc", "slc", "scc"],
            Gfx10 | Gfx11 => &["glc", "slc", "dlc"],
        };
        for (bit, name) in names.iter().enumerate() {
            self.push_modifier(cache.bits >> bit & 1 != 0, name);
        }
    }

    fn hint_and_scope(&mut self, bits: u8, hint_width: u8) {
        let hint = bits & ((1 << hint_width) - 1);
        let scope = usize::from(bits >> hint_width & 3);
        let row = self.syntax.row;
        let (class, names) = if row.flags.is_atomic {
            let cascade = if scope >= SCOPE_DEVICE { ["CASCADE_RT", "CASCADE_NT"] } else { [""; 2] };
            ("ATOMIC", ["RETURN", "NT", "NT_RETURN", cascade[0], cascade[0], cascade[1], cascade[1]])
        } else if row.flags.is_store {
            (
                "STORE",
                [
                    "NT",
                    "HT",
                    if scope == SCOPE_SYSTEM { "BYPASS" } else { "WB" },
                    "NT_RT",
                    "RT_NT",
                    "NT_HT",
                    "NT_WB",
                ],
            )
        } else {
            (
                "LOAD",
                [
                    "NT",
                    "HT",
                    if scope == SCOPE_SYSTEM { "BYPASS" } else { "LU" },
                    "NT_RT",
                    "RT_NT",
                    "NT_HT",
                    "",
                ],
            )
        };
        match hint.checked_sub(1).map(|index| names[usize::from(index)]) {
            None => {}
            Some("") if row.flags.is_atomic => self.text += &format!(" th:TH_ATOMIC_{hint:#x}"),
            Some("") => self.text += &format!(" th:{hint:#x}"),
            Some(name) => self.text += &format!(" th:TH_{class}_{name}"),
        }
        self.push_modifier(scope != 0, format_args!("scope:SCOPE_{}", ["CU", "SE", "DEV", "SYS"][scope]));
        self.push_modifier(bits >> hint_width & 4 != 0, "nv");
    }
}
