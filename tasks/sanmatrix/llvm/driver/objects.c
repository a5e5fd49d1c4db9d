/* Every object that a call may touch, so that an access outside them all ends the input. */
#include "driver.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_OBJECTS = 4096, HEAP = 1 << 20, STRIDE = 2 * BUFFER };
enum kind { VARIABLE, INPUT, BLOCK, LOCAL };

struct object {
  unsigned char *start;
  size_t size;
  enum kind kind;
  enum role role;
  int dead;
  unsigned char *first_content;
};

static struct object objects[MOST_OBJECTS];
static size_t count, variables, buffers, heap_used;
/* At one address on both sides, so that a pointer among the inputs is the same number there. */
static unsigned char *arena;
static _Alignas(64) unsigned char heap[HEAP];

void sanmatrix_variables(void);

static struct object *add(void *start, size_t size, enum kind kind) {
  if (count == MOST_OBJECTS) sanmatrix_give_up();
  objects[count] = (struct object){start, size, kind, PRIVATE, 0, NULL};
  return &objects[count++];
}

/* The object that holds these bytes. With no bytes, its end counts too. */
static struct object *find(const void *address, size_t size) {
  for (struct object *each = objects + count; each-- > objects;) {
    size_t offset = (uintptr_t)address - (uintptr_t)each->start;
    if (each->start && offset <= each->size && size <= each->size - offset) return each;
  }
  return NULL;
}

void sanmatrix_variable(void *start, uint64_t size, int role) {
  struct object *made = add(start, size, VARIABLE);
  made->role = role;
  made->first_content = role == PRIVATE ? malloc(size + 1) : NULL;
  if (made->first_content) memcpy(made->first_content, start, size);
}

void prepare_objects(void) {
  void *wanted = (void *)0x2000000000; // NOLINT(performance-no-int-to-ptr)
  arena = mmap(wanted, (size_t)STRIDE * (BUFFERS + 2), PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (arena != wanted) exit(3);
  sanmatrix_variables();
  variables = count;
}

void reset_objects(void) {
  count = variables;
  buffers = heap_used = 0;
  for (struct object *each = objects; each < objects + variables; each++)
    if (each->first_content) memcpy(each->start, each->first_content, each->size);
  for (struct object *each = objects; each < objects + variables; each++)
    if (each->role == SHARED) fill(each->start, each->size);
}

unsigned char *new_buffer(size_t size) {
  size_t first = buffers + 1;
  size_t places = (size / STRIDE) + 1;
  if (buffers + places > BUFFERS) return NULL;
  buffers += places;
  return add(arena + (STRIDE * first), size, INPUT)->start;
}

void *sanmatrix_malloc(size_t size) {
  if (size > HEAP / 16 || heap_used + size + 128 > HEAP) sanmatrix_give_up();
  void *block = memset(heap + heap_used, pattern, size);
  heap_used += (size + 127) / 64 * 64;
  return add(block, size, BLOCK)->start;
}

void *sanmatrix_calloc(size_t number, size_t size) {
  if (number > HEAP || size > HEAP) sanmatrix_give_up();
  return memset(sanmatrix_malloc(number * size), 0, number * size);
}

/* An input may be a block of the caller's. */
void sanmatrix_free(void *block) {
  struct object *found = find(block, 0);
  if (!block) return;
  if (!found || found->start != block || found->dead ||
      (found->kind != BLOCK && found->kind != INPUT))
    sanmatrix_give_up();
  found->dead = 1;
}

void sanmatrix_access(const void *address, uint64_t size, int writes) {
  struct object *found = find(address, size);
  if (size && (!found || found->dead || (writes && found->role == CONSTANT))) sanmatrix_give_up();
}

void sanmatrix_string(const char *text) {
  do sanmatrix_access(text, 1, 0);
  while (*text++);
}

void sanmatrix_within(const char *base, const char *derived, int forwards) {
  struct object *own = find(base, 1) ? find(base, 1) : find(base, 0);
  size_t offset = own ? (uintptr_t)derived - (uintptr_t)own->start : 0;
  if (base != derived && (!own || own->dead || offset > own->size || (forwards && derived < base)))
    sanmatrix_give_up();
}

void sanmatrix_address(const void *pointer) {
  struct object *found = find(pointer, 0);
  if (pointer && (!found || found->kind != INPUT)) sanmatrix_give_up();
}

uint64_t sanmatrix_frame(void) { return count; }
void sanmatrix_copy(void *start, uint64_t size) { add(start, size, LOCAL); }

void sanmatrix_local(void *start, uint64_t size) {
  if (size > HEAP) sanmatrix_give_up();
  add(memset(start, pattern, size), size, LOCAL);
}

void sanmatrix_lifetime(void *start, int begins) {
  struct object *found = find(start, 0);
  if (!found || found->kind != LOCAL) sanmatrix_give_up();
  found->dead = !begins;
  memset(found->start, pattern, found->size);
}

void sanmatrix_leave(uint64_t depth) {
  size_t kept = depth;
  for (size_t i = depth; i < count; i++)
    if (objects[i].kind != LOCAL) objects[kept++] = objects[i];
  count = kept;
}

static uint64_t digest(const struct object *object, int depth);

static uint64_t portable_at(uint64_t address, int depth) {
  /* The program, its heap and its stack lie in this range, and not alike on both sides. */
  if (address >> 40 == 0 || address >> 48) return address;
  struct object *found = find((void *)address, 1); // NOLINT(performance-no-int-to-ptr)
  if (!found || found->kind != BLOCK || found->dead || depth > 3) return 1;
  return mix(address - (uintptr_t)found->start, digest(found, depth + 1));
}

static uint64_t digest(const struct object *object, int depth) {
  uint64_t sum = 0;
  for (size_t at = 0; at < object->size; at += 8) {
    uint64_t word = 0;
    memcpy(&word, object->start + at, object->size - at < 8 ? object->size - at : 8);
    sum = mix(sum, portable_at(word, depth));
  }
  return sum;
}

uint64_t portable(uint64_t address) { return portable_at(address, 0); }

uint64_t memory_digest(void) {
  uint64_t sum = 0;
  for (struct object *each = objects; each < objects + count; each++)
    if (each->role == SHARED || (each->kind == INPUT && !each->dead))
      sum = mix(sum, digest(each, 0));
  return sum;
}
