//! A queue of commands that run in order, asynchronously to the program's threads.

mod execution;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, OnceLock};

use coxa_host::sync::{RankedLock, rank};
use execution::Runner;
pub(crate) use execution::Stop;

use crate::graph::Operation;
use crate::{Command, Context, Error, Marker, Observer, Queue, Result};
use crate::{capture, observer, scheduler, trace};

/// How a stream is ordered against the legacy default stream of its device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StreamKind {
    Legacy,
    /// Waits for the legacy stream's earlier work, and holds up its later work.
    #[default]
    Blocking,
    NonBlocking,
}

#[derive(Clone, Debug, Default)]
pub struct StreamOptions {
    pub kind: StreamKind,
    /// From -1, the most urgent, to 1.
    pub priority: i32,
    /// Kept for `hipExtStreamGetCUMask`. It does not limit where kernels run.
    pub compute_unit_mask: Vec<u32>,
}

pub struct Stream {
    id: u64,
    context: &'static Context,
    options: StreamOptions,
    queue: Box<dyn Queue>,
    pub(crate) asynchronous: bool,
    /// How many commands have been submitted, have been given to the queue, and are known to be done.
    submitted: AtomicU64,
    issued: AtomicU64,
    finished: AtomicU64,
    /// How many of the legacy stream's commands this one already waits for, and the reverse.
    follows_legacy: AtomicU64,
    precedes_legacy: AtomicU64,
    /// Whether the context lists it among those that may have work.
    pub(crate) listed: AtomicBool,
    has_failure: AtomicBool,
    /// The ID of the stream that this one last waited for, and how many of its commands.
    last_wait: RankedLock<rank::Leaf, Option<(u64, u64)>>,
    state: RankedLock<rank::Stream, State>,
    progress: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Command>,
    /// A thread is executing a command. When it stops, it schedules the rest.
    running: bool,
    /// The stream is in the scheduler's list, or among another stream's `dependents`.
    scheduled: bool,
    /// The lowest count of issued commands that a sleeping thread waits for.
    wake_at: Option<u64>,
    /// The streams held up by this one, by the count that they wait for and their ID.
    dependents: BTreeMap<(u64, u64), Arc<Stream>>,
    /// How often the limit on `waiting` has been doubled.
    backlog_doublings: u32,
    /// The first failure not yet reported, and the command at which it entered this stream.
    failure: Option<(u64, Arc<Failure>)>,
}

/// An error in queued work. It spreads to the streams that wait for that work, and is returned once.
struct Failure {
    error: Error,
    reported: AtomicBool,
}

impl Stream {
    pub fn new(context: &'static Context, options: StreamOptions) -> Result<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let queue = context.device().create_queue(options.priority)?;
        let id = NEXT_ID.fetch_add(1, Relaxed);
        trace::name_stream(id, context.index());
        Ok(Arc::new(Self {
            id,
            context,
            options,
            asynchronous: queue.is_asynchronous(),
            queue,
            submitted: AtomicU64::new(0),
            issued: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            follows_legacy: AtomicU64::new(0),
            precedes_legacy: AtomicU64::new(0),
            listed: AtomicBool::new(false),
            has_failure: AtomicBool::new(false),
            last_wait: RankedLock::default(),
            state: RankedLock::default(),
            progress: Condvar::new(),
        }))
    }

