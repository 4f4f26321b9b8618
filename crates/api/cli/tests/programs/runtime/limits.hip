// What a program sets reads back, and a limit applies.
#include "parts.h"

__global__ void uses_shared(int* out) {
  extern __shared__ int shared[];
  shared[threadIdx.x] = 1;
  *out = shared[0];
}

void function() {
  int* out = device_array<int>(1);
  OK(hipFuncSetAttribute((void*)uses_shared, hipFuncAttributeMaxDynamicSharedMemorySize, 1024));
  OK(hipFuncSetAttribute((void*)uses_shared, hipFuncAttributePreferredSharedMemoryCarveout, 40));
  hipFuncAttributes got;
  OK(hipFuncGetAttributes(&got, (void*)uses_shared));
  REQUIRE(got.maxDynamicSharedSizeBytes == 1024 && got.preferredShmemCarveout == 40, "the attributes were lost");
  uses_shared<<<1, 1, 1024>>>(out);
  OK(hipGetLastError());
  uses_shared<<<1, 1, 1025>>>(out);
  WANT(hipGetLastError(), hipErrorInvalidValue);
  OK(hipFuncSetAttribute((void*)uses_shared, hipFuncAttributeMaxDynamicSharedMemorySize, 4096));
  uses_shared<<<1, 1, 4096>>>(out);
  device_holds<int>("the result", out, {1});
}

__global__ void count_blocks(size_t bytes, int most, int* count) {
  for (*count = 0; *count < most && malloc(bytes); ++*count) {}
}

void heap() {
  int* count = device_array<int>(1);
  size_t limit;
  OK(hipDeviceSetLimit(hipLimitMallocHeapSize, 10 << 20));
  OK(hipDeviceGetLimit(&limit, hipLimitMallocHeapSize));
  REQUIRE(limit == 10 << 20, "the limit reads %zu", limit);
  count_blocks<<<1, 1>>>(1 << 20, 100, count);
  device_holds<int>("large blocks", count, {10});
  OK(hipDeviceSetLimit(hipLimitMallocHeapSize, 12 << 20));
  count_blocks<<<1, 1>>>(3000, 100000, count);
  int small = download(count, 1)[0];
  REQUIRE(small * 3000 >= 2 << 20 && small * 3000 <= 34 << 20, "%d small blocks", small);
  WANT(hipDeviceSetLimit(hipLimit_t(0xffff), 1), hipErrorInvalidValue);
}

__global__ void print_lines(int* printed) {
  for (int line = 0; line < 1000; line++) *printed += printf("%d\n", line) == 0;
}

// For -mprintf-kind=buffered.
void printing() {
  for (int limit : {1024, 1 << 20}) {
    int* printed = device_array<int>(1);
    OK(hipDeviceSetLimit(hipLimitPrintfFifoSize, limit));
    print_lines<<<1, 1>>>(printed);
    int lines = download(printed, 1)[0];
    REQUIRE(limit == 1024 ? lines > 10 && lines < 100 : lines == 1000, "%d lines fit %d bytes", lines, limit);
  }
}

void* take(hipMemPool_t pool, hipStream_t stream) {
  void* block;
  OK(hipMallocFromPoolAsync(&block, 1 << 20, pool, stream));
  return block;
}

void reuse() {
  hipMemPool_t pool;
  hipEvent_t event;
  OK(hipDeviceGetDefaultMemPool(&pool, 0));
  OK(hipEventCreate(&event));
  int off = 0;
  OK(hipMemPoolSetAttribute(pool, hipMemPoolReuseAllowOpportunistic, &off));
  OK(hipMemPoolSetAttribute(pool, hipMemPoolReuseAllowInternalDependencies, &off));
  hipStream_t first = new_stream(), second = new_stream();
  void* block = take(pool, first);
  OK(hipFreeAsync(block, first));
  REQUIRE(take(pool, second) != block, "a block passed to a stream that does not wait for it");
  OK(hipEventRecord(event, first));
  OK(hipStreamWaitEvent(second, event, 0));
  REQUIRE(take(pool, second) == block, "a block did not follow its event");
}

__global__ void set_late(int* value) {
  for (long long start = wall_clock64(); wall_clock64() - start < 2'000'000;) {}
  *value = 1;
}

// A copy goes on the default stream of the device that has the memory.
void other_device() {
  int* value = device_array<int>(1);
  set_late<<<1, 1, 0, new_stream()>>>(value);
  OK(hipSetDevice(1));
  int got = 0;
  OK(hipMemcpy(&got, value, sizeof got, hipMemcpyDeviceToHost));
  REQUIRE(got == 1, "the copy did not wait for the kernel");
}

// The rows are read at once, and the call does not wait for the stream.
void staged() {
  hipStream_t stream = new_stream();
  int rows[] = {1, 2, 0, 3, 4, 0}, *values = device_array<int>(4);
  Gate gate(stream);
  OK(hipMemcpy2DAsync(values, 8, rows, 12, 8, 2, hipMemcpyHostToDevice, stream));
  rows[0] = 9;
  gate.open();
  device_holds<int>("the rows", values, {1, 2, 3, 4});
}

void capture() {
  hipStream_t captured = new_stream(), other = new_stream();
  hipGraph_t graph;
  OK(hipStreamBeginCapture(captured, hipStreamCaptureModeRelaxed));
  OK(hipStreamSynchronize(other));
  OK(hipStreamEndCapture(captured, &graph));
  OK(hipStreamBeginCapture(captured, hipStreamCaptureModeGlobal));
  WANT(hipStreamSynchronize(other), hipErrorStreamCaptureUnsupported);
  WANT(hipStreamEndCapture(captured, &graph), hipErrorStreamCaptureInvalidated);
}

int main(int, char** argv) {
  return run_part(argv, {{"function", function}, {"heap", heap}, {"printing", printing}, {"reuse", reuse},
                         {"other-device", other_device}, {"staged", staged}, {"capture", capture}});
}
