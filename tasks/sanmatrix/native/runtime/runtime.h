/* What the checks in IR call. It reports through UBSan's own runtime, and reads UBSan's options. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* plugin/sites.cpp lays one out for each check. */
struct site {
  /* `!` if it halts, then the kind, the check's name, the message and the cause, each ended by a
   * NUL. For a place that breaks a promise or uses poison, the words that say how and its part of
   * the cause, which is added to a cause that ends with a colon. */
  const char *words;
  const char *file;
  uint32_t line, column;
  uint64_t reported;
  /* The low and the high half of two operands. */
  uint64_t operands[4];
};

/* What is only known at run time: the end of a message, and of its cause. */
struct why {
  const char *words, *cause;
};

/* Reports a site once. `by` and `why` may be null, and `address` is in the code that has the fault.
 */
void __ubsan_ir_broken(struct site *site, const struct site *by, const struct why *why,
                       void *address);
/* Copies the value that a variable gives an option, or else `unset`. */
void __ubsan_ir_option(const char *variable, const char *name, const char *unset, char *value,
                       size_t size);
int __ubsan_ir_is_on(const char *name, const char *unset);
/* Whether a rule for the check names the file, or the function or module at `address`. */
int __ubsan_ir_is_suppressed(const char *check, const char *file, void *address);
