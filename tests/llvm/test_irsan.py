"""irsan, on the real toolchain."""

import re

import pytest

from llvm.promises import INNOCENT, OF_UBSAN, PROMISES, RUNTIME, program
from sanmatrix.diagnose import front_ends, guilty_pass
from sanmatrix.errors import ToolError
from sanmatrix.judge.code import CONSTRUCTS
from sanmatrix.sanitizers.table import TOOLS
from support import REPOSITORY, case, documented, gaps, slow, why

NO_LEAKS = "options = { detect_leaks = 0 }\n"
WITH_RUNTIME = NO_LEAKS + 'sources = "runtime.cpp"\n'


def outcomes(record):
    return {
        each.id[2:-3]: sorted({f.kind for f in each.findings}) or each.detail or each.status.value
        for each in record.cases
    }


def wrong(name):
    return program(*PROMISES[name][1:3])


@pytest.mark.own_controls
@pytest.mark.parametrize("opt", ["O0", slow("O2")])
def test_each_false_promise_is_a_finding_and_its_twin_passes(project, opt):
    wanted = dict.fromkeys(INNOCENT, "passed")
    for name, (kind, top, body, old, new) in PROMISES.items():
        project.write(f"t/{name}.ll", wrong(name))
        project.write(f"t/{name}-twin.ll", program(top.replace(old, new), body.replace(old, new)))
        wanted |= {name: [kind], f"{name}-twin": "passed"}
    for name, (top, body) in INNOCENT.items():
        project.write(f"t/{name}.ll", program(top, body))
    project.write("runtime.cpp", RUNTIME)
    project.programs(WITH_RUNTIME, sanitizer="irsan", opt=opt)
    record = project.run()
    assert outcomes(record) == wanted
    behaved = {each.id for each in record.controls if each.status == "passed"}
    assert {f"control/ir/{kind}" for kind, *_ in PROMISES.values()} <= behaved
    (found,) = case(record, "t/readonly.ll").findings
    assert (found.tool, found.place) == ("irsan", "t/readonly.ll:8")
    assert "argument 1 is declared readonly; it is written at runtime.cpp:12" in found.message


@pytest.mark.parametrize("opt", ["O0", "O2"])
def test_ubsan_reports_what_is_undefined_and_no_mere_poison(project, opt):
    for name, (_, top, body) in OF_UBSAN.items():
        project.write(f"t/{name}.ll", program(top, body))
    project.programs(NO_LEAKS, sanitizer="asan+ubsan", opt=opt)
    wanted = {name: [kind] if kind else "passed" for name, (kind, *_) in OF_UBSAN.items()}
    assert outcomes(project.run()) == wanted


def test_a_call_without_a_place_in_a_function_with_debug_information(project):
    project.write(
        "t/a.ll",
        """
        define void @plain() { ret void }
        define i32 @main() !dbg !2 { call void @plain()  ret i32 0 }
        !llvm.dbg.cu = !{!0}
        !0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
        !1 = !DIFile(filename: "a.toy", directory: ".")
        !2 = distinct !DISubprogram(name: "main", file: !1, type: !3, spFlags: DISPFlagDefinition, unit: !0)
        !3 = !DISubroutineType(types: !{})
        """,
    )
    project.programs(sanitizer="ubsan")
    assert (record := project.run()).status == "passed", why(record)


def test_the_documented_task_and_a_familys_suppression(project):
    project.write("runtime.c", "long add(long n) { return n; }")
    project.write("tests/narrow.ll", wrong("narrow"))
    project.write("tests/inbounds.ll", wrong("inbounds"))
    project.write("rules", "ir-calls:narrow.ll\nshift-base:nothing\n")
    project.matrix(documented("irsan") + NO_LEAKS + 'suppressions = "rules"')
    found = [f.kind for each in project.run("spec").cases for f in each.findings]
    assert found == ["false-bound"]


@pytest.mark.own_controls
def test_ir_that_reaches_the_wrapper_is_held_to_the_projects_c(project):
    project.write("a.ll", wrong("readonly"))
    project.write("rt.c", "void poke(long *p) { *p = 1; }")
    build = "$CC -c rt.c; $AR rc rt.a rt.o; $CC a.ll rt.a -Wl,--gc-sections -o {dir}/t"
    project.command(build, NO_LEAKS, sanitizer="irsan")
    record = project.run()
    assert [f.kind for f in record.cases[0].findings] == ["false-effect"]
    assert case(record, "control/ir/stack-misuse").status == "passed"


def test_a_cell_that_no_ir_reached_says_so(project):
    project.write("t/a.c", "int main(void) { return 0; }")
    project.programs(sanitizer="irsan")
    assert "no LLVM IR reached sanmatrix" in gaps(project.run())["unchecked-promise"]


def test_what_has_no_row_is_a_gap_that_names_it(project):
    load = "call <16 x i8> @llvm.x86.sse3.ldu.dq(ptr %block)"
    top = "define void @f() norecurse { ret void }"
    body = f"{load}; getelementptr nusw i8, ptr %block, i64 1; load i8, ptr @g, !own !{{}}"
    project.write("t/a.ll", program(top, body))
    said = {}
    for sanitizer in ("asan+ubsan", "irsan"):
        project.programs(NO_LEAKS, sanitizer=sanitizer, flags=["-msse3"])
        said[sanitizer] = gaps(project.run())["unchecked-promise"].split("\n")
    unseen = "t/a.ll: ASan does not see what llvm.x86.sse3.ldu.dq may do to memory"
    assert said == {
        "asan+ubsan": [unseen],
        "irsan": [unseen, "t/a.ll: irsan does not check norecurse, nusw"],
    }


