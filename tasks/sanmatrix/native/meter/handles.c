/* Tells `hold` and `drop` of descriptors and threads. Their number is seen from outside. */
#include "meter.h"

/* These need no header: each takes at most six words, and passes them on as they came. */
#define WRAP(name, before, after)                                                                  \
  EXPORTED long name(long a, long b, long c, long d, long e, long f) {                             \
    if (tracing) (before);                                                                         \
    long got = NEXT(name)(a, b, c, d, e, f);                                                       \
    if (tracing) (after);                                                                          \
    return got;                                                                                    \
  }
#define OPENS(name) WRAP(name, (void)0, opened((int)got))
#define OPENS_A(name, number) WRAP(name, (void)0, opened(got ? number(got) : -1))
#define OPENS_TWO(name, pair) WRAP(name, (void)0, opened_two((int)got, pair))
#define CLOSES(name, number) WRAP(name, drop(DESCRIPTORS, number), (void)0)

int fileno(long stream);
int dirfd(long folder);
int pthread_key_create(unsigned *key, void (*at_end)(void *));
int pthread_setspecific(unsigned key, const void *value);

static void opened(int descriptor) {
  if (descriptor >= 0) hold(DESCRIPTORS, descriptor, 1);
}

static void opened_two(int failed, long pair) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  for (int i = 0; i < 2 && !failed; i++) opened(((int *)pair)[i]);
}

OPENS(open)
OPENS(open64)
OPENS(openat)
OPENS(openat64)
OPENS(creat)
OPENS(mkstemp)
OPENS(mkstemp64)
OPENS(dup)
OPENS(socket)
OPENS(accept)
OPENS(accept4)
OPENS(eventfd)
OPENS(epoll_create)
OPENS(epoll_create1)
OPENS(timerfd_create)
OPENS(inotify_init1)
OPENS(memfd_create)
OPENS_A(fopen, fileno)
OPENS_A(fopen64, fileno)
OPENS_A(opendir, dirfd)
OPENS_TWO(pipe, a)
OPENS_TWO(pipe2, a)
OPENS_TWO(socketpair, d)
CLOSES(close, (int)a)
CLOSES(fclose, fileno(a))
CLOSES(closedir, a ? dirfd(a) : -1)

enum { STARTING = 1 << 16 };

static struct start {
  void *(*routine)(void *);
  void *argument;
} starts[STARTING];
static unsigned at_end;

static void ended(void *start) { drop(THREADS, (uintptr_t)start); }

static void *begin(void *given) {
  struct start *start = given;
  pthread_setspecific(at_end, start);
  return start->routine(start->argument);
}

EXPORTED int pthread_create(void *thread, void *how, void *(*routine)(void *), void *argument) {
  static unsigned count;
  if (!tracing) return NEXT(pthread_create)(thread, how, routine, argument);
  unsigned number = __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED);
  if (!number) pthread_key_create(&at_end, ended);
  struct start *start = &starts[number % STARTING];
  *start = (struct start){routine, argument};
  hold(THREADS, (uintptr_t)start, 1);
  return NEXT(pthread_create)(thread, how, begin, start);
}
