/* Lists of words, and the files that they are read from. The wrapper lives for a moment, so it
 * frees nothing. */
#pragma once
#include <stddef.h>

/* A NULL follows the last word. */
struct words {
  char **each;
  size_t count;
};

_Noreturn void fail(const char *what);
char *joined(const char *first, const char *second);
void push(struct words *words, const char *word);
void push_all(struct words *words, struct words more);
_Noreturn void become(struct words command);
int has(struct words words, const char *word);
int has_run(struct words words, struct words run);

/* The content of a file with a NUL after it, or NULL. */
char *read_file(const char *path, size_t *size);

/* Adds the words of a text, which has quotes and backslashes as a response file does. */
void push_words(struct words *words, char *text);

/* Adds `word`, or the words of the response file that it names, as clang reads those. */
void push_expanded(struct words *words, const char *word);
