// The launch for which the driver makes no queue fails, and the next one works.
#include "check.h"

__global__ void count(int* counter) { atomicAdd(counter, 1); }

int main() {
  int devices, *counter = upload(std::vector<int>{0});
  OK(hipGetDeviceCount(&devices));
  count<<<2, 32>>>(counter);
  WANT(hipGetLastError(), hipErrorOutOfMemory);
  count<<<2, 32>>>(counter);
  OK(hipGetLastError());
  device_holds("the count", counter, std::vector<int>{64});
  return pass("%d device", devices);
}
