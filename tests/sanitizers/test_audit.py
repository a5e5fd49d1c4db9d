"""The audit and the symbolizer, on what the real compilers make."""

import os
import sys

import pytest

from sanmatrix import process
from sanmatrix.errors import ToolError
from sanmatrix.sanitizers import audit, symbols
from sanmatrix.sanitizers.findings import to_finding
from sanmatrix.sanitizers.parsers import llvm
from sanmatrix.sanitizers.table import TOOLS
from support import DATA, USE_AFTER_FREE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds for every sanitizer")

SOURCE = "int main(int n, char **words) { return words[0][0] ? n + 1 : 0; }\n"
IR = "define i32 @main(i32 %n, ptr %p) {\n  %v = load i32, ptr %p\n  ret i32 %v\n}\n"


@pytest.fixture
def build(tools, project):
    def build(name, text, *flags):
        out = project.root / f"{name}.out"
        argv = [tools.llvm.tool("clang"), "-fuse-ld=lld", project.write(name, text), "-o", out]
        done = process.run([*argv, *flags], timeout=300)
        assert done.ok, done.text
        return out

    return build


def checked(tools, binary, tool):
    nm, objdump = tools.llvm.tool("llvm-nm"), tools.llvm.tool("llvm-objdump")
    return {function for function, _ in audit.check_sites(nm, objdump, binary, TOOLS[tool])}


@pytest.mark.parametrize("tool", ["asan", "tsan", "msan", "ubsan"])
def test_an_archive_shows_which_members_have_checks(tools, project, build, tool):
    flags = ["-c", f"-fsanitize={TOOLS[tool].clang}"]
    objects = [build("a b.c", SOURCE, *flags), build("bare.ll", IR, *flags)]
    archive = project.root / "lib (1).a"
    assert process.run([tools.llvm.tool("llvm-ar"), "rc", archive, *objects], timeout=60).ok
    members = audit.members(tools.llvm.tool("llvm-nm"), archive)
    uses = {member.name: member.uses(TOOLS[tool].checks) for member in members}
    assert uses == {"a b.c.out": True, "bare.ll.out": False}


@pytest.mark.parametrize("variant", ["asan", "asan -shared-libasan", "tsan", "msan", "ubsan"])
def test_only_the_programs_own_functions_count_as_checked(tools, build, variant):
    tool, *flags = variant.split()
    binary = build("a.c", SOURCE, f"-fsanitize={TOOLS[tool].clang}", *flags)
    assert checked(tools, binary, tool) == {"main"}


@pytest.mark.parametrize(
    "variant",
    [
        *("asan", "asan -s", "asan -shared-libasan", "asan -shared-libasan -s"),
        *("asan -Wl,--discard-all", "asan -fuse-ld=bfd", "tsan", "tsan -s", "msan", "ubsan"),
    ],
)
def test_ir_without_attributes_has_no_checks_although_the_runtime_is_linked(tools, build, variant):
    tool, *flags = variant.split()
    binary = build("a.ll", IR, f"-fsanitize={TOOLS[tool].clang}", *flags)
    assert checked(tools, binary, tool) == set()


def test_a_stripped_binary_still_shows_checks_that_call_a_shared_runtime(tools, build):
    binary = build("a.c", SOURCE, "-fsanitize=address", "-shared-libasan", "-s")
    assert checked(tools, binary, "asan")


def test_a_rust_binary_has_checks(tools, tmp_path):
    argv = [tools.rust.rustc, "-Zsanitizer=address", "-Zexternal-clangrt"]
    argv += [f"-Clinker={tools.llvm.tool('clang')}", "-Clink-arg=-fsanitize=address"]
    argv += [DATA / "reports" / "bugs.rs", "-o", tmp_path / "bugs"]
    done = process.run(argv, env={**os.environ, **tools.rust.env}, timeout=300)
    assert done.ok, done.text
    assert any("bugs" in name for name in checked(tools, tmp_path / "bugs", "asan"))


def test_a_file_that_is_no_object_is_an_error(tools, project):
    with pytest.raises(ToolError, match=r"cannot read .*notes\.txt"):
        audit.members(tools.llvm.tool("llvm-nm"), project.write("notes.txt", "text"))


def test_a_bare_report_gets_its_functions_and_lines(tools, project, build):
    binary = build("a (1).c", USE_AFTER_FREE, "-g", "-fsanitize=address")
    done = process.run([binary], env={"ASAN_OPTIONS": "symbolize=0"}, timeout=60)
    (report,) = llvm.parse(done.text.split("\n")).reports
    assert to_finding(report, project.root).file is None
    symbols.complete(report.stacks, tools.llvm.tool("llvm-symbolizer"))
    finding = to_finding(report, project.root)
    assert (finding.function, finding.file, finding.line) == ("main", "a (1).c", 5)
