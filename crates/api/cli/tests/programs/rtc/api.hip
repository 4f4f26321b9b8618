// Headers, name expressions and bitcode through hiprtc and hipLink*, and the code for each misuse.
#include "rtc.h"

static const char* source = R"(#include "factor.h"
template <class T> __global__ void scale(T* cell) { *cell *= factor; })";
static const char *header = "constexpr int factor = 7;", *header_name = "factor.h", *expression = "scale<int>";

static hiprtcProgram created() {
  hiprtcProgram program;
  RTC_OK(hiprtcCreateProgram(&program, source, nullptr, 1, &header, &header_name));
  RTC_OK(hiprtcAddNameExpression(program, expression));
  return program;
}

static void run(hipModule_t module, hiprtcProgram program) {
  const char* name;
  hipFunction_t scale;
  int* cell = upload(std::vector<int>{6});
  void* params[] = {&cell};
  RTC_OK(hiprtcGetLoweredName(program, expression, &name));
  OK(hipModuleGetFunction(&scale, module, name));
  OK(hipModuleLaunchKernel(scale, 1, 1, 1, 1, 1, 1, 0, nullptr, params, nullptr));
  device_holds(name, cell, {42});
}

static void misuse() {
  const char *name, *unmapped = (const char*)0x10;
  size_t size;
  hiprtcProgram program;
  RTC_WANT(hiprtcCreateProgram(nullptr, source, "a", 0, nullptr, nullptr), HIPRTC_ERROR_INVALID_PROGRAM);
  RTC_WANT(hiprtcCreateProgram(&program, unmapped, "a", 0, nullptr, nullptr), HIPRTC_ERROR_INVALID_INPUT);
  RTC_WANT(hiprtcCreateProgram(&program, source, "a", -1, nullptr, nullptr), HIPRTC_ERROR_INVALID_INPUT);
  RTC_WANT(hiprtcCreateProgram(&program, source, "a", 1, &header, nullptr), HIPRTC_ERROR_INVALID_INPUT);

  hiprtcProgram stale = program = created();
  RTC_WANT(hiprtcGetLoweredName(program, expression, &name), HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION);
  RTC_WANT(hiprtcGetCodeSize(program, &size), HIPRTC_ERROR_INVALID_PROGRAM);
  RTC_WANT(hiprtcCompileProgram(program, 1, &unmapped), HIPRTC_ERROR_INVALID_INPUT);
  RTC_OK(hiprtcCompileProgram(program, 0, nullptr));
  RTC_WANT(hiprtcAddNameExpression(program, "late"), HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION);
  RTC_WANT(hiprtcGetLoweredName(program, "other", &name), HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID);
  RTC_WANT(hiprtcGetBitcodeSize(program, &size), HIPRTC_ERROR_INVALID_PROGRAM);
  RTC_WANT(hiprtcGetCode(program, (char*)unmapped), HIPRTC_ERROR_INVALID_INPUT);
  RTC_OK(hiprtcDestroyProgram(&program));
  RTC_WANT(hiprtcCompileProgram(stale, 0, nullptr), HIPRTC_ERROR_INVALID_PROGRAM);
  RTC_WANT(hiprtcLinkDestroy((hiprtcLinkState)stale), HIPRTC_ERROR_INVALID_INPUT);
  REQUIRE(hipGetLastError() == hipSuccess, "hiprtc's failures reached the runtime's last error");
}

int main() {
  misuse();
  hiprtcProgram whole = created();
  RTC_OK(hiprtcCompileProgram(whole, 0, nullptr));
  run(rtc_load(whole), whole);

  const char* relocatable = "-fgpu-rdc";
  size_t size;
  hiprtcProgram part = created();
  RTC_OK(hiprtcCompileProgram(part, 1, &relocatable));
  RTC_OK(hiprtcGetBitcodeSize(part, &size));
  std::vector<char> bitcode(size);
  RTC_OK(hiprtcGetBitcode(part, bitcode.data()));

#if HIP_VERSION >= 60400000
  hipLinkState_t link;
  hipModule_t module;
  void* code;
  OK(hipLinkCreate(0, nullptr, nullptr, &link));
  WANT(hipLinkAddData(link, hipJitInputSpirv, bitcode.data(), size, "part", 0, nullptr, nullptr), hipErrorInvalidValue);
  WANT(hipLinkAddFile(link, hipJitInputLLVMBitcode, "/nowhere", 0, nullptr, nullptr), hipErrorFileNotFound);
  OK(hipLinkAddData(link, hipJitInputLLVMBitcode, bitcode.data(), size, "part", 0, nullptr, nullptr));
  OK(hipLinkComplete(link, &code, &size));
  OK(hipModuleLoadData(&module, code));
  OK(hipLinkDestroy(link));
  run(module, part);
#endif
  return pass("a template ran, compiled whole and linked from bitcode, and each misuse gave its code");
}
