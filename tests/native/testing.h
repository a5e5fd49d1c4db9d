/* What the tests in C share. Each runs in an empty folder and includes the sources that it tests,
 * with another name for each function that would replace one of the C library's. */
#pragma once
#define _GNU_SOURCE
#undef NDEBUG
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A renamed function passes its call on to the sanitizer, which is in the program itself. */
#undef RTLD_NEXT
#define RTLD_NEXT RTLD_DEFAULT

static inline int same(const char *one, const char *other) { return strcmp(one, other) == 0; }

static inline void write_text(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* The text of a file, with `|` for each NUL. It empties the file, and lasts until the next call. */
static inline const char *take_text(const char *path) {
  static char text[1 << 14];
  FILE *file = fopen(path, "r");
  size_t size = file ? fread(text, 1, sizeof text - 1, file) : 0;
  assert(!file || (fclose(file) == 0 && truncate(path, 0) == 0));
  for (size_t i = 0; i < size; i++)
    if (!text[i]) text[i] = '|';
  text[size] = 0;
  return text;
}
