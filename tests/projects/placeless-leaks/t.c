#define _GNU_SOURCE
#include <stdio.h>

/* The quick unwinder stops in the C library, so no frame says who leaked. */
int main(int count, char **words) {
  char *text = words[0];
  for (int i = 0; i < 9; i++) count += asprintf(&text, "a");
  return 0;
}
