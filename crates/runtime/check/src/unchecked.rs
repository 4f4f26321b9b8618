//! Runs the kernels that `--kernel` leaves out, at full speed.
//!
//! Nothing shows what they write, so all the device memory that they touch counts as initialised from then on. A fault
//! tells of each protected allocation that they touch. The others are taken to be touched.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::{state, version};

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static FINISHED: AtomicUsize = AtomicUsize::new(0);

pub fn is_running() -> bool {
    RUNNING.load(SeqCst) > 0
}

pub fn finished() -> usize {
    FINISHED.load(SeqCst)
}

/// Whether any has been running since that many had [`finished`].
pub fn has_run_since(count: usize) -> bool {
    is_running() || finished() > count
}

pub fn run<T>(launch: impl FnOnce() -> T) -> T {
    RUNNING.fetch_add(1, SeqCst);
    state().regions.clean_exposed();
    version::change();
    let outcome = launch();
    state().regions.clean_exposed();
    FINISHED.fetch_add(1, SeqCst);
    RUNNING.fetch_sub(1, SeqCst);
    outcome
}
