/* Stands where a project's build expects its compiler. It puts the cell's flags around the
 * project's, has each object stamped, and becomes clang. It is in C because it starts once for each
 * file.
 *
 * All that it adds is in `../config`, which install.py writes and describes. */
#include "config.h"
#include "nameless.h"
#include "plan.h"
#include "stamping.h"
#include "tools.h"
#include "words.h"
#include <stdlib.h>
#include <string.h>

static const char *const STRIPPING[] = {"-s",         "-S",          "--strip-all", "--strip-debug",
                                        "-strip-all", "-strip-debug"};

static int is_stamped(const char *path) {
  size_t size = 0;
  char *text = read_file(path, &size);
  int found = text && strstr(text, only_word('m'));
  free(text);
  return found;
}

/* The plugin does not see assembly, so a symbol names each such file in the program. clang refuses
 * that option if the call compiles anything else, whose stamp then takes the name. */
static void name_assembly(struct words *after, struct words *order, struct plan call) {
  for (size_t i = 0; i < call.assembly.count; i++) {
    /* It is what the stand-in for `llc` made of a module. */
    if (is_stamped(call.assembly.each[i])) continue;
    const char *path = realpath(call.assembly.each[i], NULL);
    char *name = joined("sanmatrix-assembled:", path && !strpbrk(path, "=,") ? path : "assembly");
    if (call.sources.count > call.assembly.count)
      push(order, name);
    else
      push(after, joined(joined("-Wa,-defsym,", name), "=0"));
  }
}

/* The project's words, without the files that are compiled and made. */
static struct words flags_among(struct words given, struct plan call) {
  struct words flags = {0};
  for (size_t i = 0; i < given.count; i++)
    if (strcmp(given.each[i], "-o") == 0)
      i++;
    else if (!has(call.sources, given.each[i]))
      push(&flags, given.each[i]);
  return flags;
}

/* Adds the flags that have objects stamped to `after`, and returns the order that the plugin reads.
 */
static const char *ask_for_stamps(struct words *after, struct plan call, struct words given) {
  struct words words = {0};
  if (call.makes_code) {
    words = section('m');
    push_all(&words, section('t'));
    push_all(&words, flags_among(given, call));
    push_all(&words, section('u'));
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

/* A program must export the sanitizer's runtime, or its libraries get the plain malloc. */
static int hiding_words(const char *word) {
  const char *options[] = {"-exclude-libs", "-version-script"};
  word += strncmp(word, "--", 2) == 0;
  for (size_t i = 0; i < sizeof options / sizeof *options; i++)
    if (strncmp(word, options[i], strlen(options[i])) == 0) return strchr(word, '=') ? 1 : 2;
  return 0;
}

static struct words without_blinding(struct words link) {
  struct words stripping = {(char **)STRIPPING, sizeof STRIPPING / sizeof *STRIPPING};
  struct words kept = {0};
  int is_program = !has(link, "-shared") && !has(link, "--shared") && !has(link, "-r");
  for (size_t i = 0; i < link.count; i++)
    if (is_program && hiding_words(link.each[i]))
      i += hiding_words(link.each[i]) - 1;
    else if (!has(stripping, link.each[i]))
      push(&kept, link.each[i]);
  return kept;
}

/* -fno-sanitize would not do: clang links the runtime of SafeStack once that has been named. */
static struct words without_sanitizers(struct words words, struct words names) {
  const char *flag = "-fsanitize=";
  struct words kept = {0};
  for (size_t i = 0; i < words.count; i++) {
    if (strncmp(words.each[i], flag, strlen(flag)) != 0) {
      push(&kept, words.each[i]);
      continue;
    }
    char *list = joined("", words.each[i] + strlen(flag));
    for (char *name = strtok(list, ","); name; name = strtok(NULL, ","))
      if (!has(names, name)) push(&kept, joined(flag, name));
  }
  return kept;
}

/* No linker has a flag that takes those words back, so clang is told to call us in its place. */
static void stand_before(struct words *after, const char *linker) {
  setenv("SANMATRIX_LINKER", linker, 1);
  push(after, joined(joined("--ld-path=", only_word('d')), "/linker/ld.lld"));
}

/* Our flags go before a `--`, after which all words are files. */
static struct words whole(const char *clang, struct words before, struct words own,
                          struct words after) {
  struct words command = {0};
  size_t next = 0;
  push(&command, clang);
  push_quietly(&command, before);
  while (next < own.count && strcmp(own.each[next], "--") != 0) push(&command, own.each[next++]);
  push_quietly(&command, after);
  while (next < own.count) push(&command, own.each[next++]);
  return command;
}

int main(int count, char **given) {
  struct words words = {0};
  const char *name = find_self();
  if (strncmp(name, TOOL_PREFIX, strlen(TOOL_PREFIX)) == 0)
    return stand_in(name + strlen(TOOL_PREFIX), given[0], (struct words){given + 1, count - 1});
  const char *linker = getenv("SANMATRIX_LINKER");
  if (linker && strcmp(name, "ld.lld") == 0) push(&words, linker);
  for (int i = 1; i < count; i++) push_expanded(&words, given[i]);
  if (linker && strcmp(name, "ld.lld") == 0) become(without_blinding(words));
  const char *clang = only_word(strstr(name, "++") ? '+' : 'c');
  if (count > 1 && strncmp(given[1], "-cc1", 4) == 0) {
    given[0] = (char *)clang;
    become((struct words){given, count});
  }

  struct words own = {given + 1, count - 1};
  struct words before = section('b');
  struct words after = section('a');
  if (!has_run(words, section('t'))) push_all(&before, section('t'));
  push_all(&after, section('u'));
  struct plan call = plan_for(whole(clang, before, own, after), section('f'));
  if (call.rivals.count) {
    own = words = without_sanitizers(words, call.rivals);
    call = ask_driver(whole(clang, before, own, after), section('f'));
  }
  if (call.link.count ? call.precompiles : !call.sources.count) {
    /* A header needs no link, but the linker's flags in clang's own configuration call for one. */
    struct words unlinked = {0};
    push_all(&unlinked, after);
    push(&unlinked, "-c");
    struct plan other = ask_driver(whole(clang, before, own, unlinked), section('f'));
    if (other.precompiles && !other.makes_code) after = unlinked, call = other;
  }
  if (call.link.count && !has(call.link, "-r")) {
    if (!has_run(words, section('T'))) push_all(&after, section('T'));
    push_all(&after, section('l'));
    if (strstr(call.link.each[0], "ld.lld")) push_all(&after, name_the_nameless(words));
    if (has(call.link, "-shared") || has(call.link, "--shared")) push_all(&after, section('s'));
  }
  if (without_blinding(call.link).count < call.link.count) stand_before(&after, call.link.each[0]);
  const char *order = NULL;
  int for_a_cache = call.preprocesses && serves_a_cache();
  if (call.sources.count && (call.makes_code || for_a_cache) && section('P').count)
    order = ask_for_stamps(&after, call, words);

  /* Response files stay as they are, unless an input in them is to be replaced. */
  struct words command = whole(clang, before, call.modules.count ? words : own, after);
  if (order && for_a_cache)
    return preprocess_for_a_cache(command, call.sources, order, call.output);
  if (!call.modules.count || !call.makes_code) become(command);
  struct words helper = section('p');
  setenv(ALREADY_CAUGHT, "1", 1);
  push_all(&helper, call.modules);
  push(&helper, "--");
  push_all(&helper, command);
  become(helper);
}
