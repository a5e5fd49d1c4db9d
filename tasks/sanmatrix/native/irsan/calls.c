/* The family Calls: finds the function that a call reaches, and compares their signatures. */
#include "irsan.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* plugin/signatures.cpp lays these two out. */
struct function {
  const void *address;
  const struct site *site;
  const uint32_t *bits;
};

struct call {
  const void *last;
  struct site *site;
  uint32_t bits[PLACES];
};

/* NOLINTBEGIN(bugprone-reserved-identifier) */
extern struct function __start_irsan_functions[] __attribute__((weak));
extern struct function __stop_irsan_functions[] __attribute__((weak));
/* NOLINTEND(bugprone-reserved-identifier) */
/* This brings the C library's entries into the link. */
extern const void *const __irsan_described[];
__attribute__((used)) static const void *const described = (const void *)__irsan_described;

static int by_address(const void *one, const void *other) {
  uintptr_t left = (uintptr_t)((const struct function *)one)->address;
  uintptr_t right = (uintptr_t)((const struct function *)other)->address;
  return (left > right) - (left < right);
}

static void sort_functions(void) {
  qsort(__start_irsan_functions, __stop_irsan_functions - __start_irsan_functions,
        sizeof(struct function), by_address);
}

/* The first place where one side takes more than the other gives, or -1. */
static int lacking(const uint32_t *call, const uint32_t *callee) {
  if (call[CONVENTION_USED] != callee[CONVENTION_USED]) return CONVENTION_USED;
  for (int at = 0; at < CONVENTION_USED; at++)
    if (at < RESULT_INTEGERS ? callee[at] > call[at] : call[at] > callee[at]) return at;
  return -1;
}

static void explain(char *text, size_t size, int at, uint32_t call, uint32_t callee) {
  if (at == CONVENTION_USED)
    (void)snprintf(text, size, "its calling convention is another");
  else if (at == SPECIAL)
    (void)snprintf(text, size, callee == 1 ? "it is variadic" : "it returns through sret");
  else if (at >= RESULT_INTEGERS)
    (void)snprintf(text, size, "it sets %u bits of a register with the result, fewer than are used",
                   callee);
  else if (at == STACK)
    (void)snprintf(text, size, "it takes %u bytes from the stack, as byval, and gets %u",
                   callee / 8, call / 8);
  else
    (void)snprintf(text, size, "it takes %u bits in %s register %d, and gets %u%s", callee,
                   at < FLOATS ? "integer" : "floating-point", at % FLOATS + 1, call,
                   call && call < 32 && at < FLOATS ? " with no zeroext or signext" : "");
}

void __irsan_call(struct call *call, const void *callee) {
  static pthread_once_t sorted = PTHREAD_ONCE_INIT;
  if (__atomic_load_n(&call->last, __ATOMIC_RELAXED) == callee) return;
  pthread_once(&sorted, sort_functions);
  __atomic_store_n(&call->last, callee, __ATOMIC_RELAXED);
  const struct function *low = __start_irsan_functions, *high = __stop_irsan_functions;
  while (low < high) {
    const struct function *middle = low + (high - low) / 2;
    if ((uintptr_t)middle->address < (uintptr_t)callee)
      low = middle + 1;
    else
      high = middle;
  }
  /* Functions with the same code may have one address. */
  for (; callee && high < __stop_irsan_functions && high->address == callee; high++)
    if (lacking(call->bits, high->bits) < 0) return;
  if (high == low) return;
  char why[128];
  int at = lacking(call->bits, low->bits);
  explain(why, sizeof why, at, call->bits[at], low->bits[at]);
  BROKEN(call->site, low->site, why);
}
