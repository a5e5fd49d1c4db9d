"""What a red cell tells: each side of a finding, one entry a cause, hangs, builds and cures."""

import re

import pytest

from sanmatrix.errors import abridged
from sanmatrix.reports.terminal import Terminal
from support import CLEAN, USE_AFTER_FREE, case


def shown(project, capsys):
    terminal = Terminal()
    for event in project.events:
        terminal(event)
    return capsys.readouterr().out


def sides(finding):
    return {stack.title: [frame.function for frame in stack.frames] for stack in finding.stacks}


@pytest.mark.own_controls
def test_findings_are_told_whole_and_grouped_by_cause_with_the_gravest_first(project, capsys):
    record = project.use("story").run()
    said = shown(project, capsys)
    assert re.findall(r"(?m)^(\S+) \(\w+\) at (\S+)", said) == [
        ("heap-use-after-free", "t/freed.c:5"),
        ("heap-buffer-overflow", "t/misaligned.c:11"),
        ("misaligned-pointer-use", "t/misaligned.c:8"),
        ("memory-leak", "t/parser.c:23"),
        ("memory-leak", "t/parser.c:12"),
    ]
    assert "5 distinct bugs" in said
    # Grouping is for display.
    assert len({finding.fingerprint for finding in case(record, "t/parser.c").findings}) == 5
    (freed,) = case(record, "t/freed.c").findings
    assert sides(freed) == {
        "used": ["descend"] * 101 + ["main"],
        "freed": ["pool_put", "main"],
        "allocated": ["pool_get", "main"],
    }
    assert project.cli("report").returncode == 1
    page = (project.root / "build/report/index.html").read_text()
    for words in ("read of 4 bytes, 4 bytes inside of a 16-byte block", "main at t/freed.c:10"):
        assert words in said
        assert words in page
    assert page.count('class="card problem"') == 5
    assert "control " not in said


def test_leaks_of_two_functions_that_one_line_calls_are_two_bugs(project, capsys):
    project.write(
        "t/a.c",
        """\
        #include <stdlib.h>
        void *volatile kept;
        static void first(void) { kept = malloc(1); kept = 0; }
        static void second(void) { kept = malloc(2); kept = 0; }
        int main(void) {
          void (*tests[])(void) = {first, second};
          for (int i = 0; i < 2; i++) tests[i]();
        }
        """,
    )
    project.programs("options = { use_stacks = 0, use_registers = 0 }")
    project.run()
    assert "2 distinct bugs" in shown(project, capsys)


def test_frames_that_are_passed_over_move_the_place_and_not_the_fingerprint(project):
    project.write(
        "t/a.c",
        """\
        #include <stdlib.h>
        static void pool_put(void *block) { free(block); }
        int main(void) {
          void *block = malloc(1);
          pool_put(block);
          pool_put(block);
        }
        """,
    )
    project.programs()
    (before,) = project.run().cases[0].findings
    project.programs('pass_over = ["pool_*"]')
    (after,) = project.run().cases[0].findings
    assert (before.place, after.place) == ("t/a.c:2", "t/a.c:6")
    assert sides(after) == {"freed again": ["main"], "freed": ["main"], "allocated": ["main"]}
    assert after.fingerprint == before.fingerprint


@pytest.mark.own_controls
def test_a_race_shows_both_threads(project):
    project.write("t/a.c", CLEAN)
    project.programs(sanitizer="tsan")
    (race,) = case(project.run(), "control/c/data-race").findings
    first, second, *_ = sides(race)
    assert re.fullmatch(r"(write|read) of 8 bytes by (main thread|thread T\d)", first)
    assert re.fullmatch(r"previous (write|read) of 8 bytes by (main thread|thread T\d)", second)
    assert "on the global" in race.access


@pytest.mark.parametrize("sanitizer", ["none", "tsan"])
def test_a_timeout_has_the_stack_of_each_thread_of_each_process(project, sanitizer):
    project.use("deadlock").programs("timeout = 2", include="t.c", sanitizer=sanitizer)
    (hung,) = project.run().cases
    assert hung.status == "timeout"
    parent, child = hung.detail.split("process ")[1:]
    assert "main at t.c:25" in parent
    assert "waiter at t.c:7" in parent
    assert "spin at t.c:12" in child
    assert "main at t.c:17" in child


def test_a_failed_set_up_shows_its_own_first_error_and_its_log(project, capsys):
    project.write("t.c", "int main(void) { return missing_name; }\n")
    project.command("echo checking -Werror; seq 40; $CC t.c || { seq 40; exit 1; }")
    (broken,) = project.run().cases
    assert "missing_name" in broken.detail.splitlines()[0]
    assert "-Werror" in (project.root / broken.detail.rpartition("log: ")[2]).read_text()
    assert shown(project, capsys).count("sh failed") == 1


def test_sources_that_do_not_build_are_the_only_news(project):
    project.write("t/a.c", CLEAN)
    project.write("lib.c", "nonsense\n")
    project.programs('sources = ["lib.c"]')
    record = project.run()
    assert (record.reasons, record.unfinished) == (["failing cases: 1 build-error"], ["t/a.c"])
    assert (project.root / record.cases[0].detail.rpartition("log: ")[2]).is_file()


@pytest.mark.own_controls
def test_a_control_that_misbehaves_is_explained_once(project, capsys):
    project.write("t/a.c", CLEAN)
    project.write("planted.c", f"// sanmatrix: finding heap-use-after-free\n{CLEAN}")
    project.write("other.c", f"// sanmatrix: finding heap-use-after-free\n{USE_AFTER_FREE}")
    project.programs('controls = ["planted.c", "other.c"]')
    assert project.run().status == "error"
    said = shown(project, capsys)
    assert said.count("the planted bug went unseen") == 1
    assert "other.c" not in said


def test_each_cure_cures(project):
    project.write("t/crash.c", "int main(void) { return *(volatile int *)8; }\n")
    project.write("t/huge.c", "#include <stdlib.h>\nint main(void) { return !!malloc(-1UL); }\n")
    project.write("t/wraps.c", "int main(int n, char **v) { return !(n + 2147483647); }\n")
    project.write("t/library.c", "int f(void) { return 0; }\n")
    project.write("ubsan.supp", "signed-integer-overflow:wraps.c\n")
    task = 'suppressions = ["ubsan.supp"]\n'
    project.programs(task + 'flags = ["-fno-sanitize-recover=all"]', sanitizer="asan+ubsan")
    record = project.run()
    cures = {each.id: each.findings[-1].cure for each in record.cases if each.findings}
    assert "It has no main" in case(record, "t/library.c").message
    assert "-fno-sanitize-recover disables" in cures["t/wraps.c"]
    options = [re.search("{ (.*) }", cures[name])[1] for name in ("t/crash.c", "t/huge.c")]
    project.programs(f"{task}options = {{ {', '.join(options)} }}", sanitizer="asan+ubsan")
    record = project.run()
    assert [case(record, name).status for name in cures] == ["crash", "passed", "passed"]


@pytest.mark.quick
def test_cut_output_keeps_both_ends():
    assert abridged(map(str, range(100)), 2, 1) == "0\n1\n... 97 lines left out ...\n99"
    assert abridged(["", "a", "b", "c", ""], 2, 2) == "a\nb\nc"
