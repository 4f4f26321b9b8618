//! Instruction sets, one for each target ID.

use coxa_hsa_abi::info::isa::*;
use coxa_hsa_abi::info::wavefront;
use coxa_hsa_abi::{Visitor, machine_model, profile, round_method, rounding_mode};
use coxa_isa::{Target, TargetFeatures, TargetId};
use coxa_object::Fit;
use coxa_runtime::Function;

use crate::agents::Agent;
use crate::caller::{read_text, unknown_attribute, visit, write, write_list};
use crate::error::Result;
use crate::strict;

const FIRST_HANDLE: u64 = 0x15a0_0000;
const HANDLE_STEP: u64 = 16;
/// What comes before the target in an ISA's name.
const NAME_PREFIX: &str = "amdgcn-amd-amdhsa--";

/// The least that HSA allows. Only HSAIL has these fine-grained barriers.
pub const MAX_FBARRIERS: u32 = 32;

/// What AMD's library says of every ISA.
const WAVES_PER_COMPUTE_UNIT: u32 = 40;

// Some attributes are arrays with a `bool` for each member of one of these enums.
const ALL_MACHINE_MODELS: [u32; 2] = [machine_model::SMALL, machine_model::LARGE];
const ALL_PROFILES: [u32; 2] = [profile::BASE, profile::FULL];
const ALL_ROUNDING_MODES: [u32; 3] = [rounding_mode::DEFAULT, rounding_mode::ZERO, rounding_mode::NEAR];

fn all() -> impl Iterator<Item = TargetId> {
    const MODES: [Option<bool>; 3] = [None, Some(false), Some(true)];
    let features = MODES.map(|sramecc| MODES.map(|xnack| TargetFeatures { sramecc, xnack }));
    Target::ALL.iter().flat_map(move |&target| {
        features.into_iter().flatten().map(move |features| TargetId { target, features })
    })
}

pub fn handle(id: TargetId) -> u64 {
    FIRST_HANDLE + HANDLE_STEP * all().take_while(|&earlier| earlier != id).count() as u64
}

fn get(isa: u64) -> Result<TargetId> {
    let offset = isa.checked_sub(FIRST_HANDLE).filter(|offset| offset % HANDLE_STEP == 0);
    let found = offset.and_then(|offset| all().nth((offset / HANDLE_STEP) as usize));
    found.ok_or_else(|| error!(ERROR_INVALID_ISA, "{isa:#x} is not an ISA"))
}

fn write_info(isa: u64, attribute: u32, value: u64) -> Result {
    let id = get(isa)?;
    // AMD's library counts and copies the zero byte.
    let name = format!("{NAME_PREFIX}{id}\0");
    match attribute {
        NAME_LENGTH => write(value, name.len() as u32),
        NAME => write_list(value, name.as_bytes()),
        MACHINE_MODELS => write(value, ALL_MACHINE_MODELS.map(|each| each == machine_model::LARGE)),
        PROFILES => write(value, ALL_PROFILES.map(|each| each == profile::BASE)),
        DEFAULT_FLOAT_ROUNDING_MODES | BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => {
            write(value, ALL_ROUNDING_MODES.map(|each| each == rounding_mode::NEAR))
        }
        CALL_CONVENTION_COUNT => write(value, 1u32),
        CALL_CONVENTION_INFO_WAVEFRONT_SIZE => write(value, id.target.native_wave_size().lanes()),
        CALL_CONVENTION_INFO_WAVEFRONTS_PER_COMPUTE_UNIT => write(value, WAVES_PER_COMPUTE_UNIT),
        FAST_F16_OPERATION => write(value, true),
        WORKGROUP_MAX_DIM => write(value, [Function::MAX_THREADS as u16; 3]),
        WORKGROUP_MAX_SIZE => write(value, Function::MAX_THREADS),
        GRID_MAX_DIM => write(value, [u32::MAX; 3]),
        GRID_MAX_SIZE => write(value, u64::MAX),
        FBARRIER_MAX_SIZE => write(value, MAX_FBARRIERS),
        _ => unknown_attribute(attribute),
    }
}

/// No float exception is reported, so the mask is empty.
pub fn write_exception_policies(profile: u32, result: u64) -> Result {
    ensure!(ALL_PROFILES.contains(&profile), ERROR_INVALID_ARGUMENT, "{profile} is no profile");
    write(result, 0u16)
}

api! {
    #[support(Full)]
    fn hsa_agent_iterate_isas(agent: u64, visitor: Option<Visitor>, data: u64) {
        let agent = Agent::get(agent)?;
        let own = Some(agent.context().properties().target_id()).filter(|_| agent.is_gpu());
        // The generic processor that covers it came with version 6 of code objects. HIP 5 refuses an agent that lists
        // it.
        let may_be_below_hip5 = coxa_host::settings::OWN_HSA.value() && !strict::is_on();
        let generic = own.filter(|_| strict::newest_code_object_version() >= 6 && !may_be_below_hip5);
        let generic = generic.and_then(|id| Some(TargetId { target: id.target.generic()?, ..id }));
        visit(own.into_iter().chain(generic).map(handle), visitor, data)
    }

    #[support(Full)]
    fn hsa_isa_from_name(name: u64, result: u64) {
        let name = read_text(name)?;
        let target = name.strip_prefix(NAME_PREFIX).and_then(TargetId::parse);
        let target = target.ok_or_else(|| error!(ERROR_INVALID_ISA_NAME, "`{name}` is not an ISA"))?;
        write(result, handle(target))
    }

    #[support(Full)]
    fn hsa_isa_compatible(code_isa: u64, agent_isa: u64, result: u64) {
        let (code, agent) = (get(code_isa)?, get(agent_isa)?);
        write(result, Fit::of(code.target, agent.target).is_native() && !code.features.conflict_with(agent.features))
    }

    #[support(Full)]
    fn hsa_isa_get_info_alt(isa: u64, attribute: u32, value: u64) {
        write_info(isa, attribute, value)
    }

    #[support(Full)]
    fn hsa_isa_get_info(isa: u64, attribute: u32, index: u32, value: u64) {
        ensure!(index == 0, ERROR_INVALID_INDEX, "there is one calling convention, so the index cannot be {index}");
        write_info(isa, attribute, value)
    }

    #[support(Full)]
    fn hsa_isa_get_exception_policies(isa: u64, profile: u32, result: u64) {
        get(isa)?;
        write_exception_policies(profile, result)
    }

    #[support(Full)]
    fn hsa_isa_get_round_method(isa: u64, _float_type: u32, _flush_mode: u32, result: u64) {
        get(isa)?;
        write(result, round_method::SINGLE)
    }

    // An ISA has one kind of wave, whose handle follows its own.
    #[support(Full)]
    fn hsa_isa_iterate_wavefronts(isa: u64, visitor: Option<Visitor>, data: u64) {
        get(isa)?;
        visit([isa + 1], visitor, data)
    }

    #[support(Full)]
    fn hsa_wavefront_get_info(wavefront: u64, attribute: u32, value: u64) {
        let isa = get(wavefront.wrapping_sub(1));
        let isa = isa.map_err(|_| error!(ERROR_INVALID_WAVEFRONT, "{wavefront:#x} is not a wavefront"))?;
        match attribute {
            wavefront::SIZE => write(value, isa.target.native_wave_size().lanes()),
            _ => unknown_attribute(attribute),
        }
    }
}
