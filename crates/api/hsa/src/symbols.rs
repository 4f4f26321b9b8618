//! The kernels and variables of executables.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_hsa_abi::Status;
use coxa_hsa_abi::attributes::symbol::*;
use coxa_runtime::{Function, Module, SharedLock};

use crate::agents::Agent;
use crate::caller::{read, read_text, required, unknown_attribute, visit_with, write, write_all};
use crate::entry::Result;
use crate::executables;

struct Symbol {
    handle: u64,
    executable: u64,
    agent: Agent,
    name: String,
    /// A kernel's is that of its descriptor.
    address: u64,
    kind: Kind,
}

enum Kind {
    Kernel(Function),
    /// The module keeps the memory.
    Variable {
        bytes: u64,
        _module: Arc<Module>,
    },
}

struct Tables {
    by_handle: BTreeMap<u64, Arc<Symbol>>,
    by_address: BTreeMap<u64, Arc<Symbol>>,
    /// By executable, name and agent.
    by_name: BTreeMap<(u64, String, u64), Arc<Symbol>>,
}

static TABLES: SharedLock<Tables> = SharedLock::new(Tables {
    by_handle: BTreeMap::new(),
    by_address: BTreeMap::new(),
    by_name: BTreeMap::new(),
});

pub fn define(executable: u64, agent: Agent, module: &Arc<Module>) -> Result {
    let kernels = module.all_functions().map(|function| {
        (
            format!("{}.kd", function.kernel().name),
            function.kernel().descriptor_address,
            Kind::Kernel(function),
        )
    });
    let variables = module.object().variables().iter().map(|variable| {
        (
            variable.name.clone(),
            variable.address,
            Kind::Variable { bytes: variable.size, _module: module.clone() },
        )
    });
    let (found, mut tables): (Vec<_>, _) = (kernels.chain(variables).collect(), TABLES.write());
    let key = |name: &String| (executable, name.clone(), agent.handle());
    if let Some((name, ..)) = found.iter().find(|(name, ..)| tables.by_name.contains_key(&key(name))) {
        return Err(error!(ERROR_VARIABLE_ALREADY_DEFINED, "the executable has `{name}` already"));
    }
    let base = module.image_base()?;
    for (name, offset, kind) in found {
        let symbol = Arc::new(Symbol {
            handle: executables::new_handle(),
            executable,
            agent,
            name,
            address: base + offset,
            kind,
        });
        tables.by_handle.insert(symbol.handle, symbol.clone());
        tables.by_address.insert(symbol.address, symbol.clone());
        tables.by_name.insert(key(&symbol.name), symbol);
    }
    Ok(())
}

pub fn forget(executable: u64) {
    let (symbols, mut tables) = (symbols_of(executable), TABLES.write());
    for symbol in &symbols {
        tables.by_handle.remove(&symbol.handle);
        tables.by_address.remove(&symbol.address);
        tables.by_name.remove(&(executable, symbol.name.clone(), symbol.agent.handle()));
    }
}

pub fn kernel_at(address: u64) -> Option<Function> {
    match &TABLES.read().by_address.get(&address)?.kind {
        Kind::Kernel(function) => Some(function.clone()),
        Kind::Variable { .. } => None,
    }
}

fn symbols_of(executable: u64) -> Vec<Arc<Symbol>> {
    let keys = (executable, String::new(), 0)..(executable + 1, String::new(), 0);
    TABLES.read().by_name.range(keys).map(|(_, symbol)| symbol.clone()).collect()
}

/// Every symbol belongs to an agent, so none is found without one.
fn find(executable: u64, name: u64, agent: Option<u64>, result: u64) -> Result {
    executables::check(executable)?;
    let key = (executable, read_text(name)?, agent.map(Agent::get).transpose()?.map_or(0, Agent::handle));
    let handle = TABLES.read().by_name.get(&key).map(|symbol| symbol.handle);
    write(result, handle.ok_or(Status::ERROR_INVALID_SYMBOL_NAME)?)
}

