/* Writes a report in UBSan's shape, to where UBSan writes its own. */
#include "runtime.h"
#include <errno.h>
#include <pthread.h>
#include <sanitizer/common_interface_defs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __ELF__
/* The witness has this, since only UBSan itself can call its death callback. */
__attribute__((weak, visibility("default"))) void __sanmatrix_died(void);
#endif

struct line {
  size_t size;
  char text[8192];
};

static void add(struct line *line, const char *format, ...) {
  va_list values;
  va_start(values, format);
  (void)vsnprintf(line->text + line->size, sizeof line->text - line->size, format, values);
  va_end(values);
  line->size = strlen(line->text);
}

static void add_place(struct line *line, const struct site *site) {
  add(line, site->column ? "%s:%u:%u" : "%s:%u", site->file, site->line, site->column);
}

static void add_operand(struct line *line, char how, const uint64_t halves[2]) {
  double real = 0;
  memcpy(&real, halves, sizeof real);
  int negative = how == 'd' && (int64_t)halves[1] < 0;
  unsigned long long low = halves[0];
  if (how == 'f')
    add(line, "%g", real);
  else if (halves[1] != (negative ? UINT64_MAX : 0) || (negative && (int64_t)low >= 0))
    add(line, "0x%llx%016llx", (unsigned long long)halves[1], low);
  else
    add(line, how == 'x' ? "0x%llx" : negative ? "%lld" : "%llu", low);
}

static void __ubsan_ir_stop(void) {
  char code[16];
  __ubsan_ir_option("UBSAN_OPTIONS", "exitcode", "1", code, sizeof code);
#ifdef __ELF__
  if (__sanmatrix_died) __sanmatrix_died();
#endif
  if (__ubsan_ir_is_on("abort_on_error", "0")) abort();
  _exit((int)strtol(code, NULL, 10));
}

static void __ubsan_ir_print(const struct site *site, const struct site *by, const struct why *why,
                             const char *kind, const char *message) {
  static struct line line;
  line.size = 0;
  add_place(&line, site);
  add(&line, ": runtime error: ");
  for (const uint64_t *operand = site->operands; *message; message++)
    if (*message == '%') {
      add_operand(&line, *++message, operand);
      operand += 2;
    } else {
      add(&line, "%c", *message);
    }
  if (why) add(&line, ": %s", why->words);
  if (by) add(&line, by->line ? "; %s at " : "; %s", by->words);
  if (by && by->line) add_place(&line, by);
  /* By default this prints its text to the sanitizer's log, and nothing else that is public does.
   */
  __sanitizer_report_error_summary(line.text);
  if (__ubsan_ir_is_on("print_stacktrace", "0")) __sanitizer_print_stack_trace();
  const char *cause = message + 1;
  if (*cause) {
    line.size = 0;
    add(&line, "CAUSE: %s", cause);
    if (by && line.text[line.size - 1] == ':') add(&line, "%s", strchr(by->words, 0) + 1);
    if (why) add(&line, " (%s)", why->cause);
    __sanitizer_report_error_summary(line.text);
  }
  line.size = 0;
  add(&line, "SUMMARY: UndefinedBehaviorSanitizer: %s ", kind);
  add_place(&line, site);
  __sanitizer_report_error_summary(line.text);
}

void __ubsan_ir_broken(struct site *site, const struct site *by, const struct why *why,
                       void *address) {
  static pthread_mutex_t printing = PTHREAD_MUTEX_INITIALIZER;
  if (__atomic_exchange_n(&site->reported, 1, __ATOMIC_RELAXED)) return;
  int saved = errno;
  const char *kind = site->words + 1;
  const char *check = kind + strlen(kind) + 1;
  int halts = site->words[0] == '!' || strcmp(check, "unreachable") == 0;
  pthread_mutex_lock(&printing);
  if (halts || !__ubsan_ir_is_suppressed(check, site->file, address)) {
    __ubsan_ir_print(site, by, why, kind, check + strlen(check) + 1);
    if (halts || __ubsan_ir_is_on("halt_on_error", "0")) __ubsan_ir_stop();
  }
  pthread_mutex_unlock(&printing);
  errno = saved;
}

void __ubsan_ir_arose(struct site *site, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  const uint64_t operands[] = {a, b, c, d};
  for (int i = 0; i < 4; i++) __atomic_store_n(&site->operands[i], operands[i], __ATOMIC_RELAXED);
}

void __ubsan_handle_ir(struct site *site, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  __ubsan_ir_arose(site, a, b, c, d);
  __ubsan_ir_broken(site, NULL, NULL, __builtin_return_address(0));
}

void __ubsan_handle_ir_broken(struct site *site, const struct site *by) {
  __ubsan_ir_broken(site, by, NULL, __builtin_return_address(0));
}
