// More than 256 vector registers across branches and calls, flat pointers into scratch, and 320 KiB of LDS.
#include "check.h"

const unsigned COUNT = 600, LDS_WORDS = 80 << 10;

__host__ __device__ __attribute__((noinline)) unsigned mix(unsigned* pointer, unsigned value) {
  return *pointer = *pointer * 33 + value;
}

__host__ __device__ unsigned churn(const unsigned* input, unsigned seed, unsigned rounds) {
  unsigned values[COUNT], on_stack = seed;
#pragma unroll
  for (unsigned at = 0; at < COUNT; at++) values[at] = input[at] ^ seed;
#pragma nounroll
  for (unsigned round = 0; round < rounds + seed % 3; round++) {
#pragma unroll
    for (unsigned at = 0; at < COUNT; at++) values[at] = values[at] * values[(at * 7 + 301) % COUNT] + round + 1;
    if (values[599] % 2) values[300] += mix(&on_stack, values[555]);
  }
#pragma unroll
  for (unsigned at = 0; at < COUNT; at++) on_stack = on_stack * 31 + values[at];
  return on_stack;
}

__global__ __launch_bounds__(32) void many_registers(const unsigned* input, unsigned* results, unsigned rounds) {
  results[threadIdx.x] = churn(input, threadIdx.x, rounds);
}

__global__ void much_lds(unsigned* results) {
  __shared__ unsigned words[LDS_WORDS];
  for (unsigned at = threadIdx.x; at < LDS_WORDS; at += 32) words[at] = at;
  __syncthreads();
  results[threadIdx.x] = mix(&words[LDS_WORDS - 1 - 2500 * threadIdx.x], 1);
}

int main(int count, char**) {
  std::vector<unsigned> input(COUNT), wanted(32);
  for (unsigned at = 0; at < COUNT; at++) input[at] = at * 2654435761u;
  for (unsigned lane = 0; lane < 32; lane++) wanted[lane] = churn(input.data(), lane, 2);
  unsigned *device = upload(input), *results = upload(std::vector<unsigned>(32));
  hipFuncAttributes attributes;
  OK(hipFuncGetAttributes(&attributes, (const void*)many_registers));
  REQUIRE(attributes.numRegs > 512, "the kernel has only %d registers", attributes.numRegs);
  many_registers<<<1, 32>>>(device, results, 2);
  device_holds("the hashes", results, wanted);

  // NVIDIA's GPUs have less.
  if (count == 1) {
    for (unsigned lane = 0; lane < 32; lane++) wanted[lane] = (LDS_WORDS - 1 - 2500 * lane) * 33 + 1;
    much_lds<<<1, 32>>>(results);
    device_holds("from LDS", results, wanted);
  }
  OK(hipFree(device));
  OK(hipFree(results));
  return pass("registers");
}
