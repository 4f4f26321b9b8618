// Litmus tests. A fault shows only while two workgroups run at once, so they need two threads and some luck.
#pragma once
#include "common.h"

// Multiplies the launches of the tests that need luck.
inline u32 patience = 1;

// A launch says how often it saw the other workgroup move. On a busy machine that may be never, so there is a limit.
template <class Launch> void repeat_until_interleaved(const char* what, u32 limit, Launch launch) {
  u32 interleavings = 0;
  for (u32 round = 0; round < limit * patience && interleavings < 10000 * patience; round++) interleavings += launch();
  printf("%s: %u interleavings\n", what, interleavings);
}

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
  u32 *seen = zeros(2 * rounds), *flags = zeros(2 * LINE);
  repeat_until_interleaved(what, 60, [&] {
    u32 interleavings = 0;
    OK(hipMemset(flags, 0, 2 * LINE * sizeof *flags));
    kernel<<<2, 1>>>(flags, seen, rounds);
    std::vector<u32> saw = download(seen, 2 * rounds);
    REQUIRE(saw[rounds - 1] || saw.back(), "%s: neither workgroup ever saw the other", what);
    for (u32 i = 1; i < rounds; i++) {
      interleavings += saw[i] != saw[i - 1];
      REQUIRE(saw[i] >= saw[i - 1], "%s: round %u saw an older value than the one before it", what, i);
      REQUIRE(saw[i] + 1 == rounds || !is_forbidden(i, saw[i], &saw[rounds]), "%s: forbidden in round %u", what, i);
    }
    return interleavings;
  });
}

// Two workgroups cannot each miss the other's store.
template <Ordering... orderings> void store_buffering() {
  auto both_missed = [](u32 round, u32 saw, const u32* other) { return other[saw + 1] < round; };
  (run_pair(ORDERINGS[orderings], store_then_load<orderings>, both_missed), ...);
}

