"""The accounts of processes and of words: nothing that runs or is said goes unseen."""

import tempfile

import pytest

from sanmatrix.facts.units import Process
from sanmatrix.judge.expected import Terms
from sanmatrix.judge.gaps import of_processes
from sanmatrix.sanitizers.table import SANITIZERS
from support import case, gaps, statuses, why

READS = "int main(int n, char **v) { return !v[n - 1][0]; }"
STARTS = """\
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **words) {
  volatile int big = 2147483647;
  if (count > 1) return (big += count) & 0;
  char *self = words[0], *argv[] = {self, "child", 0}, *bare[] = {"LANG=C", 0}, line[999];
  snprintf(line, sizeof line, "'%%s' child", self);
  pid_t child = fork();
  if (child) return wait(0) < 0;
  dup2(open("/dev/null", O_WRONLY), 2);
  clearenv();
  %s;
  wait(0);
  _exit(0);
}
"""
WAYS = {
    "execl": 'execl(self, self, "child", (char *)0)',
    "execle": 'execle(self, self, "child", (char *)0, bare)',
    "execlp": 'execlp(self, self, "child", (char *)0)',
    "execv": "execv(self, argv)",
    "execvpe": "execvpe(self, argv, bare)",
    "fexecve": "fexecve(open(self, O_RDONLY), argv, bare)",
    "syscall": "syscall(SYS_execve, self, argv, bare)",
    "spawn": "posix_spawn(&child, self, 0, 0, argv, bare)",
    "system": "(void)!system(line)",
    "popen": 'pclose(popen(line, "r"))',
}


def test_a_child_is_followed_through_every_way_to_start_it(project):
    for name, call in WAYS.items():
        project.write(f"t/{name}.c", STARTS % call)
    project.programs(sanitizer="asan+ubsan")
    assert statuses(project.run()) == {f"t/{name}.c": "finding" for name in WAYS}


@pytest.mark.parametrize("sanitizer", ["ubsan", "tsan"])
def test_a_program_may_limit_itself(project, sanitizer):
    project.write(
        "t/files.c",
        """
        #include <sys/resource.h>
        int main(void) { return setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}); }
        """,
    )
    project.write(
        "t/calls.c",
        """
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        int main(void) {
          struct sock_filter no_open[] = {
            {BPF_LD | BPF_W | BPF_ABS}, {BPF_JMP | BPF_JEQ, 1, 0, SYS_openat},
            {BPF_RET, 0, 0, SECCOMP_RET_ALLOW}, {BPF_RET, 0, 0, SECCOMP_RET_KILL_PROCESS}};
          prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
          return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, no_open});
        }
        """,
    )
    project.programs(sanitizer=sanitizer)
    record = project.run()
    assert record.status == "passed", why(record)
    assert "unwatched" in gaps(record)


@pytest.mark.own_controls
def test_a_temporary_folder_with_a_space_changes_nothing(project, tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "a b"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    project.write("t.c", READS)
    project.command("$CC t.c -o {dir}/t", deny="all")
    assert (record := project.run()).status == "passed", why(record)


def test_a_child_that_tsan_kills_is_an_error_with_its_words(project):
    project.write(
        "t/a.c",
        """
        #include <pthread.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void *rest(void *unused) { return pause(), unused; }
        int main(void) {
          pthread_t thread;
          pthread_create(&thread, 0, rest, 0);
          pthread_detach(thread);
          if (fork() == 0) _exit(pthread_create(&thread, 0, rest, 0));
          return wait(0) < 0;
        }
        """,
    )
    project.programs(sanitizer="tsan")
    found = case(project.run(), "t/a.c")
    assert found.status == "error"
    assert "starting new threads after multi-threaded fork" in found.message


def test_a_library_that_asan_refuses_is_an_error_with_its_words(project):
    project.write(
        "t/a.c",
        '#include <dlfcn.h>\nint main(void) { return !dlopen("libm.so.6", RTLD_NOW | 8); }',
    )
    project.programs()
    found = case(project.run(), "t/a.c")
    assert (found.status, "RTLD_DEEPBIND" in found.message) == ("error", True)


def test_two_odr_violations_are_two_bugs_with_their_names(project):
    project.write("t.c", READS)
    build = []
    for name in ("first", "second"):
        project.write(f"{name}.c", f"int {name}[4] = {{1}};")
        library = f"{{dir}}/{name}.so"
        build += [f"$CC -fPIC -shared {name}.c -o {library}"]
        build += [f"$CC t.c {name}.c -Wl,--no-as-needed {library} -o {{dir}}/{name}"]
    project.command("; ".join(build), steps=[["{dir}/first"], ["{dir}/second"]])
    first, second = (each.findings[0] for each in project.run().cases)
    assert first.fingerprint != second.fingerprint
    assert ("first" in first.message, "second" in second.message) == (True, True)
    assert (first.place, first.former) == ("first.c:1", second.former)
    entry = f'known = [{{ fingerprint = "{first.former}", case = "step-1", reason = "stored" }}]'
    project.matrix((project.root / "matrix.toml").read_text() + entry)
    found = statuses(project.run())
    assert (found["step-1"], found["step-2"]) == ("known", "finding")


def test_rusts_check_counts_although_the_test_should_panic(project):
    project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write(
        "src/lib.rs",
        """
        /// ```should_panic
        /// p::nth(&[7], 1);
        /// ```
        pub fn nth(all: &[u8], n: usize) -> u8 { unsafe { *all.get_unchecked(n) } }
        #[test] fn first() { nth(&[7], 0); }
        """,
    )
    project.command("true", steps=[["cargo", "test"]], sanitizer="asan+ubsan")
    (finding,) = (each for done in project.run().cases for each in done.findings)
    assert finding.function.endswith("nth")


@pytest.mark.quick
def test_a_child_that_is_killed_as_it_starts_is_told_from_its_kin():
    ran = Process(pid=1, program="/p", argv=("p",), sanitized=True, checked_leaks=True, ended=True)
    killed = Process(pid=2, program="/p", argv=("p", "wait"), sanitized=True, witnessed=False)
    every = [("step-1", ran), ("step-1", killed)]
    (gap,) = of_processes(every, Terms(SANITIZERS["asan"], "O0", {"detect_leaks": "1"}, {}), ())
    assert gap.place == "1 of the 2 processes of p in step-1 (`p wait`)"
    assert "killed as it starts" in gap.what
