//! Prefetches what later workgroups will touch. A block of several rows works on many short pieces of memory at once,
//! which the hardware prefetcher does not follow.
//!
//! A strip's frame outlives its workgroup. So each chosen access keeps its last address there, and predicts that the
//! next workgroup takes the same step. That also predicts the next iteration of a grid-stride loop.

use std::mem::offset_of;

use coxa_ir::analysis::{DominatorTree, Loop, Loops, Uniformity};
use coxa_ir::{Binary, Function, Input, Op, Space, Unary, Value};
use coxa_workgroup::Context;

use super::emitter::Emitter;
use super::memory::Transfer;
use super::runs::{LaneRun, span};
use super::{Options, frames};
use crate::llvm::{BranchWeights, Operand, Ty};

const LINE_BYTES: u32 = 64;
/// LLVM's numbers for the levels of the cache.
const FIRST_LEVEL: u64 = 3;
const SECOND_LEVEL: u64 = 2;
const WORKGROUPS_AHEAD: u64 = 2;
/// A kernel's further accesses mostly touch the same cache lines.
const MAX_ACCESSES: usize = 12;
const MAX_LINES: u32 = 8;
/// A stream is fetched at least this many bytes ahead, if each workgroup takes no more than the next.
const STREAM_DISTANCE: u64 = 2048;
const MAX_STREAM_STEP: u64 = 16 << 10;
const MAX_DEPTH: u32 = 10;
/// The history of one access: its last address, then its last step.
const ENTRY_BYTES: u32 = 16;
/// The bytes of each frame that hold last addresses and steps, if any access is chosen.
pub const HISTORY_BYTES: u32 = ENTRY_BYTES * MAX_ACCESSES as u32;

/// Selects accesses that are outside loops or in interleaved ones, spread evenly over the kernel.
pub fn select_accesses(
    function: &Function,
    dominators: &DominatorTree,
    loops: &Loops,
    uniformity: &Uniformity,
    options: &Options,
) -> Vec<Value> {
    let has_rows = options.block.is_some_and(|[_, y, z]| y * z > 1);
    let mut is_wanted: Vec<bool> =
        loops.depths(function).into_iter().map(|depth| has_rows && depth == 0).collect();
    let takes_turns = |each: &&Loop| {
        each.latches.iter().any(|&latch| {
            function[latch]
                .predecessors
                .iter()
                .any(|&from| frames::suspension(function, from) == Some(Op::Yield))
        })
    };
    for each in
        loops.0.iter().filter(takes_turns).filter(|_| !function.may_wait && !function.signature.is_fragment)
    {
        each.blocks.iter().for_each(|block| is_wanted[block.index()] = true);
    }
    let suits = |&value: &Value| {
        let inst = &function[value];
        matches!(inst.op, Op::Load(access) | Op::Store(access) if access.space == Space::Global)
            && is_wanted[inst.block.index()]
            && !uniformity.is_uniform(inst.args[1])
            && !(function.is_fused && known_step(function, value).is_some())
    };
    let all: Vec<Value> =
        dominators.order.iter().flat_map(|&block| function[block].values()).filter(suits).collect();
    let count = all.len().min(MAX_ACCESSES);
    (1..=count).map(|part| all[part * all.len() / count - 1]).collect()
}

/// How far an access moves from one workgroup to the next.
fn known_step(function: &Function, access: Value) -> Option<u64> {
    let address = &function[function[access].args[1]];
    let (Op::Address { .. }, &[_, _, offsets, base]) = (address.op, &address.args[..]) else { return None };
    function.pattern_of(offsets)?;
    step_between_workgroups(function, base, 0).filter(|&step| step <= MAX_STREAM_STEP)
}

/// How much a uniform integer grows from one workgroup to the next along x, if it never wraps.
fn step_between_workgroups(function: &Function, value: Value, depth: u32) -> Option<u64> {
    let inst = &function[value];
    let of = |index: usize| step_between_workgroups(function, inst.args[index], depth + 1);
    let constant = || function.constant_of(inst.args[1]);
    match inst.op {
        _ if depth > MAX_DEPTH => None,
        Op::Input(Input::WorkgroupId(0)) => Some(1),
        Op::Binary(Binary::Add | Binary::Or) => of(0)?.checked_add(of(1)?),
        Op::Binary(Binary::Mul) if constant().is_some() => of(0)?.checked_mul(constant()?),
        Op::Binary(Binary::ShiftLeft) if constant().is_some() => of(0)?.checked_shl(constant()? as u32),
        Op::Unary(Unary::ZeroExtend | Unary::SignExtend | Unary::Truncate) | Op::Binary(Binary::Pack) => {
            of(0)
        }
        Op::Phi => None,
        _ => (0..inst.args.len()).all(|index| of(index) == Some(0)).then_some(0),
    }
}

