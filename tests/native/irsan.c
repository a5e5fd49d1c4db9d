#include "testing.h"
#include <stdint.h>

/* It reads ASan's shadow, which has no shadow of its own. */
__attribute__((no_sanitize("address"))) static inline unsigned char shadow_of(uintptr_t address);

#include "irsan/aliasing.c"
#include "irsan/calls.c"
#include "irsan/memory.c"
#include "irsan/values.c"
#include "irsan/watches.c"

const void *const __irsan_described[] = {NULL};

static struct site promise, first, second;
static const struct site *culprit;
static char reason[128];
static int reports;
static uint64_t variable;

void __ubsan_ir_broken(struct site *site, const struct site *by, const struct why *why,
                       void *address) {
  assert(site == &promise && address);
  (void)snprintf(reason, sizeof reason, "%s", why ? why->words : "");
  culprit = by;
  reports++;
}

/* Whether there was a report since the last call. */
static int broke(void) {
  int any = reports > 0;
  reports = 0;
  return any;
}

static void addresses_are_told_apart(void) {
  char local = 0;
  char *block = malloc(8);
  assert(__irsan_is_on_heap(block + 7) && !__irsan_is_variable(block));
  assert(__irsan_is_variable(&variable) && !__irsan_is_on_heap(&variable));
  assert(!__irsan_is_variable("constant") && !__irsan_is_variable(&local));
  uint64_t before = freed();
  free(block);
  assert(!__irsan_is_on_heap(block) && freed() >= before + 8);
}

static void bounds_are_those_of_the_block(void) {
  char *block = malloc(13);
  __irsan_extent(&promise, block, 13);
  assert(!broke());
  promise.operands[0] = 0;
  __irsan_extent(&promise, (const char *)UINTPTR_MAX - 99, 8);
  assert(broke());
  __irsan_extent(&promise, block, 14);
  assert(broke());
  assert(!__irsan_outside(block, 13) && !__irsan_outside(block + 13, -13));
  assert(__irsan_outside(block, 14) && __irsan_outside(block, -1));
  free(block);
  __irsan_extent(&promise, block, 1);
  assert(broke());
}

enum { OTHER_READS, OTHER_WRITES, OWN_READS, OWN_WRITES };

/* Whether two accesses of four bytes conflict, if `bytes` are freed between them. */
static int conflicts(unsigned way, unsigned next_way, uintptr_t distance, uint64_t bytes) {
  struct alias_notes notes;
  __irsan_alias_begin(&notes, 1000);
  __irsan_alias(&notes, &promise, &first, 1000, 4, way);
  __irsan_freed += bytes;
  __irsan_alias(&notes, &promise, &second, 1000 + distance, 4, next_way);
  return broke();
}

static void noalias_needs_an_overlap_a_write_and_another_pointer(void) {
  assert(conflicts(OWN_WRITES, OTHER_READS, 3, 0) && culprit == &second);
  assert(conflicts(OTHER_WRITES, OWN_READS, 0, 0) && culprit == &first);
  assert(conflicts(OWN_READS, OTHER_WRITES, 0, 0));
  assert(!conflicts(OWN_WRITES, OTHER_WRITES, 4, 0));
  assert(!conflicts(OWN_READS, OTHER_READS, 0, 0) && !conflicts(OWN_WRITES, OWN_WRITES, 0, 0));
  assert(!conflicts(OWN_WRITES, OTHER_WRITES, 0, FREED_SINCE));
}

static void a_load_is_held_against_the_last_stores_type(void) {
  struct typed_notes notes = {0};
  __irsan_typed_store(&notes, &first, 1000, 8, 63);
  __irsan_typed_load(&notes, &promise, 1008, UINT64_MAX);
  __irsan_typed_load(&notes, &promise, 1000, UINT64_MAX >> 1);
  assert(!broke());
  __irsan_typed_load(&notes, &promise, 1007, 1UL << 63);
  assert(broke() && culprit == &first);
  __irsan_typed_store(&notes, &second, 1004, 4, 0);
  __irsan_typed_load(&notes, &promise, 1000, 1UL << 63);
  assert(!broke());
}

static int changing_breaks_invariance(uint64_t *word) {
  __irsan_invariant(&promise, (char *)word, sizeof *word);
  __irsan_invariant(&promise, (char *)word, sizeof *word);
  assert(!broke());
  ++*word;
  __irsan_invariant(&promise, (char *)word, sizeof *word);
  return broke();
}

static void an_invariant_holds_outside_the_stack(void) {
  uint64_t local = 0;
  assert(changing_breaks_invariance(&variable) && !changing_breaks_invariance(&local));
}

static const uint32_t NARROW[PLACES] = {32}, WIDE[PLACES] = {64};
static const char CODE[4];

/* Out of order, and with two functions at one address. */
__attribute__((used, section("irsan_functions"))) static struct function functions[] = {
    {&CODE[2], &second, WIDE}, {&CODE[2], &second, NARROW}, {&CODE[0], &first, WIDE}};

static int mismatches(struct call call, const void *callee) {
  call.site = &promise;
  __irsan_call(&call, callee);
  return broke();
}

