//! Graphs: their handles and structure here, and the other families of calls below.

#[macro_use]
mod place;

pub mod capture;
pub mod executable;
pub mod kernel_nodes;
pub mod memory_nodes;
pub mod other_nodes;
pub mod transfer_nodes;
pub mod user_object;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use coxa_runtime::graph::{Content, Graph, Kind, NodeId};
use coxa_runtime::{ErrorCode, Lock, Result, ensure, error};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::caller::{Address, Plain, Pointer, Text};
use crate::{Entry, Major, call};

handle_type!(GraphHandle);
handle_type!(NodeHandle);

/// The graphs that the program must destroy. The others belong to a node or to a capture.
static OWNED: Lock<FxHashMap<u64, Graph>> = Lock::new(FxHashMap::with_hasher(FxBuildHasher));

impl GraphHandle {
    fn give(graph: Graph) -> Self {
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
    api!(hipGraphCreate, "4.3", |graph: Pointer<GraphHandle>, flags: u32| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        graph.write_with(|| Ok(GraphHandle::give(Graph::default())))
    }),
    api!(hipGraphDestroy, "4.3", |graph: GraphHandle| destroy(graph)),
    api!(hipGraphClone, "4.5", |clone: Pointer<GraphHandle>, original: GraphHandle| {
        clone.write_with(|| Ok(GraphHandle::give(original.resolve()?.duplicate()?)))
    }),
    api!(hipGraphNodeFindInClone, "4.5", |copy: Nodes, original: NodeHandle, clone: GraphHandle| {
        copy.write(NodeHandle(clone.resolve()?.copy_of(original.id())?.0))
    }),
    api!(hipGraphDestroyNode, "4.5", |node: NodeHandle| node.id().destroy()),
    api!(hipGraphNodeGetType, "4.5", |node: NodeHandle, kind: Pointer<u32>| {
        kind.write(type_number(node.id().content()?.kind()))
    }),
    api!(hipGraphAddDependencies, "4.4", |graph: GraphHandle, from: Nodes, to: Nodes, count: usize| {
        graph.resolve()?.connect(&read_edges(from, to, count)?)
    }),
    api!(hipGraphRemoveDependencies, "4.5", |graph: GraphHandle, from: Nodes, to: Nodes, count: usize| {
        graph.resolve()?.disconnect(&read_edges(from, to, count)?)
    }),
    api!(hipGraphGetNodes, "4.4", |graph: GraphHandle, nodes: Nodes, count: Pointer<usize>| {
        write_nodes(nodes, count, graph.resolve()?.nodes())
    }),
    api!(hipGraphGetRootNodes, "4.4", |graph: GraphHandle, nodes: Nodes, count: Pointer<usize>| {
        write_nodes(nodes, count, graph.resolve()?.roots())
    }),
    api!(hipGraphNodeGetDependencies, "4.5", |node: NodeHandle, nodes: Nodes, count: Pointer<usize>| {
        write_nodes(nodes, count, node.id().dependencies()?)
    }),
    api!(hipGraphNodeGetDependentNodes, "4.5", |node: NodeHandle, nodes: Nodes, count: Pointer<usize>| {
        write_nodes(nodes, count, node.id().dependents()?)
    }),
    api!(hipGraphGetEdges, "4.5", |graph: GraphHandle, from: Nodes, to: Nodes, count: Pointer<usize>| {
        ensure!(from.is_null() == to.is_null(), InvalidValue, "pass both lists, or neither");
        let (sources, targets) = graph.resolve()?.edges().into_iter().unzip();
        let mut room = count.read()?;
        write_nodes(from, Pointer::new(&raw mut room as Address), sources)?;
        write_nodes(to, count, targets)
    }),
    api!(hipGraphDebugDotPrint, "5.3", |graph: GraphHandle, path: Text, _flags: u32| {
        let (text, path) = (graph.resolve()?.to_dot(&transfer_nodes::direction), path.bytes()?);
        let path = OsStr::from_bytes(&path);
        std::fs::write(path, text).map_err(|cause| error!(OperatingSystem, "{}: {cause}", path.display()))
    })
    .note("the flags are ignored; every node shows its main parameters"),
];

fn destroy(handle: GraphHandle) -> Result<()> {
    let code = if handle.0 == 0 { ErrorCode::InvalidValue } else { ErrorCode::IllegalState };
    let graph = handle.resolve().map_err(|error| error.with_code(code))?;
    let owned = OWNED.lock().remove(&graph.handle());
    ensure!(owned.is_some(), InvalidValue, "the graph belongs to a node, or to a capture that has not ended");
    Ok(())
}

/// `hipGraphNodeType`.
const TYPES: [(Kind, u32); 11] = [
    (Kind::Launch, 0),
    (Kind::Copy, 1),
    (Kind::Fill, 2),
    (Kind::Host, 3),
    (Kind::Child, 4),
    (Kind::Empty, 5),
    (Kind::WaitEvent, 6),
    (Kind::RecordEvent, 7),
    (Kind::Allocate, 10),
    (Kind::Free, 11),
    (Kind::Words, 14),
];

fn type_number(kind: Kind) -> u32 {
    let number = TYPES.iter().find(|(listed, _)| *listed == kind).map_or(0, |&(_, number)| number);
    // HIP 5.2 counts its eight types from 1.
    number + u32::from(call::major() == Major::Hip5 && number < 8)
}

fn read_nodes(list: Nodes, count: usize) -> Result<Vec<NodeId>> {
    Ok(list.read_list(count)?.into_iter().map(NodeHandle::id).collect())
}

fn read_edges(from: Nodes, to: Nodes, count: usize) -> Result<Vec<(NodeId, NodeId)>> {
    Ok(read_nodes(from, count)?.into_iter().zip(read_nodes(to, count)?).collect())
}

/// With no list it gives the count. Otherwise it fills as many places as `count` says, the spare ones with null.
fn write_nodes(list: Nodes, count: Pointer<usize>, nodes: Vec<NodeId>) -> Result<()> {
    if list.is_null() {
        return count.write(nodes.len());
    }
    let room = count.read()?;
    let given: Vec<NodeHandle> = nodes.into_iter().take(room).map(|node| NodeHandle(node.0)).collect();
    list.check_list_writable(room)?;
    count.write(given.len())?;
    list.write_list(&given)?;
    (given.len()..room).try_for_each(|index| list.at(index).write(NodeHandle::zeroed()))
}
