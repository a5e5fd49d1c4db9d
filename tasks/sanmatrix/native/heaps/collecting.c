/* Asks a collector which objects it has swept, and makes it collect early. */
#include "heaps.h"

/* An object counts as just freed until so many more have been allocated. */
enum { A_MOMENT = 12, MOST_ASKED = 1 << 28 };

static struct asked {
  uint32_t index, serial;
} *asked;
static char is_asking;

static uint64_t call_with(const struct role *role, const uint64_t *bound, uintptr_t object) {
  uint64_t slots[SLOTS];
  for (int each = 0; each < MOST_BOUND; each++) slots[FIRST_BOUND + each] = bound[each];
  slots[OBJECT] = object;
  note_run(role);
  return invoke(role, slots);
}

int is_alive(const struct heap *heap, const uint64_t *bound, uintptr_t start) {
  return !heap->callable[ALIVE] || call_with(heap->callable[ALIVE], bound, start);
}

void expose_spares(const struct role *role, const uint64_t *slots, int exposed) {
  if (!role->heap->spares) return;
  lock();
  uint64_t filled = role->filled >> FIRST_BOUND;
  for (uint32_t list = 0; (list = next_list(role->heap, slots + FIRST_BOUND, filled, list));)
    for (uint32_t at = lists[list].owner == OF_SPARE ? lists[list].first : 0; at;) {
      struct object *spare = &objects[at];
      (exposed ? unpoison : poison)(spare->start, end_of(spare));
      spare->open = exposed;
      at = spare->next;
    }
  unlock();
}

/* A sweep or a teardown that is not described looks at a block before it finalises that. */
void expose_spare_at(uintptr_t address) {
  const struct object *seen = innermost_at(address);
  if (!seen || seen->state != SPARE) return;
  lock();
  struct object *spare = innermost_at(address);
  if (spare && spare->state == SPARE) spare->open = 1, unpoison(spare->start, end_of(spare));
  unlock();
}

void after_collection(const struct role *role, const uint64_t *slots, enum cause cause,
                      uintptr_t frame) {
  struct heap *heap = role->heap;
  if (__atomic_test_and_set(&is_asking, __ATOMIC_ACQUIRE)) return;
  lock();
  uint32_t stack = stack_of(frame);
  uint32_t count = 0;
  uint64_t filled = role->filled >> FIRST_BOUND;
  for (uint32_t list = 0; (list = next_list(heap, slots + FIRST_BOUND, filled, list));)
    for (uint32_t at = lists[list].first; at; at = objects[at].next)
      if (heap->callable[ALIVE] || objects[at].state != LIVE)
        asked[count++] = (struct asked){at, objects[at].serial};
  uintptr_t freed = 0;
  for (const struct asked *each = asked; each < asked + count; each++) {
    struct object *object = still(each->index, each->serial);
    if (!object || !object->list) continue;
    struct list pool = lists[object->list];
    uintptr_t start = object->start;
    unlock();
    int lives = heap->callable[ALIVE] && is_alive(heap, pool.bound, start);
    lock();
    if (lives || !still(each->index, each->serial) || !object->list) continue;
    end_life(object, DEAD, cause, stack);
    freed = has_died(object) ? start : freed;
  }
  unlock();
  __atomic_clear(&is_asking, __ATOMIC_RELEASE);
  expose_spares(role, slots, 0);
  if (freed) plant(heap, A_STALE_READ, freed);
}

void collect_if_due(struct heap *heap, const uint64_t *slots, uintptr_t frame) {
  const struct role *collect = heap->callable[COLLECT];
  const struct role *locked = heap->callable[LOCKED];
  if (!collect_every || !collect || !heap->ready || open_kinds(heap, 0) & ~BIT(DESTROY)) return;
  if (__atomic_add_fetch(&heap->allocations, 1, __ATOMIC_RELAXED) % collect_every) return;
  if (locked && call_with(locked, slots + FIRST_BOUND, 0)) return;
  note_once(heap, FORCED);
  drain(collect, slots);
  call_with(collect, slots + FIRST_BOUND, 0);
  after_collection(collect, slots, SWEPT_EARLY, frame);
}

/* The block becomes garbage, which a later collection takes. A finaliser may run on it then, so it
 * is poisoned only while the heap is not at work. */
int set_aside(const struct role *role, const uint64_t *slots, uint64_t size, uint32_t redzone) {
  struct heap *heap = role->heap;
  uintptr_t start = slots[RESULT];
  uintptr_t at = start;
  struct object *dead = NULL;
  while ((dead = next_object(heap, &at, start + size + redzone)))
    if (dead->state == DEAD && heap->handed_out - dead->died_at < A_MOMENT) break;
  if (!dead || !(heap->kinds & BIT(ALIVE))) return 0;
  struct object before = *dead;
  dead->history = 0;
  clear(heap, start, start + size + redzone);
  struct object *spare = add_object(heap, start, size, redzone);
  if (!spare) return 0;
  spare->open = 1;
  end_life(spare, SPARE, before.cause, before.died);
  spare->born = before.born, spare->history = before.history, spare->died_at = before.died_at;
  if (before.start == start && before.size <= size + redzone)
    spare->size = before.size, spare->redzone = size + redzone - before.size;
  spare->open = 1;
  unpoison(start, end_of(spare));
  enlist(spare, slots + FIRST_BOUND, role->filled >> FIRST_BOUND, OF_SPARE);
  if (++heap->spares > MOST_SPARES && spare->list) {
    struct object *oldest = &objects[lists[spare->list].first];
    clear(heap, oldest->start, end_of(oldest));
  }
  return 1;
}

void start_collecting(void) { asked = reserve(sizeof *asked * MOST_ASKED); }
