//! A name for the latest point recorded in some stream.

use std::sync::Arc;

use crate::{Command, Context, Lock, Marker, Result, Stream, capture, ensure, error};

pub struct Event {
    context: &'static Context,
    timed: bool,
    latest: Lock<Option<Marker>>,
}

impl Event {
    pub fn new(context: &'static Context, timed: bool) -> Self {
        Self { context, timed, latest: Lock::new(None) }
    }

    pub fn context(&self) -> &'static Context {
        self.context
    }

    pub fn record(&self, stream: &Arc<Stream>) -> Result<()> {
        if capture::record_event(self, stream)? {
            return Ok(());
        }
        let (own, other) = (self.context.index(), stream.context().index());
        ensure!(
            own == other,
            InvalidHandle,
            "the event is of device {own}, but the stream of device {other}"
        );
        let marker = stream.mark()?;
        let _earlier = self.latest.lock().replace(marker);
        Ok(())
    }

    /// Holds the stream's later work until the work before the latest recording is done.
    pub fn hold(&self, stream: &Arc<Stream>) -> Result<()> {
        if capture::wait_event(stream, self)? {
            return Ok(());
        }
        self.marker().map_or(Ok(()), |marker| stream.submit(Command::Wait(marker)))
    }

    pub fn synchronize(&self) -> Result<()> {
        capture::check_event_wait(self)?;
        self.marker().map_or(Ok(()), |marker| marker.synchronize())
    }

    /// An event that was never recorded counts as done.
    pub fn query(&self) -> Result<bool> {
        capture::check_event_wait(self)?;
        self.marker().map_or(Ok(true), |marker| marker.query())
    }

    pub fn milliseconds_since(&self, start: &Event) -> Result<f64> {
        let (from, to) = (start.context.index(), self.context.index());
        ensure!(from == to, InvalidHandle, "the events are of different devices, {from} and {to}");
        let (start, stop) = (start.timed_marker("start")?, self.timed_marker("stop")?);
        if !(start.query()? && stop.query()?) {
            return Err(error!(NotReady, "an event has not happened yet").quiet());
        }
        stop.milliseconds_since(&start)
    }

    /// The latest recording.
    pub fn marker(&self) -> Option<Marker> {
        self.latest.lock().clone()
    }

    fn timed_marker(&self, role: &str) -> Result<Marker> {
        capture::check_event_wait(self)?;
        ensure!(self.timed, InvalidHandle, "the {role} event was created with hipEventDisableTiming");
        self.marker().ok_or_else(|| error!(InvalidHandle, "the {role} event was never recorded"))
    }
}
