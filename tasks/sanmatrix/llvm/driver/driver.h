/* Calls one function on many inputs, and prints what each call did. proofs/driver.cpp and
 * proofs/guards.cpp add the calls to the `sanmatrix_` functions. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { BUFFER = 256, BUFFERS = 48 };
enum role { CONSTANT, PRIVATE, SHARED };

/* The byte in memory that was never set. */
extern unsigned char pattern;

_Noreturn void sanmatrix_give_up(void);
uint64_t mix(uint64_t state, uint64_t value);

/* inputs.c: the same for both sides. */
void seed_inputs(uint64_t seed);
void show_inputs(int on);
void fill(unsigned char *bytes, size_t size);

/* objects.c: the buffers, variables, heap blocks and locals of one call. */
void prepare_objects(void);
void reset_objects(void);
unsigned char *new_buffer(size_t size);
/* The same number on both sides for the same place, with the content of a heap block. */
uint64_t portable(uint64_t address);
uint64_t memory_digest(void);
