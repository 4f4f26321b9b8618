//! Describes each `Bool`, in any one lane, as a boolean function (a BDD) of the comparisons that it was made from. This
//! is what proves that EXEC after an `if` or a loop equals EXEC before it.
//!
//! A BDD variable stands for the latest result of an instruction that is not boolean logic, or for the edge by which a
//! block was last entered. A value's function uses only variables from earlier in reverse postorder. Each of those can
//! be reached by a path that avoids the value, so none can run again between the value and a place that it dominates.
//! So a function holds wherever its value may be used, and never goes stale in a loop.
//!
//! A *mask test* is a branch on an `Any` or a `LocalAny`.
//!
//! - A phi at a join is a choice by edge. On an edge that is taken because a mask test found a mask empty, that mask is
//!   false in every lane. The test counts only if there is no other path from it to the edge.
//! - For a loop's phi, the analysis guesses an invariant: the phi stays inside the mask that it started with, or it is
//!   the lanes that have left the loop. The guess is assumed at the header and checked on every edge, which proves it
//!   by induction. If any guess fails, the analysis starts again with a weaker one.
//! - A mask is non-empty if it includes the initial EXEC, or a mask that a test found non-empty on every path there.
//!
//! It declines the phis of irreducible loops, and functions that exceed the BDD budget. Each becomes a new variable,
//! about which nothing is known. Every block must be reachable.

use rustc_hash::FxHashMap;

use super::DominatorTree;
use super::bdd::{Bdd, BddManager};
use crate::{Binary, Block, Function, Input, Op, Terminator, Type, Unary, Value};

/// A guess at the invariant of a loop's phi, from the strongest to the weakest.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Guess {
    /// The lanes that entered the loop and are no longer in its EXEC.
    Exited,
    /// A subset of the lanes that it started with. If it started with none, a subset of those that entered the loop.
    Subset,
    Anything,
}

const MAX_GUESSING_ROUNDS: usize = 4;
/// How many non-empty masks each block remembers.
const REMEMBERED_MASKS: usize = 8;

/// The variables that a block's phis introduced, which are numbered after `last`, and what they equal on each edge.
#[derive(Clone, Default)]
struct Entry {
    last: u32,
    variables: Vec<EntryVariable>,
}

#[derive(Clone, Copy)]
enum EntryVariable {
    /// True on the edge with this index.
    Edge(usize),
    Phi(Value),
}

pub struct MaskFacts {
    pub bdds: BddManager,
    functions: Vec<Option<Bdd>>,
    /// For each value, the latest variable that exists when it has been defined.
    last_variable: Vec<u32>,
    entries: Vec<Entry>,
    /// For each block, some masks that are non-empty there.
    nonempty: Vec<Vec<Bdd>>,
}

impl MaskFacts {
    pub fn new(function: &Function, dominators: &DominatorTree) -> Self {
        let mut guesses = FxHashMap::default();
        for round in 0.. {
            let first_guess = if round < MAX_GUESSING_ROUNDS { Guess::Exited } else { Guess::Anything };
            if round == MAX_GUESSING_ROUNDS {
                guesses.values_mut().for_each(|guess| *guess = Guess::Anything);
            }
            let mut facts = Self::of_unpinned_values(function);
            let mut invariants = Vec::new();
            for &block in &dominators.order {
                facts.enter(
                    function,
                    dominators,
                    block,
                    &mut |phi| *guesses.entry(phi).or_insert(first_guess),
                    &mut invariants,
                );
                function[block].body.iter().for_each(|&value| facts.define(function, value));
            }
            invariants.retain(|invariant| !facts.holds_on_all_edges(function, invariant));
            if invariants.is_empty() {
                dominators
                    .order
                    .iter()
                    .for_each(|&block| facts.find_nonempty_masks(function, dominators, block));
                return facts;
            }
            for Invariant { phi, exec, .. } in invariants {
                guesses.insert(phi, if exec.is_some() { Guess::Subset } else { Guess::Anything });
            }
        }
        unreachable!("the last round guesses nothing")
    }

