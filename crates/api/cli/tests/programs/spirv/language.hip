// The language's features that SPIR-V writes in ways of its own. With an argument, it fails in that way.
#include "check.h"

struct Arguments { char tag; double weights[3]; int* counts; };
struct Shape { __device__ virtual int sides() const = 0; };
struct Square : Shape { __device__ int sides() const override { return 4; } };

__device__ int total = 5;
__device__ int* total_address = &total;
__constant__ float table[4];
__managed__ int largest = -1;
__device__ __noinline__ double weigh(Arguments arguments, int index) { return arguments.weights[index] *= 2; }
__device__ int triple(int value) { return 3 * value; }
__device__ int (*operation)(int) = triple;

__global__ void __launch_bounds__(128) features(double* out, Arguments arguments, bool is_set) {
  __shared__ int fixed[64];
  extern __shared__ int dynamic[];
  int me = threadIdx.x;
  fixed[me] = me, dynamic[me] = 100 * me;
  __syncthreads();
  Square square;
  Shape* volatile shape = &square;
  int chosen, power, one;
  switch (me % 4) {
    case 0: case 1: chosen = 10; break;
    default: chosen = is_set ? 20 : 30;
  }
  asm("v_mov_b32 %0, 1" : "=v"(one));
  float fraction = frexpf(table[me % 4], &power);
  out[me] = fixed[63 - me] + dynamic[me ^ 1] + weigh(arguments, me % 3) + arguments.weights[me % 3] + arguments.tag +
            shape->sides() + operation(me) + chosen + one + ldexpf(fraction, power) + __shfl(me, 2) + __popc(me);
  atomicAdd(total_address, 1), atomicMax(&largest, me), atomicCAS(arguments.counts + me, 0, warpSize);
  if (me == 7) printf("thread %d says %s\n", me, "hello");
}

__global__ void overrun(int* values) {
  values[threadIdx.x] = 1;  // the overrun
}

__global__ void asserts(int value) { assert(value == 0); }

int main(int count, char** words) {
  int* counts = upload(std::vector<int>(64));
  if (count > 1 && !strcmp(words[1], "overrun")) {
    overrun<<<1, 65>>>(counts);
    return hipDeviceSynchronize();
  }
  if (count > 1) {
    asserts<<<1, 1>>>(1);
    WANT(hipDeviceSynchronize(), hipErrorAssert);
    return pass("the assert stopped the kernel");
  }
  float floats[4] = {0.5f, 3, 20, -6};
  OK(hipMemcpyToSymbol(HIP_SYMBOL(table), floats, sizeof floats));
  Arguments arguments = {2, {1.5, 2.5, 3.5}, counts};
  std::vector<double> wanted(64);
  double* out = upload(wanted);
  for (int me = 0; me < 64; me++)
    wanted[me] = 63 - me + 100 * (me ^ 1) + 3 * arguments.weights[me % 3] + 2 + 4 + 3 * me +
                 (me % 4 < 2 ? 10 : 20) + 1 + floats[me % 4] + 2 + __builtin_popcount(me);
  int lanes, sum;
  OK(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0));
  for (int me = lanes; me < 64; me++) wanted[me] += lanes;
  features<<<1, 64, 64 * sizeof(int)>>>(out, arguments, true);
  device_holds("results", out, wanted);
  device_holds("wave sizes", counts, std::vector<int>(64, lanes));
  OK(hipMemcpyFromSymbol(&sum, HIP_SYMBOL(total), sizeof sum));
  REQUIRE(sum == 69 && largest == 63, "the variables hold %d and %d", sum, largest);
  hipFuncAttributes attributes;
  OK(hipFuncGetAttributes(&attributes, (void*)features));
  REQUIRE(attributes.maxThreadsPerBlock == 128, "the bound is %d", attributes.maxThreadsPerBlock);
  return pass("SPIR-V");
}
