#include <pthread.h>
#include <stdlib.h>
struct parser {
  struct node *first;
  char *buffer;
};
struct node {
  struct parser *parser;
  char *text;
};
static struct parser *create(void) { return calloc(1, sizeof(struct parser)); }
static void fill(struct parser *parser) { parser->buffer = malloc(64); }
static void parse(struct parser *parser) {
  parser->first = calloc(1, sizeof(struct node));
  parser->first->parser = parser;
  parser->first->text = malloc(8);
}
/* LSan does not look for stale pointers on the stack of a thread that has ended. */
static void *work(void *unused) {
  struct parser *parser = create();
  fill(parser);
  parse(parser);
  char *volatile unrelated = malloc(100);
  unrelated[0] = 0;
  return unused; // NOLINT
}
int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}
