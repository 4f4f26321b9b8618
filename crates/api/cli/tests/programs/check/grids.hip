// usage: grids PART [bug]. As `planted`, for launches so large that threads share them and workgroups repeat each other.
#include "check.h"

const int N = 128, BLOCKS = 300, ODD_ONE = 217;

__global__ void reverse(int* out, int odd_one) {
  __shared__ int cells[N];
  int t = threadIdx.x, sum = 0;
  for (int round = 0; round < 3; round++) {
    cells[t] = t + round;  // reverse-write
    __syncthreads();
    sum += cells[N - 1 - t];  // reverse-read
    if (blockIdx.x != odd_one || round != 1) __syncthreads();
  }
  out[blockIdx.x * N + t] = sum;
}

__global__ void leave_a_gap(int* out, int odd_one) {
  __shared__ int cells[N];
  int t = threadIdx.x;
  if (blockIdx.x != odd_one || t != 70) cells[t] = t;
  __syncthreads();
  out[blockIdx.x * N + t] = cells[N - 1 - t] + 1;  // gap
}

__global__ void stage(const int* in, int* out) {
  __shared__ int cells[N];
  int t = threadIdx.x;
  cells[t] = in[blockIdx.x * N + t];  // stage-origin
  __syncthreads();
  out[blockIdx.x * N + t] = cells[N - 1 - t] + 1;  // stage
}

__global__ void through_global(int* out, int odd_one) {
  __shared__ int cells[N];
  int t = threadIdx.x, *own = out + blockIdx.x * N;
  cells[t] = t;
  __syncthreads();
  own[t] = cells[N - 1 - t];  // global-write
  if (blockIdx.x != odd_one) __syncthreads();
  cells[N - 1 - t] = own[N - 1 - t];  // global-read
  __syncthreads();
  own[t] = cells[t] + 1;
}

__global__ void skip_a_barrier(int* out, int odd_one) {
  __shared__ int cells[N];
  int t = threadIdx.x;
  cells[t] = t;
  if (blockIdx.x != odd_one || t < 64) __syncthreads();  // skipped
  out[blockIdx.x * N + t] = cells[t];
}

// Every wave reads the pivot, and the first then overwrites it.
__global__ void pivot(int* out, int is_safe) {
  __shared__ int cells[N];
  int t = threadIdx.x;
  cells[t] = t + 1;
  __syncthreads();
  int pivot = cells[0];  // pivot-read
  if (is_safe) __syncthreads();
  cells[t] += pivot;  // pivot-write
  __syncthreads();
  out[blockIdx.x * N + t] = cells[N - 1 - t];
}

__global__ void gather(const int* table, int* out, int count, int odd_one) {
  int index = blockIdx.x * N + threadIdx.x;
  out[index] = table[index == odd_one * N ? count : index * 7 % count];  // gather
}

__global__ void shift(const int* in, int* out) {
  int index = blockIdx.x * N + threadIdx.x;
  out[index] = in[(index + 40 * N) % (BLOCKS * N)] + index + 1;  // shift
}

__global__ void same_values(int* out, int odd_one) {
  for (int i = threadIdx.x; i < BLOCKS * N; i += N) out[i] = i + 1 + (blockIdx.x == odd_one);  // same
}

__global__ void scatter_ones(int* out) { out[(blockIdx.x * N + threadIdx.x) * 2654435761u >> 20] = 1; }

__global__ void last_block_sums(int* sums, int* done, int* out) {
  __shared__ bool is_last;
  sums[blockIdx.x * N + threadIdx.x] = blockIdx.x + 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(done, 1) == gridDim.x - 1;
  __syncthreads();
  int sum = 0;
  for (int block = 0; is_last && block < gridDim.x; block++) sum += sums[block * N + N - 1 - threadIdx.x];
  if (is_last) out[threadIdx.x] = sum;
}

__global__ void chain(int* data, int* flags) {
  int block = blockIdx.x;
  while (block && threadIdx.x == 0 && !__hip_atomic_load(flags + block - 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
  __syncthreads();
  data[block * N + threadIdx.x] = block ? data[block * N - 1 - threadIdx.x] + 1 : 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(flags + block, 1);
}

int main(int count, char** words) {
  std::string part = words[1];
  int bug = count > 2, odd_one = bug ? ODD_ONE : -1, *blank;
  int *out = upload(std::vector<int>(BLOCKS * N)), *other = upload(std::vector<int>(BLOCKS * N));
  OK(hipMalloc(&blank, BLOCKS * N * sizeof(int)));
  OK(hipMemset(blank, 0, (BLOCKS * N - bug) * sizeof(int)));
  if (part == "reverse") reverse<<<BLOCKS, N>>>(out, odd_one);
  if (part == "gap") leave_a_gap<<<BLOCKS, N>>>(out, odd_one);
  if (part == "stage") stage<<<BLOCKS, N>>>(blank, out);
  if (part == "global") through_global<<<BLOCKS, N>>>(out, odd_one);
  if (part == "skipped") skip_a_barrier<<<BLOCKS, N>>>(out, odd_one);
  if (part == "pivot") pivot<<<BLOCKS, N>>>(out, !bug);
  if (part == "gather") gather<<<BLOCKS, N>>>(other, out, BLOCKS * N, odd_one);
  if (part == "in-place") shift<<<BLOCKS, N>>>(bug ? out : other, out);
  if (part == "same") same_values<<<bug ? BLOCKS : 40, N>>>(out, odd_one);
  if (part == "late-write") {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    shift<<<BLOCKS, N>>>(other, out);
    // The kernel is done, and nothing that HIP knows of says so.
    usleep(300000);
    if (!bug) OK(hipStreamSynchronize(0));
    OK(hipMemsetAsync(other + 77, 1, 4, stream));  // late-write
  }
  for (int round = 0; part == "flags" && round < 10; round++) {
    OK(hipMemset(other, 0, BLOCKS * sizeof(int)));
    if (round % 2) chain<<<BLOCKS, N>>>(blank, other);
    else last_block_sums<<<BLOCKS, N>>>(blank, other, out);
  }
  for (int round = 0; part == "scatter" && round < 20; round++) {
    OK(hipMemset(out, 0, BLOCKS * N * sizeof(int)));
    scatter_ones<<<BLOCKS, N>>>(out);
  }
  for (int* memory : {out, other, blank}) OK(hipFree(memory));
  return pass("%s", words[1]);
}
