#include "testing.h"
#include <spawn.h>

#define syscall our_syscall
#define prctl our_prctl
#define abort our_abort
#define execve our_execve
#define execvpe our_execvpe
#define execv our_execv
#define execvp our_execvp
#define execveat our_execveat
#define fexecve our_fexecve
#define execl our_execl
#define execle our_execle
#define execlp our_execlp
#include "witness/calls.c"
#include "witness/leaks.c"
#include "witness/log.c"
#include "witness/notes.c"
#include "witness/options.c"

/* These four are named for their type before they are defined. */
__typeof__(posix_spawn) our_spawn, our_spawnp;
__typeof__(system) our_system;
__typeof__(popen) our_popen;
#define posix_spawn our_spawn
#define posix_spawnp our_spawnp
#define system our_system
#define popen our_popen
#include "witness/children.c"

void note_abort(void) {}
void note_fault(void) {}
void note_leaving(int code) { (void)code; }

/* The notes since the last call, without the numbers of their process, and with `;` after each. */
static const char *notes(void) {
  static char text[1 << 14];
  char *end = text;
  for (const char *at = take_text("notes"); *at; at += 2) {
    for (int field = 0; field < 3; field++) at = strchr(at, '|') + 1;
    while (*at != '\x1e') *end++ = *at++;
    end[-1] = ';';
  }
  *end = 0;
  return text;
}

static void text_is_built_and_searched(void) {
  struct text text = {0};
  add_number(&text, 0);
  add(&text, " ");
  add_number(&text, UINT64_MAX);
  assert(same(text.bytes, "0 18446744073709551615") && text.size == strlen(text.bytes));
  assert(starts_with("abc", "ab") && !starts_with("ab", "abc"));
  assert(contains("aab", "ab") && !contains("aba", "bb") && !contains(NULL, "a"));
}

static void a_note_names_its_process_and_makes_paths_absolute(void) {
  char wanted[4096];
  char here[2048];
  struct text note;
  begin_note(&note, "kind");
  add_path_field(&note, "a");
  add_path_field(&note, "/b");
  assert(end_note(&note) && getcwd(here, sizeof here));
  (void)snprintf(wanted, sizeof wanted, "0|%d|%d|kind|%s/a|/b|\x1e|", getpid(), getppid(), here);
  assert(same(take_text("notes"), wanted));
}

static void a_note_that_is_too_long_is_cut_and_still_ends(void) {
  static char large[5000];
  memset(large, 'x', sizeof large - 1);
  struct text note;
  begin_note(&note, "start");
  for (int i = 0; i < 20; i++) add_field(&note, large);
  assert(end_note(&note) && note.size <= sizeof note.bytes);
  const char *text = take_text("notes");
  assert(same(text + strlen(text) - 4, "x|\x1e|"));
}

static struct text started;

static int failing_exec(const char *path, char *const argv[], char *const env[]) {
  started.size = 0;
  add(&started, path);
  while (*argv) add(&started, " "), add(&started, *argv++);
  while (*env) add(&started, "|"), add(&started, *env++);
  return -1;
}

static void a_child_gets_the_witness_once(void) {
  find_real_functions();
  real_execve = failing_exec;
  assert(execle("/p", "p", "1", NULL, (char *[]){"A=1", NULL}) == -1);
  assert(same(started.bytes, "/p p 1|A=1|LD_PRELOAD= :  ./" LIBRARY_NAME));
  assert(same(notes(), "exec|/p;exec-failed|;"));

  char *argv[] = {"p", NULL};
  execve("/p", argv, NULL);
  assert(same(started.bytes, "/p p|LD_PRELOAD= :  ./" LIBRARY_NAME));
  execve("/p", argv, (char *[]){"LD_PRELOAD=a.so", NULL});
  assert(same(started.bytes, "/p p|LD_PRELOAD=a.so|LD_PRELOAD= : a.so ./" LIBRARY_NAME));
  execve("/p", argv, (char *[]){"LD_PRELOAD=/x/" LIBRARY_NAME, NULL});
  assert(same(started.bytes, "/p p|LD_PRELOAD=/x/" LIBRARY_NAME));
  notes();
}

