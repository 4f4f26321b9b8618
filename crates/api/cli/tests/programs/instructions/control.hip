// Divergent control flow, real calls, and private memory.
#include "suite.h"

#define CALLED BOTH __attribute__((noinline))

struct Branches {
  static BOTH u32 collatz_steps(u32 value) {
    u32 steps = 0;
    for (value = value % 100 + 1; value != 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
    return steps;
  }

  static BOTH u32 nested_exits(u32 a, u32 b) {
    u32 sum = 0;
    for (u32 outer = 0; outer < a % 9; outer++) {
      if (b >> outer & 1) continue;
      for (u32 inner = outer; inner < 8; inner++) {
        sum = sum * 31 + inner;
        if (sum % 29 == 3) return sum;
        if (sum % 5 == 0) break;
      }
    }
    return ~sum;
  }

  static BOTH u32 cases(u32 a, u32 b) {
    switch (a % 9) {
      case 0: b += 5; [[fallthrough]];
      case 1: return b * 3;
      case 2: return b / (a | 1);
      case 4: b ^= a; break;
      case 5: while (b > 1000) b >>= 3; break;
      case 7: return 0;
    }
    return b + 1;
  }

  // A loop with two entries.
  static BOTH u32 irreducible(u32 a, u32 b) {
    u32 rounds = b % 7;
    if (a & 1) goto odd;
  even:
    a = a * 5 + 1;
  odd:
    a ^= a >> 7;
    if (rounds--) {
      if (a & 2) goto even;
      goto odd;
    }
    return a;
  }

  template <class Out> static BOTH void run(u32 a, u32 b, u32 c, Out& out) {
    SAME(collatz_steps(a));
    SAME(nested_exits(a, b));
    SAME(cases(a, c));
    SAME(irreducible(b, c));
  }
};

struct Big {
  u32 words[24];
  double weight;
};

CALLED u32 fibonacci(u32 index) { return index < 2 ? index : fibonacci(index - 1) + fibonacci(index - 2); }
CALLED u32 ping(u32 value, u32 depth);
CALLED u32 pong(u32 value, u32 depth) { return depth ? ping(value * 3, depth - 1) ^ depth : value; }
CALLED u32 ping(u32 value, u32 depth) { return depth ? pong(value + 7, depth - 1) : ~value; }
CALLED u32 sum_of(u32 a, u32 b) { return a + b; }
CALLED u32 product_of(u32 a, u32 b) { return a * b; }
CALLED u32 mix_of(u32 a, u32 b) { return sum_of(a, 1) ^ product_of(b, 3); }

CALLED Big stirred(Big big, u32 index) {
  big.words[index % 24] += big.words[(index + 5) % 24];
  big.weight *= 2;
  return big;
}

struct Shape {
  u32 side;
  virtual BOTH u32 area() const { return 0; }
};
struct Square : Shape {
  BOTH u32 area() const override { return side * side; }
};
struct Triangle : Shape {
  BOTH u32 area() const override { return side * side / 2; }
};
CALLED u32 area_of(const Shape& shape) { return shape.area(); }

struct Calls {
  template <class Out> static BOTH void run(u32 a, u32 b, u32 c, Out& out) {
    SAME(fibonacci(a % 6));
    SAME(ping(a, b % 6));
    u32 (*functions[])(u32, u32) = {sum_of, product_of, mix_of};
    SAME(functions[c % 3](a, b));
    Square square;
    Triangle triangle;
    square.side = a, triangle.side = b;
    SAME(area_of(c & 1 ? static_cast<Shape&>(square) : triangle));
    Big big;
    for (u32 index = 0; index < 24; index++) big.words[index] = a + index * b;
    big.weight = c;
    if (a % 3) big = stirred(big, c);
    SAME(big.words[c % 24]);
    SAME(big.weight);
  }
};

CALLED void fill(u32* words, u32 count, u32 seed) {
  for (u32 index = 0; index < count; index++) words[index] = seed * index;
}

CALLED u32 on_dynamic_stack(u32 count, u32 seed) {
  u32* words = static_cast<u32*>(__builtin_alloca(4 * count));
  fill(words, count, seed);
  return words[seed % count] + words[count - 1];
}

struct Private {
  // Small enough for the compiler to keep in registers, and index there.
  template <class T, int COUNT> static BOTH T indexed(u32 a, u32 b, u32 c) {
    Vec<T, COUNT> values;
    for (int index = 0; index < COUNT; index++) values[index] = T(a % 1000 + index * 7);
    values[b % COUNT] = 99;
    return values[c % COUNT] + values[0];
  }

