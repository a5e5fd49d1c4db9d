/* Catches the modules of ORC and MCJIT.
 *
 * At the first look-up after some were added, they become a shared library, which then answers the
 * look-ups. So their globals are checked, and their frames have lines, as in any program. */
#include "catching.h"
#include <dlfcn.h>
#include <pthread.h>

enum { MOST_WAITING = 256, MOST_LIBRARIES = 1 << 16, MOST_MAPPINGS = 1 << 14 };

static struct waiting {
  /* ORC's modules come in a holder, which we must dispose of. */
  ref engine, module, holder;
} waiting[MOST_WAITING];
static struct library {
  ref engine;
  void *handle;
} libraries[MOST_LIBRARIES];
/* MCJIT cannot be asked for these before it has compiled something. */
static struct mapping {
  ref engine;
  uint64_t address;
  char name[240];
} mappings[MOST_MAPPINGS];
static int waiting_count, library_count, mapping_count;
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

EXPORTED ref LLVMOrcLLJITLookup(ref jit, uint64_t *address, const char *name);

static const char *name_of(ref value) { return REAL(const char *, LLVMGetValueName, ref)(value); }

static int is_declared(ref value) { return REAL(int, LLVMIsDeclaration, ref)(value); }

static ref defined_in(ref module, const char *name) {
  ref found = REAL(ref, LLVMGetNamedFunction, ref, const char *)(module, name);
  if (!found) found = REAL(ref, LLVMGetNamedGlobal, ref, const char *)(module, name);
  return found && !is_declared(found) ? found : NULL;
}

/* The newest definition counts. What a library only links, such as the C library, does not. */
static uint64_t in_our_libraries(ref engine, const char *name) {
  for (int i = library_count; i-- > 0;) {
    Dl_info holder;
    void *found = libraries[i].engine == engine ? real_dlsym(libraries[i].handle, name) : NULL;
    if (found && dladdr(found, &holder) && strstr(holder.dli_fname, "/caught/call-"))
      return (uintptr_t)found;
  }
  return 0;
}

/* What the engine would have linked the name to, if the system's loader will not find the same. */
static uint64_t address_for(const struct waiting *user, const char *name) {
  for (const struct waiting *each = waiting; each < waiting + waiting_count; each++)
    if (each->engine == user->engine && defined_in(each->module, name)) return 0;
  uint64_t address = in_our_libraries(user->engine, name);
  for (int i = mapping_count; !address && i-- > 0;)
    if (mappings[i].engine == user->engine &&
        !strncmp(mappings[i].name, name, sizeof mappings->name - 1))
      address = mappings[i].address;
  if (!address && !user->holder)
    address = REAL(uint64_t, LLVMSearchForAddressOfSymbol, const char *)(name);
  ref error =
      address || !user->holder ? NULL : REAL_SELF(LLVMOrcLLJITLookup)(user->engine, &address, name);
  if (error) REAL(void, LLVMConsumeError, ref)(error);
  return error || address == (uintptr_t)real_dlsym(RTLD_DEFAULT, name) ? 0 : address;
}

static void bind_each(const struct waiting *user, ref copy, const char *first, const char *next) {
  ref context = REAL(ref, LLVMGetModuleContext, ref)(copy);
  ref word = REAL(ref, LLVMInt64TypeInContext, ref)(context);
  for (ref each = ((ref (*)(ref))real(first))(copy); each;
       each = ((ref (*)(ref))real(next))(each)) {
    int is_used = REAL(ref, LLVMGetFirstUse, ref)(each) && strncmp(name_of(each), "llvm.", 5) != 0;
    uint64_t address = is_used && is_declared(each) ? address_for(user, name_of(each)) : 0;
    if (!address) continue;
    ref number = REAL(ref, LLVMConstInt, ref, uint64_t, int)(word, address, 0);
    ref pointer = REAL(ref, LLVMConstIntToPtr, ref, ref)(number, REAL(ref, LLVMTypeOf, ref)(each));
    REAL(void, LLVMReplaceAllUsesWith, ref, ref)(each, pointer);
  }
}

/* `wanted` is about to be looked up, which MCJIT allows whatever its linkage. */
static int write_bound(const struct waiting *each, const char *wanted, char path[PATH_MAX]) {
  char folder[PATH_MAX];
  ref copy = REAL(ref, LLVMCloneModule, ref)(each->module);
  ref asked = defined_in(copy, wanted);
  if (asked && !each->holder) REAL(void, LLVMSetLinkage, ref, int)(asked, 0);
  bind_each(each, copy, "LLVMGetFirstFunction", "LLVMGetNextFunction");
  bind_each(each, copy, "LLVMGetFirstGlobal", "LLVMGetNextGlobal");
  int is_written = new_folder(folder) && write_module(copy, folder, path);
  REAL(void, LLVMDisposeModule, ref)(copy);
  return is_written;
}

