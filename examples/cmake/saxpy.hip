// Computes y = a * x + y for as many elements as its argument says, and checks the answer.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

__global__ void saxpy(float a, const float* x, float* y, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

static void require(hipError_t error) {
  if (error == hipSuccess) return;
  std::printf("FAIL: %s\n", hipGetErrorString(error));
  std::exit(1);
}

int main(int argc, char** argv) {
  const int count = argc > 1 ? std::atoi(argv[1]) : 1000, block = 256;
  float *x, *y;
  require(hipMallocManaged(&x, count * sizeof(float)));
  require(hipMallocManaged(&y, count * sizeof(float)));
  for (int i = 0; i < count; i++) x[i] = i, y[i] = 1;

  saxpy<<<(count + block - 1) / block, block>>>(2, x, y, count);
  require(hipGetLastError());
  require(hipDeviceSynchronize());

  int wrong = 0;
  for (int i = 0; i < count; i++) wrong += y[i] != 2 * i + 1;
  require(hipFree(x));
  require(hipFree(y));
  std::printf("%s: %d of %d elements are wrong\n", wrong ? "FAIL" : "PASS", wrong, count);
  return wrong != 0;
}
