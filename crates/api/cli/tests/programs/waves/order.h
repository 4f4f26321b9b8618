// A wave's accesses keep their order, though what the source says of it leaves no instruction.
#pragma once
#include "common.h"

#include <hip/hip_cooperative_groups.h>

#include <algorithm>

__device__ inline auto own_tile() {
  return cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block());
}

__global__ void max_then_add(u32* out) {
  __shared__ u32 cells[8];
  auto tile = own_tile();
  int t = threadIdx.x;
  if (t < 8) cells[t] = 0;
  __syncthreads();
  atomicMax(&cells[t / 32], mix(t) >> 8);
  tile.sync();
  atomicAdd(&cells[t / 32], mix(t + 100) >> 16);
  __syncthreads();
  out[t] = cells[t / 32];
}

inline void atomics_of_two_kinds() {
  u32* out = zeros(256);
  max_then_add<<<1, 256>>>(out);
  device_holds("cells", out, tabulate(256, [](u32 item) {
    u32 most = 0, sum = 0;
    for (u32 t = item & ~31; t <= (item | 31); t++) most = std::max(most, mix(t) >> 8), sum += mix(t + 100) >> 16;
    return most + sum;
  }));
}

// Under this bound LLVM drops the barriers, and the first loads are scalar.
__global__ void __launch_bounds__(32) normalise(float* rows) {
  float* row = rows + blockIdx.x * 32;
  float pivot = row[0];
  __syncthreads();
  row[threadIdx.x] /= pivot;
}

__global__ void __launch_bounds__(32) take_ticket(u32* counter, u32* seen) {
  u32 ticket = *counter;
  __syncthreads();
  if (threadIdx.x == 0) *counter = ticket + 1;
  seen[threadIdx.x] = mix(ticket + threadIdx.x);
}

inline void scalar_load_then_store() {
  std::vector<float> rows(128), normalised(128);
  for (int i = 0; i < 128; i++) rows[i] = 2 * (normalised[i] = i % 32 + 1);
  float* device_rows = upload(rows);
  normalise<<<4, 32>>>(device_rows);
  device_holds("normalise", device_rows, normalised);

  u32* seen = zeros(32);
  take_ticket<<<1, 32>>>(upload(std::vector<u32>{7}), seen);
  device_holds("take_ticket", seen, tabulate(32, [](u32 t) { return mix(7 + t); }));
}

__global__ void votes(int* out) {
  int t = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  out[t] = __syncthreads_count(t % 3 == 0) * 4 + __syncthreads_and(t < 1000) * 2 + __syncthreads_or(t == 100);
}

inline void votes_at_barriers() {
  int* out = upload(std::vector<int>(256));
  for (dim3 block : {dim3(64), dim3(128), dim3(256), dim3(8, 8), dim3(16, 16), dim3(1, 1, 64)}) {
    int n = block.x * block.y * block.z;
    votes<<<1, block>>>(out);
    OK(hipGetLastError());
    device_holds("votes", out, std::vector<int>(n, (n + 2) / 3 * 4 + 2 + (n > 100)));
  }
}

__global__ void reverse(u32* buffer, u32* out) {
  int t = threadIdx.x, first = t / warpSize * warpSize;
  buffer[t] = 3 * t + 1;
  sync_wave();
  out[t] = buffer[first + warpSize - 1 - t % warpSize];
}

inline void wave_sync() {
  u32 *out = zeros(256), last = wave_size() - 1;
  reverse<<<1, 256>>>(zeros(256), out);
  device_holds("reversed", out, tabulate(256, [=](u32 t) { return 3 * (t ^ last) + 1; }));
}

__global__ void read_sync_write(u32* cells) {
  auto tile = own_tile();
  u32 theirs = cells[threadIdx.x ^ 31];
  tile.sync();
  cells[threadIdx.x] = mix(theirs);
}

__global__ void add_sync_read(u32* bins, const u32* offsets, u32* out) {
  auto tile = own_tile();
  atomicAdd(&bins[threadIdx.x / 32 + offsets[threadIdx.x]], 1);
  tile.sync();
  out[threadIdx.x] = mix(bins[threadIdx.x / 32]);
}

inline void tile_sync() {
  u32* cells = upload(tabulate(256, [](u32 t) { return t; }));
  read_sync_write<<<1, 256>>>(cells);
  device_holds("read, sync, write", cells, tabulate(256, [](u32 t) { return mix(t ^ 31); }));
  add_sync_read<<<1, 256>>>(zeros(256), zeros(256), cells);
  device_holds("add, sync, read", cells, std::vector<u32>(256, mix(32)));
}

__device__ u32 variable[256];

// `to` may be `from`, or the variable.
__global__ void write_then_read(u32* to, const u32* from, u32* out) {
  to[threadIdx.x] = mix(threadIdx.x);
  sync_wave();
  out[threadIdx.x] = from[threadIdx.x ^ 31];
}

__global__ void write_then_read_variable(u32* to, u32* out) {
  to[threadIdx.x] = mix(threadIdx.x);
  sync_wave();
  out[threadIdx.x] = variable[threadIdx.x ^ 31];
}

// Code that was made for separate arrays must not serve for one array under two names.
inline void two_names_for_an_array() {
  const std::vector<u32> nothing(256), written = tabulate(256, [](u32 t) { return mix(t ^ 31); });
  u32 *out = zeros(256), *array = zeros(512), *address;
  write_then_read<<<1, 256>>>(zeros(256), array, out);
  device_holds("two allocations", out, nothing);
  write_then_read<<<1, 256>>>(array + 256, array, out);
  device_holds("two halves", out, nothing);
  write_then_read<<<1, 256>>>(array, array, out);
  device_holds("one array", out, written);

  write_then_read_variable<<<1, 256>>>(array, out);
  device_holds("an allocation and a variable", out, nothing);
  OK(hipGetSymbolAddress((void**)&address, HIP_SYMBOL(variable)));
  write_then_read_variable<<<1, 256>>>(address, out);
  device_holds("a variable and its address", out, written);
}

// The clock is read once for the wave, so its lanes leave this loop together and always shuffle within a round.
__global__ void work_for_a_while(u32* out, u32 ticks) {
  u32 t = threadIdx.x, lane = t % warpSize, x = t, wrong = 0;
  const u64 start = wall_clock64();
  for (u32 round = 0; wall_clock64() - start < ticks; round++) {
    x = mix(x);
    wrong |= __shfl_xor(round * 64 + lane, 31) != round * 64 + (lane ^ 31);
  }
  out[t] = wrong, out[256 + t] = __shfl(u32(start), 0), out[512 + t] = x;
}

inline void one_time_for_a_wave() {
  u32 *out = zeros(768), wave = wave_size();
  work_for_a_while<<<1, 256>>>(out, 50000);
  device_holds("shuffles from another round", out, std::vector<u32>(256));
  const std::vector<u32> starts = download(out + 256, 256);
  device_holds("lane 0's time", out + 256, tabulate(256, [&](u32 t) { return starts[t / wave * wave]; }));
}
