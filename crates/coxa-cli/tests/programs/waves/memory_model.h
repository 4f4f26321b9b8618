// Litmus tests. A fault shows only while two workgroups run at once, so they need two threads and some luck.
#pragma once
#include "common.h"

// Multiplies the launches of the tests that need luck.
inline int patience = 1;

// Flags lie in different cache lines.
constexpr u32 LINE = 64;

enum Ordering { Fences, ReleaseAcquire, SeqCst, ReadModifyWrite, Volatile };
inline const char* const ORDERINGS[] = {"fences", "release and acquire", "seq_cst", "exchanges", "volatile"};

// In round i, each of two workgroups stores i and loads the other's word.
template <Ordering ordering> __global__ void store_then_load(u32* flags, u32* seen, u32 rounds) {
  constexpr int scope = __HIP_MEMORY_SCOPE_AGENT;
  u32 me = blockIdx.x, *mine = &flags[me * LINE], *theirs = &flags[(1 - me) * LINE];
  for (u32 i = 1; i < rounds; i++) {
    u32& saw = seen[me * rounds + i];
    if (ordering == Fences) {
      poke(mine, i), __threadfence(), saw = peek(theirs);
    } else if (ordering == Volatile) {
      *(volatile u32*)mine = i, saw = *(volatile u32*)theirs;
    } else {
      if (ordering == SeqCst) __hip_atomic_store(mine, i, __ATOMIC_SEQ_CST, scope);
      else __hip_atomic_exchange(mine, i, __ATOMIC_SEQ_CST, scope);
      saw = __hip_atomic_load(theirs, __ATOMIC_SEQ_CST, scope);
    }
  }
}

