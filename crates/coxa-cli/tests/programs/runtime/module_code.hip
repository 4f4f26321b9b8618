#include <hip/hip_runtime.h>

__device__ int* farewell;
__device__ int greeting;
__managed__ int shared_total = 40;

__device__ __attribute__((constructor)) void greet() { greeting = 2; }

__device__ __attribute__((destructor)) void leave() {
  if (farewell) *farewell = 77;
}

extern "C" __global__ void add(int* last_word) {
  farewell = last_word;
  atomicAdd(&shared_total, greeting);
}
