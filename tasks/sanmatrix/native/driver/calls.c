/* What the caller and the stubs do. A stub's call is an event, unless its callee is pure. */
#include "driver.h"
#include <string.h>
#include <unwind.h>

enum { MOST_ANSWERS = 1024, MOST_POINTERS = 64 };

/* The running stub, and the arguments through which it writes. */
static int is_pure, is_volatile, pointer_count;
static uint64_t key;
static struct {
  int entry;
  unsigned how;
  unsigned char *address;
  uint64_t size;
} pointers[MOST_POINTERS];

/* The pointers that callees may have kept. The source also knows whether their objects have ended.
 */
static struct {
  unsigned char *address;
  int has_ended;
} kept[MOST_POINTERS];
static int kept_count;

/* A pure callee gives the same answer to the same arguments, however often it is called. */
static struct {
  uint64_t key, value;
} answers[MOST_ANSWERS];
static int answer_count;

/* What the running functions of the source have promised. */
static unsigned promised;
static int unwound;
static uintptr_t stack_base;

void start_calls(void) {
  is_pure = is_volatile = unwound = kept_count = 0, promised = 0;
  if (side == SOURCE) answer_count = 0;
}

void sanmatrix_begin(void *frame) { stack_base = (uintptr_t)frame; }

void drop_kept(void) {
  for (int i = 0; side == SOURCE && i < kept_count; i++) {
    struct object *object = find((uintptr_t)kept[i].address, 1);
    kept[i].has_ended |= !object || object->dead;
  }
}

uint64_t sanmatrix_frame(unsigned how) {
  uint64_t before = object_count() << 8 | promised;
  promised |= how;
  return before;
}

void sanmatrix_leave(uint64_t before) {
  promised = before & 0xff;
  forget_locals(before >> 8);
  drop_kept();
}

void sanmatrix_enter(const char *label, uint64_t name, int kind) {
  int pure = kind == PURE;
  in_rewritable_call(kind == REWRITABLE);
  is_pure = pure, is_volatile = pointer_count = 0, key = name;
  if (!pure && promised & NO_EVENTS) sanmatrix_give_up("a function that is declared pure is not");
  if (!pure) event(label, 0);
}

void sanmatrix_volatile(const char *label) {
  is_pure = 0, is_volatile = 1;
  event(label, 1);
}

void sanmatrix_note_pointer(const char *label, unsigned char *pointer, unsigned how,
                            uint64_t size) {
  uint64_t address = (uintptr_t)pointer;
  if (is_pure) {
    key = mix(key, is_an_address(address) ? 1 : address);
    return;
  }
  int entry = observe_pointer(label, address, how, size);
  if (pointer_count == MOST_POINTERS || is_volatile) return;
  pointers[pointer_count].entry = entry, pointers[pointer_count].how = how;
  pointers[pointer_count].address = pointer, pointers[pointer_count++].size = size;
}

/* A number may be the address of a local, as for ioctl. */
void sanmatrix_note(const char *label, uint64_t value, unsigned bytes, unsigned how) {
  if (is_pure)
    key = mix(key, is_an_address(value) ? 1 : value);
  else if (bytes == 8 && how && !in_arena(value))
    observe_pointer(label, value, how, 0);
  else
    observe(label, value, bytes);
}

static void let_it_write(void) {
  int writes = side == SOURCE && pointer_count && choose() % 4 != 3;
  for (int i = 0; i < pointer_count; i++) {
    apply_writes(pointers[i].entry);
    unsigned char *address = pointers[i].address;
    uint64_t size = pointers[i].how & FILLS ? pointers[i].size : 0;
    struct object *object = side == SOURCE ? find((uintptr_t)address, size ? size : 1) : NULL;
    int may = object && !object->dead && !object->constant && object->kind != VARIABLE;
    if (side == SOURCE && size && !may) sanmatrix_give_up("it leaves the memory that it has");
    /* No promise can forbid a callee to fill what was never set. */
    int unset = may && object->kind == LOCAL && address == object->start;
    for (size_t at = 0; unset && at < object->size; at++) unset = address[at] == pattern;
    if (size ? may : may && writes && pointers[i].how & CHANGES && (sanmatrix_plain || unset))
      let_callee_write(object, pointers[i].entry, address, size);
  }
}

