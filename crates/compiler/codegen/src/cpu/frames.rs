//! Decides where each value lives. One that is used on the far side of a suspension is stored in the strip's
//! frame where it is defined, and loaded where it is used.

use coxa_ir::analysis::{Flow, Uniformity, Uses};
use coxa_ir::{Block, Function, Op, Terminator, Type, Value};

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

/// Gives the edge after each `Preempt` a twin that yields, so that the edge itself keeps its values in registers.
fn branch_to_yields(function: &mut Function) {
    let tests: Vec<Value> = function.values().filter(|&value| function[value].op == Op::Preempt).collect();
    for test in tests {
        let (latch, origin) = (function[test].block, function[test].origin);
        let mut rest = function[latch].body.iter().copied().skip_while(|&value| value != test).skip(1);
        if let Some(effect) = rest.find(|&value| !function[value].op.is_pure()) {
            function.split_block_at(effect);
        }
        // Otherwise the loop has been folded away.
        let Terminator::Jump(header) = function[latch].terminator else { continue };
        let (twin, edge) = (function.add_block(origin), function.edge_index(latch, header));
        let pause = function.create(twin, origin, Op::Yield, Type::Void, &[]);
        function[twin].body.push(pause);
        function[twin].predecessors.push(latch);
        function.terminate(twin, Terminator::Jump(header));
        for phi in function[header].phis.clone() {
            let arg = function[phi].args[edge];
            function[phi].args.push(arg);
        }
        function[latch].terminator = Terminator::Branch(test, [twin, header]);
    }
}

fn continue_in_new_block(function: &mut Function, block: Block, origin: u32) -> Block {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Register,
    /// Also at this offset in the frame.
    Frame(u32),
    /// Computed again by each block that uses it.
    Recomputed,
}

pub struct Homes {
    homes: Vec<Home>,
    /// The flow of the generated code, in which a block after a suspension is entered from the top.
    flow: Flow,
    pub frame_bytes: u32,
}

impl Homes {
    pub fn new(
        function: &Function,
        uniformity: &Uniformity,
        uses: &Uses,
        order: &[Block],
        bytes_of: impl Fn(Value) -> u32,
    ) -> Self {
        let (suspended, mut successors): (Vec<_>, Vec<&[Block]>) = (
            function.block_ids().filter(|&block| suspension(function, block).is_some()).collect(),
            function.blocks.iter().map(|block| block.terminator.successors()).collect(),
        );
        let resumed = suspended.iter().map(|block| std::mem::take(&mut successors[block.index()])[0]);
        let starts: Vec<Block> = [Block::ENTRY].into_iter().chain(resumed).collect();
        successors.push(&starts);
        let flow = Flow::of_graph(Block(function.blocks.len() as u32), &successors);
        let mut homes = Self { homes: vec![Home::Register; function.insts.len()], flow, frame_bytes: 0 };
        homes.find_recomputed(function, uniformity, uses, order);

        let mut saved = Vec::new();
        for block in function.block_ids() {
            let data = &function[block];
            let in_body = data.body.iter().filter(|&&value| homes.of(value) != Home::Recomputed);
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
                if homes.of(value) != Home::Recomputed {
                    saved.extend((!homes.reaches(function, value, block)).then_some(value));
                } else if seen.insert(value) {
                    pending.extend(&function[value].args);
                }
            }
        }
        saved.sort_by_key(|&value| (std::cmp::Reverse(bytes_of(value)), value));
        saved.dedup();
        for value in saved {
            homes.homes[value.index()] = Home::Frame(homes.frame_bytes);
            homes.frame_bytes += bytes_of(value);
        }
        homes.frame_bytes = homes.frame_bytes.next_multiple_of(64);
        homes
    }

    /// Recomputed are the values that cost no more to make than to load, and those that only slow paths need.
    fn find_recomputed(
        &mut self,
        function: &Function,
        uniformity: &Uniformity,
        uses: &Uses,
        order: &[Block],
    ) {
        let mut only_slow = vec![false; function.insts.len()];
        for (index, inst) in function.insts.iter().enumerate() {
            if inst.op.is_floating() {
                self.homes[index] = Home::Recomputed;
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
            let cheap = varies
                && inst.args.iter().all(|&arg| uniformity.is_uniform(arg) || function[arg].op.is_floating());
            let crosses =
                || uses.of(value).iter().any(|&user| !self.flow.dominates(inst.block, function[user].block));
            if only_slow[value.index()] || is_address(inst.op) || cheap && crosses() {
                self.homes[value.index()] = Home::Recomputed;
            }
        }
    }

    pub fn of(&self, value: Value) -> Home {
        self.homes[value.index()]
    }

    /// Whether a value is still in its register in `block`, with no suspension on the way.
    pub fn reaches(&self, function: &Function, value: Value, block: Block) -> bool {
        self.flow.dominates(function[value].block, block)
    }
}
