/* Gives a child the cell's sanitizer options again where its parent has replaced or cleared them.
 *
 * A sanitizer reads the first variable of a name, and in that the last value of an option. So a
 * variable is put first that holds the cell's options and then the parent's, and the witness in the
 * child takes it away again. */
#include "witness.h"
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The cell's variables. A NUL ends each, and another follows the last. */
static char ours[1 << 14];

static size_t size_of(const char *text) {
  size_t size = 0;
  while (text[size]) size++;
  return size;
}

static size_t size_of_name(const char *entry) {
  size_t size = 0;
  while (entry[size] && entry[size] != '=') size++;
  return entry[size] ? size + 1 : size;
}

static char *append(char *to, const char *text, size_t size) {
  for (; size && *text; size--) *to++ = *text++;
  return to;
}

/* Returns the child's value of one of our variables, or null if that still holds the cell's. */
static const char *in_its_place(const char *own, char *const env[]) {
  size_t name = size_of_name(own);
  for (; env && *env; env++) {
    size_t same = 0;
    while (same < name && own[same] == (*env)[same]) same++;
    if (same == name) return contains(*env, own + name) ? NULL : *env + name;
  }
  return "";
}

size_t room_for_options(char *const env[]) {
  size_t room = 1;
  for (const char *own = ours; *own; own += size_of(own) + 1) {
    const char *theirs = in_its_place(own, env);
    room += theirs ? size_of(own) + size_of(theirs) + sizeof ADDED + 1 : 0;
  }
  return room;
}

size_t restore_options(char *const env[], char *entries[], char *room) {
  size_t count = 0;
  for (const char *own = ours; *own && count < MOST_RESTORED; own += size_of(own) + 1) {
    const char *theirs = in_its_place(own, env);
    if (!theirs) continue;
    size_t name = size_of_name(own);
    entries[count++] = room;
    room = append(append(room, own, name), ADDED, sizeof ADDED - 1);
    room = append(append(room, own + name, size_of(own + name)), ":", 1);
    room = append(room, theirs, size_of(theirs));
    *room++ = 0;
  }
  return count;
}

void keep_options(void) {
  struct text path;
  in_folder(&path, "options");
  long file = open_file(path.bytes, O_RDONLY);
  if (file < 0) return;
  RAW(SYS_read, file, ours, sizeof ours - 2);
  RAW(SYS_close, file);
  while (environ && *environ && contains(*environ, "SAN_OPTIONS=" ADDED))
    for (char **entry = environ; *entry; entry++) entry[0] = entry[1];
}
