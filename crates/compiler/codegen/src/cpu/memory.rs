//! Loads and stores. From what is known about the address, it picks the fastest method that is always correct.

use coxa_ir::{Binary, Coherence, Op, Space, Type, Unary, Value};

use super::addresses::Scattered;
use super::emitter::{Emitter, ZEROS};
use super::runs::LaneRun;
use super::values::Representation;
use crate::llvm::{BranchWeights, Operand, Ty};

/// The fewest lanes that are tested together, at run time, for consecutive addresses.
const MIN_TESTED_LANES: u32 = 8;

/// The furthest apart that the lanes of a row may be, so that their offsets fit a signed 32-bit index.
const MAX_LANE_DISTANCE: u32 = 1 << 30;

/// One load or store.
#[derive(Clone)]
pub struct Transfer {
    pub value: Value,
    pub space: Space,
    /// A vector of `i1`.
    pub mask: Operand,
    /// Whether the mask has every lane.
    pub is_full: Operand,
    /// The bytes that each lane moves.
    pub bytes: u32,
    /// Whether another thread could see a torn value if a lane's bytes were moved in pieces.
    pub is_wide: bool,
    /// Whether it is one side of a [copy](super::copies), whose vectors hold shares of the records in place of pieces.
    pub is_copy: bool,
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
        (self.bytes, self.element) == (16, Ty::I32) && self.pieces.len() > 2 && !self.is_copy
    }
}

