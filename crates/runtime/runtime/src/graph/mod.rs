//! Graphs of operations. Nothing here recurses, so only memory bounds a graph's size and depth.

mod dot;
mod executable;
mod memory;
mod operation;
mod schedule;
mod steps;
mod user_object;

use std::mem;
use std::sync::{Arc, Weak};

use coxa_host::sync::{RankedLock, rank};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use executable::{Executable, Mismatch, UpdateFailure};
pub use memory::{GraphMemory, GraphMemoryUse};
pub use operation::{Content, Description, Kind, Operation, sides_on_device};
pub use user_object::UserObject;
use user_object::UserReferences;

use crate::{ErrorCode, Handles, Result, ensure, error};

static GRAPHS: Handles<Weak<GraphInner>> =
    Handles::new("graph", ErrorCode::InvalidValue, ErrorCode::InvalidValue);
static NODES: Handles<(Weak<GraphInner>, Slot)> =
    Handles::new("graph node", ErrorCode::InvalidValue, ErrorCode::InvalidValue);

/// An index into a graph's nodes.
type Slot = u32;
type Slots = SmallVec<[Slot; 4]>;

/// A reference to a graph. [`duplicate`](Self::duplicate) makes another graph.
#[derive(Clone)]
pub struct Graph(Arc<GraphInner>);

struct GraphInner {
    handle: u64,
    body: RankedLock<rank::Graph, Body>,
}

#[derive(Default)]
struct Body {
    nodes: Vec<Option<Node>>,
    vacant: Vec<Slot>,
    /// If the graph is a duplicate, its nodes by their `original`.
    duplicates: Option<FxHashMap<u64, NodeId>>,
    user_references: Vec<UserReferences>,
    /// Alive as long as the latest executable graph that was made from this one.
    instance: Weak<()>,
}

#[derive(Clone)]
struct Node {
    id: NodeId,
    /// The ID of the first node in the chain of copies that led to this one, which may be its own.
    original: u64,
    content: Content,
    dependencies: Slots,
    dependents: Slots,
}

/// A node's handle. Later nodes have larger numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct NodeId(pub u64);

