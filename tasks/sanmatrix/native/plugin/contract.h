/* What irsan's instrumentation and its runtime in ../irsan agree on. It is C and C++. */
#pragma once
/* NOLINTBEGIN(performance-enum-size) */

/* What an instruction does, and what a promise forbids. */
enum deed {
  READS = 1 << 0,
  WRITES = 1 << 1,
  FREES = 1 << 2,
  /* The same three, where the address comes from a global, or from an argument of the function. */
  OF_A_GLOBAL = 3,
  OF_AN_ARGUMENT = 6,
  /* It stores an argument to memory. */
  KEEPS = 1 << 9,
  /* It reads or writes, which a promise forbids for one local. */
  TOUCHES = 1 << 10,
  /* It reads or writes, which the notes of a caller's `noalias` pointer are told of. */
  AS_ANOTHER = 11,
  IS_FOREIGN = (READS | WRITES) << AS_ANOTHER,
};

/* A thread's word for its watches has all that they forbid, and above that how many there are. */
enum { COUNT_OF_WATCHES = 16 };

/* A signature has the bits in each place where the target's ABI passes something. */
enum place {
  INTEGERS = 0,
  FLOATS = 8,
  STACK = 16,
  /* AArch64's register for a result in memory, and x86-64's count of variadic floats. */
  SPECIAL,
  RESULT_INTEGERS,
  RESULT_FLOATS = RESULT_INTEGERS + 2,
  CONVENTION_USED = RESULT_FLOATS + 2,
  PLACES,
};

/* The room that a frame gives the runtime: for each `noalias` pointer, and for `!tbaa`. */
enum { ALIAS_WORDS = 14, TYPED_STORES = 8, TYPED_WORDS = 1 + 4 * TYPED_STORES };
/* NOLINTEND(performance-enum-size) */
