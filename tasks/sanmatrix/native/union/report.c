/* Options, suppressions and the text of a report, in the manner of the other sanitizers. */
#define _GNU_SOURCE
#include "runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIND "inactive-union-member"

/* A program may define it, as it may __asan_default_options. */
extern const char *__unionsan_default_options(void) __attribute__((weak, visibility("default")));

struct Entry {
  struct Entry *next;
  char *text;
};

static int strict_c, halt_on_error, exit_code = 1;
static char *log_path;
static struct Entry *suppressions, *reported;

static void push(struct Entry **list, char *text) {
  struct Entry *entry = malloc(sizeof *entry);
  *entry = (struct Entry){__atomic_load_n(list, __ATOMIC_RELAXED), text};
  while (!__atomic_compare_exchange_n(list, &entry->next, entry, 0, __ATOMIC_RELEASE,
                                      __ATOMIC_RELAXED)) {
  }
}

/* One write for the whole text, so that the reports of threads and processes do not mix. */
void say(const char *format, ...) {
  char *text, *name;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments), log = -1;
  va_end(arguments);
  if (length < 0) return;
  if (log_path && strcmp(log_path, "stderr") && asprintf(&name, "%s.%d", log_path, getpid()) >= 0) {
    log = open(name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    free(name);
  }
  if (log < 0 || write(log, text, (size_t)length) != length) dprintf(STDERR_FILENO, "%s", text);
  if (log >= 0) close(log);
  free(text);
}

/* A pattern matches any part of a name, unless ^ or $ pins it. Only * is special. */
static char *as_glob(const char *pattern) {
  char *glob = calloc(2 * strlen(pattern) + 3, 1), *end = glob;
  if (*pattern == '^')
    pattern++;
  else
    *end++ = '*';
  for (; *pattern && strcmp(pattern, "$"); pattern++) {
    if (*pattern != '*') *end++ = '\\';
    *end++ = *pattern;
  }
  if (!*pattern) *end = '*';
  return glob;
}

static void read_suppressions(const char *path) {
  FILE *file = fopen(path, "re");
  if (!file) {
    say("UnionSanitizer: failed to read suppressions file '%s'\n", path);
    _exit(1);
  }
  for (char line[4096]; fgets(line, sizeof line, file);) {
    line[strcspn(line, "\r\n")] = 0;
    if (!strncmp(line, KIND ":", sizeof KIND)) push(&suppressions, as_glob(line + sizeof KIND));
  }
  fclose(file);
}

static void parse(const char *text) {
  const char *separators = " ,:\t\n";
  while (text && *(text += strspn(text, separators))) {
    char *name = strndup(text, strcspn(text, "="));
    text += strlen(name);
    text += *text == '=';
    char quote[2] = {*text == '"' || *text == '\'' ? *text++ : 0};
    char *value = strndup(text, strcspn(text, *quote ? quote : separators));
    text += strlen(value);
    text += *quote && *text;
    int on = strcmp(value, "0") && strcmp(value, "false") && strcmp(value, "no");
    if (!strcmp(name, "strict_c")) strict_c |= on;
    if (!strcmp(name, "halt_on_error")) halt_on_error = on;
    if (!strcmp(name, "exitcode")) exit_code = atoi(value);
    if (!strcmp(name, "log_path")) {
      free(log_path);
      log_path = strdup(value);
    }
    if (!strcmp(name, "suppressions") && *value) read_suppressions(value);
    free(name);
    free(value);
  }
}

void read_options(void) {
  parse(__unionsan_default_options ? __unionsan_default_options() : NULL);
  parse(getenv("UNIONSAN_OPTIONS"));
}

static int is_suppressed(const struct Site *read, const char *type) {
  for (const struct Entry *each = suppressions; each; each = each->next)
    if (!fnmatch(each->text, read->file, 0) || !fnmatch(each->text, read->function, 0) ||
        !fnmatch(each->text, type, 0))
      return 1;
  return 0;
}

/* An inline function or a template has a site in every file and instance that uses it. */
static int is_new(char *place) {
  for (const struct Entry *each = __atomic_load_n(&reported, __ATOMIC_ACQUIRE); each;
       each = each->next)
    if (!strcmp(each->text, place)) {
      free(place);
      return 0;
    }
  push(&reported, place);
  return 1;
}

/* A debugger stops here. */
__attribute__((noinline, visibility("default"))) void __unionsan_on_report(void) {
  __asm__ volatile("");
}

void report(struct Site *read, const struct Level *wanted, const struct Level *active,
            const struct Store *store) {
  const char *type = wanted->fields[FIELD_UNION], *member = active->fields[FIELD_MEMBER];
  int saved = errno;
  char *place, *what;
  if (!__atomic_exchange_n(&read->reported, 1, __ATOMIC_RELAXED) && !is_suppressed(read, type) &&
      asprintf(&place, "%s:%u:%u", read->file, read->line, read->column) >= 0 && is_new(place) &&
      asprintf(&what, "read of inactive member '%s' of union '%s'; the active member is '%s'",
               wanted->fields[FIELD_MEMBER], type, member) >= 0) {
    /* C defines such a read, as a reinterpretation of the bytes. */
    if (read->is_c && !strict_c) {
      say("%s: runtime note: %s (legal in C)\n", place, what);
    } else {
      say("%s: runtime error: %s\n    #0 in %s %s\n%s:%u:%u: note: '%s' became active here\n"
          "SUMMARY: UnionSanitizer: " KIND " %s in %s\n",
          place, what, read->function, place, store->file, store->line, store->column, member,
          place, read->function);
      __unionsan_on_report();
      if (halt_on_error) _exit(exit_code);
    }
    free(what);
  }
  errno = saved;
}
