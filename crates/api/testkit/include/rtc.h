// Shared by every test program: one verdict line on stdout, exit status 0 only after pass().
#pragma once
#include "check.h"

#include <hip/hiprtc.h>

inline void rtc_is(hiprtcResult got, hiprtcResult wanted, const char* call, int line) {
  REQUIRE(got == wanted, "line %d: %s gave %s (%d), wanted %s", line, call,
          hiprtcGetErrorString(got), int(got), hiprtcGetErrorString(wanted));
}
#define RTC_WANT(call, wanted) rtc_is((call), (wanted), #call, __LINE__)
#define RTC_OK(call) rtc_is((call), HIPRTC_SUCCESS, #call, __LINE__)

inline hipModule_t rtc_load(hiprtcProgram compiled) {
  size_t size = 0;
  RTC_OK(hiprtcGetCodeSize(compiled, &size));
  REQUIRE(size > 0, "hiprtc made an empty code object");
  std::vector<char> code(size);
  RTC_OK(hiprtcGetCode(compiled, code.data()));
  hipModule_t module;
  OK(hipModuleLoadData(&module, code.data()));
  return module;
}

// Compiles for the current device.
inline hipFunction_t rtc_kernel(const char* source, const char* name) {
  hiprtcProgram program;
  RTC_OK(hiprtcCreateProgram(&program, source, "case.hip", 0, nullptr, nullptr));
  RTC_OK(hiprtcCompileProgram(program, 0, nullptr));
  hipFunction_t kernel;
  OK(hipModuleGetFunction(&kernel, rtc_load(program), name));
  RTC_OK(hiprtcDestroyProgram(&program));
  return kernel;
}
