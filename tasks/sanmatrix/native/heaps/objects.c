/* The record of each object, and for each heap a map from addresses to records. */
#include "heaps.h"

/* `watch` counts the objects through this function of the meter. */
WEAK void __sanmatrix_meter_object(uintptr_t start, size_t size, int lives);
WEAK int __sanitizer_get_ownership(const volatile void *block);
WEAK int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                                   void (*)(const volatile void *));

enum { MOST_OBJECTS = 1 << 28, ADDRESS_BITS = 48, PART_BITS = 24, MOST_GONE = 1 << 15 };
enum { GRANULES_IN_A_PART = (1 << PART_BITS) / GRANULE, LONGEST_HEADER = 32 };

struct object *objects;
uint32_t objects_used, serials;
static uint32_t unused_object;
static struct {
  uint32_t index, serial;
} *gone;

static uint32_t *entry_for(const struct heap *heap, uintptr_t address) {
  uint32_t *part = heap->map && !(address >> ADDRESS_BITS) ? heap->map[address >> PART_BITS] : NULL;
  return part ? part + (address / GRANULE % GRANULES_IN_A_PART) : NULL;
}

struct object *object_at(const struct heap *heap, uintptr_t address) {
  const uint32_t *entry = entry_for(heap, address);
  return entry && *entry ? &objects[*entry] : NULL;
}

struct object *innermost_at(uintptr_t address) {
  struct object *found = NULL;
  for (uint32_t each = 0; each < heap_count; each++) {
    struct object *other = object_at(&heaps[each], address);
    if (other && (!found || other->size < found->size)) found = other;
  }
  return found;
}

struct object *next_object(const struct heap *heap, uintptr_t *from, uintptr_t to) {
  for (uintptr_t at = *from; at < to;) {
    const uint32_t *entry = entry_for(heap, at);
    struct object *found = entry && *entry ? &objects[*entry] : NULL;
    uintptr_t after = (at | (entry ? GRANULE - 1 : (1 << PART_BITS) - 1)) + 1;
    if (found && found->start < to && end_of(found) > at) {
      *from = end_of(found) > after ? end_of(found) : after;
      return found;
    }
    at = after;
  }
  return NULL;
}

/* With 0 for `old`, whatever they hold is replaced. */
static void replace_entries(const struct object *object, uint32_t old, uint32_t index) {
  uintptr_t end = (end_of(object) + GRANULE - 1) / GRANULE;
  for (uintptr_t at = object->start / GRANULE; at < end;) {
    uint32_t **part = &heaps[object->heap].map[at / GRANULES_IN_A_PART];
    if (!*part) *part = reserve(GRANULES_IN_A_PART * sizeof **part);
    uint32_t *entry = *part + (at % GRANULES_IN_A_PART);
    do *entry = !old || *entry == old ? index : *entry, entry++, at++;
    while (at < end && at % GRANULES_IN_A_PART);
  }
}

struct object *add_object(struct heap *heap, uintptr_t start, uint32_t size, uint32_t redzone) {
  if (!unused_object && objects_used + 1 == MOST_OBJECTS) return NULL;
  uint32_t index = unused_object ? unused_object : ++objects_used;
  struct object *object = &objects[index];
  unused_object = object->next;
  *object = (struct object){start, size, redzone, ++serials, .heap = heap->number, .state = LIVE};
  if (!heap->map) heap->map = (uint32_t **)reserve(sizeof(void *) << (ADDRESS_BITS - PART_BITS));
  replace_entries(object, 0, index);
  if (heap->number != MALLOC && __sanmatrix_meter_object) __sanmatrix_meter_object(start, size, 1);
  return object;
}

struct object *still(uint32_t index, uint32_t serial) {
  return index && objects[index].serial == serial ? &objects[index] : NULL;
}

int is_intact(const struct object *object) {
  if (object->on_the_stack) return 0;
  if (object->open || object->state == LEAVING) return 1;
  uintptr_t from = object->state == LIVE ? object->start + object->size : object->start;
  /* Only whole granules are sure to have been poisoned. */
  from = (from + GRANULE - 1) / GRANULE * GRANULE;
  return from + GRANULE > end_of(object) ? object->state == LIVE : poison_at(from) == OURS;
}

int has_died(const struct object *object) {
  return (object->state == HELD || object->state == DEAD || object->state == SPARE) &&
         !object->open;
}

int is_freed(const struct object *object) { return has_died(object) && is_intact(object); }

void guard(struct object *object) {
  object->open = object->padded = 0;
  if (!object->on_the_stack) poison(object->start + object->size, end_of(object));
}

static void leave_the_living(struct object *object, enum state state) {
  if (object->state == LIVE && object->heap != MALLOC && __sanmatrix_meter_object)
    __sanmatrix_meter_object(object->start, object->size, 0);
  if (object->state == HELD) drop_held_call(object->call);
  heaps[object->heap].spares -= object->state == SPARE;
  unlist(object);
  object->state = state;
  object->open = 0;
}

