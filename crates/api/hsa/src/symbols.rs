//! The kernels and variables of executables.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_host::sync::SharedLock;
use coxa_hsa_abi::info::symbol::*;
use coxa_hsa_abi::{Status, symbol_kind, symbol_linkage, variable_allocation, variable_segment};
use coxa_object::CodeObject;
use coxa_runtime::Function;

use crate::agents::Agent;
use crate::caller::{read, read_text, required, unknown_attribute, visit_with, write, write_list};
use crate::error::Result;
use crate::executables::{EXECUTABLES, LoadedObject};
use crate::handles::Handles;

/// The least that HSA allows.
const KERNARG_ALIGNMENT: u32 = 16;
/// No variable's alignment is recorded, so the address stands for it, up to this.
const MAX_VARIABLE_ALIGNMENT: u64 = 256;

/// Gets the object that is looked into, one of its parts, and the caller's data.
pub type PairVisitor = unsafe extern "C" fn(u64, u64, u64) -> Status;
/// Gets the executable, the agent, the symbol and the caller's data.
type AgentSymbolVisitor = unsafe extern "C" fn(u64, u64, u64, u64) -> Status;

/// A symbol of a code object, by its index there.
#[derive(Clone, Copy)]
pub enum Definition {
    Kernel(usize),
    Variable(usize),
}

impl Definition {
    pub fn all(object: &CodeObject) -> impl Iterator<Item = Self> + use<> {
        (0..object.kernels().len()).map(Self::Kernel).chain((0..object.variables().len()).map(Self::Variable))
    }

    pub fn name(self, object: &CodeObject) -> String {
        match self {
            Self::Kernel(index) => format!("{}.kd", object.kernels()[index].name),
            Self::Variable(index) => object.variables()[index].name.clone(),
        }
    }

    /// In the image. A kernel's is that of its descriptor.
    fn address(self, object: &CodeObject) -> u64 {
        match self {
            Self::Kernel(index) => object.kernels()[index].descriptor_address,
            Self::Variable(index) => object.variables()[index].address,
        }
    }

    /// Takes the attributes that do not depend on where it is loaded. As in AMD's library, those of the other kind of
    /// symbol are zero.
    pub fn write_info(self, object: &CodeObject, attribute: u32, value: u64) -> Result {
        let (kernel, variable) = match self {
            Self::Kernel(index) => (Some(&object.kernels()[index]), None),
            Self::Variable(index) => (None, Some(&object.variables()[index])),
        };
        let descriptor = kernel.map(|kernel| &kernel.descriptor);
        let number = |number: Option<u32>| write(value, number.unwrap_or(0));
        match attribute {
            TYPE => write(value, if kernel.is_some() { symbol_kind::KERNEL } else { symbol_kind::VARIABLE }),
            NAME_LENGTH => write(value, self.name(object).len() as u32),
            NAME => write_list(value, self.name(object).as_bytes()),
            MODULE_NAME => Ok(()),
            MODULE_NAME_LENGTH | KERNEL_CALL_CONVENTION => number(None),
            LINKAGE => write(value, symbol_linkage::PROGRAM),
            IS_DEFINITION => write(value, true),
            VARIABLE_ALLOCATION => write(value, variable_allocation::AGENT),
            VARIABLE_SEGMENT => write(value, variable_segment::GLOBAL),
            VARIABLE_ALIGNMENT => {
                number(variable.map(|it| 1 << (it.address | MAX_VARIABLE_ALIGNMENT).trailing_zeros()))
            }
            VARIABLE_SIZE => number(variable.map(|it| it.size as u32)),
            VARIABLE_IS_CONST => write(value, false),
            KERNEL_KERNARG_SEGMENT_SIZE => number(kernel.map(|it| it.kernarg_bytes)),
            KERNEL_KERNARG_SEGMENT_ALIGNMENT => number(kernel.map(|_| KERNARG_ALIGNMENT)),
            KERNEL_GROUP_SEGMENT_SIZE => number(descriptor.map(|it| it.static_lds_bytes())),
            KERNEL_PRIVATE_SEGMENT_SIZE => number(descriptor.map(|it| it.scratch_bytes_per_lane())),
            KERNEL_DYNAMIC_CALLSTACK => write(value, descriptor.is_some_and(|it| it.uses_dynamic_stack())),
            _ => unknown_attribute(attribute),
        }
    }
}

