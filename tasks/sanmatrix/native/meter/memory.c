/* The live heap and the mapped bytes. A thread of ours would change the process, and counting each
 * block would slow it, so the next allocation after a question answers it. */
#include "meter.h"
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

volatile struct shared *shared;
static volatile struct slot nowhere;
static volatile struct slot *own = &nowhere;
static size_t (*live_heap)(void);

static int64_t nanoseconds(void) {
  struct timespec now;
  syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  return (now.tv_sec * 1000000000L) + now.tv_nsec;
}

/* The C library walks its free lists for this, which may take a hundredth of the time at most. */
__attribute__((noinline)) static void answer(void) {
  static int64_t not_before;
  own->asked = 0;
  int64_t start = nanoseconds();
  if (!live_heap || start < not_before) return;
  own->heap = (int64_t)live_heap();
  not_before = start + (shared->mode == COUNT ? 100 * (nanoseconds() - start) : 0);
}

#ifdef OWN_HEAP
struct totals {
  size_t arena, free_blocks, fast_blocks, mapped_blocks, mapped, unused, fast, used, free, top;
};
static struct totals (*totals)(void);

static size_t of_the_c_library(void) {
  struct totals now = totals();
  return now.used + now.mapped;
}

static void find_heap(void) {
  Dl_info first;
  Dl_info ours;
  totals = (struct totals (*)(void))dlsym(RTLD_NEXT, "mallinfo2");
  int called = dladdr(dlsym(RTLD_DEFAULT, "malloc"), &first) && dladdr((void *)&nowhere, &ours) &&
               first.dli_fbase == ours.dli_fbase;
  void *next = (void *)NEXT(malloc);
  if (totals && called && next == dlsym(RTLD_NEXT, "__libc_malloc")) live_heap = of_the_c_library;
}

static void *held(void *block, size_t size) {
  if (block) hold(HEAP, (uintptr_t)block, size);
  return block;
}

#define ALLOCATE(call, size)                                                                       \
  if (own->asked) answer();                                                                        \
  return tracing ? held(call, size) : (call)

/* An older C library's dlsym calls calloc, and can do without. */
EXPORTED void *calloc(size_t count, size_t size) {
  static void *(*next)(size_t, size_t);
  static volatile int looking;
  if (!next && looking++) return NULL;
  next = next ? next : NEXT(calloc);
  ALLOCATE(next(count, size), count * size);
}

EXPORTED void *malloc(size_t size) { ALLOCATE(NEXT(malloc)(size), size); }

EXPORTED void *aligned_alloc(size_t alignment, size_t size) {
  ALLOCATE(NEXT(aligned_alloc)(alignment, size), size);
}

EXPORTED void *realloc(void *block, size_t size) {
  if (tracing) drop(HEAP, (uintptr_t)block);
  ALLOCATE(NEXT(realloc)(block, size), size);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size) {
  if (own->asked) answer();
  int error = NEXT(posix_memalign)(block, alignment, size);
  if (tracing && !error) held(*block, size);
  return error;
}

/* dlsym frees the message of an earlier failure, which is then let be. */
EXPORTED void free(void *block) {
  static void (*next)(void *);
  static volatile int looking;
  if (!next && looking++) return;
  next = next ? next : NEXT(free);
  if (tracing) drop(HEAP, (uintptr_t)block);
  next(block);
}
#else
WEAK size_t __sanitizer_get_current_allocated_bytes(void);
WEAK int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                                   void (*)(const volatile void *));

static void allocated(const volatile void *block, size_t size) {
  if (own->asked) answer();
  if (tracing) hold(HEAP, (uintptr_t)block, size);
}

static void freed(const volatile void *block) {
  if (tracing) drop(HEAP, (uintptr_t)block);
}

/* The objects of described heaps count too. The first in a block has that block's address. */
static int64_t in_objects;

EXPORTED void __sanmatrix_meter_object(uintptr_t start, size_t size, int lives) {
  __atomic_fetch_add(&in_objects, lives ? (int64_t)size : -(int64_t)size, __ATOMIC_RELAXED);
  if (own->asked) answer();
  if (tracing) lives ? hold(HEAP, start | 1UL << 59, size) : drop(HEAP, start | 1UL << 59);
}

static size_t of_the_sanitizer(void) {
  return __sanitizer_get_current_allocated_bytes() + __atomic_load_n(&in_objects, __ATOMIC_RELAXED);
}

static void find_heap(void) {
  if (__sanitizer_get_current_allocated_bytes &&
      __sanitizer_install_malloc_and_free_hooks(allocated, freed))
    live_heap = of_the_sanitizer;
}
#endif

static void count(void *start, size_t size, int64_t sign) {
  size_t page = getpagesize();
  size = (size + page - 1) / page * page;
  __atomic_fetch_add(&own->mapped, sign * (int64_t)size, __ATOMIC_RELAXED);
  if (tracing) sign > 0 ? hold(MAPPINGS, (uintptr_t)start, size) : drop(MAPPINGS, (uintptr_t)start);
}

/* A collector maps at a fixed address to commit or clear what it has reserved already. */
EXPORTED void *mmap(void *at, size_t size, int access, int flags, int file, off_t offset) {
  void *start = NEXT(mmap)(at, size, access, flags, file, offset);
  if (start != MAP_FAILED && !(flags & MAP_FIXED)) count(start, size, 1);
  return start;
}

EXPORTED void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

/* Counting comes first, since another thread may get the address at once. A call that the kernel
 * will refuse leaves the mapping there. */
EXPORTED int munmap(void *start, size_t size) {
  if (size && (uintptr_t)start % getpagesize() == 0) count(start, size, -1);
  return NEXT(munmap)(start, size);
}

EXPORTED void *mremap(void *old, size_t old_size, size_t size, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  void *start = NEXT(mremap)(old, old_size, size, flags, va_arg(rest, void *));
  va_end(rest);
  if (start == MAP_FAILED) return start;
  count(old, old_size, -1);
  if (!(flags & MREMAP_FIXED)) count(start, size, 1);
  return start;
}

static void take_a_slot(void) {
  long pid = syscall(SYS_getpid);
  own = &shared->slots[pid % SLOTS];
  own->heap = live_heap ? 0 : -1;
  own->mapped = 0;
  own->asked = 1;
  own->pid = pid;
}

__attribute__((constructor)) static void start(void) {
  const char *path = getenv("SANMATRIX_METER");
  long file = path ? syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC) : -1;
  if (file < 0) return;
  long at = syscall(SYS_mmap, NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0L);
  syscall(SYS_close, file);
  if (at == -1) return;
  shared = (struct shared *)at; // NOLINT(performance-no-int-to-ptr)
  find_heap();
  take_a_slot();
  pthread_atfork(NULL, NULL, take_a_slot);
  if (shared->mode == PLANT) start_planting();
  if (shared->mode == TRACE) start_tracing();
}
