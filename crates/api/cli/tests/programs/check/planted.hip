// usage: planted PART [bug]. Each part is right unless `bug` is given. A comment marks the line that is then reported.
#include "check.h"

const int N = 128;
static int bug;

template <class T> T* zeros(size_t count) { return upload(std::vector<T>(count)); }

template <class T> T* blank(size_t count) {
  T* memory;
  OK(hipMalloc(&memory, count * sizeof(T)));  // blank
  return memory;
}

template <class... T> void finish(T*... memory) {
  OK(hipDeviceSynchronize());
  for (void* each : {(void*)memory...}) OK(hipFree(each));  // free
}

static hipStream_t new_stream() {
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

static void order(hipStream_t earlier, hipStream_t later) {
  hipEvent_t event;
  OK(hipEventCreate(&event));
  OK(hipEventRecord(event, earlier));
  OK(hipStreamWaitEvent(later, event, 0));
}

__device__ inline void put(char* bytes, long index) {
  bytes[index] = 1;  // put
}

__global__ void fill(char* bytes, long shift) {
  put(bytes, threadIdx.x + shift);  // fill
}

__global__ void sum(const char* bytes, int* total) {
  atomicAdd(total, bytes[threadIdx.x]);  // sum
}

__device__ int neighbours[16], counts[16], others[16];
static __device__ char letters[37];

__global__ void variable_overrun(int shift) {
  counts[threadIdx.x + shift] = neighbours[0] + others[0];  // variable-overrun
}

__global__ void variable_padding(char* out, int index) {
  *out = letters[index]++;  // variable-padding
}

__global__ void shared_overrun(int* out, int shift) {
  __shared__ char cells[101];
  cells[threadIdx.x + shift] = 1;  // shared-overrun
  __syncthreads();
  out[threadIdx.x] = cells[threadIdx.x + shift];
}

__global__ void private_overrun(int* out, int index) {
  volatile int cells[40];
  cells[index] = 1;  // private-overrun
  out[threadIdx.x] = cells[index % 400];
}

__global__ void count_at(char* bytes, int offset) {
  atomicAdd((int*)(bytes + offset), 1);  // count-at
}

__global__ void count_in_shared(int* out, int skips) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;  // counter-reset
  if (!skips) __syncthreads();
  atomicAdd(&count, 1);  // counter-update
  __syncthreads();
  out[threadIdx.x] = count;
}

__global__ void count_in_global(int* count) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *count = 0;  // total-reset
  __syncthreads();
  atomicAdd(count, 1);  // total-update
}

__global__ void branch_on(const int* in, int* out) {
  int value = in[threadIdx.x];  // branch-origin
  if (value > 5) atomicAdd(out, 1);  // branch
}

__global__ void index_by_shared(int* out, int count) {
  __shared__ int places[N];
  if (threadIdx.x < count) places[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[places[threadIdx.x] & (N - 1)] = 1;  // address
}

__global__ void sum_private(float* out, int count, int index) {
  volatile float cells[40];
  for (int cell = 0; cell < count; cell++) cells[cell] = cell;
  out[threadIdx.x] = cells[index] + 1;  // output
}

__global__ void copy(const int* in, int* out) {
  out[threadIdx.x] = in[threadIdx.x];  // copy
}

__global__ void reverse(int* out, int skips) {
  __shared__ int cells[N];
  cells[threadIdx.x] = threadIdx.x;  // shared-write
  if (!skips) __syncthreads();
  out[threadIdx.x] = cells[N - 1 - threadIdx.x];  // shared-read
}

__global__ void scatter(int* out, int divisor, int modulus) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  out[index / divisor % modulus] = index + 1;  // scatter
}

__global__ void meet(int* out, int count) {
  if (threadIdx.x < count) __syncthreads();  // meet
  out[threadIdx.x] = 1;
}

__global__ void wait_for(int* flag, int wanted) {
  if (blockIdx.x == 1) atomicExch(flag, 1);
  while (atomicAdd(flag, 0) != wanted) {}  // wait
}

