// usage: signals PART [bug]. As `planted`, for work that is ordered by flags, and for the host's threads.
#include <thread>

#include "check.h"

const int N = 64;

__global__ void chosen_write(int* cells) {
  cells[threadIdx.x] = threadIdx.x + 1;  // write
}

__global__ void signal(int* flag) {
  __threadfence();
  atomicExch(flag, 1);
}

__global__ void chosen_read(const int* cells, int* flag, int* out, bool waits) {
  while (waits && !atomicAdd(flag, 0)) {}
  __threadfence();
  out[threadIdx.x] = cells[threadIdx.x];  // read
}

__global__ void read_and_stay(const int* cells, int* out, volatile int* flags) {
  out[threadIdx.x] = cells[threadIdx.x];  // stay
  for (flags[0] = 1; !flags[1];) {}
}

__global__ void vote(int* flag, int* out, bool is_plain) {
  __hip_atomic_store(flag, threadIdx.x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  int seen = __hip_atomic_load(flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  if (is_plain) *out = seen + threadIdx.x;  // vote
}

__global__ void overlap(int* cell, int value) {
  if (threadIdx.x == 0) ((char*)cell)[1] = 2;  // byte
  if (threadIdx.x == N) *cell = value;  // dword
}

__global__ void fill(int* cells) { cells[threadIdx.x] = 1; }

int main(int count, char** words) {
  std::string part = words[1];
  bool bug = count > 2;
  int *cells = upload(std::vector<int>(N)), *out = upload(std::vector<int>(N)), *flag = upload(std::vector<int>(1));
  hipStream_t one, other;
  OK(hipStreamCreateWithFlags(&one, hipStreamNonBlocking));
  OK(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
  if (part == "flag") {
    chosen_write<<<1, N, 0, one>>>(cells);
    signal<<<1, 1, 0, one>>>(flag);
    usleep(300000);
    chosen_read<<<1, N, 0, other>>>(cells, flag, out, !bug);
  }
  if (part == "vote") vote<<<2, 2 * N>>>(flag, out, bug);
  if (part == "overlap") overlap<<<1, 2 * N>>>(flag, bug ? 0x0301 : 0x0201);
  if (part == "threads") {
    volatile int* flags;
    OK(hipHostMalloc((void**)&flags, 2 * sizeof(int)));
    flags[0] = flags[1] = 0;
    std::thread([&] { fill<<<1, 1, 0, other>>>(flag); }).join();
    OK(hipDeviceSynchronize());
    std::thread writer([&] {
      while (!flags[0]) usleep(1000);
      chosen_write<<<1, 1, 0, other>>>(bug ? cells : flag);
      flags[1] = 1;
    });
    read_and_stay<<<1, N, 0, one>>>(cells, out, flags);
    OK(hipStreamSynchronize(one));
    writer.join();
    OK(hipHostFree((void*)flags));
  }
  if (part == "queued-free") {
    int* pooled;
    OK(hipLaunchHostFunc(one, [](void*) { usleep(200000); }, nullptr));
    OK(hipMallocAsync(&pooled, N * sizeof(int), one));
    fill<<<1, N, 0, one>>>(pooled);
    chosen_read<<<1, N, 0, one>>>(cells, pooled, out, true);
    OK(hipFreeAsync(pooled, one));
  }
  OK(hipDeviceSynchronize());
  for (int* memory : {cells, out, flag}) OK(hipFree(memory));
  return pass("%s", words[1]);
}
