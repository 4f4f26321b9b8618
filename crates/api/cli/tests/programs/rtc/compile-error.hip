// Source with a mistake in it gives HIPRTC_ERROR_COMPILATION and a log that names the
// mistake; the corrected source then compiles and runs.
#include "rtc.h"

int main() {
  int* cell = upload(std::vector<int>{6});
  const std::string body = "extern \"C\" __global__ void scale(int* cell) { *cell *= missing_factor; }\n";

  hiprtcProgram program;
  size_t size = 0;
  RTC_OK(hiprtcCreateProgram(&program, body.c_str(), "faulty.hip", 0, nullptr, nullptr));
  RTC_WANT(hiprtcCompileProgram(program, 0, nullptr), HIPRTC_ERROR_COMPILATION);
  RTC_OK(hiprtcGetProgramLogSize(program, &size));
  REQUIRE(size > 1, "the log of a failed compilation has %zu bytes", size);
  std::string log(size + 8, '\x7f');
  RTC_OK(hiprtcGetProgramLog(program, &log[0]));
  REQUIRE(log.substr(size) == std::string(8, '\x7f'), "the log ran past the %zu bytes announced", size);
  REQUIRE(log.find("missing_factor") != std::string::npos, "the log does not name the unknown identifier");
  RTC_OK(hiprtcDestroyProgram(&program));

  hipFunction_t scale = rtc_kernel(("#define missing_factor 7\n" + body).c_str(), "scale");
  void* params[] = {&cell};
  OK(hipModuleLaunchKernel(scale, 1, 1, 1, 1, 1, 1, 0, nullptr, params, nullptr));
  device_holds("corrected kernel", cell, {42});
  return pass("HIPRTC_ERROR_COMPILATION with a log of %zu bytes; the corrected source ran", size);
}
