/* Finds libLLVM's own functions, and answers a look-up of them with ours. */
#include "catching.h"
#include <dlfcn.h>
#include <link.h>

typedef void *look_up(void *library, const char *name);

static look_up *next_dlsym(void) {
  static look_up *next;
  const char *versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
  for (size_t i = 0; !next && i < sizeof versions / sizeof *versions; i++)
    next = (look_up *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
  return next;
}

void *real_dlsym(void *library, const char *name) { return next_dlsym()(library, name); }

static int is_llvm(struct dl_phdr_info *object, size_t size, void *path) {
  (void)size;
  *(const char **)path = object->dlpi_name;
  return strstr(object->dlpi_name, "libLLVM") != NULL;
}

/* A plug-in may have loaded it for itself alone. */
void *real(const char *name) {
  static void *library;
  const char *path = NULL;
  if (!library && dl_iterate_phdr(is_llvm, (void *)&path))
    library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  return real_dlsym(library ? library : RTLD_NEXT, name);
}

/* The C library answers by its caller's address, which only a tail call keeps. */
EXPORTED void *dlsym(void *library, const char *name) {
  /* A sanitizer asks while it starts, when it cannot yet serve a call of strncmp. */
  if (name[0] == 'L' && name[1] == 'L' && name[2] == 'V' && name[3] == 'M') {
    Dl_info self;
    Dl_info holder;
    void *theirs = real_dlsym(library, name);
    void *first = theirs && theirs == real(name) ? real_dlsym(RTLD_DEFAULT, name) : NULL;
    if (first && dladdr(first, &holder) && dladdr((void *)real, &self) &&
        holder.dli_fbase == self.dli_fbase)
      return first;
  }
  __attribute__((musttail)) return next_dlsym()(library, name);
}
