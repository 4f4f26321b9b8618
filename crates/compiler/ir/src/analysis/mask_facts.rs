//! Each `Bool`, in any one lane, as a boolean function of the comparisons that it was made from. This is what shows
//! that EXEC after an `if` or a loop is EXEC before it.
//!
//! An atom stands for the latest result of an instruction that logic cannot see into, or for the edge by which a
//! block was last entered. A value's function has only atoms from earlier in reverse postorder. There is a path to
//! each of those that avoids the value, so none can run again between the value and a place that it dominates.
//! Hence a function holds wherever its value may be used, and never goes stale as a loop goes round.
//!
//! - A phi at a join is a choice by edge. On an edge taken because a vote found a mask empty, that mask is false in
//!   every lane. The vote counts only if there is no other way from it to the edge.
//! - A loop's phi is guessed to stay inside the mask that it started with, or to be the lanes that have left the
//!   loop. A guess is assumed at the header and checked on every edge, which proves it by induction. If any fails,
//!   all is done again with a weaker one.
//! - A mask has a lane if it includes the first EXEC, or one that a vote on every way there found to have a lane.
//!
//! A phi of a loop that has two ways in, and a function too large to build, become atoms, of which nothing is
//! known. Every block must be reachable.

use rustc_hash::FxHashMap;

use super::Flow;
use super::bdd::{Bdd, Diagrams};
use crate::{Binary, Block, Function, Input, Op, Terminator, Type, Unary, Value};

/// A guess about a loop's phi, from the strongest to the weakest, which its back edges must bear out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Guess {
    /// The lanes that entered the loop and are no longer in its EXEC.
    Departed,
    /// Some of the lanes that it started with or, if it started with none, of those that entered the loop.
    Subset,
    Anything,
}

const MAX_GUESSING_ROUNDS: usize = 4;
/// How many masks are remembered, in each block, to have a lane.
const REMEMBERED_MASKS: usize = 8;

/// The atoms that a block's phis brought in, which follow `last`, and what they equal on each edge.
#[derive(Clone, Default)]
struct Entry {
    last: u32,
    atoms: Vec<EntryAtom>,
}

#[derive(Clone, Copy)]
enum EntryAtom {
    /// True on the edge with this index.
    Edge(usize),
    Phi(Value),
}

pub struct MaskFacts {
    pub diagrams: Diagrams,
    functions: Vec<Option<Bdd>>,
    /// For each value, the latest atom that exists once it does.
    horizon: Vec<u32>,
    entries: Vec<Entry>,
    /// For each block, masks that have a lane there.
    occupied: Vec<Vec<Bdd>>,
}

impl MaskFacts {
    pub fn new(function: &Function, flow: &Flow) -> Self {
        let mut guesses = FxHashMap::default();
        for round in 0.. {
            let first_guess = if round < MAX_GUESSING_ROUNDS { Guess::Departed } else { Guess::Anything };
            if round == MAX_GUESSING_ROUNDS {
                guesses.values_mut().for_each(|guess| *guess = Guess::Anything);
            }
            let mut facts = Self::of_floating_values(function);
            let mut claims = Vec::new();
            for &block in &flow.order {
                facts.enter(
                    function,
                    flow,
                    block,
                    &mut |phi| *guesses.entry(phi).or_insert(first_guess),
                    &mut claims,
                );
                function[block].body.iter().for_each(|&value| facts.define(function, value));
            }
            claims.retain(|claim| !facts.bears_out(function, claim));
            if claims.is_empty() {
                flow.order.iter().for_each(|&block| facts.note_occupied_masks(function, flow, block));
                return facts;
            }
            for Claim { phi, exec, .. } in claims {
                guesses.insert(phi, if exec.is_some() { Guess::Subset } else { Guess::Anything });
            }
        }
        unreachable!("the last round claims nothing")
    }

    fn of_floating_values(function: &Function) -> Self {
        let mut diagrams = Diagrams::default();
        let of_floating = |inst: &crate::Inst| match inst.op {
            _ if inst.ty != Type::Bool => None,
            Op::Const(bits) => Some(if bits == 0 { Bdd::FALSE } else { Bdd::TRUE }),
            op => op.is_floating().then(|| diagrams.new_atom()),
        };
        let functions: Vec<Option<Bdd>> = function.insts.iter().map(of_floating).collect();
        let horizon = vec![diagrams.atoms(); functions.len()];
        let entries = vec![Entry::default(); function.blocks.len()];
        Self { diagrams, functions, horizon, entries, occupied: vec![Vec::new(); function.blocks.len()] }
    }

