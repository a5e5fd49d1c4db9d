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
static void *volatile unrelated;
int main(void) {
  struct parser *volatile parser = create();
  fill(parser);
  parse(parser);
  parser = NULL;
  unrelated = malloc(100);
  unrelated = NULL;
}
