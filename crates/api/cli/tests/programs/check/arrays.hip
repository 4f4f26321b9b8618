// usage: arrays PART [bug]. As `planted`, for overruns that stay within a thread's, a block's or the heap's memory.
#include "check.h"

const int N = 64, MOST = 40;

// The arrays are filled up to a count that the compiler does not know, so that they stay in memory.
#define FILL(array) for (int i = 0; i < count; i++) array[i] = i + threadIdx.x

__global__ void some_lanes(int* out, int count, int shift) {
  int first[MOST], second[MOST], third[MOST];
  FILL(first);
  FILL(second);
  FILL(third);
  int at = threadIdx.x % MOST;
  int found = second[at - shift];  // some-lanes
  out[threadIdx.x] = found + first[at] + third[at];
}

__global__ void one_access(int* out, int count, int index) {
  int first[MOST], second[MOST];
  FILL(first);
  FILL(second);
  int one = first[index];  // one-access
  int other = second[index - count / MOST];
  out[threadIdx.x] = one + other;
}

__device__ __noinline__ int in_a_frame(int count, int last) {
  int first[MOST], second[MOST], third[MOST];
  FILL(first);
  FILL(third);
#pragma clang loop unroll(disable) vectorize(disable)
  for (int i = 0; i <= last; i++) second[i] = i * count;  // callee
  return first[count / 2] + second[count / 3] + third[count / 4];
}

__global__ void callee(int* out, int count, int last) {
  int own[MOST];
  FILL(own);
  out[threadIdx.x] = in_a_frame(count, last) + own[last / 2];
}

__global__ void into_next(int* out, int shift) {
  __shared__ int large[2 * N], small[N];
  int t = threadIdx.x;
  large[t] = small[t] = t;
  __syncthreads();
  large[t + shift] = 1;  // shared
  __syncthreads();
  out[t] = large[N - 1 - t] + small[N - 1 - t];
}

// The compiler makes addresses for these that lie in the neighbouring array.
__global__ void near_misses(int* out, int count, int index) {
  __shared__ int lower[N], upper[N];
  int first[MOST], second[MOST], t = threadIdx.x;
  FILL(first);
  FILL(second);
  lower[t] = upper[t] = t;
  __syncthreads();
  int sum = index < MOST ? first[index] : second[index - MOST];
  sum += first[index - MOST] + second[index - MOST] + upper[t + index + 24 - N] + lower[t + index + 24 - N];
  sum += (t & 1 ? first : second)[t % MOST] + (t & 2 ? lower : upper)[t];
  int *now = lower, *next = upper, *end = first + MOST, *other_end = second + MOST;
  for (int i = 0; i < count; i++) {
    sum += now[t] + end[-1 - i] + other_end[-1 - i];
    int* old = now;
    now = next, next = old;
  }
  out[t] = sum;
}

// In each of these, the sizes and names alone would put an array in the wrong place.
__global__ void aligned(int* out) {
  __shared__ double4 points[8];
  __shared__ int cells[2 * N];
  int t = threadIdx.x;
  if (t < 8) points[t] = make_double4(out[t], 1, 2, 3);
  cells[2 * t] = cells[2 * t + 1] = t;
  __syncthreads();
  out[t] = points[t % 8].x + cells[2 * (t ^ 1)];
}

__device__ __forceinline__ int stage(int value) {
  __shared__ int staged[N];
  staged[threadIdx.x] = value;
  __syncthreads();
  return threadIdx.x >= 8 ? staged[threadIdx.x - 8] : 0;
}

extern "C" __global__ void cname(int* out) {
  __shared__ int own[N];
  own[threadIdx.x] = out[threadIdx.x];
  int found = stage(1);
  if (threadIdx.x >= 8) out[threadIdx.x] = found + own[threadIdx.x - 8];
}

__device__ __noinline__ int swap_pairs(int value) {
  __shared__ int pairs[N];
  pairs[threadIdx.x] = value;
  __syncthreads();
  return pairs[threadIdx.x ^ 1];
}

__global__ void calls_out(int* out) {
  __shared__ int cells[2 * N], unused[N];
  int t = threadIdx.x;
  cells[2 * t] = cells[2 * t + 1] = t;
  out[t] = swap_pairs(t) + cells[2 * t];
}

__device__ __forceinline__ int behind(const int* lower, int index) { return lower[index - 8]; }

__global__ void same_name(int* out) {
  __shared__ int lower[N], upper[N];
  int t = threadIdx.x;
  lower[t] = upper[t] = t;
  __syncthreads();
  if (t >= 8) out[t] = behind(upper, t) + lower[N - 1 - t];
}

struct Node {
  Node* next;
};

__global__ void make_lists(Node** heads) {
  Node* head = nullptr;
  for (int i = 0; i <= threadIdx.x % 3; i++) head = new Node{head};
  heads[threadIdx.x] = head;
}

__global__ void drop_lists(Node** heads) {
  for (Node *node = heads[threadIdx.x], *next; node; node = next)
    [[clang::always_inline]] next = node->next, __ockl_dm_dealloc((size_t)node);
}

__global__ void use_heap(int* out, int index, int frees) {
  int* own = (int*)malloc(5 * sizeof(int));  // malloc
  for (int i = 0; i < 5; i++) own[i] = i;
  if (frees == 2) free(own);  // early-free
  out[threadIdx.x] = *(volatile int*)(own + index);  // heap
  if (frees == 3) free(own);
  if (frees != 2) free(own);  // last-free
}

int main(int count, char** words) {
  std::string part = words[1];
  int bug = count > 2, *out = upload(std::vector<int>(N));
  if (part == "some-lanes") some_lanes<<<1, N>>>(out, MOST, bug);
  if (part == "one-access") one_access<<<1, 1>>>(out, MOST, MOST - 1 + bug);
  if (part == "callee") callee<<<1, N>>>(out, MOST, MOST - 1 + bug);
  if (part == "shared") into_next<<<1, N>>>(out, N + bug);
  if (part == "near-misses") near_misses<<<3, N>>>(out, MOST, MOST);
  if (part == "layouts")
    for (auto kernel : {aligned, cname, calls_out, same_name}) hipLaunchKernelGGL(kernel, 1, N, 0, 0, out);
  if (part == "lists") make_lists<<<1, N / 2>>>((Node**)out), drop_lists<<<1, N / 2>>>((Node**)out);
  if (part == "heap") use_heap<<<1, 3>>>(out, 4 + bug, 1);
  if (part == "heap-freed") use_heap<<<1, 3>>>(out, 4, 1 + bug);
  if (part == "heap-twice") use_heap<<<1, 3>>>(out, 4, 1 + 2 * bug);
  OK(hipFree(out));
  return pass("%s", words[1]);
}
