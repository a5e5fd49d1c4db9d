/* A bump allocator. On Linux matrix.toml describes it, and elsewhere it tells ASan by itself which
 * of its bytes are handed out. */
#include "../include/refrt.h"
#include <stdalign.h>
#include <stdlib.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif

#if __has_feature(address_sanitizer) && !defined(__linux__)
#include <sanitizer/asan_interface.h>
#define FORBID __asan_poison_memory_region
#define PERMIT __asan_unpoison_memory_region
/* Each block is followed by this many bytes at least, so that an overflow hits no neighbour. */
enum { GAP = 16 };
#else
#define FORBID(start, size) ((void)0)
#define PERMIT(start, size) ((void)0)
enum { GAP = 0 };
#endif

enum { ALIGNMENT = 16 };

struct rt_arena {
  size_t used, capacity;
  alignas(ALIGNMENT) unsigned char bytes[];
};

rt_arena *rt_arena_new(size_t capacity) {
  rt_arena *arena = capacity < SIZE_MAX / 2 ? malloc(sizeof *arena + capacity) : NULL;
  if (!arena) abort();
  arena->capacity = capacity - (capacity % ALIGNMENT);
  rt_arena_reset(arena);
  return arena;
}

void *rt_arena_alloc(rt_arena *arena, size_t size) {
  size_t left = arena->capacity - arena->used;
  if (size > left || left - size < GAP) return NULL;
  unsigned char *block = arena->bytes + arena->used;
  arena->used += ((size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT) + GAP;
  PERMIT(block, size);
  return block;
}

void rt_arena_reset(rt_arena *arena) {
  arena->used = 0;
  FORBID(arena->bytes, arena->capacity);
}

void rt_arena_free(rt_arena *owned_arena) { free(owned_arena); }
