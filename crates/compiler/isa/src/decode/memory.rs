//! The scalar memory, LDS, flat and buffer encodings.

use super::operand::LITERAL;
use super::{DecodeError, Reader};
use crate::Family::*;
use crate::Operation::*;
use crate::encoding::{EncodingKind, Role};
use crate::{Buffer, CachePolicy, Flat, Lds, Operand, ScalarMemory, Segment, Tensor};

/// In a flat instruction's scalar address: there is none.
const OFF: u32 = 0x7f;
const DESCRIPTOR_REGISTERS: u8 = 4;
/// The cache bit that makes an atomic return the old value.
const RETURNS: u8 = 1;

impl Reader {
    pub(super) fn scalar_memory(&mut self) -> Result<ScalarMemory, DecodeError> {
        let syntax = self.syntax;
        let row = self.syntax.row;
        let mut memory = ScalarMemory {
            data: match row.slot(Role::Data0) {
                Some(slot) if slot.is_immediate() => Some(Operand::Integer(syntax.get(Role::Data0) as i8)),
                _ => self.scalar_operand(Role::Data0)?,
            },
            base: self.scalar_operand(Role::Base)?,
            is_buffer: row
                .slot(Role::Base)
                .is_some_and(|slot| slot.registers(self.decoder.wave) == DESCRIPTOR_REGISTERS),
            scales_offset: syntax.is_set(Role::Scaled),
            cache: self.cache_policy(),
            ..ScalarMemory::default()
        };
        if memory.base.is_none() && !matches!(row.operation, s_prefetch_data_pc_rel | s_prefetch_inst_pc_rel)
        {
            return Ok(memory);
        }
        if self.decoder.target.family() == Gfx7 {
            match syntax.get(Role::Offset) {
                dwords if syntax.is_set(Role::HasOffset) => memory.offset = 4 * dwords as i32,
                LITERAL => {
                    let bytes = i32::try_from(4 * u64::from(self.trailing_word()));
                    memory.offset = bytes.map_err(|_| self.invalid("an offset of 2 GiB or more"))?;
                }
                code => memory.register_offset = Some(self.scalar_register(code as u8, 1)?),
            }
            return Ok(memory);
        }
        // An encoding with no bit to choose between the two offsets always has both.
        let has_both = !syntax.has_field(Role::HasOffset);
        let register = if has_both || syntax.is_set(Role::HasScalarOffset) {
            Some(syntax.get(Role::ScalarOffset))
        } else {
            (!syntax.is_set(Role::HasOffset)).then(|| syntax.get(Role::Offset) & 0x7f)
        };
        let register = register.map(|code| self.scalar_register(code as u8, 1)).transpose()?;
        memory.register_offset = register.filter(|&register| register != Operand::Null);
        if has_both || syntax.is_set(Role::HasOffset) {
            memory.offset = match self.decoder.target.family() {
                Gfx7 | Gfx8 => syntax.get(Role::Offset) as i32,
                Gfx9 | Cdna2 | Cdna3 | Gfx10 | Gfx11 | Gfx12 | Cdna5 => self.signed_offset(),
            };
        }
        Ok(memory)
    }

    pub(super) fn lds(&self) -> Result<Lds, DecodeError> {
        Ok(Lds {
            dst: self.data_operand(Role::Dst, 0)?,
            address: match self.syntax.row.slot(Role::Address) {
                // The GWS instructions keep their data in the address field.
                Some(_)
                    if matches!(self.syntax.row.operation, ds_gws_init | ds_gws_sema_br | ds_gws_barrier) =>
                {
                    self.data_operand(Role::Address, 0)?
                }
                slot => slot.map(|_| Operand::Vgpr(self.syntax.get(Role::Address) as u16)),
            },
            data: [self.data_operand(Role::Data0, 0)?, self.data_operand(Role::Data1, 0)?],
            offset: self.syntax.get(Role::Offset) as u16,
            gds: self.syntax.is_set(Role::Gds),
        })
    }

