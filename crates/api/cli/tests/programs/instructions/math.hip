// The device math library against the host's long double, within the OpenCL bounds that it is written to.
#include "suite.h"

#define WITHIN(ulps, function) NEAR(ulps, function(a), function##l(a))
#define WITHIN2(ulps, function) NEAR(ulps, function(a, b), function##l(a, b))

template <class T> struct Exponential {
  template <class Out> static BOTH void run(T a, T b, T, Out& out) {
    WITHIN(3, exp);
    WITHIN(3, exp2);
    WITHIN(3, expm1);
    WITHIN(3, log);
    WITHIN(3, log2);
    WITHIN(3, log10);
    WITHIN(2, log1p);
    WITHIN(2, cbrt);
    WITHIN2(16, pow);
    WITHIN2(4, hypot);
    NEAR(2, T(sizeof(T) == 4 ? rsqrtf(a) : rsqrt(a)), 1 / sqrtl(a));
  }
};

template <class T> struct Trigonometric {
  template <class Out> static BOTH void run(T a, T b, T, Out& out) {
    WITHIN(4, sin);
    WITHIN(4, cos);
    WITHIN(5, tan);
    WITHIN(4, asin);
    WITHIN(4, acos);
    WITHIN(5, atan);
    WITHIN2(6, atan2);
  }
};

template <class T> struct Special {
  template <class Out> static BOTH void run(T a, T b, T, Out& out) {
    WITHIN(4, sinh);
    WITHIN(5, tanh);
    WITHIN(4, asinh);
    WITHIN(16, erf);
    WITHIN(16, erfc);
    WITHIN2(0, fmod);
    WITHIN2(0, remainder);
  }
};

// The fast forms are the hardware's instructions, here on arguments that they handle well.
struct Fast {
  template <class Out> static BOTH void run(float a, float, float, Out& out) {
    a = 1.25f + float(bits_of(a) % 65536) / 0x1p18f;
    NEAR(4, __expf(a), expl(a));
    NEAR(4, __logf(a), logl(a));
    NEAR(16, __sinf(a), sinl(a));
    NEAR(16, __cosf(a - 1), cosl(a - 1));
    NEAR(1, __builtin_amdgcn_rcpf(a), 1.0L / a);
    NEAR(2, __builtin_amdgcn_rsqf(a), 1 / sqrtl(a));
    NEAR(1, __builtin_amdgcn_sqrtf(a), sqrtl(a));
  }
};

template <class T> void check_width() {
  CHECK_LANES(Exponential<T>, float_triples<T>());
  CHECK_LANES(Trigonometric<T>, float_triples<T>());
  CHECK_LANES(Special<T>, float_triples<T>());
}

int main() {
  check_width<float>();
  check_width<double>();
  CHECK_LANES(Fast, float_triples<float>());
  return finish("math");
}
