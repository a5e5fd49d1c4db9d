"""UBSan on LLVM IR, on the real toolchain."""

import random
import re

import msgspec
import pytest

from llvm.checks import CHECKS, DECLARATIONS, FLOWS, MAX, OVERFLOW, SIGNED
from sanmatrix.errors import ToolError
from sanmatrix.native import parts
from support import USE_AFTER_FREE, case, gaps, slow, statuses, why


def function(name, body):
    body = re.sub(r"USE\((.*?)\)", r"store volatile \1, ptr @sink", body).replace(";", "\n ")
    return f"""
define void @"check {name}"(i32 %x) noinline {{
entry:
  %p = getelementptr i8, ptr @buffer, i32 %x
  %zero = icmp eq i32 %x, 0
  %q = select i1 %zero, ptr null, ptr @buffer
  {body}
  ret void
}}"""


def module(calls):
    """It makes each call twice, in a child of its own, since some findings end their process."""
    text = DECLARATIONS + "@x = global i32 0\ndeclare i32 @fork()\ndeclare i32 @wait(ptr)\n"
    main = "define i32 @main() {\n"
    for at, (name, (body, x)) in enumerate(calls.items()):
        text += function(name, body)
        main += f"""
  %f{at} = call i32 @fork()
  %c{at} = icmp eq i32 %f{at}, 0
  br i1 %c{at}, label %child{at}, label %parent{at}
child{at}:
  store volatile i32 {x}, ptr @x
  %x{at} = load volatile i32, ptr @x
  call void @"check {name}"(i32 %x{at})
  call void @"check {name}"(i32 %x{at})
  ret i32 0
parent{at}:
  call i32 @wait(ptr null)"""
    return f"{text}\n{main}\n  ret i32 0\n}}\n"


def kinds(record, name):
    return [finding.kind for finding in case(record, name).findings if finding.kind != "segv"]


@pytest.mark.own_controls
@pytest.mark.parametrize(("sanitizer", "opt"), [slow("ubsan", "O0"), ("asan+ubsan", "O2")])
def test_each_check_reports_and_its_twin_is_silent(project, sanitizer, opt):
    wanted = {}
    for name, (kind, body, bad, _) in CHECKS.items():
        project.write(f"t/{name}.ll", module({name: (body, bad)}))
        wanted[f"t/{name}.ll"] = [kind]
    for name, (body, used) in FLOWS.items():
        project.write(f"t/flow-{name}.ll", module({name: (OVERFLOW + body, MAX)}))
        wanted[f"t/flow-{name}.ll"] = [SIGNED] * used
    twins = {f"twin-{name}": (body, good) for name, (_, body, _, good) in CHECKS.items()}
    twins |= {f"flow-{name}": (OVERFLOW + body, 7) for name, (body, _) in FLOWS.items()}
    project.write("t/twins.ll", module(twins))
    project.programs("timeout = 60", sanitizer=sanitizer, opt=opt)
    record = project.run()
    assert {name: kinds(record, name) for name in wanted} == wanted
    assert case(record, "t/twins.ll").status == "passed", case(record, "t/twins.ll")
    assert {each.status for each in record.cases} == {"passed", "finding"}
    assert case(record, "control/ir/signed-integer-overflow").status == "passed"


def model(op, flag, bits, a, b):
    """The language reference's rules. None is poison."""

    def signed(n):
        return n - (n >> (bits - 1) << bits)

    if op in ("shl", "lshr", "ashr") and b >= bits:
        return None
    exact = {
        "add": lambda x, y: x + y,
        "sub": lambda x, y: x - y,
        "mul": lambda x, y: x * y,
        "or": lambda x, y: x | y,
        "shl": lambda x, _: x << b,
        "lshr": lambda _, __: a >> b,
        "ashr": lambda _, __: signed(a) >> b,
    }[op]
    value = exact(a, b) % (1 << bits)
    broken = {
        "": lambda: False,
        "nsw": lambda: exact(signed(a), signed(b)) != signed(value),
        "nuw": lambda: exact(a, b) != value,
        "exact": lambda: a % (1 << b) != 0,
        "disjoint": lambda: a & b != 0,
    }
    return None if broken[flag]() else value


