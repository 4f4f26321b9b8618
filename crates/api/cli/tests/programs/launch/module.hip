// A kernel from hipModuleLoad gets the same arguments through kernelParams as through a packed
// `extra` buffer, and both are read before the launch call returns.
#include "check.h"

int main(int, char** paths) {
  const int n = 150, room = 192;
  std::vector<int> input(room);
  for (int i = 0; i < room; i++) input[i] = 7 * i - 300;
  const int* in = upload(input);
  int* by_params = upload(std::vector<int>(room, -1));
  int* by_extra = upload(std::vector<int>(room, -1));

  hipModule_t module;
  hipFunction_t affine;
  OK(hipModuleLoad(&module, paths[1]));
  OK(hipModuleGetFunction(&affine, module, "affine"));

  struct Arguments { char bias; const int* in; short scale; int* out; double half; int n; };
  static Arguments a;

  a = Arguments{9, in, -3, by_params, 20.5, n};
  void* params[] = {&a.bias, &a.in, &a.scale, &a.out, &a.half, &a.n};
  OK(hipModuleLaunchKernel(affine, 3, 1, 1, 64, 1, 1, 0, nullptr, params, nullptr));

  a = Arguments{4, in, 11, by_extra, -8.0, n};
  size_t size = offsetof(Arguments, n) + sizeof a.n;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &a, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  OK(hipModuleLaunchKernel(affine, 3, 1, 1, 64, 1, 1, 0, nullptr, nullptr, extra));
  a = Arguments{};
  OK(hipDeviceSynchronize());

  std::vector<int> wanted(room, -1);
  for (int i = 0; i < n; i++) wanted[i] = input[i] * -3 + 9 + 41;
  device_holds("kernelParams", by_params, wanted);
  for (int i = 0; i < n; i++) wanted[i] = input[i] * 11 + 4 - 16;
  device_holds("extra", by_extra, wanted);
  OK(hipModuleUnload(module));
  return pass("%d right values through kernelParams and %d through extra", n, n);
}
