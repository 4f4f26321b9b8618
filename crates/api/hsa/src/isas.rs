//! Instruction sets, one for each target.

use coxa_hsa_abi::info::isa::*;
use coxa_hsa_abi::{Visitor, machine_model, profile, rounding_mode};
use coxa_isa::Target;
use coxa_object::Fit;
use coxa_runtime::Function;

use crate::agents::Agent;
use crate::caller::{read_text, unknown_attribute, visit, write, write_list};
use crate::error::Result;
use crate::system::SOME_ATTRIBUTES;

const FIRST_HANDLE: u64 = 0x15a0_0000;
const HANDLE_STEP: u64 = 16;
/// What comes before the target in an ISA's name.
const NAME_PREFIX: &str = "amdgcn-amd-amdhsa--";

/// The least that HSA allows. Only HSAIL has these fine-grained barriers.
pub const MAX_FBARRIERS: u32 = 32;

// Some attributes are arrays with a `bool` for each member of one of these enums.
const ALL_MACHINE_MODELS: [u32; 2] = [machine_model::SMALL, machine_model::LARGE];
const ALL_PROFILES: [u32; 2] = [profile::BASE, profile::FULL];
const ALL_ROUNDING_MODES: [u32; 3] = [rounding_mode::DEFAULT, rounding_mode::ZERO, rounding_mode::NEAR];

pub fn handle(target: Target) -> u64 {
    let index = Target::ALL.iter().take_while(|&&earlier| earlier != target).count();
    FIRST_HANDLE + HANDLE_STEP * index as u64
}

fn get(isa: u64) -> Result<Target> {
    let found = Target::ALL.iter().copied().find(|&target| handle(target) == isa);
    found.ok_or_else(|| error!(ERROR_INVALID_ISA, "{isa:#x} is not an ISA"))
}

api! {
    #[support(Full)]
    fn hsa_agent_iterate_isas(agent: u64, visitor: Option<Visitor>, data: u64) {
        let agent = Agent::get(agent)?;
        visit(agent.is_gpu().then(|| handle(agent.context().properties().target)), visitor, data)
    }

    #[support(Note("features in the name, such as `:xnack+`, are ignored"))]
    fn hsa_isa_from_name(name: u64, result: u64) {
        let name = read_text(name)?;
        let target = name.strip_prefix(NAME_PREFIX).and_then(|rest| Target::from_name(rest.split(':').next()?));
        let target = target.ok_or_else(|| error!(ERROR_INVALID_ISA_NAME, "`{name}` is not an ISA"))?;
        write(result, handle(target))
    }

    #[support(Full)]
    fn hsa_isa_compatible(code_isa: u64, agent_isa: u64, result: u64) {
        write(result, Fit::of(get(code_isa)?, get(agent_isa)?).is_native())
    }

    #[support(Note(SOME_ATTRIBUTES))]
    fn hsa_isa_get_info_alt(isa: u64, attribute: u32, value: u64) {
        // AMD's library counts and copies the zero byte.
        let name = format!("{NAME_PREFIX}{}\0", get(isa)?);
        match attribute {
            NAME_LENGTH => write(value, name.len() as u32),
            NAME => write_list(value, name.as_bytes()),
            MACHINE_MODELS => write(value, ALL_MACHINE_MODELS.map(|each| each == machine_model::LARGE)),
            PROFILES => write(value, ALL_PROFILES.map(|each| each == profile::BASE)),
            DEFAULT_FLOAT_ROUNDING_MODES | BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => {
                write(value, ALL_ROUNDING_MODES.map(|each| each == rounding_mode::NEAR))
            }
            FAST_F16_OPERATION => write(value, true),
            WORKGROUP_MAX_DIM => write(value, [Function::MAX_THREADS as u16; 3]),
            WORKGROUP_MAX_SIZE => write(value, Function::MAX_THREADS),
            GRID_MAX_DIM => write(value, [u32::MAX; 3]),
            GRID_MAX_SIZE => write(value, u64::MAX),
            FBARRIER_MAX_SIZE => write(value, MAX_FBARRIERS),
            _ => unknown_attribute(),
        }
    }
}
