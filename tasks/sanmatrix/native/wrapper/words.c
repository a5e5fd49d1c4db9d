#include "words.h"
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_RESPONSE_FILES = 1000 };

void fail(const char *what) {
  (void)fputs("sanmatrix's compiler wrapper: ", stderr);
  perror(what);
  exit(127);
}

static void *resized(void *block, size_t size) {
  void *larger = realloc(block, size);
  if (!larger) fail("realloc");
  return larger;
}

char *joined(const char *first, const char *second) {
  size_t size = strlen(first) + strlen(second) + 1;
  char *text = resized(NULL, size);
  (void)snprintf(text, size, "%s%s", first, second);
  return text;
}

void push(struct words *words, const char *word) {
  words->each = (char **)resized((void *)words->each, (words->count + 2) * sizeof *words->each);
  words->each[words->count++] = (char *)word;
  words->each[words->count] = NULL;
}

void push_all(struct words *words, struct words more) {
  for (size_t i = 0; i < more.count; i++) push(words, more.each[i]);
}

int has_run(struct words words, struct words run) {
  for (size_t start = 0; start + run.count <= words.count; start++) {
    size_t same = 0;
    while (same < run.count && strcmp(words.each[start + same], run.each[same]) == 0) same++;
    if (same == run.count) return 1;
  }
  return 0;
}

int has(struct words words, const char *word) {
  return has_run(words, (struct words){(char **)&word, 1});
}

char *read_file(const char *path, size_t *size) {
  /* What is read from a pipe here would be lost to clang. */
  struct stat about;
  FILE *file = stat(path, &about) == 0 && S_ISREG(about.st_mode) ? fopen(path, "rb") : NULL;
  if (!file) return NULL;
  char *text = resized(NULL, about.st_size + 1);
  *size = fread(text, 1, about.st_size, file);
  text[*size] = 0; // NOLINT(clang-analyzer-security.ArrayBound): fread gives at most st_size
  (void)fclose(file);
  return text;
}

/* Takes the quotes and backslashes out of the word at `at`, and returns what follows it. */
static char *unquote(char *at) {
  char *end = at;
  for (char quote = 0; *at && (quote || !isspace((unsigned char)*at)); at++) {
    if (*at == '\\' && at[1])
      *end++ = *++at;
    else if (quote ? *at == quote : *at == '"' || *at == '\'')
      quote = (char)(quote ? 0 : *at);
    else
      *end++ = *at;
  }
  at += *at != 0;
  *end = 0;
  return at;
}

void push_words(struct words *words, char *text) { // NOLINT(misc-no-recursion)
  while (*text) {
    while (isspace((unsigned char)*text)) text++;
    if (!*text) return;
    char *next = unquote(text);
    push_expanded(words, text);
    text = next;
  }
}

void push_expanded(struct words *words, const char *word) { // NOLINT(misc-no-recursion)
  /* One may name itself, which clang will say. */
  static int opened;
  size_t size = 0;
  char *text = word[0] == '@' && opened++ < MOST_RESPONSE_FILES ? read_file(word + 1, &size) : NULL;
  text ? push_words(words, text) : push(words, word);
} // NOLINT(clang-analyzer-unix.Malloc)

void become(struct words command) {
  if (!command.count) fail("an empty command");
  execv(command.each[0], command.each);
  fail(command.each[0]);
}
