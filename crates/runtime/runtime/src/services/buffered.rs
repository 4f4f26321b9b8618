//! The printf of `-mprintf-kind=buffered`: kernels append records, which are printed when they have ended.

use rustc_hash::FxHashMap;

use super::allocate;
use super::format::{Arguments, format};
use super::output::Output;
use crate::diagnostics::print_warning;
use crate::{Context, MemoryKind, Result};

/// A buffer with less room than this left has probably refused a record.
const LITTLE_ROOM: u32 = 256;

/// The bytes used and the capacity, as two words.
const HEADER_BYTES: u64 = 8;

// The fields of a record's first word.
const TO_STANDARD_ERROR: u32 = 1;
const FORMAT_IS_HASHED: u32 = 2;
const SIZE_SHIFT: u32 = 2;

/// A header, and then the records.
pub(super) struct PrintfBuffer {
    address: u64,
    pub capacity: u32,
    formats: FxHashMap<u64, String>,
    /// Records are whole only while no kernel is writing, so the last one to end prints them all.
    pub running_kernels: u32,
}

impl PrintfBuffer {
    pub fn new(context: &'static Context, capacity: u32) -> Result<Self> {
        let address =
            allocate(context, MemoryKind::Pinned, HEADER_BYTES + u64::from(capacity), "printf buffer")?
                .address;
        let mut buffer = Self { address, capacity, formats: FxHashMap::default(), running_kernels: 0 };
        buffer.clear();
        Ok(buffer)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Takes the metadata's entries, which read `0:0:HASH,FORMAT`.
    pub fn learn_formats(&mut self, entries: &[String]) {
        for (hash, template) in entries.iter().filter_map(|entry| entry.strip_prefix("0:0:")?.split_once(','))
        {
            if let Ok(hash) = u64::from_str_radix(hash, 16) {
                self.formats.entry(hash).or_insert_with(|| template.into());
            }
        }
    }

    pub fn kernel_started(&mut self) {
        self.running_kernels += 1;
    }

    pub fn kernel_ended(&mut self) {
        self.running_kernels = self.running_kernels.saturating_sub(1);
        if self.running_kernels > 0 {
            return;
        }
        // SAFETY: the allocation is host memory of this size, and no kernel is using it.
        let mut records = unsafe {
            let used = (self.address as *const u32).read().min(self.capacity);
            std::slice::from_raw_parts((self.address + HEADER_BYTES) as *const u8, used as usize)
        };
        let is_full = records.len() > self.capacity.saturating_sub(LITTLE_ROOM) as usize;
        let mut output = Output::default();
        while !records.is_empty() && self.print_first(&mut records, &mut output).is_some() {}
        output.flush();
        if !records.is_empty() {
            print_warning("the printf buffer holds a record that is not HIP's; the rest of it was dropped");
        } else if is_full {
            print_warning(format_args!(
                "printf's buffer of {} bytes filled up, so lines may be missing; hipLimitPrintfFifoSize sets its size",
                self.capacity
            ));
        }
        self.clear();
    }

    fn print_first(&self, records: &mut &[u8], output: &mut Output) -> Option<()> {
        let control = u32::from_le_bytes(*records.first_chunk()?);
        let (record, rest) = records.split_at_checked((control >> SIZE_SHIFT) as usize)?;
        let mut arguments = Arguments(record.get(4..)?);
        let template = if control & FORMAT_IS_HASHED == 0 {
            arguments.string()?
        } else {
            self.formats.get(&arguments.word()?)?.as_bytes()
        };
        format(template, arguments, output.stream(control & TO_STANDARD_ERROR != 0));
        *records = rest;
        Some(())
    }

    fn clear(&mut self) {
        // SAFETY: the allocation is aligned host memory, and no kernel is using it.
        unsafe { (self.address as *mut [u32; 2]).write([0, self.capacity]) }
    }
}
