//! Events.

use std::sync::Arc;

use coxa_runtime::graph::Operation;
use coxa_runtime::{ErrorCode, Event, Handles, Result, capture, ensure};

use crate::Entry;
use crate::api::graph::other_nodes;
use crate::api::stream::{StreamHandle, ready};
use crate::caller::Pointer;
use crate::thread::current_context;

handle_type!(EventHandle);

pub static EVENTS: Handles<Arc<Event>> =
    Handles::new("event", ErrorCode::InvalidHandle, ErrorCode::InvalidHandle);

impl EventHandle {
    pub fn resolve(self) -> Result<Arc<Event>> {
        EVENTS.get(self.0)
    }
}

const BLOCKING_SYNC: u32 = 0x1;
const DISABLE_TIMING: u32 = 0x2;
const INTERPROCESS: u32 = 0x4;
/// No system fence, release to the device, release to the system. All memory is coherent here.
const RELEASE_SCOPES: u32 = 0xe000_0000;

pub const ENTRIES: &[Entry] = &[
    api!(hipEventCreate, "4.2", |event: Pointer<EventHandle>| create(event, 0)),
    api!(hipEventCreateWithFlags, "4.2", |event: Pointer<EventHandle>, flags: u32| create(event, flags)),
    api!(hipEventDestroy, "4.2", |event: EventHandle| {
        let code = if event.0 == 0 { ErrorCode::InvalidHandle } else { ErrorCode::ContextIsDestroyed };
        EVENTS.remove(event.0).map(drop).map_err(|error| error.with_code(code))
    }),
    api!(hipEventRecord, "4.2", twin = "5.2", |event: EventHandle, stream: StreamHandle| {
        event.resolve()?.record(&stream.resolve()?)
    }),
    api!(hipEventRecordWithFlags, "6.4", |event: EventHandle, stream: StreamHandle, flags: u32| {
        ensure!(
            flags <= 1,
            InvalidValue,
            "the flags must be hipEventRecordDefault or hipEventRecordExternal"
        );
        let (resolved, stream) = (event.resolve()?, stream.resolve()?);
        let node = || other_nodes::event_content(event, Operation::RecordEvent);
        if flags == 1 && capture::take(&stream, node)? { Ok(()) } else { resolved.record(&stream) }
    }),
    api!(hipEventSynchronize, "4.2", |event: EventHandle| event.resolve()?.synchronize()),
    api!(hipEventQuery, "4.2", |event: EventHandle| ready(event.resolve()?.query()?)),
    api!(hipEventElapsedTime, "4.2", |milliseconds: Pointer<f32>, start: EventHandle, stop: EventHandle| {
        milliseconds.write_with(|| Ok(stop.resolve()?.milliseconds_since(&*start.resolve()?)? as f32))
    }),
];

fn create(result: Pointer<EventHandle>, flags: u32) -> Result<()> {
    let unknown = flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS | RELEASE_SCOPES);
    ensure!(unknown == 0, InvalidValue, "{unknown:#x} is not an event flag");
    ensure!((flags & RELEASE_SCOPES).count_ones() <= 1, InvalidValue, "the flags name two release scopes");
    let timed = flags & DISABLE_TIMING == 0;
    ensure!(
        !timed || flags & INTERPROCESS == 0,
        InvalidValue,
        "hipEventInterprocess needs hipEventDisableTiming"
    );
    result.write_with(|| {
        let context = current_context()?;
        let event =
            if flags & INTERPROCESS == 0 { Event::new(context, timed) } else { Event::new_shared(context)? };
        Ok(EventHandle(EVENTS.insert(Arc::new(event))))
    })
}
