/* Reads libFuzzer's bytes as values. A value takes the same number of bytes whatever it becomes,
 * and may lie among them as it is, so that libFuzzer can put a compared constant there. */
#include "driver.h"
#include <math.h>
#include <string.h>

/* The numbers that the two sides compare with. */
extern const uint64_t sanmatrix_constants[];
extern const uint64_t sanmatrix_constant_count;

static const uint8_t *rest;
static size_t left;

uint64_t mix(uint64_t into, uint64_t value) {
  uint64_t x = (into ^ value) + 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

void start_reading(const uint8_t *data, size_t size) { rest = data, left = size; }

static uint64_t raw(unsigned bytes) {
  uint64_t value = 0;
  size_t size = bytes < left ? bytes : left;
  memcpy(&value, rest, size);
  rest += size, left -= size;
  return value;
}

unsigned choose(void) { return raw(1); }

static uint64_t integer(unsigned bytes) {
  if (bytes == 1) return raw(1);
  unsigned choice = choose();
  uint64_t value = raw(bytes);
  uint64_t near = (uint64_t)((int[]){0, 0, 1, -1}[choice % 4]);
  if (choice < 96) return choice % 24;
  if (choice < 104) return value % 300;
  if (choice < 112) return -(uint64_t)(choice % 8);
  if (choice < 128) return ((uint64_t)1 << ((8 * bytes) - 1 - (value % (8UL * bytes)))) + near;
  if (choice < 176) return sanmatrix_constants[value % sanmatrix_constant_count] + near;
  return value;
}

static uint64_t real(enum type type) {
  static const double special[] = {0.0, -0.0, 1.0, -1.0, 0.5, 1e-310, 1e300, INFINITY, -INFINITY};
  unsigned choice = choose();
  uint64_t bits = raw(type == AS_FLOAT ? 4 : 8);
  double wide = choice < 64 ? special[choice % 9] : (double)(int16_t)bits / (1 << choice % 8);
  if (choice >= 160 && choice < 192)
    memcpy(&wide, &sanmatrix_constants[bits % sanmatrix_constant_count], sizeof wide);
  float narrow = (float)wide;
  if (choice < 192)
    type == AS_FLOAT ? memcpy(&bits, &narrow, sizeof narrow) : memcpy(&bits, &wide, sizeof wide);
  return bits;
}

uint64_t next_value(enum type type, unsigned bytes, uint64_t below) {
  uint64_t value = type == AS_INTEGER ? integer(bytes) : real(type);
  value = below ? value % below : value;
  return bytes < 8 ? value & ((1UL << 8 * bytes) - 1) : value;
}

/* Null, a variable, a place in an earlier input, or a new input, which is then returned too. */
struct object *next_pointer(unsigned how, uint64_t least, uint64_t *address) {
  unsigned choice = choose();
  *address = 0;
  if (choice % 16 >= 14 && !(how & NOT_NULL)) return NULL;
  /* A pointer may hold a number or a tag, and then leads nowhere. */
  if (choice % 16 == 13 && !least && !how) {
    uint64_t number = integer(8);
    *address = number < 4096 || number >> 48 ? number : 1;
    return NULL;
  }
  if (choice % 16 >= 10 && sanmatrix_plain && !(how & EXCLUSIVE) && least <= 256) {
    size_t count = 0;
    while (each_input(count)) count++;
    struct object *other = count ? each_input(count - 1 - (choice / 32 % count)) : NULL;
    size_t offset = (choose() % 64UL) * (choice & 16 ? 8 : 1);
    if (other && !other->exclusive && !other->dead && least <= other->size) {
      *address = (uintptr_t)other->base + (in_arena((uintptr_t)other->start) ? offset : 0);
      return NULL;
    }
  }
  struct object *made = new_input(least);
  if (!made && how & NOT_NULL) sanmatrix_give_up("it needs more memory than an input has");
  if (!made) return NULL;
  made->exclusive = (int)(how & EXCLUSIVE);
  made->unrooted = (int)(how & (UNROOTED | DEAD_ON_UNWIND | DEAD_ON_RETURN));
  *address = (uintptr_t)made->base;
  return made;
}
