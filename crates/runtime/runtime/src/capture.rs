//! Stream capture, in which a stream's work goes into a graph and does not run.
//!
//! Streams, events and the C API call the `on_*` functions before they do something that a capture may forbid. If it
//! does, the function invalidates the capture and fails.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use coxa_host::sync::{RankedGuard, RankedLock, rank};

use crate::diagnostics::current_call;
use crate::graph::{Content, Graph, NodeId};
use crate::{Context, Error, Result, Stream, StreamKind, ensure, error};

/// Whose *unsafe* calls a capture refuses: those that a graph cannot hold, such as `hipMalloc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Those of every thread.
    Global,
    /// Those of the thread that began it.
    ThreadLocal,
    /// None.
    Relaxed,
}

struct Capture {
    graph: Graph,
    mode: Mode,
    thread: libc::pthread_t,
    /// The ID of the stream in which it began.
    origin: u64,
    /// The call that invalidated it.
    invalidated_by: Option<&'static str>,
    /// Nodes that need not be joined, because the program has replaced them as dependencies.
    replaced: Vec<NodeId>,
}

/// A stream that takes part in a capture.
struct Member {
    stream: Arc<Stream>,
    capture: u64,
    /// What the stream's next node will depend on.
    dependencies: Vec<NodeId>,
}

struct Captures {
    by_id: BTreeMap<u64, Capture>,
    /// By the stream's ID.
    members: BTreeMap<u64, Member>,
    latest_id: u64,
}

static CAPTURES: RankedLock<rank::Captures, Captures> =
    RankedLock::new(Captures { by_id: BTreeMap::new(), members: BTreeMap::new(), latest_id: 0 });
/// Lets callers skip the lock while nothing is being captured.
static ANY_ACTIVE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static THREAD_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
}

/// Where in a capture an event was recorded.
#[derive(Clone)]
pub(crate) struct CapturePoint {
    capture: u64,
    dependencies: Vec<NodeId>,
}

/// What a capturing stream reports.
pub struct Status {
    pub id: u64,
    pub graph: Graph,
    pub is_invalidated: bool,
    /// The address and length of the list of dependencies, which lasts until the stream's next call.
    pub dependencies: (u64, usize),
}

fn active() -> Option<RankedGuard<'static, Captures>> {
    ANY_ACTIVE.load(SeqCst).then(|| CAPTURES.lock())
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
    let mut captures = CAPTURES.lock();
    ensure!(!captures.members.contains_key(&stream.id()), IllegalState, "the stream is capturing already");
    captures.latest_id += 1;
    let id = captures.latest_id;
    let origin = stream.id();
    captures.by_id.insert(
        id,
        Capture { graph, mode, thread: this_thread(), origin, invalidated_by: None, replaced: Vec::new() },
    );
    captures
        .members
        .insert(origin, Member { stream: stream.clone(), capture: id, dependencies: distinct(dependencies) });
    ANY_ACTIVE.store(true, SeqCst);
    Ok(())
}

pub fn end(stream: &Stream) -> Result<Graph> {
    let mut captures = CAPTURES.lock();
    let (_, capture) =
        captures.of(stream).ok_or_else(|| error!(IllegalState, "the stream is not capturing"))?;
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
        captures.close(stream).ok_or_else(|| error!(IllegalState, "the stream is not capturing"))?;
    drop(captures);
    capture.check_valid()?;
    if members.len() > 1 {
        let own = members
            .iter()
            .filter(|member| member.stream.id() == stream.id())
            .flat_map(|member| &member.dependencies);
        let joined = capture.graph.ancestry(own.chain(&capture.replaced).copied());
        let is_unjoined =
            |node: &NodeId| !joined.contains(node) && capture.graph.check_contains(*node).is_ok();
        ensure!(
            !members.iter().flat_map(|member| &member.dependencies).any(is_unjoined),
            StreamCaptureUnjoined,
            "another stream's captured work is not joined; record an event there, and wait for it in this stream"
        );
    }
    Ok(capture.graph)
}

/// Ends the capture that began in a stream which is being destroyed.
pub fn abandon(stream: &Stream) {
    let closed = active().and_then(|mut captures| {
        captures.of(stream).filter(|(_, capture)| capture.origin == stream.id())?;
        captures.close(stream)
    });
    drop(closed);
}

pub fn status(stream: &Stream) -> Result<Option<Status>> {
    let Some(mut captures) = active() else { return Ok(None) };
    if captures.implicitly_joined(stream).next().is_some() {
        return Err(implicit_join().quiet());
    }
    Ok(captures.of(stream).map(|(member, capture)| Status {
        id: member.capture,
        graph: capture.graph.clone(),
        is_invalidated: capture.invalidated_by.is_some(),
        dependencies: (member.dependencies.as_ptr() as u64, member.dependencies.len()),
    }))
}

/// Adds to, or with `replace` sets, what the stream's next node depends on.
pub fn set_dependencies(stream: &Stream, nodes: Vec<NodeId>, replace: bool) -> Result<()> {
    let mut captures = CAPTURES.lock();
    let (member, capture) =
        captures.of(stream).ok_or_else(|| error!(IllegalState, "the stream is not capturing"))?;
    nodes.iter().try_for_each(|&node| capture.graph.check_contains(node))?;
    if replace {
        capture.replaced.append(&mut member.dependencies);
    }
    member.depend_on(&nodes);
    Ok(())
}

/// Sets the mode that decides which captures refuse this thread's unsafe calls. Returns the old one.
pub fn exchange_thread_mode(mode: Mode) -> Mode {
    THREAD_MODE.replace(mode)
}

