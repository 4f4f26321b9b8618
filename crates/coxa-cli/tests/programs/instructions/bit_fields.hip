// A field of bits replaced in some lanes only, from values that wait in memory. LLVM 22 gets this wrong on AVX-512.
#include <random>

#include "check.h"

const int N = 256, FORMS = 8;

__host__ __device__ inline unsigned merge(int form, unsigned own, unsigned stored, bool is_chosen) {
  unsigned mask = form & 1 ? 0x7fffffff : 0xff00f0;
  unsigned first = form & 2 ? own : stored, second = form & 2 ? stored : own;
  unsigned merged = (first & mask) | (second & ~mask);
  return is_chosen == bool(form & 4) ? merged : own;
}

__global__ void merge_all(const unsigned* inputs, unsigned* results) {
  __shared__ unsigned stored[FORMS][N];
  for (int form = 0; form < FORMS; form++) stored[form][threadIdx.x] = inputs[form * N + N - 1 - threadIdx.x];
  __syncthreads();
  unsigned own = inputs[threadIdx.x];
#pragma unroll
  for (int form = 0; form < FORMS; form++) {
    unsigned value = stored[form][threadIdx.x];
    asm volatile("" : "+v"(value));
    own = merge(form, own, value, own >> form & 1) * 3;
    results[form * N + threadIdx.x] = own;
  }
}

int main() {
  std::vector<unsigned> inputs(FORMS * N);
  std::mt19937 random(1);
  for (unsigned& input : inputs) input = random();
  unsigned* device = upload(std::vector<unsigned>(FORMS * N));
  merge_all<<<1, N>>>(upload(inputs), device);
  std::vector<unsigned> results = download(device, FORMS * N);
  for (int thread = 0; thread < N; thread++) {
    unsigned own = inputs[thread];
    for (int form = 0; form < FORMS; form++) {
      own = merge(form, own, inputs[form * N + N - 1 - thread], own >> form & 1) * 3;
      REQUIRE(results[form * N + thread] == own, "form %d in thread %d", form, thread);
    }
  }
  return pass("bit fields");
}
