//! Steps written with AVX2, since Rust's compiler makes slow code of their loops over [`coxa_ir::evaluate`].

use std::arch::x86_64::*;

use coxa_ir::{Op, Type, Unary};

use super::step::{GROUP, Step, StepFn, Wave, has_avx2};

/// Declares a step that applies an expression to each eight lanes of 32 bits.
macro_rules! conversion {
    ($name:ident |$lanes:ident| $body:expr) => {
        #[target_feature(enable = "avx2,f16c")]
        unsafe fn $name(step: *const Step, wave: &mut Wave) -> *const Step {
            // SAFETY: the step has one argument and a result, each a dword in every lane, and a step follows it.
            unsafe {
                let (result, source) = (wave.locate((*step).result), wave.locate((*step).args[0]));
                for group in 0..(*step).groups as usize {
                    for half in 0..2 {
                        let $lanes =
                            _mm256_loadu_si256(source.group::<u32>(group).cast::<__m256i>().add(half));
                        _mm256_storeu_si256(result.group::<u32>(group).cast::<__m256i>().add(half), $body);
                    }
                }
                step.add(1)
            }
        }
    };
}

conversion! { widen_half |lanes| {
    let halves = _mm_packus_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256::<1>(lanes));
    _mm256_castps_si256(_mm256_cvtph_ps(halves))
} }

conversion! { narrow_to_half |lanes| {
    _mm256_cvtepu16_epi32(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_castsi256_ps(lanes)))
} }

conversion! { float_to_signed |lanes| {
    // The instruction gives the least integer for all that is out of range, and for a NaN.
    let floats = _mm256_castsi256_ps(lanes);
    let is_too_large = _mm256_cmp_ps::<_CMP_GE_OQ>(floats, _mm256_set1_ps(2_147_483_648.0));
    let saturated = _mm256_xor_si256(_mm256_cvttps_epi32(floats), _mm256_castps_si256(is_too_large));
    _mm256_and_si256(saturated, _mm256_castps_si256(_mm256_cmp_ps::<_CMP_ORD_Q>(floats, floats)))
} }

#[target_feature(enable = "avx2")]
unsafe fn select(step: *const Step, wave: &mut Wave) -> *const Step {
    // SAFETY: the step's arguments are a `Bool` and two values that have a dword in each lane, as its result has.
    unsafe {
        let mut mask: u64 = *wave.locate((*step).args[0]).first();
        let (a, b) = (wave.locate((*step).args[1]), wave.locate((*step).args[2]));
        let result = wave.locate((*step).result);
        // These move each lane's bit to its sign.
        let shifts = [
            _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24),
            _mm256_setr_epi32(23, 22, 21, 20, 19, 18, 17, 16),
        ];
        for group in 0..(*step).groups as usize {
            let bits = _mm256_set1_epi32(mask as i32);
            for (half, &shift) in shifts.iter().enumerate() {
                let chosen = _mm256_blendv_ps(
                    _mm256_loadu_ps(b.group::<u32>(group).cast::<f32>().add(8 * half)),
                    _mm256_loadu_ps(a.group::<u32>(group).cast::<f32>().add(8 * half)),
                    _mm256_castsi256_ps(_mm256_sllv_epi32(bits, shift)),
                );
                _mm256_storeu_ps(result.group::<u32>(group).cast::<f32>().add(8 * half), chosen);
            }
            mask >>= GROUP;
        }
        step.add(1)
    }
}

pub fn find(op: Op, from: Type, to: Type) -> Option<StepFn> {
    let step: StepFn = match (op, from, to) {
        (Op::Unary(Unary::FloatConvert), Type::I16, _) => widen_half,
        (Op::Unary(Unary::FloatConvert), _, Type::I16) => narrow_to_half,
        (Op::Unary(Unary::FloatToSigned), Type::I32, _) => float_to_signed,
        (Op::Select | Op::Merge, _, Type::I8 | Type::I16 | Type::I32) => select,
        _ => return None,
    };
    has_avx2().then_some(step)
}
