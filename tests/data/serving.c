/* Works until it is stopped. FORGETS says what each round does not give back. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *volatile sessions[1 << 16];

static int forgets(const char *what) {
  const char *all = getenv("FORGETS");
  return all && strstr(all, what);
}

static void *serve(void *nothing) {
  while (forgets("threads")) pause();
  return nothing;
}

static void start_worker(void) {
  pthread_t worker;
  pthread_create(&worker, NULL, serve, NULL);
  forgets("threads") ? pthread_detach(worker) : pthread_join(worker, NULL);
}

static void read_settings(void) {
  int settings = open("/dev/zero", O_RDONLY);
  if (!forgets("descriptors")) close(settings);
}

static void map_page(void) {
  void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!forgets("mappings")) munmap(page, 1);
}

/* Otherwise, as a collector would, it frees what seven rounds have left. */
static void open_session(unsigned round) {
  sessions[round] = malloc(2000);
  for (unsigned old = 0; round % 7 == 6 && old < 7 && !forgets("heap"); old++)
    free(sessions[round - old]);
}

int main(void) {
  for (unsigned round = 0; !usleep(20000); round++) {
    start_worker();
    read_settings();
    map_page();
    open_session(round);
  }
}
