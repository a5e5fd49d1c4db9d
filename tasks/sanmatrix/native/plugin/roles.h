// What the wrappers of a heap's functions and the runtime in ../heaps agree on.
#pragma once
#include <stdint.h>

// A role is one entry of a heap's description. These are its keys in matrix.toml.
// NOLINTNEXTLINE(performance-enum-size)
enum role_kind {
  ALLOCATE,
  REALLOCATE,
  RESIZE,
  FREE,
  DESTROY,
  RESET,
  SETTLE,
  WALK,
  COLLECT,
  READY,
  SIZE_OF,
  RETAIN,
  RELEASE,
  ALIVE,
  LOCKED,
  INSIDE,
  COUNT_AT,
  ROLE_KINDS
};

// A call is an array of words. Each argument has a slot by its name in the description, and those
// without a name follow in their order. The words after the slots are the runtime's.
// NOLINTNEXTLINE(performance-enum-size)
enum slot {
  RESULT,
  OBJECT,
  SIZE,
  COUNT,
  OLD_SIZE,
  STEPS,
  MAY_MOVE,
  FIRST_BOUND,
  MOST_BOUND = 4,
  FIRST_OTHER = FIRST_BOUND + MOST_BOUND,
  MOST_OTHER = 6,
  SLOTS = FIRST_OTHER + MOST_OTHER,
  CALL_WORDS = SLOTS + 6
};

// Each module has one for each role whose function it defines or calls.
struct role {
  const char *heap_name;
  // Calls the function with these slots. It is null if they cannot hold its arguments.
  void (*invoke)(uint64_t *slots);
  // Its place in the heap's description, and a bit for each slot that it fills.
  int64_t kind, number, filled;
  // The largest size that it takes, and the bytes that an object has beside those asked for.
  int64_t most, extra;
  // Whether it has a result, whether that is negated, and whether ASan is absent from its code.
  int64_t returns, negated, blind;
  // Of the whole heap: a bit for each kind of role that it has, and its settings.
  int64_t kinds, redzone, quarantine, count_at;
  // The runtime's.
  struct heap *heap;
};

// A function that may hand out pieces of a larger block. ../witness/pools.c follows its first
// calls. NOLINTNEXTLINE(performance-enum-size)
enum { MOST_SIZES = 3, POOL_SAMPLES = 48 };

struct candidate {
  int64_t samples_left;
  // Its description if each of its integers is the size, and last if its pieces have a fixed size.
  const char *descriptions[MOST_SIZES + 1];
  struct sample *samples;
};
