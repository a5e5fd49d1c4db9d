#include "testing.h"

#include "union/report.c"
#include "union/runtime.c"

#include <link.h>
#include <malloc.h>
#define free our_free
#define realloc our_realloc
#define mmap our_mmap
#define munmap our_munmap
#define pthread_create our_pthread_create
#define dlclose our_dlclose
#include "union/reuse.c"

#define LEVEL(member, nests, type, layout) "U\tU\t" member "\t8\t" nests "\t" type "\t" layout "\n"
static const char *const INTEGER = LEVEL("i", "0", "i4", "");
static const char *const REAL = LEVEL("f", "0", "f4", "");
static const char *const NESTING = LEVEL("n", "1", "i4", "");
static const char *const TWO_INTEGERS = LEVEL("a", "0", "i4", "4:i4,8:i4,");
static const char *const INTEGER_AND_REAL = LEVEL("b", "0", "i4", "4:i4,8:f4,");

static uint32_t lines;

static struct Site site_of(const char *path, int is_store) {
  static const uint32_t start[] = {0};
  struct Site site = {.is_store = is_store, .line = ++lines, .path = path, .offsets = start};
  site.file = "a.cpp", site.function = "f";
  __unionsan_register((struct Site *[]){&site}, 1);
  return site;
}

static void store(char *whole, size_t offset, size_t size, const char *path) {
  struct Site site = site_of(path, 1);
  memset(whole + offset, 1, size);
  __unionsan_stamp(whole + offset, size, &site, whole, 8, NULL, 0);
}

static const char *said_at(const char *address, struct Site site) {
  char log[32];
  __unionsan_check((const uint8_t *)address, 4, &site);
  (void)snprintf(log, sizeof log, "a log.%d", getpid());
  return take_text(log);
}

static int is_reported(const char *whole, uint32_t offset, const char *path) {
  struct Site site = site_of(path, 0);
  site.offsets = &offset;
  return strstr(said_at(whole + offset, site), "runtime error") != NULL;
}

static void only_a_read_of_another_member_is_reported(void) {
  static char value[8];
  assert(!is_reported(value, 0, REAL));
  store(value, 0, 4, INTEGER);
  assert(!is_reported(value, 0, INTEGER) && !is_reported(value, 4, REAL));
  assert(strstr(said_at(value, site_of(REAL, 0)),
                "error: read of inactive member 'f' of union 'U'; the active member is 'i'\n"));
  /* Code that is not instrumented writes. */
  value[2]++;
  assert(!is_reported(value, 0, REAL));
}

static void a_store_forgets_the_rest_of_the_old_member(void) {
  static char value[8];
  store(value, 0, 8, INTEGER);
  store(value, 0, 4, REAL);
  assert(is_reported(value, 0, INTEGER) && !__unionsan_is_stamped(value + 4, 4));
}

static void the_common_initial_sequence_may_be_read(void) {
  static char value[8];
  store(value, 0, 8, TWO_INTEGERS);
  assert(!is_reported(value, 0, INTEGER_AND_REAL) && is_reported(value, 4, INTEGER_AND_REAL));
  assert(common_end("4:i4,8:i4,", "4:i4,") == 4 && common_end("4:i4,", "") == 0);
}

static void a_copy_carries_the_member_unless_unions_nest(void) {
  static char value[8];
  static char copy[8];
  store(value, 0, 4, INTEGER);
  __unionsan_carry(memcpy(copy, value, 8), value, 8);
  assert(is_reported(copy, 0, REAL));
  store(value, 0, 4, NESTING);
  __unionsan_carry(copy, value, 8);
  assert(is_reported(value, 0, REAL) && !__unionsan_is_stamped(copy, 8));
}

static void forgetting_a_large_range_spares_its_neighbours(void) {
  static char area[8 * PAGE];
  size_t end = sizeof area - 8;
  for (size_t at = 0; at <= end; at += PAGE / 2) store(area + at, 0, 8, INTEGER);
  store(area + end, 0, 8, INTEGER);
  __unionsan_forget(area + 1, sizeof area - 2);
  assert(!__unionsan_is_stamped(area + 1, sizeof area - 2));
  assert(__unionsan_is_stamped(area, 1) && __unionsan_is_stamped(area + sizeof area - 1, 1));
}

static void only_an_uninstrumented_callee_makes_a_union_unknown(void) {
  static char value[8];
  static _Alignas(32) const uint64_t code[] = {INSTRUMENTED_MARK, 0, 0};
  store(value, 0, 4, INTEGER);
  __unionsan_hand((const char *)&code[1], value, 0);
  assert(__unionsan_is_stamped(value, 4));
  __unionsan_hand((const char *)&code[2], value, 0);
  assert(!__unionsan_is_stamped(value, 4));
}

static void memory_that_is_given_back_is_forgotten(void) {
  char *block = malloc(8);
  store(block, 0, 8, INTEGER);
  free(block);
  assert(!__unionsan_is_stamped(block, 8));
  char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  store(page + 4088, 0, 8, INTEGER);
  assert(munmap(page, 1) == 0 && !__unionsan_is_stamped(page, 4096));
}

static void a_place_is_reported_once_for_all_its_sites(void) {
  static char value[8];
  store(value, 0, 4, INTEGER);
  struct Site site = site_of(REAL, 0);
  assert(*said_at(value, site));
  assert(!*said_at(value, site));
}

static void options_make_c_strict_and_suppress(void) {
  static char value[8];
  store(value, 0, 4, INTEGER);
  struct Site site = site_of(REAL, 0);
  site.is_c = 1;
  assert(strstr(said_at(value, site), "(legal in C)"));
  write_text("rules", "other:f\n" KIND ":^a.c$\n" KIND ":^quiet*[1]\r\n");
  parse("strict_c=1, suppressions=\"rules\"");
  site.line = ++lines;
  assert(strstr(said_at(value, site), "runtime error"));
  site.line = ++lines, site.function = "quietly[1]()";
  assert(!*said_at(value, site));
}

int main(void) {
  /* These reports are expected, and must not reach the cell's log. */
  parse("log_path='a log'");
  only_a_read_of_another_member_is_reported();
  a_store_forgets_the_rest_of_the_old_member();
  the_common_initial_sequence_may_be_read();
  a_copy_carries_the_member_unless_unions_nest();
  forgetting_a_large_range_spares_its_neighbours();
  only_an_uninstrumented_callee_makes_a_union_unknown();
  memory_that_is_given_back_is_forgotten();
  a_place_is_reported_once_for_all_its_sites();
  options_make_c_strict_and_suppress();
}
