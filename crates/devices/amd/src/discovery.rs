//! Finds the GPUs and their memory.

use std::ffi::CStr;
use std::sync::Arc;

use coxa_compile::Driver;
use coxa_hsa_abi::info::{agent, agent_pool, isa, pool, system};
use coxa_hsa_abi::pool_flag::{COARSE_GRAINED, EXTENDED_SCOPE_FINE_GRAINED, FINE_GRAINED, KERNARG_INIT};
use coxa_hsa_abi::{LinkInfo, agent_feature, device_type, pool_access, segment};
use coxa_isa::{Feature, Target, TargetId};
use coxa_runtime::diagnostics::print_warning;
use coxa_runtime::{Capabilities, ErrorCode, Lock, Properties, Result, ensure, error};

use crate::gpu::{Gpu, Host};
use crate::library::{Hsa, answer, call, collect};
use crate::memory::{Buffers, Pools};
use crate::{AmdDevice, fault, signal};

/// The GPUs that can be used, one or more.
pub fn open(compiler: &Arc<Driver>) -> Result<Vec<AmdDevice>> {
    let hsa = Hsa::open()?;
    let mut host = hsa.find_host().map_err(|error| error.with_code(ErrorCode::NoDevice))?;
    let mut usable = Vec::new();
    for (number, &agent) in host.gpus.iter().enumerate() {
        match hsa.describe(agent, &host).and_then(|properties| Ok((properties, hsa.pools_of(agent)?))) {
            Ok((properties, pools)) => usable.push((agent, properties, pools)),
            Err(error) => print_warning(format_args!("AMD GPU {number} is left out: {error}")),
        }
    }
    ensure!(!usable.is_empty(), NoDevice, "HSA has no GPU that Coxa can use; see what `rocminfo` says");
    host.gpus = usable.iter().map(|&(agent, ..)| agent).collect();
    let host = Arc::new(host);
    let device = |(agent, properties, pools): (u64, Properties, Pools)| {
        let others = host.gpus.iter().copied().filter(|&peer| peer != agent);
        AmdDevice(Arc::new(Gpu {
            hsa,
            host: host.clone(),
            agent,
            properties,
            pools,
            possible_peers: others.filter(|&peer| hsa.can_reach(peer, pools.coarse)).collect(),
            compiler: compiler.clone(),
            rings: Lock::default(),
            cooperation: Lock::default(),
            arguments: Buffers::in_pool(host.argument_pool),
            staging: Buffers::in_pool(host.pools.fine),
        }))
    };
    Ok(usable.into_iter().map(device).collect())
}

impl Hsa {
    /// It lists every GPU.
    fn find_host(&'static self) -> Result<Host> {
        signal::make_bell(self)?;
        // SAFETY: the handler has the right signature, and `collect` answers for the visitor.
        let agents = unsafe {
            call!(self, hsa_amd_register_system_event_handler(fault::on_system_event, 0))?;
            collect(|visitor, list| call!(self, hsa_iterate_agents(visitor, list)))?
        };
        let of_kind = |kind: u32| {
            let is_one =
                move |&each: &u64| self.agent_info(each, agent::DEVICE).is_ok_and(|found: u32| found == kind);
            agents.iter().copied().filter(is_one)
        };
        let host = of_kind(device_type::CPU).find_map(|agent| {
            Some(Host {
                agent,
                pools: self.pools_of(agent).ok()?,
                argument_pool: self.pool_of(agent, FINE_GRAINED | KERNARG_INIT)?,
                gpus: of_kind(device_type::GPU).collect(),
                has_svm: self.system_info(system::SVM_SUPPORTED).is_ok_and(|has: u8| has != 0),
            })
        });
        host.ok_or_else(|| error!(NoDevice, "HSA has no host memory that GPUs can reach"))
    }

    /// `T` must be the attribute's type.
    pub fn system_info<T: Default>(&self, attribute: u32) -> Result<T> {
        // SAFETY: the result goes to a local of that type.
        answer(|value| unsafe { call!(self, hsa_system_get_info(attribute, value)) })
    }

    /// `T` must be the attribute's type.
    pub fn agent_info<T: Default>(&self, agent: u64, attribute: u32) -> Result<T> {
        // SAFETY: the result goes to a local of that type.
        answer(|value| unsafe { call!(self, hsa_agent_get_info(agent, attribute, value)) })
    }

    fn pool_info<T: Default>(&self, pool: u64, attribute: u32) -> Result<T> {
        // SAFETY: as for `agent_info`.
        answer(|value| unsafe { call!(self, hsa_amd_memory_pool_get_info(pool, attribute, value)) })
    }

    fn can_reach(&self, agent: u64, pool: u64) -> bool {
        // SAFETY: the result goes to a local of the attribute's type.
        let access = answer(|value| unsafe {
            call!(self, hsa_amd_agent_memory_pool_get_info(agent, pool, agent_pool::ACCESS, value))
        });
        access.is_ok_and(|access: u32| access != pool_access::NEVER_ALLOWED)
    }

    fn pools_of(&self, agent: u64) -> Result<Pools> {
        let [coarse, fine, for_arguments, uncached] =
            [COARSE_GRAINED, FINE_GRAINED, FINE_GRAINED | KERNARG_INIT, EXTENDED_SCOPE_FINE_GRAINED]
                .map(|flags| self.pool_of(agent, flags));
        let fine = fine.or(for_arguments).or(uncached).or(coarse);
        let fine = fine.ok_or_else(|| error!(NoDevice, "it has no memory that can be allocated"))?;
        Ok(Pools {
            coarse: coarse.unwrap_or(fine),
            fine,
            uncached: uncached.or(for_arguments).unwrap_or(fine),
        })
    }

