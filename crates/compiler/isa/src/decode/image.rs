//! The image encodings.

use super::{DecodeError, Reader, Syntax};
use crate::ImageDimension::*;
use crate::Operation::{self, *};
use crate::encoding::{EncodingKind, Role};
use crate::{Family, Image, ImageDimension, Operands};

const DESCRIPTOR_REGISTERS: u8 = 8;
const SAMPLER_REGISTERS: u8 = 4;

pub(crate) fn address_count(operation: Operation, dimension: ImageDimension) -> u8 {
    let coordinates = dimension.axes() + u8::from(dimension.is_layered());
    match operation {
        image_sample_d => coordinates + 2 * dimension.axes(),
        image_sample_l | image_load_mip | image_store_mip => coordinates + 1,
        _ => coordinates,
    }
}

pub(crate) fn data_registers(operation: Operation, channels: u8) -> u8 {
    if operation == image_gather4_lz { 4 } else { channels.count_ones() as u8 }
}

/// The numbers of the address registers that an encoding names one by one. The rest follow the last.
pub(crate) fn separate_addresses(syntax: Syntax) -> Vec<u8> {
    let bytes = syntax.word.to_le_bytes();
    match (syntax.encoding.size, syntax.encoding.kind) {
        (8, _) => {
            let extra = bytes[8..].iter().take(4 * syntax.get(Role::ExtraWords) as usize);
            [bytes[4]].iter().chain(extra).copied().collect()
        }
        (_, EncodingKind::Sample) => bytes[8..12].to_vec(),
        _ => [&bytes[8..12], &bytes[7..8]].concat(),
    }
}

impl Reader {
    /// Gives [`Operands::Graphics`] for the variants that HIP's device library does not have.
    pub(super) fn image(&mut self) -> Result<Operands, DecodeError> {
        let syntax = self.syntax;
        let operation = syntax.row.operation;
        self.size += 4 * syntax.get(Role::ExtraWords) as u8;
        let channels = syntax.get(Role::Channels) as u8;
        let encoded = [Line, Plane, Volume, Cube, Lines, Planes].get(syntax.get(Role::Dimension) as usize);
        let has_channels =
            if operation == image_gather4_lz { channels.is_power_of_two() } else { channels != 0 };
        let Some(&encoded) = encoded.filter(|_| has_channels && !syntax.is_set(Role::Variant)) else {
            return Ok(Operands::Graphics);
        };
        let dimension = syntax.has_field(Role::Dimension).then_some(encoded);
        let mut numbers: Vec<u32> = separate_addresses(syntax).into_iter().map(u32::from).collect();
        let count = match dimension {
            Some(dimension) => address_count(operation, dimension).into(),
            None => usize::from(address_count(operation, Volume)).min(256 - numbers[0] as usize),
        };
        // gfx10 names either the first register or all of them.
        if self.decoder.target.family() == Family::Gfx10 && (2..count).contains(&numbers.len()) {
            return Ok(Operands::Graphics);
        }
        numbers.truncate(count);
        let following = numbers[numbers.len() - 1] + 1..;
        let addresses = numbers.into_iter().chain(following).take(count);
        let samples = !matches!(operation, image_load | image_load_mip | image_store | image_store_mip);
        let scalar = |role, registers| self.scalar_register(syntax.get(role) as u8, registers);
        Ok(Operands::Image(Box::new(Image {
            data: self.vector_register(
                syntax.get(Role::Data0),
                data_registers(operation, channels),
                syntax.is_set(Role::Acc),
            )?,
            addresses: addresses
                .map(|number| self.vector_register(number, 1, false))
                .collect::<Result<_, _>>()?,
            descriptor: scalar(Role::Base, DESCRIPTOR_REGISTERS)?,
            sampler: samples.then(|| scalar(Role::Sampler, SAMPLER_REGISTERS)).transpose()?,
            channels,
            dimension,
            is_layered: dimension.map_or(syntax.is_set(Role::Layered), ImageDimension::is_layered),
            counts_texels: syntax.is_set(Role::Unorm),
            cache: self.cache_policy(),
        })))
    }
}
