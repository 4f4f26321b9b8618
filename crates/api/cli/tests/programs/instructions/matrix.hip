// Matrix instructions against a triple loop. Most have small whole numbers, so that every sum is exact.
#include "wave.h"

BOTH inline int a_at(u32 block, u32 row, u32 k) { return int(input_of(block * 7919 + row * 131 + k) % 7) - 3; }
BOTH inline int b_at(u32 block, u32 k, u32 column) { return int(input_of(block * 104729 + column * 257 + k + 5) % 5) - 2; }
BOTH inline int c_at(u32 block, u32 row, u32 column) { return int(block * 100 + row * 3) - int(column); }

// Formats that builtins take as integers.
struct Bf16 {
  i16 bits;
  Bf16() = default;
  BOTH Bf16(int value) : bits(bits_of(float(value)) >> 16) {}
};

struct Fp8 {
  u8 bits;
  Fp8() = default;
  BOTH Fp8(int value) {
    u32 magnitude = value < 0 ? -value : value, one = CDNA == 3 ? 0x40 : 0x38;
    bits = value == 0 ? 0 : (value < 0) << 7 | (one + (magnitude > 1) * 8 + (magnitude == 3) * 4);
  }
};

template <class T, u32 COUNT> struct Fragment {
  T elements[COUNT];
  template <class As> __device__ As as() const { return BITS_AS(As, *this); }
};

struct Place {
  u32 block, row, column;
};

// A square product of `BLOCKS` independent blocks. A lane holds `RUN` consecutive values of k.
template <u32 SIZE, u32 DEPTH, u32 BLOCKS, u32 LANES, u32 ROW_RUN> struct Layout {
  static constexpr u32 RUN = SIZE * DEPTH * BLOCKS / LANES, RESULTS = SIZE * SIZE * BLOCKS / LANES;
  static BOTH u32 block(u32 lane) { return lane / SIZE % BLOCKS; }
  static BOTH u32 first_k(u32 lane) { return lane / (SIZE * BLOCKS) * RUN; }

  // Rows come in runs of ROW_RUN, which go round the lanes before they go on to further registers.
  static BOTH Place place(u32 lane, u32 index) {
    u32 row = (index / ROW_RUN * (LANES / SIZE) + lane / SIZE) * ROW_RUN + index % ROW_RUN;
    return {row / SIZE, row % SIZE, lane % SIZE};
  }
};

template <u32 SIZE, u32 DEPTH, u32 BLOCKS> using Mfma = Layout<SIZE, DEPTH, BLOCKS, 64, 4>;
using MfmaDouble = Layout<16, 4, 1, 64, 1>;
// The terms may be in any order, as long as A and B agree.
template <u32 DEPTH> using Wmma = Layout<16, DEPTH, 1, 32, 8>;
using Wmma12 = Wmma<16>;
#define RDNA4 (GFX == 12 && !CDNA5)

// Both halves of a gfx11 wave hold all of A and B.
struct Wmma11 : Layout<16, 16, 1, 32, 1> {
  static constexpr u32 RUN = 16;
  static BOTH u32 first_k(u32) { return 0; }
};

template <class> struct Dimensions;
template <u32 S, u32 D, u32 B, u32 L, u32 R> struct Dimensions<Layout<S, D, B, L, R>> {
  static constexpr u32 SIZE = S, DEPTH = D;
};
template <> struct Dimensions<Wmma11> : Dimensions<Wmma12> {};

constexpr u32 ROUNDS = 2, PRODUCTS = ROUNDS * (ROUNDS + 1) / 2;