__global__ void load_then_store(u32* flags, u32* seen, u32 rounds) {
  u32 me = blockIdx.x;
  for (u32 i = 1; i < rounds; i++) {
    u32 saw = __hip_atomic_load(&flags[(1 - me) * LINE], __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
    __hip_atomic_store(&flags[me * LINE], i, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
    seen[me * rounds + i] = saw;
  }
}

// `is_forbidden` gets a round of the first workgroup, what it saw then, and what the second saw in each round.
template <class Test> void run_pair(const char* what, void (*kernel)(u32*, u32*, u32), Test is_forbidden) {
  const u32 rounds = 1 << 16;
  u32 *seen = zeros(2 * rounds), *flags = zeros(2 * LINE), interleavings = 0;
  for (int launch = 0; launch < 4 * patience; launch++) {
    OK(hipMemset(flags, 0, 2 * LINE * sizeof *flags));
    kernel<<<2, 1>>>(flags, seen, rounds);
    std::vector<u32> saw = download(seen, 2 * rounds);
    REQUIRE(saw[rounds - 1] || saw.back(), "%s: neither workgroup ever saw the other", what);
    for (u32 i = 1; i < rounds; i++) {
      interleavings += saw[i] != saw[i - 1];
      REQUIRE(saw[i] >= saw[i - 1], "%s: round %u saw an older value than the one before it", what, i);
      REQUIRE(saw[i] + 1 == rounds || !is_forbidden(i, saw[i], &saw[rounds]), "%s: forbidden in round %u", what, i);
    }
  }
  printf("%s: %u interleavings\n", what, interleavings);
}

// Two workgroups cannot each miss the other's store.
template <Ordering... orderings> void store_buffering() {
  auto both_missed = [](u32 round, u32 saw, const u32* other) { return other[saw + 1] < round; };
  (run_pair(ORDERINGS[orderings], store_then_load<orderings>, both_missed), ...);
}

// Nor can each see a store that follows the other's load.
inline void load_buffering() {
  run_pair("load buffering", load_then_store, [](u32 round, u32 saw, const u32* other) { return other[saw] >= round; });
}

__global__ void dekker_lock(volatile u32* words, u32 rounds) {
  u32 me = blockIdx.x;
  volatile u32 &mine = words[me * LINE], &theirs = words[(1 - me) * LINE];
  volatile u32 &turn = words[2 * LINE], &count = words[3 * LINE];
  for (u32 i = 0; i < rounds; i++) {
    for (mine = 1; theirs;) {
      if (turn == me) continue;
      mine = 0;
      while (turn != me) {}
      mine = 1;
    }
    count = count + 1;
    turn = 1 - me, mine = 0;
  }
}

inline void dekker() {
  for (int launch = 0; launch < patience; launch++) {
    u32 *words = zeros(4 * LINE), rounds = 1 << 14;
    dekker_lock<<<2, 1>>>(words, rounds);
    device_holds("entries counted under the lock", words + 3 * LINE, std::vector<u32>{2 * rounds});
  }
}

enum Reach { ThroughLds, Workgroup, Agent, System };
inline const char* const REACHES[] = {"LDS", "workgroup", "agent", "system"};

// A flag that one lane raises or waits for, on behalf of its wave.
template <Ordering ordering, Reach reach> struct Flag {
  static constexpr int scope = reach == System  ? __HIP_MEMORY_SCOPE_SYSTEM
                               : reach == Agent ? __HIP_MEMORY_SCOPE_AGENT
                                                : __HIP_MEMORY_SCOPE_WORKGROUP;
  static constexpr int release = ordering == Fences ? __ATOMIC_RELAXED : ordering == SeqCst ? __ATOMIC_SEQ_CST : __ATOMIC_RELEASE;
  static constexpr int acquire = ordering == Fences ? __ATOMIC_RELAXED : ordering == SeqCst ? __ATOMIC_SEQ_CST : __ATOMIC_ACQUIRE;
  u32* word;
  bool is_chosen;

  __device__ static void fence() {
    if (ordering != Fences) sync_wave();
    else reach == System ? __threadfence_system() : reach == Agent ? __threadfence() : __threadfence_block();
  }

  __device__ void store(u32 round) {
    if (ordering == Volatile) *(volatile u32*)word = round;
    else if (ordering == ReadModifyWrite) __hip_atomic_exchange(word, round, __ATOMIC_ACQ_REL, scope);
    else __hip_atomic_store(word, round, release, scope);
  }

  __device__ u32 load() {
    if (ordering == Volatile) return *(volatile u32*)word;
    if (ordering == ReadModifyWrite) return __hip_atomic_fetch_max(word, 0u, __ATOMIC_ACQ_REL, scope);
    return __hip_atomic_load(word, acquire, scope);
  }

  __device__ void raise(u32 round) {
    fence();
    if (is_chosen) store(round);
  }

  __device__ void await(u32 round) {
    while (is_chosen && load() != round) {}
    fence();
  }
};

// All lanes of one wave write, and all lanes of another read. The writer goes on once the reader says it is done.
template <Ordering ordering, Reach reach>
__global__ void pass_messages(u32* global, u32* sums, u32 writer, u32 writers_lane, u32 readers_lane, u32 rounds) {
  __shared__ u32 lds[3 * LINE];
  if (reach == ThroughLds) lds[threadIdx.x] = 0, __syncthreads();
  u32 *words = reach == ThroughLds ? lds : global, lane = threadIdx.x % warpSize, sum = 0;
  bool writes = blockIdx.x + threadIdx.x / warpSize == writer;
  bool is_chosen = lane == (writes ? writers_lane : readers_lane);
  Flag<ordering, reach> full{words, is_chosen}, done{words + 1, is_chosen};
  std::conditional_t<ordering == Volatile, volatile u32, u32>* data = words + LINE;
  for (u32 round = 1; round <= rounds; round++) {
    if (writes) {
      data[lane] = round * 64 + lane;
      full.raise(round), done.await(round);
    } else {
      full.await(round);
      u32 message = data[lane ^ 31];
      done.raise(round);
      sum = mix(sum + message);
    }
  }
  if (!writes) sums[lane] = sum;
}

template <Ordering ordering, Reach reach> void pass_messages_each_way() {
  const u32 wave = wave_size(), groups = reach >= Agent ? 2 : 1, rounds = 4 * patience;
  const std::vector<u32> wanted = tabulate(wave, [=](u32 lane) {
    u32 sum = 0;
    for (u32 round = 1; round <= rounds; round++) sum = mix(sum + round * 64 + (lane ^ 31));
    return sum;
  });
  for (u32 way = 0; way < 8; way++) {
    u32 *sums = zeros(wave), writer = way % 2, writers_lane = way & 2 ? wave - 1 : 0, readers_lane = way & 4 ? wave - 1 : 0;
    pass_messages<ordering, reach>
        <<<groups, 2 * wave / groups>>>(zeros(3 * LINE), sums, writer, writers_lane, readers_lane, rounds);
    char what[99];
    snprintf(what, sizeof what, "%s, %s, from lane %u of wave %u to lane %u", ORDERINGS[ordering], REACHES[reach],
             writers_lane, writer, readers_lane);
    device_holds(what, sums, wanted);
  }
}

template <Reach reach> void message_passing() {
  pass_messages_each_way<Fences, reach>(), pass_messages_each_way<ReleaseAcquire, reach>();
  pass_messages_each_way<SeqCst, reach>(), pass_messages_each_way<ReadModifyWrite, reach>();
  // Volatile accesses have no scope.
  if constexpr (reach != System) pass_messages_each_way<Volatile, reach>();
}

// Each kind of cell holds multiples of one number, in words that are made and used separately.
struct Plain {
  u64 both;

  __device__ void write(u32 x) { both = (u64)(x * 3) << 32 | x; }
  __device__ bool is_torn() { return is_torn(both); }
  __device__ static bool is_torn(u64 seen) { return u32(seen >> 32) != u32(seen) * 3; }
};

struct Relaxed {
  u64 both;

  __device__ void write(u32 x) { poke(&both, (u64)(x * 3) << 32 | x); }
  __device__ bool is_torn() { return Plain::is_torn(peek(&both)); }
};

// The instructions that rocPRIM takes for atomic at 16 bytes. On gfx90a and gfx1100 the store has no cache bit.
#if defined(__GFX12__)
#define WIDE_LOAD "global_load_b128 %0, %1, off scope:SCOPE_DEV\n s_wait_loadcnt 0"
#define WIDE_STORE "global_store_b128 %0, %1, off scope:SCOPE_DEV\n s_wait_storecnt 0"
#elif defined(__gfx942__)
#define WIDE_LOAD "global_load_dwordx4 %0, %1, off sc1\n s_waitcnt vmcnt(0)"
#define WIDE_STORE "global_store_dwordx4 %0, %1, off sc1\n s_waitcnt vmcnt(0)"
#else
#define WIDE_LOAD "global_load_dwordx4 %0, %1, off glc\n s_waitcnt vmcnt(0)"
#define WIDE_STORE "global_store_dwordx4 %0, %1, off\n s_waitcnt vmcnt(0)"
#endif

struct Wide {
  typedef u32 Words __attribute__((ext_vector_type(4)));
  Words words;

  __device__ void write(u32 x) { asm volatile(WIDE_STORE : : "v"(this), "v"(Words{x, x * 3, x * 5, x * 7}) : "memory"); }
  __device__ bool is_torn() {
    Words seen;
    asm volatile(WIDE_LOAD : "=v"(seen) : "v"(this) : "memory");
    return seen.y != seen.x * 3 || seen.z != seen.x * 5 || seen.w != seen.x * 7;
  }
};

enum Spread { Contiguous, Scattered, Uniform };

// Workgroup 1 writes while workgroup 0 reads.
template <class Cell, Spread spread> __global__ void write_while_reading(Cell* cells, u32* torn, u32 step, u32 rounds) {
  Cell& cell = cells[spread == Contiguous ? threadIdx.x : spread == Scattered ? threadIdx.x * step % 256 : step];
  u32 count = 0;
  for (u32 round = 0; round < rounds; round++) {
    if (blockIdx.x) cell.write(round * 0x01010101);
    else count += cell.is_torn();
    asm volatile("" : : : "memory");
  }
  if (count) atomicAdd(torn, count);
}

template <class Cell> void tearing() {
  Cell* cells = (Cell*)zeros(256 * sizeof(Cell) / 4);
  u32 *torn = zeros(3), rounds = 1 << 14;
  for (int launch = 0; launch < 2 * patience; launch++) {
    write_while_reading<Cell, Contiguous><<<2, 32>>>(cells, torn, 37, rounds);
    write_while_reading<Cell, Scattered><<<2, 32>>>(cells, torn + 1, 37, rounds);
    write_while_reading<Cell, Uniform><<<2, 32>>>(cells, torn + 2, 37, rounds);
  }
  device_holds("torn reads at contiguous, scattered and uniform addresses", torn, std::vector<u32>(3));
  Cell last = download(cells + 37, 1)[0];
  REQUIRE(*(u32*)&last == (rounds - 1) * 0x01010101, "the last write is lost");
}
