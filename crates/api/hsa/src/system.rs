//! Starting and stopping, and what the system says of itself.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use coxa_hsa_abi::Status;
use coxa_hsa_abi::attributes::system::*;

use crate::agents::Agent;
use crate::caller::{unknown_attribute, write, write_all};
use crate::entry::{Result, enter};
use crate::{executables, queues};

pub const TICKS_PER_SECOND: u64 = 1_000_000_000;
pub const LARGE_MODEL: u32 = 1;
const LOADER_EXTENSION: u16 = 0x201;
const KNOWN_EXTENSIONS: [u16; 7] = [0, 1, 2, 3, 0x200, LOADER_EXTENSION, 0x202];

static STARTS: AtomicU32 = AtomicU32::new(0);

pub fn check_started() -> Result {
    ensure!(STARTS.load(SeqCst) > 0, ERROR_NOT_INITIALIZED, "hsa_init has not been called");
    Ok(())
}

/// AMD's HIP runtime mixes these with its own readings of this clock.
pub fn timestamp() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * TICKS_PER_SECOND + time.tv_nsec as u64
}

/// A bit for each.
pub fn extensions() -> [u8; 128] {
    let mut bits = [0; 128];
    bits[usize::from(LOADER_EXTENSION / 8)] = 1 << (LOADER_EXTENSION % 8);
    bits
}

fn has_extension(extension: u16, major: u16) -> Result<bool> {
    ensure!(KNOWN_EXTENSIONS.contains(&extension), ERROR_INVALID_ARGUMENT, "{extension:#x} is no extension");
    Ok((extension, major) == (LOADER_EXTENSION, 1))
}

fn write_table(extension: u16, major: u16, bytes: u64, table: u64) -> Result {
    if !has_extension(extension, major)? {
        return Err(Status::ERROR.into());
    }
    let functions = executables::loader_table();
    write_all(table, &functions[..functions.len().min(bytes as usize / 8)])
}

#[unsafe(no_mangle)]
pub extern "C" fn hsa_init() -> Status {
    let start = || Ok(coxa_platform::contexts_for_hsa().map(|_| STARTS.fetch_add(1, SeqCst))?);
    enter("hsa_init", start).err().unwrap_or(Status::SUCCESS)
}

#[unsafe(no_mangle)]
pub extern "C" fn hsa_status_string(status: Status, text: u64) -> Status {
    let name =
        || status.terminated_name().ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{status} is unknown"));
    enter("hsa_status_string", || write(text, name()?.as_ptr())).err().unwrap_or(Status::SUCCESS)
}

api! {
    fn hsa_shut_down() {
        if STARTS.fetch_update(SeqCst, SeqCst, |starts| starts.checked_sub(1)) == Ok(1) {
            queues::stop_all();
        }
        Ok(())
    }

    fn hsa_system_get_info(attribute: u32, value: u64) {
        match attribute {
            VERSION_MAJOR | VERSION_MINOR | EXTENSION_VERSION_MAJOR => write(value, 1u16),
            EXTENSION_VERSION_MINOR => write(value, 0u16),
            TIMESTAMP => write(value, timestamp()),
            TIMESTAMP_FREQUENCY => write(value, TICKS_PER_SECOND),
            SIGNAL_MAX_WAIT => write(value, u64::MAX),
            ENDIANNESS => write(value, 0u32),
            MACHINE_MODEL => write(value, LARGE_MODEL),
            EXTENSIONS => write(value, extensions()),
            BUILD_VERSION => write(value, concat!("Coxa ", env!("CARGO_PKG_VERSION"), "\0").as_ptr()),
            SVM_SUPPORTED | SVM_ACCESSIBLE_BY_DEFAULT | MWAITX_ENABLED | DMABUF_SUPPORTED
            | VIRTUAL_MEMORY_SUPPORTED | XNACK_ENABLED => write(value, false),
            _ => unknown_attribute(),
        }
    }

    fn hsa_system_extension_supported(extension: u16, major: u16, minor: u16, result: u64) {
        write(result, has_extension(extension, major)? && minor == 0)
    }

    fn hsa_system_major_extension_supported(extension: u16, major: u16, minor: u64, result: u64) {
        write(result, has_extension(extension, major)?).and_then(|()| write(minor, 0u16))
    }

    fn hsa_agent_extension_supported(extension: u16, agent: u64, major: u16, minor: u16, result: u64) {
        Agent::get(agent)?;
        write(result, has_extension(extension, major)? && minor == 0)
    }

    fn hsa_agent_major_extension_supported(extension: u16, agent: u64, major: u16, minor: u64, result: u64) {
        Agent::get(agent)?;
        write(result, has_extension(extension, major)?).and_then(|()| write(minor, 0u16))
    }

    fn hsa_system_get_extension_table(extension: u16, major: u16, _minor: u16, table: u64) {
        write_table(extension, major, u64::MAX, table)
    }

    fn hsa_system_get_major_extension_table(extension: u16, major: u16, bytes: u64, table: u64) {
        write_table(extension, major, bytes, table)
    }
}
