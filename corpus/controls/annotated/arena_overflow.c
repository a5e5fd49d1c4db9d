// sanmatrix: finding use-after-poison
//
// The byte lies inside the arena's one allocation, so only the arena's annotations can forbid it.
#include "refrt.h"

int main(void) {
  rt_arena *arena = rt_arena_new(256);
  volatile char *block = rt_arena_alloc(arena, 10);
  block[10] = 1;
  rt_arena_free(arena);
  return 0;
}
