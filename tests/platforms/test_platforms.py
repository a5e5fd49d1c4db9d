"""Valgrind and aarch64 for real; macOS and Windows by their command lines and sample reports."""

import ctypes
import platform
import random
import resource
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from sanmatrix import process
from sanmatrix.cell import checking
from sanmatrix.cell.harness import Harness
from sanmatrix.commands import doctor
from sanmatrix.commands.invocation import Invocation
from sanmatrix.compile import environment, target
from sanmatrix.compile.build import Build
from sanmatrix.errors import ToolError
from sanmatrix.judge.attempts import ProgramAttempt
from sanmatrix.kinds import load
from sanmatrix.process import Ending, Finished, windows
from sanmatrix.run.launch import Observation
from sanmatrix.sanitizers.findings import to_finding
from sanmatrix.sanitizers.parsers import drmemory, llvm, valgrind
from sanmatrix.sanitizers.platforms import PLATFORMS, Platform
from sanmatrix.sanitizers.table import SANITIZERS
from sanmatrix.toolchain.llvm import Llvm
from support import CLEAN, DATA, HOST, USE_AFTER_FREE, case, statuses, why

SAMPLES = DATA / "reports" / "other"
POOL = "C:\\my work\\pool"
on_x86 = pytest.mark.skipif(HOST != "linux-x86_64", reason="emulation needs an x86-64 Linux host")


@pytest.mark.own_controls
@pytest.mark.slow
def test_valgrind_catches_its_controls_and_a_bug_in_a_program_that_exits_zero(project):
    project.write("t/good.c", CLEAN)
    project.write("t/good.rs", "fn main() {}")
    project.write("t/bad.c", USE_AFTER_FREE.replace("return bytes[0]", "bytes[0] = 1"))
    project.copy("programs/forked_child_overflow.c", "t")
    project.write(
        "t/then.c", '#include <unistd.h>\nint main(void) { execlp("true", "true", NULL); }'
    )
    project.write(".valgrindrc", "--tool=none")
    project.programs("timeout = 60", sanitizer="valgrind", opt="O2")
    record = project.run()
    assert {control.status.value for control in record.controls} == {"passed"}, why(record)
    assert list(statuses(record).values()) == ["finding"] * 2 + ["passed"] * 3
    assert [gap.message.partition(":")[0] for gap in record.gaps] == ["t/then.c"]
    bad = case(record, "t/bad.c")
    assert [(f.tool, f.kind, f.place) for f in bad.findings] == [
        ("valgrind", "invalid-write", "t/bad.c:5")
    ]

    xml = next(project.events[-1].path.parent.glob(f"{bad.files}/logs/*.xml")).read_text()
    for cut in random.Random(1).sample(range(len(xml)), 200):
        found = valgrind.parse(xml[:cut].splitlines(keepends=True)).reports
        assert bool(found) == ("</kind>" in xml[:cut])

    project.write("v.supp", "{\n  accepted\n  Memcheck:Addr1\n  fun:main\n}\n")
    project.programs(
        'timeout = 60\nsuppressions = "v.supp"', include="t/bad.c", sanitizer="valgrind"
    )
    assert project.run().status == "passed"


@pytest.mark.parametrize(("step", "status"), [('"$0/a"', "passed"), ("true", "error")])
def test_a_suite_under_valgrind_must_run_a_program_of_its_own(project, step, status):
    project.write("a.c", CLEAN)
    project.matrix(
        '[tasks.t]\nkind = "command"\nsanitizer = "valgrind"\n'
        'setup = [["{clang}", "a.c", "-o", "{dir}/a"]]\n'
        f"steps = [['sh', '-c', '{step}', '{{dir}}']]"
    )
    record = project.run()
    assert record.status == status, why(record)


