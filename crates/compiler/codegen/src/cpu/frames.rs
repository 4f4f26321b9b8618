//! Makes strips into coroutines. A value that is live across a suspension is spilled to the strip's *frame* where it is
//! defined, and reloaded where it is used. Cheap values are rematerialised instead.

use std::collections::BTreeMap;

use coxa_ir::analysis::{DominatorTree, Uniformity, Uses};
use coxa_ir::strips::Invariants;
use coxa_ir::{Binary, Block, Function, Op, Terminator, Type, Value};

use super::slots::{self, Spill};
use super::values::prefix_test;

/// Ends a block after each suspension, and puts the parts of a load straight after it.
pub fn prepare(function: &mut Function) {
    branch_to_yields(function);
    let uses = Uses::new(function);
    let bodies: Vec<Vec<Value>> =
        function.blocks.iter_mut().map(|block| std::mem::take(&mut block.body)).collect();
    for (mut block, body) in function.block_ids().zip(bodies) {
        for value in body {
            if matches!(function[value].op, Op::Part(_)) {
                continue;
            }
            let parts = if matches!(function[value].ty, Type::Words(_)) { uses.of(value) } else { &[] };
            for &placed in [value].iter().chain(parts) {
                function[placed].block = block;
                function[block].body.push(placed);
            }
            if function[value].op.suspends() {
                block = continue_in_new_block(function, block, function[value].origin);
            }
        }
    }
}

/// Turns each `Preempt` into a branch to a new block that yields, so that the usual path keeps its values in registers.
fn branch_to_yields(function: &mut Function) {
    let tests: Vec<Value> = function.values().filter(|&value| function[value].op == Op::Preempt).collect();
    for test in tests {
        let latch = function[test].block;
        let origin = function[test].origin;
        let mut rest = function[latch].body.iter().copied().skip_while(|&value| value != test).skip(1);
        if let Some(effect) = rest.find(|&value| !function[value].op.is_pure()) {
            function.split_block_at(effect);
        }
        // With no jump here, the loop has been folded away.
        let Terminator::Jump(header) = function[latch].terminator else { continue };
        let yield_block = function.add_block(origin);
        let edge = function.edge_index(latch, header);
        let yield_op = function.create(yield_block, origin, Op::Yield, Type::Void, &[]);
        function[yield_block].body.push(yield_op);
        function[yield_block].predecessors.push(latch);
        function.terminate(yield_block, Terminator::Jump(header));
        for phi in function[header].phis.clone() {
            let arg = function[phi].args[edge];
            function[phi].args.push(arg);
        }
        function[latch].terminator = Terminator::Branch(test, [yield_block, header]);
    }
}

pub fn continue_in_new_block(function: &mut Function, block: Block, origin: u32) -> Block {
    let rest = function.add_block(origin);
    let terminator = std::mem::take(&mut function[block].terminator);
    for &successor in terminator.successors() {
        let edge = function.edge_index(block, successor);
        function[successor].predecessors[edge] = rest;
    }
    function[rest].terminator = terminator;
    function.terminate(block, Terminator::Jump(rest));
    rest
}

/// The suspension that ends a block.
pub fn suspension(function: &Function, block: Block) -> Option<Op> {
    function[block].body.last().map(|&last| function[last].op).filter(|op| op.suspends())
}

/// Where a value is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Register,
    /// In a register, and also in the spill slot at this offset in the frame.
    Spilled(u32),
    /// Computed again by each block that uses it.
    Rematerialized,
    /// In a register that is set before any strip runs.
    Invariant,
}

/// The [`Storage`] of each value.
pub struct SpillPlan {
    spills: Vec<Storage>,
    /// The dominators of the generated code, in which a block after a suspension is entered from the dispatch at the
    /// top.
    dominators: DominatorTree,
    /// The invariants that strips use.
    saved_invariants: Vec<Value>,
    /// For each spilled value, the position of the last block that reloads it.
    last_reloads: BTreeMap<Value, u32>,
    pub frame_bytes: u32,
}

