/* What could be seen of the source's run, in order. A target's run is read against it.
 *
 * Nothing is known of a target's objects. So memory is noted as a path from a pointer that both
 * sides hand over, and the target's own pointers are followed along the same path. */
#include "driver.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MOST_ENTRIES = 1 << 15, MOST_WRITES = 1 << 14, MOST_SEEN = 4096, DEEPEST = 4 };
enum role { EVENT, VALUE, ANSWER, MEMORY };

struct entry {
  enum role role;
  int is_volatile;
  const char *label;
  /* For memory, the entry of the pointer that leads to it. */
  int parent;
  long offset;
  unsigned size;
  /* Only the bits of `mask` are compared. */
  uint64_t value, mask;
};

static struct entry entries[MOST_ENTRIES], kept[MOST_ENTRIES];
static uint64_t seen[MOST_ENTRIES];
static int count, kept_count, next, last_event, in_volatile;
/* The end of the source's last rewritable call, and whether the running side is in one. */
static int rewritable_end, in_rewritable;

/* What the inputs hold at first, and what callees write through the arguments of their entries. */
static struct write {
  int writer;
  unsigned size;
  long offset;
  uint64_t value;
} writes[MOST_WRITES];
static int write_count;
char difference[3 * LINE];

static unsigned char *at(uint64_t address) {
  return (unsigned char *)address; // NOLINT(performance-no-int-to-ptr)
}

void differs(const char *format, ...) {
  va_list rest;
  va_start(rest, format);
  (void)vsnprintf(difference, sizeof difference, format, rest);
  va_end(rest);
  end(DIFFERS);
}

void start_script(void) {
  next = in_volatile = in_rewritable = 0, last_event = NOBODY;
  if (side == SOURCE) count = write_count = rewritable_end = 0;
}

void in_rewritable_call(int inside) {
  if (side == SOURCE && in_rewritable) rewritable_end = count;
  in_rewritable = inside;
}

int may_be_rewritten(void) { return in_rewritable || next < rewritable_end; }

void keep_script(void) { memcpy(kept, entries, (kept_count = count) * sizeof *kept); }

int mask_script(void) {
  if (count != kept_count) return 0;
  for (int i = 0; i < count; i++) {
    struct entry *now = &entries[i];
    if (now->role != kept[i].role || now->label != kept[i].label || now->parent != kept[i].parent ||
        now->offset != kept[i].offset || (now->role == ANSWER && now->value != kept[i].value))
      return 0;
    now->mask &= kept[i].mask;
    /* A number that changes at all is left out. Memory and a struct's word have padding. */
    for (unsigned byte = 0; byte < 64; byte += 8)
      if ((now->value ^ kept[i].value) >> byte & 0xff) now->mask &= ~(0xffUL << byte);
    if (now->role == VALUE && (now->value ^ kept[i].value) & 0xff) now->mask = 0;
  }
  return 1;
}

static int add(struct entry entry) {
  if (count == MOST_ENTRIES) sanmatrix_give_up("it does more than can be noted");
  entry.is_volatile = in_volatile;
  entries[count] = entry;
  return count++;
}

static void place_of(char *text, int index) { // NOLINT(misc-no-recursion)
  const struct entry *entry = &entries[index];
  char holder[LINE];
  struct object *input = entry->parent == ABSOLUTE ? find(entry->offset, 0) : NULL;
  if (input) name_of(text, input, entry->offset);
  if (entry->parent == NOBODY) (void)snprintf(text, LINE, "%s", entry->label);
  if (entry->parent < 0) return;
  place_of(holder, entry->parent);
  (void)snprintf(text, LINE, "%.300s[%ld]", holder, entry->offset);
}

static void spell(char *text, uint64_t value, unsigned size) {
  struct object *input = in_arena(value) ? find(value, 0) : NULL;
  unsigned unused = 64 - (8 * size);
  text[0] = '&';
  if (input) name_of(text + 1, input, value);
  if (!input) (void)snprintf(text, LINE, "%lld", (long long)(value << unused) >> unused);
}

static void compare(int index, uint64_t value) {
  struct entry entry = entries[index];
  uint64_t wrong = ((seen[index] = value) ^ entry.value) & entry.mask;
  if (!wrong) return;
  /* Of a word of memory, only the part that has a value and differs is shown. */
  if (entry.role == MEMORY && !in_arena(entry.value)) {
    unsigned first = __builtin_ctzll(wrong) / 8;
    first = (entry.mask >> (first & 4) * 8 & 0xffffffff) == 0xffffffff ? first & 4 : first;
    entry.size = (entry.mask >> 8 * first & 0xffffffff) == 0xffffffff ? 4 : 1;
    entries[index].offset += first, entry.value >>= 8 * first, value >>= 8 * first;
  }
  char place[LINE + 1];
  char ours[LINE + 1];
  char theirs[LINE + 1];
  place_of(place, index);
  entries[index].offset = entry.offset;
  spell(ours, entry.value, entry.size);
  spell(theirs, value, entry.size);
  differs("when it %s, %s is %s in the source and %s in the target", entries[last_event].label,
          place, ours, theirs);
}

/* The target's next entry. */
static int take(enum role role, const char *label) {
  while (side == REAL && next < count && entries[next].is_volatile) next++;
  const struct entry *entry = &entries[next];
  if (next < count && entry->role == role && (role != EVENT || !strcmp(entry->label, label)))
    return next++;
  if (role != EVENT || next == count || entry->role != EVENT)
    differs("when it %s, the target has other arguments",
            last_event == NOBODY ? "starts" : entries[last_event].label);
  differs("the source %s where the target %s", entry->label, label);
}

