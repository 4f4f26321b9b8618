//! Flattens a graph and its children into one list of steps, in topological order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::{SmallVec, smallvec};

use super::user_object::UserReferences;
use super::{Content, Graph, Kind, Node, NodeId, Operation, Slot};
use crate::{Result, error};

pub(super) struct Step {
    /// `None` for the step that ends a child graph.
    pub node: Option<NodeId>,
    pub kind: Kind,
    pub content: Content,
    pub dependencies: SmallVec<[usize; 2]>,
    /// How many of the next steps belong to this one, if it starts a child graph.
    pub inner_steps: usize,
    pub is_enabled: bool,
}

#[derive(Default)]
pub(super) struct Steps {
    pub list: Vec<Step>,
    pub user_references: Vec<UserReferences>,
}

/// A graph whose nodes are being added to the list.
struct Level {
    remaining: std::vec::IntoIter<(Slot, Node)>,
    /// By slot, the step after which the node is done.
    ends: Vec<usize>,
    leaves: SmallVec<[usize; 2]>,
    parent: Option<ParentNode>,
}

/// The node that holds a child graph.
#[derive(Clone, Copy)]
struct ParentNode {
    /// The step that starts the child.
    start: usize,
    slot: Slot,
    is_leaf: bool,
}

impl Level {
    fn finish(&mut self, slot: Slot, is_leaf: bool, step: usize) {
        self.ends[slot as usize] = step;
        if is_leaf {
            self.leaves.push(step);
        }
    }
}

impl Steps {
    pub fn of(graph: &Graph) -> Result<Self> {
        let mut steps = Self::default();
        let mut outer: Vec<Level> = Vec::new();
        let mut level = steps.enter(graph, None)?;
        loop {
            let index = steps.list.len();
            let Some((slot, node)) = level.remaining.next() else {
                let (Some(ParentNode { start, slot, is_leaf }), Some(parent)) = (level.parent, outer.pop())
                else {
                    return Ok(steps);
                };
                let dependencies = if level.leaves.is_empty() { smallvec![start] } else { level.leaves };
                steps.list[start].inner_steps = index - start;
                steps.push(None, Kind::Empty, Operation::Empty.into(), dependencies);
                level = parent;
                level.finish(slot, is_leaf, index);
                continue;
            };
            let dependencies = match level.parent {
                Some(ParentNode { start, .. }) if node.dependencies.is_empty() => smallvec![start],
                _ => node.dependencies.iter().map(|&earlier| level.ends[earlier as usize]).collect(),
            };
            let kind = node.content.kind();
            let is_leaf = node.dependents.is_empty();
            if let Operation::Child(child) = &node.content.operation {
                steps.push(Some(node.id), kind, Operation::Empty.into(), dependencies);
                let inner = steps.enter(child, Some(ParentNode { start: index, slot, is_leaf }))?;
                outer.push(std::mem::replace(&mut level, inner));
            } else {
                steps.push(Some(node.id), kind, node.content, dependencies);
                level.finish(slot, is_leaf, index);
            }
        }
    }

    fn push(
        &mut self,
        node: Option<NodeId>,
        kind: Kind,
        content: Content,
        dependencies: SmallVec<[usize; 2]>,
    ) {
        self.list.push(Step { node, kind, content, dependencies, inner_steps: 0, is_enabled: true });
    }

    /// Sorts one graph's nodes topologically. Of those that are ready, the oldest goes first.
    fn enter(&mut self, graph: &Graph, parent: Option<ParentNode>) -> Result<Level> {
        let body = graph.0.body.lock();
        self.user_references.extend(body.user_references.iter().cloned());
        let mut unmet: Vec<usize> =
            body.nodes.iter().map(|node| node.as_ref().map_or(0, |node| node.dependencies.len())).collect();
        let mut roots = body.in_order().filter(|(_, node)| node.dependencies.is_empty()).peekable();
        let mut released: BinaryHeap<Reverse<(NodeId, Slot)>> = BinaryHeap::new();
        let mut sorted = Vec::with_capacity(body.nodes.len());
        while let Some(slot) = {
            let oldest = released.peek().map(|&Reverse((id, _))| id);
            let root = roots.next_if(|(_, root)| oldest.is_none_or(|oldest| root.id < oldest));
            root.map(|(slot, _)| slot).or_else(|| released.pop().map(|Reverse((_, slot))| slot))
        } {
            for &later in &body.at(slot).dependents {
                unmet[later as usize] -= 1;
                if unmet[later as usize] == 0 {
                    released.push(Reverse((body.at(later).id, later)));
                }
            }
            sorted.push((slot, body.at(slot).clone()));
        }
        if let Some(mut slot) = unmet.iter().position(|&count| count > 0) {
            // Walk back through the unsorted nodes. The first that is seen twice is on a cycle.
            let mut seen = vec![false; unmet.len()];
            while !std::mem::replace(&mut seen[slot], true) {
                let earlier = body.at(slot as Slot).dependencies.iter().map(|&earlier| earlier as usize);
                slot = earlier.into_iter().find(|&earlier| unmet[earlier] > 0).unwrap_or(slot);
            }
            let node = body.at(slot as Slot);
            let kind = node.content.kind().name();
            let handle = node.id.0;
            return Err(error!(InvalidValue, "the graph has a cycle through the {kind} node {handle:#x}"));
        }
        Ok(Level {
            remaining: sorted.into_iter(),
            ends: vec![0; unmet.len()],
            leaves: SmallVec::new(),
            parent,
        })
    }
}
