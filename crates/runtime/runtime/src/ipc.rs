//! Device memory that is shared with other processes.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_host::sync::{RankedLock, rank};

use crate::memory::{self, Owner};
use crate::shared_file::IpcHandle;
use crate::{Allocation, Context, MemoryKind, Provenance, Result, ensure, error};

/// The handles that this process has made, with the address of each.
static EXPORTED: RankedLock<rank::Resource, BTreeMap<IpcHandle, u64>> = RankedLock::new(BTreeMap::new());
/// The handles that it has opened, with the address of each and how many times it is open.
static OPENED: RankedLock<rank::Resource, BTreeMap<IpcHandle, (u64, usize)>> =
    RankedLock::new(BTreeMap::new());

struct Import {
    handle: IpcHandle,
    /// The program releases memory from another process's pool with `hipFree`, and any other by closing it.
    is_pooled: bool,
}

/// As on AMD's runtime, the handle opens at the allocation's start, whichever pointer into it the program gave.
pub fn export(allocation: &Allocation) -> Result<IpcHandle> {
    crate::observer::notify(|observer| observer.exported(allocation));
    let handle = allocation.context.device().export(allocation, &|| allocation.context.wait_idle())?;
    let mut exported = EXPORTED.lock();
    // Drop the entries of freed memory now and then.
    if exported.len().is_power_of_two() {
        exported.retain(|_, address| memory::find(*address).is_some());
    }
    exported.insert(handle, allocation.address);
    Ok(handle)
}

/// Opening a handle again gives the same address, which must then be closed as often.
pub fn open(context: &'static Context, handle: &IpcHandle, is_pooled: bool) -> Result<u64> {
    let is_own = EXPORTED.lock().contains_key(handle);
    ensure!(is_pooled || !is_own, InvalidContext, "this process made the handle; use its pointer");
    let mut opened = OPENED.lock();
    if let Some((address, count)) = opened.get_mut(handle) {
        *count += 1;
        return Ok(*address);
    }
    let (address, bytes) = context.device().import(handle)?;
    let owner = Arc::new(Import { handle: *handle, is_pooled });
    memory::insert(Allocation {
        provenance: Provenance::Imported,
        owner: Some(owner),
        ..Allocation::new(context, MemoryKind::Device, address, bytes)
    })
    .inspect_err(|_| context.device().close_import(address, bytes))?;
    opened.insert(*handle, (address, 1));
    Ok(address)
}

pub fn close(address: u64) -> Result<()> {
    let allocation = memory::get(address)?;
    let import = allocation.owner_as::<Import>();
    let import = import.ok_or_else(|| {
        error!(InvalidValue, "{}, not from hipIpcOpenMemHandle", memory::explain_unknown(address))
    })?;
    import.close(&allocation)
}

impl Import {
    fn close(&self, allocation: &Allocation) -> Result<()> {
        allocation.context.wait_idle()?;
        let mut opened = OPENED.lock();
        if let Some((_, count @ 2..)) = opened.get_mut(&self.handle) {
            *count -= 1;
            return Ok(());
        }
        memory::remove(allocation)?;
        opened.remove(&self.handle);
        allocation.context.device().close_import(allocation.address, allocation.bytes);
        Ok(())
    }
}

impl Owner for Import {
    fn free(&self, allocation: &Arc<Allocation>) -> Result<()> {
        let address = allocation.address;
        ensure!(
            self.is_pooled,
            InvalidValue,
            "the memory at {address:#x} is another process's; use hipIpcCloseMemHandle"
        );
        self.close(allocation)
    }
}
