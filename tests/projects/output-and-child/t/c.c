#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <sys/wait.h>
// sanmatrix: stdout right
int main(void) {
  if (!fork()) {
    volatile char *volatile p = malloc(1);
    free((void *)p);
    return *p;
  }
  wait(0);
  puts("wrong");
  return 9;
}