impl SpillPlan {
    pub fn new(
        function: &Function,
        uniformity: &Uniformity,
        uses: &Uses,
        invariants: &Invariants,
        flow: &DominatorTree,
        bytes_of: impl Fn(Value) -> u32,
    ) -> Self {
        let suspended: Vec<Block> =
            function.block_ids().filter(|&block| suspension(function, block).is_some()).collect();
        let mut successors: Vec<&[Block]> =
            function.blocks.iter().map(|block| block.terminator.successors()).collect();
        let resumed = suspended.iter().map(|block| std::mem::take(&mut successors[block.index()])[0]);
        let starts: Vec<Block> = [Block::ENTRY].into_iter().chain(resumed).collect();
        successors.push(&starts);
        let dominators = DominatorTree::of_graph(Block(function.blocks.len() as u32), &successors);
        let spills = vec![Storage::Register; function.insts.len()];
        let mut spills = Self {
            spills,
            dominators,
            saved_invariants: Vec::new(),
            last_reloads: BTreeMap::new(),
            frame_bytes: 0,
        };
        invariants.values.iter().for_each(|value| spills.spills[value.index()] = Storage::Invariant);
        spills.find_rematerialized(function, uniformity, uses, &flow.order);

        let mut last_reloads = BTreeMap::new();
        for &block in &flow.order {
            let data = &function[block];
            let in_body = data.body.iter().filter(|&&value| spills.of(value) == Storage::Register);
            let to_phis = data.terminator.successors().iter().flat_map(|&to| {
                let edge = function.edge_index(block, to);
                function[to].phis.iter().map(move |&phi| function[phi].args[edge])
            });
            let mut pending: Vec<Value> = in_body
                .flat_map(|&value| function[value].args.clone())
                .chain(to_phis)
                .chain(data.terminator.condition())
                .collect();
            let mut seen = rustc_hash::FxHashSet::default();
            while let Some(value) = pending.pop() {
                match spills.of(value) {
                    Storage::Invariant => spills.saved_invariants.push(value),
                    Storage::Rematerialized if seen.insert(value) => pending.extend(&function[value].args),
                    Storage::Rematerialized => {}
                    _ if spills.reaches(function, value, block) => {}
                    _ => _ = last_reloads.insert(value, flow.position(block)),
                }
            }
        }
        spills.saved_invariants.sort_unstable();
        spills.saved_invariants.dedup();
        let spill = |(&value, &last): (&Value, &u32)| Spill {
            bytes: bytes_of(value),
            blocks: flow.position(function[value].block)..=last,
        };
        let furthest = |&block: &Block| {
            let reachable = function[block].predecessors.iter().filter(|&&from| flow.is_reachable(from));
            reachable.map(|&from| flow.position(from)).max().unwrap_or(0)
        };
        let (offsets, bytes) = slots::assign(
            &last_reloads.iter().map(spill).collect::<Vec<_>>(),
            &flow.order.iter().map(furthest).collect::<Vec<_>>(),
        );
        for (value, offset) in last_reloads.keys().zip(offsets) {
            spills.spills[value.index()] = Storage::Spilled(offset);
        }
        Self { frame_bytes: bytes.next_multiple_of(64), last_reloads, ..spills }
    }

    /// Chooses the values to rematerialise: those that cost no more to compute than to load, and those that only slow
    /// paths need.
    fn find_rematerialized(
        &mut self,
        function: &Function,
        uniformity: &Uniformity,
        uses: &Uses,
        order: &[Block],
    ) {
        let mut only_slow = vec![false; function.insts.len()];
        for (index, inst) in function.insts.iter().enumerate() {
            if inst.op.is_unpinned() {
                self.spills[index] = Storage::Rematerialized;
            }
        }
        // A fragment has no spill slots, and its entry computes inputs that any block may use.
        for &value in function[Block::ENTRY].body.iter().filter(|_| function.signature.is_fragment) {
            let inst = &function[value];
            if inst.op.is_arithmetic() && inst.args.iter().all(|&arg| self.of(arg) == Storage::Rematerialized)
            {
                self.spills[value.index()] = Storage::Rematerialized;
            }
        }
        for value in order.iter().rev().flat_map(|&block| function[block].body.iter().rev().copied()) {
            let inst = &function[value];
            let is_address = |op: Op| matches!(op, Op::Address { .. });
            let slow_user = |&user: &Value| {
                only_slow[user.index()] || is_address(function[user].op) && function[user].args[2] != value
            };
            let varies = inst.op.is_arithmetic() && !uniformity.is_uniform(value);
            only_slow[value.index()] = varies && uses.of(value).iter().all(slow_user);
            let is_at_hand =
                |arg: &Value| function[*arg].op.is_unpinned() || self.of(*arg) == Storage::Invariant;
            let cheap = match inst.op {
                _ if varies => inst.args.iter().all(|arg| uniformity.is_uniform(*arg) || is_at_hand(arg)),
                Op::Binary(
                    Binary::Add | Binary::Sub | Binary::And | Binary::ShiftLeft | Binary::ShiftRight,
                )
                | Op::Compare(_) => self.of(value) == Storage::Register && inst.args.iter().all(is_at_hand),
                _ => false,
            };
            let crosses = || {
                uses.of(value)
                    .iter()
                    .any(|&user| !self.dominators.dominates(inst.block, function[user].block))
            };
            let is_prefix = varies && prefix_test(function, uniformity, value).is_some();
            if only_slow[value.index()] || is_address(inst.op) || is_prefix || cheap && crosses() {
                self.spills[value.index()] = Storage::Rematerialized;
            }
        }
    }

    pub fn of(&self, value: Value) -> Storage {
        self.spills[value.index()]
    }

    /// Whether a spilled value's slot is sure to hold it still, at the position of a block that its definition dominates.
    pub fn keeps(&self, value: Value, position: u32) -> bool {
        position <= self.last_reloads[&value]
    }

    pub fn saved_invariants(&self) -> &[Value] {
        &self.saved_invariants
    }

    /// A block's immediate dominator in the generated code, unless only the dispatch dominates it.
    pub fn dominator_in_code(&self, block: Block) -> Option<Block> {
        self.dominators.idom(block).filter(|&above| self.dominators.idom(above).is_some())
    }

    /// Whether a value is still in its register in `block`, with no suspension on the way.
    pub fn reaches(&self, function: &Function, value: Value, block: Block) -> bool {
        self.dominators.dominates(function[value].block, block)
    }
}
