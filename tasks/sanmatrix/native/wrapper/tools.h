/* Stands in for `opt`, `llc` and `lli`, and builds what a JIT is to load. */
#pragma once
#include "../catching/protocol.h"
#include "words.h"

int stand_in(const char *tool, const char *real, struct words given);

/* modules.c: a module that has been caught lies in a folder of its own, named by its content. */
struct module {
  const char *folder;
  /* Its file there. NULL if the project's LLVM refuses it, or it is for another machine. */
  const char *readable;
  /* The bytes that were given. */
  const char *given;
};

#define WORDS(...)                                                                                 \
  ((struct words){(char *[]){__VA_ARGS__, NULL}, sizeof((char *[]){__VA_ARGS__}) / sizeof(char *)})

void account(const char *kind, const char *text);
char *file_in(const char *folder, const char *name);
const char *digest_of(struct words words);
/* `tools` is the folder of the project's LLVM, or NULL if the module is bitcode from there.
 * `is_native` says that the options set this machine as its target. */
struct module take_module(const char *input, const char *tools, struct words options,
                          int is_native);
int is_foreign(const char *target);
/* Both account for a failure. `make` adds `-o` and the path, and does nothing if that exists. */
int run(struct words command);
int make(const char *path, struct words command);
int copy_out(const char *from, const char *to);
