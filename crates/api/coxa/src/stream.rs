//! Queues of work, and points in them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use coxa_runtime::{Command, Lock, StreamOptions, error};

use crate::error::Public;
use crate::{Argument, Buffer, Device, ExecutableGraph, Grid, Kernel, Pod, Result, launch};

/// Work that runs in order, while the program goes on. Different streams run side by side.
///
/// A failure in queued work is returned once, by the first call that waits for that work.
#[derive(Clone)]
pub struct Stream {
    device: Device,
    stream: Arc<coxa_runtime::Stream>,
}

/// A point in a stream.
pub struct Event {
    device: Device,
    event: coxa_runtime::Event,
}

impl Stream {
    pub(crate) fn new(device: Device) -> Result<Self> {
        Ok(Self {
            device,
            stream: coxa_runtime::Stream::new(device.context()?, StreamOptions::default()).public()?,
        })
    }

    /// Queues a kernel.
    ///
    /// # Safety
    ///
    /// The kernel must touch only device memory that is alive, and keep within each buffer.
    pub unsafe fn launch(&self, kernel: &Kernel, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
        self.submit(Command::Launch(launch::prepare(self.device, kernel, grid, arguments)?))
    }

    /// Queues a copy between two buffers of one length, which must not overlap.
    pub fn copy<T: Pod>(&self, target: &Buffer<T>, source: &Buffer<T>) -> Result<()> {
        self.device.check_owns(target.device, "target")?;
        let transfer = target.copy_command(source)?;
        if transfer.extent.is_empty() { Ok(()) } else { self.submit(Command::Copy(transfer)) }
    }

    /// Queues setting every element to `value`, whose bytes must repeat every 8 or fewer.
    pub fn fill<T: Pod>(&self, target: &Buffer<T>, value: T) -> Result<()> {
        self.device.check_owns(target.device, "target")?;
        let fill = target.fill_command(value)?;
        if fill.extent.is_empty() { Ok(()) } else { self.submit(Command::Fill(fill)) }
    }

    /// Queues a function, which runs on one of the runtime's threads. In it, waiting for the device is an error.
    pub fn call(&self, function: impl FnOnce() + Send + 'static) -> Result<()> {
        let function = Lock::new(Some(function));
        self.submit(Command::Host(Arc::new(move |_| {
            let function = function.lock().take();
            function.map_or(Ok(()), call_on_host)
        })))
    }

    /// Queues a run of a graph.
    pub fn run(&self, graph: &ExecutableGraph) -> Result<()> {
        self.device.check_owns(graph.device, "graph")?;
        graph.executable.launch(&self.stream).public()
    }

    /// Marks the work queued so far.
    ///
    /// ```
    /// let device = coxa::Device::open(0)?;
    /// let first = device.stream()?;
    /// let second = device.stream()?;
    /// let source = device.zeroed::<u32>(1000)?;
    /// let target = device.zeroed(1000)?;
    /// first.fill(&source, 7)?;
    /// second.wait(&first.record()?)?;
    /// second.copy(&target, &source)?;
    /// assert_eq!(target.to_vec()?, [7; 1000]);
    /// # Ok::<(), coxa::Error>(())
    /// ```
    pub fn record(&self) -> Result<Event> {
        let event = coxa_runtime::Event::new(self.device.context()?, true);
        event.record(&self.stream).public()?;
        Ok(Event { device: self.device, event })
    }

    /// Makes later work wait for the work before `event`, which may be on any device.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.device.context()?;
        event.event.enqueue_wait(&self.stream).public()
    }

    /// Waits for the work queued so far.
    pub fn synchronize(&self) -> Result<()> {
        self.device.context()?;
        self.stream.synchronize().public()
    }

    fn submit(&self, command: Command) -> Result<()> {
        self.device.context()?;
        self.stream.submit(command).public()
    }
}

pub(crate) fn call_on_host(function: impl FnOnce()) -> coxa_runtime::Result<()> {
    coxa_host::catch_panic(function).map_err(|_| error!(Unknown, "a host function panicked"))
}

impl Event {
    /// Whether the work before it is done.
    pub fn is_done(&self) -> Result<bool> {
        self.device.context()?;
        self.event.query().public()
    }

    /// Waits for the work before it.
    pub fn synchronize(&self) -> Result<()> {
        self.device.context()?;
        self.event.synchronize().public()
    }

    /// Waits for both, and gives the time from `earlier` to this one, or zero if that came later.
    pub fn duration_since(&self, earlier: &Self) -> Result<Duration> {
        earlier.synchronize()?;
        self.synchronize()?;
        Ok(Duration::from_secs_f64(self.event.milliseconds_since(&earlier.event).public()?.max(0.0) / 1e3))
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Stream({})", self.stream.id())
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Event").finish_non_exhaustive()
    }
}