// A hash of the lane's results.
template <class L, class Element, class Operand, class Sum, class Multiply>
__device__ u32 on_device(u32 lane, Multiply multiply) {
  Fragment<Element, L::RUN> a, b;
  u32 line = lane % Dimensions<L>::SIZE;
  for (u32 index = 0; index < L::RUN; index++) {
    a.elements[index] = a_at(L::block(lane), line, L::first_k(lane) + index);
    b.elements[index] = b_at(L::block(lane), L::first_k(lane) + index, line);
  }
  Vec<Sum, L::RESULTS> sums;
  for (u32 index = 0; index < L::RESULTS; index++) {
    Place place = L::place(lane, index);
    sums[index] = c_at(place.block, place.row, place.column);
  }
  // The sums go round nested loops, as a GEMM's do, whose lengths the compiler cannot see.
  u32 rounds = __builtin_amdgcn_readfirstlane(lane) + ROUNDS;
#pragma nounroll
  for (u32 outer = 0; outer < rounds; outer++)
#pragma nounroll
    for (u32 inner = 0; inner < outer + 1; inner++) sums = multiply(a.template as<Operand>(), b.template as<Operand>(), sums);
  u32 hash = 0;
  for (u32 index = 0; index < L::RESULTS; index++) hash = hash * 31 + int(sums[index]);
  return hash;
}

template <class L> u32 on_host(u32 lane) {
  u32 hash = 0;
  for (u32 index = 0; index < L::RESULTS; index++) {
    auto [block, row, column] = L::place(lane, index);
    int sum = c_at(block, row, column);
    for (u32 k = 0; k < Dimensions<L>::DEPTH; k++) sum += PRODUCTS * a_at(block, row, k) * b_at(block, k, column);
    hash = hash * 31 + sum;
  }
  return hash;
}

// A number between 2^-8 and 2^8 in size, with `BITS` significant bits.
template <u32 BITS> __device__ float scattered(u32 seed) {
  u32 random = input_of(input_of(seed));
  return __builtin_ldexpf(1 << (BITS - 1) | random % (1 << BITS), int(random >> 12 & 15) - 7 - int(BITS)) * (random >> 20 & 1 ? -1 : 1);
}

// How many of the lane's results are outside the tolerance that docs/nvidia.md states.
template <class L, class Element, u32 BITS, class Operand, class Multiply> __device__ u32 inaccurate(u32 lane, Multiply multiply) {
  constexpr u32 DEPTH = Dimensions<L>::DEPTH;
  auto factor = [](u32 side, u32 line, u32 k) { return scattered<BITS>(blockIdx.x << 16 | side << 15 | line << 8 | k); };
  Fragment<Element, L::RUN> factors[2];
  for (u32 side = 0; side < 2; side++)
    for (u32 index = 0; index < L::RUN; index++) {
      float value = factor(side, lane % Dimensions<L>::SIZE, L::first_k(lane) + index);
      factors[side].elements[index] = BITS == 8 ? Element(bits_of(value) >> 16) : Element(value);
    }
  Vec<float, L::RESULTS> addends;
  for (u32 index = 0; index < L::RESULTS; index++) addends[index] = scattered<11>(lane * 64 + index) / 3;
  auto sums = multiply(factors[0].template as<Operand>(), factors[1].template as<Operand>(), addends);
  u32 count = 0;
  for (u32 index = 0; index < L::RESULTS; index++) {
    Place place = L::place(lane, index);
    double exact = addends[index], size = __builtin_fabs(exact);
#pragma nounroll
    for (u32 k = 0; k < DEPTH; k++) {
      double term = double(factor(0, place.row, k)) * factor(1, place.column, k);
      exact += term, size += __builtin_fabs(term);
    }
    count += !(__builtin_fabs(sums[index] - exact) <= DEPTH * 0x1p-23 * size);
  }
  return count;
}

