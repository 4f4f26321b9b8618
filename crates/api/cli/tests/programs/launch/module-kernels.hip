// Device code for the module launch tests; built into a code object file of its own.
#include <hip/hip_runtime.h>

// Mixed argument sizes, so that the argument buffer has padding in it.
extern "C" __global__ void affine(char bias, const int* in, short scale, int* out, double half, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[i] * scale + bias + int(half * 2);
}

// Counts its runs in a module variable, which does not depend on any argument being sane.
__device__ unsigned mirror_runs;
extern "C" __global__ void mirror(const int* in, int* out) {
  if (threadIdx.x == 0) atomicAdd(&mirror_runs, 1u);
  out[threadIdx.x] = in[blockDim.x - 1 - threadIdx.x];
}
