#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void *volatile keep[2000];
/* Stops at 1.2 GiB. */
int main(void) {
  for (int i = 0; i < 120; i++) {
    keep[i] = malloc(10 << 20);
    memset(keep[i], 1, 10 << 20);
    usleep(20000);
  }
  return 0;
}
