// A wave that waits lets the others run, whatever its loop looks like. One thread makes that hardest.
#pragma once
#include "common.h"

// Each loop ends once `words[0]` has turned from 0 to 1, and says whether it saw that. `big` is 2^31 - 1.
#define WAIT(name) __device__ inline bool name(u32* words, u32 big)

WAIT(poll) {
  while (!peek(words)) {}
  return true;
}

WAIT(poll_volatile) {
  while (!*(volatile u32*)words) {}
  return true;
}

// The value that these two expect comes from their last result, as in a retry.
WAIT(semaphore) {
  int seen = 1, wanted;
  do wanted = max(seen, 1), seen = atomicCAS((int*)words, wanted, wanted - 1);
  while (seen != wanted);
  return true;
}

WAIT(lock_bit) {
  u32 seen = 0, wanted;
  do wanted = seen | 1, seen = atomicCAS(words, wanted, wanted & ~1);
  while (seen != wanted);
  return true;
}

WAIT(exchange) {
  while (!atomicExch(words, 0)) {}
  return true;
}

WAIT(changing_address) {
  u32 i = 1;
  while (!peek(&words[i % 8])) i++;
  return i % 8 == 0;
}

WAIT(chase) {
  for (u32 next = 0; next != 1;) next = peek(&words[next]);
  return true;
}

// Only the compiler is told that memory may change. The hardware promises that within a workgroup.
WAIT(plain_load) {
  while (!words[0]) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  return true;
}

WAIT(store_meanwhile) {
  for (u32 tries = 0; mix(peek(words)) != mix(1); tries++) words[8 + tries % 8] = tries;
  return true;
}

// The condition passes through the stack.
__device__ __attribute__((optnone, noinline)) bool unoptimised(u32* words, u32) {
  bool is_raised = false;
  while (!is_raised) is_raised = *(volatile u32*)words;
  return is_raised;
}

__device__ __attribute__((noinline)) bool is_raised(u32* words) { return peek(words); }

WAIT(call) {
  while (!is_raised(words)) {}
  return true;
}

WAIT(bounded) {
  for (u32 tries = 0; tries < big; tries++)
    if (peek(words)) return true;
  return false;
}

// The inner loop is short, and the outer has no load of its own.
WAIT(nested) {
  for (u32 seen = 0;;) {
#pragma nounroll
    for (u32 tries = 0; tries < big % 16; tries++) seen |= peek(words);
    if (seen) return true;
  }
}

WAIT(end_the_wave) {
  for (;;) {
    if (!peek(words)) continue;
    poke(&words[32], 1u);
    __builtin_amdgcn_endpgm();
  }
}

// A compiler would give this loop one entry, so it is written out. The branches are on VCC, and EXEC has one lane.
#if defined(__GFX12__)
#define POLL "global_load_b32 %0, %1, off scope:SCOPE_DEV\n s_wait_loadcnt 0\n v_cmp_ne_u32 vcc_lo, 0, %0\n"
#elif defined(__GFX11__)
#define POLL "global_load_b32 %0, %1, off glc\n s_waitcnt vmcnt(0)\n v_cmp_ne_u32 vcc_lo, 0, %0\n"
#elif defined(__gfx942__)
#define POLL "global_load_dword %0, %1, off sc1\n s_waitcnt vmcnt(0)\n v_cmp_ne_u32 vcc, 0, %0\n"
#else
#define POLL "global_load_dword %0, %1, off glc\n s_waitcnt vmcnt(0)\n v_cmp_ne_u32 vcc, 0, %0\n"
#endif

WAIT(irreducible) {
  u32 seen = 1;
  asm volatile("s_cbranch_execz 3f\n s_bitcmp1_b32 %2, 0\n s_cbranch_scc1 2f\n"
               "1:" POLL "s_cbranch_vccnz 3f\n"
               "2:" POLL "s_cbranch_vccz 1b\n 3:"
               : "+&v"(seen)
               : "v"(words), "s"(big)
               : "vcc", "scc", "memory");
  return seen;
}

