/* An arena's blocks are apart, last until it is reset, and end when it is full. */
#include "check.h"

static unsigned char *filled(rt_arena *arena, size_t size, unsigned char value) {
  unsigned char *block = rt_arena_alloc(arena, size);
  CHECK(block != NULL);
  for (size_t i = 0; i < size; i++) block[i] = value;
  return block;
}

int main(void) {
  rt_arena *arena = rt_arena_new(128);
  const unsigned char *first = filled(arena, 17, 1);
  const unsigned char *second = filled(arena, 32, 2);
  CHECK(first[16] == 1 && second[0] == 2);
  CHECK(rt_arena_alloc(arena, 80) == NULL);

  rt_arena_reset(arena);
  CHECK(rt_arena_alloc(arena, 129) == NULL);
  CHECK(filled(arena, 80, 3) == first);
  rt_arena_free(arena);
  CHECK(rt_live_objects() == 0);
  return 0;
}
