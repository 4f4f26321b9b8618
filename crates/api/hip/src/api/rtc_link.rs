//! The run-time linker, under both its names: `hiprtcLink*`, and `hipLink*` with the runtime's error codes.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use coxa_rtc::{InputKind, Linker, RtcError};
use coxa_runtime::{ErrorCode, Handles, Lock, Result, ensure, error};

use super::rtc::{Failure, Outcome, Status, device_target, read_options, rtc_api};
use crate::Entry;
use crate::caller::{Address, Pointer, Text};

/// The two options that are not CUDA's alone: a list of strings for the code generator, and its length.
const CODE_GENERATOR_OPTIONS: u32 = 10000;
const CODE_GENERATOR_OPTION_COUNT: u32 = 10001;

handle_type!(LinkHandle);

static LINKS: Handles<Arc<Lock<Link>>> =
    Handles::new("link state", ErrorCode::InvalidValue, ErrorCode::InvalidHandle);

struct Link {
    linker: Linker,
    /// Each result is the caller's to read until the link is destroyed.
    outputs: Vec<Vec<u8>>,
}

/// Declares each call twice.
macro_rules! link_apis {
    ($($rtc_name:ident, $hip_name:ident, |$($argument:ident: $type:ty),*| $body:expr;)*) => {
        &[$(
            rtc_api!($rtc_name, "4.2", |$($argument: $type),*| $body),
            api!($hip_name, "6.4", |$($argument: $type),*| $body.map_err(|Failure(_, error)| error)),
        )*]
    };
}

pub const ENTRIES: &[Entry] = link_apis! {
    hiprtcLinkCreate, hipLinkCreate,
    |count: u32, options: Pointer<u32>, values: Pointer<Address>, link: Pointer<LinkHandle>|
        create(count, options, values, link);
    hiprtcLinkAddData, hipLinkAddData,
    |link: LinkHandle, kind: u32, data: Pointer<u8>, bytes: usize, name: Text,
     _count: u32, _options: Address, _values: Address|
        link.add(kind, name, || data.read_list(bytes));
    hiprtcLinkAddFile, hipLinkAddFile,
    |link: LinkHandle, kind: u32, path: Text, _count: u32, _options: Address, _values: Address|
        link.add(kind, path, || read_file(path));
    hiprtcLinkComplete, hipLinkComplete,
    |link: LinkHandle, code: Pointer<Address>, bytes: Pointer<usize>| link.complete(code, bytes);
    hiprtcLinkDestroy, hipLinkDestroy,
    |link: LinkHandle| LINKS.remove(link.0).map(drop).map_err(Failure::from);
};

fn create(count: u32, options: Pointer<u32>, values: Pointer<Address>, link: Pointer<LinkHandle>) -> Outcome {
    link.check_writable()?;
    let options = code_generator_options(count as usize, options, values)
        .map_err(|error| Failure(Status::InvalidOption, error))?;
    let linker = Linker::new(&options, device_target).map_err(failure)?;
    Ok(link.write(LinkHandle(LINKS.insert(Arc::new(Lock::new(Link { linker, outputs: Vec::new() })))))?)
}

fn code_generator_options(
    count: usize,
    options: Pointer<u32>,
    values: Pointer<Address>,
) -> Result<Vec<OsString>> {
    let (options, values) = (options.read_list(count)?, values.read_list(count)?);
    let value = |wanted| options.iter().position(|&option| option == wanted).map_or(0, |index| values[index]);
    read_options(Pointer::new(value(CODE_GENERATOR_OPTIONS)), value(CODE_GENERATOR_OPTION_COUNT) as usize)
}

impl LinkHandle {
    fn add(self, kind: u32, name: Text, contents: impl FnOnce() -> Result<Vec<u8>>) -> Outcome {
        let (link, kind, contents) = (LINKS.get(self.0)?, input_kind(kind)?, contents()?);
        let name = if name.0 == 0 { b"input".into() } else { name.bytes()? };
        link.lock().linker.add(kind, &String::from_utf8_lossy(&name), &contents).map_err(failure)
    }

    fn complete(self, code: Pointer<Address>, bytes: Pointer<usize>) -> Outcome {
        let link = LINKS.get(self.0)?;
        code.check_writable().and(bytes.check_writable())?;
        let mut link = link.lock();
        let output = link.linker.link().map_err(failure)?;
        code.write(output.as_ptr() as Address).and(bytes.write(output.len()))?;
        link.outputs.push(output);
        Ok(())
    }
}

fn input_kind(number: u32) -> Result<InputKind> {
    match number {
        100 => Ok(InputKind::Bitcode),
        101 => Ok(InputKind::BundledBitcode),
        102 => Ok(InputKind::Archive),
        103 => Err(error!(NotSupported, "Coxa does not support SPIR-V")),
        _ => Err(error!(
            InvalidValue,
            "the input kind {number} is not LLVM bitcode, a bundle of it or an archive"
        )),
    }
}

fn read_file(path: Text) -> Result<Vec<u8>> {
    let path = PathBuf::from(OsString::from_vec(path.bytes()?));
    let unreadable = |cause| error!(FileNotFound, "{cause}");
    ensure!(path.metadata().map_err(unreadable)?.is_file(), InvalidValue, "that is not a regular file");
    fs::read(&path).map_err(unreadable)
}

fn failure(cause: RtcError) -> Failure {
    Failure::of_tool(&cause, Status::Linking)
}
