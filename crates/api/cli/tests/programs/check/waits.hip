// usage: waits CODE_OBJECT KERNEL. Runs one of these kernels from a file, which a test may have changed.
#include "check.h"

const int N = 128;

extern "C" __global__ void blend(const int* in, int* out) {
  __shared__ int cells[N];
  int sum = 0;
  cells[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  for (int i = 0; i < in[0]; i++) sum += cells[(threadIdx.x + i) % N] * in[threadIdx.x ^ i];
  out[threadIdx.x] = sum;
}

// With `in[1]`, it leaves out a wait: its own, or the one before the barrier.
extern "C" __global__ void into_lds(const int* in, int* out) {
#if defined(__gfx942__)
  __shared__ int cells[N];
  int t = threadIdx.x, skips = in[1], own, other;
  unsigned first = __builtin_amdgcn_readfirstlane(t / 64 * 256 + (unsigned)(size_t)cells);
  asm volatile("s_mov_b32 m0, %0\n s_nop 0\n global_load_lds_dword %1, off" ::"s"(first), "v"(in + t) : "memory");
  if (!skips) asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
  if (skips != 2) asm volatile("ds_read_b32 %0, %1\n s_waitcnt lgkmcnt(0)" : "=v"(own) : "v"(4 * t) : "memory");
  asm volatile("s_barrier\n s_waitcnt vmcnt(0)" ::: "memory");
  asm volatile("ds_read_b32 %0, %1\n s_waitcnt lgkmcnt(0)" : "=v"(other) : "v"(4 * (N - 1 - t)) : "memory");
  out[t] = other + (skips != 2 ? own : 0);
#endif
}

int main(int count, char** words) {
  std::vector<int> host(N, 3);
  host[1] = count > 3 ? atoi(words[3]) : 0;
  int *in = upload(host), *out = upload(host);
  void* arguments[] = {&in, &out};
  hipModule_t module;
  hipFunction_t kernel;
  OK(hipModuleLoad(&module, words[1]));
  OK(hipModuleGetFunction(&kernel, module, words[2]));
  OK(hipModuleLaunchKernel(kernel, 1, 1, 1, N, 1, 1, 0, 0, arguments, nullptr));
  OK(hipFree(in));
  OK(hipFree(out));
  return pass("waits");
}
