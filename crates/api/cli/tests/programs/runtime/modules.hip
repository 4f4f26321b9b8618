// Loads the code that module_code.hip was built to, as a module and through HIP 7's library calls.
#include "check.h"

#include <dlfcn.h>
#include <hip/hip_ext.h>

template <class... Arguments> hipError_t call_by_name(const char* name, Arguments... arguments) {
  void* function;
  OK(hipGetProcAddress(name, &function, 700, 0, nullptr));
  return ((hipError_t(*)(Arguments...))function)(arguments...);
}

int main(int, char** argv) {
  int *last_word = pinned<int>(1), *total;
  size_t size = sizeof last_word;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_BUFFER_POINTER, &last_word,
                   HIP_LAUNCH_PARAM_END};
  void* arguments[] = {&last_word};

  hipModule_t module;
  hipFunction_t add;
  OK(hipModuleLoad(&module, argv[1]));
  OK(hipModuleGetFunction(&add, module, "add"));
  OK(hipModuleGetGlobal((void**)&total, nullptr, module, "shared_total"));
  OK(hipExtModuleLaunchKernel(add, 12, 1, 1, 4, 1, 1, 0, nullptr, nullptr, extra));
  WANT(hipModuleLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, extra), hipErrorInvalidValue);
  OK(hipDeviceSynchronize());
  REQUIRE(*total == 64, "the total is %d, not 40 and 12 times the constructor's 2", *total);
  OK(hipModuleUnload(module));
  REQUIRE(*last_word == 77, "the destructor did not run");
  WANT(hipModuleLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr), hipErrorInvalidHandle);

  void *library, *kernel, *none = nullptr;
  unsigned count;
  const char* name;
  *last_word = 0;
  OK(call_by_name("hipLibraryLoadFromFile", &library, argv[1], none, none, 0, none, none, 0));
  OK(call_by_name("hipLibraryGetKernelCount", &count, library));
  OK(call_by_name("hipLibraryEnumerateKernels", &kernel, 1, library));
  OK(call_by_name("hipKernelGetName", &name, kernel));
  REQUIRE(count == 1 && !strcmp(name, "add"), "%u kernels, the first named %s", count, name);
  OK(hipLaunchKernel(kernel, 1, 1, arguments, 0, nullptr));
  OK(call_by_name("hipLibraryUnload", library));
  REQUIRE(*last_word == 77, "the library's kernel or destructor did not run");
  return pass("constructors, destructors and managed variables, in a module and a library");
}
