/* The runtime that follows the objects of described heaps, and shows ASan their bounds and lives.
 *
 * It only poisons memory, so that ASan's own checks and interceptors find a bad access, and then
 * adds what it knows to ASan's report. Its tables lie in a mapping of their own, where neither LSan
 * nor a conservative collector takes them for roots. One lock guards them, and is never held while
 * the program's code runs. */
#pragma once
#define _GNU_SOURCE
#include "../plugin/roles.h"
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))
#define WEAK __attribute__((weak, visibility("default")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#define BIT(number) (INT64_C(1) << (number))
#define FRAME ((uintptr_t)__builtin_frame_address(0))

/* A program that has no ASan may load a library that has. */
WEAK void __asan_poison_memory_region(const volatile void *start, size_t size);
WEAK void __asan_unpoison_memory_region(const volatile void *start, size_t size);
WEAK void *__asan_region_is_poisoned(void *start, size_t size);
WEAK void __asan_load1(uintptr_t address);
WEAK const void *__sanitizer_get_allocated_begin(const void *address);
WEAK size_t __sanitizer_get_allocated_size(const volatile void *block);

/* ASan's marks for a granule of 8 bytes. Ours is the one that it has for a program's own poison. */
enum { PAGE = 4096, GRANULE = 8, OURS = 0xf7, BEFORE_A_BLOCK = 0xfa, FREED_BLOCK = 0xfd };
/* The first heap stands for malloc, whose blocks are followed once their count has changed. */
enum { MALLOC, MOST_HEAPS = 9 };

enum state {
  UNUSED,
  LIVE,
  /* The program has freed it, and the heap has not been told yet. */
  HELD,
  /* The heap is freeing it. */
  LEAVING,
  DEAD,
  /* It is dead, and the heap has handed its memory out again, which the program did not get. */
  SPARE,
  /* Its block went back to malloc. Only its history is kept. */
  GONE
};
enum cause { FREED, MOVED, IN_A_RESET, SWEPT, SWEPT_EARLY };

struct object {
  uintptr_t start;
  /* Its redzone follows it. */
  uint32_t size, redzone;
  /* No other object has had this number. */
  uint32_t serial;
  /* Its list, and its neighbours there. */
  uint32_t list, previous, next;
  /* The stacks at which it was allocated and freed, and the first entry of its history. */
  uint32_t born, died, history;
  union {
    /* While it is live, how it was allocated. While it is held, the call that is to free it. */
    uint32_t recipe, call;
    /* When it is dead, how many objects its heap had handed out by then. */
    uint32_t died_at;
  };
  uint8_t heap, state, cause;
  /* Whether a function of the heap is at work on it, and whether that has its size with the
   * redzone. */
  uint8_t open : 1, padded : 1;
  /* Poison on a stack would outlast the function, so such an object gets none. */
  uint8_t on_the_stack : 1;
};

/* A pool is what one set of bound arguments names. It has a list of its live objects, one of its
 * spare ones, and one for each thread of those that this thread has freed. */
enum { OF_LIVE, OF_SPARE };
enum { MOST_SPARES = 256 };
struct list {
  uint64_t bound[MOST_BOUND], filled, bytes;
  uintptr_t owner;
  uint32_t heap, first, last, length, next;
};

struct heap {
  const char *name;
  uint32_t **map;
  uint32_t number;
  /* A bit for each set of bound arguments that a pool has had. */
  uint32_t bindings;
  /* One function of each kind that can be called, and a bit for each role that was found and ran.
   */
  struct role *callable[ROLE_KINDS];
  uint64_t found, ran;
  int64_t kinds, redzone, quarantine, count_at;
  /* The allocations before which it could have collected, and the objects that the program got. */
  uint64_t allocations;
  uint32_t handed_out;
  /* A bit for each control and each event that this process has seen to. */
  int noted;
  /* Whether it has started up, and how many spare objects and open walks it has. */
  int ready, spares, walks;
  /* Its own code cannot be kept from checks, so a block that it has got back is not poisoned. */
  int is_boehm;
};

