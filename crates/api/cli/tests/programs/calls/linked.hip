// Calls between translation units: direct, recursive, virtual, and through pointers that the host passes on.
#include "shapes.h"

using Operation = int (*)(int, int);

__device__ int pong(int depth) { return depth ? 1 + ping(depth - 1) : 0; }

__global__ void call(int* results, Operation passed) {
  int item = threadIdx.x, *mine = results + 4 * item;
  mine[0] = ping(item % 7);
  mine[1] = shape_of(item).area();
  mine[2] = operations[item % 2](item, 4);
  mine[3] = passed(item, 2);
}

__global__ void fetch(Operation* operation) { *operation = operations[1]; }

int main() {
  constexpr int ITEMS = 70, PINGS[] = {1, 0, 4, 2, 10, 6, 22};
  OK(hipDeviceSetLimit(hipLimitStackSize, 4096));
  Operation* operation = upload(std::vector<Operation>(1));
  fetch<<<1, 1>>>(operation);
  int* results = upload(std::vector<int>(4 * ITEMS));
  call<<<1, ITEMS>>>(results, download(operation, 1)[0]);
  OK(hipDeviceSynchronize());
  std::vector<int> wanted;
  for (int item = 0; item < ITEMS; item++)
    wanted.insert(wanted.end(), {PINGS[item % 7], item % 3 ? 25 : 15, item % 2 ? 20 * item : item + 4, 10 * item});
  device_holds("calls", results, wanted);
  return pass("calls between translation units");
}
