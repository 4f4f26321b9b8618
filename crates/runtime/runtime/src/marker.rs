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
    pub(crate) stamp: Option<Arc<OnceLock<Stamp>>>,
}

/// When a stream came to a point. An asynchronous queue comes there later, as its fence tells.
pub struct Stamp {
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
        self.stream.report_failure_before(self.sequence)
    }

    /// Says whether the work before this point is done, or returns its first failure.
    pub fn query(&self) -> Result<bool> {
        let done = self.is_reached()?;
        if done {
            observer::notify(|observer| observer.host_waited(self));
            self.stream.report_failure_before(self.sequence)?;
        } else {
            scheduler::hurry();
        }
        Ok(done)
    }

    /// As [`query`](Self::query), but it leaves a failure for a later call to report.
    pub fn is_reached(&self) -> Result<bool> {
        Ok(self.is_issued() && self.stream.confirm(self, false)?)
    }

    /// As [`synchronize`](Self::synchronize), but it leaves a failure for a later call to report.
    pub fn wait(&self) -> Result<()> {
        observer::notify(|observer| observer.host_waits(true));
        let outcome = self.drive().and_then(|()| self.stream.confirm(self, true));
        observer::notify(|observer| observer.host_waits(false));
        outcome.map(|_| observer::notify(|observer| observer.host_waited(self)))
    }

    /// This thread has nothing else to do, so it runs the work, and any that holds the work up.
    fn drive(&self) -> Result<()> {
        let mut blockers: Vec<Marker> = Vec::new();
        while !self.is_issued() {
            while blockers.pop_if(|blocker| blocker.is_issued()).is_some() {}
            let goal = blockers.last().unwrap_or(self);
            match goal.stream.drive(goal.sequence) {
                Stop::Done => {}
                Stop::Elsewhere => goal.stream.await_issue(goal.sequence)?,
                Stop::Blocked(blocker) => blockers.push(blocker),
            }
        }
        Ok(())
    }

    /// The milliseconds from `earlier` to this point. Both are stamped and reached.
    pub(crate) fn milliseconds_since(&self, earlier: &Marker) -> Result<f64> {
        let (Some(start), Some(end)) = (earlier.stamp(), self.stamp()) else {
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
        self.stamp()?.fence.as_deref()
    }

    fn stamp(&self) -> Option<&Stamp> {
        self.stamp.as_ref()?.get()
    }
}