    fn of_unpinned_values(function: &Function) -> Self {
        let mut bdds = BddManager::default();
        let of_unpinned = |inst: &crate::Inst| match inst.op {
            _ if inst.ty != Type::Bool => None,
            Op::Const(bits) => Some(if bits == 0 { Bdd::FALSE } else { Bdd::TRUE }),
            op => op.is_unpinned().then(|| bdds.new_variable()),
        };
        let functions: Vec<Option<Bdd>> = function.insts.iter().map(of_unpinned).collect();
        let last_variable = vec![bdds.variables(); functions.len()];
        let entries = vec![Entry::default(); function.blocks.len()];
        Self { bdds, functions, last_variable, entries, nonempty: vec![Vec::new(); function.blocks.len()] }
    }

    /// Panics unless the value is a `Bool` that the analysis saw.
    pub fn of(&self, value: Value) -> Bdd {
        self.functions[value.index()].expect("a boolean that was analysed")
    }

    /// Whether a mask is known to be non-empty whenever `block` runs.
    pub fn has_lane(&mut self, mask: Value, block: Block) -> bool {
        let mask = self.of(mask);
        self.nonempty[block.index()].iter().any(|&inner| self.bdds.implies(inner, mask))
    }

    /// A superset of `lanes`, expressed in the variables that exist where `value` is defined.
    pub fn project_to(&mut self, value: Value, lanes: Bdd) -> Bdd {
        self.bdds.exists_after(lanes, self.last_variable[value.index()])
    }

    /// A superset of `lanes` of a phi of `block`, expressed in the variables that exist at the end of one predecessor.
    pub fn before_edge(&mut self, function: &Function, block: Block, edge: usize, lanes: Bdd) -> Bdd {
        let entry = &self.entries[block.index()];
        let on_edge = |variable: &EntryVariable| match *variable {
            EntryVariable::Edge(index) => {
                if index == edge {
                    Bdd::TRUE
                } else {
                    Bdd::FALSE
                }
            }
            EntryVariable::Phi(phi) => self.of(function[phi].args[edge]),
        };
        let last = entry.last;
        let values: Vec<Bdd> = entry.variables.iter().map(on_edge).collect();
        let lanes = self.bdds.substitute(lanes, last, &values).unwrap_or(Bdd::TRUE);
        let empty = self.mask_on_edge(function, function[block].predecessors[edge], block, false);
        self.bdds.without(lanes, empty.unwrap_or(Bdd::FALSE)).unwrap_or(lanes)
    }

    /// The mask that the nearest mask test before an edge found non-empty (if `has_lane`) or empty (if not).
    pub fn mask_on_edge(
        &mut self,
        function: &Function,
        mut from: Block,
        mut to: Block,
        has_lane: bool,
    ) -> Option<Bdd> {
        loop {
            if let Terminator::Branch(condition, targets) = function[from].terminator
                && matches!(function[condition].op, Op::Any | Op::LocalAny(_))
            {
                let args = &function[condition].args;
                let [mask, condition] = [0, args.len() - 1].map(|index| self.of(args[index]));
                return self.bdds.and(mask, condition).filter(|_| (targets[0] == to) == has_lane);
            }
            let &[before] = function[from].predecessors.as_slice() else { return None };
            (from, to) = (before, from);
        }
    }

