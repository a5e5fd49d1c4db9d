/* Reads the sanitizer's log of this process, and repeats it on stderr for a test that looks there.
 */
#include "witness.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *map(size_t size, int flags, long file) {
  long got = syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, flags | MAP_PRIVATE, file, 0L);
  return got == -1 ? NULL : (void *)got; // NOLINT(performance-no-int-to-ptr)
}

const char *map_log(long *size) {
  struct text path;
  in_folder(&path, "logs/report.");
  add_number(&path, syscall(SYS_getpid));
  long file = open_file(path.bytes, O_RDONLY);
  if (file < 0) return NULL;
  *size = syscall(SYS_lseek, file, 0L, SEEK_END);
  const char *log = *size > 0 ? map(*size, 0, file) : NULL;
  syscall(SYS_close, file);
  return log;
}

/* A warning or a count of suppressions has no summary, and would only spoil a test's output. */
static int has_a_report(const char *text, long size) {
  for (long at = 0; at + (long)sizeof "SUMMARY: " < size; at++)
    if (starts_with(text + at, "SUMMARY: ")) return 1;
  return 0;
}

void echo_reports(void) {
  static long done;
  struct text wanted;
  in_folder(&wanted, "echo");
  if (syscall(SYS_faccessat, AT_FDCWD, wanted.bytes, F_OK)) return;
  long size = 0;
  const char *log = map_log(&size);
  if (!log) return;
  /* The line end that keeps an unused log from being empty is no part of a report. */
  done += done == 0 && log[0] == '\n';
  if (!has_a_report(log + done, size - done)) return;
  for (long written = 1; done < size && written > 0; done += written > 0 ? written : 0)
    written = syscall(SYS_write, STDERR_FILENO, log + done, size - done);
}
