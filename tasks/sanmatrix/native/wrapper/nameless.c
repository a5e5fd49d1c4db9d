/* A stripped object has lost the symbol with its file's name. So the linker is given a symbol for
 * its archive, which is 0, as such a name is, if one of its functions has been linked. */
#define _GNU_SOURCE
#include "nameless.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __linux__
#include <ar.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

/* One word of a command may have 128 KiB. */
enum { LONGEST_TEST = 100000 };

/* A member of an archive has no alignment, so each part of it is copied. */
static int take(void *part, size_t bytes, const char *object, size_t size, size_t at) {
  return at <= size && bytes <= size - at && memcpy(part, object + at, bytes);
}

/* A function that only this object can have defined, if the object does not name its file. */
static const char *function_of_nameless(const char *object, size_t size) {
  Elf64_Ehdr head;
  Elf64_Shdr table = {0};
  Elf64_Shdr names;
  Elf64_Sym symbol;
  if (!take(&head, sizeof head, object, size, 0) || memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 ||
      head.e_ident[EI_CLASS] != ELFCLASS64 || head.e_type != ET_REL)
    return NULL;
  for (size_t i = 0; i < head.e_shnum && table.sh_type != SHT_SYMTAB; i++)
    if (!take(&table, sizeof table, object, size, head.e_shoff + (i * sizeof table))) return NULL;
  if (table.sh_type != SHT_SYMTAB ||
      !take(&names, sizeof names, object, size, head.e_shoff + (table.sh_link * sizeof names)))
    return NULL;
  for (size_t at = 0; at < table.sh_size; at += sizeof symbol) {
    if (!take(&symbol, sizeof symbol, object, size, table.sh_offset + at) ||
        ELF64_ST_TYPE(symbol.st_info) == STT_FILE)
      return NULL;
    size_t name = names.sh_offset + symbol.st_name;
    if (ELF64_ST_BIND(symbol.st_info) != STB_GLOBAL || !symbol.st_shndx || name >= size ||
        ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT || !memchr(object + name, 0, size - name))
      continue;
    /* What the wrapper compiled or assembled says so by itself. */
    return memmem(object, size, "sanmatrix-", strlen("sanmatrix-")) ? NULL : object + name;
  }
  return NULL;
}

static const char *with_test(const char *tests, const char *function) {
  if (!function || strchr(function, '"') || strlen(tests) > LONGEST_TEST) return tests;
  return joined(tests, joined(joined("DEFINED(\"", function), "\") ? 0 : "));
}

static void name_file(struct words *flags, const char *path) {
  int file = open(path, O_RDONLY | O_NONBLOCK);
  off_t size = file < 0 ? 0 : lseek(file, 0, SEEK_END);
  const char *bytes = size > SARMAG ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
  if (file >= 0) close(file);
  if (!bytes || bytes == MAP_FAILED) return;
  const char *tests = with_test("", function_of_nameless(bytes, size));
  struct ar_hdr member;
  for (size_t at = SARMAG; !memcmp(bytes, ARMAG, SARMAG);) {
    if (!take(&member, sizeof member, bytes, size, at)) break;
    at += sizeof member;
    member.ar_fmag[0] = 0;
    size_t length = strtoul(member.ar_size, NULL, 10);
    if (length > size - at) break;
    tests = with_test(tests, function_of_nameless(bytes + at, length));
    at += length + (length % 2);
  }
  const char *whole = realpath(path, NULL);
  if (!*tests || !whole) return;
  const char *name = joined("--defsym=\"sanmatrix-assembled:", strpbrk(whole, "\"=") ? "?" : whole);
  push(flags, "-Xlinker");
  push(flags, joined(joined(name, "\"="), joined(tests, "1")));
}

static const char *after_option(const char *option, struct words given, size_t at) {
  if (strncmp(given.each[at], option, 2) != 0) return NULL;
  return given.each[at][2] ? given.each[at] + 2 : given.each[at + 1];
}

/* The system's own libraries are in folders that the project does not name. */
static void name_library(struct words *flags, struct words given, const char *name) {
  for (size_t i = 0; given.each && given.each[i]; i++) {
    const char *folder = after_option("-L", given, i);
    const char *stem = folder ? joined(folder, joined("/lib", name)) : NULL;
    if (!stem) continue;
    if (!access(joined(stem, ".a"), R_OK)) return name_file(flags, joined(stem, ".a"));
  }
}

struct words name_the_nameless(struct words given) {
  struct words flags = {0};
  for (size_t i = 0; given.each && given.each[i]; i++) {
    const char *suffix = strrchr(given.each[i], '.');
    const char *library = after_option("-l", given, i);
    if (library)
      name_library(&flags, given, library);
    else if (suffix && (strcmp(suffix, ".a") == 0 || strcmp(suffix, ".o") == 0))
      name_file(&flags, given.each[i]);
  }
  return flags;
}
#else
struct words name_the_nameless(struct words given) { return (void)given, (struct words){0}; }
#endif
