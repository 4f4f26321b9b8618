// Uses of part of a value that the compilers below Coxa get wrong, if they are given the chance.
#include <random>

#include "check.h"

const int N = 256, FORMS = 8;

__host__ __device__ inline unsigned merge(int form, unsigned own, unsigned stored, bool is_chosen) {
  unsigned mask = form & 1 ? 0x7fffffff : 0xff00f0;
  unsigned first = form & 2 ? own : stored, second = form & 2 ? stored : own;
  unsigned merged = (first & mask) | (second & ~mask);
  return is_chosen == bool(form & 4) ? merged : own;
}

// LLVM 22 for AVX-512: a field replaced in some lanes only, from values that wait in memory.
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

// NVIDIA's assembler: a store of the low bits of a float result.
__global__ void store_low_bits(double wide, float narrow, unsigned* dwords, unsigned short* halves, unsigned char* bytes) {
  dwords[threadIdx.x] = __builtin_bit_cast(unsigned long long, wide * threadIdx.x);
  halves[threadIdx.x] = __builtin_bit_cast(unsigned, narrow * threadIdx.x);
  bytes[threadIdx.x] = __builtin_bit_cast(unsigned, narrow + threadIdx.x);
}

static void check_low_bits() {
  auto* dwords = upload(std::vector<unsigned>(N));
  auto* halves = upload(std::vector<unsigned short>(N));
  auto* bytes = upload(std::vector<unsigned char>(N));
  store_low_bits<<<1, N>>>(0.1, 0.1f, dwords, halves, bytes);
  REQUIRE(download(dwords, N)[7] == 0x66666667, "the low dword of 0.1 * 7");
  REQUIRE(download(halves, N)[7] == 0x3333, "the low half of 0.1f * 7");
  REQUIRE(download(bytes, N)[7] == 0x33, "the low byte of 0.1f + 7");
}

int main() {
  check_low_bits();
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
