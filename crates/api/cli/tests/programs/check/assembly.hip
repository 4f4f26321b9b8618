// usage: assembly PART [bug]. As `planted`, for what assembly does on purpose and compiled code only by mistake.
#include "check.h"

const int N = 128, FAR = 0xf00000;

__global__ void parked(int* out, int bug) {
  __shared__ int cells[N];
  int t = threadIdx.x, zero, at = 4 * t + (unsigned)(size_t)cells;
  cells[t] = t;
  __syncthreads();
  asm volatile("ds_read_b32 %0, %1\n s_waitcnt lgkmcnt(0)" : "=v"(zero) : "v"(FAR) : "memory");
  asm volatile("ds_write_b32 %0, %1 offset:4" ::"v"(t < N - 1 + bug ? at : FAR), "v"(zero) : "memory");  // parked
  asm volatile("s_waitcnt lgkmcnt(0)");
  __syncthreads();
  out[t] = cells[t];
}

__global__ void far_index(int* out, int bug) {
  __shared__ int cells[N];
  cells[threadIdx.x + bug * (FAR / 4)] = 1;  // far
  __syncthreads();
  out[threadIdx.x] = cells[N - 1 - threadIdx.x];
}

__global__ void masked_barrier(int* out) {
  __shared__ int cells[N];
  cells[threadIdx.x] = 1;
  asm volatile("s_waitcnt lgkmcnt(0)\n v_cmpx_gt_u32 vcc, 16, %0\n s_barrier\n s_mov_b64 exec, -1" ::"v"(threadIdx.x)
               : "vcc", "memory");
  out[threadIdx.x] = cells[N - 1 - threadIdx.x];
}

int main(int count, char** words) {
  std::string part = words[1];
  int bug = count > 2, *out = upload(std::vector<int>(N));
  if (part == "parked") parked<<<1, N>>>(out, bug);
  if (part == "far-index") far_index<<<1, N>>>(out, bug);
  if (part == "masked-barrier") masked_barrier<<<1, N>>>(out);
  OK(hipFree(out));
  return pass("%s", words[1]);
}
