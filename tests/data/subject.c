/* Does what its argument says, and leaves a file of that name in the folder that TRACE names. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **words) {
  const char *what = words[count - 1];
  char path[4096];
  (void)snprintf(path, sizeof path, "%s/%s", getenv("TRACE"), what);
  FILE *trace = fopen(path, "w");
  if (trace) (void)fclose(trace);
  volatile int large = INT_MAX;
  volatile char *volatile bytes = calloc(4, 1);
  if (strcmp(what, "wraps") == 0) large = large + count;
  if (strcmp(what, "overflows") == 0) bytes[4] = 1; // NOLINT: the planted bug
  free((void *)bytes);
  return strcmp(what, "skips") == 0 ? 77 : strcmp(what, "fails") == 0;
}
