//! A snapshot of a graph that can be launched, and whose operations can be changed between launches.

use std::mem;
use std::sync::Arc;

use coxa_host::sync::{RankedLock, rank};
use rustc_hash::FxHashMap;

use super::schedule::Schedule;
use super::steps::{Step, Steps};
use super::{Content, Graph, Kind, NodeId, Operation, sides_on_device};
use crate::{Command, Context, Error, Marker, Result, Stream, capture, ensure, error};

pub struct Executable {
    /// The device for the steps that can run on any.
    home: &'static Context,
    frees_on_launch: bool,
    state: RankedLock<rank::ExecutableGraph, State>,
    /// Lets the graph see that it has an executable graph.
    _instance: Arc<()>,
}

struct State {
    steps: Steps,
    schedule: Schedule,
    /// The step for each node of the instantiated graph. Updates from other graphs do not change the keys.
    step_of: FxHashMap<NodeId, usize>,
    has_memory_nodes: bool,
    /// Where the latest launch ends. The next one starts after it.
    end: Option<Marker>,
}

/// How a graph differs from an executable graph in a way that an update cannot follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    Topology,
    Kind,
    Parameters,
    Device,
}

impl Executable {
    /// With `frees_on_launch`, a launch first frees whatever the last one left allocated.
    pub fn new(graph: &Graph, home: &'static Context, frees_on_launch: bool) -> Result<Self> {
        let steps = Steps::of(graph)?;
        let schedule = Schedule::new(&steps.list, home)?;
        let has_memory_nodes = steps.list.iter().any(|step| step.kind.is_memory());
        let step_of =
            steps.list.iter().enumerate().filter_map(|(index, step)| Some((step.node?, index))).collect();
        let mut body = graph.0.body.lock();
        ensure!(
            !has_memory_nodes || body.instance.strong_count() == 0,
            NotSupported,
            "a graph with allocation or free nodes has one executable graph at a time; destroy the other first"
        );
        let instance = Arc::new(());
        body.instance = Arc::downgrade(&instance);
        let state = RankedLock::new(State { steps, schedule, step_of, has_memory_nodes, end: None });
        Ok(Self { home, frees_on_launch, state, _instance: instance })
    }

    /// A capturing stream gets the graph as a child node.
    pub fn launch(&self, stream: &Arc<Stream>) -> Result<()> {
        let mut state = self.state.lock();
        if capture::try_add_node(stream, || Ok(Operation::Child(state.to_graph()?).into()))? {
            return Ok(());
        }
        if state.has_memory_nodes {
            state.check_memory_nodes(self.frees_on_launch)?;
        }
        if let Some(end) = state.end.as_ref().filter(|end| end.stream().id() != stream.id()) {
            stream.submit(Command::Wait(end.clone()))?;
        }
        let outcome = state.schedule.submit(&state.steps.list, stream);
        state.end = Some(stream.end());
        outcome
    }

    /// What the node holds now. A child graph's node appears empty.
    pub fn content(&self, node: NodeId) -> Result<Content> {
        let state = self.state.lock();
        Ok(state.steps.list[state.find(node)?].content.clone())
    }

    /// Gives a node new content of the same kind, for later launches.
    pub fn replace(&self, node: NodeId, content: Content) -> Result<()> {
        let mut state = self.state.lock();
        let index = state.find(node)?;
        let step = &mut state.steps.list[index];
        step.kind.expect(content.kind())?;
        if let Operation::Child(child) = &content.operation {
            let new = Steps::of(child)?;
            let count = step.inner_steps - 1;
            // AMD's runtime returns this code.
            let refuse = |(.., error): UpdateFailure| error.with_code(crate::ErrorCode::Unknown);
            compare(&state.steps.list[index + 1..][..count], &new.list, true).map_err(refuse)?;
            return state.adopt(Some(index), new, self.home);
        }
        if let Some((_, reason)) = difference(&step.content.operation, &content.operation) {
            return Err(error!(InvalidValue, "{reason}"));
        }
        step.content = content;
        Ok(())
    }

