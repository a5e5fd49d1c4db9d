#include <stdlib.h>
static int *pool_get(void) { return malloc(4 * sizeof(int)); }
static void pool_put(int *block) { free(block); }
static int descend(const int *block, int depth) { // NOLINT(misc-no-recursion)
  return depth ? descend(block, depth - 1) + 1 : block[1];
}
int main(void) {
  int *block = pool_get();
  pool_put(block);
  return descend(block, 100); // NOLINT
}