#[derive(Clone)]
struct Symbol {
    loaded: Arc<LoadedObject>,
    definition: Definition,
}

impl Symbol {
    fn address(&self) -> u64 {
        self.loaded.base + self.definition.address(&self.loaded.object)
    }
}

static SYMBOLS: Handles<Symbol> =
    Handles::new("symbol", |handle| error!(ERROR_INVALID_EXECUTABLE_SYMBOL, "{handle:#x} is not a symbol"));
/// A dispatch packet names its kernel by the address of its descriptor.
static KERNELS: SharedLock<BTreeMap<u64, (Arc<LoadedObject>, Function)>> = SharedLock::new(BTreeMap::new());

/// The handles of one executable's symbols, by name and agent. Dropping it destroys them.
#[derive(Default)]
pub struct SymbolTable(BTreeMap<(String, Agent), u64>);

impl SymbolTable {
    /// Adds all of the object's symbols, or none.
    pub fn add(&mut self, loaded: &Arc<LoadedObject>) -> Result {
        let LoadedObject { object, agent, module, .. } = &**loaded;
        // If one object has a name twice, the last symbol counts.
        let named: BTreeMap<_, _> = Definition::all(object).map(|it| (it.name(object), it)).collect();
        if let Some(name) = named.keys().find(|name| self.find(name, *agent).is_some()) {
            return Err(error!(ERROR_VARIABLE_ALREADY_DEFINED, "the executable has `{name}` already"));
        }
        let functions: Vec<_> = module.all_functions().collect();
        for (name, definition) in named {
            let symbol = Symbol { loaded: loaded.clone(), definition };
            if let Definition::Kernel(index) = definition {
                KERNELS.write().insert(symbol.address(), (loaded.clone(), functions[index].clone()));
            }
            self.0.insert((name, *agent), SYMBOLS.insert(symbol));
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
        for symbol in self.0.values().filter_map(|&handle| SYMBOLS.remove(handle).ok()) {
            KERNELS.write().remove(&symbol.address());
        }
    }
}

pub fn kernel_at(address: u64) -> Option<(Arc<LoadedObject>, Function)> {
    KERNELS.read().get(&address).cloned()
}

/// Every symbol belongs to an agent, so none is found without one. Clients try several names, so a miss is quiet.
fn write_symbol_named(executable: u64, name: u64, agent: Option<u64>, result: u64) -> Result {
    let executable = EXECUTABLES.get(executable)?;
    let name = read_text(name)?;
    let agent = agent.map(Agent::get).transpose()?;
    let handle = agent.and_then(|agent| executable.lock().symbols.find(&name, agent));
    write(result, handle.ok_or(Status::ERROR_INVALID_SYMBOL_NAME)?)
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

    #[support(Full)]
    fn hsa_executable_symbol_get_info(symbol: u64, attribute: u32, value: u64) {
        let symbol = SYMBOLS.get(symbol)?;
        let loaded = &symbol.loaded;
        match attribute {
            AGENT => write(value, loaded.agent.handle()),
            VARIABLE_ADDRESS | KERNEL_OBJECT => write(value, symbol.address()),
            _ => symbol.definition.write_info(&loaded.object, attribute, value),
        }
    }

    #[support(Full)]
    fn hsa_executable_iterate_symbols(executable: u64, visitor: Option<PairVisitor>, data: u64) {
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

    // There are none, since every symbol belongs to an agent.
    #[support(Full)]
    fn hsa_executable_iterate_program_symbols(executable: u64, visitor: Option<PairVisitor>, _data: u64) {
        EXECUTABLES.get(executable)?;
        required(visitor).map(drop)
    }
}
