// usage: pools PART [bug]. As `planted`, for the blocks of a pool that the program marks.
#include "check.h"
#include "coxa_pool.h"

const int N = 64, BYTES = N * sizeof(int);

__global__ void fill(int* cells, int shift) {
  cells[(int)threadIdx.x + shift] = 1;  // fill
}

__global__ void add_one(int* cells) {
  cells[threadIdx.x] += 1;  // add
}

int main(int count, char** words) {
  std::string part = words[1];
  int bug = count > 2, *pool = upload(std::vector<int>(4 * N));
  int *first = pool, *second = pool + N;
  coxa_mark_pool(pool, 4 * BYTES);
  coxa_mark_allocated(first, BYTES);  // first
  coxa_mark_allocated(second, BYTES);  // second
  if (part == "next") fill<<<1, N>>>(first, bug);
  if (part == "gap") fill<<<1, N>>>(second, bug);
  if (part == "from-the-end") fill<<<1, N>>>(first + N, -N - bug);
  if (part == "from-the-base") fill<<<1, N / 2>>>(pool, N + N / 2 + bug);
  if (part == "freed") {
    if (bug) coxa_mark_freed(second);  // free
    fill<<<1, N>>>(second, 0);
    // The kernel may not have run yet.
    if (!bug) coxa_mark_freed(second), coxa_mark_allocated(second, 4);
  }
  if (part == "reused") {
    fill<<<1, N>>>(first, 0);
    coxa_mark_freed(first);
    coxa_mark_allocated(first, BYTES);
    if (!bug) OK(hipMemsetAsync(first, 0, BYTES));
    add_one<<<1, N>>>(first);
  }
  if (part == "mistake") {
    coxa_mark_freed(first + bug);  // mistake
    fill<<<1, N>>>(second, 0);
  }
  OK(hipFree(pool));
  return pass("%s", words[1]);
}