static void the_child_takes_away_only_what_was_added(void) {
  char **own = environ;
  char *added[] = {"LD_PRELOAD=a.so", "LD_PRELOAD= : a.so b.so", NULL};
  environ = added;
  prepare_for_children();
  prepare_for_children();
  environ = own;
  assert(added[0] && !added[1]);
}

static void a_raw_exec_is_noted_and_sets_errno(void) {
  char *argv[] = {"missing", NULL};
  assert(syscall(SYS_execve, "./missing", argv, NULL, 0L, 0L, 0L) == -1 && errno == ENOENT);
  assert(same(notes(), "exec|./missing;exec-failed|;"));
}

static void a_probe_of_seccomp_installs_no_filter(void) {
  assert(installs_a_filter(SYS_seccomp, (long[6]){SECCOMP_SET_MODE_FILTER, 0, 1}));
  assert(installs_a_filter(SYS_prctl, (long[6]){PR_SET_SECCOMP, SECCOMP_MODE_STRICT}));
  assert(!installs_a_filter(SYS_seccomp, (long[6]){SECCOMP_SET_MODE_FILTER}));
  assert(!installs_a_filter(SYS_seccomp, (long[6]){SECCOMP_SET_MODE_STRICT, 1}));
  assert(!installs_a_filter(SYS_prctl, (long[6]){PR_SET_NAME, 1, 1}));
}

static void only_a_summary_makes_a_report(void) {
  const char *log = "a warning\nSUMMARY: a bug\n";
  assert(has_a_report(log, (long)strlen(log)) && !has_a_report(log, (long)strlen("a warning\n")));
}

/* Block 0 leads to 1, which leads into 2. Blocks 3 and 4 are a cycle. Each is one leak. */
static void leaks_are_owned_or_kin(void) {
  enum { BLOCKS = 5 };
  void **blocks[BLOCKS];
  struct text path;
  name_log();
  own_log(&path);
  FILE *log = fopen(path.bytes, "w");
  for (int i = 0; i < BLOCKS; i++) {
    blocks[i] = (void **)calloc(2, sizeof(void *));
    (void)fprintf(log, "%s leak of 16\n%p (16 bytes)\n", i ? "Indirect" : "Direct", blocks[i]);
  }
  assert(fputs("0x10 (16 bytes)\n0x", log) >= 0 && fclose(log) == 0);
  blocks[0][1] = (void *)blocks[1];
  blocks[1][0] = (void *)&blocks[2][1];
  blocks[2][0] = (void *)&blocks[3][2];
  blocks[3][0] = (void *)blocks[4];
  blocks[4][0] = (void *)blocks[3];
  note_owned_leaks();
  assert(same(notes(), "kin|5|4;owned|1;owned|2;owned|3;"));
  for (int i = 0; i < BLOCKS; i++) free((void *)blocks[i]);
}

static void a_confined_process_says_so_and_notes_no_more(void) {
  char path[64];
  (void)snprintf(path, sizeof path, "marks/0-%d-confined", getpid());
  assert(!is_confined());
  confine();
  assert(is_confined() && access(path, F_OK) == 0);
  assert(!note_field("end", "") && same(notes(), ""));
}

int main(void) {
  add(&folder, "./");
  write_text("notes", "");
  assert(mkdir("logs", 0700) == 0 && mkdir("marks", 0700) == 0);
  text_is_built_and_searched();
  a_note_names_its_process_and_makes_paths_absolute();
  a_note_that_is_too_long_is_cut_and_still_ends();
  a_child_gets_the_witness_once();
  the_child_takes_away_only_what_was_added();
  a_raw_exec_is_noted_and_sets_errno();
  a_probe_of_seccomp_installs_no_filter();
  only_a_summary_makes_a_report();
  leaks_are_owned_or_kin();
  a_confined_process_says_so_and_notes_no_more();
}
