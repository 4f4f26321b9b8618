// What random kernels that exchange data are made of. It follows prelude.h, WAVE and WINDOW.
typedef unsigned char u8;
typedef unsigned short u16;
typedef u64 word2 __attribute__((aligned(4)));
typedef u32 word4 __attribute__((ext_vector_type(4), aligned(4)));

#define INLINE static DEVICE inline __attribute__((always_inline))
#define BOUND(items) __attribute__((amdgpu_flat_work_group_size(1, items)))
#define EXCHANGE(name, bound)                                                                              \
  extern "C" __attribute__((global)) bound void name(u32 *a, u32 *b, u32 *c, u32 *const *links, u32 *out, \
                                                     float *reals, u32 number, int stride, int offset)

// A wave's indices start here in its window, so that they may be negative.
#define ORIGIN 320
#define WORD(base, window, index) (base)[window + ORIGIN + u32(index)]
#define AT(type, base, window, index) ((type *)((base) + window + ORIGIN))[int(index)]
#define PAST(type, words, base, window, index) ((type *)((base) + window + ORIGIN + words))[int(index)]
#define ATOMIC(kind, place, value) __hip_atomic_##kind(&place, value, __ATOMIC_RELAXED, scope)
#define PEEK(place) __hip_atomic_load(&place, __ATOMIC_RELAXED, scope)
#define BALLOT(condition) __builtin_amdgcn_ballot_w64(condition)
#define FIRST(value) u32(__builtin_amdgcn_readfirstlane(value))

static DEVICE u32 variable[32 * WINDOW];

// It binds the compiler, and leaves no instruction.
INLINE void sync() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

INLINE u32 mix(u32 x) { return (x ^ x >> 15) * 0x2c1b3c6du; }
INLINE u32 fold(word2 x) { return x + (x >> 32) * 3; }
INLINE u32 fold(word4 x) { return x.x + x.y * 3 + x.z * 5 + x.w * 7; }
INLINE word2 two(u32 x) { return (u64)~x << 32 | x; }
INLINE word4 four(u32 x) { return {x, x + 1, ~x, x * 3}; }
INLINE float real(u32 x) { return (int)x * 1e-7f; }
// The compiler must not see that the lane is uniform, or it uses `v_readlane`, which reads an inactive lane too.
INLINE u32 shuffle(u32 lane, u32 value) {
  asm("" : "+v"(lane));
  return __builtin_amdgcn_ds_bpermute(lane * 4, value);
}
INLINE u32 swap_if(u32 *place, u32 wanted, u32 value) {
  __hip_atomic_compare_exchange_strong(place, &wanted, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                       __HIP_MEMORY_SCOPE_AGENT);
  return wanted;
}
static DEVICE __attribute__((noinline)) u32 called_load(const u32 *place) { return *place; }
static DEVICE __attribute__((noinline)) void called_store(u32 *place, u32 value) { *place = value; }

// The compiler must not see `done`, or it moves the section out of the loop, where the holder never gets to it.
#define LOCKED(section)                           \
  for (u32 done = 0; !done;) {                    \
    if (swap_if(&out[spare], 0, 1) == 0) {        \
      sync();                                     \
      section;                                    \
      sync();                                     \
      ATOMIC(store, out[spare], 0), done = 1;     \
    }                                             \
    asm volatile("" : "+v"(done) : : "memory");   \
  }

#if defined(__GFX8__) || defined(__GFX9__)
#define BUFFER_FORMAT 0x27000
#define SCALAR_STORE "s_store_dword %[sum], %[base], %[place]\n s_dcache_wb\n s_waitcnt lgkmcnt(0)\n"
#else
#define BUFFER_FORMAT 0x31016000
#define SCALAR_STORE "s_xor_b32 %[sum], %[sum], %[place]\n"
#endif
#define BUFFER(base, index) \
  __builtin_amdgcn_make_buffer_rsrc(base, 0, 1 << 30, BUFFER_FORMAT), (own + ORIGIN + u32(index)) * 4, 0, 0

#if WAVE == 64
typedef u64 mask;
#define BITS "_b64 "
#define EXEC "exec"
#define VCC "vcc"
#else
typedef u32 mask;
#define BITS "_b32 "
#define EXEC "exec_lo"
#define VCC "vcc_lo"
#endif

// Pieces of assembly. `sum` is a scalar, and `value` and `test` have a word for each lane.
#define COMPARE "v_cmp_ne_u32 " VCC ", 0, %[test]\n"
#define NARROW COMPARE "s_and_saveexec" BITS "%[saved], " VCC "\n"
#define NARROW_AGAIN COMPARE "s_and" BITS EXEC ", " EXEC ", " VCC "\n"
#define SAVE "s_mov" BITS "%[saved], " EXEC "\n"
#define RESTORE "s_mov" BITS EXEC ", %[saved]\n"
#define INVERT "s_xor" BITS EXEC ", " EXEC ", %[saved]\n"
#define COUNT "s_mul_i32 %[sum], %[sum], 3\n"
#define CHANGE "v_not_b32 %[value], %[value]\n"
#define HALVE "v_lshrrev_b32 %[test], 1, %[test]\n"
#define SELECT "s_cselect_b32 %[sum], %[sum], 9\n"
#define ASSEMBLY(variable, condition, code)                                                                 \
  {                                                                                                         \
    u32 test = condition, sum = number;                                                                     \
    mask saved;                                                                                             \
    asm volatile(code "s_nop 4"                                                                             \
                 : [value] "+&v"(variable), [test] "+&v"(test), [sum] "+&s"(sum), [saved] "=&s"(saved)      \
                 : [base] "s"(out), [place] "s"(FIRST(spare * 4 + 4))                                       \
                 : "vcc", "scc", "memory");                                                                 \
    variable += sum;                                                                                        \
  }