OPERATIONS = [(op, flag) for op in ("add", "sub", "mul", "shl") for flag in ("", "nsw", "nuw")]
OPERATIONS += [("lshr", "exact"), ("ashr", "exact"), ("ashr", ""), ("or", "disjoint")]


JOURNEYS = [
    """%a{n} = insertelement <2 x {t}> poison, {t} {v}, i32 0
    %b{n} = insertelement <2 x {t}> %a{n}, {t} {w}, i32 1
    %c{n} = call <2 x {t}> @llvm.vector.reverse(<2 x {t}> %b{n})
    %v{n} = extractelement <2 x {t}> %c{n}, i32 1""",
    """%a{n} = insertelement <2 x {t}> zeroinitializer, {t} {w}, i32 0
    %b{n} = insertelement <2 x {t}> %a{n}, {t} {v}, i32 1
    %c{n} = zext <2 x {t}> %b{n} to <2 x i128>
    %d{n} = bitcast <2 x i128> %c{n} to <8 x i32>
    %e{n} = bitcast <8 x i32> %d{n} to <2 x i128>
    %f{n} = extractelement <2 x i128> %e{n}, i32 1
    %v{n} = trunc i128 %f{n} to {t}""",
    """%a{n} = insertvalue {{[70 x {t}], [2 x {t}]}} zeroinitializer, {t} {w}, 1, 0
    %b{n} = insertvalue {{[70 x {t}], [2 x {t}]}} %a{n}, {t} {v}, 1, 1
    %c{n} = insertvalue {{[70 x {t}], [2 x {t}]}} %b{n}, {t} {w}, 0, 69
    %v{n} = extractvalue {{[70 x {t}], [2 x {t}]}} %c{n}, 1, 1""",
    """br label %call{n}
    call{n}: %a{n} = invoke range(i32 0, 2) i32 @one() to label %next{n} unwind label %pad{n}
    pad{n}: %b{n} = landingpad {{ptr, i32}} cleanup
    resume {{ptr, i32}} %b{n}
    next{n}: %c{n} = phi i32 [%a{n}, %call{n}]
    %d{n} = icmp eq i32 %c{n}, 1
    %v{n} = select i1 %d{n}, {t} {v}, {t} {w}""",
    """%a{n} = trunc {t} {v} to i1
    %b{n} = select i1 %a{n}, ptr @sink, ptr null
    %c{n} = addrspacecast ptr %b{n} to ptr addrspace(1)
    %d{n} = icmp eq ptr addrspace(1) %c{n}, null
    %v{n} = select i1 %d{n}, {t} {v}, {t} {v}""",
]
ONE = "declare i32 @__gcc_personality_v0(...)\ndefine i32 @one() noinline { ret i32 1 }\n"


def expression(rng, name):
    """A function with a random expression, and whether its result is poison."""
    bits = rng.choice([3, 8, 32, 64, 100])
    edges = [0, 1, 2, bits - 1, bits, (1 << bits - 1) - 1, 1 << bits - 1, (1 << bits) - 1]
    values, lines, t = [rng.choice(edges) % (1 << bits) for _ in range(3)], [], f"i{bits}"
    for at, value in enumerate(values):
        lines += [
            f"store volatile {t} {value}, ptr @sink",
            f"%v{at} = load volatile {t}, ptr @sink",
        ]
    for at in range(3, 3 + rng.randint(1, 4)):
        i, j = at - 1, rng.randrange(at)
        i, j = rng.choice([(i, j), (j, i)])
        if rng.random() < 0.3:
            # The value travels beside another, which may be poison, and comes out as it was.
            lines += [rng.choice(JOURNEYS).format(t=t, v=f"%v{i}", w=f"%v{j}", n=at)]
            values.append(values[i])
        elif rng.random() < 0.25:
            k = rng.randrange(at)
            lines.append(f"%c{at} = trunc {t} %v{k} to i1")
            lines.append(f"%v{at} = select i1 %c{at}, {t} %v{i}, {t} %v{j}")
            values.append(None if values[k] is None else values[i if values[k] & 1 else j])
        else:
            op, flag = rng.choice(OPERATIONS)
            lines.append(f"%v{at} = {op} {flag} {t} %v{i}, %v{j}")
            sound = None not in (values[i], values[j])
            values.append(model(op, flag, bits, values[i], values[j]) if sound else None)
    lines += [f"store volatile {t} %v{at}, ptr @sink", "ret void", "}"]
    return "\n".join(
        [f"define void @{name}() noinline personality ptr @__gcc_personality_v0 {{", *lines, ""]
    ), values[-1] is None


