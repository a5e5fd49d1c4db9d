/* The history of each object's count: how often it rose and fell, by the path of calls.
 *
 * Its size follows the number of different paths, and not that of the operations. */
#include "heaps.h"
#include <errno.h>

enum { MOST_ENTRIES = 1 << 22, ENTRY_BUCKETS = 1 << 18, MOST_OF_AN_OBJECT = 1 << 13 };
enum { UNHASHED = 6, MOST_PRINTED = 400, PREFIXES = 1 << 20 };

/* An object's entries form a ring in the order of their first use, and it names the last. */
static struct entry {
  uint64_t rises, falls;
  uint32_t ring, path, next, in_bucket, length;
  /* Whether the path starts in a function that only changes counts. */
  uint32_t is_a_call;
} *entries;
static uint32_t *entry_buckets, entries_used, unused_entry;

/* A ring is known by its first entry, which stays when the object moves. */
static uint32_t *link_to(uint32_t ring, uint32_t path) {
  uint32_t *link = &entry_buckets[mixed(ring, (uint64_t)path << 32) % ENTRY_BUCKETS];
  while (*link && (entries[*link].ring != ring || entries[*link].path != path))
    link = &entries[*link].in_bucket;
  return link;
}

/* Most objects have few entries, which are quicker to go through than to hash. */
static uint32_t entry_with(const struct entry *last, uint32_t path) {
  uint32_t at = last->ring;
  for (uint32_t each = 0; each < last->length && each < UNHASHED; each++, at = entries[at].next)
    if (entries[at].path == path) return at;
  return last->length > UNHASHED ? *link_to(last->ring, path) : 0;
}

void drop_history(struct object *object) {
  uint32_t last = object->history;
  object->history = 0;
  if (last && entries[last].length <= UNHASHED) {
    entries[last].next = unused_entry;
    unused_entry = entries[last].ring;
    return;
  }
  for (uint32_t at = last ? entries[last].next : 0; at;) {
    struct entry *entry = &entries[at];
    uint32_t next = at == last ? 0 : entry->next;
    if (entry->length > UNHASHED) *link_to(entry->ring, entry->path) = entry->in_bucket;
    entry->next = unused_entry;
    unused_entry = at;
    at = next;
  }
}

void move_history(struct object *from, struct object *to) {
  drop_history(to);
  to->history = from->history;
  from->history = 0;
}

/* Where there is no more room, operations are added up under the empty path. */
static void add_to_history(struct object *object, uint32_t path, int64_t steps, int is_a_call) {
  if (!entries) return;
  struct entry *last = object->history ? &entries[object->history] : NULL;
  uint32_t at = last ? entry_with(last, path) : 0;
  int is_scarce = !unused_entry && entries_used > MOST_ENTRIES / 8 * 7;
  if (!at && last && (is_scarce || last->length > MOST_OF_AN_OBJECT))
    path = 0, at = entry_with(last, path);
  if (!at) {
    if (!unused_entry && entries_used + 1 == MOST_ENTRIES) return;
    at = unused_entry ? unused_entry : ++entries_used;
    unused_entry = entries[at].next;
    uint32_t ring = last ? last->ring : at;
    entries[at] = (struct entry){0, 0, ring, path, ring, 0, last ? last->length + 1 : 1, is_a_call};
    if (last) last->next = at;
    if (entries[at].length > UNHASHED) *link_to(ring, path) = at;
    object->history = at;
  }
  *(steps > 0 ? &entries[at].rises : &entries[at].falls) += steps > 0 ? steps : -steps;
}

static struct object *of_malloc(uintptr_t address) {
  const void *block = __sanitizer_get_allocated_begin(pointer(address));
  size_t size = block ? __sanitizer_get_allocated_size(block) : 0;
  if (!size || size > UINT32_MAX) return NULL;
  uintptr_t at = (uintptr_t)block;
  for (struct object *old = NULL; (old = next_object(heaps, &at, (uintptr_t)block + size));)
    forget(old);
  return add_object(heaps, (uintptr_t)block, size, 0);
}

/* A count's functions also get null, tagged numbers, static objects and pointers into an object. */
static struct object *counted_at(uintptr_t address) {
  struct object *found = innermost_at(address);
  if (found && (found->state != GONE || poison_at(address))) return found;
  if (found) forget(found);
  return of_malloc(address);
}

static void record(const struct role *role, struct object *object, int64_t steps, uintptr_t frame) {
  add_to_history(object, path_of(frame), steps, role->kind != COUNT_AT);
  uintptr_t start = object->start;
  int is_stale = is_freed(object) || object->state == GONE;
  int is_guarded = object->state == LIVE && !object->on_the_stack && object->size >= GRANULE;
  unlock();
  note_run(role);
  if (is_guarded) plant(role->heap, A_HISTORY, start);
  if (is_stale && role->blind) __asan_load1((start + GRANULE - 1) / GRANULE * GRANULE);
}

