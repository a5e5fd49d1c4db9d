/* Calls the sides of one function on the inputs that libFuzzer makes. proofs/driver.cpp, stubs.cpp
 * and guards.cpp add the calls of the `sanmatrix_` functions.
 *
 * The source runs first. An input has no shape beforehand: a byte of memory gets its value when the
 * source first reads it, with the type of that read. The source also writes a script of all that
 * could be seen of it. Each target then gets the same values, and is held to that script. */
#pragma once
#include "protocol.h"
#include <stddef.h>
#include <stdint.h>

/* The counted target tells its blocks and volatile accesses, and has the checks that follow poison.
 * The real one is as it ships. */
enum side { SOURCE, COUNTED, REAL };
enum ending { RUNS, RETURNS, STOPS, UNWINDS, CRASHES, HANGS, GAVE_UP, DIFFERS };
enum kind { INPUT, VARIABLE, BLOCK, LOCAL, ARGUMENTS };
/* In place of an entry of the script: none, or that an offset is an address. */
enum { NOBODY = -1, ABSOLUTE = -2 };
enum { FILLER = 0x11, LINE = 400 };

struct object {
  unsigned char *start;
  /* Where the pointer that was given out points. An input has room before that too. */
  unsigned char *base;
  size_t size;
  enum kind kind;
  int dead, constant, internal;
  /* For an input: no other may point into it, and the caller does not look at it afterwards. */
  int exclusive, unrooted;
  /* Which bytes have their value, and the range in which any has had one. NULL if all have. */
  unsigned char *set;
  size_t low, high;
  /* The entry of the argument through which a callee wrote the others, and its address. */
  int writer;
  unsigned char *written_through;
  /* Its name, or where the pointer to it lay. */
  const char *name;
  struct object *holder;
  long held_at;
  unsigned char *first_content;
};

extern enum side side;
/* The byte in memory that was never set. What changes with it is not compared. */
extern unsigned char pattern;
/* Whether the source promises nothing of memory, so that inputs may overlap and callees write. */
extern const int sanmatrix_plain;

_Noreturn void end(enum ending ending);
_Noreturn void sanmatrix_give_up(const char *why);
uint64_t mix(uint64_t state, uint64_t value);

/* inputs.c */
void start_reading(const uint8_t *data, size_t size);
unsigned choose(void);
uint64_t next_value(enum type type, unsigned bytes, uint64_t below);
struct object *next_pointer(unsigned how, uint64_t least, uint64_t *address);

/* objects.c */
void prepare_objects(void);
void forget_objects(void);
/* Gives the inputs their filler again. With `all`, also where the source never came. */
void clear_inputs(int all);
struct object *find(uint64_t address, size_t size);
struct object *each_input(size_t index);
struct object *new_input(size_t least);
struct object *add_object(void *start, size_t size, enum kind kind);
int is_an_address(uint64_t value);
int in_arena(uint64_t address);
void let_callee_write(struct object *object, int entry, unsigned char *from, size_t size);
void sanmatrix_access(void *address, uint64_t size, int how, int type, uint64_t step,
                      uint64_t below);
void name_of(char *text, const struct object *object, uint64_t address);
void check_untouched(void);
uint64_t object_count(void);
void forget_locals(uint64_t depth);

/* script.c */
void start_script(void);
/* Keeps the script aside, and later leaves out of it what the latest run did otherwise. */
void keep_script(void);
int mask_script(void);
void event(const char *label, int is_volatile);
/* Says that a rewritable call starts or ends, and whether the target may have rewritten one. */
void in_rewritable_call(int inside);
int may_be_rewritten(void);
int observe(const char *label, uint64_t value, unsigned bytes);
int observe_pointer(const char *label, uint64_t address, unsigned how, uint64_t size);
void observe_inputs(int only_variables, int unwinding);
uint64_t answer(const char *label, uint64_t value);
void note_write(int writer, long offset, unsigned size, uint64_t value);
void apply_writes(int writer);
void show_input(void);
_Noreturn void differs(const char *format, ...) __attribute__((format(printf, 1, 2)));
extern char difference[3 * LINE];

/* calls.c, library.c and variadic.c */
void start_calls(void);
void drop_kept(void);
void start_further(void);
uint64_t sanmatrix_value(const char *label, int type, unsigned bytes, uint64_t below);
uint64_t sanmatrix_pointer(const char *label, unsigned how, uint64_t least);
void start_heap(void);
uint64_t freed_inputs(void);
