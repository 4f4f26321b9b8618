//! Reads device code from an address that the program gave: a bundle, a code object or a fat binary's wrapper.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use coxa_host::caller::readable_length;
use coxa_isa::Target;
use coxa_object::kpack::{self, Marker, Reference};
use coxa_object::{Bundle, Entry, FatBinary, container_length};
use coxa_runtime::{Context, Result, chosen_target, diagnostics, error};

use crate::caller::{self, Address, Pointer};

const FAT_BINARY_MAGIC: u32 = 0x4849_5046;
/// Where a wrapper holds the address of its bundle or its marker, after the magic number and a version.
const WRAPPER_ADDRESS_OFFSET: u64 = 8;

/// The known processors that there is code for. It is empty if that cannot be read.
pub fn targets(address: Address) -> Vec<Target> {
    borrow(address).map(|binary| binary.targets()).unwrap_or_default()
}

/// A bundle that owns the one entry which suits a device.
pub fn copy_code_for(context: &Context, address: Address) -> Result<Bundle> {
    let target = context.properties().target_id();
    match borrow(address)? {
        FatBinary::Referenced(reference) => {
            // It is parsed here so that an error names the archive.
            let object = explaining_wait(|| {
                reference.choose(target)?.load().map_err(|cause| reference.in_context(cause, Some(target)))
            })?;
            Ok(Bundle::parse(object.into_bytes())?)
        }
        FatBinary::Embedded(bytes) => keep_code_for(context, &Bundle::parse(bytes)?),
        FatBinary::Archived(bundle) => keep_code_for(context, &bundle),
    }
}

/// The same for a bundle that has been read.
pub fn keep_code_for(context: &Context, bundle: &Bundle) -> Result<Bundle> {
    let target = context.properties().target_id();
    let Some(spirv) = bundle.spirv_for(target) else { return copy(bundle.choose(target)?.0) };
    // The compiler's reads are not guarded.
    copy(spirv)?;
    copy(&diagnostics::explain_wait(
        || "SPIR-V to be compiled".into(),
        || coxa_rtc::code_for(bundle, target),
    )?)
}

/// Gives `take` the code that a device is likely to run, with none open. Unpacking all of a large library would take
/// long, so packed code is left alone unless the host's code beside it has line tables.
pub fn with_debuggable_code(wrapper: Address, take: fn(&[u8])) {
    let choose = |binary: FatBinary| binary.choose(chosen_target(|| binary.targets())).ok();
    let host_has_lines = || {
        let file = file_at(wrapper).and_then(|path| std::fs::File::open(path).ok());
        file.is_some_and(coxa_object::file_has_lines)
    };
    let Ok(binary) = borrow(wrapper) else { return };
    let is_plain = matches!(&binary, FatBinary::Embedded(bytes) if bytes.starts_with(b"__"));
    if let Some(Ok(bytes)) =
        (is_plain || host_has_lines()).then(|| choose(binary)).flatten().map(|it| it.bytes())
    {
        take(&bytes);
    }
}

fn copy(entry: &Entry) -> Result<Bundle> {
    let Some(bytes) = entry.plain_bytes() else {
        return Ok(Bundle::parse(explaining_wait(|| entry.bytes())?)?);
    };
    let copy = Pointer::<u8>::new(bytes.as_ptr() as u64).read_list(bytes.len());
    Ok(Bundle::parse(copy.map_err(|cause| error!(InvalidImage, "the image is cut short: {cause}"))?)?)
}

fn explaining_wait<T>(unpack: impl FnOnce() -> T) -> T {
    diagnostics::explain_wait(|| "device code to be unpacked".into(), unpack)
}

/// The result borrows the caller's memory, so do not keep it.
fn borrow(mut address: Address) -> Result<FatBinary> {
    let wrapped = || Pointer::<Address>::new(address + WRAPPER_ADDRESS_OFFSET).read();
    match Pointer::<u32>::new(address).read()? {
        FAT_BINARY_MAGIC => address = wrapped()?,
        kpack::WRAPPER_MAGIC => return reference(address, wrapped()?).map(FatBinary::Referenced),
        _ => {}
    }
    let read =
        |offset, buffer: &mut [u8]| caller::read_bytes(address.saturating_add(offset as u64), buffer).is_ok();
    let mut length = container_length(read)? as u64;
    // An uncompressed bundle, which starts with `__`, is not probed: a large library's would take long to page in.
    if Pointer::<[u8; 2]>::new(address).read()? != *b"__" {
        length = readable_length(address, length);
    }
    // SAFETY: parsing reads only what was found readable, and entries are then read through the guard.
    Ok(FatBinary::Embedded(
        unsafe { std::slice::from_raw_parts(address as *const u8, length as usize) }.into(),
    ))
}

fn reference(wrapper: Address, marker: Address) -> Result<Reference> {
    let bytes =
        Pointer::<u8>::new(marker).read_list(readable_length(marker, Marker::MAX_BYTES as u64) as usize)?;
    let library = file_at(wrapper).ok_or_else(|| {
        error!(
            InvalidImage,
            "its kpack archives lie beside its file, and /proc/self/maps names none for {wrapper:#x}"
        )
    })?;
    Ok(Reference {
        marker: Marker::parse(&bytes)
            .map_err(|cause| error!(InvalidImage, "{}: {cause}", library.display()))?,
        index: Pointer::<u32>::new(wrapper + kpack::WRAPPER_INDEX_OFFSET as u64).read()?,
        library,
    })
}

/// The file that is mapped at an address. Unlike the loader's name for it, this has no links, and stays right after
/// the program has changed its folder.
fn file_at(address: Address) -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let range = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
        let (start, end) = (u64::from_str_radix(range.0, 16).ok()?, u64::from_str_radix(range.1, 16).ok()?);
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        (start..end).contains(&address).then(|| OsStr::from_bytes(path).into())
    })
}