impl Symbol {
    fn describe(&self, attribute: u32, value: u64) -> Result {
        match (attribute, &self.kind) {
            (KIND, kind) => write(value, u32::from(matches!(kind, Kind::Kernel(_)))),
            (NAME_LENGTH, _) => write(value, self.name.len() as u32),
            (NAME, _) => write_all(value, self.name.as_bytes()),
            (MODULE_NAME_LENGTH | VARIABLE_ALLOCATION | VARIABLE_SEGMENT, _) => write(value, 0u32),
            (LINKAGE, _) => write(value, 1u32),
            (IS_DEFINITION, _) => write(value, true),
            (AGENT, _) => write(value, self.agent.handle()),
            (VARIABLE_ADDRESS | KERNEL_OBJECT, _) => write(value, self.address),
            (VARIABLE_SIZE, Kind::Variable { bytes, .. }) => write(value, *bytes as u32),
            (VARIABLE_IS_CONST, Kind::Variable { .. }) => write(value, false),
            (KERNARG_SIZE, Kind::Kernel(function)) => write(value, function.kernel().kernarg_bytes),
            (KERNARG_ALIGNMENT, Kind::Kernel(_)) => write(value, 16u32),
            (GROUP_SIZE, Kind::Kernel(function)) => {
                write(value, function.kernel().descriptor.static_lds_bytes())
            }
            (PRIVATE_SIZE, Kind::Kernel(function)) => {
                write(value, function.kernel().descriptor.scratch_bytes_per_lane())
            }
            (DYNAMIC_STACK, Kind::Kernel(function)) => {
                write(value, function.kernel().descriptor.uses_dynamic_stack())
            }
            _ => unknown_attribute(),
        }
    }
}

api! {
    fn hsa_executable_get_symbol_by_name(executable: u64, name: u64, agent: u64, result: u64) {
        find(executable, name, (agent != 0).then(|| read(agent)).transpose()?, result)
    }

    fn hsa_executable_get_symbol(executable: u64, _module: u64, name: u64, agent: u64, _convention: i32, result: u64) {
        find(executable, name, Some(agent), result)
    }

    fn hsa_executable_symbol_get_info(handle: u64, attribute: u32, value: u64) {
        let symbol = TABLES.read().by_handle.get(&handle).cloned();
        symbol.ok_or_else(|| error!(ERROR_INVALID_EXECUTABLE_SYMBOL, "{handle:#x} is not a symbol"))?.describe(attribute, value)
    }

    fn hsa_executable_iterate_symbols(executable: u64, visitor: Option<unsafe extern "C" fn(u64, u64, u64) -> Status>, data: u64) {
        let visitor = executables::check(executable).and(required(visitor))?;
        let handles = symbols_of(executable).into_iter().map(|symbol| symbol.handle);
        // SAFETY: the caller gave this function for these arguments.
        visit_with(handles, |handle| unsafe { visitor(executable, handle, data) })
    }

    fn hsa_executable_iterate_agent_symbols(executable: u64, agent: u64, visitor: Option<unsafe extern "C" fn(u64, u64, u64, u64) -> Status>, data: u64) {
        let (visitor, wanted) = (executables::check(executable).and(required(visitor))?, Agent::get(agent)?);
        let handles = symbols_of(executable).into_iter().filter(|symbol| symbol.agent == wanted).map(|symbol| symbol.handle);
        // SAFETY: the caller gave this function for these arguments.
        visit_with(handles, |handle| unsafe { visitor(executable, agent, handle, data) })
    }

    fn hsa_ven_amd_loader_query_host_address(address: u64, result: u64) {
        let in_file = |function: Function| Some(function.module().object().read_only_at(function.kernel().descriptor_address)?.as_ptr());
        write(result, kernel_at(address).and_then(in_file).ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{address:#x} is not a kernel"))?)
    }

    fn hsa_ven_amd_loader_query_executable(address: u64, result: u64) {
        let executable = TABLES.read().by_address.get(&address).map(|symbol| symbol.executable);
        write(result, executable.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "no symbol starts at {address:#x}"))?)
    }
}
