typedef unsigned u32;
typedef unsigned long long u64;

#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))
#define KERNEL(name) extern "C" __attribute__((global)) void name(u32 *words, u32 number)
#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define LOAD(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define STORE(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define ADD(pointer, value) __atomic_fetch_add(pointer, value, __ATOMIC_RELAXED)

// The compiler looks this up for every kernel.
extern "C" int hipLaunchKernel(...);

static DEVICE inline __attribute__((always_inline)) void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
