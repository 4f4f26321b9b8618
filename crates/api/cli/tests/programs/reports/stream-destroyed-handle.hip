// Every use of a stream that was already destroyed gives an error code and does nothing.
#include "check.h"

__global__ void store(int* cell) { *cell = 99; }

int main() {
  int* cell = upload(std::vector<int>{5});
  hipEvent_t event;
  hipStream_t gone;
  OK(hipEventCreate(&event));
  OK(hipStreamCreate(&gone));
  OK(hipEventRecord(event, gone));
  OK(hipStreamSynchronize(gone));
  OK(hipStreamDestroy(gone));

  int code = WANT(hipStreamQuery(gone), hipErrorContextIsDestroyed, hipErrorInvalidHandle);
  WANT(hipStreamSynchronize(gone), hipErrorContextIsDestroyed, hipErrorInvalidHandle);
  WANT(hipEventRecord(event, gone), hipErrorContextIsDestroyed, hipErrorInvalidHandle);
  WANT(hipStreamWaitEvent(gone, event, 0), hipErrorContextIsDestroyed, hipErrorInvalidHandle);
  // Calls that queue work have given hipErrorInvalidValue in some releases.
  WANT(hipMemsetAsync(cell, 0, sizeof(int), gone), hipErrorContextIsDestroyed, hipErrorInvalidHandle,
       hipErrorInvalidValue);
  void* arguments[] = {&cell};
  WANT(hipLaunchKernel((const void*)store, dim3(1), dim3(1), arguments, 0, gone), hipErrorContextIsDestroyed,
       hipErrorInvalidHandle, hipErrorInvalidValue);
  WANT(hipStreamDestroy(gone), hipErrorContextIsDestroyed, hipErrorInvalidHandle);

  OK(hipDeviceSynchronize());
  device_holds("cell after the refused calls", cell, {5});
  runtime_works("after the refused calls");
  return pass("7 calls on a destroyed stream were refused; hipStreamQuery gave %s", error_name(code));
}
