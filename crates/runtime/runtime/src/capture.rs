//! Streams whose work goes into a graph. Streams, events and the C API ask here before they act.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, MutexGuard};

use crate::diagnostics::current_call;
use crate::graph::{Content, Graph, NodeId};
use crate::{Context, Error, Lock, Result, Stream, StreamKind, ensure, error};

/// Which calls that a graph cannot hold, such as `hipMalloc`, are refused during a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Those of every thread.
    Global,
    /// Those of the thread that began it.
    ThreadLocal,
    Relaxed,
}

struct Capture {
    graph: Graph,
    mode: Mode,
    thread: libc::pthread_t,
    origin: u64,
    /// The call that made it fail.
    spoiled_by: Option<&'static str>,
    /// Nodes that need not be joined, because the program has replaced them as dependencies.
    let_go: Vec<NodeId>,
}

struct Member {
    stream: Arc<Stream>,
    capture: u64,
    /// What the stream's next node will depend on.
    tail: Vec<NodeId>,
}

struct Captures {
    by_id: BTreeMap<u64, Capture>,
    /// By the stream's ID.
    members: BTreeMap<u64, Member>,
    latest_id: u64,
}

static CAPTURES: Lock<Captures> =
    Lock::new(Captures { by_id: BTreeMap::new(), members: BTreeMap::new(), latest_id: 0 });
/// Spares the lock while nothing is captured.
static ANY: AtomicBool = AtomicBool::new(false);

thread_local! {
    static THREAD_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
}

/// Where in a capture an event was recorded.
#[derive(Clone)]
pub(crate) struct Point {
    capture: u64,
    tail: Vec<NodeId>,
}

pub use {on_device_wait as check_device_wait, on_unsafe_call as check_unsafe_call, try_add_node as take}; // TRANSITIONAL

/// What a capturing stream reports.
pub struct Status {
    pub id: u64,
    pub graph: Graph,
    pub is_invalidated: bool,
    pub is_spoiled: bool, // TRANSITIONAL
    /// The address and length of the list of dependencies, which lasts until the stream's next call.
    pub dependencies: (u64, usize),
    pub tail: (u64, usize), // TRANSITIONAL
}

fn active() -> Option<MutexGuard<'static, Captures>> {
    ANY.load(SeqCst).then(|| CAPTURES.lock())
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions. Rust's own thread ID is gone in exit handlers.
    unsafe { libc::pthread_self() }
}

/// Captures into `graph`, after the nodes in `dependencies`.
pub fn begin(stream: &Arc<Stream>, mode: Mode, graph: Graph, dependencies: Vec<NodeId>) -> Result<()> {
    ensure!(
        stream.options().kind != StreamKind::Legacy,
        StreamCaptureUnsupported,
        "the null stream cannot be captured; create a stream"
    );
    dependencies.iter().try_for_each(|&node| graph.check_contains(node))?;
    let mut all = CAPTURES.lock();
    ensure!(!all.members.contains_key(&stream.id()), IllegalState, "the stream is capturing already");
    all.latest_id += 1;
    let (id, origin) = (all.latest_id, stream.id());
    all.by_id.insert(
        id,
        Capture { graph, mode, thread: this_thread(), origin, spoiled_by: None, let_go: Vec::new() },
    );
    all.members.insert(origin, Member { stream: stream.clone(), capture: id, tail: distinct(dependencies) });
    ANY.store(true, SeqCst);
    Ok(())
}

pub fn end(stream: &Stream) -> Result<Graph> {
    let mut all = CAPTURES.lock();
    let (_, capture) = all.of(stream).ok_or_else(|| error!(IllegalState, "the stream is not capturing"))?;
    ensure!(
        capture.origin == stream.id(),
        StreamCaptureUnmatched,
        "the capture began in another stream; end it there"
    );
    ensure!(
        capture.mode == Mode::Relaxed || capture.thread == this_thread(),
        StreamCaptureWrongThread,
        "another thread began the capture; end it there, or use hipStreamCaptureModeRelaxed"
    );
    let (capture, members) =
        all.close(stream).ok_or_else(|| error!(IllegalState, "the stream is not capturing"))?;
    drop(all);
    capture.check_sound()?;
    if members.len() > 1 {
        let own =
            members.iter().filter(|member| member.stream.id() == stream.id()).flat_map(|member| &member.tail);
        let joined = capture.graph.ancestry(own.chain(&capture.let_go).copied());
        let is_loose = |node: &NodeId| !joined.contains(node) && capture.graph.check_contains(*node).is_ok();
        ensure!(
            !members.iter().flat_map(|member| &member.tail).any(is_loose),
            StreamCaptureUnjoined,
            "another stream's captured work is not joined; record an event there, and wait for it in this stream"
        );
    }
    Ok(capture.graph)
}

