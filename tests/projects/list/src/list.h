struct node {
  int value;
  struct node *next;
};

struct node *list_push(struct node *list, int value);
int list_pop(struct node **list);
