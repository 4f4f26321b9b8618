//! The kernels and variables of executables.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_host::sync::SharedLock;
use coxa_hsa_abi::info::symbol::*;
use coxa_hsa_abi::{Status, symbol_kind, symbol_linkage, variable_allocation, variable_segment};
use coxa_runtime::{Function, Module};

use crate::agents::Agent;
use crate::caller::{read, read_text, required, unknown_attribute, visit_with, write, write_list};
use crate::error::Result;
use crate::executables::EXECUTABLES;
use crate::handles::Handles;
use crate::system::SOME_ATTRIBUTES;

/// The least that HSA allows.
const KERNARG_ALIGNMENT: u32 = 16;

/// Gets the executable, the symbol and the caller's data.
type SymbolVisitor = unsafe extern "C" fn(u64, u64, u64) -> Status;
/// Gets the executable, the agent, the symbol and the caller's data.
type AgentSymbolVisitor = unsafe extern "C" fn(u64, u64, u64, u64) -> Status;

struct Symbol {
    executable: u64,
    agent: Agent,
    name: String,
    /// For a kernel, the address of its descriptor.
    address: u64,
    kind: SymbolKind,
}

enum SymbolKind {
    Kernel(Function),
    Variable { bytes: u64 },
}

static SYMBOLS: Handles<Arc<Symbol>> =
    Handles::new("symbol", |handle| error!(ERROR_INVALID_EXECUTABLE_SYMBOL, "{handle:#x} is not a symbol"));
/// A dispatch packet names its kernel by address.
static BY_ADDRESS: SharedLock<BTreeMap<u64, Arc<Symbol>>> = SharedLock::new(BTreeMap::new());

/// The handles of one executable's symbols, by name and agent. Dropping it destroys them.
#[derive(Default)]
pub struct SymbolTable(BTreeMap<(String, Agent), u64>);

impl SymbolTable {
    /// Adds all of the module's symbols, or none.
    pub fn add(&mut self, executable: u64, agent: Agent, module: &Arc<Module>) -> Result {
        let base = module.image_base()?;
        let kernels = module.all_functions().map(|function| Symbol {
            executable,
            agent,
            name: format!("{}.kd", function.kernel().name),
            address: base + function.kernel().descriptor_address,
            kind: SymbolKind::Kernel(function),
        });
        let variables = module.object().variables().iter().map(|variable| Symbol {
            executable,
            agent,
            name: variable.name.clone(),
            address: base + variable.address,
            kind: SymbolKind::Variable { bytes: variable.size },
        });
        let symbols: Vec<_> = kernels.chain(variables).map(Arc::new).collect();
        if let Some(symbol) = symbols.iter().find(|symbol| self.find(&symbol.name, agent).is_some()) {
            return Err(error!(
                ERROR_VARIABLE_ALREADY_DEFINED,
                "the executable has `{}` already", symbol.name
            ));
        }
        // If one module has a name twice, the last symbol counts.
        for symbol in symbols.into_iter().rev() {
            self.0.entry((symbol.name.clone(), agent)).or_insert_with(|| {
                BY_ADDRESS.write().insert(symbol.address, symbol.clone());
                SYMBOLS.insert(symbol)
            });
        }
        Ok(())
    }

    fn find(&self, name: &str, agent: Agent) -> Option<u64> {
        self.0.get(&(name.into(), agent)).copied()
    }

    /// In order of name.
    fn handles(&self, is_wanted: impl Fn(Agent) -> bool) -> Vec<u64> {
        self.0.iter().filter(|((_, agent), _)| is_wanted(*agent)).map(|(_, &handle)| handle).collect()
    }
}

impl Drop for SymbolTable {
    fn drop(&mut self) {
        for &handle in self.0.values() {
            if let Ok(symbol) = SYMBOLS.remove(handle) {
                BY_ADDRESS.write().remove(&symbol.address);
            }
        }
    }
}

pub fn kernel_at(address: u64) -> Option<Function> {
    match &BY_ADDRESS.read().get(&address)?.kind {
        SymbolKind::Kernel(function) => Some(function.clone()),
        SymbolKind::Variable { .. } => None,
    }
}

/// Every symbol belongs to an agent, so none is found without one.
fn write_symbol_named(executable: u64, name: u64, agent: Option<u64>, result: u64) -> Result {
    let executable = EXECUTABLES.get(executable)?;
    let name = read_text(name)?;
    let agent = agent.map(Agent::get).transpose()?;
    let handle = agent.and_then(|agent| executable.lock().symbols.find(&name, agent));
    write(result, handle.ok_or(Status::ERROR_INVALID_SYMBOL_NAME)?)
}

