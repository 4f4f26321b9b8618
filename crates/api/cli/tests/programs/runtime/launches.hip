#include <dlfcn.h>

#include "parts.h"

#include <hip/hip_cooperative_groups.h>
#include <hip/hip_ext.h>

__global__ void __launch_bounds__(128) count(int* total) { atomicAdd(total, 1); }

__global__ void rotate(int* cells) {
  cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  const int size = grid.size(), rank = grid.thread_rank();
  for (int round = 0; round < 3; round++) {
    const int next = cells[(rank + 1) % size];
    grid.sync();
    cells[rank] = next;
    grid.sync();
  }
}

__device__ int visits = 5;

__global__ void visit() { visits++; }

static void shapes() {
  int* total = device_array<int>(1);
  void* arguments[] = {&total};
  auto launch = [&](dim3 grid, dim3 block, size_t shared = 0) {
    return hipLaunchKernel((void*)count, grid, block, arguments, shared, nullptr);
  };
  WANT(launch(0, 1), hipErrorInvalidConfiguration);
  WANT(launch(1, dim3(1, 0)), hipErrorInvalidConfiguration);
  WANT(launch(1, dim3(64, 32)), hipErrorInvalidConfiguration);
  WANT(launch(1 << 30, 8), hipErrorInvalidConfiguration);
  WANT(launch(1, 256), hipErrorLaunchFailure);
  WANT(launch(1, 1, 1 << 20), hipErrorInvalidValue);
  WANT(hipLaunchKernel((void*)shapes, 1, 1, arguments, 0, nullptr), hipErrorInvalidDeviceFunction);
  WANT(hipLaunchKernel((void*)count, 1, 1, nullptr, 0, nullptr), hipErrorInvalidValue);
  device_holds("after the refused launches", total, {0});

  OK(launch(dim3(2, 3, 2), dim3(5, 1, 2)));
  OK(hipConfigureCall(1, 7));
  OK(hipSetupArgument(&total, sizeof total, 0));
  OK(hipLaunchByPtr((void*)count));
  WANT(hipLaunchByPtr((void*)count), hipErrorMissingConfiguration);
  device_holds("threads", total, {127});
}

static void cooperative() {
  int each, multiprocessors;
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&each, rotate, 128, 0));
  OK(hipDeviceGetAttribute(&multiprocessors, hipDeviceAttributeMultiprocessorCount, 0));
  const int blocks = each * multiprocessors, size = blocks * 128;
  std::vector<int> values(size), wanted(size);
  for (int i = 0; i < size; i++) values[i] = i, wanted[i] = (i + 3) % size;
  int* cells = upload(values);
  void* arguments[] = {&cells};
  WANT(hipLaunchCooperativeKernel((void*)rotate, blocks + 1, 128, arguments, 0, nullptr),
       hipErrorCooperativeLaunchTooLarge);
  OK(hipLaunchCooperativeKernel((void*)rotate, blocks, 128, arguments, 0, nullptr));
  device_holds("rotated", cells, wanted);
}

static int read_visits() {
  int value;
  OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(visits), sizeof value));
  return value;
}

// With two devices.
static void devices() {
  int *first = upload(std::vector<int>{8}), can_access;
  visit<<<1, 1>>>();
  OK(hipSetDevice(1));
  WANT(hipSetDevice(2), hipErrorInvalidDevice);
  REQUIRE(read_visits() == 5, "each device has its own variables");
  OK(hipDeviceCanAccessPeer(&can_access, 1, 0));
  REQUIRE(can_access, "the devices are peers");
  OK(hipDeviceEnablePeerAccess(0, 0));
  WANT(hipDeviceEnablePeerAccess(0, 0), hipErrorPeerAccessAlreadyEnabled);
  int* second = device_array<int>(1);
  count<<<1, 3>>>(first);
  OK(hipMemcpyPeer(second, 1, first, 0, sizeof(int)));

  OK(hipSetDevice(0));
  REQUIRE(read_visits() == 6, "the first device's variable");
  hipStream_t stream = new_stream();
  OK(hipDeviceReset());
  REQUIRE(read_visits() == 5, "a reset restores variables");
  WANT(hipFree(first), hipErrorInvalidValue);
  WANT(hipStreamQuery(stream), hipErrorContextIsDestroyed);
  device_holds("the other device's memory", second, {11});
  runtime_works("after the reset");
}

