//! A scalar instruction's operands, and the steps that the rules in [`super::table`] are made of.

use coxa_ir::{Expr, Type};
use coxa_isa::{Feature, Operand, Operation, Scalar, Vector, sgpr};

use crate::bits::{self, RelativeMove};
use crate::number::{NumberType, Relation};
use crate::registers::Register;
use crate::vector;
use crate::wave::Wave;

const EXEC: Operand = Operand::Sgpr(sgpr::EXEC);

pub(super) struct Alu<'a, 'b> {
    pub wave: &'a Wave<'b>,
    pub scalar: &'a Scalar,
    pub source_type: NumberType,
}

/// Operands.
impl<'a, 'b> Alu<'a, 'b> {
    pub fn new(wave: &'a Wave<'b>, operation: Operation, scalar: &'a Scalar) -> Self {
        Self { wave, scalar, source_type: NumberType::or_dword(operation.source_type()) }
    }

    fn source(&self, index: usize, number: NumberType) -> Expr<'b> {
        self.wave.read(self.scalar.src[index].unwrap_or(Operand::Null), number)
    }

    pub fn a(&self) -> Expr<'b> {
        self.source(0, self.source_type)
    }

    pub fn b(&self) -> Expr<'b> {
        self.source(1, self.source_type)
    }

    pub fn dword(&self, index: usize) -> Expr<'b> {
        self.source(index, NumberType::U32)
    }

    fn destination(&self) -> Operand {
        self.scalar.dst.unwrap_or(Operand::Null)
    }

    /// What the destination holds before the instruction.
    pub fn old(&self) -> Expr<'b> {
        self.wave.read(self.destination(), self.source_type)
    }

    pub fn immediate(&self) -> Expr<'b> {
        self.source_type
            .extend(self.wave.builder.constant(Type::I16, self.scalar.immediate.into()), Type::I32)
    }

    pub fn write(&self, value: Expr<'b>) {
        self.wave.write(self.destination(), value);
    }

    pub fn write_with_scc(&self, (value, scc): (Expr<'b>, Expr<'b>)) {
        self.wave.set(Register::Scc, scc);
        self.write(value);
    }

    /// Sets SCC if the value is not zero.
    pub fn write_and_test(&self, value: Expr<'b>) {
        let is_nonzero =
            if self.destination() == EXEC { self.is_exec_nonzero(value) } else { value.differs(0) };
        self.write_with_scc((value, is_nonzero));
    }

    /// The same for a value that may be a lane mask.
    pub fn write_and_test_mask(&self, value: Expr<'b>) {
        let is_nonzero = if self.destination() == EXEC {
            self.is_exec_nonzero(value)
        } else {
            self.wave.is_nonzero(value)
        };
        self.write_with_scc((value, is_nonzero));
    }

    fn is_exec_nonzero(&self, new: Expr<'b>) -> Expr<'b> {
        if new.ty() == self.wave.mask_type {
            new.lane_bit().any(self.wave.builder.bool(true))
        } else {
            new.differs(0)
        }
    }
}

