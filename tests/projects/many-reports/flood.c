#include <stdio.h>

/* As a suite does whose tests all meet one bug, it repeats a report before its own comes. */
int main(void) {
  for (int i = 0; i < 30000; i++)
    fputs("old.c:1:1: runtime error: signed integer overflow\n", stderr);
  fputs("==1==ERROR: AddressSanitizer: heap-use-after-free on address 0x1\n", stderr);
  return 0;
}
