/* What the runtime's files share. */
#ifndef UNIONSAN_RUNTIME_H
#define UNIONSAN_RUNTIME_H

#include "protocol.h"

#include <stddef.h>

#define EXPORT __attribute__((visibility("default")))

enum { PAGE = 1 << 16 }; /* a multiple of every page size */

struct Level {
  const char *fields[FIELD_COUNT];
};

struct Path {
  const char *text;
  struct Level *levels;
  size_t depth;
  int nests;
};

/* The runtime's own copy of a store's site, which outlives a library that is unloaded. */
struct Store {
  const struct Path *path;
  const char *file;
  uint32_t line, column;
};

EXPORT void __unionsan_forget(const void *address, size_t size);
void read_options(void);
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
void report(struct Site *read, const struct Level *wanted, const struct Level *active,
            const struct Store *store);

#endif
