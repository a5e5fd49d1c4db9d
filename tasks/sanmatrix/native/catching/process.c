/* Turns a process of `opt`, `llc` or `lli` into its stand-in, and gives a JIT its runtime. */
#include "catching.h"
#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

/* It is set in a process that has started again with the sanitizer's runtime. */
#define GIVEN_A_RUNTIME "SANMATRIX_GIVEN_RUNTIME"

WEAK void LLVMContextCreate(void);
WEAK void __sanitizer_set_report_path(const char *path);
WEAK void __lsan_disable(void);
WEAK void __lsan_enable(void);

/* The link that is preloaded, and the folder of the file that it leads to. */
static const char *preloaded;
static char tools[PATH_MAX];
static __thread __attribute__((tls_model("initial-exec"))) int hides_leaks;

static const char *folder_of_tools(void) {
  Dl_info self;
  if (!*tools && dladdr(tools, &self) && readlink(self.dli_fname, tools, sizeof tools - 1) > 0) {
    preloaded = self.dli_fname;
    *strrchr(tools, '/') = 0;
  }
  return tools;
}

int find_stand_in(const char *tool, char path[PATH_MAX]) {
  (void)snprintf(path, PATH_MAX, "%s/" TOOL_PREFIX "%s", folder_of_tools(), tool);
  return access(path, X_OK) == 0;
}

int catches_the_api(void) {
  char path[PATH_MAX];
  return !getenv(ALREADY_CAUGHT) && find_stand_in("library", path);
}

void account(const char *kind, const char *text) { account_in(folder_of_tools(), kind, text); }

int new_folder(char folder[PATH_MAX]) {
  (void)snprintf(folder, PATH_MAX, "%s/../caught/call-XXXXXX", folder_of_tools());
  return mkdtemp(folder) != NULL;
}

int write_module(ref module, const char *folder, char path[PATH_MAX]) {
  size_t size = 0;
  const char *source = REAL(const char *, LLVMGetSourceFileName, ref, size_t *)(module, &size);
  const char *slash = strrchr(source, '/');
  int start = snprintf(path, PATH_MAX, "%s/", folder);
  const char *name = slash ? slash + 1 : source;
  (void)snprintf(path + start, PATH_MAX - start, "%.100s.bc", *name ? name : "module");
  for (char *at = path + start; *at; at++)
    if (!isalnum((unsigned char)*at) && *at != '.') *at = '_';
  return REAL(int, LLVMWriteBitcodeToFile, ref, const char *)(module, path) == 0;
}

/* A compiler's own handler may take the child's exit code, so the caller also looks at its file. */
int call_stand_in(const char *tool, char *const words[]) {
  char path[PATH_MAX];
  pid_t child = 0;
  int status = 0;
  if (!find_stand_in(tool, path) || posix_spawn(&child, path, NULL, NULL, words, environ)) return 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

/* The cell's runtime has a link beside the one that is preloaded. It leads nowhere if it is not a
 * library, and is absent if the cell has no sanitizer. */
static int find_runtime(char path[PATH_MAX]) {
  char target[PATH_MAX];
  (void)folder_of_tools();
  (void)snprintf(path, PATH_MAX, "%s.runtime", preloaded ? preloaded : "");
  return readlink(path, target, sizeof target) > 0;
}

int prepare_for_a_jit(void) {
  char path[PATH_MAX];
  if (hides_leaks) __lsan_enable();
  hides_leaks = 0;
  if (__sanitizer_set_report_path || !find_runtime(path)) return 1;
  account("failed", "the JIT's process has no sanitizer's runtime. Set preload = true");
  return 0;
}

static int imports_a_jit(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size, (void)unused;
  const char *names = NULL;
  size_t length = 0;
  if (strstr(object->dlpi_name, "libLLVM") || strstr(object->dlpi_name, "libsanmatrix-")) return 0;
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
       part++) {
    const ElfW(Dyn) *entry = (const void *)(object->dlpi_addr + part->p_vaddr);
    for (; part->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
      /* The loader has not moved the addresses of every object. */
      uintptr_t at =
          entry->d_un.d_ptr + (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0);
      if (entry->d_tag == DT_STRTAB) names = (const char *)at;
      if (entry->d_tag == DT_STRSZ) length = entry->d_un.d_val;
    }
  }
  const char *starts[] = {"LLVMOrcLLJITAddLLVMIRModule", "LLVMCreateMCJIT", "LLVMCreateJITCompiler",
                          "LLVMCreateExecutionEngine"};
  for (size_t i = 0; names && i < sizeof starts / sizeof *starts; i++)
    if (memmem(names, length, starts[i], strlen(starts[i]))) return 1;
  return 0;
}

/* A sanitizer's runtime must be there from the start. Nothing of the program has run yet. */
static void start_again_with_runtime(const char *program, char **arguments) {
  char runtime[PATH_MAX];
  char list[4 * PATH_MAX];
  const char *before = getenv("LD_PRELOAD");
  if (!before || !find_runtime(runtime) || access(runtime, R_OK)) return;
  (void)snprintf(list, sizeof list, "%s %s", runtime, before);
  setenv(GIVEN_A_RUNTIME, "1", 1);
  setenv("LD_PRELOAD", list, 1);
  execv(program, arguments);
}

/* Its children start without that runtime, and a compiler's own leaks are not under test. */
static void after_starting_again(void) {
  char *list = getenv("LD_PRELOAD");
  char *rest = list ? strstr(list, ".runtime ") : NULL;
  if (rest) memmove(list, strchr(rest, ' ') + 1, strlen(strchr(rest, ' ')));
  unsetenv(GIVEN_A_RUNTIME);
  hides_leaks = __lsan_disable != NULL;
  if (hides_leaks) __lsan_disable();
}

__attribute__((constructor)) static void at_start(int count, char **arguments) {
  static char program[PATH_MAX];
  char tool[4] = "";
  char path[PATH_MAX];
  int saved = errno;
  if (getenv(GIVEN_A_RUNTIME)) after_starting_again();
  if (count < 1 || getenv(ALREADY_CAUGHT) ||
      readlink("/proc/self/exe", program, sizeof program - 1) <= 0) {
    errno = saved;
    return;
  }
  /* The name may end in a version, as `llc-14` does. */
  const char *name = strrchr(program, '/') + 1;
  if (strlen(name) >= 3 && strspn(name + 3, "-.0123456789") == strlen(name + 3))
    memcpy(tool, name, 3);
  if (*tool && strstr("opt llc lli", tool) && find_stand_in(tool, path)) {
    arguments[0] = program;
    execv(path, arguments);
  }
  if (LLVMContextCreate && !__sanitizer_set_report_path && catches_the_api() &&
      dl_iterate_phdr(imports_a_jit, NULL))
    start_again_with_runtime(program, arguments);
  errno = saved;
}
