// Device constructors run before the first kernel, in order of priority.
#include "check.h"

__device__ int order;

__attribute__((constructor(200))) __device__ void second() { order = order * 10 + 2; }
__attribute__((constructor(101))) __device__ void first() { order = order * 10 + 1; }

__global__ void read_order(int* result) { *result = order; }

int main() {
  int* result = upload(std::vector<int>{0});
  read_order<<<1, 1>>>(result);
  device_holds("constructors", result, std::vector<int>{12});
  return pass("device constructors");
}
