"""The parser, on logs that tests/data/reports/record.py took from the real runtimes."""

import random
import re
from pathlib import Path

import pytest

from sanmatrix.sanitizers.findings import distinct, to_finding
from sanmatrix.sanitizers.parsers import llvm
from sanmatrix.sanitizers.parsers.base import MOST_REPORTS
from sanmatrix.sanitizers.parsers.frames import parse_frame
from support import DATA

pytestmark = pytest.mark.quick

ROOT = Path("/src/project")
LOGS = {path.stem: path.read_text() for path in sorted((DATA / "reports").glob("*.log"))}
ODD = "a b, (c): d/bugs.c"
CPP = "shop::Box<unsigned long>::operator/(char const*) const"
RUST = "<bugs::Stale as core::iter::traits::iterator::Iterator>::next"
EXPECTED = {
    "asan-use-after-free": ("asan", "heap-use-after-free", "bugs.c", 11, "use_after_free"),
    "asan-heap-overflow": ("asan", "heap-buffer-overflow", "bugs.c", 12, "heap_overflow"),
    "asan-stack-overflow": ("asan", "stack-buffer-overflow", "bugs.c", 13, "stack_overflow"),
    "asan-double-free": ("asan", "double-free", "bugs.c", 14, "double_free"),
    "asan-bad-free": ("asan", "bad-free", "bugs.c", 15, "bad_free"),
    "asan-overlap": ("asan", "memcpy-param-overlap", "bugs.c", 16, "overlap"),
    "asan-too-big": ("asan", "allocation-size-too-big", "bugs.c", 17, "too_big"),
    "asan-segv": ("asan", "segv", "bugs.c", 18, "segv"),
    "asan-odd-path": ("asan", "heap-use-after-free", ODD, 11, "use_after_free"),
    "asan-cpp": ("asan", "heap-use-after-free", "bugs.cpp", 4, CPP),
    "asan-rust": ("asan", "heap-use-after-free", "bugs.rs", 6, RUST),
    "lsan-direct": ("lsan", "memory-leak", "bugs.c", 19, "leak"),
    "lsan-cycle": ("lsan", "memory-leak", "bugs.c", 20, "cycle"),
    "msan": ("msan", "use-of-uninitialized-value", "bugs.c", 21, "uninitialized"),
    "tsan-race": ("tsan", "data-race", "bugs.c", 25, "reader"),
    "tsan-race-reversed": ("tsan", "data-race", "bugs.c", 24, "writer"),
    "tsan-lock-order": ("tsan", "lock-order-inversion", "bugs.c", 40, "take"),
    "tsan-thread-leak": ("tsan", "thread-leak", "bugs.c", 35, "thread_leak"),
    "tsan-segv": ("tsan", "segv", "bugs.c", 18, "segv"),
    "tsan-odd-path": ("tsan", "data-race", ODD, 25, "reader"),
    "ubsan": ("ubsan", "signed-integer-overflow", "bugs.c", 22, "overflow"),
    "ubsan-untyped": ("ubsan", "signed-integer-overflow", "bugs.c", 22, "overflow"),
    "ubsan-gcc": ("ubsan", "signed-integer-overflow", "bugs.c", 22, None),
    "ubsan-odd-path": ("ubsan", "signed-integer-overflow", ODD, 22, "overflow"),
}


def parse(text):
    return llvm.parse(text.split("\n"))


def found(text):
    findings = distinct(to_finding(report, ROOT) for report in parse(text).reports)
    return [(f.tool, f.kind, f.file, f.line, f.function) for f in findings]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_report_gives_one_finding_in_the_users_code(name):
    assert found(LOGS[name]) == found(LOGS[name].replace("\n", "\r\n")) == [EXPECTED[name]]
    assert not parse(LOGS[name]).failures