/// Ends the capture that began in a stream which is being destroyed.
pub fn abandon(stream: &Stream) {
    let closed = active().and_then(|mut all| {
        all.of(stream).filter(|(_, capture)| capture.origin == stream.id())?;
        all.close(stream)
    });
    drop(closed);
}

pub fn status(stream: &Stream) -> Result<Option<Status>> {
    let Some(mut all) = active() else { return Ok(None) };
    if all.implicitly_joined(stream).next().is_some() {
        return Err(implicit_join().quiet());
    }
    Ok(all.of(stream).map(|(member, capture)| Status {
        id: member.capture,
        graph: capture.graph.clone(),
        is_invalidated: capture.spoiled_by.is_some(),
        is_spoiled: capture.spoiled_by.is_some(), // TRANSITIONAL
        dependencies: (member.tail.as_ptr() as u64, member.tail.len()),
        tail: (member.tail.as_ptr() as u64, member.tail.len()), // TRANSITIONAL
    }))
}

/// Adds to, or with `replace` sets, what the stream's next node depends on.
pub fn set_dependencies(stream: &Stream, nodes: Vec<NodeId>, replace: bool) -> Result<()> {
    let mut all = CAPTURES.lock();
    let (member, capture) =
        all.of(stream).ok_or_else(|| error!(IllegalState, "the stream is not capturing"))?;
    nodes.iter().try_for_each(|&node| capture.graph.check_contains(node))?;
    if replace {
        capture.let_go.append(&mut member.tail);
    }
    member.depend_on(&nodes);
    Ok(())
}

/// Sets how strict this thread is with itself, and returns what it was.
pub fn exchange_thread_mode(mode: Mode) -> Mode {
    THREAD_MODE.replace(mode)
}

pub fn is_capturing(stream: &Stream) -> bool {
    active().is_some_and(|all| all.members.contains_key(&stream.id()))
}

/// If the stream is capturing, adds a node for what `make` gives. Says whether it did.
pub fn try_add_node(stream: &Stream, make: impl FnOnce() -> Result<Content>) -> Result<bool> {
    let Some(mut all) = active() else { return Ok(false) };
    all.on_stream_use(stream)?;
    let Some((member, capture)) = all.of(stream) else { return Ok(false) };
    capture.check_sound()?;
    member.tail.retain(|&node| capture.graph.check_contains(node).is_ok());
    member.tail = vec![capture.graph.add(&member.tail, make()?)?];
    Ok(true)
}

/// Where the stream is in its capture, if it is in one.
pub(crate) fn point(stream: &Stream) -> Result<Option<Point>> {
    let Some(mut all) = active() else { return Ok(None) };
    all.on_stream_use(stream)?;
    let Some((member, capture)) = all.of(stream) else { return Ok(None) };
    capture.check_sound()?;
    Ok(Some(Point { capture: member.capture, tail: member.tail.clone() }))
}

/// Makes the stream's later work depend on a point, which draws it into that capture, if that is still going on.
pub(crate) fn follow(stream: &Arc<Stream>, point: &Point) -> Result<()> {
    let Some(mut all) = active().filter(|all| all.by_id.contains_key(&point.capture)) else { return Ok(()) };
    if stream.options().kind == StreamKind::Legacy {
        all.spoil(point.capture);
        return Err(error!(StreamCaptureImplicit, "the null stream cannot wait for an event of a capture"));
    }
    let joining = Member { stream: stream.clone(), capture: point.capture, tail: Vec::new() };
    let member = all.members.entry(stream.id()).or_insert(joining);
    let own = member.capture;
    if own != point.capture {
        [own, point.capture].into_iter().for_each(|id| all.spoil(id));
        return Err(error!(StreamCaptureMerge, "the event and the stream are in different captures"));
    }
    member.depend_on(&point.tail);
    Ok(())
}

/// Called before the host waits for or queries a stream.
pub(crate) fn on_stream_wait(stream: &Stream) -> Result<()> {
    let Some(mut all) = active() else { return Ok(()) };
    all.on_stream_use(stream)?;
    let Some(id) = all.members.get(&stream.id()).map(|member| member.capture) else { return Ok(()) };
    all.spoil(id);
    Err(error!(
        StreamCaptureUnsupported,
        "the stream is capturing, so its work has not run; end the capture first"
    ))
}

