#include "config.h"
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

static char config[PATH_MAX + 16];

const char *find_self(void) {
  static char self[PATH_MAX];
  char link[PATH_MAX] = "/proc/self/exe";
#ifdef __APPLE__
  uint32_t size = sizeof link;
  _NSGetExecutablePath(link, &size);
#endif
  char *slash = realpath(link, self) ? strrchr(self, '/') : NULL;
  if (!slash) fail(link);
  (void)snprintf(config, sizeof config, "%.*s/../config", (int)(slash - self), self);
  return slash + 1;
}

struct words section(char letter) {
  static const char *text;
  static size_t size;
  text = text ? text : read_file(config, &size);
  if (!text) fail(config);
  struct words words = {0};
  for (const char *at = text; at < text + size; at += strlen(at) + 1)
    if (*at == letter) push(&words, at + 1);
  return words;
}

const char *only_word(char letter) {
  struct words words = section(letter);
  if (!words.count) fail(config);
  return words.each[0];
}
