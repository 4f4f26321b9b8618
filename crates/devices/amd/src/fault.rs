//! The memory fault that ends the use of every GPU, and the waits that it cuts short.
//!
//! The driver takes all of the process's queues off the GPU at a fault, and HSA's own waits then never end. So nothing
//! here calls HSA to wait without a time limit, and every call that uses a GPU comes after [`check`].

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use coxa_hsa_abi::{Event, Status, event_type};
use coxa_runtime::{Error, Result, error};

use crate::signal;

struct Fault {
    /// Its message is a clause that follows the name of the work.
    error: Error,
    had_company: bool,
}

static FAULT: OnceLock<Fault> = OnceLock::new();
/// The kernels and copies that are on the GPUs.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// With no handler, HSA would abort the process.
pub unsafe extern "C" fn on_system_event(event: *const Event, _: u64) -> Status {
    // SAFETY: HSA passes an event that lasts for the call.
    let Event { kind, address, .. } = unsafe { *event };
    let error = match kind {
        event_type::GPU_MEMORY_FAULT_EVENT if address == 0 => {
            error!(IllegalAddress, "accessed an invalid address")
        }
        event_type::GPU_MEMORY_FAULT_EVENT => {
            error!(IllegalAddress, "accessed the invalid address {address:#x}")
        }
        event_type::GPU_HW_EXCEPTION_EVENT => error!(LaunchFailure, "met a hardware exception"),
        // The others are no harm to the GPU, and are left to HSA.
        _ => return Status::ERROR,
    };
    FAULT.get_or_init(|| Fault { error, had_company: RUNNING.load(SeqCst) > 1 });
    signal::ring_bell();
    Status::SUCCESS
}

/// The error is quiet, since the work that was running has reported the fault.
pub fn check() -> Result<()> {
    let Some(Fault { error, .. }) = FAULT.get() else { return Ok(()) };
    Err(Error::new(error.code(), format_args!("the GPU is unusable since earlier work {error}")).quiet())
}

/// Counts a kernel or a copy as running for as long as it lives.
pub struct Running(());

impl Running {
    pub fn start() -> Result<Self> {
        check()?;
        RUNNING.fetch_add(1, SeqCst);
        Ok(Self(()))
    }

    /// If there has been a fault, replaces the outcome by one that names it and the work.
    pub fn blame(&self, outcome: Result<()>, work: impl FnOnce() -> String) -> Result<()> {
        let (Err(_), Some(Fault { error, had_company })) = (&outcome, FAULT.get()) else { return outcome };
        let others = if *had_company { ", or work that ran with it," } else { "" };
        Err(Error::new(
            error.code(),
            format_args!("{}{others} {error}; `coxa check` finds the place", work()),
        ))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, SeqCst);
    }
}

/// For a call that waits for the GPU inside HSA. If other work could fault meanwhile, the call is made on a thread that
/// can be left behind.
pub fn survive<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    const POLL_INTERVAL: Duration = Duration::from_millis(20);
    check()?;
    if RUNNING.load(SeqCst) == 0 {
        return call();
    }
    let (sender, receiver) = mpsc::channel();
    coxa_runtime::spawn("coxa-amd-call", move || _ = sender.send(call()))?;
    loop {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => check()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(error!(Unknown, "a call of HSA met a bug in Coxa"));
            }
        }
    }
}
