/* What is known of an address, and the family Bounds. */
#define _GNU_SOURCE
#include "irsan.h"
#include <link.h>
#include <pthread.h>
#include <sanitizer/allocator_interface.h>
#include <sanitizer/asan_interface.h>
#include <sys/resource.h>

_Thread_local uint64_t __irsan_allocations;
uint64_t __irsan_freed;
static size_t shadow_offset;
static uintptr_t high_begin, high_end;

static pthread_key_t counting;

/* In a library that is opened late, a thread's first use of the count allocates. */
static void on_malloc(const volatile void *block, size_t size) {
  (void)size;
  if (pthread_getspecific(counting)) return;
  pthread_setspecific(counting, (void *)block);
  __irsan_allocations++;
  pthread_setspecific(counting, NULL);
}

static void on_free(const volatile void *block) {
  if (__sanitizer_get_ownership(block))
    __atomic_fetch_add(&__irsan_freed, __sanitizer_get_allocated_size(block) + 64,
                       __ATOMIC_RELAXED);
}

__attribute__((constructor(101))) static void __irsan_init(void) {
  size_t scale = 0;
  __asan_get_shadow_mapping(&scale, &shadow_offset);
  high_end = UINTPTR_MAX >> __builtin_clzll((uintptr_t)__builtin_frame_address(0));
  high_begin = (high_end >> 3) + shadow_offset + 1;
  /* The checks make frames larger, which must not end a recursion that fits without them. */
  struct rlimit stack = {0};
  if (getrlimit(RLIMIT_STACK, &stack) == 0 && stack.rlim_cur == USUAL_STACK) {
    stack.rlim_cur *= 4;
    (void)setrlimit(RLIMIT_STACK, &stack);
  }
  if (pthread_key_create(&counting, NULL) == 0)
    __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}

static int find_segment(struct dl_phdr_info *module, size_t size, void *address) {
  int found = 0;
  (void)size;
  for (const ElfW(Phdr) *each = module->dlpi_phdr; each < module->dlpi_phdr + module->dlpi_phnum;
       each++) {
    if ((uintptr_t)address - module->dlpi_addr - each->p_vaddr >= each->p_memsz) continue;
    if (each->p_type == PT_GNU_RELRO) return -1;
    found |= each->p_type == PT_LOAD && each->p_flags & PF_W;
  }
  return found;
}

int __irsan_is_variable(const void *address) {
  return dl_iterate_phdr(find_segment, (void *)address) > 0;
}

int __irsan_is_on_heap(const void *address) {
  return __sanitizer_get_allocated_begin(address) != NULL;
}

/* ASan's byte for 8 bytes of memory. A pointer may hold any number, for which there is none. */
static inline unsigned char shadow_of(uintptr_t address) {
  int is_memory = address < shadow_offset || (address >= high_begin && address < high_end);
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  return is_memory ? *(const unsigned char *)((address >> 3) + shadow_offset) : 0;
}

/* The runtime of described heaps has this. */
__attribute__((weak, visibility("default"))) int
__sanmatrix_heap_locate(uintptr_t address, void **start, size_t *size);

static int locate_in_a_heap(uintptr_t address, void **start, size_t *size) {
  return __sanmatrix_heap_locate && __sanmatrix_heap_locate(address, start, size);
}

/* Whether it is freed or in a red zone. What a program poisons by itself is still an object. */
static inline int is_no_object(uintptr_t address) {
  unsigned char byte = shadow_of(address);
  if (byte == 0 || (byte < 8 && (address & 7) < byte)) return 0;
  byte = byte < 8 ? shadow_of(address + 8) : byte;
  void *start = NULL;
  size_t size = 0;
  if (byte == 0xf7) return locate_in_a_heap(address, &start, &size);
  return byte == 0xfa || byte == 0xfd || byte == 0xf9 || byte == 0xf2 || byte == 0xf3 ||
         byte == 0xf1;
}

void __irsan_extent(struct site *promise, const char *pointer, uint64_t size) {
  uintptr_t first = (uintptr_t)pointer, last = first + size - 1;
  int wrong = is_no_object(last);
  /* The end may lie in a later object. */
  for (uintptr_t at = first; at < last && at < first + 256; at += 16) wrong |= is_no_object(at);
  if (wrong) BROKEN(promise, NULL, NULL);
}

/* An address that lands in another object, or in memory that ASan does not guard, is not known. */
uint64_t __irsan_outside(char *base, int64_t offset) {
  uintptr_t result = (uintptr_t)base + offset;
  if (!offset || !is_no_object(result) || !is_no_object(result - 1)) return 0;
  void *begin = NULL;
  size_t size = 0;
  if (!locate_in_a_heap((uintptr_t)base, &begin, &size))
    __asan_locate_address(base, NULL, 0, &begin, &size);
  return begin && (uintptr_t)base - (uintptr_t)begin <= size && result - (uintptr_t)begin > size;
}
