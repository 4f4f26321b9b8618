#include "parts.h"

#include <signal.h>

#include <thread>

__global__ void append(int* value, int digit) { *value = *value * 10 + digit; }

__global__ void spin_until_set(int* flag) {
  while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) {}
}

__global__ void set(int* flag) { __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM); }

static void default_streams() {
  int *value = pinned<int>(2), *apart = value + 1;
  *value = *apart = 0;
  hipStream_t blocking = new_stream(), non_blocking = new_stream(hipStreamNonBlocking);
  Gate gate(blocking);
  append<<<1, 1, 0, blocking>>>(value, 1);
  append<<<1, 1>>>(value, 2);
  append<<<1, 1, 0, hipStreamPerThread>>>(value, 3);
  append<<<1, 1, 0, non_blocking>>>(apart, 4);
  OK(hipStreamSynchronize(non_blocking));
  WANT(hipStreamQuery(nullptr), hipErrorNotReady);
  WANT(hipStreamQuery_spt(nullptr), hipErrorNotReady);
  same<int>("with the gate shut", value, {0, 4});
  OK(hipStreamDestroy(blocking));
  gate.open();
  OK(hipStreamSynchronize_spt(nullptr));
  same<int>("with the gate open", value, {123, 4});

  Gate own(hipStreamPerThread);
  std::thread([] { OK(hipStreamQuery(hipStreamPerThread)); }).join();
  own.open();
}

static void events() {
  hipStream_t stream = new_stream();
  hipEvent_t start, stop, untimed;
  OK(hipEventCreate(&start));
  OK(hipEventCreate(&stop));
  OK(hipEventCreateWithFlags(&untimed, hipEventDisableTiming));
  float milliseconds;
  OK(hipEventQuery(start));
  WANT(hipEventElapsedTime(&milliseconds, start, stop), hipErrorInvalidHandle);
  OK(hipEventRecord(start, stream));
  Gate gate(stream);
  OK(hipEventRecord(untimed, stream));
  OK(hipEventRecord(stop, stream));
  WANT(hipEventElapsedTime(&milliseconds, start, stop), hipErrorNotReady);
  usleep(20000);
  gate.open();
  OK(hipEventSynchronize(stop));
  OK(hipEventElapsedTime(&milliseconds, start, stop));
  REQUIRE(milliseconds >= 20, "%f ms passed", milliseconds);
  WANT(hipEventElapsedTime(&milliseconds, start, untimed), hipErrorInvalidHandle);
}

// With COXA_THREADS=1. Nothing synchronises until both kernels have run.
static void spinning() {
  int* flags = pinned<int>(2);
  flags[0] = flags[1] = 0;
  hipStream_t first = new_stream(), second = new_stream();
  spin_until_set<<<1, 1, 0, first>>>(flags);
  set<<<1, 1, 0, first>>>(flags + 1);
  usleep(20000);
  set<<<1, 1, 0, second>>>(flags);
  while (!__atomic_load_n(flags + 1, __ATOMIC_ACQUIRE)) usleep(100);
  OK(hipDeviceSynchronize());
}

static void many_threads() {
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 8; thread++)
    threads.emplace_back([thread] {
      for (int round = 0; round < 30; round++) {
        hipStream_t stream = thread % 2 ? new_stream() : nullptr;
        int* value = upload(std::vector<int>{thread});
        for (int digit : {1, 2, 3}) append<<<1, 1, 0, stream>>>(value, digit);
        device_holds("digits", value, {thread * 1000 + 123});
        OK(hipFree(value));
        if (stream) OK(hipStreamDestroy(stream));
      }
    });
  for (std::thread& thread : threads) thread.join();
}

static void use_after_free() {
  int* value = device_array<int>(48);
  OK(hipFree(value));
  append<<<1, 1>>>(value + 2, 1);
  WANT(hipDeviceSynchronize(), hipErrorIllegalAddress);
  runtime_works("after the fault");
}

// As a test runner's crash reporter does, and a program that takes its signals in one thread.
static void late_signal_setup() {
  runtime_works("at first");
  signal(SIGSEGV, [](int) { _exit(3); });
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  use_after_free();
  WANT(hipMalloc((void**)0x40, 4), hipErrorInvalidValue);
}

// With HIP_LAUNCH_BLOCKING=1.
static void blocking_launches() {
  append<<<1, 1>>>(nullptr, 1);
  WANT(hipGetLastError(), hipErrorIllegalAddress);
}

// With COXA_TIMEOUT set.
static void stuck() {
  spin_until_set<<<1, 1>>>(device_array<int>(1));
  WANT(hipDeviceSynchronize(), hipErrorLaunchTimeOut);
}

int main(int, char** argv) {
  return run_part(argv, {{"default-streams", default_streams}, {"events", events}, {"spinning", spinning},
                         {"many-threads", many_threads}, {"use-after-free", use_after_free}, {"stuck", stuck},
                         {"late-signal-setup", late_signal_setup}, {"blocking-launches", blocking_launches}});
}
