// A stream callback runs after earlier work and holds back later work, and callbacks that two
// threads add to one stream never overlap.
#include "check.h"

#include <atomic>
#include <thread>

__global__ void twice(int* value) { *value *= 2; }

static std::atomic<int> running(0), finished(0);

static void slow_increment(hipStream_t, hipError_t status, void* data) {
  REQUIRE(status == hipSuccess, "a callback was given status %d", int(status));
  REQUIRE(++running == 1, "two callbacks of one stream ran at the same time");
  int seen = *(int*)data;
  usleep(10000);
  *(int*)data = seen + 1;
  finished++;
  running--;
}

int main() {
  int *device = upload(std::vector<int>{1}), *host = pinned<int>(1);
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  for (int round = 0; round < 8; round++) {
    twice<<<1, 1, 0, stream>>>(device);
    OK(hipMemcpyAsync(host, device, sizeof(int), hipMemcpyDeviceToHost, stream));
    OK(hipStreamAddCallback(stream, slow_increment, host, 0));
    OK(hipMemcpyAsync(device, host, sizeof(int), hipMemcpyHostToDevice, stream));
  }
  OK(hipStreamSynchronize(stream));
  device_holds("1 after 8 rounds of doubling and adding one", device, {511});

  auto add_five = [&] {
    for (int i = 0; i < 5; i++) OK(hipStreamAddCallback(stream, slow_increment, host, 0));
  };
  std::thread first(add_five), second(add_five);
  first.join();
  second.join();
  OK(hipStreamSynchronize(stream));
  REQUIRE(finished == 18 && *host == 521, "%d of 18 callbacks had finished, leaving %d instead of 521",
          finished.load(), *host);
  return pass("18 callbacks ran one at a time, in stream order");
}
