/* Stands where a project's build expects its compiler. It logs the call, puts the cell's flags
 * around the project's, and becomes clang. It is in C because it starts once for each file.
 *
 * All that it adds is in `../config`, which install.py writes and describes. */
#include "words.h"
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

/* The options whose value is the next word. */
static const char *const WITH_VALUE =
    " -o -x -I -L -D -U -l -u -z -e -T -B -F -MF -MT -MQ -MJ -include -imacros -include-pch"
    " -isystem -iquote -idirafter -isysroot -iprefix -iwithprefix -iwithprefixbefore -iframework"
    " -cxx-isystem -ivfsoverlay -Xclang -Xlinker -Xassembler -Xpreprocessor -Xanalyzer -mllvm"
    " -target -arch -framework -weak_framework -install_name -rpath -current_version"
    " -compatibility_version -exported_symbols_list -dependency-file -serialize-diagnostics"
    " -resource-dir --param --sysroot --config ";
static const char *const WITHOUT_LINK = " -c -S -E -M -MM -fsyntax-only --precompile --analyze -r ";
static const char *const WITHOUT_CODE = " -E -M -MM -fsyntax-only -### --analyze ";

struct call {
  /* Each word behind a letter: `i` for an input, `r` for one in IR, `o` the output, `f` a flag. */
  struct words marked;
  int has_input, has_ir, links, makes_code, shared;
};

static char config[PATH_MAX + 16];

static int among(const char *word, const char *list) {
  size_t length = strlen(word);
  for (const char *at = list; length && (at = strstr(at + 1, word));)
    if (at[-1] == ' ' && at[length] == ' ') return 1;
  return 0;
}

static int is_ir(const char *input, const char *language) {
  const char *suffix = strrchr(input, '.');
  return strcmp(language, "none") ? among(language, " ir ") : suffix && among(suffix, " .ll .bc ");
}

static struct call understand(struct words words) {
  struct call call = {.links = 1, .makes_code = 1};
  const char *language = "none";
  int only_inputs = 0;
  for (size_t i = 0; i < words.count; i++) {
    const char *word = words.each[i];
    if (only_inputs || word[0] != '-' || !word[1]) {
      call.has_input = 1;
      call.has_ir |= is_ir(word, language);
      push(&call.marked, joined(is_ir(word, language) ? "r" : "i", word));
      continue;
    }
    push(&call.marked, joined("f", word));
    const char *value = word + 2;
    if (among(word, WITH_VALUE) && i + 1 < words.count) {
      value = words.each[++i];
      push(&call.marked, joined(among(word, " -o ") ? "o" : "f", value));
    }
    language = word[1] == 'x' ? value : language;
    only_inputs = among(word, " -- ");
    call.links &= !among(word, WITHOUT_LINK);
    call.makes_code &= !among(word, WITHOUT_CODE);
    call.shared |= among(word, " -shared --shared ");
  }
  call.links &= call.has_input;
  return call;
}

/* Returns its own name, and finds the configuration from its own path. */
static const char *find_self(void) {
  static char self[PATH_MAX];
  char link[PATH_MAX] = "/proc/self/exe";
#ifdef __APPLE__
  uint32_t size = sizeof link;
  _NSGetExecutablePath(link, &size);
#endif
  char *slash = realpath(link, self) ? strrchr(self, '/') : NULL;
  if (!slash) fail(link);
  (void)snprintf(config, sizeof config, "%.*s/../config", (int)(slash - self), self);
  return slash + 1;
}

/* The words of the configuration that start with `letter`, without that. */
static struct words section(char letter) {
  static const char *text;
  static size_t size;
  text = text ? text : read_file(config, &size);
  if (!text) fail(config);
  struct words words = {0};
  for (const char *at = text; at < text + size; at += strlen(at) + 1)
    if (*at == letter) push(&words, at + 1);
  return words;
}

static const char *only_word(char letter) {
  struct words words = section(letter);
  if (!words.count) fail(config);
  return words.each[0];
}

/* One write, so that the calls of `make -j` do not mix. */
static void log_call(struct words marked) {
  char folder[PATH_MAX];
  char *text = NULL;
  size_t size = 0;
  FILE *record = open_memstream(&text, &size);
  if (!record || !getcwd(folder, sizeof folder)) fail("getcwd");
  (void)fprintf(record, "d%s%c", folder, 0);
  for (size_t i = 0; i < marked.count; i++) (void)fprintf(record, "%s%c", marked.each[i], 0);
  int log = open(only_word('g'), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (fclose(record) || log < 0 || write(log, text, size) != (ssize_t)size) fail(only_word('g'));
}

/* A call that does not use our flags must not be told so: configure scripts read warnings. */
static void push_quietly(struct words *words, struct words ours) {
  push(words, "--start-no-unused-arguments");
  push_all(words, ours);
  push(words, "--end-no-unused-arguments");
}

int main(int count, char **given) {
  struct words command = {0};
  struct words words = {0};
  push(&command, only_word(strstr(find_self(), "++") ? '+' : 'c'));
  if (count > 1 && strncmp(given[1], "-cc1", 4) == 0) {
    given[0] = command.each[0];
    execv(given[0], given);
  }
  for (int i = 1; i < count; i++) push_expanded(&words, given[i]);
  struct call call = understand(words);
  if (call.has_input && call.makes_code) log_call(call.marked);

  struct words before = section('b');
  struct words after = section('a');
  if (!has_run(words, section('t'))) push_all(&before, section('t'));
  if (call.links && !has_run(words, section('T'))) push_all(&after, section('T'));
  if (call.links) push_all(&after, section('l'));
  if (call.links && call.shared) push_all(&after, section('s'));
  push_quietly(&command, before);

  /* Response files stay as they are, unless an input in them is to be replaced. */
  struct words own = call.has_ir ? words : (struct words){given + 1, count - 1};
  size_t next = 0;
  for (; next < own.count && !among(own.each[next], " -- "); next++)
    if (!among(own.each[next], " -s -Wl,-s -Wl,-S -Wl,--strip-all -Wl,--strip-debug ") ||
        (next && among(own.each[next - 1], WITH_VALUE)))
      push(&command, own.each[next]);
  push_quietly(&command, after);
  while (next < own.count) push(&command, own.each[next++]);

  if (call.has_ir && call.makes_code) {
    struct words helper = section('p');
    for (size_t i = 0; i < call.marked.count; i++)
      if (call.marked.each[i][0] == 'r') push(&helper, call.marked.each[i] + 1);
    push(&helper, "--");
    push_all(&helper, command);
    command = helper;
  }
  execv(command.each[0], command.each);
  fail(command.each[0]);
}
