#include <stdlib.h>
struct header {
  int size, kind, flags;
};
int main(void) {
  char *bytes = malloc(32);
  struct header *header = (struct header *)(bytes + 1);
  header->size = 1;
  header->kind = 2;
  header->flags = header->size;
  bytes[34] = 0;
  free(bytes);
}
