#include "testing.h"
#include <sys/mman.h>

#define mmap our_mmap
#define mmap64 our_mmap64
#define alias(name) alias("our_" name)
#define munmap our_munmap
#define mremap our_mremap
#include "meter/memory.c"
#include "meter/tracing.c"

static int plantings;

void start_planting(void) { plantings++; }

static int64_t held_in_all(void) {
  int64_t sum = 0;
  for (int64_t site = 0; site < shared->sites; site++) sum += shared->live[site];
  return sum;
}

static void a_process_takes_its_slot_in_the_shared_file(void) {
  write_text("meter", "");
  assert(truncate("meter", sizeof *shared) == 0 && setenv("SANMATRIX_METER", "meter", 1) == 0);
  start();
  assert(own == &shared->slots[getpid() % SLOTS] && own->pid == getpid());
  assert(!tracing && !plantings);
}

static void the_next_allocation_answers_a_question(void) {
  /* Only counting rations its answers. */
  shared->mode = TRACE;
  own->asked = 1;
  void *block = malloc(1 << 20);
  assert(!own->asked && own->heap >= 1 << 20);
  free(block);
  assert(own->heap >= 1 << 20);
  own->asked = 1;
  free(malloc(1));
  assert(own->heap < 1 << 20);
}

static void mappings_are_counted_in_pages(void) {
  int64_t page = getpagesize();
  int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  char *area = mmap(NULL, page + 1, PROT_NONE, flags, -1, 0);
  assert(own->mapped == 2 * page);
  assert(mmap(area, page, PROT_NONE, flags | MAP_FIXED, -1, 0) == area);
  assert(mmap(NULL, page, PROT_NONE, MAP_PRIVATE, -1, 0) == MAP_FAILED && own->mapped == 2 * page);
  area = mremap(area, 2 * page, 5 * page, MREMAP_MAYMOVE, NULL);
  assert(own->mapped == 5 * page);
  /* A program that unmaps by a wrong address leaks the mapping. */
  assert(munmap(area + 16, 5 * page) == -1 && own->mapped == 5 * page);
  assert(munmap(area, 5 * page) == 0 && own->mapped == 0);
}

static void a_site_holds_what_its_stack_acquired(void) {
  int64_t site = shared->sites;
  for (uintptr_t key = 1; key <= 3; key++) hold(MAPPINGS, key, 10 * key);
  hold(DESCRIPTORS, 2, 1);
  assert(shared->sites == site + 2 && shared->live[site] == 60 && shared->live[site + 1] == 1);
  const char *stack = (const char *)shared->stacks[site];
  assert(strncmp(stack, "3\n0x", 4) == 0 && strstr(stack, program));
  drop(MAPPINGS, 2);
  drop(MAPPINGS, 2);
  drop(THREADS, 1);
  assert(shared->live[site] == 40 && shared->live[site + 1] == 1);
  hold(MAPPINGS, 3, 5);
  assert(shared->live[site] == 10 && shared->live[site + 2] == 5);
}

static void entries_are_found_in_chains_and_used_again(void) {
  enum { MANY = 5000 };
  int64_t before = held_in_all();
  uint32_t used = table->used;
  for (int round = 0; round < 2; round++) {
    /* Unlike consecutive keys, cubes collide. */
    for (uintptr_t i = 10; i < 10 + MANY; i++) hold(THREADS, i * i * i, 1);
    assert(held_in_all() == before + MANY);
    for (uintptr_t i = 10; i < 10 + MANY; i++) drop(THREADS, i * i * i);
    assert(held_in_all() == before);
  }
  assert(table->used <= used + MANY + 1);
}

static void blocks_are_traced_until_they_are_freed(void) {
  int64_t before = held_in_all();
  void *block = malloc(100);
  assert(held_in_all() == before + 100);
  free(block);
  assert(held_in_all() == before);
}

int main(void) {
  a_process_takes_its_slot_in_the_shared_file();
  the_next_allocation_answers_a_question();
  mappings_are_counted_in_pages();
  start_tracing();
  a_site_holds_what_its_stack_acquired();
  entries_are_found_in_chains_and_used_again();
  blocks_are_traced_until_they_are_freed();
  tracing = 0;
}
