/* Once `main` has returned, its stack holds no roots. The frames of `exit` and of the leak check
 * come to lie where its frames were, and a word that they leave unwritten would count as one. */
#include "witness.h"
#include <dlfcn.h>

enum { DEAD_WORDS = 8 << 10 };

typedef int main_function(int, char **, char **);
typedef int start_function(main_function *, int, char **, void *, void *, void *, void *);

static main_function *their_main;
static int has_returned;

__attribute__((noinline, zero_call_used_regs("all"))) void clear_dead_stack(void) {
  volatile uintptr_t dead[has_returned ? DEAD_WORDS : 1];
  for (size_t i = 0; i < sizeof dead / sizeof *dead; i++) dead[i] = 0;
}

static int run_main(int count, char **arguments, char **variables) {
  /* This must come before LSan's check, which its runtime may make among the first destructors. */
  __cxa_atexit(check_heaps, NULL, NULL);
  int code = their_main(count, arguments, variables);
  has_returned = 1;
  clear_dead_stack();
  return code;
}

EXPORTED int __libc_start_main(main_function *main, int count, char **arguments, void *init,
                               void *fini, void *loader_fini, void *stack_end) {
  start_function *next = (start_function *)dlsym(RTLD_NEXT, "__libc_start_main");
  their_main = main;
  return next(__lsan_do_leak_check ? run_main : main, count, arguments, init, fini, loader_fini,
              stack_end);
}
