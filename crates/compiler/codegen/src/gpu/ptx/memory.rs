//! Loads and stores, in the widest pieces that their alignment allows.

use std::mem::offset_of;

use coxa_ir::{AccessFlags, Binary, Coherence, Op, Space, Value};

use super::{Emitter, Header};
use crate::llvm::{BranchWeights, Operand, Ty};

/// The widest access, in bytes.
const WIDEST: u32 = 16;
/// A constant term below this becomes the offset in an instruction.
const OFFSET_LIMIT: u64 = 1 << 20;

/// One lane's access.
#[derive(Clone, Copy)]
pub struct LaneAccess {
    pub pointer: Operand,
    /// Whether the access happens.
    pub happens: Operand,
    address: Operand,
    bytes: u32,
    alignment: u32,
    coherence: Coherence,
}

impl LaneAccess {
    /// The alignment with which no piece of the access could be torn.
    fn natural(self) -> u32 {
        WIDEST.min(1 << self.bytes.trailing_zeros())
    }

    /// The offset and size of each piece in which the access is made.
    fn pieces(self) -> impl Iterator<Item = (u32, u32)> {
        let size = move |offset: u32| self.alignment.min(WIDEST).min(1 << (self.bytes - offset).ilog2());
        let next = move |&offset: &u32| Some(offset + size(offset)).filter(|&next| next < self.bytes);
        std::iter::successors(Some(0), next).map(move |offset| (offset, size(offset)))
    }
}

fn piece_type(bytes: u32) -> Ty {
    if bytes == WIDEST { Ty::I32.times(4) } else { Ty::integer(8 * bytes) }
}

