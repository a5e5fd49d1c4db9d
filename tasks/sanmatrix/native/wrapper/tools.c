#include "tools.h"
#include "config.h"
#include <stdlib.h>
#include <sys/stat.h>

/* A JIT may put code and data anywhere, and runs no constructor that registers globals. */
#define FOR_A_JIT "-c", "-w", "-mcmodel=large", "-fno-pic", "-mllvm", "-asan-globals=0"

struct call {
  char *real;
  /* The folder of the real tool. */
  char *tools;
  struct words given;
  /* Where the module's name stands among those, or their number if it comes on stdin. */
  size_t input;
};

static char *compiler(void) { return file_in(only_word('d'), "bin/clang"); }

static const char *without_dashes(const char *word) {
  return word && word[0] == '-' ? word + 1 + (word[1] == '-') : "";
}

/* If the word at `at` is the option `name`, returns its value and moves to its last word. */
static char *value_of(struct words words, size_t *at, const char *name) {
  const char *word = without_dashes(words.each[*at]);
  size_t size = strlen(name);
  if (strncmp(word, name, size) != 0) return NULL;
  if (word[size] == '=') return (char *)word + size + 1;
  return !word[size] && *at + 1 < words.count ? words.each[++*at] : NULL;
}

static char *last_value(struct words words, const char *name) {
  char *last = NULL;
  for (size_t at = 0; at < words.count; at++) {
    char *value = value_of(words, &at, name);
    last = value ? value : last;
  }
  return last;
}

static int is_a_level(const char *word) {
  word = without_dashes(word);
  return word[0] == 'O' && strlen(word) <= 3 && word[1] && strchr("0123sz", word[strlen(word) - 1]);
}

static char *library_at(struct words words, size_t *at) {
  const char *names[] = {"load", "dlopen", "extra-module", "extra-object", "extra-archive"};
  char *found = NULL;
  for (size_t i = 0; !found && i < sizeof names / sizeof *names; i++)
    found = value_of(words, at, names[i]);
  return found;
}

/* Only the tool knows which options take a value, so the input is the first word that is a file. */
static size_t find_input(struct words words) {
  for (size_t at = 0; at < words.count; at++) {
    struct stat about;
    if (value_of(words, &at, "o") || library_at(words, &at)) continue;
    if (strcmp(words.each[at], "-") == 0 ||
        (!stat(words.each[at], &about) && !S_ISDIR(about.st_mode)))
      return at;
  }
  return words.count;
}

/* The tool's own options, which for `lli` end at the input. */
static int takes_no_module(struct words options) {
  const char *starts[] = {"version", "help", "run-pass", "stop-", "start-", "mcpu=help"};
  for (size_t at = 0; at < options.count; at++) {
    const char *word = options.each[at];
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
      if (strncmp(without_dashes(word), starts[i], strlen(starts[i])) == 0) return 1;
    /* It names a file that is not there, or one of machine code. */
    const char *dot = word[0] == '-' ? NULL : strrchr(word, '.');
    if (value_of(options, &at, "o") || !dot) continue;
    if (strcmp(dot, ".mir") == 0 || (has(WORDS(".ll", ".bc"), dot) && access(word, F_OK))) return 1;
  }
  char *triple = last_value(options, "mtriple");
  char *machine = last_value(options, "march");
  return (triple && is_foreign(triple)) || (machine && is_foreign(machine));
}

static _Noreturn void become_real(struct call call) {
  struct words command = {0};
  push(&command, call.real);
  push_all(&command, call.given);
  become(command);
}

/* If the module is not for us, the real tool gets it, and says what it would have said. */
static struct module module_of(struct call call, struct words options) {
  if (takes_no_module(options)) become_real(call);
  const char *input = call.input < call.given.count ? call.given.each[call.input] : "-";
  struct module module =
      take_module(input, call.tools, options, last_value(options, "mtriple") != NULL);
  if (module.readable) return module;
  if (strcmp(input, "-") == 0 && !freopen(module.given, "rb", stdin)) fail(module.given);
  become_real(call);
}

static _Noreturn void be_opt(struct call call) {
  char *pipeline = "";
  for (size_t at = 0; at < call.given.count; at++) {
    char *word = call.given.each[at];
    /* A level may be given only once. */
    if (is_a_level(word)) call.given.each[at] = strstr(pipeline, " -O0") ? "-f" : "-O0";
    hold_back(word);
    int is_a_file = word[0] != '-' &&
                    (at == 0 || strcmp(without_dashes(call.given.each[at - 1]), "passes") != 0);
    if (!is_a_file && !strchr(word, '/'))
      pipeline = joined(joined(pipeline, " "), call.given.each[at]);
  }
  account("passes", pipeline);
  become_real(call);
}

static char *default_output(struct call call, int is_object) {
  if (call.input == call.given.count || strcmp(call.given.each[call.input], "-") == 0) return "-";
  char *stem = joined("", call.given.each[call.input]);
  char *dot = strrchr(stem, '.');
  if (dot && has(WORDS(".ll", ".bc"), dot)) *dot = 0;
  return joined(stem, is_object ? ".o" : ".s");
}

