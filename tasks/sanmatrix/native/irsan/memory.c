/* What is known of an address, and the family Bounds. */
#define _GNU_SOURCE
#include "irsan.h"
#include <errno.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sanitizer/allocator_interface.h>
#include <sanitizer/asan_interface.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

_Thread_local uint64_t __irsan_allocations;
uint64_t __irsan_freed;
enum { RECENT_BLOCKS = 64 };
/* Inverted, so that LSan does not take them for references. */
static _Thread_local uintptr_t recent_blocks[RECENT_BLOCKS];
static size_t shadow_offset;
static uintptr_t high_begin, high_end;

static pthread_key_t counting;

/* In a library that is opened late, a thread's first use of the count allocates. */
static void on_malloc(const volatile void *block, size_t size) {
  (void)size;
  if (pthread_getspecific(counting)) return;
  pthread_setspecific(counting, (void *)block);
  recent_blocks[__irsan_allocations++ % RECENT_BLOCKS] = ~(uintptr_t)block;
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

int __irsan_may_be_newer(const void *address, uint64_t allocations) {
  uintptr_t block = ~(uintptr_t)__sanitizer_get_allocated_begin(address);
  if (__irsan_allocations - allocations > RECENT_BLOCKS) return 1;
  for (; allocations < __irsan_allocations; allocations++)
    if (recent_blocks[allocations % RECENT_BLOCKS] == block) return 1;
  return 0;
}

const char *__irsan_place_on_the_stack(const void *address) {
  static _Thread_local void *begin;
  static _Thread_local size_t size;
  if (!size) {
    size = 1;
    int saved = errno;
    pthread_attr_t own;
    if (pthread_getattr_np(pthread_self(), &own) == 0) {
      pthread_attr_getstack(&own, &begin, &size);
      pthread_attr_destroy(&own);
    }
    errno = saved;
  }
  if ((uintptr_t)address - (uintptr_t)begin < size) return address;
  return __asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(), (void *)address, NULL, NULL);
}

/* The kernel fails where the program would fault. Neither operation changes the word. */
static int futex_reaches(const void *address, int operation) {
  uintptr_t word = (uintptr_t)address & ~(uintptr_t)3;
  int saved = errno, unused = 0;
  int adds = operation == FUTEX_WAKE_OP_PRIVATE;
  long result = syscall(SYS_futex, adds ? (uintptr_t)&unused : word, operation, 0, 0,
                        adds ? word : (uintptr_t)&unused,
                        FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, PADDING));
  int reaches = result >= 0 || errno != EFAULT;
  errno = saved;
  return reaches;
}

int __irsan_is_writable(const void *address) {
  return futex_reaches(address, FUTEX_WAKE_OP_PRIVATE);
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

int __irsan_may_be_one_object(const char *address, const char *pointer) {
  enum { FURTHEST = 1 << 20 };
  uintptr_t at = (uintptr_t)address >> 3, end = (uintptr_t)pointer >> 3;
  /* A pointer that has left its object may be that of any. */
  if (is_no_object((uintptr_t)pointer) && is_no_object((uintptr_t)pointer - 1)) return 1;
  for (int steps = 0; at != end && steps < FURTHEST / 8; steps++, at += at < end ? 1 : -1)
    if (is_no_object(at << 3)) return 0;
  return 1;
}

static int has_no_page(const char *address) {
  return !futex_reaches(address, FUTEX_CMP_REQUEUE_PRIVATE);
}

_Static_assert(offsetof(struct site, operands) == OPERANDS_IN_A_SITE, "");

void __irsan_extent(struct site *promise, const char *pointer, uint64_t size) {
  uintptr_t first = (uintptr_t)pointer, last = first + size - 1;
  if (!pointer || promise->reported) return;
  int wrong = is_no_object(last);
  /* The end may lie in a later object. */
  for (uintptr_t at = first; at < last && at < first + 256; at += 16) wrong |= is_no_object(at);
  /* ASan does not know what is mapped. The kernel is asked the first time at each site, and later
   * the bytes are read, as the optimiser may read them. */
  if (!wrong && !__atomic_load_n(&promise->operands[0], __ATOMIC_RELAXED))
    wrong = has_no_page(pointer) || has_no_page(pointer + size - 1);
  __atomic_store_n(&promise->operands[0], wrong ? 0 : shadow_offset, __ATOMIC_RELAXED);
  if (wrong)
    BROKEN(promise, NULL);
  else
    (void)((const volatile char *)pointer)[0], (void)((const volatile char *)pointer)[size - 1];
}

/* Apart from its caller, so that the common case there needs no frame. */
__attribute__((noinline)) static uint64_t has_left(char *base, uintptr_t result) {
  if (!is_no_object(result) || !is_no_object(result - 1)) return 0;
  void *begin = NULL;
  size_t size = 0;
  if (!locate_in_a_heap((uintptr_t)base, &begin, &size))
    __asan_locate_address(base, NULL, 0, &begin, &size);
  return begin && (uintptr_t)base - (uintptr_t)begin <= size && result - (uintptr_t)begin > size;
}

/* An address that lands in another object, or in memory that ASan does not guard, is not known. */
uint64_t __irsan_outside(char *base, int64_t offset) {
  uintptr_t result = (uintptr_t)base + offset;
  return offset && shadow_of(result) && shadow_of(result - 1) ? has_left(base, result) : 0;
}
