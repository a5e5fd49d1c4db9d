/* sanmatrix: finding use-of-uninitialized-value */
#pragma clang diagnostic ignored "-Weverything"
#include <stdlib.h>

int main(void) {
  volatile int *volatile block = (volatile int *)malloc(sizeof(int));
  volatile int taken = 0;
  if (*block == 7) taken = 1;
  free((void *)block);
  return 0;
}
