/* UBSan's runtime keeps its options and suppressions to itself, so they are read again here. */
#include "runtime.h"
#include <fnmatch.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void __ubsan_ir_option(const char *variable, const char *name, const char *unset, char *value,
                       size_t size) {
  (void)snprintf(value, size, "%s", unset);
  for (const char *at = getenv(variable); at && (at += strspn(at, " ,:\n\t"), *at);) {
    size_t length = strcspn(at, "=");
    int wanted = length == strlen(name) && strncmp(at, name, length) == 0;
    at += length + (at[length] == '=');
    int quoted = *at == '"' || *at == '\'';
    const char quote[] = {*at, 0};
    length = strcspn(at + quoted, quoted ? quote : " ,:\n\t");
    if (wanted) (void)snprintf(value, size, "%.*s", (int)length, at + quoted);
    at += quoted + length;
    at += quoted && *at;
  }
}

int __ubsan_ir_is_on(const char *name, const char *unset) {
  char value[8];
  __ubsan_ir_option("UBSAN_OPTIONS", name, unset, value, sizeof value);
  return *value && strchr("1ty", *value);
}

/* A rule matches anywhere in a name, unless `^` or `$` ties it to an end. Only `*` is special. */
static int matches(const char *rule, const char *name) {
  char pattern[2100] = "*";
  size_t size = *rule != '^';
  for (rule += *rule == '^'; *rule && *rule != '$'; rule++) {
    if (*rule != '*') pattern[size++] = '\\';
    pattern[size++] = *rule;
  }
  pattern[size] = *rule ? 0 : '*';
  return *name && fnmatch(pattern, name, 0) == 0;
}

int __ubsan_ir_is_suppressed(const char *check, const char *file, void *address) {
  char path[4096];
  /* UBSan would refuse a file with irsan's rules. */
  const char *variable = strncmp(check, "ir-", 3) == 0 ? "IRSAN_OPTIONS" : "UBSAN_OPTIONS";
  __ubsan_ir_option(variable, "suppressions", "", path, sizeof path);
  FILE *rules = *path ? fopen(path, "re") : NULL;
  if (!rules) return 0;
  char function[1024];
  char module[1024];
  __sanitizer_symbolize_pc(address, "%f", function, sizeof function);
  __sanitizer_symbolize_pc(address, "%m", module, sizeof module);
  /* The mark in the path of a line in IR is no part of the file's name. */
  const char *mark = strstr(file, "/./././");
  (void)snprintf(path, sizeof path, "%.*s%s", mark ? (int)(mark - file) : 0, file,
                 mark ? mark + 6 : file);
  int found = 0;
  for (char line[1024]; !found && fgets(line, sizeof line, rules);) {
    line[strcspn(line, "\r\n")] = 0;
    const char *rule = line + strlen(check) + 1;
    if (strncmp(line, check, strlen(check)) == 0 && rule[-1] == ':')
      found = matches(rule, path) || matches(rule, function) || matches(rule, module);
  }
  (void)fclose(rules);
  return found;
}
