"""Each fork, exec, fatal signal, handled fault and end of a process has its line in the account."""

import re
import sys

import pytest

from support import CLEAN, case, gaps, statuses, why

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the witness")

HEADERS = "assert setjmp signal stdio stdlib sys/mman sys/resource sys/wait unistd"
PRELUDE = "".join(f"#include <{name}.h>\n" for name in HEADERS.split()) + (
    "char *volatile nowhere = (char *)64, *volatile page;\n"
    "sigjmp_buf back;\n"
    "void jump(int n) { siglongjmp(back, 1); }\n"
    "void leave(int n) { _exit(0); }\n"
    "void complain(int n) { exit(7); }\n"
    "void open_up(int n) { mprotect(page, 4096, PROT_READ | PROT_WRITE); }\n"
)
PROGRAMS = {
    "asserts": "if (!fork()) assert(nowhere == 0); wait(NULL);",
    "traps": "siginfo_t i; if (!fork()) raise(SIGSYS); waitid(P_ALL, 0, &i, WEXITED);",
    "unawaited": "signal(SIGCHLD, SIG_IGN); if (!fork()) abort(); wait(NULL);",
    "leaves": "if (!fork()) _exit(0); wait(NULL);",
    "execs": 'execlp("true", "true", NULL);',
    "counts": "return 256;",
    "wraps": "if (!fork()) exit(512); wait(NULL);",
    "launches": 'if (!fork()) execlp("true", "true", NULL); wait(NULL);',
    "misses": 'if (!fork()) execlp("/absent", "absent", NULL), _exit(127); wait(NULL);',
    "jumps": "signal(SIGSEGV, jump); if (!sigsetjmp(back, 1)) *nowhere = 1;",
    "swallows": "signal(SIGSEGV, leave); *nowhere = 1;",
    "complains": "\n// sanmatrix: exit 7\nsignal(SIGSEGV, complain); *nowhere = 1;",
    "resumes": """signal(SIGSEGV, open_up);
        page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); *page = 1;""",
    "asks": """struct sigaction now; signal(SIGBUS, leave); sigaction(SIGBUS, NULL, &now);
        assert(now.sa_handler == leave && !(now.sa_flags & SA_SIGINFO));
        assert(signal(SIGBUS, SIG_DFL) == leave);""",
}


def write(project, names):
    for name in names:
        project.write(f"t/{name}.c", f"{PRELUDE}int main(void) {{ {PROGRAMS[name]} }}\n")


def places(record):
    return {
        kind: set(re.findall(r"t/(\w+)\.c", text)) for kind, text in gaps(record).items() if text
    }


@pytest.mark.parametrize(
    "sanitizer",
    ["none", "asan", *(pytest.param(s, marks=pytest.mark.slow) for s in ("tsan", "msan"))],
)
def test_each_end_is_accounted_for(project, sanitizer):
    # MSan's own `signal` returns its wrapper in place of the earlier handler.
    write(project, PROGRAMS.keys() - ({"asks"} if sanitizer == "msan" else set()))
    project.programs(sanitizer=sanitizer)
    record = project.run()
    assert {name: s for name, s in statuses(record).items() if s != "passed"} == {
        "t/swallows.c": "crash"
    }
    expected = {
        "cut-short": {"asserts", "traps", "unawaited"},
        "handled-fault": {"jumps", "complains"},
        "not-judged": {"counts", "wraps"},
    }
    if sanitizer == "asan":
        expected["cut-short"].remove("unawaited")
        expected["no-leak-check"] = {"leaves", "execs", "unawaited"}
    assert places(record) == expected
    assert "died of SIGABRT" in gaps(record)["cut-short"]


def test_a_fault_on_purpose_can_be_allowed(project):
    write(project, ["swallows"])
    project.programs('allow = "handled-fault"', sanitizer="none")
    assert project.run().status == "passed"


def test_a_step_with_no_sanitizer_has_the_account_too(project):
    write(project, ["asserts", "swallows"])
    steps = [["sh", "-c", "{dir}/asserts; true"], ["sh", "-c", "{dir}/swallows; true"]]
    build = "for t in asserts swallows; do $CC t/$t.c -o {dir}/$t; done"
    project.command(build, steps=steps, sanitizer="none")
    record = project.run()
    assert statuses(record) == {"step-1": "passed", "step-2": "crash"}
    assert "asserts in step-1" in gaps(record)["cut-short"]


