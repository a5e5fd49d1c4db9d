/* Notes where each library lies, so that a frame in one that was closed still gets its line. */
#include "witness.h"
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_LIBRARIES = 256, MOST_RESERVED = 4096 };

struct span {
  uintptr_t start, end;
};

struct spans {
  int count;
  struct span each[MOST_LIBRARIES];
};

static int note_library(struct dl_phdr_info *library, size_t size, void *found) {
  (void)size;
  struct span span = {UINTPTR_MAX, 0};
  for (int i = 0; i < library->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
    uintptr_t start = library->dlpi_addr + segment->p_vaddr;
    if (segment->p_type != PT_LOAD) continue;
    if (start < span.start) span.start = start;
    if (start + segment->p_memsz > span.end) span.end = start + segment->p_memsz;
  }
  if (!contains(library->dlpi_name, "/")) return 0;
  struct spans *spans = found;
  if (spans && spans->count < MOST_LIBRARIES) spans->each[spans->count++] = span;
  struct text note;
  begin_note(&note, "library");
  add_number_field(&note, library->dlpi_addr);
  add_number_field(&note, span.end);
  add_path_field(&note, library->dlpi_name);
  end_note(&note);
  return 0;
}

void note_libraries(void) { dl_iterate_phdr(note_library, NULL); }

/* The next library must not get a closed one's addresses, or it would get its leaks too. */
static void reserve_if_free(struct span span) {
  static int reserved;
  if (reserved >= MOST_RESERVED) return;
  size_t size = span.end - span.start;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  long got = RAW(SYS_mmap, span.start, size, PROT_NONE, flags, -1L, 0L);
  if ((uintptr_t)got == span.start)
    __atomic_fetch_add(&reserved, 1, __ATOMIC_RELAXED);
  else if (got >= 0)
    RAW(SYS_munmap, got, size);
}

EXPORTED int dlclose(void *handle) {
  int (*real)(void *) = (int (*)(void *))dlsym(RTLD_NEXT, "dlclose");
  struct spans before;
  before.count = 0;
  int saved = errno;
  if (is_confined()) return real(handle);
  find_folder();
  dl_iterate_phdr(note_library, &before);
  errno = saved;
  int result = real(handle);
  saved = errno;
  for (int i = 0; __lsan_do_leak_check && i < before.count; i++) reserve_if_free(before.each[i]);
  errno = saved;
  return result;
}

/* A function of an object that a JIT may have loaded calls this when it first runs. */
EXPORTED void __sanmatrix_loaded(const char *object, const char *function, const void *address) {
  struct text note;
  begin_note(&note, "loaded");
  add_field(&note, object);
  add_field(&note, function);
  add_number_field(&note, (uintptr_t)address);
  end_note(&note);
}
