//! Accesses whose lanes are at known distances from each other, as vector moves and shuffles.

use coxa_ir::Space;

use super::addresses::Scattered;
use super::emitter::Emitter;
use super::memory::Transfer;
use crate::llvm::{BranchWeights, Operand, Ty};

/// A load may read up to this many times the bytes that its lanes need, and then pick those out.
const MAX_OVERREAD: u32 = 4;

const PIECE_BYTES: u32 = 32;
const PAGE_BYTES: u32 = 4096;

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
        let may_overread = || match rows {
            [row] if !transfer.is_store() => self.is_in_active_page(transfer, row),
            _ => Ty::BOOL.constant(0),
        };
        self.transfer_runs(transfer, &runs, &may_overread, &|| match rows {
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

    /// Whether all of a row lies in one page, which an active lane reads. Reading the other lanes too cannot fault then.
    fn is_in_active_page(&self, transfer: &Transfer, row: &LaneRun) -> Operand {
        let writer = &self.writer;
        let Some(room) = PAGE_BYTES.checked_sub(span(&row.offsets, transfer)) else {
            return Ty::BOOL.constant(0);
        };
        let start = writer.with_constant(
            "and",
            writer.cast("ptrtoint", row.pointer, Ty::I64),
            (PAGE_BYTES - 1).into(),
        );
        writer.both(writer.compare("icmp ule", start, Ty::I64.constant(room.into())), self.any(transfer.mask))
    }

    /// `may_overread` says whether a load may ignore a partial mask. `scattered` gives the same addresses lane by lane,
    /// as a fallback for masks that vector moves cannot apply.
    pub fn transfer_runs(
        &self,
        transfer: &Transfer,
        runs: &[LaneRun],
        may_overread: &dyn Fn() -> Operand,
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
            let tries_page = !maskable && !transfer.is_store();
            let is_whole =
                if tries_page { self.either(transfer.is_full, may_overread) } else { transfer.is_full };
            self.if_else(is_whole, BranchWeights::Likely, |full| match (full, maskable) {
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
        // A shuffle spreads values that are narrower than a dword, which LLVM would insert a lane at a time.
        let is_shared = |run: &LaneRun| {
            run.offsets.iter().all(|&offset| offset == 0) && (size < 4 || run.offsets.len() == 1)
        };
        if transfer.pieces.len() == 1 && !masked && runs.iter().all(is_shared) {
            let insert = |vector: Operand, (index, run): (u32, &LaneRun)| {
                let pointer = writer.offset(run.pointer, transfer.pieces[0].into());
                writer.insert(vector, self.load_piece(transfer, transfer.element, pointer), index)
            };
            let values = (0..).zip(runs).fold(transfer.element.times(self.lanes).poison(), insert);
            let length = self.lanes / runs.len() as u32;
            let values = if length > 1 && runs.len() > 1 {
                writer.assign(values.ty, format_args!("freeze {values}"))
            } else {
                values
            };
            return vec![writer.shuffle(values, (0..self.lanes).map(|lane| lane / length))];
        }
        if let ([run], [piece]) = (runs, &transfer.pieces[..])
            && !masked
            && !transfer.is_wide
            && !is_dense(&run.offsets, transfer)
            && span(&run.offsets, transfer) > PIECE_BYTES
        {
            return vec![self.load_sparse(transfer, run, *piece)];
        }
        let spans: Vec<Operand> = runs.iter().map(|run| self.load_span(transfer, run, masked)).collect();
        if transfer.is_copy {
            let records = |(run, &span): (&LaneRun, &Operand)| {
                let record = |offset: u32| transfer.pieces.iter().map(move |piece| (offset + piece) / size);
                writer.shuffle(span, run.offsets.iter().copied().flat_map(record))
            };
            return self
                .shares(writer.concatenate(&runs.iter().zip(&spans).map(records).collect::<Vec<_>>()));
        }
        let piece = |&piece: &u32| {
            let pick = |(run, &span): (&LaneRun, &Operand)| {
                writer.shuffle(span, run.offsets.iter().map(|offset| (offset + piece) / size))
            };
            writer.concatenate(&runs.iter().zip(&spans).map(pick).collect::<Vec<_>>())
        };
        transfer.pieces.iter().map(piece).collect()
    }

    /// Covers the span with whole registers, of which the last overlaps the one before. LLVM would load the end of a span
    /// in ever smaller pieces, and then pick lanes one at a time.
    fn load_sparse(&self, transfer: &Transfer, run: &LaneRun, piece: u32) -> Operand {
        let size = transfer.element.bits() / 8;
        let last = span(&run.offsets, transfer) - PIECE_BYTES;
        let starts: Vec<u32> = (0..last).step_by(PIECE_BYTES as usize).chain([last]).collect();
        let load = |&start: &u32| {
            let pointer = self.writer.offset(run.pointer, start.into());
            self.writer.load_volatile(transfer.element.times(PIECE_BYTES / size), pointer, 1)
        };
        let overlap = last.next_multiple_of(PIECE_BYTES) - last;
        let place = |at: u32| if at < last + overlap { at } else { at + overlap };
        let registers = self.writer.concatenate(&starts.iter().map(load).collect::<Vec<_>>());
        self.writer.shuffle(registers, run.offsets.iter().map(|offset| place(offset + piece) / size))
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
        let place = |(lane, piece): (u32, u32)| match transfer.is_copy {
            true => lane * transfer.pieces.len() as u32 + piece,
            false => piece * self.lanes + lane,
        };
        let sources = elements(transfer, run).into_iter().map(place);
        let values = writer.shuffle(writer.concatenate(&transfer.stored), sources);
        if !masked {
            return self.store_lanes(transfer, values, run.pointer);
        }
        let mask = self.mask_in_memory_order(transfer, run);
        if transfer.space == Space::Global {
            let args = [values, run.pointer, Ty::I32.constant(1), mask];
            writer.call(&format!("llvm.masked.store.{}.p0", values.ty.suffix()), Ty::VOID, &args);
        } else {
            writer.store(
                writer.select(mask, values, self.load_for_blend(values.ty, run.pointer)),
                run.pointer,
                1,
            );
        }
    }

    /// Loads what a store under a mask must keep. LLVM would make a plain load, a select and the store into one masked
    /// store, which is many times slower on some processors.
    pub fn load_for_blend(&self, ty: Ty, pointer: Operand) -> Operand {
        match self.options.host.splits_masked_stores() {
            true => self.writer.load_volatile(ty, pointer, 1),
            false => self.writer.load(ty, pointer, 1),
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
