/* The meter declares the C library's functions in its own way, so testing.h cannot be included. */
#include "meter/meter.h"
#undef NDEBUG
#include <assert.h>

/* Its functions are local here, and pass their calls on to the sanitizer's. */
#undef EXPORTED
#define EXPORTED __attribute__((unused)) static
#undef RTLD_NEXT
#define RTLD_NEXT RTLD_DEFAULT
#include "meter/handles.c"

int pthread_join(unsigned long thread, void **result);

int tracing = 1;
static int held[THREADS + 1];
static uintptr_t last_key;

void hold(enum resource resource, uintptr_t key, size_t amount) {
  held[resource] += (int)amount;
  last_key = key;
}

void drop(enum resource resource, uintptr_t key) {
  assert(key == last_key);
  held[resource]--;
}

#define CALL(function, a, b) function((long)(a), (long)(b), 0, 0, 0, 0)

static void only_what_opens_is_held(void) {
  assert((int)CALL(open, "missing", 0) == -1 && !CALL(fopen, "missing", "r"));
  assert(held[DESCRIPTORS] == 0);
  long folder = CALL(opendir, ".", 0);
  assert(held[DESCRIPTORS] == 1 && last_key == (uintptr_t)dirfd(folder));
  assert((int)CALL(closedir, folder, 0) == 0 && held[DESCRIPTORS] == 0);
}

static void both_ends_of_a_pipe_are_held(void) {
  int ends[2];
  assert((int)CALL(pipe, ends, 0) == 0 && held[DESCRIPTORS] == 2);
  assert((int)CALL(close, ends[1], 0) == 0 && held[DESCRIPTORS] == 1);
}

static void *run(void *argument) {
  assert(held[THREADS] == 1);
  return argument;
}

static void a_thread_is_held_while_it_runs(void) {
  unsigned long thread = 0;
  void *result = NULL;
  assert(pthread_create(&thread, NULL, run, &thread) == 0 && pthread_join(thread, &result) == 0);
  assert(result == &thread && held[THREADS] == 0);
}

int main(void) {
  only_what_opens_is_held();
  both_ends_of_a_pipe_are_held();
  a_thread_is_held_while_it_runs();
}
