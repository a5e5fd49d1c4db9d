/* The meter is preloaded into a runtime that is watched. It tells what cannot be seen from outside,
 * plants the leaks of the controls, and finds the stacks of what grows.
 *
 * SANMATRIX_METER names a file that all processes map. kinds/reliability/meter.py is its other
 * side. With OWN_HEAP the meter stands before the C library's allocator, and otherwise it asks the
 * sanitizer's. */
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define WEAK __attribute__((weak, visibility("default")))
/* The function that the program would have called without us. */
#define NEXT(name)                                                                                 \
  ({                                                                                               \
    static void *found;                                                                            \
    if (!found) found = dlsym(RTLD_NEXT, #name);                                                   \
    (__typeof__(name) *)found;                                                                     \
  })

enum mode { COUNT, PLANT, TRACE };
enum resource { DESCRIPTORS, THREADS, HEAP, MAPPINGS };
enum { SLOTS = 1 << 16, SITES = 1 << 14, STACK_TEXT = 2048 };

/* One process. `heap` is negative if its allocator is not one that can be asked. */
struct slot {
  int64_t pid, asked, heap, mapped;
};

/* A site is a resource and a stack. `live` is how much of what it acquired is still held. */
struct shared {
  int64_t mode, samples, sites;
  struct slot slots[SLOTS];
  int64_t live[SITES];
  char stacks[SITES][STACK_TEXT];
};

extern volatile struct shared *shared;
extern int tracing;

void start_planting(void);
void start_tracing(void);
void hold(enum resource resource, uintptr_t key, size_t amount);
void drop(enum resource resource, uintptr_t key);
