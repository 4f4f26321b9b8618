#include <hip/hip_runtime.h>

__global__ void fill(int* cells) { cells[threadIdx.x] = threadIdx.x; }

struct Cells {
  int* at;
  Cells() { (void)hipMalloc(&at, 32 * sizeof(int)); }
  ~Cells() { (void)hipFree(at); }
};

// Over 32 threads overrun the cells. It does not wait for the kernel.
extern "C" int launch(int threads) {
  static Cells cells;
  fill<<<1, threads>>>(cells.at);
  return hipGetLastError();
}

extern "C" int query_a_destroyed_stream() {
  hipStream_t stream;
  (void)hipStreamCreate(&stream), (void)hipStreamDestroy(stream);
  return hipStreamQuery(stream);
}
