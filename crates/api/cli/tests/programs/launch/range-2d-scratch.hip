// A kernel over a 2-D range that is smaller than its grid gives every thread a private array of its
// own in scratch memory, also when the array is reached through a pointer in a called function.
#include "check.h"

// Too large, and indexed too irregularly, for the compiler to keep in registers or shared memory.
const unsigned slots = 331;

__host__ __device__ __attribute__((noinline)) void stir(unsigned* table, unsigned state) {
  for (int i = 0; i < 100; i++) {
    state = state * 22695477u + 1;
    table[(state >> 9) % slots] += table[(state >> 19) % slots] ^ state;
  }
}

__host__ __device__ unsigned cell_value(unsigned x, unsigned y) {
  unsigned table[slots], digest = 0;
  for (unsigned i = 0; i < slots; i++) table[i] = i * (x + 1) + y;
  stir(table, x * 977 + y);
  for (unsigned i = 0; i < slots; i++) digest = digest * 31 + table[i];
  return digest;
}

// One form splits a flat index into two, the other has a 2-D grid.
__global__ void flat_range(unsigned* out, unsigned width, unsigned height) {
  unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at / width < height) out[at] += cell_value(at % width, at / width);
}

__global__ void tiled_range(unsigned* out, unsigned width, unsigned height) {
  unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) out[y * width + x] += cell_value(x, y);
}

int main() {
  const unsigned shapes[][2] = {{16, 4}, {1, 1}, {75, 41}};
  for (const unsigned* shape : shapes) {
    const unsigned width = shape[0], height = shape[1];
    std::vector<unsigned> wanted(width * height + 512, 7);
    unsigned *flat = upload(wanted), *tiled = upload(wanted);
    flat_range<<<(width * height + 511) / 512, 512>>>(flat, width, height);
    OK(hipGetLastError());
    tiled_range<<<dim3((width + 31) / 32, (height + 15) / 16), dim3(32, 16)>>>(tiled, width, height);
    OK(hipGetLastError());
    for (unsigned y = 0; y < height; y++)
      for (unsigned x = 0; x < width; x++) wanted[y * width + x] += cell_value(x, y);
    device_holds("flat range", flat, wanted);
    device_holds("tiled range", tiled, wanted);
    OK(hipFree(flat));
    OK(hipFree(tiled));
  }
  return pass("3 ranges right in both forms, with %zu private bytes a thread", slots * sizeof(unsigned));
}
