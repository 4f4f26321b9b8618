//! Known bits and range: which bits of an integer may be set, and its greatest unsigned value.
//!
//! The facts hold in every lane, including inactive ones, because a later instruction may read any lane. So none is
//! taken from a mask or a branch. The facts about inputs are the hardware's limits, or what a pass was told about the
//! launch. Every other rule follows from unsigned arithmetic: a maximum is kept only if the operation cannot wrap,
//! while low zero bits survive wrapping.
//!
//! It knows nothing about loads, floats, negative numbers or minimum values. A phi starts with nothing known, and
//! [`crate::passes::simplify`] works it out.

use crate::{Binary, Function, Input, MAX_WORKGROUP_SIZE, Op, Type, Unary, Value};

const MAX_WORK_ITEM: u64 = MAX_WORKGROUP_SIZE as u64 - 1;
/// The last wave of the largest workgroup, if waves have 32 lanes.
const MAX_WAVE_ID: u64 = MAX_WORK_ITEM / 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownBits {
    /// The bits that may be set.
    pub maybe_ones: u64,
    /// The greatest value, read as unsigned.
    pub max: u64,
}

impl KnownBits {
    /// Nothing is known.
    pub fn any(ty: Type) -> Self {
        Self::within(ty.all_ones())
    }

    /// Only these bits may be set.
    pub fn within(bits: u64) -> Self {
        Self { maybe_ones: bits, max: bits }
    }

    /// At most `max`, and a multiple of two to the power `zeros`.
    pub fn up_to(max: u64, zeros: u32) -> Self {
        let bits = u64::MAX.checked_shr(max.leading_zeros()).unwrap_or(0);
        Self { maybe_ones: bits & u64::MAX.checked_shl(zeros).unwrap_or(0), max }
    }

    /// What is known of a value that may be either of two.
    pub fn union(self, other: Self) -> Self {
        Self { maybe_ones: self.maybe_ones | other.maybe_ones, max: self.max.max(other.max) }
    }

    /// What is known of a value for which both sets of facts hold.
    pub fn intersection(self, other: Self) -> Self {
        let max = self.max.min(other.max);
        let bits = self.maybe_ones & other.maybe_ones & Self::up_to(max, 0).maybe_ones;
        Self { maybe_ones: bits, max: max.min(bits) }
    }

    pub fn trailing_zeros(self) -> u32 {
        self.maybe_ones.trailing_zeros()
    }

    pub(crate) fn of(function: &Function, op: Op, ty: Type, args: &[Value]) -> Self {
        let of = |index: usize| function[args[index]].known_bits;
        let any = Self::any(ty);
        let known_bits = match op {
            Op::Const(bits) => Self::within(bits),
            Op::Pattern(index) => {
                let lanes = function.patterns[index as usize].iter();
                lanes.fold(Self::within(0), |known_bits, &lane| known_bits.union(Self::within(lane)))
            }
            Op::Input(Input::Kernarg | Input::DispatchPacket | Input::Queue | Input::ImageBase) => {
                Self::up_to(u64::MAX, 2)
            }
            Op::Input(Input::WorkItemId(_)) => Self::up_to(MAX_WORK_ITEM, 0),
            Op::Input(Input::StripStart) => Self::up_to(MAX_WORK_ITEM, function.lanes.trailing_zeros()),
            Op::Input(Input::WorkgroupSize(_)) => Self::up_to(MAX_WORKGROUP_SIZE.into(), 0),
            Op::Input(Input::LaneId) => Self::up_to(u64::from(function.signature.wave_lanes) - 1, 0),
            Op::Input(Input::WaveId) => Self::up_to(MAX_WAVE_ID, 0),
            Op::Select | Op::Merge => of(1).union(of(2)),
            Op::FirstLane => of(1),
            Op::ReadLane | Op::Shuffle | Op::Address { .. } => of(0),
            Op::Unary(Unary::ZeroExtend) => of(0),
            Op::Unary(Unary::SignExtend) => Self::up_to(u64::MAX, of(0).trailing_zeros()),
            Op::Unary(Unary::Truncate) => Self { max: of(0).max.min(any.max), ..of(0) },
            Op::Unary(Unary::High) => Self { maybe_ones: of(0).maybe_ones >> 32, max: of(0).max >> 32 },
            Op::Unary(Unary::CountOnes) => Self::up_to(of(0).maybe_ones.count_ones().into(), 0),
            Op::Unary(Unary::LeadingZeros | Unary::TrailingZeros) => Self::up_to(ty.bits().into(), 0),
            Op::Binary(op) => Self::of_binary(op, ty, of(0), of(1), function.constant_of(args[1])),
            _ => any,
        };
        known_bits.intersection(any)
    }

    fn of_binary(op: Binary, ty: Type, left: Self, right: Self, constant: Option<u64>) -> Self {
        let fitting = |max: Option<u64>| max.filter(|&max| max <= ty.all_ones()).unwrap_or(u64::MAX);
        let zeros = left.trailing_zeros().min(right.trailing_zeros());
        let sum = Self::up_to(fitting(left.max.checked_add(right.max)), zeros);
        let count = constant.map(|count| count as u32 & (ty.bits() - 1));
        match (op, count) {
            (Binary::Add | Binary::Or | Binary::Xor, _) if left.maybe_ones & right.maybe_ones == 0 => {
                sum.intersection(Self::within(left.maybe_ones | right.maybe_ones))
            }
            (Binary::Or | Binary::Xor, _) => {
                sum.intersection(Self::within(left.maybe_ones | right.maybe_ones))
            }
            (Binary::Add, _) => sum,
            (Binary::Sub, _) => Self::up_to(u64::MAX, zeros),
            (Binary::Mul, _) => Self::up_to(
                fitting(left.max.checked_mul(right.max)),
                left.trailing_zeros() + right.trailing_zeros(),
            ),
            (Binary::MulHighUnsigned, _) => Self::up_to((left.max * right.max) >> 32, 0),
            (Binary::And, _) => left.intersection(right),
            (Binary::ShiftLeft, Some(count)) => {
                Self { maybe_ones: left.maybe_ones << count, max: fitting(left.max.checked_mul(1 << count)) }
            }
            (Binary::ShiftLeft, None) => Self::up_to(u64::MAX, left.trailing_zeros()),
            (Binary::ShiftRight, Some(count)) => {
                Self { maybe_ones: left.maybe_ones >> count, max: left.max >> count }
            }
            (Binary::DivUnsigned, _) => Self::up_to(left.max / constant.unwrap_or(1).max(1), 0),
            (Binary::ShiftRight, None) => Self::up_to(left.max, 0),
            (Binary::MinUnsigned, _) => Self { max: left.max.min(right.max), ..left.union(right) },
            (Binary::MaxUnsigned | Binary::MinSigned | Binary::MaxSigned, _) => left.union(right),
            (Binary::Pack, _) => {
                Self { maybe_ones: left.maybe_ones | right.maybe_ones << 32, max: left.max | right.max << 32 }
            }
            _ => Self::any(ty),
        }
    }
}
