//! Dot products of the fields of two dwords.

use coxa_ir::{Expr, Math, Type};
use coxa_isa::{Feature, Operand};

use super::Alu;
use super::flushing::Flushing;
use crate::element::{ElementType, Rounding, SmallFloat};
use crate::number::NumberType;

/// Where the number that the products are added to comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Addend {
    ThirdSource,
    Destination,
}

pub(super) fn lift<'b>(alu: &Alu<'_, 'b>, addend: Addend) -> Option<()> {
    let target = alu.wave.facts.target;
    let accumulates = addend == Addend::Destination;
    let (&sum_type, factor_types) = alu.operation.types().split_first()?;
    let sum_type = ElementType::new(sum_type, target, false)?;
    let factor_types = [*factor_types.first()?, *factor_types.last()?];
    let element =
        |index: usize| ElementType::new(factor_types[index], target, alu.vector.neg >> index & 1 != 0);
    let product = Product {
        alu,
        elements: [element(0)?, element(1)?],
        flushing: Flushing::of_dot(alu.wave, element(0)?, sum_type == ElementType::BF16),
        has_selectors: !accumulates && sum_type.bits() == 32,
    };
    let addend = || if accumulates { alu.accumulator(Type::I32) } else { alu.dword(2) };
    if let Some(sum) = product.of_bytes(addend) {
        return alu.write(sum);
    }
    if sum_type.is_integer() {
        let number = alu.result_type;
        let widen = |value| number.extend(value, if alu.vector.clamp { Type::I64 } else { Type::I32 });
        let sum = product.terms().fold(widen(addend()), |sum, (a, b)| sum + widen(a) * widen(b));
        return alu.write(if alu.vector.clamp { number.saturate(sum) } else { sum });
    }
    let addend = match sum_type {
        ElementType::F16 => alu.exact_float(2, Type::I16).to_float(Type::I32),
        ElementType::BF16 => alu.bfloat(2),
        _ if accumulates => addend(),
        // Compilers negate it by setting both `neg_lo` and `neg_hi`. On RDNA3 and RDNA4, rocjitsu records that
        // `neg_hi` takes its magnitude all the same.
        _ if !alu.wave.has(Feature::DotAddendAbs) => negate_if(addend(), alu.vector.neg & 4),
        _ => alu.with_sign(2, addend()),
    };
    let flushing = product.flushing;
    let add_term = |sum, (a, b): (Expr<'b>, Expr<'b>)| a.fma(b, sum);
    let sum = flushing.sum(product.terms().fold(flushing.addend(addend), add_term));
    match sum_type {
        ElementType::Small(format) => {
            alu.write(format.narrow(sum, Rounding::NearestEven, sum.builder.bool(false)).resize(Type::I16))
        }

        _ if alu.wave.has(Feature::DotIgnoresOutputModifiers) => alu.write(sum),
        // The clamp has no effect: hip-tests expects 14 from it on every card.
        _ => alu.write(alu.scaled(sum)),
    }
}

fn negate_if(value: Expr<'_>, bit: u8) -> Expr<'_> {
    if bit == 0 { value } else { value.fneg() }
}

struct Product<'a, 'b> {
    alu: &'a Alu<'a, 'b>,
    elements: [ElementType; 2],
    flushing: Flushing<'a, 'b>,
    /// Whether it is encoded in VOP3P, where each 16-bit half has a selector and a sign of its own.
    has_selectors: bool,
}

impl<'b> Product<'_, 'b> {
    /// A sum of bytes' products that wraps, which processors have instructions for.
    fn of_bytes(&self, addend: impl Fn() -> Expr<'b>) -> Option<Expr<'b>> {
        let is_signed = |element| match element {
            ElementType::Integer { bits: 8, is_signed } if !self.alu.vector.clamp => Some(is_signed),
            _ => None,
        };
        let (op, first, second) = match (is_signed(self.elements[0])?, is_signed(self.elements[1])?) {
            (true, true) => (Math::DotSigned, 0, 1),
            (false, false) => (Math::DotUnsigned, 0, 1),
            (false, true) => (Math::DotMixed, 0, 1),
            (true, false) => (Math::DotMixed, 1, 0),
        };
        Some(self.alu.dword(first).math(op, &[self.alu.dword(second), addend()]))
    }

    fn terms(&self) -> impl Iterator<Item = (Expr<'b>, Expr<'b>)> {
        (0..32 / self.elements[0].bits()).map(|field| (self.factor(0, field), self.factor(1, field)))
    }

    fn factor(&self, source: usize, field: u32) -> Expr<'b> {
        let alu = self.alu;
        let vector = self.alu.vector;
        let element = self.elements[source];
        let unflushed = || match (alu.operand(source), element) {
            (Operand::Float(_), ElementType::Small(format)) if format.bits() == 16 => {
                let low = if format == SmallFloat::F16 {
                    alu.whole(source, NumberType::float(Type::I16)).low()
                } else {
                    alu.dword(source) >> 16
                };
                let fills_low_half_only = self.has_selectors
                    && (format == SmallFloat::F16 || !alu.wave.has(Feature::PackedInlineFloatSplat));
                if fills_low_half_only { low } else { low | low << 16 }
            }
            _ => alu.dword(source),
        };
        let dword = |_| self.flushing.packed_factors(unflushed());
        if element.bits() != 16 {
            return element.get(dword, field);
        }
        if !self.has_selectors {
            return alu.with_sign(source, element.get(dword, field));
        }
        let (selectors, signs) =
            if field == 0 { (vector.op_sel, vector.neg) } else { (vector.op_sel_hi, vector.abs) };
        let value = element.get(dword, u32::from(selectors >> source & 1));
        match signs >> source & 1 {
            1 if element.is_integer() => alu.wave.refuse(Type::I32),
            sign => negate_if(value, sign),
        }
    }
}
