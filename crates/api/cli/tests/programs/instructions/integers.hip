// Integer arithmetic at every width, on the vector and the scalar unit.
#include "suite.h"

template <class T> struct Arithmetic {
  using U = std::make_unsigned_t<T>;
  // Wide enough that promotion never overflows a signed type.
  using Wrapping = std::common_type_t<U, u32>;
  static constexpr int BITS = 8 * sizeof(T);

  static BOTH T saturated(__int128 value) {
    T least = std::is_signed<T>::value ? T(U(1) << (BITS - 1)) : 0, most = ~least;
    return value < least ? least : value > most ? most : T(value);
  }

  template <class Out> static BOTH void run(T a, T b, T c, Out& out) {
    Wrapping x = U(a), y = U(b), z = U(c);
    int shift = b & (BITS - 1);
    T divisor = b == 0 || b == T(-1) ? 3 : b;
    SAME(T(x + y));
    SAME(T(x - y));
    SAME(T(x * y));
    SAME(T(x * y + z));
    SAME(T(x + y + z));
    SAME(T((x << 3) + y));
    SAME(T((x + y) << 2));
    SAME(T(a / divisor));
    SAME(T(a % divisor));
    SAME(T(a / 7));
    SAME(T(a % 10));
    SAME(T(x << shift));
    SAME(T(a >> shift));
    SAME(T(x << shift | x >> (-shift & (BITS - 1))));
    SAME(T((a & b) | (~a & c)));
    SAME(T(a ^ b ^ c));
    SAME(T(~(a ^ b) | c));
    SAME(T(~(a & b)));
    SAME(T(a & ~b));
    SAME(T(a >> 3 & 15));
    SAME(a < b ? a : b);
    SAME(a > b ? a : b);
    SAME(a > b ? (a > c ? a : c) : (b > c ? b : c));
    SAME(T(a < 5 ? 5 : a > 99 ? 99 : a));
    SAME(T(a < 0 ? 0 - x : x));
    SAME(T(a > b ? x - y : y - x));
    SAME(u32((a < b) | (a <= c) << 1 | (b == c) << 2 | (a != 7) << 3 | (b > 1000) << 4));
    SAME(a < b && b < c ? c : a == c || b == 0 ? a : b);
    SAME(saturated(__int128(a) + b));
    SAME(saturated(__int128(a) - b));
    SAME(i64(a));
    SAME(T(BITS < 64 ? T(i64(u64(a) * u64(b)) >> BITS % 64) : T((unsigned __int128)a * b >> 64)));
    SAME(BITS > 32 ? __builtin_popcountll(x) : __builtin_popcount(x));
    SAME(x == 0 ? -1 : BITS > 32 ? __builtin_clzll(x) : __builtin_clz(x));
    SAME(x == 0 ? -1 : BITS > 32 ? __builtin_ctzll(x) : __builtin_ctz(x));
    SAME(BITS > 32 ? __builtin_bitreverse64(x) : __builtin_bitreverse32(x));
    // Unoptimised for gfx11, LLVM 22 copies only half of each dword that it is to swap.
    MATCH_IF(GFX != 11 || IS_OPTIMIZED, __builtin_bswap64(x), __builtin_bswap64(x));
    SAME(__builtin_bswap32(x));
    SAME(float(a));
    SAME(double(a));
    T sum;
    SAME(__builtin_add_overflow(a, b, &sum));
    SAME(__builtin_sub_overflow(a, b, &sum));
  }
};

inline u32 byte_of(u64 value, u32 index) { return value >> 8 * index & 255; }

// The sum of products of `width`-bit fields.
inline u32 dot(u32 a, u32 b, int width, bool a_is_signed, bool b_is_signed) {
  auto field = [=](u32 value, int first, bool is_signed) {
    u32 top = value << (32 - width - first);
    return is_signed ? u32(i32(top) >> (32 - width)) : top >> (32 - width);
  };
  u32 sum = 0;
  for (int first = 0; first < 32; first += width) sum += field(a, first, a_is_signed) * field(b, first, b_is_signed);
  return sum;
}

inline u32 selected_bytes(u32 high, u32 low, u32 selectors) {
  u64 table = u64(high) << 32 | low;
  u32 result = 0;
  for (int index = 0; index < 4; index++) {
    u32 selector = byte_of(selectors, index);
    bool is_set = selector < 12 ? table >> (16 * (selector & 3) + 15) & 1 : selector > 12;
    result |= (selector < 8 ? byte_of(table, selector) : 0xff * is_set) << 8 * index;
  }
  return result;
}

