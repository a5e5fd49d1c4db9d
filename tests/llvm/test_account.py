"""The account of IR is true: what it calls checked is caught, and the rest is a gap."""

import bisect
import itertools
import re

import pytest

from llvm.account import ACCOUNT, COMMON, HOLDERS, POSITIONS, UNNAMED
from llvm.promises import RUNTIME, program
from sanmatrix.judge.code import CONSTRUCTS
from sanmatrix.native import parts
from sanmatrix.sanitizers.table import TOOLS
from support import REPOSITORY, case, gaps, statuses

CASES = {(name, at): each for name, some in ACCOUNT.items() for at, each in some.items()}
CASES |= {(name, ""): each for name, each in UNNAMED.items()}
CHECKED = [name for how, names in CONSTRUCTS.items() if "checks" in how for name in names.split()]
NO_LEAKS = "options = { detect_leaks = 0 }\n"


@pytest.fixture(autouse=True)
def _the_newest_constructs(request):
    if "quick" not in request.keywords and request.getfixturevalue("tools").llvm.major < 21:
        pytest.skip("the programs are in the language of LLVM 21")


def test_each_checked_construct_has_a_case_in_each_of_its_positions(tools):
    table = (parts._headers("llvm", tools) / "llvm/IR/Attributes.td").read_text()
    slots = {"FnAttr": "function", "ParamAttr": "argument", "RetAttr": "result"}
    wanted = {name: places.split() for name, places in POSITIONS.items()}
    for name, allowed in re.findall(r'def \w+\s*: (?!Str)\w+Attr<"(\w+)",[^\[]*\[(.*?)\]', table):
        own = [slots[each] for each in allowed.split(", ") if each in slots]
        wanted[name] = [f"{slot} of a {holder}" for slot in own for holder in HOLDERS]
    wanted["nocapture"] = wanted["captures"]
    calls = {name: ["call"] for name in CHECKED if name.startswith(("llvm.", "["))}
    needed = [(name, at) for name in CHECKED for at in (wanted | calls)[name]]
    assert [each for each in needed if each not in CASES] == []
    assert sorted(ACCOUNT) == sorted(set(CHECKED))
    assert len(needed) > 2 * len(CHECKED)


def spelled(text, number, side):
    def use(found):
        type, label = found[1], f"used{found.start()}"
        test = "fcmp oeq" if type in ("float", "double") else "icmp eq"
        known = f"%{label}.zero = load volatile {type}, ptr @g"
        branch = f"br i1 %{label}.is, label %{label}, label %{label}; {label}:"
        return f"{known}; %{label}.is = {test} {type} {found[2]}, %{label}.zero; {branch}"

    text = re.sub(r"«(.*?)\|(.*?)»", lambda found: found[side], text)
    text = re.sub(r"HIDE\((\w+) (.*?)\)", r"store volatile \1 \2, ptr @g; %x = load volatile \1, ptr @g", text)  # fmt: skip
    text = re.sub(r"USE\((\w+) ([^;]*)\)", use, text)
    return text.replace("$", f".{side}.{number}").replace("; ", "\n") + "\n"


def modules(side):
    """The program of all wrong cases or of all right ones, what it links, and each case's line."""
    text = elsewhere = ""
    main, starts = "define i32 @main() {\n", []
    for number, ((name, _), each) in enumerate(CASES.items()):
        starts.append(text.count("\n"))
        start = "%local = alloca i64; %error = alloca swifterror ptr; %block = call ptr @calloc(i64 2, i64 8)"  # fmt: skip
        head = "define void @case$() noinline personality ptr @__gxx_personality_v0"
        text += spelled(f"{each.top}; {head} {{; {start}; {each.body}; ret void; }}", number, side)
        elsewhere += spelled(each.elsewhere, number, side)
        ends = each.kind in TOOLS["asan"].kinds or name in ("noreturn", "willreturn")
        main += spelled(f"call i32 @{'apart' if ends else 'catching'}(ptr @case$)", number, side)
    main += "ret i32 0\n}\ndeclare i32 @apart(ptr)\ndeclare i32 @catching(ptr)"
    return text + main + COMMON.replace("; ", "\n"), elsewhere, starts


APART = """
#include <sys/wait.h>
#include <unistd.h>
long g;
extern "C" int apart(void (*f)()) { if (!fork()) exit(catching(f)); return wait(0); }
"""


