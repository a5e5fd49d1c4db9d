/* Notes each program that a process starts, so that one with no note of its own is missed. It also
 * follows a child whose parent cleared its environment, as test harnesses do.
 *
 * The loader takes the last LD_PRELOAD, so one is added at the end, and the witness in the child
 * takes it away again. This may run after vfork, and so allocates nothing. */
#include "witness.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define VARIABLE "LD_PRELOAD="
#define CATCHING_NAME "libsanmatrix-catching.so"

typedef int exec_function(const char *, char *const[], char *const[]);
typedef __typeof__(posix_spawn) spawn_function;

static exec_function *real_execve, *real_execvpe;
static spawn_function *real_spawn, *real_spawnp;
static __typeof__(system) *real_system;
static __typeof__(popen) *real_popen;

static void find_real_functions(void) {
  if (real_spawnp) return;
  find_folder();
  real_execve = (exec_function *)dlsym(RTLD_NEXT, "execve");
  real_execvpe = (exec_function *)dlsym(RTLD_NEXT, "execvpe");
  real_system = (__typeof__(system) *)dlsym(RTLD_NEXT, "system");
  real_popen = (__typeof__(popen) *)dlsym(RTLD_NEXT, "popen");
  real_spawn = (spawn_function *)dlsym(RTLD_NEXT, "posix_spawn");
  real_spawnp = (spawn_function *)dlsym(RTLD_NEXT, "posix_spawnp");
}

static size_t length_of(char *const env[]) {
  size_t count = 0;
  while (env && env[count]) count++;
  return count;
}

/* The library that catches IR, if this process has it. Its children get it as they get us. */
static struct text catching;

static void find_catching(const char *list) {
  for (const char *word = list, *at = list; *at; at++) {
    if (*at == ' ' || *at == ':') word = at + 1;
    if (!starts_with(at, CATCHING_NAME) || at[sizeof CATCHING_NAME - 1] == '.') continue;
    size_t size = (at - word) + sizeof CATCHING_NAME - 1;
    for (catching.size = 0; catching.size < size && size < sizeof catching.bytes; catching.size++)
      catching.bytes[catching.size] = word[catching.size];
  }
}

void prepare_for_children(void) {
  find_real_functions();
  size_t count = length_of(environ);
  for (size_t i = 0; i < count; i++)
    if (starts_with(environ[i], VARIABLE)) find_catching(environ[i] + sizeof VARIABLE - 1);
  if (count && starts_with(environ[count - 1], VARIABLE ADDED)) environ[count - 1] = NULL;
}

/* `copy` has room for `env`, for the restored options and for two more entries. */
static char *const *watched(char *const env[], char *copy[], struct text *entry, char *room) {
  find_real_functions();
  const char *preloaded = "";
  size_t restored = restore_options(env, copy, room);
  size_t count = restored;
  for (char *const *each = env; each && *each; each++) {
    copy[count++] = *each;
    if (starts_with(*each, VARIABLE)) preloaded = *each + sizeof VARIABLE - 1;
  }
  copy[count] = NULL;
  if (contains(preloaded, LIBRARY_NAME)) return restored ? copy : env;
  struct text path;
  in_folder(&path, LIBRARY_NAME);
  entry->size = 0;
  const char *parts[] = {VARIABLE,       ADDED, preloaded, catching.size ? " " : "",
                         catching.bytes, " ",   path.bytes};
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) add(entry, parts[i]);
  copy[count] = entry->bytes;
  copy[count + 1] = NULL;
  return copy;
}

#define WATCH(env)                                                                                 \
  struct text entry;                                                                               \
  char *copy[length_of(env) + MOST_RESTORED + 2];                                                  \
  char room[room_for_options(env)];                                                                \
  (env) = watched(env, copy, &entry, room)

static int exec_with(exec_function **real, const char *path, char *const argv[],
                     char *const env[]) {
  WATCH(env);
  note_fault();
  note_field("exec", path);
  int result = (*real)(path, argv, env);
  note_field("exec-failed", "");
  return result;
}

long exec_at(int folder, const char *path, char *const argv[], char *const env[], int flags) {
  WATCH(env);
  note_field("exec", *path || !argv || !*argv ? path : *argv);
  /* A filter may allow only the call that the program asked for. */
  long result = folder == AT_FDCWD && !flags ? RAW(SYS_execve, path, argv, env)
                                             : RAW(SYS_execveat, folder, path, argv, env, flags);
  note_field("exec-failed", "");
  return result;
}

EXPORTED int execve(const char *path, char *const argv[], char *const env[]) {
  return exec_with(&real_execve, path, argv, env);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const env[]) {
  return exec_with(&real_execvpe, file, argv, env);
}

EXPORTED int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }

EXPORTED int execvp(const char *file, char *const argv[]) { return execvpe(file, argv, environ); }

EXPORTED int execveat(int folder, const char *path, char *const argv[], char *const env[],
                      int flags) {
  errno = (int)-exec_at(folder, path, argv, env, flags);
  return -1;
}

EXPORTED int fexecve(int file, char *const argv[], char *const env[]) {
  return execveat(file, "", argv, env, AT_EMPTY_PATH);
}

/* The environment follows the arguments if `with_env`. */
static int exec_listed(exec_function *exec, const char *path, const char *first, va_list rest,
                       int with_env) {
  size_t count = 0;
  va_list counted;
  va_copy(counted, rest);
  for (const char *word = first; word; word = va_arg(counted, const char *)) count++;
  va_end(counted);
  char *argv[count + 1];
  argv[0] = (char *)first;
  for (size_t i = 1; i <= count; i++) argv[i] = va_arg(rest, char *);
  return exec(path, argv, with_env ? va_arg(rest, char **) : environ);
}

#define LISTED(name, exec, with_env)                                                               \
  EXPORTED int name(const char *path, const char *first, ...) {                                    \
    va_list rest;                                                                                  \
    va_start(rest, first);                                                                         \
    int result = exec_listed(exec, path, first, rest, with_env);                                   \
    va_end(rest);                                                                                  \
    return result;                                                                                 \
  }

LISTED(execl, execve, 0)
LISTED(execle, execve, 1)
LISTED(execlp, execvpe, 0)

static int spawn_with(spawn_function **real, pid_t *pid, const char *path,
                      const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *how,
                      char *const argv[], char *const env[]) {
  WATCH(env);
  pid_t own = 0;
  pid = pid ? pid : &own;
  int error = (*real)(pid, path, actions, how, argv, env);
  if (error) return error;
  struct text note;
  begin_note(&note, "spawned");
  add_field(&note, path);
  add_number_field(&note, *pid);
  end_note(&note);
  return 0;
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *how, char *const argv[], char *const env[]) {
  return spawn_with(&real_spawn, pid, path, actions, how, argv, env);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *how, char *const argv[], char *const env[]) {
  return spawn_with(&real_spawnp, pid, file, actions, how, argv, env);
}

/* These two start their shell inside the C library, with `environ`. */
#define WITH_WATCHED_ENVIRON(statement)                                                            \
  char **own = environ;                                                                            \
  char *const *env = own;                                                                          \
  WATCH(env);                                                                                      \
  if (env != own) environ = (char **)env;                                                          \
  statement;                                                                                       \
  if (env != own) environ = own

EXPORTED int system(const char *command) {
  WITH_WATCHED_ENVIRON(int status = real_system(command));
  return status;
}

EXPORTED FILE *popen(const char *command, const char *mode) {
  WITH_WATCHED_ENVIRON(FILE *stream = real_popen(command, mode));
  return stream;
}
