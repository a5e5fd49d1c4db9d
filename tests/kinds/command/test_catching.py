"""A compiler's own suite, whose IR is caught at LLVM's tools and at its C API."""

import json
import platform
import shutil
import sys

import pytest

from support import case, documented, gaps, why

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="its compilers are for x86")


def module(offset, freed=False):
    """It stores into a block of four bytes, and an optimiser deletes that store."""
    free = "  call void @free(i8* %block)\n"
    return (
        "declare i8* @malloc(i64)\ndeclare void @free(i8*)\n"
        "define i32 @main() {\n  %block = call i8* @malloc(i64 4)\n"
        f"  %at = getelementptr i8, i8* %block, i64 {offset}\n"
        f"{free * freed}  store i8 1, i8* %at\n{free * (not freed)}  ret i32 0\n}}\n"
    )


# The suite's tools are those beside the cell's clang.
PRELUDE = 'PATH="${PATH%%:*}:$(dirname "$1"):$PATH"; w=$(mktemp -d)\n'
PIPE = "cat $t | opt -O2 | llc -filetype=obj -o $w/t.o && cc $w/t.o -o $w/t && $w/t"


def suite(project, line, intercept, more="", tap=False, **keys):
    project.write("t/good.toy", module(3))
    project.write("t/bad.toy", module(0, freed=True))
    project.write("t/later.toy", module(2))
    result = 'then echo "ok - $t"; else echo "not ok - $t"; fi' if tap else "then :; fi"
    loop = f"for t in t/*.toy; do if {line}; {result}; done\n"
    project.write("run.sh", f"{PRELUDE}{'echo 1..3' * tap}\n{loop}rm -r $w\nexit $failed\n")
    project.command("true", more, [["sh", "run.sh", "{clang}"]], intercept=intercept, **keys)
    return project.run()


def results(record):
    tests = (each for each in record.cases if "::" in each.id)
    return {t.id.partition("::")[2]: t.findings[0].kind if t.findings else t.status for t in tests}


FOUND = {"t/bad.toy": "heap-use-after-free", "t/good.toy": "passed", "t/later.toy": "passed"}


@pytest.mark.parametrize(
    ("line", "intercept", "tap"),
    [
        (PIPE, ["cc", "opt", "llc"], True),
        (
            "cat $t >$w/t.ll && opt '-passes=default<O3>' $w/t.ll -o $w/t.bc && llc -O3 $w/t.bc && "
            "cc $w/t.s -o $w/t && $w/t",
            ["cc", "opt", "llc-21"],
            False,
        ),
        ("cat $t | lli", ["lli"], False),
        ('cat $t | env -i PATH="$PATH" sh -c "lli; exit"', ["lli"], False),
    ],
    ids=["pipe", "files", "lli", "own-environment"],
)
def test_a_bug_that_the_optimiser_would_delete_is_found_in_its_test(project, line, intercept, tap):
    record = suite(project, line, intercept, tap=tap)
    assert results(record) == FOUND, why(record)
    (found,) = case(record, "step-1::t/bad.toy").findings
    assert found.file.endswith("t_bad.toy.ll")
    assert "store i8 1" in (project.root / found.file).read_text().splitlines()[found.line - 1]
    assert "unchecked-code" not in {gap.kind for gap in record.gaps}
    ways = {f"control/{name[:3]}" for name in intercept if name != "cc"}
    assert ways <= {each.id for each in record.controls if each.status == "passed"}


@pytest.mark.skipif(not shutil.which("llc-14"), reason="needs LLVM 14's tools")
def test_older_text_is_read_by_the_projects_own_llvm(project):
    line = "sed -e '1r old.ll' $t | llc-14 -filetype=obj -o $w/t.o -relocation-model=pic"
    project.write(
        "old.ll",
        "@g = global i8 0\ndefine i64 @f() { ret i64 mul (i64 ptrtoint (i8* @g to i64), i64 2) }\n",
    )
    record = suite(project, f"{line} && cc $w/t.o -o $w/t && $w/t", ["cc", "llc"])
    assert results(record) == FOUND, why(record)