    /// Takes all operations from a graph of the same shape. A failure names the first node that differs.
    pub fn update(&self, graph: &Graph) -> Result<(), UpdateFailure> {
        let new = Steps::of(graph).map_err(|error| (Mismatch::Topology, None, error))?;
        let mut state = self.state.lock();
        compare(&state.steps.list, &new.list, false)?;
        state.adopt(None, new, self.home).map_err(|error| (Mismatch::Topology, None, error))
    }

    pub fn is_enabled(&self, node: NodeId) -> Result<bool> {
        self.with_enabled_flag(node, |is_enabled| *is_enabled)
    }

    /// A disabled node acts as an empty one.
    pub fn set_enabled(&self, node: NodeId, enabled: bool) -> Result<()> {
        self.with_enabled_flag(node, |is_enabled| *is_enabled = enabled)
    }

    fn with_enabled_flag<T>(&self, node: NodeId, work: impl FnOnce(&mut bool) -> T) -> Result<T> {
        let mut state = self.state.lock();
        let index = state.find(node)?;
        let step = &mut state.steps.list[index];
        ensure!(
            matches!(step.kind, Kind::Launch | Kind::Copy | Kind::Fill),
            InvalidValue,
            "the node's type is {}; only kernel, memcpy and memset nodes can be disabled",
            step.kind.name()
        );
        Ok(work(&mut step.is_enabled))
    }
}

impl State {
    fn find(&self, node: NodeId) -> Result<usize> {
        node.graph()?;
        let found = self.step_of.get(&node).copied();
        found.ok_or_else(|| {
            error!(InvalidValue, "the node {:#x} was not in the graph that was instantiated", node.0)
        })
    }

    /// Swaps in steps that [`compare`] has passed: all of them, or those of the child graph that starts at step `child`.
    fn adopt(&mut self, child: Option<usize>, mut new: Steps, home: &'static Context) -> Result<()> {
        let first = child.map_or(0, |start| start + 1);
        let mut is_leaf = vec![true; new.list.len()];
        let mut is_rewired = false;
        for (old, new) in self.steps.list[first..].iter_mut().zip(&mut new.list) {
            new.dependencies.iter().for_each(|&earlier| is_leaf[earlier] = false);
            new.dependencies.iter_mut().for_each(|earlier| *earlier += first);
            if let Some(start) = child
                && new.dependencies.is_empty()
            {
                new.dependencies.push(start);
            }
            is_rewired |= old.dependencies != new.dependencies;
            mem::swap(&mut old.content, &mut new.content);
            mem::swap(&mut old.dependencies, &mut new.dependencies);
        }
        if is_rewired {
            if child.is_some() {
                let leaves = (first..).zip(&is_leaf).filter(|(_, is_leaf)| **is_leaf).map(|(index, _)| index);
                self.steps.list[first + is_leaf.len()].dependencies = leaves.collect();
            }
            self.schedule = Schedule::new(&self.steps.list, home)?;
        }
        match child {
            Some(_) => self.steps.user_references.append(&mut new.user_references),
            None => mem::swap(&mut self.steps.user_references, &mut new.user_references),
        }
        self.retire(new)
    }

    /// Drops steps, but keeps their memory and user objects until the latest launch is done with them.
    fn retire(&self, steps: Steps) -> Result<()> {
        let matters = self.has_memory_nodes || !steps.user_references.is_empty();
        match self.end.as_ref().filter(|end| matters && matches!(end.is_reached(), Ok(false))) {
            Some(end) => self.schedule.release_after(end.clone(), steps),
            None => Ok(()),
        }
    }

    /// Called before a launch queues anything.
    fn check_memory_nodes(&self, frees_on_launch: bool) -> Result<()> {
        let mut allocated = rustc_hash::FxHashSet::default();
        for step in &self.steps.list {
            match &step.content.operation {
                Operation::Allocate(memory) => {
                    ensure!(
                        frees_on_launch || !memory.is_allocated(),
                        InvalidValue,
                        "the memory at {:#x} from the graph's last launch is not freed; free it, or instantiate \
                         with hipGraphInstantiateFlagAutoFreeOnLaunch",
                        memory.address()
                    );
                    allocated.insert(memory.address());
                }
                Operation::Free(memory) => ensure!(
                    memory.is_allocated() || allocated.contains(&memory.address()),
                    InvalidValue,
                    "the graph frees the memory at {:#x}, which no launch has allocated",
                    memory.address()
                ),
                _ => {}
            }
        }
        Ok(())
    }

