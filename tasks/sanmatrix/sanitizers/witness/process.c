/* Notes the start and the end of a process. */
#include "witness.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_COPIES = 32 };

WEAK void __unionsan_init(void);
WEAK void __sanitizer_set_death_callback(void (*callback)(void));
int __cxa_atexit(void (*function)(void *), void *argument, void *library);
WEAK int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void),
                           void *library);

static int is_sanitized(void) { return __sanitizer_set_report_path || __unionsan_init; }

static int create_copy(struct text *path, uint64_t number, const char *suffix) {
  in_folder(path, "copies/");
  add_number(path, number);
  add(path, suffix);
  return (int)open_file(path->bytes, O_WRONLY | O_CREAT | O_EXCL);
}

/* A harness may delete its programs before they can be audited. The first few are kept, if the
 * launch has a folder for that. The probes of CMake, Autoconf and Meson would use them up. */
static void keep_a_copy(const char *program) {
  if (contains(program, "/cmTC_") || contains(program, "/conftest") ||
      contains(program, "/meson-private/"))
    return;
  struct text path;
  struct stat self;
  if (syscall(SYS_newfstatat, AT_FDCWD, program, &self, 0)) return;
  uint64_t changed = (self.st_ctim.tv_sec * 1000003UL) + self.st_ctim.tv_nsec;
  int to = create_copy(&path, (self.st_ino * 1000000007UL) + changed, ".seen");
  if (to < 0) return;
  syscall(SYS_close, to);
  to = -1;
  for (int slot = 0; slot < MOST_COPIES && to < 0; slot++) to = create_copy(&path, slot, "");
  if (to < 0) return;
  long from = open_file(program, O_RDONLY);
  while (syscall(SYS_sendfile, to, from, NULL, 1L << 30) > 0) continue;
  syscall(SYS_close, from);
  syscall(SYS_close, to);
  note_field("copy", path.bytes);
}

static void note_start(char **arguments) {
  struct text note;
  char program[2048];
  long size = syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
  program[size > 0 ? size : 0] = 0;
  begin_note(&note, "start");
  add_field(&note, program);
  add_number_field(&note, is_sanitized());
  while (arguments && *arguments) add_field(&note, *arguments++);
  end_note(&note);
  if (is_sanitized()) keep_a_copy(program);
}

/* lit and pytest name the test that they run in a variable. */
static void note_test(void) {
  for (char **entry = environ; entry && *entry; entry++)
    if (starts_with(*entry, "LIT_CURRENT_TESTCASE=") || starts_with(*entry, "PYTEST_CURRENT_TEST="))
      note_field("variable", *entry);
}

static void note_surroundings(void) {
  struct text note;
  struct timespec now;
  char input[2048];
  long size = syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/fd/0", input, sizeof input - 1);
  input[size > 0 ? size : 0] = 0;
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
  begin_note(&note, "surroundings");
  add_number_field(&note, (now.tv_sec * 1000UL) + (now.tv_nsec / 1000000));
  add_path_field(&note, ".");
  add_field(&note, input);
  end_note(&note);
  note_test();
}

/* A subshell notes nothing else, and would break the chain from a test to its programs. */
static void after_fork(void) {
  int saved = errno;
  note_field("fork", "");
  errno = saved;
}

static void at_death(void) {
  note_field("died", "");
  note_test();
  note_libraries();
  if (__lsan_do_leak_check) note_owned_leaks();
  echo_reports();
}

/* The checks in IR stop a program by themselves. */
EXPORTED void __sanmatrix_died(void) { at_death(); }

/* This comes after every destructor. LSan checks only once, so asking it here changes nothing,
 * except that its report is then sure to be written while the leaked blocks can still be read. */
static void after_destructors(void *unused) {
  (void)unused;
  if (__lsan_do_leak_check) {
    check_leaks();
    note_owned_leaks();
  }
  echo_reports();
}

__attribute__((constructor)) static void at_start(int count, char **arguments) {
  (void)count;
  int saved = errno;
  find_folder();
  note_start(arguments);
  note_surroundings();
  if (__register_atfork) __register_atfork(NULL, NULL, after_fork, NULL);
  note_libraries();
  prepare_for_children();
  if (__sanitizer_set_report_path) watch_sanitizer();
  if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(at_death);
  errno = saved;
}

__attribute__((destructor)) static void at_end(void) {
  note_libraries();
  /* A process that can open no file any more would die of the question. */
  if (note_field("end", "")) note_report_path();
  if (__sanitizer_set_report_path) __cxa_atexit(after_destructors, NULL, NULL);
}
