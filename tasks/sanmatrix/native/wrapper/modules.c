/* Keeps the modules that were caught, and what is made of them, so that neither is made twice. */
#include "config.h"
#include "tools.h"
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>

typedef unsigned __int128 digest;

struct bytes {
  char *each;
  size_t size;
};

char *file_in(const char *folder, const char *name) { return joined(joined(folder, "/"), name); }

void account(const char *kind, const char *text) {
  account_in(file_in(only_word('d'), "tools"), kind, text);
}

/* FNV-1a, with 128 bits. */
static digest mixed(digest sum, const char *bytes, size_t size) {
  for (size_t i = 0; i < size; i++)
    sum = (sum ^ (unsigned char)bytes[i]) * (((digest)1 << 88) + 315);
  return sum;
}

static const char *spelled(digest sum) {
  char text[33];
  (void)snprintf(text, sizeof text, "%016llx%016llx", (unsigned long long)(sum >> 64),
                 (unsigned long long)sum);
  return joined("", text);
}

static digest with_words(struct words words) {
  digest sum = ((digest)0x6c62272e07bb0142 << 64) + 0x62b821756295c58d;
  for (size_t i = 0; i < words.count; i++)
    sum = mixed(sum, words.each[i], strlen(words.each[i]) + 1);
  return sum;
}

const char *digest_of(struct words words) { return spelled(with_words(words)); }

static struct bytes read_all(int file) {
  struct bytes all = {0};
  FILE *sink = open_memstream(&all.each, &all.size);
  char block[1 << 16];
  if (!sink || file < 0) fail("reading a module");
  for (ssize_t size = 0; (size = read(file, block, sizeof block)) > 0;)
    (void)fwrite(block, 1, size, sink);
  (void)fclose(sink);
  return all;
}

static struct bytes read_path(const char *path) {
  return read_all(strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO);
}

static int write_path(const char *path, struct bytes bytes) {
  FILE *file = strcmp(path, "-") ? fopen(path, "wb") : stdout;
  if (!file) return perror(path), 1;
  int is_short = fwrite(bytes.each, 1, bytes.size, file) < bytes.size;
  return fclose(file) || is_short ? perror(path), 1 : 0;
}

int copy_out(const char *from, const char *to) { return write_path(to, read_path(from)); }

/* Tests run side by side, so a file gets its name only when it is whole. */
static const char *unfinished(const char *path) {
  char number[32];
  (void)snprintf(number, sizeof number, ".%d", (int)getpid());
  return joined(path, number);
}

/* Returns whether it succeeded. `said` is what it printed, on both streams. */
static int succeeds(struct words command, struct bytes *said) {
  int ends[2];
  int status = 1;
  if (pipe(ends)) fail("pipe");
  pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    become(command);
  }
  close(ends[1]);
  *said = read_all(ends[0]);
  close(ends[0]);
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static int makes(const char *path, struct words command, struct bytes *said) {
  struct words whole = {0};
  push_all(&whole, command);
  push_all(&whole, WORDS("-o", (char *)unfinished(path)));
  return access(path, F_OK) == 0 || (succeeds(whole, said) && rename(unfinished(path), path) == 0);
}

static int failure(struct bytes said) {
  (void)fputs(said.each, stderr);
  account("failed", said.each);
  return 1;
}

int run(struct words command) {
  struct bytes said = {"", 0};
  return !succeeds(command, &said) && failure(said);
}

int make(const char *path, struct words command) {
  struct bytes said = {"", 0};
  return !makes(path, command, &said) && failure(said);
}

int is_foreign(const char *target) {
  const char *own = only_word('M');
  char *machine = joined("", target);
  machine[strcspn(machine, "\"\n")] = 0;
  if (!*machine || strncmp(machine, own, strlen(own)) == 0) return 0;
  if (strcmp(own, "x86_64") == 0 && strcmp(machine, "x86-64") == 0) return 0;
  account("foreign", machine);
  return 1;
}

static int is_bitcode(struct bytes bytes) {
  return strncmp(bytes.each, "BC\xc0\xde", 4) == 0 ||
         strncmp(bytes.each, "\xde\xc0\x17\x0b", 4) == 0;
}

static int has_foreign_target(struct bytes bytes, char *path) {
  const char *start = "target triple = \"";
  if (is_bitcode(bytes))
    (void)succeeds(WORDS(file_in(only_word('L'), "llvm-dis"), path, "-o", "-"), &bytes);
  for (const char *at = bytes.each; (at = strstr(at, start)); at++)
    if (at == bytes.each || at[-1] == '\n') return is_foreign(at + strlen(start));
  return 0;
}

struct module take_module(const char *input, const char *tools, struct words options,
                          int is_native) {
  struct bytes bytes = read_path(input);
  const char *slash = strrchr(input, '/');
  char *stem = joined("", slash ? slash + 1 : input);
  if (strrchr(stem, '.')) *strrchr(stem, '.') = 0;
  if (!*stem || *stem == '-') stem = "stdin";
  char *caught = file_in(only_word('d'), "caught");
  char *folder = file_in(caught, spelled(mixed(with_words(WORDS(stem)), bytes.each, bytes.size)));
  char *given = joined(file_in(folder, stem), is_bitcode(bytes) ? ".bc" : ".ll");
  char *native = file_in(folder, "native");
  struct module module = {folder, NULL, given};
  (void)mkdir(caught, 0777);
  (void)mkdir(folder, 0777);
  if (access(given, F_OK) &&
      (write_path(unfinished(given), bytes) || rename(unfinished(given), given)))
    fail(given);
  if (!is_native && access(native, F_OK) && has_foreign_target(bytes, given)) return module;
  (void)mkdir(native, 0777);
  module.readable = given;
  /* A newer LLVM reads all older bitcode, but not all older text. */
  char *assembler = tools ? file_in(tools, "llvm-as") : NULL;
  if (is_bitcode(bytes) || !tools || strcmp(tools, only_word('L')) == 0 || access(assembler, X_OK))
    return module;
  struct words command = {0};
  push_all(&command, WORDS(assembler, given));
  if (has(options, "-opaque-pointers") || has(options, "--opaque-pointers"))
    push(&command, "-opaque-pointers");
  module.readable = joined(file_in(folder, stem), ".bc");
  if (!makes(module.readable, command, &bytes)) module.readable = NULL;
  return module;
}
