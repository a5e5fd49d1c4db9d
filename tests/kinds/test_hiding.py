"""What is accepted, cached or cut off excuses only what it names."""

import time

import pytest

from sanmatrix.reports.terminal import Terminal
from support import CLEAN, USE_AFTER_FREE, case, statuses, why


def accept(project, *entries):
    text = (project.root / "matrix.toml").read_text().partition("known = ")[0]
    listed = ", ".join(f'{{ {entry}, reason = "old" }}' for entry in entries)
    project.matrix(f"{text}known = [{listed}]\n")


def functions(result):
    return {(finding.function, bool(finding.known)) for finding in result.findings}


@pytest.mark.parametrize("session", ["t-asan-O0", "t-lsan-O0"])
def test_a_known_leak_excuses_the_blocks_that_it_owns_and_no_cycle(project, session):
    project.use("known-leak-hides-cycle")
    (leak,) = case(project.run(session), "tests/cycle.c").findings
    accept(project, f'fingerprint = "{leak.fingerprint}"')
    assert project.run(session).status == "passed"
    project.edit("matrix.toml", 'CYCLE = ""', 'CYCLE = "1"')
    record = project.run(session)
    assert record.status == "failed"
    assert functions(case(record, "tests/cycle.c")) == {("tree", True), ("cycle", False)}


def test_an_expected_finding_that_stops_nothing_excuses_nothing_else(project):
    assert statuses(project.use("finding-directive").run()) == {
        "tests/finding_abort.c": "crash",
        "tests/finding_exit.c": "wrong-exit",
        "tests/finding_leakout.c": "wrong-output",
        "tests/finding_wrongout.c": "wrong-output",
    }
    for name in ("leak", "wrong"):
        project.edit(f"tests/finding_{name}out.c", "stdout right", "stdout wrong")
    assert list(statuses(project.run()).values())[2:] == ["passed", "passed"]


def test_output_is_bytes_and_a_childs_known_bug_does_not_excuse_its_parent(project):
    record = project.use("output-and-child").run()
    assert list(statuses(record).values()) == ["wrong-output", "wrong-output", "wrong-exit"]
    assert case(record, "t/c.c").findings[0].known


def test_a_finding_that_asan_recovers_from_excuses_no_exit_code(project):
    project.write("t/a.c", USE_AFTER_FREE.replace("return bytes[0]", "return (bytes[0] & 0) + 7"))
    project.programs('flags = ["-fsanitize-recover=address"]\noptions.halt_on_error = 0\n')
    accept(project, 'kind = "heap-use-after-free", case = "t/a.c"')
    assert statuses(project.run()) == {"t/a.c": "wrong-exit"}


def test_leaks_in_closed_libraries_are_two_bugs_with_their_lines(project):
    (step,) = project.use("closed-plugins").run().cases
    assert sorted((f.file, f.function, f.known) for f in step.findings) == [
        ("plug_a.c", "run", None),
        ("plug_b.c", "run", None),
    ]
    assert all(finding.line for finding in step.findings)


def test_a_finding_with_no_place_has_no_fingerprint(project, capsys):
    (leak,) = project.use("placeless-leaks").run().cases[0].findings
    assert (leak.fingerprint, leak.file) == ("", None)
    Terminal()(project.events[-1])
    assert '[{ kind = "memory-leak", case = "step-1", ' in capsys.readouterr().out
    # The first release gave this hash as its fingerprint. Within one case it still holds.
    accept(project, f'fingerprint = "{leak.likeness}"')
    assert set(statuses(project.run()).values()) == {"finding"}
    accept(project, f'fingerprint = "{leak.likeness}", case = "step-1"')
    assert list(statuses(project.run()).values()) == ["passed", "known", "finding"]


def test_a_new_report_behind_many_known_ones_is_seen(project):
    assert project.use("many-reports").run().cases[0].message.startswith("heap-use-after-free")


def test_too_many_leaks_for_lsan_is_an_error_although_all_are_known(project):
    leaks = "".join(f"sink = malloc({size});" for size in range(1, 9))
    project.write("t/a.c", f"#include <stdlib.h>\nvoid *sink;\nint main(void) {{ {leaks} }}")
    project.programs("options.max_leaks = 2\n")
    accept(project, 'kind = "memory-leak", case = "t/a.c"')
    assert "the limit max_leaks was reached" in why(project.run())


