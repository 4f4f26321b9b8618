//! Runs strips in rounds, as [`coxa_workgroup::RoundFn`] describes. Each start has a loop of its own over a set of
//! strips, and one round leads straight to the next where the sets show that it may.
//!
//! The blocks that only one start leads to are that loop's body. An *island* is such a body, or a block that several
//! starts lead to with those that it dominates. There, phis say which round is running.

use std::mem::offset_of;

use coxa_ir::{Block, Op, Terminator};
use coxa_workgroup::{Context, StripSets, state};
use rustc_hash::{FxHashMap, FxHashSet};

use super::emitter::{Emitter, Schedule};
use super::frames;
use crate::llvm::{BranchWeights, Label, Operand, Ty};

/// The most rounds that are tried after one. The executor finds any other.
const MAX_SUCCESSORS: usize = 6;
/// Code that never waits still returns about this often, so that workgroups can take turns.
const YIELDS_PER_RETURN: u64 = 32;

struct Round {
    /// Where it is entered, and the set of strips that each edge brings.
    entry: Label,
    set: Operand,
    sets: Vec<(Operand, Label)>,
    /// Where a strip's turn ends, and the strips still to run by each edge. That strip is the lowest.
    latch: Label,
    arrivals: Vec<(Operand, Label)>,
    /// The starts at which its strips may be suspended.
    exits: Vec<usize>,
    /// Whether it is one island, with at most one exit. Its strips then need not say where they arrive.
    is_simple: bool,
}

#[derive(Clone, Copy)]
struct Island {
    /// The strips that the round has still to run, of which the current one is the lowest.
    pending: Operand,
    round: Operand,
    strip: Operand,
}

struct Rounds<'l> {
    labels: &'l FxHashMap<Block, Label>,
    rounds: Vec<Round>,
    /// By their first blocks.
    islands: FxHashMap<Block, Island>,
    /// The first block of each block's island.
    heads: FxHashMap<Block, Block>,
    /// The rounds that lead to each block.
    owners: FxHashMap<Block, Vec<usize>>,
    crossings: FxHashMap<Block, Vec<(Island, Label)>>,
}

impl Emitter<'_> {
    pub fn write_rounds(&self, starts: &[Block]) {
        let writer = &self.writer;
        let blocks = &self.dominators.order;
        let labels = self.labels(blocks);
        let mut rounds = Rounds::new(self, starts, &labels);
        let (start, set) = (Operand::named(Ty::I32, "%start"), Operand::named(Ty::I64, "%strips"));
        self.write_or_reload_invariants(writer.compare("icmp eq", start, Ty::I32.constant(0)));
        rounds.rounds.iter_mut().for_each(|round| round.sets.push((set, writer.current())));
        writer.switch(
            start,
            rounds.rounds[0].entry,
            rounds.rounds.iter().map(|round| round.entry).enumerate().skip(1),
        );

        self.write_blocks(blocks, &labels, &mut rounds);

        let unfinished = writer.label();
        for (index, &start) in starts.iter().enumerate() {
            rounds.write_loop(self, index, start);
            rounds.write_successors(self, index, unfinished);
        }
        for round in &rounds.rounds {
            writer.phi(round.entry, round.set, round.sets.iter().copied());
        }
        for (head, edges) in &rounds.crossings {
            let island = rounds.islands[head];
            writer.phi(
                labels[head],
                island.pending,
                edges.iter().map(|(from, label)| (from.pending, *label)),
            );
            writer.phi(labels[head], island.round, edges.iter().map(|(from, label)| (from.round, *label)));
        }
        writer.start(unfinished);
        writer.line(format_args!("ret i32 {}", state::YIELD));
    }

    /// The address of one of the [`StripSets`].
    fn strip_set(&self, index: usize) -> Operand {
        self.writer.offset(self.field(Ty::POINTER, offset_of!(Context, states)), 8 * index as i64)
    }

    fn strips_in(&self, index: usize) -> Operand {
        self.writer.load(Ty::I64, self.strip_set(index), 8)
    }

    fn update_strips(&self, index: usize, op: &str, strips: Operand) {
        self.writer.store(self.writer.binary(op, self.strips_in(index), strips), self.strip_set(index), 8);
    }

    /// Records that these strips are suspended at a start, or have ended.
    fn record_arrival(&self, start: Option<usize>, strips: Operand) {
        let Some(start) = start else { return self.update_strips(StripSets::LIVE, "xor", strips) };
        self.update_strips(StripSets::waiting_at(start), "or", strips);
        if self.start_classes[start] == state::YIELD {
            self.update_strips(StripSets::YIELDED, "or", strips);
        }
    }
}

