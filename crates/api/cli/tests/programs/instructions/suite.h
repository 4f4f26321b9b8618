// Runs one function on the device and on the host, for many inputs, and compares what it records.
//
// A group is a struct with `template <class Out> static void run(T a, T b, T c, Out& out)`, whose body is a
// list of SAME, MATCH and NEAR lines.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>

#include "check.h"
#include "targets.h"

#pragma clang fp contract(off)

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f16 = _Float16;
template <class T, int N> using Vec = T __attribute__((ext_vector_type(N)));

#define BOTH __host__ __device__
#define BITS_AS(Type, value) __builtin_bit_cast(Type, value)

// The expression has the same value on both sides.
#define SAME(...) MATCH((__VA_ARGS__), (__VA_ARGS__))
// The device's expression has the value of the host's.
#define MATCH(device, host) MATCH_IF(true, device, host)
#ifdef __HIP_DEVICE_COMPILE__
#define MATCH_IF(on_this_target, device, host) ((on_this_target) ? out.put(device) : out.put(ABSENT))
#define NEAR(ulps, device, exact) out.put(device)
#else
#define MATCH_IF(on_this_target, device, host) out.compare(host, #device, __LINE__)
// The device's float is within `ulps` of a long double.
#define NEAR(ulps, device, exact) out.template compare_near<decltype(a)>(exact, ulps, #device, __LINE__)
#endif

constexpr u64 ABSENT = 0xab5e27ab5e27ab5e;
constexpr size_t MOST_RESULTS = 128;

template <class T> constexpr bool is_float = std::is_floating_point<T>::value || std::is_same<T, f16>::value;

template <class T> BOTH inline u64 bits_of(T value) {
  using Small = std::conditional_t<sizeof(T) == 1, u8, u16>;
  using Large = std::conditional_t<sizeof(T) == 4, u32, u64>;
  using Unsigned = std::conditional_t<sizeof(T) <= 2, Small, Large>;
  return BITS_AS(Unsigned, value);
}

