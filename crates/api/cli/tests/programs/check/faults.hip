// Segmentation faults at awkward moments.
#include "../runtime/parts.h"

#include <pthread.h>

#include <csignal>
#include <thread>

// Lets a part hold the allocator's lock, as code that faults within `malloc` does.
static pthread_mutex_t heap = PTHREAD_MUTEX_INITIALIZER;

extern "C" void* __libc_malloc(size_t);
extern "C" void* malloc(size_t bytes) noexcept {
  pthread_mutex_lock(&heap);
  void* block = __libc_malloc(bytes);
  pthread_mutex_unlock(&heap);
  return block;
}

static void touch_within_malloc(volatile int* cell) {
  std::thread([=] { pthread_mutex_lock(&heap), *cell = 1, pthread_mutex_unlock(&heap); }).join();
}

static void touch_at_once() {
  for (int turn = 0; turn < 20; turn++) {
    volatile int* cells = device_array<int>(4);
    pthread_barrier_t start;
    pthread_barrier_init(&start, nullptr, 4);
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++) threads.emplace_back([&, i] { pthread_barrier_wait(&start), cells[i] = i; });
    for (std::thread& thread : threads) thread.join();
    device_holds("what the threads wrote", (int*)cells, {0, 1, 2, 3});
    OK(hipFree((int*)cells));
  }
}

__global__ void read_flag(volatile int* flag, int* seen) { *seen = *flag; }

static void mapping_without_access() {
  hipMemAllocationProp properties{hipMemAllocationTypePinned, hipMemHandleTypeNone, {hipMemLocationTypeDevice, 0}};
  hipMemGenericAllocationHandle_t memory;
  int *range, *seen = device_array<int>(1);
  OK(hipMemAddressReserve((void**)&range, 1 << 21, 0, nullptr, 0));
  OK(hipMemCreate(&memory, 1 << 21, &properties, 0));
  OK(hipMemMap(range, 1 << 21, 0, memory, 0));
  read_flag<<<1, 1>>>(range, seen);
  WANT(hipDeviceSynchronize(), hipErrorIllegalAddress);
  runtime_works("after the fault");
}

using Pair = long __attribute__((ext_vector_type(2)));
extern "C" __device__ Pair __ockl_call_host_function(ulong, ulong, ulong, ulong, ulong, ulong, ulong, ulong);

__global__ void call_host(ulong function) { __ockl_call_host_function(function, 0, 0, 0, 0, 0, 0, 0); }

static void host_function() {
  void (*crash)(ulong*, ulong*) = [](ulong*, ulong* arguments) { *(volatile int*)arguments[0] = 1; };
  call_host<<<1, 1>>>(ulong(crash));
  OK(hipDeviceSynchronize());
}

int main(int, char** argv) {
  alarm(120);
  signal(SIGSEGV, [](int) { _exit(11); });
  return run_part(argv, {{"touch-within-malloc", [] { touch_within_malloc(device_array<int>(1)); }},
                         {"crash-within-malloc", [] { runtime_works("first"), touch_within_malloc((int*)64); }},
                         {"touch-and-die", [] { *(volatile int*)device_array<int>(1) = 1, _exit(3); }},
                         {"touch-at-once", touch_at_once},
                         {"mapping-without-access", mapping_without_access},
                         {"host-function", host_function}});
}
