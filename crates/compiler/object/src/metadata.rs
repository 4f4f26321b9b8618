//! The MessagePack notes that describe a code object's kernels.

use rmp::{Marker, decode};

use coxa_isa::MAX_WORKGROUP_SIZE;

use crate::error::{ObjectError, Result};
use crate::kernel::{Argument, ArgumentKind, KernelKind};

/// The largest argument block. HIP's own limit is 4 KiB.
const MAX_KERNARG_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Metadata<'a> {
    pub kernels: Vec<KernelMetadata<'a>>,
    pub printf_formats: Vec<String>,
}

#[derive(Default)]
pub(crate) struct KernelMetadata<'a> {
    pub name: &'a str,
    pub descriptor_symbol: &'a str,
    pub arguments: Vec<Argument>,
    pub kernarg_bytes: u32,
    pub max_workgroup_size: u32,
    pub required_workgroup_size: Option<[u32; 3]>,
    pub vector_registers: u32,
    pub scalar_registers: u32,
    pub kind: KernelKind,
}

impl<'a> Metadata<'a> {
    /// Adds what one note holds. A code object linked from several has a note for each.
    pub fn read_note(&mut self, note: &'a [u8]) -> Result<()> {
        MessagePackReader(note).map(|reader, key| match key {
            "amdhsa.kernels" => reader.array(|reader| {
                self.kernels.push(read_kernel(reader)?);
                Ok(())
            }),
            "amdhsa.printf" => reader.array(|reader| {
                self.printf_formats.push(String::from_utf8_lossy(reader.bytes()?).into_owned());
                Ok(())
            }),
            _ => reader.skip(),
        })
    }
}

/// A map's keys, each with its value as MessagePack.
pub type Fields<'a> = Vec<(&'a str, &'a [u8])>;

/// The metadata with its values still encoded, for writing a changed copy.
#[derive(Default)]
pub struct RawMetadata<'a> {
    /// All but the kernels.
    pub fields: Fields<'a>,
    pub kernels: Vec<Fields<'a>>,
}

impl<'a> RawMetadata<'a> {
    /// Adds what one note holds.
    pub fn read_note(&mut self, note: &'a [u8]) -> Result<()> {
        MessagePackReader(note).map(|reader, key| match key {
            "amdhsa.kernels" => reader.array(|reader| {
                let mut fields = Fields::new();
                reader.map(|reader, key| {
                    fields.push((key, reader.raw()?));
                    Ok(())
                })?;
                self.kernels.push(fields);
                Ok(())
            }),
            _ => {
                self.fields.push((key, reader.raw()?));
                Ok(())
            }
        })
    }
}

fn read_kernel<'a>(reader: &mut MessagePackReader<'a>) -> Result<KernelMetadata<'a>> {
    let mut kernel = KernelMetadata::default();
    reader.map(|reader, key| {
        match key {
            ".name" => kernel.name = reader.string()?,
            ".symbol" => kernel.descriptor_symbol = reader.string()?,
            ".kernarg_segment_size" => kernel.kernarg_bytes = reader.number()?,
            ".max_flat_workgroup_size" => kernel.max_workgroup_size = reader.number()?,
            ".vgpr_count" => kernel.vector_registers = reader.number()?,
            ".sgpr_count" => kernel.scalar_registers = reader.number()?,
            ".reqd_workgroup_size" => kernel.required_workgroup_size = read_shape(reader)?,
            ".kind" => {
                kernel.kind = match reader.string()? {
                    "init" => KernelKind::Init,
                    "fini" => KernelKind::Fini,
                    _ => KernelKind::Normal,
                }
            }
            ".args" => reader.array(|reader| {
                kernel.arguments.push(read_argument(reader)?);
                Ok(())
            })?,
            _ => reader.skip()?,
        }
        Ok(())
    })?;
    if kernel.name.is_empty() || kernel.descriptor_symbol.is_empty() {
        return Err(damaged("a kernel has no `.name` or no `.symbol`"));
    }
    if kernel.max_workgroup_size == 0 || kernel.max_workgroup_size > MAX_WORKGROUP_SIZE {
        kernel.max_workgroup_size = MAX_WORKGROUP_SIZE;
    }
    // Kernels written in assembly sometimes state a block that ends before their last argument.
    let ends = kernel.arguments.iter().map(|argument| u64::from(argument.offset) + u64::from(argument.size));
    let block = ends.fold(u64::from(kernel.kernarg_bytes), u64::max);
    kernel.kernarg_bytes =
        ObjectError::size_within("a kernel's argument block", block, MAX_KERNARG_BYTES)? as u32;
    Ok(kernel)
}

fn read_shape(reader: &mut MessagePackReader<'_>) -> Result<Option<[u32; 3]>> {
    let mut sizes = Vec::new();
    reader.array(|reader| {
        sizes.push(reader.number()?);
        Ok(())
    })?;
    let shape: [u32; 3] =
        sizes.try_into().map_err(|_| damaged("a workgroup size does not have three axes"))?;
    Ok(Some(shape).filter(|shape| !shape.contains(&0)))
}