/// Operations.
impl<'b> Alu<'_, 'b> {
    pub fn logic(&self, function: fn(Expr<'b>, Expr<'b>) -> Expr<'b>) {
        self.write_and_test_mask(function(self.a(), self.b()));
    }

    pub fn save_exec(&self, function: fn(Expr<'b>, Expr<'b>) -> Expr<'b>) {
        let old = self.wave.read(EXEC, self.source_type);
        let new = function(self.a(), old);
        self.write(old);
        self.set_exec(new);
    }

    pub fn write_exec(&self, function: fn(Expr<'b>, Expr<'b>) -> Expr<'b>) {
        let old = self.wave.read(EXEC, self.source_type);
        let new = function(self.a(), old);
        self.write(new);
        self.set_exec(new);
    }

    fn set_exec(&self, new: Expr<'b>) {
        self.wave.write(EXEC, new);
        self.wave.set(Register::Scc, self.is_exec_nonzero(new));
    }

    pub fn compare(&self, relation: Relation, a: Expr<'b>, b: Expr<'b>) {
        let wave = self.wave;
        let holds = match relation {
            _ if self.source_type.is_float() => {
                self.source_type.compare(relation, wave.flush_input(a), wave.flush_input(b))
            }
            // The sources may be lane masks.
            Relation::Equal => !wave.differs(a, b),
            Relation::LessOrGreater => wave.differs(a, b),
            _ => self.source_type.compare(relation, a, b),
        };
        wave.set(Register::Scc, holds);
    }

    pub fn test_bit(&self, wanted: bool) {
        self.wave.set(Register::Scc, (self.a() >> self.dword(1)).has(1) ^ u32::from(!wanted));
    }

    pub fn min(&self) {
        let number = self.source_type;
        self.write_with_scc((
            number.min(self.a(), self.b()),
            number.compare(Relation::Less, self.a(), self.b()),
        ));
    }

    pub fn max(&self) {
        let number = self.source_type;
        let first_wins = if self.wave.has(Feature::ScalarMaxSetsSccOnTie) {
            Relation::GreaterOrEqual
        } else {
            Relation::Greater
        };
        self.write_with_scc((number.max(self.a(), self.b()), number.compare(first_wins, self.a(), self.b())));
    }

    pub fn shift_and_add(&self, count: u32) {
        let (sum, carry) = bits::add(self.a() << count, self.b(), None);
        self.write_with_scc((sum, carry | (self.a() >> (32 - count)).differs(0)));
    }

    /// The second source has the field's first bit, and from bit 16 its width.
    pub fn bit_field(&self) -> Expr<'b> {
        let number = self.source_type;
        let (first, width) = (self.dword(1), self.dword(1).field(16, 7));
        let whole = bits::shift_right(number, self.a(), first);
        width.lt_unsigned(number.ty.bits()).select(bits::extract(number, self.a(), first, width), whole)
    }

    /// The lowest bit of each group of four says whether any of the four is set.
    pub fn nonzero_quads(&self) -> Expr<'b> {
        (self.a() | self.a() >> 1 | self.a() >> 2 | self.a() >> 3) & 0x1111_1111_1111_1111u64
    }

    /// One bit for each group of four.
    pub fn quad_mask(&self) -> Expr<'b> {
        let quads = self.nonzero_quads();
        (1..self.source_type.ty.bits() / 4)
            .fold(quads & 1, |mask, quad| mask | quads.field(4 * quad, 1) << quad)
    }

    /// The bit whose number is the first source.
    pub fn named_bit(&self) -> Expr<'b> {
        self.wave.builder.constant(self.source_type.ty, 1) << self.dword(0)
    }

    pub fn move_relative(&self, kind: RelativeMove) -> Option<()> {
        let wave = self.wave;
        let number = self.source_type;
        let (dst, src) = self.scalar.dst.zip(self.scalar.src[0])?;
        let [from, to] = kind.offsets(wave.m0());
        let value = match (src, number.ty) {
            (Operand::Sgpr(first), Type::I64) => {
                wave.read_relative(src, from).pack(wave.read_relative(Operand::Sgpr(first + 1), from))
            }
            (Operand::Sgpr(_), _) => wave.read_relative(src, from),
            _ => self.a(),
        };
        for (register, is_chosen) in wave.candidates(dst, to) {
            // A pair starts at an even register.
            if number.ty == Type::I32 || matches!(register, Operand::Sgpr(first) if first % 2 == 0) {
                wave.write(register, is_chosen.select(value, wave.read(register, number)));
            }
        }
        Some(())
    }

    /// A scalar float operation means what its vector counterpart does.
    pub fn as_vector(&self, operation: Operation) -> Option<()> {
        vector::lift(self.wave, operation, &self.vector_operands())
    }

    pub fn as_vector_on_high_half(&self, operation: Operation) -> Option<()> {
        vector::lift(self.wave, operation, &Vector { op_sel: 1, ..self.vector_operands() })
    }

    fn vector_operands(&self) -> Vector {
        Vector { dst: self.scalar.dst, src: self.scalar.src, ..Vector::default() }
    }
}
