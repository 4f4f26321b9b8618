//! Memory and events shared between processes.

use std::sync::Arc;

use coxa_runtime::shared_file::Ticket;
use coxa_runtime::{Event, MemoryKind, ensure, ipc, memory};

use crate::Entry;
use crate::api::event::{EVENTS, EventHandle};
use crate::caller::{Address, Pointer};
use crate::thread::current_context;

c_structs! {
    struct Passed = "hipIpcMemHandle_t" {
        reserved: Ticket,
    }
}

pub const ENTRIES: &[Entry] = &[
    api!(hipIpcGetMemHandle, "4.2", |ticket: Pointer<Ticket>, pointer: Address| {
        let allocation = memory::get(pointer)?;
        let is_plain = allocation.kind == MemoryKind::Device && allocation.owner.is_none();
        ensure!(
            is_plain,
            InvalidValue,
            "{}; only memory from hipMalloc can be shared",
            memory::explain_unknown(pointer)
        );
        ticket.write_with(|| ipc::export(&allocation))
    }),
    api!(hipIpcOpenMemHandle, "4.2", |pointer: Pointer<Address>, ticket: Passed, flags: u32| {
        ensure!(flags <= 1, InvalidValue, "the flags must be hipIpcMemLazyEnablePeerAccess");
        pointer.write_with(|| ipc::open(current_context()?, &ticket.reserved, false))
    }),
    api!(hipIpcCloseMemHandle, "4.2", |pointer: Address| ipc::close(pointer)),
    api!(hipIpcGetEventHandle, "4.2", |ticket: Pointer<Ticket>, event: EventHandle| {
        ensure!(event.0 != 0, InvalidValue, "the event is null");
        ticket.write_with(|| event.resolve()?.ticket())
    }),
    api!(hipIpcOpenEventHandle, "4.2", |event: Pointer<EventHandle>, ticket: Passed| {
        event.write_with(|| {
            Ok(EventHandle(EVENTS.insert(Arc::new(Event::open(current_context()?, &ticket.reserved)?))))
        })
    }),
];
