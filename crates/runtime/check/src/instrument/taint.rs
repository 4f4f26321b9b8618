//! How uninitialised bits pass through arithmetic.

use coxa_ir::{Binary, Builder, Expr, Op, Type, Unary};

use super::protocol::COMPUTED;

/// All of it is uniform if its value is.
#[derive(Clone, Copy)]
pub struct Taint<'b> {
    /// The uninitialised bits, and the read that they came from.
    pub bits: Expr<'b>,
    pub origin: Expr<'b>,
    /// The origin of a [NaN](super::nans). The rules here leave it out.
    pub nan: Expr<'b>,
}

impl<'b> Taint<'b> {
    pub fn none(builder: &'b Builder, ty: Type) -> Self {
        Self::new(builder.constant(ty, 0), builder.u32(0))
    }

    fn new(bits: Expr<'b>, origin: Expr<'b>) -> Self {
        Self { bits, origin, nan: bits.builder.u32(0) }
    }

    pub fn is_some(self) -> Expr<'b> {
        if self.bits.ty() == Type::Bool { self.bits } else { self.bits.differs(0) }
    }

    /// The origin, or zero in the lanes whose bits are all initialised.
    pub fn cause(self) -> Expr<'b> {
        self.is_some().select(self.origin, 0)
    }

    pub fn map(self, change: impl Fn(Expr<'b>) -> Expr<'b>) -> Self {
        Self { bits: change(self.bits), origin: change(self.origin), nan: change(self.nan) }
    }

    /// For a boolean, the origin in the first lane where it is uninitialised.
    fn wave_origin(self) -> Expr<'b> {
        self.bits.first_lane(self.origin)
    }
}

/// A bit of `a & b` is initialised if both sides are, or if either is an initialised zero.
pub fn of_and<'b>([a, b]: [Expr<'b>; 2], [left, right]: [Taint<'b>; 2]) -> Taint<'b> {
    Taint::new(left.bits & (right.bits | b) | a & right.bits, left.origin.max_unsigned(right.origin))
}

/// `of` has the taint of each of the instruction's arguments.
pub fn of_result<'b>(expr: Expr<'b>, of: &[Taint<'b>]) -> Taint<'b> {
    let builder = expr.builder;
    let ty = expr.ty();
    let origin = || of.iter().map(|taint| taint.origin).reduce(Expr::max_unsigned).unwrap_or(builder.u32(0));
    let all_if = |condition: Expr<'b>| {
        if ty == Type::Bool { condition } else { condition.select(builder.constant(ty, u64::MAX), 0) }
    };
    let same = |args: &[Expr<'b>]| Taint::new(builder.emit(expr.op(), ty, args), origin());
    // Adds the taint of the operand that decides how the bits move, such as a shift's amount.
    let steered = |moved: Taint<'b>, by: Taint<'b>| {
        Taint::new(moved.bits | all_if(by.is_some()), by.is_some().select(by.origin | COMPUTED, moved.origin))
    };
    match expr.op() {
        Op::Unary(Unary::Not) => of[0],
        Op::Unary(
            Unary::ZeroExtend | Unary::SignExtend | Unary::Truncate | Unary::High | Unary::ReverseBits,
        ) => same(&[of[0].bits]),
        Op::Binary(Binary::Pack) => same(&[of[0].bits, of[1].bits]),
        Op::Binary(Binary::And) => of_and([expr.arg(0), expr.arg(1)], [of[0], of[1]]),
        Op::Binary(Binary::Or) => of_and([!expr.arg(0), !expr.arg(1)], [of[0], of[1]]),
        Op::Binary(Binary::Xor) => Taint::new(of[0].bits | of[1].bits, origin()),
        Op::Binary(Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned) => {
            steered(same(&[of[0].bits, expr.arg(1)]), of[1])
        }
        // A carry goes only upward.
        Op::Binary(Binary::Add | Binary::Sub | Binary::Mul) => {
            let bits = of[0].bits | of[1].bits;
            Taint::new(bits | (builder.constant(ty, 0) - bits), origin() | COMPUTED)
        }
        Op::Select | Op::Merge => {
            let choose = |then: Expr<'b>, otherwise: Expr<'b>| expr.arg(0).select(then, otherwise);
            steered(Taint::new(choose(of[1].bits, of[2].bits), choose(of[1].origin, of[2].origin)), of[0])
        }
        Op::Ballot => Taint::new(of[0].bits.ballot(), of[0].wave_origin()),
        Op::LaneBit => Taint::new(of[0].bits.lane_bit(), of[0].origin),
        Op::Any => {
            let lanes = of_and([expr.arg(0), expr.arg(1)], [of[0], of[1]]);
            Taint::new(lanes.bits.any(builder.bool(true)), lanes.wave_origin() | COMPUTED)
        }
        Op::FirstLane => of[1].map(|value| expr.arg(0).first_lane(value)),
        Op::ReadLane | Op::Shuffle => {
            steered(of[0].map(|value| builder.emit(expr.op(), value.ty(), &[value, expr.arg(1)])), of[1])
        }
        Op::WriteLane => {
            let write =
                |old: Expr<'b>, new: Expr<'b>| builder.emit(Op::WriteLane, ty, &[old, expr.arg(1), new]);
            Taint::new(write(of[0].bits, of[2].bits), write(of[0].origin, of[2].origin))
        }
        _ => Taint::new(
            all_if(of.iter().fold(builder.bool(false), |any, taint| any | taint.is_some())),
            origin() | COMPUTED,
        ),
    }
}
