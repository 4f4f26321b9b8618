//! Streams and host functions.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;

use coxa_runtime::graph::Operation;
use coxa_runtime::{Command, Context, ErrorCode, Handles, HostFunction, Lock, Result};
use coxa_runtime::{Stream, StreamKind, StreamOptions, capture, ensure, error};

use crate::Support::{Full, Note};
use crate::api::device::ONLY_KEPT;
use crate::api::event::EventHandle;
use crate::api::graph::other_nodes::{self, HostParameters};
use crate::caller::{Address, Pointer, check_function};
use crate::thread::{self, current_context};
use crate::types::{hipLaunchAttributePriority, hipLaunchAttributeSynchronizationPolicy};
use crate::{AbiVersion, Entry, call};

handle_type!(StreamHandle);

pub static STREAMS: Handles<Arc<Stream>> =
    Handles::new("stream", ErrorCode::InvalidHandle, ErrorCode::ContextIsDestroyed);

/// By stream ID, for the streams that have one set.
static SYNCHRONIZATION_POLICIES: Lock<BTreeMap<u64, i32>> = Lock::new(BTreeMap::new());

c_numbers! {
    u64 {
        hipStreamLegacy = 1,
        hipStreamPerThread = 2,
    }
    u32 {
        hipStreamDefault = 0,
        hipStreamNonBlocking = 1,
        hipEventWaitDefault = 0,
        hipEventWaitExternal = 1,
    }
    i32 {
        hipSyncPolicyAuto = 1,
        hipSyncPolicySpin = 2,
        hipSyncPolicyYield = 3,
        hipSyncPolicyBlockingSync = 4,
    }
}

/// A lower number is a higher priority.
const GREATEST_PRIORITY: i32 = -1;
const DEFAULT_PRIORITY: i32 = 0;
const LEAST_PRIORITY: i32 = 1;

impl StreamHandle {
    /// From HIP 6 on, a capture in a strict mode forbids this of any stream that the program made.
    fn resolve_to_wait(self) -> Result<Arc<Stream>> {
        let stream = self.resolve()?;
        if stream.options().kind != StreamKind::Legacy {
            call::forbid_capture_from(AbiVersion::Hip6)?;
        }
        Ok(stream)
    }

    pub const NULL: Self = Self(0);
    const LEGACY: Self = Self(hipStreamLegacy);
    const PER_THREAD: Self = Self(hipStreamPerThread);

    pub fn resolve(self) -> Result<Arc<Stream>> {
        match self {
            Self::NULL if call::is_spt() => thread::own_stream(current_context()?),
            Self::NULL | Self::LEGACY => Ok(current_context()?.legacy_stream().clone()),
            Self::PER_THREAD => thread::own_stream(current_context()?),
            Self(handle) => STREAMS.get(handle),
        }
    }
}