def test_a_dead_frame_keeps_no_block_alive(project):
    slots = "; ".join(f"void *volatile copy{n} = block" for n in range(64))
    body = f"void *block = malloc(24); {slots};"
    project.write("t/returns.c", f"#include <stdlib.h>\nint main(void) {{ {body} }}")
    project.write("t/exits.c", f"#include <stdlib.h>\nint main(void) {{ {body} exit(0); }}")
    project.programs()
    assert statuses(project.run()) == {"t/exits.c": "passed", "t/returns.c": "finding"}


def test_known_entries_excuse_no_lost_report(project):
    overflow = "volatile char *volatile p = malloc(2); p[2] = 1;"
    starve = "struct rlimit none = {0, 0}; setrlimit(RLIMIT_NOFILE, &none); close(2);"
    redirect = "void __sanitizer_set_report_fd(void *); __sanitizer_set_report_fd((void *)99);"
    for name, body in {"old": overflow, "starved": starve + overflow, "mute": redirect}.items():
        project.write(f"{name}.c", f"{PRELUDE}int main(void) {{ {body} }}")
    project.command(
        "for t in old starved mute; do $CC $t.c -o {dir}/$t; done",
        'known = [{ kind = "heap-buffer-overflow", case = "step-*", reason = "old" }]',
        steps=[["sh", "-c", "{dir}/old; {dir}/starved; true"], ["{dir}/mute"]],
    )
    record = project.run()
    assert "it stopped starved, and no report was found" in case(record, "step-1").message
    assert [gap.kind for gap in record.denied] == ["weakened"], why(record)


def test_a_known_finding_that_stops_a_program_is_a_gap(project):
    project.write("t/a.c", CLEAN)
    project.write("t/b.c", f"{PRELUDE}int main(void) {{ *nowhere = 1; }}")
    project.programs('known = [{ kind = "segv", case = "t/b.c", reason = "old" }]')
    record = project.run()
    assert (record.status, places(record)) == ("passed", {"cut-short": {"b"}})


def test_a_report_during_the_set_up_is_a_gap_unless_it_is_a_probes(project):
    bug = f"{PRELUDE}int main(void) {{ *nowhere = 1; }}"
    project.write("table.c", bug)
    project.write("conftest.c", bug.replace("= 1", "= 2"))
    project.write("t.c", "int n, *volatile p = &n;\nint main(void) { return *p; }")
    build = "for t in table conftest t; do $CC $t.c -o {dir}/$t; {dir}/$t || true; done"
    project.command(build)
    record = project.run()
    assert record.status == "passed"
    assert re.findall(r"segv at (\w+)", gaps(record)["not-judged"]) == ["table"]


def test_a_report_is_not_lost_while_a_test_forbids_writing(project):
    body = """struct rlimit old, none; getrlimit(RLIMIT_FSIZE, &old); none = old; none.rlim_cur = 0;
        signal(SIGXFSZ, SIG_IGN); setrlimit(RLIMIT_FSIZE, &none);
        volatile int most = 2147483647; most += MORE; return setrlimit(RLIMIT_FSIZE, &old);"""
    for name, more in (("right", "0"), ("wrong", "1")):
        project.write(f"t/{name}.c", f"{PRELUDE}int main(void) {{ {body.replace('MORE', more)} }}")
    project.programs(sanitizer="ubsan")
    record = project.run()
    assert statuses(record) == {"t/right.c": "passed", "t/wrong.c": "error"}
    assert "could not write its log" in case(record, "t/wrong.c").message


@pytest.mark.parametrize("sanitizer", ["asan", "ubsan"])
def test_a_known_finding_excuses_only_the_fault_that_it_reports(project, sanitizer):
    handled = "signal(SIGILL, jump); if (!sigsetjmp(back, 1)) __builtin_trap();"
    again = "struct sigaction old; sigaction(SIGSEGV, 0, &old); sigaction(SIGSEGV, &old, 0);"
    crash = "*nowhere = 1;"
    bodies = {"plain": crash, "again": again + crash, "aborts": "signal(SIGABRT, leave);" + crash}
    bodies |= {f"after_{name}": handled + body for name, body in bodies.items()}
    for name, body in {**bodies, "clean": ""}.items():
        project.write(f"t/{name}.c", f"{PRELUDE}int main(void) {{ {body} }}")
    known = 'known = [{ kind = "segv", case = "t/*", reason = "old" }]'
    project.programs(known, sanitizer=sanitizer)
    record = project.run()
    assert places(record)["handled-fault"] == {"after_plain", "after_again", "after_aborts"}
    assert gaps(record)["handled-fault"].endswith("took a SIGILL, and did not resume there")
