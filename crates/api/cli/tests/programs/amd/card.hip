// What the `amd` device must get right on a real card. The program asks HSA itself what the device has done.
//   usage: card PART
#include <hip/hip_cooperative_groups.h>
#include <hsa/hsa_ext_amd.h>
#include <unistd.h>

#include <string>

#include "check.h"

__managed__ int managed_count = 5;

__global__ void add(int* cell, int amount) { atomicAdd(cell, amount); }
__global__ void add_to_managed() { managed_count++; }
__global__ void say() { printf("from the kernel\n"); }
__global__ void wait_for(volatile int* flag) { while (!*flag) __builtin_amdgcn_s_sleep(10); }
__global__ void meet_and_trap() {
  cooperative_groups::this_grid().sync();
  __builtin_trap();
}
__global__ void many_scalars() { asm volatile("s_mov_b32 s99, 0" ::: "s99"); }

static hipStream_t new_stream() {
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

static void fault() {
  int word = 0, *device = upload(std::vector<int>{0}), *flag = pinned<int>(1);
  *flag = 0;
  hipStream_t kernel = new_stream(), waiting = new_stream();
  wait_for<<<1, 1, 0, kernel>>>(flag);
  OK(hipStreamWaitValue32(waiting, device, 1, hipStreamWaitValueEq));
  add<<<1, 1>>>((int*)0x1000, 1);
  for (int round = 0; round < 2; round++) {
    WANT(hipMemcpy(&word, device, 4, hipMemcpyDeviceToHost), hipErrorIllegalAddress);
    WANT(hipMemcpyAsync(device, flag, 4, hipMemcpyHostToDevice, kernel), hipErrorIllegalAddress);
    WANT(hipMemset(device, 0, 4), hipErrorIllegalAddress);
    int* more;
    WANT(hipMalloc(&more, 4), hipErrorIllegalAddress);
    WANT(hipStreamSynchronize(kernel), hipErrorIllegalAddress);
    WANT(hipStreamSynchronize(waiting), hipErrorIllegalAddress);
    WANT(hipDeviceSynchronize(), hipErrorIllegalAddress);
    add<<<1, 1>>>(device, 1);
    WANT(hipGetLastError(), hipErrorIllegalAddress);
  }
}

static hsa_amd_pointer_info_t info_of(void* address, uint32_t* users = nullptr) {
  hsa_amd_pointer_info_t info = {sizeof info};
  hsa_agent_t* agents;
  REQUIRE(!hsa_amd_pointer_info(address, &info, malloc, users, &agents), "HSA does not know the pointer");
  return info;
}

static void grain() {
  enum { FINE = 2, COARSE = 4, UNCACHED = 8 };
  auto want = [](const char* what, void* address, uint32_t flags) {
    REQUIRE(info_of(address).global_flags == flags, "%s has the flags %u", what, info_of(address).global_flags);
  };
  void* memory;
  OK(hipMalloc(&memory, 8)), want("device memory", memory, COARSE);
  OK(hipExtMallocWithFlags(&memory, 8, hipDeviceMallocFinegrained)), want("fine device memory", memory, FINE);
  OK(hipExtMallocWithFlags(&memory, 8, hipDeviceMallocUncached)), want("uncached memory", memory, UNCACHED);
  OK(hipHostMalloc(&memory, 8, 0)), want("pinned memory", memory, FINE);
  OK(hipHostMalloc(&memory, 8, hipHostMallocNonCoherent)), want("non-coherent memory", memory, COARSE);
  OK(hipHostRegister(memory = malloc(8), 8, 0)), want("registered memory", memory, FINE);
  OK(hipHostRegister(memory = malloc(8), 8, hipExtHostRegisterCoarseGrained)), want("coarse pages", memory, COARSE);

  OK(hipMallocManaged(&memory, 8));
  OK(hipMemAdvise(memory, 8, hipMemAdviseSetCoarseGrain, 0));
  OK(hipMemPrefetchAsync(memory, 8, 0));
  hsa_amd_svm_attribute_pair_t asked[] = {{HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG}, {HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION}};
  REQUIRE(!hsa_amd_svm_attributes_get(memory, 8, asked, 2), "HSA does not know the managed memory");
  REQUIRE(asked[0].value == HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED && asked[1].value, "it is fine, or on the host");
}

static void cooperative() {
  int blocks;
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, many_scalars, 256, 0));
  REQUIRE(blocks == 7, "%d blocks of four waves with over 100 scalar registers fit", blocks);
  OK(hipLaunchCooperativeKernel(meet_and_trap, 2, 64, nullptr, 0, nullptr));
  WANT(hipDeviceSynchronize(), hipErrorLaunchFailure);
}

