/* What the wrappers call: each module names its roles, and each call is entered and left. */
#include "heaps.h"
#include <errno.h>
#include <string.h>

/* The meter has this. Under it, a quarantine that fills slowly would look like a leak. */
WEAK void __sanmatrix_meter_object(uintptr_t start, size_t size, int lives);
enum { METERED_QUARANTINE = 1 << 12, DEEPEST_WORDS = 256 };

struct heap heaps[MOST_HEAPS];
uint32_t heap_count;
uint64_t collect_every;

static void start_all(void) {
  start_memory();
  start_lists();
  start_stacks();
  start_allocating();
  start_freeing();
  start_collecting();
  start_counts();
  start_reports();
  start_objects();
  collect_every = read_setting("SANMATRIX_COLLECT_EVERY");
  heap_count = MALLOC + 1;
}

static struct heap *heap_of(const struct role *role) {
  struct heap *heap = heaps + MALLOC + 1;
  while (heap < heaps + heap_count && strcmp(heap->name, role->heap_name) != 0) heap++;
  if (heap < heaps + heap_count) return heap;
  if (heap_count == MOST_HEAPS) return NULL;
  /* The module that has the name may be closed. */
  size_t size = strlen(role->heap_name) + 1;
  *heap = (struct heap){memcpy(reserve(size), role->heap_name, size),
                        .number = heap_count,
                        .kinds = role->kinds,
                        .redzone = role->redzone,
                        .quarantine = role->quarantine,
                        .count_at = role->count_at,
                        .ready = !(role->kinds & BIT(READY))};
  if (__sanmatrix_meter_object && heap->quarantine > METERED_QUARANTINE)
    heap->quarantine = METERED_QUARANTINE;
  heap_count++;
  return heap;
}

/* Constructors run one at a time. Until its own has run, a role's calls are passed through. */
EXPORTED void __sanmatrix_heap_found(struct role *role, int fits) {
  int saved = errno;
  if (!heap_count && __asan_poison_memory_region) start_all();
  struct heap *heap = heap_count ? heap_of(role) : NULL;
  if (heap && !(fits && heap->found & BIT(role->number)))
    note(heap, fits ? "found" : "unfit", role->number);
  if (heap && fits) {
    heap->found |= BIT(role->number);
    const struct role *other = heap->callable[role->kind];
    if (role->invoke && (!other || role->number < other->number)) heap->callable[role->kind] = role;
    role->heap = heap;
  }
  errno = saved;
}

/* A held object's call of a library that was closed can no longer be made. */
EXPORTED void __sanmatrix_heap_lost(struct role *role) {
  if (role->heap && role->heap->callable[role->kind] == role) role->heap->callable[role->kind] = 0;
  lock();
  drop_calls_of(role);
  drop_recipes_of(role);
  unlock();
}

__attribute__((noinline)) static int enter(struct role *role, struct call *call, uintptr_t frame) {
  struct heap *heap = role->heap;
  call->depth = UINT32_MAX;
  if (!heap) return 0;
  for (int each = 0; collect_every && each < SLOTS; each++)
    if (!fills(role, each)) call->slots[each] = 0;
  int saved = errno;
  find_own_stack();
  call->depth = open_calls(frame);
  int64_t around = open_kinds(heap, 0);
  struct object *opened = NULL;
  int is_put_off = 0;
  call->object = 0;
  call->serial = serials;
  note_run(role);
  if (role->kind <= RESIZE) {
    enter_allocation(role, call, frame);
    opened = still(call->object, call->serial);
  } else if (role->kind <= DESTROY) {
    is_put_off = enter_free(role, call->slots, frame, &opened);
    if (opened) call->object = opened - objects, call->serial = opened->serial;
  } else if (role->kind <= COLLECT) {
    /* A heap that collects from within may hold a lock which its `free` needs. */
    if (!around) drain(role, call->slots);
    expose_spares(role, call->slots, 1);
    if (role->kind == WALK) lock(), count_walk(heap, 1), unlock();
  }
  if (!is_put_off && role->kind != SIZE_OF) begin_call(role, frame, opened);
  errno = saved;
  return is_put_off;
}

static void leave_free(const struct role *role, const struct call *call, uintptr_t frame) {
  lock();
  struct object *object = still(call->object, call->serial);
  if (object && (object->state == LIVE || object->state == LEAVING))
    end_life(object, DEAD, FREED, stack_of(frame));
  uintptr_t freed = object && has_died(object) ? object->start : 0;
  unlock();
  if (freed) plant(role->heap, A_STALE_READ, freed);
}

/* The program must not be handed the redzone. */
static void leave_size_of(const struct role *role, struct call *call) {
  if (open_kinds(role->heap, 1) & ~(BIT(READY) | BIT(SETTLE) | BIT(WALK) | BIT(DESTROY))) return;
  lock();
  const struct object *object = object_at(role->heap, call->slots[OBJECT]);
  if (object && object->state == LIVE && object->start == call->slots[OBJECT] && object->redzone &&
      call->slots[RESULT] > object->size)
    call->slots[RESULT] = object->size;
  unlock();
}

__attribute__((noinline)) static void leave_call(struct role *role, struct call *call,
                                                 uintptr_t frame) {
  if (call->depth == UINT32_MAX) return;
  int saved = errno;
  end_calls(call->depth);
  if (role->kind <= RESIZE)
    leave_allocation(role, call, frame);
  else if (role->kind <= DESTROY)
    leave_free(role, call, frame);
  else if (role->kind == RESET)
    after_reset(role, call->slots, call->serial, frame);
  else if (role->kind == COLLECT && !(open_kinds(role->heap, 0) & BIT(COLLECT)))
    after_collection(role, call->slots, SWEPT, frame);
  else if (role->kind == WALK)
    lock(), count_walk(role->heap, -1), unlock();
  else if (role->kind == READY)
    role->heap->ready = 1;
  else if (role->kind == SIZE_OF)
    leave_size_of(role, call);
  errno = saved;
}

/* An address that our frames leave behind would be a root for a collector that scans the stack. */
__attribute__((noinline)) static void wipe_stack(void) {
  volatile uintptr_t dead[DEEPEST_WORDS];
  for (int each = 0; each < DEEPEST_WORDS; each++) dead[each] = 0;
}

/* Returns whether the function is to return at once. */
EXPORTED int __sanmatrix_heap_enter(struct role *role, struct call *call) {
  if (collect_every) wipe_stack();
  return enter(role, call, *(uintptr_t *)pointer(FRAME));
}

EXPORTED void __sanmatrix_heap_leave(struct role *role, struct call *call) {
  leave_call(role, call, *(uintptr_t *)pointer(FRAME));
  if (collect_every) wipe_stack();
}
