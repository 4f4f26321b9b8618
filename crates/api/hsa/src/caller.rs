//! HSA's statuses for a caller's bad pointers and callbacks. `coxa_host::caller` does the copying.

use coxa_host::caller::{self, AnyBitPattern, BadAddress, ListError};
use coxa_hsa_abi::{Status, Visitor};

use crate::error::{Error, Result};

/// Far more than any list or name that HSA passes.
const MAX_ITEMS: usize = 1 << 20;

impl From<BadAddress> for Error {
    fn from(BadAddress(address): BadAddress) -> Self {
        match address {
            0 => error!(ERROR_INVALID_ARGUMENT, "a pointer is null"),
            _ => error!(ERROR_INVALID_ARGUMENT, "{address:#x} is not mapped for this access"),
        }
    }
}

pub fn write<T: Copy>(target: u64, value: T) -> Result {
    write_list(target, &[value])
}

pub fn write_list<T: Copy>(target: u64, values: &[T]) -> Result {
    Ok(caller::write(target, values)?)
}

/// Sets a handle or pointer to null. A call does this first, so that a bad `result` fails before anything is made.
pub fn clear_result(result: u64) -> Result {
    write(result, 0u64)
}

/// Writes a C string into an array of `N` bytes, cut short or padded with zeros.
pub fn write_text<const N: usize>(target: u64, text: &str) -> Result {
    let mut field = [0u8; N];
    let length = text.len().min(N - 1);
    field[..length].copy_from_slice(&text.as_bytes()[..length]);
    write(target, field)
}

pub fn read<T: AnyBitPattern>(source: u64) -> Result<T> {
    Ok(caller::read(source)?)
}

pub fn read_list<T: AnyBitPattern>(source: u64, count: u32) -> Result<Vec<T>> {
    let count = count as usize;
    ensure!(count <= MAX_ITEMS, ERROR_INVALID_ARGUMENT, "a list of {count} is over the limit of {MAX_ITEMS}");
    read_vec(source, count)
}

/// Has no limit, since a code object can be of any size.
pub fn read_bytes(source: u64, length: u64) -> Result<Vec<u8>> {
    read_vec(source, length as usize)
}

fn read_vec<T: AnyBitPattern>(source: u64, count: usize) -> Result<Vec<T>> {
    caller::read_vec(source, count).map_err(|cause| match cause {
        ListError::BadAddress(address) => address.into(),
        ListError::Overflow => BadAddress(source).into(),
        ListError::OutOfMemory => error!(ERROR_OUT_OF_RESOURCES, "could not copy a list of {count}"),
    })
}

pub fn read_text(source: u64) -> Result<String> {
    let length = caller::string_length(source, MAX_ITEMS)?
        .ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "a name is over {MAX_ITEMS} bytes long"))?;
    Ok(String::from_utf8_lossy(&read_vec(source, length)?).into_owned())
}

pub fn required<F>(callback: Option<F>) -> Result<F> {
    callback.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "the callback is null"))
}

/// Stops at the first status other than success, and returns it.
pub fn visit_with(handles: impl IntoIterator<Item = u64>, call: impl Fn(u64) -> Status) -> Result {
    handles.into_iter().try_for_each(|handle| match call(handle) {
        Status::SUCCESS => Ok(()),
        status => Err(status.into()),
    })
}

pub fn visit(handles: impl IntoIterator<Item = u64>, visitor: Option<Visitor>, data: u64) -> Result {
    let visitor = required(visitor)?;
    // SAFETY: the caller gave this function for these arguments.
    visit_with(handles, |handle| unsafe { visitor(handle, data) })
}

pub fn unknown_attribute(attribute: u32) -> Result {
    Err(error!(ERROR_INVALID_ARGUMENT, "Coxa's HSA library does not know attribute {attribute:#x}"))
}
