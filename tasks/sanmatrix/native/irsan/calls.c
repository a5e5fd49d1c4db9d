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
  uint64_t traits;
};

struct call {
  const void *last;
  struct site *site;
  uint32_t traits, bits[PLACES];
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

/* A value that is extended by zeros is also extended by the sign of any wider type. */
static int extends_otherwise(uint32_t given, uint32_t taken) {
  return given && taken && (given ^ taken) & 1 && (given & 1 || given >> 1 >= taken >> 1);
}

/* The first place where one side takes more than the other gives, or -1. */
static int lacking(const uint32_t *call, const uint32_t *callee) {
  if (call[CONVENTION_USED] != callee[CONVENTION_USED]) return CONVENTION_USED;
  for (int at = 0; at < CONVENTION_USED; at++)
    if (at < RESULT_INTEGERS ? callee[at] > call[at] : call[at] > callee[at]) return at;
  for (int at = EXTENSIONS; at < PLACES; at++)
    if (at < RESULT_EXTENSION ? extends_otherwise(call[at], callee[at])
                              : extends_otherwise(callee[at], call[at]))
      return at;
  return -1;
}

static void explain(char *text, size_t size, int at, uint32_t call, uint32_t callee) {
  static const char *const contexts[] = {"nest", "swiftself", "swifterror", "swiftasync"};
  const char *own = callee & 1 ? "signext" : "zeroext", *other = callee & 1 ? "zeroext" : "signext";
  if (at == CONVENTION_USED)
    (void)snprintf(text, size, "its calling convention is another");
  else if (at == RESULT_EXTENSION)
    (void)snprintf(text, size, "its result is %s, and is taken for %s", own, other);
  else if (at >= EXTENSIONS)
    (void)snprintf(text, size, "it takes %s in integer register %d, and gets %s", own,
                   at - EXTENSIONS + 1, other);
  else if (at == SPECIAL)
    (void)snprintf(text, size, callee == 1 ? "it is variadic" : "it returns through sret");
  else if (at >= RESULT_INTEGERS)
    (void)snprintf(text, size, "it sets %u bits of a register with the result, fewer than are used",
                   callee);
  else if (at >= CONTEXTS)
    (void)snprintf(text, size, "it takes a %s argument, and gets none", contexts[at - CONTEXTS]);
  else if (at == STACK)
    (void)snprintf(text, size, "it takes %u bytes from the stack, as byval, and gets %u",
                   callee / 8, call / 8);
  else
    (void)snprintf(text, size, "it takes %u bits in %s register %d, and gets %u%s", callee,
                   at < FLOATS ? "integer" : "floating-point", at % FLOATS + 1, call,
                   call && call < 32 && at < FLOATS ? " with no zeroext or signext" : "");
}

/* The mismatch, without what depends on the number and the size of the other arguments. */
static const char *kind_of_mismatch(int at, uint32_t call, uint32_t callee) {
  if (at >= CONVENTION_USED) return at == CONVENTION_USED ? "convention" : "extension";
  if (at >= RESULT_INTEGERS) return callee ? "narrow result" : "no result";
  if (at >= CONTEXTS) return "no context";
  if (at >= STACK) return at == STACK ? "stack" : callee == 1 ? "variadic" : "sret";
  if (at >= FLOATS) return call ? "narrow float" : "no float";
  return !call ? "no integer" : call < 32 ? "unextended integer" : "narrow integer";
}

/* Calls between observed functions are their own compilers' matter. */
static int fits(const struct call *call, const struct function *callee) {
  if (call->traits & callee->traits & IS_OBSERVED) return 1;
  int is_variadic_c = callee->traits & IS_OBSERVED && callee->traits & IS_VARIADIC;
  return lacking(call->bits, callee->bits) < 0 && !(call->traits & HAS_A_FLOAT && is_variadic_c);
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
    if (fits(call, high)) return;
  if (high == low) return;
  char words[128] = "it takes each further float as a double";
  struct why why = {words, "unpromoted float"};
  int at = lacking(call->bits, low->bits);
  if (at >= 0) {
    explain(words, sizeof words, at, call->bits[at], low->bits[at]);
    why = (struct why){words, kind_of_mismatch(at, call->bits[at], low->bits[at])};
  }
  __ubsan_ir_broken(call->site, low->site, &why, __builtin_return_address(0));
}
