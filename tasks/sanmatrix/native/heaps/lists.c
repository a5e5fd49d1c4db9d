/* The lists of each pool's objects, the oldest first. A list exists while it has any. */
#include "heaps.h"

enum { MOST_LISTS = 1 << 24, LIST_BUCKETS = 1 << 14, ALL_BOUND = (1 << MOST_BOUND) - 1 };

struct list *lists;
static uint32_t *list_buckets, lists_used, unused_list;

static uint32_t *list_bucket(uint32_t heap, const uint64_t *bound, uint64_t filled) {
  uint64_t hash = heap;
  for (int each = 0; each < MOST_BOUND; each++)
    if (filled & BIT(each)) hash = mixed(hash, bound[each]);
  return &list_buckets[hash % LIST_BUCKETS];
}

/* An argument that only one of the two binds tells nothing apart. */
static int agrees(const struct list *list, uint32_t heap, const uint64_t *bound, uint64_t filled) {
  for (int each = 0; each < MOST_BOUND; each++)
    if (filled & list->filled & BIT(each) && list->bound[each] != bound[each]) return 0;
  return list->length && list->heap == heap;
}

void enlist(struct object *object, const uint64_t *bound, uint64_t filled, uintptr_t owner) {
  filled &= ALL_BOUND;
  uint32_t *bucket = list_bucket(object->heap, bound, filled);
  uint32_t index = *bucket;
  while (index && !(lists[index].owner == owner && lists[index].filled == filled &&
                    agrees(&lists[index], object->heap, bound, filled)))
    index = lists[index].next;
  if (!index) {
    if (!unused_list && lists_used + 1 == MOST_LISTS) return;
    struct list made = {.filled = filled, .owner = owner, .heap = object->heap, .next = *bucket};
    for (int each = 0; each < MOST_BOUND; each++) made.bound[each] = bound[each];
    *bucket = index = unused_list ? unused_list : ++lists_used;
    unused_list = lists[index].next;
    lists[index] = made;
    heaps[object->heap].bindings |= 1U << filled;
  }
  struct list *list = &lists[index];
  object->list = index;
  object->previous = list->last;
  object->next = 0;
  *(list->last ? &objects[list->last].next : &list->first) = object - objects;
  list->last = object - objects;
  list->length++;
  list->bytes += end_of(object) - object->start;
}

void unlist(struct object *object) {
  uint32_t index = object->list;
  struct list *list = &lists[index];
  if (!index) return;
  *(object->previous ? &objects[object->previous].next : &list->first) = object->next;
  *(object->next ? &objects[object->next].previous : &list->last) = object->previous;
  object->list = 0;
  list->bytes -= end_of(object) - object->start;
  if (--list->length) return;
  uint32_t *link = list_bucket(list->heap, list->bound, list->filled);
  while (*link != index) link = &lists[*link].next;
  *link = list->next;
  list->next = unused_list;
  unused_list = index;
}

/* The order is that of their numbers, so that a list may go between two calls. */
uint32_t next_list(const struct heap *heap, const uint64_t *bound, uint64_t filled,
                   uint32_t after) {
  uint32_t found = 0;
  filled &= ALL_BOUND;
  if (heap->bindings == 1U << filled) {
    for (uint32_t at = *list_bucket(heap->number, bound, filled); at; at = lists[at].next)
      if (at > after && (!found || at < found) && agrees(&lists[at], heap->number, bound, filled))
        found = at;
    return found;
  }
  while (++after <= lists_used)
    if (agrees(&lists[after], heap->number, bound, filled)) return after;
  return 0;
}

void start_lists(void) {
  lists = reserve(sizeof *lists * MOST_LISTS);
  list_buckets = reserve(sizeof *list_buckets * LIST_BUCKETS);
}
