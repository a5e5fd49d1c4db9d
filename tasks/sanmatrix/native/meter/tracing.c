/* Keeps the site of all that is held. It is slow, and is on only in a run that explains growth. */
#include "meter.h"
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FRAMES = 20, BUCKETS = 1 << 20, ENTRIES = 1 << 24 };

/* It stands for something that is held, or for a stack that has a site. */
struct entry {
  uint64_t key, amount;
  uint32_t site, next;
};

static struct table {
  uint32_t buckets[BUCKETS], used, spare;
  struct entry entries[ENTRIES];
} *table;

int tracing;
static char locked;
static char program[1024];
static __thread int busy __attribute__((tls_model("initial-exec")));

static void lock(void) {
  while (__atomic_test_and_set(&locked, __ATOMIC_ACQUIRE)) syscall(SYS_sched_yield);
}

static void unlock(void) { __atomic_clear(&locked, __ATOMIC_RELEASE); }

/* The link that leads to the entry with this key, or the empty one where that would go. */
static uint32_t *link_to(uint64_t key) {
  uint32_t *link = &table->buckets[key * 0x9e3779b97f4a7c15 >> 44];
  while (*link && table->entries[*link].key != key) link = &table->entries[*link].next;
  return link;
}

static void insert(uint64_t key, uint32_t site, uint64_t amount) {
  if (!table->spare && table->used + 1 == ENTRIES) return;
  uint32_t index = table->spare ? table->spare : ++table->used;
  table->spare = table->entries[index].next;
  table->entries[index] = (struct entry){key, amount, site, 0};
  *link_to(key) = index;
  shared->live[site] += (int64_t)amount;
}

static void erase(uint64_t key) {
  uint32_t *link = link_to(key);
  uint32_t index = *link;
  if (!index) return;
  struct entry *entry = &table->entries[index];
  shared->live[entry->site] -= (int64_t)entry->amount;
  *link = entry->next;
  entry->next = table->spare;
  table->spare = index;
}

/* The resource, and then a line for each frame: its offset and its file. */
static void describe(int64_t site, enum resource resource, void **frames, int depth) {
  char *text = (char *)shared->stacks[site];
  int size = snprintf(text, STACK_TEXT, "%d\n", resource);
  for (int i = 0; i < depth && size < STACK_TEXT; i++) {
    Dl_info symbol;
    struct link_map *file = NULL;
    if (dladdr1(frames[i], &symbol, (void **)&file, RTLD_DL_LINKMAP))
      size +=
          snprintf(text + size, STACK_TEXT - size, "%#lx %s\n",
                   (uintptr_t)frames[i] - 1 - file->l_addr, *file->l_name ? file->l_name : program);
  }
}

static uint64_t key_of(enum resource resource, uintptr_t key) {
  return key ^ (uint64_t)resource << 60;
}

void hold(enum resource resource, uintptr_t key, size_t amount) {
  if (busy) return;
  busy = 1;
  int saved = errno;
  void *frames[FRAMES];
  int depth = backtrace(frames, FRAMES);
  uint64_t stack = resource;
  for (int i = 0; i < depth; i++) stack = (stack ^ (uintptr_t)frames[i]) * 0x100000001b3;
  stack |= 1UL << 63;
  lock();
  uint32_t known = *link_to(stack);
  int64_t site =
      known ? table->entries[known].site : __atomic_fetch_add(&shared->sites, 1, __ATOMIC_RELAXED);
  erase(key_of(resource, key));
  if (site < SITES && !known) insert(stack, site, 0);
  if (site < SITES) insert(key_of(resource, key), site, amount);
  unlock();
  if (site < SITES && !known) describe(site, resource, frames, depth);
  errno = saved;
  busy = 0;
}

void drop(enum resource resource, uintptr_t key) {
  if (busy) return;
  busy = 1;
  lock();
  erase(key_of(resource, key));
  unlock();
  busy = 0;
}

/* A forked child has sites of its own. */
static void start_afresh(void) {
  long at = syscall(SYS_mmap, NULL, sizeof *table, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L);
  table = (struct table *)at; // NOLINT(performance-no-int-to-ptr)
  locked = 0;
  tracing = at != -1;
}

void start_tracing(void) {
  /* Its first call loads the unwinder. */
  void *frame = NULL;
  backtrace(&frame, 1);
  syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
  start_afresh();
  pthread_atfork(NULL, NULL, start_afresh);
}