// Three work-items act in program order. The first sets off the second, for which the third waits.
template <bool (*wait)(u32*, u32), bool is_in_lds>
__global__ void relay(u32* global, u32 first, u32 second, u32 third, u32 big) {
  __shared__ u32 lds[256];
  if (is_in_lds) lds[threadIdx.x] = 0, __syncthreads();
  u32 *words = is_in_lds ? lds : global, me = blockIdx.x * 256 + threadIdx.x;
  global[64 + me] = mix(me);
  if (me == first) poke(&words[16], 1u);
  sync_wave();
  if (me == second) poll(&words[16], big), atomicAdd(words, 1);
  sync_wave();
  if (me == third) global[32] = wait(words, big);
}

template <bool (*wait)(u32*, u32), bool is_in_lds = false, bool crosses_workgroups = !is_in_lds> void waiting() {
  const u32 last = wave_size() - 1, other = crosses_workgroups ? 300 : 130;
  const u32 casts[][3] = {{192, 192, 0},   {last, 192, 0},   {0, 255, last},
                          {last, last, 0}, {last, other, 1}, {255, 0, 64}};
  for (auto [first, second, third] : casts) {
    u32* words = zeros(64 + 512);
    relay<wait, is_in_lds><<<2, 256>>>(words, first, second, third, 0x7fffffff);
    device_holds("the wait's outcome", words + 32, std::vector<u32>{1});
  }
}

// Every wave of the first workgroup loops through a barrier until the last workgroup has run.
__global__ void wait_together(u32* flag, u32* out) {
  if (blockIdx.x == gridDim.x - 1) poke(flag, 1u);
  if (blockIdx.x > 0) return;
  while (!__syncthreads_or(threadIdx.x == 70 && peek(flag))) {}
  out[threadIdx.x] = mix(threadIdx.x);
}

inline void waiting_at_a_barrier() {
  u32* out = zeros(128);
  wait_together<<<3, 128>>>(zeros(1), out);
  device_holds("after the wait", out, tabulate(128, mix));
}

__device__ inline void lock(u32* word) {
  while (atomicCAS(word, 0u, 1u)) {}
  __threadfence();
}

__device__ inline void unlock(u32* word) { __threadfence(), poke(word, 0u); }

// In these the workgroups count, the last one first. Each looks for its number under a lock, which the others need.
#define COUNT(name) __global__ void name(u32* word, volatile u32* count)
#define MINE (gridDim.x - 1 - blockIdx.x)

COUNT(holding_at_the_back_edge) {
  if (threadIdx.x) return;
  lock(word);
  while (*count != MINE) unlock(word), lock(word);
  *count = MINE + 1, unlock(word);
}

COUNT(holding_while_asleep) {
  for (bool is_done = threadIdx.x; !is_done;) {
    lock(word), __builtin_amdgcn_s_sleep(1);
    if ((is_done = *count == MINE)) *count = MINE + 1;
    unlock(word), __builtin_amdgcn_s_sleep(8);
  }
}

// The address changes, so that the loop does not look like a spin.
COUNT(holding_at_barriers) {
  for (u32 i = 0, is_done = 0; !is_done; i++) {
    if (threadIdx.x == 0) lock(word);
    __syncthreads();
    is_done = const_cast<u32*>(count)[i % 2 * 8] + i % 2 * 99 == MINE;
    __syncthreads();
    if (threadIdx.x == 0 && is_done) *count = MINE + 1;
    if (threadIdx.x == 0) unlock(word);
  }
}

template <void (*kernel)(u32*, volatile u32*)> void waiting_under_a_lock() {
  u32* count = zeros(16);
  kernel<<<4, 128>>>(zeros(1), count);
  device_holds("the count", count, std::vector<u32>{4});
}