@pytest.mark.quick
def test_the_manuals_table_is_that_of_the_account():
    rows = (
        ", ".join(f"`{name}`" for name in names.split()) + f" | {how}"
        for how, names in CONSTRUCTS.items()
    )
    table = "".join(f"| {row} |\n" for row in rows)
    assert table in (REPOSITORY / "docs/reference/irsan.md").read_text(encoding="utf-8"), table


# Once a pointer has been stored, irsan cannot tell whether a callee's access is based on it.
TWICE = """
@kept = global ptr null
define void @clear(ptr %%p) { store i32 0, ptr %%p  ret void }
define i32 @twice(ptr noalias %%a, ptr nocapture %%b) noinline nounwind {
  store ptr %%a, ptr @kept
  store i32 1, ptr %%a
  %s
  %%v = load i32, ptr %%a
  ret i32 %%v
}
define i32 @main() { %%p = alloca i32  %%r = call i32 @twice(ptr %%p, ptr %%p)  ret i32 %%r }
"""


def test_blame_names_the_promise_before_llvm(project):
    project.write("t/seen.ll", TWICE % "store i32 0, ptr %b")
    project.write("t/unseen.ll", TWICE % "call void @clear(ptr %b)")
    project.programs(sanitizer="none", opt="O2")
    seen, unseen = (each.blame for each in project.run("t", "--blame").cases)
    assert (seen.side, unseen.side) == ("front-end", "front-end")
    assert "false-aliasing at t/seen.ll:4" in seen.message
    assert "it works without noalias on argument 1 of twice." in unseen.message


@pytest.mark.own_controls
def test_blame_goes_on_without_debug_information_that_crashes_the_back_end(project, monkeypatch):
    again = guilty_pass._again

    def crashing(argv, config):
        if "-c" in argv and "-g0" not in argv:
            raise ToolError("the back end crashed")
        return again(argv, config)

    monkeypatch.setattr(guilty_pass, "_again", crashing)
    monkeypatch.setattr(front_ends, "false_promise", lambda *_: None)
    project.write("t/a.ll", TWICE % "call void @clear(ptr %b)")
    project.programs(sanitizer="none", opt="O2")
    assert project.run("t", "--blame").cases[0].blame.guilty_pass


def test_a_runtime_in_rust_is_observed_too(project):
    crate = '[package]\nname = "rt"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ncrate-type = ["staticlib"]'
    project.write("rt/Cargo.toml", crate)
    project.write(
        "rt/src/lib.rs",
        """
        static mut TOTAL: i64 = 0;
        #[no_mangle] pub unsafe extern "C" fn add(n: i64) -> i64 { TOTAL += n; TOTAL }
        #[no_mangle] pub unsafe extern "C" fn poke(p: *mut i64) { *p = 1 }
        """,
    )
    for name in ("narrow", "memory", "readonly"):
        project.write(f"t/{name}.ll", wrong(name))
    project.write("t/right.ll", program("declare i64 @add(i64)", "call i64 @add(i64 1)"))
    task = '[tasks.rt]\nkind = "runtime"\nmanifest = "rt/Cargo.toml"'
    project.programs(f'{NO_LEAKS}runtime = "rt"\n{task}', sanitizer="irsan")
    effect = ["false-effect"]
    wanted = {"narrow": ["call-mismatch"], "memory": effect, "readonly": effect, "right": "passed"}
    assert outcomes(record := project.run()) == wanted, why(record)


@pytest.mark.quick
def test_the_manual_names_each_family():
    page, tool = (
        (REPOSITORY / "docs/reference/irsan.md").read_text(encoding="utf-8"),
        TOOLS["irsan"],
    )
    assert [name for name in tool.kinds | tool.suppressions if f"| `{name}` |" not in page] == []


@pytest.mark.parametrize(
    ("sanitizer", "unseen"),
    [("asan", {"space", "marked", "placed"}), ("tsan", {"space", "marked"})],
)
def test_an_access_that_the_sanitizer_passes_over_is_a_gap(project, sanitizer, unseen):
    accesses = {
        "plain": "%e = getelementptr i8, ptr @own, i64 %n\nstore i64 0, ptr %e",
        "space": "%q = addrspacecast ptr %p to ptr addrspace(256)\nstore i8 0, ptr addrspace(256) %q",
        "flat": "%q = addrspacecast ptr %p to ptr addrspace(1)\nstore i8 0, ptr addrspace(1) %q",
        "marked": "store i8 0, ptr %p, !nosanitize !{}",
        "placed": "%e = getelementptr i8, ptr @any, i64 %n\nstore i8 0, ptr %e",
        "wide": "store [3 x i64] zeroinitializer, ptr %p",
    }
    top = "@own = weak global [32 x i8] zeroinitializer\n"
    top += '@any = global [32 x i8] zeroinitializer, section "apart"\n'
    for name, text in accesses.items():
        function = f"define void @f(ptr %p, i64 %n) {{\n{text}\nret void }}\n"
        project.write(f"t/{name}.ll", top + function + "define i32 @main() { ret i32 0 }")
    project.programs(sanitizer=sanitizer)
    assert set(re.findall(r"t/(\w+)", gaps(project.run())["unchecked-promise"])) == unseen
