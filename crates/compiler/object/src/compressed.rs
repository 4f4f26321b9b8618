//! The `CCOB` wrapper that `--offload-compress` puts around a whole bundle.

use std::io::{self, Read};
use std::ops::Range;

use bytes::Bytes;

use crate::error::{ObjectError, Result};
use crate::extent::{ByteReader, MAX_CONTAINER_BYTES, slice_reader};

pub(crate) const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const ZLIB: u16 = 0;
const ZSTD: u16 = 1;
/// The largest window that zstd has. LLVM asks for one that covers the whole bundle.
const MAX_WINDOW_LOG: u32 = 31;

#[derive(Clone, Copy)]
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

#[derive(Clone)]
pub(crate) struct Compressed {
    pub header: CompressedHeader,
    data: Bytes,
}

impl Compressed {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let header = CompressedHeader::read(&mut ByteReader::slice(&bytes))?;
        let total = header.total_bytes.unwrap_or(bytes.len());
        if total > bytes.len() {
            return Err(damaged(format!("it claims {total} bytes, but there are {}", bytes.len())));
        }
        Ok(Self { header, data: bytes.slice(header.length..total) })
    }

    fn decoder(&self) -> Result<Box<dyn Read + '_>> {
        match self.header.method {
            ZLIB => Ok(Box::new(flate2::bufread::ZlibDecoder::new(&self.data[..]))),
            ZSTD => {
                let mut decoder = zstd::Decoder::with_buffer(&self.data[..]).map_err(damaged)?.single_frame();
                decoder.window_log_max(MAX_WINDOW_LOG).map_err(damaged)?;
                Ok(Box::new(decoder))
            }
            method => Err(ObjectError::Unsupported(format!("compression method {method} is not supported"))),
        }
    }

    /// Unpacks it only as far as the end of this range. That leaves out the checksum, which covers it all.
    pub fn unpack(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let mut decoder = self.decoder()?;
        io::copy(&mut decoder.by_ref().take(range.start as u64), &mut io::sink()).map_err(damaged)?;
        // The output grows as it is produced, so a false size reserves nothing.
        let mut raw = Vec::new();
        decoder.take(range.len() as u64).read_to_end(&mut raw).map_err(damaged)?;
        if raw.len() < range.len() {
            return Err(damaged("its contents are shorter than their recorded size"));
        }
        Ok(raw)
    }

    pub fn unpack_and_verify(&self) -> Result<Vec<u8>> {
        let raw = self.unpack(0..self.header.raw_bytes)?;
        if md5::compute(&raw)[..8] != self.header.digest {
            return Err(damaged("its contents do not match their recorded checksum"));
        }
        Ok(raw)
    }

    /// A reader that unpacks as much of the start as it is asked for.
    pub fn reader(&self) -> Result<ByteReader<impl FnMut(usize, &mut [u8]) -> bool>> {
        let mut decoder = self.decoder()?;
        let mut raw = Vec::new();
        Ok(ByteReader::new(move |offset: usize, buffer: &mut [u8]| {
            let missing = (offset + buffer.len()).saturating_sub(raw.len());
            decoder.by_ref().take(missing as u64).read_to_end(&mut raw).is_ok() && slice_reader(&raw)(offset, buffer)
        }))
    }
}

fn damaged(reason: impl ToString) -> ObjectError {
    ObjectError::damaged("compressed bundle", reason)
}
