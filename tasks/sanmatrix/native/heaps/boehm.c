/* Boehm's collector comes prebuilt and sweeps when it likes, but it can say when, and what. */
#include "heaps.h"
#include <string.h>

/* The event after marking, when other threads run again. */
enum { RECLAIM_START = 3 };

typedef void on_event(int event);
WEAK void GC_set_on_collection_event(on_event *function);
WEAK on_event *GC_get_on_collection_event(void);
WEAK int GC_is_marked(const void *object);
WEAK void *GC_base(void *address);
WEAK extern int __asan_option_detect_stack_use_after_return;

static struct heap *followed;
static on_event *the_programs;

/* What it is about to sweep loses its poison, since it has allocators that no call of ours sees. */
static void on_collection(int event) {
  if (the_programs) the_programs(event);
  if (event != RECLAIM_START) return;
  lock();
  for (struct object *each = objects + 1; each <= objects + objects_used; each++) {
    if (each->heap != followed->number || !each->serial) continue;
    void *block = GC_base(pointer(each->start));
    if (!block || !GC_is_marked(block)) take_back(each);
  }
  unlock();
}

/* It scans the stack, and would miss the locals that ASan moves off it. */
__attribute__((constructor)) static void keep_locals_on_the_stack(void) {
  if (GC_is_marked && &__asan_option_detect_stack_use_after_return)
    __asan_option_detect_stack_use_after_return = 0;
}

void follow_boehm(struct heap *heap) {
  if (followed || !GC_set_on_collection_event || strcmp(heap->name, "boehm") != 0) return;
  followed = heap;
  heap->is_boehm = 1;
  the_programs = GC_get_on_collection_event();
  GC_set_on_collection_event(on_collection);
}