    /// Panics unless the value is a `Bool` that the analysis saw.
    pub fn of(&self, value: Value) -> Bdd {
        self.functions[value.index()].expect("a boolean that was analysed")
    }

    /// Whether a mask is known to have a lane whenever `block` runs.
    pub fn has_lane(&mut self, mask: Value, block: Block) -> bool {
        let mask = self.of(mask);
        self.occupied[block.index()].iter().any(|&inner| self.diagrams.implies(inner, mask))
    }

    /// Lanes that include `lanes`, described by what is known where `value` is defined.
    pub fn as_seen_from(&mut self, value: Value, lanes: Bdd) -> Bdd {
        self.diagrams.forget_after(lanes, self.horizon[value.index()])
    }

    /// Lanes that include `lanes` of a phi of `block`, described by what is known at the end of a predecessor.
    pub fn before_edge(&mut self, function: &Function, block: Block, edge: usize, lanes: Bdd) -> Bdd {
        let entry = &self.entries[block.index()];
        let on_edge = |atom: &EntryAtom| match *atom {
            EntryAtom::Edge(index) => {
                if index == edge {
                    Bdd::TRUE
                } else {
                    Bdd::FALSE
                }
            }
            EntryAtom::Phi(phi) => self.of(function[phi].args[edge]),
        };
        let (last, values): (u32, Vec<Bdd>) = (entry.last, entry.atoms.iter().map(on_edge).collect());
        let lanes = self.diagrams.substitute(lanes, last, &values).unwrap_or(Bdd::TRUE);
        let empty = self.mask_on_edge(function, function[block].predecessors[edge], block, false);
        self.diagrams.without(lanes, empty.unwrap_or(Bdd::FALSE)).unwrap_or(lanes)
    }