def test_one_known_bug_leaves_the_cell_green_and_accepts_no_other(project):
    (found,) = case(suite(project, PIPE, ["cc", "opt", "llc"]), "step-1::t/bad.toy").findings
    known = f'known = [{{ fingerprint = "{found.fingerprint}", reason = "it is filed" }}]'
    compares = f"{PIPE} && [ $t != t/bad.toy ] || ! failed=1"
    record = suite(project, compares, ["cc", "opt", "llc"], known, tap=True)
    assert record.status == "passed", why(record)
    assert "cut-short" in {gap.kind for gap in record.gaps}
    project.write("t/other.toy", module(0, freed=True).replace("store i8 1,", "%v = load i8,"))
    assert case(project.run(), "step-1::t/other.toy").status == "finding"


def test_ir_that_runs_uncaught_is_a_gap(project):
    record = suite(
        project,
        "llc t/good.toy -o $w/t.s && cc $w/t.s -o $w/t && $w/t && lli t/good.toy",
        ["cc", "llc"],
    )
    assert "lli: the IR that it got has no checks" in gaps(record)["unchecked-code"], why(record)


def test_what_is_not_caught_is_accounted_for(project):
    plain = (
        "cat t/good.toy | llc -filetype=obj -relocation-model=pic -o $w/t.o && cc $w/t.o -o $w/t"
    )
    record = suite(project, f"{plain} && $w/t", ["cc", "lli"])
    assert record.status == "error"
    assert "caught at lli" in why(record)
    assert any('intercept = ["cc", "lli", "llc"]' in note for note in record.notes)

    project.write("far.ll", 'target triple = "wasm32"\ndefine void @f() { ret void }\n')
    line = "llc far.ll -o - | grep -q functype && opt -passes=dse,mem2reg t/good.toy | lli"
    gaps = {
        gap.message.partition(":")[0] for gap in suite(project, line, ["opt", "llc", "lli"]).gaps
    }
    assert gaps == {"the target wasm32", "the passes dse"}


def test_a_tool_keeps_its_streams_and_its_exit_codes(project):
    project.write("seven.ll", "define i32 @main(i32 %n) { %r = add i32 %n, 4\n ret i32 %r }")
    checks = [
        "llc --version | grep -q 'LLVM version'",
        "! llc missing.ll 2>$w/said && grep -q missing.ll $w/said",
        "{ lli seven.ll a -O2; [ $? = 7 ]; }",
        "llc <seven.ll | grep -q '^main:'",
    ]
    project.write("run.sh", f"{PRELUDE}{' && '.join(checks)} && lli good.ll\n")
    project.write("good.ll", module(0))
    project.command("true", "", [["sh", "run.sh", "{clang}"]], intercept=["llc", "lli"])
    assert (record := project.run()).status == "passed", why(record)


HOST = """
#include <stdint.h>
#include <stdio.h>
#include <string.h>
typedef void *ref;
ref LLVMContextCreate(void), LLVMOrcCreateNewThreadSafeContextFromLLVMContext(ref);
ref LLVMOrcCreateNewThreadSafeModule(ref, ref), LLVMOrcCreateLLJIT(ref *, ref);
ref LLVMOrcLLJITGetMainJITDylib(ref), LLVMOrcLLJITAddLLVMIRModule(ref, ref, ref);
ref LLVMOrcLLJITLookup(ref, uint64_t *, const char *), LLVMGetNamedFunction(ref, const char *);
int LLVMCreateMemoryBufferWithContentsOfFile(char *, ref *, char **);
int LLVMParseIRInContext(ref, ref, ref *, char **);
int LLVMCreateMCJITCompilerForModule(ref *, ref, ref, size_t, char **);
int LLVMRunFunctionAsMain(ref, ref, unsigned, ref, ref);
void LLVMAddGlobalMapping(ref, ref, void *), free(void *);
#define START(part) void LLVMInitializeX86##part(void); LLVMInitializeX86##part();
static ref context, engine, module;
static int frees;
static void counting_free(void *block) { frees++, free(block); }
int main(int count, char **words) {
  ref text; char *error; uint64_t entry;
  START(TargetInfo) START(Target) START(TargetMC) START(AsmPrinter)
  context = LLVMContextCreate();
  LLVMCreateMemoryBufferWithContentsOfFile(words[2], &text, &error);
  if (LLVMParseIRInContext(context, text, &module, &error)) return 2;
  if (strcmp(words[1], "mcjit") == 0) {
    if (LLVMCreateMCJITCompilerForModule(&engine, module, 0, 0, &error)) return 3;
    LLVMAddGlobalMapping(engine, LLVMGetNamedFunction(module, "free"), counting_free);
    return LLVMRunFunctionAsMain(engine, LLVMGetNamedFunction(module, "main"), 0, 0, 0) || !frees;
  }
  context = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
  if (LLVMOrcCreateLLJIT(&engine, 0)) return 3;
  ref held = LLVMOrcCreateNewThreadSafeModule(module, context);
  if (LLVMOrcLLJITAddLLVMIRModule(engine, LLVMOrcLLJITGetMainJITDylib(engine), held)) return 4;
  return LLVMOrcLLJITLookup(engine, &entry, "main") ? 5 : ((int (*)(void))entry)();
}
"""


