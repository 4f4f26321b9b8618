//! Instruction sets, one for each target.

use coxa_hsa_abi::Visitor;
use coxa_hsa_abi::attributes::isa::*;
use coxa_isa::Target;
use coxa_runtime::Function;

use crate::agents::Agent;
use crate::caller::{read_text, unknown_attribute, visit, write, write_all};
use crate::entry::Result;

const FIRST_HANDLE: u64 = 0x15a0_0000;
const TRIPLE: &str = "amdgcn-amd-amdhsa--";

pub fn handle(target: Target) -> u64 {
    FIRST_HANDLE + 16 * Target::ALL.iter().take_while(|&&earlier| earlier != target).count() as u64
}

fn get(isa: u64) -> Result<Target> {
    let found = Target::ALL.iter().copied().find(|&target| handle(target) == isa);
    found.ok_or_else(|| error!(ERROR_INVALID_ISA, "{isa:#x} is not an ISA"))
}

api! {
    fn hsa_agent_iterate_isas(agent: u64, visitor: Option<Visitor>, data: u64) {
        let agent = Agent::get(agent)?;
        visit(agent.is_gpu().then(|| handle(agent.context().properties().target)), visitor, data)
    }

    fn hsa_isa_from_name(name: u64, isa: u64) {
        let name = read_text(name)?;
        let target = name.strip_prefix(TRIPLE).and_then(|rest| Target::from_name(rest.split(':').next()?));
        write(isa, handle(target.ok_or_else(|| error!(ERROR_INVALID_ISA_NAME, "`{name}` is not an ISA"))?))
    }

    fn hsa_isa_compatible(code: u64, agent: u64, result: u64) {
        write(result, coxa_object::Fit::of(get(code)?, get(agent)?).is_native())
    }

    fn hsa_isa_get_info_alt(isa: u64, attribute: u32, value: u64) {
        // AMD's library counts and copies the zero byte.
        let name = format!("{TRIPLE}{}\0", get(isa)?);
        match attribute {
            NAME_LENGTH => write(value, name.len() as u32),
            NAME => write_all(value, name.as_bytes()),
            MACHINE_MODELS => write(value, [false, true]),
            PROFILES => write(value, [true, false]),
            ROUNDING_MODES | BASE_ROUNDING_MODES => write(value, [false, false, true]),
            FAST_F16 => write(value, true),
            WORKGROUP_MAX_DIM => write(value, [Function::MAX_THREADS as u16; 3]),
            WORKGROUP_MAX_SIZE => write(value, Function::MAX_THREADS),
            GRID_MAX_DIM => write(value, [u32::MAX; 3]),
            GRID_MAX_SIZE => write(value, u64::MAX),
            FBARRIER_MAX_SIZE => write(value, 32u32),
            _ => unknown_attribute(),
        }
    }
}
