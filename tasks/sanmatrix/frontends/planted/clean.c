/* sanmatrix: exit 0 */
#pragma clang diagnostic ignored "-Weverything"
#include <stdlib.h>

union number {
  int whole;
  double real;
};

int main(void) {
  union number sum;
  volatile int *volatile block = (volatile int *)malloc(sizeof(int));
  *block = 20;
  sum.real = 22.0;
  sum.whole = *block + (int)sum.real;
  free((void *)block);
  return sum.whole != 42;
}
