/* A build compiles many files with one command line, so the driver is asked once for each shape of
 * that. A plan is kept as the text of a link, with a letter for what each word is. */
#include "config.h"
#include "plan.h"
#include "tools.h"
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_WORDS = 512, LONGEST_SUFFIX = 5 };
enum { SOURCE = 1, MODULE = 2, ASSEMBLY = 4, NO_ROLE = 'a' };

static size_t first_place(struct words words, const char *word) {
  size_t at = 0;
  while (at < words.count && strcmp(words.each[at], word) != 0) at++;
  return at;
}

/* The driver goes by a file's suffix, and by whether it is there. Other words count whole. */
static const char *shape_of(struct words command, size_t at) {
  const char *word = command.each[at];
  const char *suffix = strrchr(word, '.');
  struct stat about = {0};
  if (*word == '-' || !suffix || strlen(suffix) > LONGEST_SUFFIX) return word;
  if (stat(word, &about) == 0 && !S_ISREG(about.st_mode)) return word;
  char shape[64];
  (void)snprintf(shape, sizeof shape, "/%s %d %zu", suffix, about.st_mode != 0,
                 first_place(command, word));
  return joined("", shape);
}

/* NULL if a file may hold further options. */
static const char *path_for(struct words command) {
  struct words shape = {0};
  if (command.count >= MOST_WORDS) return NULL;
  for (size_t at = 0; at < command.count; at++) {
    if (*command.each[at] == '@' || strncmp(command.each[at], "--config", 8) == 0) return NULL;
    push(&shape, shape_of(command, at));
  }
  return file_in(file_in(only_word('d'), "plans"), digest_of(shape));
}

static int recall(const char *path, struct words command, struct plan *plan) {
  char letters[MOST_WORDS];
  if (readlink(path, letters, sizeof letters) != (ssize_t)command.count) return 0;
  *plan = (struct plan){.makes_code = 1};
  for (size_t at = 0; at < command.count; at++) {
    int roles = letters[at] - NO_ROLE;
    if (roles & SOURCE) push(&plan->sources, command.each[at]);
    if (roles & MODULE) push(&plan->modules, command.each[at]);
    if (roles & ASSEMBLY) push(&plan->assembly, command.each[at]);
  }
  return 1;
}

/* Only a plain compilation is kept. */
static void remember(const char *path, struct words command, struct plan plan) {
  char letters[MOST_WORDS] = "";
  if (!plan.makes_code || plan.link.count || plan.rivals.count || plan.preprocesses) return;
  memset(letters, NO_ROLE, command.count);
  for (size_t i = 0; i < plan.sources.count; i++) {
    const char *source = plan.sources.each[i];
    size_t at = first_place(command, source);
    if (at == command.count) return;
    letters[at] = (char)(NO_ROLE + SOURCE + (has(plan.modules, source) * MODULE) +
                         (has(plan.assembly, source) * ASSEMBLY));
  }
  (void)symlink(letters, path);
}

struct plan plan_for(struct words command, struct words checks) {
  const char *path = path_for(command);
  struct plan plan;
  if (path && recall(path, command, &plan)) return plan;
  plan = ask_driver(command, checks);
  if (path) remember(path, command, plan);
  return plan;
}