@pytest.mark.own_controls
@pytest.mark.slow
@on_x86
def test_aarch64_under_emulation(project):
    project.write("t/arm.c", "#ifdef __aarch64__\n" + CLEAN + "#endif\n")
    project.write(
        "t/arm.cpp", "#include <string>\nint main() { return std::string(40, 'x').size() != 40; }"
    )
    project.write("t/bad.c", USE_AFTER_FREE)
    project.copy("programs/ir_use_after_free.ll", "t")
    project.programs(sanitizer=["asan+ubsan", "tsan"], platform="linux-arm64")
    record = project.run("t", "--emulate")
    assert {control.status.value for control in record.controls} == {"passed"}, why(record)
    assert list(statuses(record).values()) == ["passed", "passed", "finding", "finding"]
    assert case(record, "t/bad.c").findings[0].place == "t/bad.c:5"
    assert record.emulated
    assert "leaks: ASan cannot look for them here" in record.not_checked
    assert "only ASan and UBSan" in why(project.run("t-tsan-O0-t1-linux-aarch64", "--emulate"))
    assert "--emulate" in why(project.run("t-asan+ubsan-O0-t1-linux-aarch64"))


@pytest.mark.slow
def test_doctor_probes_and_gives_a_cure(project):
    project.programs()
    done = project.nox("-s", "doctor")
    rows = {
        line.split()[0]: line.split()[1]
        for line in done.stdout.splitlines()
        if len(line.split()) > 2
    }
    assert done.returncode == 0, done.stdout
    assert (rows["tsan"], rows["valgrind"], rows["drmemory"]) == ("works", "works", "absent")
    assert {"rust", "alive2"} <= rows.keys()

    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (1 << 36, hard))
    try:
        done = project.nox("-s", "doctor")
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
    assert done.returncode == 1
    assert "ulimit -v unlimited" in done.stdout


def findings(name, parser=llvm, prefix=""):
    parsed = parser.parse(
        prefix + line + "\r\n" for line in (SAMPLES / name).read_text().splitlines()
    )
    found = [to_finding(report, Path("/project")) for report in parsed.reports]
    return [(f.kind, f.function, f.file, f.line) for f in found]


def test_reports_of_macos_and_msvc():
    assert findings("macos.log") == [("heap-use-after-free", "take", "pool.c", 12)]
    overflow = ("heap-buffer-overflow", "fill", f"{POOL}.cpp", 8)
    assert findings("msvc.log") == [overflow]
    assert findings("msvc_continue.log") == [
        overflow,
        ("heap-use-after-free", "main", f"{POOL}.cpp", 17),
    ]


@pytest.mark.parametrize("prefix", ["", "~~Dr.M~~ "])
def test_reports_of_dr_memory(prefix):
    assert findings("drmemory.txt", drmemory, prefix) == [
        ("unaddressable-access", "take", f"{POOL}.c", 12),
        ("uninitialized-read", "Pool::operator[]", f"{POOL}.c", 31),
        ("memory-leak", "grow", f"{POOL}.c", 5),
        ("handle-leak", "wait_for", f"{POOL}.c", 40),
    ]


def test_dr_memorys_parser_copes_with_any_cut_or_order():
    text, chance = (SAMPLES / "drmemory.txt").read_text(), random.Random(2)
    for cut in range(len(text)):
        lines = text[:cut].splitlines()
        chance.shuffle(lines)
        assert drmemory.parse(lines).reports or "Error #1: UNA" not in text[:cut]


