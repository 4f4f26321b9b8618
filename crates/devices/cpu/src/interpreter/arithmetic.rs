//! A loop for each arithmetic operation and type, made from [`coxa_ir::evaluate`].

use std::array::from_fn;

use coxa_ir::{Binary, Compare, Op, Type, Unary, evaluate};

use super::step::{GROUP, Group, I8, I16, I32, I64, Lane, StepFn, Width, operation, step_fn};

/// An operation as a type, so that each gets its own compiled loop.
pub trait OpType {
    const OP: Op;
}

struct UnaryAt<const INDEX: usize>;
struct BinaryAt<const INDEX: usize>;
struct CompareAt<const INDEX: usize>;
struct Fma;

impl<const INDEX: usize> OpType for UnaryAt<INDEX> {
    const OP: Op = Op::Unary(Unary::ALL[INDEX]);
}

impl<const INDEX: usize> OpType for BinaryAt<INDEX> {
    const OP: Op = Op::Binary(Binary::ALL[INDEX]);
}

impl<const INDEX: usize> OpType for CompareAt<INDEX> {
    const OP: Op = Op::Compare(Compare::ALL[INDEX]);
}

impl OpType for Fma {
    const OP: Op = Op::Fma;
}

operation! {
    /// An arithmetic operation in every lane. If it has fewer than three arguments, the last is repeated.
    Map [N: OpType, To: Width, From: Width] [N, To, From] [N, To, From] |step, wave| {
        let result = wave.locate(step.result);
        let a = wave.locate(step.args[0]);
let b = wave.locate(step.args[1]);
let c = wave.locate(step.args[2]);
        for group in 0..step.groups as usize {
            let [a, b, c]: [Group<From::Lane>; 3] = [*a.group(group), *b.group(group), *c.group(group)];
            let mut lanes = Group::<To::Lane>::default();
            for lane in 0..GROUP {
                let args = [a[lane].into(), b[lane].into(), c[lane].into()];
                lanes[lane] = Lane::truncate(evaluate(N::OP, To::TYPE, From::TYPE, args));
            }
            *result.group(group) = lanes;
        }
    }
}

operation! {
    Test [N: OpType, From: Width] [N, From] [N, From] |step, wave| {
        let (a, b) = (wave.locate(step.args[0]), wave.locate(step.args[1]));
        let mut mask = 0;
        for group in 0..step.groups as usize {
            let (a, b): (Group<From::Lane>, Group<From::Lane>) = (*a.group(group), *b.group(group));
            let mut holds = [0; GROUP];
            for lane in 0..GROUP {
                let bit = evaluate(N::OP, Type::Bool, From::TYPE, [a[lane].into(), b[lane].into(), 0]);
                holds[lane] = (bit as u8).wrapping_neg();
            }
            mask |= top_bits(holds) << (group * GROUP);
        }
        *wave.locate(step.result).first() = if step.groups == 1 { (mask & 1).wrapping_neg() } else { mask };
    }
}

#[inline(always)]
fn top_bits(bytes: Group<u8>) -> u64 {
    // SAFETY: every x86-64 processor has SSE2, and the load reads the 16 bytes.
    unsafe {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};
        _mm_movemask_epi8(_mm_loadu_si128(bytes.as_ptr().cast())) as u64
    }
}

operation! {
    Select<T: Lane> |step, wave| {
        let mask: u64 = *wave.locate(step.args[0]).first();
        let result = wave.locate(step.result);
let a = wave.locate(step.args[1]);
let b = wave.locate(step.args[2]);
        for group in 0..step.groups as usize {
            let bits: u64 = T::truncate(mask >> (group * GROUP)).into();
            let (a, b): (Group<T>, Group<T>) = (*a.group(group), *b.group(group));
            *result.group::<T>(group) = from_fn(|lane| {
                let chosen = u64::from(bits & 1 << lane != 0).wrapping_neg();
                T::truncate(a[lane].into() & chosen | b[lane].into() & !chosen)
            });
        }
    }
}

