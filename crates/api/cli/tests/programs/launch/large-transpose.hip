// A launch so large that its code prefetches, with values that live across a barrier.
#include <numeric>

#include "check.h"

const int SIDE = 1024, TILE = 16;

__global__ void add_transpose(const int* in, int* out) {
  __shared__ int tile[TILE][TILE];
  int place = (blockIdx.y * TILE + threadIdx.y) * SIDE + blockIdx.x * TILE + threadIdx.x, own = in[place];
  tile[threadIdx.x][threadIdx.y] = in[(blockIdx.x * TILE + threadIdx.y) * SIDE + blockIdx.y * TILE + threadIdx.x];
  __syncthreads();
  out[place] = 3 * own + tile[threadIdx.y][threadIdx.x];
}

int main() {
  std::vector<int> in(SIDE * SIDE);
  std::iota(in.begin(), in.end(), 0);
  int* device = upload(in);
  add_transpose<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE)>>>(upload(in), device);
  std::vector<int> out = download(device, in.size());
  for (int place = 0; place < SIDE * SIDE; place++)
    REQUIRE(out[place] == 3 * place + place % SIDE * SIDE + place / SIDE, "element %d is %d", place, out[place]);
  return pass("large transpose");
}
