/* Notes the files that a program looks for in vain. A test may skip itself without one. */
#include "witness.h"
#include <dlfcn.h>
#include <errno.h>

enum { MOST_NOTED = 16 };

typedef void *opener(const char *path, const char *mode);

static opener *next_fopen, *next_fopen64;

/* Not only on first use: dlsym may allocate, and clears what dlerror has to say. */
__attribute__((constructor)) static void find_openers(void) {
  next_fopen = (opener *)dlsym(RTLD_NEXT, "fopen");
  next_fopen64 = (opener *)dlsym(RTLD_NEXT, "fopen64");
}

static void *opened(opener **next, const char *path, const char *mode) {
  static int noted;
  if (!*next) find_openers();
  void *stream = (*next)(path, mode);
  if (!stream && errno == ENOENT && *path != '/' && noted < MOST_NOTED) {
    noted++;
    note_field("missed", path);
  }
  return stream;
}

EXPORTED void *fopen(const char *path, const char *mode) { return opened(&next_fopen, path, mode); }

EXPORTED void *fopen64(const char *path, const char *mode) {
  return opened(&next_fopen64, path, mode);
}
