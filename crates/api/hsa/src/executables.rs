//! Code object readers, and the executables that are loaded from them.

use std::sync::Arc;

use coxa_host::sync::Lock;
use coxa_hsa_abi::info::executable::{DEFAULT_FLOAT_ROUNDING_MODE, PROFILE, STATE};
use coxa_hsa_abi::{Status, executable_state, profile, rounding_mode};
use coxa_object::{Bundle, Bytes};
use coxa_runtime::Module;

use crate::agents::Agent;
use crate::caller::{read_bytes, unknown_attribute, write};
use crate::error::Result;
use crate::handles::Handles;
use crate::symbols::SymbolTable;

const CHECKED_AT_LOAD: &str = "every executable is valid, since loading has checked its code";

pub struct Executable {
    profile: u32,
    rounding_mode: u32,
    is_frozen: bool,
    pub symbols: SymbolTable,
    /// They own the memory of the variables.
    modules: Vec<Arc<Module>>,
}

static READERS: Handles<Bytes> = Handles::new("code object reader", |handle| {
    error!(ERROR_INVALID_CODE_OBJECT_READER, "{handle:#x} is not a code object reader")
});
pub static EXECUTABLES: Handles<Arc<Lock<Executable>>> =
    Handles::new("executable", |handle| error!(ERROR_INVALID_EXECUTABLE, "{handle:#x} is not an executable"));

impl Executable {
    fn check_unfrozen(&self) -> Result {
        ensure!(!self.is_frozen, ERROR_FROZEN_EXECUTABLE, "the executable is frozen");
        Ok(())
    }
}

fn create(profile: u32, rounding_mode: u32, is_frozen: bool, result: u64) -> Result {
    ensure!(
        matches!(profile, profile::BASE | profile::FULL),
        ERROR_INVALID_ARGUMENT,
        "{profile} is no profile"
    );
    let executable = Executable {
        profile,
        rounding_mode,
        is_frozen,
        symbols: SymbolTable::default(),
        modules: Vec::new(),
    };
    EXECUTABLES.insert_for_caller(Arc::new(Lock::new(executable)), result)
}

/// An agent takes only code for its own target, as a real one does.
fn load_module(agent: Agent, bytes: Bytes) -> Result<Arc<Module>> {
    ensure!(agent.is_gpu(), ERROR_INVALID_AGENT, "the host runs no kernels");
    let bundle = Bundle::parse(bytes).map_err(coxa_runtime::Error::from)?;
    let target = agent.context().properties().target;
    let (entry, fit) = bundle.choose(target).map_err(coxa_runtime::Error::from)?;
    ensure!(
        fit.is_native(),
        ERROR_INCOMPATIBLE_ARGUMENTS,
        "the code is for {}, and the agent is {target}; see --gfx",
        entry.name()
    );
    Ok(Module::load(agent.context(), &bundle)?)
}

// HSA ignores options that it does not know, and this library knows none.
const NO_OPTIONS: &str = "the options are ignored";

api! {
    #[support(Full)]
    fn hsa_code_object_reader_create_from_memory(address: u64, bytes: u64, result: u64) {
        ensure!(bytes > 0, ERROR_INVALID_ARGUMENT, "the size is 0");
        READERS.insert_for_caller(read_bytes(address, bytes)?.into(), result)
    }

    #[support(Full)]
    fn hsa_code_object_reader_create_from_file(file: i32, result: u64) {
        // Opening the file anew leaves the descriptor's position as it is.
        let path = format!("/proc/self/fd/{file}");
        let is_file = std::fs::metadata(&path).is_ok_and(|found| found.is_file());
        ensure!(is_file, ERROR_INVALID_FILE, "{file} is not an open file");
        let bytes = std::fs::read(path).map_err(|cause| error!(ERROR_INVALID_FILE, "{cause}"))?;
        READERS.insert_for_caller(bytes.into(), result)
    }

    #[support(Full)]
    fn hsa_code_object_reader_destroy(reader: u64) {
        READERS.remove(reader).map(drop)
    }

    #[support(Note(NO_OPTIONS))]
    fn hsa_executable_create(profile: u32, state: u32, _options: u64, result: u64) {
        create(profile, rounding_mode::NEAR, state != executable_state::UNFROZEN, result)
    }

    #[support(Note("the rounding mode is stored and read back; each kernel rounds as its descriptor says"))]
    fn hsa_executable_create_alt(profile: u32, rounding: u32, _options: u64, result: u64) {
        // The header forbids `DEFAULT`, but clients pass it.
        let rounding = if rounding == rounding_mode::ZERO { rounding } else { rounding_mode::NEAR };
        create(profile, rounding, false, result)
    }

    #[support(Full)]
    fn hsa_executable_destroy(executable: u64) {
        EXECUTABLES.remove(executable).map(drop)
    }

    #[support(Note(NO_OPTIONS))]
    fn hsa_executable_load_agent_code_object(handle: u64, agent: u64, reader: u64, _options: u64, result: u64) {
        let executable = EXECUTABLES.get(handle)?;
        let mut executable = executable.lock();
        executable.check_unfrozen()?;
        let agent = Agent::get(agent)?;
        let module = load_module(agent, READERS.get(reader)?)?;
        if result != 0 {
            // No exported call takes a loaded code object's handle, so it only has to be distinct.
            write(result, Arc::as_ptr(&module))?;
        }
        executable.symbols.add(handle, agent, &module)?;
        executable.modules.push(module);
        Ok(())
    }

    #[support(Note(NO_OPTIONS))]
    fn hsa_executable_freeze(executable: u64, _options: u64) {
        let executable = EXECUTABLES.get(executable)?;
        let mut executable = executable.lock();
        executable.check_unfrozen()?;
        executable.is_frozen = true;
        Ok(())
    }

    #[support(Note(CHECKED_AT_LOAD))]
    fn hsa_executable_validate(executable: u64, result: u64) {
        EXECUTABLES.get(executable)?;
        write(result, Status::SUCCESS)
    }

    #[support(Note(CHECKED_AT_LOAD))]
    fn hsa_executable_validate_alt(executable: u64, _options: u64, result: u64) {
        EXECUTABLES.get(executable)?;
        write(result, Status::SUCCESS)
    }

    #[support(Full)]
    fn hsa_executable_get_info(executable: u64, attribute: u32, value: u64) {
        let executable = EXECUTABLES.get(executable)?;
        let executable = executable.lock();
        match attribute {
            PROFILE => write(value, executable.profile),
            STATE if executable.is_frozen => write(value, executable_state::FROZEN),
            STATE => write(value, executable_state::UNFROZEN),
            DEFAULT_FLOAT_ROUNDING_MODE => write(value, executable.rounding_mode),
            _ => unknown_attribute(),
        }
    }
}