    fn define(&mut self, function: &Function, value: Value) {
        let inst = &function[value];
        if inst.ty == Type::Bool {
            let arg = |index: usize| self.of(inst.args[index]);
            let known = match inst.op {
                Op::Unary(Unary::Not) => Some([arg(0), Bdd::FALSE, Bdd::TRUE]),
                Op::Binary(Binary::And) => Some([arg(0), arg(1), Bdd::FALSE]),
                Op::Binary(Binary::Or) => Some([arg(0), Bdd::TRUE, arg(1)]),
                Op::Binary(Binary::Xor) => {
                    let (a, b) = (arg(0), arg(1));
                    self.bdds.not(b).map(|not_b| [a, not_b, b])
                }
                Op::Select | Op::Merge => Some([arg(0), arg(1), arg(2)]),
                _ => None,
            };
            let known =
                known.and_then(|[condition, then, otherwise]| self.bdds.ite(condition, then, otherwise));
            self.functions[value.index()] = Some(known.unwrap_or_else(|| self.bdds.new_variable()));
        }
        self.last_variable[value.index()] = self.bdds.variables();
    }

    fn entry_variable(&mut self, block: Block, variable: EntryVariable) -> Bdd {
        self.entries[block.index()].variables.push(variable);
        self.bdds.new_variable()
    }

    fn enter(
        &mut self,
        function: &Function,
        dominators: &DominatorTree,
        block: Block,
        guess: &mut dyn FnMut(Value) -> Guess,
        invariants: &mut Vec<Invariant>,
    ) {
        self.entries[block.index()].last = self.bdds.variables();
        let data = &function[block];
        let phis: Vec<Value> =
            data.phis.iter().copied().filter(|&phi| function[phi].ty == Type::Bool).collect();
        if data.predecessors.iter().any(|&from| dominators.is_back_edge(from, block)) {
            self.enter_loop(function, dominators, block, &phis, guess, invariants);
        } else if !phis.is_empty() {
            self.enter_join(function, block, &phis);
        }
        data.phis.iter().for_each(|phi| self.last_variable[phi.index()] = self.bdds.variables());
    }

    /// Each phi is a choice by edge. An edge that is taken only when a mask is empty matters only in the lanes outside
    /// that mask.
    fn enter_join(&mut self, function: &Function, block: Block, phis: &[Value]) {
        let edges = function[block].predecessors.iter().enumerate();
        let mut edges: Vec<(usize, Option<Bdd>)> =
            edges.map(|(index, &from)| (index, self.mask_on_edge(function, from, block, false))).collect();
        edges.sort_by_key(|(_, empty)| empty.is_some());
        let mut selectors = Vec::new();
        for &(index, empty) in &edges[1..] {
            let taken = self.entry_variable(block, EntryVariable::Edge(index));
            selectors.push((index, self.bdds.without(taken, empty.unwrap_or(Bdd::FALSE)).unwrap_or(taken)));
        }
        for &phi in phis {
            let args = &function[phi].args;
            let chosen =
                selectors.iter().try_fold(self.of(args[edges[0].0]), |otherwise, &(index, selector)| {
                    self.bdds.ite(selector, self.of(args[index]), otherwise)
                });
            self.functions[phi.index()] =
                Some(chosen.unwrap_or_else(|| self.entry_variable(block, EntryVariable::Phi(phi))));
        }
    }

    fn enter_loop(
        &mut self,
        function: &Function,
        dominators: &DominatorTree,
        header: Block,
        phis: &[Value],
        guess: &mut dyn FnMut(Value) -> Guess,
        invariants: &mut Vec<Invariant>,
    ) {
        let predecessors = &function[header].predecessors;
        let (back, entering): (Vec<usize>, Vec<usize>) =
            (0..predecessors.len()).partition(|&edge| dominators.is_back_edge(predecessors[edge], header));
        let reducible = back.iter().all(|&edge| dominators.dominates(header, predecessors[edge]));
        let initial = |facts: &Self, phi: Value| {
            let on = |edge: usize| facts.of(function[phi].args[edge]);
            Some(on(entering[0])).filter(|&first| reducible && entering.iter().all(|&edge| on(edge) == first))
        };
        let exec = loop_exec(function, header, back[0]).filter(|&phi| guess(phi) != Guess::Anything);
        let entered = exec.and_then(|phi| initial(self, phi));
        for phi in exec.into_iter().chain(phis.iter().copied().filter(|&phi| Some(phi) != exec)) {
            let start = initial(self, phi).filter(|_| guess(phi) != Guess::Anything);
            let within = if start == Some(Bdd::FALSE) { entered } else { start };
            let exits = start == Some(Bdd::FALSE) && guess(phi) == Guess::Exited;
            let exec = exec.filter(|&exec| exits && exec != phi);
            let exited = exec.zip(within).and_then(|(exec, within)| self.bdds.without(within, self.of(exec)));
            let known = exited.unwrap_or_else(|| {
                let variable = self.entry_variable(header, EntryVariable::Phi(phi));
                within.and_then(|within| self.bdds.and(within, variable)).unwrap_or(variable)
            });
            self.functions[phi.index()] = Some(known);
            invariants.extend(within.map(|within| Invariant {
                phi,
                within,
                exec: exec.filter(|_| exited.is_some()),
            }));
        }
    }

