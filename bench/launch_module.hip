// Launches the kernel `k` of a code object once, as one workgroup.
//   usage: launch_module FILE
#include "check.h"

int main(int argc, char** argv) {
  REQUIRE(argc == 2, "it needs a code object");
  hipModule_t module;
  hipFunction_t kernel;
  void* buffer;
  OK(hipModuleLoad(&module, argv[1]));
  OK(hipModuleGetFunction(&kernel, module, "k"));
  OK(hipMalloc(&buffer, 4096));
  OK(hipMemset(buffer, 1, 4096));
  void* arguments[] = {&buffer};
  OK(hipModuleLaunchKernel(kernel, 1, 1, 1, 256, 1, 1, 0, nullptr, arguments, nullptr));
  OK(hipDeviceSynchronize());
}
