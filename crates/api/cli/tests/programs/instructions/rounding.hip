// Float arithmetic in the three directed rounding modes, against the host's own.
#include <cfenv>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <random>

#include "check.h"

template <class T> struct Case {
  T a, b, c, results[6];
};

// Assembly keeps the compiler from moving arithmetic across a change of mode.
#define IN_MODE(instruction, result, ...)                                                    \
  asm volatile("s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), %1\n" instruction                     \
               "\ns_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 0"                            \
               : "=v"(result) : "s"(__builtin_amdgcn_readfirstlane(5 * mode)), __VA_ARGS__)

__device__ void compute(Case<float>& one, int mode) {
  IN_MODE("v_add_f32 %0, %2, %3", one.results[0], "v"(one.a), "v"(one.c));
  IN_MODE("v_sub_f32 %0, %2, %3", one.results[1], "v"(one.a), "v"(one.c));
  IN_MODE("v_mul_f32 %0, %2, %3", one.results[2], "v"(one.a), "v"(one.b));
  IN_MODE("v_fma_f32 %0, %2, %3, %4", one.results[3], "v"(one.a), "v"(one.b), "v"(one.c));
  IN_MODE("v_ldexp_f32 %0, %2, -16", one.results[4], "v"(one.a));
  IN_MODE("v_cvt_f32_i32 %0, %2", one.results[5], "v"(one.a));
}

__device__ void compute(Case<double>& one, int mode) {
  IN_MODE("v_add_f64 %0, %2, %3", one.results[0], "v"(one.a), "v"(one.c));
  IN_MODE("v_add_f64 %0, %2, -%3", one.results[1], "v"(one.a), "v"(one.c));
  IN_MODE("v_mul_f64 %0, %2, %3", one.results[2], "v"(one.a), "v"(one.b));
  IN_MODE("v_fma_f64 %0, %2, %3, %4", one.results[3], "v"(one.a), "v"(one.b), "v"(one.c));
  IN_MODE("v_ldexp_f64 %0, %2, -16", one.results[4], "v"(one.a));
  float narrowed;
  IN_MODE("v_cvt_f32_f64 %0, %2", narrowed, "v"(one.a));
  one.results[5] = narrowed;
}

template <class T> __global__ void compute_all(Case<T>* cases, int mode) {
  // HIP compiles for gfx803 with binary32 denormals flushed.
  asm volatile("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 3");
  compute(cases[blockIdx.x * blockDim.x + threadIdx.x], mode);
}

float converted(float value) { return __builtin_bit_cast(int32_t, value); }
float converted(double value) { return value; }

template <class T> __attribute__((noinline)) void compute_on_host(volatile Case<T>& one) {
  one.results[0] = one.a + one.c;
  one.results[1] = one.a - one.c;
  one.results[2] = one.a * one.b;
  one.results[3] = std::fma(T(one.a), T(one.b), T(one.c));
  one.results[4] = one.a * T(0x1p-16);
  one.results[5] = converted(one.a);
}

template <class T> std::vector<Case<T>> make_cases() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> edges = {0, 1, T(0.1), 3, Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity()};
  for (int index = 0; index < 8; index++) edges.push_back(-edges[index]);
  std::vector<Case<T>> cases;
  for (T a : edges)
    for (T b : edges)
      for (T c : edges) cases.push_back({a, b, c});
  std::mt19937_64 random(1);
  auto near = [&](int range) { return std::ldexp(T(int64_t(random())), int(random() % (2 * range)) - range - 63); };
  while (cases.size() < 16384) {
    int range = cases.size() % 2 ? 40 : Limits::max_exponent + 20;
    T a = near(range), b = near(range);
    cases.push_back({a, b, cases.size() % 5 ? near(range) : -a * b});
  }
  return cases;
}

template <class T> void check(int mode, int host_mode) {
  std::vector<Case<T>> wanted = make_cases<T>();
  Case<T>* device = upload(wanted);
  compute_all<<<wanted.size() / 64, 64>>>(device, mode);
  std::vector<Case<T>> got = download(device, wanted.size());
  fesetround(host_mode);
  for (Case<T>& one : wanted) compute_on_host(one);
  fesetround(FE_TONEAREST);
  for (size_t index = 0; index < got.size(); index++)
    for (int operation = 0; operation < 6; operation++) {
      T result = got[index].results[operation], right = wanted[index].results[operation];
      REQUIRE(std::isnan(right) ? std::isnan(result) : !memcmp(&result, &right, sizeof(T)),
              "mode %d, operation %d of %a, %a, %a is %a, wanted %a", mode, operation, got[index].a,
              got[index].b, got[index].c, result, right);
    }
}

int main() {
  const int host_modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  for (int mode = 0; mode < 4; mode++) {
    check<float>(mode, host_modes[mode]);
    check<double>(mode, host_modes[mode]);
  }
  return pass("rounding modes");
}
