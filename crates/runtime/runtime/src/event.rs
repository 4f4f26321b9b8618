//! Events. Each refers to the point in a stream at which it was last recorded.

use std::sync::Arc;

use coxa_host::sync::{RankedLock, rank};

use crate::capture::{self, CapturePoint};
use crate::shared_event::SharedEvent;
use crate::shared_file::IpcHandle;
use crate::{Command, Context, Marker, Result, Stream, ensure, error};

pub struct Event {
    context: &'static Context,
    timed: bool,
    latest: RankedLock<rank::Leaf, Option<Recording>>,
    shared: Option<Arc<SharedEvent>>,
}

#[derive(Clone)]
enum Recording {
    Queued(Marker),
    Captured(CapturePoint),
}

impl Event {
    pub fn new(context: &'static Context, timed: bool) -> Self {
        Self { context, timed, latest: RankedLock::new(None), shared: None }
    }

    /// An event that other processes can open with its [`ipc_handle`](Self::ipc_handle).
    pub fn new_shared(context: &'static Context) -> Result<Self> {
        Ok(Self { shared: SharedEvent::create()?.into(), ..Self::new(context, false) })
    }

    pub fn open(context: &'static Context, handle: &IpcHandle) -> Result<Self> {
        Ok(Self { shared: SharedEvent::open(handle)?.into(), ..Self::new(context, false) })
    }

    pub fn ipc_handle(&self) -> Result<IpcHandle> {
        // AMD's runtime returns this code.
        let unshared = || error!(InvalidConfiguration, "the event was created without hipEventInterprocess");
        self.shared.as_ref().ok_or_else(unshared)?.ipc_handle()
    }

    pub fn context(&self) -> &'static Context {
        self.context
    }

    pub fn record(&self, stream: &Arc<Stream>) -> Result<()> {
        let recording = match capture::current_point(stream)? {
            Some(point) => Recording::Captured(point),
            None => {
                let own = self.context.index();
                let other = stream.context().index();
                ensure!(
                    own == other,
                    InvalidHandle,
                    "the event is of device {own}, but the stream of device {other}"
                );
                if let Some(shared) = &self.shared {
                    shared.record(stream)?;
                }
                Recording::Queued(stream.mark()?)
            }
        };
        // The earlier recording is dropped after the lock is released, since it may be all that keeps a stream alive.
        let _earlier = self.latest.lock().replace(recording);
        Ok(())
    }

    /// Makes the stream's later work wait for the work before the latest recording.
    pub fn enqueue_wait(&self, stream: &Arc<Stream>) -> Result<()> {
        let latest = self.latest.lock().clone();
        match latest {
            Some(Recording::Captured(point)) => return capture::wait_for_point(stream, &point),
            // As on AMD's runtime, the wait goes into a capturing stream itself, and not into its graph.
            Some(Recording::Queued(marker)) if capture::is_capturing(stream) => {
                stream.enqueue(Command::Wait(marker))?
            }
            Some(Recording::Queued(marker)) => stream.submit(Command::Wait(marker))?,
            None => {}
        }
        match self.pending_shared() {
            Some((shared, number)) => stream.enqueue(Command::Host(Arc::new(move |_| shared.wait(number)))),
            None => Ok(()),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        if let Some(marker) = self.marker()? {
            marker.synchronize()?;
        }
        self.pending_shared().map_or(Ok(()), |(shared, number)| shared.wait(number))
    }

    /// An event that was never recorded counts as done.
    pub fn query(&self) -> Result<bool> {
        Ok(self.marker()?.map_or(Ok(true), |marker| marker.query())? && self.pending_shared().is_none())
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

    /// The latest recording, for the host to wait for.
    fn marker(&self) -> Result<Option<Marker>> {
        let latest = self.latest.lock().clone();
        match latest {
            Some(Recording::Queued(marker)) => Ok(Some(marker)),
            Some(Recording::Captured(point)) => capture::on_event_wait(&point).map(|()| None),
            None => Ok(None),
        }
    }

    fn timed_marker(&self, role: &str) -> Result<Marker> {
        let marker = self.marker()?;
        ensure!(self.timed, InvalidHandle, "the {role} event was created with hipEventDisableTiming");
        marker.ok_or_else(|| error!(InvalidHandle, "the {role} event was never recorded"))
    }

    /// For a shared event, the number of the latest recording in any process, unless that is done.
    fn pending_shared(&self) -> Option<(Arc<SharedEvent>, u64)> {
        let shared = self.shared.as_ref()?;
        shared.pending().map(|number| (shared.clone(), number))
    }
}
