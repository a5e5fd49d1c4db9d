#include "plan.h"
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the command prints on stderr. */
static char *said_by(struct words command) {
  int ends[2];
  if (pipe(ends)) fail("pipe");
  pid_t child = fork();
  if (child == 0) {
    int nothing = open("/dev/null", O_RDWR);
    if (nothing < 0 || dup2(ends[1], STDERR_FILENO) < 0) _exit(127);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    execv(command.each[0], command.each);
    _exit(127);
  }
  close(ends[1]);
  FILE *stream = child < 0 ? NULL : fdopen(ends[0], "r");
  if (!stream) fail(command.each[0]);
  char *text = NULL;
  size_t room = 0;
  char *said = joined("", getdelim(&text, &room, 0, stream) < 0 ? "" : text);
  free(text);
  (void)fclose(stream);
  waitpid(child, NULL, 0);
  return said;
}

/* A job of the compiler ends in `-x LANGUAGE FILE`, and one of the assembler in its file. */
static void take_job(struct plan *plan, struct words job) {
  if (job.count < 4) return;
  const char *file = job.each[job.count - 1];
  const char *language = job.each[job.count - 2];
  int compiles = strcmp(job.each[1], "-cc1") == 0;
  if (!compiles && strcmp(job.each[1], "-cc1as") != 0) {
    /* An assembler or a tool for debug information may be a job too. */
    const char *slash = strrchr(job.each[0], '/');
    if (strstr(slash ? slash : job.each[0], "ld")) plan->link = job;
    return;
  }
  /* A job may take what the one before it makes. */
  int given = !plan->output || strcmp(plan->output, file) != 0;
  if (given) push(&plan->sources, file);
  if (given && (!compiles || strcmp(language, "assembler-with-cpp") == 0))
    push(&plan->assembly, file);
  if (given && compiles && strcmp(language, "ir") == 0) push(&plan->modules, file);
  const char *code[] = {"-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc"};
  for (size_t i = 0; i < sizeof code / sizeof *code; i++) plan->makes_code |= has(job, code[i]);
  plan->makes_code |= !compiles;
  plan->precompiles |= has(job, "-emit-pch");
  plan->preprocesses = has(job, "-E");
  for (size_t i = 1; i < job.count; i++)
    if (strcmp(job.each[i - 1], "-o") == 0) plan->output = job.each[i];
}

/* Of the two sanitizers in the driver's refusal, the one that is not the cell's. */
static const char *rival_in(const char *line, struct words checks) {
  char one[64];
  char other[64];
  const char *start = strstr(line, "invalid argument '");
  const char *form = "invalid argument '-fsanitize=%63[^']' not allowed with '-fsanitize=%63[^']'";
  if (!start || sscanf(start, form, one, other) != 2) return NULL;
  return joined("", has(checks, one) ? other : one);
}

struct plan ask_driver(struct words command, struct words checks) {
  struct plan plan = {0};
  struct words asking = {0};
  push(&asking, command.each[0]);
  push(&asking, "-###");
  push_all(&asking, (struct words){command.each + 1, command.count - 1});
  char *rest = NULL;
  for (char *line = strtok_r(said_by(asking), "\n", &rest); line;
       line = strtok_r(NULL, "\n", &rest)) {
    const char *rival = rival_in(line, checks);
    struct words job = {0};
    if (rival) push(&plan.rivals, rival);
    if (strncmp(line, " \"", 2) == 0) push_words(&job, line);
    take_job(&plan, job);
  }
  return plan;
}