    /// Finds the masks that are non-empty in `block`: those of its dominator, the one tested on its edge, and phis of
    /// such masks.
    fn find_nonempty_masks(&mut self, function: &Function, dominators: &DominatorTree, block: Block) {
        let Some(idom) = dominators.idom(block) else {
            let launched = function.unpinned.get(&(Op::Input(Input::Launched), Type::Bool));
            self.nonempty[block.index()] = vec![launched.map_or(Bdd::TRUE, |&mask| self.of(mask))];
            return;
        };
        let data = &function[block];
        let on_edges: Vec<Option<Bdd>> =
            data.predecessors.iter().map(|&from| self.mask_on_edge(function, from, block, true)).collect();
        let mut masks = self.nonempty[idom.index()].clone();
        let mut forward =
            (0..on_edges.len()).filter(|&edge| !dominators.dominates(block, data.predecessors[edge]));
        if let (Some(only), None) = (forward.next(), forward.next()) {
            masks.extend(on_edges[only]);
        }
        for &phi in data.phis.iter().filter(|&&phi| function[phi].ty == Type::Bool) {
            let arrives_nonempty = |edge: usize| {
                let mask = function[phi].args[edge];
                on_edges[edge].is_some_and(|tested| self.bdds.implies(tested, self.of(mask)))
                    || self.has_lane(mask, data.predecessors[edge])
            };
            if (0..on_edges.len()).all(arrives_nonempty) {
                masks.push(self.of(phi));
            }
        }
        if masks.len() > REMEMBERED_MASKS {
            masks.drain(1..=masks.len() - REMEMBERED_MASKS);
        }
        self.nonempty[block.index()] = masks;
    }

    fn holds_on_all_edges(&mut self, function: &Function, invariant: &Invariant) -> bool {
        function[invariant.phi].args.iter().enumerate().all(|(edge, &arg)| match invariant.exec {
            Some(exec) => {
                self.bdds.without(invariant.within, self.of(function[exec].args[edge])) == Some(self.of(arg))
            }
            None => self.bdds.implies(self.of(arg), invariant.within),
        })
    }
}

/// A guess to be checked: the phi is a subset of `within`. If there is an `exec`, the phi is exactly `within` without
/// `exec`.
struct Invariant {
    phi: Value,
    within: Bdd,
    exec: Option<Value>,
}

/// The phi that holds the loop's EXEC: the mask that is tested to decide on another iteration.
fn loop_exec(function: &Function, header: Block, back_edge: usize) -> Option<Value> {
    let mut latch = function[header].predecessors[back_edge];
    while function[latch].terminator.condition().is_none() {
        let &[before] = function[latch].predecessors.as_slice() else { return None };
        latch = before;
    }
    let test = &function[function[latch].terminator.condition()?];
    let carries_mask = |phi: &Value| {
        matches!(test.op, Op::Any | Op::LocalAny(_)) && function[*phi].args[back_edge] == test.args[0]
    };
    function[header].phis.iter().copied().find(carries_mask)
}
