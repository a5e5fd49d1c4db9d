/* Notes the ends that run no destructor, and how each child ended. */
#include "witness.h"
#include <dlfcn.h>
#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { CODE_BITS = 0xff };

static void (*next_exit)(int);
static void (*next_quick_exit)(int);
static pid_t (*next_wait4)(pid_t, int *, int, struct rusage *);
static int (*next_waitid)(idtype_t, id_t, siginfo_t *, int);

/* A runner may return the number of its failures, and only the lowest byte reaches its parent. */
static void note_lost_code(int code, void *unused) {
  (void)unused;
  if (code && !(code & CODE_BITS)) note_field("lost-code", "");
}

/* A signal handler may call any of these, and must not call dlsym. */
__attribute__((constructor)) static void find_ends(void) {
  /* A program may have a function of that name. */
  int (*at_exit)(void (*)(int, void *), void *) = (__typeof__(at_exit))dlsym(RTLD_NEXT, "on_exit");
  if (at_exit) at_exit(note_lost_code, NULL);
  next_exit = (void (*)(int))dlsym(RTLD_NEXT, "_exit");
  next_quick_exit = (void (*)(int))dlsym(RTLD_NEXT, "quick_exit");
  next_waitid = (__typeof__(next_waitid))dlsym(RTLD_NEXT, "waitid");
  next_wait4 = (__typeof__(next_wait4))dlsym(RTLD_NEXT, "wait4");
}

/* The note is static, since this may run on a handler's small stack. */
void note_leaving(int code) {
  static struct text note;
  static long noted;
  if (is_confined()) return;
  long self = RAW(SYS_getpid, 0);
  if (__atomic_exchange_n(&noted, self, __ATOMIC_RELAXED) == self) return;
  note_fault();
  note_lost_code(code, NULL);
  begin_note(&note, "left");
  add_number_field(&note, code & CODE_BITS);
  end_note(&note);
}

EXPORTED _Noreturn void _exit(int code) {
  note_leaving(code);
  if (next_exit) next_exit(code);
  for (;;) RAW(SYS_exit_group, code);
}

EXPORTED _Noreturn void _Exit(int code) { _exit(code); }

EXPORTED _Noreturn void quick_exit(int code) {
  note_leaving(code);
  if (!next_quick_exit) find_ends();
  next_quick_exit(code);
  __builtin_trap();
}

static void note_child(pid_t child, int killed, int number) {
  struct text note;
  begin_note(&note, killed ? "killed" : "exited");
  add_number_field(&note, child);
  add_number_field(&note, number);
  end_note(&note);
}

/* The C library's other ways to wait are this one with fewer arguments. */
static pid_t wait_for(pid_t which, int *status, int options, struct rusage *usage) {
  int own = 0;
  status = status ? status : &own;
  if (!next_wait4) find_ends();
  pid_t child = next_wait4(which, status, options, usage);
  if (child > 0 && WIFSIGNALED(*status)) note_child(child, 1, WTERMSIG(*status));
  if (child > 0 && WIFEXITED(*status)) note_child(child, 0, WEXITSTATUS(*status));
  return child;
}

EXPORTED pid_t wait4(pid_t which, int *status, int options, struct rusage *usage) {
  return wait_for(which, status, options, usage);
}

EXPORTED pid_t wait3(int *status, int options, struct rusage *usage) {
  return wait_for(-1, status, options, usage);
}

EXPORTED pid_t waitpid(pid_t which, int *status, int options) {
  return wait_for(which, status, options, NULL);
}

EXPORTED pid_t wait(int *status) { return wait_for(-1, status, 0, NULL); }

EXPORTED int waitid(idtype_t kind, id_t which, siginfo_t *about, int options) {
  if (!next_waitid) find_ends();
  int result = next_waitid(kind, which, about, options);
  if (result == 0 && about && about->si_pid && about->si_code <= CLD_DUMPED)
    note_child(about->si_pid, about->si_code != CLD_EXITED, about->si_status);
  return result;
}