    fn pool_of(&self, agent: u64, flags: u32) -> Option<u64> {
        // SAFETY: `collect` answers for the visitor.
        let pools = collect(|visitor, list| unsafe {
            call!(self, hsa_amd_agent_iterate_memory_pools(agent, visitor, list))
        })
        .ok()?;
        let suits = |&each: &u64| {
            self.pool_info(each, pool::SEGMENT).is_ok_and(|found: u32| found == segment::GLOBAL)
                && self.pool_info(each, pool::GLOBAL_FLAGS).is_ok_and(|found: u32| found == flags)
                && self.pool_info(each, pool::RUNTIME_ALLOC_ALLOWED).is_ok_and(|allowed: u8| allowed != 0)
        };
        pools.into_iter().find(suits)
    }

    fn target_id(&self, gpu: u64) -> Result<Option<TargetId>> {
        let handle: u64 = self.agent_info(gpu, agent::ISA)?;
        // SAFETY: the results go to a local of the attribute's type, and to a buffer of the length that it gives.
        let name = unsafe {
            let length: u32 =
                answer(|value| call!(self, hsa_isa_get_info_alt(handle, isa::NAME_LENGTH, value)))?;
            let mut name = vec![0u8; length as usize + 1];
            call!(self, hsa_isa_get_info_alt(handle, isa::NAME, name.as_mut_ptr().cast()))?;
            name
        };
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        Ok(name.split_once("--").and_then(|(_, id)| TargetId::parse(id)))
    }

    /// Whether every link on the way from an agent to a pool carries atomics.
    fn has_atomics(&self, agent: u64, pool: u64) -> bool {
        // SAFETY: the results go to a local of the attribute's type, and to a list of the length that it gives.
        let links = || unsafe {
            let ask = |attribute, value| {
                call!(self, hsa_amd_agent_memory_pool_get_info(agent, pool, attribute, value))
            };
            let hops: u32 = answer(|value| ask(agent_pool::NUM_LINK_HOPS, value))?;
            let mut links = vec![LinkInfo::default(); hops.max(1) as usize];
            ask(agent_pool::LINK_INFO, links.as_mut_ptr().cast()).map(|()| links)
        };
        links().is_ok_and(|links| links.iter().all(|link| link.has_32_bit_atomics && link.has_64_bit_atomics))
    }

    fn describe(&self, gpu: u64, host: &Host) -> Result<Properties> {
        let number = |attribute: u32| self.agent_info::<u32>(gpu, attribute);
        let text = |attribute: u32| {
            let bytes = self.agent_info::<[[u8; 32]; 2]>(gpu, attribute)?.concat();
            Result::<String>::Ok(
                CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into(),
            )
        };
        let name = text(agent::NAME)?;
        let target = Target::from_name(&name).filter(|target| !target.is_generic());
        let target = target
            .ok_or_else(|| error!(NoDevice, "it is a {name}, and Coxa does not know that processor"))?;
        ensure!(
            number(agent::FEATURE)? & agent_feature::KERNEL_DISPATCH != 0,
            NoDevice,
            "it takes no kernels"
        );
        let mut uuid = [b'0'; 16];
        uuid.iter_mut()
            .zip(text(agent::UUID)?.bytes().skip("GPU-".len()))
            .for_each(|(place, byte)| *place = byte);
        let pairing = if target.has(Feature::SupportsWgp) { 2 } else { 1 };
        let bdf = number(agent::BDFID)?;
        Ok(Properties {
            name: format!("{} (Coxa)", text(agent::PRODUCT_NAME)?),
            uuid,
            pci_address: [number(agent::DOMAIN)?, bdf >> 8 & 0xff, bdf >> 3 & 0x1f],
            target,
            features: self.target_id(gpu)?.map(|id| id.features).unwrap_or_default(),
            chip_id: number(agent::CHIP_ID)? as u16,
            capabilities: Capabilities {
                cooperative_launch: target.has(Feature::GridSyncByAtomics),
                cooperative_launch_across_devices: false,
                virtual_memory: false,
                cluster_launch: false,
                guards_freed_memory: false,
                shares_memory: false,
                host_atomics: self.has_atomics(gpu, host.pools.fine),
                concurrent_managed_access: true,
                // Without shared virtual memory, the driver gives locked memory a second address.
                registers_in_place: host.has_svm,
            },
            memory_bytes: self.pool_info(self.pools_of(gpu)?.coarse, pool::SIZE)?,
            cache_bytes: self.agent_info::<[u32; 4]>(gpu, agent::CACHE_SIZE)?[1],
            multiprocessors: number(agent::COMPUTE_UNIT_COUNT)?.div_ceil(pairing),
            threads_per_multiprocessor: number(agent::MAX_WAVES_PER_CU)?.saturating_mul(64),
            blocks_per_multiprocessor: 16,
            lds_bytes_per_block: target.max_lds_bytes(),
            lds_bytes_per_multiprocessor: target.max_lds_bytes(),
            clock_kilohertz: number(agent::MAX_CLOCK_FREQUENCY)?.saturating_mul(1000),
            max_blocks: Properties::USUAL_MAX_BLOCKS,
            wall_clock_kilohertz: self
                .agent_info(gpu, agent::TIMESTAMP_FREQUENCY)
                .map_or(100_000, |hertz: u64| (hertz / 1000) as u32),
            // Each queue has its own, which a launch fills in.
            shared_aperture: 0,
            private_aperture: 0,
            has_timeout: false,
        })
    }
}
