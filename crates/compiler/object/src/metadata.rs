//! The MessagePack notes that describe a code object's kernels.

use coxa_isa::MAX_WORKGROUP_SIZE;

use crate::error::{ObjectError, Result};
use crate::kernel::{Argument, ArgumentKind, KernelKind};
use crate::message_pack::MessagePackReader;

const WHAT: &str = "kernel metadata";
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
    pub required_cluster_size: Option<[u32; 3]>,
    pub vector_registers: u32,
    pub scalar_registers: u32,
    pub kind: KernelKind,
}

impl<'a> Metadata<'a> {
    /// Adds what one note holds. A code object linked from several has a note for each.
    pub fn read_note(&mut self, note: &'a [u8]) -> Result<()> {
        MessagePackReader::new(note, WHAT).map(|reader, key| match key {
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
        MessagePackReader::new(note, WHAT).map(|reader, key| match key {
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
            ".cluster_dims" => kernel.required_cluster_size = read_shape(reader)?,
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
    ObjectError::damaged(WHAT, reason)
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
