//! What a memory operation moves, whichever encoding it has.

use coxa_ir::{AccessFlags, Atomic, Coherence, Expr, Op, Space, Type};
use coxa_isa::{CachePolicy, DataType, Feature, Operand, Operation};
use smallvec::SmallVec;

use crate::wave::Wave;
use crate::{bits, mode};

pub(super) type Dwords<'b> = SmallVec<[Expr<'b>; 4]>;

/// What happens at an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Load(DataShape),
    Store(DataShape),
    Atomic(Atomic, Type),
}

/// How much is moved, and how it lies in registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DataShape {
    pub bytes: u32,
    is_signed: bool,
    /// The half of the register that a `d16` form uses.
    half: Option<Half>,
}

/// Its value is its first bit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Half {
    Low = 0,
    High = 16,
}

/// The memory and the addresses that some lanes access. A flat instruction has one for each memory that it can reach.
#[derive(Clone, Copy)]
pub(super) struct Location<'b> {
    pub space: Space,
    pub mask: Expr<'b>,
    pub address: Expr<'b>,
}

pub(super) fn coherence(cache: CachePolicy) -> Coherence {
    if cache.coherent { Coherence::Volatile } else { Coherence::Plain }
}

impl Action {
    /// The action as this memory carries it out: an atomic sum of binary32 numbers may flush denormals.
    pub(super) fn in_memory(self, wave: &Wave<'_>, space: Space) -> Self {
        let flushes = || match space {
            Space::Lds => (0..2).all(|bit| wave.mode_bit(mode::DENORMALS + bit).is_zero()),
            _ => wave.has(Feature::GlobalAtomicFaddFlushes),
        };
        match self {
            Self::Atomic(Atomic::FloatAdd, Type::I32) if flushes() => {
                Self::Atomic(Atomic::FlushedFloatAdd, Type::I32)
            }
            _ => self,
        }
    }

    pub(super) fn bytes(self) -> u32 {
        match self {
            Self::Load(shape) | Self::Store(shape) => shape.bytes,
            Self::Atomic(_, ty) => ty.bytes(),
        }
    }

    /// The dwords that it takes from its data operand.
    pub(super) fn inputs<'b>(self, wave: &Wave<'b>, data: Option<Operand>) -> Option<Dwords<'b>> {
        let (count, first_bit) = match self {
            Self::Load(_) => return Some(Dwords::new()),
            Self::Store(shape) => (shape.bytes.div_ceil(4), shape.half.map_or(0, |half| half as u32)),
            Self::Atomic(op, ty) => ((ty.bytes() / 4) << u32::from(op.has_second_operand()), 0),
        };
        let data = data?;
        Some((0..count).map(|index| wave.dword(data, index) >> first_bit).collect())
    }

    /// Carries it out at one location, and gives the dwords that it read.
    pub(super) fn perform<'b>(
        self,
        location: Location<'b>,
        coherence: Coherence,
        inputs: &[Expr<'b>],
    ) -> Dwords<'b> {
        let Location { space, mask, address } = location;
        // Nothing else can reach a lane's scratch.
        let access = if space == Space::Scratch {
            AccessFlags::plain(space)
        } else {
            AccessFlags { space, coherence }
        };
        let builder = mask.builder;
        match self {
            Self::Load(shape) => {
                let loaded = builder.load(access, shape.ty(), mask, address);
                match shape.bytes {
                    ..4 if shape.is_signed => [loaded.resize_signed(Type::I32)].into_iter().collect(),
                    ..4 => [loaded.low()].into_iter().collect(),
                    bytes => (0..bytes / 4).map(|index| loaded.part(index, Type::I32)).collect(),
                }
            }
            Self::Store(shape) => {
                let values: Dwords<'b> =
                    inputs.iter().map(|input| input.resize(shape.ty().min(Type::I32))).collect();
                builder.store(access, mask, address, &values);
                Dwords::new()
            }
            Self::Atomic(op, ty) => {
                let operands = inputs.chunks(ty.bytes() as usize / 4).map(|dwords| match *dwords {
                    [low, high] => low.pack(high),
                    _ => dwords[0],
                });
                let args: Dwords<'b> = [mask, address].into_iter().chain(operands).collect();
                let old = builder.emit(Op::Atomic(space, op), ty, &args);
                [old.low()].into_iter().chain((ty == Type::I64).then(|| old.high())).collect()
            }
        }
    }

    /// Carries it out at each location. A lane that is in none reads what the first gives.
    pub(super) fn perform_at<'b>(
        self,
        locations: &[Location<'b>],
        coherence: Coherence,
        inputs: &[Expr<'b>],
    ) -> Dwords<'b> {
        let mut results = self.perform(locations[0], coherence, inputs);
        for &location in &locations[1..] {
            choose(&mut results, location.mask, &self.perform(location, coherence, inputs));
        }
        results
    }

    pub(super) fn write_results<'b>(
        self,
        wave: &Wave<'b>,
        destination: Option<Operand>,
        results: &[Expr<'b>],
    ) {
        let Some(destination) = destination else { return };
        for (index, &result) in (0..).zip(results) {
            let value = match self {
                Self::Load(DataShape { half: Some(half), .. }) => {
                    bits::insert(under_d16_load(wave, destination, 0), result, half as u32, 16)
                }
                _ => result,
            };
            wave.write_dword(destination, index, value);
        }
    }
}

/// What a `d16` load leaves in the half of a register that it does not load. With SRAM ECC, memory can write
/// only whole registers. Tensile's kernels count on the zero: they load two halves apart and OR them.
pub(super) fn under_d16_load<'b>(wave: &Wave<'b>, destination: Operand, index: u32) -> Expr<'b> {
    if wave.facts.has_sram_ecc { wave.builder.u32(0) } else { wave.dword(destination, index) }
}

/// Takes `others` instead of `results` in the lanes of the mask.
pub(super) fn choose<'b>(results: &mut [Expr<'b>], mask: Expr<'b>, others: &[Expr<'b>]) {
    for (result, &other) in results.iter_mut().zip(others) {
        *result = mask.select(other, *result);
    }
}

/// Puts what a load gave into LDS, lane after lane from the address in M0.
pub(super) fn copy_to_lds<'b>(wave: &Wave<'b>, offset: u32, dwords: &[Expr<'b>]) {
    let stride = 4 * dwords.len().next_power_of_two() as u32;
    let address = wave.m0().field(0, 18) + wave.lane() * stride + offset;
    wave.builder.store(AccessFlags::plain(Space::Lds), wave.exec(), address, dwords);
}

impl DataShape {
    pub const fn bytes(bytes: u32) -> Self {
        Self { bytes, is_signed: false, half: None }
    }

    pub const fn dwords(count: u32) -> Self {
        Self::bytes(4 * count)
    }

    /// That of the last type in the operation's name.
    pub(super) fn of(operation: Operation) -> Option<Self> {
        let data_type = operation.source_type()?;
        Some(Self {
            is_signed: matches!(data_type, DataType::Signed(_)),
            ..Self::bytes(data_type.bits() / 8)
        })
    }

    pub(super) fn in_half(self, half: Half) -> Self {
        Self { half: Some(half), ..self }
    }

    /// An atomic on 16-bit floats takes a pair of them.
    pub(super) fn atomic(self, op: Atomic) -> Action {
        Action::Atomic(op, if self.bytes == 8 { Type::I64 } else { Type::I32 })
    }

    fn ty(self) -> Type {
        match self.bytes {
            1 => Type::I8,
            2 => Type::I16,
            4 => Type::I32,
            bytes => Type::Words((bytes / 4) as u8),
        }
    }
}
