//! The vector ALU. [`table`] gives each operation a rule, and the other modules hold what the rules call.

mod alu;
mod bfloat;
mod compare;
mod convert;
mod dot;
mod dpp;
mod float;
mod flushing;
mod integer;
mod lanes;
mod lookup;
mod matrix;
mod min_max;
mod mixed;
mod pack;
mod packed;
mod rounding;
mod sad;
mod small_float;
mod table;
mod two_over_pi;

use coxa_ir::Expr;
use coxa_isa::{Operation, Vector};

use crate::number::Relation;
use crate::wave::{Wave, is_per_lane};
use alu::Alu;
use min_max::{NanRule, Order};

pub(crate) use dpp::quad_permutation;

type Formula = for<'b> fn(&Alu<'_, 'b>) -> Expr<'b>;

/// What a vector operation does.
#[derive(Clone, Copy)]
enum Rule {
    /// A result that is written as it is.
    Value(Formula),
    /// A result to which the output modifier, the clamp and the denormal mode apply.
    Float(Formula),
    IntegerMinMax(Order),
    FloatMinMax(Order, NanRule),
    /// It writes its own results, or gives `None` for operands that are not supported.
    Effect(fn(&Alu<'_, '_>) -> Option<()>),
    /// That operation, on each half of the operands.
    Packed(Operation),
    /// A 16-bit result for each half of the operands, where no other operation computes one.
    OnHalves(Formula),
    /// That operation, on scalar registers.
    OnScalars(Operation),
    Compare(Relation),
    CompareExec(Relation),
    Convert(small_float::Conversion),
    Dot(dot::Addend),
    Matrix(matrix::MatrixUnit),
}

impl Rule {
    /// The result, if the rule computes just one and leaves it to be written.
    fn result<'b>(self, alu: &Alu<'_, 'b>) -> Option<Expr<'b>> {
        match self {
            Self::Value(formula) => Some(formula(alu)),
            Self::Float(formula) => Some(alu.finish_float(formula(alu))),
            Self::IntegerMinMax(order) => Some(min_max::of_integers(alu, order)),
            Self::FloatMinMax(order, nan_rule) => Some(min_max::of_floats(alu, order, nan_rule)),
            _ => None,
        }
    }
}

pub(crate) fn lift(wave: &Wave<'_>, operation: Operation, vector: &Vector) -> Option<()> {
    let rule = table::rule_for(operation)?;
    let alu = &Alu::new(wave, operation, vector);
    match rule {
        Rule::Value(_) | Rule::Float(_) | Rule::IntegerMinMax(_) | Rule::FloatMinMax(..) => {
            alu.write(rule.result(alu)?)
        }
        Rule::Effect(effect) => effect(alu),
        Rule::Packed(single) => packed::lift_halves(alu, single, table::rule_for(single)?),
        Rule::OnHalves(formula) => packed::lift_halves(alu, operation, Rule::Value(formula)),
        Rule::OnScalars(_) if vector.src.into_iter().flatten().any(is_per_lane) => None,
        Rule::OnScalars(usual) => lift(wave, usual, vector),
        Rule::Compare(relation) => compare::write(alu, compare::holds(alu, relation)),
        Rule::CompareExec(relation) => compare::write_with_exec(alu, compare::holds(alu, relation)),
        Rule::Convert(conversion) => small_float::lift(alu, conversion),
        Rule::Dot(addend) => dot::lift(alu, addend),
        Rule::Matrix(unit) => matrix::lift(alu, unit),
    }
}