impl Symbol {
    fn write_info(&self, attribute: u32, value: u64) -> Result {
        match (attribute, &self.kind) {
            (TYPE, SymbolKind::Kernel(_)) => write(value, symbol_kind::KERNEL),
            (TYPE, SymbolKind::Variable { .. }) => write(value, symbol_kind::VARIABLE),
            (NAME_LENGTH, _) => write(value, self.name.len() as u32),
            (NAME, _) => write_list(value, self.name.as_bytes()),
            (MODULE_NAME_LENGTH, _) => write(value, 0u32),
            (LINKAGE, _) => write(value, symbol_linkage::PROGRAM),
            (IS_DEFINITION, _) => write(value, true),
            (AGENT, _) => write(value, self.agent.handle()),
            (VARIABLE_ALLOCATION, _) => write(value, variable_allocation::AGENT),
            (VARIABLE_SEGMENT, _) => write(value, variable_segment::GLOBAL),
            (VARIABLE_ADDRESS | KERNEL_OBJECT, _) => write(value, self.address),
            (VARIABLE_SIZE, SymbolKind::Variable { bytes }) => write(value, *bytes as u32),
            (VARIABLE_IS_CONST, SymbolKind::Variable { .. }) => write(value, false),
            (_, SymbolKind::Kernel(function)) => write_kernel_info(function, attribute, value),
            _ => unknown_attribute(),
        }
    }
}

fn write_kernel_info(function: &Function, attribute: u32, value: u64) -> Result {
    let kernel = function.kernel();
    match attribute {
        KERNEL_KERNARG_SEGMENT_SIZE => write(value, kernel.kernarg_bytes),
        KERNEL_KERNARG_SEGMENT_ALIGNMENT => write(value, KERNARG_ALIGNMENT),
        KERNEL_GROUP_SEGMENT_SIZE => write(value, kernel.descriptor.static_lds_bytes()),
        KERNEL_PRIVATE_SEGMENT_SIZE => write(value, kernel.descriptor.scratch_bytes_per_lane()),
        KERNEL_DYNAMIC_CALLSTACK => write(value, kernel.descriptor.uses_dynamic_stack()),
        _ => unknown_attribute(),
    }
}

/// Where the host can read the descriptor of the kernel at `address`.
fn descriptor_on_host(address: u64) -> Option<*const u8> {
    let function = kernel_at(address)?;
    Some(function.module().object().read_only_at(function.kernel().descriptor_address)?.as_ptr())
}

api! {
    #[support(Full)]
    fn hsa_executable_get_symbol_by_name(executable: u64, name: u64, agent_pointer: u64, result: u64) {
        let agent = (agent_pointer != 0).then(|| read(agent_pointer)).transpose()?;
        write_symbol_named(executable, name, agent, result)
    }

    #[support(Note("the module's name and the calling convention are ignored"))]
    fn hsa_executable_get_symbol(
        executable: u64, _module: u64, name: u64, agent: u64, _convention: i32, result: u64,
    ) {
        write_symbol_named(executable, name, Some(agent), result)
    }

    #[support(Note(SOME_ATTRIBUTES))]
    fn hsa_executable_symbol_get_info(symbol: u64, attribute: u32, value: u64) {
        SYMBOLS.get(symbol)?.write_info(attribute, value)
    }

    #[support(Full)]
    fn hsa_executable_iterate_symbols(executable: u64, visitor: Option<SymbolVisitor>, data: u64) {
        let symbols = EXECUTABLES.get(executable)?.lock().symbols.handles(|_| true);
        let visitor = required(visitor)?;
        // SAFETY: the caller gave this function for these arguments.
        visit_with(symbols, |symbol| unsafe { visitor(executable, symbol, data) })
    }

    #[support(Full)]
    fn hsa_executable_iterate_agent_symbols(
        executable: u64, agent: u64, visitor: Option<AgentSymbolVisitor>, data: u64,
    ) {
        let symbols = EXECUTABLES.get(executable)?.lock().symbols.handles(|owner| owner.handle() == agent);
        let visitor = required(visitor)?;
        Agent::get(agent)?;
        // SAFETY: the caller gave this function for these arguments.
        visit_with(symbols, |symbol| unsafe { visitor(executable, agent, symbol, data) })
    }

    #[support(Note("the address must be that of a kernel's descriptor"))]
    fn hsa_ven_amd_loader_query_host_address(address: u64, result: u64) {
        let on_host = descriptor_on_host(address);
        write(result, on_host.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{address:#x} is not a kernel"))?)
    }

    #[support(Note("the address must be the start of a symbol"))]
    fn hsa_ven_amd_loader_query_executable(address: u64, result: u64) {
        let executable = BY_ADDRESS.read().get(&address).map(|symbol| symbol.executable);
        let executable = executable.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "no symbol starts at {address:#x}"))?;
        write(result, executable)
    }
}
