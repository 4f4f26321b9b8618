// A kernel that stores through an address nothing is mapped at makes the next synchronisation return
// an error code; the process lives on, can clean up, and exits in the ordinary way.
#include "check.h"

__global__ void store(int* cells) { cells[threadIdx.x] = 3; }

int main() {
  int* cells = upload(std::vector<int>(40, 0));
  hipStream_t stream;
  OK(hipStreamCreate(&stream));
  store<<<1, 40, 0, stream>>>(cells);
  OK(hipStreamSynchronize(stream));
  device_holds("the same kernel with a good pointer", cells, std::vector<int>(40, 3));

  store<<<1, 40, 0, stream>>>((int*)0x1000);
  int code = WANT(hipStreamSynchronize(stream), hipErrorIllegalAddress, hipErrorLaunchFailure);
  // The error may or may not stick to later calls.
  WANT(hipFree(cells), hipSuccess, hipError_t(code));
  WANT(hipStreamDestroy(stream), hipSuccess, hipError_t(code));
  return pass("hipStreamSynchronize gave %s and the process went on", error_name(code));
}
