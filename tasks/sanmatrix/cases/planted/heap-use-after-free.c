/* sanmatrix: finding heap-use-after-free */
#pragma clang diagnostic ignored "-Weverything"
#include <stdlib.h>

int main(void) {
  volatile int *volatile block = (volatile int *)malloc(sizeof(int));
  volatile int stale;
  *block = 1;
  free((void *)block);
  stale = *block;
  return 0;
}
