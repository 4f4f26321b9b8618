//! Code object readers, and the executables that are loaded from them.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use coxa_hsa_abi::Status;
use coxa_hsa_abi::attributes::executable::*;
use coxa_object::{Bundle, Bytes};
use coxa_runtime::{Lock, Module};

use crate::agents::{Agent, ROUND_TO_NEAREST};
use crate::caller::{read_bytes, unknown_attribute, write};
use crate::entry::Result;
use crate::symbols;

struct Executable {
    profile: u32,
    is_frozen: bool,
}

static READERS: Lock<BTreeMap<u64, Bytes>> = Lock::new(BTreeMap::new());
static EXECUTABLES: Lock<BTreeMap<u64, Executable>> = Lock::new(BTreeMap::new());

/// None is ever used again.
pub fn new_handle() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 44);
    NEXT.fetch_add(16, SeqCst)
}

/// `hsa_ven_amd_loader_1_00_pfn_t`.
pub fn loader_table() -> [*const (); 3] {
    [
        symbols::hsa_ven_amd_loader_query_host_address as _,
        crate::refused::hsa_ven_amd_loader_query_segment_descriptors as _,
        symbols::hsa_ven_amd_loader_query_executable as _,
    ]
}

pub fn check(executable: u64) -> Result {
    with(executable, |_| Ok(()))
}

fn with(handle: u64, action: impl FnOnce(&mut Executable) -> Result) -> Result {
    action(
        EXECUTABLES
            .lock()
            .get_mut(&handle)
            .ok_or_else(|| error!(ERROR_INVALID_EXECUTABLE, "{handle:#x} is not an executable"))?,
    )
}

fn with_unfrozen(handle: u64, action: impl FnOnce(&mut Executable) -> Result) -> Result {
    with(handle, |executable| {
        ensure!(!executable.is_frozen, ERROR_FROZEN_EXECUTABLE, "the executable is frozen");
        action(executable)
    })
}

fn insert<T>(table: &Lock<BTreeMap<u64, T>>, object: T, result: u64) -> Result {
    let handle = new_handle();
    write(result, handle).map(|()| _ = table.lock().insert(handle, object))
}

fn create(profile: u32, is_frozen: bool, result: u64) -> Result {
    ensure!(profile <= 1, ERROR_INVALID_ARGUMENT, "{profile} is no profile");
    insert(&EXECUTABLES, Executable { profile, is_frozen }, result)
}

fn no_reader(handle: u64) -> crate::entry::Error {
    error!(ERROR_INVALID_CODE_OBJECT_READER, "{handle:#x} is not a code object reader")
}

/// An agent takes only its own target's code, as a real one does.
fn load(agent: Agent, bytes: Bytes) -> Result<std::sync::Arc<Module>> {
    ensure!(agent.is_gpu(), ERROR_INVALID_AGENT, "the host runs no kernels");
    let (bundle, target) =
        (Bundle::parse(bytes).map_err(coxa_runtime::Error::from)?, agent.context().properties().target);
    let (entry, fit) = bundle.choose(target).map_err(coxa_runtime::Error::from)?;
    ensure!(
        fit.is_native(),
        ERROR_INCOMPATIBLE_ARGUMENTS,
        "the code is for {}, and the agent is {target}; see --gfx",
        entry.name()
    );
    Ok(Module::load(agent.context(), &bundle)?)
}

api! {
    fn hsa_code_object_reader_create_from_memory(address: u64, bytes: u64, result: u64) {
        ensure!(bytes > 0, ERROR_INVALID_ARGUMENT, "the size is 0");
        insert(&READERS, read_bytes(address, bytes)?.into(), result)
    }

    fn hsa_code_object_reader_create_from_file(file: i32, result: u64) {
        let path = format!("/proc/self/fd/{file}");
        ensure!(std::fs::metadata(&path).is_ok_and(|found| found.is_file()), ERROR_INVALID_FILE, "{file} is not an open file");
        insert(&READERS, std::fs::read(path).map_err(|cause| error!(ERROR_INVALID_FILE, "{cause}"))?.into(), result)
    }

    fn hsa_code_object_reader_destroy(reader: u64) {
        READERS.lock().remove(&reader).map(drop).ok_or_else(|| no_reader(reader))
    }

    fn hsa_executable_create(profile: u32, state: u32, _options: u64, result: u64) {
        create(profile, state != 0, result)
    }

    fn hsa_executable_create_alt(profile: u32, _rounding: u32, _options: u64, result: u64) {
        create(profile, false, result)
    }

    fn hsa_executable_destroy(executable: u64) {
        check(executable)?;
        EXECUTABLES.lock().remove(&executable);
        symbols::forget(executable);
        Ok(())
    }

    fn hsa_executable_load_agent_code_object(executable: u64, agent: u64, reader: u64, _options: u64, result: u64) {
        with_unfrozen(executable, |_| {
            let (agent, bytes) = (Agent::get(agent)?, READERS.lock().get(&reader).cloned());
            let module = load(agent, bytes.ok_or_else(|| no_reader(reader))?)?;
            if result != 0 {
                write(result, new_handle())?;
            }
            symbols::define(executable, agent, &module)
        })
    }

    fn hsa_executable_freeze(executable: u64, _options: u64) {
        with_unfrozen(executable, |executable| {
            executable.is_frozen = true;
            Ok(())
        })
    }

    // Loading has checked all there is.
    fn hsa_executable_validate(executable: u64, result: u64) {
        with(executable, |_| write(result, Status::SUCCESS))
    }

    fn hsa_executable_validate_alt(executable: u64, _options: u64, result: u64) {
        with(executable, |_| write(result, Status::SUCCESS))
    }

    fn hsa_executable_get_info(executable: u64, attribute: u32, value: u64) {
        with(executable, |executable| match attribute {
            PROFILE => write(value, executable.profile),
            STATE => write(value, u32::from(executable.is_frozen)),
            ROUNDING_MODE => write(value, ROUND_TO_NEAREST),
            _ => unknown_attribute(),
        })
    }
}
