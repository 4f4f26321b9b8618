//! The work that a stream, a capture or a graph holds.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::marker::Timestamp;
use crate::{ErrorCode, Launch, Marker, Result};

/// Receives the code of an earlier failure in its stream, if one has not been reported yet.
pub type HostFunction = Arc<dyn Fn(Option<ErrorCode>) -> Result<()> + Send + Sync>;

/// One step of a stream. Its arguments have been checked.
#[derive(Clone)]
pub enum Command {
    Launch(Arc<Launch>),
    Copy(Transfer),
    Fill(Fill),
    WaitValue(ValueWait),
    /// Runs on one of the runtime's threads, after the device has finished all earlier work.
    Host(HostFunction),
    /// Blocks the stream until another stream reaches a marker.
    Wait(Marker),
    /// Records when the stream reaches this point. [`Stream::mark`](crate::Stream::mark) makes these.
    Timestamp(Arc<OnceLock<Timestamp>>),
}

/// The size of a *box*: a block of memory with up to three dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub row_bytes: u64,
    pub rows: u64,
    pub slices: u64,
}

impl Extent {
    pub fn linear(bytes: u64) -> Self {
        Self { row_bytes: bytes, rows: 1, slices: 1 }
    }

    pub fn is_empty(&self) -> bool {
        self.row_bytes == 0 || self.rows == 0 || self.slices == 0
    }

    pub fn bytes(&self) -> u64 {
        self.row_bytes.saturating_mul(self.rows).saturating_mul(self.slices)
    }
}

/// Where a box of memory starts, and how far apart its rows and slices lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub address: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

impl Region {
    pub fn linear(address: u64) -> Self {
        Self { address, row_pitch: 0, slice_pitch: 0 }
    }

    /// The distance from the first byte of a box, which must not be empty, to its end. `None` if that overflows.
    pub fn span(&self, extent: Extent) -> Option<u64> {
        let rows = (extent.rows - 1).checked_mul(self.row_pitch)?;
        let slices = (extent.slices - 1).checked_mul(self.slice_pitch)?;
        let span = rows.checked_add(slices)?.checked_add(extent.row_bytes)?;
        self.address.checked_add(span).map(|_| span)
    }

    /// Where a row starts, counting rows through all slices.
    pub fn row(&self, extent: Extent, index: u64) -> u64 {
        self.address + index / extent.rows * self.slice_pitch + index % extent.rows * self.row_pitch
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub target: Region,
    pub source: Region,
    pub extent: Extent,
}

impl Transfer {
    pub fn linear(target: u64, source: u64, bytes: u64) -> Self {
        Self { target: Region::linear(target), source: Region::linear(source), extent: Extent::linear(bytes) }
    }
}

/// Repeats the low `element_bytes` (1, 2, 4 or 8) of `value` along each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill {
    pub target: Region,
    pub extent: Extent,
    pub value: u64,
    pub element_bytes: u8,
}

/// Blocks the stream until the aligned word of 4 or 8 bytes at `address` passes a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueWait {
    pub address: u64,
    pub word_bytes: u8,
    pub comparison: Comparison,
    pub value: u64,
    pub mask: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    AtLeast,
    Equal,
    /// Some bit is set in both.
    And,
    /// Some bit is clear in both.
    Nor,
}

impl ValueWait {
    /// Polls the word, with exponential backoff, until it passes the test.
    pub fn poll(&self, read: impl Fn() -> Result<u64>) -> Result<()> {
        const MAX_PAUSE: Duration = Duration::from_millis(1);
        let mut pause = Duration::from_micros(1);
        while !self.accepts(read()?) {
            std::thread::sleep(pause);
            pause = MAX_PAUSE.min(pause + pause / 4);
        }
        Ok(())
    }

    fn accepts(&self, word: u64) -> bool {
        let word = word & self.mask;
        match self.comparison {
            Comparison::AtLeast => word >= self.value,
            Comparison::Equal => word == self.value,
            Comparison::And => word & self.value != 0,
            Comparison::Nor => !(word | self.value) & self.mask != 0,
        }
    }
}
