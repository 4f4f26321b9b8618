// Host side of kernels.h. The first two cases have the sizes of `reduce` and `sgemm_tiled`.
#include "../block_sums.h"

static const char *const CASES_PATH = __FILE__;

CASE(reduce_shuffle) {
    return block_sums([](int grid, int n, auto in, auto sums) { LAUNCH(reduce_shuffle, grid, 256, n, in, sums); });
}

CASE(gemm_matrix) {
    DeviceProperties properties;
    CHECK(API(GetDeviceProperties)(&properties, 0));
    int n = by_size(528, 2048), wave = properties.warpSize;
    Input<Half> a(n * n, uniform(-1, 1)), b(n * n, uniform(-1, 1));
    Output<float> c(n * n);
    std::vector<float> left(a.host.begin(), a.host.end()), right(b.host.begin(), b.host.end());
    auto good = [&](int i) {
        double sum = 0;
        for (int k = 0; k < n; k++) sum += (double)left[i / n * n + k] * right[k * n + i % n];
        return within(c[i], sum, 2e-7 * n);
    };
    work(8.0 * n * n, 2.0 * n * n * n);
    return measure([&] { LAUNCH(gemm_matrix, blocks(n * n / 256 * wave, 256), 256, n, a.dev, b.dev, c.dev); },
                   [&] { return every(n * n, 4096, good); }, c);
}

#ifndef __NVCC__
CASE(radix_sort) {
    int n = by_size(1 << 21, 1 << 26) - 3;
    Input<u32> keys(n, random_u32);
    Output<u32> sorted(n);
    std::vector<u32> want = keys.host;
    std::sort(want.begin(), want.end());
    size_t bytes = 0;
    CHECK(rocprim::radix_sort_keys(nullptr, bytes, keys.dev, sorted.dev, n));
    Buffer<char> storage(bytes);
    work(4 * 8.0 * n, 0); // four passes of eight bits
    return measure([&] { CHECK(rocprim::radix_sort_keys(storage.dev, bytes, keys.dev, sorted.dev, n)); },
                   [&] { return every(n, 1 << 20, [&](int i) { return sorted[i] == want[i]; }); }, sorted);
}

// The same keys on one of the host's cores. Copying them takes under a hundredth of the time.
CASE(std_sort) {
    int n = by_size(1 << 21, 1 << 26) - 3;
    Input<u32> keys(n, random_u32);
    Output<u32> unused(1);
    std::vector<u32> sorted;
    return measure([&] { sorted = keys.host, std::sort(sorted.begin(), sorted.end()); },
                   [&] { return std::is_sorted(sorted.begin(), sorted.end()); }, unused);
}
#endif
