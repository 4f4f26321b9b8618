//! Initialisation, the system's attributes, and extensions.

use std::ffi::CStr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use coxa_hsa_abi::info::system::*;
use coxa_hsa_abi::{Status, endianness, extension, machine_model};
use coxa_platform::Role;

use crate::agents::Agent;
use crate::caller::{unknown_attribute, write, write_list};
use crate::entry::enter;
use crate::error::Result;
use crate::{handlers, loader, queues, strict};

pub const TICKS_PER_SECOND: u64 = 1_000_000_000;

pub const HSA_VERSION: Version = Version { major: 1, minor: 1 };
/// The version of AMD's additions to the API, as in ROCm 7.2.
const AMD_VERSION: Version = Version { major: 1, minor: 15 };
/// The loader extension is the only one that is supported.
const LOADER_VERSION: Version = Version { major: 1, minor: 3 };

const EXTENSION_NAMES: [(u16, &CStr); 8] = [
    (extension::FINALIZER, c"HSA_EXTENSION_FINALIZER"),
    (extension::IMAGES, c"HSA_EXTENSION_IMAGES"),
    (extension::PERFORMANCE_COUNTERS, c"HSA_EXTENSION_PERFORMANCE_COUNTERS"),
    (extension::PROFILING_EVENTS, c"HSA_EXTENSION_PROFILING_EVENTS"),
    (extension::AMD_PROFILER, c"HSA_EXTENSION_AMD_PROFILER"),
    (extension::AMD_LOADER, c"HSA_EXTENSION_AMD_LOADER"),
    (extension::AMD_AQLPROFILE, c"HSA_EXTENSION_AMD_AQLPROFILE"),
    (extension::AMD_PC_SAMPLING, c"HSA_EXTENSION_AMD_PC_SAMPLING"),
];
const EXTENSION_MASK_BYTES: usize = 128;

const ONLY_THE_LOADER: &str = "the only extension is AMD's loader";

const MAX_INITS: u32 = i32::MAX as u32;
/// The calls of `hsa_init` that `hsa_shut_down` has not yet matched.
static INIT_COUNT: AtomicU32 = AtomicU32::new(0);

pub struct Version {
    pub major: u16,
    pub minor: u16,
}

/// `hsa_init`, for a copy of the runtime in any role.
pub fn initialize(role: Role) -> Status {
    enter("hsa_init", Some(&[]), || start(role)).err().unwrap_or(Status::SUCCESS)
}

fn start(role: Role) -> Result {
    coxa_platform::open_agents(role)?;
    let counted = INIT_COUNT.fetch_update(SeqCst, SeqCst, |count| (count < MAX_INITS).then_some(count + 1));
    ensure!(counted.is_ok(), ERROR_REFCOUNT_OVERFLOW, "hsa_init has been called {MAX_INITS} times");
    Ok(())
}

pub fn check_initialized() -> Result {
    // AMD's HIP runtime starts HSA for the whole process, and RCCL relies on that.
    if coxa_platform::is_open_to_hip() {
        return Ok(coxa_platform::open_agents(Role::Hsa)?);
    }
    ensure!(INIT_COUNT.load(SeqCst) > 0, ERROR_NOT_INITIALIZED, "hsa_init has not been called");
    Ok(())
}

/// It must be `CLOCK_MONOTONIC`: AMD's HIP runtime compares timestamps with its own readings of that clock.
pub fn timestamp() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * TICKS_PER_SECOND + time.tv_nsec as u64
}

/// A mask in which bit N is set if extension N is supported.
pub fn extension_mask(extensions: &[u16]) -> [u8; EXTENSION_MASK_BYTES] {
    let mut mask = [0; EXTENSION_MASK_BYTES];
    extensions.iter().for_each(|&bit| mask[usize::from(bit / 8)] |= 1 << (bit % 8));
    mask
}

