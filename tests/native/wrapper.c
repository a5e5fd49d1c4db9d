#define _GNU_SOURCE
#include "testing.h"
#include <sanitizer/lsan_interface.h>

#define main wrapper_main
#include "wrapper/main.c"
#undef main
#include "wrapper/modules.c"
#include "wrapper/nameless.c"
#include "wrapper/plan.c"
#include "wrapper/remembering.c"
#include "wrapper/stamping.c"
#include "wrapper/tools.c"
#include "wrapper/words.c"

static const char *const SELF = "/proc/self/exe";

/* The wrapper's folder is the test's own. */
const char *find_self(void) { return "clang"; }
struct words section(char letter) { return (void)letter, (struct words){0}; }
const char *only_word(char letter) { return (void)letter, "."; }

static struct words split(const char *text) {
  struct words words = {0};
  push_words(&words, joined("", text));
  return words;
}

/* Whether the words are those of `wanted`, where a `|` ends each. */
static int are(struct words words, const char *wanted) {
  const char *text = "";
  for (size_t i = 0; i < words.count; i++) text = joined(joined(text, words.each[i]), "|");
  return same(text, wanted) && (!words.count || !words.each[words.count]);
}

static void words_are_split_as_in_a_response_file(void) {
  assert(are(split(" \t\n"), ""));
  assert(are(split("-c\ta.c\r\n"), "-c|a.c|"));
  assert(are(split("\"a b\" 'c \"d\"' e\\ f -D'x y'z"), "a b|c \"d\"|e f|-Dx yz|"));
  assert(are(split("\"never closed"), "never closed|"));
  assert(are(split("last\\"), "last\\|"));
}

static void response_files_are_expanded(void) {
  write_text("outer", "-a @inner -c");
  write_text("inner", "'-b 1'");
  write_text("empty", "");
  assert(are(split("@outer @empty @missing @."), "-a|-b 1|-c|@missing|@.|"));
}

static void a_run_is_found_only_whole_and_in_order(void) {
  struct words words = split("-a -b -c");
  assert(has_run(words, split("-b -c")) && has_run(words, split("")));
  assert(!has_run(words, split("-a -c")) && !has_run(words, split("-c -d")));
  assert(!has(split(""), "-a") && !has(words, "-"));
}

static void a_command_line_is_edited(void) {
  assert(are(without_blinding(split("ld -s a.o --strip-debug -shared")), "ld|a.o|-shared|"));
  assert(are(without_blinding(split("ld --exclude-libs ALL a.o -version-script=v")), "ld|a.o|"));
  assert(are(without_blinding(split("--version-script=v -shared")), "--version-script=v|-shared|"));
  assert(are(without_sanitizers(split("-fsanitize=thread,null,leak -g"), split("leak thread")),
             "-fsanitize=null|-g|"));
  assert(are(flags_among(split("-O2 a.c -o a.o -g -o"), (struct plan){.sources = split("a.c")}),
             "-O2|-g|"));
  assert(are(whole("cc", split("-b"), split("-c -- -a.c"), split("-a")),
             "cc|--start-no-unused-arguments|-b|--end-no-unused-arguments|-c|"
             "--start-no-unused-arguments|-a|--end-no-unused-arguments|--|-a.c|"));
}

/* This program plays the driver, and answers with its argument. */
static struct plan plan_of(const char *answer) {
  struct words command = split(SELF);
  push(&command, answer);
  return ask_driver(command, split("address"));
}

static void the_plan_follows_the_drivers_jobs(void) {
  struct plan plan = plan_of("clang version 21\n"
                             " \"clang\" -cc1 -emit-obj -o a.o -x c \"a b.c\"\n"
                             " \"clang\" -cc1 -emit-obj -o b.o -x ir b.ll\n"
                             " \"/bin/ld.lld\" -o out a.o b.o\n"
                             " \"/build/dsymutil\" -o out.dSYM out\n");
  assert(are(plan.sources, "a b.c|b.ll|") && are(plan.modules, "b.ll|") && !plan.assembly.count);
  assert(are(plan.link, "/bin/ld.lld|-o|out|a.o|b.o|") && plan.makes_code && !plan.preprocesses);

  plan = plan_of(" \"clang\" -cc1 -E -o made.s -x assembler-with-cpp a.S\n"
                 " \"clang\" -cc1as -o a.o made.s\n");
  assert(are(plan.sources, "a.S|") && are(plan.assembly, "a.S|") && same(plan.output, "a.o"));
  assert(plan.makes_code && !plan.preprocesses && !plan.link.count);

  plan = plan_of(" \"clang\" -cc1 -emit-pch -o a.pch -x c-header a.h\n");
  assert(plan.precompiles && !plan.makes_code);
  assert(!plan_of("").sources.count);
}

