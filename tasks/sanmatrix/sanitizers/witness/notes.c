/* Text without the C library, and the notes that run/witness.py reads. */
#include "witness.h"
#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct text folder;

void add(struct text *text, const char *more) {
  /* A full note still has room for its end. */
  while (*more && text->size < sizeof text->bytes - 8) text->bytes[text->size++] = *more++;
  text->bytes[text->size] = 0;
}

void add_number(struct text *text, uint64_t number) {
  char digits[21];
  char *first = digits + sizeof digits - 1;
  *first = 0;
  do *--first = (char)('0' + (number % 10));
  while (number /= 10);
  add(text, first);
}

int starts_with(const char *text, const char *start) {
  while (*start && *text == *start) text++, start++;
  return !*start;
}

int contains(const char *text, const char *part) {
  while (text && *text)
    if (starts_with(text++, part)) return 1;
  return 0;
}

static int take_own_path(struct dl_phdr_info *library, size_t size, void *unused) {
  (void)size, (void)unused;
  for (int i = 0; i < library->dlpi_phnum; i++)
    if (library->dlpi_addr + library->dlpi_phdr[i].p_vaddr == (uintptr_t)_DYNAMIC) {
      add(&folder, library->dlpi_name);
      while (folder.size && folder.bytes[folder.size - 1] != '/') folder.bytes[--folder.size] = 0;
      return 1;
    }
  return 0;
}

void find_folder(void) {
  if (!folder.size) dl_iterate_phdr(take_own_path, NULL);
}

void in_folder(struct text *path, const char *name) {
  path->size = 0;
  add(path, folder.bytes);
  add(path, name);
}

long open_file(const char *path, int flags) {
  return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0644);
}

static void end_field(struct text *note) {
  if (note->size < sizeof note->bytes - 7) note->bytes[note->size++] = 0;
}

void add_field(struct text *note, const char *field) {
  add(note, field);
  end_field(note);
}

void add_number_field(struct text *note, uint64_t number) {
  add_number(note, number);
  end_field(note);
}

void add_path_field(struct text *note, const char *path) {
  if (*path && *path != '/') {
    long length = syscall(SYS_getcwd, note->bytes + note->size, sizeof note->bytes / 2);
    note->size += length > 0 ? length - 1 : 0;
    add(note, "/");
  }
  add_field(note, path);
}

void begin_note(struct text *note, const char *kind) {
  note->size = 0;
  add_number_field(note, syscall(SYS_getpid));
  add_number_field(note, syscall(SYS_getppid));
  add_field(note, kind);
}

int end_note(struct text *note) {
  struct text path;
  in_folder(&path, "notes");
  long file = open_file(path.bytes, O_WRONLY | O_APPEND);
  if (file < 0) return 0;
  note->bytes[note->size++] = '\x1e';
  note->bytes[note->size++] = 0;
  long written = syscall(SYS_write, file, note->bytes, note->size);
  syscall(SYS_close, file);
  return written > 0;
}

int note_field(const char *kind, const char *field) {
  struct text note;
  begin_note(&note, kind);
  add_field(&note, field);
  return end_note(&note);
}
