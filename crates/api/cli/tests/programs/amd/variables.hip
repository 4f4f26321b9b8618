// What retargeting must keep besides the code: variables of each kind, pointers among them, and waves of 32 lanes
// that wait for each other. It is both the module and, without -DMODULE, the program that loads it.
#include "check.h"

#ifdef MODULE
__device__ int first = 5, zeros[1 << 20], lock;
__constant__ int factor = 1;
__device__ int* pointers[] = {&first, &zeros[(1 << 20) - 1]};
__device__ __noinline__ int twice(int value) { return 2 * value; }
__device__ int (*function)(int) = twice;

extern "C" __global__ void add(int amount) {
  if (threadIdx.x % warpSize) return;
  while (atomicCAS(&lock, 0, 1)) {}
  __threadfence();
  *pointers[1] += function(*pointers[0]) * factor + amount;
  __threadfence();
  atomicExch(&lock, 0);
}
#else
int main(int, char** arguments) {
  hipModule_t module;
  hipFunction_t add;
  hipDeviceptr_t factor, zeros;
  size_t bytes;
  int amount = 7, sum = 3, waves = atoi(arguments[2]);
  void* parameters[] = {&amount};
  OK(hipModuleLoad(&module, arguments[1]));
  OK(hipModuleGetFunction(&add, module, "add"));
  OK(hipModuleGetGlobal(&factor, &bytes, module, "factor"));
  OK(hipMemcpyHtoD(factor, &sum, bytes));
  OK(hipModuleLaunchKernel(add, 1, 1, 1, 97, 1, 1, 0, nullptr, parameters, nullptr));
  OK(hipModuleGetGlobal(&zeros, &bytes, module, "zeros"));
  OK(hipMemcpyDtoH(&sum, (char*)zeros + bytes - 4, 4));
  REQUIRE(sum == 37 * waves && bytes == 4 << 20, "the sum is %d, in %zu bytes", sum, bytes);
  return pass("%d waves took the lock", waves);
}
#endif
