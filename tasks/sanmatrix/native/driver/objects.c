/* Every object that the source may touch, so that an access outside them all ends the input. */
#include "driver.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SLOT = 8192, SLOTS = 64, BEFORE = 512, MOST_OBJECTS = 4096, MOST_SHARED = 1024 };
enum { MOST_CHECKED = 1 << 16, MOST_READ = 1 << 14, FLAGS = 1 << 20 };

/* Inputs are the variables that all sides share, and then slots of the arena. The arena is always
 * at one address, so that an input means the same in each process. */
static struct object inputs[MOST_SHARED + SLOTS], objects[MOST_OBJECTS];
static struct object *in_slot[SLOTS];
static size_t input_count, shared_count, slots_used, count, variable_count, flags_used;
static unsigned char *arena;
static unsigned char arena_flags[SLOT * SLOTS], flags[FLAGS], filled[MOST_CHECKED];
/* The variables of the targets, which only need their first content again. */
static struct object others[MOST_OBJECTS];
static size_t other_count;

void sanmatrix_variables_0(void), sanmatrix_variables_1(void), sanmatrix_variables_2(void);

static struct object made(void *start, size_t size, enum kind kind) {
  return (struct object){
      .start = start, .base = start, .size = size, .kind = kind, .low = size, .writer = NOBODY};
}

struct object *add_object(void *start, size_t size, enum kind kind) {
  if (count == MOST_OBJECTS) sanmatrix_give_up("it has too many objects");
  objects[count] = made(start, size, kind);
  return &objects[count++];
}

/* The program, its heap and its stack lie in this range, and not alike on both sides. */
int is_an_address(uint64_t value) { return value >> 40 && !(value >> 48); }
int in_arena(uint64_t address) { return address - (uintptr_t)arena < (size_t)SLOT * SLOTS; }
int sanmatrix_is_input(void *pointer) { return in_arena((uintptr_t)pointer); }
struct object *each_input(size_t index) { return index < input_count ? &inputs[index] : NULL; }

static int holds(const struct object *object, uint64_t address, size_t size) {
  size_t offset = address - (uintptr_t)object->start;
  return offset <= object->size && size <= object->size - offset;
}

/* The object that holds these bytes. With no bytes, its end counts too. */
struct object *find(uint64_t address, size_t size) {
  if (in_arena(address)) {
    size_t slot = (address - (uintptr_t)arena) / SLOT;
    return slot < slots_used && holds(in_slot[slot], address, size) ? in_slot[slot] : NULL;
  }
  if (address < 4096) return NULL;
  for (struct object *each = objects + count; each-- > objects;)
    if (holds(each, address, size)) return each;
  for (struct object *each = inputs; each < inputs + shared_count; each++)
    if (holds(each, address, size)) return each;
  return NULL;
}

void sanmatrix_variable(void *start, uint64_t size, int how, const char *name) {
  if (input_count == MOST_SHARED || count == MOST_OBJECTS || other_count == MOST_OBJECTS) exit(3);
  struct object *one = how & SHARED     ? &inputs[input_count++]
                       : side == SOURCE ? &objects[count++]
                                        : &others[other_count++];
  *one = made(start, size, how & SHARED ? INPUT : VARIABLE);
  one->name = name, one->constant = how & CONSTANT, one->internal = how & INTERNAL;
  one->exclusive = how & (CONSTANT | NOT_POINTED_TO);
  one->set = how & SHARED ? calloc(size + 1, 1) : NULL;
  one->first_content = how ? NULL : malloc(size + 1);
  if (one->first_content) memcpy(one->first_content, start, size);
}

void prepare_objects(void) {
  void *wanted = (void *)0x2000000000; // NOLINT(performance-no-int-to-ptr)
  arena = mmap(wanted, (size_t)SLOT * SLOTS, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
               -1, 0);
  if (arena != wanted) exit(3);
  side = SOURCE, sanmatrix_variables_0();
  side = COUNTED, sanmatrix_variables_1();
  side = REAL, sanmatrix_variables_2();
  shared_count = input_count, variable_count = count;
  memset(filled, FILLER, sizeof filled);
  clear_inputs(1);
}

