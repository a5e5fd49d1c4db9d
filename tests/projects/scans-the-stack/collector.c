/* It is correct. Its one block lives on only if a scan of the stack finds a pointer to that. */
#include <stdint.h>
#include <stdlib.h>

static uintptr_t hidden;
void *marked;

__attribute__((noinline)) static void give(void **to) {
  *to = malloc(8);
  hidden = -(uintptr_t)*to;
}

__attribute__((noinline, no_sanitize("address"))) static void scan(void **end) {
  for (void **at = (void **)__builtin_frame_address(0); at < end; at++)
    if (-(uintptr_t)*at == hidden) marked = *at;
}

__attribute__((noinline)) static void work(void **end) {
  void *local = NULL;
  give(&local);
  scan(end);
  local = NULL;
}

int main(void) { work((void **)__builtin_frame_address(0)); }
