/* The numbers that the plugin passes to the driver. */
#pragma once

// NOLINTBEGIN(performance-enum-size): C reads this too.
/* What a read takes memory for. Each word of a copy may be a number or a pointer. */
enum type { AS_INTEGER, AS_POINTER, AS_FLOAT, AS_DOUBLE, AS_EXTENDED, AS_WORDS };
enum access { CHECKS, READS, WRITES };
/* No callee names an internal variable, and no input may point to one whose address stays in. */
enum variable { CONSTANT = 1, SHARED = 2, INTERNAL = 4, NOT_POINTED_TO = 8 };
/* Of a pointer that the function gets. */
enum input {
  NOT_NULL = 1,
  EXCLUSIVE = 2,
  UNROOTED = 4,
  UNSET = 8,
  COPIED = 16,
  DEAD_ON_UNWIND = 32,
  DEAD_ON_RETURN = 64
};
/* What a callee may do through a pointer. */
enum argument { SEES = 1, FOLLOWS = 2, CHANGES = 4, FILLS = 8, SEES_A_COPY = 16, MAY_KEEP = 32 };
/* Whether the optimiser must keep a call as it is, may remove it, or may put other code there. */
enum call { EVENTFUL, PURE, REWRITABLE };
/* What a variadic function gets besides its parameters. At least four words are on the stack. */
enum { FURTHER_WORDS = 12, FURTHER_DOUBLES = 8 };
enum callee { SEES_VARIABLES = 1, MAY_UNWIND = 2, NEVER_RETURNS = 4, CHANGES_ANYTHING = 8 };
/* What a function of the source promises of its callees. */
enum frame { NO_UNWINDING = 1, NO_EVENTS = 2 };
// NOLINTEND(performance-enum-size)
