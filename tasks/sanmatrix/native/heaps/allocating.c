/* Gives each new object a redzone, and makes a reallocation move. */
#include "heaps.h"

/* A larger object than the first of these is not followed. */
static const uint64_t LARGEST = UINT32_MAX / 2, IMPOSSIBLE = UINT64_C(1) << 47;
enum { RECIPES = 1 << 12, MOST_SLACK = 512, USUAL_ALIGNMENT = 16 };
enum { ALLOCATING = 1 << ALLOCATE | 1 << REALLOCATE | 1 << RESIZE };

/* The function that made an object, with the arguments that the description does not name. */
static struct recipe {
  const struct role *role;
  uint64_t others[MOST_OTHER];
} *recipes;

static uint32_t recipe_for(const struct role *role, const uint64_t *slots) {
  if (role->kind != ALLOCATE || !role->invoke || !fills(role, SIZE) || fills(role, COUNT)) return 0;
  struct recipe made = {role, {0}};
  uint64_t hash = (uintptr_t)role;
  for (int each = 0; each < MOST_OTHER && fills(role, FIRST_OTHER + each); each++) {
    made.others[each] = slots[FIRST_OTHER + each];
    /* A pointer into a frame will not last. */
    if (is_in_a_frame(made.others[each])) return 0;
    hash = mixed(hash, made.others[each]);
  }
  for (uint32_t tries = 0; tries < 8; tries++) {
    uint32_t at = 1 + ((mixed(hash, 0) + tries) % (RECIPES - 1));
    if (!recipes[at].role) recipes[at] = made;
    int same = recipes[at].role == role;
    for (int each = 0; each < MOST_OTHER; each++)
      same &= recipes[at].others[each] == made.others[each];
    if (same) return at;
  }
  return 0;
}

void drop_recipes_of(const struct role *role) {
  for (uint32_t each = 0; recipes && role->kind == ALLOCATE && each < RECIPES; each++)
    if (recipes[each].role == role) recipes[each].role = NULL;
}

static uint64_t size_asked(const struct role *role, const uint64_t *slots) {
  uint64_t size = fills(role, SIZE) ? slots[SIZE] : 0;
  if (fills(role, COUNT) && __builtin_mul_overflow(size, slots[COUNT], &size)) size = UINT64_MAX;
  return size > IMPOSSIBLE ? IMPOSSIBLE : size + role->extra;
}

/* Returns the bytes that were added, which are at least `wanted` or else none. */
static uint32_t pad(const struct role *role, struct call *call, uint64_t wanted) {
  uint64_t unit = fills(role, COUNT) ? call->slots[SIZE] : 1;
  if (!fills(role, SIZE) || !call->size || call->size > LARGEST || !unit) return 0;
  /* The heap's own padding would lie unpoisoned before the next object. */
  wanted += wanted ? -(call->size + wanted) % USUAL_ALIGNMENT : 0;
  uint64_t units = (wanted + unit - 1) / unit;
  if (call->slots[fills(role, COUNT) ? COUNT : SIZE] + units > (uint64_t)role->most) return 0;
  pad_size(role, call->slots, SIZE, units * unit);
  return units * unit;
}

/* The redzone with which the old block is too small, so that the heap's own code moves the object
 * and any header with it. Where that would waste too much, the object stays. */
static uint64_t redzone_to_move(const struct role *role, struct call *call) {
  const struct role *size_of = role->heap->callable[SIZE_OF];
  uint64_t redzone = role->heap->redzone;
  if (!size_of || size_of->filled & ~role->filled || fills(size_of, FIRST_OTHER)) return redzone;
  struct call asking = *call;
  uint64_t room = invoke(size_of, asking.slots);
  call->must_move = room <= (2 * call->size) + MOST_SLACK;
  return call->must_move && room >= call->size + redzone ? room + 1 - call->size : redzone;
}

/* The heap's own code would copy as many bytes as it is told that the object has. */
static void check_old_size(const struct heap *heap, const uint64_t *slots) {
  lock();
  const struct object *old = object_at(heap, slots[OBJECT]);
  int is_short = old && old->state == LIVE && old->start == slots[OBJECT] && old->redzone &&
                 is_intact(old) && slots[OLD_SIZE] > old->size;
  uintptr_t end = is_short ? old->start + old->size : 0;
  unlock();
  if (end) __asan_load1(end);
}

