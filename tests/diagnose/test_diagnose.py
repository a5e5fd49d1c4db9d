"""--blame, --reduce and --debug."""

import shutil
import signal
import subprocess
import sys

import pytest

from sanmatrix.cell.harness import Harness
from sanmatrix.diagnose import reduction, same_bug
from sanmatrix.diagnose.variants import Variants
from sanmatrix.errors import EvidenceError
from sanmatrix.llvm import functions
from sanmatrix.toolchain import reducers
from support import USE_AFTER_FREE, case, child_environment, wait_for

OVERFLOW = """\
declare ptr @malloc(i64)
define i32 @spare(i32 %a) {
  %b = mul i32 %a, 3
  ret i32 %b
}
define i32 @main() {
  %p = call ptr @malloc(i64 1)
  %n = call i32 @spare(i32 1)
  store volatile i32 %n, ptr %p
  ret i32 0
}
"""


def test_blame_tells_a_pass_from_undefined_behaviour(project):
    record = project.use("miscompiled").run("t", "--blame")
    llvm, front_end = case(record, "t/main.c").blame, case(record, "t/nsw.ll").blame
    assert (llvm.side, llvm.guilty_pass, llvm.function) == ("llvm", "IPSCCPPass", "advance")
    before, after = ((project.root / llvm.files[n]).read_text() for n in ("before", "after"))
    assert "store i32 7, ptr @shown" in after
    assert "store i32 7, ptr @shown" not in before
    assert (front_end.side, front_end.guilty_pass) == ("front-end", None)
    assert "signed-integer-overflow at t/nsw.ll:6" in front_end.message


def test_blame_reaches_the_back_end_and_spares_llvm_what_fails_unoptimised_too(project):
    # Only the back end's stack colouring gives two locals one address.
    project.write(
        "t/slots.c",
        """\
        static void *volatile first, *volatile second;
        int main(void) {
          { char a[64]; first = a; }
          { char b[64]; second = b; }
          return first == second;
        }
        """,
    )
    project.write("t/wrong.c", "int main(void) { return 1; }\n")
    project.programs(sanitizer="none", opt="O2")
    slots, wrong = (each.blame for each in project.run("t", "--blame").cases)
    assert "back end: it first fails after Merge disjoint stack slots" in slots.message
    assert slots.function == "main"
    before, after = ((project.root / slots.files[n]).read_text() for n in ("before", "after"))
    assert before != after
    assert wrong.side == "front-end"
    assert "fails at O0 too" in wrong.message


@pytest.mark.own_controls
def test_reduce_keeps_the_bug_and_leaves_its_predicate_as_a_script(project):
    source = project.write("t/a.ll", OVERFLOW)
    project.programs()
    (found,) = project.run("t", "--reduce", "--reduce-seconds=2").cases
    reduced = project.root / found.reduced
    assert "store" in reduced.read_text()
    assert source.read_text() == OVERFLOW
    assert len(list((project.root / "build/cache").rglob("program"))) == 4  # With three controls.
    script = reduced.with_name("same-bug.sh")
    assert subprocess.run([script], cwd=reduced.parent, check=False).returncode == 0
    moved = (
        OVERFLOW.replace("@main", "@other") + "define i32 @main() {\ncall i32 @other()\nret i32 0}"
    )
    assert subprocess.run([script, project.write("b.ll", moved)], check=False).returncode == 1


@pytest.mark.slow
def test_c_source_is_reduced_by_shrinkray(project):
    unused = "".join(f"int unused_{n}(int x) {{ return x * {n}; }}\n" for n in range(20))
    text = unused + "volatile int n = 2147483647;\nint main(void) { n += 1; }\n"
    project.write("t/a.c", text)
    project.programs(sanitizer="ubsan")
    reduced = case(project.run("t", "--reduce", "--reduce-seconds=12"), "t/a.c").reduced
    assert len((project.root / reduced).read_text()) < len(text)


def test_the_same_difference_with_undefined_behaviour_added_is_another_bug(project):
    (failed,) = project.use("miscompiled").run("t", "--only", "t/main.c").cases
    text = (project.root / "t/main.c").read_text()
    added = "volatile int big = 2147483647; big += 1; printf("
    with project.opened() as run:
        variants = Variants(run, Harness.of(run), failed.id)
        holds = same_bug.SameBug(variants, same_bug.of(variants, failed, {"opt": "O0"}))
        assert holds(project.write("same.c", text))
        assert not holds(project.write("undefined.c", text.replace("printf(", added)))
        assert not holds(project.write("other.c", text.replace("two_behind())", "-two_behind())")))


def test_the_driver_checks_the_predicate_on_the_original_first(project):
    source, result = project.write("t/a.ll", OVERFLOW), project.root / "out/a.ll"
    project.programs()
    with project.opened() as run:
        how = {"reducer": reducers.for_ir(run.target.tools.llvm), "space": run.space, "seconds": 60}
        with pytest.raises(EvidenceError, match="original"):
            reduction.reduce(source, lambda path: "sdiv" in path.read_text(), result, **how)
        assert not result.exists()
        done = reduction.reduce(source, lambda path: " mul " in path.read_text(), result, **how)
    assert done.endswith(" tries")
    assert " mul " in result.read_text()
    assert "malloc" not in result.read_text()


def test_only_the_functions_that_lost_their_bodies_get_stubs(project, tools):
    bodies = "define { i32, ptr } @pair() {\nunreachable\n}\ndefine void @f(ptr %p) {\nret void\n}"
    declared = (
        b"declare noundef { i32, ptr } @pair()\ndeclare void @f(ptr)\ndeclare ptr @malloc(i64)"
    )
    refilled = functions.refilled(tools, project.write("a.ll", bodies), declared).decode()
    assert [line for line in refilled.splitlines() if line and "source_filename" not in line] == [
        *("define noundef { i32, ptr } @pair() {", "  ret { i32, ptr } zeroinitializer", "}"),
        *("define void @f(ptr %0) {", "  ret void", "}", "declare ptr @malloc(i64)"),
    ]


def test_an_interrupted_reduction_keeps_its_best_result(project):
    project.write("t/a.ll", OVERFLOW)
    project.programs()
    with project.start("run", "t", "--reduce", module="sanmatrix") as child:
        (best,) = wait_for(lambda: list(project.root.glob("build/results/*/cases/*/reduced/a.ll")))
        child.send_signal(signal.SIGINT)
        child.communicate()
    assert child.returncode == 130
    assert project.root / project.record().cases[0].reduced == best
    assert "store" in best.read_text()


@pytest.mark.skipif(not shutil.which("gdb"), reason="there is no gdb")
def test_debug_stops_at_the_report_with_the_stack_in_place(project):
    project.write("t/a.c", USE_AFTER_FREE)
    project.programs()
    done = subprocess.run(
        [sys.executable, "-m", "sanmatrix", "run", "t", "--debug"],
        cwd=project.root,
        env=child_environment(),
        input="frame function main\ninfo locals\n",
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert "AddressSanitizer: heap-use-after-free" in done.stderr
    assert "bytes = 0x" in done.stdout
