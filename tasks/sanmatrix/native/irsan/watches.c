/* The family Effects: the promises that hold during the calls which a thread is in. */
#include "notes.h"
#include <stdlib.h>
#include <unwind.h>

/* CALLEES_FLOOR is above all locals of the function that the caller calls next. On x86-64 it is
 * also where ASan has put the caller's own. */
#ifdef __aarch64__
enum { FRAME_REGISTER = 29 };
#define CALLEES_FLOOR __builtin_dwarf_cfa()
#else
enum { FRAME_REGISTER = 6 };
#define CALLEES_FLOOR __builtin_frame_address(0)
#endif
/* A deed is held to the innermost watches only, so that its cost does not grow with recursion. */
enum { MOST_WATCHES = 64, COMPARED = 8, CHANGED = 0, WRITTEN_RANGES = 8 };
enum {
  ANY_WRITE = WRITES | WRITES << OF_A_GLOBAL | WRITES << OF_AN_ARGUMENT | WRITES << ELSEWHERE
};

struct watch {
  struct site *promise;
  const void *frame, *callee;
  /* The argument and its index, or the local and its size. */
  const char *pointer;
  uint64_t number, forbidden, allocations;
  /* The stack from here on is that of the callers. */
  const void *floor;
  /* The last copy of the argument that was stored: where, its value, and by whom. */
  const char *copy;
  uint64_t value;
  const struct site *keeper;
  /* For a `noalias` pointer, a copy of its notes. Their frame may be left without a word. */
  struct alias_notes notes;
  const char *arguments[SHOWN_ARGUMENTS];
};

_Thread_local uint64_t __irsan_watches;
static _Thread_local struct watch watches[MOST_WATCHES];
/* Covers at least all that was written since the outermost watch with OVERWRITES began. */
static _Thread_local struct range written[WRITTEN_RANGES];
/* The `willreturn` call within which a function was called that does not return. */
static _Thread_local struct {
  struct site *promise;
  const void *frame, *returns_to;
} leaving;

static _Unwind_Reason_Code look_for(struct _Unwind_Context *context, void *frame) {
  int in_a_signal = 0;
  _Unwind_GetIPInfo(context, &in_a_signal);
  if (in_a_signal) return _URC_END_OF_STACK;
  if (_Unwind_GetGR(context, FRAME_REGISTER) != *(uintptr_t *)frame) return _URC_NO_REASON;
  *(uintptr_t *)frame = 0;
  return _URC_END_OF_STACK;
}

/* Code that is not observed may have left the call, switched stacks or begun a signal's handler. */
static int is_open(const void *frame) {
  uintptr_t sought = (uintptr_t)frame;
  _Unwind_Backtrace(look_for, &sought);
  return sought == 0;
}

/* Whether the caller could see this memory. A function may use its own, and read a constant. */
static int was_there_before(const struct watch *watch, const char *address) {
  const char *local = __irsan_place_on_the_stack(address);
  if (local)
    return local >= (const char *)watch->floor && !(watch->forbidden & HAS_STACK_ARGUMENTS) &&
           __irsan_place_on_the_stack(watch->floor);
  if (!__irsan_may_search(watch->promise)) return 0;
  if (__irsan_is_on_heap(address)) return !__irsan_may_be_newer(address, watch->allocations);
  return __irsan_is_variable(address);
}

static int may_be_of_an_argument(const struct watch *watch, const char *address) {
  for (int at = 0; at < SHOWN_ARGUMENTS; at++)
    if (watch->arguments[at] && __irsan_may_be_one_object(address, watch->arguments[at])) return 1;
  return 0;
}

static uintptr_t distance(struct range one, struct range other) {
  if (one.end < other.begin) return other.begin - one.end;
  return other.end < one.begin ? one.begin - other.end : 0;
}

static void note_write(struct range now) {
  struct range *nearest = written;
  for (struct range *each = written; each < written + WRITTEN_RANGES; each++) {
    if (!each->end) *each = now;
    if (distance(*each, now) < distance(*nearest, now)) nearest = each;
    if (!distance(*nearest, now)) break;
  }
  widen(nearest, now);
}

