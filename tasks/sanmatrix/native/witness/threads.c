/* The C library's <threads.h> calls its POSIX functions from within, where no sanitizer intercepts
 * them. TSan and MSan then crash in a thread that they never saw start. These take the long way. */
#include "witness.h"
#include <errno.h>
#include <pthread.h>

/* The values of <threads.h>, which an older C library does not have. */
enum { SUCCESS, BUSY, ERROR, NO_MEMORY, TIMED_OUT };

WEAK void __msan_unpoison(const volatile void *start, size_t size);

static int result_of(int error) {
  if (error == EBUSY) return BUSY;
  if (error == ENOMEM) return NO_MEMORY;
  if (error == ETIMEDOUT) return TIMED_OUT;
  return error ? ERROR : SUCCESS;
}

/* Its result is an `int`, in the same register. */
EXPORTED int thrd_create(pthread_t *thread, void *(*start)(void *), void *argument) {
  return result_of(pthread_create(thread, NULL, start, argument));
}

EXPORTED int thrd_join(pthread_t thread, int *code) {
  void *returned = NULL;
  int error = pthread_join(thread, &returned);
  if (code && !error) *code = (int)(intptr_t)returned;
  if (code && !error && __msan_unpoison) __msan_unpoison(code, sizeof *code);
  return result_of(error);
}

EXPORTED int thrd_detach(pthread_t thread) { return result_of(pthread_detach(thread)); }
EXPORTED void call_once(pthread_once_t *flag, void (*once)(void)) { pthread_once(flag, once); }

EXPORTED int mtx_lock(pthread_mutex_t *lock) { return result_of(pthread_mutex_lock(lock)); }
EXPORTED int mtx_trylock(pthread_mutex_t *lock) { return result_of(pthread_mutex_trylock(lock)); }
EXPORTED int mtx_unlock(pthread_mutex_t *lock) { return result_of(pthread_mutex_unlock(lock)); }
EXPORTED void mtx_destroy(pthread_mutex_t *lock) { pthread_mutex_destroy(lock); }

EXPORTED int mtx_timedlock(pthread_mutex_t *lock, const struct timespec *until) {
  return result_of(pthread_mutex_timedlock(lock, until));
}

EXPORTED int cnd_wait(pthread_cond_t *signal, pthread_mutex_t *lock) {
  return result_of(pthread_cond_wait(signal, lock));
}

EXPORTED int cnd_timedwait(pthread_cond_t *signal, pthread_mutex_t *lock,
                           const struct timespec *until) {
  return result_of(pthread_cond_timedwait(signal, lock, until));
}