/* Forgets that module, or with NULL all of the engine's. */
static void stop_waiting(ref engine, ref module) {
  int kept = 0;
  pthread_mutex_lock(&mutex);
  for (const struct waiting *each = waiting; each < waiting + waiting_count; each++)
    if (each->engine != engine || (module && each->module != module))
      waiting[kept++] = *each;
    else if (each->holder)
      REAL(void, LLVMOrcDisposeThreadSafeModule, ref)(each->holder);
  waiting_count = kept;
  pthread_mutex_unlock(&mutex);
}

static void load_the_waiting(ref engine, const char *wanted) {
  static char paths[MOST_WAITING][PATH_MAX];
  char folder[PATH_MAX];
  char library[PATH_MAX + 16];
  char *words[MOST_WAITING + 3] = {"libLLVM", library};
  int count = 0;
  int is_sound = 1;
  for (const struct waiting *each = waiting; each < waiting + waiting_count; each++) {
    if (each->engine != engine) continue;
    is_sound &= write_bound(each, wanted, paths[count]);
    words[2 + count] = paths[count];
    count++;
  }
  if (!count) return;
  stop_waiting(engine, NULL);
  is_sound = is_sound && prepare_for_a_jit() && new_folder(folder);
  if (is_sound) (void)snprintf(library, sizeof library, "%s/jit.so", folder);
  void *handle = is_sound && call_stand_in("library", words) ? dlopen(library, RTLD_LAZY) : NULL;
  if (handle && library_count < MOST_LIBRARIES) {
    libraries[library_count++] = (struct library){engine, handle};
  } else {
    const char *why = is_sound ? dlerror() : NULL;
    account("failed", why ? why : "the JIT's modules could not be built");
  }
}

static uint64_t look_up(ref engine, const char *name) {
  pthread_mutex_lock(&mutex);
  load_the_waiting(engine, name);
  uint64_t address = in_our_libraries(engine, name);
  pthread_mutex_unlock(&mutex);
  return address;
}

static void add(ref engine, ref module, ref holder) {
  if (!catches_the_api()) return;
  pthread_mutex_lock(&mutex);
  if (waiting_count == MOST_WAITING) load_the_waiting(waiting[0].engine, "");
  waiting[waiting_count++] = (struct waiting){engine, module, holder};
  pthread_mutex_unlock(&mutex);
}

static void forget(ref engine) {
  pthread_mutex_lock(&mutex);
  stop_waiting(engine, NULL);
  for (int i = 0; i < library_count; i++)
    if (libraries[i].engine == engine) libraries[i].engine = NULL;
  int kept = 0;
  for (int i = 0; i < mapping_count; i++)
    if (mappings[i].engine != engine) mappings[kept++] = mappings[i];
  mapping_count = kept;
  pthread_mutex_unlock(&mutex);
}

static ref note_module(void *to, ref module) {
  *(ref *)to = module;
  return NULL;
}

static ref add_held(ref jit, ref holder) {
  ref module = NULL;
  REAL(ref, LLVMOrcThreadSafeModuleWithModuleDo, ref, ref (*)(void *, ref),
       void *)(holder, note_module, (void *)&module);
  add(jit, module, holder);
  return NULL;
}

EXPORTED ref LLVMOrcLLJITAddLLVMIRModule(ref jit, ref library, ref holder) {
  if (catches_the_api()) return add_held(jit, holder);
  return REAL_SELF(LLVMOrcLLJITAddLLVMIRModule)(jit, library, holder);
}

EXPORTED ref LLVMOrcLLJITAddLLVMIRModuleWithRT(ref jit, ref tracker, ref holder) {
  if (catches_the_api()) return add_held(jit, holder);
  return REAL_SELF(LLVMOrcLLJITAddLLVMIRModuleWithRT)(jit, tracker, holder);
}

ref LLVMOrcLLJITLookup(ref jit, uint64_t *address, const char *name) {
  *address = look_up(jit, name);
  return *address ? NULL : REAL_SELF(LLVMOrcLLJITLookup)(jit, address, name);
}

EXPORTED ref LLVMOrcDisposeLLJIT(ref jit) {
  forget(jit);
  return REAL_SELF(LLVMOrcDisposeLLJIT)(jit);
}

/* MCJIT keeps its modules too, since a compiler may go on writing to them. */
static int created(int failed, const ref *engine, ref module) {
  if (!failed) add(*engine, module, NULL);
  return failed;
}

EXPORTED int LLVMCreateMCJITCompilerForModule(ref *engine, ref module, ref options, size_t size,
                                              char **error) {
  return created(REAL_SELF(LLVMCreateMCJITCompilerForModule)(engine, module, options, size, error),
                 engine, module);
}

