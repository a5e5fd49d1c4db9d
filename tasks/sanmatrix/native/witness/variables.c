/* Notes the variables that do not reach a program. A test harness may have cleared them. */
#include "witness.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_NOTED = 64 };

static __typeof__(getenv) *next_getenv;
static int room;

static char *entry_of(const char *name) {
  for (char **entry = environ; entry && *entry; entry++) {
    size_t size = 0;
    while (name[size] && name[size] == (*entry)[size]) size++;
    if (!name[size] && (*entry)[size] == '=') return *entry;
  }
  return NULL;
}

static void note_variable(const char *name) {
  const char *entry = entry_of(name);
  if (entry) note_field("variable", entry);
}

void watch_variables(const char *started_as, int is_sanitized) {
  next_getenv = (__typeof__(getenv) *)dlsym(RTLD_NEXT, "getenv");
  room = is_sanitized ? MOST_NOTED : 0;
  if (!contains(started_as, "cargo")) return;
  /* Cargo ignores the first where it has the second. */
  note_variable("RUSTFLAGS");
  note_variable("CARGO_ENCODED_RUSTFLAGS");
}

/* An allocator may ask before our constructor, when dlsym would call that allocator. */
static char *early_value(const char *name) {
  char *value = entry_of(name);
  if (!value) return NULL;
  while (*value != '=') value++;
  return value + 1;
}

EXPORTED char *getenv(const char *name) {
  char *value = next_getenv ? next_getenv(name) : early_value(name);
  if (!value && room > 0) {
    room--;
    note_field("unset", name);
  }
  return value;
}