static void the_rival_is_the_sanitizer_that_is_not_ours(void) {
  struct plan plan =
      plan_of("error: invalid argument '-fsanitize=address' not allowed with '-fsanitize=thread'\n"
              "error: invalid argument '-fsanitize=memory' not allowed with '-fsanitize=address'\n"
              "error: invalid argument '-std=c11' not allowed with 'C++'\n");
  assert(are(plan.rivals, "thread|memory|"));
}

/* This program plays the driver again. It compiles its last word, and counts its calls. */
static int play_a_compilation(const char *source) {
  FILE *calls = fopen("calls", "a");
  if (!calls) return 1;
  (void)fputc('x', calls);
  const char *language = strstr(source, ".ll") ? "ir" : "c";
  (void)fprintf(stderr, " \"clang\" -cc1 -emit-obj -x %s %s\n", language, source);
  return fclose(calls);
}

static struct plan kept_plan_of(const char *words) {
  return plan_for(split(joined(joined(SELF, " "), words)), split("address"));
}

static void the_driver_is_asked_once_for_each_shape_of_command(void) {
  assert(mkdir("plans", 0777) == 0);
  assert(are(kept_plan_of("-c -o a.o a.c").sources, "a.c|"));
  struct plan plan = kept_plan_of("-c -o b.o b.c");
  assert(are(plan.sources, "b.c|") && plan.makes_code && !plan.modules.count);
  assert(same(take_text("calls"), "x"));
  assert(are(kept_plan_of("-c -o b.o b.ll").modules, "b.ll|"));
  assert(are(kept_plan_of("-c -o c.o c.ll").modules, "c.ll|"));
  kept_plan_of("-S -o b.o b.c");
  kept_plan_of("--config=x -c b.c");
  kept_plan_of("--config=x -c b.c");
  assert(same(take_text("calls"), "xxxx"));
}

static void an_order_holds_its_words(void) {
  assert(same(take_text(open_order(".", split("-O2 'a b'"))), "-O2|a b|"));
}

static const char *comment_for_a_cache(void) {
  struct words command = split(SELF);
  push_all(&command, split("-### ''"));
  write_text("order", "a.h\n");
  assert(preprocess_for_a_cache(command, split("a.c"), "order", "a.i") == 0);
  return joined("", take_text("a.i"));
}

static void a_cache_sees_an_edit_of_a_source_or_a_header(void) {
  write_text("a.c", "/* one */");
  write_text("a.h", "/* one */");
  const char *first = comment_for_a_cache();
  assert(strlen(first) == strlen("/* 0123456789abcdef */\n") && same(first, comment_for_a_cache()));
  write_text("a.c", "/* two */");
  const char *second = comment_for_a_cache();
  write_text("a.h", "/* two */");
  assert(!same(first, second) && !same(second, comment_for_a_cache()));
}

static void a_response_file_that_names_itself_ends(void) {
  write_text("loop", "@loop");
  assert(are(split("@loop"), "@loop|"));
}

int main(int count, char **given) {
  if (count == 3 && same(given[1], "-###")) return fputs(given[2], stderr) < 0;
  if (count > 3) return play_a_compilation(given[count - 1]);
  /* The wrapper lives for a moment, and frees nothing. */
  __lsan_disable();
  words_are_split_as_in_a_response_file();
  response_files_are_expanded();
  a_run_is_found_only_whole_and_in_order();
  a_command_line_is_edited();
  the_plan_follows_the_drivers_jobs();
  the_rival_is_the_sanitizer_that_is_not_ours();
  the_driver_is_asked_once_for_each_shape_of_command();
  an_order_holds_its_words();
  a_cache_sees_an_edit_of_a_source_or_a_header();
  a_response_file_that_names_itself_ends();
  __lsan_enable();
}
