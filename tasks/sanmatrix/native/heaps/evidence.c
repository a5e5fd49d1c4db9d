/* Leaves a file for each thing that shows a heap to be followed. cell/heaps.py reads them.
 *
 * A heap's controls go through its real functions, with the real state of the program: at the first
 * allocation, free and change of a count, a copy of the process makes a bad access there. */
#include "heaps.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The witness has this. It returns null if the process may make no system calls. */
WEAK const char *__sanmatrix_folder(void);
WEAK void __sanitizer_set_report_path(const char *path);
WEAK void __sanitizer_set_death_callback(void (*callback)(void));

enum { LONGEST_PATH = 1024, PATIENCE = 60 };
static const char *const NAMES[] = {
    [AN_OVERFLOW] = "heap-buffer-overflow",
    [A_STALE_READ] = "heap-use-after-free",
    [A_HISTORY] = "history",
    [ON_THE_STACK] = "stack",
    [FORCED] = "forced",
    [FOREIGN] = "foreign",
    [EMPTY] = "empty",
    [REUSED] = "reused",
};

static int name_file(char *path, const char *heap, const char *what) {
  const char *folder = __sanmatrix_folder ? __sanmatrix_folder() : NULL;
  return folder && format(path, LONGEST_PATH, "%sheaps/%s %s", folder, heap, what) < LONGEST_PATH;
}

static void make_file(const char *heap, const char *what) {
  char path[LONGEST_PATH];
  int saved = errno;
  if (name_file(path, heap, what)) syscall(SYS_mknodat, AT_FDCWD, path, S_IFREG | 0644, 0);
  errno = saved;
}

void note(const struct heap *heap, const char *what, int64_t number) {
  char words[32];
  format(words, sizeof words, "%s %ld", what, number);
  make_file(heap->name, words);
}

void note_first_run(const struct role *role) {
  __atomic_fetch_or(&role->heap->ran, BIT(role->number), __ATOMIC_RELAXED);
  note(role->heap, "ran", role->number);
}

void note_once(struct heap *heap, enum event event) {
  if (heap->noted & BIT(event)) return;
  __atomic_fetch_or(&heap->noted, BIT(event), __ATOMIC_RELAXED);
  make_file(heap->name, NAMES[event]);
}

/* A harness may clear the environment, so the witness's folder has the value too. */
uint64_t read_setting(const char *name) {
  char path[LONGEST_PATH];
  char text[32] = "";
  const char *folder = __sanmatrix_folder ? __sanmatrix_folder() : NULL;
  if (folder && format(path, sizeof path, "%s%s", folder, name) < LONGEST_PATH)
    syscall(SYS_readlinkat, AT_FDCWD, path, text, sizeof text - 1);
  const char *given = *text ? text : getenv(name);
  return given ? strtoul(given, NULL, 10) : 0;
}

/* The witness would note the end of a whole process. */
static void leave(void) { syscall(SYS_exit, 0); }

static void misbehave(const char *log, enum control control, uintptr_t address) {
  sigset_t none;
  sigemptyset(&none);
  /* Another thread may have held a lock of ASan's at the moment of the copy. */
  uint64_t plain_action[4] = {0};
  syscall(SYS_rt_sigaction, SIGALRM, plain_action, NULL, sizeof(uint64_t));
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, NULL, sizeof(uint64_t));
  alarm(PATIENCE);
  __sanitizer_set_report_path(log);
  __sanitizer_set_death_callback(leave);
  if (control != AN_OVERFLOW) address = (address + GRANULE - 1) / GRANULE * GRANULE;
  if (control == A_HISTORY) poison(address, address + GRANULE);
  __asan_load1(address);
  leave();
}

void plant_now(struct heap *heap, enum control control, uintptr_t address) {
  char path[LONGEST_PATH];
  char folder[LONGEST_PATH];
  int saved = errno;
  int is_first = !(__atomic_fetch_or(&heap->noted, BIT(control), __ATOMIC_RELAXED) & BIT(control));
  if (is_first && name_file(path, heap->name, NAMES[control]) && access(path, F_OK) &&
      format(folder, sizeof folder, "%sheaps", __sanmatrix_folder()) > 0 && !access(folder, W_OK)) {
    int status = 0;
    lock();
    /* With no signal at its end, neither the program's handlers nor its waits see the copy. */
    long copy = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    unlock();
    if (copy == 0) misbehave(path, control, address);
    while (copy > 0 && syscall(SYS_wait4, copy, &status, __WCLONE, NULL) < 0 && errno == EINTR)
      continue;
    if (copy > 0 && WIFEXITED(status)) make_file(heap->name, NAMES[control]);
  }
  errno = saved;
}
