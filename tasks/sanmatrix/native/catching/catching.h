/* This library is preloaded into a suite, and sends the IR that LLVM is given to the wrapper.
 *
 * It serves every release of libLLVM, so it has none of LLVM's headers. It may be in a process with
 * a sanitizer, so it allocates nothing. */
#pragma once
#define _GNU_SOURCE
#include "protocol.h"
#include <limits.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define WEAK __attribute__((weak, visibility("default")))

/* Any of LLVM's references. */
typedef void *ref;

/* libLLVM's own function of that name, or NULL. */
void *real(const char *name);
void *real_dlsym(void *library, const char *name);
#define REAL(result, name, ...) ((result (*)(__VA_ARGS__))real(#name))
#define REAL_SELF(name) ((__typeof__(&(name)))real(#name))

/* Whether the task intercepts this tool. If so, `path` is its stand-in. */
int find_stand_in(const char *tool, char path[PATH_MAX]);
int catches_the_api(void);
void account(const char *kind, const char *text);

/* A new folder for the files of one call. */
int new_folder(char folder[PATH_MAX]);
/* Writes the module's bitcode there, under the name of its source. */
int write_module(ref module, const char *folder, char path[PATH_MAX]);
/* Returns whether the stand-in succeeded. */
int call_stand_in(const char *tool, char *const words[]);
/* Returns whether a JIT's code can run here. Leaks count from now on. */
int prepare_for_a_jit(void);