@pytest.mark.parametrize(("seed", "opt"), [(1, "O0"), (2, "O2")])
def test_random_expressions_agree_with_a_model_of_llvms_rules(project, seed, opt):
    rng = random.Random(seed)
    made = {f"f{number}": expression(rng, f"f{number}") for number in range(400)}
    calls = "".join(f"call void @{name}()\n" for name in made)
    main = f"@sink = global i128 0\ndefine i32 @main() {{\n{calls}ret i32 0\n}}"
    project.write("t/a.ll", "".join(text for text, _ in made.values()) + ONE + main)
    project.programs("timeout = 120", sanitizer="ubsan", opt=opt)
    poisoned = sorted(name for name, (_, poison) in made.items() if poison)
    assert 100 < len(poisoned) < 300
    assert sorted(f.function for f in project.run().cases[0].findings) == poisoned


TWICE = """\
@n = global i32 2147483647
define private void @first() noinline {
  %n = load volatile i32, ptr @n
  %sum = add nsw i32 %n,
                     2
  store volatile i32 %sum, ptr getelementptr (i32, ptr @n, i64 0)
  %less = sub nsw i32 %sum, 5
  %again = add i32 %n, 2
  %lesser = sub nsw i32 %again, 5
  store volatile i32 %lesser, ptr @n
  ret void
}
define i32 @main() {
  call void @first()
  ret i32 0
}
"""


def test_a_report_names_both_places_and_its_fingerprint_holds_no_line(project):
    project.write("t/a.ll", TWICE)
    project.programs(sanitizer="ubsan")
    one, two = project.run().cases[0].findings
    assert (one.place, one.function, one.source) == ("t/a.ll:4", "first", "%sum = add nsw i32 %n,")
    assert "2147483647 + 2" in one.message
    assert one.message.endswith("used by a store to memory at t/a.ll:6")
    assert two.place == "t/a.ll:9"
    project.write("t/a.ll", f"; a new line\n{TWICE}".encode("utf-16"))
    project.programs(
        f'known = [{{ fingerprint = "{one.fingerprint}", reason = "r" }}]', sanitizer="ubsan"
    )
    assert [(f.line, f.known) for f in project.run().cases[0].findings] == [(5, "r"), (10, None)]


@pytest.mark.own_controls
@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ("options = { halt_on_error = 1 }", 1),
        ('flags = ["-fno-sanitize-recover=all"]', 1),
        ('suppressions = "rules"', 0),
        ('suppressions = "other"', 2),
    ],
)
def test_options_flags_and_suppressions_work_as_for_c(project, settings, count):
    project.write("t/a.ll", TWICE)
    project.write("rules", f"{SIGNED}:^fi*t$\n")
    project.write("other", f"alignment:first\n{SIGNED}:^irst\n")
    project.programs(settings, sanitizer="ubsan")
    record = project.run()
    assert len(record.cases[0].findings) == count
    assert not any(control.is_red for control in record.controls)


@pytest.mark.own_controls
def test_a_check_that_is_switched_off_fails_the_control(project):
    project.write("t/a.ll", TWICE)
    project.programs(f'flags = ["-fno-sanitize={SIGNED}"]', sanitizer="ubsan")
    record = project.run()
    assert (record.status, statuses(record)) == ("error", {"t/a.ll": "passed"})


