// The float operations that have one right answer, with zeros, denormals, infinities and NaN.
#include "suite.h"

// The builtin of that name for T. binary16 goes through binary32, which is exact for all but fma.
#define CALL(name, ...) T(sizeof(T) == 8 ? T(__builtin_##name(__VA_ARGS__)) : T(__builtin_##name##f(__VA_ARGS__)))

template <class T> BOTH T fused(T a, T b, T c) {
#ifdef __HIP_DEVICE_COMPILE__
  if constexpr (sizeof(T) == 2) return __builtin_fmaf16(a, b, c);
#else
  if constexpr (sizeof(T) == 2) return T(double(a) * double(b) + double(c));
#endif
  return CALL(fma, a, b, c);
}

// C leaves the sign open when both are zero.
template <class T> BOTH T without_zero_sign(T value) { return value == 0 ? T(0) : value; }

template <class Integer, class T> BOTH Integer truncated(T value, double least, double most) {
  return value > least && value < most ? Integer(value) : 1;
}

template <class T> struct Arithmetic {
  template <class Out> static BOTH void run(T a, T b, T c, Out& out) {
    SAME(T(a + b));
    SAME(T(a - b));
    SAME(T(a * b));
    SAME(T(a / b));
    SAME(T(T(1) / a));
    SAME(T(-CALL(fabs, a) * b));
    SAME(T(a * T(0.5)));
    SAME(T(a + T(123.456)));
    SAME(fused(a, b, c));
    SAME(fused(T(-a), T(3.25), c));
    SAME(fused(a, b, T(-7.5)));
    SAME(CALL(sqrt, a));
    SAME(CALL(floor, a));
    SAME(CALL(ceil, a));
    SAME(CALL(trunc, a));
    SAME(CALL(rint, a));
    SAME(CALL(round, a));
    SAME(CALL(copysign, a, b != b ? T(1) : b));
    SAME(without_zero_sign(CALL(fmin, a, b)));
    SAME(without_zero_sign(CALL(fmax, CALL(fmax, a, b), c)));
    SAME(without_zero_sign(CALL(fmin, CALL(fmax, a, T(0)), T(1))));
    SAME(u32((a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | !(a > b) << 4 | !(a >= b) << 5));
    SAME(u32(__builtin_islessgreater(a, b) | __builtin_isunordered(a, c) << 1));
    SAME(u32(!!__builtin_isinf(a) | !!__builtin_isfinite(b) << 1 | !!__builtin_isnormal(c) << 2));
    SAME(a < b ? c : T(-a));
    SAME(f16(a));
    SAME(float(a));
    SAME(double(a));
    SAME(truncated<i16>(a, -32769.0, 32768.0));
    SAME(truncated<i32>(a, -2147483649.0, 0x1p31));
    SAME(truncated<u32>(a, -1, 0x1p32));
    SAME(truncated<i64>(a, -0x1p63, 0x1p63));
    SAME(truncated<u64>(a, -1, 0x1p64));
    if constexpr (sizeof(T) > 2) {
      int exponent = int(bits_of(b) % 600) - 300;
      MATCH(ldexp(a, exponent), std::ldexp(a, exponent));
      MATCH(frexp(a, &exponent), std::frexp(a, &exponent));
      SAME(__builtin_isfinite(a) ? exponent : 0);
    }
  }
};

// The value of an 8-bit float. gfx942's formats have one more in the bias and no negative zero.
inline float small_float(u8 bits, int fraction_bits, bool is_fnuz) {
  int exponent_bits = 7 - fraction_bits, bias = (1 << (exponent_bits - 1)) - !is_fnuz;
  int exponent = (bits & 127) >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
  float magnitude = std::ldexp(fraction + (exponent ? 1 << fraction_bits : 0), std::max(exponent, 1) - bias - fraction_bits);
  if (is_fnuz ? bits == 128 : (bits & 127) > (fraction_bits == 3 ? 126 : 124)) return NAN;
  if (!is_fnuz && fraction_bits == 2 && exponent == 31) magnitude = INFINITY;
  return bits & 128 ? -magnitude : magnitude;
}

// Finds the nearest positive 8-bit float by trying them all.
inline u32 nearest_small_float(float value, int fraction_bits, bool is_fnuz) {
  auto error = [=](u32 bits) { return std::fabs(double(small_float(bits, fraction_bits, is_fnuz)) - value); };
  u32 best = 0;
  for (u32 bits = 1; bits < 124; bits++)
    if (error(bits) < error(best) || (error(bits) == error(best) && bits % 2 == 0)) best = bits;
  return best;
}

struct Packed {
  // Keeps NaN, whose bits may differ, out of a result that is compared as bits.
  template <class V> static BOTH V ordered(V value) {
    return V{value.x != value.x ? 1 : value.x, value.y != value.y ? 1 : value.y};
  }

  template <class Out> static BOTH void run(f16 a, f16 b, f16 c, Out& out) {
    Vec<f16, 2> x = {a, b}, y = {c, a};
    Vec<float, 2> wide = {a, b}, other = {c, a};
    SAME(ordered(x + y));
    SAME(ordered(x.yx * -y));
    SAME(ordered(x - f16(2)));
    SAME(ordered(wide * other.yx));
    SAME(ordered(wide - other.xx));
    SAME(ordered(wide + 1.0f));
    SAME(ordered(Vec<float, 2>{fused(wide.x, other.x, 3.0f), fused(wide.y, other.y, 3.0f)}));
    SAME(ordered(Vec<f16, 2>{fused(x.x, y.x, x.y), fused(x.y, y.y, x.x)}));
    SAME(fused(float(a), float(b), float(c)));
    SAME(fused(float(x.y), -3.5f, __builtin_fabsf(c)));
    // Small whole numbers, whose sums are exact in any order.
    Vec<f16, 2> whole = {f16(bits_of(a) % 32), f16(-i32(bits_of(b) % 32))};
    MATCH_IF(HAS_DOT && !CDNA5, __builtin_amdgcn_fdot2(whole, whole.yx, 5, false), 2 * float(whole.x) * float(whole.y) + 5);
#if __clang_major__ > 15
    u32 bytes = bits_of(a) << 16 | bits_of(b);
    float small = float(bits_of(c)) / 0x1p10f / float(1 << bits_of(a) % 16);
    constexpr bool FNUZ = CDNA == 3, OCP = CDNA == 4 || GFX == 12;
    MATCH_IF(FNUZ, __builtin_amdgcn_cvt_f32_fp8(bytes, 1), small_float(bytes >> 8, 3, true));
    MATCH_IF(OCP, __builtin_amdgcn_cvt_f32_fp8(bytes, 1), small_float(bytes >> 8, 3, false));
    MATCH_IF(FNUZ, __builtin_amdgcn_cvt_f32_bf8(bytes, 2), small_float(bytes >> 16, 2, true));
    MATCH_IF(OCP, __builtin_amdgcn_cvt_f32_bf8(bytes, 2), small_float(bytes >> 16, 2, false));
    MATCH_IF(OCP, __builtin_amdgcn_cvt_pk_f32_fp8(bytes, true)[1], small_float(bytes >> 24, 3, false));
    MATCH_IF(FNUZ, __builtin_amdgcn_cvt_pk_fp8_f32(small, 0, bytes, true),
             nearest_small_float(small, 3, true) << 16 | (bytes & 0xffff));
    MATCH_IF(OCP, __builtin_amdgcn_cvt_pk_fp8_f32(small, 0, bytes, true),
             nearest_small_float(small, 3, false) << 16 | (bytes & 0xffff));
    MATCH_IF(OCP, __builtin_amdgcn_cvt_pk_bf8_f32(0, small, bytes, false),
             nearest_small_float(small, 2, false) << 8 | (bytes & 0xffff0000));
    u32 single = bits_of(small);
    // For gfx7, LLVM truncates.
    MATCH_IF(GFX != 7, __bf16(small), u16((single + 0x7fff + (single >> 16 & 1)) >> 16));
#endif
  }
};

int main() {
  CHECK_LANES(Arithmetic<f16>, float_triples<f16>());
  CHECK_LANES(Arithmetic<float>, float_triples<float>());
  CHECK_LANES(Arithmetic<double>, float_triples<double>());
  CHECK_UNIFORM(Arithmetic<f16>, float_triples<f16>());
  CHECK_UNIFORM(Arithmetic<float>, float_triples<float>());
  CHECK_LANES(Packed, float_triples<f16>());
  return finish("floats");
}