void clear_inputs(int all) {
  if (all) memset(arena, FILLER, (size_t)SLOT * SLOTS);
  for (struct object *each = inputs; each < inputs + input_count; each++)
    if (all)
      memset(each->start, FILLER, each->size);
    else if (each->low < each->high)
      memset(each->start + each->low, FILLER, each->high - each->low);
  struct object *own = side == SOURCE ? objects : others;
  for (size_t i = 0; i < (side == SOURCE ? variable_count : other_count); i++)
    if (own[i].first_content) memcpy(own[i].start, own[i].first_content, own[i].size);
}

void forget_objects(void) {
  for (struct object *each = inputs; each < inputs + input_count; each++) {
    if (each->low < each->high) memset(each->set + each->low, 0, each->high - each->low);
    each->low = each->size, each->high = 0, each->writer = NOBODY;
  }
  input_count = shared_count, count = variable_count;
  slots_used = flags_used = 0;
}

/* The end of each slot is no part of its object, so that no end is the start of another. */
struct object *new_input(size_t least) {
  size_t slots = ((least + BEFORE + 64) / SLOT) + 1;
  if (slots > SLOTS - slots_used) return NULL;
  struct object *one = &inputs[input_count++];
  *one = made(arena + (SLOT * slots_used), (SLOT * slots) - 64, INPUT);
  one->base += BEFORE;
  one->set = arena_flags + (SLOT * slots_used);
  while (slots--) in_slot[slots_used++] = one;
  return one;
}

static void mark_set(struct object *object, size_t offset, size_t size) {
  memset(object->set + offset, 1, size);
  object->low = offset < object->low ? offset : object->low;
  object->high = offset + size > object->high ? offset + size : object->high;
}

/* What the callee wrote is decided when the source reads it. A `size` of 0 stands for all. */
void let_callee_write(struct object *object, int entry, unsigned char *from, size_t size) {
  if (!object->set && flags_used + object->size > FLAGS)
    sanmatrix_give_up("it has too many objects");
  if (!object->set) {
    object->set = flags + flags_used, flags_used += object->size;
    mark_set(object, 0, object->size);
  }
  if (size) mark_set(object, from - object->start, size);
  if (size)
    memset(object->set + (from - object->start), 0, size);
  else if (object->low < object->high)
    memset(object->set + object->low, 0, object->high - object->low);
  object->writer = entry, object->written_through = from;
}

static void set_bytes(struct object *object, size_t offset, unsigned size, uint64_t value) {
  unsigned char *at = object->start + offset;
  memcpy(at, &value, size);
  mark_set(object, offset, size);
  int first = object->writer == NOBODY;
  note_write(object->writer, first ? (long)(uintptr_t)at : at - object->written_through, size,
             value);
}

/* Most patterns of ten bytes are no number, so it starts as a double. */
static void give_extended(struct object *object, size_t offset) {
  union {
    uint64_t words[2];
    double narrow;
    long double wide;
  } number = {.words = {next_value(AS_DOUBLE, 8, 0)}};
  number.wide = (long double)number.narrow / (choose() % 2 ? 3 : 1);
  set_bytes(object, offset, 8, number.words[0]);
  set_bytes(object, offset + 8, 2, number.words[1] & 0xffff);
}

static void give_value(struct object *object, size_t offset, unsigned size, enum type type,
                       uint64_t below) {
  unsigned char *at = object->start + offset;
  uint64_t value = 0;
  if (type == AS_WORDS) type = size == 8 && choose() % 2 ? AS_POINTER : AS_INTEGER;
  if (type != AS_POINTER) value = next_value(type, size, below);
  struct object *pointee = type == AS_POINTER ? next_pointer(0, 0, &value) : NULL;
  if (pointee) pointee->holder = object, pointee->held_at = at - object->base;
  if (pointee && object->kind != INPUT) pointee->name = "what a callee gave";
  set_bytes(object, offset, size, value);
}