/* Whether a read that a watch forbids cannot be seen from outside the call. */
static int is_spared(const struct watch *watch, const char *address, uint64_t size) {
  struct range now = {(uintptr_t)address, (uintptr_t)address + size, NULL};
  for (int at = 0; at < WRITTEN_RANGES && watch->forbidden & OVERWRITES; at++)
    if (overlap(now, written[at])) return 1;
  return watch->forbidden & SPARES_CONSTANTS &&
         !(__irsan_may_search(watch->promise) && __irsan_is_writable(address));
}

/* memcpy would go through ASan, and any wide load would wait for the words that were just stored.
 */
static inline void copy_notes(struct alias_notes *to, const volatile struct alias_notes *from) {
  for (int way = 0; way < 4; way++) to->near[way] = from->near[way];
  to->pointer = from->pointer, to->freed = from->freed, to->ranged = from->ranged;
  to->near_others[0] = from->near_others[0], to->near_others[1] = from->near_others[1];
  for (uint64_t left = to->ranged; left; left &= left - 1) {
    const volatile struct range *each = &from->ranges[__builtin_ctzll(left)];
    to->ranges[__builtin_ctzll(left)] = (struct range){each->begin, each->end, each->site};
  }
}

/* A pointer may be stored at any address, as in a packed struct. */
static inline uint64_t word_at(const char *address) {
  uint64_t word = 0;
  __builtin_memcpy_inline(&word, address, sizeof word);
  return word;
}

/* Returns the thread's word for its watches, as it was before. */
uint64_t __irsan_watch(const char *pointer, struct site *promise, const void *frame,
                       uint64_t forbidden, const void *callee, uint64_t number) {
  uint64_t before = __irsan_watches, count = before >> ABOVE_DEEDS;
  if (count == MOST_WATCHES || promise->reported) return before;
  __irsan_watches = (before | (forbidden & ALL_DEEDS)) + (1U << ABOVE_DEEDS);
  struct watch *watch = &watches[count];
  watch->promise = promise, watch->frame = frame, watch->callee = callee;
  watch->pointer = pointer, watch->number = number, watch->forbidden = forbidden;
  watch->allocations = __irsan_allocations, watch->copy = NULL;
  watch->floor = forbidden & AROUND_A_CALL ? CALLEES_FLOOR : frame;
  if (forbidden & IS_FOREIGN) copy_notes(&watch->notes, (const void *)pointer);
  if (forbidden & SHARES) clear_notes(&watch->notes, (uintptr_t)pointer);
  if (forbidden & EXITS) watch->pointer = ((const char *const *)frame)[1];
  if (forbidden & ~before & OVERWRITES)
    for (int at = 0; at < WRITTEN_RANGES; at++) written[at].end = 0;
  return before;
}

/* Shows the watch that has just begun one argument of its call, or null for any that is no pointer.
 */
void __irsan_arguments(uint64_t before, const char *a, const char *b, const char *c, const char *d,
                       const char *e, const char *f, const char *g, const char *h) {
  const char *given[SHOWN_ARGUMENTS] = {a, b, c, d, e, f, g, h};
  if (before != __irsan_watches)
    __builtin_memcpy_inline((void *)watches[before >> ABOVE_DEEDS].arguments, (void *)given,
                            sizeof given);
}

/* `notes` are those that the watch was given, if it was. */
void __irsan_unwatch(void *notes, uint64_t before, const void *frame) {
  uint64_t count = __irsan_watches >> ABOVE_DEEDS, own = before >> ABOVE_DEEDS;
  if (count <= own) return;
  __irsan_watches = before;
  const struct watch *watch = &watches[own];
  if (watch->frame != frame) return;
  if (notes && notes == watch->pointer && watch->number == CHANGED)
    copy_notes(notes, &watch->notes);
  if (watch->copy && __irsan_may_search(watch->promise) &&
      (__irsan_is_on_heap(watch->copy) || __irsan_is_variable(watch->copy)) &&
      word_at(watch->copy) == watch->value)
    BROKEN(watch->promise, watch->keeper);
}

