//! The run-time linker, under both its names: `hiprtcLink*`, and `hipLink*` with the runtime's error codes.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use coxa_rtc::{InputKind, Linker, RtcError};
use coxa_runtime::{ErrorCode, Handles, Lock, Result, ensure, error};

use super::rtc::{
    HIPRTC_ERROR_INVALID_OPTION, HIPRTC_ERROR_LINKING, RtcFailure, RtcResult, device_target, read_options,
    rtc_api,
};
use crate::Entry;
use crate::Support::{Full, Note};
use crate::caller::{Address, Pointer, Text};

c_numbers! {
    u32 {
        hipJitOptionIRtoISAOptExt = 10000,
        hipJitOptionIRtoISAOptCountExt = 10001,
    }
    u32 {
        hipJitInputLLVMBitcode = 100,
        hipJitInputLLVMBundledBitcode = 101,
        hipJitInputLLVMArchivesOfBundledBitcode = 102,
        hipJitInputSpirv = 103,
    }
}

const ONLY_CODE_GENERATOR_OPTIONS: &str =
    "the `IRtoISAOpt` options apply; the others, which are CUDA's, are ignored";
const NO_INPUT_OPTIONS: &str = "the options of an input are ignored";

handle_type!(LinkHandle);

static LINKS: Handles<Arc<Lock<Link>>> =
    Handles::new("link state", ErrorCode::InvalidValue, ErrorCode::InvalidHandle);

struct Link {
    linker: Linker,
    /// Each result is the caller's to read until the link is destroyed.
    outputs: Vec<Vec<u8>>,
}

/// Declares each call under both its names.
macro_rules! link_apis {
    ($($rtc_name:ident, $hip_name:ident, $support:expr, |$($argument:ident: $type:ty),*| $body:expr;)*) => {
        &[$(
            rtc_api!($rtc_name, "4.2", $support, |$($argument: $type),*| $body),
            api!($hip_name, "6.4", $support, |$($argument: $type),*| $body.map_err(|RtcFailure(_, error)| error)),
        )*]
    };
}

pub const ENTRIES: &[Entry] = link_apis! {
    hiprtcLinkCreate, hipLinkCreate, Note(ONLY_CODE_GENERATOR_OPTIONS),
    |count: u32, options: Pointer<u32>, values: Pointer<Address>, link: Pointer<LinkHandle>|
        create(count, options, values, link);
    hiprtcLinkAddData, hipLinkAddData, Note(NO_INPUT_OPTIONS),
    |link: LinkHandle, kind: u32, data: Pointer<u8>, bytes: usize, name: Text,
     _count: u32, _options: Address, _values: Address|
        link.add(kind, name, || data.read_list(bytes));
    hiprtcLinkAddFile, hipLinkAddFile, Note(NO_INPUT_OPTIONS),
    |link: LinkHandle, kind: u32, path: Text, _count: u32, _options: Address, _values: Address|
        link.add(kind, path, || read_file(path));
    hiprtcLinkComplete, hipLinkComplete, Full,
    |link: LinkHandle, code: Pointer<Address>, bytes: Pointer<usize>| link.complete(code, bytes);
    hiprtcLinkDestroy, hipLinkDestroy, Full,
    |link: LinkHandle| LINKS.remove(link.0).map(drop).map_err(RtcFailure::from);
};

fn create(
    count: u32,
    options: Pointer<u32>,
    values: Pointer<Address>,
    link: Pointer<LinkHandle>,
) -> RtcResult {
    link.check_writable()?;
    let options = code_generator_options(count as usize, options, values)
        .map_err(|error| RtcFailure(HIPRTC_ERROR_INVALID_OPTION, error))?;
    let linker = Linker::new(&options, device_target).map_err(failure)?;
    Ok(link.write(LinkHandle(LINKS.insert(Arc::new(Lock::new(Link { linker, outputs: Vec::new() })))))?)
}

/// One option gives a list of strings for the code generator, and another the length of that list.
fn code_generator_options(
    count: usize,
    options: Pointer<u32>,
    values: Pointer<Address>,
) -> Result<Vec<OsString>> {
    let options = options.read_list(count)?;
    let values = values.read_list(count)?;
    let value = |wanted| options.iter().position(|&option| option == wanted).map_or(0, |index| values[index]);
    read_options(
        Pointer::new(value(hipJitOptionIRtoISAOptExt)),
        value(hipJitOptionIRtoISAOptCountExt) as usize,
    )
}

impl LinkHandle {
    fn add(self, kind: u32, name: Text, contents: impl FnOnce() -> Result<Vec<u8>>) -> RtcResult {
        let link = LINKS.get(self.0)?;
        let kind = input_kind(kind)?;
        let contents = contents()?;
        let name = if name.0 == 0 { b"input".into() } else { name.bytes()? };
        link.lock().linker.add(kind, &String::from_utf8_lossy(&name), &contents).map_err(failure)
    }

    fn complete(self, code: Pointer<Address>, bytes: Pointer<usize>) -> RtcResult {
        let link = LINKS.get(self.0)?;
        code.check_writable().and(bytes.check_writable())?;
        let mut link = link.lock();
        let output = coxa_runtime::diagnostics::explain_wait(|| "the linker".into(), || link.linker.link())
            .map_err(failure)?;
        code.write(output.as_ptr() as Address).and(bytes.write(output.len()))?;
        link.outputs.push(output);
        Ok(())
    }
}

fn input_kind(number: u32) -> Result<InputKind> {
    match number {
        hipJitInputLLVMBitcode => Ok(InputKind::Bitcode),
        hipJitInputLLVMBundledBitcode => Ok(InputKind::BundledBitcode),
        hipJitInputLLVMArchivesOfBundledBitcode => Ok(InputKind::Archive),
        hipJitInputSpirv => Ok(InputKind::Spirv),
        _ => Err(error!(
            InvalidValue,
            "the input kind {number} is not LLVM bitcode, a bundle of it, an archive or SPIR-V"
        )),
    }
}

fn read_file(path: Text) -> Result<Vec<u8>> {
    let path = PathBuf::from(OsString::from_vec(path.bytes()?));
    let unreadable = |cause| error!(FileNotFound, "{cause}");
    ensure!(path.metadata().map_err(unreadable)?.is_file(), InvalidValue, "that is not a regular file");
    fs::read(&path).map_err(unreadable)
}

fn failure(cause: RtcError) -> RtcFailure {
    RtcFailure::of_tool(&cause, HIPRTC_ERROR_LINKING)
}
