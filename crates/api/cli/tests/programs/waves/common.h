#pragma once
#include "check.h"

typedef unsigned u32;
typedef unsigned long long u64;

// Enough arithmetic that the compiled engine picks strips rather than whole waves.
__host__ __device__ inline u32 mix(u32 x) {
#pragma unroll
  for (int i = 0; i < 48; i++) x = (x ^ x >> 15) * 0x2c1b3c6du + i;
  return x;
}

// This is __syncwarp(). It leaves no instruction.
__device__ inline void sync_wave() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <class T> __device__ T peek(T* place) {
  return __hip_atomic_load(place, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

template <class T> __device__ void poke(T* place, T value) {
  __hip_atomic_store(place, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

inline u32* zeros(size_t count) { return upload(std::vector<u32>(count)); }

inline u32 wave_size() {
  int lanes;
  OK(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0));
  return lanes;
}

template <class Function> std::vector<u32> tabulate(u32 count, Function word) {
  std::vector<u32> words(count);
  for (u32 i = 0; i < count; i++) words[i] = word(i);
  return words;
}
