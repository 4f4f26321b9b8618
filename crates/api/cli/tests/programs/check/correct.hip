// Idioms that look like bugs, and are none.
#include <hip/hip_cooperative_groups.h>

#include "check.h"

const int N = 128, BLOCKS = 6;

struct Padded {
  char tag;
  double value;
  short count : 5;
};

__global__ void hand_off(int* data, int* flags, int* out) {
  if (blockIdx.x > 0 && threadIdx.x == 0)
    while (atomicAdd(&flags[blockIdx.x - 1], 0) == 0) {}
  __threadfence();
  __syncthreads();
  out[blockIdx.x * N + threadIdx.x] = blockIdx.x ? data[blockIdx.x * N - 1 - threadIdx.x] : 0;
  data[blockIdx.x * N + threadIdx.x] = threadIdx.x;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) __hip_atomic_store(&flags[blockIdx.x], 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

__global__ void last_block_sums(int* sums, int* done, int* out) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = blockIdx.x;
    __threadfence();
    is_last = atomicAdd(done, 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && threadIdx.x < gridDim.x) atomicAdd(out, sums[threadIdx.x]);
}

__global__ void across_the_grid(int* data, int* out) {
  int index = blockIdx.x * N + threadIdx.x;
  data[index] = index + 7;
  cooperative_groups::this_grid().sync();
  out[index] = data[(index + N) % (gridDim.x * N)];
}

__global__ void flag_in_shared(int* out) {
  __shared__ volatile int flag, payload;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x == N - 1) payload = 5, __threadfence_block(), flag = 1;
  if (threadIdx.x == 0) {
    while (flag == 0) {}
    *out = payload;
  }
}

// Its loads look like plain ones, and the first is outside the loop. Unoptimised, nothing shows that they wait.
__global__ void look_then_wait(int* out) {
#ifdef __OPTIMIZE__
  __shared__ int flag;
  auto look = [] { return __hip_atomic_load(&flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP); };
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x == N - 1) atomicOr(&flag, 1);
  if (threadIdx.x > 0) return;
  int seen = look();
  while (!seen) __builtin_amdgcn_s_sleep(1), seen = look();
  *out = seen;
#endif
}

__global__ void same_value(int* found) { *found = 1; }

__global__ void neighbouring_bytes(char* bytes) { bytes[threadIdx.x * BLOCKS + blockIdx.x] = blockIdx.x; }

__global__ void fill_fields(Padded* items) {
  Padded& item = items[threadIdx.x];
  item.tag = 1, item.value = 2, item.count = 3;
}

__global__ void copy_padded(const Padded* from, Padded* to, int* out) {
  __shared__ Padded staged[N];
  staged[threadIdx.x] = from[threadIdx.x];
  __syncthreads();
  Padded item = staged[N - 1 - threadIdx.x];
  to[threadIdx.x] = item;
  if (item.count == 3) out[threadIdx.x] = item.tag;
}

__global__ void wave_synchronous(int* out) {
  __shared__ volatile int cells[32];
  cells[threadIdx.x] = threadIdx.x;
  for (int step = 16; step; step /= 2)
    if (threadIdx.x < step) cells[threadIdx.x] += cells[threadIdx.x + step];
  out[threadIdx.x] = cells[0];
}

__global__ void narrow_scalars(const char* __restrict__ one, const int* __restrict__ three, int* __restrict__ out) {
  out[threadIdx.x] = *(const char*)__builtin_assume_aligned(one, 4) + ((const int*)__builtin_assume_aligned(three, 16))[0] + three[1] + three[2];
}

__global__ void beyond_a_buffer(int* in, int* out) {
#ifdef __HIP_DEVICE_COMPILE__
  auto buffer = __builtin_amdgcn_make_buffer_rsrc(in, 0, 3 * sizeof(int), __AMDGCN_WAVEFRONT_SIZE == 32 ? 0x31004000 : 0x27000);
  out[threadIdx.x] = __builtin_amdgcn_raw_buffer_load_b32(buffer, 4 * threadIdx.x, 0, 0);
#endif
}

__global__ void leave_early(int* out, int count) {
  __shared__ int cells[N];
  if (threadIdx.x >= count) return;
  cells[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = cells[count - 1];
}

__global__ void count_up_to_a_flag(int* data, int* arrived, int* out) {
  if (threadIdx.x == 0) *arrived = 0;
  __syncthreads();
  data[threadIdx.x] = threadIdx.x;
  __threadfence();
  atomicAdd(arrived, 1);
  while (*(volatile int*)arrived < N) {}
  __threadfence();
  out[threadIdx.x] = data[N - 1 - threadIdx.x];
}

__device__ int lower[16], upper[16];
__constant__ char weights[13] = {1, 2, 3};

// The pointers that the compiler makes for these lie outside their variables.
__global__ void adjacent_variables(int* out, int last) {
  const int lane = threadIdx.x, table[] = {2, 7, 1, 8, 2, 8, 1, 8, 2, 8, 4, 5, 9, 0, 4, 5, 2, 3, 5};
  out[lane] = (lane < 16 ? lower[lane] : upper[lane - 16]) + (lane < 16 ? upper[lane] : lower[lane - 16]);
  if (lane >= 16) out[lane] += upper[lane - 16] + lower[last - lane + 16];
  out[lane] += weights[lane % 13] + weights[last - 3] + table[lane % 19];
}

__global__ void use_services(int* out) {
  int* own = (int*)malloc(sizeof(int));
  *own = 4;
  *out = *own;
  free(own);
  printf("%s\n", "printed");
}

int main() {
  std::vector<void*> all;
  auto blank = [&](size_t bytes) {
    all.emplace_back();
    OK(hipMalloc(&all.back(), bytes));
    return all.back();
  };
  auto zeros = [&](size_t count) { return (int*)all.emplace_back(upload(std::vector<int>(count))); };
  int *data = (int*)blank(BLOCKS * N * sizeof(int)), *out = zeros(BLOCKS * N), *three = zeros(3);
  auto *from = (Padded*)blank(N * sizeof(Padded)), *to = (Padded*)blank(N * sizeof(Padded));
  char* one = (char*)blank(1);
  OK(hipMemset(one, 0, 1));

  hand_off<<<BLOCKS, N>>>(data, zeros(BLOCKS), out);
  last_block_sums<<<BLOCKS, N>>>(data, zeros(1), out);
  void* arguments[] = {&data, &out};
  OK(hipLaunchCooperativeKernel((void*)across_the_grid, 2, N, arguments, 0, nullptr));
  flag_in_shared<<<1, N>>>(out);
  look_then_wait<<<1, N>>>(out);
  same_value<<<BLOCKS, N>>>(out);
  neighbouring_bytes<<<BLOCKS, N>>>((char*)data);
  fill_fields<<<1, N>>>(from);
  copy_padded<<<1, N>>>(from, to, out);
  download(to, N);
  wave_synchronous<<<1, 32>>>(out);
  narrow_scalars<<<1, N>>>(one, three, out);
  beyond_a_buffer<<<1, N>>>(three, out);
  count_up_to_a_flag<<<1, N>>>(data, zeros(1), out);
  adjacent_variables<<<1, 32>>>(out, 15);
  for (int count : {40, 64, 100}) leave_early<<<1, N>>>(out, count);
  if (getenv("WITH_SERVICES")) use_services<<<1, 1>>>(out);
  download(out, N);
  for (void* memory : all) OK(hipFree(memory));
  return pass("correct");
}
