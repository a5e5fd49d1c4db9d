/* irsan's runtime. It stands on ASan's, and reports through that of the checks in IR. */
#pragma once
#include "../plugin/contract.h"
#include "../runtime/runtime.h"
#include <stdint.h>

enum { USUAL_STACK = 8 << 20 };

/* Whether an address is in a global of the program or of a library that may be written. */
int __irsan_is_variable(const void *address);
/* Whether it is in a block from malloc that has not been freed. */
int __irsan_is_on_heap(const void *address);
/* Whether this thread may have allocated such a block since its count was `allocations`. */
int __irsan_may_be_newer(const void *address, uint64_t allocations);
/* For a local of this thread, an address in the real stack as deep as its frame; otherwise null. */
const char *__irsan_place_on_the_stack(const void *address);
/* Whether no red zone parts an address from a pointer, which may stand at its object's end. */
int __irsan_may_be_one_object(const char *address, const char *pointer);
/* Whether the address has a page that may be written. It costs a system call. */
int __irsan_is_writable(const void *address);
/* How often this thread has allocated, and how many bytes the process has freed. */
extern _Thread_local uint64_t __irsan_allocations;
extern uint64_t __irsan_freed;

/* A search that is slow and has found nothing this often at one site is not made again. */
static inline int __irsan_may_search(struct site *site) {
  return !site->reported && __atomic_fetch_add(&site->operands[3], 1, __ATOMIC_RELAXED) < 256;
}

#define BROKEN(promise, by) __ubsan_ir_broken(promise, by, NULL, __builtin_return_address(0))
