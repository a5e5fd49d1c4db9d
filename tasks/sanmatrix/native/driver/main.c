/* program SEED SECONDS   searches for an input on which the sides differ, and writes it to `input`
 * program FILE           runs the input in that file
 *
 * Each line that it prints starts with a word that says what follows. */
#include "../runtime/runtime.h"
#include "driver.h"
#include <alloca.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { SOURCE_STEPS = 20000, TARGET_STEPS = 100 * SOURCE_STEPS, LONGEST = 1024, REASONS = 32 };
/* Once every block is reached, this many further inputs that agree end the search. */
enum { ENOUGH = 50000, COUNTERS = 1 << 13, MOST_BLOCKS = 1 << 16, SEEDS = 200 };

enum side side;
unsigned char pattern;

extern const uint64_t sanmatrix_block_count;
void sanmatrix_call_0(void), sanmatrix_call_1(void), sanmatrix_call_2(void);
int LLVMFuzzerRunDriver(int *count, char ***words, int (*one)(const uint8_t *, size_t));

__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t counters[COUNTERS];
static uint8_t reached[MOST_BLOCKS];
/* The blocks in the order in which they were first reached. */
static uint32_t in_order[MOST_BLOCKS];
static uint64_t reached_count, agreed, tried, last_new;
static sigjmp_buf escape;
static volatile enum ending ending;
static volatile uint64_t runs;
static volatile int running;
static long steps_left;
static double seconds;
/* The first check that failed in the counted target, and the use of its poison if it made any. */
static const struct site *fault, *fault_used;

static struct reason {
  const char *text;
  uint64_t count;
} reasons[REASONS];

void end(enum ending how) {
  ending = how;
  siglongjmp(escape, 1);
}

static void count_reason(const char *why) {
  struct reason *each = reasons;
  while (each < reasons + REASONS - 1 && each->text && each->text != why) each++;
  each->text = why, each->count++;
}

void sanmatrix_give_up(const char *why) { count_reason(why), end(GAVE_UP); }
uint64_t sanmatrix_pattern(void) { return pattern * 0x0101010101010101U; }

void sanmatrix_give_up_if(int undefined, const char *why) {
  if (undefined) sanmatrix_give_up(why);
}

void sanmatrix_tick(uint32_t block) {
  counters[block % COUNTERS] += counters[block % COUNTERS] < 255;
  if (--steps_left < 0) end(HANGS);
}

void sanmatrix_reached(uint32_t block) {
  if (block < MOST_BLOCKS && !reached[block])
    reached[block] = 1, in_order[reached_count++] = block, last_new = agreed;
}

/* UBSan's checks in IR call these. Poison is legal until it is used. */
void __ubsan_ir_arose(void) {}

void __ubsan_handle_ir_broken(const struct site *site, const struct site *by) {
  if (side == SOURCE) sanmatrix_give_up("it is undefined");
  if (!fault) fault = site, fault_used = by;
}

void __ubsan_handle_ir(const struct site *site) { __ubsan_handle_ir_broken(site, NULL); }

static void on_fault(int number) {
  if (!running) _exit(128 + number);
  end(CRASHES);
}

/* The real target counts no steps. It hangs if two ticks of the processor's clock find one run. */
static void on_clock(int number) {
  static uint64_t before;
  (void)number;
  if (running && side == REAL && before == runs) end(HANGS);
  before = runs;
}

static void close_script(enum ending how) {
  if (how == UNWINDS) event("unwinds", 0);
  observe("the sum of the inputs that were freed", freed_inputs(), 4);
  observe_inputs(0, how == UNWINDS);
  if (side != SOURCE) check_untouched();
}

static enum ending run(enum side which, const uint8_t *data, size_t size) {
  side = which, runs++, ending = RUNS;
  steps_left = which == SOURCE ? SOURCE_STEPS : TARGET_STEPS;
  clear_inputs(0);
  if (which == SOURCE) forget_objects(), start_reading(data, size);
  start_script(), start_calls(), start_heap(), start_further();
  apply_writes(NOBODY);
  volatile char *moved = alloca(16 + (pattern * 16UL));
  *moved = 0;
  running = 1;
  if (!sigsetjmp(escape, 0)) {
    (which == SOURCE ? sanmatrix_call_0 : which == COUNTED ? sanmatrix_call_1 : sanmatrix_call_2)();
    ending = RETURNS;
  }
  if ((ending == RETURNS || ending == UNWINDS) && !sigsetjmp(escape, 0)) close_script(ending);
  running = 0;
  /* A run that broke off may have written anywhere. */
  if (which != SOURCE && ending != RETURNS && ending != UNWINDS) clear_inputs(ending != STOPS);
  return ending;
}

static int is_sound(enum ending how) { return how == RETURNS || how == STOPS || how == UNWINDS; }

/* A target that gained poison may run just as its source does, so only its checks show that. */
static enum ending describe_fault(void) {
  side = COUNTED;
  (void)snprintf(difference, sizeof difference, "only the target is %s (%s)%s%s",
                 fault_used ? "poison" : "undefined", fault->words + 1, fault_used ? ", and " : "",
                 fault_used ? fault_used->words : "");
  return DIFFERS;
}