void enter_allocation(struct role *role, struct call *call, uintptr_t frame) {
  struct heap *heap = role->heap;
  uint64_t *slots = call->slots;
  int may_move = !fills(role, MAY_MOVE) || slots[MAY_MOVE];
  call->size = size_asked(role, slots);
  call->nested = !!(open_kinds(heap, 1) & ALLOCATING);
  call->redzone = call->must_move = 0;
  if (call->nested) return;
  if (call->size && may_move) collect_if_due(heap, slots, frame);
  expose_spares(role, slots, 1);
  if (role->kind != ALLOCATE && slots[OBJECT]) {
    if (fills(role, OLD_SIZE) && !fills(role, COUNT) && call->size) check_old_size(heap, slots);
    lock();
    struct object *old = object_to_free(heap, slots[OBJECT], frame);
    if (old && old->state == LIVE) {
      if (fills(role, OLD_SIZE)) slots[OLD_SIZE] += old->redzone, old->padded = 1;
      if (is_intact(old)) unpoison(old->start, end_of(old)), old->open = 1;
      call->object = old - objects, call->serial = old->serial;
      call->must_move = old->open && role->kind == REALLOCATE && may_move && call->size;
    }
    unlock();
  }
  call->redzone =
      pad(role, call, call->must_move ? redzone_to_move(role, call) : (uint64_t)heap->redzone);
}

/* The quarantine gives way, and then the redzone. */
static void ask_again_if_full(const struct role *role, struct call *call) {
  if (call->slots[RESULT] || !call->size || call->size > LARGEST || !role->invoke) return;
  if (drain(role, call->slots) && invoke(role, call->slots)) return;
  if (!call->redzone) return;
  pad_size(role, call->slots, SIZE, -(uint64_t)call->redzone);
  call->redzone = 0;
  invoke(role, call->slots);
}

/* A collector often hands out next what it has just swept, and a stale pointer is valid again. */
static void ask_again_if_just_freed(const struct role *role, struct call *call) {
  for (int tries = 0; tries < MOST_SPARES && call->slots[RESULT]; tries++) {
    lock();
    int is_kept = set_aside(role, call->slots, call->size, call->redzone);
    unlock();
    if (!is_kept) return;
    invoke(role, call->slots);
  }
}

/* The heap may keep this block for itself, or hand it on as the result of the outer call. */
static void leave_nested(const struct role *role, const struct call *call) {
  uintptr_t from = call->slots[RESULT];
  if (!from || call->size > LARGEST) return;
  uintptr_t to = from + call->size;
  lock();
  for (struct object *each = NULL; (each = next_object(role->heap, &from, to));)
    if (each->state == DEAD && is_intact(each))
      unpoison(each->start, end_of(each));
    else if (each->state == HELD || (each->state == LIVE && !each->open))
      clear(role->heap, each->start, end_of(each));
  unlock();
}

