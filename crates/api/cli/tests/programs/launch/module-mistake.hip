// Device pointers put straight into kernelParams (instead of the addresses of the variables that
// hold them) give hipErrorInvalidValue; the kernel does not run and the runtime stays usable.
#include "check.h"

int main(int, char** paths) {
  const int n = 48;
  std::vector<int> input(n);
  for (int i = 0; i < n; i++) input[i] = 1000 + i;
  const std::vector<int> untouched(n, -1), mirrored(input.rbegin(), input.rend());
  int* in = upload(input);
  int* out = upload(untouched);

  hipModule_t module;
  hipFunction_t mirror;
  hipDeviceptr_t runs;
  size_t runs_size;
  OK(hipModuleLoad(&module, paths[1]));
  OK(hipModuleGetFunction(&mirror, module, "mirror"));
  OK(hipModuleGetGlobal(&runs, &runs_size, module, "mirror_runs"));

  // Both entries wrong, only the first, only the second, and one inside an allocation.
  void* mistakes[][2] = {{in, out}, {in, &out}, {&in, out}, {&in, out + 2}};
  for (void** params : mistakes) {
    WANT(hipModuleLaunchKernel(mirror, 1, 1, 1, n, 1, 1, 0, nullptr, params, nullptr),
         hipErrorInvalidValue);
    OK(hipDeviceSynchronize());
    device_holds("runs after a refused launch", (unsigned*)runs, {0u});
    device_holds("output after a refused launch", out, untouched);
    device_holds("input after a refused launch", in, input);
  }

  void* params[] = {&in, &out};
  OK(hipModuleLaunchKernel(mirror, 1, 1, 1, n, 1, 1, 0, nullptr, params, nullptr));
  OK(hipDeviceSynchronize());
  device_holds("runs after the corrected launch", (unsigned*)runs, {1u});
  device_holds("corrected launch", out, mirrored);
  OK(hipModuleUnload(module));
  return pass("4 mistaken launches gave hipErrorInvalidValue and ran nothing; the corrected one ran");
}
