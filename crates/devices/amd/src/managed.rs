//! Managed memory. With shared virtual memory it is the process's own pages, which the driver moves and whose grain can
//! change. Without, it is the host's fine-grained pool.

use std::collections::BTreeMap;
use std::sync::Once;

use coxa_host::PAGE_BYTES;
use coxa_hsa_abi::svm_attribute::{AGENT_ACCESSIBLE, GLOBAL_FLAG, PREFERRED_LOCATION, READ_MOSTLY};
use coxa_hsa_abi::{SvmAttribute, svm_model};
use coxa_runtime::diagnostics::print_warning;
use coxa_runtime::{Grain, Hint, Lock, Result, error};
use memmap2::MmapMut;

use crate::fault;
use crate::gpu::Gpu;
use crate::library::call;
use crate::signal::Completion;

/// By their start.
static PAGES: Lock<BTreeMap<u64, MmapMut>> = Lock::new(BTreeMap::new());

fn set(gpu: &Gpu, address: u64, bytes: u64, attributes: &[SvmAttribute]) -> Result<()> {
    // SAFETY: HSA checks the range, and the list has the length given.
    unsafe {
        call!(gpu.hsa, hsa_amd_svm_attributes_set(address, bytes, attributes.as_ptr(), attributes.len()))
    }
}

pub fn allocate(gpu: &Gpu, bytes: u64) -> Result<u64> {
    if !gpu.host.has_svm {
        return gpu.allocate_on_host(gpu.host.pools.fine, bytes);
    }
    fault::check()?;
    let pages = MmapMut::map_anon(bytes as usize);
    let pages = pages.map_err(|cause| error!(OutOfMemory, "{bytes} bytes were asked for: {cause}"))?;
    let address = pages.as_ptr() as u64;
    let access = gpu.host.gpus.iter().map(|&value| SvmAttribute { attribute: AGENT_ACCESSIBLE, value });
    let fine = SvmAttribute { attribute: GLOBAL_FLAG, value: svm_model::FINE_GRAINED };
    set(gpu, address, bytes.next_multiple_of(PAGE_BYTES), &Vec::from_iter(access.chain([fine])))?;
    PAGES.lock().insert(address, pages);
    Ok(address)
}

pub fn free(gpu: &Gpu, address: u64) {
    if PAGES.lock().remove(&address).is_none() {
        gpu.hsa.free(address);
    }
}

pub fn hint(gpu: &Gpu, address: u64, bytes: u64, hint: Hint) -> Result<()> {
    static WARNED: Once = Once::new();
    fault::check()?;
    let holds = |(start, pages): (&u64, &MmapMut)| address - start < pages.len() as u64;
    if !PAGES.lock().range(..=address).next_back().is_some_and(holds) {
        if hint == Hint::Grain(Grain::Coarse) {
            WARNED.call_once(|| {
                print_warning(
                    "hipMemAdviseSetCoarseGrain has no effect, since only managed memory on a driver with shared \
                     virtual memory can change its grain; float atomics built with -munsafe-fp-atomics may be lost",
                );
            });
        }
        return Ok(());
    }
    let start = address - address % PAGE_BYTES;
    let bytes = (address + bytes - start).next_multiple_of(PAGE_BYTES);
    let agent = |is_host| if is_host { gpu.host.agent } else { gpu.agent };
    let (attribute, value) = match hint {
        Hint::Grain(Grain::Coarse) => (GLOBAL_FLAG, svm_model::COARSE_GRAINED),
        Hint::Grain(_) => (GLOBAL_FLAG, svm_model::FINE_GRAINED),
        Hint::ReadMostly(is_on) => (READ_MOSTLY, is_on.into()),
        Hint::Prefer { is_host } => (PREFERRED_LOCATION, agent(is_host)),
        Hint::PreferNothing => (PREFERRED_LOCATION, 0),
        Hint::Move { is_host } => {
            let completion = Completion::new(gpu.hsa)?;
            // SAFETY: the pages are mapped, and the signal is live.
            unsafe {
                call!(gpu.hsa, hsa_amd_svm_prefetch_async(start, bytes, agent(is_host), 0, 0, completion.0))
            }?;
            return completion.wait(|| Ok(()));
        }
    };
    set(gpu, start, bytes, &[SvmAttribute { attribute, value }])
}
