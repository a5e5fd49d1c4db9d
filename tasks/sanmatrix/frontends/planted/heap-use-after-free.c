/* sanmatrix: finding heap-use-after-free */
#pragma clang diagnostic ignored "-Weverything"
#include <stdlib.h>

int main(void) {
  volatile int *volatile block = (volatile int *)malloc(sizeof(int));
  *block = 1;
  free((void *)block);
  /* Valgrind overlooks a read whose value is not used, unless it is told not to. */
  (void)+*block;
  return 0;
}
