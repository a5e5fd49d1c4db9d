/* What the library that catches IR and the wrapper's stand-ins agree on.
 *
 * Both lie in the wrapper's folder `tools`. A stand-in's first word is the tool that it replaces.
 * Both append to `tools/account`, which kinds/command/catching.py reads. Each line there has a kind
 * and a text: `failed` and why, `foreign` and a target, or `passes` and a pipeline that has run. */
#pragma once
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TOOL_PREFIX "for-"
/* While this variable is set, a tool of LLVM runs as it is. */
#define ALREADY_CAUGHT "SANMATRIX_CAUGHT"

static inline void account_in(const char *tools, const char *kind, const char *text) {
  char line[4096];
  (void)snprintf(line, sizeof line, "%s/account", tools);
  int file = open(line, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
  int size = (int)strcspn(text, "\n");
  size = snprintf(line, sizeof line, "%s %.*s\n", kind, size < 2000 ? size : 2000, text);
  if (file < 0) return;
  (void)!write(file, line, size);
  close(file);
}

/* Sets each of LLVM's stock pipelines, such as `default<O2>`, to O0. That still lowers coroutines,
 * and runs the passes that a plugin has added. */
static inline void hold_back(char *pipeline) {
  for (char *at = pipeline; (at = strstr(at, "<O")); at += 2)
    if (at[2] && strchr("123sz", at[2]) && at[3] == '>' && at > pipeline &&
        /* Single passes take a level too, and do not all know O0. */
        (strchr("ok", at[-1]) || (at - pipeline >= 7 && strncmp(at - 7, "default", 7) == 0)))
      at[2] = '0';
}
