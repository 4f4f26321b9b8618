//! Loads and stores: picks, from what is known of the address, the fastest way that is always right.

use std::mem::offset_of;

use coxa_ir::{Binary, Coherence, Op, Space, Type, Value};
use coxa_workgroup::Context;

use super::runs::Run;
use super::sweep::{Emitter, ZEROS};
use super::values::Form;
use crate::llvm::{Odds, Operand, Ty};

/// The fewest lanes that are tested together for lying side by side.
const MIN_TESTED_LANES: u32 = 8;

/// One load or store.
pub struct Transfer {
    pub value: Value,
    pub space: Space,
    /// A vector of `i1`.
    pub mask: Operand,
    /// Whether the mask has every lane.
    pub is_full: Operand,
    /// For each lane.
    pub bytes: u32,
    /// Whether another thread could see a lane's part torn, were it moved in pieces.
    pub is_wide: bool,
    /// The type of the pieces in which it is done.
    pub element: Ty,
    /// The byte offset of each piece.
    pub pieces: Vec<u32>,
    /// For a store, a vector for each piece. Empty for a load.
    pub stored: Vec<Operand>,
}

impl Transfer {
    pub fn is_store(&self) -> bool {
        !self.stored.is_empty()
    }

    /// Whether each lane has four dwords, and most of them are wanted.
    pub fn is_of_quads(&self) -> bool {
        (self.bytes, self.element) == (16, Ty::I32) && self.pieces.len() > 2
    }
}

/// The address of each lane: `base + index * scale`, with each further dword `dword_stride` bytes on.
#[derive(Clone, Copy)]
pub struct Scattered {
    pub base: Operand,
    pub index: Operand,
    pub scale: u32,
    pub dword_stride: u32,
}

