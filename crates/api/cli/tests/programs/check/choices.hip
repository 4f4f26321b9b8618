// Kernels for `--kernel` to choose among. `consume` reads what `produce` wrote, and memory that nothing wrote.
#include "check.h"

const int N = 64;

template <class T> __global__ void overrun(T* cells) {
  cells[N] = 1;  // overrun
}

__global__ void produce(int** through) { (*through)[threadIdx.x] = 1; }

__global__ void consume(const int* in, int* out) {
  out[threadIdx.x] = in[threadIdx.x] + 1;  // consume
}

int main(int count, char**) {
  int *made, *pooled, *blank, *out = upload(std::vector<int>(N));
  OK(hipMalloc(&made, N * sizeof(int)));
  OK(hipMalloc(&blank, N * sizeof(int)));
  OK(hipMallocAsync(&pooled, N * sizeof(int), 0));
  int** pointers = upload(std::vector<int*>{made, pooled});
  produce<<<1, N>>>(pointers);
  produce<<<1, N>>>(pointers + 1);
  consume<<<1, N>>>(made, out);
  consume<<<1, N>>>(pooled, out);
  device_holds("sums", out, std::vector<int>(N, 2));
  if (count > 1) {
    consume<<<1, N>>>(blank, out);
    overrun<<<1, 1>>>(out);
    overrun<<<1, 1>>>((float*)out);
  }
  OK(hipFreeAsync(pooled, 0));
  for (void* memory : {(void*)made, (void*)blank, (void*)out, (void*)pointers}) OK(hipFree(memory));
  return pass("choices");
}
