"""Plants bugs among forks and handlers, and excuses some. No other bug may pass unnamed."""

import contextlib
import io
import re
import sys

import pytest

from sanmatrix.reports.terminal import Terminal
from support import CLEAN

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the witness")

HEADERS = "fcntl setjmp signal stdio stdlib sys/wait unistd"
PRELUDE = "".join(f"#include <{name}.h>\n" for name in HEADERS.split()) + (
    "char *volatile p;\nsigjmp_buf back;\n"
    "void jump(int n) { siglongjmp(back, 1); }\nvoid leave(int n) { _exit(0); }\n"
    "struct sigaction segv, abrt;\nvoid handle(void (*f)(int)) {\n"
    "  struct sigaction s = {.sa_handler = f};\n"
    "  sigaction(SIGSEGV, &s, &segv); sigaction(SIGABRT, &s, &abrt);\n}\n"
    "void restore(void) { sigaction(SIGSEGV, &segv, 0); sigaction(SIGABRT, &abrt, 0); }\n"
    'void ran(const char *s) { dprintf(open(getenv("RAN"), O_WRONLY | O_APPEND), "%s ", s); }\n'
)
# Each kind of bug has its code, and the gaps that may stand for a finding of it.
BUGS = {
    "heap-buffer-overflow": ("p = malloc(2); p[2] = 1;", ()),
    "heap-use-after-free": ("free(p = malloc(2)); p[0] = 1;", ()),
    "memory-leak": ("p = malloc(24); p = 0;", ("no-leak-check", "cut-short", "handled-fault")),
    "segv": ("p = (char *)64; *p = 1;", ("handled-fault",)),
    "abort": ("abort();", ("cut-short", "handled-fault")),
}
PLACES = [
    "BUG;",
    "if (!fork()) { BUG; exit(0); } wait(0);",
    "if (!fork()) { BUG; _exit(0); } wait(0);",
    "if (!fork()) { close(2); if (!fork()) BUG; wait(0); exit(0); } wait(0);",
    'BUG; execlp("true", "true", NULL);',
    'if (count > 1) { BUG; exit(0); } if (!fork()) execl(*words, *words, "x", NULL); wait(0);',
    # If the handler stayed, a later child would jump back here and fork without end.
    "handle(jump); if (!sigsetjmp(back, 1)) BUG; restore();",
    "if (!fork()) { handle(leave); BUG; exit(0); } wait(0);",
]


def name_of(slot, kind):
    return f"{slot}_{kind.replace('-', '_')}"


def source(program, planted, own):
    text, calls = PRELUDE, ""
    for slot, (kind, place) in sorted(planted.items()):
        if slot.startswith(program):
            bug = name_of(slot, kind)
            text += f"void {bug}(void) {{\n  ran(__func__);\n  {BUGS[kind][0]}\n}}\n"
            calls += f"  {place.replace('BUG', f'{bug}()')}\n"
    if rules := "".join(f"leak:{bug}\\n" for bug in own if bug.startswith(program)):
        text += f'const char *__lsan_default_suppressions(void) {{ return "{rules}"; }}\n'
    return f"{text}int main(int count, char **words) {{\n{calls}}}\n"


def printed_entries(owner, merged):
    """The fingerprint that the last run offered for each function."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        list(map(Terminal(), owner.events))
    offered = re.findall(r'fingerprint = "(\w+)"', printed.getvalue())
    found = [f for case in merged.cases for f in case.findings if f.fingerprint in offered]
    return {frame.function: f.fingerprint for f in found for frame in f.frames}


@pytest.mark.parametrize(
    ("task_kind", "seed"), [("programs", 1), pytest.param("command", 2, marks=pytest.mark.slow)]
)
def test_only_an_excused_bug_passes_unnamed(task_kind, seed, histories, tmp_path, monkeypatch):
    monkeypatch.setenv("RAN", str(trace := tmp_path / "ran"))
    cases = {"a": "t/a.c", "b": "t/b.c"}
    task = {"kind": task_kind, "include": "t/*.c"}
    if task_kind == "command":
        cases = {"a": "step-1", "b": "step-2"}
        build = "for t in a b c; do $CC t/$t.c -o {dir}/$t; done"
        steps = [[f"{{dir}}/{name}"] for name in "abc"]
        task = {"kind": task_kind, "setup": [["sh", "-ec", build]], "steps": steps}

    def history(owner, dice, steps):
        planted, excuses, open_bugs, offered = {}, {}, [], {}
        for _ in range(steps):
            if open_bugs and dice.random() < 0.8:
                bug, kind = dice.choice(open_bugs)
                ways = [{"kind": kind, "case": cases[bug[0]]}] * (kind != "abort")
                ways += [{"fingerprint": offered.get(bug)}] * 2 * (bug in offered)
                ways += ["task", "own"] * (kind == "memory-leak")
                if ways:
                    excuses[bug] = dice.choice(ways)
                else:
                    del planted[bug[:2]]
            else:
                slot = dice.choice(["a1", "a2", "b1"])
                kinds = [*BUGS, "memory-leak", *(kind for kind, _ in planted.values())]
                planted[slot] = dice.choice(kinds), dice.choice(PLACES)
                if dice.random() < 0.8:
                    excuses = {bug: how for bug, how in excuses.items() if bug[:2] != slot}
            print(planted, excuses)
            own = [bug for bug, how in excuses.items() if how == "own"]
            rules = "".join(f"leak:{bug}\n" for bug, how in excuses.items() if how == "task")
            entries = [how for how in excuses.values() if isinstance(how, dict)]
            more = {"known": [{**how, "reason": "old"} for how in entries]}
            more |= {"suppressions": ["leaks.supp"]} if rules else {}
            tree = {f"t/{name}.c": source(name, planted, own) for name in "ab"}
            owner.become({**tree, "t/c.c": CLEAN, "leaks.supp": rules}, tasks={"t": task | more})
            trace.write_text("")
            merged = owner.in_full("t", shards=task_kind == "programs" and dice.random() < 0.2)
            ran, offered, open_bugs = trace.read_text(), printed_entries(owner, merged), []
            assert ran or not planted, merged.reasons
            for slot, (kind, _) in planted.items():
                bug, case = name_of(slot, kind), cases[slot[0]]
                if bug not in ran or {"kind": kind, "case": case} in entries:
                    continue
                named = {gap.kind for gap in merged.gaps if case in gap.message}
                if excuses.get(bug) in ("task", "own"):
                    named |= {gap.kind for gap in merged.gaps} & {"suppressed"}
                    assert merged.is_red or named & {"suppressed", *BUGS[kind][1]}, merged.gaps
                elif bug not in excuses and not named.intersection(BUGS[kind][1]):
                    open_bugs.append((bug, kind))
            assert merged.is_red or not open_bugs, merged.gaps
            assert merged.is_red or not owner.is_red_when_clean("t")

    histories(history, seed=seed, steps=4)
