//! The caller's memory. It is touched only here, under a guard that turns a fault into an error.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use coxa_host::catch_fault;
use coxa_runtime::{Error, Extent, Lock, Region, Result, ensure, error, memory};

/// Memory that the call does not itself read or write, or some other opaque pointer.
pub type Address = u64;

/// No smaller than any page, so one touch in each shows that all of a range is there.
const PROBE_STEP: u64 = 4096;
/// Longer than any symbol or path, and short enough to refuse a string with no end quickly.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// The longest list that a call takes.
const MAX_LIST_BYTES: usize = 1 << 32;

/// # Safety
///
/// Every pattern of bits must be a value of the type.
pub unsafe trait Plain: Copy + 'static {
    fn zeroed() -> Self {
        // SAFETY: the trait's condition.
        unsafe { std::mem::zeroed() }
    }
}

// SAFETY: as for the elements.
unsafe impl<T: Plain, const LENGTH: usize> Plain for [T; LENGTH] {}
// SAFETY: it is an integer.
unsafe impl<T: 'static> Plain for Pointer<T> {}

/// How a value appears in logs and diagnoses.
pub trait Argument {
    fn show(&self) -> String;
}

macro_rules! numbers {
    ($format:literal: $($type:ty),*) => {$(
        // SAFETY: it is a number.
        unsafe impl Plain for $type {}

        impl Argument for $type {
            fn show(&self) -> String {
                format!($format, self)
            }
        }
    )*};
}

numbers!("{}": u8, u16, u32, i32, usize, f32);
numbers!("{:#x}": u64);

