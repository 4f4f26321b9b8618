//! Graphs of operations. No work here recurses, so their size and depth are bounded only by memory.

mod dot;
mod executable;
mod memory;
mod operation;
mod schedule;
mod steps;
mod user_object;

use std::mem;
use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use executable::{Executable, Mismatch, UpdateFailure};
pub use memory::{GraphMemory, GraphMemoryUse};
pub use operation::{Content, Description, Kind, Operation, sides_on_device};
use user_object::Hold;
pub use user_object::UserObject;

use crate::{ErrorCode, Handles, Lock, Result, ensure, error};

static GRAPHS: Handles<Weak<Shared>> =
    Handles::new("graph", ErrorCode::InvalidValue, ErrorCode::InvalidValue);
static NODES: Handles<(Weak<Shared>, Slot)> =
    Handles::new("graph node", ErrorCode::InvalidValue, ErrorCode::InvalidValue);

type Slot = u32;
type Slots = SmallVec<[Slot; 4]>;

/// A reference to a graph. [`duplicate`](Self::duplicate) makes another graph.
#[derive(Clone)]
pub struct Graph(Arc<Shared>);

struct Shared {
    handle: u64,
    body: Lock<Body>,
}

#[derive(Default)]
struct Body {
    nodes: Vec<Option<Record>>,
    vacant: Vec<Slot>,
    /// In a duplicate, its nodes by their lineage.
    duplicates: Option<FxHashMap<u64, NodeId>>,
    holds: Vec<Hold>,
    /// Lives as long as the graph's latest executable form.
    instance: Weak<()>,
}

#[derive(Clone)]
struct Record {
    id: NodeId,
    /// The node of which this is a copy, or a copy of a copy; otherwise itself.
    lineage: u64,
    content: Content,
    dependencies: Slots,
    dependents: Slots,
}

/// Names a node for as long as it exists. Later nodes have larger numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct NodeId(pub u64);

impl Default for Graph {
    fn default() -> Self {
        Self(Arc::new_cyclic(|weak| Shared { handle: GRAPHS.insert(weak.clone()), body: Lock::default() }))
    }
}

impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Graph {
    /// The number that stands for it in the C API. It does not keep the graph alive.
    pub fn handle(&self) -> u64 {
        self.0.handle
    }

    pub fn from_handle(handle: u64) -> Result<Self> {
        upgrade(&GRAPHS.get(handle)?)
    }

    pub fn add(&self, dependencies: &[NodeId], content: Content) -> Result<NodeId> {
        let mut body = self.0.body.lock();
        let dependencies: Slots =
            dependencies.iter().map(|&node| self.slot(&body, node)).collect::<Result<_>>()?;
        let is_distinct =
            dependencies.len() < 2 || FxHashSet::from_iter(&dependencies).len() == dependencies.len();
        ensure!(is_distinct, InvalidValue, "a node is listed twice among the dependencies");
        let slot = body.vacant.pop().unwrap_or_else(|| {
            body.nodes.push(None);
            body.nodes.len() as Slot - 1
        });
        dependencies.iter().for_each(|&earlier| body.at_mut(earlier).dependents.push(slot));
        let id = self.name(slot);
        body.nodes[slot as usize] =
            Some(Record { id, lineage: id.0, content, dependencies, dependents: Slots::new() });
        Ok(id)
    }

    /// Makes the second node of each pair depend on the first. It adds all of the edges, or none.
    pub fn connect(&self, edges: &[(NodeId, NodeId)]) -> Result<()> {
        let mut body = self.0.body.lock();
        for (from, to) in self.edge_slots(&body, edges, false)? {
            body.at_mut(from).dependents.push(to);
            body.at_mut(to).dependencies.push(from);
        }
        Ok(())
    }

    pub fn disconnect(&self, edges: &[(NodeId, NodeId)]) -> Result<()> {
        let mut body = self.0.body.lock();
        for (from, to) in self.edge_slots(&body, edges, true)? {
            body.at_mut(from).dependents.retain(|slot| *slot != to);
            body.at_mut(to).dependencies.retain(|slot| *slot != from);
        }
        Ok(())
    }

    /// In the order in which they were added.
    pub fn nodes(&self) -> Vec<NodeId> {
        self.0.body.lock().in_order().map(|(_, node)| node.id).collect()
    }

    pub fn roots(&self) -> Vec<NodeId> {
        let body = self.0.body.lock();
        body.in_order().filter(|(_, node)| node.dependencies.is_empty()).map(|(_, node)| node.id).collect()
    }

    pub fn edges(&self) -> Vec<(NodeId, NodeId)> {
        let body = &*self.0.body.lock();
        let from = |(_, node): (Slot, &Record)| {
            Vec::from_iter(node.dependents.iter().map(|&to| (node.id, body.at(to).id)))
        };
        body.in_order().flat_map(from).collect()
    }

    pub fn check_contains(&self, node: NodeId) -> Result<()> {
        self.slot(&self.0.body.lock(), node).map(drop)
    }

    /// The nodes given, and all that they depend on.
    pub(crate) fn ancestry(&self, nodes: impl Iterator<Item = NodeId>) -> FxHashSet<NodeId> {
        let body = self.0.body.lock();
        let mut open: Vec<Slot> = nodes.filter_map(|node| self.slot(&body, node).ok()).collect();
        let mut seen = FxHashSet::default();
        while let Some(slot) = open.pop() {
            if seen.insert(body.at(slot).id) {
                open.extend(&body.at(slot).dependencies);
            }
        }
        seen
    }

    /// Copies the graph and its children.
    pub fn duplicate(&self) -> Result<Self> {
        let copy = Self::default();
        let mut open = vec![(self.clone(), copy.clone())];
        while let Some((source, target)) = open.pop() {
            let source = source.0.body.lock();
            ensure!(
                !source.nodes.iter().flatten().any(|node| node.content.kind().is_memory()),
                NotSupported,
                "a graph with allocation or free nodes cannot be cloned, or made a child"
            );
            let mut body = target.0.body.lock();
            (body.nodes, body.vacant) = (source.nodes.clone(), source.vacant.clone());
            body.holds = source.holds.clone();
            let mut duplicates = FxHashMap::default();
            for (slot, _) in source.in_order() {
                let node = body.at_mut(slot);
                node.id = target.name(slot);
                duplicates.insert(node.lineage, node.id);
                if let Operation::Child(child) = &mut node.content.operation {
                    let original = mem::take(child);
                    open.push((original, child.clone()));
                }
            }
            body.duplicates = Some(duplicates);
        }
        Ok(copy)
    }

    /// This graph's copy of a node of the graph that it was duplicated from.
    pub fn copy_of(&self, original: NodeId) -> Result<NodeId> {
        let lineage = original.with(|body, slot| Ok(body.at(slot).lineage))?;
        let body = self.0.body.lock();
        let duplicates =
            body.duplicates.as_ref().ok_or_else(|| error!(InvalidValue, "the graph is no clone"))?;
        let copy = duplicates.get(&lineage).filter(|&&copy| self.slot(&body, copy).is_ok());
        copy.copied().ok_or_else(|| error!(InvalidValue, "the clone has no copy of the node"))
    }

    fn name(&self, slot: Slot) -> NodeId {
        NodeId(NODES.insert((Arc::downgrade(&self.0), slot)))
    }

    /// `_locked` shows that the node cannot go before the slot is used.
    fn slot(&self, _locked: &Body, node: NodeId) -> Result<Slot> {
        let (graph, slot) = NODES.get(node.0)?;
        ensure!(
            graph.as_ptr() == Arc::as_ptr(&self.0),
            InvalidValue,
            "the node {:#x} is in another graph",
            node.0
        );
        Ok(slot)
    }

    fn edge_slots(&self, body: &Body, edges: &[(NodeId, NodeId)], exist: bool) -> Result<Vec<(Slot, Slot)>> {
        let mut seen = FxHashSet::default();
        let check = |&(first, second): &(NodeId, NodeId)| {
            let (from, to) = (self.slot(body, first)?, self.slot(body, second)?);
            ensure!(from != to, InvalidValue, "the node {:#x} cannot depend on itself", first.0);
            let state = if exist { "does not exist" } else { "exists already" };
            let is_fit = body.has_edge(from, to) == exist && seen.insert((from, to));
            ensure!(is_fit, InvalidValue, "the edge from {:#x} to {:#x} {state}", first.0, second.0);
            Ok((from, to))
        };
        edges.iter().map(check).collect()
    }
}

