//! Makes one lane's access in the widest pieces that its alignment allows, which may be known only when it runs.

use coxa_ir::Coherence;

use crate::llvm::{BranchWeights, Operand, Ty, Writer};

/// The widest access, in bytes.
const WIDEST: u32 = 16;

/// One lane's access.
#[derive(Clone, Copy)]
pub struct LaneAccess {
    pub pointer: Operand,
    /// Whether the access happens.
    pub happens: Operand,
    pub address: Operand,
    pub bytes: u32,
    pub alignment: u32,
    pub coherence: Coherence,
    /// Whether a load must not be torn, since it may be atomic.
    pub may_be_atomic: bool,
}

impl LaneAccess {
    /// The alignment with which no piece of the access could be torn.
    pub fn natural(self) -> u32 {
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

pub struct Accessor<'w>(pub &'w Writer);

impl Accessor<'_> {
    /// Returns each dword, or the one narrower value.
    pub fn load(&self, place: LaneAccess) -> Vec<Operand> {
        let zero = Ty::integer(8 * place.bytes.min(4)).constant(0);
        self.0.if_else(place.happens, BranchWeights::Unknown, |happens| match happens {
            false => vec![zero; place.bytes.div_ceil(4) as usize],
            true if place.may_be_atomic => self.by_actual_alignment(place, &|place| self.read(place)),
            true => self.read(place),
        })
    }

    pub fn store(&self, place: LaneAccess, dwords: &[Operand]) {
        let write = |place: LaneAccess| {
            place.pieces().for_each(|(offset, bytes)| {
                self.write_piece(place, offset, bytes, &dwords[offset as usize / 4..])
            });
            Vec::new()
        };
        // An atomic store looks like a plain one, so no store may be torn.
        self.0.if_else(place.happens, BranchWeights::Unknown, |happens| {
            if happens { self.by_actual_alignment(place, &write) } else { Vec::new() }
        });
    }

    fn by_actual_alignment(
        &self,
        place: LaneAccess,
        access: &dyn Fn(LaneAccess) -> Vec<Operand>,
    ) -> Vec<Operand> {
        let writer = self.0;
        let attempt = |alignment: u32, otherwise: &dyn Fn() -> Vec<Operand>| {
            if alignment <= place.alignment {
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
        let writer = self.0;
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
        let writer = self.0;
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
            Coherence::Plain | Coherence::Scalar => self.0.load(ty, pointer, bytes),
            Coherence::Invariant => self.0.load_invariant(ty, pointer, bytes),
            Coherence::Volatile => self.0.load_volatile(ty, pointer, bytes),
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
        let copy = self.0.pure_assembly(ty, text, constraints, &[self.0.resize(value, ty.bits())]);
        self.0.resize(copy, 8 * bytes)
    }

    /// `dwords` start with the one that holds `offset`.
    fn write_piece(&self, place: LaneAccess, offset: u32, bytes: u32, dwords: &[Operand]) {
        let writer = self.0;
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