impl Emitter<'_> {
    /// An access outside LDS does not happen, and one outside scratch ends the kernel.
    pub fn locate(&self, value: Value, access: AccessFlags, lane: usize) -> LaneAccess {
        let function = self.function;
        let writer = &self.writer;
        let source = function[value].args[1];
        let bytes = function.access_bytes(value);
        let mask = self.get(function[value].args[0], lane);
        let address = self.get(source, lane);
        let is_inside = |least: u32, size: &dyn Fn() -> Operand| {
            if function[source].known_bits.max + u64::from(bytes) <= least.into() {
                return Ty::BOOL.constant(1);
            }
            writer.compare(
                "icmp ult",
                address,
                writer.intrinsic("usub.sat", &[size(), Ty::I32.constant(u64::from(bytes) - 1)]),
            )
        };
        let (pointer, happens) = match access.space {
            Space::Global => (writer.to_pointer(address, self.machine.global_space), mask),
            Space::Scratch => {
                let size = self.machine.options.scratch_bytes;
                let inside = is_inside(size, &|| Ty::I32.constant(size.into()));
                if !inside.is_true() {
                    writer.require(writer.select(mask, inside, Ty::BOOL.constant(1)), || {
                        writer.jump(self.machine.overflow)
                    });
                }
                (self.within(self.machine.scratch[lane], source, lane), mask)
            }
            _ => {
                let fixed = function.signature.static_lds_bytes;
                let size = || match self.machine.options.dynamic_lds {
                    true => self.parameter(Ty::I32, offset_of!(Header, lds_bytes)),
                    false => Ty::I32.constant(fixed.into()),
                };
                (self.within(self.machine.lds, source, lane), writer.both(mask, is_inside(fixed, &size)))
            }
        };
        let promised =
            if function.signature.aligns_accesses { 4.min(1 << bytes.trailing_zeros()) } else { 1 };
        LaneAccess {
            pointer,
            happens,
            address,
            bytes,
            alignment: self.alignments.of(source).max(promised),
            coherence: if self.threads.is_volatile(value) { Coherence::Volatile } else { access.coherence },
        }
    }

    /// Keeps a constant term apart, so that it becomes the instruction's offset.
    fn within(&self, memory: Operand, address: Value, lane: usize) -> Operand {
        let inst = &self.function[address];
        let term =
            (inst.op == Op::Binary(Binary::Add)).then(|| self.function.constant_of(inst.args[1])).flatten();
        match term.filter(|&term| term < OFFSET_LIMIT) {
            Some(term) => {
                self.writer.offset(self.writer.index(memory, self.get(inst.args[0], lane), 1), term as i64)
            }
            None => self.writer.index(memory, self.get(address, lane), 1),
        }
    }

    /// Returns each dword, or the one narrower value.
    pub fn read_value(&self, value: Value, access: AccessFlags, lane: usize) -> Vec<Operand> {
        let bytes = self.function.access_bytes(value);
        let ty = Ty::integer(8 * bytes.min(4));
        let offsets = (0..bytes).step_by(4);
        if let Some(start) = self.parameter_offset(value) {
            return offsets.map(|offset| self.parameter(ty, (start + offset) as usize)).collect();
        }
        let place = self.locate(value, access, lane);
        self.writer.if_else(place.happens, BranchWeights::Unknown, |happens| match access.coherence {
            _ if !happens => offsets.clone().map(|_| ty.constant(0)).collect(),
            Coherence::Volatile => self.by_actual_alignment(place, &|place| self.read(place)),
            // An atomic load of workgroup scope looks like a plain one, so no load may be torn.
            Coherence::Plain if bytes == 8 && access.space != Space::Scratch => {
                self.by_actual_alignment(place, &|place| self.read(place))
            }
            // Such an address is usually aligned after all, and would otherwise take a load for each dword and one more.
            _ if bytes >= WIDEST && place.alignment < 4 => {
                self.by_actual_alignment(place, &|place| self.read(place))
            }
            _ => self.read(place),
        })
    }

    pub fn write_value(&self, value: Value, access: AccessFlags, lane: usize) {
        let writer = &self.writer;
        let dwords = self.stored_dwords(value, lane);
        let place = self.locate(value, access, lane);
        let write = |place: LaneAccess| {
            place.pieces().for_each(|(offset, bytes)| {
                self.write_piece(place, offset, bytes, &dwords[offset as usize / 4..])
            });
            Vec::new()
        };
        // An atomic store looks like a plain one, so no store may be torn.
        writer.if_else(place.happens, BranchWeights::Unknown, |happens| {
            if happens { self.by_actual_alignment(place, &write) } else { Vec::new() }
        });
    }

    fn by_actual_alignment(
        &self,
        place: LaneAccess,
        access: &dyn Fn(LaneAccess) -> Vec<Operand>,
    ) -> Vec<Operand> {
        let writer = &self.writer;
        let attempt = |alignment: u32, otherwise: &dyn Fn() -> Vec<Operand>| {
            // With a promise, a test is made only for what may be atomic, to keep the code small.
            if alignment <= place.alignment || self.function.signature.aligns_accesses && alignment > 8 {
                return otherwise();
            }
            let low_bits =
                writer.with_constant("and", writer.resize(place.address, 32), u64::from(alignment) - 1);
            writer.if_else(
                writer.compare("icmp eq", low_bits, Ty::I32.constant(0)),
                BranchWeights::Likely,
                |is_aligned| {
                    if is_aligned { access(LaneAccess { alignment, ..place }) } else { otherwise() }
                },
            )
        };
        attempt(place.natural(), &|| attempt(if place.natural() > 4 { 4 } else { 1 }, &|| access(place)))
    }

    fn read(&self, place: LaneAccess) -> Vec<Operand> {
        let writer = &self.writer;
        if place.alignment < 4 && place.bytes >= 4 {
            return self.read_shifted(place);
        }
        let mut parts = Vec::new();
        for (offset, bytes) in place.pieces() {
            let piece =
                self.read_piece(place, piece_type(bytes), writer.offset(place.pointer, offset.into()));
            match bytes {
                WIDEST => parts.extend((0..4).map(|index| writer.extract(piece, Ty::I32.constant(index)))),
                8 => parts.extend([writer.resize(piece, 32), writer.high_half(piece)]),
                _ => parts.push(piece),
            }
        }
        match *parts {
            [low, high] if place.bytes == 2 => {
                vec![writer.binary(
                    "or",
                    writer.resize(low, 16),
                    writer.with_constant("shl", writer.resize(high, 16), 8),
                )]
            }
            _ => parts,
        }
    }

    /// Reads the aligned dwords that hold the bytes, with no branch.
    fn read_shifted(&self, place: LaneAccess) -> Vec<Operand> {
        let writer = &self.writer;
        let zero = Ty::I32.constant(0);
        let skipped = writer.with_constant("and", writer.resize(place.address, 32), 3);
        let first = writer.index(place.pointer, writer.binary("sub", zero, skipped), 1);
        let last =
            writer.with_constant("and", writer.with_constant("add", skipped, u64::from(place.bytes) - 1), !3);
        let pointers = (0..place.bytes)
            .step_by(4)
            .map(|offset| writer.offset(first, offset.into()))
            .chain([writer.index(first, last, 1)]);
        let dwords: Vec<Operand> = pointers.map(|pointer| self.read_piece(place, Ty::I32, pointer)).collect();
        let shift = writer.with_constant("shl", skipped, 3);
        dwords.windows(2).map(|pair| writer.intrinsic("fshr", &[pair[1], pair[0], shift])).collect()
    }

    fn read_piece(&self, place: LaneAccess, ty: Ty, pointer: Operand) -> Operand {
        let bytes = ty.bits() * ty.count() / 8;
        match place.coherence {
            Coherence::Plain | Coherence::Scalar => self.writer.load(ty, pointer, bytes),
            Coherence::Invariant => self.writer.load_invariant(ty, pointer, bytes),
            Coherence::Volatile => self.writer.load_volatile(ty, pointer, bytes),
        }
    }

    /// Copies the low bytes of a value to a register of their own size. Otherwise LLVM stores them from the wider
    /// register. If that holds the result of float arithmetic, NVIDIA's assembler converts it to an integer instead of
    /// taking its bits.
    fn in_own_register(&self, value: Operand, bytes: u32) -> Operand {
        let (text, constraints, ty) = match bytes {
            4 => ("mov.b32 $0, $1;", "=r,r", Ty::I32),
            _ => ("mov.b16 $0, $1;", "=h,h", Ty::integer(16)),
        };
        let copy = self.writer.pure_assembly(ty, text, constraints, &[self.writer.resize(value, ty.bits())]);
        self.writer.resize(copy, 8 * bytes)
    }

    /// `dwords` start with the one that holds `offset`.
    fn write_piece(&self, place: LaneAccess, offset: u32, bytes: u32, dwords: &[Operand]) {
        let writer = &self.writer;
        let piece = match bytes {
            WIDEST => (0..).zip(&dwords[..4]).fold(piece_type(bytes).poison(), |vector, (index, &dword)| {
                writer.insert(vector, dword, index)
            }),
            8 => writer.pack(dwords[0], dwords[1]),
            _ => self
                .in_own_register(writer.with_constant("lshr", dwords[0], u64::from(offset % 4 * 8)), bytes),
        };
        let kind = if place.coherence == Coherence::Volatile { "store volatile" } else { "store" };
        writer.line(format_args!(
            "{kind} {piece}, {}, align {bytes}",
            writer.offset(place.pointer, offset.into())
        ));
    }
}
