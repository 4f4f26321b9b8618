//! Accesses whose lanes are at known distances from each other, as vector moves and shuffles.

use coxa_ir::Space;

use super::addresses::Scattered;
use super::emitter::Emitter;
use super::memory::Transfer;
use crate::llvm::{BranchWeights, Operand, Ty};

/// A load may read up to this many times the bytes that its lanes need, and then pick those out.
const MAX_OVERREAD: u32 = 4;

/// Consecutive lanes, and the distance of each from `pointer`. The least distance is zero.
pub struct LaneRun {
    pub pointer: Operand,
    pub first_lane: u32,
    pub offsets: Vec<u32>,
}

pub fn span(offsets: &[u32], transfer: &Transfer) -> u32 {
    let (least, most) =
        offsets.iter().fold((u32::MAX, 0), |(least, most), &offset| (least.min(offset), most.max(offset)));
    most - least + transfer.bytes
}

/// Whether the lanes fill their span, in some order.
fn is_dense(offsets: &[u32], transfer: &Transfer) -> bool {
    let mut sorted = offsets.to_vec();
    sorted.sort_unstable();
    sorted.windows(2).all(|pair| pair[1] - pair[0] == transfer.bytes)
}

/// Whether one vector move can serve the lanes.
fn is_one_move(offsets: &[u32], transfer: &Transfer) -> bool {
    let aligned =
        offsets.iter().all(|offset| offset.abs_diff(offsets[0]) % (transfer.element.bits() / 8) == 0);
    let compact =
        aligned && span(offsets, transfer) <= MAX_OVERREAD * transfer.bytes.min(16) * offsets.len() as u32;
    is_dense(offsets, transfer) || compact && !transfer.is_store()
}

