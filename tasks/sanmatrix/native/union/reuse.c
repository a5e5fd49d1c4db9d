/* Forgets memory that is given back, as it may next be filled by uninstrumented code. */
#define _GNU_SOURCE
#include "runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct Range {
  char *start;
  size_t size;
};

static struct Range own_stack(void) {
  static __thread struct Range stack __attribute__((tls_model("initial-exec")));
  pthread_attr_t attributes;
  int saved = errno;
  if (!stack.start && !pthread_getattr_np(pthread_self(), &attributes)) {
    pthread_attr_getstack(&attributes, (void **)&stack.start, &stack.size);
    pthread_attr_destroy(&attributes);
  }
  errno = saved;
  return stack;
}

/* After an exception or a longjmp, the frames below ours were left without returning. */
EXPORT void __unionsan_unwound(void) {
  struct Range stack = own_stack();
  char *here = __builtin_frame_address(0);
  char *from = here > stack.start && here < stack.start + stack.size ? stack.start : here - PAGE;
  __unionsan_forget(from, (size_t)(here + 2 * sizeof(void *) - from));
}

/* At the end of a VLA's scope, and of a function that called alloca. */
EXPORT void __unionsan_popped(const char *from, const char *to) {
  if (from < to) __unionsan_forget(from, (size_t)(to - from));
}

#define NEXT(name)                                                                                 \
  static __typeof__(name) *next;                                                                   \
  if (!next) next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)

static int sizes_are_known;

/* An allocator need not replace malloc_usable_size, and the C library's would misread its blocks.
 */
__attribute__((constructor)) static void find_allocator(void) {
  Dl_info frees, measures;
  sizes_are_known = dladdr(dlsym(RTLD_NEXT, "free"), &frees) &&
                    dladdr(dlsym(RTLD_DEFAULT, "malloc_usable_size"), &measures) &&
                    frees.dli_fbase == measures.dli_fbase;
}

static void forget_block(void *block) {
  if (sizes_are_known) __unionsan_forget(block, malloc_usable_size(block));
}

EXPORT void free(void *block) {
  /* dlsym may free an earlier error message while it looks for free. */
  static __thread volatile int looking __attribute__((tls_model("initial-exec")));
  if (!block || looking) return;
  looking = 1;
  NEXT(free);
  looking = 0;
  forget_block(block);
  next(block);
}

EXPORT void *realloc(void *block, size_t size) {
  NEXT(realloc);
  if (block) forget_block(block);
  return next(block, size);
}

EXPORT int munmap(void *address, size_t size) {
  NEXT(munmap);
  __unionsan_forget(address, (size + 4095) & ~(size_t)4095);
  return next(address, size);
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
  void *start = (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
  if (start != MAP_FAILED) __unionsan_forget(start, (size + 4095) & ~(size_t)4095);
  return start;
}

struct Start {
  void *(*function)(void *);
  void *argument;
};

/* The C library reuses a finished thread's stack, and the thread-local variables at its top. */
static void *start_thread(void *allocated) {
  struct Start start = *(struct Start *)allocated;
  struct Range stack = own_stack();
  free(allocated);
  __unionsan_forget(stack.start, stack.size);
  return start.function(start.argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*function)(void *), void *argument) {
  NEXT(pthread_create);
  struct Start *start = malloc(sizeof *start);
  if (!start) return EAGAIN;
  *start = (struct Start){function, argument};
  int error = next(thread, attributes, start_thread, start);
  if (error) free(start);
  return error;
}

struct Segment {
  struct Segment *next;
  struct Range range;
};

static int list_segments(struct dl_phdr_info *object, size_t size, void *list) {
  (void)size;
  for (const ElfW(Phdr) *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
       each++) {
    struct Segment **head = list, *segment;
    if (each->p_type != PT_LOAD || !(segment = malloc(sizeof *segment))) continue;
    *segment =
        (struct Segment){*head, {(char *)(object->dlpi_addr + each->p_vaddr), each->p_memsz}};
    *head = segment;
  }
  return 0;
}

/* The loader unmaps a library, and those that only it needed, without calling munmap. */
EXPORT int dlclose(void *library) {
  NEXT(dlclose);
  struct Segment *segments = NULL;
  dl_iterate_phdr(list_segments, &segments);
  int result = next(library);
  for (struct Segment *each; (each = segments); free(each)) {
    Dl_info owner;
    if (!dladdr(each->range.start, &owner)) __unionsan_forget(each->range.start, each->range.size);
    segments = each->next;
  }
  return result;
}
