//! User objects.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use coxa_runtime::graph::UserObject;
use coxa_runtime::{ErrorCode, Handles, Result, diagnostics, ensure};

use super::GraphHandle;
use crate::Entry;
use crate::api::stream::host_function;
use crate::caller::{Address, Pointer};

handle_type!(UserObjectHandle);

static OBJECTS: Handles<Arc<UserObject>> =
    Handles::new("user object", ErrorCode::InvalidValue, ErrorCode::InvalidValue);

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE: u32 = 1;
const ONLY_WARNS: &str =
    "a count that is too high, or an object that is gone, gives a warning and success, as on AMD's runtime";

pub const ENTRIES: &[Entry] = &[
    api!(hipUserObjectCreate, "5.3", |result: Pointer<UserObjectHandle>,
                                      data: Address,
                                      function: Address,
                                      count: u32,
                                      flags: u32| {
        ensure!(flags == NO_DESTRUCTOR_SYNC, InvalidValue, "the flags must be hipUserObjectNoDestructorSync");
        let (count, destructor) = (checked(count)?, host_function(function, data)?);
        result.write_with(|| {
            let handle = Arc::new(AtomicU64::new(0));
            let own = handle.clone();
            // Only this removes the handle, and the program's function cannot fail.
            let destroy = move || drop((OBJECTS.remove(own.load(SeqCst)), destructor(None)));
            handle.store(OBJECTS.insert(UserObject::new(count, destroy)), SeqCst);
            Ok(UserObjectHandle(handle.load(SeqCst)))
        })
    }),
    api!(hipUserObjectRetain, "5.3", |object: UserObjectHandle, count: u32| {
        change(object, count, |object, count| object.retain(count))
    })
    .note(ONLY_WARNS),
    api!(hipUserObjectRelease, "5.3", |object: UserObjectHandle, count: u32| {
        change(object, count, |object, count| object.release(count))
    })
    .note(ONLY_WARNS),
    api!(hipGraphRetainUserObject, "5.3", |graph: GraphHandle,
                                           object: UserObjectHandle,
                                           count: u32,
                                           flags: u32| {
        ensure!(flags <= MOVE, InvalidValue, "the flags must be 0 or hipGraphUserObjectMove");
        let graph = graph.resolve()?;
        change(object, count, |object, count| {
            object.retain(if flags == MOVE { 0 } else { count }).map(|()| graph.hold(object, count))
        })
    })
    .note(ONLY_WARNS),
    api!(hipGraphReleaseUserObject, "5.3", |graph: GraphHandle, object: UserObjectHandle, count: u32| {
        let graph = graph.resolve()?;
        change(object, count, |object, count| graph.release(object, count))
    })
    .note(ONLY_WARNS),
];

fn checked(count: u32) -> Result<u64> {
    ensure!(
        (1..=i32::MAX as u32).contains(&count),
        InvalidValue,
        "the count, {count}, must be from 1 to INT_MAX"
    );
    Ok(count.into())
}

fn change(
    handle: UserObjectHandle,
    count: u32,
    work: impl FnOnce(&Arc<UserObject>, u64) -> Result<()>,
) -> Result<()> {
    let count = checked(count)?;
    match OBJECTS.get(handle.0).and_then(|object| work(&object, count)) {
        Err(error) if OBJECTS.has_issued(handle.0) => {
            diagnostics::print_warning(format_args!("{}: {error}", diagnostics::current_call()));
            Ok(())
        }
        outcome => outcome,
    }
}
