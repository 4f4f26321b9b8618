//! The definitions of the `Math` operations, against the host's arithmetic.

use std::f64::consts::TAU;

use coxa_ir::{AccessFlags, Builder, Expr, Function, Math, Op, Signature, Space, Type, evaluate, passes};

/// A straight-line function of its arguments, with every `Math` operation expanded.
struct Formula(Function);

impl Formula {
    fn new(types: &[Type], build: impl for<'b> Fn(&[Expr<'b>]) -> Expr<'b>) -> Self {
        let builder = Builder::new(Function::new(Signature { wave_lanes: 32, ..Signature::default() }));
        let access = AccessFlags::plain(Space::Lds);
        let all = builder.bool(true);
        let argument = |(index, &ty): (u32, &Type)| {
            builder.load(access, Type::Words(2), all, builder.u32(index)).part(0, ty)
        };
        let result = build(&Vec::from_iter((0..).zip(types).map(argument)));
        builder.store(access, all, builder.u32(0), &[result.resize(result.ty().max(Type::I32))]);
        let mut function = builder.finish();
        passes::expand(&mut function, |_, _| false, &mut |_, _| ());
        coxa_ir::verify(&function).unwrap();
        Self(function)
    }

    fn of(op: Math, types: &[Type]) -> Self {
        Self::new(types, |args| args[0].math(op, &args[1..]))
    }

    fn apply(&self, arguments: &[u64]) -> u64 {
        let function = &self.0;
        let mut values: Vec<u64> =
            function.insts.iter().map(|inst| if let Op::Const(bits) = inst.op { bits } else { 0 }).collect();
        for value in function.values() {
            let inst = &function[value];
            let args = [0, 1, 2].map(|index| inst.args.get(index).map_or(0, |arg| values[arg.index()]));
            values[value.index()] = match inst.op {
                Op::Load(_) => arguments[args[1] as usize],
                Op::Part(_) => args[0] & inst.ty.all_ones(),
                Op::Store(_) => return args[2],
                op => evaluate(op, inst.ty, function[inst.args[0]].ty, args),
            };
        }
        unreachable!("the function ends with its store")
    }
}

const WIDTHS: [Type; 2] = [Type::I32, Type::I64];

