// Prints what native code gets from this machine's cores: bytes a second to and from memory, then
// single-precision operations a second. Build it with -O3 -march=native -ffp-contract=fast.
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#ifdef __AVX512F__
using Lanes = float __attribute__((vector_size(64)));
#else
using Lanes = float __attribute__((vector_size(32)));
#endif

static int cores() {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

template <class Work> static double best_seconds(Work work) {
    double best = 1e9;
    for (int run = 0; run < 15; run++) {
        auto start = std::chrono::steady_clock::now();
        std::vector<std::thread> threads;
        for (int core = 0; core < cores(); core++) threads.emplace_back(work, core);
        for (std::thread &thread : threads) thread.join();
        best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return best;
}

// In huge pages, as Coxa's device memory is.
static float *ones(size_t count) {
    constexpr size_t HUGE_PAGE = 2 << 20;
    size_t bytes = (4 * count + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    auto *floats = static_cast<float *>(aligned_alloc(HUGE_PAGE, bytes));
    if (!floats) exit(1);
    madvise(floats, bytes, MADV_HUGEPAGE);
    std::fill_n(floats, count, 1);
    return floats;
}

// The better of a triad and of reading alone.
static double bandwidth() {
    size_t each = (3 << 23) / cores(), count = each * cores();
    float *x = ones(count), *y = ones(count), *out = ones(count);
    double triad = best_seconds([&](int core) {
        for (size_t i = core * each; i < (core + 1) * each; i++) out[i] = 1.7f * x[i] + y[i];
    });
    double reading = best_seconds([&](int core) {
        int any = 0;
        for (size_t i = core * each; i < (core + 1) * each; i++) any |= (x[i] < 0) | (y[i] < 0) | (out[i] < 0);
        out[core * each] = any;
    });
    return 12.0 * count / std::min(triad, reading);
}

static double arithmetic() {
    constexpr int CHAINS = 12, ROUNDS = 4'000'000;
    static volatile float opaque = 0.5f;
    double seconds = best_seconds([](int) {
        Lanes factor = Lanes{} + opaque, sums[CHAINS];
        for (Lanes &sum : sums) sum = Lanes{} + opaque;
        for (int round = 0; round < ROUNDS; round++)
#pragma GCC unroll 12
            for (Lanes &sum : sums) sum = sum * factor + factor;
        for (Lanes &sum : sums) opaque = sum[0] / 2;
    });
    return 2.0 * sizeof(Lanes) / sizeof(float) * CHAINS * ROUNDS * cores() / seconds;
}

int main() { printf("%.0f %.0f\n", bandwidth(), arithmetic()); }
