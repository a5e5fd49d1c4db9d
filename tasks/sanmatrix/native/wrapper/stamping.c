#include "stamping.h"
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Out of the way of a jobserver's, so that the recorded command line is the same each time. */
enum { FIRST_DESCRIPTOR = 200 };

const char *open_order(const char *folder, struct words words) {
  static char path[sizeof "/dev/fd/2147483647"];
  char *name = joined(folder, "/order-XXXXXX");
  int made = mkstemp(name);
  if (made < 0 || unlink(name)) fail(name);
  for (size_t i = 0; i < words.count; i++) {
    size_t size = strlen(words.each[i]) + 1;
    if (write(made, words.each[i], size) != (ssize_t)size) fail(name);
  }
  int moved = fcntl(made, F_DUPFD, FIRST_DESCRIPTOR);
  if (moved >= 0) close(made);
  (void)snprintf(path, sizeof path, "/dev/fd/%d", moved < 0 ? made : moved);
  return path;
}

int serves_a_cache(void) {
  char link[sizeof "/proc/2147483647/exe"];
  char parent[PATH_MAX] = "";
  (void)snprintf(link, sizeof link, "/proc/%d/exe", (int)getppid());
  if (readlink(link, parent, sizeof parent - 1) < 0) return 0;
  return strstr(strrchr(parent, '/'), "cache") != NULL;
}

static uint64_t hashed(uint64_t hash, const char *path) {
  size_t size = 0;
  char *text = read_file(path, &size);
  for (size_t i = 0; text && i < size; i++) hash = (hash ^ (unsigned char)text[i]) * 0x100000001b3;
  free(text);
  return hash;
}

/* A cache takes an earlier object if the preprocessor's output is the same, as it is after an edit
 * of a comment. That object's stamp would have the digests of the earlier files, and look stale. */
int preprocess_for_a_cache(struct words command, struct words inputs, const char *order,
                           const char *output) {
  pid_t child = fork();
  if (child == 0) execv(command.each[0], command.each);
  int status = 0;
  if (child <= 0 || waitpid(child, &status, 0) < 0) fail(command.each[0]);
  if (status) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < inputs.count; i++) hash = hashed(hash, inputs.each[i]);
  size_t size = 0;
  char *headers = read_file(order, &size);
  if (!headers) fail(order);
  for (char *line = strtok(headers, "\n"); line; line = strtok(NULL, "\n"))
    hash = hashed(hash, line);
  free(headers);
  FILE *stream = output && strcmp(output, "-") != 0 ? fopen(output, "a") : stdout;
  if (!stream) fail(output);
  (void)fprintf(stream, "/* %016llx */\n", (unsigned long long)hash);
  return fclose(stream) != 0;
}