pub fn is_capturing(stream: &Stream) -> bool {
    active().is_some_and(|captures| captures.members.contains_key(&stream.id()))
}

/// If the stream is capturing, adds a node with the content that `make` returns. Says whether it did.
pub fn try_add_node(stream: &Stream, make: impl FnOnce() -> Result<Content>) -> Result<bool> {
    let Some(mut captures) = active() else { return Ok(false) };
    captures.on_stream_use(stream)?;
    let Some((member, capture)) = captures.of(stream) else { return Ok(false) };
    capture.check_valid()?;
    member.dependencies.retain(|&node| capture.graph.check_contains(node).is_ok());
    member.dependencies = vec![capture.graph.add(&member.dependencies, make()?)?];
    Ok(true)
}

/// Where the stream is in its capture, if it is in one.
pub(crate) fn current_point(stream: &Stream) -> Result<Option<CapturePoint>> {
    let Some(mut captures) = active() else { return Ok(None) };
    captures.on_stream_use(stream)?;
    let Some((member, capture)) = captures.of(stream) else { return Ok(None) };
    capture.check_valid()?;
    Ok(Some(CapturePoint { capture: member.capture, dependencies: member.dependencies.clone() }))
}

/// Makes the stream's later work depend on a point. The stream joins that capture, unless the capture has ended.
pub(crate) fn wait_for_point(stream: &Arc<Stream>, point: &CapturePoint) -> Result<()> {
    let Some(mut captures) = active().filter(|captures| captures.by_id.contains_key(&point.capture)) else {
        return Ok(());
    };
    if stream.options().kind == StreamKind::Legacy {
        captures.invalidate(point.capture);
        return Err(error!(StreamCaptureImplicit, "the null stream cannot wait for an event of a capture"));
    }
    let joining = Member { stream: stream.clone(), capture: point.capture, dependencies: Vec::new() };
    let member = captures.members.entry(stream.id()).or_insert(joining);
    let own = member.capture;
    if own != point.capture {
        captures.invalidate(own);
        captures.invalidate(point.capture);
        return Err(error!(StreamCaptureMerge, "the event and the stream are in different captures"));
    }
    member.depend_on(&point.dependencies);
    Ok(())
}

/// Called before the host waits for or queries a stream, or does anything else to it that a graph cannot hold.
pub fn on_stream_wait(stream: &Stream) -> Result<()> {
    let Some(mut captures) = active() else { return Ok(()) };
    captures.on_stream_use(stream)?;
    let Some(id) = captures.members.get(&stream.id()).map(|member| member.capture) else { return Ok(()) };
    captures.invalidate(id);
    Err(error!(
        StreamCaptureUnsupported,
        "the stream is capturing, so its work has not run; end the capture first"
    ))
}

/// Called before the host waits for a whole device, which no mode of capture allows.
pub fn on_device_wait(context: &Context) -> Result<()> {
    on_unsafe_call()?;
    let Some(mut captures) = active() else { return Ok(()) };
    let on_device = captures.members.values().filter(|member| member.stream.context() == context);
    let ids: Vec<u64> = on_device.map(|member| member.capture).collect();
    ids.iter().for_each(|&id| captures.invalidate(id));
    ensure!(
        ids.is_empty(),
        StreamCaptureUnsupported,
        "a stream of the device is capturing, so its work has not run; end the capture first"
    );
    Ok(())
}

/// Called before the host waits for, queries or times an event that was last recorded in a capture.
pub(crate) fn on_event_wait(point: &CapturePoint) -> Result<()> {
    let Some(mut captures) = active().filter(|captures| captures.by_id.contains_key(&point.capture)) else {
        return Ok(());
    };
    captures.invalidate(point.capture);
    Err(error!(CapturedEvent, "the event was recorded in a capture, so it has not happened"))
}

/// Called by `hipMalloc` and the other calls that a capture in a strict mode forbids.
pub fn on_unsafe_call() -> Result<()> {
    let own_mode = THREAD_MODE.get();
    let Some(mut captures) = active().filter(|_| own_mode != Mode::Relaxed) else { return Ok(()) };
    let forbids = |capture: &&mut Capture| match capture.mode {
        Mode::Relaxed => false,
        mode => capture.thread == this_thread() || (mode, own_mode) == (Mode::Global, Mode::Global),
    };
    let mut is_allowed = true;
    for capture in captures.by_id.values_mut().filter(forbids) {
        capture.invalidate();
        is_allowed = false;
    }
    ensure!(
        is_allowed,
        StreamCaptureUnsupported,
        "a stream is capturing, and a graph cannot hold this call; make it before the capture, or use \
         hipStreamCaptureModeRelaxed"
    );
    Ok(())
}

impl Capture {
    fn invalidate(&mut self) {
        self.invalidated_by.get_or_insert_with(current_call);
    }

    fn check_valid(&self) -> Result<()> {
        self.invalidated_by.map_or(Ok(()), |call| {
            Err(error!(StreamCaptureInvalidated, "the capture failed when {call} was called during it"))
        })
    }
}

impl Member {
    fn depend_on(&mut self, nodes: &[NodeId]) {
        self.dependencies = distinct([&self.dependencies, nodes].concat());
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

    fn invalidate(&mut self, id: u64) {
        if let Some(capture) = self.by_id.get_mut(&id) {
            capture.invalidate();
        }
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
        ANY_ACTIVE.store(!self.by_id.is_empty(), SeqCst);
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

    /// Using the legacy stream invalidates every capture that it would wait for.
    fn on_stream_use(&mut self, stream: &Stream) -> Result<()> {
        let joined: Vec<u64> = self.implicitly_joined(stream).collect();
        joined.iter().for_each(|&id| self.invalidate(id));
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
