// For kernels whose lanes see each other. The host works out each lane's answer from the whole wave's inputs.
#pragma once
#include "suite.h"

constexpr u32 GROUP_SIZE = 128;

template <class T> __global__ void report_wave_size(T* size) { *size = __builtin_amdgcn_wavefrontsize(); }

inline u32 wave_size() {
  static u32 size = [] {
    u32* reported = upload(std::vector<u32>{0});
    report_wave_size<<<1, 1>>>(reported);
    return download(reported, 1)[0];
  }();
  return size;
}

// The input of a work-item. Any lane can work out any other's.
BOTH inline u32 input_of(u32 item) { return (item + 1) * 0x9e3779b1 >> 7; }

struct Lane {
  u32 item, wave;

  BOTH u32 id() const { return item % wave; }
  BOTH u32 value() const { return input_of(item); }
  BOTH u32 value_in(u32 lane) const { return input_of(item - id() + lane); }

  template <class Predicate> u64 ballot(Predicate holds) const {
    u64 mask = 0;
    for (u32 lane = 0; lane < wave; lane++) mask |= u64(bool(holds(value_in(lane)))) << lane;
    return mask;
  }
};

// A group here has `template <class Out> static void run(Lane lane, Out& out)`.
template <class Group, u32 SIZE> __global__ __launch_bounds__(SIZE) void run_lanes(u64* results) {
#ifdef __HIP_DEVICE_COMPILE__
  u32 item = blockIdx.x * SIZE + threadIdx.x;
  Recorder out{results + item * MOST_RESULTS};
  Group::run(Lane{item, u32(__builtin_amdgcn_wavefrontsize())}, out);
#endif
}

template <class Group, u32 SIZE = GROUP_SIZE> void check_wave(const char* name) {
  constexpr u32 ITEMS = 2 * SIZE;
  u64* device_results = upload(std::vector<u64>(ITEMS * MOST_RESULTS, 0xbadbadbadbad));
  run_lanes<Group, SIZE><<<ITEMS / SIZE, SIZE>>>(device_results);
  OK(hipGetLastError());
  std::vector<u64> results = download(device_results, ITEMS * MOST_RESULTS);
#ifndef __HIP_DEVICE_COMPILE__
  for (u32 item = 0; item < ITEMS; item++) {
    Comparer out{&results[item * MOST_RESULTS], name, {item, wave_size(), input_of(item)}, false};
    Group::run(Lane{item, wave_size()}, out);
  }
#endif
  OK(hipFree(device_results));
}

#define CHECK_WAVE(...) check_wave<__VA_ARGS__>(#__VA_ARGS__)
