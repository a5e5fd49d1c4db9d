"""A compiler's own faults: its breakdowns, and its optimiser."""

import pytest

from sanmatrix.compile.build import cause_of_breakdown
from sanmatrix.reports import problems
from support import HOST, documented, statuses

TASK = '[tasks.t]\nkind = "programs"\ninclude = "*.toy"\n'
# Its third pass, of five, makes the result 1.
TOYC = """\
#!/bin/sh
passes=0
for word; do case $word in -O2) passes=5;; --passes=*) passes=${word#*=};; esac; done
printf 'define i32 @main() {\\n  ret i32 %s\\n}\\n' $((passes >= 3))
"""


@pytest.mark.parametrize("limit", [True, False])
def test_blame_names_a_compilers_own_optimiser(project, limit):
    project.write("toyc", TOYC)
    project.write("a.toy", "")
    compiler = documented("own-pipeline").replace("pass_limit", "pass_limit" if limit else "#")
    project.matrix(compiler + TASK + 'sanitizer = "none"\nopt = "O2"')
    blame = project.run("t", "--blame").cases[0].blame
    assert blame.side == "front-end"
    assert ("its own pass 3 (--passes=3)" if limit else "fails unoptimised too") in blame.message
    assert "-  ret i32 0\n+  ret i32 1" in (project.root / blame.files["difference"]).read_text()


@pytest.mark.parametrize(("optimised", "status"), [("true", "finding"), ("false", "passed")])
def test_optimised_ir_gets_checks_and_no_passes_of_ours(project, optimised, status):
    """LLVM's optimiser would remove this read past the end."""
    project.write("toyc", '#!/bin/sh\nfor source; do :; done; cat "$source"')
    project.write(
        "a.toy",
        """
        @one = global i32 0
        define i32 @main() { %unused = load i32, ptr getelementptr (i32, ptr @one, i64 1)  ret i32 0 }
        """,
    )
    compiler = documented("own-pipeline").replace("optimised = true", f"optimised = {optimised}")
    project.matrix(compiler + TASK + 'sanitizer = "asan"\nopt = "O2"')
    assert statuses(project.run()) == {"a.toy": status}


def test_programs_that_break_a_compiler_alike_are_one_problem(project):
    script = 'for s; do :; done; echo "toyc: gen.c:$(cat $s): f: Assertion \\`ok\' failed. $s" >&2'
    project.write("toyc", f"#!/bin/sh\n{script}; kill -ABRT $$")
    for name, line in (("a", 7), ("b", 7), ("c", 9)):
        project.write(f"{name}.toy", str(line))
    project.matrix(documented("own-pipeline") + TASK + 'sanitizer = "none"')
    done = project.cli("run", "t")
    assert "build-error: a.toy, b.toy" in done.stdout, done.stdout
    found = problems.collect([project.record()])
    assert [each.cases for each in found] == [["a.toy", "b.toy"], ["c.toy"]]


def test_generated_ir_that_fails_the_verifier_has_its_cause(project):
    project.write("toyc", '#!/bin/sh\nfor source; do :; done; cat "$source"')
    for name in "ab":
        project.write(
            f"{name}.toy",
            f"define i32 @main() {{ %{name} = add i32 %z, 1  %z = add i32 1, 1  ret i32 0 }}",
        )
    project.matrix(documented("own-pipeline") + TASK)
    (problem,) = problems.collect([project.run()])
    assert "verifier: Instruction does not dominate all uses" in problem.message


@pytest.mark.skipif("x86_64" not in HOST, reason="the instruction is one of x86")
def test_an_instruction_that_the_back_end_lacks_is_told_its_flag(project):
    body = "%v = load volatile <8 x float>, ptr @v  %m = call i32 @llvm.x86.avx.movmsk.ps.256(<8 x float> %v)"
    for name in "ab":
        top = "@v = global <8 x float> zeroinitializer"
        project.write(f"t/{name}.ll", f"{top}\ndefine i32 @main() {{ {body}  ret i32 %m }}")
    project.programs()
    (problem,) = problems.collect([project.run()])
    assert 'The IR needs target features. Add "-mavx"' in problem.message


@pytest.mark.quick
@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("thread 'main' panicked at src/gen.rs:4:9:\nindex 7", "it panicked: src/gen.rs:4:9"),
        (
            'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\n'
            '  File "b.py", line 5, in g\n    x[k]\nKeyError: 3\n',
            "it raised an exception: b.py 5 KeyError",
        ),
        (" #0 0x1 llvm::sys::PrintStackTrace(int)\n #1 0x2 lower(Node*)", "it crashed in lower"),
        ("a.toy:3: error: no such name", None),
    ],
)
def test_causes(said, cause):
    assert cause_of_breakdown(said, crashed=False) == cause
