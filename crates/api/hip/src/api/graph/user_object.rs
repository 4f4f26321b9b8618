//! User objects.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use coxa_runtime::graph::UserObject;
use coxa_runtime::{ErrorCode, Handles, Result, ensure};

use super::GraphHandle;
use crate::Support::{Full, Note};
use crate::api::stream::host_function;
use crate::caller::{Address, Pointer};
use crate::{Entry, call};

handle_type!(UserObjectHandle);

static OBJECTS: Handles<Arc<UserObject>> =
    Handles::new("user object", ErrorCode::InvalidValue, ErrorCode::InvalidValue);

c_numbers! {
    u32 {
        hipUserObjectNoDestructorSync = 1,
        hipGraphUserObjectMove = 1,
    }
}

const ONLY_WARNS: &str =
    "a count that is too high, or an object that is gone, gives a warning and success, as on AMD's runtime";

pub const ENTRIES: &[Entry] = &[
    api!(hipUserObjectCreate, "5.3", Full, |result: Pointer<UserObjectHandle>,
                                            data: Address,
                                            function: Address,
                                            count: u32,
                                            flags: u32| {
        ensure!(
            flags == hipUserObjectNoDestructorSync,
            InvalidValue,
            "the flags must be hipUserObjectNoDestructorSync"
        );
        let count = checked_count(count)?;
        let destructor = host_function(function, data)?;
        result.write_with(|| {
            let handle = Arc::new(AtomicU64::new(0));
            let own = handle.clone();
            // Neither can fail: nothing else removes the handle, and the program's function returns nothing.
            let destroy = move || {
                let _object = OBJECTS.remove(own.load(SeqCst));
                let _ = destructor(None);
            };
            handle.store(OBJECTS.insert(UserObject::new(count, destroy)), SeqCst);
            Ok(UserObjectHandle(handle.load(SeqCst)))
        })
    }),
    api!(hipUserObjectRetain, "5.3", Note(ONLY_WARNS), |object: UserObjectHandle, count: u32| {
        change_count(object, count, |object, count| object.retain(count))
    }),
    api!(hipUserObjectRelease, "5.3", Note(ONLY_WARNS), |object: UserObjectHandle, count: u32| {
        change_count(object, count, |object, count| object.release(count))
    }),
    api!(
        hipGraphRetainUserObject,
        "5.3",
        Note(ONLY_WARNS),
        |graph: GraphHandle, object: UserObjectHandle, count: u32, flags: u32| {
            ensure!(
                matches!(flags, 0 | hipGraphUserObjectMove),
                InvalidValue,
                "the flags must be 0 or hipGraphUserObjectMove"
            );
            let graph = graph.resolve()?;
            change_count(object, count, |object, count| {
                object.retain(if flags == hipGraphUserObjectMove { 0 } else { count })?;
                graph.retain_user_object(object, count);
                Ok(())
            })
        }
    ),
    api!(
        hipGraphReleaseUserObject,
        "5.3",
        Note(ONLY_WARNS),
        |graph: GraphHandle, object: UserObjectHandle, count: u32| {
            let graph = graph.resolve()?;
            change_count(object, count, |object, count| graph.release_user_object(object, count))
        }
    ),
];

fn checked_count(count: u32) -> Result<u64> {
    ensure!(
        (1..=i32::MAX as u32).contains(&count),
        InvalidValue,
        "the count, {count}, must be from 1 to INT_MAX"
    );
    Ok(count.into())
}

fn change_count(
    handle: UserObjectHandle,
    count: u32,
    work: impl FnOnce(&Arc<UserObject>, u64) -> Result<()>,
) -> Result<()> {
    let count = checked_count(count)?;
    match OBJECTS.get(handle.0).and_then(|object| work(&object, count)) {
        Err(error) if OBJECTS.has_issued(handle.0) => {
            call::warn(error);
            Ok(())
        }
        outcome => outcome,
    }
}
