/* Catches the modules that a compiler optimises and emits through LLVM's C API. */
#include "catching.h"

enum { ASSEMBLY, MOST_MACHINES = 64, MOST_TEXT = 1 << 14 };

/* The C API cannot be asked for these. */
static struct machine {
  ref self;
  int relocation, code_model;
} machines[MOST_MACHINES];

EXPORTED ref LLVMCreateTargetMachine(ref target, const char *triple, const char *cpu,
                                     const char *features, int level, int relocation,
                                     int code_model) {
  static unsigned made;
  ref self = REAL_SELF(LLVMCreateTargetMachine)(target, triple, cpu, features, level, relocation,
                                                code_model);
  for (int i = 0; i < MOST_MACHINES; i++)
    if (machines[i].self == self) machines[i].self = NULL;
  machines[__atomic_fetch_add(&made, 1, __ATOMIC_RELAXED) % MOST_MACHINES] =
      (struct machine){self, relocation, code_model};
  return self;
}

static char *option_of(ref machine, const char *name, const char *getter, char text[MOST_TEXT]) {
  char *value = ((char *(*)(ref))real(getter))(machine);
  (void)snprintf(text, MOST_TEXT, "-%s=%s", name, value);
  REAL(void, LLVMDisposeMessage, char *)(value);
  return text;
}

/* Returns whether it has written the file. The stand-in for `llc` does the work. */
static int emit(ref machine, ref module, int type, char output[PATH_MAX], char **error) {
  static char *const MODELS[] = {"-code-model=large",  "-code-model=tiny",   "-code-model=small",
                                 "-code-model=kernel", "-code-model=medium", "-code-model=large"};
  char folder[PATH_MAX];
  char input[PATH_MAX];
  char texts[3][MOST_TEXT];
  char *words[12] = {"libLLVM",
                     input,
                     "-o",
                     output,
                     type == ASSEMBLY ? "-filetype=asm" : "-filetype=obj",
                     option_of(machine, "mtriple", "LLVMGetTargetMachineTriple", texts[0]),
                     option_of(machine, "mcpu", "LLVMGetTargetMachineCPU", texts[1]),
                     option_of(machine, "mattr", "LLVMGetTargetMachineFeatureString", texts[2])};
  char **next = words + 8;
  for (const struct machine *each = machines; each < machines + MOST_MACHINES; each++) {
    if (each->self != machine || next > words + 8) continue;
    if (each->relocation == 1) *next++ = "-relocation-model=static";
    if (each->code_model > 0 && each->code_model <= 6) *next++ = MODELS[each->code_model - 1];
  }
  if (new_folder(folder) && write_module(module, folder, input)) {
    if (!*output) (void)snprintf(output, PATH_MAX, "%s/output", folder);
    (void)unlink(strncmp(output, "/dev/", 5) ? output : "");
    int is_made = call_stand_in("emitter", words) && access(output, F_OK) == 0;
    (void)unlink(input);
    (void)rmdir(folder);
    if (is_made) return 1;
  }
  const char *why = "sanmatrix could not add its checks to the module";
  account("failed", why);
  if (error) *error = REAL(char *, LLVMCreateMessage, const char *)(why);
  return 0;
}

static int is_for_us(ref machine) {
  char triple[MOST_TEXT];
  if (!catches_the_api()) return 0;
  option_of(machine, "mtriple", "LLVMGetTargetMachineTriple", triple);
#ifdef __x86_64__
  if (strstr(triple, "=x86_64")) return 1;
#else
  if (strstr(triple, "=aarch64")) return 1;
#endif
  account("foreign", strchr(triple, '=') + 1);
  return 0;
}

EXPORTED int LLVMTargetMachineEmitToFile(ref machine, ref module, const char *path, int type,
                                         char **error) {
  char output[PATH_MAX];
  if (!is_for_us(machine))
    return REAL_SELF(LLVMTargetMachineEmitToFile)(machine, module, path, type, error);
  (void)snprintf(output, sizeof output, "%s", path);
  return !emit(machine, module, type, output, error);
}

EXPORTED int LLVMTargetMachineEmitToMemoryBuffer(ref machine, ref module, int type, char **error,
                                                 ref *buffer) {
  char output[PATH_MAX] = "";
  if (!is_for_us(machine))
    return REAL_SELF(LLVMTargetMachineEmitToMemoryBuffer)(machine, module, type, error, buffer);
  if (!emit(machine, module, type, output, error)) return 1;
  int failed = REAL(int, LLVMCreateMemoryBufferWithContentsOfFile, char *, ref *,
                    char **)(output, buffer, error);
  (void)unlink(output);
  return failed;
}

EXPORTED ref LLVMRunPasses(ref module, const char *passes, ref machine, ref options) {
  char held[MOST_TEXT];
  if (catches_the_api()) {
    int fits = snprintf(held, sizeof held, "%s", passes) < MOST_TEXT;
    hold_back(held);
    passes = fits ? held : passes;
    account("passes", passes);
  }
  return REAL_SELF(LLVMRunPasses)(module, passes, machine, options);
}

/* The C API can put only LLVM's own passes into these, and the cell's level replaces them. */
EXPORTED int LLVMRunPassManager(ref manager, ref module) {
  return !catches_the_api() && REAL_SELF(LLVMRunPassManager)(manager, module);
}

EXPORTED int LLVMRunFunctionPassManager(ref manager, ref function) {
  return !catches_the_api() && REAL_SELF(LLVMRunFunctionPassManager)(manager, function);
}
