"""Shards, narrowed runs, tolerance, fingerprints and known findings."""

import random

import pytest

from sanmatrix.cell.selection import shard_of
from sanmatrix.commands.arguments import request_for
from sanmatrix.errors import UsageError
from sanmatrix.facts import Shard
from sanmatrix.kinds import KINDS
from sanmatrix.reports import problems
from support import CLEAN, USE_AFTER_FREE, case, statuses, why

KNOWN = 'known = [{ case = "t/bad.c", kind = "heap-use-after-free", reason = "later"%s }]'


@pytest.mark.parametrize("seed", range(30))
def test_shards_are_disjoint_complete_even_and_blind_to_order(seed):
    chance = random.Random(seed)
    ids = list({f"{chance.random():.4f}" for _ in range(chance.randrange(60))})
    total = chance.randint(1, 9)
    shards = [shard_of(chance.sample(ids, len(ids)), Shard(k + 1, total)) for k in range(total)]
    assert sorted(name for shard in shards for name in shard) == sorted(ids)
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--shard", "5/4"], "out of range"),
        (["--shard", "0/4"], "out of range"),
        (["--shard", "2"], "K/N"),
        (["--repeat", "0"], "above 0"),
        (["--onyl", "x"], 'Did you mean "--only"'),
        (["--jobs", "1", "--jobs=2"], "more than once"),
    ],
)
def test_bad_options(words, message):
    with pytest.raises(UsageError, match=message):
        request_for(KINDS["programs"], words)


def test_a_shard_from_the_environment_has_its_own_record(project, monkeypatch):
    for name in "abc":
        project.write(f"t/{name}.c", CLEAN)
    project.programs("min_passed = 3")
    monkeypatch.setenv("TEST_SHARD", "1")
    with pytest.raises(UsageError, match="together"):
        project.run()
    monkeypatch.setenv("TEST_TOTAL_SHARDS", "2")
    project.run()
    record = project.record("*.shard-1-of-2")
    assert (record.status, list(statuses(record))) == ("passed", ["t/a.c", "t/c.c"])
    assert "is empty" in why(project.run("t", "--shard", "4/4"))


def test_narrowed_runs_leave_the_full_record_alone(project):
    project.write("t/bad.c", USE_AFTER_FREE)
    project.write("t/good.c", CLEAN)
    project.programs()
    project.run()
    assert project.run("t", "--only", "good.c").partial
    project.write("t/bad.c", CLEAN)
    project.write("t/new.c", CLEAN)
    assert statuses(project.run("t", "--failed")) == {"t/bad.c": "passed", "t/new.c": "passed"}
    assert project.record(folder="partial").status == "passed"
    assert statuses(project.record()) == {"t/bad.c": "finding", "t/good.c": "passed"}
    assert "matches none" in why(project.run("t", "--only", "nope"))


def test_fail_fast_leaves_cases_that_failed_picks_up(project):
    project.write("t/a.c", USE_AFTER_FREE)
    project.write("t/b.c", CLEAN)
    project.programs()
    record = project.run("t", "--fail-fast", "--jobs", "1")
    assert (record.status, record.unfinished) == ("failed", ["t/b.c"])
    assert list(statuses(project.run("t", "--failed"))) == ["t/a.c", "t/b.c"]


def test_later_clean_runs_do_not_erase_a_finding(project):
    once = "#include <stdio.h>\n" + USE_AFTER_FREE.replace(
        "  volatile", '  if (!fopen("ran", "wx")) return 0;\n  volatile', 1
    )
    project.write("t/a.c", once)
    project.programs('cwd = "{root}"')
    (result,) = project.run("t", "--repeat", "3").cases
    assert result.status == "finding"
    assert result.message.endswith("(1 of 3 runs)")


def test_odd_names_one_stem_crlf_stdin_and_working_folder(project):
    echo = "#include <stdio.h>\nint main(void) { for (int c; (c = getchar()) >= 0;) putchar(c); }\n"
    project.write("t/é ü/a [1].c", echo)
    project.write("t/é ü/a [1].c.stdin", "one\n")
    project.write("t/é ü/a [1].c.expected", b"one\r\n")
    inline = "\ufeff// sanmatrix: stdin two\n// sanmatrix: stdout two\n" + echo
    project.write("t/é ü/a [1].cpp", inline.replace("\n", "\r\n").encode())
    opens = '// sanmatrix: cwd .\n#include <stdio.h>\nint main(void) { return fclose(fopen("a.c", "r")); }'
    project.write("t/a.c", opens)
    project.programs(include="t/**/*")
    record = project.run()
    assert list(statuses(record).values()) == ["passed"] * 3, why(record)


def test_serial_programs_run_alone(project):
    text = """
        #include <sys/stat.h>
        #include <unistd.h>
        int main(void) { return mkdir("busy", 0700) || usleep(200000) || rmdir("busy"); }
        """
    for name in "abc":
        project.write(f"t/{name}.c", text)
    project.write("t/c.c", "// sanmatrix: serial\n" + text)
    project.programs('cwd = "{root}"\nserial = "t/b.c"')
    assert project.run("t", "--jobs", "4").status == "passed"