extern struct heap heaps[MOST_HEAPS];
extern uint32_t heap_count, serials, objects_used;
extern struct object *objects;
extern uint64_t collect_every;
extern uintptr_t shadow_offset;

static inline void *pointer(uintptr_t address) {
  return (void *)address; // NOLINT(performance-no-int-to-ptr)
}
static inline uintptr_t end_of(const struct object *object) {
  return object->start + object->size + object->redzone;
}
static inline uint64_t mixed(uint64_t hash, uint64_t more) {
  hash = (hash ^ more) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}
static inline int fills(const struct role *role, int slot) { return !!(role->filled & BIT(slot)); }

/* boehm.c */
void follow_boehm(struct heap *heap);

/* memory.c */
void start_memory(void);
void lock(void);
void unlock(void);
/* Zeroed memory that costs nothing until it is touched, and is never given back. */
void *reserve(size_t bytes);
int is_our_table(uintptr_t address);
int is_the_programs(uintptr_t address);
/* Why the byte may not be touched, or 0 if it may. */
unsigned poison_at(uintptr_t address);
void poison(uintptr_t from, uintptr_t to);
void unpoison(uintptr_t from, uintptr_t to);
EXPORTED void __sanmatrix_heap_move(char *to, const char *from, size_t size);

/* objects.c, all under the lock */
void start_objects(void);
struct object *object_at(const struct heap *heap, uintptr_t address);
/* Of any heap. One heap's objects may lie within another's. */
struct object *innermost_at(uintptr_t address);
/* The next object that reaches into the range, whose start it moves on. */
struct object *next_object(const struct heap *heap, uintptr_t *from, uintptr_t to);
struct object *add_object(struct heap *heap, uintptr_t start, uint32_t size, uint32_t redzone);
/* Null if the record has since been given to another object. */
struct object *still(uint32_t index, uint32_t serial);
/* Whether its memory still has our marks, and so has not been put to another use unseen. */
int is_intact(const struct object *object);
/* Whether it should be poisoned whole, and whether it is. */
int has_died(const struct object *object);
int is_freed(const struct object *object);
void guard(struct object *object);
void end_life(struct object *object, enum state state, enum cause cause, uint32_t stack);
void forget(struct object *object);
/* It also loses its poison. */
void take_back(struct object *object);
/* `change` is 1 as a walk of the heap begins, and -1 as it ends. */
void count_walk(struct heap *heap, int change);
/* Makes room for an object, and forgets what lay there. */
void clear(struct heap *heap, uintptr_t from, uintptr_t to);
void give_back(uintptr_t from, uintptr_t to, int to_malloc);

/* lists.c, all under the lock */
extern struct list *lists;
void start_lists(void);
void enlist(struct object *object, const uint64_t *bound, uint64_t filled, uintptr_t owner);
void unlist(struct object *object);
/* The next list after `after` whose pool has these bound arguments, or 0. */
uint32_t next_list(const struct heap *heap, const uint64_t *bound, uint64_t filled, uint32_t after);

/* stacks.c */
enum { MOST_FRAMES = 128 };
struct stack {
  uint32_t length;
  uintptr_t returns[];
};
void start_stacks(void);
/* It may allocate, so it comes before the lock. */
void find_own_stack(void);
int is_on_own_stack(uintptr_t address);
/* The same, or in a frame that ASan has moved off the stack. */
int is_in_a_frame(uintptr_t address);
uintptr_t outer_frame(uintptr_t frame);
/* The stack of the calls that led to the function of `frame`. Both need the lock. */
uint32_t stack_of(uintptr_t frame);
/* The same up to the first function of all, with each recursion as one round. */
uint32_t path_of(uintptr_t frame);
const struct stack *stack_numbered(uint32_t number);