/* GAVE_UP if a target has no answer, and RUNS if both agree. */
static enum ending run_targets(void) {
  fault = NULL;
  for (enum side each = COUNTED; each <= REAL; each++) {
    if (is_sound(run(each, NULL, 0))) continue;
    if (ending != GAVE_UP && may_be_rewritten())
      return count_reason("LLVM may have rewritten a call of the library"), GAVE_UP;
    return fault && each == REAL && ending != GAVE_UP ? describe_fault() : ending;
  }
  return fault ? describe_fault() : RUNS;
}

static _Noreturn void finish(void) {
  struct reason *most = reasons;
  for (struct reason *each = reasons; each < reasons + REASONS; each++)
    most = each->count > most->count ? each : most;
  printf("agreed %llu\nreached %llu\nblocks %llu\n", (unsigned long long)agreed,
         (unsigned long long)reached_count, (unsigned long long)sanmatrix_block_count);
  if (most->text) printf("obstacle %s\n", most->text);
  _exit(fflush(stdout));
}

static _Noreturn void report(enum ending how, const uint8_t *data, size_t size) {
  FILE *file = seconds > 0 ? fopen("input", "wb") : NULL;
  if (file && (fwrite(data, 1, size, file) != size || fclose(file))) _exit(3);
  if (how != DIFFERS)
    (void)snprintf(difference, sizeof difference, "the target %s, and the source does not",
                   how == HANGS ? "hangs" : "crashes");
  printf("difference %s\nside %s\n", difference, side == REAL ? "real" : "counted");
  show_input();
  finish();
}

/* Leaves out of the script what changes with the pattern, if that is only values. */
static int is_deterministic(const uint8_t *data, size_t size) {
  for (int other = 0; other < 3; other++) {
    keep_script();
    pattern = (unsigned char[]){0x00, 0xff, 0xa5}[other];
    if (!is_sound(run(SOURCE, data, size)) || !mask_script()) return 0;
  }
  return 1;
}

static void try(const uint8_t *data, size_t size) {
  pattern = 0xa5;
  enum ending how = run(SOURCE, data, size);
  if (how == HANGS || how == CRASHES)
    count_reason(how == HANGS ? "it takes too long" : "it crashes");
  if (!is_sound(how)) return;
  uint64_t before = reached_count;
  how = run_targets();
  if (how != RUNS && how != GAVE_UP && !is_deterministic(data, size))
    count_reason("it depends on memory that was never set"), how = GAVE_UP;
  how = how == RUNS || how == GAVE_UP ? how : run_targets();
  if (how != RUNS && how != GAVE_UP) report(how, data, size);
  agreed += how == RUNS;
  /* What an input reaches counts only if it was compared to its end. */
  while (how != RUNS && reached_count > before) reached[in_order[--reached_count]] = 0;
}

static int one_input(const uint8_t *data, size_t size) {
  try(data, size);
  int done = reached_count == sanmatrix_block_count && agreed - last_new >= ENOUGH;
  if (done || (++tried % 16 == 0 && (double)clock() / CLOCKS_PER_SEC > seconds)) finish();
  return 0;
}

/* libFuzzer would start with a few bytes, which stand for zeros everywhere. */
static void write_seeds(uint64_t state) {
  mkdir("seeds", 0777);
  for (int i = 0; i < SEEDS; i++) {
    char name[32];
    (void)snprintf(name, sizeof name, "seeds/%d", i);
    FILE *file = fopen(name, "wb");
    if (!file) _exit(3);
    for (int at = 0; at < 8 << i % 7; at++) (void)fputc((int)((state = mix(state, 1)) % 256), file);
    (void)fclose(file);
  }
}

int main(int count, char **words) {
  static char spare[1 << 16];
  static uint8_t data[LONGEST];
  sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, NULL);
  const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGVTALRM};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
    struct sigaction how = {.sa_handler = faults[i] == SIGVTALRM ? on_clock : on_fault,
                            .sa_flags = SA_ONSTACK | SA_NODEFER | SA_RESTART};
    sigaction(faults[i], &how, NULL);
  }
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 400000}, {0, 400000}}, NULL);
  prepare_objects();
  if (count == 2) {
    FILE *file = fopen(words[1], "rb");
    if (!file) return 3;
    size_t size = fread(data, 1, sizeof data, file);
    (void)fclose(file);
    try(data, size);
    finish();
  }
  if (count != 3) return 3;
  char seed[40];
  (void)snprintf(seed, sizeof seed, "-seed=%s", words[1]);
  seconds = strtod(words[2], NULL);
  write_seeds(strtoull(words[1], NULL, 10));
  char *options[] = {words[0],         seed,
                     "seeds",          "-max_len=1024",
                     "-len_control=0", "-verbosity=0",
                     "-timeout=0",     "-rss_limit_mb=0",
                     "-reload=0",      "-handle_segv=0",
                     "-handle_bus=0",  "-handle_abrt=0",
                     "-handle_ill=0",  "-handle_fpe=0",
                     "-handle_trap=0", "-use_value_profile=1"};
  char **list = options;
  int length = sizeof options / sizeof *options;
  return LLVMFuzzerRunDriver(&length, &list, one_input);
}