    /// The mask that the nearest vote on the way to an edge found to have some lane, or to have none.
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
                return self.diagrams.and(mask, condition).filter(|_| (targets[0] == to) == has_lane);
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
                    self.diagrams.not(b).map(|not_b| [a, not_b, b])
                }
                Op::Select | Op::Merge => Some([arg(0), arg(1), arg(2)]),
                _ => None,
            };
            let known = known
                .and_then(|[condition, then, otherwise]| self.diagrams.choose(condition, then, otherwise));
            self.functions[value.index()] = Some(known.unwrap_or_else(|| self.diagrams.new_atom()));
        }
        self.horizon[value.index()] = self.diagrams.atoms();
    }

    fn entry_atom(&mut self, block: Block, atom: EntryAtom) -> Bdd {
        self.entries[block.index()].atoms.push(atom);
        self.diagrams.new_atom()
    }

    fn enter(
        &mut self,
        function: &Function,
        flow: &Flow,
        block: Block,
        guess: &mut dyn FnMut(Value) -> Guess,
        claims: &mut Vec<Claim>,
    ) {
        self.entries[block.index()].last = self.diagrams.atoms();
        let data = &function[block];
        let phis: Vec<Value> =
            data.phis.iter().copied().filter(|&phi| function[phi].ty == Type::Bool).collect();
        if data.predecessors.iter().any(|&from| flow.retreats(from, block)) {
            self.enter_loop(function, flow, block, &phis, guess, claims);
        } else if !phis.is_empty() {
            self.enter_join(function, block, &phis);
        }
        data.phis.iter().for_each(|phi| self.horizon[phi.index()] = self.diagrams.atoms());
    }

    /// A phi is a choice by edge. An edge taken only when a mask is empty matters only outside that mask.
    fn enter_join(&mut self, function: &Function, block: Block, phis: &[Value]) {
        let edges = function[block].predecessors.iter().enumerate();
        let mut edges: Vec<(usize, Option<Bdd>)> =
            edges.map(|(index, &from)| (index, self.mask_on_edge(function, from, block, false))).collect();
        edges.sort_by_key(|(_, empty)| empty.is_some());
        let mut selectors = Vec::new();
        for &(index, empty) in &edges[1..] {
            let taken = self.entry_atom(block, EntryAtom::Edge(index));
            selectors
                .push((index, self.diagrams.without(taken, empty.unwrap_or(Bdd::FALSE)).unwrap_or(taken)));
        }
        for &phi in phis {
            let args = &function[phi].args;
            let chosen =
                selectors.iter().try_fold(self.of(args[edges[0].0]), |otherwise, &(index, selector)| {
                    self.diagrams.choose(selector, self.of(args[index]), otherwise)
                });
            self.functions[phi.index()] =
                Some(chosen.unwrap_or_else(|| self.entry_atom(block, EntryAtom::Phi(phi))));
        }
    }

    fn enter_loop(
        &mut self,
        function: &Function,
        flow: &Flow,
        header: Block,
        phis: &[Value],
        guess: &mut dyn FnMut(Value) -> Guess,
        claims: &mut Vec<Claim>,
    ) {
        let predecessors = &function[header].predecessors;
        let (back, entering): (Vec<usize>, Vec<usize>) =
            (0..predecessors.len()).partition(|&edge| flow.retreats(predecessors[edge], header));
        let reducible = back.iter().all(|&edge| flow.dominates(header, predecessors[edge]));
        let initial = |facts: &Self, phi: Value| {
            let on = |edge: usize| facts.of(function[phi].args[edge]);
            Some(on(entering[0])).filter(|&first| reducible && entering.iter().all(|&edge| on(edge) == first))
        };
        let exec = loop_exec(function, header, back[0]).filter(|&phi| guess(phi) != Guess::Anything);
        let entered = exec.and_then(|phi| initial(self, phi));
        for phi in exec.into_iter().chain(phis.iter().copied().filter(|&phi| Some(phi) != exec)) {
            let start = initial(self, phi).filter(|_| guess(phi) != Guess::Anything);
            let within = if start == Some(Bdd::FALSE) { entered } else { start };
            let departs = start == Some(Bdd::FALSE) && guess(phi) == Guess::Departed;
            let exec = exec.filter(|&exec| departs && exec != phi);
            let departed =
                exec.zip(within).and_then(|(exec, within)| self.diagrams.without(within, self.of(exec)));
            let known = departed.unwrap_or_else(|| {
                let atom = self.entry_atom(header, EntryAtom::Phi(phi));
                within.and_then(|within| self.diagrams.and(within, atom)).unwrap_or(atom)
            });
            self.functions[phi.index()] = Some(known);
            claims.extend(within.map(|within| Claim {
                phi,
                within,
                exec: exec.filter(|_| departed.is_some()),
            }));
        }
    }

    /// Works out the masks that have a lane in `block`: its dominator's, its edge's, and phis of such masks.
    fn note_occupied_masks(&mut self, function: &Function, flow: &Flow, block: Block) {
        let Some(parent) = flow.parent(block) else {
            let launched = function.floating.get(&(Op::Input(Input::Launched), Type::Bool));
            self.occupied[block.index()] = vec![launched.map_or(Bdd::TRUE, |&mask| self.of(mask))];
            return;
        };
        let data = &function[block];
        let on_edges: Vec<Option<Bdd>> =
            data.predecessors.iter().map(|&from| self.mask_on_edge(function, from, block, true)).collect();
        let mut masks = self.occupied[parent.index()].clone();
        let mut forward = (0..on_edges.len()).filter(|&edge| !flow.dominates(block, data.predecessors[edge]));
        if let (Some(only), None) = (forward.next(), forward.next()) {
            masks.extend(on_edges[only]);
        }
        for &phi in data.phis.iter().filter(|&&phi| function[phi].ty == Type::Bool) {
            let arrives_occupied = |edge: usize| {
                let mask = function[phi].args[edge];
                on_edges[edge].is_some_and(|voted| self.diagrams.implies(voted, self.of(mask)))
                    || self.has_lane(mask, data.predecessors[edge])
            };
            if (0..on_edges.len()).all(arrives_occupied) {
                masks.push(self.of(phi));
            }
        }
        if masks.len() > REMEMBERED_MASKS {
            masks.drain(1..=masks.len() - REMEMBERED_MASKS);
        }
        self.occupied[block.index()] = masks;
    }

    fn bears_out(&mut self, function: &Function, claim: &Claim) -> bool {
        function[claim.phi].args.iter().enumerate().all(|(edge, &arg)| match claim.exec {
            Some(exec) => {
                self.diagrams.without(claim.within, self.of(function[exec].args[edge])) == Some(self.of(arg))
            }
            None => self.diagrams.implies(self.of(arg), claim.within),
        })
    }
}

/// That a phi stays inside `within`, and is all of it that is not in `exec` if that is given.
struct Claim {
    phi: Value,
    within: Bdd,
    exec: Option<Value>,
}

/// The phi that holds the mask for which a loop goes round again.
fn loop_exec(function: &Function, header: Block, back_edge: usize) -> Option<Value> {
    let mut latch = function[header].predecessors[back_edge];
    while function[latch].terminator.condition().is_none() {
        let &[before] = function[latch].predecessors.as_slice() else { return None };
        latch = before;
    }
    let vote = &function[function[latch].terminator.condition()?];
    let carries_mask = |phi: &Value| {
        matches!(vote.op, Op::Any | Op::LocalAny(_)) && function[*phi].args[back_edge] == vote.args[0]
    };
    function[header].phis.iter().copied().find(carries_mask)
}