impl Emitter<'_> {
    pub fn prefetch(&self, transfer: &Transfer, runs: &[LaneRun]) {
        if self.function.is_fused {
            self.fetch_stream(transfer, runs);
        }
        let Some(index) = self.prefetched.iter().position(|&access| access == transfer.value) else { return };
        let lines = |run: &LaneRun| span(&run.offsets, transfer).div_ceil(LINE_BYTES);
        if runs.iter().map(lines).sum::<u32>() <= MAX_LINES {
            let mut is_large =
                self.writer.resize(self.field(Ty::integer(8), offset_of!(Context, is_large)), 1);
            if self.options.block.is_none_or(|[_, y, z]| y * z == 1) {
                // It is in a grid-stride loop, whose launch has few work-items for its data.
                is_large = Ty::BOOL.constant(1);
            }
            self.writer.if_else(is_large, BranchWeights::Unknown, |is_large| {
                if is_large {
                    self.fetch_ahead(index, runs, lines);
                }
                Vec::new()
            });
        }
    }

    /// Where each workgroup reads on from the last, fetches what one that is some way ahead will read. In fused code
    /// each access comes round once for a workgroup, too seldom for the hardware prefetcher.
    fn fetch_stream(&self, transfer: &Transfer, runs: &[LaneRun]) {
        let function = self.function;
        let address = &function[function[transfer.value].args[1]];
        let step =
            known_step(function, transfer.value).filter(|&step| step > 0 && transfer.space == Space::Global);
        let Some((step, offsets)) = step.and_then(|step| Some((step, function.pattern_of(address.args[2])?)))
        else {
            return;
        };
        let bytes = transfer.bytes * self.lanes;
        let span = offsets.iter().max().map_or(0, |most| most.saturating_add(transfer.bytes.into()));
        let is_dense =
            bytes >= LINE_BYTES && span <= 2 * u64::from(bytes) && !self.is_in_loop[self.block.get().index()];
        if is_dense {
            let ahead = self.writer.offset(runs[0].pointer, STREAM_DISTANCE.next_multiple_of(step) as i64);
            for line in (0..span as i64).step_by(LINE_BYTES as usize) {
                self.fetch_line(self.writer.offset(ahead, line), FIRST_LEVEL);
            }
        }
    }

    /// For reading, into a level of the data cache.
    fn fetch_line(&self, place: Operand, level: u64) {
        let [kind, level, cache] = [0, level, 1].map(|hint| Ty::I32.constant(hint));
        self.writer.call("llvm.prefetch.p0", Ty::VOID, &[place, kind, level, cache]);
    }

    fn fetch_ahead(&self, index: usize, runs: &[LaneRun], lines: impl Fn(&LaneRun) -> u32) {
        let writer = &self.writer;
        let last = writer.offset(
            self.frame.get(),
            i64::from(self.spills.frame_bytes) + i64::from(ENTRY_BYTES) * index as i64,
        );
        let address = writer.cast("ptrtoint", runs[0].pointer, Ty::I64);
        let step = writer.binary("sub", address, writer.load(Ty::I64, last, 8));
        writer.store(address, last, 8);
        let step_before = writer.load(Ty::I64, writer.offset(last, 8), 8);
        writer.store(step, writer.offset(last, 8), 8);
        // Takes the smaller of the last two steps, since the step at the end of a row of workgroups is long or
        // backwards.
        let usual = writer.intrinsic("umin", &[step, step_before]);
        let distance = writer.with_constant("mul", usual, WORKGROUPS_AHEAD);
        for run in runs {
            let ahead = writer.index(run.pointer, distance, 1);
            for line in 0..lines(run) {
                let place = writer.offset(ahead, (line * LINE_BYTES).into());
                self.fetch_line(place, SECOND_LEVEL);
            }
        }
    }
}