/* One call in four also writes to a variable that other modules see, or through a kept pointer. */
static void reach_further(void) {
  size_t variables = 0;
  while (each_input(variables) && !in_arena((uintptr_t)each_input(variables)->start)) variables++;
  size_t every = variables + kept_count;
  size_t which = side == SOURCE && every && choose() % 4 == 1 ? choose() % every : every;
  if (which < variables ? each_input(which)->internal
                        : which < every && kept[which - variables].has_ended)
    which = every;
  which = answer("", which < every ? which : SIZE_MAX);
  if (which >= every) return;
  unsigned char *address =
      which < variables ? each_input(which)->start : kept[which - variables].address;
  sanmatrix_note_pointer(which < variables ? each_input(which)->name : "a pointer that it kept",
                         address, CHANGES, 0);
}

static _Unwind_Reason_Code at_frame(int version, _Unwind_Action actions,
                                    _Unwind_Exception_Class kind,
                                    struct _Unwind_Exception *exception,
                                    struct _Unwind_Context *context, void *unused) {
  (void)version, (void)kind, (void)exception, (void)unused;
  if (actions & _UA_END_OF_STACK) end(CRASHES);
  if (_Unwind_GetCFA(context) >= stack_base) end(UNWINDS);
  return _URC_NO_REASON;
}

/* The stub has noted its arguments. The script tells a target whether it returns. */
void sanmatrix_called(unsigned how) {
  static struct _Unwind_Exception exception;
  if (is_pure) return;
  if (side != SOURCE || how & SEES_VARIABLES) observe_inputs(1, 0);
  if (how & CHANGES_ANYTHING && sanmatrix_plain) reach_further();
  let_it_write();
  for (int i = 0; i < pointer_count && kept_count < MOST_POINTERS; i++)
    if (pointers[i].how & MAY_KEEP)
      kept[kept_count].address = pointers[i].address, kept[kept_count++].has_ended = 0;
  drop_kept();
  int may_unwind = side == SOURCE && how & MAY_UNWIND && !(promised & NO_UNWINDING) && !unwound;
  enum ending ending = how & NEVER_RETURNS ? STOPS : RUNS;
  ending = answer("", may_unwind && choose() % 8 == 7 ? UNWINDS : ending);
  in_rewritable_call(0);
  if (ending == STOPS) end(STOPS);
  if (ending != UNWINDS) return;
  unwound = 1;
  memset(&exception, 0, sizeof exception);
  _Unwind_ForcedUnwind(&exception, at_frame, NULL);
  end(CRASHES);
}

static int recall(uint64_t *value) {
  key = mix(key, 1);
  for (int i = 0; is_pure && i < answer_count; i++)
    if (answers[i].key == key) return *value = answers[i].value, 1;
  /* A target may call a pure function where it does not need the result. */
  *value = 0;
  return side != SOURCE;
}

static uint64_t give(const char *label, uint64_t value) {
  if (!is_pure) return answer(label, value);
  if (side != SOURCE) return value;
  if (answer_count == MOST_ANSWERS) sanmatrix_give_up("it does more than can be noted");
  answers[answer_count].key = key, answers[answer_count++].value = value;
  return value;
}

uint64_t sanmatrix_value(const char *label, int type, unsigned bytes, uint64_t below) {
  uint64_t value = 0;
  if (recall(&value)) return is_pure ? value : give(label, value);
  value = next_value(type, bytes, below);
  unsigned unused = type == AS_INTEGER ? 64 - (8 * bytes) : 0;
  return give(label, (int64_t)(value << unused) >> unused);
}

uint64_t sanmatrix_pointer(const char *label, unsigned how, uint64_t least) {
  uint64_t address = 0;
  if (recall(&address)) return is_pure ? address : give(label, address);
  struct object *made = next_pointer(how, least, &address);
  if (made) made->name = label;
  if (made && how & COPIED) sanmatrix_access(made->base, least, READS, AS_WORDS, 8, 0);
  if (made && how & UNSET) {
    sanmatrix_access(made->base, least, WRITES, AS_WORDS, 8, 0);
    memset(made->base, pattern, least);
  }
  return give(label, address);
}

void sanmatrix_returned(void) {
  /* A pointer in the result may still lead to such an argument. */
  struct object *each = NULL;
  for (size_t i = 0; side == SOURCE && (each = each_input(i)); i++)
    each->dead |= !!(each->unrooted & DEAD_ON_RETURN);
  is_pure = is_volatile = pointer_count = 0;
  event("returns", 0);
}
