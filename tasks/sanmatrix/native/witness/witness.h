/* The witness is preloaded into every process of a launch, and notes what only the inside knows.
 *
 * It lies in the launch's own folder and finds that by its own path, so it needs no variable that
 * a test harness could clear. It is uninstrumented code in a sanitized process, so it makes raw
 * system calls: the sanitizers intercept the C library and take its buffers for uninitialised. */
#pragma once
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>

#define LIBRARY_NAME "libsanmatrix-witness.so"
/* It starts the value of a variable that a parent's witness has added. Both are separators. */
#define ADDED " : "
#define WEAK __attribute__((weak, visibility("default")))
#define EXPORTED __attribute__((visibility("default")))

WEAK void __sanitizer_set_report_path(const char *path);
WEAK int __sanitizer_get_ownership(const volatile void *block);
WEAK void __lsan_do_leak_check(void);
WEAK void __asan_init(void);

/* A system call that passes through no library. It returns a negated errno if it fails. */
long raw_call(long number, const long arguments[6]);
#define SIX(a, b, c, d, e, f, ...)                                                                 \
  ((const long[]){(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)})
#define RAW(number, ...) raw_call(number, SIX(__VA_ARGS__, 0, 0, 0, 0, 0, 0))

/* Bytes that are cut off when there is no more room. A NUL always follows them. */
struct text {
  size_t size;
  char bytes[4096];
};

void add(struct text *text, const char *more);
void add_number(struct text *text, uint64_t number);
int starts_with(const char *text, const char *start);
int contains(const char *text, const char *part);

/* The path of `name` in the launch's folder. */
void in_folder(struct text *path, const char *name);
long open_file(const char *path, int flags);
/* The log of this process, mapped into memory. NULL if it has none. */
const char *map_log(long *size);
void *map(size_t size, int flags, long file);

/* A note is a kind and fields. It is appended whole to the file that all processes share. */
void begin_note(struct text *note, const char *kind);
void add_field(struct text *note, const char *field);
void add_number_field(struct text *note, uint64_t number);
void add_path_field(struct text *note, const char *path);
int end_note(struct text *note);
int note_field(const char *kind, const char *field);

/* Whether the process has limited itself, so that a system call of ours could kill it. */
int is_confined(void);
void confine(void);
/* Says one thing of this process in a way that needs no descriptor and no room in a file. */
void mark(const char *what);
/* Whether its limit on the size of files allows one of this size. */
int may_write(uint64_t bytes);

/* A process is known by its number within its namespace. Its log has a name that no other has. */
void find_namespace(void);
void name_log(void);
const char *log_stem(void);
void own_log(struct text *path);

/* The variables that a child's environment lacks are written to `room`, and listed in `entries`. */
enum { MOST_RESTORED = 4 };
size_t room_for_options(char *const env[]);
size_t restore_options(char *const env[], char *entries[], char *room);
void keep_options(void);

void find_folder(void);
void note_libraries(void);
void note_owned_leaks(void);
void prepare_for_children(void);
void watch_variables(const char *started_as, int is_sanitized);
void watch_sanitizer(void);
int __cxa_atexit(void (*function)(void *), void *argument, void *library);
void check_heaps(void *unused);
void check_leaks(void);
void note_report_path(void);
void echo_reports(void);
/* Reads only what the log has gained since the last call. */
int has_reported_a_fault_at(uintptr_t place);
void note_abort(void);
void note_leaving(int code);
void note_fault(void);
void note_unreported_faults(void);
void forget_faults(void);
void clear_dead_stack(void);
long exec_at(int folder, const char *path, char *const argv[], char *const env[], int flags);
