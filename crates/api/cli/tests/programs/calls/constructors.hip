// The constructors of device variables run before the first kernel, in order of priority.
#include "check.h"

__device__ int order;

struct Digit {
  __device__ explicit Digit(int digit) { order = order * 10 + digit; }
};

__device__ Digit second __attribute__((init_priority(200))) (2);
__device__ Digit first __attribute__((init_priority(101))) (1);

__global__ void read_order(int* result) { *result = order; }

int main() {
  int* result = upload(std::vector<int>{0});
  read_order<<<1, 1>>>(result);
  device_holds("constructors", result, std::vector<int>{12});
  return pass("device constructors");
}
