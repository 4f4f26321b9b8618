// Symbol copies find __device__ and __constant__ variables, even one that no kernel uses, and honour
// offsets; copies past the end or to a host variable are refused and change nothing.
#include "check.h"

__constant__ int unused_by_kernels[4] = {11, 12, 13, 14};
__constant__ int weights[4];
__device__ int products[4];
static int only_on_host[4];

__global__ void weigh(int factor) { products[threadIdx.x] = weights[threadIdx.x] * factor; }

int main() {
  const int fresh[4] = {7, 8, 9, 10};
  const size_t e = sizeof(int);
  int got[4] = {};
  OK(hipMemcpyToSymbol(HIP_SYMBOL(unused_by_kernels), fresh, 2 * e, e, hipMemcpyHostToDevice));
  OK(hipMemcpyFromSymbol(got, HIP_SYMBOL(unused_by_kernels), 4 * e, 0, hipMemcpyDeviceToHost));
  same<int>("constant that no kernel uses", got, {11, 7, 8, 14});

  OK(hipMemcpyToSymbol(HIP_SYMBOL(weights), fresh, 3 * e, 0, hipMemcpyHostToDevice));
  WANT(hipMemcpyToSymbol(HIP_SYMBOL(weights), fresh, 4 * e, e, hipMemcpyHostToDevice), hipErrorInvalidValue);
  WANT(hipMemcpyFromSymbol(got, HIP_SYMBOL(products), e, 4 * e, hipMemcpyDeviceToHost), hipErrorInvalidValue);
  WANT(hipMemcpyToSymbol(HIP_SYMBOL(only_on_host), fresh, e, 0, hipMemcpyHostToDevice), hipErrorInvalidSymbol);
  same<int>("host variable", only_on_host, {0, 0, 0, 0});

  weigh<<<1, 4>>>(-3);
  OK(hipGetLastError());
  OK(hipMemcpyFromSymbol(got, HIP_SYMBOL(products), 4 * e, 0, hipMemcpyDeviceToHost));
  same<int>("variable written by the kernel", got, {-21, -24, -27, 0});

  void* address = nullptr;
  size_t size = 0;
  OK(hipGetSymbolAddress(&address, HIP_SYMBOL(products)));
  OK(hipGetSymbolSize(&size, HIP_SYMBOL(products)));
  REQUIRE(size == 4 * e, "the symbol's size is %zu, wanted %zu", size, 4 * e);
  device_holds("the same variable by address", (int*)address, {-21, -24, -27, 0});
  return pass("3 device symbols right, 3 bad copies refused");
}