EXPORTED int LLVMCreateJITCompilerForModule(ref *engine, ref module, unsigned level, char **error) {
  return created(REAL_SELF(LLVMCreateJITCompilerForModule)(engine, module, level, error), engine,
                 module);
}

EXPORTED int LLVMCreateExecutionEngineForModule(ref *engine, ref module, char **error) {
  return created(REAL_SELF(LLVMCreateExecutionEngineForModule)(engine, module, error), engine,
                 module);
}

EXPORTED void LLVMAddModule(ref engine, ref module) {
  REAL_SELF(LLVMAddModule)(engine, module);
  add(engine, module, NULL);
}

EXPORTED void LLVMAddGlobalMapping(ref engine, ref global, uint64_t address) {
  REAL_SELF(LLVMAddGlobalMapping)(engine, global, address);
  if (!catches_the_api()) return;
  pthread_mutex_lock(&mutex);
  struct mapping *added = mapping_count < MOST_MAPPINGS ? &mappings[mapping_count++] : NULL;
  if (added) added->engine = engine, added->address = address;
  if (added) (void)snprintf(added->name, sizeof added->name, "%s", name_of(global));
  pthread_mutex_unlock(&mutex);
  if (!added) account("failed", "the JIT maps too many globals");
}

EXPORTED int LLVMRemoveModule(ref engine, ref module, ref *removed, char **error) {
  stop_waiting(engine, module);
  return REAL_SELF(LLVMRemoveModule)(engine, module, removed, error);
}

EXPORTED void LLVMDisposeExecutionEngine(ref engine) {
  forget(engine);
  REAL_SELF(LLVMDisposeExecutionEngine)(engine);
}

/* If MCJIT has what we lack, that runs without checks. */
static uint64_t unless_ours(uint64_t theirs, const char *name) {
  char why[300];
  (void)snprintf(why, sizeof why, "%.200s has internal linkage, and ran from MCJIT's own copy",
                 name);
  if (theirs && catches_the_api()) account("failed", why);
  return theirs;
}

EXPORTED uint64_t LLVMGetGlobalValueAddress(ref engine, const char *name) {
  uint64_t ours = look_up(engine, name);
  return ours ? ours : unless_ours(REAL_SELF(LLVMGetGlobalValueAddress)(engine, name), name);
}

EXPORTED uint64_t LLVMGetFunctionAddress(ref engine, const char *name) {
  uint64_t ours = look_up(engine, name);
  return ours ? ours : unless_ours(REAL_SELF(LLVMGetFunctionAddress)(engine, name), name);
}

EXPORTED void *LLVMGetPointerToGlobal(ref engine, ref global) {
  uint64_t ours = look_up(engine, name_of(global));
  if (!ours) (void)unless_ours(!is_declared(global), name_of(global));
  return ours ? (void *)ours : REAL_SELF(LLVMGetPointerToGlobal)(engine, global);
}

/* MCJIT still passes the arguments, to a declaration that stands for our copy. */
static ref our_copy_of(ref engine, ref function) {
  static unsigned made;
  char name[32];
  uint64_t ours = look_up(engine, name_of(function));
  if (!ours) return (void)unless_ours(!is_declared(function), name_of(function)), function;
  (void)snprintf(name, sizeof name, "sanmatrix.%u", __atomic_fetch_add(&made, 1, __ATOMIC_RELAXED));
  ref module = REAL(ref, LLVMGetGlobalParent, ref)(function);
  ref type = REAL(ref, LLVMGlobalGetValueType, ref)(function);
  ref declared = REAL(ref, LLVMAddFunction, ref, const char *, ref)(module, name, type);
  REAL(void, LLVMAddGlobalMapping, ref, ref, uint64_t)(engine, declared, ours);
  return declared;
}

EXPORTED ref LLVMRunFunction(ref engine, ref function, unsigned count, ref *arguments) {
  return REAL_SELF(LLVMRunFunction)(engine, our_copy_of(engine, function), count, arguments);
}

EXPORTED int LLVMRunFunctionAsMain(ref engine, ref function, unsigned count, ref words,
                                   ref variables) {
  return REAL_SELF(LLVMRunFunctionAsMain)(engine, our_copy_of(engine, function), count, words,
                                          variables);
}

/* The system's loader runs the constructors and the destructors of our copy. */
EXPORTED void LLVMRunStaticConstructors(ref engine) {
  catches_the_api() ? (void)look_up(engine, "") : REAL_SELF(LLVMRunStaticConstructors)(engine);
}

EXPORTED void LLVMRunStaticDestructors(ref engine) {
  if (!catches_the_api()) REAL_SELF(LLVMRunStaticDestructors)(engine);
}
