"""Whole `alive2` cells: lists, suppressions, the cache and the artifact."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent import futures
from pathlib import Path

import jsonschema
import msgspec
import pytest

from sanmatrix import files
from sanmatrix.errors import ConfigError
from sanmatrix.facts import CellId
from sanmatrix.facts.extras import Proof
from sanmatrix.judge.verdict import Case, Record, Status
from sanmatrix.kinds import KINDS, load
from sanmatrix.kinds.alive2 import cases as function_cases
from sanmatrix.kinds.alive2 import summary, targets
from sanmatrix.llvm.tool import IrTool
from sanmatrix.native import parts
from sanmatrix.stored import export, suppressions
from support import DATA, HOST, REPOSITORY, case, documented, gaps, sources_of, statuses, why

with_alive_tv = pytest.mark.usefixtures("alive_tv")
PAIR = "one_right_one_wrong.preopt.ll"
ENTRY = {"function": "f", "file": "a.ll", "reason": "why", "category": "invoke"}
ENTRY |= {"added": "2026-01-31", "alive2_output_hash": "ab"}


@pytest.fixture(params=["recorded", "live"])
def alive_tv(request, project, monkeypatch):
    if request.param == "live":
        if not (os.environ.get("ALIVE_TV") or shutil.which("alive-tv")):
            pytest.skip("no alive-tv: set ALIVE_TV")
    elif HOST != "linux-x86_64":
        pytest.skip("the answers are to another platform's IR")
    else:
        player = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("played_back.py"))])
        script = project.write("../alive-tv", f'#!/bin/sh\nexec {player} "$@"\n')
        monkeypatch.setenv("ALIVE_TV", str(script))


def task(project, keys):
    project.copy("alive2")
    project.matrix(f'[tasks.t]\nkind = "alive2"\n{keys}')


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    monkeypatch.setattr(function_cases, "_LONGEST_RUN", 0.3)


def artifact(project):
    data = json.loads((project.root / "build/alive2-results/results.json").read_text())
    jsonschema.validate(data, files.schema("alive2-results"))
    return data


@with_alive_tv
def test_a_pipeline_of_module_passes_alone_is_asked_what_it_covered(project):
    project.copy("alive2/more/undefined_branch.ll")
    project.matrix('[tasks.t]\nkind = "alive2"\ninclude = "*.ll"\npasses = "ipsccp"')
    assert statuses(project.run())["undefined_branch.ll::f"] == "partial"


@with_alive_tv
def test_a_suppression_is_pasted_holds_goes_stale_and_is_reviewed(project):
    task(project, 'include = "one_right*"\nsuppressions = "s.json"')
    project.write("s.json", "[]")
    entry = json.loads(case(project.run(), f"{PAIR}::g").detail.splitlines()[-1])
    project.write("s.json", json.dumps([entry]))
    assert "s.json: [0]." in why(project.run())
    project.write("s.json", json.dumps([{**entry, "reason": "why", "category": "cow-alias"}]))
    record = project.run()
    assert (record.status, statuses(record)[f"{PAIR}::g"]) == ("passed", "suppressed")
    assert project.run("t", "--strict").status == "failed"

    after = project.root / PAIR.replace("pre", "post")
    text = after.read_text()
    after.write_text(text.replace("%x, 2", "%x, 3"))
    assert statuses(project.run())[f"{PAIR}::g"] == "suppression-stale"
    after.write_text(text.replace("%x, 2", "%x, 1"))
    assert project.run("t", "--review-suppressions").status == "passed"
    assert f"no longer needed: {PAIR}::g is verified now" in project.notes


@with_alive_tv
@pytest.mark.parametrize(
    ("entry", "status"),
    [
        ("hard_for_the_solver.preopt.ll f", "passed"),
        ("more/inlined_away.ll f", "failed"),
        ("more/optnone.ll", "failed"),
        ("invoke.postopt.ll f", "failed"),
        (f"{PAIR} misspelt", "failed"),
    ],
)
def test_a_list_demands_a_proof_or_a_timeout_of_each_entry(project, entry, status):
    task(project, 'list = "list.txt"\ntimeout = 4')
    project.write("list.txt", f"{PAIR} f\n{entry}\n")
    assert project.run().status == status
    assert artifact(project)["mode"] == "curated"


@with_alive_tv
def test_a_listed_helper_that_is_inlined_fails_and_is_not_cached_if_its_check_times_out(project):
    task(project, 'list = "list.txt"\ntimeout = 0.001')
    project.write("list.txt", "more/inlined_away.ll f\n")
    project.run()
    record = project.run()
    assert (record.status, record.cases[0].status) == ("failed", "inlined")
    assert not record.cases[0].facts.reused


@with_alive_tv
def test_only_changed_functions_count(project):
    task(project, 'include = "harmless*"')
    record = project.run()
    assert (record.status, list(statuses(record).values())) == ("error", ["verified"])
    task(project, 'include = ["harmless*", "more/dead_block.ll"]\nmin_verified = 2')
    assert "1 changed functions were verified, and min_verified is 2" in why(project.run())


@with_alive_tv
def test_a_partial_proof_is_evidence_only_beside_a_thorough_run(project):
    project.write("a.c", "void fill(int *to, int n) { for (int i = 0; i < n; i++) to[i] = 7; }")
    keys = 'include = "a.c"\nunroll = 1\npasses = "sroa"\n'
    for more, status in (
        ("", "passed"),
        ("run_both = false", "error"),
        ("min_verified = 1", "failed"),
    ):
        task(project, keys + more)
        record = project.run()
        assert (record.status, statuses(record)) == (status, {"a.c::fill": "partial"})


@with_alive_tv
def test_proofs_are_cached_on_callee_attributes_too_and_timeouts_are_not(project):
    task(project, 'include = ["a.*.ll", "hard*"]\ntimeout = 3')
    call = "declare void @g() %s\ndefine void @f() {\n  %s\n  ret void\n}\n"
    pure = "memory(none) willreturn nounwind"
    project.write("a.preopt.ll", call % (pure, "call void @g()"))
    project.write("a.postopt.ll", call % (pure, ""))
    project.run()
    reused = {c.status.value: c.facts.reused for c in project.run().cases}
    assert reused == {"verified": True, "timeout": False}
    project.write("a.preopt.ll", call % ("", "call void @g()"))
    assert statuses(project.run("t", str(project.root / "a.preopt.ll"))) == {
        "a.preopt.ll::f": "failed"
    }
    assert artifact(project)["mode"] == "single-file"


@with_alive_tv
def test_the_reproducer_fails_again_and_other_passes_do_not(project):
    task(project, 'include = "real_miscompile.ll"\nrun_both = false')
    done = project.nox("-s", "t")
    assert (done.returncode, "blamed on InstCombinePass" in done.stdout) == (1, True)
    assert re.search(
        r"input: %\w+ = .*\n +source: .*\n +target: .*\n +alive-tv's text: ", done.stdout
    )
    with os.popen(project.record().cases[0].replay) as again:
        assert "1 incorrect transformations" in again.read()
    assert list(statuses(project.run("t", "--passes", "sroa")).values()) == ["verified"]
    assert "--passes: opt refuses it" in why(project.run("t", "--passes", "nope"))


@with_alive_tv
def test_c_and_rust_with_one_stem_keep_their_pairs_apart(project):
    project.write("a/x.c", "int twice(int *p) { return *p + *p; }")
    project.write("b/x.rs", "#[no_mangle] pub fn twice(p: &u32) -> u32 { (*p << 1) >> 1 }")
    task(project, 'include = ["a/*", "b/*"]')
    record = project.run()
    assert statuses(record) == {"a/x.c::twice": "verified", "b/x.rs::twice": "partial"}
    assert "-fno-strict-aliasing" in record.facts.flags["c"]
    assert len(list(project.root.glob("build/alive2-results/*.p*opt.ll"))) == 4
    assert list(statuses(project.run("t", "--shard", "2/2"))) == ["b/x.rs::twice"]
    assert 'Did you mean "twice"' in why(project.run("t", "--function", "twise"))


@with_alive_tv
def test_capture_from_the_users_compiler(project):
    copy = 'cp %s "$MYLANG_DUMP_IR/a.%s.ll"\n'
    before, after = DATA / "alive2" / PAIR, DATA / "alive2" / PAIR.replace("pre", "post")
    project.write("mylangc", "#!/bin/sh\n" + copy % (before, "before") + copy % (after, "after"))
    project.write("tests/a.my", "")
    project.matrix(documented("capture"))
    assert statuses(project.run("proofs")) == {
        "tests/a.my::f": "verified",
        "tests/a.my::g": "failed",
    }
    project.write("mylangc", "#!/bin/sh\n")
    assert statuses(project.run("proofs")) == {"tests/a.my": "build-error"}


def test_captures_that_share_a_path_take_turns(project):
    steps = 'cp "$1" ir/main.ll; sleep 0.3'
    project.matrix(
        f'[compilers.my]\nsuffixes = ".my"\n[compilers.my.capture]\npreopt = "ir/{{stem}}.ll"\n'
        f"commands = [['sh', '-c', '{steps}', '-', '{{src}}']]\n"
        '[tasks.t]\nkind = "alive2"\ninclude = "*/main.my"'
    )
    project.write("ir/.keep", "")
    for name in "ab":
        project.write(f"{name}/main.my", f"define void @{name}() {{\n  ret void\n}}\n")
    with project.opened() as run:
        sources = sources_of(run)
        sources.set_up("a/main.my")
        with futures.ThreadPoolExecutor(2) as pool:
            pairs = list(pool.map(sources.pair, ["a/main.my", "b/main.my"]))
    assert [list(pair.before.functions) for pair in pairs] == [["a"], ["b"]]


@with_alive_tv
def test_a_changed_global_that_no_function_uses_is_named(project):
    task(project, 'include = "more/unseen*"')
    record = project.run("t", "--function", "result")
    assert record.not_checked[0].endswith("changed or removed globals: @counter, @exported")
    assert artifact(project)["narrowed"]


def test_an_alive_tv_that_calls_everything_correct_proves_nothing(project, monkeypatch):
    liar = """\
        #!/bin/sh
        case $1 in
          --help) printf 'OVERVIEW: Alive2 stand-alone translation validator:\\nversion v21.0\\n';;
          --version) echo '  LLVM version 21.1.8';;
          *) printf 'Summary:\\n  1 correct transformations\\n  0 incorrect transformations\\n'
             printf '  0 failed-to-prove transformations\\n  0 Alive2 errors\\n';;
        esac
        """
    monkeypatch.setenv("ALIVE_TV", str(project.write("alive-tv", liar)))
    task(project, 'include = "one_right*"')
    record = project.run()
    assert (record.status, record.cases) == ("error", [])
    assert "wrong-pair" in why(record)
    assert (artifact(project)["cell_status"], artifact(project)["summary"]["total"]) == ("error", 0)


def test_the_export_folds_statuses_and_its_summary_adds_up():
    words = "verified partial vacuous unsupported timeout inlined failed error suppression-stale"
    cases = [Case(id=word, status=Status(word)) for word in words.split()]
    cell = CellId(name="t", task="t", opt="O2", platform="linux-x86_64")
    data = export.of(Record(cell=cell, cases=cases), "full-sweep")
    jsonschema.validate(data, files.schema("alive2-results"))
    expected = {"verified": 1, "failed": 3, "timeout": 1, "suppressed": 3, "inlined": 1}
    assert data["summary"] == {**expected, "errors": 1, "total": 9}
    assert [entry["exact_status"] for entry in data["functions"]] == words.split()


def test_lines_of_a_list(project):
    for name in ("a.c", "my dir/b c.c"):
        project.write(name, "")
    text = '# all\n a.c  # too\na.c\t@f\nmy dir/b c.c g h\n"my dir/b c.c" "i"\n.\\a.c j\n'
    found = targets.read_list(text, "list", project.root)
    assert found == {"a.c": {None, "f", "j"}, "my dir/b c.c": {"g h", "i"}}
    with pytest.raises(ConfigError, match=r"list:2: 'z.c f' does not start with a file"):
        targets.read_list("a.c\nz.c f", "list", project.root)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{**ENTRY, "category": "invok"}], 'Did you mean "invoke"'),
        ([{**ENTRY, "reason": " "}], r"\[0\].reason"),
        ([{"category": "invoke"}], "required"),
        ([ENTRY, {**ENTRY, "file": "./a.ll"}], "has an entry already"),
        (ENTRY, "expected a list"),
    ],
)
def test_bad_suppressions(project, entries, message):
    with pytest.raises(ConfigError, match=message):
        suppressions.load([project.write("s.json", json.dumps(entries))], project.root)


def test_the_hash_follows_the_function_and_the_error_but_not_its_neighbours(tools, tmp_path):
    def hashed(kind="Value mismatch", value=1, before="", attribute="nounwind", limit=9):
        load = "define i8 @%s(ptr %%p) %s {\n  load i8, ptr %%p, !range !{i8 0, i8 %d}\n  ret i8 %d\n}\n"
        text = (load % (before, "cold", 3, 0) if before else "") + load % (
            "f",
            attribute,
            limit,
            value,
        )
        module = IrTool(tools, tmp_path).read(text)
        return suppressions.subject((module, module), "f", kind)

    assert hashed() == hashed(before="neighbour") != hashed(limit=8)
    assert len({hashed(), hashed("other"), hashed(value=2), hashed(attribute="willreturn")}) == 4


@with_alive_tv
def test_a_difference_in_running_fails_with_a_replay_unless_that_is_switched_off(project):
    task(project, 'include = "more/run.preopt.ll"')
    failed = project.run("t", "--function", "memory").cases[0]
    assert (failed.status, failed.message[:23]) == ("failed", "when it returns, @total")
    with os.popen(failed.replay) as again:
        assert f"difference {failed.message}" in again.read()
    agreeing = project.run("t", "--function", "overflows").cases[0]
    assert (agreeing.status, agreeing.facts.agreed > 0) == ("unsupported", True)
    task(project, 'include = "more/run.preopt.ll"\nrun_both = false')
    assert project.run("t", "--function", "memory").cases[0].status == "unsupported"


@with_alive_tv
def test_an_mllvm_flag_reaches_the_optimiser(project):
    task(project, 'include = "real_miscompile.ll"\nflags = ["-mllvm", "-opt-bisect-limit=0"]')
    assert list(statuses(project.run()).values()) == ["verified"]


@pytest.mark.slow
def test_a_wrong_pass_is_reduced_to_a_bug_report_with_a_predicate_that_holds(project):
    project.copy("alive2/more")
    (project.root / "queue.c.in").rename(project.root / "queue.c")
    project.matrix('[tasks.t]\nkind = "alive2"\ninclude = "queue.c"\nprove = false\ntimeout = 0.3')
    (failed,) = project.run("t", "--function=f", "--reduce", "--reduce-seconds=3").cases
    reduced = project.root / failed.reduced
    report = reduced.with_name("report.md").read_text()
    assert report.startswith("# IPSCCPPass miscompiles @f")
    assert "`opt -passes=ipsccp -S reduced.ll`" in report
    assert reduced.read_text().strip() in report
    assert "@quarter" not in report
    about = json.loads(reduced.with_name("same-bug.json").read_text())["about"]
    right = project.write("right.ll", "define i32 @f() {\n  ret i32 9\n}\n")
    with project.opened() as run:
        assert [KINDS["alive2"].has_the_bug(run, about, f) for f in (reduced, right)] == [
            True,
            False,
        ]


@with_alive_tv
def test_the_manuals_two_tasks(project):
    project.write(
        "src/a.c", "int twice(int x) { return x + x; }\nint same(int x) { return x * 1; }\n"
    )
    project.write("proofs/curated.txt", "# One of the two.\nsrc/a.c twice\n")
    project.write("proofs/suppressions.json", "[]")
    project.matrix(documented("proofs"))
    assert statuses(project.run("alive2-nightly")) == {"src/a.c::twice": "verified"}
    assert project.run("alive2-weekly").status == "passed"


def test_the_last_lines_name_what_timed_out_and_say_how_far_functions_got():
    def one(status, name, **facts):
        proof = Proof(file="a", function=name, **facts)
        return Case(id=name, status=Status(status), tolerated=status == "timeout", facts=proof)

    cases = [one("verified", "a"), one("timeout", "_Z1b", plain="b()", not_run="it has assembly")]
    cases += [one("partial", "c", agreed=9, blocks=5, blocks_reached=n) for n in (4, 3)]
    assert list(summary.lines(cases)) == [
        "1 timed out: b()",
        "1 proved, 1 run thoroughly, 1 run shallowly, 1 not checked",
    ]


@pytest.mark.own_controls
def test_running_alone_needs_no_alive_tv_and_takes_the_functions_that_are_asked_for(
    project, monkeypatch
):
    monkeypatch.delenv("ALIVE_TV", raising=False)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    project.write("src/half.h", "inline int half(int x) { return x / 2; }\n")
    project.write(
        "src/a.cpp",
        '#include "half.h"\nnamespace geo { int middle(int a, int b) { return half(a) + half(b); }\n'
        'int fence(int x) { __asm__ volatile(""); return x + x; } }\nint other(int x) { return x; }\n',
    )
    project.matrix(documented("run-only"))
    record = project.run("optimiser")
    assert record.status == "passed", why(record)
    assert {c.title: c.status.value for c in record.cases} == {
        "src/a.cpp::geo::middle(int, int)": "passed",
        "src/a.cpp::geo::fence(int)": "skipped",
    }
    assert "geo::fence(int): it could not be run: it has assembly" in record.not_checked[0]
    assert (record.facts.seed, len(record.controls)) == (1, 3)
    project.edit("matrix.toml", 'functions = ["geo::*"]', "")
    assert len(project.run("optimiser", "--function", "other").cases) == 1
    assert 'unknown function "half"' in why(project.run("optimiser", "--function", "half"))
    project.edit("matrix.toml", "prove = false", 'functions = "gone*"')
    assert "add `-- --run-only`" in why(project.run("optimiser"))
    assert '"gone*" matches no function' in why(project.run("optimiser", "--run-only"))


@with_alive_tv
def test_a_counterexample_stands_although_a_run_agrees(project):
    task(project, 'include = "more/poison.preopt.ll"')
    assert {(c.status.value, c.facts.agreed > 0) for c in project.run().cases} == {("failed", True)}


@with_alive_tv
@pytest.mark.parametrize(
    "flags", [[], ["-mllvm", "-mergefunc-use-aliases"]], ids=["thunk", "alias"]
)
def test_a_function_is_proved_against_the_one_that_it_was_merged_with(project, flags):
    keys = f'passes = "mergefunc"\nrun_both = false\nflags = {json.dumps(flags)}'
    task(project, f'include = "more/merged_by_the_pass.ll"\n{keys}')
    found = {c.facts.function: (c.status.value, c.facts.guilty_pass) for c in project.run().cases}
    assert found["outside"] == found["user"] == ("failed", "MergeFunctionsPass")
    assert found["same"] == ("verified", None)


@with_alive_tv
def test_a_released_entry_holds_for_its_failure_and_not_for_a_wrong_table(project):
    module = """
        @steps = internal constant [2 x i8] [i8 1, i8 2]
        define i8 @f(i1 noundef %far, i8 noundef %x) {
          %index = zext i1 %far to i64
          %at = getelementptr i8, ptr @steps, i64 %index
          %step = load i8, ptr %at
          %r = add i8 %x, %step
          ret i8 %r
        }
    """
    project.write("a.preopt.ll", module)
    project.write("a.postopt.ll", module.replace("add", "add nsw"))
    task(project, 'include = "a.*.ll"\nsuppressions = "s.json"')
    entry = {**ENTRY, "file": "a.preopt.ll", "alive2_output_hash": "0528b87ccafc6900"}
    project.write("s.json", json.dumps([entry]))
    assert statuses(project.run()) == {"a.preopt.ll::f": "suppressed"}
    entry["alive2_output_hash"] = project.record().cases[0].facts.alive2_output_hash
    project.edit("a.postopt.ll", "i8 2]", "i8 20]")
    assert statuses(project.run()) == {"a.preopt.ll::f": "suppression-stale"}
    project.write("s.json", json.dumps([entry]))
    assert statuses(project.run()) == {"a.preopt.ll::f": "suppression-stale"}


def test_a_task_takes_the_modules_that_a_suite_caught(project):
    suite = '[tasks.suite]\nkind = "command"\nsteps = [["true"]]\nsanitizer = "asan"\nopt = "O0"\n'
    project.matrix(suite + documented("modules-of") + "prove = false\n")
    cell = f"suite-asan-O0-t1-{HOST}"
    assert f"Run `nox -s {cell}` first" in why(project.run("optimiser"))
    project.copy("alive2/real_miscompile.ll", f"build/results/{cell}/caught")
    assert statuses(project.run("optimiser")) == {
        f"build/results/{cell}/caught/real_miscompile.ll::f": "failed"
    }
    project.write("compiler.c", "")
    assert "suite: compiler.c changed after it ran" in gaps(project.run("optimiser"))["maybe-stale"]
    project.edit("matrix.toml", 'modules_of = "suite"', 'modules_of = "suit"')
    assert 'Did you mean "suite"' in why(project.run("optimiser"))


def test_the_root_of_a_crate_owns_the_functions_of_its_modules(project):
    project.write("src/lib.rs", "mod inner;\n")
    project.write("src/inner.rs", "#[no_mangle] pub fn least(a: u8, b: u8) -> u8 { a.min(b) }\n")
    task(project, 'include = "src/lib.rs"\nown_functions = true\nprove = false')
    assert statuses(project.run()) == {"src/lib.rs::least": "passed"}


SILENT_PASS = """
#include "llvm/IR/Constants.h"
#include "registry.h"
using namespace sanmatrix;
struct Silent : PassInfoMixin<Silent> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &) {
    F.back().back().setOperand(0, Constant::getNullValue(F.getReturnType()));
    return PreservedAnalyses::all();
  }
};
struct Required : Silent {
  static bool isRequired() { return true; }
};
extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "silent", "1", [](PassBuilder &B) {
    B.registerPipelineParsingCallback([](StringRef Name, FunctionPassManager &Passes, auto) {
      if (Name == "silent") Passes.addPass(Silent());
      if (Name == "required") Passes.addPass(Required());
      return Name == "silent" || Name == "required";
    });
  }};
}
"""


@pytest.mark.slow
@with_alive_tv
def test_a_pass_that_says_it_changed_nothing_is_blamed(project, tools):
    folder = project.write("silent/silent.cpp", SILENT_PASS).parent
    row = msgspec.structs.replace(parts.PARTS["proof-plugin"], folder=str(folder))
    (compiling,) = parts.units(row, tools).values()
    made, built = folder / "silent.o", folder / "silent.so"
    subprocess.run([*compiling, f"-I{parts.SOURCES / 'plugin'}", "-o", made], check=True)
    subprocess.run(parts.joining(row, tools.llvm, [made], built), check=True)
    project.write("a.ll", "define i8 @f(i8 noundef %x) {\n  %r = add i8 %x, %x\n  ret i8 %r\n}\n")
    keys = 'passes = "function(instcombine,silent)"\nrun_both = false'
    task(project, f'include = "a.ll"\nflags = ["-mllvm", "-load-pass-plugin={built}"]\n{keys}')
    (done,) = project.run().cases
    assert (done.status, done.facts.guilty_pass) == ("failed", "Silent")
    project.edit("matrix.toml", keys, 'passes = "function(required)"\nprove = false')
    (done,) = project.run().cases
    assert (done.status, done.facts.guilty_pass) == ("failed", None)


def test_the_shipped_sweep_of_proofs_takes_every_program_that_compiles():
    matrix = load(REPOSITORY / "matrix.toml")
    (cell,) = (each for each in matrix.cells if each.task == "alive2-weekly")
    programs = [
        path for path in (REPOSITORY / "corpus").rglob("*") if path.suffix in (".c", ".cpp")
    ]
    left_out = {*programs} - {REPOSITORY / each for each in targets.of(matrix, cell, cell.settings)}
    assert left_out == {path for path in programs if "sanmatrix: compile-fail" in path.read_text()}


@pytest.mark.parametrize(("aliasee", "kinds"), [("f", set()), ("g", {"not-proved"})])
def test_an_alias_that_stands_for_another_function_is_a_gap(project, aliasee, kinds):
    text = "@a = alias i8 (i8), ptr @%s\ndefine i8 @g(i8 %%x) { ret i8 0 }\ndefine i8 @f(i8 %%x) { %s }"
    project.write("p.preopt.ll", text % ("f", "%y = add i8 %x, 0\nret i8 %y"))
    project.write("p.postopt.ll", text % (aliasee, "ret i8 %x"))
    project.matrix('[tasks.t]\nkind = "alive2"\ninclude = "*.ll"\nprove = false\ntimeout = 0.2')
    assert {gap.kind for gap in project.run().gaps} == kinds
