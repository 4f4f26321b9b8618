//! Cuts a large kernel into *parts*, each of which becomes a function of its own. LLVM's time grows much faster than a
//! function's size, so this keeps it linear in the kernel's.
//!
//! An edge between parts is a suspension from which the strip resumes at once. Values then cross it through the frame,
//! as they cross a barrier. A loop stays in one part unless it is so large that the cuts cost little beside its body.

use coxa_ir::analysis::{DominatorTree, Loops, Uniformity};
use coxa_ir::{Block, Function, Op, Type, Value};
use rustc_hash::FxHashSet;

use super::frames;

/// Weights follow LLVM's time, in simple instructions.
const ACCESS_WEIGHT: u32 = 12;
const PART_WEIGHT: u32 = 1500;
/// No function or loop up to this weight is cut.
const MAX_UNCUT_WEIGHT: u32 = 2 * PART_WEIGHT;
const MAX_UNCUT_LOOP_WEIGHT: u32 = 4 * PART_WEIGHT;

pub struct Parts {
    /// The part of each block. The entry is in the first.
    of_block: Vec<usize>,
    pub count: usize,
    /// The blocks whose suspension only leads to another part.
    cuts: FxHashSet<Block>,
}

impl Parts {
    /// Takes a function that has been through [`frames::prepare`].
    pub fn cut(function: &mut Function) -> Self {
        let uniformity = Uniformity::new(function);
        let weight_of = |function: &Function, value: Value| match function[value].op {
            op if op.space().is_some() && !uniformity.is_uniform(function[value].args[1]) => ACCESS_WEIGHT,
            Op::WriteRegister(_) | Op::ReadRegister(_) => 2,
            _ => 1,
        };
        let total: u32 = function.values().map(|value| weight_of(function, value)).sum();
        if total <= MAX_UNCUT_WEIGHT {
            return Self { of_block: vec![0; function.blocks.len()], count: 1, cuts: FxHashSet::default() };
        }
        let is_fragment = function.signature.is_fragment;
        if !is_fragment {
            split_long_blocks(function, weight_of);
        }
        let weigh =
            |block: Block| 1 + function[block].values().map(|value| weight_of(function, value)).sum::<u32>();
        let weights: Vec<u32> = function.block_ids().map(weigh).collect();
        let dominators = DominatorTree::new(function);
        let mut order = dominators.order.clone();
        let leaders = if is_fragment {
            // Nearly every block follows the entry directly, so only their addresses say which belong together.
            order[1..].sort_by_key(|&block| function[block].origin);
            self_contained_groups(function, &dominators)
        } else {
            small_loops(function, &dominators, &weights)
        };
        let mut parts = Self::assign(&order, &leaders, &weights);
        parts.cut_edges(function, &dominators.order);
        parts
    }

    /// Each block goes with its leader.
    fn assign(order: &[Block], leaders: &[Block], weights: &[u32]) -> Self {
        let mut group_weights = vec![0; leaders.len()];
        order
            .iter()
            .for_each(|block| group_weights[leaders[block.index()].index()] += weights[block.index()]);
        let mut of_leader = vec![0; leaders.len()];
        let (mut part, mut filled) = (0, 0);
        for leader in order.iter().filter(|&&block| leaders[block.index()] == block) {
            let weight = group_weights[leader.index()];
            if filled > 0 && filled + weight > PART_WEIGHT {
                (part, filled) = (part + 1, 0);
            }
            filled += weight;
            of_leader[leader.index()] = part;
        }
        let of_block = leaders.iter().map(|leader| of_leader[leader.index()]).collect();
        Self { of_block, count: part + 1, cuts: FxHashSet::default() }
    }

    fn cut_edges(&mut self, function: &mut Function, blocks: &[Block]) {
        for &from in
            blocks.iter().filter(|&&block| frames::suspension(function, block).is_none()).collect::<Vec<_>>()
        {
            for to in function[from].terminator.successors().to_vec() {
                if self.of(from) != self.of(to) {
                    let leaving = function.split_edge(from, to);
                    let suspension =
                        function.create(leaving, function[to].origin, Op::Yield, Type::Void, &[]);
                    function[leaving].body.push(suspension);
                    // A strip resumes at a block that has no phis.
                    function.split_edge(leaving, to);
                    self.of_block.extend([self.of(from), self.of(to)]);
                    self.cuts.insert(leaving);
                }
            }
        }
    }

    pub fn of(&self, block: Block) -> usize {
        self.of_block[block.index()]
    }

    pub fn is_cut(&self, block: Block) -> bool {
        self.cuts.contains(&block)
    }
}

fn split_long_blocks(function: &mut Function, weight_of: impl Fn(&Function, Value) -> u32) {
    for mut block in function.block_ids() {
        let mut filled = 0;
        for value in std::mem::take(&mut function[block].body) {
            // The parts of a load are made with it.
            if filled > PART_WEIGHT / 2 && !matches!(function[value].op, Op::Part(_)) {
                (block, filled) = (frames::continue_in_new_block(function, block, function[value].origin), 0);
            }
            filled += weight_of(function, value);
            function[value].block = block;
            function[block].body.push(value);
        }
    }
}

/// For each block, the header of the outermost loop around it that is not to be cut, or else the block itself.
fn small_loops(function: &Function, dominators: &DominatorTree, weights: &[u32]) -> Vec<Block> {
    let mut leaders: Vec<Block> = function.block_ids().collect();
    let mut is_taken = vec![false; leaders.len()];
    for each in Loops::new(function, dominators).0 {
        let weight: u32 = each.blocks.iter().map(|block| weights[block.index()]).sum();
        if weight <= MAX_UNCUT_LOOP_WEIGHT && !is_taken[each.header.index()] {
            for block in
                each.blocks.iter().filter(|block| !std::mem::replace(&mut is_taken[block.index()], true))
            {
                leaders[block.index()] = each.header;
            }
        }
    }
    leaders
}

/// For each block, its nearest dominator into which no value flows. A fragment has no frame to pass one through.
fn self_contained_groups(function: &Function, dominators: &DominatorTree) -> Vec<Block> {
    // The position of the earliest block whose values are used in each block, or in one that it dominates.
    let mut earliest = vec![u32::MAX; function.blocks.len()];
    for &block in dominators.order.iter().rev() {
        let data = &function[block];
        let used = data
            .values()
            .flat_map(|value| function[value].args.iter().copied())
            .chain(data.terminator.condition());
        let pinned = used.filter(|&value| !function[value].op.is_unpinned());
        let own = pinned
            .map(|value| dominators.position(function[value].block))
            .fold(earliest[block.index()], u32::min);
        earliest[block.index()] = own;
        if let Some(idom) = dominators.idom(block) {
            earliest[idom.index()] = earliest[idom.index()].min(own);
        }
    }
    let mut leaders: Vec<Block> = function.block_ids().collect();
    for &block in &dominators.order {
        let takes_values =
            earliest[block.index()] < dominators.position(block) || !function[block].phis.is_empty();
        if let Some(idom) = dominators.idom(block).filter(|_| takes_values) {
            leaders[block.index()] = leaders[idom.index()];
        }
    }
    leaders
}