#define UNWRAP(...) __VA_ARGS__
#define PRODUCT(on_this_target, L, Element, Operand, Sum, call) \
  MATCH_IF(on_this_target, \
           (on_device<UNWRAP L, Element, Operand, Sum>(lane.id(), [](auto a, auto b, auto c) { return __builtin_amdgcn_##call; })), \
           on_host<UNWRAP L>(lane.id()))

#define ACCURATE(on_this_target, L, Element, bits, Operand, call) \
  MATCH_IF(on_this_target, \
           (inaccurate<UNWRAP L, Element, bits, UNWRAP Operand>(lane.id(), [](auto a, auto b, auto c) { return __builtin_amdgcn_##call; })), 0u)

struct Accuracy {
  template <class Out> static BOTH void run(Lane lane, Out& out) {
    ACCURATE(CDNA, (Mfma<16, 16, 1>), f16, 11, (Vec<f16, 4>), mfma_f32_16x16x16f16(a, b, c, 0, 0, 0));
    ACCURATE(CDNA >= 2, (Mfma<32, 8, 1>), u16, 8, (Vec<i16, 4>), mfma_f32_32x32x8bf16_1k(a, b, c, 0, 0, 0));
#if __clang_major__ > 15
    ACCURATE(CDNA == 3, (Mfma<32, 4, 1>), float, 11, (Vec<float, 2>), mfma_f32_32x32x4_xf32(a, b, c, 0, 0, 0));
    ACCURATE(GFX == 11, (Wmma11), f16, 11, (Vec<f16, 16>), wmma_f32_16x16x16_f16_w32(a, b, c));
    ACCURATE(RDNA4, (Wmma12), u16, 8, (Vec<i16, 8>), wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c));
    ACCURATE(CDNA5, (Wmma<32>), f16, 11, (Vec<f16, 16>), wmma_f32_16x16x32_f16(0, a, 0, b, 0, c, false, false));
#endif
  }
};

struct Products {
  template <class Out> static BOTH void run(Lane lane, Out& out) {
    using Halves4 = Vec<f16, 4>;
    using Halves8 = Vec<f16, 8>;
    using Halves16 = Vec<f16, 16>;
    using Shorts4 = Vec<i16, 4>;
    using Shorts8 = Vec<i16, 8>;
    using Shorts16 = Vec<i16, 16>;
    using Floats2 = Vec<float, 2>;
    using Ints2 = Vec<int, 2>;
    using Ints4 = Vec<int, 4>;
    PRODUCT(CDNA, (Mfma<16, 4, 1>), float, float, float, mfma_f32_16x16x4f32(a, b, c, 0, 0, 0));
    PRODUCT(CDNA, (Mfma<32, 1, 2>), float, float, float, mfma_f32_32x32x1f32(a, b, c, 0, 0, 0));
    PRODUCT(CDNA, (Mfma<4, 4, 16>), f16, Halves4, float, mfma_f32_4x4x4f16(a, b, c, 0, 0, 0));
    PRODUCT(CDNA, (Mfma<16, 16, 1>), f16, Halves4, float, mfma_f32_16x16x16f16(a, b, c, 0, 0, 0));
    PRODUCT(CDNA, (Mfma<32, 8, 1>), f16, Halves4, float, mfma_f32_32x32x8f16(a, b, c, 0, 0, 0));
    PRODUCT(CDNA, (Mfma<16, 4, 4>), i8, int, int, mfma_i32_16x16x4i8(a, b, c, 0, 0, 0));
    PRODUCT(CDNA >= 2, (Mfma<16, 16, 1>), Bf16, Shorts4, float, mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0));
    PRODUCT(CDNA == 1 || CDNA == 2, (Mfma<16, 16, 1>), i8, int, int, mfma_i32_16x16x16i8(a, b, c, 0, 0, 0));
    PRODUCT(CDNA >= 2, (Mfma<32, 8, 1>), Bf16, Shorts4, float, mfma_f32_32x32x8bf16_1k(a, b, c, 0, 0, 0));
    PRODUCT(CDNA >= 2, (MfmaDouble), double, double, double, mfma_f64_16x16x4f64(a, b, c, 0, 0, 0));
#if __clang_major__ > 15
    PRODUCT(CDNA >= 3, (Mfma<16, 32, 1>), i8, long, int, mfma_i32_16x16x32_i8(a, b, c, 0, 0, 0));
    PRODUCT(CDNA >= 3, (Mfma<16, 32, 1>), Fp8, long, float, mfma_f32_16x16x32_fp8_fp8(a, b, c, 0, 0, 0));
    PRODUCT(CDNA >= 3, (Mfma<32, 16, 1>), i8, long, int, mfma_i32_32x32x16_i8(a, b, c, 0, 0, 0));
    PRODUCT(CDNA == 3, (Mfma<16, 8, 1>), float, Floats2, float, mfma_f32_16x16x8_xf32(a, b, c, 0, 0, 0));
    PRODUCT(CDNA == 3, (Mfma<32, 4, 1>), float, Floats2, float, mfma_f32_32x32x4_xf32(a, b, c, 0, 0, 0));
    PRODUCT(CDNA >= 4, (Mfma<32, 16, 1>), f16, Halves8, float, mfma_f32_32x32x16_f16(a, b, c, 0, 0, 0));
    PRODUCT(CDNA >= 4, (Mfma<16, 64, 1>), i8, Ints4, int, mfma_i32_16x16x64_i8(a, b, c, 0, 0, 0));
    PRODUCT(CDNA >= 4, (Mfma<16, 32, 1>), f16, Halves8, float, mfma_f32_16x16x32_f16(a, b, c, 0, 0, 0));
    PRODUCT(GFX == 11, (Wmma11), f16, Halves16, float, wmma_f32_16x16x16_f16_w32(a, b, c));
    PRODUCT(GFX == 11, (Wmma11), Bf16, Shorts16, float, wmma_f32_16x16x16_bf16_w32(a, b, c));
    PRODUCT(GFX == 11, (Wmma11), i8, Ints4, int, wmma_i32_16x16x16_iu8_w32(true, a, true, b, c, false));
    PRODUCT(RDNA4, (Wmma12), f16, Halves8, float, wmma_f32_16x16x16_f16_w32_gfx12(a, b, c));
    PRODUCT(RDNA4, (Wmma12), f16, Halves8, f16, wmma_f16_16x16x16_f16_w32_gfx12(a, b, c));
    PRODUCT(RDNA4, (Wmma12), Bf16, Shorts8, float, wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c));
    PRODUCT(RDNA4, (Wmma12), i8, Ints2, int, wmma_i32_16x16x16_iu8_w32_gfx12(true, a, true, b, c, false));
    PRODUCT(RDNA4, (Wmma12), Fp8, Ints2, float, wmma_f32_16x16x16_fp8_fp8_w32_gfx12(a, b, c));
    using Bfloats16 = Vec<__bf16, 16>;
    using Ints8 = Vec<int, 8>;
    using Ints16 = Vec<int, 16>;
    PRODUCT(CDNA5, (Wmma<4>), float, Floats2, float, wmma_f32_16x16x4_f32(0, a, 0, b, 0, c, false, false));
    PRODUCT(CDNA5, (Wmma<32>), f16, Halves16, f16, wmma_f16_16x16x32_f16(0, a, 0, b, 0, c, false, false));
    PRODUCT(CDNA5, (Wmma<32>), Bf16, Bfloats16, float, wmma_f32_16x16x32_bf16(0, a, 0, b, 0, c, false, false));
    PRODUCT(CDNA5, (Wmma<64>), i8, Ints8, int, wmma_i32_16x16x64_iu8(true, a, true, b, c, false, false));
    PRODUCT(CDNA5, (Wmma<64>), Fp8, Ints8, float, wmma_f32_16x16x64_fp8_fp8(a, b, 0, c, false, false));
    PRODUCT(CDNA5, (Wmma<128>), Fp8, Ints16, float, wmma_f32_16x16x128_f8f6f4(0, a, 0, b, 0, c));
#endif
  }
};

int main() {
  CHECK_WAVE(Products, 64);
  CHECK_WAVE(Accuracy, 64);
  return finish("matrix");
}
