/* System calls: our own, and those of the program that we must know of. */
#include "witness.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/syscall.h>

enum { MOST_ERRNO = 4095 };

static int (*next_prctl)(int, ...);

/* Not on first use: an allocator may call prctl while it starts, and dlsym may allocate. */
__attribute__((constructor)) static void find_prctl(void) {
  next_prctl = (int (*)(int, ...))dlsym(RTLD_NEXT, "prctl");
}

long raw_call(long number, const long arguments[6]) {
#if defined(__x86_64__)
  register long fourth __asm__("r10") = arguments[3];
  register long fifth __asm__("r8") = arguments[4];
  register long sixth __asm__("r9") = arguments[5];
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                     "r"(fifth), "r"(sixth)
                   : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long which __asm__("x8") = number;
  register long first __asm__("x0") = arguments[0];
  register long second __asm__("x1") = arguments[1];
  register long third __asm__("x2") = arguments[2];
  register long fourth __asm__("x3") = arguments[3];
  register long fifth __asm__("x4") = arguments[4];
  register long sixth __asm__("x5") = arguments[5];
  __asm__ volatile("svc 0"
                   : "+r"(first)
                   : "r"(which), "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth)
                   : "memory");
  return first;
#endif
}

/* A filter may kill the process for any call that it does not make itself. libseccomp asks what
 * the kernel can do with calls that are bound to fail, and those confine nothing. */
static int installs_a_filter(long number, const long word[6]) {
  if (number == SYS_prctl && word[0] == PR_SET_SECCOMP)
    return word[1] == SECCOMP_MODE_STRICT || word[2];
  if (number != SYS_seccomp) return 0;
  if (word[0] == SECCOMP_SET_MODE_STRICT) return !word[1];
  return word[0] == SECCOMP_SET_MODE_FILTER && word[2];
}

static long for_the_program(long number, const long word[6]) {
  long result = 0;
  if (installs_a_filter(number, word)) confine();
  if (number == SYS_exit_group) note_leaving((int)word[0]);
  // NOLINTBEGIN(performance-no-int-to-ptr)
  if (number == SYS_execve)
    result = exec_at(AT_FDCWD, (char *)word[0], (char **)word[1], (char **)word[2], 0);
  else if (number == SYS_execveat)
    result =
        exec_at((int)word[0], (char *)word[1], (char **)word[2], (char **)word[3], (int)word[4]);
  else
    result = raw_call(number, word);
  // NOLINTEND(performance-no-int-to-ptr)
  if (result >= 0 || result < -MOST_ERRNO) return result;
  errno = (int)-result;
  return -1;
}

EXPORTED long syscall(long number, ...) {
  long word[6];
  va_list rest;
  va_start(rest, number);
  for (int i = 0; i < 6; i++) word[i] = va_arg(rest, long);
  va_end(rest);
  return for_the_program(number, word);
}

EXPORTED int prctl(int option, ...) {
  long word[6] = {option};
  va_list rest;
  va_start(rest, option);
  for (int i = 1; i < 5; i++) word[i] = va_arg(rest, long);
  va_end(rest);
  if (installs_a_filter(SYS_prctl, word)) confine();
  /* A sanitizer's shared runtime comes after us, and learns the names of threads here. */
  if (next_prctl) return next_prctl(option, word[1], word[2], word[3], word[4]);
  return (int)for_the_program(SYS_prctl, word);
}

EXPORTED _Noreturn void abort(void) {
  note_abort();
  ((void (*)(void))dlsym(RTLD_NEXT, "abort"))();
  __builtin_trap();
}
