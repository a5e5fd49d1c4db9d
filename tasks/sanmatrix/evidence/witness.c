/* Preloaded into every process of a suite. It notes which programs ran, so that they can be
 * audited afterwards, and keeps copies of the first sanitized ones, which a harness may delete.
 *
 * It is uninstrumented code in a sanitized process, so it makes only raw system calls: the
 * sanitizers intercept the C library's functions and would take its buffers for uninitialised. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MAX_COPIES = 32 };

extern void __sanitizer_set_report_path(const char *) __attribute__((weak));
extern void __unionsan_init(void) __attribute__((weak));

static int is_sanitized(void) { return __sanitizer_set_report_path || __unionsan_init; }

static long open_at(long folder, const char *name, int flags) {
  return syscall(SYS_openat, folder, name, flags | O_CLOEXEC, 0644);
}

/* Copies `source` to a new file named after `number`. Fails if that file exists. */
static int copy_once(long folder, const char *source, char letter, unsigned long number) {
  char name[18] = {letter}, block[2048];
  for (int digit = 16; digit > 0; digit--, number >>= 4)
    name[digit] = "0123456789abcdef"[number & 15];
  long to = open_at(folder, name, O_WRONLY | O_CREAT | O_EXCL);
  if (to < 0) return 0;
  long from = open_at(AT_FDCWD, source, O_RDONLY), size;
  while ((size = syscall(SYS_read, from, block, sizeof block)) > 0)
    syscall(SYS_write, to, block, size);
  syscall(SYS_close, from);
  syscall(SYS_close, to);
  return 1;
}

/* Whether the program's path holds `part`. A '$' in it stands for the end. */
static int path_holds(const char *part) {
  for (const char *at = program_invocation_name; at && *at; at++) {
    int same = 0;
    while (part[same] && part[same] == at[same]) same++;
    if (!part[same] || (part[same] == '$' && !at[same])) return 1;
  }
  return 0;
}

/* CMake, Autoconf and Meson run programs with our flags while they configure. Those are no tests.
 */
static int is_probe(void) {
  return path_holds("/cmTC_") || path_holds("/conftest$") || path_holds("/meson-private/");
}

static void note(char letter) {
  const char *path = is_probe() ? NULL : getenv("SANMATRIX_WITNESS");
  long folder = path ? open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY) : -1;
  if (folder < 0) return;
  struct stat self;
  if (syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/exe", &self, 0) == 0) {
    unsigned long program =
        self.st_ino * 1000000007UL + self.st_ctim.tv_sec * 1000003UL + self.st_ctim.tv_nsec;
#ifdef EVERY_PROCESS
    /* Under Valgrind, /proc/self/exe is the same tool for every program. */
    struct timespec now;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    program = now.tv_sec * 1000000000UL + now.tv_nsec;
#endif
    if (copy_once(folder, "/proc/self/maps", letter, program) && letter == 's' && is_sanitized())
      for (int slot = 0; slot < MAX_COPIES && !copy_once(folder, "/proc/self/exe", 'x', slot);
           slot++) {
      }
  }
  syscall(SYS_close, folder);
}

__attribute__((constructor)) static void at_start(void) {
  int saved = errno;
  /* A harness may set sanitizer options of its own, and so lose our log_path. */
  const char *reports = getenv("SANMATRIX_REPORTS");
  if (reports && __sanitizer_set_report_path) __sanitizer_set_report_path(reports);
  note('s');
  errno = saved;
}

/* By now the libraries that it opened are mapped too. */
__attribute__((destructor)) static void at_end(void) {
  if (is_sanitized()) note('e');
}