/// Called before the host waits for a whole device, which no mode of capture allows.
pub fn on_device_wait(context: &Context) -> Result<()> {
    on_unsafe_call()?;
    let Some(mut all) = active() else { return Ok(()) };
    let on_device = all.members.values().filter(|member| member.stream.context() == context);
    let captures: Vec<u64> = on_device.map(|member| member.capture).collect();
    captures.iter().for_each(|&id| all.spoil(id));
    ensure!(
        captures.is_empty(),
        StreamCaptureUnsupported,
        "a stream of the device is capturing, so its work has not run; end the capture first"
    );
    Ok(())
}

/// Called before the host waits for, queries or times an event that was last recorded in a capture.
pub(crate) fn on_event_wait(point: &Point) -> Result<()> {
    let Some(mut all) = active().filter(|all| all.by_id.contains_key(&point.capture)) else { return Ok(()) };
    all.spoil(point.capture);
    Err(error!(CapturedEvent, "the event was recorded in a capture, so it has not happened"))
}

/// Called by `hipMalloc` and the other calls that a capture in a strict mode forbids.
pub fn on_unsafe_call() -> Result<()> {
    let own_mode = THREAD_MODE.get();
    let Some(mut all) = active().filter(|_| own_mode != Mode::Relaxed) else { return Ok(()) };
    let forbids = |capture: &&mut Capture| match capture.mode {
        Mode::Relaxed => false,
        mode => capture.thread == this_thread() || (mode, own_mode) == (Mode::Global, Mode::Global),
    };
    let spoiled = all.by_id.values_mut().filter(forbids).map(Capture::spoil).count();
    ensure!(
        spoiled == 0,
        StreamCaptureUnsupported,
        "a stream is capturing, and a graph cannot hold this call; make it before the capture, or use \
         hipStreamCaptureModeRelaxed"
    );
    Ok(())
}

impl Capture {
    fn spoil(&mut self) {
        self.spoiled_by.get_or_insert_with(current_call);
    }

    fn check_sound(&self) -> Result<()> {
        self.spoiled_by.map_or(Ok(()), |call| {
            Err(error!(StreamCaptureInvalidated, "the capture failed when {call} was called during it"))
        })
    }
}

impl Member {
    fn depend_on(&mut self, nodes: &[NodeId]) {
        self.tail = distinct([&self.tail, nodes].concat());
    }
}

fn distinct(mut nodes: Vec<NodeId>) -> Vec<NodeId> {
    let mut seen = rustc_hash::FxHashSet::default();
    nodes.retain(|&node| seen.insert(node));
    nodes
}

impl Captures {
    fn of(&mut self, stream: &Stream) -> Option<(&mut Member, &mut Capture)> {
        let member = self.members.get_mut(&stream.id())?;
        let capture = self.by_id.get_mut(&member.capture)?;
        Some((member, capture))
    }

    fn spoil(&mut self, id: u64) {
        self.by_id.get_mut(&id).into_iter().for_each(Capture::spoil);
    }

    fn close(&mut self, stream: &Stream) -> Option<(Capture, Vec<Member>)> {
        let id = self.members.get(&stream.id())?.capture;
        let streams: Vec<u64> = self
            .members
            .iter()
            .filter(|(_, member)| member.capture == id)
            .map(|(&stream, _)| stream)
            .collect();
        let members = streams.iter().filter_map(|stream| self.members.remove(stream)).collect();
        let capture = self.by_id.remove(&id)?;
        ANY.store(!self.by_id.is_empty(), SeqCst);
        Some((capture, members))
    }

    /// The captures that `stream` would wait for, if it is a legacy stream.
    fn implicitly_joined(&self, stream: &Stream) -> impl Iterator<Item = u64> {
        let members = (stream.options().kind == StreamKind::Legacy).then(|| self.members.values());
        let is_joined = move |member: &&Member| {
            member.stream.options().kind == StreamKind::Blocking
                && member.stream.context() == stream.context()
        };
        members.into_iter().flatten().filter(is_joined).map(|member| member.capture)
    }

    fn on_stream_use(&mut self, stream: &Stream) -> Result<()> {
        let joined: Vec<u64> = self.implicitly_joined(stream).collect();
        joined.iter().for_each(|&id| self.spoil(id));
        if joined.is_empty() { Ok(()) } else { Err(implicit_join()) }
    }
}

fn implicit_join() -> Error {
    error!(
        StreamCaptureImplicit,
        "the null stream would wait for a stream that is capturing; use another stream, or create that one with \
         hipStreamNonBlocking"
    )
}