static void compare_memory(void) {
  for (; next < count && entries[next].role == MEMORY; next++) {
    const struct entry *entry = &entries[next];
    uint64_t value = 0;
    memcpy(&value, at((entry->parent < 0 ? 0 : seen[entry->parent]) + entry->offset), entry->size);
    compare(next, value);
  }
}

void event(const char *label, int is_volatile) {
  in_volatile = is_volatile;
  last_event = side == SOURCE ? add((struct entry){.role = EVENT, .label = label, .parent = NOBODY})
                              : take(EVENT, label);
}

uint64_t answer(const char *label, uint64_t value) {
  in_volatile = 0;
  if (side != SOURCE) return entries[take(ANSWER, label)].value;
  add((struct entry){.role = ANSWER, .label = label, .parent = NOBODY, .size = 8, .value = value});
  return value;
}

static int is_unportable(uint64_t value) {
  if (!is_an_address(value)) return 0;
  struct object *found = find(value, 0);
  return !found || found->kind != INPUT;
}

static int note(struct entry entry, int depth);

static void note_memory(struct object *object, size_t from, size_t to, int parent,
                        int depth) { // NOLINT(misc-no-recursion)
  uint64_t origin = parent < 0 ? 0 : entries[parent].value;
  for (size_t offset = from; offset < to;) {
    uint64_t address = (uintptr_t)object->start + offset;
    unsigned size = 8 - (address % 8);
    size = size < to - offset ? size : to - offset;
    struct entry word = {MEMORY, .parent = parent, .offset = (long)(address - origin),
                         .size = size};
    memcpy(&word.value, at(address), size);
    for (unsigned i = 0; i < size; i++)
      word.mask |= !object->set || object->set[offset + i] ? 0xffUL << 8 * i : 0;
    if (word.mask) note(word, word.mask == UINT64_MAX ? depth : 0);
    offset += size;
  }
}

/* With it, `depth` levels of what it points to. */
static int note(struct entry entry, int depth) { // NOLINT(misc-no-recursion)
  if (is_unportable(entry.value)) entry.mask = 0;
  int index = add(entry);
  struct object *object = depth && entry.value >> 32 ? find(entry.value, 1) : NULL;
  for (int above = entry.parent; object && above >= 0; above = entries[above].parent)
    if (find(entries[above].value, 1) == object) return index;
  if (!object || object->dead || object->kind == ARGUMENTS || (object->kind == INPUT && depth < 0))
    return index;
  size_t from = object->kind == INPUT ? object->low : at(entry.value) - object->start;
  size_t to = object->kind == INPUT ? object->high : object->size;
  to = to > from + MOST_SEEN ? from + MOST_SEEN : to;
  note_memory(object, from, to, index, depth < 0 ? depth + 1 : depth - 1);
  return index;
}

static int observe_to(const char *label, uint64_t value, unsigned size, int depth) {
  uint64_t mask = size < 8 ? (1UL << 8 * size) - 1 : UINT64_MAX;
  if (side == SOURCE)
    return note((struct entry){VALUE, 0, label, NOBODY, 0, size, value, mask}, depth);
  int index = take(VALUE, label);
  compare(index, value);
  compare_memory();
  return index;
}

int observe(const char *label, uint64_t value, unsigned bytes) {
  return observe_to(label, value, bytes, 0);
}

int observe_pointer(const char *label, uint64_t address, unsigned how, uint64_t size) {
  int index = observe_to(label, address, 8, how & FOLLOWS ? DEEPEST : (int)(how & SEES));
  struct object copy = {.start = at(address)};
  if (side == SOURCE && how & SEES_A_COPY)
    note_memory(&copy, 0, size, index, how & FOLLOWS ? 2 : 0);
  return index;
}

/* All inputs are noted in any case, so from them only pointers to other objects are followed. */
void observe_inputs(int only_variables, int unwinding) {
  struct object *each = NULL;
  for (size_t i = 0; side == SOURCE && (each = each_input(i)); i++) {
    int hidden = each->unrooted & UNROOTED || (unwinding && each->unrooted);
    hidden |= only_variables && (each->internal || in_arena((uintptr_t)each->start));
    if (!each->dead && !hidden) note_memory(each, each->low, each->high, ABSOLUTE, -DEEPEST);
  }
  if (side != SOURCE) compare_memory();
}

void note_write(int writer, long offset, unsigned size, uint64_t value) {
  if (write_count == MOST_WRITES) sanmatrix_give_up("it reads more than an input has");
  writes[write_count++] = (struct write){writer, size, offset, value};
}

void apply_writes(int writer) {
  for (struct write *each = writes; side != SOURCE && each < writes + write_count; each++)
    if (each->writer == writer)
      memcpy(at((writer == NOBODY ? 0 : seen[writer]) + each->offset), &each->value, each->size);
}

/* The arguments, what callees returned, and then the memory that was read. */
void show_input(void) {
  char place[LINE + 1];
  char value[LINE + 1];
  for (struct entry *each = entries; each < entries + count; each++) {
    struct object *own = in_arena(each->value) ? find(each->value, 0) : NULL;
    spell(value, each->value, 8);
    if (each->role == ANSWER && *each->label && !(own && own->name == each->label))
      printf("input %s = %s\n", each->label, value);
  }
  for (struct write *each = writes; each < writes + write_count; each++) {
    struct object *input = each->writer == NOBODY ? find(each->offset, 0) : NULL;
    input ? name_of(place, input, each->offset) : place_of(place, each->writer);
    spell(value, each->value, each->size);
    if (input) printf("input %s = %s\n", place, value);
    if (!input) printf("input a callee sets %s[%ld] = %s\n", place, each->offset, value);
  }
}
