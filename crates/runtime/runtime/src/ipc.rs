//! Device memory that is shared with other processes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::memory::{self, Owner};
use crate::shared_file::Ticket;
use crate::{Allocation, Context, Lock, MemoryKind, Result, ensure, error};

/// The tickets that this process has made, with the address of each.
static EXPORTED: Lock<BTreeMap<Ticket, u64>> = Lock::new(BTreeMap::new());
/// Those that it has opened: the address, and how many times.
static OPENED: Lock<BTreeMap<Ticket, (u64, usize)>> = Lock::new(BTreeMap::new());

struct Import {
    ticket: Ticket,
    /// Memory from another process's pool is freed, and other memory is closed.
    is_pooled: bool,
}

/// As on AMD's runtime, the ticket opens at the allocation's start, whichever pointer into it the program gave.
pub fn export(allocation: &Allocation) -> Result<Ticket> {
    crate::observer::notify(|observer| observer.exported(allocation));
    let ticket = allocation.context.device().export(allocation, &|| allocation.context.wait_idle())?;
    let mut exported = EXPORTED.lock();
    if exported.len().is_power_of_two() {
        exported.retain(|_, address| memory::find(*address).is_some());
    }
    exported.insert(ticket, allocation.address);
    Ok(ticket)
}

/// Opening a ticket again gives the same address, which must then be closed as often.
pub fn open(context: &'static Context, ticket: &Ticket, is_pooled: bool) -> Result<u64> {
    let is_own = EXPORTED.lock().contains_key(ticket);
    ensure!(is_pooled || !is_own, InvalidContext, "this process made the handle; use its pointer");
    let mut opened = OPENED.lock();
    if let Some((address, count)) = opened.get_mut(ticket) {
        *count += 1;
        return Ok(*address);
    }
    let (address, bytes) = context.device().import(ticket)?;
    let owner = Arc::new(Import { ticket: *ticket, is_pooled });
    memory::insert(Allocation {
        owner: Some(owner),
        ..Allocation::new(context, MemoryKind::Device, address, bytes)
    })
    .inspect_err(|_| context.device().close_import(address, bytes))?;
    opened.insert(*ticket, (address, 1));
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
        if let Some((_, count @ 2..)) = opened.get_mut(&self.ticket) {
            *count -= 1;
            return Ok(());
        }
        memory::remove(allocation)?;
        opened.remove(&self.ticket);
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