impl Emitter<'_> {
    /// A plain access may be an atomic one in the source, so LLVM must keep its order among the others.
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

    fn write_access(&self, value: Value, access: coxa_ir::AccessFlags) {
        let function = self.function;
        let writer = &self.writer;
        let inst = &function[value];
        let parts = self.parts(value);
        let bytes = function.access_bytes(value);
        let is_wide = access.space == Space::Global
            && bytes > 4
            && matches!(access.coherence, Coherence::Plain | Coherence::Volatile);
        // Only the runtime reads 16 bytes in one piece.
        let indivisible = is_wide && access.coherence == Coherence::Volatile;
        let scalar = self.uniformity.is_uniform(inst.args[1])
            && (access.space != Space::Scratch || self.lanes == 1)
            && !indivisible;
        if scalar
            && (inst.ty != Type::Void || parts.iter().all(|&(part, _)| self.uniformity.is_uniform(part)))
        {
            return self.write_scalar_access(value, access, &parts, is_wide);
        }

        let doubles = access.space != Space::Scratch
            && bytes.is_multiple_of(8)
            && parts.iter().all(|&(part, offset)| function[part].ty == Type::I64 && offset % 8 == 0);
        let element = if doubles { Ty::I64 } else { Ty::integer(8 * bytes.min(4)) };
        let mut transfer = Transfer {
            value,
            space: access.space,
            mask: self.vector(inst.args[0]),
            is_full: self.value(inst.args[0], Representation::All),
            bytes,
            is_wide,
            is_copy: self.copies.contains(&value),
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
        let loaded = if indivisible {
            self.transfer_by_service(&transfer)
        } else {
            self.transfer_if_active(&mut transfer)
        };
        for (part, offset) in parts.into_iter().filter(|_| !transfer.is_store()) {
            let piece = |offset: u32| loaded[transfer.pieces.partition_point(|&piece| piece < offset)];
            let whole =
                if is_split(part) { writer.pack(piece(offset), piece(offset + 4)) } else { piece(offset) };
            self.define(part, whole);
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

    /// Makes a uniform access with no branch. If no lane is active, or the address is outside LDS, it reads zeros or
    /// writes to a dummy location.
    fn write_scalar_access(
        &self,
        value: Value,
        access: coxa_ir::AccessFlags,
        parts: &[(Value, u32)],
        is_wide: bool,
    ) {
        let inst = &self.function[value];
        let writer = &self.writer;
        let address = self.native(inst.args[1]);
        let bytes = self.function.access_bytes(value);
        let inside = self.is_inside(access.space, address, self.function[inst.args[1]].known_bits.max, bytes);
        let is_active = self.any(self.condition(inst.args[0]));
        let happens = if access.space == Space::Scratch {
            self.require_inside_stack(value, is_active, inside);
            is_active
        } else {
            writer.both(is_active, inside)
        };
        let spare = if inst.ty == Type::Void { self.request_addresses() } else { ZEROS };
        let pointer = writer.select(happens, self.pointer_to(access.space, inst.args[1]), spare);
        // A coherent store of 16 bytes can look like a plain one, and must stay whole.
        let may_split = self.lanes == 1 && (inst.ty != Type::Void || bytes == 8);
        if is_wide && may_split && self.move_in_pairs(value, parts, pointer) {
            return;
        }
        if is_wide {
            return self.move_whole(value, parts, pointer);
        }
        for &(part, offset) in parts {
            let ty = Ty::integer(self.function[part].ty.bits());
            let pointer = writer.offset(pointer, offset.into());
            match (inst.ty, access.coherence) {
                (Type::Void, _) => writer.store(self.native(part), pointer, 1),
                (_, Coherence::Volatile) => self.define(part, writer.load_volatile(ty, pointer, 1)),
                _ => self.define(part, writer.load(ty, pointer, 1)),
            }
        }
    }

    /// Moves each eight bytes of an access by themselves, which leaves them where scalar code wants them. Returns false
    /// if a part lies across two such pieces.
    fn move_in_pairs(&self, access: Value, parts: &[(Value, u32)], pointer: Operand) -> bool {
        let writer = &self.writer;
        let bytes = self.function.access_bytes(access);
        if parts.iter().any(|&(part, offset)| offset % 8 + self.function[part].ty.bytes() > 8) {
            return false;
        }
        for start in (0..bytes).step_by(8) {
            let ty = Ty::integer(8 * (bytes - start).min(8));
            let place = writer.offset(pointer, start.into());
            let mut inside = parts.iter().filter(|&&(_, offset)| offset & !7 == start).peekable();
            if self.function[access].ty == Type::Void {
                let halves = inside.map(|&(part, _)| self.native(part));
                let piece = halves.reduce(|low, high| writer.pack(low, high)).expect("a store has no gaps");
                writer.store_volatile(piece, place, 1);
            } else if inside.peek().is_some() {
                let piece = writer.load_volatile(ty, place, 1);
                for &(part, offset) in inside {
                    let bits = self.function[part].ty.bits();
                    self.define(
                        part,
                        if offset == start { writer.resize(piece, bits) } else { writer.high_half(piece) },
                    );
                }
            }
        }
        true
    }

    /// Moves the uniform parts of an access as one vector of dwords.
    fn move_whole(&self, access: Value, parts: &[(Value, u32)], pointer: Operand) {
        let writer = &self.writer;
        let ty = Ty::I32.times(self.function.access_bytes(access) / 4);
        let is_pair = |part: Value| self.function[part].ty == Type::I64;
        if self.function[access].ty == Type::Void {
            let insert = |whole: Operand, &(part, offset): &(Value, u32)| {
                let whole = writer.insert(whole, writer.resize(self.native(part), 32), offset / 4);
                if is_pair(part) {
                    writer.insert(whole, writer.high_half(self.native(part)), offset / 4 + 1)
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

    /// A branch deals with a uniform mask, and with the empty ones that a flat access has for all its spaces but one.
    fn transfer_if_active(&self, transfer: &mut Transfer) -> Vec<Operand> {
        let args = &self.function[transfer.value].args;
        let is_uniform = self.uniformity.is_uniform(args[0]);
        let may_be_flat = transfer.space != Space::Global && !self.uniformity.is_uniform(args[1]) && {
            let address = &self.function[args[1]];
            let whole =
                if address.op == Op::Binary(Binary::Add) { &self.function[address.args[0]] } else { address };
            matches!(whole.op, Op::Unary(Unary::Truncate) | Op::Part(_) | Op::Load(_))
        };
        if !(may_be_flat || is_uniform && (transfer.is_store() || transfer.space == Space::Global)) {
            return self.transfer(transfer);
        }
        let is_active = self.any(self.condition(args[0]));
        if is_uniform {
            (transfer.mask, transfer.is_full) = (transfer.mask.ty.constant(1), Ty::BOOL.constant(1));
        }
        let zeros = vec![transfer.element.times(self.lanes).constant(0); transfer.pieces.len()];
        self.if_else(is_active, BranchWeights::Unknown, |is_active| match is_active {
            true => self.transfer(transfer),
            false if transfer.is_store() => Vec::new(),
            false => zeros.clone(),
        })
    }

    /// Returns a vector for each piece of a load.
    fn transfer(&self, transfer: &Transfer) -> Vec<Operand> {
        if transfer.space == Space::Scratch {
            return self.transfer_scratch(transfer);
        }
        let address = self.function[transfer.value].args[1];
        if transfer.is_store() && transfer.bytes <= 4 && self.uniformity.is_uniform(address) {
            self.store_last_lane(transfer, address);
            return Vec::new();
        }
        let inst = &self.function[address];
        let wrapped = matches!(inst.op, Op::Address { .. });
        if let Op::Address { scale } = inst.op
            && let Some(offsets) = self.function.pattern_of(inst.args[2])
        {
            let in_bytes =
                |offset: u64| self.function[inst.args[2]].ty.signed(offset).wrapping_mul(scale.into());
            return self.transfer_strided(
                transfer,
                inst.args[1],
                &inst.args[3..],
                offsets.into_iter().map(in_bytes).collect(),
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
        let mut fits = self.native(guard);
        let mut rows = Vec::new();
        for (&base, offsets) in bases.iter().zip(offsets.chunks(offsets.len() / bases.len())) {
            let least = offsets.iter().copied().min().unwrap_or(0);
            let distance = |offset: &i64| {
                u32::try_from(offset.abs_diff(least)).ok().filter(|&distance| distance < MAX_LANE_DISTANCE)
            };
            let Some(offsets) = offsets.iter().map(distance).collect::<Option<Vec<u32>>>() else {
                return self.transfer_by_service(transfer);
            };
            let span = offsets.iter().copied().max().unwrap_or(0) + transfer.bytes;
            let start = writer.with_constant("add", self.native(base), least as u64);
            let max = u64::try_from(least)
                .map_or(u32::MAX.into(), |least| self.function[base].known_bits.max.saturating_add(least));
            fits = writer.both(fits, self.is_inside(transfer.space, start, max, span));
            rows.push(LaneRun {
                pointer: self.pointer(transfer.space, start),
                first_lane: (rows.len() * offsets.len()) as u32,
                offsets,
            });
        }
        self.if_else(fits, BranchWeights::VeryLikely, |fits| {
            if fits {
                self.transfer_rows_of_lanes(transfer, &rows)
            } else {
                self.transfer_by_service(transfer)
            }
        })
    }

    /// Tests at run time whether the lanes' addresses are consecutive. They often are, even where the passes could not
    /// prove it.
    fn transfer_testing_stride(&self, transfer: &Transfer, scattered: Scattered) -> Vec<Operand> {
        let writer = &self.writer;
        let index = scattered.index;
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
        self.if_else(self.all(consecutive), BranchWeights::Unknown, |consecutive| {
            if !consecutive {
                return self.transfer_scattered(transfer, scattered, transfer.mask);
            }
            let run = |first_lane: u32| LaneRun {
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
                &|| Ty::BOOL.constant(0),
                &|| scattered,
            )
        })
    }
}
