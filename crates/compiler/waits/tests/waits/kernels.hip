// Kernels whose every wait guards a loaded register, apart from those of barriers and of functions' starts and ends.

KERNEL(gather) {
  u32 sum = 0;
#pragma unroll 4
  for (u32 i = 0; i < number; i++) sum = sum * 3 + words[words[ITEM + 64 * i]];
  words[ITEM] = sum;
}

KERNEL(exchange) {
  SHARED u32 tile[512];
  tile[ITEM] = words[ITEM];
  tile[ITEM + 256] = words[ITEM + number];
  barrier();
  words[ITEM] = tile[ITEM ^ 1] / (tile[ITEM ^ number] | 1) + __builtin_amdgcn_ds_bpermute(4 * number, ITEM);
}

KERNEL(halves) {
  _Float16* halves = (_Float16*)words;
  if (ITEM < number) halves[ITEM] = halves[3 * ITEM + 1] * halves[5 * ITEM + number] + halves[GROUP];
}

KERNEL(either_space) {
  SHARED u32 tile[256];
  tile[ITEM] = number;
  u32* pointer = ITEM & number ? tile : words;
  words[ITEM] = ADD(words + 999, pointer[ITEM ^ 1]) + 1;
}

KERNEL(on_the_stack) {
  u32 table[80];
  for (u32 i = 0; i < number; i++) table[i] = words[i + ITEM];
  words[ITEM] = table[words[ITEM]] + 1;
}

static DEVICE __attribute__((noinline)) u32 fetch(u32* words, u32 index) { return words[index * 3]; }

KERNEL(calls) { words[ITEM] = fetch(words, words[ITEM]) + number; }
