//! Finds the branches on an empty mask that part of a wave may take by itself, and makes their test a `LocalAny`.
//!
//! Compilers use `s_cbranch_execz` only to save time, but assembly may mean more by it, so each needs a proof. Take a
//! lane outside the mask, and follow both edges with a symbol for each of its values. The branch is harmless if, on the
//! side for a mask that has lanes, the lane writes nothing and comes to where the other side leads, with equal symbols
//! for all that is live there. At another branch on a mask that it is not in, the lane takes the empty side, so that
//! branch must be harmless too. A loop's branch thus relies on itself, which is right by induction on the rounds left.
//!
//! It declines where the skipped code changes a scalar that is used later, switches lanes on, or makes a scalar store,
//! and where its budget runs out. Those branches stay the whole wave's.
//!
//! It must run while every write to a register is still a `Merge`.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::analysis::{Flow, Uses};
use crate::{Binary, Block, Function, Op, Rewriter, Terminator, Type, Unary, Value};

/// All the proofs together look at each instruction at most this many times.
const VISITS: usize = 32;
/// How far the mask's emptiness is followed through what was computed before the branch.
const MAX_DEPTH: u32 = 6;
/// How many blocks of the empty side are followed.
const MAX_CHAIN: usize = 8;

pub fn mark(function: &mut Function) {
    let harmless = harmless_branches(function);
    let rewriter = Rewriter::new(function);
    let builder = &rewriter.builder;
    for &block in &rewriter.flow.order {
        // A test that is also data is made again where it is used, where its mask may be known to have a lane.
        rewriter.walk_block(block, |expr| {
            for (index, arg) in expr.args().into_iter().enumerate() {
                if arg.block() != block && builder.function().tested_mask(arg.value).is_some() {
                    let again = arg.arg(0).any(arg.arg(1));
                    builder.function_mut()[expr.value].args[index] = again.value;
                }
            }
            None
        });
        let terminator = builder.function()[block].terminator.clone();
        if let (true, Terminator::Branch(test, targets)) = (harmless.contains(&block), terminator) {
            let origin = builder.function()[test].origin;
            builder.set_origin(origin);
            let local = builder.emit(Op::LocalAny, Type::Bool, &[builder.expr(test).arg(0)]);
            builder.function_mut()[block].terminator = Terminator::Branch(local.value, targets);
        }
    }
    rewriter.finish(function);
}

/// Makes each `LocalAny` an `Any` again.
pub fn unmark(function: &mut Function) {
    function.rewrite(|expr| (expr.op() == Op::LocalAny).then(|| expr.arg(0).any(expr.builder.bool(true))));
}

fn harmless_branches(function: &mut Function) -> FxHashSet<Block> {
    let truth = [0, 1].map(|bits| Symbol(function.constant(Type::Bool, bits).0));
    let function = &*function;
    let mut branches_on: FxHashMap<Value, Vec<Block>> = FxHashMap::default();
    for block in function.block_ids() {
        if let Some(condition) = function[block].terminator.condition() {
            branches_on.entry(condition).or_default().push(block);
        }
    }
    let facts = Facts { function, flow: Flow::new(function), uses: Uses::new(function), branches_on, truth };
    let mut budget = VISITS * (function.insts.len() + function.blocks.len());
    let (mut harmless, mut declined) = (FxHashSet::default(), Vec::new());
    let mut dependents: FxHashMap<Block, Vec<Block>> = FxHashMap::default();
    for &block in facts.flow.order.iter().filter(|&&block| facts.mask_of(block).is_some()) {
        match Proof::attempt(&facts, block, &mut budget) {
            Some(premises) => {
                harmless.insert(block);
                premises.into_iter().for_each(|premise| dependents.entry(premise).or_default().push(block));
            }
            None => declined.push(block),
        }
    }
    while let Some(block) = declined.pop() {
        harmless.remove(&block);
        declined.extend(dependents.remove(&block).unwrap_or_default());
    }
    harmless
}