    pub(super) fn flat(&self) -> Result<Flat, DecodeError> {
        let syntax = self.syntax;
        let row = self.syntax.row;
        let family = self.decoder.target.family();
        let base = syntax.get(Role::Base);
        let scalar_address = if base == OFF { None } else { self.scalar_operand(Role::Base)? };
        let scalar_address = scalar_address.filter(|&operand| operand != Operand::Null);
        let segment = match syntax.get(Role::Segment) {
            0 => Segment::Flat,
            1 => Segment::Scratch,
            _ => Segment::Global,
        };
        let has_address = match segment {
            Segment::Scratch if syntax.has_field(Role::HasAddress) => syntax.is_set(Role::HasAddress),
            // On gfx10 only `null` asks for a vector address, and OFF for no address at all.
            Segment::Scratch => scalar_address.is_none() && !(family == Gfx10 && base == OFF),
            Segment::Flat | Segment::Global => true,
        };
        let address = row.slot(Role::Address).filter(|_| has_address).map(|slot| {
            let registers = if scalar_address.is_some() { 1 } else { slot.registers(self.decoder.wave) };
            self.vector_register(syntax.get(Role::Address), registers, false)
        });
        let cache = self.cache_policy();
        let to_lds = syntax.is_set(Role::Lds) || row.flags.is_lds_transfer;
        let has_result = !to_lds && (!row.flags.is_atomic || cache.bits & RETURNS != 0);
        let is_signed = match family {
            Gfx7 | Gfx8 | Gfx9 | Cdna2 | Cdna3 | Gfx10 | Gfx11 => segment != Segment::Flat,
            Gfx12 | Cdna5 => true,
        };
        let mut dst = if has_result { self.data_operand(Role::Dst, 0)? } else { None };
        let mut data = self.data_operand(Role::Data0, 0)?;
        let lds_address = if row.flags.is_async { dst.take().or(data.take()) } else { None };
        Ok(Flat {
            segment,
            dst,
            address: address.transpose()?,
            scalar_address,
            data,
            lds_address,
            scales_offset: syntax.is_set(Role::Scaled),
            offset: if is_signed { self.signed_offset() } else { syntax.get(Role::Offset) as i32 },
            to_lds,
            cache,
        })
    }

    pub(super) fn buffer(&mut self) -> Result<Buffer, DecodeError> {
        let syntax = self.syntax;
        let row = self.syntax.row;
        let cache = self.cache_policy();
        if row.slot(Role::Base).is_none() {
            return Ok(Buffer { cache, ..Buffer::default() });
        }
        if syntax.is_set(Role::Variant) {
            return Err(self.invalid("a 64-bit address, which is not supported"));
        }
        let (indexed, has_offset) = (syntax.is_set(Role::Indexed), syntax.is_set(Role::HasOffset));
        let address_registers = u8::from(indexed) + u8::from(has_offset);
        let address = (address_registers != 0)
            .then(|| self.vector_register(syntax.get(Role::Address), address_registers, false));
        let to_lds = syntax.is_set(Role::Lds) || row.flags.is_lds_transfer;
        let texture_fail_enable = syntax.is_set(Role::Tfe) && !row.flags.is_atomic && !to_lds;
        if syntax.get(Role::ScalarOffset) == LITERAL {
            return Err(self.invalid("a literal that its encoding cannot hold"));
        }

        Ok(Buffer {
            data: if to_lds { None } else { self.data_operand(Role::Data0, texture_fail_enable.into())? },
            address: address.transpose()?,
            descriptor: self.scalar_operand(Role::Base)?,
            scalar_offset: Some(self.source(syntax.get(Role::ScalarOffset), 1)?),
            offset: syntax.get(Role::Offset),
            indexed,
            has_offset,
            returns: row.flags.is_atomic && cache.bits & RETURNS != 0,
            to_lds,
            texture_fail_enable,
            format: row.flags.is_typed.then(|| syntax.get(Role::Format) as u8),
            cache,
        })
    }

    pub(super) fn tensor(&self) -> Result<Tensor, DecodeError> {
        let codes = self.syntax.get(Role::Address).to_le_bytes();
        let group = |index: usize| self.scalar_register(codes[index], Tensor::GROUP_REGISTERS[index]);
        Ok(Tensor { groups: [group(0)?, group(1)?, group(2)?, group(3)?], cache: self.cache_policy() })
    }

    fn scalar_operand(&self, role: Role) -> Result<Option<Operand>, DecodeError> {
        let registers = self.syntax.row.slot(role).map(|slot| slot.registers(self.decoder.wave));
        registers.map(|registers| self.scalar_register(self.syntax.get(role) as u8, registers)).transpose()
    }

    fn data_operand(&self, role: Role, extra_registers: u8) -> Result<Option<Operand>, DecodeError> {
        let registers =
            self.syntax.row.slot(role).map(|slot| slot.registers(self.decoder.wave) + extra_registers);
        let is_accumulator = self.syntax.is_set(Role::Acc);
        registers
            .map(|registers| self.vector_register(self.syntax.get(role), registers, is_accumulator))
            .transpose()
    }

    fn signed_offset(&self) -> i32 {
        let unused = 32 - self.syntax.encoding.field(Role::Offset).width();
        (self.syntax.get(Role::Offset) << unused) as i32 >> unused
    }

    pub(super) fn cache_policy(&self) -> CachePolicy {
        let bits = self.syntax.get(Role::Cache) as u8;
        let coherent_bits = match (self.decoder.target.family(), self.syntax.encoding.kind) {
            // Any scope wider than the compute unit.
            (Gfx12 | Cdna5, EncodingKind::Smem) => 0b1100,
            (Gfx12 | Cdna5, _) => 0b11000,
            // Any bit but `slc` or `nt`.
            (Gfx7 | Gfx8 | Gfx9 | Cdna2 | Cdna3 | Gfx10 | Gfx11, EncodingKind::Smem) => 0b11,
            (Gfx7 | Gfx8 | Gfx9 | Cdna2 | Cdna3 | Gfx10 | Gfx11, _) => 0b101,
        };
        CachePolicy { coherent: bits & coherent_bits != 0, bits }
    }
}
