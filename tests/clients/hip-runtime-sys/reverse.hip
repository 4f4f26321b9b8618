#include <hip/hip_runtime.h>

extern "C" __global__ void reverse(const int* from, int* to) { to[threadIdx.x] = from[blockDim.x - 1 - threadIdx.x]; }