@pytest.mark.parametrize("suffix", ["ll", "bc"])
def test_generated_ir_is_kept_for_its_lines(project, suffix):
    project.write("t/a.toy", TWICE)
    build = (
        '["cp", "{src}", "{out}"]'
        if suffix == "ll"
        else '["{llvm}/bin/llvm-as", "{src}", "-o", "{out}"]'
    )
    project.programs(
        f'[compilers.toy]\nsuffixes = ".toy"\nemits = "llvm-ir"\nbuild = [{build}]',
        sanitizer="ubsan",
    )
    found = project.run().cases[0].findings[0]
    assert found.file.startswith("build/results/")
    assert "add nsw" in (project.root / found.file).read_text().splitlines()[found.line - 1]


@pytest.mark.parametrize("call", ["$CC a.ll", "$CC -xir - < a.ll"])
def test_ir_that_reaches_the_wrapper_is_checked(project, call):
    project.write("a.ll", TWICE)
    project.command(f"{call} -o {{dir}}/t; rm a.ll", sanitizer="ubsan")
    record = project.run()
    assert record.cases[0].findings[0].source == "%sum = add nsw i32 %n,"
    assert case(record, "evidence/ubsan").status == "passed"


OVERFLOWS = """
declare ptr @malloc(i64)
define %s void @%s(ptr %%p) { %%q = getelementptr i8, ptr %%p, i64 4  store volatile i8 1, ptr %%q  ret void }
define i32 @main() { %%p = call ptr @malloc(i64 4)  call void @%s(ptr %%p)  ret i32 0 }
"""


@pytest.mark.own_controls
@pytest.mark.parametrize("opt", ["O0", "O2"])
def test_without_the_plugin_there_is_a_gap_and_the_broader_fingerprint(project, monkeypatch, opt):
    project.write("t/a.ll", OVERFLOWS % ("internal", "put", "put"))
    project.programs(sanitizer="asan+ubsan", opt=opt)
    (placed,) = project.run().cases[0].findings
    assert (placed.function, placed.line) == ("put", 3)

    def lacks(*_):
        raise ToolError("no headers")

    unbuilt = msgspec.structs.replace(parts.PARTS["ir-plugin"], output="unbuilt.so")
    monkeypatch.setitem(parts.PARTS, "ir-plugin", unbuilt)
    monkeypatch.setattr(parts, "_headers", lacks)
    record = project.run()
    # Without a line, nothing tells one instruction of the function from another.
    assert [(f.line, f.fingerprint) for f in record.cases[0].findings] == [(None, placed.broader)]
    assert "needs our plugin to check LLVM IR: no headers" in gaps(record)["unchecked-code"]


def test_private_functions_keep_their_names_and_unversioned_debug_information_is_used(project):
    project.write("t/a.ll", OVERFLOWS % ("private", "append", "append"))
    project.write(
        "t/b.ll",
        """
        define i32 @main() !dbg !2 { %r = udiv i32 1, 0, !dbg !4  ret i32 0, !dbg !4 }
        !llvm.dbg.cu = !{!0}
        !0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
        !1 = !DIFile(filename: "b.toy", directory: ".")
        !2 = distinct !DISubprogram(name: "main", file: !1, type: !3, spFlags: DISPFlagDefinition, unit: !0)
        !3 = !DISubroutineType(types: !{})
        !4 = !DILocation(line: 7, scope: !2)
        """,
    )
    project.programs(sanitizer="asan+ubsan")
    found = [(f.function, f.place) for each in project.run().cases for f in each.findings]
    assert found == [("append", "t/a.ll:3"), ("main", "b.toy:7")]


RUST = """\
use std::hint::black_box;
pub fn read(at: usize) -> u32 {
    let words = [0u32; 2];
    unsafe { *(black_box(words.as_ptr()).byte_add(at)) }
}
"""