/* nesting.c */
/* Forgets the calls that a jump or an exception has left, and returns how many remain. */
unsigned open_calls(uintptr_t frame);
void begin_call(const struct role *role, uintptr_t frame, const struct object *object);
void end_calls(unsigned depth);
/* A bit for the kind of each call of the heap that is open, or of only the innermost one. */
int64_t open_kinds(const struct heap *heap, int innermost);
/* Calls a function as its heap would, so that it is passed through. */
uint64_t invoke(const struct role *role, uint64_t *slots);

/* freeing.c */
void start_freeing(void);
/* Returns whether the call is put off. */
int enter_free(struct role *role, uint64_t *slots, uintptr_t frame, struct object **opened);
void drop_held_call(uint32_t call);
void drop_calls_of(const struct role *role);
/* Frees what this thread holds in the pools of a call, and returns how many. */
int drain(const struct role *role, const uint64_t *slots);
/* The live object that starts there. A freed one, or a part of one, is reported. It needs the lock.
 */
struct object *object_to_free(struct heap *heap, uintptr_t start, uintptr_t frame);
void pad_size(const struct role *role, uint64_t *slots, int slot, uint64_t bytes);
void after_reset(const struct role *role, const uint64_t *slots, uint32_t before, uintptr_t frame);

/* collecting.c */
void start_collecting(void);
/* True unless the heap says otherwise. */
int is_alive(const struct heap *heap, const uint64_t *bound, uintptr_t start);
void after_collection(const struct role *role, const uint64_t *slots, enum cause cause,
                      uintptr_t frame);
void collect_if_due(struct heap *heap, const uint64_t *slots, uintptr_t frame);
/* Keeps a new block from the program if an object died there a moment ago. It needs the lock. */
int set_aside(const struct role *role, const uint64_t *slots, uint64_t size, uint32_t redzone);
void expose_spares(const struct role *role, const uint64_t *slots, int exposed);
void expose_spare_at(uintptr_t address);

/* The words of a call as the runtime sees them. */
struct call {
  uint64_t slots[SLOTS], size;
  uint32_t redzone, depth, object, serial;
  /* Whether the heap made it for itself, and whether a block that stays is to be moved. */
  uint8_t nested, must_move;
};
_Static_assert(sizeof(struct call) <= CALL_WORDS * sizeof(uint64_t), "a call has too few words");

/* allocating.c */
void start_allocating(void);
void drop_recipes_of(const struct role *role);
void enter_allocation(struct role *role, struct call *call, uintptr_t frame);
void leave_allocation(struct role *role, struct call *call, uintptr_t frame);

/* counts.c */
void start_counts(void);
void drop_history(struct object *object);
void move_history(struct object *from, struct object *to);
/* `leak` is the number of the leak in the log that it belongs to, or 0 for the last report. */
void print_history(const struct object *object, unsigned leak);
EXPORTED void __sanmatrix_heap_history(uintptr_t start, size_t size, unsigned leak);

/* reports.c */
void start_reports(void);
__attribute__((format(printf, 3, 4))) int format(char *text, size_t room, const char *form, ...);
__attribute__((format(printf, 1, 2))) void say(const char *form, ...);
void print_stack(uint32_t stack, int without_first);
void report_wrong_free(uintptr_t address, uintptr_t bait, uint32_t stack);

/* evidence.c */
enum control { AN_OVERFLOW, A_STALE_READ, A_HISTORY };
enum event { ON_THE_STACK = A_HISTORY + 1, FORCED, FOREIGN, EMPTY, REUSED };
void note_once(struct heap *heap, enum event event);
void note(const struct heap *heap, const char *what, int64_t number);
void note_first_run(const struct role *role);
static inline void note_run(const struct role *role) {
  if (!(role->heap->ran & BIT(role->number))) note_first_run(role);
}
uint64_t read_setting(const char *name);
void plant_now(struct heap *heap, enum control control, uintptr_t address);
/* Has a copy of the process make the bad access, once in a cell. It comes after the lock. */
static inline void plant(struct heap *heap, enum control control, uintptr_t address) {
  if (!(heap->noted & BIT(control))) plant_now(heap, control, address);
}
