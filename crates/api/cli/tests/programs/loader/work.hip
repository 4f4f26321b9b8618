// Work that needs the runtime's own threads, for a library's constructor or destructor to wait for.
#include "../runtime/parts.h"

#include <atomic>

__global__ void squares(int* cells) {
  if (blockIdx.x == gridDim.x - 1) cells[threadIdx.x] = threadIdx.x * threadIdx.x;
}

// Waiting in any other way would do the work on this thread.
static void poll() {
  while (WANT(hipStreamQuery(0), hipSuccess, hipErrorNotReady)) usleep(1000);
}

static void launch(int blocks, void (*wait)()) {
  int* cells = device_array<int>(4);
  squares<<<blocks, 4>>>(cells);
  wait();
  device_holds("the squares", cells, {0, 1, 4, 9});
  OK(hipFree(cells));
}

static void large_fill() {
  const size_t count = 2 << 20;
  int* cells;
  OK(hipMalloc(&cells, count * sizeof(int)));
  OK(hipMemsetD32Async(cells, 7, count));
  poll();
  REQUIRE(download(cells, count).back() == 7, "the fill is incomplete");
  OK(hipFree(cells));
}

static void callback() {
  std::atomic<bool> called(false);
  OK(hipLaunchHostFunc(0, [](void* called) { *(std::atomic<bool>*)called = true; }, &called));
  OK(hipDeviceSynchronize());
  REQUIRE(called, "the host function did not run");
}

// For the checker, whose reports are made on other threads.
static void mistakes() {
  volatile int* cells = device_array<int>(3);
  squares<<<1, 4>>>((int*)cells);
  poll();
  REQUIRE(cells[2] == 4, "the third square is wrong");
  OK(hipFree((int*)cells));
}

extern "C" void work(char* part) {
  char* arguments[] = {nullptr, part};
  run_part(arguments, {{"poll", [] { launch(1, poll); }},
                       {"wide", [] { launch(20000, [] { OK(hipDeviceSynchronize()); }); }},
                       {"fill", large_fill},
                       {"callback", callback},
                       {"mistakes", mistakes}});
}