/* A read is in pieces of `step` bytes. A number that it takes from an input stays under `below`. */
void sanmatrix_access(void *address, uint64_t size, int how, int type, uint64_t step,
                      uint64_t below) {
  if (side != SOURCE || !size) return;
  struct object *found = find((uintptr_t)address, size);
  if (!found || found->dead || (how == WRITES && found->constant))
    sanmatrix_give_up("it leaves the memory that it has");
  if (!found->set || how == CHECKS) return;
  size_t offset = (unsigned char *)address - found->start;
  if (how == WRITES) mark_set(found, offset, size);
  if (how == READS && size > MOST_READ) sanmatrix_give_up("it reads more than an input has");
  for (size_t at = offset; how == READS && at < offset + size;) {
    size_t whole = type == AS_WORDS && at % 8 ? 1 : step;
    whole = whole <= offset + size - at && !memchr(found->set + at, 1, whole) ? whole : 1;
    if (type == AS_EXTENDED && whole == step)
      give_extended(found, at);
    else if (!found->set[at])
      give_value(found, at, whole, whole == step ? type : AS_INTEGER, below);
    at += whole;
  }
}

void name_of(char *text, const struct object *object,
             uint64_t address) { // NOLINT(misc-no-recursion)
  char holder[LINE] = "";
  long offset = (long)(address - (uintptr_t)object->base);
  if (!object->name && object->holder)
    name_of(holder, object->holder, (uintptr_t)object->holder->base + object->held_at);
  (void)snprintf(text, LINE, "%.300s[%ld]", object->name ? object->name : holder, offset);
}

void check_untouched(void) {
  for (struct object *each = inputs; each < inputs + input_count; each++) {
    size_t high = each->low < each->high ? each->high : each->low;
    if (each->size > MOST_CHECKED || each->dead || each->unrooted & UNROOTED) continue;
    if (memcmp(each->start, filled, each->low) == 0 &&
        memcmp(each->start + high, filled, each->size - high) == 0)
      continue;
    size_t at = 0;
    while (each->start[at] == FILLER || (at >= each->low && at < high)) at++;
    char place[LINE];
    name_of(place, each, (uintptr_t)each->start + at);
    differs("the target writes %d to %s, and the source nothing", each->start[at], place);
  }
}

/* The end of one object may be the start of another. */
static struct object *owner(const void *pointer) {
  struct object *found = find((uintptr_t)pointer, 1);
  return found ? found : find((uintptr_t)pointer, 0);
}

void sanmatrix_within(const char *base, const char *derived, int forwards) {
  struct object *own = owner(base);
  if (base != derived &&
      (!own || own->dead || !holds(own, (uintptr_t)derived, 0) || (forwards && derived < base)))
    sanmatrix_give_up("it leaves the memory that it has");
}

/* Inputs lie at the same addresses on each side, and other objects do not. */
void sanmatrix_compared(const char *one, const char *other) {
  if ((one && !in_arena((uintptr_t)one)) || (other && !in_arena((uintptr_t)other)))
    sanmatrix_within(one, other, 0);
}

/* Locals and blocks move with the pattern, so that what depends on their address is left out. */
void sanmatrix_address(const void *pointer) {
  struct object *found = find((uintptr_t)pointer, 0);
  if (found ? found->kind == VARIABLE : is_an_address((uintptr_t)pointer))
    sanmatrix_give_up("it computes with an address that differs between the sides");
}

uint64_t object_count(void) { return count; }

void forget_locals(uint64_t depth) {
  size_t kept = depth;
  for (size_t i = depth; i < count; i++)
    if (objects[i].kind != LOCAL && objects[i].kind != ARGUMENTS) objects[kept++] = objects[i];
  count = kept;
}

void sanmatrix_copy(void *start, uint64_t size) { add_object(start, size, LOCAL); }

void sanmatrix_local(void *start, uint64_t size) {
  if (size > FLAGS) sanmatrix_give_up("it has too large a local");
  add_object(memset(start, pattern, size), size, LOCAL);
}

void sanmatrix_lifetime(void *start, int begins) {
  struct object *found = owner(start);
  if (!found || found->kind != LOCAL) sanmatrix_give_up("it leaves the memory that it has");
  found->dead = !begins, found->set = NULL;
  memset(found->start, pattern, found->size);
  drop_kept();
}
