//! The dominator tree of a function, and its blocks in reverse postorder.

use crate::{Block, Function};

const UNREACHED: u32 = u32::MAX;

pub struct DominatorTree {
    /// The reachable blocks in reverse postorder, so that each comes after those that dominate it.
    pub order: Vec<Block>,
    position: Vec<u32>,
    idom: Vec<Block>,
    /// For each block, the interval of the dominator tree's preorder that it and its descendants fill.
    span: Vec<(u32, u32)>,
}

impl DominatorTree {
    pub fn new(function: &Function) -> Self {
        let successors: Vec<&[Block]> =
            function.blocks.iter().map(|block| block.terminator.successors()).collect();
        Self::of_graph(Block::ENTRY, &successors)
    }

    /// The post-dominator tree. Its root is an extra block that follows every `Return`, so a block that cannot reach a
    /// `Return` is unreachable in it.
    pub fn post_dominators(function: &Function) -> Self {
        let returns = |&block: &Block| function[block].terminator == crate::Terminator::Return;
        let ends: Vec<Block> = function.block_ids().filter(returns).collect();
        let edges = function.blocks.iter().map(|block| block.predecessors.as_slice());
        Self::of_graph(
            Block(function.blocks.len() as u32),
            &edges.chain([ends.as_slice()]).collect::<Vec<_>>(),
        )
    }

    /// For any graph, given as each block's successors.
    pub fn of_graph(root: Block, successors: &[&[Block]]) -> Self {
        let count = successors.len();
        let order = reverse_postorder(root, successors);
        let mut position = vec![UNREACHED; count];
        let mut predecessors = vec![Vec::new(); count];
        for (index, &block) in order.iter().enumerate() {
            position[block.index()] = index as u32;
            successors[block.index()]
                .iter()
                .for_each(|successor| predecessors[successor.index()].push(block));
        }
        let mut dominators =
            Self { order, position, idom: vec![Block(UNREACHED); count], span: vec![(0, 0); count] };
        dominators.idom[root.index()] = root;
        dominators.find_dominators(&predecessors);
        dominators.number_tree();
        dominators
    }

    /// Cooper, Harvey and Kennedy's iterative algorithm.
    fn find_dominators(&mut self, predecessors: &[Vec<Block>]) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for index in 1..self.order.len() {
                let block = self.order[index];
                // Taking the latest first walks each path up the tree once, however many edges there are.
                let known = predecessors[block.index()]
                    .iter()
                    .rev()
                    .copied()
                    .filter(|from| self.idom[from.index()].0 != UNREACHED);
                let idom =
                    known.reduce(|a, b| self.common_dominator(a, b)).expect("a predecessor came first");
                changed |= std::mem::replace(&mut self.idom[block.index()], idom) != idom;
            }
        }
    }

    fn number_tree(&mut self) {
        let mut size = vec![1; self.idom.len()];
        for &block in self.order[1..].iter().rev() {
            size[self.idom[block.index()].index()] += size[block.index()];
        }
        let mut next_child = vec![1; self.idom.len()];
        self.span[self.order[0].index()] = (0, size[self.order[0].index()]);
        for &block in &self.order[1..] {
            let idom = self.idom[block.index()].index();
            let start = next_child[idom];
            next_child[idom] += size[block.index()];
            next_child[block.index()] = start + 1;
            self.span[block.index()] = (start, start + size[block.index()]);
        }
    }

    /// For each block, its dominance frontier: the joins at which it stops dominating.
    pub fn frontiers(&self, function: &Function) -> Vec<Vec<Block>> {
        let mut frontiers = vec![Vec::new(); function.blocks.len()];
        for &join in &self.order {
            for &from in function[join].predecessors.iter().filter(|&&from| self.is_reachable(from)) {
                let dominators = std::iter::successors(Some(from), |&block| self.idom(block));
                for block in dominators.take_while(|&block| Some(block) != self.idom(join)) {
                    if frontiers[block.index()].last() == Some(&join) {
                        break;
                    }
                    frontiers[block.index()].push(join);
                }
            }
        }
        frontiers
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.position[block.index()] != UNREACHED
    }

    pub fn position(&self, block: Block) -> u32 {
        self.position[block.index()]
    }

    /// Whether an edge goes backwards in reverse postorder, as at least one edge of every cycle does. In an irreducible
    /// loop, `to` need not dominate `from`.
    pub fn is_back_edge(&self, from: Block, to: Block) -> bool {
        self.position(to) <= self.position(from)
    }

    /// The immediate dominator. The root and unreachable blocks have none.
    pub fn idom(&self, block: Block) -> Option<Block> {
        Some(self.idom[block.index()]).filter(|&idom| idom != block && idom.0 != UNREACHED)
    }

    /// A block dominates itself.
    pub fn dominates(&self, upper: Block, lower: Block) -> bool {
        let (start, end) = self.span[upper.index()];
        (start..end).contains(&self.span[lower.index()].0)
    }

    pub fn common_dominator(&self, mut a: Block, mut b: Block) -> Block {
        while a != b {
            if self.position(a) > self.position(b) {
                a = self.idom[a.index()];
            } else {
                b = self.idom[b.index()];
            }
        }
        a
    }
}

fn reverse_postorder(root: Block, successors: &[&[Block]]) -> Vec<Block> {
    let mut seen = vec![false; successors.len()];
    let mut order = Vec::new();
    let mut stack = vec![(root, 0)];
    seen[root.index()] = true;
    while let Some((block, next)) = stack.last_mut() {
        match successors[block.index()].get(*next) {
            Some(&successor) => {
                *next += 1;
                if !std::mem::replace(&mut seen[successor.index()], true) {
                    stack.push((successor, 0));
                }
            }
            None => order.extend(stack.pop().map(|(block, _)| block)),
        }
    }
    order.reverse();
    order
}
