//! Completion signals, and the one signal that wakes every thread which waits for them.

use std::sync::OnceLock;

use coxa_hsa_abi::info::system;
use coxa_hsa_abi::{condition, wait_state};
use coxa_runtime::{Lock, Result, error};

use crate::fault;
use crate::library::{Hsa, call};

/// HSA spins for the first 200 µs of each wait, so a wait is long, and the bell ends it when there is something to do.
const WAITS_PER_SECOND: u64 = 10;

/// Its value changes at a fault, at a queue's error and at each hostcall.
struct Bell {
    hsa: &'static Hsa,
    signal: u64,
    wait_ticks: u64,
}

static BELL: OnceLock<Bell> = OnceLock::new();
/// Each takes one of the driver's events, so they are used again.
static IDLE: Lock<Vec<u64>> = Lock::new(Vec::new());

fn create(hsa: &Hsa) -> Result<u64> {
    let mut signal = 0;
    // SAFETY: the result goes to a local.
    unsafe { call!(hsa, hsa_signal_create(0, 0, 0, &mut signal)) }.map(|()| signal)
}

pub fn make_bell(hsa: &'static Hsa) -> Result<()> {
    let ticks_per_second: u64 = hsa.system_info(system::TIMESTAMP_FREQUENCY)?;
    let bell = Bell { hsa, signal: create(hsa)?, wait_ticks: ticks_per_second / WAITS_PER_SECOND };
    BELL.get_or_init(|| bell);
    Ok(())
}

pub fn bell() -> Option<u64> {
    BELL.get().map(|bell| bell.signal)
}

pub fn ring_bell() {
    // SAFETY: the signal is never destroyed.
    BELL.get().inspect(|bell| unsafe { (bell.hsa.hsa_signal_add_screlease)(bell.signal, 1) });
}

/// The signal of one piece of work. If that is never seen to end, the signal is left to it.
pub struct Completion(pub u64);

impl Completion {
    pub fn new(hsa: &Hsa) -> Result<Self> {
        let idle = IDLE.lock().pop();
        let signal = idle.map_or_else(|| create(hsa), Ok)?;
        // SAFETY: the signal is live, and no work has it.
        unsafe { (hsa.hsa_signal_store_screlease)(signal, 1) };
        Ok(Self(signal))
    }

    /// For a signal that no work has been given, or whose work has ended.
    pub fn release(self) {
        IDLE.lock().push(self.0);
    }

    /// Calls `attend` whenever the bell has rung.
    pub fn wait(self, attend: impl Fn() -> Result<()>) -> Result<()> {
        let Bell { hsa, signal: bell, wait_ticks } = *BELL.wait();
        // SAFETY: both signals are live.
        let load = |signal| unsafe { (hsa.hsa_signal_load_scacquire)(signal) };
        loop {
            let rung = load(bell);
            match load(self.0) {
                1.. => fault::check().and_then(|()| attend())?,
                0 => break,
                ..0 => return Err(error!(LaunchFailure, "HSA reports that a copy has failed")),
            }
            let (signals, conditions, operands) = ([self.0, bell], [condition::LT, condition::NE], [1, rung]);
            // SAFETY: the lists have the length given, and the result goes to a local.
            unsafe {
                (hsa.hsa_amd_signal_wait_any)(
                    2,
                    signals.as_ptr(),
                    conditions.as_ptr(),
                    operands.as_ptr(),
                    wait_ticks,
                    wait_state::BLOCKED,
                    &mut 0,
                )
            };
        }
        self.release();
        Ok(())
    }
}
