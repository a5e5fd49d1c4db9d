/* Boundary and seeded random values. */
#include "driver.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

static uint64_t state;
static int shown;

uint64_t mix(uint64_t into, uint64_t value) {
  uint64_t x = (into ^ value) + 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

static uint64_t next(void) { return state = mix(state, 1); }
void seed_inputs(uint64_t seed) { state = seed; }
void show_inputs(int on) { shown = on; }

static int64_t integer(unsigned bits) {
  uint64_t choice = next() % 16;
  uint64_t near = (next() % 3) - 1;
  uint64_t value = next();
  if (choice < 6)
    value %= choice < 3 ? 5 : 40;
  else if (choice < 7)
    value = -(value % 5);
  else if (choice < 9)
    value = ((uint64_t)1 << (bits - 1)) + near;
  else if (choice < 12)
    value = ((uint64_t)1 << (value % bits)) + near;
  else if (choice < 14)
    value >>= next() % 64;
  return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

int64_t sanmatrix_integer(unsigned bits) {
  int64_t value = integer(bits);
  if (shown) printf(" %lld", (long long)value);
  return value;
}

double sanmatrix_real(void) {
  static const double special[] = {0.0, -0.0, 1.0, -1.0, 0.5, 1e-310, 1e300, INFINITY, -INFINITY};
  double value = next() % 3 ? (double)integer(32) / (double)(1 << next() % 8) : special[next() % 9];
  if (shown) printf(" %.17g", value);
  return value;
}

/* Numbers, text or a record with pointers. No two pointers share a buffer, as `noalias` asks. */
void fill(unsigned char *bytes, size_t size) {
  uint64_t style = next() % 6;
  unsigned char *children[4];
  size_t count = 0;
  size_t step = style == 0 ? 1 : style == 1 ? 4 : 8;
  for (size_t at = 0; at < size; at += step) {
    int64_t value =
        style == 0 ? (int64_t)(next() % 12 ? ' ' + (next() % 95) : 0) : integer(8 * step);
    unsigned char *child = style > 2 && count < 4 && next() % 2 ? new_buffer(BUFFER) : NULL;
    if (child) {
      children[count++] = child;
      value = (int64_t)(uintptr_t)child;
    }
    memcpy(bytes + at, &value, size - at < step ? size - at : step);
  }
  for (size_t i = 0; i < count; i++) fill(children[i], BUFFER);
}

void *sanmatrix_pointer(uint64_t least) {
  size_t size = least > BUFFER ? least : BUFFER;
  if (next() % 16 == 0) {
    if (shown) printf(" null");
    return NULL;
  }
  unsigned char *buffer = new_buffer(size);
  if (!buffer) sanmatrix_give_up();
  fill(buffer, size);
  if (shown) printf(" buffer(");
  for (int i = 0; shown && i < 16; i++) printf(i < 15 ? "%02x" : "%02x...)", buffer[i]);
  return buffer;
}
