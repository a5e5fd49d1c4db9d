#include <limits.h>
#include <stdlib.h>
int main(int c, char **v) {
  char *p = malloc(4);
  p[3 + c] = 0; /* a new bug, which stops the program */
  free(p);
  int n = INT_MAX;
  n += c; /* the known one; it is still here */
  return n == 0;
}
