"""In generated IR, a finding is known by what is wrong, and not by where."""

import json

from sanmatrix.reports.terminal import Terminal
from support import case

COMPILER = """
options = { detect_leaks = 0 }
sources = "runtime.c"
[compilers.toy]
suffixes = ".toy"
emits = "llvm-ir"
build = [["cat", "{src}"]]
stdout = true
"""
RUNTIME = "long total; long add(long n) { return total += n; } long same(long n) { return n; }"
NARROW = "declare i64 @add(i32)\ndeclare i64 @same(i32)\n"
PURE = (
    "declare i64 @add(i64)\ndefine void @{}() memory(none) {{\ncall i64 @add(i64 1)\nret void\n}}\n"
)
WRAPS = "%{0} = {1} nsw {2} 127, 127\nstore volatile {2} %{0}, ptr @g"
FIXED = "@fixed = constant i32 0\n"


def program(top, *lines):
    body = "\n".join(lines)
    return f"@g = global i64 0\n{top}define i32 @main() {{\n{body}\nret i32 0\n}}\n"


PROGRAMS = {
    "a": program(NARROW, "call i64 @add(i32 1)", "%b = call i64 @add(i32 22)", "; longer" * 9),
    "b": program(NARROW, "%other = call i64 @add(i32 3)"),
    "c": program(NARROW, "call i64 @same(i32 3)"),
    "d": program(PURE.format("first"), "call void @first()"),
    "e": program(PURE.format('"second one"'), 'call void @"second one"()'),
    "f": program("", WRAPS.format("x", "add", "i8"), WRAPS.format("y", "mul", "i8")),
    "g": program(FIXED, WRAPS.format("z", "add", "i8"), "store volatile i32 1, ptr @fixed"),
    "h": program(FIXED, "store volatile i32 1, ptr @fixed"),
}
# These are part of what users store, so they must stay as they are.
CAUSES = {
    "a call of add (narrow integer)": ("bc9a43c4418648fe", "aab"),
    "a call of same (narrow integer)": ("e3bbcac9f4f0360e", "c"),
    "memory on a definition: it is read in add": ("ea629326e40a7e77", "de"),
    "add": ("1043b1bfbdb0c1af", "fg"),
    "mul": ("f5e69126c2962ee1", "f"),
    "store volatile i32 1, ptr @fixed": ("ff498669d5662e06", "gh"),
}
# What the third release printed for the first site of `a`, for `d` and for `h`.
RELEASED = ("fdbfe4acda271dca", "932afc3742d0e9af", "0a276da1118159a5")


def run(project, known=(), suffix="toy", names=PROGRAMS):
    for name in names:
        project.write(f"t/{name}.{suffix}", PROGRAMS[name])
    project.write("runtime.c", RUNTIME)
    entries = ", ".join(f'{{ fingerprint = {json.dumps(each)}, reason = "r" }}' for each in known)
    project.programs(f"known = [{entries}]{COMPILER}", sanitizer="irsan")
    return project.run()


def test_a_cause_has_one_fingerprint_and_is_shown_once_by_its_smallest_case(project, capsys):
    found = {}
    for each in run(project).cases:
        for finding in each.findings:
            key = finding.cause, finding.fingerprint
            found[key] = found.get(key, "") + each.id[2]
    assert found == {(cause, hash): cases for cause, (hash, cases) in CAUSES.items()}
    capsys.readouterr()
    Terminal()(project.events[-1])
    said = capsys.readouterr().out
    assert "6 distinct bugs" in said
    assert "call-mismatch (irsan) at t/b.toy, @main\n" in said
    assert "hit at 3 sites by 2 cases: t/b.toy, t/a.toy\n" in said
    assert "false-effect (irsan) at t/d.toy, @first\n" in said
    assert "      first at d.ll:4\n" in said
    assert "the poison is used by a store to memory at f.ll:4\n" in said
    long = {line.split()[0] for line in said.splitlines() if "build/" in line}
    assert long == {"IR:", "replay:", "record:"}


def test_an_entry_accepts_its_cause_and_no_other_and_a_released_one_only_its_site(project):
    record = run(project, [CAUSES["add"][0], *RELEASED])
    accepted = {each.id[2]: [bool(f.known) for f in each.findings] for each in record.cases}
    assert accepted == {
        **{name: [False] for name in "bce"},
        **{name: [True] for name in "dh"},
        **{name: [True, False] for name in "afg"},
    }
    assert not [reason for reason in record.reasons if "known entry" in reason]
    newer = CAUSES["a call of add (narrow integer)"][0]
    assert (
        case(record, "t/a.toy").findings[0].known == f"r (the fingerprint of its cause is {newer})"
    )


def test_in_ir_that_a_person_wrote_only_a_declaration_is_one_cause(project):
    record = run(project, suffix="ll", names="abde")
    found = [each for one in record.cases for each in one.findings]
    assert [each.cause for each in found] == ["a call of add (narrow integer)"] * 3 + [None] * 2
    assert len({each.fingerprint for each in found}) == 3
    assert found[-1].place == "t/e.ll:3"


def test_a_compilers_crash_is_one_distinct_bug(project, capsys):
    for name in "ab":
        project.write(f"t/{name}.toy", "")
    project.write("toy.py", "raise KeyError(1)")
    build = '[compilers.toy]\nsuffixes = ".toy"\nemits = "llvm-ir"\nbuild = [["{python}", "toy.py", "{src}", "{out}"]]'  # fmt: skip
    project.programs(build, sanitizer="none")
    project.run()
    Terminal()(project.events[-1])
    assert "2 build-error; 1 distinct bug;" in capsys.readouterr().out
    assert "1 distinct bug" in project.cli("report").stdout
