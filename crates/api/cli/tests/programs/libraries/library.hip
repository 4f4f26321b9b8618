// Built several times with different -DFACTOR. The kernel and the variable have the same names in all
// the libraries, so a runtime that looks them up by name alone gives wrong results.
#include <hip/hip_runtime.h>

__device__ int offsets[4] = {FACTOR, 10 * FACTOR, 100 * FACTOR, 1000 * FACTOR};

__global__ void transform(int* cells, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) cells[i] = cells[i] * FACTOR + offsets[i % 4];
}

extern "C" hipError_t library_launch(int* cells, int count) {
  transform<<<(count + 127) / 128, 128>>>(cells, count);
  return hipGetLastError();
}
