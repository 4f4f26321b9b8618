//! Operations that are done one lane at a time: by a gather, by a loop over the mask, or by a call to the runtime.

use std::cell::{Cell, RefCell};
use std::mem::offset_of;

use coxa_ir::{Space, Value};
use coxa_workgroup::{Context, Request, Service, state};

use super::Simd;
use super::addresses::Scattered;
use super::emitter::{CONTEXT, Emitter};
use super::memory::Transfer;
use crate::llvm::{BranchWeights, Operand, Ty};

/// The size of one row of `Request::data`.
const ROW_BYTES: u32 = 256;
/// The loop over a full mask is unrolled if the strip has at most this many registers.
const MAX_UNROLLED_REGISTERS: u32 = 2;
/// How many lanes' addresses an unrolled loop fetches at a time.
const BATCH_LANES: usize = 8;

impl Emitter<'_> {
    pub fn request_field(&self, offset: usize) -> Operand {
        self.writer.offset(CONTEXT, (offset_of!(Context, request) + offset) as i64)
    }

    pub fn request_addresses(&self) -> Operand {
        self.request_field(offset_of!(Request, addresses))
    }

    /// The row for the dword at this offset in a lane's value. A vector of `i64` fills it and the next.
    pub fn request_row(&self, byte_offset: u32) -> Operand {
        self.request_field(offset_of!(Request, data) + (byte_offset / 4 * ROW_BYTES) as usize)
    }

    /// The address of one lane of a vector that is in memory.
    pub fn lane_of(&self, row: Operand, element: Ty, lane: Operand) -> Operand {
        self.writer.index(row, lane, element.bits() / 8)
    }

    fn unrolls_lanes(&self) -> bool {
        self.lanes <= MAX_UNROLLED_REGISTERS * self.options.host.register_lanes().max(8)
    }

    /// Calls `body` with the number and the address of each lane in the mask, in ascending order.
    pub fn for_each_lane(&self, mask: Operand, addresses: Scattered, body: impl Fn(Operand, Operand)) {
        let writer = &self.writer;
        let index_type = addresses.index.ty.one_lane();
        writer.store(addresses.index, self.request_addresses(), 64);
        let pointer = |lane: Operand| {
            let index =
                writer.load_volatile(index_type, self.lane_of(self.request_addresses(), index_type, lane), 4);
            writer.index(addresses.base, index, addresses.scale)
        };
        if mask.is_true() && self.unrolls_lanes() {
            // A processor may hold a load back until it knows the address of each store before it.
            for first in (0..self.lanes).step_by(BATCH_LANES) {
                let lanes = (first..self.lanes).take(BATCH_LANES).map(|lane| Ty::I64.constant(lane.into()));
                let batch: Vec<(Operand, Operand)> = lanes.map(|lane| (lane, pointer(lane))).collect();
                batch.into_iter().for_each(|(lane, pointer)| body(lane, pointer));
            }
            return;
        }
        let lanes = writer.resize(self.bits_of(mask), 64);
        let before = writer.current();
        let [header, done] = [writer.label(), writer.label()];
        let left = writer.local(Ty::I64);
        let repeat_while = |left: Operand| {
            writer.branch(
                writer.compare("icmp ne", left, Ty::I64.constant(0)),
                BranchWeights::Likely,
                [header, done],
            )
        };
        repeat_while(lanes);
        writer.start(header);
        let lane = writer.intrinsic("cttz", &[left, Ty::BOOL.constant(1)]);
        body(lane, pointer(lane));
        let rest = writer.binary("and", left, writer.with_constant("sub", left, 1));
        writer.phi(header, left, [(lanes, before), (rest, writer.current())]);
        repeat_while(rest);
        writer.start(done);
    }

    /// As [`Self::for_each_lane`], with a second copy for a full mask if the access is in a loop.
    pub fn for_each_lane_quickly(
        &self,
        mask: Operand,
        addresses: Scattered,
        body: impl Fn(Operand, Operand),
    ) {
        if !self.unrolls_lanes() || !self.is_in_loop[self.block.get().index()] {
            return self.for_each_lane(mask, addresses, body);
        }
        self.if_else(self.all(mask), BranchWeights::Likely, |is_full| {
            self.for_each_lane(if is_full { mask.ty.constant(1) } else { mask }, addresses, &body);
            Vec::new()
        });
    }

    /// Lanes outside the mask load zero.
    pub fn transfer_scattered(
        &self,
        transfer: &Transfer,
        addresses: Scattered,
        mask: Operand,
    ) -> Vec<Operand> {
        if transfer.is_copy {
            return self.copy_scattered(transfer, addresses, mask);
        }
        let writer = &self.writer;
        let element = transfer.element;
        let ty = element.times(self.lanes);
        let distance = |piece: u32| i64::from(piece / 4 * addresses.dword_stride);
        if !transfer.is_store() && self.options.host.has_masked_moves(element.bits()) {
            let is_record = transfer.pieces.len() > 1 && transfer.bytes <= 16 && addresses.dword_stride == 4;
            let is_whole = match is_record && self.unrolls_lanes() {
                true if transfer.space == Space::Global => transfer.is_full,
                true => self.all(mask),
                false => Ty::BOOL.constant(0),
            };
            return self.if_else(is_whole, BranchWeights::Likely, |is_whole| match is_whole {
                true => self.load_records(transfer, addresses),
                false => self.gather_pieces(transfer, addresses, mask),
            });
        }
        if !transfer.is_store() && element.bits() < 32 && mask.is_true() && self.unrolls_lanes() {
            let lanes = Cell::new(ty.poison());
            self.for_each_lane(mask, addresses, |lane, pointer| {
                let lane = lane.as_constant().expect("the loop is unrolled") as u32;
                lanes.set(writer.insert(lanes.get(), writer.load_volatile(element, pointer, 1), lane));
            });
            return vec![lanes.get()];
        }
        for (index, &piece) in transfer.pieces.iter().enumerate() {
            writer.store(
                transfer.stored.get(index).copied().unwrap_or(ty.constant(0)),
                self.request_row(piece),
                64,
            );
        }
        self.for_each_lane(mask, addresses, |lane, pointer| {
            if transfer.is_wide {
                return self.move_record(transfer, lane, pointer);
            }
            for &piece in &transfer.pieces {
                let inside = self.lane_of(self.request_row(piece), element, lane);
                let outside = writer.offset(pointer, distance(piece));
                let (from, to) = if transfer.is_store() { (inside, outside) } else { (outside, inside) };
                writer.store(writer.load_volatile(element, from, 1), to, 1);
            }
        });
        let loaded = transfer.pieces.iter().filter(|_| !transfer.is_store());
        loaded.map(|&piece| writer.load(ty, self.request_row(piece), 64)).collect()
    }

    /// A store of one dword or less whose lanes all have the same address. The last lane of the mask wins.
    pub fn store_last_lane(&self, transfer: &Transfer, address: Value) {
        let writer = &self.writer;
        let inside = self.is_inside(
            transfer.space,
            self.native(address),
            self.function[address].known_bits.max,
            transfer.bytes,
        );
        let lanes = writer.resize(self.bits_of(transfer.mask), 64);
        let happens = writer.both(writer.compare("icmp ne", lanes, Ty::I64.constant(0)), inside);
        self.if_else(happens, BranchWeights::Unknown, |happens| {
            if happens {
                let lane =
                    writer.with_constant("xor", writer.intrinsic("ctlz", &[lanes, Ty::BOOL.constant(1)]), 63);
                writer.store(transfer.stored[0], self.request_row(0), 64);
                let last = writer.load(
                    transfer.element,
                    self.lane_of(self.request_row(0), transfer.element, lane),
                    1,
                );
                writer.store(last, self.pointer(transfer.space, self.native(address)), 1);
            }
            Vec::new()
        });
    }

    /// Moves all of one lane's pieces at once, between memory and the request's rows.
    fn move_record(&self, transfer: &Transfer, lane: Operand, pointer: Operand) {
        let writer = &self.writer;
        let element = transfer.element;
        let size = transfer.element.bits() / 8;
        let ty = element.times(transfer.bytes / size);
        let inside = |piece: u32| self.lane_of(self.request_row(piece), element, lane);
        if transfer.is_store() {
            let insert = |record, &piece: &u32| {
                writer.insert(record, writer.load_volatile(element, inside(piece), 1), piece / size)
            };
            return self.store_lanes(transfer, transfer.pieces.iter().fold(ty.poison(), insert), pointer);
        }
        let record = self.load_lanes(transfer, ty, pointer);
        for &piece in &transfer.pieces {
            writer.store(writer.extract(record, Ty::I32.constant(u64::from(piece / size))), inside(piece), 1);
        }
    }

    /// Two dwords that could be the halves of one value are gathered together.
    fn gather_pieces(&self, transfer: &Transfer, addresses: Scattered, mask: Operand) -> Vec<Operand> {
        let writer = &self.writer;
        let at = |element: Ty, piece: u32| {
            let base = writer.offset(addresses.base, i64::from(piece / 4 * addresses.dword_stride));
            self.gather(element.times(self.lanes), Scattered { base, ..addresses }, mask)
        };
        let gather = |pieces: &[u32]| match *pieces {
            [low, _] => {
                let pair = at(Ty::I64, low);
                vec![writer.resize(pair, 32), writer.high_half(pair)]
            }
            _ => vec![at(transfer.element, pieces[0])],
        };
        transfer
            .pieces
            .chunk_by(|low, high| transfer.is_wide && low / 8 == high / 8)
            .flat_map(gather)
            .collect()
    }

    /// One load for each lane and a transposition cost less than a gather for each piece.
    fn load_records(&self, transfer: &Transfer, addresses: Scattered) -> Vec<Operand> {
        let writer = &self.writer;
        let size = transfer.element.bits() / 8;
        let count = transfer.bytes / size;
        let records = RefCell::new(Vec::new());
        let is_of_pairs = (transfer.element, count) == (Ty::I32, 2);
        let record = if is_of_pairs { Ty::I64 } else { transfer.element.times(count) };
        self.for_each_lane(Ty::BOOL.constant(1), addresses, |_, pointer| {
            records.borrow_mut().push(self.load_lanes(transfer, record, pointer));
        });
        if is_of_pairs {
            return self.pieces_of_pairs(&records.into_inner());
        }
        if transfer.is_of_quads() {
            return self.pieces_of_quads(transfer, &records.into_inner());
        }
        let all = writer.concatenate(&records.into_inner());
        let column =
            |&piece: &u32| writer.shuffle(all, (0..self.lanes).map(|lane| lane * count + piece / size));
        transfer.pieces.iter().map(column).collect()
    }

    fn gather(&self, ty: Ty, addresses: Scattered, mask: Operand) -> Operand {
        let pointers = self.writer.index(addresses.base, addresses.index, addresses.scale);
        let name = format!("llvm.masked.gather.{}.{}", ty.suffix(), pointers.ty.suffix());
        self.writer.call(&name, ty, &[pointers, Ty::I32.constant(1), mask, ty.constant(0)])
    }

    /// Each lane of `values`, from the lane that `sources` names.
    pub fn permute(&self, values: Operand, sources: Operand) -> Operand {
        let writer = &self.writer;
        if self.options.host.simd == Simd::Avx512 && self.lanes >= 32 {
            return self.permute_pairs(values, sources);
        }
        if self.options.host.simd == Simd::Avx2 && self.lanes <= 32 {
            let register = |vector: Operand, first: u32| writer.shuffle(vector, first..first + 8);
            let firsts = || (0..self.lanes).step_by(8);
            let result = |first: u32| {
                let sources = register(sources, first);
                let from = |first: u32| {
                    writer.call("llvm.x86.avx2.permd", sources.ty, &[register(values, first), sources])
                };
                let is_from =
                    |first: u32| writer.compare("icmp sge", sources, sources.ty.constant(first.into()));
                firsts()
                    .skip(1)
                    .fold(from(0), |earlier, first| writer.select(is_from(first), from(first), earlier))
            };
            return writer.concatenate(&firsts().map(result).collect::<Vec<_>>());
        }
        writer.store(values, self.request_row(0), 64);
        self.gather(
            values.ty,
            Scattered { base: self.request_row(0), index: sources, scale: 4, dword_stride: 4 },
            values.ty.with_bits(1).constant(1),
        )
    }

    /// AVX-512 picks from two registers at once.
    fn permute_pairs(&self, values: Operand, sources: Operand) -> Operand {
        let writer = &self.writer;
        let register = |vector: Operand, first: u32| writer.shuffle(vector, first..first + 16);
        let result = |first: u32| {
            let sources = register(sources, first);
            let from = |first: u32| {
                let args = [register(values, first), sources, register(values, first + 16)];
                writer.call("llvm.x86.avx512.vpermi2var.d.512", sources.ty, &args)
            };
            if self.lanes == 32 {
                return from(0);
            }
            writer.select(writer.compare("icmp sge", sources, sources.ty.constant(32)), from(32), from(0))
        };
        writer.piecewise(self.lanes, 16, result)
    }

    pub fn serve(&self, service: Service, instruction: Value) {
        let writer = &self.writer;
        let origin = self.function[instruction].origin;
        let (field, convention) = match service {
            Service::Load { .. } | Service::Store { .. } | Service::Atomic { .. } => {
                (offset_of!(Context, serve_rarely), "preserve_allcc ")
            }
            _ => (offset_of!(Context, serve), ""),
        };
        let function = self.field(Ty::POINTER, field);
        let served = writer.assign(
            Ty::BOOL,
            format_args!(
                "call {convention}zeroext i1 {function:#}({CONTEXT}, i32 {}, {}, i32 {})",
                service.encode() as i32,
                self.strip.get(),
                origin as i32
            ),
        );
        writer.require(served, || writer.line(format_args!("ret i32 {}", state::FAILED)));
    }

    /// Asks the runtime to make an access. Each value comes with its byte offset in a lane's data.
    pub fn serve_access(
        &self,
        service: Service,
        access: Value,
        values: impl IntoIterator<Item = (u32, Operand)>,
    ) {
        let writer = &self.writer;
        let args = &self.function[access].args;
        writer.store(writer.resize(self.actual_address(args[1]), 64), self.request_addresses(), 64);
        writer.store(
            writer.resize(self.bits_of(self.vector(args[0])), 64),
            self.request_field(offset_of!(Request, mask)),
            8,
        );
        for (offset, value) in values {
            writer.store(writer.resize(value, 32), self.request_row(offset), 64);
            if value.ty.bits() == 64 {
                writer.store(writer.high_half(value), self.request_row(offset + 4), 64);
            }
        }
        self.serve(service, access);
    }

    /// The result that the runtime left at this offset in each lane's data.
    pub fn served_value(&self, offset: u32, element: Ty) -> Operand {
        let row = |offset: u32| self.writer.load(Ty::I32.times(self.lanes), self.request_row(offset), 64);
        if element == Ty::I64 {
            self.writer.pack(row(offset), row(offset + 4))
        } else {
            self.writer.resize(row(offset), element.bits())
        }
    }

    pub fn transfer_by_service(&self, transfer: &Transfer) -> Vec<Operand> {
        if transfer.is_copy {
            return self.copy_in_pieces(transfer, |transfer| self.transfer_by_service(transfer));
        }
        let space = transfer.space;
        let bytes = transfer.bytes as u8;
        let service = if transfer.is_store() {
            Service::Store { space, bytes }
        } else {
            Service::Load { space, bytes }
        };
        self.serve_access(
            service,
            transfer.value,
            transfer.pieces.iter().copied().zip(transfer.stored.iter().copied()),
        );
        let loaded = transfer.pieces.iter().filter(|_| !transfer.is_store());
        loaded.map(|&piece| self.served_value(piece, transfer.element)).collect()
    }
}