static void a_call_must_give_what_its_callee_takes(void) {
  struct call narrow = {.bits = {32}};
  assert(mismatches(narrow, &CODE[0]) && culprit == &first);
  assert(same(reason, "it takes 64 bits in integer register 1, and gets 32"));
  assert(!mismatches(narrow, &CODE[1]) && !mismatches(narrow, &CODE[2]));
  assert(!mismatches(narrow, &CODE[3]) && !mismatches((struct call){.bits = {64, 64}}, &CODE[0]));
  assert(mismatches((struct call){.bits = {64, [RESULT_INTEGERS] = 8}}, &CODE[0]));
  assert(mismatches((struct call){.bits = {64, [CONVENTION_USED] = 1}}, &CODE[0]));
  assert(same(reason, "its calling convention is another"));
}

static int breaks(uint64_t forbidden, uint64_t deed, const void *address) {
  __irsan_watch(NULL, &promise, __builtin_frame_address(0), forbidden, CODE, 0);
  __irsan_deed(&first, deed, address, 1, CODE, NULL);
  __irsan_unwatch(NULL, 0, __builtin_frame_address(0));
  return broke();
}

static void a_watch_forbids_its_deeds_on_the_callers_memory(void) {
  char local = 0;
  assert(breaks(WRITES, WRITES, &variable) && culprit == &first);
  assert(!breaks(WRITES, READS, &variable) && breaks(WRITES, WRITES, &local));
  assert(!breaks(WRITES | HAS_STACK_ARGUMENTS, WRITES, &local));
  assert(!breaks(READS, READS, "constant"));
  __irsan_deed(&first, WRITES, (char *)&variable, 1, CODE, NULL);
  assert(!broke());
}

static void watches_of_calls_that_were_left_report_nothing(void) {
  for (int i = 0; i < 2 * MOST_WATCHES; i++) __irsan_watch(NULL, &promise, CODE, WRITES, CODE, 0);
  assert(__irsan_watches >> ABOVE_DEEDS == MOST_WATCHES);
  __irsan_deed(&first, WRITES, (char *)&variable, 1, CODE, NULL);
  __irsan_unwatch(NULL, 0, CODE);
  assert(!broke() && __irsan_watches == 0);
}

/* Whether a call captures its argument, if it stores that at `place` and leaves `last` there. */
static int captures(char *place, const void *last) {
  __irsan_watch(CODE, &promise, __builtin_frame_address(0), KEEPS, CODE, 0);
  __irsan_deed(&first, KEEPS, place, (uintptr_t)CODE, CODE, CODE);
  memcpy(place, (const void *)&last, sizeof last);
  __irsan_unwatch(NULL, 0, __builtin_frame_address(0));
  return broke();
}

static void a_copy_that_outlasts_the_call_is_a_capture(void) {
  char *block = malloc(16);
  assert(captures(block, CODE) && !captures(block, NULL));
  /* As in a packed struct. */
  assert(captures(block + 1, CODE));
  free(block);
}

static void a_red_zone_parts_two_objects(void) {
  char *one = malloc(21), *other = malloc(21);
  assert(__irsan_may_be_one_object(one + 20, one) && __irsan_may_be_one_object(one, one + 21));
  assert(!__irsan_may_be_one_object(one + 20, other) &&
         !__irsan_may_be_one_object(other, one + 21));
  assert(__irsan_may_be_one_object(other, one - 8));
  assert(__irsan_is_writable(one + 1) && !__irsan_is_writable("constant"));
  free(one);
  free(other);
}

static void no_write_is_forgotten_among_many(void) {
  struct watch watch = {.forbidden = OVERWRITES};
  static char bytes[100 * WRITTEN_RANGES * 2];
  for (size_t at = 100; at < sizeof bytes; at += 100)
    note_write((struct range){(uintptr_t)&bytes[at], (uintptr_t)&bytes[at + 1], NULL});
  for (size_t at = 100; at < sizeof bytes; at += 100) assert(is_spared(&watch, &bytes[at], 1));
  assert(!is_spared(&watch, &bytes[0], 100) && !is_spared(&watch, &bytes[101], 99));
}

static void only_a_word_that_was_padded_has_a_store(void) {
  static const char words[4 * PADDED_WORDS + 1];
  __irsan_pad(&first, words);
  assert(__irsan_padded_by(words) == &first && !__irsan_padded_by(&words[sizeof words - 1]));
}

int main(void) {
  a_red_zone_parts_two_objects();
  no_write_is_forgotten_among_many();
  only_a_word_that_was_padded_has_a_store();
  addresses_are_told_apart();
  bounds_are_those_of_the_block();
  noalias_needs_an_overlap_a_write_and_another_pointer();
  a_load_is_held_against_the_last_stores_type();
  an_invariant_holds_outside_the_stack();
  a_call_must_give_what_its_callee_takes();
  a_watch_forbids_its_deeds_on_the_callers_memory();
  watches_of_calls_that_were_left_report_nothing();
  a_copy_that_outlasts_the_call_is_a_capture();
}