void forget(struct object *object) {
  uint32_t index = object - objects;
  leave_the_living(object, UNUSED);
  drop_history(object);
  replace_entries(object, index, 0);
  object->serial = 0;
  object->next = unused_object;
  unused_object = index;
}

/* Another heap may have been cut out of this memory. */
static void forget_within(const struct heap *outer, uintptr_t from, uintptr_t to) {
  for (struct heap *heap = heaps + 1; heap < heaps + heap_count; heap++) {
    uintptr_t at = from;
    for (struct object *each = NULL;
         heap != outer && heap->map && (each = next_object(heap, &at, to));)
      if (each->start >= from && end_of(each) <= to) forget(each);
  }
}

void end_life(struct object *object, enum state state, enum cause cause, uint32_t stack) {
  if (!is_intact(object)) return forget(object);
  if (state == DEAD && heaps[object->heap].is_boehm) return take_back(object);
  if (object->state == LIVE) object->died = stack, object->cause = cause;
  /* A spare object keeps the time of its own death, or it would be set aside for ever. */
  uint32_t died_at = object->state == SPARE ? object->died_at : heaps[object->heap].handed_out;
  leave_the_living(object, state);
  object->died_at = died_at;
  forget_within(&heaps[object->heap], object->start, object->start + object->size);
  object->open = state == DEAD && heaps[object->heap].walks;
  (object->open || state == LEAVING ? unpoison : poison)(object->start, end_of(object));
}

void take_back(struct object *object) {
  if (object->state != GONE && is_intact(object)) unpoison(object->start, end_of(object));
  forget(object);
}

void count_walk(struct heap *heap, int change) {
  heap->walks += change;
  for (struct object *each = objects + 1;
       heap->walks == (change > 0) && each <= objects + objects_used; each++) {
    if (each->heap != heap->number) continue;
    /* The walk would take it for a live one. */
    if (each->state == SPARE) take_back(each);
    if (each->state != DEAD || !is_intact(each)) continue;
    each->open = change > 0;
    (each->open ? unpoison : poison)(each->start, end_of(each));
  }
}

void clear(struct heap *heap, uintptr_t from, uintptr_t to) {
  int same_layout = 0;
  int is_reused = 0;
  uintptr_t at = from;
  for (struct object *each = NULL; (each = next_object(heap, &at, to));) {
    same_layout |= each->start == from;
    is_reused = 1;
    /* The heap takes a held block for its own only if it has been reset unseen. */
    uint32_t list = each->state == HELD ? each->list : 0;
    if (!list) take_back(each);
    for (uint32_t left = list ? lists[list].length : 0; left; left--)
      take_back(&objects[lists[list].first]);
  }
  /* A header before the new object may lie in one that had other bounds, if the heap has come back
   * to this memory. Otherwise that one is only its neighbour. */
  at = from - LONGEST_HEADER;
  for (struct object *each = NULL; !same_layout && (each = next_object(heap, &at, from));)
    if (each->state == DEAD && (is_reused || each->cause == IN_A_RESET)) take_back(each);
  forget_within(heap, from, to);
}

static void keep_history(struct object *object) {
  static uint32_t turn;
  struct object *oldest = still(gone[turn].index, gone[turn].serial);
  if (oldest) forget(oldest);
  leave_the_living(object, GONE);
  gone[turn].index = object - objects;
  gone[turn].serial = object->serial;
  turn = (turn + 1) % MOST_GONE;
}

void give_back(uintptr_t from, uintptr_t to, int to_malloc) {
  for (const struct heap *heap = heaps; heap < heaps + heap_count; heap++) {
    uintptr_t at = from;
    for (struct object *each = NULL; (each = next_object(heap, &at, to));)
      if (!to_malloc)
        take_back(each);
      else if (each->history && each->state != GONE)
        keep_history(each);
      else
        forget(each);
  }
}

static void on_malloc(const volatile void *block, size_t size) { (void)block, (void)size; }

static void on_free(const volatile void *block) {
  int is_near = 0;
  for (uint32_t each = 0; each < heap_count; each++) is_near |= heaps[each].map != NULL;
  if (!is_near || !__sanitizer_get_ownership(block)) return;
  size_t size = __sanitizer_get_allocated_size(block);
  lock();
  give_back((uintptr_t)block, (uintptr_t)block + size, 1);
  unlock();
}

/* The plugin puts a call of this before each of munmap. */
EXPORTED void __sanmatrix_heap_unmap(uintptr_t start, size_t size) {
  lock();
  give_back(start, start + size, 0);
  unlock();
}

/* For irsan: the bounds of the object at an address. A heap's own functions see none. */
EXPORTED int __sanmatrix_heap_locate(uintptr_t address, uintptr_t *start, size_t *size) {
  if (open_calls(FRAME)) return 0;
  lock();
  const struct object *found = innermost_at(address);
  int is_known = found && found->heap != MALLOC && found->state != GONE && is_intact(found);
  if (is_known) *start = found->start, *size = found->size;
  unlock();
  return is_known;
}

void start_objects(void) {
  objects = reserve(sizeof *objects * MOST_OBJECTS);
  gone = reserve(sizeof *gone * MOST_GONE);
  __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}