static void list_devices() {
  int devices = 0;
  (void)hipGetDeviceCount(&devices);
  printf("buses:");
  for (int device = 0; device < devices; device++) {
    hipDeviceProp_t properties;
    OK(hipGetDeviceProperties(&properties, device));
    printf(" %d", properties.pciBusID);
  }
  printf(".\n");
}

static void required_block() {
  hipModule_t module;
  hipFunction_t number;
  OK(hipModuleLoad(&module, getenv("CODE_OBJECT")));
  OK(hipModuleGetFunction(&number, module, "number"));
  int* cells = device_array<int>(4);
  void* arguments[] = {&cells};
  WANT(hipExtModuleLaunchKernel(number, 3, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr), hipErrorInvalidValue);
  OK(hipExtModuleLaunchKernel(number, 3, 1, 1, 128, 1, 1, 0, nullptr, arguments, nullptr));
  device_holds("a partial workgroup", cells, {1, 2, 3, 0});
}

__global__ void await_flag(int* flag, int wanted, int* outcome) {
  // It gives up after five seconds, so that a failure does not hang the device.
  for (long long start = wall_clock64(); wall_clock64() - start < 500'000'000;)
    if (__hip_atomic_load(flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) == wanted) return void(*outcome += 1);
}

__global__ void raise_flag(int* flag, int value) { atomicMax(flag, value); }

// The second kernel has never run, and then has never run with that block.
static void signal_from_later_kernel() {
  int *flag = device_array<int>(1), *outcome = device_array<int>(1);
  hipStream_t waiting, signalling;
  OK(hipStreamCreateWithFlags(&waiting, hipStreamNonBlocking));
  OK(hipStreamCreateWithFlags(&signalling, hipStreamNonBlocking));
  for (int round : {1, 2}) {
    OK(hipDeviceSynchronize());
    await_flag<<<1, 1, 0, waiting>>>(flag, round, outcome);
    raise_flag<<<1, 32 * round, 0, signalling>>>(flag, round);
  }
  OK(hipDeviceSynchronize());
  device_holds("the waits that were answered", outcome, {2});
}

static void largest_grid() {
  hipDeviceProp_t properties;
  OK(hipGetDeviceProperties(&properties, 0));
  int* total = device_array<int>(1);
  count<<<dim3(1, properties.maxGridSize[1]), 1>>>(total);
  count<<<dim3(1, 1, properties.maxGridSize[2]), 1>>>(total);
  OK(hipGetLastError());
  device_holds("the blocks", total, {properties.maxGridSize[1] + properties.maxGridSize[2]});
}

// Only for NVIDIA. A program may use CUDA too, so its thread's context must stay as it was.
static void cuda_context() {
  int* total = device_array<int>(1);
  count<<<1, 1>>>(total);
  device_holds("the threads", total, {1});
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), *context = cuda;
  REQUIRE(cuda, "the driver is not loaded");
  ((int (*)(void**))dlsym(cuda, "cuCtxGetCurrent"))(&context);
  REQUIRE(!context, "the thread was left in a CUDA context");
}

int main(int, char** argv) {
  return run_part(argv, {{"shapes", shapes}, {"cooperative", cooperative}, {"devices", devices},
                         {"list-devices", list_devices}, {"required-block", required_block},
                         {"signal-from-later-kernel", signal_from_later_kernel}, {"largest-grid", largest_grid},
                         {"cuda-context", cuda_context}});
}
