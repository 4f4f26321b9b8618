//! The driver-style contexts. As on AMD's runtime, each device has one, and every context handle of a device refers to it.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use coxa_runtime::{Context, ErrorCode, Handles, Lock, Result, ensure, error, memory};
use smallvec::SmallVec;

use crate::Entry;
use crate::Support::{Full, Note};
use crate::api::device;
use crate::caller::Pointer;
use crate::thread::{self, context_at, current_context};

handle_type!(ContextHandle);

static CONTEXTS: Handles<&'static Context> =
    Handles::new("context", ErrorCode::InvalidContext, ErrorCode::InvalidContext);
/// The handle of each device that has been given one.
static ISSUED: Lock<Vec<(usize, ContextHandle)>> = Lock::new(Vec::new());

thread_local! {
    /// Never dropped, so that exit handlers can use it.
    static STACK: RefCell<ManuallyDrop<SmallVec<[&'static Context; 4]>>> = RefCell::default();
}

impl ContextHandle {
    pub fn resolve(self) -> Result<&'static Context> {
        CONTEXTS.get(self.0)
    }
}

const ONE_CONTEXT: &str =
    "a device has one context, which is shared and never destroyed, as on AMD's runtime";

pub const ENTRIES: &[Entry] = &[
    api!(
        hipCtxCreate,
        "4.2",
        Note(ONE_CONTEXT),
        |context: Pointer<ContextHandle>, flags: u32, device: i32| {
            context.write_with(|| {
                let created = context_at(device).map_err(|error| error.with_code(ErrorCode::InvalidValue))?;
                device::set_flags(created, flags)?;
                push(created);
                Ok(handle_of(created))
            })
        }
    ),
    api!(hipCtxDestroy, "4.2", Note(ONE_CONTEXT), |context: ContextHandle| {
        ensure!(context.0 != 0, InvalidValue, "the context is null");
        let context = CONTEXTS.get(context.0)?;
        if STACK.with_borrow(|stack| stack.last() == Some(&context)) {
            pop();
        }
        Ok(())
    }),
    api!(hipCtxPushCurrent, "4.2", Full, |context: ContextHandle| CONTEXTS.get(context.0).map(push)),
    api!(hipCtxPopCurrent, "4.2", Full, |context: Pointer<ContextHandle>| {
        let top = STACK.with_borrow(|stack| stack.last().copied());
        context.write_unless_null(handle_of(
            top.ok_or_else(|| error!(InvalidContext, "no context was pushed"))?,
        ))?;
        pop();
        Ok(())
    }),
    api!(hipCtxSetCurrent, "4.2", Full, |context: ContextHandle| {
        let next = (context.0 != 0).then(|| CONTEXTS.get(context.0)).transpose()?;
        pop();
        if let Some(next) = next {
            push(next);
        }
        Ok(())
    }),
    api!(hipCtxGetCurrent, "4.2", Full, |context: Pointer<ContextHandle>| context
        .write(handle_of(current_context()?))),
    api!(hipCtxGetDevice, "4.2", Full, |device: Pointer<i32>| device
        .write(current_context()?.index() as i32)),
    api!(hipCtxGetApiVersion, "4.2", Full, |context: ContextHandle, version: Pointer<i32>| {
        if context.0 != 0 {
            CONTEXTS.get(context.0)?;
        }
        version.write(device::hip_version())
    }),
    api!(hipCtxGetFlags, "4.2", Full, |flags: Pointer<u32>| flags
        .write(current_context()?.preferences().flags)),
    api!(hipCtxGetCacheConfig, "4.2", Full, |config: Pointer<u32>| device::get_cache_config(config)),
    api!(hipCtxSetCacheConfig, "4.2", Note(device::ONLY_KEPT), |config: u32| device::set_cache_config(
        config
    )),
    api!(hipCtxGetSharedMemConfig, "4.2", Full, |config: Pointer<u32>| config
        .write(device::hipSharedMemBankSizeFourByte)),
    api!(hipCtxSetSharedMemConfig, "4.2", Note(device::FIXED_BANKS), |config: u32| device::check_bank_size(
        config
    )),
    api!(hipCtxSynchronize, "4.2", Full, || device::synchronize(current_context()?)),
    api!(hipCtxEnablePeerAccess, "4.2", Full, |peer: ContextHandle, flags: u32| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        current_context()?.set_peer_access(CONTEXTS.get(peer.0)?, true)
    }),
    api!(hipCtxDisablePeerAccess, "4.2", Full, |peer: ContextHandle| {
        current_context()?.set_peer_access(CONTEXTS.get(peer.0)?, false)
    }),
    api!(hipDevicePrimaryCtxRetain, "4.2", Full, |context: Pointer<ContextHandle>, device: i32| {
        context.write(handle_of(context_at(device)?))
    }),
    api!(hipDevicePrimaryCtxRelease, "4.2", Note(ONE_CONTEXT), |device: i32| context_at(device).map(drop)),
    api!(hipDevicePrimaryCtxReset, "4.2", Full, |device: i32| device::reset(context_at(device)?)),
    api!(
        hipDevicePrimaryCtxSetFlags,
        "4.2",
        Note("always gives `hipErrorContextAlreadyInUse`, as HIP documents"),
        |device: i32, flags: u32| set_primary_flags(device, flags)
    ),
    api!(
        hipDevicePrimaryCtxGetState,
        "4.2",
        Full,
        |device: i32, flags: Pointer<u32>, active: Pointer<i32>| {
            let context = context_at(device)?;
            flags.write_unless_null(context.preferences().flags)?;
            active.write_unless_null(
                memory::all().iter().any(|allocation| allocation.context == context).into(),
            )
        }
    ),
];

pub fn handle_of(context: &'static Context) -> ContextHandle {
    let mut issued = ISSUED.lock();
    if let Some(&(_, handle)) = issued.iter().find(|(index, _)| *index == context.index()) {
        return handle;
    }
    let handle = ContextHandle(CONTEXTS.insert(context));
    issued.push((context.index(), handle));
    handle
}

fn push(context: &'static Context) {
    STACK.with_borrow_mut(|stack| stack.push(context));
    thread::select(context);
}

fn pop() {
    STACK.with_borrow_mut(|stack| {
        stack.pop();
        if let Some(context) = stack.last() {
            thread::select(context);
        }
    });
}

/// HIP documents this call as always failing: the primary context exists from the start.
fn set_primary_flags(device: i32, _flags: u32) -> Result<()> {
    context_at(device)?;
    Err(error!(ContextAlreadyInUse, "the primary context is in use; call hipSetDeviceFlags").quiet())
}
