//! A point in a stream, and waiting for it.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::stream::Stop;
use crate::{Fence, Result, Stream, error, observer, pool, scheduler};

/// The point after the first `sequence` commands of a stream.
#[derive(Clone)]
pub struct Marker {
    pub(crate) stream: Arc<Stream>,
    pub(crate) sequence: u64,
    pub(crate) timestamp: Option<Arc<OnceLock<Timestamp>>>,
}

/// When a stream reached a point. An asynchronous queue gets there later than `time`, so it has a fence too.
pub struct Timestamp {
    pub(crate) time: Instant,
    pub(crate) fence: Option<Box<dyn Fence>>,
}

impl Marker {
    pub fn stream(&self) -> &Arc<Stream> {
        &self.stream
    }

    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// Waits for the work before this point, and returns its first failure.
    pub fn synchronize(&self) -> Result<()> {
        self.wait()?;
        pool::release_excess();
        self.stream.report_failure_before(self.sequence).and(self.stream.context().device().check_usable())
    }

    /// Says whether the work before this point is done, or returns its first failure.
    pub fn query(&self) -> Result<bool> {
        let done = self.is_reached()?;
        if done {
            observer::notify(|observer| observer.host_waited(self));
            self.stream.report_failure_before(self.sequence)?;
        } else {
            scheduler::poll_now();
        }
        self.stream.context().device().check_usable().map(|()| done)
    }

    /// As [`query`](Self::query), but it leaves a failure for a later call to report.
    pub fn is_reached(&self) -> Result<bool> {
        Ok(self.is_issued() && self.stream.poll_device(self, false)?)
    }

    /// As [`synchronize`](Self::synchronize), but it leaves a failure for a later call to report.
    pub fn wait(&self) -> Result<()> {
        observer::notify(|observer| observer.host_waits(self, true));
        let outcome = self.drive().and_then(|()| self.stream.poll_device(self, true));
        if outcome.is_ok() {
            observer::notify(|observer| observer.host_waited(self));
        }
        observer::notify(|observer| observer.host_waits(self, false));
        outcome.map(drop)
    }

    /// Runs the work on this thread, which would otherwise sit idle. It also runs other streams that the work waits for.
    pub(crate) fn drive(&self) -> Result<()> {
        let mut blockers: Vec<Marker> = Vec::new();
        while !self.is_issued() {
            while blockers.pop_if(|blocker| blocker.is_issued()).is_some() {}
            let goal = blockers.last().unwrap_or(self);
            match goal.stream.drive(goal.sequence) {
                Stop::Done => {}
                Stop::NeedsOtherThread => goal.stream.wait_until_issued(goal.sequence)?,
                Stop::Blocked(blocker) => blockers.push(blocker),
            }
        }
        Ok(())
    }

    /// The milliseconds from `earlier` to this point. Both have timestamps and have been reached.
    pub(crate) fn milliseconds_since(&self, earlier: &Marker) -> Result<f64> {
        let (Some(start), Some(end)) = (earlier.timestamp(), self.timestamp()) else {
            return Err(error!(Unknown, "the device could not record the event"));
        };
        let (forward, backward) = match (&start.fence, &end.fence) {
            (Some(start), Some(end)) => (end.time_since(&**start)?, start.time_since(&**end)?),
            _ => (end.time.duration_since(start.time), start.time.duration_since(end.time)),
        };
        Ok((forward.as_secs_f64() - backward.as_secs_f64()) * 1e3)
    }

    pub(crate) fn is_issued(&self) -> bool {
        self.stream.has_issued(self.sequence)
    }

    pub(crate) fn fence(&self) -> Option<&dyn Fence> {
        self.timestamp()?.fence.as_deref()
    }

    fn timestamp(&self) -> Option<&Timestamp> {
        self.timestamp.as_ref()?.get()
    }
}