fn upgrade(graph: &Weak<Shared>) -> Result<Graph> {
    graph.upgrade().map(Graph).ok_or_else(|| error!(InvalidValue, "another thread is destroying the graph"))
}

impl NodeId {
    pub fn graph(self) -> Result<Graph> {
        upgrade(&NODES.get(self.0)?.0)
    }

    pub fn content(self) -> Result<Content> {
        self.with(|body, slot| Ok(body.at(slot).content.clone()))
    }

    /// Gives the node new content of the same kind.
    pub fn replace(self, content: Content) -> Result<()> {
        self.with(|body, slot| {
            let old = &mut body.at_mut(slot).content;
            old.kind().expect(content.kind())?;
            Ok(mem::replace(old, content))
        })
        .map(drop)
    }

    pub fn dependencies(self) -> Result<Vec<Self>> {
        self.with(|body, slot| Ok(body.ids(&body.at(slot).dependencies)))
    }

    pub fn dependents(self) -> Result<Vec<Self>> {
        self.with(|body, slot| Ok(body.ids(&body.at(slot).dependents)))
    }

    /// Removes the node with its edges.
    pub fn destroy(self) -> Result<()> {
        self.with(|body, slot| {
            let Record { content, dependencies, dependents, .. } = body.at(slot).clone();
            ensure!(
                !content.kind().is_memory(),
                NotSupported,
                "allocation and free nodes last as long as their graph"
            );
            NODES.remove(self.0)?;
            dependencies.into_iter().for_each(|from| body.at_mut(from).dependents.retain(|to| *to != slot));
            dependents.into_iter().for_each(|to| body.at_mut(to).dependencies.retain(|from| *from != slot));
            body.vacant.push(slot);
            Ok(body.nodes[slot as usize].take())
        })
        .map(drop)
    }

    /// What `work` returns is dropped after the graph is unlocked, since that can run a user's destructor.
    fn with<T>(self, work: impl FnOnce(&mut Body, Slot) -> Result<T>) -> Result<T> {
        let graph = self.graph()?;
        let mut body = graph.0.body.lock();
        let slot = graph.slot(&body, self)?;
        work(&mut body, slot)
    }
}

impl Body {
    fn at(&self, slot: Slot) -> &Record {
        self.nodes[slot as usize].as_ref().expect("edges and handles name live nodes")
    }

    fn at_mut(&mut self, slot: Slot) -> &mut Record {
        self.nodes[slot as usize].as_mut().expect("edges and handles name live nodes")
    }

    fn ids(&self, slots: &[Slot]) -> Vec<NodeId> {
        slots.iter().map(|&slot| self.at(slot).id).collect()
    }

    fn in_order(&self) -> impl Iterator<Item = (Slot, &Record)> {
        let live = (0..).zip(&self.nodes).filter_map(|(slot, node)| Some((slot, node.as_ref()?)));
        let mut nodes: Vec<(Slot, &Record)> = live.collect();
        nodes.sort_by_key(|(_, node)| node.id);
        nodes.into_iter()
    }

    fn has_edge(&self, from: Slot, to: Slot) -> bool {
        let (outgoing, incoming) = (&self.at(from).dependents, &self.at(to).dependencies);
        if outgoing.len() < incoming.len() { outgoing.contains(&to) } else { incoming.contains(&from) }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Only this drop removes these handles, so they are all there.
        let _ = GRAPHS.remove(self.handle);
        let mut open = vec![mem::take(&mut self.body.lock().nodes)];
        while let Some(nodes) = open.pop() {
            for node in nodes.into_iter().flatten() {
                let _ = NODES.remove(node.id.0);
                if let Operation::Child(child) = node.content.operation
                    && let Some(child) = Arc::into_inner(child.0)
                {
                    open.push(mem::take(&mut child.body.lock().nodes));
                }
            }
        }
    }
}