impl<'l> Rounds<'l> {
    fn new(emitter: &Emitter<'_>, starts: &[Block], labels: &'l FxHashMap<Block, Label>) -> Self {
        let (function, writer) = (emitter.function, &emitter.writer);
        let mut heads: FxHashMap<Block, Block> = FxHashMap::default();
        for &block in &emitter.dominators.order {
            heads.insert(block, emitter.spills.dominator_in_code(block).map_or(block, |above| heads[&above]));
        }
        let mut owners: FxHashMap<Block, Vec<usize>> = FxHashMap::default();
        let round = |(index, &start): (usize, &Block)| {
            let (mut seen, mut pending, mut exits) = (FxHashSet::default(), vec![start], Vec::new());
            while let Some(block) = pending.pop() {
                if seen.insert(block) {
                    owners.entry(block).or_default().push(index);
                    let successors = function[block].terminator.successors();
                    match frames::suspension(function, block) {
                        Some(_) => exits.push(emitter.start_indices[&successors[0]]),
                        None => pending.extend(successors),
                    }
                }
            }
            // A wave sync is tried first, since the barrier that other waves are at cannot open before it.
            exits.sort_by_key(|&exit| (emitter.start_classes[exit] != state::WAVE_SYNC, exit));
            let is_own = |block: &Block| {
                heads[block] == start || matches!(function[*block].terminator, Terminator::Trap(_))
            };
            Round {
                entry: writer.label(),
                set: writer.local(Ty::I64),
                sets: Vec::new(),
                latch: writer.label(),
                arrivals: Vec::new(),
                is_simple: exits.len() <= 1 && seen.iter().all(is_own),
                exits,
            }
        };
        let rounds = starts.iter().enumerate().map(round).collect();
        Self { labels, rounds, islands: FxHashMap::default(), heads, owners, crossings: FxHashMap::default() }
    }

    /// Closes the loop whose body is the start's island.
    fn write_loop(&self, emitter: &Emitter<'_>, index: usize, start: Block) {
        let writer = &emitter.writer;
        let round = &self.rounds[index];
        let header = self.labels[&start];
        writer.start(round.entry);
        writer.jump(header);
        writer.start(round.latch);
        let pending = if round.arrivals.is_empty() { Ty::I64.poison() } else { writer.local(Ty::I64) };
        if !round.arrivals.is_empty() {
            writer.phi(round.latch, pending, round.arrivals.iter().copied());
        }
        let rest = writer.binary("and", pending, writer.with_constant("sub", pending, 1));
        writer.phi(header, self.islands[&start].pending, [(round.set, round.entry), (rest, round.latch)]);
        let done = writer.label();
        writer.branch(
            writer.compare("icmp ne", rest, Ty::I64.constant(0)),
            BranchWeights::Likely,
            [header, done],
        );
        writer.start(done);
        if round.is_simple && !round.arrivals.is_empty() {
            let strips = writer.binary("and", round.set, emitter.strips_in(StripSets::LIVE));
            emitter.record_arrival(round.exits.first().copied(), strips);
        }
    }

