/* The reference runtime: counted objects with value semantics, tasks and a worker pool.
 *
 * An object argument is borrowed unless it is named `owned_...`. A result is owned by the caller
 * unless its comment says "borrowed"; then it lasts until its container changes or is released.
 * A function that takes `rt_obj **` first replaces a shared object with a private copy.
 * An object belongs to one thread. A wrong type or an index out of range aborts.
 */
#ifndef REFRT_H
#define REFRT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rt_obj rt_obj;
typedef struct rt_pool rt_pool;
typedef struct rt_task rt_task;
typedef struct rt_group rt_group;
typedef struct rt_arena rt_arena;

/* Counts */
rt_obj *rt_retain(rt_obj *object);
void rt_release(rt_obj *owned_object); /* NULL is ignored */
size_t rt_count(rt_obj *object);
size_t rt_live_objects(void);         /* on all threads, with pools, tasks and groups */
rt_obj *rt_deep_copy(rt_obj *object); /* shares nothing with the original; keeps aliases and cycles */

/* Every block of the runtime's allocator, which moves each reallocation, and the native resources.
 * The numbers are exact while no pool exists. */
typedef struct rt_counters {
    uint64_t allocations, releases, live_blocks, live_bytes, acquired, released;
} rt_counters;
rt_counters rt_read_counters(void);

/* Arenas. A block lasts until its arena is reset or freed, and is NULL if the arena is full. */
rt_arena *rt_arena_new(size_t capacity);
void *rt_arena_alloc(rt_arena *arena, size_t size);
void rt_arena_reset(rt_arena *arena);
void rt_arena_free(rt_arena *owned_arena);

/* Integers */
rt_obj *rt_int_new(int64_t value);
int64_t rt_int_value(rt_obj *integer);

/* Strings */
rt_obj *rt_string_new(const char *bytes, size_t size); /* NULL unless the bytes are UTF-8 */
const char *rt_string_data(rt_obj *string);            /* borrowed; followed by a NUL */
size_t rt_string_size(rt_obj *string);                 /* in bytes */
size_t rt_string_chars(rt_obj *string);                /* in code points */
uint64_t rt_string_hash(rt_obj *string);               /* 64-bit FNV-1a */
void rt_string_append(rt_obj **string, rt_obj *tail);
/* Bytes start to end, without end. NULL if that splits a code point. */
rt_obj *rt_string_slice(rt_obj *string, size_t start, size_t end);

/* Lists */
rt_obj *rt_list_new(void);
size_t rt_list_len(rt_obj *list);
rt_obj *rt_list_get(rt_obj *list, size_t index); /* borrowed */
void rt_list_set(rt_obj **list, size_t index, rt_obj *owned_item);
void rt_list_push(rt_obj **list, rt_obj *owned_item);
rt_obj *rt_list_pop(rt_obj **list); /* NULL if empty */

/* Maps, keyed by integers and strings */
rt_obj *rt_map_new(void);
size_t rt_map_len(rt_obj *map);
rt_obj *rt_map_get(rt_obj *map, rt_obj *key); /* borrowed; NULL if absent */
void rt_map_put(rt_obj **map, rt_obj *owned_key, rt_obj *owned_value);
rt_obj *rt_map_remove(rt_obj **map, rt_obj *key); /* the value; NULL if absent */

/* Sets of integers and strings. Adding and removing say whether the members changed. */
rt_obj *rt_set_new(void);
size_t rt_set_len(rt_obj *set);
bool rt_set_has(rt_obj *set, rt_obj *member);
bool rt_set_add(rt_obj **set, rt_obj *owned_member);
bool rt_set_remove(rt_obj **set, rt_obj *member);

/* Records: a tag and a fixed number of fields, each NULL at first */
rt_obj *rt_record_new(uint32_t tag, size_t fields);
uint32_t rt_record_tag(rt_obj *record);
rt_obj *rt_record_get(rt_obj *record, size_t field); /* borrowed */
void rt_record_set(rt_obj **record, size_t field, rt_obj *owned_value);

