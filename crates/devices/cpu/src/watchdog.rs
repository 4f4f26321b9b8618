//! Stops kernels that run longer than the user allows.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use coxa_runtime::{Lock, Result, spawn};

pub(crate) struct Watchdog {
    limit: Duration,
    /// Oldest first.
    running: Lock<Vec<(Instant, Arc<AtomicBool>)>>,
}

impl Watchdog {
    pub fn start(limit: Duration) -> Result<Arc<Self>> {
        let watchdog = Arc::new(Self { limit, running: Lock::default() });
        let own = watchdog.clone();
        spawn("coxa-timeout", move || {
            loop {
                std::thread::sleep(own.cancel_overdue());
            }
        })?;
        Ok(watchdog)
    }

    /// Runs `work` with a flag that is set when its time is up.
    pub fn guard<T>(&self, work: impl FnOnce(&AtomicBool) -> T) -> T {
        let cancel = Arc::new(AtomicBool::new(false));
        self.running.lock().push((Instant::now(), cancel.clone()));
        let outcome = work(&cancel);
        self.running.lock().retain(|(_, other)| !Arc::ptr_eq(other, &cancel));
        outcome
    }

    /// Returns how long it is until another can be due. A kernel that starts later is due later than that.
    fn cancel_overdue(&self) -> Duration {
        for (started, cancel) in self.running.lock().iter() {
            match self.limit.checked_sub(started.elapsed()) {
                Some(left) => return left,
                None => cancel.store(true, Relaxed),
            }
        }
        self.limit
    }
}
