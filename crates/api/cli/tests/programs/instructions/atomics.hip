// Atomics in global memory, in LDS and through flat pointers, and waves that wait for each other.
#include "wave.h"

enum class Space { Global, Lds, Flat };
__device__ u64 global_cells[2 * GROUP_SIZE];

// Runs `operation` on a cell that holds `a`, and checks both what it returns and what it leaves.
#define ATOMIC(operation, result) \
  MATCH((*cell = a, __threadfence_block(), operation), a); \
  MATCH((__threadfence_block(), *cell), T(result))

template <class T, Space SPACE> struct Alone {
  template <class Out> static BOTH void run(Lane lane, Out& out) {
    T* cell = nullptr;
#ifdef __HIP_DEVICE_COMPILE__
    __shared__ u64 lds_cells[GROUP_SIZE];
    bool is_global = SPACE == Space::Flat ? lane.value() & 1 : SPACE == Space::Global;
    cell = reinterpret_cast<T*>(is_global ? global_cells + lane.item : lds_cells + threadIdx.x);
#endif
    i64 spread = sizeof(T) == 8 ? 0x100000001 : 1;
    T a = T(spread * (i32(lane.value() % 9) - 4)), b = T(spread * (i32(lane.value() / 9 % 9) - 4));
    ATOMIC(atomicAdd(cell, b), a + b);
    ATOMIC(atomicExch(cell, b), b);
    ATOMIC(atomicCAS(cell, b, T(9)), a == b ? 9 : a);
    ATOMIC(__hip_atomic_fetch_min(cell, b, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT), a < b ? a : b);
    ATOMIC(__hip_atomic_fetch_max(cell, b, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT), a > b ? a : b);
    if constexpr (is_float<T>) {
      ATOMIC(unsafeAtomicAdd(cell, b), a + b);
    } else {
      ATOMIC(__atomic_fetch_sub(cell, b, __ATOMIC_SEQ_CST), a - b);
      ATOMIC(atomicAnd(cell, b), a & b);
      ATOMIC(atomicOr(cell, b), a | b);
      ATOMIC(atomicXor(cell, b), a ^ b);
    }
    if constexpr (std::is_same<T, u32>::value) {
      ATOMIC(atomicInc(cell, b), a >= b ? 0 : a + 1);
      ATOMIC(atomicDec(cell, b), a == 0 || a > b ? b : a - 1);
    }
  }
};

template <class T> void check_type() {
  CHECK_WAVE(Alone<T, Space::Global>);
  CHECK_WAVE(Alone<T, Space::Lds>);
  CHECK_WAVE(Alone<T, Space::Flat>);
}

constexpr u32 GROUPS = 12, ITEMS = GROUPS * GROUP_SIZE;

struct Totals {
  u32 tickets, maximum, bins[7], lock, under_lock, turn, chain;
  float float_sum;
  unsigned long long wide_sum;
  u8 ticket_seen[ITEMS];
};

__global__ void contend(Totals* totals) {
  __shared__ u32 bins[7];
  u32 value = input_of(blockIdx.x * GROUP_SIZE + threadIdx.x);
  if (threadIdx.x < 7) bins[threadIdx.x] = 0;
  __syncthreads();
  totals->ticket_seen[atomicAdd(&totals->tickets, 1)]++;
  atomicMax(&totals->maximum, value);
  atomicAdd(&bins[value % 7], 1);
  atomicAdd(&totals->float_sum, float(value % 16));
  if (value & 1) atomicAdd(&totals->wide_sum, u64(value) << 20);
  __syncthreads();
  if (threadIdx.x < 7) atomicAdd(&totals->bins[threadIdx.x], bins[threadIdx.x]);
}

// Neither wait sleeps, so nothing in the code says that it is a wait.
__global__ void take_turns(Totals* totals) {
  __shared__ u32 last_wave_is_done;
  if (threadIdx.x == 0) last_wave_is_done = 0;
  __syncthreads();
  if (threadIdx.x == GROUP_SIZE - 1) {
    while (atomicCAS(&totals->lock, 0, 1) != 0) {}
    __threadfence();
    totals->under_lock += blockIdx.x;
    __threadfence();
    atomicExch(&totals->lock, 0);
    __atomic_store_n(&last_wave_is_done, 1, __ATOMIC_RELEASE);
  }
  if (threadIdx.x == 0) {
    while (!__atomic_load_n(&last_wave_is_done, __ATOMIC_ACQUIRE)) {}
    while (__atomic_load_n(&totals->turn, __ATOMIC_ACQUIRE) != blockIdx.x) {}
    totals->chain = totals->chain * 3 + blockIdx.x;
    __atomic_store_n(&totals->turn, blockIdx.x + 1, __ATOMIC_RELEASE);
  }
}

void check_contention() {
  Totals wanted = {};
  Totals* totals = upload(std::vector<Totals>{wanted});
  contend<<<GROUPS, GROUP_SIZE>>>(totals);
  take_turns<<<GROUPS, GROUP_SIZE>>>(totals);
  for (u32 item = 0; item < ITEMS; item++) {
    u32 value = input_of(item);
    wanted.ticket_seen[wanted.tickets++] = 1;
    wanted.maximum = std::max(wanted.maximum, value);
    wanted.bins[value % 7]++;
    wanted.float_sum += value % 16;
    wanted.wide_sum += value & 1 ? u64(value) << 20 : 0;
  }
  for (; wanted.turn < GROUPS; wanted.turn++) {
    wanted.under_lock += wanted.turn;
    wanted.chain = wanted.chain * 3 + wanted.turn;
  }
  std::vector<u32> words(sizeof wanted / 4);
  memcpy(words.data(), &wanted, sizeof wanted);
  device_holds("totals", reinterpret_cast<u32*>(totals), words);
}

int main() {
  check_type<u32>();
  check_type<i32>();
  check_type<unsigned long long>();
  check_type<float>();
  check_type<double>();
  check_contention();
  return finish("atomics");
}
