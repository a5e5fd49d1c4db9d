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
#define WEAK __attribute__((weak, visibility("default")))
#define EXPORTED __attribute__((visibility("default")))

WEAK void __sanitizer_set_report_path(const char *path);
WEAK int __sanitizer_get_ownership(const volatile void *block);
WEAK void __lsan_do_leak_check(void);
WEAK void __asan_init(void);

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

void find_folder(void);
void note_libraries(void);
void note_owned_leaks(void);
void prepare_for_children(void);
void watch_sanitizer(void);
void check_leaks(void);
void note_report_path(void);
void echo_reports(void);
