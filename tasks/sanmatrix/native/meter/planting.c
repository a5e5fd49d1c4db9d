/* The controls: for each sample that is taken, the process forgets some of each resource. */
#include "meter.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *volatile kept;

static void *stay(void *unused) {
  while (pause()) continue;
  return unused;
}

static void *leak(void *unused) {
  for (int64_t done = shared->samples; !usleep(5000);)
    for (; done < shared->samples; done++) {
      pthread_t thread;
      for (int i = 0; i < 5; i++) open("/dev/null", O_RDONLY | O_CLOEXEC);
      for (int i = 0; i < 3; i++) pthread_create(&thread, NULL, stay, NULL);
      kept = malloc(4 << 20);
      kept = mmap(NULL, 8 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
  return unused;
}

/* The program's signals must not come to our threads. */
void start_planting(void) {
  static sigset_t all;
  static sigset_t before;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_create(&thread, NULL, leak, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}
