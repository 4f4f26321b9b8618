//! The types of the C API's arguments, and HIP's errors for a bad pointer. `coxa_host::caller` does the copying.

use std::marker::PhantomData;

use coxa_host::caller::{self, AccessMode, AnyBitPattern, BadAddress, ListError, Pod, Zeroable};
use coxa_runtime::{Error, Extent, Region, Result, ensure, error, memory};

/// Memory that the call does not itself read or write, or some other opaque pointer.
pub type Address = u64;

/// Longer than any symbol or path, and short enough to refuse a string with no end quickly.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// The longest list that a call takes.
const MAX_LIST_BYTES: usize = 1 << 32;
/// The longest string that a log or a diagnosis shows.
const MAX_SHOWN_BYTES: usize = 512;

/// How a value appears in logs and diagnoses.
pub trait Argument {
    fn show(&self) -> String;
}

macro_rules! numbers {
    ($format:literal: $($type:ty),*) => {$(
        impl Argument for $type {
            fn show(&self) -> String {
                format!($format, self)
            }
        }
    )*};
}

numbers!("{}": u8, u16, u32, i32, usize, f32);
numbers!("{:#x}": u64);

/// Declares the type of a handle in the C API.
macro_rules! handle_type {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub u64);

        // SAFETY: it is an integer.
        unsafe impl coxa_host::caller::Zeroable for $name {}
        // SAFETY: it is an integer.
        unsafe impl coxa_host::caller::Pod for $name {}

        impl $crate::caller::Argument for $name {
            fn show(&self) -> String {
                format!("{:#x}", self.0)
            }
        }
    };
}

/// A pointer to a value, or to the first of a list, that the call reads or writes.
#[repr(transparent)]
pub struct Pointer<T>(pub Address, PhantomData<fn() -> T>);

impl<T> Clone for Pointer<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Pointer<T> {}

// SAFETY: it is an integer.
unsafe impl<T> Zeroable for Pointer<T> {}
// SAFETY: it is an integer.
unsafe impl<T: 'static> Pod for Pointer<T> {}

impl<T> std::fmt::Debug for Pointer<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

impl<T> Argument for Pointer<T> {
    fn show(&self) -> String {
        format!("{self:?}")
    }
}

impl<T: AnyBitPattern> Pointer<T> {
    pub fn new(address: Address) -> Self {
        Self(address, PhantomData)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn cast<Other: AnyBitPattern>(self) -> Pointer<Other> {
        Pointer::new(self.0)
    }

    /// The element at `index`, of a list that is not null.
    pub fn at(self, index: usize) -> Self {
        Self::new(if self.is_null() {
            0
        } else {
            self.0.saturating_add(index.saturating_mul(size_of::<T>()) as u64)
        })
    }

    pub fn read(self) -> Result<T> {
        caller::read(self.0).map_err(|_| inaccessible(self.0, AccessMode::Read))
    }

    pub fn write(self, value: T) -> Result<()> {
        self.write_list(&[value])
    }

    /// For a result that the caller may decline with a null pointer.
    pub fn write_unless_null(self, value: T) -> Result<()> {
        if self.is_null() { Ok(()) } else { self.write(value) }
    }

    /// Checks the pointer before `make` runs, so that a bad one leaves nothing made.
    pub fn write_with(self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        self.check_writable()?;
        self.write(make()?)
    }

    pub fn check_writable(self) -> Result<()> {
        self.check_list_writable(1)
    }

    pub fn check_list_writable(self, length: usize) -> Result<()> {
        probe(self.0, length.saturating_mul(size_of::<T>()) as u64, AccessMode::Write)
    }

    /// An empty list may be null.
    pub fn read_list(self, length: usize) -> Result<Vec<T>> {
        let bytes = length.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= MAX_LIST_BYTES);
        let bytes = bytes.ok_or_else(|| error!(InvalidValue, "a list of {length} elements is over 4 GiB"))?;
        caller::read_vec(self.0, length).map_err(|cause| match cause {
            ListError::BadAddress(BadAddress(address)) => inaccessible(address, AccessMode::Read),
            ListError::Overflow => overflow(),
            ListError::OutOfMemory => error!(OutOfMemory, "could not copy {bytes} bytes"),
        })
    }

    pub fn write_list(self, values: &[T]) -> Result<()> {
        caller::write(self.0, values).map_err(|_| inaccessible(self.0, AccessMode::Write))
    }
}

/// A string that ends with a zero byte.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Text(pub Address);

// SAFETY: it is an integer.
unsafe impl Zeroable for Text {}
// SAFETY: it is an integer.
unsafe impl Pod for Text {}

impl Text {
    pub fn bytes(self) -> Result<Vec<u8>> {
        self.bytes_up_to(MAX_TEXT_BYTES)
    }

    pub fn bytes_up_to(self, limit: usize) -> Result<Vec<u8>> {
        let length = caller::string_length(self.0, limit)
            .map_err(|_| inaccessible(self.0, AccessMode::Read))?
            .ok_or_else(|| {
                error!(InvalidValue, "the string at {:#x} has no end within {limit} bytes", self.0)
            })?;
        Pointer::new(self.0).read_list(length)
    }

    /// A name, which must not be empty.
    pub fn name(self) -> Result<String> {
        let bytes = self.bytes()?;
        ensure!(!bytes.is_empty(), InvalidValue, "the name is empty");
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Argument for Text {
    fn show(&self) -> String {
        match self.bytes_up_to(MAX_SHOWN_BYTES) {
            Ok(bytes) => format!("\"{}\"", bytes.escape_ascii()),
            Err(_) => self.0.show(),
        }
    }
}

pub fn read_bytes(address: Address, buffer: &mut [u8]) -> Result<()> {
    caller::read_into(address, buffer).map_err(|_| inaccessible(address, AccessMode::Read))
}

/// Checks that the bytes can be accessed, and leaves their values as they are.
pub fn probe(address: Address, bytes: u64, mode: AccessMode) -> Result<()> {
    address.checked_add(bytes).ok_or_else(overflow)?;
    caller::probe(address, bytes, mode).map_err(|BadAddress(address)| inaccessible(address, mode))
}

/// As [`probe`], for a 2-D or 3-D region.
pub fn probe_box(region: Region, extent: Extent, mode: AccessMode) -> Result<()> {
    if extent.is_empty() {
        return Ok(());
    }
    region.span(extent).ok_or_else(overflow)?;
    let rows = 0..extent.rows.saturating_mul(extent.slices);
    let offsets = rows.map(|row| region.row(extent, row) - region.address);
    caller::probe_rows(region.address, offsets, extent.row_bytes, mode)
        .map_err(|BadAddress(address)| inaccessible(address, mode))
}

/// Checks that a function pointer leads to executable memory, which is all that can be known of it.
pub fn check_function(address: Address) -> Result<()> {
    probe(address, 1, AccessMode::Read).map_err(|error| error.about("the function"))?;
    ensure!(caller::is_executable(address), InvalidValue, "the function {address:#x} is data, not code");
    Ok(())
}

#[cold]
fn overflow() -> Error {
    error!(InvalidValue, "the size overflows the address space")
}

#[cold]
fn inaccessible(address: Address, mode: AccessMode) -> Error {
    let verb = if mode == AccessMode::Read { "read" } else { "written" };
    match memory::describe(address) {
        _ if address == 0 => error!(InvalidValue, "a pointer that must be {verb} is null"),
        Some(place) => error!(InvalidValue, "{address:#x} cannot be {verb}; it is {place}"),
        None => error!(InvalidValue, "the memory at {address:#x} cannot be {verb}"),
    }
}
