"""Code that a JIT loads, with llvmlite."""

import sys

import pytest

from support import case, documented, why

KERNEL = """\
declare ptr @malloc(i64)
define void @put(ptr %p) noinline {
  store volatile i8 1, ptr %p
  ret void
}
define i32 @kernel(i32 %i) {
  %block = call ptr @malloc(i64 4)
  %j = mul nsw i32 %i, 2
  %p = getelementptr i8, ptr %block, i32 %j
  call void @put(ptr %p)
  ret i32 0
}
"""
RUN = """
import ctypes, sys
import llvmlite.binding as llvm
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
machine = llvm.Target.from_default_triple().create_target_machine()
engine = llvm.create_mcjit_compiler(llvm.parse_assembly(open("kernel.ll").read()), machine)
hook(engine)
engine.finalize_object()
ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(engine.get_function_address("kernel"))(int(sys.argv[1]))
"""


@pytest.mark.parametrize("sanitizer", ["asan", "asan+ubsan"])
def test_its_checks_are_evidence_and_its_frames_have_lines(project, sanitizer):
    project.write("kernel.ll", KERNEL)
    project.write("jit.py", documented("jit.py") + RUN)

    def run(*numbers):
        steps = [[sys.executable, "jit.py", str(number)] for number in numbers]
        more = "options = { detect_leaks = 0 }"
        project.command("true", more, steps, sanitizer=sanitizer, preload=True)
        return project.run()

    assert (record := run(1)).status == "passed", why(record)
    record = run(2, -(2**31))
    (found,) = case(record, "step-1").findings
    assert [frame.function for frame in found.frames[:2]] == ["put", "kernel"]
    assert found.source.startswith("store volatile i8 1")
    wraps = ["signed-integer-overflow"] * ("ubsan" in sanitizer)
    assert [each.kind for each in case(record, "step-2").findings] == wraps


def test_a_module_that_is_not_instrumented_is_an_error_although_the_jit_goes_on(project):
    project.write("newer.ll", "define void @f() from_a_later_llvm { ret void }")
    step = ["sh", "-c", '"$SANMATRIX_JIT" newer.ll out.o; true']
    project.command("true", "options = { detect_leaks = 0 }", [step], preload=True)
    assert "a module was not instrumented" in case(project.run(), "step-1").message