EXPORTED void __sanmatrix_heap_count(const struct role *role, uintptr_t address, int64_t steps) {
  if (!role->heap) return;
  note_run(role);
  /* Some runtimes keep a tag in the top of a pointer. */
  address &= UINTPTR_MAX >> 16;
  if (address < PAGE || !steps || role->kinds & BIT(COUNT_AT)) return;
  int saved = errno;
  find_own_stack();
  lock();
  struct object *object = counted_at(address);
  object ? record(role, object, role->kind == RETAIN ? steps : -steps, FRAME) : unlock();
  errno = saved;
}

static int64_t steps_to(uintptr_t address, int64_t value, unsigned bytes) {
  uint64_t old = 0;
  __sanmatrix_heap_move((char *)&old, pointer(address), bytes);
  return (int64_t)((value - old) << (64 - (8 * bytes))) >> (64 - (8 * bytes));
}

/* It comes before each write of an integer of so many bytes, or with none before an atomic
 * addition. Without `allocate`, an object is a block of malloc, which starts with it or with its
 * count. */
EXPORTED void __sanmatrix_heap_write(const struct role *role, uintptr_t address, int64_t value,
                                     unsigned bytes) {
  const struct heap *heap = role->heap;
  if (!heap) return;
  int on_malloc = !(heap->kinds & BIT(ALLOCATE));
  uintptr_t start = address - (on_malloc && heap->count_at < 0 ? 0 : heap->count_at);
  const struct object *seen = on_malloc ? NULL : object_at(heap, start);
  if (on_malloc ? poison_at(start - 1) != BEFORE_A_BLOCK : !seen || seen->start != start) return;
  int64_t steps = bytes ? steps_to(address, value, bytes) : value;
  if (!steps) return;
  int saved = errno;
  find_own_stack();
  lock();
  struct object *object = on_malloc ? counted_at(start) : object_at(heap, start);
  object && object->start == start ? record(role, object, steps, FRAME) : unlock();
  errno = saved;
}

/* The sum of the operations below each call, by a hash of the path that leads to it. */
static struct prefix {
  int64_t sum;
  uint32_t entries;
} *prefixes;

/* Adds an entry to its prefixes so many times, and returns whether one of those balances. */
static int weigh(const struct entry *entry, int times, uint32_t of_all) {
  const struct stack *path = stack_numbered(entry->path);
  uint64_t hash = 0;
  int balances = 0;
  for (uint32_t each = path->length; each--;) {
    struct prefix *prefix = &prefixes[(hash = mixed(hash, path->returns[each])) % PREFIXES];
    prefix->sum += times * (int64_t)(entry->rises - entry->falls);
    prefix->entries += times;
    balances |= !prefix->sum && prefix->entries < of_all;
  }
  return balances;
}

/* A long history loses the calls that balance. What is still too much is added up. */
void print_history(const struct object *object, unsigned leak) {
  if (!object->history) return;
  const struct entry *last = &entries[object->history];
  uint32_t length = last->length;
  struct entry rest = {0};
  say("HISTORY: %u", leak);
  const struct entry *entry = last;
  for (uint32_t each = 0; each < length; each++) weigh(entry = &entries[entry->next], 1, length);
  for (uint32_t each = 0, printed = 0; each < length; each++) {
    entry = &entries[entry->next];
    if (length > MOST_PRINTED && weigh(entry, 0, length)) continue;
    if (printed++ >= MOST_PRINTED) {
      rest.rises += entry->rises, rest.falls += entry->falls;
      continue;
    }
    say("COUNT: +%lu -%lu", entry->rises, entry->falls);
    print_stack(entry->path, (int)entry->is_a_call);
  }
  if (rest.rises || rest.falls) say("COUNT: +%lu -%lu", rest.rises, rest.falls);
  for (uint32_t each = 0; each < length; each++) weigh(entry = &entries[entry->next], -1, length);
  say("END OF HISTORY");
}

/* The witness calls this with a block of each leak that LSan has reported. */
EXPORTED void __sanmatrix_heap_history(uintptr_t start, size_t size, unsigned leak) {
  for (uint32_t each = 0; each < heap_count; each++) {
    uintptr_t at = start;
    const struct object *found = next_object(&heaps[each], &at, start + size);
    if (found && found->history) return print_history(found, leak);
  }
}

void start_counts(void) {
  entries = reserve(sizeof *entries * MOST_ENTRIES);
  entry_buckets = reserve(sizeof *entry_buckets * ENTRY_BUCKETS);
  prefixes = reserve(sizeof *prefixes * PREFIXES);
}
