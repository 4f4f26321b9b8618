//! Work that is described once and run many times.

use std::fmt;
use std::sync::Arc;

use coxa_runtime::graph::{self, NodeId, Operation};

use crate::buffer::KeepAlive;
use crate::error::Public;
use crate::stream::call_on_host;
use crate::{Argument, Buffer, Device, Grid, Kernel, Pod, Result, launch};

/// Operations, each of which runs after the nodes that it names. It keeps their buffers and kernels alive.
///
/// ```
/// let device = coxa::Device::open(0)?;
/// let source = device.zeroed::<f32>(4)?;
/// let target = device.zeroed(4)?;
/// let mut graph = device.graph()?;
/// let filled = graph.fill(&[], &source, 0.5)?;
/// graph.copy(&[filled], &target, &source)?;
/// device.stream()?.run(&graph.instantiate()?)?;
/// assert_eq!(target.to_vec()?, [0.5; 4]);
/// # Ok::<(), coxa::Error>(())
/// ```
pub struct Graph {
    device: Device,
    graph: graph::Graph,
    kept: Vec<KeepAlive>,
}

/// An operation in a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node(NodeId);

/// A graph as it stood when it was instantiated, for [`Stream::run`](crate::Stream::run).
/// Dropping it waits for its device.
pub struct ExecutableGraph {
    pub(crate) device: Device,
    pub(crate) executable: graph::Executable,
    kept: Vec<KeepAlive>,
}

impl Graph {
    pub(crate) fn new(device: Device) -> Self {
        Self { device, graph: graph::Graph::default(), kept: Vec::new() }
    }

    /// Adds a kernel.
    ///
    /// # Safety
    ///
    /// The conditions of [`Stream::launch`](crate::Stream::launch) must hold at every run of the graph.
    pub unsafe fn launch(
        &mut self,
        after: &[Node],
        kernel: &Kernel,
        grid: Grid,
        arguments: &[&dyn Argument],
    ) -> Result<Node> {
        let launch = launch::prepare(self.device, kernel, grid, arguments)?;
        let module: KeepAlive = Arc::new(kernel.module.clone());
        self.add(after, Operation::Launch(launch), launch::keep_alives(arguments).chain([module]))
    }

    /// Adds what [`Stream::copy`](crate::Stream::copy) does.
    pub fn copy<T: Pod>(&mut self, after: &[Node], target: &Buffer<T>, source: &Buffer<T>) -> Result<Node> {
        self.device.check_owns(target.device, "target")?;
        self.add(
            after,
            Operation::Copy(target.copy_command(source)?),
            [target.keep_alive.clone(), source.keep_alive.clone()],
        )
    }

    /// Adds what [`Stream::fill`](crate::Stream::fill) does.
    pub fn fill<T: Pod>(&mut self, after: &[Node], target: &Buffer<T>, value: T) -> Result<Node> {
        self.device.check_owns(target.device, "target")?;
        self.add(after, Operation::Fill(target.fill_command(value)?), [target.keep_alive.clone()])
    }

    /// Adds what [`Stream::call`](crate::Stream::call) does.
    pub fn call(&mut self, after: &[Node], function: impl Fn() + Send + Sync + 'static) -> Result<Node> {
        let function = Arc::new(function);
        let kept: KeepAlive = function.clone();
        self.add(after, Operation::Host(Arc::new(move |_| call_on_host(&*function))), [kept])
    }

    /// Adds a copy of another graph, as one node.
    pub fn child(&mut self, after: &[Node], child: &Self) -> Result<Node> {
        self.device.check_owns(child.device, "graph")?;
        self.add(after, Operation::Child(child.graph.duplicate().public()?), child.kept.iter().cloned())
    }

    /// Makes an executable graph, which later changes to this graph do not affect.
    pub fn instantiate(&self) -> Result<ExecutableGraph> {
        let executable = graph::Executable::new(&self.graph, self.device.context()?, false).public()?;
        Ok(ExecutableGraph { device: self.device, executable, kept: self.kept.clone() })
    }

    fn add(
        &mut self,
        after: &[Node],
        operation: Operation,
        kept: impl IntoIterator<Item = KeepAlive>,
    ) -> Result<Node> {
        self.device.context()?;
        let after: Vec<NodeId> = after.iter().map(|node| node.0).collect();
        let node = self.graph.add(&after, operation.into()).public()?;
        self.kept.extend(kept);
        Ok(Node(node))
    }
}

impl Drop for ExecutableGraph {
    fn drop(&mut self) {
        // A stream must never hold the last reference to a function: dropping its buffers would wait for that stream.
        if !self.device.context().is_ok_and(|context| context.wait_idle().is_ok()) {
            std::mem::forget(std::mem::take(&mut self.kept));
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Graph({} nodes)", self.graph.nodes().len())
    }
}

impl fmt::Debug for ExecutableGraph {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ExecutableGraph").finish_non_exhaustive()
    }
}