    /// Goes on to a round that is sure to be allowed, or else to `unfinished`.
    fn write_successors(&mut self, emitter: &Emitter<'_>, index: usize, unfinished: Label) {
        let writer = &emitter.writer;
        let none = Ty::I64.constant(0);
        let has_yields = emitter.start_classes.contains(&state::YIELD);
        for exit in self.rounds[index].exits.clone().into_iter().take(MAX_SUCCESSORS) {
            let class = emitter.start_classes[exit];
            if class != state::WAVE_SYNC && emitter.function.may_wait {
                // The executor must be able to end the time slice.
                continue;
            }
            let strips = emitter.strips_in(StripSets::waiting_at(exit));
            let others = match class {
                state::WAVE_SYNC if has_yields => emitter.strips_in(StripSets::YIELDED),
                state::WAVE_SYNC => none,
                _ => writer.binary("xor", strips, emitter.strips_in(StripSets::LIVE)),
            };
            let mut may_run =
                writer.both(writer.compare("icmp ne", strips, none), writer.compare("icmp eq", others, none));
            if class == state::YIELD {
                let goes_on = writer.with_constant("xor", emitter.count_iteration(YIELDS_PER_RETURN), 1);
                may_run = writer.both(may_run, goes_on);
            }
            let [taken, other] = [writer.label(), writer.label()];
            writer.branch(may_run, BranchWeights::Likely, [taken, other]);
            writer.start(taken);
            writer.store(none, emitter.strip_set(StripSets::waiting_at(exit)), 8);
            if class == state::YIELD {
                writer.store(none, emitter.strip_set(StripSets::YIELDED), 8);
            }
            writer.jump(self.rounds[exit].entry);
            self.rounds[exit].sets.push((strips, taken));
            writer.start(other);
        }
        writer.jump(unfinished);
    }

    fn island(&self, emitter: &Emitter<'_>) -> Island {
        self.islands[&self.heads[&emitter.block.get()]]
    }
}

impl Schedule for Rounds<'_> {
    fn enter(&mut self, emitter: &Emitter<'_>, block: Block) {
        let writer = &emitter.writer;
        if self.heads[&block] == block {
            let pending = writer.local(Ty::I64);
            let index = emitter.start_indices.get(&block);
            let round = index.map_or_else(|| writer.local(Ty::I32), |&index| Ty::I32.constant(index as u64));
            let strip = writer.resize(writer.intrinsic("cttz", &[pending, Ty::BOOL.constant(1)]), 32);
            self.islands.insert(block, Island { pending, round, strip });
        }
        emitter.enter_strip(self.island(emitter).strip);
    }

    fn pass(&mut self, emitter: &Emitter<'_>, to: Block) {
        if self.heads[&to] == to {
            let island = self.island(emitter);
            self.crossings.entry(to).or_default().push((island, emitter.writer.current()));
        }
    }

    fn suspend(&mut self, emitter: &Emitter<'_>, _: u32, resume: Option<Block>) {
        let writer = &emitter.writer;
        let Island { pending, round, .. } = self.island(emitter);
        let owners = &self.owners[&emitter.block.get()];
        let first = &self.rounds[owners[0]];
        let start = resume.map(|resume| emitter.start_indices[&resume]);
        if !(first.is_simple && first.exits.first().copied() == start) {
            let lowest = writer.binary("and", pending, writer.binary("sub", Ty::I64.constant(0), pending));
            emitter.record_arrival(start, lowest);
        }
        writer.switch(round, first.latch, owners[1..].iter().map(|&owner| (owner, self.rounds[owner].latch)));
        owners.iter().for_each(|&owner| self.rounds[owner].arrivals.push((pending, writer.current())));
    }
}

/// The class of state in which a strip waits after this suspension.
pub fn class_of(suspension: Op) -> u32 {
    match suspension {
        Op::Barrier => state::BARRIER,
        Op::WaveSync => state::WAVE_SYNC,
        _ => state::YIELD,
    }
}
