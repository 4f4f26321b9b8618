//! Typed device memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use coxa_runtime::{Allocation, Command, Extent, Fill, MemoryKind, Region, Transfer, error, memory};

use crate::error::{Public, require};
use crate::{Device, Pod, Result};

/// Something that keeps device memory alive.
pub(crate) type KeepAlive = Arc<dyn Send + Sync>;

/// An array in device memory. A clone or a [`slice`](Buffer::slice) refers to the same memory.
///
/// Its reads and writes come after the work queued on all the device's streams, and return that work's failure.
/// Dropping the last buffer that refers to the memory waits for that work too.
#[derive(Clone)]
pub struct Buffer<T> {
    pub(crate) device: Device,
    pub(crate) keep_alive: KeepAlive,
    address: u64,
    length: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// The contents are uninitialised, so the caller must fill them.
    pub(crate) fn allocate(device: Device, length: usize) -> Result<Self> {
        let too_large = || error!(OutOfMemory, "{length} elements of {} bytes overflow", size_of::<T>());
        let bytes = length.checked_mul(size_of::<T>()).ok_or_else(too_large).public()?;
        // A buffer frees itself, so the checker must not expect the program to.
        let allocation =
            memory::allocate_internal(device.context()?, MemoryKind::Device, bytes.max(1) as u64, "Coxa")
                .public()?;
        Ok(Self::from_parts(device, allocation.address, length, Arc::new(Owned(allocation))))
    }

    pub(crate) fn from_parts(device: Device, address: u64, length: usize, keep_alive: KeepAlive) -> Self {
        Self { device, keep_alive, address, length, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The pointer that kernels see, to put in a struct. The number does not keep the memory alive.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Some of its elements.
    ///
    /// ```
    /// let numbers = coxa::Device::open(0)?.upload(&[1u16, 2, 3, 4])?;
    /// numbers.slice(1..3)?.write(&[20, 30])?;
    /// assert_eq!(numbers.to_vec()?, [1, 20, 30, 4]);
    /// assert!(numbers.slice(..5).is_err());
    /// # Ok::<(), coxa::Error>(())
    /// ```
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.length,
        };
        require!(start <= end && end <= self.length, "{start}..{end} is not within 0..{}", self.length);
        let address = self.address + (start * size_of::<T>()) as u64;
        Ok(Self::from_parts(self.device, address, end - start, self.keep_alive.clone()))
    }

    /// Copies `values`, which must be as long, into the buffer.
    pub fn write(&self, values: &[T]) -> Result<()> {
        self.check_length(values.len())?;
        self.run(Command::Copy(Transfer::linear(self.address, values.as_ptr() as u64, self.bytes())))
    }

    /// Copies the buffer into `values`, which must be as long.
    pub fn read(&self, values: &mut [T]) -> Result<()> {
        self.check_length(values.len())?;
        self.run(Command::Copy(Transfer::linear(values.as_mut_ptr() as u64, self.address, self.bytes())))
    }

    /// A copy of its elements.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.length];
        self.read(&mut values).map(|()| values)
    }

    pub(crate) fn clear(&self) -> Result<()> {
        self.run(Command::Fill(self.fill_command(T::zeroed())?))
    }

    pub(crate) fn fill_command(&self, value: T) -> Result<Fill> {
        let bytes = bytemuck::bytes_of(&value);
        let repeats = |&period: &usize| {
            bytes.len().is_multiple_of(period) && bytes.chunks(period).all(|chunk| *chunk == bytes[..period])
        };
        let no_pattern = || error!(InvalidValue, "a fill's value must repeat every 1, 2, 4 or 8 bytes");
        let period = [1, 2, 4, 8].into_iter().find(repeats).ok_or_else(no_pattern).public()?;
        Ok(Fill {
            target: Region::linear(self.address),
            extent: Extent::linear(self.bytes()),
            value: bytes.iter().take(period).rfold(0, |value, &byte| value << 8 | u64::from(byte)),
            element_bytes: period as u8,
        })
    }

    pub(crate) fn copy_command(&self, source: &Self) -> Result<Transfer> {
        self.device.check_owns(source.device, "source")?;
        self.check_length(source.length)?;
        require!(self.address.abs_diff(source.address) >= self.bytes(), "the source and the target overlap");
        Ok(Transfer::linear(self.address, source.address, self.bytes()))
    }

    fn bytes(&self) -> u64 {
        (self.length * size_of::<T>()) as u64
    }

    fn check_length(&self, other: usize) -> Result<()> {
        require!(other == self.length, "the buffer has {} elements, and the other side {other}", self.length);
        Ok(())
    }

    /// It returns only when the command is over, so the command may hold borrowed memory.
    fn run(&self, command: Command) -> Result<()> {
        let stream = self.device.context()?.legacy_stream();
        if self.bytes() == 0 { stream.synchronize() } else { stream.run(command) }.public()
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Buffer<{}>({} at {:#x})", std::any::type_name::<T>(), self.length, self.address)
    }
}

struct Owned(Arc<Allocation>);

impl Drop for Owned {
    fn drop(&mut self) {
        // A host function cannot wait for its own device, so another thread does that for it.
        if !coxa_platform::is_forked() && memory::free(&self.0).is_err() {
            let allocation = self.0.clone();
            _ = coxa_runtime::spawn("coxa-free", move || _ = memory::free(&allocation));
        }
    }
}
