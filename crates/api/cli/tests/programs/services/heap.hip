// Every thread allocates small and large blocks, which stay its own across kernels until another frees them.
// A request that cannot be met gives null.
#include "check.h"

const int threads = 96;

__host__ __device__ unsigned words_of(unsigned thread) { return thread % 32 == 5 ? 3000 + thread : 1 + thread * 3; }

__global__ void fill(unsigned** blocks) {
  const unsigned thread = threadIdx.x + blockIdx.x * blockDim.x;
  unsigned* block = blocks[thread] = (unsigned*)malloc(words_of(thread) * sizeof(unsigned));
  for (unsigned i = 0; block && i < words_of(thread); i++) block[i] = thread + i;
}

__global__ void sum_and_free(unsigned** blocks, unsigned* sums) {
  const unsigned thread = threads - 1 - threadIdx.x;
  for (unsigned i = 0; blocks[thread] && i < words_of(thread); i++) sums[thread] += blocks[thread][i];
  free(blocks[thread]);
  if (thread == 0 && malloc(size_t(1) << 50)) sums[0] = ~0u;
}

int main() {
  std::vector<unsigned> wanted(threads);
  for (unsigned thread = 0; thread < threads; thread++)
    for (unsigned i = 0; i < words_of(thread); i++) wanted[thread] += thread + i;

  for (int round = 0; round < 3; round++) {
    unsigned** blocks = upload(std::vector<unsigned*>(threads));
    unsigned* sums = upload(std::vector<unsigned>(threads));
    fill<<<2, threads / 2>>>(blocks);
    sum_and_free<<<1, threads>>>(blocks, sums);
    device_holds("sums of the blocks", sums, wanted);
    if (round == 1) OK(hipDeviceReset());
  }
  return pass("%d blocks were right in each of 3 rounds, one after a reset", threads);
}