@pytest.mark.parametrize("name", EXPECTED)
def test_a_log_cut_anywhere_after_its_header_keeps_its_finding(name):
    lines = LOGS[name].split("\n")
    header = next(n for n, line in enumerate(lines) if re.search("Sanitizer: |error: ", line))
    for end in range(header + 1, len(lines)):
        assert {(r.tool, r.kind) for r in llvm.parse(lines[:end]).reports} == {EXPECTED[name][:2]}


@pytest.mark.parametrize("name", ["asan-use-after-free", "tsan-race", "ubsan"])
def test_an_unfinished_line_of_the_program_does_not_hide_a_report(name):
    assert found("working" * 2000 + LOGS[name].lstrip("=\n")) == [EXPECTED[name]]


def test_a_very_long_function_name_keeps_its_frame():
    log = LOGS["asan-cpp"].replace("unsigned long>", "int, " * 2000 + "int>")
    assert found(log)[0][2:4] == ("bugs.cpp", 4)


def test_the_recorded_cycle_has_only_indirect_leaks():
    assert "Indirect leak" in LOGS["lsan-cycle"]
    assert "Direct leak" not in LOGS["lsan-cycle"]


@pytest.mark.parametrize("name", [name for name in LOGS if name.startswith("failure-")])
def test_a_runtime_that_cannot_start_is_a_failure_and_no_finding(name):
    assert parse(LOGS[name]).failures
    assert not parse(LOGS[name]).reports


@pytest.mark.parametrize("name", ["warning-failed-malloc", "warning-suppressed-leak"])
def test_a_warning_alone_is_nothing(name):
    parsed = parse(LOGS[name])
    assert LOGS[name].strip()
    assert (parsed.reports, parsed.failures) == ([], [])


@pytest.mark.parametrize("seed", range(5))
def test_two_interleaved_logs_keep_both_kinds(seed):
    chance = random.Random(seed)
    for _ in range(40):
        names = chance.sample(sorted(EXPECTED), 2)
        logs = [LOGS[name].split("\n") for name in names]
        turns = [side for side, log in enumerate(logs) for _ in log]
        chance.shuffle(turns)
        kinds = {row[1] for row in found("\n".join(logs[side].pop(0) for side in turns))}
        assert kinds == {EXPECTED[name][1] for name in names}, names


@pytest.mark.parametrize("seed", range(5))
def test_logs_spliced_at_any_character_give_well_formed_findings(seed):
    chance = random.Random(seed)
    for _ in range(100):
        pieces = []
        for log in chance.choices(list(LOGS.values()), k=chance.randint(1, 12)):
            start = chance.choice([0, chance.randrange(len(log))])
            pieces += [log[start : start + chance.randrange(900)], chance.choice(["", "\0", "("])]
        for _, kind, *_ in found("".join(pieces)):
            assert re.fullmatch(r"[a-z0-9-]+", kind)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("#0 0x1f in f(int, char) /a (1)/b:c.cc:3:4", ("f(int, char)", "/a (1)/b:c.cc", 3, None)),
        ("#0 0x1f in f (/a (1)/x+0x2c) (BuildId: ab12)", ("f", None, None, "/a (1)/x")),
        ("#0 0x1f  (/a b/x+0x2c)", (None, None, None, "/a b/x")),
        ("#0 <null> <null> (libx.so+0x2c)", (None, None, None, "libx.so")),
        ("#0 0x1f  (<unknown module>)", (None, None, None, None)),
        ("#0 0x1f in a::b::h0123456789abcdef src/a.rs:3:4", ("a::b", "src/a.rs", 3, None)),
        (r"#1  main  C:\a b\x.cpp(8)", ("main", r"C:\a b\x.cpp", 8, None)),
    ],
)
def test_frames_of_each_shape(line, expected):
    frame = parse_frame(line)[1]
    assert (frame.function, frame.file, frame.line, frame.module) == expected


def test_more_different_reports_than_the_limit_is_a_failure():
    lines = (f"a.c:{n + 1}:1: runtime error: division by zero" for n in range(MOST_REPORTS + 1))
    assert "a limit was reached" in llvm.parse(lines).failures[0]
