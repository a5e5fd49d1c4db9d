/* Notes a fault that the program's own handler took, and from which it did not simply go on.
 *
 * Our handler stands in front of the program's. It steps aside while the program asks for a handler
 * or sets one, so the program never sees it. */
#include "witness.h"
#include <dlfcn.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

/* More threads than this are hardly ever in a handler together. */
enum { MOST_AT_ONCE = 64 };

typedef void full_handler(int, siginfo_t *, void *);
typedef sighandler_t signal_function(int, sighandler_t);

/* The kernel's form of `struct sigaction`. */
struct action {
  full_handler *handler;
  unsigned long flags;
  void (*restorer)(void);
  uint64_t mask;
};

static struct action theirs[SIGSEGV + 1];
static int unresolved, last_fault, earlier_fault, will_abort;
static uintptr_t last_place;
static __typeof__(sigaction) *next_sigaction;
static signal_function *next_signal, *next_sysv_signal;

/* A sanitizer sets its handlers before any constructor runs. */
__attribute__((constructor)) static void find_setters(void) {
  next_sigaction = (__typeof__(sigaction) *)dlsym(RTLD_NEXT, "sigaction");
  next_signal = (signal_function *)dlsym(RTLD_NEXT, "signal");
  next_sysv_signal = (signal_function *)dlsym(RTLD_NEXT, "__sysv_signal");
}

/* The note is static, since this may run on a handler's small stack. */
void note_fault(void) {
  static struct text note;
  static int busy;
  uint64_t blocked = 0;
  if (!unresolved || is_confined() || __atomic_exchange_n(&busy, 1, __ATOMIC_ACQUIRE)) return;
  RAW(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
  begin_note(&note, "fault");
  add_number_field(&note, last_fault);
  /* A signal is blocked while its handler runs. */
  add_number_field(&note, (blocked >> (last_fault - 1)) & 1);
  end_note(&note);
  __atomic_store_n(&busy, 0, __ATOMIC_RELEASE);
}

void forget_faults(void) { unresolved = 0; }

/* The fault that a sanitizer reports is accounted for, and so is the abort that follows. */
void note_unreported_faults(void) {
  will_abort = 1;
  if (unresolved && has_reported_a_fault_at(last_place)) {
    __atomic_fetch_sub(&unresolved, 1, __ATOMIC_RELAXED);
    last_fault = earlier_fault ? earlier_fault : last_fault;
  }
  note_fault();
}

static uintptr_t place_in(const ucontext_t *context) {
#if defined(__x86_64__)
  return context->uc_mcontext.gregs[REG_RIP];
#else
  return context->uc_mcontext.pc;
#endif
}

/* A handler that lets the instruction run again has mended its cause, as a collector's does. */
static void on_fault(int number, siginfo_t *about, void *context) {
  static int noted_early;
  int is_a_fault = about->si_code > 0 || (number == SIGABRT && !will_abort);
  will_abort = 0;
  uintptr_t place = place_in(context);
  /* A process that keeps surviving its faults may be killed before it can note them. */
  if (unresolved > MOST_AT_ONCE && !noted_early++) note_fault();
  if (is_a_fault) {
    earlier_fault = last_fault;
    last_fault = number;
    last_place = place;
  }
  __atomic_fetch_add(&unresolved, is_a_fault, __ATOMIC_RELAXED);
  theirs[number].handler(number, about, context);
  if (place_in(context) == place) __atomic_fetch_sub(&unresolved, is_a_fault, __ATOMIC_RELAXED);
}

static int read_action(int number, struct action *now) {
  int is_a_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
                   number == SIGABRT;
  return is_a_fault && !is_confined() &&
         !RAW(SYS_rt_sigaction, number, NULL, now, sizeof now->mask);
}

static void step_aside(int number) {
  struct action now;
  if (read_action(number, &now) && now.handler == on_fault)
    RAW(SYS_rt_sigaction, number, &theirs[number], NULL, sizeof now.mask);
}

static void step_in(int number) {
  struct action now;
  if (!read_action(number, &now) || (uintptr_t)now.handler <= (uintptr_t)SIG_IGN) return;
  if (now.handler == on_fault) return;
  theirs[number] = now;
  now.handler = on_fault;
  now.flags |= SA_SIGINFO;
  RAW(SYS_rt_sigaction, number, &now, NULL, sizeof now.mask);
}

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *before) {
  if (!next_sigaction) find_setters();
  step_aside(number);
  int result = next_sigaction(number, action, before);
  step_in(number);
  return result;
}

static sighandler_t set_with(signal_function **next, int number, sighandler_t handler) {
  if (!*next) find_setters();
  step_aside(number);
  sighandler_t before = (*next)(number, handler);
  step_in(number);
  return before;
}

EXPORTED sighandler_t signal(int number, sighandler_t handler) {
  return set_with(&next_signal, number, handler);
}

/* This is `signal` in a program that is compiled as strict ISO C. */
EXPORTED sighandler_t __sysv_signal(int number, sighandler_t handler) {
  return set_with(&next_sysv_signal, number, handler);
}
