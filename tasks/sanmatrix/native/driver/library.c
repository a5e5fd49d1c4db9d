/* The library functions whose calls the optimiser may remove or rewrite, so that none is an event.
 */
#include "driver.h"
#include <stdlib.h>
#include <string.h>

enum { HEAP = 1 << 21, LARGEST = 1 << 17, KEPT_OF_AN_INPUT = 256 };

static _Alignas(64) unsigned char heap[HEAP];
static size_t used;
static uint64_t freed;

void start_heap(void) { used = 64 + (pattern * 64UL), freed = 0; }
uint64_t freed_inputs(void) { return freed; }

void *sanmatrix_allocate(size_t size, size_t alignment, int zeroed) {
  if (!alignment || alignment & (alignment - 1)) sanmatrix_give_up("it asks for no alignment");
  if (size > LARGEST || alignment > LARGEST || used + alignment + size + 192 > HEAP)
    sanmatrix_give_up("it allocates too much");
  used += -(uintptr_t)(heap + used) & (alignment - 1);
  unsigned char *block = memset(heap + used, zeroed ? 0 : pattern, size);
  memcpy(block - sizeof size, &size, sizeof size);
  used += (size + 127) / 64 * 64;
  if (side == SOURCE) add_object(block, size, BLOCK);
  return block;
}

/* An input may be a block of the caller's. */
void sanmatrix_free(void *block) {
  int given = in_arena((uintptr_t)block);
  freed += given ? mix(0, (uintptr_t)block) : 0;
  if (!block || side != SOURCE) return;
  struct object *found = find((uintptr_t)block, 0);
  if (!found || found->dead || !(given || (found->kind == BLOCK && found->start == block)))
    sanmatrix_give_up("it frees what it does not have");
  found->dead = 1;
}

void *sanmatrix_reallocate(unsigned char *block, size_t size, size_t alignment) {
  size_t had = block ? KEPT_OF_AN_INPUT : 0;
  if (block > heap && block < heap + HEAP) memcpy(&had, block - sizeof had, sizeof had);
  had = had < size ? had : size;
  if (!size) sanmatrix_give_up("realloc is asked for nothing");
  sanmatrix_access(block, had, READS, AS_WORDS, 8, 0);
  void *moved = sanmatrix_allocate(size, alignment, 0);
  if (block) memcpy(moved, block, had);
  sanmatrix_free(block);
  return moved;
}

/* These two come before the source's call of the real function. */
void sanmatrix_string(char *text, uint64_t most) {
  for (; most; most--) {
    sanmatrix_access(text, 1, READS, AS_INTEGER, 1, 0);
    if (!*text++) return;
  }
}

void sanmatrix_copies_string(char *to, char *from) {
  sanmatrix_string(from, UINT64_MAX);
  size_t size = strlen(from) + 1;
  if (to < from + size && from < to + size) sanmatrix_give_up("it copies a string onto itself");
  sanmatrix_access(to, size, WRITES, AS_INTEGER, 1, 0);
}

char *sanmatrix_duplicate(char *text, uint64_t most) {
  sanmatrix_string(text, most);
  size_t length = strnlen(text, most);
  return memcpy(sanmatrix_allocate(length + 1, 1, 1), text, length);
}

/* Only the sign of a comparison is given, so the rest follows the pattern. */
int sanmatrix_sign(int order) { return ((order > 0) - (order < 0)) * (1 + (pattern % 7)); }

/* LLVM turns a call with no more than strings and characters in its format into other calls. */
int sanmatrix_format(char *format) {
  if (side != SOURCE) return EVENTFUL;
  sanmatrix_string(format, UINT64_MAX);
  for (char *at = strchr(format, '%'); at && at[1]; at = strchr(at + 2, '%'))
    if (!strchr("sc%", at[1])) return EVENTFUL;
  return REWRITABLE;
}