struct Facts<'f> {
    function: &'f Function,
    flow: Flow,
    uses: Uses,
    branches_on: FxHashMap<Value, Vec<Block>>,
    /// The symbols of false and true.
    truth: [Symbol; 2],
}

impl Facts<'_> {
    fn mask_of(&self, block: Block) -> Option<Value> {
        self.function.tested_mask(self.function[block].terminator.condition()?)
    }
}

/// Equal symbols are equal in the lane. A value's own number stands for what it was at the branch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Symbol(u32);

type Symbols = SmallVec<[Option<Symbol>; 4]>;

/// Where the lane is. A block can be on several of these paths, with other symbols on each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Path {
    Empty,
    Occupied,
    /// The occupied side, after it has gone round a loop that holds the branch.
    NextRound,
}

struct Proof<'p> {
    facts: &'p Facts<'p>,
    function: &'p Function,
    branch: Block,
    budget: &'p mut usize,
    at_branch: FxHashMap<Value, Symbol>,
    computed: FxHashMap<(Op, Type, Symbols), Symbol>,
    symbols: FxHashMap<(Path, Value), Option<Symbol>>,
    /// The blocks that the empty side runs through before it does anything.
    chain: Vec<Block>,
    /// The last of them, if even that does nothing. Compilers copy such a block to the end of the other side.
    tail: Option<Block>,
    /// Where the next round starts.
    header: Option<Block>,
    reached: FxHashSet<(Path, Block)>,
    /// By position in the flow's order.
    pending: BTreeSet<(Path, u32)>,
    premises: Vec<Block>,
}

impl<'p> Proof<'p> {
    /// Gives the branches that must be harmless for this one to be.
    fn attempt(facts: &'p Facts<'p>, branch: Block, budget: &'p mut usize) -> Option<Vec<Block>> {
        let Terminator::Branch(_, [occupied, empty]) = facts.function[branch].terminator else { return None };
        let mut proof = Self {
            facts,
            function: facts.function,
            branch,
            budget,
            at_branch: FxHashMap::from_iter([(facts.mask_of(branch)?, facts.truth[0])]),
            computed: FxHashMap::default(),
            symbols: FxHashMap::default(),
            chain: Vec::new(),
            tail: None,
            header: None,
            reached: FxHashSet::default(),
            pending: BTreeSet::new(),
            premises: Vec::new(),
        };
        proof.follow_empty_side(empty)?;
        proof.take_edge(Path::Occupied, branch, occupied)?;
        while let Some((path, position)) = proof.pending.pop_first() {
            let block = facts.flow.order[position as usize];
            proof.run_body(path, block)?;
            proof.leave(path, block)?;
        }
        proof.leaves_live_values_alone(empty)?.then_some(proof.premises)
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        *self.budget = self.budget.checked_sub(steps + 1)?;
        Some(())
    }

    fn follow_empty_side(&mut self, first: Block) -> Option<()> {
        let (function, mut from, mut block) = (self.function, self.branch, first);
        loop {
            for (&phi, symbol) in function[block].phis.iter().zip(self.incoming(Path::Empty, from, block)) {
                self.symbols.insert((Path::Empty, phi), symbol);
            }
            self.chain.push(block);
            // What a header defines has two values from here on, and so cannot be followed.
            if self.facts.flow.dominates(block, self.branch)
                || !function[block].body.iter().all(|&value| function[value].op.is_pure())
            {
                return Some(());
            }
            self.run_body(Path::Empty, block)?;
            match function[block].terminator {
                Terminator::Jump(next) if self.chain.len() < MAX_CHAIN && !self.chain.contains(&next) => {
                    (from, block) = (block, next);
                }
                _ => {
                    self.tail = Some(block);
                    return Some(());
                }
            }
        }
    }

    /// What the phis of `to` get from `from`.
    fn incoming(&mut self, path: Path, from: Block, to: Block) -> Symbols {
        let (function, edge) = (self.function, self.function.edge_index(from, to));
        function[to].phis.iter().map(|&phi| self.symbol(path, function[phi].args[edge])).collect()
    }

