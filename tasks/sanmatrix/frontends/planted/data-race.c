/* sanmatrix: finding data-race */
#pragma clang diagnostic ignored "-Weverything"
#include <pthread.h>
#include <sched.h>

/* Each has a shadow cell of its own: TSan remembers only a few accesses for every 8 bytes. */
static volatile long contested;
static long written;

static void *write_first(void *unused) {
  contested = 1;
  __atomic_store_n(&written, 1, __ATOMIC_RELAXED);
  return unused;
}

/* A relaxed flag puts the two writes in order without synchronising them, so the race is sure. */
int main(void) {
  pthread_t other;
  if (pthread_create(&other, 0, write_first, 0)) return 1;
  while (!__atomic_load_n(&written, __ATOMIC_RELAXED)) sched_yield();
  contested = 2;
  return pthread_join(other, 0);
}
