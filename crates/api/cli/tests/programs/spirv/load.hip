// Runs simple.hip's kernel from the file that is named, loaded as a module and through the linker.
#include "check.h"

void run(hipModule_t module) {
  hipFunction_t kernel;
  OK(hipModuleGetFunction(&kernel, module, "scale"));
  float* values = upload<float>({1, 2, 3});
  struct { float factor; int offset; } by = {2, 5};
  void* arguments[] = {&values, &by};
  OK(hipModuleLaunchKernel(kernel, 1, 1, 1, 3, 1, 1, 0, nullptr, arguments, nullptr));
  device_holds<float>("scaled values", values, {7, 9, 11});
}

int main(int, char** words) {
  hipModule_t module;
  OK(hipModuleLoad(&module, words[1]));
  run(module);
#if HIP_VERSION >= 60400000
  hipLinkState_t link;
  void* code;
  size_t size;
  OK(hipLinkCreate(0, nullptr, nullptr, &link));
  OK(hipLinkAddFile(link, hipJitInputSpirv, words[1], 0, nullptr, nullptr));
  OK(hipLinkComplete(link, &code, &size));
  OK(hipModuleLoadData(&module, code));
  run(module);
#endif
  return pass("loaded");
}
