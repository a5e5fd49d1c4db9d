/* sanmatrix: finding memory-leak */
#pragma clang diagnostic ignored "-Weverything"
#include <stdlib.h>

static void *volatile last;

/* A stale register or stack slot can keep one block reachable, but not all of them. */
int main(void) {
  int count;
  for (count = 0; count < 16; count++) last = malloc(40);
  last = 0;
  return 0;
}
