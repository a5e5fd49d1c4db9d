#include <stdlib.h>

struct node {
  struct node *next;
};
static struct node *volatile sink;

static struct node *child(void) { return calloc(1, sizeof(struct node)); }

static void tree(void) {
  sink = malloc(sizeof *sink);
  sink->next = child();
  sink->next->next = child();
}

static void cycle(void) {
  sink = malloc(sizeof *sink);
  sink->next = malloc(sizeof *sink);
  sink->next->next = sink;
}

int main(void) {
  for (int i = 0; i < 20; i++) tree();
  for (int i = 0; i < 20 && *getenv("CYCLE"); i++) cycle();
  sink = 0;
  return 0;
}