pub const ENTRIES: &[Entry] = &[
    api!(hipStreamCreate, "4.2", Full, |stream: Pointer<StreamHandle>| create(
        stream,
        hipStreamDefault,
        DEFAULT_PRIORITY,
        Vec::new()
    )),
    api!(hipStreamCreateWithFlags, "4.2", Full, |stream: Pointer<StreamHandle>, flags: u32| {
        create(stream, flags, DEFAULT_PRIORITY, Vec::new())
    }),
    api!(
        hipStreamCreateWithPriority,
        "4.2",
        Note(
            "only NVIDIA's queues have priorities; elsewhere a stream with a high one is only started sooner"
        ),
        |stream: Pointer<StreamHandle>, flags: u32, priority: i32| {
            create(stream, flags, priority, Vec::new())
        }
    ),
    api!(
        hipExtStreamCreateWithCUMask,
        "4.2",
        Note("the mask is kept, but does not limit where kernels run"),
        |stream: Pointer<StreamHandle>, words: u32, mask: Pointer<u32>| {
            ensure!(!stream.is_null(), InvalidHandle, "the pointer for the stream is null");
            ensure!(words > 0, InvalidValue, "the mask is empty");
            create(stream, hipStreamDefault, DEFAULT_PRIORITY, mask.read_list(words as usize)?)
        }
    ),
    api!(hipExtStreamGetCUMask, "4.2", Full, |stream: StreamHandle, words: u32, mask: Pointer<u32>| {
        let units = compute_unit_mask(&*stream.resolve()?);
        ensure!(words as usize >= units.len(), InvalidValue, "the mask needs {} words", units.len());
        mask.write_list(&units)
    }),
    api!(hipStreamDestroy, "4.2", Full, |stream: StreamHandle| {
        ensure!(stream.0 > StreamHandle::PER_THREAD.0, InvalidHandle, "a default stream cannot be destroyed");
        forget(&STREAMS.remove(stream.0)?);
        Ok(())
    }),
    api!(hipStreamSynchronize, "4.2", Full, spt = "5.2", |stream: StreamHandle| stream
        .resolve_to_wait()?
        .synchronize()),
    api!(hipStreamQuery, "4.2", Full, spt = "5.2", |stream: StreamHandle| ready(
        stream.resolve_to_wait()?.query()?
    )),
    api!(
        hipStreamWaitEvent,
        "4.2",
        Full,
        spt = "5.2",
        |stream: StreamHandle, event: EventHandle, flags: u32| {
            let stream = stream.resolve().map_err(|error| error.with_code(ErrorCode::InvalidHandle))?;
            let resolved = event.resolve()?;
            let node = || other_nodes::event_content(event, Operation::WaitEvent);
            if flags == hipEventWaitExternal && capture::try_add_node(&stream, node)? {
                return Ok(());
            }
            ensure!(
                flags == hipEventWaitDefault,
                InvalidValue,
                "the flags must be 0, or hipEventWaitExternal in a capture"
            );
            resolved.enqueue_wait(&stream)
        }
    ),
    api!(hipDeviceGetStreamPriorityRange, "4.2", Full, |least: Pointer<i32>, greatest: Pointer<i32>| {
        least.write_unless_null(LEAST_PRIORITY)?;
        greatest.write_unless_null(GREATEST_PRIORITY)
    }),
    api!(hipStreamGetFlags, "4.2", Full, spt = "5.2", |stream: StreamHandle, flags: Pointer<u32>| {
        let is_null = stream == StreamHandle::NULL && !call::is_spt();
        ensure!(!is_null, InvalidValue, "the null stream has no flags");
        let is_non_blocking = stream.resolve()?.options().kind == StreamKind::NonBlocking;
        flags.write(if is_non_blocking { hipStreamNonBlocking } else { hipStreamDefault })
    }),
    api!(hipStreamGetPriority, "4.2", Full, spt = "5.2", |stream: StreamHandle, priority: Pointer<i32>| {
        priority.write(stream.resolve()?.options().priority)
    }),
    api!(hipStreamGetDevice, "4.2", Full, |stream: StreamHandle, device: Pointer<i32>| {
        device.write_with(|| Ok(stream.resolve()?.context().index() as i32))
    }),
    value_api!(hipGetStreamDeviceId, "4.2", Full, i32, -1, |stream: StreamHandle| {
        coxa_platform::check_not_forked()?;
        Ok(stream.resolve()?.context().index() as i32)
    }),
    api!(hipStreamGetId, "7.1", Full, |stream: StreamHandle, id: Pointer<u64>| id
        .write(stream.resolve()?.id())),
    api!(hipStreamGetAttribute, "7.1", Full, |stream: StreamHandle, attribute: u32, value: Pointer<i32>| {
        let stream = stream.resolve()?;
        match attribute {
            hipLaunchAttributePriority => value.write(stream.options().priority),
            hipLaunchAttributeSynchronizationPolicy => value.write(policy_of(&stream)),
            _ => Err(error!(InvalidValue, "{attribute} is not an attribute of a stream")),
        }
    }),
    api!(
        hipStreamSetAttribute,
        "7.1",
        Note(ONLY_KEPT),
        |stream: StreamHandle, attribute: u32, value: Pointer<i32>| {
            let stream = stream.resolve()?;
            let policy = value.read()?;
            ensure!(
                attribute == hipLaunchAttributeSynchronizationPolicy,
                InvalidValue,
                "only the synchronization policy can be set"
            );
            set_policy(&stream, policy)
        }
    ),
    api!(hipStreamCopyAttributes, "7.2", Note(ONLY_KEPT), |target: StreamHandle, source: StreamHandle| {
        set_policy(&*target.resolve()?, policy_of(&*source.resolve()?))
    }),
    api!(
        hipLaunchHostFunc,
        "5.3",
        Full,
        spt = "5.3",
        |stream: StreamHandle, function: Address, data: Address| {
            let stream = stream.resolve()?;
            let checked = host_function(function, data)?;
            let node = || other_nodes::host_content(HostParameters { r#fn: function, user_data: data });
            if capture::try_add_node(&stream, node)? { Ok(()) } else { stream.submit(Command::Host(checked)) }
        }
    ),
    api!(
        hipStreamAddCallback,
        "4.2",
        Full,
        spt = "5.3",
        |stream: StreamHandle, callback: Address, data: Address, flags: u32| {
            ensure!(flags == 0, InvalidValue, "the flags must be 0");
            let function = stream_callback(callback, stream, data)?;
            let stream = stream.resolve()?;
            if call::abi_version() >= AbiVersion::Hip7 {
                coxa_runtime::capture::on_stream_wait(&stream)?;
            }
            stream.submit(Command::Host(function))
        }
    ),
];

fn create(
    result: Pointer<StreamHandle>,
    flags: u32,
    priority: i32,
    compute_unit_mask: Vec<u32>,
) -> Result<()> {
    ensure!(
        matches!(flags, hipStreamDefault | hipStreamNonBlocking),
        InvalidValue,
        "the flags must be hipStreamDefault or hipStreamNonBlocking"
    );
    let kind = if flags == hipStreamNonBlocking { StreamKind::NonBlocking } else { StreamKind::Blocking };
    let options = StreamOptions {
        kind,
        priority: priority.clamp(GREATEST_PRIORITY, LEAST_PRIORITY),
        compute_unit_mask,
    };
    result.write_with(|| Ok(StreamHandle(STREAMS.insert(Stream::new(current_context()?, options)?))))
}

/// The stream's queued work still runs.
fn forget(stream: &Arc<Stream>) {
    capture::abandon(stream);
    SYNCHRONIZATION_POLICIES.lock().remove(&stream.id());
}

pub fn destroy_all(context: &Context) {
    STREAMS.remove_where(|stream| stream.context() == context).iter().for_each(forget);
}

pub fn ready(is_done: bool) -> Result<()> {
    if is_done { Ok(()) } else { Err(error!(NotReady, "the work is not done yet").quiet()) }
}

/// A mask that selects none of the device's compute units means all of them.
fn compute_unit_mask(stream: &Stream) -> Vec<u32> {
    let units = stream.context().properties().multiprocessors;
    let all: Vec<u32> =
        (0..units.div_ceil(32)).map(|word| u32::MAX >> (32 - (units - word * 32).min(32))).collect();
    let given = stream.options().compute_unit_mask.iter().copied().chain(std::iter::repeat(0));
    let chosen: Vec<u32> = all.iter().zip(given).map(|(all, given)| all & given).collect();
    if chosen.iter().any(|&word| word != 0) { chosen } else { all }
}

fn policy_of(stream: &Stream) -> i32 {
    SYNCHRONIZATION_POLICIES.lock().get(&stream.id()).copied().unwrap_or(hipSyncPolicyAuto)
}

fn set_policy(stream: &Stream, policy: i32) -> Result<()> {
    ensure!(
        matches!(
            policy,
            hipSyncPolicyAuto | hipSyncPolicySpin | hipSyncPolicyYield | hipSyncPolicyBlockingSync
        ),
        InvalidValue,
        "{policy} is not a hipSynchronizationPolicy"
    );
    SYNCHRONIZATION_POLICIES.lock().insert(stream.id(), policy);
    Ok(())
}

/// Wraps a `hipHostFn_t`.
pub fn host_function(function: Address, data: Address) -> Result<HostFunction> {
    check_function(function)?;
    // SAFETY: it is not null, and the caller says that it has this signature.
    let function: extern "C" fn(Address) = unsafe { std::mem::transmute(function as *const c_void) };
    Ok(Arc::new(move |_| {
        function(data);
        Ok(())
    }))
}

fn stream_callback(callback: Address, stream: StreamHandle, data: Address) -> Result<HostFunction> {
    check_function(callback)?;
    // SAFETY: it is not null, and the caller says that it has this signature.
    let callback: extern "C" fn(StreamHandle, i32, Address) =
        unsafe { std::mem::transmute(callback as *const c_void) };
    Ok(Arc::new(move |failure| {
        callback(stream, failure.map_or(call::hipSuccess, |code| code as i32), data);
        Ok(())
    }))
}