    fn take_edge(&mut self, mut path: Path, from: Block, to: Block) -> Option<()> {
        let (flow, phis) = (&self.facts.flow, &self.function[to].phis);
        self.spend(phis.len())?;
        let incoming = self.incoming(path, from, to);
        if self.chain.contains(&to) {
            let on_empty_side: Symbols = phis.iter().map(|&phi| self.symbols[&(Path::Empty, phi)]).collect();
            return are_equal(&incoming, &on_empty_side).then_some(());
        }
        if flow.dominates(to, self.branch) {
            let header = *self.header.get_or_insert(to);
            (to == header || path == Path::NextRound && flow.dominates(header, to)).then_some(())?;
            path = Path::NextRound;
        }
        let mut has_news = self.reached.insert((path, to)) || !flow.retreats(from, to);
        for (&phi, symbol) in phis.iter().zip(incoming) {
            let known = self.symbols.entry((path, phi)).or_insert(symbol);
            has_news |= *known != symbol && known.take().is_some();
        }
        if has_news {
            self.pending.insert((path, flow.position(to)));
        }
        Some(())
    }

    fn run_body(&mut self, path: Path, block: Block) -> Option<()> {
        let function = self.function;
        self.spend(function[block].body.len())?;
        let runs_again = path == Path::NextRound && self.facts.flow.dominates(block, self.branch);
        for &value in &function[block].body {
            let inst = &function[value];
            let args: Symbols = inst.args.iter().map(|&arg| self.symbol(path, arg)).collect();
            // The lanes in the mask see to fences, barriers and the like, which have no mask.
            if inst.op.has_effect() && args.first().is_some_and(|&mask| mask != Some(self.facts.truth[0])) {
                return None;
            }
            let is_as_before = runs_again
                && is_lane_wise(inst.op)
                && inst.args.iter().zip(&args).all(|(&arg, &now)| now == Some(self.before(arg, 0)));
            let symbol = if is_as_before { Some(self.before(value, 0)) } else { self.compute(value, args) };
            self.symbols.insert((path, value), symbol);
        }
        Some(())
    }

    fn leave(&mut self, path: Path, block: Block) -> Option<()> {
        let function = self.function;
        match function[block].terminator {
            Terminator::Trap(_) => Some(()),
            Terminator::Return => (function[self.tail?].terminator == Terminator::Return).then_some(()),
            Terminator::Jump(to) => self.take_edge(path, block, to),
            Terminator::Branch(_, [_, empty]) if self.is_outside_tested_mask(path, block) => {
                self.premises.push(block);
                self.take_edge(path, block, empty)
            }
            Terminator::Branch(..) if block == self.branch => None,
            Terminator::Branch(..) if self.ends_as_tail_does(path, block) == Some(true) => Some(()),
            Terminator::Branch(_, targets) => {
                targets.into_iter().try_for_each(|to| self.take_edge(path, block, to))
            }
        }
    }

    fn is_outside_tested_mask(&mut self, path: Path, block: Block) -> bool {
        self.facts.mask_of(block).is_some_and(|mask| self.symbol(path, mask) == Some(self.facts.truth[0]))
    }

    fn ends_as_tail_does(&mut self, path: Path, block: Block) -> Option<bool> {
        let (function, tail) = (self.function, self.tail?);
        let targets = function[block].terminator.successors();
        (targets == function[tail].terminator.successors()).then_some(())?;
        let masks = self.facts.mask_of(block).zip(self.facts.mask_of(tail));
        let conditions = function[block].terminator.condition().zip(function[tail].terminator.condition());
        let (own, tails) = masks.or(conditions)?;
        let mut is_same = self.symbol(path, own)? == self.symbol(Path::Empty, tails)?;
        for &to in targets {
            is_same &= are_equal(&self.incoming(path, block, to), &self.incoming(Path::Empty, tail, to));
        }
        self.premises.extend([block, tail].into_iter().filter(|_| is_same && masks.is_some()));
        Some(is_same)
    }

