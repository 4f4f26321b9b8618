//! Events.

use std::sync::Arc;

use coxa_runtime::graph::Operation;
use coxa_runtime::{ErrorCode, Event, Handles, Result, capture, ensure};

use crate::Support::Full;
use crate::api::graph::other_nodes;
use crate::api::stream::{StreamHandle, ready};
use crate::caller::Pointer;
use crate::thread::current_context;
use crate::{AbiVersion, Entry, call};

handle_type!(EventHandle);

pub static EVENTS: Handles<Arc<Event>> =
    Handles::new("event", ErrorCode::InvalidHandle, ErrorCode::InvalidHandle);

impl EventHandle {
    pub fn resolve(self) -> Result<Arc<Event>> {
        EVENTS.get(self.0)
    }
}

c_numbers! {
    u32 {
        hipEventDefault = 0x0,
        hipEventBlockingSync = 0x1,
        hipEventDisableTiming = 0x2,
        hipEventInterprocess = 0x4,
        hipEventDisableSystemFence = 0x2000_0000,
        hipEventReleaseToDevice = 0x4000_0000,
        hipEventReleaseToSystem = 0x8000_0000,
    }
    u32 {
        hipEventRecordDefault = 0,
        hipEventRecordExternal = 1,
    }
}

/// These make no difference, since all memory is coherent here.
const RELEASE_SCOPES: u32 = hipEventDisableSystemFence | hipEventReleaseToDevice | hipEventReleaseToSystem;

pub const ENTRIES: &[Entry] = &[
    api!(hipEventCreate, "4.2", Full, |event: Pointer<EventHandle>| create(event, hipEventDefault)),
    api!(hipEventCreateWithFlags, "4.2", Full, |event: Pointer<EventHandle>, flags: u32| create(
        event, flags
    )),
    api!(hipEventDestroy, "4.2", Full, |event: EventHandle| {
        let code = if event.0 == 0 { ErrorCode::InvalidHandle } else { ErrorCode::ContextIsDestroyed };
        EVENTS.remove(event.0).map(drop).map_err(|error| error.with_code(code))
    }),
    api!(hipEventRecord, "4.2", Full, spt = "5.2", |event: EventHandle, stream: StreamHandle| {
        event.resolve()?.record(&stream.resolve()?)
    }),
    api!(hipEventRecordWithFlags, "6.4", Full, |event: EventHandle, stream: StreamHandle, flags: u32| {
        ensure!(
            matches!(flags, hipEventRecordDefault | hipEventRecordExternal),
            InvalidValue,
            "the flags must be hipEventRecordDefault or hipEventRecordExternal"
        );
        let resolved = event.resolve()?;
        let stream = stream.resolve()?;
        let node = || other_nodes::event_content(event, Operation::RecordEvent);
        if flags == hipEventRecordExternal && capture::try_add_node(&stream, node)? {
            Ok(())
        } else {
            resolved.record(&stream)
        }
    }),
    api!(hipEventSynchronize, "4.2", Full, |event: EventHandle| event.resolve()?.synchronize()),
    api!(hipEventQuery, "4.2", Full, |event: EventHandle| {
        let is_done = event.resolve()?.query()?;
        call::forbid_capture_from(AbiVersion::Hip7)?;
        ready(is_done)
    }),
    api!(hipEventElapsedTime, "4.2", Full, |milliseconds: Pointer<f32>,
                                            start: EventHandle,
                                            stop: EventHandle| {
        milliseconds.write_with(|| Ok(stop.resolve()?.milliseconds_since(&*start.resolve()?)? as f32))
    }),
];

fn create(result: Pointer<EventHandle>, flags: u32) -> Result<()> {
    let unknown =
        flags & !(hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess | RELEASE_SCOPES);
    ensure!(unknown == 0, InvalidValue, "{unknown:#x} is not an event flag");
    ensure!((flags & RELEASE_SCOPES).count_ones() <= 1, InvalidValue, "the flags name two release scopes");
    let timed = flags & hipEventDisableTiming == 0;
    ensure!(
        !timed || flags & hipEventInterprocess == 0,
        InvalidValue,
        "hipEventInterprocess needs hipEventDisableTiming"
    );
    result.write_with(|| {
        let context = current_context()?;
        let event = if flags & hipEventInterprocess == 0 {
            Event::new(context, timed)
        } else {
            Event::new_shared(context)?
        };
        Ok(EventHandle(EVENTS.insert(Arc::new(event))))
    })
}
