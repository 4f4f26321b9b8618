// usage: long_waits PART. In each, a kernel waits for longer than a deadlock takes to be reported, and then ends.
#include <thread>
#include <unistd.h>

#include "check.h"

const int SECONDS = 5;

__global__ void wait_or_give_up(int* flag, long long ticks) {
  for (long long start = wall_clock64(); !atomicAdd(flag, 0) && wall_clock64() - start < ticks;) {}
}

__global__ void wait_for(int* flag) {
  while (!atomicAdd(flag, 0)) {}
}

// The second block only reads, until the host lets it raise the flag.
__global__ void wait_for_a_reader(int* flag, volatile int* go) {
  while (!(blockIdx.x ? *go : atomicAdd(flag, 0))) {}
  atomicAdd(flag, 1);
}

__global__ void raise_flag(int* flag) { atomicAdd(flag, 1); }

int main(int, char** words) {
  const std::string part = words[1];
  int *flag = upload(std::vector<int>(1)), *go, raised = 0;
  OK(hipHostMalloc(&go, sizeof *go));
  *go = 0;
  if (part == "clock") {
    int kilohertz;
    OK(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeWallClockRate, 0));
    wait_or_give_up<<<1, 1>>>(flag, 1000ll * kilohertz * SECONDS);
  } else if (part == "reader") {
    std::thread([=] { sleep(SECONDS), __atomic_store_n(go, 1, __ATOMIC_RELEASE); }).detach();
    wait_for_a_reader<<<2, 1>>>(flag, go);
    raised = 2;
  } else {
    hipStream_t streams[2];
    for (hipStream_t& stream : streams) OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    OK(hipLaunchHostFunc(streams[0], [](void*) { sleep(SECONDS); }, nullptr));
    raise_flag<<<1, 1, 0, streams[0]>>>(flag);
    wait_for<<<1, 1, 0, streams[1]>>>(flag);
    raised = 1;
  }
  OK(hipDeviceSynchronize());
  device_holds("the flag", flag, std::vector<int>{raised});
  OK(hipFree(flag));
  OK(hipHostFree(go));
  return pass("%s", words[1]);
}
