/* source COUNT       prints a line for each input on which the source is defined and deterministic
 * target < LINES     prints a line for each of those inputs
 * either show INPUT  prints one input, and its line */
#include "driver.h"
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SOURCE_STEPS = 20000, TARGET_STEPS = 100 * SOURCE_STEPS };
enum ending { RUNS, RETURNED, STOPPED, CRASHED, ENDLESS, GAVE_UP };
static const char *const ENDINGS[] = {"", "returns", "stops", "crashes", "hangs", "gives-up"};

struct outcome {
  enum ending ending;
  uint64_t result, memory, calls;
};

unsigned char pattern;
static sigjmp_buf escape;
static struct outcome outcome;
static long steps_left;
/* What the stub that is running was given, whether its call counts, and the seed of the input. */
static uint64_t noted, notes, seed;
static int counts;

void sanmatrix_call(void);

static _Noreturn void end(enum ending ending) {
  outcome.ending = ending;
  siglongjmp(escape, 1);
}

static void on_signal(int number) { (void)number, end(CRASHED); }
void sanmatrix_give_up(void) { end(GAVE_UP); }
uint64_t sanmatrix_pattern(void) { return pattern * 0x0101010101010101U; }

void sanmatrix_give_up_if(int undefined) {
  if (undefined) end(GAVE_UP);
}

void sanmatrix_tick(void) {
  show_inputs(0);
  if (--steps_left < 0) end(ENDLESS);
}

/* UBSan's checks in IR call these. Poison is legal until it is used. */
void __ubsan_ir_arose(void) {}
void __ubsan_handle_ir(void) { end(GAVE_UP); }
void __ubsan_handle_ir_broken(void) { end(GAVE_UP); }

void sanmatrix_note(uint64_t value) { noted = notes++ ? mix(noted, value) : value; }
void sanmatrix_note_pointer(void *pointer) { sanmatrix_note(portable((uintptr_t)pointer)); }
void sanmatrix_returned(void) { noted = notes = 0; }

void sanmatrix_enter(uint64_t name, int has_effects) {
  noted = name, notes = 1, counts = has_effects;
}

/* A stub without effects answers the same whenever it is called. */
void sanmatrix_answer(int never_returns) {
  if (counts) outcome.calls = mix(outcome.calls, noted);
  if (never_returns) end(STOPPED);
  seed_inputs(mix(seed, counts ? outcome.calls : noted));
}

static struct outcome run(uint64_t input, long steps, unsigned char unset, int shown) {
  outcome = (struct outcome){0};
  pattern = unset, steps_left = steps, seed = mix(input, 0);
  if (!sigsetjmp(escape, 1)) {
    seed_inputs(seed);
    reset_objects();
    show_inputs(shown);
    sanmatrix_call();
    outcome = (struct outcome){RETURNED, noted, memory_digest(), outcome.calls};
  }
  return outcome;
}

static int agree(struct outcome a, struct outcome b) {
  return a.ending == b.ending && a.result == b.result && a.memory == b.memory && a.calls == b.calls;
}

static void print(uint64_t input, struct outcome of) {
  printf("%llu %s %lld %llx %llx\n", (unsigned long long)input, ENDINGS[of.ending],
         (long long)of.result, (unsigned long long)of.memory, (unsigned long long)of.calls);
  (void)fflush(stdout);
}

int main(int count, char **words) {
  static char spare[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, NULL);
  const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
    sigaction(faults[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK},
              NULL);
  prepare_objects();
  uint64_t number = count > 1 ? strtoull(words[count - 1], NULL, 10) : 0;
  if (count == 3) {
    printf("arguments:");
    struct outcome seen = run(number, TARGET_STEPS, 0, 1);
    printf("\ninput, ending, result, memory and calls:\n");
    print(number, seen);
  }
  for (uint64_t input = 0; count == 2 && input < number; input++) {
    struct outcome first = run(input, SOURCE_STEPS, 0, 0);
    int sound = first.ending == RETURNED || first.ending == STOPPED;
    if (sound && agree(first, run(input, SOURCE_STEPS, 0xff, 0)) &&
        agree(first, run(input, SOURCE_STEPS, 0x5a, 0)))
      print(input, first);
  }
  for (char line[200]; count == 1 && fgets(line, sizeof line, stdin);) {
    uint64_t input = strtoull(line, NULL, 10);
    print(input, run(input, TARGET_STEPS, 0, 0));
  }
}
