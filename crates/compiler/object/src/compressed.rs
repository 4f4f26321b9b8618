//! The `CCOB` wrapper that `--offload-compress` puts around a whole bundle.

use std::io::Read;

use crate::error::{ObjectError, Result};
use crate::extent::{ByteReader, MAX_CONTAINER_BYTES};

pub(crate) const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const ZLIB: u16 = 0;
const ZSTD: u16 = 1;

pub(crate) struct CompressedHeader {
    method: u16,
    length: usize,
    /// The size of the header and data together, which version 1 does not record.
    pub total_bytes: Option<usize>,
    pub raw_bytes: usize,
    /// The start of the MD5 digest of the bundle inside.
    digest: [u8; 8],
}

impl CompressedHeader {
    pub fn read(reader: &mut ByteReader<impl FnMut(usize, &mut [u8]) -> bool>) -> Result<Self> {
        let cut_short = || damaged("its header is cut short");
        let version = reader.u16_at(4).ok_or_else(cut_short)?;
        let method = reader.u16_at(6).ok_or_else(cut_short)?;
        let (length, total_bytes, raw_bytes) = match version {
            1 => (20, None, reader.u32_at(8).map(u64::from)),
            2 => (24, reader.u32_at(8).map(u64::from), reader.u32_at(12).map(u64::from)),
            3 => (32, reader.u64_at(8), reader.u64_at(16)),
            _ => {
                let text = format!("compressed bundles of version {version} are not supported; 1 to 3 are");
                return Err(ObjectError::Unsupported(text));
            }
        };
        let (raw_bytes, digest) = raw_bytes.zip(reader.array_at(length - 8)).ok_or_else(cut_short)?;
        let checked = |bytes| ObjectError::size_within("the compressed bundle", bytes, MAX_CONTAINER_BYTES);
        let total_bytes = total_bytes.map(checked).transpose()?;
        if total_bytes.is_some_and(|total| total < length) {
            return Err(damaged("it claims to be smaller than its header"));
        }
        Ok(Self { method, length, total_bytes, raw_bytes: checked(raw_bytes)?, digest })
    }
}

pub(crate) fn decompress(bytes: &[u8]) -> Result<Vec<u8>> {
    let header = CompressedHeader::read(&mut ByteReader::slice(bytes))?;
    let total = header.total_bytes.unwrap_or(bytes.len());
    let data = bytes
        .get(header.length..total)
        .ok_or_else(|| damaged(format!("it claims {total} bytes, but there are {}", bytes.len())))?;
    // The output grows as it is produced, so a false size reserves nothing.
    let raw = match header.method {
        ZLIB => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(data, header.raw_bytes)
            .map_err(damaged)?,
        ZSTD => {
            let decoder = ruzstd::decoding::StreamingDecoder::new(data).map_err(damaged)?;
            let mut raw = Vec::new();
            decoder.take(header.raw_bytes as u64).read_to_end(&mut raw).map_err(damaged)?;
            raw
        }
        method => {
            return Err(ObjectError::Unsupported(format!("compression method {method} is not supported")));
        }
    };
    if raw.len() != header.raw_bytes || md5::compute(&raw)[..8] != header.digest {
        return Err(damaged("its contents do not match their recorded size and checksum"));
    }
    Ok(raw)
}

fn damaged(reason: impl ToString) -> ObjectError {
    ObjectError::damaged("compressed bundle", reason)
}
