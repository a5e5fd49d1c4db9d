#include <stdlib.h>
#include <stdio.h>
#include <unistd.h>
#include <signal.h>
#include <limits.h>
#include <assert.h>
#include <sanitizer/common_interface_defs.h>
void *volatile sink;
volatile int big = INT_MAX;
// sanmatrix: finding memory-leak
// sanmatrix: stdout right
int main(void) {
  sink = malloc(40);
  sink = 0;
  puts("wrong");
  fflush(0);
  return 0;
}