@pytest.mark.parametrize("opt", ["O0", "O2"])
def test_each_wrong_case_is_caught_and_its_twin_is_not(project, opt):
    (wrong, one, starts), (right, other, _) = modules(1), modules(2)
    project.write("t/wrong.ll", wrong)
    project.write("t/right.ll", right)
    project.write("callees.ll", one + other + COMMON.replace("; ", "\n"))
    project.write("runtime.cpp", RUNTIME + APART)
    settings = NO_LEAKS + 'sources = ["runtime.cpp", "callees.ll"]\ntimeout = 120'
    project.programs(settings, sanitizer="irsan", opt=opt)
    record = project.run()
    twins = case(record, "t/right.ll")
    assert twins.status == "passed", [(f.source, f.message) for f in twins.findings] or twins.detail
    found = {key: set() for key in CASES}
    for each in case(record, "t/wrong.ll").findings:
        line = next(f.line for f in (each, *each.frames) if f.file == "t/wrong.ll")
        found[list(CASES)[bisect.bisect_left(starts, line) - 1]].add(each.kind)
    missed = {key: kinds for key, kinds in found.items() if kinds != {CASES[key].kind}}
    assert not missed, str(missed)


def test_main_must_return_the_exit_code(project):
    project.write("t/wrong.ll", "define void @main() { ret void }")
    project.write("t/right.ll", "define i32 @main() { ret i32 0 }")
    known = 'known = [{ kind = "call-mismatch", case = "t/wrong.ll", reason = "r" }]'
    project.programs(known, sanitizer="irsan")
    assert statuses(project.run()) == {"t/wrong.ll": "known", "t/right.ll": "passed"}


def test_a_loop_that_makes_no_progress_is_not_optimised_away(project):
    loop = "br label %a\na: %again = icmp eq i32 %n, {}\nbr i1 %again, label %a, label %b{}\nb:"
    marks = {"function": ("mustprogress", ""), "loop": ("", ", !llvm.loop !0")}
    for (name, (attribute, mark)), count in itertools.product(marks.items(), (1, 2)):
        main = f"define i32 @main(i32 %n) {attribute} {{ {loop.format(count, mark)} ret i32 0 }}"
        project.write(f"t/{name}{count}.ll", main + '!0 = distinct !{!0, !{!"llvm.loop.mustprogress"}}')  # fmt: skip
    project.programs("timeout = 1", sanitizer="irsan", opt="O2")
    assert list(statuses(project.run()).values()) == ["timeout", "passed"] * 2


def test_a_position_that_has_no_check_is_a_gap(project):
    top = (
        'declare void @f(ptr captures(address), i64 inreg, i64 alignstack(8)); !0 = !{!"root"}; '
        '!1 = !{!"a", !0}; !2 = !{!1, !1, i64 0}; !3 = !{!1, !1, i64 0, i64 1}; '
        "!4 = distinct !{!4}; !5 = distinct !{!5, !4}; "
        "@far = global ptr getelementptr inbounds (i8, ptr @g, i64 9); "
        "@slot = global ptr getelementptr inrange(0, 4) (i8, ptr @g, i64 4); "
        "declare void @__ubsan_handle_missing_return(ptr); "
        "define void @checked() { call void @__ubsan_handle_missing_return(ptr null) ret void }; "
        "define internal void @unused() { call void @f(ptr null, i64 0, i64 0), !noalias !{!5} ret void }"
    )
    body = "load i64, ptr @g, !tbaa !3; atomicrmw add ptr @g, i64 1 seq_cst, !tbaa !2"
    project.write(
        "t/a.ll", program(top.replace("declare void @f", "declare extern_weak void @f"), body)
    )
    project.programs(NO_LEAKS, sanitizer="irsan")
    assert gaps(project.run())["unchecked-promise"].partition("does not check ")[2].split(", ") == [
        "!noalias on a call",
        "!tbaa of constant memory",
        "!tbaa on an atomic access",
        "alignstack on a value",
        "an address in data that is outside its object",
        "captures(address)",
        "functions that call UBSan already",
        "inrange",
        "inreg",
    ]


@pytest.mark.quick
def test_a_row_with_no_check_cites_the_reference():
    unchecked = [how for how in CONSTRUCTS if "checks" not in how]
    assert unchecked
    assert all(re.search(r'\("[^"]+"(, "[^"]+")*\)\.$', how) for how in unchecked)
    assert "in quotation marks" in (REPOSITORY / "docs/reference/irsan.md").read_text("utf-8")