/// Declares structures of the C API. Their fields are plain data, named as in HIP's headers.
macro_rules! c_structs {
    ($($(#[$attribute:meta])* struct $name:ident = $c_name:literal { $($field:ident: $type:ty,)* })*) => {
        $(
            $(#[$attribute])*
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            pub struct $name {
                $(pub $field: $type,)*
            }

            // SAFETY: the bounds hold every field to the same condition.
            unsafe impl $crate::caller::Plain for $name where $($type: $crate::caller::Plain,)* {}

            impl $crate::caller::Argument for $name {
                fn show(&self) -> String {
                    format!("{self:?}")
                }
            }
        )*

        #[cfg(test)]
        #[test]
        fn layouts_are_those_of_the_headers() {
            $crate::layout_check::check(&[$((
                $c_name,
                size_of::<$name>(),
                &[$((stringify!($field), std::mem::offset_of!($name, $field)),)*],
            ),)*]);
        }
    };
}

/// Declares the type of a handle in the C API.
macro_rules! handle_type {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub u64);

        // SAFETY: it is an integer.
        unsafe impl $crate::caller::Plain for $name {}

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

impl<T: Plain> Pointer<T> {
    pub fn new(address: Address) -> Self {
        Self(address, PhantomData)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn cast<Other: Plain>(self) -> Pointer<Other> {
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
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the target is a local of that size, and any bits make a `T`.
        unsafe {
            copy(value.as_mut_ptr() as u64, self.0, size_of::<T>(), self.0).map(|()| value.assume_init())
        }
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
        probe(self.0, length.saturating_mul(size_of::<T>()) as u64, Access::Write)
    }

    /// An empty list may be null.
    pub fn read_list(self, length: usize) -> Result<Vec<T>> {
        let bytes = length.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= MAX_LIST_BYTES);
        let bytes = bytes.ok_or_else(|| error!(InvalidValue, "a list of {length} elements is over 4 GiB"))?;
        probe(self.0, bytes as u64, Access::Read)?;
        let mut list = Vec::new();
        list.try_reserve_exact(length).map_err(|_| error!(OutOfMemory, "could not copy {bytes} bytes"))?;
        list.resize(length, T::zeroed());
        // SAFETY: the target is the list, and any bits make a `T`.
        unsafe { copy(list.as_mut_ptr() as u64, self.0, bytes, self.0) }?;
        Ok(list)
    }

    pub fn write_list(self, values: &[T]) -> Result<()> {
        // SAFETY: the caller named this memory for the result.
        unsafe { copy(self.0, values.as_ptr() as u64, size_of_val(values), self.0) }
    }
}

/// A string that ends with a zero byte.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Text(pub Address);

// SAFETY: it is an integer.
unsafe impl Plain for Text {}

impl Text {
    pub fn bytes(self) -> Result<Vec<u8>> {
        self.bytes_up_to(MAX_TEXT_BYTES)
    }

    pub fn bytes_up_to(self, limit: usize) -> Result<Vec<u8>> {
        let length = || {
            // SAFETY: a fault is caught.
            unsafe { libc::strnlen(self.0 as *const _, limit) }
        };
        // SAFETY: `strnlen` holds nothing.
        let length = unsafe { catch_fault(length) }.map_err(|_| inaccessible(self.0, Access::Read))?;
        ensure!(length < limit, InvalidValue, "the string at {:#x} has no end within {limit} bytes", self.0);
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
        match self.bytes_up_to(512) {
            Ok(bytes) => format!("\"{}\"", bytes.escape_ascii()),
            Err(_) => self.0.show(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub fn read_bytes(address: Address, buffer: &mut [u8]) -> Result<()> {
    // SAFETY: the target is the buffer.
    unsafe { copy(buffer.as_mut_ptr() as u64, address, buffer.len(), address) }
}

/// # Safety
///
/// The target must be memory that may be overwritten. `theirs` is the side that came from the caller.
unsafe fn copy(target: u64, source: u64, bytes: usize, theirs: u64) -> Result<()> {
    let access = if theirs == source { Access::Read } else { Access::Write };
    if bytes == 0 {
        return Ok(());
    }
    if theirs == 0 {
        return Err(inaccessible(0, access));
    }
    // SAFETY: the copy holds nothing, and a fault is caught.
    unsafe { catch_fault(|| ptr::copy(source as *const u8, target as *mut u8, bytes)) }
        .map_err(|_| inaccessible(theirs, access))
}

/// Checks that the bytes are there, and leaves their values as they are.
pub fn probe(address: Address, bytes: u64, access: Access) -> Result<()> {
    probe_box(Region::linear(address), Extent::linear(bytes), access)
}

pub fn probe_box(region: Region, extent: Extent, access: Access) -> Result<()> {
    if extent.is_empty() {
        return Ok(());
    }
    ensure!(region.span(extent).is_some(), InvalidValue, "the size overflows the address space");
    if region.address == 0 {
        return Err(inaccessible(0, access));
    }
    let touch_all = || {
        for row in 0..extent.rows.saturating_mul(extent.slices) {
            let start = region.row(extent, row);
            let mut address = start;
            while address < start + extent.row_bytes {
                // SAFETY: a fault is caught.
                unsafe { touch(address, access) };
                address = (address / PROBE_STEP + 1).saturating_mul(PROBE_STEP);
            }
        }
    };
    // SAFETY: the loop holds nothing.
    unsafe { catch_fault(touch_all) }
        .map_err(|fault| inaccessible(fault.address.unwrap_or(region.address), access))
}

/// # Safety
///
/// A fault must be caught.
unsafe fn touch(address: u64, access: Access) {
    use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
    // SAFETY: the function's condition. The write is atomic, because earlier work may still be using the byte.
    unsafe {
        match access {
            Access::Read => _ = (address as *const u8).read_volatile(),
            Access::Write => {
                _ = AtomicU8::from_ptr(address as *mut u8).fetch_or(std::hint::black_box(0), Relaxed)
            }
        }
    }
}

/// How many of the first `bytes` can be read.
pub fn readable_length(address: Address, bytes: u64) -> u64 {
    let mut length = 0;
    while length < bytes && probe(address + length, 1, Access::Read).is_ok() {
        length += PROBE_STEP - (address + length) % PROBE_STEP;
    }
    length.min(bytes)
}

/// Checks that a function pointer leads to executable memory, which is all that can be known of it.
pub fn check_function(address: Address) -> Result<()> {
    /// Read again only for an address outside them all.
    static EXECUTABLE: Lock<Vec<Range<u64>>> = Lock::new(Vec::new());
    probe(address, 1, Access::Read).map_err(|error| error.about("the function"))?;
    let mut known = EXECUTABLE.lock();
    let is_among = |ranges: &[Range<u64>]| ranges.iter().any(|range| range.contains(&address));
    if !is_among(&known) {
        let Ok(maps) = std::fs::read("/proc/self/maps") else { return Ok(()) };
        *known = String::from_utf8_lossy(&maps).lines().filter_map(executable_range).collect();
    }
    ensure!(is_among(&known), InvalidValue, "the function {address:#x} is data, not code");
    Ok(())
}

fn executable_range(line: &str) -> Option<Range<u64>> {
    let (range, permissions) = line.split_once(' ')?;
    let (start, end) = range.split_once('-').filter(|_| permissions.as_bytes().get(2) == Some(&b'x'))?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}

#[cold]
fn inaccessible(address: Address, access: Access) -> Error {
    let verb = if access == Access::Read { "read" } else { "written" };
    match memory::describe(address) {
        _ if address == 0 => error!(InvalidValue, "a pointer that must be {verb} is null"),
        Some(place) => error!(InvalidValue, "{address:#x} cannot be {verb}; it is {place}"),
        None => error!(InvalidValue, "the memory at {address:#x} cannot be {verb}"),
    }
}
