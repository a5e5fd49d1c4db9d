/* Adds to ASan's report what only we know of the address. sanitizers/parsers/llvm.py reads it. */
#include "heaps.h"
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

WEAK void __asan_set_error_report_callback(void (*callback)(const char *));
WEAK void *__asan_get_report_address(void);
WEAK size_t __asan_get_report_access_size(void);
WEAK const char *__asan_locate_address(void *address, char *name, size_t room, void **start,
                                       size_t *size);
WEAK void __sanitizer_report_error_summary(const char *line);
WEAK void __sanitizer_symbolize_pc(void *address, const char *form, char *text, size_t room);

enum { NEAR = 32 };
static const char *const DEATHS[] = {
    [FREED] = "freed",
    [MOVED] = "freed by a move",
    [IN_A_RESET] = "freed in a reset",
    [SWEPT] = "freed in a collection",
    [SWEPT_EARLY] = "freed in the collection before this allocation",
};
/* The address of a wrong free, and its stack. */
static PER_THREAD uintptr_t wrongly_freed;
static PER_THREAD uint32_t freed_at;

/* A runtime for small machines may define these functions itself, with fewer conversions. */
static int format_list(char *text, size_t room, const char *form, va_list values) {
  static __typeof__(&vsnprintf) next;
  next = next ? next : (__typeof__(next))dlsym(RTLD_NEXT, "vsnprintf");
  /* rustc links the C library before this one. */
  next = next ? next : vsnprintf;
  return next(text, room, form, values);
}

int format(char *text, size_t room, const char *form, ...) {
  va_list values;
  va_start(values, form);
  int length = format_list(text, room, form, values);
  va_end(values);
  return length;
}

/* By default that function prints its text to the log, and nothing else that is public does. */
void say(const char *form, ...) {
  static char line[8192];
  va_list values;
  va_start(values, form);
  format_list(line, sizeof line, form, values);
  va_end(values);
  __sanitizer_report_error_summary(line);
}

void print_stack(uint32_t number, int without_first) {
  static char text[1 << 15];
  const struct stack *stack = stack_numbered(number);
  int count = -without_first;
  for (uint32_t each = 0; each < stack->length; each++) {
    __sanitizer_symbolize_pc(pointer(stack->returns[each]), "%p %F %L", text, sizeof text - 1);
    /* There is a line for each function that was inlined there. */
    for (const char *line = text; *line; line += strlen(line) + 1, count++)
      if (count >= 0) say("    #%d %s", count, line);
  }
}

void report_wrong_free(uintptr_t address, uintptr_t bait, uint32_t stack) {
  wrongly_freed = address, freed_at = stack;
  __asan_load1(bait);
  wrongly_freed = 0;
}

/* The far end of a redzone is likelier to be hit from the object that follows. */
static const struct object *nearest(const struct object *object, uintptr_t address) {
  uintptr_t at = end_of(object);
  const struct object *next = next_object(&heaps[object->heap], &at, at + NEAR);
  uintptr_t end = object->start + object->size;
  int is_nearer =
      next && next->state == LIVE && address >= end && next->start - address < address - end;
  return is_nearer ? next : object;
}

static void describe(const struct object *object, uintptr_t address) {
  int lives = object->state == LIVE;
  uintptr_t end = object->start + object->size;
  const char *kinds[2][2] = {{"heap-use-after-free", "heap-buffer-overflow"},
                             {"double-free", "bad-free"}};
  say("HEAP: %s", kinds[!!wrongly_freed][lives]);
  if (wrongly_freed) print_stack(freed_at, 0), address = wrongly_freed;
  say("%p is located %lu bytes %s %u-byte region", pointer(address),
      address < object->start ? object->start - address
                              : address - (address < end ? object->start : end),
      address < object->start ? "before"
      : address < end         ? "inside of"
                              : "after",
      object->size);
  say("It belongs to the heap %s", heaps[object->heap].name);
  if (!wrongly_freed &&
      open_kinds(&heaps[object->heap], 1) & ~(BIT(READY) | BIT(SETTLE) | BIT(DESTROY)))
    say("A function of that heap was called and has not returned");
  if (!lives) say("%s:", DEATHS[object->cause]), print_stack(object->died, 0);
  say("allocated by a function of that heap:");
  print_stack(object->born, 0);
  say("END OF HEAP");
}

/* The lock is not taken, since the process is about to end and another thread may hold it. */
static void after_report(const char *text) {
  (void)text;
  void *first = __asan_get_report_address();
  if (!first || !is_the_programs((uintptr_t)first)) return;
  void *bad = __asan_region_is_poisoned(first, __asan_get_report_access_size());
  uintptr_t address = (uintptr_t)(bad ? bad : first);
  const struct object *object = innermost_at(address);
  if (object && object->heap != MALLOC && object->state != GONE && poison_at(address) == OURS) {
    if (!wrongly_freed) object = nearest(object, address);
    describe(object, address);
    return print_history(object, 0);
  }
  void *start = NULL;
  size_t size = 0;
  if (object && object->history)
    print_history(object, 0);
  else if (strcmp(__asan_locate_address(first, NULL, 0, &start, &size), "heap") == 0)
    __sanmatrix_heap_history((uintptr_t)start, size, 0);
}

void start_reports(void) { __asan_set_error_report_callback(after_report); }
