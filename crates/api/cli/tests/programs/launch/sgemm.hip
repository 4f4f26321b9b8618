// 8 MiB copies to, within and from the device arrive whole; a naive SGEMM in 32x32 blocks matches
// the host for sizes up to 250 and writes nothing else; events time it plausibly.
#include "check.h"

#include <chrono>

__global__ void gemm(int size, const float* left, const float* right, float* result, float product_weight,
                     float old_weight) {
  int column = threadIdx.x + 32 * blockIdx.x, row = threadIdx.y + 32 * blockIdx.y;
  if (row >= size || column >= size) return;
  float dot = 0;
  for (int k = 0; k < size; k++) dot += left[row * size + k] * right[k * size + column];
  float& cell = result[row * size + column];
  cell = old_weight * cell + product_weight * dot;
}

// Small whole numbers: every sum is exact in float, with or without fused multiply-add.
static std::vector<float> matrix(size_t count, unsigned state) {
  std::vector<float> values(count);
  for (float& value : values) {
    state = state * 1664525u + 1013904223u;
    value = int(state >> 28) - 8;
  }
  return values;
}

int main() {
  hipEvent_t start, stop;
  OK(hipEventCreate(&start));
  OK(hipEventCreate(&stop));

  const size_t bytes = size_t(8) << 20, count = bytes / sizeof(float);
  const std::vector<float> a = matrix(count, 1), b = matrix(count, 2), c = matrix(count, 3);
  float *left = upload(a), *right = upload(b), *original = upload(c), *result;
  OK(hipMalloc((void**)&result, bytes));

  float ms = 0;
  for (int size : {1, 33, 128, 250}) {
    OK(hipMemcpy(result, original, bytes, hipMemcpyDeviceToDevice));
    auto before = std::chrono::steady_clock::now();
    OK(hipEventRecord(start, nullptr));
    unsigned blocks = (size + 31) / 32;
    gemm<<<dim3(blocks, blocks), dim3(32, 32)>>>(size, left, right, result, 0.25f, -2.0f);
    OK(hipGetLastError());
    OK(hipEventRecord(stop, nullptr));
    OK(hipEventSynchronize(stop));
    double wall = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - before).count();
    ms = -1;
    OK(hipEventElapsedTime(&ms, start, stop));
    REQUIRE(ms >= 0 && ms <= wall * 1.05 + 1, "size %d: events say %g ms, the host clock %g ms", size, ms, wall);

    std::vector<float> wanted = c;
    for (int row = 0; row < size; row++) {
      float* line = &wanted[row * size];
      for (int column = 0; column < size; column++) line[column] *= -2.0f;
      for (int k = 0; k < size; k++)
        for (int column = 0; column < size; column++)
          line[column] += 0.25f * a[row * size + k] * b[k * size + column];
    }
    device_holds(("size " + std::to_string(size)).c_str(), result, wanted);
  }
  REQUIRE(ms > 0, "events say that size 250 took no time");
  device_holds("left operand afterwards", left, a);
  device_holds("right operand afterwards", right, b);
  for (float* buffer : {left, right, original, result}) OK(hipFree(buffer));
  return pass("4 sizes exact, 8 MiB buffers intact, size 250 took %.3f ms", ms);
}