impl Default for Graph {
    fn default() -> Self {
        Self(Arc::new_cyclic(|weak| GraphInner {
            handle: GRAPHS.insert(weak.clone()),
            body: RankedLock::default(),
        }))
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
        let id = self.new_node_id(slot);
        body.nodes[slot as usize] =
            Some(Node { id, original: id.0, content, dependencies, dependents: Slots::new() });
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
        let from = |(_, node): (Slot, &Node)| {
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
        let mut pending: Vec<Slot> = nodes.filter_map(|node| self.slot(&body, node).ok()).collect();
        let mut seen = FxHashSet::default();
        while let Some(slot) = pending.pop() {
            if seen.insert(body.at(slot).id) {
                pending.extend(&body.at(slot).dependencies);
            }
        }
        seen
    }

    /// Copies the graph and its children.
    pub fn duplicate(&self) -> Result<Self> {
        let copy = Self::default();
        let mut pending = vec![(self.clone(), copy.clone())];
        while let Some((source, target)) = pending.pop() {
            let mut body = source.0.body.lock().duplicate()?;
            let mut duplicates = FxHashMap::default();
            let slots: Vec<Slot> = body.in_order().map(|(slot, _)| slot).collect();
            for slot in slots {
                let node = body.at_mut(slot);
                node.id = target.new_node_id(slot);
                duplicates.insert(node.original, node.id);
                if let Operation::Child(child) = &mut node.content.operation {
                    let original = mem::take(child);
                    pending.push((original, child.clone()));
                }
            }
            body.duplicates = Some(duplicates);
            *target.0.body.lock() = body;
        }
        Ok(copy)
    }

    /// This graph's copy of a node of the graph that it was duplicated from.
    pub fn copy_of(&self, original: NodeId) -> Result<NodeId> {
        let first_id = original.with(|body, slot| Ok(body.at(slot).original))?;
        let body = self.0.body.lock();
        let duplicates =
            body.duplicates.as_ref().ok_or_else(|| error!(InvalidValue, "the graph is no clone"))?;
        let copy = duplicates.get(&first_id).filter(|&&copy| self.slot(&body, copy).is_ok());
        copy.copied().ok_or_else(|| error!(InvalidValue, "the clone has no copy of the node"))
    }

    fn new_node_id(&self, slot: Slot) -> NodeId {
        NodeId(NODES.insert((Arc::downgrade(&self.0), slot)))
    }

    /// `_locked` proves that the caller holds the lock, so the node cannot be destroyed before the slot is used.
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

    /// Fails unless the edges are distinct, and all `exist` or all do not.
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

fn upgrade(graph: &Weak<GraphInner>) -> Result<Graph> {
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
    pub fn replace(self, mut content: Content) -> Result<()> {
        // Whichever content is left over is dropped here, after the graph is unlocked.
        self.with(|body, slot| {
            let old = &mut body.at_mut(slot).content;
            old.kind().expect(content.kind())?;
            mem::swap(old, &mut content);
            Ok(())
        })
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
            let Node { content, dependencies, dependents, .. } = body.at(slot).clone();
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

    /// What `work` returns is dropped after the graph is unlocked, since dropping it can run a user object's destructor.
    fn with<T>(self, work: impl FnOnce(&mut Body, Slot) -> Result<T>) -> Result<T> {
        let graph = self.graph()?;
        let mut body = graph.0.body.lock();
        let slot = graph.slot(&body, self)?;
        work(&mut body, slot)
    }
}

impl Body {
    /// The copy still has this graph's node IDs and child graphs.
    fn duplicate(&self) -> Result<Self> {
        ensure!(
            !self.nodes.iter().flatten().any(|node| node.content.kind().is_memory()),
            NotSupported,
            "a graph with allocation or free nodes cannot be cloned, or made a child"
        );
        Ok(Self {
            nodes: self.nodes.clone(),
            vacant: self.vacant.clone(),
            user_references: self.user_references.clone(),
            ..Self::default()
        })
    }

    fn at(&self, slot: Slot) -> &Node {
        self.nodes[slot as usize].as_ref().expect("edges and handles name live nodes")
    }

    fn at_mut(&mut self, slot: Slot) -> &mut Node {
        self.nodes[slot as usize].as_mut().expect("edges and handles name live nodes")
    }

    fn ids(&self, slots: &[Slot]) -> Vec<NodeId> {
        slots.iter().map(|&slot| self.at(slot).id).collect()
    }

    fn in_order(&self) -> impl Iterator<Item = (Slot, &Node)> {
        let live = (0..).zip(&self.nodes).filter_map(|(slot, node)| Some((slot, node.as_ref()?)));
        let mut nodes: Vec<(Slot, &Node)> = live.collect();
        nodes.sort_by_key(|(_, node)| node.id);
        nodes.into_iter()
    }

    fn has_edge(&self, from: Slot, to: Slot) -> bool {
        let (outgoing, incoming) = (&self.at(from).dependents, &self.at(to).dependencies);
        if outgoing.len() < incoming.len() { outgoing.contains(&to) } else { incoming.contains(&from) }
    }
}

impl Drop for GraphInner {
    fn drop(&mut self) {
        // Only this drop removes these handles, so they are all there.
        let _ = GRAPHS.remove(self.handle);
        let mut pending = vec![mem::take(&mut self.body.get_mut().nodes)];
        while let Some(nodes) = pending.pop() {
            for node in nodes.into_iter().flatten() {
                let _ = NODES.remove(node.id.0);
                if let Operation::Child(child) = node.content.operation
                    && let Some(mut child) = Arc::into_inner(child.0)
                {
                    pending.push(mem::take(&mut child.body.get_mut().nodes));
                }
            }
        }
    }
}
