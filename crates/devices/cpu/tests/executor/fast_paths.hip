// Each kernel reads the first 4,096 words, and writes those after them. There are 64 work-items in each workgroup.
template <class T, int N> using Vec = T __attribute__((ext_vector_type(N)));
using Half2 = Vec<_Float16, 2>;

#define OUT (words + 4096 + 1024 * GROUP)
#define AS(Type, value) __builtin_bit_cast(Type, value)

// Through LDS, by rows with padding, backwards, under a mask, and at addresses from memory.
template <class Record> __attribute__((device, always_inline)) void copy(u32* words, u32 number) {
  SHARED Record tile[256];
  auto *in = (Record*)words, *out = (Record*)OUT;
  u32 item = ITEM, shuffled = (item * (words[0] | 1) + number) % 64;
  tile[item / 8 * 9 + item % 8] = in[item / 4 * 7 + item % 4 + GROUP];
  tile[80 + shuffled] = in[words[item] % 200];
  barrier();
  out[63 - item] = tile[item / 8 * 9 + item % 8];
  if (words[item] & 4) out[64 + item] = tile[80 + item];
  if (item < number) out[128 + shuffled] = in[2 * item];
}
KERNEL(copy_pairs) { copy<Vec<u32, 2>>(words, number); }
KERNEL(copy_quads) { copy<Vec<u32, 4>>(words, number); }

// Only the first lanes are inside LDS, so the others' stores are dropped and their loads give zero.
KERNEL(copy_past_lds) {
  SHARED Vec<u32, 4> tile[64];
  auto* place = (__attribute__((address_space(3))) Vec<u32, 4>*)(16 * (ITEM + number));
  tile[ITEM] = 1;
  barrier();
  *place = ((Vec<u32, 4>*)words)[ITEM];
  barrier();
  ((Vec<u32, 4>*)OUT)[ITEM] = *place;
  OUT[512 + ITEM] = tile[63 - ITEM].y;
}

// Blocks of 16 bytes, each with a scale, as quantised weights are.
KERNEL(scaled_bytes) {
  SHARED float sums[64];
  float sum = 0;
  for (u32 block = ITEM / 4; block < number; block += 16) {
    const u32 *a = words + 5 * (block + number * GROUP), *b = words + 2048 + 5 * block;
#ifdef __GFX11__
    int dot = __builtin_amdgcn_sudot4(true, a[1 + ITEM % 4], true, b[1 + ITEM % 4], 0, false);
#else
    int dot = __builtin_amdgcn_sdot4(a[1 + ITEM % 4], b[1 + ITEM % 4], 0, false);
#endif
    sum += float(*(const _Float16*)a) * float(AS(Half2, *b).y) * dot;
  }
  sums[ITEM] = sum;
  barrier();
  if (ITEM < 4) OUT[ITEM] = AS(u32, sums[ITEM] + sums[63 - ITEM] + sums[17] + 0.0f);
  if (ITEM == 9) OUT[4] = AS(u32, sum) + words[ITEM + 100];
}

// A later store hides an earlier one only in some workgroups, lanes or bytes.
KERNEL(overwritten) {
  SHARED u32 rows[4][64];
  for (u32 row = 0; row < 4; row++) rows[row][ITEM] = words[64 * row + ITEM];
  barrier();
  if (GROUP == 1) rows[0][63 - ITEM] = 5;
  if (words[ITEM] & 1) rows[1][ITEM] = 6;
  ((unsigned char*)&rows[2][ITEM])[0] = 7;
  if (ITEM < 3) rows[3][ITEM + 8] = ITEM;
  barrier();
  for (u32 row = 0; row < 4; row++) OUT[64 * row + ITEM] = rows[row][ITEM ^ 1];
}

// Fields of small records, whose spans are no whole number of registers.
KERNEL(fields) {
  auto* bytes = (const unsigned char*)words + GROUP;
  OUT[ITEM] = bytes[3 * ITEM] + (bytes[500 + 4 * ITEM] << 8) + (((const unsigned short*)words)[600 + 3 * ITEM] << 16);
  OUT[64 + ITEM] = words[700 + 3 * ITEM] ^ words[1300 - 2 * ITEM];
}

KERNEL(byte_tables) {
  u32 high = words[ITEM], low = words[64 + ITEM], selectors = words[128 + 64 * GROUP + ITEM];
  OUT[ITEM] = __builtin_amdgcn_perm(high, low, selectors & 0x07070707);
  OUT[64 + ITEM] = __builtin_amdgcn_perm(0x71593526, 0xf6eaddcf, selectors & 0x0f0f0f0f);
}

KERNEL(halves) {
  Half2 chain = 0;
  float dot = 0, from_memory = AS(float, words[ITEM] & 0x807fffff);
#pragma unroll
  for (u32 step = 0; step < 6; step++) {
    Half2 a = AS(Half2, words[64 * step + ITEM]), b = AS(Half2, words[1024 + 64 * (step + GROUP) + ITEM]);
    chain = __builtin_elementwise_fma(a, b, chain);
    dot = __builtin_amdgcn_fdot2(a, b, dot, false);
    from_memory = __builtin_amdgcn_fdot2(a, b, from_memory, false);
    OUT[128 * step + ITEM] = AS(u32, chain) ^ __builtin_popcount(AS(u32, a));
    OUT[128 * step + 64 + ITEM] = AS(u32, dot) + 3 * AS(u32, from_memory);
  }
}

// `kept` is last used at the top of the loop, and the values after it need slots of their own.
KERNEL(kept_in_a_loop) {
  SHARED u32 row[64];
  u32 kept = words[ITEM], sum = 0;
  for (u32 round = 0; round < number; round++) {
    barrier();
    row[ITEM] = kept + round;
    barrier();
    u32 first = row[63 - ITEM];
    barrier();
    u32 second = row[ITEM ^ 5] * first;
    barrier();
    sum = 3 * sum + (first ^ second);
  }
  OUT[ITEM] = sum;
}
