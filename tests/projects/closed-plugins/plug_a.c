#include <stdlib.h>
void run(void) {
  for (int i = 0; i < 3; i++) {
    char *volatile p = malloc(sizeof "aa");
    p[0] = 0;
    p = 0;
  }
}
