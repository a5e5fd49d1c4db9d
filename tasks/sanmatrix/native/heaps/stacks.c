/* Walks the frame pointers, and keeps each different stack once. */
#include "heaps.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

WEAK void *__asan_get_current_fake_stack(void);
WEAK void *__asan_addr_is_in_fake_stack(void *stack, void *address, void **from, void **to);

enum { SHORT_STACK = 30, LARGEST_FRAME = 1 << 24 };
enum { MOST_WORDS = 1 << 23, BUCKETS = 1 << 16, RECENT = 1 << 14 };

/* A stack's number is its place among the words. Its hash and a link to the next lie before it. */
static uint64_t *words;
static uint32_t *buckets, words_used;
static struct {
  uint64_t hash;
  uint32_t path;
} *recent;

struct range {
  uintptr_t from, to;
};
/* The thread's stack, and what has been found readable of a fiber's. */
static PER_THREAD struct range own, foreign;

void find_own_stack(void) {
  if (own.to) return;
  /* The question allocates, and malloc itself may be described. */
  own.from = own.to = 1;
  pthread_attr_t about;
  void *start = NULL;
  size_t size = 0;
  int saved = errno;
  if (pthread_getattr_np(pthread_self(), &about) == 0) {
    pthread_attr_getstack(&about, &start, &size);
    pthread_attr_destroy(&about);
    own = (struct range){(uintptr_t)start, (uintptr_t)start + size};
  }
  errno = saved;
}

int is_on_own_stack(uintptr_t address) { return address >= own.from && address < own.to; }

int is_in_a_frame(uintptr_t address) {
  return is_on_own_stack(address) || __asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(),
                                                                  pointer(address), NULL, NULL);
}

static int can_read(uintptr_t address) {
  if (address >= foreign.from && address < foreign.to) return 1;
  int saved = errno;
  int readable = syscall(SYS_faccessat, AT_FDCWD, address, F_OK) == 0 || errno != EFAULT;
  errno = saved;
  uintptr_t page = address / PAGE * PAGE;
  if (readable) foreign = (struct range){page == foreign.to ? foreign.from : page, page + PAGE};
  return readable;
}

/* Code without frame pointers leaves any number there. */
uintptr_t outer_frame(uintptr_t frame) {
  uintptr_t outer = *(uintptr_t *)pointer(frame);
  uintptr_t last = outer + sizeof outer;
  if (outer <= frame || outer % sizeof outer) return 0;
  if (is_on_own_stack(frame)) return last < own.to ? outer : 0;
  return outer - frame < LARGEST_FRAME && can_read(outer) && can_read(last) ? outer : 0;
}

static uint32_t walk(uintptr_t frame, uintptr_t *returns, uint32_t most, uint64_t *hash) {
  uint32_t length = 0;
  for (; frame && length < most; frame = outer_frame(frame)) {
    uintptr_t address = ((uintptr_t *)pointer(frame))[1];
    if (address < PAGE) break;
    returns[length++] = address;
    *hash = ((*hash << 7) | (*hash >> 57)) + (address * 0x9e3779b97f4a7c15);
  }
  return length;
}

const struct stack *stack_numbered(uint32_t number) { return (struct stack *)&words[number]; }

static uint32_t *bucket_of(uint64_t hash) { return &buckets[mixed(hash, 0) % BUCKETS]; }

static uint32_t known(uint64_t hash) {
  uint32_t at = *bucket_of(hash);
  while (at && words[at - 2] != hash) at = words[at - 1];
  return at;
}

static uint32_t keep(const uintptr_t *returns, uint32_t length, uint64_t hash) {
  uint32_t number = known(hash);
  /* When the table is nearly full, a new stack keeps only its top. */
  if (!number && words_used > MOST_WORDS / 8 * 7 && length > 2)
    length = 2, hash = mixed(returns[0], returns[1]), number = known(hash);
  if (number || words_used + length + 4 > MOST_WORDS) return number;
  number = words_used + 3;
  words[number - 2] = hash;
  words[number - 1] = *bucket_of(hash);
  words[number] = length;
  for (uint32_t each = 0; each < length; each++) words[number + 1 + each] = returns[each];
  words_used = number + length;
  return *bucket_of(hash) = number;
}

uint32_t stack_of(uintptr_t frame) {
  uintptr_t returns[SHORT_STACK];
  uint64_t hash = 0;
  uint32_t length = walk(frame, returns, SHORT_STACK, &hash);
  return keep(returns, length, hash);
}

uint32_t path_of(uintptr_t frame) {
  uintptr_t returns[MOST_FRAMES];
  uint64_t hash = 0;
  uint32_t length = walk(frame, returns, MOST_FRAMES, &hash);
  __typeof__(recent) seen = &recent[mixed(hash, 0) % RECENT];
  if (seen->hash == hash) return seen->path;
  /* From the outside in, a call that is open already takes the path back to itself. */
  uint32_t top = length;
  for (uint32_t each = length; each--;) {
    uint32_t same = top;
    while (same < length && returns[same] != returns[each]) same++;
    if (same < length)
      top = same;
    else
      returns[--top] = returns[each];
  }
  uint64_t folded = 1;
  for (uint32_t each = top; each < length; each++) folded = mixed(folded, returns[each]);
  seen->hash = hash;
  return seen->path = keep(returns + top, length - top, folded);
}

void start_stacks(void) {
  words = reserve(sizeof *words * MOST_WORDS);
  buckets = reserve(sizeof *buckets * BUCKETS);
  recent = reserve(sizeof *recent * RECENT);
}
