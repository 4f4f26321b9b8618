//! The thread that answers kernels' hostcalls. The GPU cannot interrupt it, so it polls.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::time::{Duration, Instant};

use coxa_compile::ptx::Mailbox;
use coxa_runtime::{Context, Launch, Result, spawn};

use crate::gpu::Gpu;

/// One printf is several calls, so the next is likely to come at once.
const SPIN_TIME: Duration = Duration::from_micros(300);
const MAX_PAUSE: Duration = Duration::from_millis(5);

thread_local! {
    static IS_SERVER: Cell<bool> = const { Cell::new(false) };
}

/// Whether a kernel is waiting for this thread.
pub fn is_server() -> bool {
    IS_SERVER.get()
}

/// Starts the GPU's thread, unless it has one.
pub fn serve(gpu: &Arc<Gpu>, launch: &Launch) -> Result<()> {
    let mailbox = gpu.opened()?.mailbox;
    let context = *gpu.hostcall_context.get_or_init(|| launch.function().context());
    if gpu.is_serving.swap(true, AcqRel) {
        return Ok(());
    }
    spawn("coxa-hostcalls", move || poll(mailbox, context))
        .inspect_err(|_| gpu.is_serving.store(false, Release))
}

fn poll(mailbox: &Mailbox, context: &'static Context) {
    IS_SERVER.set(true);
    for slot in mailbox.hostcalls.iter().cycle() {
        let start = Instant::now();
        while slot.load(Acquire) == 0 {
            match start.elapsed() {
                idle if idle < SPIN_TIME => std::hint::spin_loop(),
                idle => std::thread::sleep(MAX_PAUSE.min(idle / 8)),
            }
        }
        context.serve_hostcalls(slot.swap(0, AcqRel));
    }
}
