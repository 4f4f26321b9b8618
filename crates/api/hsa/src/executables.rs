//! Executables, and the code objects that are loaded into them.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_host::sync::{Lock, SharedLock};
use coxa_hsa_abi::info::executable::{DEFAULT_FLOAT_ROUNDING_MODE, PROFILE, STATE};
use coxa_hsa_abi::{Status, executable_state, profile, rounding_mode};
use coxa_object::{Bundle, Bytes, CodeObject, Fit};
use coxa_runtime::Module;

use crate::agents::Agent;
use crate::caller::{clear_result, unknown_attribute, write};
use crate::code_objects::{CODE_OBJECTS, READERS};
use crate::error::Result;
use crate::handles::Handles;
use crate::strict;
use crate::symbols::SymbolTable;

const CHECKED_AT_LOAD: &str = "every executable is valid, since loading has checked its code";

pub struct Executable {
    profile: u32,
    rounding_mode: u32,
    is_frozen: bool,
    pub symbols: SymbolTable,
    pub loaded: Vec<Arc<LoadedObject>>,
}

/// Its handle is its `base`.
pub struct LoadedObject {
    pub executable: u64,
    pub agent: Agent,
    /// As its metadata describes it. The module's object is the one that packets run.
    pub object: CodeObject,
    pub module: Arc<Module>,
    pub base: u64,
}

impl LoadedObject {
    pub fn bytes(&self) -> u64 {
        self.object.image_size() as u64
    }
}

pub static EXECUTABLES: Handles<Arc<Lock<Executable>>> =
    Handles::new("executable", |handle| error!(ERROR_INVALID_EXECUTABLE, "{handle:#x} is not an executable"));
/// By their base.
static LOADED: SharedLock<BTreeMap<u64, Arc<LoadedObject>>> = SharedLock::new(BTreeMap::new());

/// The one whose image holds the address.
pub fn loaded_at(address: u64) -> Option<Arc<LoadedObject>> {
    let all = LOADED.read();
    all.range(..=address).next_back().map(|(_, it)| it).filter(|it| address - it.base < it.bytes()).cloned()
}

pub fn all_loaded() -> Vec<Arc<LoadedObject>> {
    LOADED.read().values().cloned().collect()
}

impl Executable {
    fn check_unfrozen(&self) -> Result {
        ensure!(!self.is_frozen, ERROR_FROZEN_EXECUTABLE, "the executable is frozen");
        Ok(())
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        for loaded in &self.loaded {
            LOADED.write().remove(&loaded.base);
        }
    }
}

fn create(profile: u32, rounding_mode: u32, is_frozen: bool, result: u64) -> Result {
    ensure!(
        matches!(profile, profile::BASE | profile::FULL),
        ERROR_INVALID_ARGUMENT,
        "{profile} is no profile"
    );
    let executable =
        Executable { profile, rounding_mode, is_frozen, symbols: SymbolTable::default(), loaded: Vec::new() };
    EXECUTABLES.insert_for_caller(Arc::new(Lock::new(executable)), result)
}

/// An agent takes only code for its own target, as a real one does.
fn object_for(agent: Agent, bytes: Bytes) -> Result<CodeObject> {
    ensure!(agent.is_gpu(), ERROR_INVALID_AGENT, "the host runs no kernels");
    let own = agent.context().properties().target_id();
    // AMD's library takes no bundles.
    let object = match strict::is_on() {
        true => CodeObject::parse(bytes),
        false => Bundle::parse(bytes).and_then(|bundle| bundle.choose(own)?.0.load()),
    };
    let object = object.map_err(coxa_runtime::Error::from)?;
    let (version, newest) = (object.version(), strict::newest_code_object_version());
    ensure!(
        version <= newest,
        ERROR_INVALID_CODE_OBJECT,
        "its version is {version}, and the newest is {newest}"
    );
    let code = object.target_id();
    let has_other_modes = strict::is_on() && code.features.conflict_with(own.features);
    ensure!(
        Fit::of(code.target, own.target).is_native() && !has_other_modes,
        ERROR_INCOMPATIBLE_ARGUMENTS,
        "the code is for {code}, and the agent is {own}; see --gfx"
    );
    Ok(object)
}

/// Gives the loaded code object's handle.
fn load(handle: u64, agent: u64, bytes: Bytes) -> Result<u64> {
    let executable = EXECUTABLES.get(handle)?;
    let mut executable = executable.lock();
    executable.check_unfrozen()?;
    let agent = Agent::get(agent)?;
    strict::hang_if_evicted();
    let object = object_for(agent, bytes)?;
    let module = Module::of_object(agent.context(), object.as_dispatched())?;
    let base = module.image_base()?;
    let loaded = Arc::new(LoadedObject { executable: handle, agent, object, module, base });
    executable.symbols.add(&loaded)?;
    LOADED.write().insert(base, loaded.clone());
    executable.loaded.push(loaded);
    Ok(base)
}

// HSA ignores options that it does not know, and this library knows none.
pub const NO_OPTIONS: &str = "the options are ignored";

api! {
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
    fn hsa_executable_load_agent_code_object(
        executable: u64, agent: u64, reader: u64, _options: u64, optional_result: u64,
    ) {
        let result = Some(optional_result).filter(|&it| it != 0);
        result.map_or(Ok(()), clear_result)?;
        let loaded = load(executable, agent, READERS.get(reader)?)?;
        result.map_or(Ok(()), |result| write(result, loaded))
    }

    #[support(Note(NO_OPTIONS))]
    fn hsa_executable_load_code_object(executable: u64, agent: u64, code_object: u64, _options: u64) {
        load(executable, agent, CodeObject::clone(&CODE_OBJECTS.get(code_object)?.object).into_bytes()).map(drop)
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
            _ => unknown_attribute(attribute),
        }
    }
}
