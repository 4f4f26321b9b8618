#include <hip/hip_runtime.h>

__device__ int* farewell;
__device__ int greeting;
__managed__ int shared_total = 40;

struct Visitor {
  __device__ Visitor() { greeting = 2; }
};

__attribute__((destructor)) __device__ void leave() {
  if (farewell) *farewell = 77;
}

__device__ Visitor visitor;

extern "C" __global__ void add(int* last_word) {
  farewell = last_word;
  atomicAdd(&shared_total, greeting);
}
