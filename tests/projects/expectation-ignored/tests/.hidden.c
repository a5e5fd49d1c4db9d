#include <stdlib.h>
int main(void) {
  volatile char *volatile b = malloc(4);
  free((void *)b);
  return b[0];
}