fn read_argument(reader: &mut MessagePackReader<'_>) -> Result<Argument> {
    let mut offset = None;
    let mut size = None;
    let mut kind_name = None;
    reader.map(|reader, key| {
        match key {
            ".offset" => offset = Some(reader.number()?),
            ".size" => size = Some(reader.number()?),
            ".value_kind" => kind_name = Some(reader.string()?),
            _ => reader.skip()?,
        }
        Ok(())
    })?;
    let (Some(offset), Some(size), Some(kind_name)) = (offset, size, kind_name) else {
        return Err(damaged("an argument lacks its `.offset`, `.size` or `.value_kind`"));
    };
    let kind = ArgumentKind::from_name(kind_name).ok_or_else(|| {
        ObjectError::Unsupported(format!(
            "kernel arguments of kind `{}` are not supported",
            kind_name.escape_debug()
        ))
    })?;
    if let ArgumentKind::Hidden(hidden) = kind
        && let Some(expected) = hidden.size().filter(|&expected| expected != size)
    {
        return Err(damaged(format!("`{kind_name}` is {size} bytes, not {expected}")));
    }
    Ok(Argument { offset, size, kind })
}

fn damaged(reason: impl ToString) -> ObjectError {
    ObjectError::damaged("kernel metadata", reason)
}

/// A cursor that borrows its strings, since one library can describe tens of thousands of kernels.
struct MessagePackReader<'a>(&'a [u8]);

impl<'a> MessagePackReader<'a> {
    fn map(&mut self, mut value: impl FnMut(&mut Self, &'a str) -> Result<()>) -> Result<()> {
        let length = decode::read_map_len(&mut self.0).map_err(|_| damaged("expected a map"))?;
        (0..length).try_for_each(|_| {
            let key = self.string()?;
            value(self, key)
        })
    }

    fn array(&mut self, mut element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let length = decode::read_array_len(&mut self.0).map_err(|_| damaged("expected an array"))?;
        (0..length).try_for_each(|_| element(self))
    }

    fn number(&mut self) -> Result<u32> {
        decode::read_int(&mut self.0).map_err(|_| damaged("expected a 32-bit unsigned number"))
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = decode::read_str_len(&mut self.0).map_err(|_| damaged("expected a string"))?;
        self.take(length as usize)
    }

    fn string(&mut self) -> Result<&'a str> {
        std::str::from_utf8(self.bytes()?).map_err(|_| damaged("a name is not UTF-8"))
    }

    fn raw(&mut self) -> Result<&'a [u8]> {
        let before = self.0;
        self.skip()?;
        Ok(&before[..before.len() - self.0.len()])
    }

    /// Skips one value. It counts the values that remain instead of recursing, so any depth is safe.
    fn skip(&mut self) -> Result<()> {
        let mut pending: u64 = 1;
        while pending > 0 {
            let (bytes, values) = match Marker::from_u8(self.take(1)?[0]) {
                Marker::FixPos(_) | Marker::FixNeg(_) | Marker::Null | Marker::True | Marker::False => (0, 0),
                Marker::U8 | Marker::I8 => (1, 0),
                Marker::U16 | Marker::I16 => (2, 0),
                Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
                Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
                Marker::FixStr(length) => (length.into(), 0),
                Marker::Str8 | Marker::Bin8 => (self.length(1)?, 0),
                Marker::Str16 | Marker::Bin16 => (self.length(2)?, 0),
                Marker::Str32 | Marker::Bin32 => (self.length(4)?, 0),
                Marker::FixArray(length) => (0, length.into()),
                Marker::Array16 => (0, self.length(2)?),
                Marker::Array32 => (0, self.length(4)?),
                Marker::FixMap(length) => (0, 2 * u64::from(length)),
                Marker::Map16 => (0, 2 * self.length(2)?),
                Marker::Map32 => (0, 2 * self.length(4)?),
                _ => return Err(damaged("it holds a kind of value that metadata never has")),
            };
            self.take(bytes as usize)?;
            pending = (pending - 1).saturating_add(values);
        }
        Ok(())
    }

    fn length(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |length, &byte| length << 8 | u64::from(byte)))
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| damaged("it ends inside a value"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_unknown_value(value: &[u8]) -> Result<()> {
        Metadata::default().read_note(&[b"\x81\xa1x", value].concat())
    }

    #[test]
    fn an_unknown_value_of_any_depth_is_skipped() {
        assert_eq!(read_unknown_value(&[&[0x91; 1 << 20][..], b"\x81\xa1k\xcd\x01\x02"].concat()), Ok(()));
    }

    #[test]
    fn a_false_length_is_an_error() {
        for marker in [0xc6, 0xc9, 0xdb, 0xdd, 0xdf] {
            assert!(read_unknown_value(&[marker, 0xff, 0xff, 0xff, 0xff, 0]).is_err());
        }
    }
}
