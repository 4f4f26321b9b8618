// Kernels whose lanes see each other. They build as HIP and as CUDA.
#ifdef __NVCC__
#include <mma.h>
using Half = __half;
#define __shfl_down(value, distance) __shfl_down_sync(~0u, value, distance)
#else
#include <rocprim/device/device_radix_sort.hpp>
using Half = _Float16;
#endif

DEVICE float wave_sum(float value) {
    for (int distance = warpSize / 2; distance > 0; distance /= 2) value += __shfl_down(value, distance);
    return value;
}

// What `reduce` computes, with shuffles in place of all but one of its barriers.
KERNEL reduce_shuffle(int n, IN(float) in, OUT(float) sums) {
    SHARED float partial[8];
    int t = THREAD_ID(x), i = GLOBAL_ID(x);
    float sum = wave_sum(i < n ? in[i] : 0.0f);
    if (t % warpSize == 0) partial[t / warpSize] = sum;
    BARRIER();
    if (t >= warpSize) return;
    sum = wave_sum(t < 256 / warpSize ? partial[t] : 0.0f);
    if (t == 0) sums[BLOCK_ID(x)] = sum;
}

#ifndef __NVCC__
template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
#endif

// Each wave makes one 16x16 tile; n is a multiple of 16.
KERNEL gemm_matrix(int n, IN(Half) a, IN(Half) b, OUT(float) c) {
    int tile = GLOBAL_ID(x) / warpSize, line = THREAD_ID(x) % 16, part = THREAD_ID(x) % warpSize / 16;
    int row = tile / (n / 16) * 16, col = tile % (n / 16) * 16;
    if (row >= n) return;
#if defined(__NVCC__)
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, Half, row_major> left;
    fragment<matrix_b, 16, 16, 16, Half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sums;
    fill_fragment(sums, 0.0f);
    for (int base = 0; base < n; base += 16) {
        load_matrix_sync(left, a + row * n + base, n);
        load_matrix_sync(right, b + base * n + col, n);
        mma_sync(sums, left, right, sums);
    }
    store_matrix_sync(c + row * n + col, sums, n, mem_row_major);
#elif defined(__GFX11__)
    Vector<float, 8> sums = {};
    for (int base = 0; base < n; base += 16) {
        Vector<_Float16, 16> left, right;
        for (int k = 0; k < 16; k++) left[k] = a[(row + line) * n + base + k], right[k] = b[(base + k) * n + col + line];
        sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(left, right, sums);
    }
    for (int i = 0; i < 8; i++) c[(row + 2 * i + part) * n + col + line] = sums[i];
#elif defined(__HIP_DEVICE_COMPILE__)
    Vector<float, 4> sums = {};
    for (int step = 0; step < n; step += 16) {
        int base = step + 4 * part;
        Vector<_Float16, 4> left, right;
        for (int k = 0; k < 4; k++) left[k] = a[(row + line) * n + base + k], right[k] = b[(base + k) * n + col + line];
        sums = __builtin_amdgcn_mfma_f32_16x16x16f16(left, right, sums, 0, 0, 0);
    }
    for (int i = 0; i < 4; i++) c[(row + 4 * part + i) * n + col + line] = sums[i];
#endif
}
