/* Reads `../config`, which install.py writes and describes. */
#pragma once
#include "words.h"

/* Returns the program's own name, and finds the configuration from its path. */
const char *find_self(void);

/* The words of the configuration that start with `letter`, without that. */
struct words section(char letter);
const char *only_word(char letter);
