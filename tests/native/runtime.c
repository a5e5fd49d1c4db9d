#include "testing.h"
#include <sanitizer/common_interface_defs.h>

static char printed[1 << 15];
static int exit_code, deaths;

static void print(const char *text) {
  size_t size = strlen(printed);
  (void)snprintf(printed + size, sizeof printed - size, "%s\n", text);
}

#define __sanitizer_report_error_summary print
#define __sanmatrix_died count_a_death
#define _exit(code) (exit_code = (code))
#include "runtime/options.c"
#include "runtime/report.c"

void count_a_death(void) { deaths++; }

static void start(const char *options) {
  assert(setenv("UBSAN_OPTIONS", options, 1) == 0);
  printed[0] = 0;
  exit_code = -1;
  deaths = 0;
}

static int option_is(const char *options, const char *wanted) {
  char value[8];
  start(options);
  __ubsan_ir_option("UBSAN_OPTIONS", "name", "unset", value, sizeof value);
  return same(value, wanted);
}

static void options_are_read_as_ubsan_reads_them(void) {
  assert(option_is("", "unset") && option_is("name_too=1:a_name=2", "unset"));
  assert(option_is("name=1,other=2 name=3:", "3") && option_is("name=", ""));
  assert(option_is("name='a b:c'", "a b:c") && option_is("other=\"x name=1\"", "unset"));
  assert(option_is("name='open", "open") && option_is("name=0123456789", "0123456"));
  start("a=true:b=no:c=");
  assert(__ubsan_ir_is_on("a", "0") && __ubsan_ir_is_on("d", "1"));
  assert(!__ubsan_ir_is_on("b", "1") && !__ubsan_ir_is_on("c", "1"));
}

static void a_rule_matches_a_part_unless_it_is_tied(void) {
  assert(matches("b", "abc") && matches("^a*c$", "abbc") && matches("[a]?", "x[a]?"));
  assert(!matches("^b", "abc") && !matches("b$", "abc") && !matches("a?c", "abc"));
  assert(!matches("*", ""));
}

static int is_written(char how, uint64_t low, uint64_t high, const char *wanted) {
  struct line line = {0};
  add_operand(&line, how, (uint64_t[]){low, high});
  return same(line.text, wanted);
}

static void operands_are_written_by_their_type(void) {
  assert(is_written('d', -5, -1, "-5") && is_written('x', 255, 0, "0xff"));
  assert(is_written('u', -1, 0, "18446744073709551615"));
  assert(is_written('d', 1, -1, "0xffffffffffffffff0000000000000001"));
  assert(is_written('f', 0x3ff8000000000000, 0, "1.5"));
}

static struct site overflow(const char *file) {
  return (struct site){.words = " kind\0check\0%d + %d\0", .file = file, .line = 3, .column = 7};
}

static void a_site_is_reported_once_and_errno_stays(void) {
  struct site site = overflow("a.ll");
  start("");
  errno = EDOM;
  __ubsan_handle_ir(&site, 1, 0, -2, -1);
  __ubsan_handle_ir(&site, 3, 0, 4, 0);
  assert(errno == EDOM && exit_code == -1);
  assert(same(printed, "a.ll:3:7: runtime error: 1 + -2\n"
                       "SUMMARY: UndefinedBehaviorSanitizer: kind a.ll:3:7\n"));
}

static void poison_is_reported_with_its_use(void) {
  struct site site = overflow("a.ll");
  struct site use = {.words = "stored", .file = "b.ll", .line = 9};
  start("");
  __ubsan_ir_arose(&site, 5, 0, 6, 0);
  __ubsan_handle_ir_broken(&site, &use);
  assert(strstr(printed, "error: 5 + 6; stored at b.ll:9\n"));
}

static void a_cause_takes_the_part_of_its_breaker_only_after_a_colon(void) {
  struct site open = {.words = " kind\0check\0wrong\0a call:", .file = "a.ll"};
  struct site closed = {.words = " kind\0check\0wrong\0a call of f", .file = "a.ll"};
  struct site by = {.words = "defined\0 in g", .file = ""};
  struct why why = {"it takes 8 bits", "narrow"};
  start("");
  __ubsan_ir_broken(&open, &by, &why, NULL);
  __ubsan_ir_broken(&closed, &by, NULL, NULL);
  assert(strstr(printed, "wrong: it takes 8 bits; defined\nCAUSE: a call: in g (narrow)\n"));
  assert(strstr(printed, "\nCAUSE: a call of f\n"));
}

static int is_reported(const char *file, const char *rules) {
  struct site site = overflow(file);
  write_text("rules", rules);
  start("suppressions=rules");
  __ubsan_handle_ir(&site, 0, 0, 0, 0);
  return printed[0] != 0;
}

static void a_suppression_covers_only_its_check_and_subject(void) {
  assert(!is_reported("t/a.ll", "# a comment\n\ncheck:^t/a.ll$\r\n"));
  assert(!is_reported("t/./././a.ll", "check:^t/a.ll$"));
  assert(!is_reported("t/a.ll", "check:^is_reported$"));
  assert(is_reported("t/a.ll", "check:b.ll\nchecks:a.ll\nother:a.ll\ncheck\n"));
}

static void halting_tells_the_witness_and_exits(void) {
  struct site site = overflow("a.ll");
  start("halt_on_error=1:exitcode=9");
  __ubsan_handle_ir(&site, 0, 0, 0, 0);
  assert(exit_code == 9 && deaths == 1);

  site = (struct site){.words = "!kind\0check\0stop\0", .file = "a.ll"};
  write_text("rules", "check:*");
  start("suppressions=rules");
  __ubsan_handle_ir(&site, 0, 0, 0, 0);
  assert(exit_code == 1 && strstr(printed, "error: stop\n"));
}

static void a_long_name_is_cut(void) {
  static char name[9000];
  memset(name, 'x', sizeof name - 1);
  assert(is_reported(name, "check:other") && strcspn(printed, "\n") == 8191);
}

int main(void) {
  options_are_read_as_ubsan_reads_them();
  a_rule_matches_a_part_unless_it_is_tied();
  operands_are_written_by_their_type();
  a_site_is_reported_once_and_errno_stays();
  poison_is_reported_with_its_use();
  a_cause_takes_the_part_of_its_breaker_only_after_a_colon();
  a_suppression_covers_only_its_check_and_subject();
  halting_tells_the_witness_and_exits();
  a_long_name_is_cut();
}
