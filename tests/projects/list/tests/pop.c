#include "../src/list.h"

int main(void) {
  struct node *list = list_push(0, 7);
  /* What it returns does not matter. */
  list_pop(&list);
  return 0;
}
