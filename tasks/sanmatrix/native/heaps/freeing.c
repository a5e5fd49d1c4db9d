/* Holds freed objects back from their heap for a while, and ends those of a pool that is reset.
 *
 * An object is freed at last by the thread that freed it, during a later call for the same pool.
 * That pool is then known to exist, and the thread holds whatever lock the heap asks of callers. */
#include "heaps.h"

enum { MOST_CALLS = 1 << 22 };

static struct held {
  const struct role *role;
  uint64_t next_unused;
  /* Those that its role fills. */
  uint64_t slots[SLOTS];
} *calls;
static uint32_t calls_used, unused_call;
/* Its address stands for the thread. */
static PER_THREAD char self;

void drop_held_call(uint32_t call) {
  calls[call].role = NULL;
  calls[call].next_unused = unused_call;
  unused_call = call;
}

void drop_calls_of(const struct role *role) {
  for (uint32_t each = 1; role->kind == FREE && each <= calls_used; each++)
    if (calls[each].role == role) calls[each].role = NULL;
}

void pad_size(const struct role *role, uint64_t *slots, int slot, uint64_t bytes) {
  if (!fills(role, COUNT))
    slots[slot] += bytes;
  else if (slots[slot])
    slots[COUNT] += (int64_t)bytes / (int64_t)slots[slot];
}

struct object *object_to_free(struct heap *heap, uintptr_t start, uintptr_t frame) {
  struct object *object = object_at(heap, start);
  if (!object && start && heap->kinds & (BIT(ALLOCATE) | BIT(REALLOCATE)) && !heap->is_boehm &&
      !open_kinds(heap, 0))
    note_once(heap, FOREIGN);
  if (!object) return NULL;
  int is_whole = object->start == start;
  if (is_whole && !is_freed(object)) return object;
  /* ASan reports only an access, so one is made to the freed object or to the live one's redzone.
   */
  uintptr_t bait = is_whole ? start : object->start + object->size;
  bait = (bait + GRANULE - 1) / GRANULE * GRANULE;
  if (!is_whole && (object->state != LIVE || start >= object->start + object->size ||
                    bait >= end_of(object) || poison_at(bait) != OURS || open_kinds(heap, 0)))
    return NULL;
  uint32_t stack = stack_of(frame);
  unlock();
  report_wrong_free(start, bait, stack);
  lock();
  return NULL;
}

static void free_oldest(uint32_t list) {
  struct object *object = &objects[lists[list].first];
  const struct heap *heap = &heaps[object->heap];
  uint32_t index = object - objects;
  uint32_t serial = object->serial;
  const struct object *next = &objects[object->next];
  __builtin_prefetch(&calls[next->call]);
  __builtin_prefetch(&objects[next->next]);
  __builtin_prefetch(pointer(next->start), 1);
  const struct role *role = calls[object->call].role;
  const uint64_t *kept = calls[object->call].slots;
  uint64_t slots[SLOTS];
  for (uint64_t left = role ? role->filled : 0; left; left &= left - 1)
    slots[__builtin_ctzll(left)] = *kept++;
  uintptr_t start = object->start;
  uint64_t bound[MOST_BOUND];
  for (int each = 0; each < MOST_BOUND; each++) bound[each] = lists[list].bound[each];
  end_life(object, role ? LEAVING : DEAD, FREED, 0);
  if (!still(index, serial) || !role) return;
  unlock();
  /* A collection that was not seen may have taken it. */
  if (is_alive(heap, bound, start)) invoke(role, slots);
  lock();
  if (still(index, serial) && object->state == LEAVING) end_life(object, DEAD, FREED, 0);
}

static int drain_list(uint32_t list, uint64_t keep) {
  int count = 0;
  for (; lists[list].length && lists[list].owner == (uintptr_t)&self && lists[list].bytes > keep;
       count++)
    free_oldest(list);
  return count;
}

int drain(const struct role *role, const uint64_t *slots) {
  int count = 0;
  uint64_t filled = role->filled >> FIRST_BOUND;
  lock();
  for (uint32_t list = 0; (list = next_list(role->heap, slots + FIRST_BOUND, filled, list));)
    count += drain_list(list, 0);
  unlock();
  return count;
}

static void hold(struct object *object, const struct role *role, const uint64_t *slots,
                 uint32_t stack) {
  struct list pool = lists[object->list];
  const struct heap *heap = role->heap;
  end_life(object, HELD, FREED, stack);
  object->call = unused_call ? unused_call : ++calls_used;
  struct held *call = &calls[object->call];
  unused_call = call->next_unused;
  call->role = role;
  uint64_t *kept = call->slots;
  for (uint64_t left = role->filled; left; left &= left - 1) *kept++ = slots[__builtin_ctzll(left)];
  enlist(object, pool.bound, pool.filled, (uintptr_t)&self);
  /* From within the heap, its own `free` may find it locked or half changed. */
  int64_t busy = open_kinds(heap, 0) & ~(BIT(DESTROY) | BIT(READY));
  if (!busy) drain_list(object->list, heap->quarantine);
}

static int may_wait(const struct role *role, const uint64_t *slots, const struct object *object) {
  const struct heap *heap = role->heap;
  for (int each = FIRST_OTHER; each < SLOTS && fills(role, each); each++)
    if (is_in_a_frame(slots[each])) return 0;
  return role->kind == FREE && role->invoke && !role->returns && object->list &&
         is_intact(object) && end_of(object) - object->start <= (uint64_t)heap->quarantine &&
         (unused_call || calls_used + 1 < MOST_CALLS) &&
         !(open_kinds(heap, 0) & (BIT(SETTLE) | BIT(WALK) | BIT(RESET) | BIT(COLLECT)));
}

int enter_free(struct role *role, uint64_t *slots, uintptr_t frame, struct object **opened) {
  lock();
  struct object *object = object_to_free(role->heap, slots[OBJECT], frame);
  if (!object || object->state != LIVE) return unlock(), 0;
  if (fills(role, SIZE) && !object->padded) pad_size(role, slots, SIZE, object->redzone);
  if (may_wait(role, slots, object)) {
    uintptr_t start = object->start;
    hold(object, role, slots, stack_of(frame));
    int is_held = object->start == start && has_died(object);
    unlock();
    if (is_held) plant(role->heap, A_STALE_READ, start);
    return 1;
  }
  if (!is_intact(object)) return forget(object), unlock(), 0;
  unpoison(object->start, end_of(object));
  object->open = 1;
  object->padded |= fills(role, SIZE);
  *opened = object;
  unlock();
  return 0;
}

/* What the reset itself has allocated stays. */
void after_reset(const struct role *role, const uint64_t *slots, uint32_t before, uintptr_t frame) {
  uintptr_t freed = 0;
  lock();
  uint32_t stack = stack_of(frame);
  uint64_t filled = role->filled >> FIRST_BOUND;
  for (uint32_t list = 0; (list = next_list(role->heap, slots + FIRST_BOUND, filled, list));)
    for (uint32_t at = lists[list].first; at;) {
      struct object *object = &objects[at];
      at = object->next;
      if ((int32_t)(object->serial - before) > 0) continue;
      end_life(object, DEAD, IN_A_RESET, stack);
      freed = has_died(object) ? object->start : freed;
    }
  unlock();
  if (freed) plant(role->heap, A_STALE_READ, freed);
}

void start_freeing(void) { calls = reserve(sizeof *calls * MOST_CALLS); }
