/* The family Effects: the promises that hold during the calls which a thread is in. */
#include "notes.h"
#include <sanitizer/asan_interface.h>
#include <unwind.h>

#ifdef __aarch64__
enum { FRAME_REGISTER = 29 };
#else
enum { FRAME_REGISTER = 6 };
#endif
/* A deed is held to the innermost watches only, so that its cost does not grow with recursion. */
enum { MOST_WATCHES = 64, COMPARED = 8, CHANGED = 0 };
enum { BY_ARGUMENT = (READS | WRITES | FREES) << OF_AN_ARGUMENT | KEEPS };

struct watch {
  struct site *promise;
  const void *frame, *callee;
  /* The argument and its index, or the local and its size. */
  const char *pointer;
  uint64_t number, forbidden, allocations;
  /* The last copy of the argument that was stored: where, its value, and by whom. */
  const char *copy;
  uint64_t value;
  const struct site *keeper;
  /* For a `noalias` pointer, a copy of its notes. Their frame may be left without a word. */
  uint64_t notes[ALIAS_WORDS];
};

_Thread_local uint64_t __irsan_watches;
static _Thread_local struct watch watches[MOST_WATCHES];

static _Unwind_Reason_Code look_for(struct _Unwind_Context *context, void *frame) {
  int in_a_signal = 0;
  _Unwind_GetIPInfo(context, &in_a_signal);
  if (in_a_signal) return _URC_END_OF_STACK;
  if (_Unwind_GetGR(context, FRAME_REGISTER) != *(uintptr_t *)frame) return _URC_NO_REASON;
  *(uintptr_t *)frame = 0;
  return _URC_END_OF_STACK;
}

/* Code that is not observed may have left the call, switched stacks or begun a signal's handler. */
static int still_holds(const struct watch *watch) {
  uintptr_t frame = (uintptr_t)watch->frame;
  _Unwind_Backtrace(look_for, &frame);
  return frame == 0;
}

static int is_on_the_stack(const char *address) {
  return (uintptr_t)address - (uintptr_t)__builtin_frame_address(0) < USUAL_STACK ||
         __asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(), (void *)address, NULL, NULL);
}

/* Whether the caller could see this memory. A function may use its own, and read a constant. */
static int was_there_before(const struct watch *watch, const char *address) {
  if (is_on_the_stack(address) || !__irsan_may_search(watch->promise)) return 0;
  if (__irsan_is_on_heap(address)) return watch->allocations == __irsan_allocations;
  return __irsan_is_variable(address);
}

/* memcpy would go through ASan. */
static inline void copy_notes(uint64_t *to, const uint64_t *from) {
  __builtin_memcpy_inline(to, from, ALIAS_WORDS * sizeof *to);
}

/* A pointer may be stored at any address, as in a packed struct. */
static inline uint64_t word_at(const char *address) {
  uint64_t word = 0;
  __builtin_memcpy_inline(&word, address, sizeof word);
  return word;
}

void __irsan_watch(struct site *promise, const void *frame, uint64_t forbidden, const void *callee,
                   const char *pointer, uint64_t number) {
  uint64_t count = __irsan_watches >> COUNT_OF_WATCHES;
  if (count == MOST_WATCHES || promise->reported) return;
  __irsan_watches = (__irsan_watches | forbidden) + (1U << COUNT_OF_WATCHES);
  struct watch *watch = &watches[count];
  watch->promise = promise, watch->frame = frame, watch->callee = callee;
  watch->pointer = pointer, watch->number = number, watch->forbidden = forbidden;
  watch->allocations = __irsan_allocations, watch->copy = NULL;
  if (forbidden & IS_FOREIGN) copy_notes(watch->notes, (const uint64_t *)pointer);
}

void __irsan_unwatch(uint64_t before, const void *frame) {
  uint64_t count = __irsan_watches >> COUNT_OF_WATCHES, first = before >> COUNT_OF_WATCHES;
  if (count < first) return;
  __irsan_watches = before;
  for (const struct watch *watch = &watches[first]; watch < &watches[count]; watch++) {
    if (watch->forbidden & IS_FOREIGN && watch->frame == frame && watch->number == CHANGED)
      copy_notes((uint64_t *)watch->pointer, watch->notes);
    if (!watch->copy || !__irsan_may_search(watch->promise)) continue;
    if ((__irsan_is_on_heap(watch->copy) || __irsan_is_variable(watch->copy)) &&
        word_at(watch->copy) == watch->value)
      BROKEN(watch->promise, watch->keeper, NULL);
  }
}

/* `argument` is that of `function` which the deed is through, and its index is in `deeds`. For the
 * deed KEEPS, `size` is the value that is stored. */
void __irsan_deed(const struct site *site, uint64_t deeds, const char *address, uint64_t size,
                  const void *function, const char *argument) {
  if (!(__irsan_watches & deeds & 0xffff)) return;
  uint64_t count = __irsan_watches >> COUNT_OF_WATCHES, index = deeds >> 16;
  const void *innermost = NULL;
  for (uint64_t at = count; at > 0 && at + COMPARED > count; at--) {
    struct watch *watch = &watches[at - 1];
    uint64_t done = watch->forbidden & deeds & 0xffff;
    if (!done || !size) continue;
    int broken = 0;
    const struct site *by = site;
    if (done & IS_FOREIGN) {
      /* Nearly each call in Rust has such a watch, so only those of one call are told. */
      innermost = innermost ? innermost : watch->callee;
      if (watch->callee != innermost) continue;
      watch->number = CHANGED;
      by = conflict(watch->notes, site, (uintptr_t)address, size << 2 | !!(deeds & WRITES));
      broken = by != NULL;
    } else if (done & TOUCHES)
      broken = (uint64_t)(address - watch->pointer) < watch->number;
    else if (done & BY_ARGUMENT)
      broken = function == watch->callee && index == watch->number && argument == watch->pointer;
    else
      broken = was_there_before(watch, address);
    if (broken && done & KEEPS) {
      watch->copy = address;
      watch->value = size;
      watch->keeper = site;
    } else if (broken && !watch->promise->reported) {
      if (still_holds(watch))
        BROKEN(watch->promise, by, NULL);
      else
        watch->forbidden = 0;
    }
  }
}

/* The C library ends a thread by unwinding it, with an exception of no class. */
void __irsan_unwound(struct site *promise, const struct _Unwind_Exception *exception) {
  if (exception->exception_class) BROKEN(promise, NULL, NULL);
}
