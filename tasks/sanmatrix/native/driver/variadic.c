/* The further arguments of a variadic function: the caller's, and those that `musttail` forwards.
 */
#include "driver.h"
#include <stdarg.h>

enum { ON_THE_STACK = 4 * 8 };

static int taken;

void start_further(void) { taken = 0; }

/* The function may take it for a number or for a pointer. */
uint64_t sanmatrix_word(const char *label) {
  return sanmatrix_value("", AS_INTEGER, 1, 2) ? sanmatrix_pointer(label, 0, 0)
                                               : sanmatrix_value(label, AS_INTEGER, 8, 0);
}

void sanmatrix_list(void *list, int how) {
  sanmatrix_access(list, sizeof(va_list), how, AS_WORDS, 8, 0);
}

/* The source may read the places in which the ABI has put them. */
void sanmatrix_further(void *list) {
#ifdef __x86_64__
  struct {
    unsigned words_taken, doubles_taken;
    char *stack, *registers;
  } *places = list;
  add_object(places->registers, (6 * 8) + (FURTHER_DOUBLES * 16), ARGUMENTS);
  add_object(places->stack, ON_THE_STACK, ARGUMENTS);
#elif defined(__aarch64__)
  struct {
    char *stack, *words_end, *doubles_end;
    int words, doubles;
  } *places = list;
  add_object(places->words_end + places->words, -places->words, ARGUMENTS);
  add_object(places->doubles_end + places->doubles, -places->doubles, ARGUMENTS);
  add_object(places->stack, ON_THE_STACK, ARGUMENTS);
#else
  (void)list;
#endif
}

/* The back end does the reading for a `va_arg` instruction, so only their number can be checked. */
void sanmatrix_takes_further(void) {
  if (++taken > FURTHER_DOUBLES) sanmatrix_give_up("it reads more arguments than it gets");
}

void sanmatrix_note_further(va_list *list) {
  // NOLINTBEGIN(clang-analyzer-valist.Uninitialized): the stub has started it.
  for (int i = 0; i < FURTHER_WORDS; i++) observe("a further word", va_arg(*list, uint64_t), 8);
  for (int i = 0; i < FURTHER_DOUBLES; i++) {
    union {
      double real;
      uint64_t bits;
    } each = {va_arg(*list, double)};
    observe("a further double (its bits)", each.bits, 8);
  }
  // NOLINTEND(clang-analyzer-valist.Uninitialized)
}
