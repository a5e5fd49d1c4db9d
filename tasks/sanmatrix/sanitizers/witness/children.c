/* Follows a child whose parent cleared its environment, as test harnesses do.
 *
 * The loader takes the last LD_PRELOAD, so one is added at the end, and the witness in the child
 * takes it away again. This may run after vfork, and so allocates nothing. */
#include "witness.h"
#include <dlfcn.h>
#include <spawn.h>
#include <unistd.h>

#define VARIABLE "LD_PRELOAD="
/* Both are separators, so this names no library. */
#define ADDED " : "

typedef int exec_function(const char *, char *const[], char *const[]);
typedef __typeof__(posix_spawn) spawn_function;

static exec_function *real_execve, *real_execvpe;
static spawn_function *real_spawn, *real_spawnp;

static void find_real_functions(void) {
  if (real_spawnp) return;
  find_folder();
  real_execve = (exec_function *)dlsym(RTLD_NEXT, "execve");
  real_execvpe = (exec_function *)dlsym(RTLD_NEXT, "execvpe");
  real_spawn = (spawn_function *)dlsym(RTLD_NEXT, "posix_spawn");
  real_spawnp = (spawn_function *)dlsym(RTLD_NEXT, "posix_spawnp");
}

static size_t length_of(char *const env[]) {
  size_t count = 0;
  while (env && env[count]) count++;
  return count;
}

void prepare_for_children(void) {
  find_real_functions();
  size_t count = length_of(environ);
  if (count && starts_with(environ[count - 1], VARIABLE ADDED)) environ[count - 1] = NULL;
}

/* `copy` has room for two more entries than `env`. */
static char *const *watched(char *const env[], char *copy[], struct text *entry) {
  find_real_functions();
  const char *preloaded = "";
  size_t count = 0;
  for (; env && env[count]; count++) {
    copy[count] = env[count];
    if (starts_with(env[count], VARIABLE)) preloaded = env[count] + sizeof VARIABLE - 1;
  }
  if (contains(preloaded, LIBRARY_NAME)) return env;
  struct text path;
  in_folder(&path, LIBRARY_NAME);
  entry->size = 0;
  const char *parts[] = {VARIABLE ADDED, preloaded, " ", path.bytes};
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) add(entry, parts[i]);
  copy[count] = entry->bytes;
  copy[count + 1] = NULL;
  return copy;
}

#define WATCH(env)                                                                                 \
  struct text entry;                                                                               \
  char *copy[length_of(env) + 2];                                                                  \
  (env) = watched(env, copy, &entry)

EXPORTED int execve(const char *path, char *const argv[], char *const env[]) {
  WATCH(env);
  return real_execve(path, argv, env);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const env[]) {
  WATCH(env);
  return real_execvpe(file, argv, env);
}

EXPORTED int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }

EXPORTED int execvp(const char *file, char *const argv[]) { return execvpe(file, argv, environ); }

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *how, char *const argv[], char *const env[]) {
  WATCH(env);
  return real_spawn(pid, path, actions, how, argv, env);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *how, char *const argv[], char *const env[]) {
  WATCH(env);
  return real_spawnp(pid, file, actions, how, argv, env);
}
