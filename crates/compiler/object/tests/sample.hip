// A code object with one of everything. It needs no headers, so it builds quickly.
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))

__attribute__((constant)) int table[4] = {1, 2, 3, 4};
__device__ int zeroed[1000];
__device__ int* inside = &zeroed[5];

__device__ __attribute__((noinline)) int triple(int value) { return 3 * value; }
__device__ int (*callback)(int) = triple;

struct Pair { int first, second; };
extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(1, 128)))
void mixed(char small, int* out, double wide, Pair pair) {
  __attribute__((shared)) volatile int shared[32];
  shared[small] = pair.second;
  *out = callback(table[pair.first]) + wide + shared[1] + *inside + __builtin_amdgcn_workgroup_size_y();
}

extern "C" __global__ void empty() {}
