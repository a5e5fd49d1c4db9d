/* What a command line does, as clang's driver says. */
#pragma once
#include "words.h"

struct plan {
  /* The files that are compiled. `modules` and `assembly` are those in IR, and in assembly. */
  struct words sources, modules, assembly;
  /* The link's own command line, which is empty if there is none. */
  struct words link;
  const char *output;
  int makes_code, preprocesses, precompiles;
  /* The project's sanitizers that cannot go with the cell's. */
  struct words rivals;
};

/* `command` starts with clang, and `checks` are the cell's sanitizers. */
struct plan ask_driver(struct words command, struct words checks);
/* The same, but from an earlier answer if the command differs from that one only in its files. */
struct plan plan_for(struct words command, struct words checks);