fn extension_name(extension: u16) -> Result<&'static CStr> {
    let found = EXTENSION_NAMES.into_iter().find(|&(known, _)| known == extension);
    Ok(found.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{extension:#x} is no extension"))?.1)
}

fn is_supported(extension: u16, major: u16) -> Result<bool> {
    extension_name(extension)?;
    Ok(extension == extension::AMD_LOADER && major == LOADER_VERSION.major)
}

fn write_support(extension: u16, major: u16, minor: u16, result: u64) -> Result {
    write(result, is_supported(extension, major)? && minor <= LOADER_VERSION.minor)
}

fn write_major_support(extension: u16, major: u16, minor_result: u64, result: u64) -> Result {
    write(result, is_supported(extension, major)?)?;
    write(minor_result, LOADER_VERSION.minor)
}

/// Writes as many of the extension's functions as fit in `bytes`.
fn write_table(extension: u16, major: u16, bytes: usize, table: u64) -> Result {
    if !is_supported(extension, major)? {
        let name = extension_name(extension)?.to_string_lossy();
        return Err(error!(ERROR, "Coxa's HSA library does not have version {major} of {name}"));
    }
    let functions = loader::table().functions;
    write_list(table, &functions[..functions.len().min(bytes / size_of::<u64>())])
}

api! {
    #[support(Full)]
    #[before_init]
    fn hsa_init() {
        start(Role::Hsa)
    }

    #[support(Note("the last call destroys the queues and forgets the handlers; memory, signals and executables stay"))]
    fn hsa_shut_down() {
        if INIT_COUNT.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)) == Ok(1) {
            queues::destroy_all();
            handlers::forget_all();
        }
        Ok(())
    }

    #[support(Full)]
    #[before_init]
    fn hsa_status_string(status: Status, result: u64) {
        let name = status.terminated_name().ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{status} is unknown"))?;
        write(result, name.as_ptr())
    }

    #[support(Full)]
    fn hsa_system_get_info(attribute: u32, value: u64) {
        let properties = Agent::HOST.context().properties();
        let has_xnack = properties.features.xnack == Some(true);
        match attribute {
            VERSION_MAJOR => write(value, HSA_VERSION.major),
            VERSION_MINOR => write(value, HSA_VERSION.minor),
            EXT_VERSION_MAJOR => write(value, AMD_VERSION.major),
            EXT_VERSION_MINOR => write(value, AMD_VERSION.minor),
            TIMESTAMP => write(value, timestamp()),
            TIMESTAMP_FREQUENCY => write(value, TICKS_PER_SECOND),
            SIGNAL_MAX_WAIT => write(value, u64::MAX),
            ENDIANNESS => write(value, endianness::LITTLE),
            MACHINE_MODEL => write(value, machine_model::LARGE),
            EXTENSIONS => write(value, extension_mask(&[extension::AMD_LOADER])),
            BUILD_VERSION => write(value, concat!("Coxa ", env!("CARGO_PKG_VERSION"), "\0").as_ptr()),
            MWAITX_ENABLED | DMABUF_SUPPORTED => write(value, false),
            SVM_SUPPORTED => write(value, strict::has_svm()),
            SVM_ACCESSIBLE_BY_DEFAULT => write(value, strict::has_svm() && has_xnack),
            VIRTUAL_MEM_API_SUPPORTED => write(value, properties.capabilities.virtual_memory),
            XNACK_ENABLED => write(value, has_xnack),
            _ => unknown_attribute(attribute),
        }
    }

    #[support(Full)]
    fn hsa_extension_get_name(extension: u16, result: u64) {
        write(result, extension_name(extension)?.as_ptr())
    }

    #[support(Note("it has no effect; `AMD_LOG_LEVEL=3` logs every call"))]
    fn hsa_amd_enable_logging(_flags: u64, _file: u64) {
        Ok(())
    }

    #[support(Full)]
    fn hsa_system_extension_supported(extension: u16, major: u16, minor: u16, result: u64) {
        write_support(extension, major, minor, result)
    }

    #[support(Full)]
    fn hsa_system_major_extension_supported(extension: u16, major: u16, minor_result: u64, result: u64) {
        write_major_support(extension, major, minor_result, result)
    }

    #[support(Full)]
    fn hsa_agent_extension_supported(extension: u16, agent: u64, major: u16, minor: u16, result: u64) {
        Agent::get(agent)?;
        write_support(extension, major, minor, result)
    }

    #[support(Full)]
    fn hsa_agent_major_extension_supported(
        extension: u16, agent: u64, major: u16, minor_result: u64, result: u64,
    ) {
        Agent::get(agent)?;
        write_major_support(extension, major, minor_result, result)
    }

    #[support(Note(ONLY_THE_LOADER))]
    fn hsa_system_get_extension_table(extension: u16, major: u16, minor: u16, table: u64) {
        const FUNCTIONS_BY_MINOR: [usize; 4] = [3, 5, 6, 7];
        let count = FUNCTIONS_BY_MINOR.get(usize::from(minor));
        let count = count.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "no extension has minor version {minor}"))?;
        write_table(extension, major, count * size_of::<u64>(), table)
    }

    #[support(Note(ONLY_THE_LOADER))]
    fn hsa_system_get_major_extension_table(extension: u16, major: u16, bytes: usize, table: u64) {
        write_table(extension, major, bytes, table)
    }
}