/* Closures. The code borrows its arguments and returns an owned object or NULL. */
typedef rt_obj *(*rt_code)(rt_obj *captures, rt_obj *argument);
rt_obj *rt_closure_new(rt_code code, rt_obj *owned_captures);
rt_obj *rt_closure_call(rt_obj *closure, rt_obj *argument);

/* Iterators over a list's items, a map's keys or a set's members, as they were at the start.
 * Only lists have a specified order. */
rt_obj *rt_iter_new(rt_obj *collection);
rt_obj *rt_iter_next(rt_obj **iterator); /* NULL at the end */

/* Cells change in place, for all who hold them, and so can form cycles. */
rt_obj *rt_cell_new(void);
rt_obj *rt_cell_get(rt_obj *cell); /* borrowed; NULL if empty */
void rt_cell_set(rt_obj *cell, rt_obj *owned_content);
/* Frees this thread's unreachable cycles. Their drop methods find the cells already empty. */
void rt_collect(void);

/* Resources. The finalizer or drop method runs once, on the thread that made the object; its error
 * goes to the task that released it. A copy of a resource aborts, and no job takes or returns one. */
rt_obj *rt_native_new(void (*finalizer)(void *handle), void *handle);
void *rt_native_handle(rt_obj *native);
rt_obj *rt_owner_new(void (*drop_method)(rt_obj *child), rt_obj *owned_child);

/* Errors. Each task, and `main`, keeps its first. A program's own are positive. */
enum {
    RT_OK = 0,
    RT_CANCELLED = -1,
    RT_DEADLOCK = -2,
    RT_TOO_MANY_JOBS = -3,
    RT_TOO_MUCH_INPUT = -4,
    RT_NOT_SENDABLE = -5
};
void rt_fail(int32_t error);
int32_t rt_error(void);
int32_t rt_take_error(void); /* and clears it */
bool rt_cancelled(void);     /* a long job asks, and returns early */
void rt_relax(void);         /* lets other threads run */

/* The pool has SANMATRIX_THREADS workers, or one. A job borrows a deep copy of its input and
 * returns an owned object or NULL. It must keep no reference. Its cycles are collected at its end. */
typedef rt_obj *(*rt_job)(rt_obj *input);
rt_pool *rt_pool_new(void);
size_t rt_pool_size(rt_pool *pool);
/* A task is a group of one job. Spawning returns NULL, and fails the caller, if it is refused. */
rt_task *rt_pool_spawn(rt_pool *pool, rt_job job, rt_obj *input);
rt_obj *rt_task_join(rt_task *owned_task);
void rt_pool_free(rt_pool *owned_pool); /* runs the queued jobs, then joins the workers */

/* Admission. A job and its copied input are pending from spawn to join. At first there is no limit. */
typedef struct rt_load {
    size_t jobs, bytes;
} rt_load;
void rt_pool_limit(rt_pool *pool, rt_load limit);
rt_load rt_pool_pending(rt_pool *pool);

/* Groups. The task that makes a group joins it. The first error cancels every child and their groups:
 * a child that is not running never runs again, and its input is released.
 *
 * Cooperative children share the thread's objects, and take turns in order while their own group is
 * being joined. A step ends its task by returning a result, or ends its turn with
 * `return rt_suspend(cell)`: the next comes once the cell is filled, or without waiting for NULL.
 * A worker that joins runs its group's queued jobs itself, between turns, so one thread is enough. */
typedef rt_obj *(*rt_step)(rt_obj **state);
rt_group *rt_group_new(rt_pool *pool);
void rt_group_start(rt_group *group, rt_step step, rt_obj *owned_state);
rt_obj *rt_suspend(rt_obj *cell);
bool rt_group_spawn(rt_group *group, rt_job job, rt_obj *input); /* a refusal fails the caller */
void rt_group_cancel(rt_group *group);
size_t rt_group_running(rt_group *group); /* jobs that have not ended */
/* For tests: called between a poll that found nothing to do and the poll that waits or gives up. */
void rt_group_on_idle(rt_group *group, void (*hook)(rt_group *group));
/* Waits for every child; a caller that has failed cancels them first. Returns a record of their results
 * in starting order, or NULL after failing the caller with the first error. */
rt_obj *rt_group_join(rt_group *owned_group);

#ifdef __cplusplus
}
#endif

#endif
