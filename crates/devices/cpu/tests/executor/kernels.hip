// The grid is `number` work-items wide and high. Each adds its position, plus one, to its own word.
KERNEL(positions) {
  auto *block = (const __attribute__((address_space(4))) unsigned short *)__builtin_amdgcn_dispatch_ptr() + 2;
  u32 x = GROUP * block[0] + ITEM;
  u32 y = __builtin_amdgcn_workgroup_id_y() * block[1] + __builtin_amdgcn_workitem_id_y();
  u32 z = __builtin_amdgcn_workgroup_id_z() * block[2] + __builtin_amdgcn_workitem_id_z();
  u32 position = (z * number + y) * number + x;
  words[position] += position + 1;
}

// Each workgroup waits for the one before it.
KERNEL(chain) {
  if (ITEM != 0) return;
  u32 before = 0;
  while (GROUP > 0 && !(before = LOAD(&words[GROUP - 1]))) {}
  STORE(&words[GROUP], before + 1);
}

// All `number` workgroups wait for each other, three times.
KERNEL(gather) {
  for (u32 round = 1; round <= 3; round++) {
    barrier();
    if (ITEM == 0) {
      ADD(words, 1);
      while (LOAD(words) < round * number) __builtin_amdgcn_s_sleep(1);
    }
  }
}

// The first wave waits for the last, through LDS, whose volatile accesses look like any others.
KERNEL(wait_for_wave) {
  static SHARED u32 flag;
  if (ITEM == 0) flag = 0;
  barrier();
  if (ITEM == 255) *(volatile u32 *)&flag = number;
  if (ITEM < 64) {
    while (!__atomic_load_n(&flag, __ATOMIC_RELAXED)) {}
    words[ITEM] = flag;
  }
}

// Raises word `number` and waits for the other of the first two.
KERNEL(handshake) {
  STORE(&words[number], 1);
  while (!LOAD(&words[1 - number])) {}
}

// The first 64 work-items never reach the barrier.
KERNEL(stuck) {
  STORE(&words[1], 1);
  if (ITEM < 64) {
    while (!LOAD(words)) {}
  }
  barrier();
}

// Workgroup `number` writes to a wild address, while the others wait for it.
KERNEL(wild) {
  if (GROUP == number) *(volatile u32 *)0x40 = 1;
  while (GROUP != number && !LOAD(words)) {}
}

KERNEL(trap) {
  if (ITEM == number) __builtin_trap();
}

KERNEL(misaligned) { ADD((u32 *)((char *)words + number), 1); }

static DEVICE __attribute__((noinline)) u32 depth(u32 left) {
  volatile u32 kept = left;
  return left ? depth(left - 1) + (kept != 0) : 0;
}

KERNEL(recurse) { words[ITEM] = depth(number); }

KERNEL(halve) { ((float *)words)[ITEM] *= 0.5f; }

KERNEL(churn) {
  u32 index = GROUP * 64 + ITEM, state = words[index];
  for (u32 step = 0; step < number; step++) state = (state ^ state >> 7) * 2654435761u + step;
  words[index] = state;
}