def test_an_entry_is_not_stale_if_its_case_stopped_before_it(project):
    assert why(project.use("false-stale").run()) == "failing cases: 1 finding"
    project.write("t.c", "int main(int count, char **words) { return !words[count - 1]; }")
    assert "stale known entry" in why(project.run())


def test_a_shard_that_broke_off_makes_no_entry_stale(project):
    project.write("t/a.c", "#include <stdlib.h>\nint main(void) { abort(); }")
    project.write("t/b.c", CLEAN)
    project.programs("\n")
    accept(project, 'kind = "memory-leak", case = "t/*"')
    for shard in ("1/2", "2/2"):
        project.run("t", "--shard", shard)
    done = project.cli("report")
    assert ("1 crash" in done.stdout, "stale" in done.stdout) == (True, False)


def test_each_ignored_expectation_is_named(project):
    said = project.use("expectation-ignored").run().not_checked
    assert [line.partition(":")[0].removeprefix("tests/") for line in said] == [
        ".hidden.c",
        "orphan.c.expected",
        "txtexp.c.expected.txt",
        "upexp.c.EXPECTED",
        "trailing.c",
    ]


def test_a_latin_1_directive_stands_for_its_bytes(project):
    source = '// sanmatrix: stdout café\n#include <stdio.h>\nint main(void) { puts("caf\\xe9"); }'
    project.write("t/a.c", source.encode("latin-1"))
    project.programs()
    assert project.run().status == "passed"


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [("stale-dot-file", "rt/.config", b"DEFS=-DV=1\n"), ("stale-incbin", "data.bin", b"\1")],
)
def test_a_hidden_input_makes_a_build_stale(project, name, file, content):
    project.use(name)
    time.sleep(0.02)
    assert project.run().status == "passed"
    project.write(file, content)
    assert list(statuses(project.run()).values()) == ["wrong-exit"]


@pytest.mark.parametrize(
    ("setting", "limit"),
    [
        ("options={hard_rss_limit_mb=300}", "hard_rss_limit_mb"),
        ("options={soft_rss_limit_mb=300}", "soft_rss_limit_mb"),
        ("options={mmap_limit_mb=300}", "mmap_limit_mb"),
        ("memory_mib = 300", "memory_mib is 300"),
    ],
)
def test_a_memory_limit_is_an_error_that_cannot_be_tolerated(project, setting, limit):
    project.use("memory-limit").edit("matrix.toml", "options={hard_rss_limit_mb=300}", setting)
    record = project.run()
    assert (record.status, statuses(record)["tests/eat.c"]) == ("error", "error")
    assert limit in why(record)


def test_a_step_has_a_memory_limit_too(project):
    setup = '[["{clang}", "tests/eat.c", "-o", "{dir}/eat"]]'
    project.use("memory-limit").matrix(
        f'[tasks.t]\nkind = "command"\nsetup = {setup}\nsteps = [["{{dir}}/eat"]]\nmemory_mib = 300'
    )
    assert "memory_mib is 300" in case(project.run(), "step-1").message


def test_a_finding_in_a_librarys_constructor_is_kept(project):
    project.write(
        "lib.c",
        "volatile int n = 2147483647;\n__attribute__((constructor)) void start(void) { n += 1; }",
    )
    project.write("t.c", "extern volatile int n;\nint main(void) { return n + 1 == 0; }")
    project.command(
        "$CC -shared -fPIC lib.c -o {dir}/libn.so; $CC t.c {dir}/libn.so -o {dir}/t",
        sanitizer="ubsan",
    )
    assert statuses(project.run()) == {"step-1": "finding"}


def test_a_finding_before_an_exec_is_kept(project):
    project.write(
        "t/a.c",
        """
        #include <unistd.h>
        volatile int n = 2147483647;
        int main(int count, char **words) {
          if (count > 1) return 0;
          n += count;
          return execl(words[0], words[0], "again", (char *)0);
        }
        """,
    )
    project.programs(sanitizer="ubsan")
    assert statuses(project.run()) == {"t/a.c": "finding"}


def test_a_tolerated_run_hides_no_other_failure_of_a_repeated_case(project):
    project.write(
        "t/a.c",
        f"""
        #include <stdio.h>
        int main(void) {{ return fopen("{project.root}/once", "wx") ? 3 : puts("wrong") < 0; }}
        """,
    )
    project.write("t/a.c.expected", "right\n")
    project.programs(tolerate=["wrong-exit"])
    assert statuses(project.run("t", "--repeat=2")) == {"t/a.c": "wrong-output"}
