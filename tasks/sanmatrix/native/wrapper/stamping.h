/* What the wrapper does for the stamp that native/plugin/stamp.cpp gives each object. */
#pragma once
#include "words.h"

/* Writes `words` to a file with no name in `folder`, and returns a path that clang can open it by.
 * clang is to list the headers that it reads after them. */
const char *open_order(const char *folder, struct words words);

/* Whether a compiler cache has started the wrapper. */
int serves_a_cache(void);

/* Runs a command that preprocesses `inputs`, and adds a comment with a hash of all the files that
 * it read to `output`, or to stdout. Returns the command's exit code. */
int preprocess_for_a_cache(struct words command, struct words inputs, const char *order,
                           const char *output);