@pytest.mark.own_controls
@pytest.mark.parametrize("opt", ["O0", "O2"])
def test_rusts_own_checks_are_findings_with_their_lines(project, opt):
    project.write("t/aligned.rs", RUST + "fn main() { black_box(read(4)); }")
    project.write("t/misaligned.rs", RUST + "fn main() { black_box(read(1)); }")
    index = "fn main() {\n std::hint::black_box(unsafe { *[1u8].get_unchecked(std::hint::black_box(1)) }); }"
    project.write("t/index.rs", index)
    project.programs(sanitizer="ubsan", opt=opt)
    record = project.run()
    assert [(f.kind, f.place) for each in record.cases for f in each.findings] == [
        ("out-of-bounds-index", "t/index.rs:2"),
        ("misaligned-pointer-use", "t/misaligned.rs:4"),
    ]
    assert case(record, "control/rust/signed-integer-overflow").status == "passed"


@pytest.mark.parametrize("opt", ["O0", "O2"])
def test_cargo_test_has_them_too(project, opt):
    project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("src/lib.rs", RUST + "#[test] fn reads() { black_box(read(black_box(4))); }")
    project.command("true", steps=[["cargo", "test", "--release"]], sanitizer="ubsan", opt=opt)
    record = project.run()
    assert record.status == "passed", why(record)
    project.edit("src/lib.rs", "(4)", "(1)")
    assert case(project.run(), "step-1::reads").findings[0].place == "src/lib.rs:4"


ALIASED = """
@format = constant [3 x i8] c"%d\\00"
declare i32 @printf(ptr, ...)
define i32 @twice(ptr noalias %a, ptr noalias %b) noinline {
  store i32 1, ptr %a
  store i32 0, ptr %b
  %v = load i32, ptr %a
  ret i32 %v
}
define i32 @main() {
  %p = alloca i32
  %r = call i32 @twice(ptr %p, ptr %p)
  call i32 (ptr, ...) @printf(ptr @format, i32 %r)
  ret i32 0
}
"""


def test_same_output_as_catches_what_asan_and_ubsan_cannot(project):
    printing = "#include <stdio.h>\n#include <unistd.h>\nint main(int n, char **v) { printf(%s); }"
    project.write("t/aliased.ll", ALIASED)
    project.write("t/name.c", printing % '"%s", v[0]')
    project.write("t/pid.c", printing % '"%d", getpid()')
    project.write("t/exit.c", "int main(void) {\n#ifndef __OPTIMIZE__\nreturn 3;\n#endif\n}")
    project.programs('same_output_as = "O0"', sanitizer="asan+ubsan", opt="O2")
    record = project.run()
    assert list(statuses(record).values()) == ["wrong-output", "wrong-output", "passed", "passed"]
    assert case(record, "t/aliased.ll").detail.endswith("--- O0\n+++ O2\n-0\n+1")
    assert case(record, "t/exit.c").message == "exit code 0, but exit code 3 at O0"
    assert gaps(record)["output-not-compared"].startswith("t/pid.c: it differs from itself")


def test_same_output_as_holds_beside_a_known_finding(project):
    differs = "\n#ifdef __OPTIMIZE__\nputchar(n);\n#endif\n"
    program = "#include <stdio.h>\nint main(int n, char **v) { volatile int i = 2147483647; %s }"
    project.write("t/differs.c", program % f"i += n; {differs}")
    project.write("t/stops.c", USE_AFTER_FREE)
    kinds = ("signed-integer-overflow", "heap-use-after-free")
    known = ", ".join(f'{{ kind = "{kind}", case = "t/*", reason = "old" }}' for kind in kinds)
    project.programs(f'same_output_as = "O0"\nknown = [{known}]', sanitizer="asan+ubsan", opt="O2")
    record = project.run()
    assert statuses(record) == {"t/differs.c": "wrong-output", "t/stops.c": "known"}
    assert gaps(record)["output-not-compared"].startswith("t/stops.c: a known finding stops it")