// Each kind of memory to each, as one row and as boxes with and without aligned pitches, and a fill of each.
static void copies() {
  const size_t bytes = 9 << 20;
  std::vector<unsigned char> start(bytes), own[2] = {start, start};
  for (size_t i = 0; i < bytes; i++) start[i] = i * 7 + i / 1000;
  auto place = [&](int kind, int side) {
    OK(hipSetDevice(kind == 3));
    return kind == 0 ? own[side].data() : kind == 1 ? pinned<unsigned char>(bytes) : upload(own[side]);
  };
  unsigned char* places[2][4];
  for (int kind = 0; kind < 4; kind++) places[0][kind] = place(kind, 0), places[1][kind] = place(kind, 1);
  struct Box { size_t width, rows, pitch; };
  for (Box box : {Box{bytes - 9, 1, bytes}, Box{1021, 8000, 1024}, Box{70001, 40, 70003}}) {
    for (int pair = 0; pair < 16; pair++) {
      unsigned char *from = places[0][pair / 4], *to = places[1][pair % 4];
      OK(hipMemcpy(from, start.data(), bytes, hipMemcpyDefault));
      OK(hipMemcpy(to, start.data(), bytes, hipMemcpyDefault));
      std::vector<unsigned char> wanted = start, found(bytes);
      OK(hipMemcpy2D(to + 1, box.pitch, from + 2, box.pitch, box.width, box.rows, hipMemcpyDefault));
      for (size_t at = 0; at < box.rows * box.pitch; at += box.pitch)
        memcpy(&wanted[at + 1], &start[at + 2], box.width);
      if (pair == 5 || pair == 10) {
        OK(hipMemset2D(to + 1, box.pitch, 9, box.width - 3, box.rows));
        for (size_t at = 0; at < box.rows * box.pitch; at += box.pitch) memset(&wanted[at + 1], 9, box.width - 3);
      }
      OK(hipDeviceSynchronize());
      OK(hipMemcpy(found.data(), to, bytes, hipMemcpyDefault));
      REQUIRE(found == wanted, "pair %d differs for a width of %zu", pair, box.width);
    }
  }
}

static void old_machine() {
  static const int table[4] = {1, 2, 3, 4};
  int* device = upload(std::vector<int>(4));
  OK(hipMemcpy(device, table, sizeof table, hipMemcpyHostToDevice));
  device_holds("a constant table", device, std::vector<int>{1, 2, 3, 4});
  add_to_managed<<<1, 1>>>();
  OK(hipDeviceSynchronize());
  REQUIRE(managed_count == 6, "the __managed__ variable is %d", managed_count);
  WANT(hipHostRegister(malloc(8), 8, 0), hipErrorNotSupported);
  OK(hipMallocManaged(&device, 8));
  OK(hipMemAdvise(device, 8, hipMemAdviseSetCoarseGrain, 0));
}

static void streams() {
  int *flag = pinned<int>(1), *total = upload(std::vector<int>{0});
  *flag = 0;
  for (int i = 0; i < 12; i++) {
    hipStream_t stream = new_stream();
    wait_for<<<1, 1, 0, stream>>>(flag);
    add<<<1, 1, 0, stream>>>(total, 1);
  }
  usleep(300'000);
  *flag = 1;
  OK(hipDeviceSynchronize());
  device_holds("the total", total, std::vector<int>{12});
}

static void peers() {
  uint32_t users;
  int* before = upload(std::vector<int>{0});
  info_of(before, &users);
  REQUIRE(users == 1, "%u agents reach memory before peer access is on", users);
  OK(hipSetDevice(1));
  OK(hipDeviceEnablePeerAccess(0, 0));
  OK(hipSetDevice(0));
  for (int* memory : {before, upload(std::vector<int>{0})}) {
    info_of(memory, &users);
    REQUIRE(users == 2, "%u agents reach memory once peer access is on", users);
  }
}

static void hostcall_without_atomics() {
  say<<<1, 1>>>();
  WANT(hipGetLastError(), hipErrorNotSupported);
}

static void name() {
  hipDeviceProp_t properties;
  OK(hipGetDeviceProperties(&properties, 0));
  puts(properties.gcnArchName);
}

int main(int, char** arguments) {
#define PART(name) if (arguments[1] == std::string(#name)) name()
  PART(fault); PART(grain); PART(cooperative); PART(copies); PART(old_machine); PART(streams); PART(peers);
  PART(hostcall_without_atomics); PART(name);
  return pass("%s", arguments[1]);
}
