#include <pthread.h>
#include <signal.h>
#include <unistd.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile int going = 1;
static void *waiter(void *unused) {
  pthread_mutex_lock(&lock);
  return unused;
}
static void spin(int number) {
  (void)number;
  while (going) continue;
}
int main(void) {
  if (fork() == 0) {
    signal(SIGUSR1, spin);
    raise(SIGUSR1);
  }
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  pthread_t thread;
  pthread_mutex_lock(&lock);
  pthread_create(&thread, NULL, waiter, NULL);
  pthread_join(thread, NULL);
}