impl Emitter<'_> {
    /// Uses the longest runs that are one move each, or else a move for each lane.
    pub fn transfer_rows_of_lanes(&self, transfer: &Transfer, rows: &[LaneRun]) -> Vec<Operand> {
        let writer = &self.writer;
        let lengths = (2..=rows[0].offsets.len().ilog2()).rev().map(|power| 1usize << power);
        let every = |length: usize, suits: &dyn Fn(&[u32]) -> bool| {
            rows.iter().all(|row| row.offsets.chunks(length).all(suits))
        };
        let tight = |run: &[u32]| {
            is_one_move(run, transfer) && span(run, transfer) <= transfer.bytes * run.len() as u32
        };
        let broadcast = |run: &[u32]| {
            !transfer.is_store()
                && span(run, transfer) == transfer.bytes
                && run.len() as u32 >= self.options.host.register_lanes()
        };
        type Test<'t> = &'t dyn Fn(&[u32]) -> bool;
        let suitable: [Test; 4] =
            [&broadcast, &|run| is_dense(run, transfer), &tight, &|run| is_one_move(run, transfer)];
        let length = suitable
            .iter()
            .find_map(|suits| lengths.clone().find(|&length| every(length, suits)))
            .unwrap_or(1);
        let mut runs = Vec::new();
        for row in rows {
            for (first_lane, offsets) in (row.first_lane..).step_by(length).zip(row.offsets.chunks(length)) {
                let least = offsets.iter().copied().min().unwrap_or(0);
                runs.push(LaneRun {
                    pointer: writer.offset(row.pointer, least.into()),
                    first_lane,
                    offsets: offsets.iter().map(|offset| offset - least).collect(),
                });
            }
        }
        self.transfer_runs(transfer, &runs, &|| match rows {
            [row] => {
                let index = writer.vector(Ty::I32, row.offsets.iter().map(|&offset| offset.into()));
                Scattered { base: row.pointer, index, scale: 1, dword_stride: 4 }
            }
            _ => {
                self.scattered(
                    transfer.space,
                    self.function[transfer.value].args[1],
                    transfer.bytes,
                    transfer.mask,
                )
                .0
            }
        })
    }

    /// `scattered` gives the same addresses lane by lane, as a fallback for masks that vector moves cannot apply.
    pub fn transfer_runs(
        &self,
        transfer: &Transfer,
        runs: &[LaneRun],
        scattered: &dyn Fn() -> Scattered,
    ) -> Vec<Operand> {
        self.prefetch(transfer, runs);
        let moves = |masked: bool| self.move_runs(transfer, runs, masked);
        let dense = runs.iter().all(|run| run.offsets.len() > 1 && is_dense(&run.offsets, transfer));
        // No other thread uses a workgroup's own memory, and reading any of it cannot fault.
        let private = transfer.space != Space::Global;
        let host = &self.options.host;
        let bits = transfer.element.bits();
        let would_tear = transfer.is_wide
            && transfer.is_store()
            && 8 * transfer.bytes > bits
            && host.splits_masked_stores();
        let maskable = dense && (private || host.has_masked_moves(bits) && !would_tear);
        if private && !transfer.is_store() {
            moves(false)
        } else if maskable && private {
            moves(!transfer.mask.is_true())
        } else {
            // On some processors masked stores are slow, and masked loads start no prefetch.
            self.if_else(transfer.is_full, BranchWeights::Likely, |full| match (full, maskable) {
                (true, _) | (_, true) => moves(!full),
                _ => self.transfer_scattered(transfer, scattered(), transfer.mask),
            })
        }
    }

    fn move_runs(&self, transfer: &Transfer, runs: &[LaneRun], masked: bool) -> Vec<Operand> {
        if transfer.is_of_quads() && !masked && runs.iter().all(|run| is_dense(&run.offsets, transfer)) {
            let places = |run: &LaneRun| {
                run.offsets
                    .iter()
                    .map(|&offset| self.writer.offset(run.pointer, offset.into()))
                    .collect::<Vec<_>>()
            };
            return self.move_quads(transfer, &runs.iter().flat_map(places).collect::<Vec<_>>());
        }
        if transfer.is_store() {
            runs.iter().for_each(|run| self.store_run(transfer, run, masked));
            return Vec::new();
        }
        let writer = &self.writer;
        let size = transfer.element.bits() / 8;
        if runs[0].offsets.len() == 1 && transfer.pieces.len() == 1 {
            let insert = |vector: Operand, run: &LaneRun| {
                let lane = self.load_piece(
                    transfer,
                    transfer.element,
                    writer.offset(run.pointer, transfer.pieces[0].into()),
                );
                writer.insert(vector, lane, run.first_lane)
            };
            return vec![runs.iter().fold(transfer.element.times(self.lanes).poison(), insert)];
        }
        let spans: Vec<Operand> = runs.iter().map(|run| self.load_span(transfer, run, masked)).collect();
        let piece = |&piece: &u32| {
            let pick = |(run, &span): (&LaneRun, &Operand)| {
                writer.shuffle(span, run.offsets.iter().map(|offset| (offset + piece) / size))
            };
            writer.concatenate(&runs.iter().zip(&spans).map(pick).collect::<Vec<_>>())
        };
        transfer.pieces.iter().map(piece).collect()
    }

    fn load_span(&self, transfer: &Transfer, run: &LaneRun, masked: bool) -> Operand {
        let ty = transfer.element.times(8 * span(&run.offsets, transfer) / transfer.element.bits());
        if !masked {
            return self.load_lanes(transfer, ty, run.pointer);
        }
        let args =
            [run.pointer, Ty::I32.constant(1), self.mask_in_memory_order(transfer, run), ty.constant(0)];
        self.writer.call(&format!("llvm.masked.load.{}.p0", ty.suffix()), ty, &args)
    }

    fn store_run(&self, transfer: &Transfer, run: &LaneRun, masked: bool) {
        let writer = &self.writer;
        let sources = elements(transfer, run).into_iter().map(|(lane, piece)| piece * self.lanes + lane);
        let values = writer.shuffle(writer.concatenate(&transfer.stored), sources);
        if !masked {
            return self.store_lanes(transfer, values, run.pointer);
        }
        let mask = self.mask_in_memory_order(transfer, run);
        if transfer.space == Space::Global {
            let args = [values, run.pointer, Ty::I32.constant(1), mask];
            writer.call(&format!("llvm.masked.store.{}.p0", values.ty.suffix()), Ty::VOID, &args);
        } else {
            writer.store(writer.select(mask, values, writer.load(values.ty, run.pointer, 1)), run.pointer, 1);
        }
    }

    fn mask_in_memory_order(&self, transfer: &Transfer, run: &LaneRun) -> Operand {
        let lanes = elements(transfer, run).into_iter().map(|(lane, _)| lane);
        self.narrow_mask(self.writer.shuffle(self.widen_mask(transfer.mask), lanes))
    }
}

/// For each element of a dense run in memory, its lane in the strip and its place in that lane's value.
fn elements(transfer: &Transfer, run: &LaneRun) -> Vec<(u32, u32)> {
    let mut lanes: Vec<(u32, u32)> = run.offsets.iter().copied().zip(run.first_lane..).collect();
    lanes.sort_unstable();
    let count = 8 * transfer.bytes / transfer.element.bits();
    lanes.into_iter().flat_map(|(_, lane)| (0..count).map(move |piece| (lane, piece))).collect()
}