operation! {
    /// Any operation that gives a `Bool` from `Bool`s, on all lanes at once.
    Logic<N: OpType> |step, wave| {
        let args = [*wave.locate(step.args[0]).first(), *wave.locate(step.args[1]).first(), 0];
        *wave.locate(step.result).first() = evaluate(N::OP, Type::I64, Type::I64, args);
    }
}

operation! {
    SelectBool |step, wave| {
        let [mask, a, b]: [u64; 3] = from_fn(|index| *wave.locate(step.args[index]).first());
        *wave.locate(step.result).first() = mask & a | !mask & b;
    }
}

/// Lists each operation with the types that the verifier allows it.
macro_rules! loops {
    ($op:expr, $types:expr, $family:ident as $at:ident; $($($name:ident)|+ => $list:tt)*) => {
        match $op { $($($family::$name => loops!(@types $types, $at<{ $family::$name as usize }>, $list),)+)* }
    };
    (@types $types:expr, $named:ty, [$($from:ident -> $to:ident),*]) => {
        match $types {
            $((Type::$from, Type::$to) => Some(loops!(@one $named, $from, $to)),)*
            _ => None,
        }
    };
    (@types $types:expr, $named:ty, [$($ty:ident),*]) => { loops!(@types $types, $named, [$($ty -> $ty),*]) };
    (@one $named:ty, Bool, Bool) => { step_fn::<Logic<$named>>() };
    (@one $named:ty, $from:ident, Bool) => { step_fn::<Test<$named, $from>>() };
    (@one $named:ty, $from:ident, $to:ident) => { step_fn::<Map<$named, $to, $from>>() };
}

/// The loop for an operation whose first argument has the type `from`. Extending a `Bool` has none: it is a
/// `Select` of two constants.
pub fn find(op: Op, from: Type, to: Type) -> Option<StepFn> {
    match op {
        Op::Unary(op) => loops! { op, (from, to), Unary as UnaryAt;
            Not => [Bool, I8, I16, I32, I64]
            CountOnes | LeadingZeros | TrailingZeros | ReverseBits | FloatNegate | FloatAbs | Sqrt | Floor | Ceil
                | RoundToZero | RoundEven => [I32, I64]
            ZeroExtend | SignExtend => [I8 -> I16, I8 -> I32, I8 -> I64, I16 -> I32, I16 -> I64, I32 -> I64]
            Truncate => [I16 -> I8, I32 -> I8, I64 -> I8, I32 -> I16, I64 -> I16, I64 -> I32]
            High => [I64 -> I32]
            FloatConvert => [I16 -> I32, I32 -> I16, I32 -> I64, I64 -> I32]
            SignedToFloat | UnsignedToFloat => [I32 -> I32, I32 -> I64]
            FloatToSigned | FloatToUnsigned => [I32 -> I32, I64 -> I32]
        },
        Op::Binary(op) => loops! { op, (from, to), Binary as BinaryAt;
            And | Or | Xor => [Bool, I8, I16, I32, I64]
            Add | Sub | Mul | ShiftLeft | ShiftRight | ShiftRightSigned | MinUnsigned | MaxUnsigned | MinSigned
                | MaxSigned | DivUnsigned => [I8, I16, I32, I64]
            MulHighUnsigned | MulHighSigned => [I32]
            FloatAdd | FloatSub | FloatMul | FloatDiv => [I32, I64]
            Pack => [I32 -> I64]
        },
        Op::Compare(op) => loops! { op, (from, to), Compare as CompareAt;
            Equal | NotEqual | LessUnsigned | LessEqualUnsigned | LessSigned | LessEqualSigned
                => [I8 -> Bool, I16 -> Bool, I32 -> Bool, I64 -> Bool]
            FloatEqual | FloatLess | FloatLessEqual | FloatLessOrGreater | FloatOrdered
                => [I32 -> Bool, I64 -> Bool]
        },
        Op::Fma => loops!(@types (from, to), Fma, [I32, I64]),
        Op::Select | Op::Merge => Some(match to {
            Type::Bool => step_fn::<SelectBool>(),
            Type::I64 => step_fn::<Select<u64>>(),
            _ => step_fn::<Select<u32>>(),
        }),
        _ => None,
    }
}
