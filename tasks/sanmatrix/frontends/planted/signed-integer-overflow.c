/* sanmatrix: finding signed-integer-overflow */
#pragma clang diagnostic ignored "-Weverything"
#include <limits.h>

int main(void) {
  volatile int largest = INT_MAX, one = 1, sum;
  sum = largest + one;
  return 0;
}
