// The options that AMD's hiprtc reads itself, and what a source may declare beside the built-in header.
#include "rtc.h"

void compiles(bool wanted, const char* source, std::vector<const char*> options = {}) {
  hiprtcProgram program;
  RTC_OK(hiprtcCreateProgram(&program, source, "case.hip", 0, nullptr, nullptr));
  bool got = hiprtcCompileProgram(program, options.size(), options.data()) == HIPRTC_SUCCESS;
  size_t size;
  RTC_OK(hiprtcGetProgramLogSize(program, &size));
  std::string log(size + 1, 0);
  RTC_OK(hiprtcGetProgramLog(program, &log[0]));
  REQUIRE(got == wanted, "%s\n%s: %s", source, got ? "compiled" : "failed", log.c_str());
  RTC_OK(hiprtcDestroyProgram(&program));
}

int main() {
  const char* usual = "__global__ void f(float4* x, ptrdiff_t at) { x[threadIdx.x + at].w = sqrtf(blockIdx.x); }";
  for (const char* option : {"-nogpuinc", "-nostdinc"}) compiles(true, usual, {option});
  compiles(false, usual, {"--hiprtc-no-builtin-header"});
  compiles(true, "struct float4 {}; __attribute__((global)) void f(float4) {}", {"--hiprtc-no-builtin-header"});
  compiles(true, "struct __hip_bfloat16 {}; struct __hip_fp8_e4m3 {}; enum { CUDA_SUCCESS };");
#if HIP_VERSION >= 60400000  // HIP 6.2's hip_fp8.h uses <climits> without including it.
  compiles(true, "#include <hip/hip_bf16.h>\n#include <hip/hip_fp8.h>\n"
                 "__global__ void f(__hip_bfloat16* x, __hip_fp8_e4m3_fnuz* y) { *x = __float2bfloat16(*y); }");
#endif
  compiles(true, "static_assert(FIRST == 1 && SECOND == 3, \"\");", {"-USECOND", "-DSECOND=3"});
#if HIP_VERSION >= 60000000
  hipFunction_t kernel = rtc_kernel("extern \"C\" __global__ void f(int* got) { *got = malloc(8) != nullptr; }", "f");
  int* got = upload<int>({0});
  void* arguments[] = {&got};
  OK(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  device_holds<int>("whether malloc gave a block", got, {1});
#endif
  return pass("options");
}
