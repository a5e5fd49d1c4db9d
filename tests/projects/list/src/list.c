#include "list.h"

#include <stdlib.h>

/* It frees the node before it reads it. */
int list_pop(struct node **list) {
  volatile struct node *node = *list;
  *list = node->next;
  free((void *)node);
  return node->value;
}

struct node *list_push(struct node *list, int value) {
  struct node *node = malloc(sizeof *node);
  *node = (struct node){value, list};
  return node;
}
