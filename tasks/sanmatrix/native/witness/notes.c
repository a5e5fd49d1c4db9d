/* Text without the C library, and the notes that run/witness.py reads. */
#include "witness.h"
#include <fcntl.h>
#include <link.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct text folder;
static uint64_t pid_namespace;
static int confined;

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

/* For the runtime of described heaps. */
EXPORTED const char *__sanmatrix_folder(void) {
  find_folder();
  return confined ? NULL : folder.bytes;
}

long open_file(const char *path, int flags) {
  return RAW(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0644);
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
    long length = RAW(SYS_getcwd, note->bytes + note->size, sizeof note->bytes / 2);
    note->size += length > 0 ? length - 1 : 0;
    add(note, "/");
  }
  add_field(note, path);
}

void find_namespace(void) {
  struct stat about;
  if (confined || RAW(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &about, 0)) return;
  pid_namespace = about.st_ino;
}

__attribute__((noinline)) void mark(const char *what) {
  struct text path;
  find_folder();
  in_folder(&path, "marks/");
  add_number(&path, pid_namespace);
  add(&path, "-");
  add_number(&path, RAW(SYS_getpid, 0));
  add(&path, "-");
  add(&path, what);
  RAW(SYS_mknodat, AT_FDCWD, path.bytes, S_IFREG | 0644, 0);
}

void confine(void) {
  if (!confined) mark("confined");
  confined = 1;
}

/* It is static, since a note may be made on a handler's small stack. */
static const char *path_of_notes(void) {
  static struct text path;
  find_folder();
  if (!path.size) in_folder(&path, "notes");
  return path.bytes;
}

int is_confined(void) {
  struct rlimit size;
  struct stat notes;
  if (confined || RAW(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &size)) return confined;
  if (size.rlim_cur == RLIM_INFINITY) return 0;
  /* Writing past the limit is a signal. Other processes write too, so there must be ample room. */
  if (RAW(SYS_newfstatat, AT_FDCWD, path_of_notes(), &notes, 0) ||
      size.rlim_cur < notes.st_size + (1UL << 20))
    confine();
  return confined;
}

int may_write(uint64_t bytes) {
  struct rlimit size;
  return !RAW(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &size) && bytes <= size.rlim_cur;
}

void begin_note(struct text *note, const char *kind) {
  note->size = 0;
  add_number_field(note, pid_namespace);
  add_number_field(note, confined ? 0 : RAW(SYS_getpid, 0));
  add_number_field(note, confined ? 0 : RAW(SYS_getppid, 0));
  add_field(note, kind);
}

int end_note(struct text *note) {
  if (is_confined()) return 0;
  long file = open_file(path_of_notes(), O_WRONLY | O_APPEND);
  if (file < 0) return 0;
  note->bytes[note->size++] = '\x1e';
  note->bytes[note->size++] = 0;
  long written = RAW(SYS_write, file, note->bytes, note->size);
  RAW(SYS_close, file);
  return written > 0;
}

int note_field(const char *kind, const char *field) {
  struct text note;
  begin_note(&note, kind);
  add_field(&note, field);
  return end_note(&note);
}
