/* Reads the sanitizer's log of this process, and repeats it on stderr for a test that looks there.
 */
#include "witness.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void *map(size_t size, int flags, long file) {
  long got = RAW(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, flags | MAP_PRIVATE, file, 0L);
  return got < 0 ? NULL : (void *)got; // NOLINT(performance-no-int-to-ptr)
}

static struct text stem;

/* Numbers of processes repeat, and opening a log empties it. */
void name_log(void) {
  struct timespec now;
  RAW(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  in_folder(&stem, "logs/report-");
  add_number(&stem, (now.tv_sec * 1000000000UL) + now.tv_nsec);
}

const char *log_stem(void) { return stem.bytes; }

void own_log(struct text *path) {
  path->size = 0;
  add(path, stem.bytes);
  add(path, ".");
  add_number(path, RAW(SYS_getpid, 0));
}

const char *map_log(long *size) {
  struct text path;
  own_log(&path);
  long file = open_file(path.bytes, O_RDONLY);
  if (file < 0) return NULL;
  *size = RAW(SYS_lseek, file, 0L, SEEK_END);
  const char *log = *size > 0 ? map(*size, 0, file) : NULL;
  RAW(SYS_close, file);
  return log;
}

/* A warning or a count of suppressions has no summary, and would only spoil a test's output. */
static int has_a_report(const char *text, long size) {
  for (long at = 0; at + (long)sizeof "SUMMARY: " < size; at++)
    if (starts_with(text + at, "SUMMARY: ")) return 1;
  return 0;
}

int has_reported_a_fault_at(uintptr_t place) {
  static const char start[] = "(pc 0x";
  static long done;
  long size = 0;
  int found = 0;
  const char *log = map_log(&size);
  for (; log && done + (long)sizeof start < size; done++) {
    if (!starts_with(log + done, start)) continue;
    uintptr_t named = 0;
    for (long at = done + (long)sizeof start - 1; at < size && log[at] != ' '; at++)
      named = (named * 16) + (log[at] < 'a' ? log[at] - '0' : log[at] - 'a' + 10);
    found |= named == place;
  }
  return found;
}

void echo_reports(void) {
  static long done;
  struct text wanted;
  in_folder(&wanted, "echo");
  if (RAW(SYS_faccessat, AT_FDCWD, wanted.bytes, F_OK)) return;
  long size = 0;
  const char *log = map_log(&size);
  if (!log) return;
  /* The line end that keeps an unused log from being empty is no part of a report. */
  done += done == 0 && log[0] == '\n';
  if (!has_a_report(log + done, size - done)) return;
  for (long written = 1; done < size && written > 0; done += written > 0 ? written : 0)
    written = RAW(SYS_write, STDERR_FILENO, log + done, size - done);
}
