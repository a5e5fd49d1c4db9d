/* Notes the start and the end of a process. */
#include "witness.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_COPIES = 32, MOST_LINKS = 512 };

WEAK extern char __libc_single_threaded;
WEAK void __unionsan_init(void);
WEAK void __sanmatrix_heap_poison_again(void);
WEAK void __sanitizer_print_stack_trace(void);
WEAK void __sanitizer_set_death_callback(void (*callback)(void));
WEAK int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void),
                           void *library);

static int is_sanitized(void) { return __sanitizer_set_report_path || __unionsan_init; }

static int create_copy(struct text *path, uint64_t number, const char *suffix) {
  in_folder(path, "copies/");
  add_number(path, number);
  add(path, suffix);
  return (int)open_file(path->bytes, O_WRONLY | O_CREAT | O_EXCL);
}

/* This costs nothing until the program is deleted, but works only within one file system. */
static void keep_a_link(const char *program) {
  struct text path;
  long error = -EEXIST;
  for (int slot = MOST_COPIES; slot < MOST_LINKS && error == -EEXIST; slot++) {
    in_folder(&path, "copies/");
    add_number(&path, slot);
    error = RAW(SYS_linkat, AT_FDCWD, program, AT_FDCWD, path.bytes, 0);
  }
  if (!error) note_field("copy", path.bytes);
}

/* A harness may delete its programs before they can be audited. The first few are kept, if the
 * launch has a folder for that. The probes of CMake, Autoconf and Meson would use them up. */
static void keep_a_copy(const char *program) {
  if (contains(program, "/cmTC_") || contains(program, "/conftest") ||
      contains(program, "/meson-private/"))
    return;
  struct text path;
  struct stat self;
  if (RAW(SYS_newfstatat, AT_FDCWD, program, &self, 0)) return;
  uint64_t changed = (self.st_mtim.tv_sec * 1000003UL) + self.st_mtim.tv_nsec;
  int to = create_copy(&path, (self.st_ino * 1000000007UL) + changed, ".seen");
  if (to < 0) return;
  RAW(SYS_close, to);
  to = -1;
  for (int slot = 0; slot < MOST_COPIES && to < 0 && may_write(self.st_size); slot++)
    to = create_copy(&path, slot, "");
  if (to < 0) {
    keep_a_link(program);
    return;
  }
  long from = open_file(program, O_RDONLY);
  while (RAW(SYS_sendfile, to, from, NULL, 1L << 30) > 0) continue;
  RAW(SYS_close, from);
  RAW(SYS_close, to);
  note_field("copy", path.bytes);
}

/* If the loader was called by name, the system takes that for the program. */
static void find_program(char *program, size_t room, const char *given) {
  struct text link = {0};
  long file = given && !getauxval(AT_BASE) ? open_file(given, O_RDONLY) : -1;
  add(&link, file < 0 ? "/proc/self/exe" : "/proc/self/fd/");
  if (file >= 0) add_number(&link, file);
  long size = RAW(SYS_readlinkat, AT_FDCWD, link.bytes, program, room - 1);
  program[size > 0 ? size : 0] = 0;
  if (file >= 0) RAW(SYS_close, file);
}

static void note_start(char **arguments) {
  struct text note;
  char program[2048];
  find_program(program, sizeof program, arguments ? *arguments : NULL);
  begin_note(&note, "start");
  add_field(&note, program);
  add_number_field(&note, is_sanitized());
  while (arguments && *arguments) add_field(&note, *arguments++);
  if (!end_note(&note) && is_sanitized()) mark("sanitized");
  if (is_sanitized() && !is_confined()) keep_a_copy(program);
}

/* lit and pytest name the test that they run in a variable. */
static void note_test(void) {
  for (char **entry = environ; entry && *entry; entry++)
    if (starts_with(*entry, "LIT_CURRENT_TESTCASE=") || starts_with(*entry, "PYTEST_CURRENT_TEST="))
      note_field("variable", *entry);
}

static void add_stream(struct text *note, const char *link) {
  char file[1024];
  long size = RAW(SYS_readlinkat, AT_FDCWD, link, file, sizeof file - 1);
  file[size > 0 ? size : 0] = 0;
  add_field(note, file);
}

static void note_surroundings(void) {
  struct text note;
  struct timespec now;
  RAW(SYS_clock_gettime, CLOCK_REALTIME, &now);
  begin_note(&note, "surroundings");
  add_number_field(&note, (now.tv_sec * 1000UL) + (now.tv_nsec / 1000000));
  add_path_field(&note, ".");
  add_stream(&note, "/proc/self/fd/0");
  add_stream(&note, "/proc/self/fd/1");
  end_note(&note);
  note_test();
}

/* A subshell notes nothing else, and would break the chain from a test to its programs. */
static void after_fork(void) {
  int saved = errno;
  find_namespace();
  forget_faults();
  note_field("fork", "");
  errno = saved;
}

static int dying;

static void at_death(void) {
  dying = 1;
  if (is_confined()) return;
  if (!note_field("died", "")) mark("died");
  note_unreported_faults();
  note_test();
  note_libraries();
  if (__lsan_do_leak_check) note_owned_leaks();
  echo_reports();
}

/* Rust's checks panic and abort, and a test runner may swallow what they print. The stack in the
 * log names the check. */
void note_abort(void) {
  struct text wanted;
  if (dying || !__sanitizer_print_stack_trace || !*log_stem() || is_confined()) return;
  in_folder(&wanted, "aborts");
  if (RAW(SYS_faccessat, AT_FDCWD, wanted.bytes, F_OK)) return;
  dying = 1;
  struct text path = {0};
  add(&path, log_stem());
  add(&path, "-abort");
  __sanitizer_set_report_path(path.bytes);
  __sanitizer_print_stack_trace();
  /* A handler may catch the signal. Going back to the first log would empty that. */
  name_log();
  __sanitizer_set_report_path(log_stem());
  note_field("log-stem", log_stem());
  dying = 0;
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
  find_namespace();
  note_start(arguments);
  note_surroundings();
  if (__register_atfork) __register_atfork(NULL, NULL, after_fork, NULL);
  note_libraries();
  prepare_for_children();
  if (__sanitizer_set_report_path) watch_sanitizer();
  keep_options();
  if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(at_death);
  watch_variables(arguments && *arguments ? *arguments : "", is_sanitized());
  errno = saved;
}

__attribute__((destructor)) static void at_end(void) {
  if (is_confined()) return;
  if (__sanmatrix_heap_poison_again) __sanmatrix_heap_poison_again();
  note_fault();
  note_libraries();
  if (&__libc_single_threaded && !__libc_single_threaded) note_field("threads", "");
  /* A process that can open no file any more would die of the question. */
  if (note_field("end", "")) note_report_path();
  if (__sanitizer_set_report_path) __cxa_atexit(after_destructors, NULL, NULL);
}
