/* emitter LIBLLVM MODULE OBJECT optimises and emits a module, as a compiler on LLVM's C API does.
 */
#include <dlfcn.h>
#include <stddef.h>

typedef void *ref;
#define CALL(result, name, ...) ((result (*)(__VA_ARGS__))dlsym(llvm, #name))

int main(int count, char **words) {
  void *llvm = count == 4 ? dlopen(words[1], RTLD_LAZY) : NULL;
  if (!llvm) return 2;
#ifdef __x86_64__
  CALL(void, LLVMInitializeX86TargetInfo, void)();
  CALL(void, LLVMInitializeX86Target, void)();
  CALL(void, LLVMInitializeX86TargetMC, void)();
  CALL(void, LLVMInitializeX86AsmPrinter, void)();
#else
  CALL(void, LLVMInitializeAArch64TargetInfo, void)();
  CALL(void, LLVMInitializeAArch64Target, void)();
  CALL(void, LLVMInitializeAArch64TargetMC, void)();
  CALL(void, LLVMInitializeAArch64AsmPrinter, void)();
#endif
  ref text = NULL;
  ref module = NULL;
  ref target = NULL;
  char *error = NULL;
  char *triple = CALL(char *, LLVMGetDefaultTargetTriple, void)();
  ref context = CALL(ref, LLVMContextCreate, void)();
  if (CALL(int, LLVMCreateMemoryBufferWithContentsOfFile, char *, ref *, char **)(words[2], &text,
                                                                                  &error) ||
      CALL(int, LLVMParseIRInContext, ref, ref, ref *, char **)(context, text, &module, &error) ||
      CALL(int, LLVMGetTargetFromTriple, char *, ref *, char **)(triple, &target, &error))
    return 1;
  ref machine = CALL(ref, LLVMCreateTargetMachine, ref, char *, char *, char *, int, int,
                     int)(target, triple, "", "", 2, 2, 0);
  ref options = CALL(ref, LLVMCreatePassBuilderOptions, void)();
  return CALL(ref, LLVMRunPasses, ref, char *, ref, ref)(module, "default<O2>", machine, options) ||
         CALL(int, LLVMTargetMachineEmitToFile, ref, ref, char *, int,
              char **)(machine, module, words[3], 1, &error);
}
