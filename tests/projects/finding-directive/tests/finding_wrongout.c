#include <stdlib.h>
#include <stdio.h>
#include <unistd.h>
#include <signal.h>
#include <limits.h>
#include <assert.h>
#include <sanitizer/common_interface_defs.h>
void *volatile sink;
volatile int big = INT_MAX;
// sanmatrix: finding signed-integer-overflow
// sanmatrix: stdout right
int main(void) {
  big = big + 1;
  puts("wrong");
  return 0;
}
