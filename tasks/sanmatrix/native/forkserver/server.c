// Preloaded into a tool such as clang, this takes the place of its `main`. The tool is then loaded
// and initialised once, and each job is a fork that calls the real `main` with the job's words.
//
// A request is a 32-bit length and that many bytes of words, each ended by a zero. An answer is the
// 32-bit status from waitpid. `forking.py` is the other side.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int (*Main)(int, char **, char **);
typedef int (*Start)(Main, int, char **, void *, void *, void *, void *);

enum { MAX_REQUEST = 1 << 21 };

static Main real_main;

static bool receive(int link, void *into, size_t size) {
  return recv(link, into, size, MSG_WAITALL) == (ssize_t)size;
}

static _Noreturn void work(char *words, uint32_t size) {
  size_t count = 0;
  for (char *word = words; word < words + size; word += strlen(word) + 1) {
    count++;
  }
  char **argv = (char **)calloc(count + 1, sizeof *argv);
  int argc = 0;
  if (!argv) {
    _exit(1);
  }
  for (char *word = words; word < words + size; word += strlen(word) + 1) {
    argv[argc++] = word;
  }
  exit(real_main(argc, argv, environ));
}

static int serve(int argc, char **argv, char **env) {
  (void)argv;
  (void)env;
  const char *number = getenv("SANMATRIX_FORK_LINK");
  // With another count, the tool is a script and this is its interpreter.
  if (argc != 2 || !number) {
    _exit(1);
  }
  int link = (int)strtol(number, NULL, 10);
  unsetenv("SANMATRIX_FORK_LINK");
  unsetenv("LD_PRELOAD");
  uint32_t size = 0;
  while (receive(link, &size, sizeof size) && size < MAX_REQUEST) {
    char *words = calloc((size_t)size + 1, 1);
    pid_t child = words && receive(link, words, size) ? fork() : -1;
    if (child == 0) {
      close(link);
      work(words, size);
    }
    free(words);
    int32_t status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child ||
        send(link, &status, sizeof status, MSG_NOSIGNAL) < 0) {
      break;
    }
  }
  _exit(0);
}

int __libc_start_main(Main entry, int argc, char **argv, void *init, void *fini, void *rtld_fini,
                      void *stack_end) {
  real_main = entry;
  Start start = (Start)dlsym(RTLD_NEXT, "__libc_start_main");
  return start(serve, argc, argv, init, fini, rtld_fini, stack_end);
}
