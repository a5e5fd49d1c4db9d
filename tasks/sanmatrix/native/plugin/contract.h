/* What irsan's instrumentation and its runtime in ../irsan agree on. It is C and C++. */
#pragma once
/* NOLINTBEGIN(performance-enum-size) */

/* Whether a call or a function is in C, C++ or Rust, whether a function is variadic, and whether a
 * call has a further argument that is a `float`, which those languages would make a `double`. */
enum trait { IS_OBSERVED = 1, IS_VARIADIC = 2, HAS_A_FLOAT = 4 };

/* What an instruction does, and what a promise forbids. */
enum deed {
  READS = 1 << 0,
  WRITES = 1 << 1,
  FREES = 1 << 2,
  /* The same three, where the address comes from a global, or from an argument of the function. */
  OF_A_GLOBAL = 3,
  OF_AN_ARGUMENT = 6,
  /* It stores an argument to memory, or returns one. */
  KEEPS = 1 << 9,
  RETURNS = 1 << 10,
  BY_ARGUMENT = (READS | WRITES | FREES) << OF_AN_ARGUMENT | KEEPS | RETURNS,
  /* It reads or writes, which a promise forbids for one local. */
  TOUCHES = 1 << 11,
  /* It reads or writes, which the notes of a caller's `noalias` pointer are told of. */
  AS_ANOTHER = 12,
  IS_FOREIGN = (READS | WRITES) << AS_ANOTHER,
  /* It reads or writes, which a promise forbids outside the objects of a call's arguments. */
  ELSEWHERE = 14,
  IS_ELSEWHERE = (READS | WRITES) << ELSEWHERE,
  /* It reads or writes through an argument or a global, which a call's `noalias` is about. */
  SHARES = 1 << 16,
  /* It may write. A promise that has this lets a function read back what it wrote. */
  OVERWRITES = 1 << 17,
  /* It ends the process. */
  EXITS = 1 << 18,
  ALL_DEEDS = (1 << 19) - 1,

  /* What else a watch is told: that a constant may be read, that it stands around a call and not
   * inside its callee, and that the callee finds arguments in its caller's frame. */
  SPARES_CONSTANTS = 1 << 19,
  AROUND_A_CALL = 1 << 20,
  HAS_STACK_ARGUMENTS = 1 << 21,
};

/* Above its deeds, a thread's word for its watches has their count, and a deed its argument's
 * index. */
enum { ABOVE_DEEDS = 24 };
/* How many of a call's first arguments a watch can be shown. */
enum { SHOWN_ARGUMENTS = 8 };

/* A signature has the bits in each place where the target's ABI passes something. */
enum place {
  INTEGERS = 0,
  FLOATS = 8,
  STACK = 16,
  /* AArch64's register for a result in memory, and x86-64's count of variadic floats. */
  SPECIAL,
  /* The registers of nest, swiftself, swifterror and swiftasync. */
  CONTEXTS,
  RESULT_INTEGERS = CONTEXTS + 4,
  RESULT_FLOATS = RESULT_INTEGERS + 2,
  CONVENTION_USED = RESULT_FLOATS + 2,
  /* For each integer register and the result: twice the bits that are extended, and 1 if by sign.
   */
  EXTENSIONS,
  RESULT_EXTENSION = EXTENSIONS + 8,
  PLACES,
};

/* How an access stands to a `noalias` pointer. */
enum way { WRITING = 1, THROUGH_IT = 2 };

/* The room that a frame gives the runtime: for each `noalias` pointer, for `!tbaa`, and for each
 * class of accesses with the same scopes. */
enum { ALIAS_WORDS = 21, TYPED_STORES = 8, TYPED_WORDS = 1 + 4 * TYPED_STORES, SCOPED_WORDS = 3 };

/* The notes of a `noalias` pointer begin with a word for each way, which has a bit for each of the
 * bytes that follow the pointer. Then come the pointer, the bytes freed so far and the ways with a
 * range. */
enum { NEAR_BYTES = 64, POINTER_IN_NOTES = 4 };
/* The offset of a site's operands. For an extent that was right, the first is that of ASan's
 * shadow. */
enum { OPERANDS_IN_A_SITE = 32 };

/* What each whole word of padding holds after a store of an aggregate. */
enum { PADDING = 0x5ad1e6b7 };
/* NOLINTEND(performance-enum-size) */