@pytest.fixture
def pretend(project, monkeypatch, tmp_path):
    """A cell of another host. Its commands are listed, and its program's output is a sample."""
    commands = []
    prefix = tmp_path / "llvm"
    for name in ("clang", "clang++", "lld-link", "dsymutil", "llvm-symbolizer"):
        project.write(prefix / "bin" / name, "")
    project.write(prefix / "lib/clang/21/lib/windows/clang_rt.asan_dynamic-x86_64.dll", "")
    monkeypatch.setattr(
        Build, "run", lambda build, argv, **how: commands.append(list(map(str, argv)))
    )

    def run(platform, sanitizer, more="", code=0, stdout=b"", stderr=b"", results=None):
        def fake(argv, **how):
            commands.append(argv)
            run.env = how["env"]
            if results:
                project.write(
                    Path(argv[argv.index("-logdir") + 1], "DrMemory-a.1/results.txt"), results
                )
            return process.Finished(code=code, stdout=stdout, stderr=stderr)

        monkeypatch.setattr(process, "run", fake)
        monkeypatch.setattr(target, "host_name", lambda: platform)
        project.write("t/a.c", CLEAN)
        project.programs(f"{more}\n[cache]\nmax_mib = 0", sanitizer=sanitizer, platform=platform)
        with project.opened() as cell:
            cell.target.tools.llvm = Llvm(
                prefix=prefix, version="21.1.8", triple="t", source="", banner=""
            )
            cell.target.tools.wrapper = Path
            harness = Harness.of(cell)
            return harness.judged(checking.check(harness, harness.program("t/a.c"))), commands

    return run


def test_macos_command_lines_environment_and_verdict(pretend):
    result, commands = pretend(
        "macos-arm64", "asan", code=-6, stderr=(SAMPLES / "macos.log").read_bytes()
    )
    assert [Path(argv[0]).name for argv in commands] == ["clang", "clang", "dsymutil", "program"]
    assert not {"-fuse-ld=lld", "-shared-libasan"} & set(commands[1])
    assert pretend.env["MallocNanoZone"] == "0"
    assert {"abort_on_error=0", "log_to_syslog=0", "detect_leaks=0"} <= set(
        pretend.env["ASAN_OPTIONS"].split(":")
    )
    assert result.status == "finding"


def test_the_macos_sdk_is_asked_for_unless_it_is_set(project, monkeypatch):
    macos = PLATFORMS["macos-arm64"]
    monkeypatch.setenv("PATH", str(project.root))
    assert environment.for_platform({}, macos) == {}
    project.write("xcrun", "#!/bin/sh\necho /the sdk\n")
    assert environment.for_platform({}, macos) == {"SDKROOT": "/the sdk"}
    assert environment.for_platform({"SDKROOT": "own"}, macos) == {"SDKROOT": "own"}


def test_clang_links_the_dynamic_c_runtime_and_its_asan_thunk_for_windows(project, tools):
    argv = [
        tools.llvm.tool("clang"),
        "--target=x86_64-pc-windows-msvc",
        "-fsanitize=address",
        "-###",
    ]
    argv += [*PLATFORMS["windows-x86_64"].c_runtime_flags, project.write("a.obj", "")]
    said = process.run(argv, timeout=60).text
    assert "asan_dynamic_runtime_thunk" in said
    assert '"-nodefaultlib:libcmt" "-defaultlib:msvcrt"' in said


def test_windows_command_lines_environment_and_verdicts(pretend):
    report = (SAMPLES / "msvc_continue.log").read_bytes()
    result, commands = pretend(
        "windows-x86_64", "asan", "options.continue_on_error = 1", stdout=report
    )
    assert "-gcodeview" in commands[0]
    assert ("-pthread" in commands[1], "-D_DLL" in commands[1]) == (False, True)
    assert commands[2][0].endswith("program.exe")
    assert pretend.env["PATH"].split(";")[0].endswith("windows")
    assert "detect_leaks=0" in pretend.env["ASAN_OPTIONS"]
    assert (result.status, len(result.findings)) == ("finding", 2)
    halted = (SAMPLES / "msvc_hot_patch.log").read_bytes()
    assert pretend("windows-x86_64", "asan", code=1, stderr=halted)[0].status == "error"


def test_dr_memory_must_leave_its_results(pretend):
    result, commands = pretend(
        "windows-x86_64", "drmemory", results=(SAMPLES / "drmemory.txt").read_text()
    )
    assert commands[-1][:2] == ["drmemory", "-batch"]
    assert result.status == "finding"
    assert pretend("windows-x86_64", "drmemory", results="NO ERRORS FOUND:\n")[0].status == "passed"
    assert pretend("windows-x86_64", "drmemory")[0].status == "error"


