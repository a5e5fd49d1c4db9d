/* Names the objects of a link that neither a stamp nor their symbols would show in the program. */
#pragma once
#include "words.h"

/* Returns the flags for lld. `given` are the project's words, which name the files. */
struct words name_the_nameless(struct words given);