template <class T> T from_bits(u64 bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

struct Recorder {
  u64* next;
  template <class T> __device__ void put(T value) { *next++ = bits_of(value); }
};

struct Tally {
  size_t compared = 0, wrong = 0;
  std::vector<int> reported_lines;

  bool is_first_failure_at(int line) {
    wrong++;
    if (std::count(reported_lines.begin(), reported_lines.end(), line)) return false;
    reported_lines.push_back(line);
    return true;
  }
};
inline Tally tally;

inline int finish(const char* what) {
  REQUIRE(tally.wrong == 0, "%zu of %zu results are wrong", tally.wrong, tally.compared);
  return pass("%s: %zu results", what, tally.compared);
}

struct Comparer {
  const u64* next;
  const char* group;
  u64 inputs[3];
  bool flushes;

  void record(bool is_right, u64 got, u64 wanted, const char* text, int line) {
    tally.compared++;
    if (!is_right && tally.is_first_failure_at(line))
      printf("%s, line %d: %s of %#lx, %#lx, %#lx is %#lx, wanted %#lx\n", group, line, text, inputs[0],
             inputs[1], inputs[2], got, wanted);
  }

  template <class T> void compare(T wanted, const char* text, int line) {
    u64 got = *next++;
    if (got == ABSENT) return;
    bool is_right = got == bits_of(wanted);
    if constexpr (is_float<T>) {
      T value = from_bits<T>(got);
      is_right |= wanted != wanted && value != value;
      is_right |= flushes && sizeof(T) == 4 && value == 0 && std::fabs(double(wanted)) <= 0x1p-126;
    }
    record(is_right, got, bits_of(wanted), text, line);
  }

  template <class T> void compare_near(long double exact, double ulps, const char* text, int line) {
    using Limits = std::numeric_limits<T>;
    T got = from_bits<T>(*next++), rounded = T(exact);
    int exponent = std::max(rounded == 0 ? INT32_MIN : std::ilogb(rounded), Limits::min_exponent - 1);
    bool is_right = got == rounded || (std::isnan(got) && std::isnan(rounded));
    if (std::isfinite(rounded)) is_right |= fabsl(got - exact) <= ldexpl(ulps, exponent + 1 - Limits::digits);
    is_right |= flushes && sizeof(T) == 4 && got == 0 && std::fabs(rounded) <= Limits::min();
    record(is_right, bits_of(got), bits_of(rounded), text, line);
  }
};

// With UNIFORM the inputs depend on the workgroup alone, which moves the work to the scalar unit.
template <class Group, class T, bool UNIFORM>
__global__ void run_group(const T* __restrict__ inputs, u64* __restrict__ results) {
#ifdef __HIP_DEVICE_COMPILE__
  u32 index = UNIFORM ? blockIdx.x : blockIdx.x * 64 + threadIdx.x;
  Recorder out{results + index * MOST_RESULTS};
  Group::run(inputs[3 * index], inputs[3 * index + 1], inputs[3 * index + 2], out);
#endif
}

template <class T> __global__ void scale_by_one(T* values) { values[0] *= values[1]; }

// HIP compiles for gfx803 with binary32 denormals flushed.
inline bool device_flushes() {
  static bool flushes = [] {
    float* values = upload(std::vector<float>{0x1p-140f, 1});
    scale_by_one<<<1, 1>>>(values);
    return download(values, 1)[0] == 0;
  }();
  return flushes;
}

template <class Group, bool UNIFORM = false, class T> void check_group(const char* name, std::vector<T> inputs) {
  bool flushes = device_flushes();
  if constexpr (std::is_same<T, float>::value)
    for (T& input : inputs)
      if (flushes && std::fpclassify(input) == FP_SUBNORMAL) input = std::copysign(0.0f, input);
  size_t count = inputs.size() / 3 / (UNIFORM ? 8 : 1);
  T* device_inputs = upload(inputs);
  u64* device_results = upload(std::vector<u64>(count * MOST_RESULTS, 0xbadbadbadbad));
  run_group<Group, T, UNIFORM><<<UNIFORM ? count : count / 64, UNIFORM ? 1 : 64>>>(device_inputs, device_results);
  OK(hipGetLastError());
  std::vector<u64> results = download(device_results, count * MOST_RESULTS);
#ifndef __HIP_DEVICE_COMPILE__
  for (size_t index = 0; index < count; index++) {
    T a = inputs[3 * index], b = inputs[3 * index + 1], c = inputs[3 * index + 2];
    Comparer out{&results[index * MOST_RESULTS], name, {bits_of(a), bits_of(b), bits_of(c)}, flushes};
    Group::run(a, b, c, out);
  }
#endif
  OK(hipFree(device_inputs));
  OK(hipFree(device_results));
}

#define CHECK_LANES(Group, inputs) check_group<Group>(#Group, inputs)
#define CHECK_UNIFORM(Group, inputs) check_group<Group, true>("uniform " #Group, inputs)

// Triples in a shuffled order: every pair of edge values, then as many from `draw`.
template <class T, class Draw> std::vector<T> triples(const std::vector<T>& edges, Draw draw) {
  std::mt19937_64 random(edges.size());
  size_t pairs = edges.size() * edges.size(), count = (2 * pairs + 63) / 64 * 64;
  std::vector<size_t> order(count);
  for (size_t index = 0; index < count; index++) order[index] = index;
  std::shuffle(order.begin(), order.end(), random);
  std::vector<T> inputs;
  for (size_t index : order) {
    bool is_edge = index < pairs;
    inputs.push_back(is_edge ? edges[index / edges.size()] : draw(random));
    inputs.push_back(is_edge ? edges[index % edges.size()] : draw(random));
    inputs.push_back(is_edge ? edges[random() % edges.size()] : draw(random));
  }
  return inputs;
}

template <class T> std::vector<T> integer_triples() {
  u64 top = u64(1) << (8 * sizeof(T) - 1), half = u64(1) << (4 * sizeof(T));
  std::vector<T> edges;
  for (u64 edge : {u64(0), u64(1), u64(2), u64(7), u64(32), half - 1, half, top - 1}) {
    edges.push_back(T(edge));
    edges.push_back(T(~edge));
  }
  return triples(edges, [](std::mt19937_64& random) {
    u64 bits = random();
    return T(i64(bits) >> (random() % 2 ? 0 : random() % 64));
  });
}

template <class T> std::vector<T> float_triples() {
  constexpr int fraction = sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52;
  u64 smallest_normal = u64(1) << fraction, infinity = bits_of(T(INFINITY)), one = bits_of(T(1));
  std::vector<T> edges = {T(NAN), T(0.5), T(-2.5), T(3), T(2147483648.0)};
  for (u64 bits : {u64(0), u64(1), smallest_normal - 1, smallest_normal, one, one - 1, infinity - 1, infinity}) {
    edges.push_back(from_bits<T>(bits));
    edges.push_back(-from_bits<T>(bits));
  }
  return triples(edges, [=](std::mt19937_64& random) {
    T any = from_bits<T>(random() % infinity);
    T moderate = T(std::ldexp(double(random() >> 11), int(random() % 12) - 57));
    T magnitude = random() % 3 ? moderate : any;
    return random() % 2 ? magnitude : T(-magnitude);
  });
}