    /// Unique in the process.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn context(&self) -> &'static Context {
        self.context
    }

    pub fn options(&self) -> &StreamOptions {
        &self.options
    }

    /// Queues a command, or adds it to the graph that the stream is capturing.
    ///
    /// The command reads and writes whatever addresses it holds, so the caller is responsible for those.
    pub fn submit(self: &Arc<Self>, command: Command) -> Result<()> {
        if capture::try_add_node(self, || Ok(Operation::from(command.clone()).into()))? {
            return Ok(());
        }
        self.context.device().check_usable()?;
        self.enqueue(command)
    }

    /// Drops `resources` once the work submitted so far is done.
    pub fn release_in_order(self: &Arc<Self>, resources: impl Send + 'static) -> Result<()> {
        let slot = RankedLock::<rank::Leaf, _>::new(Some(resources));
        self.enqueue(Command::Host(Arc::new(move |_| {
            // Dropping them can run the program's destructors, so the lock is released first.
            let resources = slot.lock().take();
            drop(resources);
            Ok(())
        })))
    }

    /// As [`submit`](Self::submit), but it ignores capture.
    pub(crate) fn enqueue(self: &Arc<Self>, command: Command) -> Result<()> {
        scheduler::start()?;
        let awaited = if let Command::Wait(marker) = &command {
            Some((marker.stream.id, marker.sequence))
        } else {
            None
        };
        let blocks = self.context.launches_block() && matches!(command, Command::Launch(_));
        let sequence = self.append(command);
        if awaited.is_some() {
            *self.last_wait.lock() = awaited;
        }
        if blocks {
            return self.marker_at(sequence).synchronize();
        }
        self.limit_backlog(sequence);
        Ok(())
    }

    /// Queues a command and waits for it. A capturing stream refuses.
    pub fn run(self: &Arc<Self>, command: Command) -> Result<()> {
        capture::on_stream_wait(self)?;
        self.join_implicitly();
        // Nothing may fail between queueing and the end of the wait: the command can hold borrowed memory.
        if !self.is_finished() || matches!(command, Command::Host(_)) {
            execution::check_host_function_may_wait(|_| true)?;
            scheduler::start()?;
        }
        self.marker_at(self.push(command, false)).synchronize()
    }

    /// As [`run`](Self::run), on a thread that stands for the device. The observer is not told that the host has
    /// waited; it hears of that when the marker is [queried](Marker::query).
    pub fn run_as_device(self: &Arc<Self>, command: Command) -> Result<Marker> {
        let marker = self.marker_at(self.push(command, false));
        marker.drive()?;
        self.poll_device(&marker, true)?;
        self.report_failure_before(marker.sequence).map(|()| marker)
    }

    /// Queues a command that programs expect to start at once, as it would on a GPU. An idle synchronous queue runs
    /// it before this returns.
    pub fn start(self: &Arc<Self>, command: Command) -> Result<()> {
        capture::on_stream_wait(self)?;
        self.join_implicitly();
        if self.is_finished() && !self.asynchronous { self.run(command) } else { self.submit(command) }
    }

    /// Queues a timestamp, and returns that point. It ignores capture.
    pub fn mark(self: &Arc<Self>) -> Result<Marker> {
        scheduler::start()?;
        self.join_implicitly();
        Ok(self.timestamp())
    }

    /// Waits for the work submitted so far, and returns its first failure.
    pub fn synchronize(self: &Arc<Self>) -> Result<()> {
        self.end_for_host()?.synchronize()
    }

    /// Says whether the work submitted so far is done, or returns its first failure.
    pub fn query(self: &Arc<Self>) -> Result<bool> {
        self.end_for_host()?.query()
    }

    /// The point after the work submitted so far. Another stream can wait for it.
    pub fn end(self: &Arc<Self>) -> Marker {
        if self.asynchronous && !self.is_finished() {
            self.timestamp()
        } else {
            self.marker_at(self.submitted.load(SeqCst))
        }
    }

    /// Whether its later work is known to come after a point in another stream.
    pub(crate) fn follows(&self, marker: &Marker) -> bool {
        self.last_wait
            .lock()
            .is_some_and(|(id, sequence)| id == marker.stream.id && sequence >= marker.sequence)
    }

    /// Whether all work is known to be done, with no failure left to report.
    pub(crate) fn is_settled(&self) -> bool {
        self.is_finished() && !self.has_failure.load(SeqCst)
    }

    /// As [`end`](Self::end), but only the host can wait for it.
    pub(crate) fn end_without_timestamp(self: &Arc<Self>) -> Marker {
        self.marker_at(self.submitted.load(SeqCst))
    }

    fn end_for_host(self: &Arc<Self>) -> Result<Marker> {
        capture::on_stream_wait(self)?;
        if self.options.kind == StreamKind::Legacy {
            self.join_implicitly();
        }
        Ok(self.end_without_timestamp())
    }

    fn is_finished(&self) -> bool {
        self.finished.load(SeqCst) >= self.submitted.load(SeqCst)
    }

    fn marker_at(self: &Arc<Self>, sequence: u64) -> Marker {
        Marker { stream: self.clone(), sequence, timestamp: None }
    }

    fn timestamp(self: &Arc<Self>) -> Marker {
        let timestamp = Arc::new(OnceLock::new());
        let sequence = self.push(Command::Timestamp(timestamp.clone()), true);
        Marker { stream: self.clone(), sequence, timestamp: Some(timestamp) }
    }

    fn append(self: &Arc<Self>, command: Command) -> u64 {
        self.join_implicitly();
        self.push(command, true)
    }

    /// Queues the waits that order the legacy stream and the blocking streams.
    fn join_implicitly(self: &Arc<Self>) {
        match self.options.kind {
            StreamKind::NonBlocking => {}
            StreamKind::Blocking => self.follow(self.context.legacy_stream(), &self.follows_legacy),
            StreamKind::Legacy => {
                for other in self.context.active_streams() {
                    if other.options.kind == StreamKind::Blocking {
                        self.follow(&other, &other.precedes_legacy);
                    }
                }
            }
        }
    }

    /// Queues a wait for the work in `other`. `followed` counts the commands there that this stream already waits for.
    fn follow(self: &Arc<Self>, other: &Arc<Self>, followed: &AtomicU64) {
        // An observer needs the edge even when the work happens to be done.
        let matters = !other.is_settled() || <dyn Observer>::installed().is_some();
        if matters && followed.load(SeqCst) < other.submitted.load(SeqCst) {
            let end = other.end();
            let sequence = end.sequence;
            self.push(Command::Wait(end), true);
            followed.fetch_max(sequence, SeqCst);
        }
    }

    /// Returns the command's number. Without `needs_scheduler`, the caller must go on to wait for the command.
    fn push(self: &Arc<Self>, command: Command, needs_scheduler: bool) -> u64 {
        let mut state = self.state.lock();
        let sequence = self.submitted.load(Relaxed) + 1;
        observer::notify(|observer| observer.submitted(self, sequence, &command));
        // These take no time, and leaving them to another thread would make an idle stream look busy.
        let is_instant =
            state.waiting.is_empty() && matches!(command, Command::Timestamp(_) | Command::Wait(_));
        state.waiting.push_back(command);
        self.submitted.store(sequence, SeqCst);
        if self.asynchronous || is_instant {
            self.drive_locked(state, sequence, Runner::Program);
        } else if needs_scheduler {
            self.schedule_remaining(state);
        } else {
            drop(state);
        }
        if self.options.kind != StreamKind::Legacy && !self.listed.load(SeqCst) {
            self.context.list_stream(self);
        }
        sequence
    }
}