impl Emitter<'_> {
    /// Any access may be an atomic one, whose place among the others LLVM must keep.
    pub fn write_ordered_access(&self, value: Value) {
        let op = self.function[value].op;
        let (Op::Load(access) | Op::Store(access)) = op else { unreachable!("called for loads and stores") };
        if access.space == Space::Global && op == Op::Store(access) {
            self.writer.line(format_args!("fence syncscope(\"singlethread\") release"));
        }
        self.write_access(value, access);
        if op.reads_flag() {
            self.writer.line(format_args!("fence acquire"));
        }
    }

    fn write_access(&self, value: Value, access: coxa_ir::Access) {
        let (function, writer) = (self.function, &self.writer);
        let (inst, parts, bytes) = (&function[value], self.parts(value), function.access_bytes(value));
        let is_wide = access.space == Space::Global
            && bytes > 4
            && matches!(access.coherence, Coherence::Plain | Coherence::Volatile);
        // Only the runtime reads 16 bytes in one piece.
        let indivisible = is_wide && access.coherence == Coherence::Volatile;
        let scalar =
            self.uniformity.is_uniform(inst.args[1]) && access.space != Space::Scratch && !indivisible;
        if scalar
            && (inst.ty != Type::Void || parts.iter().all(|&(part, _)| self.uniformity.is_uniform(part)))
        {
            return self.write_scalar_access(value, access, &parts, is_wide);
        }

        let doubles = access.space != Space::Scratch
            && bytes % 8 == 0
            && parts.iter().all(|&(part, offset)| function[part].ty == Type::I64 && offset % 8 == 0);
        let element = if doubles { Ty::I64 } else { Ty::integer(8 * bytes.min(4)) };
        let mut transfer = Transfer {
            value,
            space: access.space,
            mask: self.vector(inst.args[0]),
            is_full: self.value(inst.args[0], Form::All),
            bytes,
            is_wide,
            element,
            pieces: Vec::new(),
            stored: Vec::new(),
        };
        let is_split = |part: Value| function[part].ty.bits() > element.bits();
        for &(part, offset) in &parts {
            transfer.pieces.extend(if is_split(part) { vec![offset, offset + 4] } else { vec![offset] });
            if inst.ty == Type::Void {
                let whole = self.vector(part);
                transfer.stored.extend(if is_split(part) {
                    vec![writer.resize(whole, 32), writer.high_half(whole)]
                } else {
                    vec![whole]
                });
            }
        }
        // A dword can be in two parts of a load.
        transfer.pieces.sort_unstable();
        transfer.pieces.dedup();
        let loaded = if indivisible { self.transfer_by_service(&transfer) } else { self.transfer(&transfer) };
        for (part, offset) in parts.into_iter().filter(|_| !transfer.is_store()) {
            let piece = |offset: u32| loaded[transfer.pieces.partition_point(|&piece| piece < offset)];
            let whole =
                if is_split(part) { writer.pack(piece(offset), piece(offset + 4)) } else { piece(offset) };
            self.define(
                part,
                if self.uniformity.is_uniform(part) {
                    writer.extract(whole, Ty::I32.constant(0))
                } else {
                    whole
                },
            );
        }
    }

    /// The values that an access reads or writes, with their byte offsets.
    pub fn parts(&self, access: Value) -> Vec<(Value, u32)> {
        let function = self.function;
        match function[access].ty {
            Type::Void => {
                let place = |offset: &mut u32, &stored: &Value| {
                    Some((stored, std::mem::replace(offset, *offset + function[stored].ty.bytes())))
                };
                function[access].args[2..].iter().scan(0, place).collect()
            }
            Type::Words(_) => {
                let place = |&part: &Value| {
                    if let Op::Part(dword) = function[part].op {
                        Some((part, 4 * u32::from(dword)))
                    } else {
                        None
                    }
                };
                self.uses.of(access).iter().filter_map(place).collect()
            }
            _ => vec![(access, 0)],
        }
    }

    /// With no lane active, or outside LDS, it reads zeros or writes to a spare place, which needs no branch.
    fn write_scalar_access(
        &self,
        value: Value,
        access: coxa_ir::Access,
        parts: &[(Value, u32)],
        is_wide: bool,
    ) {
        let (inst, writer) = (&self.function[value], &self.writer);
        let (address, bytes) = (self.own(inst.args[1]), self.function.access_bytes(value));
        let inside = self.is_inside(access.space, address, self.function[inst.args[1]].bounds.max, bytes);
        let happens = writer.both(self.any(self.condition(inst.args[0])), inside);
        let spare = if inst.ty == Type::Void { self.request_addresses() } else { ZEROS };
        let pointer = writer.select(happens, self.pointer_to(access.space, inst.args[1]), spare);
        if is_wide {
            return self.move_whole(value, parts, pointer);
        }
        for &(part, offset) in parts {
            let (ty, pointer) =
                (Ty::integer(self.function[part].ty.bits()), writer.offset(pointer, offset.into()));
            match (inst.ty, access.coherence) {
                (Type::Void, _) => writer.store(self.own(part), pointer, 1),
                (_, Coherence::Volatile) => self.define(part, writer.load_volatile(ty, pointer, 1)),
                _ => self.define(part, writer.load(ty, pointer, 1)),
            }
        }
    }

    /// Moves the uniform parts of an access as one vector of dwords.
    fn move_whole(&self, access: Value, parts: &[(Value, u32)], pointer: Operand) {
        let (writer, ty) = (&self.writer, Ty::I32.times(self.function.access_bytes(access) / 4));
        let is_pair = |part: Value| self.function[part].ty == Type::I64;
        if self.function[access].ty == Type::Void {
            let insert = |whole: Operand, &(part, offset): &(Value, u32)| {
                let whole = writer.insert(whole, writer.resize(self.own(part), 32), offset / 4);
                if is_pair(part) {
                    writer.insert(whole, writer.high_half(self.own(part)), offset / 4 + 1)
                } else {
                    whole
                }
            };
            return writer.store_volatile(parts.iter().fold(ty.poison(), insert), pointer, 1);
        }
        let whole = writer.load_volatile(ty, pointer, 1);
        let dword = |offset: u32| writer.extract(whole, Ty::I32.constant(u64::from(offset / 4)));
        for &(part, offset) in parts {
            self.define(
                part,
                if is_pair(part) { writer.pack(dword(offset), dword(offset + 4)) } else { dword(offset) },
            );
        }
    }

    /// Loads whole lanes. LLVM may split a load that is not volatile.
    pub fn load_lanes(&self, transfer: &Transfer, ty: Ty, pointer: Operand) -> Operand {
        if transfer.is_wide {
            self.writer.load_volatile(ty, pointer, 1)
        } else {
            self.load_piece(transfer, ty, pointer)
        }
    }

    /// LLVM may repeat a load that is not volatile, which would give one lane two values of a word that others write.
    pub fn load_piece(&self, transfer: &Transfer, ty: Ty, pointer: Operand) -> Operand {
        if self.function[transfer.value].op.reads_flag() {
            self.writer.load_volatile(ty, pointer, 1)
        } else {
            self.writer.load(ty, pointer, 1)
        }
    }

    pub fn store_lanes(&self, transfer: &Transfer, values: Operand, pointer: Operand) {
        if transfer.is_wide {
            self.writer.store_volatile(values, pointer, 1)
        } else {
            self.writer.store(values, pointer, 1)
        }
    }

    /// Keeps a constant term out of a 32-bit sum that cannot wrap, so that it becomes the instruction's displacement.
    fn pointer_to(&self, space: Space, address: Value) -> Operand {
        let (function, inst) = (self.function, &self.function[address]);
        if inst.op == Op::Binary(Binary::Add)
            && space != Space::Global
            // Elsewhere, the terms may not have been kept.
            && inst.block == self.block.get()
            && let Some(constant) = function.constant_of(inst.args[1])
            && function[inst.args[0]].bounds.max + constant <= u32::MAX.into()
        {
            return self.writer.offset(self.pointer_to(space, inst.args[0]), constant as i64);
        }
        self.pointer(space, self.own(address))
    }

    /// Where a uniform address points.
    pub fn pointer(&self, space: Space, address: Operand) -> Operand {
        let writer = &self.writer;
        let base = match space {
            Space::Global => return writer.to_pointer(address, 0),
            Space::Lds => self.field(Ty::POINTER, offset_of!(Context, lds)),
            Space::Exchange => {
                let wave = writer.with_constant(
                    "udiv",
                    self.strip,
                    (self.function.signature.wave_lanes / self.lanes).into(),
                );
                writer.index(
                    self.field(Ty::POINTER, offset_of!(Context, exchange)),
                    writer.resize(wave, 64),
                    self.function.exchange_bytes,
                )
            }
            Space::Scratch => unreachable!("scratch is interleaved"),
        };
        writer.index(base, writer.resize(address, 64), 1)
    }

    /// Whether `bytes` from an address, or from each of a vector of them, need no check or pass it.
    /// `max` is the most that the address can be.
    pub fn is_inside(&self, space: Space, address: Operand, max: u64, bytes: u32) -> Operand {
        let (writer, signature) = (&self.writer, &self.function.signature);
        let (least_size, grows, field) = match space {
            Space::Lds => {
                (signature.static_lds_bytes, self.options.dynamic_lds, offset_of!(Context, lds_bytes))
            }
            Space::Scratch => (signature.scratch_bytes, true, offset_of!(Context, scratch_bytes)),
            Space::Global | Space::Exchange => return address.ty.with_bits(1).constant(1),
        };
        if max + u64::from(bytes) <= least_size.into() {
            return address.ty.with_bits(1).constant(1);
        }
        let size = if grows { self.field(Ty::I32, field) } else { Ty::I32.constant(least_size.into()) };
        let end = writer.intrinsic("usub.sat", &[size, Ty::I32.constant(u64::from(bytes) - 1)]);
        writer.compare("icmp ult", address, address.ty.lanes.map_or(end, |lanes| writer.splat(end, lanes)))
    }

    /// The address of each lane, computed in full.
    pub fn actual_address(&self, address: Value) -> Operand {
        let (inst, writer) = (&self.function[address], &self.writer);
        match inst.op {
            Op::Address { scale } if self.function.constant_of(inst.args[1]) == Some(1) => {
                let row_lanes = self.lanes / (inst.args.len() as u32 - 3);
                let rows: Vec<Operand> =
                    inst.args[3..].iter().map(|&base| writer.splat(self.own(base), row_lanes)).collect();
                let (base, offsets) = (writer.concatenate(&rows), self.vector(inst.args[2]));
                writer.binary(
                    "add",
                    base,
                    writer.with_constant("mul", writer.cast("sext", offsets, base.ty), scale.into()),
                )
            }
            Op::Address { .. } => self.vector(inst.args[0]),
            _ => self.vector(address),
        }
    }

    /// Gives the lanes' addresses, and the mask without the lanes that are outside LDS.
    pub fn scattered(&self, space: Space, address: Value, bytes: u32, mask: Operand) -> (Scattered, Operand) {
        let inst = &self.function[address];
        let at = |base: Operand, index: Operand, scale: u32| Scattered {
            base: self.pointer(space, base),
            index,
            scale,
            dword_stride: 4,
        };
        match inst.op {
            Op::Address { scale }
                if space == Space::Global
                    && inst.args.len() == 4
                    && self.function.constant_of(inst.args[1]) == Some(1) =>
            {
                (at(self.own(inst.args[3]), self.vector(inst.args[2]), scale.into()), mask)
            }
            _ => {
                let index = self.actual_address(address);
                let inside = self.is_inside(space, index, inst.bounds.max, bytes);
                (at(index.ty.one_lane().constant(0), index, 1), self.writer.both(mask, inside))
            }
        }
    }

    /// Gives a vector for each piece of a load.
    fn transfer(&self, transfer: &Transfer) -> Vec<Operand> {
        if transfer.space == Space::Scratch {
            return self.transfer_scratch(transfer);
        }
        let address = self.function[transfer.value].args[1];
        let inst = &self.function[address];
        let wrapped = matches!(inst.op, Op::Address { .. });
        if wrapped && let Some(offsets) = self.function.pattern_of(inst.args[2]) {
            return self.transfer_strided(
                transfer,
                inst.args[1],
                &inst.args[3..],
                offsets.into_iter().map(|offset| inst.ty.signed(offset)).collect(),
            );
        }
        let (scattered, mask) = self.scattered(transfer.space, address, transfer.bytes, transfer.mask);
        if wrapped && transfer.bytes.is_multiple_of(scattered.scale) {
            return self.transfer_testing_stride(transfer, scattered);
        }
        self.transfer_scattered(transfer, scattered, mask)
    }

    fn transfer_strided(
        &self,
        transfer: &Transfer,
        guard: Value,
        bases: &[Value],
        offsets: Vec<i64>,
    ) -> Vec<Operand> {
        let writer = &self.writer;
        let mut fits = self.own(guard);
        let mut rows = Vec::new();
        for (&base, offsets) in bases.iter().zip(offsets.chunks(offsets.len() / bases.len())) {
            let least = offsets.iter().copied().min().unwrap_or(0);
            let distance = |offset: &i64| {
                u32::try_from(offset.abs_diff(least)).ok().filter(|&distance| distance < 1 << 30)
            };
            let Some(offsets) = offsets.iter().map(distance).collect::<Option<Vec<u32>>>() else {
                return self.transfer_by_service(transfer);
            };
            let span = offsets.iter().copied().max().unwrap_or(0) + transfer.bytes;
            let start = writer.with_constant("add", self.own(base), least as u64);
            let max = u64::try_from(least)
                .map_or(u32::MAX.into(), |least| self.function[base].bounds.max.saturating_add(least));
            fits = writer.both(fits, self.is_inside(transfer.space, start, max, span));
            rows.push(Run {
                pointer: self.pointer(transfer.space, start),
                first_lane: (rows.len() * offsets.len()) as u32,
                offsets,
            });
        }
        self.choose(fits, Odds::NearlyAlways, |fits| {
            if fits {
                self.transfer_rows_of_lanes(transfer, &rows)
            } else {
                self.transfer_by_service(transfer)
            }
        })
    }

    /// For an index that the compiler could not follow, which is often consecutive all the same.
    fn transfer_testing_stride(&self, transfer: &Transfer, scattered: Scattered) -> Vec<Operand> {
        let (writer, index) = (&self.writer, scattered.index);
        let tested = self
            .options
            .block
            .map_or(self.lanes, |[x, _, _]| 1 << x.trailing_zeros())
            .clamp(MIN_TESTED_LANES, self.options.host.register_lanes().max(MIN_TESTED_LANES))
            .min(self.lanes);
        let steps = (0..self.lanes).map(|lane| u64::from(lane % tested * transfer.bytes / scattered.scale));
        let firsts = writer.shuffle(index, (0..self.lanes).map(|lane| lane - lane % tested));
        let steps = writer.vector(index.ty.one_lane(), steps);
        let mut consecutive = writer.compare("icmp eq", writer.binary("sub", index, firsts), steps);
        if index.ty.bits() == 32 {
            consecutive = writer.both(consecutive, writer.compare("icmp sge", index, firsts));
        }
        self.choose(self.all(consecutive), Odds::Unknown, |consecutive| {
            if !consecutive {
                return self.transfer_scattered(transfer, scattered, transfer.mask);
            }
            let run = |first_lane: u32| Run {
                pointer: writer.index(
                    scattered.base,
                    writer.extract(index, Ty::I32.constant(first_lane.into())),
                    scattered.scale,
                ),
                first_lane,
                offsets: (0..tested).map(|lane| lane * transfer.bytes).collect(),
            };
            self.transfer_runs(
                transfer,
                &(0..self.lanes).step_by(tested as usize).map(run).collect::<Vec<_>>(),
                &|| scattered,
            )
        })
    }
}
