/* Notes what became of the sanitizer in this process: its heap, its options and its log. */
#include "witness.h"
#include <fcntl.h>
#include <stdlib.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

WEAK void *__interceptor_malloc(size_t size);
WEAK void *__interceptor_trampoline_malloc(size_t size);
WEAK const char *__sanitizer_get_report_path(void);
WEAK int __lsan_is_turned_off(void);
WEAK void __tsan_init(void);
WEAK void __sanmatrix_heap_check(void);
WEAK const char *__asan_default_suppressions(void);
WEAK const char *__ubsan_default_suppressions(void);
WEAK const char *__lsan_default_options(void);
WEAK const char *__msan_default_options(void);
WEAK const char *__tsan_default_options(void);
WEAK const char *__ubsan_default_options(void);

/* ASan's shared runtime refuses to start behind us, also where a harness replaced its options. */
WEAK const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

static const struct {
  const char *variable;
  const char *(*hook)(void);
} TOOLS[] = {
    {"ASAN_OPTIONS", __asan_default_options},   {"LSAN_OPTIONS", __lsan_default_options},
    {"MSAN_OPTIONS", __msan_default_options},   {"TSAN_OPTIONS", __tsan_default_options},
    {"UBSAN_OPTIONS", __ubsan_default_options},
};

static int checks_leaks_at_exit = 1, finds_leaks = 1;

static void note_options(const char *kind, const char *options) {
  if (options && *options) note_field(kind, options);
  const char *off[] = {"leak_check_at_exit=0", "leak_check_at_exit=f", "leak_check_at_exit=n"};
  for (size_t i = 0; i < sizeof off / sizeof *off; i++)
    checks_leaks_at_exit &= !contains(options, off[i]);
  for (const char *at = options; at && *at; at++)
    if (starts_with(at, "detect_leaks=")) {
      char value = at[sizeof "detect_leaks"];
      finds_leaks = value != '0' && value != 'f' && value != 'n';
    }
}

static int has_its_own_malloc(void) {
  if (!__sanitizer_get_ownership || malloc == __interceptor_malloc ||
      malloc == __interceptor_trampoline_malloc)
    return 0;
  /* It may only pass the call on. */
  void *block = malloc(1);
  int own = !__sanitizer_get_ownership(block);
  free(block);
  return own;
}

/* A constructor that came before ours may have reported under the name that the options give. */
static void keep_earlier_log(void) {
  struct text from;
  struct text to = {0};
  in_folder(&from, "logs/report.");
  add_number(&from, RAW(SYS_getpid, 0));
  add(&to, log_stem());
  add(&to, "-early.");
  add_number(&to, RAW(SYS_getpid, 0));
  RAW(SYS_renameat, AT_FDCWD, from.bytes, AT_FDCWD, to.bytes);
}

void watch_sanitizer(void) {
  name_log();
  keep_earlier_log();
  /* A harness may set options of its own and so lose our log_path, and TySan ignores that. */
  __sanitizer_set_report_path(log_stem());
  note_field("log-stem", log_stem());
  for (size_t i = 0; i < sizeof TOOLS / sizeof *TOOLS; i++) {
    /* A runtime has the hook of each tool in it. */
    if (!TOOLS[i].hook || (i == 0 && !__asan_init)) continue;
    note_options("hook", TOOLS[i].hook());
    note_options("options", getenv(TOOLS[i].variable));
  }
  /* TSan's hook is hidden, unless the program was linked with the cell's flags. */
  if (__tsan_init && !__tsan_default_options) note_options("options", getenv("TSAN_OPTIONS"));
  /* The other tools say when one of their suppressions matches. */
  if (__asan_default_suppressions && contains(__asan_default_suppressions(), ":"))
    note_field("hook", "suppressions=__asan_default_suppressions");
  if (__ubsan_default_suppressions && contains(__ubsan_default_suppressions(), ":"))
    note_field("hook", "suppressions=__ubsan_default_suppressions");
  if (!has_its_own_malloc()) return;
  struct text note;
  begin_note(&note, "own-malloc");
  add_number_field(&note, (uintptr_t)malloc);
  end_note(&note);
}

static int is_turned_off(void) {
  return !checks_leaks_at_exit || (__lsan_is_turned_off && __lsan_is_turned_off());
}

void check_heaps(void *unused) {
  /* The kernel may have the only pointer to a stack for signals. This copy is a root. */
  static stack_t for_signals;
  (void)unused;
  if (!is_confined()) RAW(SYS_sigaltstack, NULL, &for_signals);
  if (!__sanmatrix_heap_check || is_confined() || !finds_leaks || is_turned_off()) return;
  clear_dead_stack();
  __sanmatrix_heap_check();
  clear_dead_stack();
}

void check_leaks(void) {
  if (is_turned_off()) return;
  note_field("leak-check", "");
  clear_dead_stack();
  __lsan_do_leak_check();
}

void note_report_path(void) {
  if (!__sanitizer_get_report_path) return;
  /* Asking opens the log, and so empties it if it is a forked namesake's in another namespace. */
  struct text own;
  struct stat about;
  own_log(&own);
  int opened = !RAW(SYS_newfstatat, AT_FDCWD, own.bytes, &about, 0);
  const char *path = opened && about.st_size > 1 ? own.bytes : __sanitizer_get_report_path();
  /* An empty log means a lost report, unless only our asking has opened it. */
  long log = opened && !about.st_size ? -1 : open_file(path, O_WRONLY);
  if (log >= 0 && RAW(SYS_lseek, log, 0L, SEEK_END) == 0) RAW(SYS_write, log, "\n", 1L);
  if (log >= 0) RAW(SYS_close, log);
  struct text note;
  begin_note(&note, "log");
  add_path_field(&note, path);
  end_note(&note);
}

WEAK void __asan_get_shadow_mapping(size_t *scale, size_t *offset);

/* Checked code calls this with each block of no bytes, which ASan has given one. */
EXPORTED void __sanmatrix_empty(const void *block) {
  enum { HEAP_REDZONE = 0xfa };
  size_t scale = 0;
  size_t offset = 0;
  if (!__asan_get_shadow_mapping || !__sanitizer_get_ownership(block)) return;
  __asan_get_shadow_mapping(&scale, &offset);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  *(unsigned char *)(((uintptr_t)block >> scale) + offset) = HEAP_REDZONE;
}