@pytest.mark.parametrize(("jit", "sanitizer"), [("orc", "irsan"), ("mcjit", "asan")])
def test_a_plain_process_with_a_jit_gets_the_runtime(project, jit, sanitizer):
    project.write("host.c", HOST)
    line = (
        '{ [ -x $w/host ] || "$1" host.c -o $w/host "$(dirname "$1")"/../lib/libLLVM-*.so '
        f'-Wl,-rpath,"$(dirname "$1")"/../lib; }} && $w/host {jit} $t'
    )
    record = suite(project, line, ["libLLVM"], tap=True, sanitizer=sanitizer)
    assert results(record) == FOUND, why(record)
    assert case(record, "step-1::t/bad.toy").findings[0].function == "main"


CTYPES = """
import ctypes as c, glob, os, sys
llvm = c.CDLL(glob.glob(os.path.dirname(sys.argv[1]) + "/../lib/libLLVM-*.so")[0])
def call(name, *words):
    getattr(llvm, name).restype = c.c_void_p
    return c.c_void_p(getattr(llvm, name)(*words))
for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter"):
    call("LLVMInitializeX86" + part)
text, module, target, error = (c.c_void_p() for _ in range(4))
triple = call("LLVMGetDefaultTargetTriple")
call("LLVMCreateMemoryBufferWithContentsOfFile", sys.argv[2].encode(), c.byref(text), c.byref(error))
call("LLVMParseIRInContext", call("LLVMContextCreate"), text, c.byref(module), c.byref(error))
call("LLVMGetTargetFromTriple", triple, c.byref(target), c.byref(error))
machine = call("LLVMCreateTargetMachine", target, triple, b"", b"", 2, 2, 0)
call("LLVMRunPasses", module, b"default<O2>", machine, call("LLVMCreatePassBuilderOptions"))
call("LLVMTargetMachineEmitToMemoryBuffer", machine, module, 1, c.byref(error), c.byref(text))
size = call("LLVMGetBufferSize", text).value
open(sys.argv[3], "wb").write(c.string_at(call("LLVMGetBufferStart", text), size))
"""


def test_a_compiler_that_looks_the_api_up_is_caught(project):
    project.write("toyc.py", CTYPES)
    line = f'{json.dumps(sys.executable)} toyc.py "$1" $t $w/t.o && $CC $w/t.o -o $w/t && $w/t'
    record = suite(project, line, ["libLLVM"])
    assert results(record) == FOUND, why(record)
    assert "control/libLLVM" in {each.id for each in record.controls if each.status == "passed"}


@pytest.mark.parametrize("axes", ["opt = 'O2'", "sanitizer = 'none'"])
def test_the_manuals_task(project, tools, axes):
    project.write("run.sh", f'PATH="$PATH:{tools.llvm.prefix}/bin"; lli good.ll')
    project.write("good.ll", module(3))
    project.matrix(documented("own-suite") + axes)
    assert (record := project.run("suite")).status == "passed", why(record)


def test_a_way_in_has_its_control_although_the_runtime_is_preloaded(project):
    more = "preload = true\noptions = { detect_leaks = 0 }"
    controls = {each.id: each.status for each in suite(project, "true", ["llc"], more).controls}
    assert controls["control/llc"] == "passed"
