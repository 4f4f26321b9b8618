// Kernels that are right only because a wave's lanes advance together, with no barrier in the machine code.
#include "wave.h"

__device__ u32 global_cells[2 * GROUP_SIZE];

// Under a bound of one wave the compiler drops __syncthreads().
template <u32 SIZE> struct DroppedBarrier {
  static __device__ u32 reversed(u32* cells, u32 value) {
    cells[threadIdx.x] = value;
    __syncthreads();
    u32 result = cells[SIZE - 1 - threadIdx.x];
    __syncthreads();
    return result;
  }

  static __device__ u32 through_lds(u32 value) {
    __shared__ u32 cells[SIZE];
    return reversed(cells, reversed(cells, value) + threadIdx.x);
  }

  template <class Out> static BOTH void run(Lane lane, Out& out) {
    u32 mirror = lane.item ^ (SIZE - 1);
    MATCH(through_lds(lane.value()), lane.value() + mirror % SIZE);
    MATCH(reversed(global_cells + blockIdx.x * SIZE, lane.value()), input_of(mirror));
  }
};

struct WithinWave {
  // The tail of the classic reduction.
  static __device__ u32 volatile_sum(Lane lane) {
    __shared__ u32 cells[GROUP_SIZE];
    volatile u32* wave_cells = cells + threadIdx.x - lane.id();
    wave_cells[lane.id()] = lane.value();
    for (u32 distance = lane.wave / 2; distance; distance /= 2)
      if (lane.id() < distance) wave_cells[lane.id()] += wave_cells[lane.id() + distance];
    return wave_cells[0];
  }

  // Every lane reads its neighbour before any lane overwrites it.
  static __device__ u32 rotated_in_place(Lane lane) {
    __shared__ u32 cells[GROUP_SIZE];
    cells[threadIdx.x] = lane.value();
    for (int step = 0; step < 3; step++) {
      wave_sync();
      u32 next = cells[threadIdx.x - lane.id() + (lane.id() + 1) % lane.wave];
      wave_sync();
      cells[threadIdx.x] = next;
    }
    return cells[threadIdx.x];
  }

  static __device__ u32 told_by_last_lane(Lane lane) {
    __shared__ u32 cells[GROUP_SIZE / 32];
    if (lane.id() == lane.wave - 1) cells[threadIdx.x / lane.wave] = lane.value();
    wave_sync();
    return cells[threadIdx.x / lane.wave];
  }

  // As a radix sort ranks: all read a counter, they vote, and one of them writes it. The votes need no counter.
  static __device__ u32 ranked(Lane lane) {
    __shared__ u32 counters[GROUP_SIZE / 32][4];
    u32 *own = counters[threadIdx.x / lane.wave], ranks = 0;
    if (lane.id() < 4) own[lane.id()] = 0;
    __syncthreads();
#pragma unroll
    for (u32 step = 0; step < 4; step++) {
      u32 digit = lane.value() >> 2 * step & 3, before = own[digit];
      u64 low = __ballot(digit & 1), high = __ballot(digit & 2);
      u64 peers = (digit & 1 ? low : ~low) & (digit & 2 ? high : ~high) & ~0ull >> (64 - lane.wave);
      wave_sync();
      own[digit] = before + __popcll(peers);
      wave_sync();
      ranks = ranks << 8 | before;
    }
    return ranks;
  }

  static u32 ranks_of(Lane lane) {
    u32 counters[4] = {}, ranks = 0;
    for (u32 step = 0; step < 4; step++) {
      ranks = ranks << 8 | counters[lane.value() >> 2 * step & 3];
      for (u32 other = 0; other < lane.wave; other++) counters[lane.value_in(other) >> 2 * step & 3]++;
    }
    return ranks;
  }

  static __device__ void wave_sync() {
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    __builtin_amdgcn_wave_barrier();
  }

  static u32 wave_sum(Lane lane) {
    u32 sum = 0;
    for (u32 other = 0; other < lane.wave; other++) sum += lane.value_in(other);
    return sum;
  }

  template <class Out> static BOTH void run(Lane lane, Out& out) {
    MATCH(volatile_sum(lane), wave_sum(lane));
    MATCH(rotated_in_place(lane), lane.value_in((lane.id() + 3) % lane.wave));
    MATCH(ranked(lane), ranks_of(lane));
    MATCH(told_by_last_lane(lane), lane.value_in(lane.wave - 1));
  }
};

int main() {
  CHECK_WAVE(DroppedBarrier<32>, 32);
  CHECK_WAVE(DroppedBarrier<64>, 64);
  CHECK_WAVE(WithinWave);
  return finish("lockstep");
}