/* The module gets its checks and the cell's level. Our `llc` then takes the project's options. */
static int be_llc(struct call call) {
  struct module module = module_of(call, call.given);
  char *checked = file_in(module.folder, "checked");
  if (make(checked, WORDS(compiler(), "-w", "-c", "-emit-llvm", (char *)module.readable))) return 1;
  struct words command = {0};
  push_all(&command, WORDS(file_in(only_word('L'), "llc"), checked, (char *)only_word('O')));
  for (size_t at = 0; at < call.given.count; at++)
    if (at != call.input && !value_of(call.given, &at, "o") && !is_a_level(call.given.each[at]) &&
        strcmp(without_dashes(call.given.each[at]), "opaque-pointers") != 0)
      push(&command, call.given.each[at]);
  /* The checks have data, whose addresses a program at any address could not otherwise take. */
  if (!last_value(call.given, "relocation-model")) push(&command, "-relocation-model=pic");
  const char *type = last_value(call.given, "filetype");
  int is_assembly = !type || strcmp(type, "asm") == 0;
  /* GNU's assembler, and that of an older LLVM, may be the next to read it. */
  if (is_assembly) push(&command, "-dwarf-directory=false");
  if (is_assembly && !has(command, "-no-integrated-as")) push(&command, "-no-integrated-as");
  char *made = file_in(module.folder, digest_of(command));
  char *output = last_value(call.given, "o");
  if (make(made, command)) return 1;
  if (!is_assembly && strcmp(type, "null") == 0) return 0;
  return copy_out(made, output ? output : default_output(call, !is_assembly));
}

static void push_library(struct words *command, struct call call, char *name) {
  char *path = realpath(name, NULL);
  const char *dot = strrchr(name, '.');
  if (path && dot && has(WORDS(".ll", ".bc"), dot)) {
    const char *readable = take_module(path, call.tools, call.given, 0).readable;
    push(command, readable ? readable : path);
    return;
  }
  push(command, path ? path : joined("-l:", name));
  if (!path) return;
  /* A library may be written again under its name. */
  struct stat about = {0};
  char age[64];
  (void)stat(path, &about);
  (void)snprintf(age, sizeof age, "-DAGE=%ld.%ld", (long)about.st_mtime, (long)about.st_size);
  char *folder = joined("", path);
  *strrchr(folder, '/') = 0;
  push_all(command, WORDS(joined("", age), "-Xlinker", "-rpath", "-Xlinker", folder));
}

/* A program is built and run, so that its globals are checked and its frames have lines. */
static int be_lli(struct call call) {
  struct words options = {call.given.each, call.input + (call.input < call.given.count)};
  struct module module = module_of(call, options);
  struct words command = {0};
  push_all(&command,
           WORDS(compiler(), "-w", "-rdynamic", (char *)module.readable, "-Wl,--no-as-needed"));
  for (size_t at = 0; at < call.input; at++) {
    char *library = library_at(call.given, &at);
    if (library) push_library(&command, call, library);
  }
  char *entry = last_value(options, "entry-function");
  if (entry && strcmp(entry, "main") != 0) push(&command, joined("-Wl,--defsym=main=", entry));
  push_all(&command,
           WORDS("-march=native", "-Wl,--as-needed", "-lm", "-ldl", "-pthread", "-lstdc++"));
  char *program = joined(file_in(module.folder, "program-"), digest_of(command));
  if (make(program, command)) return 1;
  struct words arguments = {0};
  char *name = last_value(options, "fake-argv0");
  if (!name) name = call.input < call.given.count ? call.given.each[call.input] : "-";
  push(&arguments, name);
  push_all(&arguments,
           (struct words){call.given.each + options.count, call.given.count - options.count});
  unsetenv(ALREADY_CAUGHT);
  execv(program, arguments.each);
  fail(program);
}

/* The words are a link to make, and the modules of a JIT. It will lead to a library of them. */
static int build_library(struct words given) {
  struct words command = {0};
  push_all(&command,
           WORDS(compiler(), "-w", "-shared", "-fPIC", "-march=native", "-Wl,-Bsymbolic", "-lm"));
  struct module module = {0};
  for (size_t at = 1; at < given.count; at++) {
    module = take_module(given.each[at], NULL, given, 0);
    if (!module.readable) return 1;
    push(&command, module.readable);
  }
  if (!module.folder) return 1;
  /* Each engine needs its own globals, and so a file that has not been loaded yet. */
  char *library = joined(file_in(module.folder, digest_of(command)), ".so");
  return make(library, command) || copy_out(library, given.each[0]);
}

int stand_in(const char *tool, const char *real, struct words given) {
  setenv(ALREADY_CAUGHT, "1", 1);
  if (strcmp(tool, "jit") == 0)
    return given.count != 2 ||
           run(WORDS(compiler(), FOR_A_JIT, "-x", "ir", given.each[0], "-o", given.each[1]));
  unsetenv("SANMATRIX_JIT");
  if (strcmp(tool, "library") == 0) return build_library(given);
  struct call call = {.real = (char *)real, .tools = joined("", real)};
  for (size_t at = 0; at < given.count; at++) push_expanded(&call.given, given.each[at]);
  call.input = find_input(call.given);
  if (strrchr(call.tools, '/')) *strrchr(call.tools, '/') = 0;
  if (strcmp(tool, "opt") == 0) be_opt(call);
  return strcmp(tool, "lli") == 0 ? be_lli(call) : be_llc(call);
}
