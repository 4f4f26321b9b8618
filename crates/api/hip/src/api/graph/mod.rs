//! Graphs: their handles and structure here, and the other families of calls below.

#[macro_use]
mod node_target;
mod node_types;

pub mod capture;
pub mod executable;
pub mod kernel_nodes;
pub mod memory_nodes;
pub mod other_nodes;
pub mod transfer_nodes;
pub mod user_object;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bytemuck::Zeroable;
use coxa_runtime::graph::{Content, Graph, Kind, NodeId};
use coxa_runtime::{ErrorCode, Lock, Result, ensure, error};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Entry;
use crate::Support::{Full, Note};
use crate::caller::{Address, Pointer, Text};

handle_type!(GraphHandle);
handle_type!(NodeHandle);

/// The graphs that the program must destroy. The others belong to a node or to a capture.
static OWNED: Lock<FxHashMap<u64, Graph>> = Lock::new(FxHashMap::with_hasher(FxBuildHasher));

impl GraphHandle {
    fn hand_to_program(graph: Graph) -> Self {
        let handle = graph.handle();
        OWNED.lock().insert(handle, graph);
        Self(handle)
    }

    fn resolve(self) -> Result<Graph> {
        Graph::from_handle(self.0)
    }
}

impl NodeHandle {
    fn id(self) -> NodeId {
        NodeId(self.0)
    }

    fn content_of_kind(self, kind: Kind) -> Result<Content> {
        let content = self.id().content()?;
        content.kind().expect(kind).map(|()| content)
    }
}

type Nodes = Pointer<NodeHandle>;

pub const ENTRIES: &[Entry] = &[
    api!(hipGraphCreate, "4.3", Full, |graph: Pointer<GraphHandle>, flags: u32| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        graph.write_with(|| Ok(GraphHandle::hand_to_program(Graph::default())))
    }),
    api!(hipGraphDestroy, "4.3", Full, |graph: GraphHandle| destroy(graph)),
    api!(hipGraphClone, "4.5", Full, |clone: Pointer<GraphHandle>, original: GraphHandle| {
        clone.write_with(|| Ok(GraphHandle::hand_to_program(original.resolve()?.duplicate()?)))
    }),
    api!(hipGraphNodeFindInClone, "4.5", Full, |copy: Nodes, original: NodeHandle, clone: GraphHandle| {
        copy.write(NodeHandle(clone.resolve()?.copy_of(original.id())?.0))
    }),
    api!(hipGraphDestroyNode, "4.5", Full, |node: NodeHandle| node.id().destroy()),
    api!(hipGraphNodeGetType, "4.5", Full, |node: NodeHandle, kind: Pointer<u32>| {
        kind.write(node_types::number_of(node.id().content()?.kind()))
    }),
    api!(hipGraphAddDependencies, "4.4", Full, |graph: GraphHandle, from: Nodes, to: Nodes, count: usize| {
        graph.resolve()?.connect(&read_edges(from, to, count)?)
    }),
    api!(
        hipGraphRemoveDependencies,
        "4.5",
        Full,
        |graph: GraphHandle, from: Nodes, to: Nodes, count: usize| {
            graph.resolve()?.disconnect(&read_edges(from, to, count)?)
        }
    ),
    api!(hipGraphGetNodes, "4.4", Full, |graph: GraphHandle, nodes: Nodes, count: Pointer<usize>| {
        write_nodes(nodes, count, graph.resolve()?.nodes())
    }),
    api!(hipGraphGetRootNodes, "4.4", Full, |graph: GraphHandle, nodes: Nodes, count: Pointer<usize>| {
        write_nodes(nodes, count, graph.resolve()?.roots())
    }),
    api!(
        hipGraphNodeGetDependencies,
        "4.5",
        Full,
        |node: NodeHandle, nodes: Nodes, count: Pointer<usize>| {
            write_nodes(nodes, count, node.id().dependencies()?)
        }
    ),
    api!(
        hipGraphNodeGetDependentNodes,
        "4.5",
        Full,
        |node: NodeHandle, nodes: Nodes, count: Pointer<usize>| {
            write_nodes(nodes, count, node.id().dependents()?)
        }
    ),
    api!(hipGraphGetEdges, "4.5", Full, |graph: GraphHandle,
                                         from: Nodes,
                                         to: Nodes,
                                         count: Pointer<usize>| {
        ensure!(from.is_null() == to.is_null(), InvalidValue, "pass both lists, or neither");
        let (sources, targets) = graph.resolve()?.edges().into_iter().unzip();
        let mut capacity = count.read()?;
        write_nodes(from, Pointer::new(&raw mut capacity as Address), sources)?;
        write_nodes(to, count, targets)
    }),
    api!(
        hipGraphDebugDotPrint,
        "5.3",
        Note("the flags are ignored; every node shows its main parameters"),
        |graph: GraphHandle, path: Text, _flags: u32| {
            let text = graph.resolve()?.to_dot(&transfer_nodes::direction);
            let path = path.bytes()?;
            let path = OsStr::from_bytes(&path);
            std::fs::write(path, text).map_err(|cause| error!(OperatingSystem, "{}: {cause}", path.display()))
        }
    ),
];

fn destroy(handle: GraphHandle) -> Result<()> {
    let code = if handle.0 == 0 { ErrorCode::InvalidValue } else { ErrorCode::IllegalState };
    let graph = handle.resolve().map_err(|error| error.with_code(code))?;
    let owned = OWNED.lock().remove(&graph.handle());
    ensure!(owned.is_some(), InvalidValue, "the graph belongs to a node, or to a capture that has not ended");
    Ok(())
}

fn read_nodes(list: Nodes, count: usize) -> Result<Vec<NodeId>> {
    Ok(list.read_list(count)?.into_iter().map(NodeHandle::id).collect())
}

fn read_edges(from: Nodes, to: Nodes, count: usize) -> Result<Vec<(NodeId, NodeId)>> {
    Ok(read_nodes(from, count)?.into_iter().zip(read_nodes(to, count)?).collect())
}

/// With a null list it writes the count. Otherwise it fills `count` elements, the spare ones with null.
fn write_nodes(list: Nodes, count: Pointer<usize>, nodes: Vec<NodeId>) -> Result<()> {
    if list.is_null() {
        return count.write(nodes.len());
    }
    let capacity = count.read()?;
    let given: Vec<NodeHandle> = nodes.into_iter().take(capacity).map(|node| NodeHandle(node.0)).collect();
    list.check_list_writable(capacity)?;
    count.write(given.len())?;
    list.write_list(&given)?;
    (given.len()..capacity).try_for_each(|index| list.at(index).write(NodeHandle::zeroed()))
}
