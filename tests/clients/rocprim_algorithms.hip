// rocPRIM's device-wide sort, scan and reduce, against the standard library's.
#include <algorithm>
#include <numeric>
#include <random>
#include <rocprim/rocprim.hpp>

#include "check.h"

// rocPRIM's calls come twice: to ask for storage, and to run.
template <class Call> void with_storage(Call call) {
  size_t bytes = 0;
  OK(call(nullptr, bytes));
  char* storage = upload(std::vector<char>(bytes + 1));
  OK(call(storage, bytes));
  OK(hipFree(storage));
}
#define RUN(function, ...) with_storage([&](void* storage, size_t& bytes) { return rocprim::function(storage, bytes, __VA_ARGS__); })

static void check(size_t count) {
  std::mt19937 random(count);
  std::vector<unsigned> keys(count), order(count), wanted(count);
  std::generate(keys.begin(), keys.end(), [&] { return random() >> random() % 24; });
  std::iota(order.begin(), order.end(), 0);
  unsigned *in = upload(keys), *places = upload(order), *out = upload(wanted), *moved = upload(wanted);

  RUN(inclusive_scan, in, out, count, rocprim::plus<unsigned>());
  std::partial_sum(keys.begin(), keys.end(), wanted.begin());
  device_holds("scan", out, wanted);

  RUN(reduce, in, out, 0u, count, rocprim::plus<unsigned>());
  device_holds("reduce", out, std::vector<unsigned>{wanted.back()});

  RUN(radix_sort_pairs, in, out, places, moved, count);
  std::stable_sort(order.begin(), order.end(), [&](unsigned a, unsigned b) { return keys[a] < keys[b]; });
  std::sort(keys.begin(), keys.end());
  device_holds("sorted keys", out, keys);
  device_holds("sorted values", moved, order);
  for (unsigned* memory : {in, places, out, moved}) OK(hipFree(memory));
}

int main() {
  // It takes another way for one block, for a few, and for many.
  for (size_t count : {1, 777, 50001, 1300007}) check(count);
  return pass("rocPRIM's sort, scan and reduce");
}