@pytest.mark.own_controls
def test_a_windows_child_joins_its_job_before_it_runs(monkeypatch):
    calls = []

    class Recorder:
        pid = 7

        def __getattr__(self, name):
            return lambda *arguments: calls.append(name) or 1

    def start(argv, creationflags, **options):
        calls.append("suspended" if creationflags & windows.CREATE_SUSPENDED else "running")
        return Recorder()

    monkeypatch.setattr(windows, "_kernel", Recorder)
    monkeypatch.setattr(windows, "subprocess", SimpleNamespace(Popen=start))
    monkeypatch.setattr(windows, "psutil", SimpleNamespace(Process=lambda pid: Recorder()))
    windows.WindowsTree(["a.exe"], {}).kill()
    order = ["suspended", "AssignProcessToJobObject", "resume", "TerminateJobObject"]
    assert [call for call in calls if call in order] == order
    assert (ctypes.sizeof(windows.Limits), windows.Limits.flags.offset) == (144, 16)
    assert (ctypes.sizeof(windows.Accounting), windows.Accounting.active.offset) == (48, 40)


@pytest.mark.own_controls
@pytest.mark.parametrize(
    ("macos", "llvm_major", "sanitizer", "hangs"),
    [
        ("26.4", 21, "asan+ubsan", True),
        ("27.0.1", 19, "asan", True),
        ("26.3.1", 21, "asan", False),
        ("26.4", 22, "asan", False),
        ("26.4", 21, "ubsan", False),
    ],
)
def test_which_asan_hangs_on_which_macos(monkeypatch, macos, llvm_major, sanitizer, hangs):
    monkeypatch.setattr(platform, "mac_ver", lambda: (macos, "", ""))
    assert bool(PLATFORMS["macos-arm64"].known_hang(SANITIZERS[sanitizer], llvm_major)) == hangs


@pytest.mark.own_controls
def test_doctor_names_that_hang_with_its_cure(project, monkeypatch, capsys):
    monkeypatch.setattr(platform, "mac_ver", lambda: ("26.4", "", ""))
    monkeypatch.setattr(
        Platform, "known_hang", partial(Platform.known_hang, PLATFORMS["macos-arm64"])
    )
    hung = Observation(finished=Finished(code=-9, ending=Ending.TIMEOUT), timeout=60)
    monkeypatch.setattr(doctor, "SANITIZERS", {"asan": SANITIZERS["asan"]})
    monkeypatch.setattr(
        checking, "check", lambda _, p: ProgramAttempt(id=p.id, role=p.role, runs=((hung, 1),))
    )
    project.programs()
    with pytest.raises(ToolError, match="needs asan"):
        doctor.main(
            Invocation(matrix=load(project.root / "matrix.toml"), words=[], cwd=project.root)
        )
    said = capsys.readouterr().out
    assert 'on macOS 26.4 and later. Set tools.llvm.version = "22".' in said


CATCHES = """\
target triple = "x86_64-pc-windows-msvc"
declare void @throws()
declare void @uses(ptr)
declare i32 @__CxxFrameHandler3(...)
define void @f() sanitize_address personality ptr @__CxxFrameHandler3 {
  %object = alloca ptr
  invoke void @throws() to label %end unwind label %choose
choose:
  %switch = catchswitch within none [label %catch] unwind to caller
catch:
  %pad = catchpad within %switch [ptr null, i32 8, ptr %object]
  call void @uses(ptr %object) ["funclet"(token %pad)]
  catchret from %pad to label %end
end:
  ret void
}
"""


def test_windows_is_warned_of_exactly_the_asan_that_moves_the_object_of_a_catch(project, tools):
    argv = [tools.llvm.tool("opt"), "-passes=asan", "-S", project.write("a.ll", CATCHES)]
    moved = "i32 8, ptr %object]" not in process.run(argv, timeout=60).text
    faults = {
        name: PLATFORMS[name].known_fault(SANITIZERS["asan"], tools.llvm.major)
        for name in PLATFORMS
    }
    assert [name for name in faults if faults[name]] == ["windows-x86_64"] * moved
