//! What is known of an integer's size, in every lane, from its operation and its arguments' bounds.
//!
//! Bounds hold in inactive lanes too, since a later instruction may read any lane. So none comes from a mask or a
//! branch. Those of inputs are the hardware's limits, or what a pass was told of the launch. Each other rule
//! follows from unsigned arithmetic: a greatest value is kept only where the operation cannot wrap, while low zero
//! bits survive wrapping.
//!
//! Nothing is known of loads, floats, negative numbers or least values. A phi starts with no bounds, and
//! [`crate::passes::simplify`] gives it some.

use crate::{Binary, Function, Input, Op, Type, Unary, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The bits that may be set.
    pub bits: u64,
    /// The greatest value, read as unsigned.
    pub max: u64,
}

impl Bounds {
    pub fn any(ty: Type) -> Self {
        Self::within(ty.all_ones())
    }

    pub fn within(bits: u64) -> Self {
        Self { bits, max: bits }
    }

    /// At most `max`, and a multiple of two to the power `zeros`.
    pub fn up_to(max: u64, zeros: u32) -> Self {
        let bits = u64::MAX.checked_shr(max.leading_zeros()).unwrap_or(0);
        Self { bits: bits & u64::MAX.checked_shl(zeros).unwrap_or(0), max }
    }

    /// Bounds for a value that is one of the two.
    pub fn either(self, other: Self) -> Self {
        Self { bits: self.bits | other.bits, max: self.max.max(other.max) }
    }

    /// Bounds for a value of which both hold.
    pub fn both(self, other: Self) -> Self {
        let max = self.max.min(other.max);
        let bits = self.bits & other.bits & Self::up_to(max, 0).bits;
        Self { bits, max: max.min(bits) }
    }

    pub fn trailing_zeros(self) -> u32 {
        self.bits.trailing_zeros()
    }

    pub(crate) fn of(function: &Function, op: Op, ty: Type, args: &[Value]) -> Self {
        let of = |index: usize| function[args[index]].bounds;
        let any = Self::any(ty);
        let bounds = match op {
            Op::Const(bits) => Self::within(bits),
            Op::Pattern(index) => {
                let lanes = function.patterns[index as usize].iter();
                lanes.fold(Self::within(0), |bounds, &lane| bounds.either(Self::within(lane)))
            }
            Op::Input(Input::Kernarg | Input::DispatchPacket | Input::Queue | Input::ImageBase) => {
                Self::up_to(u64::MAX, 2)
            }
            Op::Input(Input::WorkItemId(_)) => Self::up_to(1023, 0),
            Op::Input(Input::StripStart) => Self::up_to(1023, function.lanes.trailing_zeros()),
            Op::Input(Input::WorkgroupSize(_)) => Self::up_to(1024, 0),
            Op::Input(Input::LaneId) => Self::up_to(u64::from(function.signature.wave_lanes) - 1, 0),
            Op::Input(Input::WaveId) => Self::up_to(31, 0),
            Op::Select | Op::Merge => of(1).either(of(2)),
            Op::FirstLane => of(1),
            Op::ReadLane | Op::Shuffle | Op::Address { .. } => of(0),
            Op::Unary(Unary::ZeroExtend) => of(0),
            Op::Unary(Unary::SignExtend) => Self::up_to(u64::MAX, of(0).trailing_zeros()),
            Op::Unary(Unary::Truncate) => Self { max: of(0).max.min(any.max), ..of(0) },
            Op::Unary(Unary::High) => Self { bits: of(0).bits >> 32, max: of(0).max >> 32 },
            Op::Unary(Unary::CountOnes) => Self::up_to(of(0).bits.count_ones().into(), 0),
            Op::Unary(Unary::LeadingZeros | Unary::TrailingZeros) => Self::up_to(ty.bits().into(), 0),
            Op::Binary(op) => Self::of_binary(op, ty, of(0), of(1), function.constant_of(args[1])),
            _ => any,
        };
        bounds.both(any)
    }

    fn of_binary(op: Binary, ty: Type, left: Self, right: Self, constant: Option<u64>) -> Self {
        let fitting = |max: Option<u64>| max.filter(|&max| max <= ty.all_ones()).unwrap_or(u64::MAX);
        let zeros = left.trailing_zeros().min(right.trailing_zeros());
        let sum = Self::up_to(fitting(left.max.checked_add(right.max)), zeros);
        let count = constant.map(|count| count as u32 & (ty.bits() - 1));
        match (op, count) {
            (Binary::Add | Binary::Or | Binary::Xor, _) if left.bits & right.bits == 0 => {
                sum.both(Self::within(left.bits | right.bits))
            }
            (Binary::Or | Binary::Xor, _) => sum.both(Self::within(left.bits | right.bits)),
            (Binary::Add, _) => sum,
            (Binary::Sub, _) => Self::up_to(u64::MAX, zeros),
            (Binary::Mul, _) => Self::up_to(
                fitting(left.max.checked_mul(right.max)),
                left.trailing_zeros() + right.trailing_zeros(),
            ),
            (Binary::MulHighUnsigned, _) => Self::up_to((left.max * right.max) >> 32, 0),
            (Binary::And, _) => left.both(right),
            (Binary::ShiftLeft, Some(count)) => {
                Self { bits: left.bits << count, max: fitting(left.max.checked_mul(1 << count)) }
            }
            (Binary::ShiftLeft, None) => Self::up_to(u64::MAX, left.trailing_zeros()),
            (Binary::ShiftRight, Some(count)) => Self { bits: left.bits >> count, max: left.max >> count },
            (Binary::DivUnsigned, _) => Self::up_to(left.max / constant.unwrap_or(1).max(1), 0),
            (Binary::ShiftRight, None) => Self::up_to(left.max, 0),
            (Binary::MinUnsigned, _) => Self { max: left.max.min(right.max), ..left.either(right) },
            (Binary::MaxUnsigned | Binary::MinSigned | Binary::MaxSigned, _) => left.either(right),
            (Binary::Pack, _) => Self { bits: left.bits | right.bits << 32, max: left.max | right.max << 32 },
            _ => Self::any(ty),
        }
    }
}