def test_tolerance_covers_no_finding_and_min_passed_guards_it(project):
    project.write("t/good.c", CLEAN)
    project.write("t/broken.c", "not C")
    project.write("t/exits.c", "int main(void) { return 1; }")
    tolerate = 'tolerate = ["build-error", "wrong-exit"]\n'
    project.programs(tolerate)
    assert project.run().status == "passed"
    project.programs(tolerate + "min_passed = 2")
    record = project.run()
    assert (record.status, why(record)) == ("failed", "1 cases passed, and min_passed is 2")
    project.write("t/exits.c", USE_AFTER_FREE)
    project.programs(tolerate)
    assert project.run().status == "failed"


def test_one_bug_in_shared_code_reads_as_one_and_its_fingerprint_accepts_it(project):
    project.write("src/lib.c", USE_AFTER_FREE.replace("main", "stale"))
    for number in range(3):
        caller = f"int stale(void);\nint f{number}(void) {{ return stale(); }}\n"
        project.write(f"t/{number}.c", caller + f"int main(void) {{ return f{number}(); }}")
    project.write("t/good.c", CLEAN)
    project.programs('sources = "src/*.c"')
    (bug,) = problems.found_in([project.run()])
    assert len(bug.cases) == 3

    project.write("src/lib.c", "\n\n" + USE_AFTER_FREE.replace("main", "stale"))
    known = f'known = [{{ fingerprint = "{bug.finding.fingerprint}", reason = "later" }}]'
    project.programs(f'sources = "src/*.c"\n{known}')
    record = project.run()
    assert (record.status, case(record, "t/0.c").status) == ("passed", "known")
    project.write("t/other.c", USE_AFTER_FREE)
    assert project.run().status == "failed"


@pytest.mark.parametrize(
    ("source", "more", "status"),
    [
        (USE_AFTER_FREE, "", "passed"),
        (USE_AFTER_FREE, ', sanitizer = "tsan"', "error"),
        (USE_AFTER_FREE, ', platform = "windows-x86_64"', "failed"),
        (CLEAN, "", "failed"),
        (CLEAN, ", flaky = true", "passed"),
        (CLEAN, ', platform = "windows-x86_64"', "passed"),
        ("// sanmatrix: skip not today\n", "", "passed"),
        (None, "", "failed"),
    ],
)
def test_known_entries_go_stale(project, source, more, status):
    project.write("t/good.c", CLEAN)
    if source:
        project.write("t/bad.c", source)
    project.programs(KNOWN % more)
    assert project.run().status == status


def test_a_known_entry_is_not_stale_in_a_shard_without_its_case(project):
    project.write("t/bad.c", CLEAN)
    project.write("t/good.c", CLEAN)
    project.programs(KNOWN % "")
    assert [project.run("t", "--shard", f"{k}/2").status for k in (1, 2)] == ["failed", "passed"]


@pytest.mark.own_controls
def test_one_suppression_file_serves_several_sanitizers(project):
    project.copy("programs/overflow_exits_zero.c", "t")
    leak = "#include <stdlib.h>\nvoid *lose(void) { return malloc(9); }\n"
    project.write("t/leak.c", leak + "int main(void) { for (int i = 0; i < 9; i++) lose(); }")
    lines = (
        "\ufeff# accepted\r\nleak:lose\r\nrace:x\r\nsigned-integer-overflow:overflow_exits_zero.c"
    )
    project.write("all.supp", lines.encode())
    project.programs('suppressions = "all.supp"', sanitizer="asan+ubsan")
    record = project.run()
    assert record.status == "passed", why(record)
    project.write("all.supp", "leak:*\n")
    assert case(project.run(), "control/c/memory-leak").status == "missed"
    project.write("all.supp", "leek:lose\n")
    assert 'all.supp:1: unknown suppression type "leek"' in why(project.run())


@pytest.mark.parametrize(
    ("printed", "code", "status"),
    [("ok", 0, "known"), ("no", 0, "wrong-output"), ("ok", 7, "wrong-exit")],
)
def test_a_known_leak_excuses_nothing_else(project, printed, code, status):
    body = f'for (int i = 0; i < 9; i++) malloc(9); puts("{printed}"); return {code};'
    project.write(
        "t/bad.c",
        f"// sanmatrix: stdout ok\n#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{ {body} }}",
    )
    project.programs((KNOWN % "").replace("heap-use-after-free", "memory-leak"))
    assert statuses(project.run()) == {"t/bad.c": status}


def test_compile_fail_cases_do_not_keep_a_sweep_green_in_which_nothing_builds(project):
    project.write("t/rejected.c", "// sanmatrix: compile-fail\nnot C")
    project.write("t/broken.c", "not C")
    project.write("t/.gitkeep", "")
    project.programs('tolerate = "build-error"', include="t")
    assert why(project.run()) == "no program ran and passed: only compile-fail cases did"


def test_a_cell_says_so_if_only_compile_fail_cases_passed(project):
    project.write("t/rejected.c", "// sanmatrix: compile-fail\nnot C")
    project.programs()
    record = project.run()
    assert record.status == "passed"
    assert record.not_checked == ["any program at run time: only compile-fail cases passed"]
    project.write("t/clean.c", CLEAN)
    assert project.run().not_checked == []


def test_shards_that_dealt_out_different_cases_are_no_whole(project):
    for name in "ac":
        project.write(f"t/{name}.c", CLEAN)
    project.programs()
    project.run("t", "--shard", "2/2")
    project.write("t/b.c", USE_AFTER_FREE)
    assert list(statuses(project.run("t", "--shard", "1/2"))) == ["t/a.c", "t/c.c"]
    done = project.cli("report")
    assert (done.returncode, "different lists of cases" in done.stdout) == (1, True)