static void run(const std::string& part) {
  char *bytes = zeros<char>(N - 3), *other = zeros<char>(N);
  int* out = zeros<int>(2 * N);
  hipStream_t first = new_stream(), second = new_stream();
  if (part == "global-overrun") fill<<<1, N - 3>>>(bytes, bug);  // launch
  if (part == "global-underrun") fill<<<1, 1>>>(bytes, -bug);
  if (part == "other-allocation") fill<<<1, 1>>>(bytes, bug ? other - bytes : 0);
  if (part == "variable-overrun") variable_overrun<<<1, 16>>>(bug);
  if (part == "variable-padding") variable_padding<<<1, 1>>>(bytes, 36 + bug);
  if (part == "shared-overrun") shared_overrun<<<1, 101>>>(out, bug);
  if (part == "private-overrun") private_overrun<<<1, 1>>>(out, bug ? 400 : 39);
  if (part == "counter-race") count_in_shared<<<1, N>>>(out, bug);
  if (part == "total-race") count_in_global<<<1 + bug, N>>>(out);
  if (part == "misaligned") count_at<<<1, 1>>>(bytes, 4 + 2 * bug);
  if (part == "freed") {
    char* gone = zeros<char>(N);
    if (bug) finish(gone);
    fill<<<1, N>>>(gone, 0);
    if (!bug) finish(gone);
  }
  if (part == "freed-in-order") {
    char* gone;
    OK(hipMallocAsync((void**)&gone, N, first));
    order(first, second);
    fill<<<1, N, 0, second>>>(gone, 0);
    if (!bug) order(second, first);
    OK(hipFreeAsync(gone, first));
  }
  if (part == "host-memory") {
    static char own[N];
    if (!bug) OK(hipHostRegister(own, N, 0));
    fill<<<1, N>>>(own, 0);
  }
  if (part == "host-access") {
    volatile int* cells = bug ? out : pinned<int>(1);
    cells[0] = 1;  // host-access
    if (!bug) OK(hipHostFree((int*)cells));
  }
  if (part == "leak") {
    int* kept = blank<int>(7);
    if (!bug) finish(kept);
  }
  if (part == "branch" || part == "copy") {
    int* in = blank<int>(N);
    OK(hipMemset(in, 0, (N - 8 * bug) * sizeof(int)));
    (part == "copy" ? copy : branch_on)<<<1, N>>>(in, out);
    download(out, N);
    finish(in);
  }
  if (part == "address") index_by_shared<<<1, N>>>(out, N - bug);
  if (part == "output") sum_private<<<1, 1>>>((float*)out, 40 - bug, 39);
  if (part == "shared-race") reverse<<<1, N>>>(out, bug);
  if (part == "wave-race") scatter<<<1, 32>>>(out, 1 + bug, N);
  if (part == "block-race") scatter<<<1, N>>>(out, 1, bug ? 64 : N);
  if (part == "grid-race") scatter<<<2, N>>>(out, 1, bug ? N : 2 * N);
  if (part == "stream-race" || part == "copy-race") {
    if (part == "copy-race") OK(hipMemcpyAsync(other, bytes, 8, hipMemcpyDeviceToDevice, first));  // async-copy
    else fill<<<1, N, 0, first>>>(other, 0);
    if (!bug) order(first, second);
    sum<<<1, N, 0, second>>>(other, out);
  }
  if (part == "barrier-waves") meet<<<1, N>>>(out, bug ? 64 : N);
  if (part == "barrier-lanes") meet<<<1, N>>>(out, N - bug);
  if (part == "deadlock") {
    wait_for<<<2, 1>>>(out, 1 + bug);
    (void)hipDeviceSynchronize();
  }
  if (part == "api") (void)hipMemset(out, 0, 2 * N * sizeof(int) + bug);  // api
  finish(bytes, other, out);
}

int main(int count, char** words) {
  bug = count > 2;
  run(words[1]);
  return pass("%s", words[1]);
}
