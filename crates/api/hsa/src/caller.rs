//! The caller's memory and callbacks. A bad pointer is a status.

use coxa_host::catch_fault;
use coxa_hsa_abi::{Status, Visitor};

use crate::entry::Result;

/// Far more than any list or name that HSA passes.
const MAX_ITEMS: u64 = 1 << 20;

fn copy(target: u64, source: u64, bytes: usize) -> Result {
    ensure!(bytes == 0 || target != 0 && source != 0, ERROR_INVALID_ARGUMENT, "a pointer is null");
    if bytes == 0 {
        return Ok(());
    }
    // SAFETY: one side is a live local, a fault on the other is caught, and the closure holds nothing.
    unsafe { catch_fault(|| std::ptr::copy(source as *const u8, target as *mut u8, bytes)) }.map_err(
        |fault| {
            error!(
                ERROR_INVALID_ARGUMENT,
                "{:#x} is not mapped for this access",
                fault.address.unwrap_or(source)
            )
        },
    )
}

pub fn write<T: Copy>(target: u64, value: T) -> Result {
    write_all(target, &[value])
}

pub fn write_all<T: Copy>(target: u64, values: &[T]) -> Result {
    copy(target, values.as_ptr() as u64, size_of_val(values))
}

/// Fills `N` bytes, of which the last at least is zero.
pub fn write_text<const N: usize>(target: u64, text: &str) -> Result {
    let mut field = [0u8; N];
    field[..N - 1].iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte);
    write(target, field)
}

/// `T` is made of integers.
pub fn read<T: Copy + Default>(source: u64) -> Result<T> {
    Ok(read_all(source, 1)?[0])
}

pub fn read_all<T: Copy + Default>(source: u64, count: u64) -> Result<Vec<T>> {
    ensure!(count <= MAX_ITEMS, ERROR_INVALID_ARGUMENT, "a list of {count} is over the limit of {MAX_ITEMS}");
    let mut values = vec![T::default(); count as usize];
    copy(values.as_mut_ptr() as u64, source, size_of_val(&values[..])).map(|()| values)
}

/// In pieces, so that a false length fails where the memory ends.
pub fn read_bytes(source: u64, length: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for start in (0..length).step_by(MAX_ITEMS as usize) {
        bytes.extend(read_all::<u8>(source.wrapping_add(start), MAX_ITEMS.min(length - start))?);
    }
    Ok(bytes)
}

pub fn read_text(source: u64) -> Result<String> {
    let mut bytes = Vec::new();
    for offset in 0..MAX_ITEMS {
        match read::<u8>(source + offset)? {
            0 => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
            byte => bytes.push(byte),
        }
    }
    Err(error!(ERROR_INVALID_ARGUMENT, "a name is over {MAX_ITEMS} bytes long"))
}

pub fn required<F>(callback: Option<F>) -> Result<F> {
    callback.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "the callback is null"))
}

/// Stops at a status other than success, and passes it on.
pub fn visit_with(handles: impl IntoIterator<Item = u64>, call: impl Fn(u64) -> Status) -> Result {
    handles
        .into_iter()
        .map(call)
        .find(|&status| status != Status::SUCCESS)
        .map_or(Ok(()), |status| Err(status.into()))
}

pub fn visit(handles: impl IntoIterator<Item = u64>, visitor: Option<Visitor>, data: u64) -> Result {
    let visitor = required(visitor)?;
    // SAFETY: the caller gave this function for these arguments.
    visit_with(handles, |handle| unsafe { visitor(handle, data) })
}

/// Newer clients ask for attributes that this version lacks, and carry on.
pub fn unknown_attribute() -> Result {
    Err(Status::ERROR_INVALID_ARGUMENT.into())
}