    /// Whether the next round changed only values that the empty side cannot use.
    fn leaves_live_values_alone(&mut self, empty: Block) -> Option<bool> {
        let (facts, function) = (self.facts, self.function);
        let Some(header) = self.header else { return Some(true) };
        let redefined: Vec<(Value, Option<Symbol>)> = (self.symbols.iter())
            .filter(|((path, value), _)| {
                *path == Path::NextRound && facts.flow.dominates(function[*value].block, self.branch)
            })
            .map(|(&(_, value), &symbol)| (value, symbol))
            .collect();
        let mut needing = Vec::new();
        for (value, symbol) in redefined {
            if symbol == Some(self.before(value, 0)) {
                continue;
            }
            needing.extend(facts.branches_on.get(&value).into_iter().flatten());
            for user in facts.uses.of(value).iter().map(|&user| &function[user]) {
                let edges = user.args.iter().zip(&function[user.block].predecessors);
                match user.op {
                    Op::Phi => needing.extend(edges.filter(|(arg, _)| **arg == value).map(|(_, &from)| from)),
                    _ => needing.push(user.block),
                }
            }
        }
        let mut seen = FxHashSet::from_iter([header]);
        while let Some(block) = needing.pop() {
            if seen.insert(block) {
                self.spend(0)?;
                needing.extend(&function[block].predecessors);
            }
            if block == empty {
                return Some(false);
            }
        }
        Some(true)
    }

    /// `None` if nothing is known.
    fn symbol(&mut self, path: Path, value: Value) -> Option<Symbol> {
        self.symbols.get(&(path, value)).copied().unwrap_or_else(|| Some(self.before(value, 0)))
    }

    /// What a value was at the branch.
    fn before(&mut self, value: Value, depth: u32) -> Symbol {
        if let Some(&known) = self.at_branch.get(&value) {
            return known;
        }
        let (inst, mut symbol) = (&self.function[value], Symbol(value.0));
        if depth < MAX_DEPTH && inst.op.is_arithmetic() && self.function[inst.args[0]].ty == Type::Bool {
            let args: Symbols = inst.args.iter().map(|&arg| Some(self.before(arg, depth + 1))).collect();
            symbol = self.fold(inst.op, &args).flatten().unwrap_or(symbol);
        }
        self.at_branch.insert(value, symbol);
        symbol
    }

    fn compute(&mut self, value: Value, args: Symbols) -> Option<Symbol> {
        let inst = &self.function[value];
        self.fold(inst.op, &args).unwrap_or_else(|| {
            let fresh = Symbol((self.function.insts.len() + self.computed.len()) as u32);
            (is_lane_wise(inst.op) && !args.contains(&None))
                .then(|| *self.computed.entry((inst.op, inst.ty, args)).or_insert(fresh))
        })
    }

    /// The result, if constant booleans decide it or make it one of the arguments.
    fn fold(&self, op: Op, args: &[Option<Symbol>]) -> Option<Option<Symbol>> {
        let [no, yes] = self.facts.truth.map(Some);
        let other_than = |neutral| (0..2).find(|&side| args[side] == neutral).map(|side| args[1 - side]);
        match op {
            Op::Unary(Unary::Not) if args[0] == no => Some(yes),
            Op::Unary(Unary::Not) if args[0] == yes => Some(no),
            Op::Binary(Binary::And) if args.contains(&no) => Some(no),
            Op::Binary(Binary::Or) if args.contains(&yes) => Some(yes),
            Op::Binary(Binary::And) => other_than(yes),
            Op::Binary(Binary::Or | Binary::Xor) => other_than(no),
            Op::Select | Op::Merge if args[0] == yes || args[1] == args[2] => Some(args[1]),
            Op::Select | Op::Merge if args[0] == no => Some(args[2]),
            _ => None,
        }
    }
}

/// Whether a lane's result depends only on its own arguments.
fn is_lane_wise(op: Op) -> bool {
    op.is_arithmetic()
        || matches!(op, Op::Math(_) | Op::Part(_) | Op::LaneBit | Op::WriteLane)
        || op.space().is_some() && op.is_pure()
}

fn are_equal(left: &[Option<Symbol>], right: &[Option<Symbol>]) -> bool {
    left == right && !left.contains(&None)
}