inline u32 permuted_bytes(u32 low, u32 high, u32 selectors) {
  u32 result = 0;
  for (int index = 0; index < 4; index++)
    result |= byte_of(u64(high) << 32 | low, selectors >> 4 * index & 7) << 8 * index;
  return result;
}

inline u32 byte_distance(u32 a, u32 b) {
  u32 sum = 0;
  for (int index = 0; index < 4; index++) sum += std::abs(i32(byte_of(a, index) - byte_of(b, index)));
  return sum;
}

struct Parts {
  template <class Out> static BOTH void run(u32 a, u32 b, u32 c, Out& out) {
    using Shorts = Vec<i16, 2>;
    using Words = Vec<u16, 2>;
    using Bytes = Vec<u8, 4>;
    Words x = BITS_AS(Words, a), y = BITS_AS(Words, b);
    Shorts s = BITS_AS(Shorts, a), t = BITS_AS(Shorts, b);
    SAME(x + y);
    SAME(x.yx - y);
    SAME(x * y.yy + BITS_AS(Words, c));
    SAME(x << (y & 15));
    SAME(x >> (y & 15));
    SAME(s >> (t & 15));
    SAME(__builtin_elementwise_min(x, y));
    SAME(__builtin_elementwise_max(s, t));
    SAME(__builtin_elementwise_add_sat(s, t));
    SAME(__builtin_elementwise_sub_sat(x, y));
    SAME(Words{x.y, y.x});
    SAME(BITS_AS(Bytes, a) + BITS_AS(Bytes, b).wzyx);
    SAME((a >> 8 & 255) * (b >> 16) + u32(i8(c >> 16)));
    SAME(i32(i16(a >> 16)) < i8(b));
    SAME((a & 0xffff00ff) | (b + c) % 256 << 8);
    SAME(float(a >> 16 & 255));
    SAME(u64(a) * b + (u64(c) << 31));
    SAME(i64(i32(a)) * i32(b) + i32(c));
    SAME(a >> (b & 15) & ((1u << (c & 15)) - 1));
    SAME(u32((u64(a) << 32 | b) >> (c & 31)));
    MATCH(__umul24(a, b) + c, (a & 0xffffff) * (b & 0xffffff) + c);
    MATCH(__mul24(a, b), u32(i32(a << 8) >> 8) * u32(i32(b << 8) >> 8));
    MATCH(__umulhi(a, b), u32(u64(a) * b >> 32));
    MATCH(__byte_perm(a, b, c & 0x7777), permuted_bytes(a, b, c));
    MATCH_IF(GFX >= 8, __builtin_amdgcn_perm(a, b, c), selected_bytes(a, b, c));
    MATCH_IF(GFX >= 8, __builtin_amdgcn_perm(a, b, (a ^ c) & 0x0f0f1f0f), selected_bytes(a, b, (a ^ c) & 0x0f0f1f0f));
    MATCH_IF(GFX >= 8, __builtin_amdgcn_perm(a, b, 0x0d0c0a06), selected_bytes(a, b, 0x0d0c0a06));
    MATCH(__builtin_amdgcn_sad_u8(a, b, c), byte_distance(a, b) + c);
    MATCH(__builtin_amdgcn_alignbyte(a, b, c & 3), u32((u64(a) << 32 | b) >> 8 * (c & 3)));
    MATCH_IF(HAS_DOT, __builtin_amdgcn_udot4(a, b, c, false), dot(a, b, 8, false, false) + c);
    MATCH_IF(HAS_DOT, __builtin_amdgcn_udot8(a, b, c, false), dot(a, b, 4, false, false) + c);
    MATCH_IF(HAS_DOT && GFX < 11, __builtin_amdgcn_sdot4(a, b, c, false), dot(a, b, 8, true, true) + c);
    MATCH_IF(HAS_DOT && GFX < 11, __builtin_amdgcn_sdot2(s, t, c, false), dot(a, b, 16, true, true) + c);
#if __clang_major__ > 15
    MATCH_IF(GFX >= 11, __builtin_amdgcn_sudot4(true, a, false, b, c, false), dot(a, b, 8, true, false) + c);
#endif
  }
};

template <class T> void check_width() {
  CHECK_LANES(Arithmetic<T>, integer_triples<T>());
  if constexpr (sizeof(T) >= 4) CHECK_UNIFORM(Arithmetic<T>, integer_triples<T>());
}

int main() {
  check_width<i8>();
  check_width<u16>();
  check_width<i16>();
  check_width<u32>();
  check_width<i32>();
  check_width<u64>();
  check_width<i64>();
  CHECK_LANES(Parts, integer_triples<u32>());
  CHECK_UNIFORM(Parts, integer_triples<u32>());
  return finish("integers");
}
