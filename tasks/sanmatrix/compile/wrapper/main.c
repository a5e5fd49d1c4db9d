/* Stands where a project's build expects its compiler. It puts the cell's flags around the
 * project's, has each object stamped, and becomes clang. It is in C because it starts once for each
 * file.
 *
 * All that it adds is in `../config`, which install.py writes and describes. */
#include "stamping.h"
#include "words.h"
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
  /* `modules` and `assembly` are those of the inputs that are in IR, and in assembly. */
  struct words flags, inputs, modules, assembly;
  const char *output;
  int links, makes_code, shared, preprocesses;
};

static char config[PATH_MAX + 16];

static int among(const char *word, const char *list) {
  size_t length = strlen(word);
  for (const char *at = list; length && (at = strstr(at + 1, word));)
    if (at[-1] == ' ' && at[length] == ' ') return 1;
  return 0;
}

static int is_in(const char *input, const char *language, const char *names, const char *suffixes) {
  const char *suffix = strrchr(input, '.');
  return strcmp(language, "none") ? among(language, names) : suffix && among(suffix, suffixes);
}

static struct call understand(struct words words) {
  struct call call = {.links = 1, .makes_code = 1};
  const char *language = "none";
  int only_inputs = 0;
  for (size_t i = 0; i < words.count; i++) {
    const char *word = words.each[i];
    if (only_inputs || word[0] != '-' || !word[1]) {
      push(&call.inputs, word);
      if (is_in(word, language, " ir ", " .ll .bc ")) push(&call.modules, word);
      if (is_in(word, language, " assembler assembler-with-cpp ", " .s .S .sx "))
        push(&call.assembly, word);
      continue;
    }
    int is_output = word[1] == 'o' && strncmp(word, "-obj", 4) != 0;
    if (!is_output) push(&call.flags, word);
    const char *value = word + 2;
    if (among(word, WITH_VALUE) && i + 1 < words.count) {
      value = words.each[++i];
      if (!is_output) push(&call.flags, value);
    }
    call.output = is_output ? value : call.output;
    call.preprocesses |= among(word, " -E ");
    language = word[1] == 'x' ? value : language;
    only_inputs = among(word, " -- ");
    call.links &= !among(word, WITHOUT_LINK);
    call.makes_code &= !among(word, WITHOUT_CODE);
    call.shared |= among(word, " -shared --shared ");
  }
  call.links &= call.inputs.count > 0;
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

/* The plugin does not see assembly, so a symbol names each such file in the program. clang refuses
 * that option if the call compiles anything else, whose stamp then takes the name. */
static void name_assembly(struct words *after, struct words *order, struct call call) {
  size_t compiled = 0;
  for (size_t i = 0; i < call.inputs.count; i++)
    compiled += !is_in(call.inputs.each[i], "none", "", " .o .a .so ");
  for (size_t i = 0; i < call.assembly.count; i++) {
    const char *path = realpath(call.assembly.each[i], NULL);
    char *name = joined("sanmatrix-assembled:", path && !strpbrk(path, "=,") ? path : "assembly");
    if (compiled > call.assembly.count)
      push(order, name);
    else
      push(after, joined(joined("-Wa,-defsym,", name), "=0"));
  }
}

/* Adds the flags that have objects stamped to `after`, and returns the order that the plugin reads.
 */
static const char *ask_for_stamps(struct words *after, struct call call) {
  struct words words = {0};
  if (call.makes_code) {
    words = section('m');
    push_all(&words, section('t'));
    push_all(&words, call.flags);
    push_all(after, section('P'));
    name_assembly(after, &words, call);
  }
  const char *order = open_order(only_word('d'), words);
  const char *listing[] = {"-Xclang", "-header-include-file", "-Xclang", order};
  push_all(after, (struct words){(char **)listing, sizeof listing / sizeof *listing});
  setenv("SANMATRIX_STAMP", order, 1);
  return order;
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

  struct words before = section('b');
  struct words after = section('a');
  if (!has_run(words, section('t'))) push_all(&before, section('t'));
  if (call.links && !has_run(words, section('T'))) push_all(&after, section('T'));
  if (call.links) push_all(&after, section('l'));
  if (call.links && call.shared) push_all(&after, section('s'));
  const char *order = NULL;
  int for_a_cache = call.preprocesses && serves_a_cache();
  if (call.inputs.count && (call.makes_code || for_a_cache) && section('P').count)
    order = ask_for_stamps(&after, call);
  push_quietly(&command, before);

  /* Response files stay as they are, unless an input in them is to be replaced. */
  struct words own = call.modules.count ? words : (struct words){given + 1, count - 1};
  size_t next = 0;
  for (; next < own.count && !among(own.each[next], " -- "); next++)
    if (!among(own.each[next], " -s -Wl,-s -Wl,-S -Wl,--strip-all -Wl,--strip-debug ") ||
        (next && among(own.each[next - 1], WITH_VALUE)))
      push(&command, own.each[next]);
  push_quietly(&command, after);
  while (next < own.count) push(&command, own.each[next++]);

  if (order && for_a_cache) return preprocess_for_a_cache(command, call.inputs, order, call.output);
  if (call.modules.count && call.makes_code) {
    struct words helper = section('p');
    push_all(&helper, call.modules);
    push(&helper, "--");
    push_all(&helper, command);
    command = helper;
  }
  execv(command.each[0], command.each);
  fail(command.each[0]);
}