  template <class T> static BOTH T in_scratch(u32 a, u32 b, u32 c) {
    T values[70];
    for (u32 index = 0; index < 70; index++) values[(index * 3 + b % 70) % 70] = T(a + index);
    return values[c % 70];
  }

  template <class Out> static BOTH void run(u32 a, u32 b, u32 c, Out& out) {
    SAME(indexed<u32, 16>(a, b, c));
    SAME(indexed<double, 8>(a, b, c));
    SAME(indexed<u16, 8>(a, b, c));
    SAME(in_scratch<i8>(a, b, c) + 0);
    SAME(in_scratch<u16>(a, b, c));
    SAME(in_scratch<u64>(a, b, c));
#if __clang_major__ > 15
    SAME(on_dynamic_stack(a % 60 + 1, b));
#endif
  }
};

// More live values than the kernel has registers for.
struct Spills {
  template <class Out> static BOTH void run(u32 a, u32 b, u32 c, Out& out) {
    constexpr int COUNT = 130;
    u32 values[COUNT];
#pragma unroll
    for (int index = 0; index < COUNT; index++) values[index] = a *= b | 3;
    for (u32 round = 0; round <= c % 3; round++) {
#pragma unroll
      for (int index = 0; index < COUNT; index++) values[index] += values[(index + 41) % COUNT] >> 1;
    }
    u32 sum = 0;
#pragma unroll
    for (int index = 0; index < COUNT; index++) sum = sum * 3 + values[index];
    SAME(sum);
  }
};

// Each thread reads a range of its own, of any length, and uses what its last iteration left.
__global__ void ranges(const u32* starts, const u32* items, u32* out) {
  u32 row = blockIdx.x * blockDim.x + threadIdx.x, sum = 1, last = 0, at = starts[row];
#pragma nounroll
  for (; at < starts[row + 1]; at++) last = items[items[at] % 64], sum = 3 * sum + last;
  out[row] = sum ^ last << 8 ^ at << 20;
}

void check_ranges() {
  constexpr u32 ROWS = 128;
  u32 *starts, *items, *out, count = 0;
  OK(hipHostMalloc(&starts, 4 * (ROWS + 1)));
  OK(hipHostMalloc(&out, 4 * ROWS));
  for (u32 row = 0; row <= ROWS; row++) starts[row] = count, count += row < ROWS ? row * 7 % 20 : 0;
  OK(hipHostMalloc(&items, 4 * count));
  for (u32 at = 0; at < count; at++) items[at] = at * 2654435761u >> 9;
  ranges<<<2, ROWS / 2>>>(starts, items, out);
  OK(hipDeviceSynchronize());
  for (u32 row = 0; row < ROWS; row++) {
    u32 sum = 1, last = 0;
    for (u32 at = starts[row]; at < starts[row + 1]; at++) last = items[items[at] % 64], sum = 3 * sum + last;
    REQUIRE(out[row] == (sum ^ last << 8 ^ starts[row + 1] << 20), "row %u is %#x", row, out[row]);
  }
}

int main() {
  check_ranges();
  OK(hipDeviceSetLimit(hipLimitStackSize, 4096));
  std::vector<u32> inputs = integer_triples<u32>();
  CHECK_LANES(Branches, inputs);
  CHECK_UNIFORM(Branches, inputs);
  CHECK_LANES(Calls, inputs);
  CHECK_UNIFORM(Calls, inputs);
  CHECK_LANES(Private, inputs);
  CHECK_UNIFORM(Private, inputs);
  CHECK_LANES(Spills, inputs);
  CHECK_UNIFORM(Spills, inputs);
  return finish("control");
}
