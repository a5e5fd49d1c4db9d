/* What the front end, the pass and the runtime agree on.
 *
 * A *level* is one step into a union: tab-separated fields, in the order of `enum Field`.
 * A *path* is the levels of one access, outermost first, one a line.
 *
 * Shadow memory has two planes. For each byte of the program, one holds the 16-bit number of the
 * store that last wrote it through a union member (0: unknown), and the other what it wrote. */
#ifndef UNIONSAN_PROTOCOL_H
#define UNIONSAN_PROTOCOL_H

#include <stdint.h>

enum Field {
  FIELD_KEY,   /* the same for one union type in every file */
  FIELD_UNION, /* its name, for reports */
  FIELD_MEMBER,
  FIELD_SIZE,   /* of the union, in bytes */
  FIELD_NESTS,  /* 1 if a member of the union holds another union */
  FIELD_TYPE,   /* of the member: i, f or p and a size (0: any); c (aggregate with bytes) or a */
  FIELD_LAYOUT, /* of a standard-layout struct member: "end:type," for each of its fields */
  FIELD_COUNT
};

/* Stores into a union that holds unions are numbered from here. A copied object may lie inside
 * such a union, so these numbers are not carried along by a copy. */
enum { FIRST_NESTING_STORE = 0x8000 };

/* A value that is passed or returned in registers takes its shadow through one of these. */
enum { SLOT_BYTES = 16, RETURN_SLOT = 8, SLOTS };
struct Slot {
  const void *callee;
  const void *original; /* of an argument that is passed in memory */
  uint16_t stores[SLOT_BYTES];
  uint8_t values[SLOT_BYTES];
};

/* The eight bytes before every instrumented function. */
#define INSTRUMENTED_MARK 0x6e61736e6f696e75ULL

/* A load or a store through a union member. */
struct Site {
  uint16_t store; /* set by the runtime, as is `path_number` */
  uint16_t path_number;
  uint8_t is_store, is_c, reported;
  uint32_t line, column;
  const char *file, *function, *path;
  const uint32_t *offsets; /* for each level, of the access within that union */
};

#endif