/* An exception or a longjmp passes over the ends of watches. So all of them end before a call that
 * does not return, and where such a call lands. */
void __irsan_leave(void) {
  uint64_t count = __irsan_watches & EXITS ? __irsan_watches >> ABOVE_DEEDS : 0;
  for (const struct watch *watch = watches; watch < watches + count; watch++)
    if (watch->forbidden & EXITS) {
      leaving.promise = watch->promise;
      leaving.frame = watch->frame, leaving.returns_to = watch->pointer;
    }
  __irsan_watches = 0;
}

void __irsan_land(void) {
  __irsan_watches = 0;
  leaving.promise = NULL;
}

void __irsan_exit(void) {
  __irsan_leave();
  /* Another call may have the frame's place by now. */
  if (leaving.promise && is_open(leaving.frame) &&
      ((const void *const *)leaving.frame)[1] == leaving.returns_to)
    BROKEN(leaving.promise, NULL);
}

__attribute__((constructor(101))) static void watch_the_exit(void) { (void)atexit(__irsan_exit); }

/* `argument` is that of `function` which the deed is through, and its index is in `deeds`. For the
 * deeds KEEPS and RETURNS, `size` is the value. */
void __irsan_deed(const struct site *site, uint64_t deeds, const char *address, uint64_t size,
                  const void *function, const char *argument) {
  if (!(__irsan_watches & deeds & ALL_DEEDS) || !size) return;
  uint64_t count = __irsan_watches >> ABOVE_DEEDS, index = deeds >> ABOVE_DEEDS;
  unsigned way = deeds & WRITES ? WRITING : 0;
  int by_argument = deeds & BY_ARGUMENT ? 1 : 0;
  const void *innermost = NULL;
  for (uint64_t at = count; at > 0 && at + COMPARED > count; at--) {
    struct watch *watch = &watches[at - 1];
    uint64_t done = watch->forbidden & deeds & ALL_DEEDS & ~OVERWRITES;
    if (!done) continue;
    int in_its_callee = function == watch->callee;
    const struct site *by = NULL;
    if (done & IS_FOREIGN) {
      /* Nearly each call in Rust has such a watch, so only those of one call are told. */
      innermost = innermost ? innermost : watch->callee;
      if (watch->callee != innermost) continue;
      watch->number = CHANGED;
      by = conflict(&watch->notes, site, (uintptr_t)address, size, way);
    } else if (done & SHARES) {
      if (!by_argument ||
          (in_its_callee && index < SHOWN_ARGUMENTS && argument == watch->arguments[index]))
        by = conflict(&watch->notes, site, (uintptr_t)address, size,
                      way | (by_argument && index == watch->number ? THROUGH_IT : 0));
    } else if (done & TOUCHES) {
      by = (uint64_t)(address - watch->pointer) < watch->number ? site : NULL;
    } else {
      int broken = 0;
      if (done & BY_ARGUMENT)
        broken = in_its_callee && index == watch->number && argument == watch->pointer;
      else if (done & ~IS_ELSEWHERE)
        broken = was_there_before(watch, address);
      else
        broken = !(by_argument && in_its_callee) && was_there_before(watch, address) &&
                 !may_be_of_an_argument(watch, address);
      if (broken && (done & ANY_WRITE || !is_spared(watch, address, size))) by = site;
    }
    if (by && done & KEEPS) {
      watch->copy = address;
      watch->value = size;
      watch->keeper = site;
    } else if (by && !watch->promise->reported) {
      if (is_open(watch->frame))
        BROKEN(watch->promise, by);
      else
        watch->forbidden = 0;
    }
  }
  if (__irsan_watches & deeds & OVERWRITES)
    note_write((struct range){(uintptr_t)address, (uintptr_t)address + size, NULL});
}

/* The C library ends a thread by unwinding it, with an exception of no class. */
void __irsan_unwound(struct site *promise, const struct _Unwind_Exception *exception) {
  if (promise && exception->exception_class) BROKEN(promise, NULL);
}
