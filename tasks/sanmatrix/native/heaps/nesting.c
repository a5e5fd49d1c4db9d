/* The calls of heaps' functions that are open in a thread.
 *
 * A heap that calls itself, as when it reallocates, must not be padded twice. A longjmp or an
 * exception leaves a call without a word, so a call counts only while its frame is on the stack. */
#include "heaps.h"

enum { MOST_OPEN = 12 };

static PER_THREAD struct {
  uintptr_t frame, return_address;
  const struct role *role;
  uint32_t object, serial;
} opened[MOST_OPEN];
static PER_THREAD unsigned depth;

unsigned open_calls(uintptr_t frame) {
  for (; depth; depth--) {
    __typeof__(&opened[0]) call = &opened[depth - 1];
    uintptr_t outer = outer_frame(frame);
    while (outer && outer < call->frame) outer = outer_frame(outer);
    if (outer == call->frame && ((uintptr_t *)pointer(outer))[1] == call->return_address) break;
    lock();
    if (call->role->kind == WALK) count_walk(call->role->heap, -1);
    struct object *left = still(call->object, call->serial);
    if (left && left->state == LIVE && left->open) guard(left);
    unlock();
  }
  return depth;
}

void begin_call(const struct role *role, uintptr_t frame, const struct object *object) {
  if (depth == MOST_OPEN) return;
  opened[depth++] =
      (__typeof__(opened[0])){frame, ((uintptr_t *)pointer(frame))[1], role,
                              object ? object - objects : 0, object ? object->serial : 0};
}

void end_calls(unsigned remaining) { depth = remaining < depth ? remaining : depth; }

int64_t open_kinds(const struct heap *heap, int innermost) {
  int64_t kinds = 0;
  for (unsigned each = depth; each-- && !(innermost && kinds);)
    if (opened[each].role->heap == heap) kinds |= BIT(opened[each].role->kind);
  return kinds;
}

__attribute__((noinline)) uint64_t invoke(const struct role *role, uint64_t *slots) {
  unsigned before = depth;
  begin_call(role, FRAME, NULL);
  role->invoke(slots);
  end_calls(before);
  return role->negated ? !slots[RESULT] : slots[RESULT];
}