// Nor can each see a store that follows the other's load.
inline void load_buffering() {
  auto both_saw = [](u32 round, u32 saw, const u32* other) { return other[saw] >= round; };
  run_pair("load buffering", load_then_store, both_saw);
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
  for (u32 launch = 0; launch < 2 * patience; launch++) {
    u32 *words = zeros(4 * LINE), rounds = 1 << 17;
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
  static constexpr int either = ordering == SeqCst ? __ATOMIC_SEQ_CST : __ATOMIC_RELAXED;
  static constexpr int release = ordering == ReleaseAcquire ? __ATOMIC_RELEASE : either;
  static constexpr int acquire = ordering == ReleaseAcquire ? __ATOMIC_ACQUIRE : either;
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
    u32 *sums = zeros(wave), writer = way % 2;
    u32 writers_lane = way & 2 ? wave - 1 : 0, readers_lane = way & 4 ? wave - 1 : 0;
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

// This writer never waits, so only its flag can keep its lanes together. The reader looks at the latest message.
template <Ordering ordering> __global__ void stream_messages(u32* flag, u32* messages, u32* counts, u32 rounds) {
  Flag<ordering, Agent> full{flag, threadIdx.x == 0};
  std::conditional_t<ordering == Volatile, volatile u32, u32>* data = messages;
  u32 missing = 0, changes = 0, last = 0;
  for (u32 round = 1; round < rounds && !blockIdx.x; round++) data[round * 64 + threadIdx.x] = round, full.raise(round);
  for (u32 look = 1; look < rounds && blockIdx.x; look++) {
    u32 round = full.load();
    full.fence();
    missing += data[round * 64 + (threadIdx.x ^ 31)] != round;
    changes += round != last, last = round;
  }
  atomicAdd(&counts[0], missing), atomicMax(&counts[1], changes);
}

template <Ordering ordering> void streaming() {
  const u32 rounds = 1 << 12;
  repeat_until_interleaved(ORDERINGS[ordering], 4, [=] {
    u32 *counts = zeros(2), *messages = zeros(64 * rounds);
    stream_messages<ordering><<<2, wave_size()>>>(zeros(1), messages, counts, rounds);
    std::vector<u32> counted = download(counts, 2);
    REQUIRE(counted[0] == 0, "%s: %u words were missing when their flag was up", ORDERINGS[ordering], counted[0]);
    OK(hipFree(messages));
    return counted[1];
  });
}

inline void never_waiting() {
  streaming<Fences>(), streaming<ReleaseAcquire>(), streaming<SeqCst>();
  streaming<ReadModifyWrite>(), streaming<Volatile>();
}

// The second wave sends messages. The first has one lane read the flag, reads the message at once, and keeps it if the
// flag was up. Its turn may end anywhere in that loop.
__global__ void read_before_looking(u32* out, u32 count) {
  constexpr int scope = __HIP_MEMORY_SCOPE_WORKGROUP;
  __shared__ u32 flags[8], messages[8][64];
  u32 lane = threadIdx.x % warpSize, sum = 0, x = lane;
  for (u32 i = 0; i < 8; i++) flags[i] = messages[i][lane] = 0;
  __syncthreads();
  for (u32 i = 0; i < count && threadIdx.x >= warpSize; i++) {
    __hip_atomic_store(&messages[i][lane], 1u, __ATOMIC_RELAXED, scope), sync_wave();
    if (lane == 0) __hip_atomic_store(&flags[i], 1u, __ATOMIC_RELEASE, scope);
  }
  for (u32 i = 0; i < count && threadIdx.x < warpSize; x = mix(mix(x))) {
    bool is_up = lane == warpSize - 1 && __hip_atomic_load(&flags[i], __ATOMIC_ACQUIRE, scope);
    sync_wave();
    u32 message = __hip_atomic_load(&messages[i][lane], __ATOMIC_RELAXED, scope);
    if (__any(is_up)) sum += message, i++;
  }
  out[threadIdx.x] = sum, out[128 + threadIdx.x] = x;
}

inline void reading_before_looking() {
  u32 *out = zeros(256), wave = wave_size();
  read_before_looking<<<1, 2 * wave>>>(out, 8);
  device_holds("the messages kept", out, std::vector<u32>(wave, 8));
}

// Each lane has a sequence lock. The hardware waits for one volatile access before it makes the next.
__global__ void sequence_lock(volatile u32* words, u32* counts, u32 rounds) {
  volatile u32 &sequence = words[threadIdx.x], &first = words[64 + threadIdx.x], &second = words[128 + threadIdx.x];
  u32 torn = 0, changes = 0, last = 0;
  for (u32 i = 1; i <= rounds && blockIdx.x; i++) sequence = 2 * i - 1, first = i, second = i, sequence = 2 * i;
  for (u32 i = 1; i <= 4 * rounds && !blockIdx.x; i++) {
    u32 before = sequence, x = first, y = second, after = sequence;
    torn += (before == after) & (before % 2 == 0) & ((2 * x != before) | (x != y));
    changes += before != last, last = before;
  }
  atomicAdd(&counts[0], torn), atomicMax(&counts[1], changes);
}

inline void loads_in_order() {
  repeat_until_interleaved("sequence lock", 8, [] {
    u32* counts = zeros(2);
    sequence_lock<<<2, wave_size()>>>(zeros(192), counts, 1 << 15);
    std::vector<u32> counted = download(counts, 2);
    REQUIRE(counted[0] == 0, "%u torn readings passed for whole", counted[0]);
    return counted[1];
  });
}

// Each kind of cell holds multiples of one number, in words that are made and used separately.
struct Reading {
  u32 number;
  bool is_torn;
};

struct Plain {
  u64 both;

  __device__ void write(u32 x) { both = (u64)(x * 3) << 32 | x; }
  __device__ Reading read() {
    u64 seen = both;
    asm("" : "+v"(seen));  // keeps it one load
    return {u32(seen), u32(seen >> 32) != u32(seen) * 3};
  }
};

struct Relaxed {
  u64 both;

  __device__ void write(u32 x) { poke(&both, (u64)(x * 3) << 32 | x); }
  __device__ Reading read() { return Plain{peek(&both)}.read(); }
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

  __device__ void write(u32 x) {
    asm volatile(WIDE_STORE : : "v"(this), "v"(Words{x, x * 3, x * 5, x * 7}) : "memory");
  }

  __device__ Reading read() {
    Words seen;
    asm volatile(WIDE_LOAD : "=v"(seen) : "v"(this) : "memory");
    return {seen.x, seen.y != seen.x * 3 || seen.z != seen.x * 5 || seen.w != seen.x * 7};
  }
};

enum Spread { Contiguous, Scattered, Uniform };

// Workgroup 1 writes, while workgroup 0 counts torn readings and changes. An idle lane makes the accesses masked ones.
template <class Cell, Spread spread>
__global__ void write_while_reading(Cell* cells, u32* counts, u32 step, u32 idle, u32 rounds) {
  if (threadIdx.x == idle) return;
  Cell& cell = cells[spread == Contiguous ? threadIdx.x : spread == Scattered ? threadIdx.x * step % 256 : step];
  u32 torn = 0, changes = 0, last = 0;
  for (u32 round = 1; round <= rounds; round++) {
    if (blockIdx.x) {
      cell.write(round * 0x01010101);
    } else {
      Reading reading = cell.read();
      torn += reading.is_torn, changes += reading.number != last, last = reading.number;
    }
    asm volatile("" : : : "memory");
  }
  atomicAdd(&counts[0], torn), atomicMax(&counts[1], changes);
}

template <class Cell, Spread spread> void tearing(const char* what) {
  repeat_until_interleaved(what, 8, [=] {
    Cell* cells = (Cell*)zeros(256 * sizeof(Cell) / 4);
    u32 *counts = zeros(2), step = 21, rounds = 1 << 14;
    for (u32 idle : {5, 99}) write_while_reading<Cell, spread><<<2, 32>>>(cells, counts, step, idle, rounds);
    std::vector<u32> counted = download(counts, 2);
    REQUIRE(counted[0] == 0, "%s: %u readings were torn", what, counted[0]);
    device_holds("the last write", (u32*)&cells[step], std::vector<u32>{rounds * 0x01010101});
    return counted[1];
  });
}

template <class Cell> void tearing() {
  tearing<Cell, Contiguous>("contiguous"), tearing<Cell, Scattered>("scattered"), tearing<Cell, Uniform>("uniform");
}

// The first workgroup keeps changing a word. The second loads it, and goes one way or the other as a wave.
__global__ void branch_on_a_racing_load(u32* word, u32* out, u32 rounds) {
  u32 t = threadIdx.x, sum = t, changes = 0, last = 0;
  for (u32 i = 0; i < rounds; i++) {
    u32 value = peek(word);
    sum = mix(sum + value), changes += value != last, last = value;
    if (blockIdx.x == 0) poke(word, i % 2 * 9);
    else if (value >= 5) out[64 + t] += sum;
    else if (value > out[t]) out[t] = value;
  }
  if (blockIdx.x) out[128 + t] = changes;
}

inline void one_value_for_a_wave() {
  u32 *word = zeros(1), *out = zeros(192);
  repeat_until_interleaved("one value", 4, [&] {
    branch_on_a_racing_load<<<2, 32>>>(word, out, 4096);
    std::vector<u32> words = download(out, 192);
    for (u32 t = 0; t < 32; t++) {
      REQUIRE(words[t] == 0, "lane %u had %u on the side for less than 5", t, words[t]);
      REQUIRE(words[128 + t] == words[128], "lanes 0 and %u saw different values", t);
    }
    return words[128];
  });
}
