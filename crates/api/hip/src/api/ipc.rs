//! Memory and events shared between processes.

use std::sync::Arc;

use coxa_runtime::shared_file::IpcHandle;
use coxa_runtime::{Event, MemoryKind, ensure, ipc, memory};

use crate::Entry;
use crate::Support::Full;
use crate::api::event::{EVENTS, EventHandle};
use crate::caller::{Address, Pointer};
use crate::thread::current_context;

c_numbers! {
    u32 in [6, 7] {
        hipIpcMemLazyEnablePeerAccess = 1,
    }
}

c_structs! {
    /// The runtime's `IpcHandle`, as the structure that some calls take by value.
    struct IpcHandleArgument = "hipIpcMemHandle_t" | "hipIpcEventHandle_t" | "hipMemPoolPtrExportData" {
        reserved: IpcHandle,
    }
}

pub const ENTRIES: &[Entry] = &[
    api!(hipIpcGetMemHandle, "4.2", Full, |handle: Pointer<IpcHandle>, pointer: Address| {
        let allocation = memory::get(pointer)?;
        let is_plain = allocation.kind == MemoryKind::Device && allocation.owner.is_none();
        ensure!(
            is_plain,
            InvalidValue,
            "{}; only memory from hipMalloc can be shared",
            memory::explain_unknown(pointer)
        );
        handle.write_with(|| ipc::export(&allocation))
    }),
    api!(hipIpcOpenMemHandle, "4.2", Full, |pointer: Pointer<Address>,
                                            handle: IpcHandleArgument,
                                            flags: u32| {
        // HIP 5.2 defines the flag as 0.
        ensure!(
            matches!(flags, 0 | hipIpcMemLazyEnablePeerAccess),
            InvalidValue,
            "the flags must be hipIpcMemLazyEnablePeerAccess"
        );
        pointer.write_with(|| ipc::open(current_context()?, &handle.reserved, false))
    }),
    api!(hipIpcCloseMemHandle, "4.2", Full, |pointer: Address| ipc::close(pointer)),
    api!(hipIpcGetEventHandle, "4.2", Full, |handle: Pointer<IpcHandle>, event: EventHandle| {
        ensure!(event.0 != 0, InvalidValue, "the event is null");
        handle.write_with(|| event.resolve()?.ipc_handle())
    }),
    api!(hipIpcOpenEventHandle, "4.2", Full, |event: Pointer<EventHandle>, handle: IpcHandleArgument| {
        event.write_with(|| {
            Ok(EventHandle(EVENTS.insert(Arc::new(Event::open(current_context()?, &handle.reserved)?))))
        })
    }),
];
