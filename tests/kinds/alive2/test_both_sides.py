"""Running both sides of a function. This needs LLVM, and no alive-tv."""

import pytest

from sanmatrix.kinds.alive2.both_sides import Runner
from sanmatrix.kinds.alive2.cases import optimiser_of
from sanmatrix.kinds.alive2.optimiser import options_in
from support import sources_of


def ran(project, file, *names):
    project.copy("alive2/more")
    (project.root / "queue.c.in").rename(project.root / "queue.c")
    project.matrix('[tasks.a]\nkind = "alive2"\ninclude = "*.ll"')
    with project.opened() as run:
        pair, runner = sources_of(run).pair(file), Runner(optimiser_of(run).tool, run.target)
        return [runner.run(pair, name, run.space.scratch / name) for name in names]


def test_each_kind_of_difference_is_seen(project):
    found = ran(project, "run.preopt.ll", "result", "memory", "calls", "heap", "ends")
    assert found[0].difference.startswith("it returns ")
    assert [each.difference for each in found[1:3]] == [
        "it differs in memory",
        "it differs in its calls",
    ]
    assert found[3].difference
    assert found[4].difference == "it hangs where it returns"
    assert found[4].detail.endswith("arguments: -1")


def test_inputs_on_which_the_source_is_undefined_or_not_deterministic_are_left_out(project):
    for each in ran(project, "run.preopt.ll", "overflows", "unset", "outside"):
        assert (each.difference, each.obstacle) == ("", "")
        assert 100 < each.agreed < 1000


def test_a_bug_of_an_inter_procedural_pass_is_found_and_bisected(project):
    wrong, right, helper = ran(project, "queue.c", "f", "quarter", "shift")
    assert (wrong.difference, wrong.guilty_pass) == ("it returns 5 for 9", "IPSCCPPass")
    assert (right.agreed, helper.agreed) == (1000, 0)
    assert "only its own module calls it" in helper.obstacle


def test_a_functions_key_holds_its_callees_and_no_other_function(project):
    def digest(text):
        project.write("a.c", text)
        project.matrix('[tasks.a]\nkind = "alive2"\ninclude = "a.c"')
        with project.opened() as run:
            return sources_of(run).pair("a.c").digest("f")

    text = "int o(int *x) { return *x; }\n__attribute__((noinline)) int g(int x) { return x + 1; }\nint f(int x) { return g(x); }"
    assert (
        digest(text)
        == digest(text.replace("*x;", "x[2] / 3;"))
        != digest(text.replace("+ 1", "+ 2"))
    )


@pytest.mark.quick
def test_what_flags_say_to_llvm_is_for_the_optimiser():
    flags = ["-O2", "-mllvm", "-a=1", "-Xclang", "-mllvm", "-Xclang", "-b", "-mllvm=-c"]
    assert options_in(flags, ["-C", "llvm-args=-d -e"]) == ["-a=1", "-b", "-c", "-d", "-e"]


def test_a_change_is_a_step_of_its_own_pass_also_if_that_says_it_changed_nothing(project):
    ran(project, "queue.c")
    with project.opened() as run:
        steps = sources_of(run).pair("queue.c").steps("shift")
    changed = next(step for step in steps if "store i32 5, ptr @last" in step.text)
    assert (changed.name, changed.across) == ("IPSCCPPass", True)


def test_a_block_that_a_pass_names_after_two_long_names_can_be_read(project):
    first, last = "a" * 600, "z" * 600
    module = f"""
        declare void @note()
        define void @f(i1 %wanted) {{
        {first}:
          br i1 %wanted, label %yes, label %{last}
        yes:
          call void @note()
          br label %{last}
        {last}:
          ret void
        }}
    """
    project.write("long.ll", module)
    project.matrix('[tasks.a]\nkind = "alive2"\ninclude = "*.ll"\npasses = "break-crit-edges"')
    with project.opened() as run:
        pair, tool = sources_of(run).pair("long.ll"), optimiser_of(run).tool
        texts = [pair.cuts("f")[1], *(step.text for step in pair.steps("f"))]
        # Without options `opt` reads as alive-tv does.
        read = [tool.changed(text, ["-passes=verify"])[0] for text in texts]
    assert [text.count("br label") for text in read] == [2, 1, 2]


def test_what_a_constant_leaves_undefined_is_not_compared(project):
    module = """
        @none = private constant { i64, [1 x i64] } { i64 7, [1 x i64] undef }
        define i64 @f(i1 %payload) {
          %at = zext i1 %payload to i64
          %field = getelementptr i64, ptr @none, i64 %at
          %value = load i64, ptr %field
          ret i64 VALUE
        }
    """
    project.write("none.preopt.ll", module.replace("VALUE", "%value"))
    project.write("none.postopt.ll", module.replace("VALUE", "7"))
    (done,) = ran(project, "none.preopt.ll", "f")
    assert (done.difference, done.obstacle) == ("", "")
    assert 100 < done.agreed < 1000
