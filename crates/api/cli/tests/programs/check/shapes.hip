// Two blocks touch evenly spaced items, which the checker takes in runs.
//   usage: shapes BYTES FIRST STRIDE WRITERS FAULT
// WRITERS has a bit for each block that writes, and the others read.
#include "check.h"

constexpr int THREADS = 128, OVERLAP = 27, BLANK_THREAD = 77;

template <class T, int N> struct Item {
  T parts[N];
};

template <class T, int N> __global__ void touch(Item<T, N>* items, int stride, int second, int writers, int* sums) {
  Item<T, N>&item = items[(threadIdx.x + blockIdx.x * second) * stride], own;
  if (writers >> blockIdx.x & 1) {
    for (T& part : own.parts) part = blockIdx.x + 1;
    item = own;
  } else {
    int sum = 1;
    own = item;
    for (T part : own.parts) sum += part;
    sums[blockIdx.x * THREADS + threadIdx.x] = sum;
  }
}

template <class T, int N> static void run(int first, int stride, int writers, std::string fault) {
  using One = Item<T, N>;
  int count = first + (2 * THREADS - 1) * stride + (fault != "short"), blank = first + BLANK_THREAD * stride;
  One* items;
  int* sums = upload(std::vector<int>(2 * THREADS));
  OK(hipMalloc(&items, count * sizeof(One)));
  OK(hipMemset(items, 0, (blank + (fault != "blank")) * sizeof(One)));
  OK(hipMemset(items + blank + 1, 0, (count - blank - 1) * sizeof(One)));
  touch<<<2, THREADS>>>(items + first, stride, THREADS - (fault == "overlap") * OVERLAP, writers, sums);
  OK(hipFree(items));
  OK(hipFree(sums));
}

int main(int, char** argv) {
  int bytes = atoi(argv[1]);
  auto sized = bytes == 1 ? run<char, 1> : bytes == 4 ? run<int, 1> : bytes == 12 ? run<int, 3> : run<int, 4>;
  sized(atoi(argv[2]), atoi(argv[3]), atoi(argv[4]), argv[5]);
  pass("shapes");
}
