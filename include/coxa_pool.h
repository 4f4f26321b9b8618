/* Tells `coxa check` which parts of an allocation a pool allocator has handed out. Copy this file into your project.
 *
 * Under any other runtime, and under `coxa run`, the calls do nothing. They take effect for the work that is queued
 * after them, so a block may be marked as freed while earlier kernels are still to use it.
 *
 * Before glibc 2.34, link with -ldl.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef COXA_POOL_H
#define COXA_POOL_H

#include <dlfcn.h>
#include <stddef.h>

static inline void coxa_mark_(int what, const void *start, size_t bytes) {
  typedef void (*function)(int, const void *, size_t);
  static void *found;
  static int has_looked;
  if (!__atomic_load_n(&has_looked, __ATOMIC_ACQUIRE)) {
    /* The null handle is RTLD_DEFAULT, which strict C does not declare. */
    void *address = dlsym(NULL, "coxa_mark_memory");
    if (!address) dlerror();
    __atomic_store_n(&found, address, __ATOMIC_RELAXED);
    __atomic_store_n(&has_looked, 1, __ATOMIC_RELEASE);
  }
  function mark = __extension__(function) __atomic_load_n(&found, __ATOMIC_RELAXED);
  if (mark) mark(what, start, bytes);
}

/* From now on, kernels may touch this range only within its blocks. It drops any blocks that the range had. */
static inline void coxa_mark_pool(const void *start, size_t bytes) { coxa_mark_(0, start, bytes); }

/* Hands out a block, whose bytes are uninitialised. It replaces any blocks that it overlaps. */
static inline void coxa_mark_allocated(const void *start, size_t bytes) { coxa_mark_(1, start, bytes); }

/* Takes back the block that starts here. */
static inline void coxa_mark_freed(const void *start) { coxa_mark_(2, start, 0); }

#endif
