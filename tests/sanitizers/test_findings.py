import re

import pytest

from sanmatrix.facts import Frame
from sanmatrix.sanitizers.findings import to_finding
from sanmatrix.sanitizers.parsers import llvm
from sanmatrix.sanitizers.parsers.base import Report
from support import DATA

pytestmark = pytest.mark.quick

REPORTS = DATA / "reports"
BUGS = ["asan-use-after-free", "asan-double-free", "lsan-direct", "msan", "tsan-race", "ubsan"]


def fingerprint(root, name, shift=0, edit=lambda log: log):
    """Of a recorded log, as if its project were in `root` with `shift` more lines at the top."""
    root.mkdir(exist_ok=True)
    (root / "bugs.c").write_text("\n" * shift + (REPORTS / "bugs.c").read_text())
    log = (REPORTS / f"{name}.log").read_text().replace("/src/project", str(root))
    log = re.sub(r"(?<=bugs\.c:)\d+", lambda line: str(int(line[0]) + shift), log)
    return to_finding(llvm.parse(edit(log).split("\n")).reports[0], root).fingerprint


def finding(root, kind, *stack):
    frames = [Frame(function=name, file=str(root / file), line=line) for name, file, line in stack]
    return to_finding(Report(tool="asan", kind=kind, message="", stacks=[frames]), root)


@pytest.mark.parametrize("name", BUGS)
def test_a_fingerprint_outlasts_other_addresses_folders_and_line_numbers(tmp_path, name):
    def another_run(log):
        return re.sub(r"==\d+==", "==1==", re.sub(r"0x[0-9a-f]+", "0xabc", log))

    assert fingerprint(tmp_path / "a", name) == fingerprint(tmp_path / "b", name, 7, another_run)


def test_different_bugs_have_different_fingerprints(tmp_path):
    names = [*BUGS, "lsan-cycle", "asan-segv", "tsan-lock-order", "tsan-thread-leak"]
    assert len({fingerprint(tmp_path, name) for name in names}) == len(names)


@pytest.mark.parametrize("names", [("tsan-race", "tsan-race-reversed"), ("ubsan", "ubsan-gcc")])
def test_one_bug_reported_in_two_ways_has_one_fingerprint(tmp_path, names):
    assert fingerprint(tmp_path, names[0]) == fingerprint(tmp_path, names[1])


def test_a_library_bug_is_one_bug_whoever_calls_it_and_the_next_line_is_another(tmp_path):
    (tmp_path / "rt.c").write_text("a->count--;\nb->count--;\n")

    def hit(line, program):
        stack = [("release", "rt.c", line), ("main", program, 3)]
        return finding(tmp_path, "heap-use-after-free", *stack).fingerprint

    assert hit(1, "one.c") == hit(1, "two.c") != hit(2, "one.c")


def test_undefined_behaviour_on_two_equal_lines_is_two_bugs(tmp_path):
    (tmp_path / "a.c").write_text("n++;\nn++;\n")
    log = [f"a.c:{line}:2: runtime error: signed integer overflow" for line in (1, 2)]
    assert len({to_finding(r, tmp_path).fingerprint for r in llvm.parse(log).reports}) == 2


def test_a_runaway_recursion_is_one_bug_wherever_the_stack_ends(tmp_path):
    cycle = [("even", "a.c", 1), ("odd", "a.c", 2)] * 4
    one, other = (finding(tmp_path, "stack-overflow", *cycle[n:]) for n in (0, 1))
    assert one.fingerprint == other.fingerprint


def test_a_leak_belongs_to_the_caller_of_the_projects_allocator(tmp_path):
    stack = [("malloc", "x.c", 1), ("rt_alloc", "rt.c", 1), ("list_new", "rt.c", 9)]
    assert finding(tmp_path, "memory-leak", *stack).function == "list_new"


@pytest.mark.parametrize("name", ["start", "clone", "replace_all", "wrap_value", "start_threads"])
def test_a_users_function_is_not_taken_for_the_tools_by_its_name(tmp_path, name):
    found = finding(tmp_path, "segv", (name, "a.c", 1), ("main", "a.c", 9))
    assert (found.function, found.intercepted) == (name, False)