fn bits(ty: Type, value: f64) -> u64 {
    if ty == Type::I32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

fn number(ty: Type, bits: u64) -> f64 {
    if ty == Type::I32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

#[track_caller]
fn assert_same(ty: Type, got: u64, wanted: f64, inputs: &[u64]) {
    let is_same = got == bits(ty, wanted) || wanted.is_nan() && number(ty, got).is_nan();
    assert!(is_same, "{inputs:x?} gave {:e}, not {wanted:e}", number(ty, got));
}

fn edges(ty: Type) -> Vec<u64> {
    let infinity = bits(ty, f64::INFINITY);
    let least_normal = if ty == Type::I32 { 1 << 23 } else { 1 << 52 };
    let ends =
        [0, 1, 3, least_normal - 1, least_normal, infinity - 1, infinity, infinity + 1, bits(ty, f64::NAN)];
    let all = ends.into_iter().chain([0.25, 0.5, 1.0, 1.5, 2.0, 126.0, 128.0].map(|value| bits(ty, value)));
    all.flat_map(|positive| [positive, positive | ty.sign_bit()]).collect()
}

/// Bit patterns spread evenly over all there are.
fn spread(ty: Type, seed: u64) -> impl Iterator<Item = u64> {
    (1..).map(move |index: u64| {
        index.wrapping_mul(0x9e37_79b9_7f4a_7c15u64.wrapping_mul(2 * seed + 1)) >> (64 - ty.bits())
    })
}

#[test]
fn approximations_are_within_one_unit_in_the_last_place() {
    // Reducing first keeps the host exact at the zeros.
    fn sine(turns: f64) -> f64 {
        let fraction = turns % 1.0;
        let halves = (2.0 * (turns % 1.0)).round();
        ((fraction - halves / 2.0) * TAU).sin() * (1.0 - 2.0 * (halves % 2.0).abs())
    }
    let flush =
        |value: f64| if value.abs() < f32::MIN_POSITIVE.into() { 0f64.copysign(value) } else { value };
    let check = |op: Math, flushes: bool, exact: fn(f64) -> f64| {
        let formula = Formula::of(op, &[Type::I32]);
        let moderate =
            spread(Type::I32, 1).map(|pattern| bits(Type::I32, pattern as f64 / 2f64.powi(30) - 2.0));
        for input in
            edges(Type::I32).into_iter().chain(spread(Type::I32, 0).take(40_000)).chain(moderate.take(60_000))
        {
            let x = number(Type::I32, input);
            let got = number(Type::I32, formula.apply(&[input]));
            let wanted = if flushes { flush(exact(flush(x))) } else { exact(x) };
            let unit = 2f64.powf(wanted.abs().log2().floor().max(-126.0) - 23.0);
            let is_close = wanted.is_finite() && (got - wanted).abs() <= unit;
            assert!(
                is_close || got == f64::from(wanted as f32) || got.is_nan() && wanted.is_nan(),
                "{op:?}({x:e}) is {got:e}, not {wanted:e}"
            );
        }
    };
    check(Math::Reciprocal, true, f64::recip);
    check(Math::ApproximateSqrt, true, f64::sqrt);
    check(Math::ReciprocalSqrt, true, |x| x.sqrt().recip());
    check(Math::Exp2, true, f64::exp2);
    check(Math::Log2, true, f64::log2);
    check(Math::Sin, false, sine);
    check(Math::Cos, false, |x| sine(x % 1.0 + 0.25));
}

/// The sequence that compilers emit for a correctly rounded division.
fn divide<'b>(numerator: Expr<'b>, denominator: Expr<'b>) -> Expr<'b> {
    let [n, d] =
        [numerator, denominator].map(|operand| operand.math(Math::DivScale, &[denominator, numerator]));
    let refine = |reciprocal: Expr<'b>| d.fneg().fma(reciprocal, 1.0).fma(reciprocal, reciprocal);
    let remainder = |quotient: Expr<'b>| d.fneg().fma(quotient, n);
    let reciprocal = refine(d.math(Math::Reciprocal, &[]));
    let (reciprocal, quotient) = if n.ty() == Type::I32 {
        (reciprocal, remainder(n.fmul(reciprocal)).fma(reciprocal, n.fmul(reciprocal)))
    } else {
        (refine(reciprocal), n.fmul(refine(reciprocal)))
    };
    let is_scaled = numerator.math(Math::DivScaleFlag, &[denominator, numerator]);
    remainder(quotient)
        .math(Math::DivFmas, &[reciprocal, quotient, is_scaled])
        .math(Math::DivFixup, &[denominator, numerator])
}

fn pairs_of_edges(ty: Type) -> impl Iterator<Item = (u64, u64)> {
    edges(ty).into_iter().flat_map(move |a| edges(ty).into_iter().map(move |b| (a, b)))
}

#[test]
fn the_division_steps_make_a_correctly_rounded_division() {
    for ty in WIDTHS {
        let formula = Formula::new(&[ty, ty], |args| divide(args[0], args[1]));
        let near_one = spread(ty, 4).map(|pattern| bits(ty, 0.5) + (pattern >> 7));
        let denormal_quotients =
            spread(ty, 3).map(|pattern| pattern >> if ty == Type::I32 { 8 } else { 11 }).zip(near_one);
        for (n, d) in pairs_of_edges(ty)
            .chain(spread(ty, 1).zip(spread(ty, 20)).take(30_000))
            .chain(denormal_quotients.take(10_000))
        {
            // A binary64 quotient of binary32 numbers rounds again without error.
            assert_same(ty, formula.apply(&[n, d]), number(ty, n) / number(ty, d), &[n, d]);
        }
    }
}

#[test]
fn minimum_and_maximum_pass_over_nan_and_order_the_zeros() {
    for (ty, op) in WIDTHS.into_iter().flat_map(|ty| [(ty, Math::FloatMin), (ty, Math::FloatMax)]) {
        let general = Formula::of(op, &[ty, ty]);
        for (a, b) in pairs_of_edges(ty) {
            let numbers = [a, b].map(|bits| number(ty, bits)).into_iter().filter(|value| !value.is_nan());
            let wanted = if op == Math::FloatMin {
                numbers.min_by(f64::total_cmp)
            } else {
                numbers.max_by(f64::total_cmp)
            };
            let with_constant = Formula::new(&[ty], |args| args[0].builder.constant(ty, b).math(op, args));
            for got in [general.apply(&[a, b]), with_constant.apply(&[a])] {
                assert_same(ty, got, wanted.unwrap_or(f64::NAN), &[a, b]);
            }
        }
    }
}

#[test]
fn ldexp_rounds_once() {
    let formula = Formula::of(Math::Ldexp, &[Type::I32; 2]);
    for input in edges(Type::I32).into_iter().chain(spread(Type::I32, 0).take(100)) {
        for exponent in (-290..290).chain([i32::MIN, i32::MAX]) {
            let wanted = number(Type::I32, input) * 2f64.powi(exponent.clamp(-500, 500));
            let inputs = [input, u64::from(exponent as u32)];
            assert_same(Type::I32, formula.apply(&inputs), wanted, &inputs);
        }
    }
}

#[test]
fn frexp_splits_what_ldexp_joins() {
    for ty in WIDTHS {
        let [mantissa, exponent] =
            [Math::FrexpMantissa, Math::FrexpExponent].map(|op| Formula::of(op, &[ty]));
        let join = Formula::of(Math::Ldexp, &[ty, Type::I32]);
        for input in edges(ty).into_iter().chain(spread(ty, 0).take(1000)) {
            let value = number(ty, input);
            let parts = [mantissa.apply(&[input]), exponent.apply(&[input])];
            let is_ordinary = value.is_finite() && value != 0.0;
            assert!(
                if is_ordinary { (0.5..1.0).contains(&number(ty, parts[0]).abs()) } else { parts[1] == 0 },
                "{value:e}"
            );
            assert_same(ty, join.apply(&parts), value, &[input]);
        }
    }
}

#[test]
fn each_float_is_in_one_class() {
    for ty in WIDTHS {
        let formula = Formula::of(Math::Class, &[ty, Type::I32]);
        let infinity = bits(ty, f64::INFINITY);
        let positive = [0, 1, infinity - 1, infinity];
        let negative = positive.map(|bits| bits | ty.sign_bit()).into_iter().rev();
        for (class, input) in
            [infinity + 1, bits(ty, f64::NAN)].into_iter().chain(negative).chain(positive).enumerate()
        {
            let members = Vec::from_iter((0..10).filter(|bit| formula.apply(&[input, 1 << bit]) != 0));
            assert_eq!(members, [class], "{input:#x}");
        }
    }
}