    fn to_graph(&self) -> Result<Graph> {
        ensure!(
            !self.has_memory_nodes,
            StreamCaptureUnsupported,
            "a graph with memory nodes cannot be captured"
        );
        let graph = Graph::default();
        let mut nodes: Vec<NodeId> = Vec::new();
        for step in &self.steps.list {
            let dependencies: Vec<NodeId> = step.dependencies.iter().map(|&earlier| nodes[earlier]).collect();
            let content = if step.is_enabled { step.content.clone() } else { Operation::Empty.into() };
            nodes.push(graph.add(&dependencies, content)?);
        }
        graph.0.body.lock().user_references = self.steps.user_references.clone();
        Ok(graph)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let steps = mem::take(&mut self.steps);
        // `retire` can fail only in starting the scheduler, and any launch of this graph has already done that.
        let _ = self.retire(steps);
    }
}

/// Why an update failed, and at which node of the new graph.
pub type UpdateFailure = (Mismatch, Option<NodeId>, Error);

/// Fails unless `new` can replace `old`. In a child graph, each root of `old` has one more dependency than that of
/// `new`: the step that starts the child.
fn compare(old: &[Step], new: &[Step], is_child: bool) -> Result<(), UpdateFailure> {
    let refuse =
        |mismatch, node, reason: String| Err((mismatch, node, error!(GraphExecUpdateFailure, "{reason}")));
    if old.len() != new.len() {
        let count = |steps: &[Step]| steps.iter().filter(|step| step.node.is_some()).count();
        return refuse(
            Mismatch::Topology,
            None,
            format!("the graph has {} nodes, not {}", count(new), count(old)),
        );
    }
    for (old, new) in old.iter().zip(new) {
        if old.kind != new.kind {
            let reason = format!("a node's type has changed from {} to {}", old.kind.name(), new.kind.name());
            return refuse(Mismatch::Kind, new.node, reason);
        }
        let same_edges = old.dependencies.len() == new.dependencies.len().max(is_child.into());
        if !same_edges || old.inner_steps != new.inner_steps {
            return refuse(
                Mismatch::Topology,
                new.node,
                format!("a {} node's edges have changed", old.kind.name()),
            );
        }
        if let Some((mismatch, reason)) = difference(&old.content.operation, &new.content.operation) {
            return refuse(mismatch, new.node, reason.into());
        }
    }
    Ok(())
}

fn difference(old: &Operation, new: &Operation) -> Option<(Mismatch, &'static str)> {
    match (old, new) {
        (Operation::RecordEvent(_), Operation::RecordEvent(_)) => None,
        _ if old.context() != new.context() => {
            Some((Mismatch::Device, "a node cannot move to another device"))
        }
        // Memory that has been freed since no longer shows which side it was on.
        (Operation::Copy(old), Operation::Copy(new))
            if sides_on_device(old).iter().zip(sides_on_device(new)).any(|(&was, is)| was && !is) =>
        {
            Some((Mismatch::Parameters, "a copy cannot change from device memory to the host's"))
        }
        (Operation::Fill(old), Operation::Fill(new)) => {
            let devices =
                [old, new].map(|fill| crate::memory::find(fill.target.address).map(|it| it.context));
            match devices {
                [Some(old), Some(new)] if old != new => {
                    Some((Mismatch::Parameters, "a memset cannot move to another device's memory"))
                }
                _ if new.extent.rows > 1 && new.extent != old.extent => {
                    Some((Mismatch::Parameters, "a memset of several rows cannot change its size"))
                }
                _ => None,
            }
        }
        _ => None,
    }
}
