/* sanmatrix: finding type-aliasing-violation */
#pragma clang diagnostic ignored "-Weverything"
#include <stdlib.h>

int main(void) {
  void *volatile block = malloc(sizeof(float));
  *(volatile float *)block = 1;
  (void)+*(volatile int *)block;
  free(block);
  return 0;
}