/* Allocates, copies and frees through the heap's functions, which are followed as any call is. */
static void move(const struct role *role, struct call *call, const struct object *stayed,
                 const struct object *before) {
  const struct heap *heap = role->heap;
  const struct recipe *recipe = &recipes[stayed->recipe];
  const struct role *frees = heap->callable[FREE];
  int64_t bound = (BIT(MOST_BOUND) - 1) << FIRST_BOUND;
  int is_left_to_the_heap =
      heap->kinds & BIT(COLLECT) || !(heap->kinds & (BIT(FREE) | BIT(DESTROY)));
  if (frees &&
      (frees->filled & bound & ~role->filled || frees->filled & (BIT(COUNT) | BIT(FIRST_OTHER))))
    frees = NULL;
  if (!recipe->role || recipe->role->filled & bound & ~role->filled ||
      !(frees || is_left_to_the_heap))
    return;
  uint32_t index = stayed - objects;
  uint32_t serial = stayed->serial;
  uintptr_t old = stayed->start;
  uint32_t stack = stayed->born;
  struct call other = *call;
  for (int each = 0; each < MOST_OTHER; each++)
    other.slots[FIRST_OTHER + each] = recipe->others[each];
  other.slots[SIZE] = call->size - recipe->role->extra;
  recipe->role->invoke(other.slots);
  if (!other.slots[RESULT]) return;
  call->slots[RESULT] = other.slots[RESULT];
  __sanmatrix_heap_move(pointer(call->slots[RESULT]), pointer(old), call->size);
  lock();
  struct object *left = still(index, serial);
  struct object *made = object_at(heap, call->slots[RESULT]);
  if (left && made) move_history(left, made), made->born = stack;
  unlock();
  other.slots[OBJECT] = old;
  other.slots[SIZE] = call->size - role->extra;
  if (frees) frees->invoke(other.slots);
  lock();
  left = still(index, serial);
  if (left && left->state == LIVE) end_life(left, DEAD, MOVED, stack);
  /* A stale pointer knows the object as it was before the call. */
  if (left && is_freed(left)) {
    uint32_t bytes = left->size + left->redzone;
    left->size = before->size < bytes ? before->size : bytes;
    left->redzone = bytes - left->size;
    left->born = before->born, left->died = stack, left->cause = MOVED;
  }
  unlock();
}

/* Whether the new block lies in a live object of its own pool. A collector may have swept that. */
static int has_ended_unseen(const struct role *role, const uint64_t *slots) {
  const struct heap *heap = role->heap;
  const struct object *there = object_at(heap, slots[RESULT]);
  return there && there->state == LIVE && !there->on_the_stack && !heap->is_boehm &&
         !(heap->kinds & BIT(COLLECT)) && slots[RESULT] - there->start < there->size &&
         there->list ==
             next_list(heap, slots + FIRST_BOUND, role->filled >> FIRST_BOUND, there->list - 1);
}

void leave_allocation(struct role *role, struct call *call, uintptr_t frame) {
  struct heap *heap = role->heap;
  if (call->nested) return leave_nested(role, call);
  follow_boehm(heap);
  if (collect_every && role->kind == ALLOCATE && role->invoke && call->size - 1 < LARGEST)
    ask_again_if_just_freed(role, call);
  ask_again_if_full(role, call);
  expose_spares(role, call->slots, 0);
  uintptr_t start = call->slots[RESULT];
  lock();
  struct object *old = still(call->object, call->serial);
  struct object before = old ? *old : (struct object){0};
  int has_failed = !start && call->size;
  if (old && !has_failed && call->size) old->history = 0;
  if (old && old->state == LIVE && has_failed)
    guard(old);
  else if (old && old->state == LIVE && old->start == start)
    forget(old);
  else if (old && old->state == LIVE)
    end_life(old, DEAD, call->size ? MOVED : FREED, stack_of(frame));
  struct object *made = NULL;
  int is_reused = 0;
  if (start && call->size && is_the_programs(start)) {
    is_reused = has_ended_unseen(role, call->slots);
    clear(heap, start, start + call->size + call->redzone);
    made = call->size > LARGEST ? NULL : add_object(heap, start, call->size, call->redzone);
  }
  if (made) {
    heap->handed_out++;
    made->born = stack_of(frame);
    made->history = before.history;
    made->on_the_stack = is_on_own_stack(start);
    if (heap->kinds & BIT(REALLOCATE))
      made->recipe = before.state == LIVE ? before.recipe : recipe_for(role, call->slots);
    enlist(made, call->slots + FIRST_BOUND, role->filled >> FIRST_BOUND, OF_LIVE);
    guard(made);
  }
  int is_guarded = made && made->redzone && !made->on_the_stack;
  int is_unguarded = made && made->on_the_stack;
  unlock();
  if (is_unguarded) note_once(heap, ON_THE_STACK);
  if (is_reused) note_once(heap, REUSED);
  if (start && !call->size && fills(role, SIZE) && !heap->is_boehm) note_once(heap, EMPTY);
  if (is_guarded) plant(heap, AN_OVERFLOW, start + call->size);
  if (made && call->must_move && start == before.start) move(role, call, made, &before);
}

void start_allocating(void) { recipes = reserve(sizeof *recipes * RECIPES); }
