"""The `programs` kind, on the real toolchain."""

import subprocess

import pytest

from support import CLEAN, HOST, USE_AFTER_FREE, case, processes_naming, slow, statuses, why


@pytest.mark.own_controls
@pytest.mark.parametrize(
    ("name", "sanitizer", "status", "kind", "line"),
    [
        ("ir_use_after_free.ll", "asan", "finding", "heap-use-after-free", 8),
        ("overflow_exits_zero.c", "ubsan", "finding", "signed-integer-overflow", 5),
        ("overflow_exits_zero.c", "asan+ubsan", "finding", "signed-integer-overflow", 5),
        ("forked_child_overflow.c", "asan", "finding", "heap-buffer-overflow", 9),
        ("child_without_environment.c", "asan", "finding", "heap-use-after-free", 9),
        ("control_dies_early.c", "asan", "finding", "segv", 6),
        ("race_then_hang.c", "tsan", "finding", "data-race", 7),
        ("hangs_with_child.c", "asan", "timeout", None, None),
        ("binary_output.c", "asan", "passed", None, None),
    ],
)
def test_input_that_fools_a_naive_harness(project, name, sanitizer, status, kind, line):
    project.copy(f"programs/{name}", "t")
    project.programs(f"timeout = {4 if 'hang' in name else 60}", sanitizer=sanitizer)
    record = project.run()
    (result,) = record.cases
    assert result.status == status
    assert [(f.kind, f.line) for f in result.findings] == ([(kind, line)] if kind else [])
    assert record.status == ("passed" if status == "passed" else "failed")
    assert not processes_naming(project.root)


def test_a_log_with_only_a_warning_is_no_finding(project):
    project.copy("programs/failed_malloc_warning.c", "t")
    project.programs("options = { allocator_may_return_null = 1 }")
    assert project.run().status == "passed"


def test_wrong_output_has_a_diff_and_a_flood_names_the_limit(project):
    for name in ("wrong_value.c", "wrong_value.c.expected", "floods_output.c"):
        project.copy(f"programs/{name}", "t")
    project.programs()
    record = project.run()
    assert statuses(record) == {"t/floods_output.c": "error", "t/wrong_value.c": "wrong-output"}
    assert "-42\n+54" in case(record, "t/wrong_value.c").detail
    assert "output limit of 8 MiB" in case(record, "t/floods_output.c").message


@pytest.mark.own_controls
@pytest.mark.parametrize("opt", ["O0", "O2"])
@pytest.mark.parametrize(
    "sanitizer",
    [
        *("none", slow("asan"), slow("ubsan"), "asan+ubsan", "lsan", "tysan"),
        # Each needs a standard library of its own for Rust.
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("tsan", "msan")),
    ],
)
def test_controls_behave_in_every_language_under_strict_flags(project, sanitizer, opt):
    project.write("t/a.c", CLEAN)
    project.write("t/a.cpp", "int main() { return 0; }\n")
    project.write("t/a.ll", "define i32 @main() {\n  ret i32 0\n}\n")
    project.write("t/a.rs", "fn main() {}\n")
    flags = '["-Werror", "-Wall", "-Wextra", "-pedantic-errors", "-std=c89", "-std=c++98"]'
    project.programs(f'flags = {flags}\nrustflags = ["-Dwarnings"]', sanitizer=sanitizer, opt=opt)
    record = project.run()
    assert record.status == "passed", why(record)
    skipped = {"tysan": {"t/a.ll", "t/a.rs"}, "msan": {"t/a.cpp"}}.get(sanitizer, set())
    assert {name for name, status in statuses(record).items() if status != "passed"} == skipped
    planted = {c.id.split("/")[1] for c in record.controls if not c.id.endswith("/clean")}
    assert len(planted) == 4 - len(skipped)
    # TSan says that no thread started.
    assert bool(record.not_checked) == (bool(skipped) or sanitizer == "tsan")


@pytest.mark.slow
def test_a_correct_mutex_in_rust_is_no_race(project):
    project.write(
        "t/mutex.rs",
        """
        use std::sync::{Arc, Mutex};
        fn main() {
            let total = Arc::new(Mutex::new(0));
            let spawn = |_| {
                let total = total.clone();
                std::thread::spawn(move || (0..5000).for_each(|_| *total.lock().unwrap() += 1))
            };
            (0..4).map(spawn).collect::<Vec<_>>().into_iter().for_each(|t| t.join().unwrap());
            assert_eq!(*total.lock().unwrap(), 20000);
        }
        """,
    )
    project.programs(sanitizer="tsan")
    record = project.run()
    assert record.status == "passed", why(record)
    assert record.tools["rust"]["std_instrumented"]


@pytest.mark.parametrize(
    ("sanitizer", "setting"),
    [
        ("asan", 'flags = ["-fno-sanitize=address"]'),
        ("asan", "options = { poison_heap = 0 }"),
        ("asan+ubsan", 'flags = ["-fwrapv"]'),
        ("tsan", "options = { report_bugs = 0 }"),
        ("tysan", 'flags = ["-fno-sanitize=type"]'),
        ("lsan", "options = { detect_leaks = false }"),
    ],
)
def test_a_setting_that_blinds_the_sanitizer_makes_the_cell_an_error(project, sanitizer, setting):
    project.write("t/a.c", CLEAN)
    project.programs(setting, sanitizer=sanitizer)
    record = project.run()
    assert (record.status, statuses(record)) == ("error", {"t/a.c": "passed"})
    assert "the planted bug went unseen" in why(record)


def test_sources_that_turn_leak_detection_off_are_noticed(project):
    project.write("t/a.c", CLEAN)
    project.write("off.c", "int __lsan_is_turned_off(void) { return 1; }\n")
    project.programs('sources = ["off.c"]')
    assert "memory-leak: the planted bug went unseen" in why(project.run())


def test_inherited_options_cannot_weaken_a_run(project, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "poison_heap=0:exitcode=0")
    monkeypatch.setenv("UBSAN_OPTIONS", "log_path=/dev/null")
    monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", "+-fno-sanitize=all")
    project.write("t/a.c", USE_AFTER_FREE)
    project.programs()
    record = project.run()
    assert statuses(record) == {"t/a.c": "finding"}
    assert "ASAN_OPTIONS CCC_OVERRIDE_OPTIONS UBSAN_OPTIONS" in project.notes


def test_a_preloaded_library_does_not_stop_asan_from_starting(project, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", "libm.so.6")
    project.write("t/a.c", CLEAN)
    project.programs()
    assert project.run().status == "passed"


def test_a_sanitizer_that_cannot_start_is_an_error_although_the_exit_code_is_expected(project):
    project.write(
        "t/a.c",
        """
        // sanmatrix: exit 1
        #include <sys/resource.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
          struct rlimit small = {1 << 30, 1 << 30};
          if (argc == 1 && !setrlimit(RLIMIT_AS, &small)) execl(argv[0], argv[0], "2", (char *)0);
          return 1;
        }
        """,
    )
    project.programs()
    record = project.run()
    assert (record.status, statuses(record)) == ("error", {"t/a.c": "error"})
    assert not record.cases[0].findings


def test_a_child_that_meets_its_bug_after_its_parent_left_is_a_finding(project):
    late = "  if (fork()) return 0;\n  setsid(); close(1); close(2); usleep(300000);\n  volatile"
    project.write("t/a.c", "#include <unistd.h>\n" + USE_AFTER_FREE.replace("  volatile", late, 1))
    project.programs()
    assert statuses(project.run()) == {"t/a.c": "finding"}


def test_directives(project):
    finding = "// sanmatrix: finding heap-use-after-free\n"
    report = "==1==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x1"
    noisy = f'#include <stdio.h>\nint main(void) {{ fputs("{report}\\n", stderr); }}\n'
    programs = {
        "exit": ("/* sanmatrix: exit 3 */\nint main(void) { return 3; }", "passed"),
        "other_exit": ("// sanmatrix: exit 3\n" + CLEAN, "wrong-exit"),
        "args": (
            "// sanmatrix: args a 'b c'\nint main(int n, char **v) { return n - 3; }",
            "passed",
        ),
        "found": (finding + USE_AFTER_FREE, "passed"),
        "missed": (finding + CLEAN, "missed"),
        "race": ("// sanmatrix: finding data-race\n" + CLEAN, "skipped"),
        "typo": ("// sanmatrix: finding heap-use-after-fee\n" + CLEAN, "error"),
        "rejected": ("// sanmatrix: compile-fail undeclared\nint main(void) { x; }", "passed"),
        "rejected_otherwise": (
            "int main(void) { x; }\n// sanmatrix: compile-fail zzz",
            "build-error",
        ),
        "accepted": ("// sanmatrix: compile-fail\n" + CLEAN, "missed"),
        "unlinked": (
            "// sanmatrix: compile-fail\nint f(void);\nint main(void) { f(); }",
            "build-error",
        ),
        "skip": ("// sanmatrix: skip not yet\nnonsense", "skipped"),
        "noisy": (noisy, "finding"),
        "ignored": ("// sanmatrix: ignore-stderr\n" + noisy, "passed"),
        "ignored_bug": ("// sanmatrix: ignore-stderr\n" + USE_AFTER_FREE, "finding"),
        "aborts": ("#include <stdlib.h>\nint main(void) { abort(); }", "crash"),
    }
    for name, (text, _) in programs.items():
        project.write(f"t/{name}.c", text)
    project.programs()
    record = project.run()
    assert statuses(record) == {f"t/{name}.c": status for name, (_, status) in programs.items()}
    assert 't/typo.c:1: unknown kind of finding "heap-use-after-fee". Did you' in why(record)


def test_a_cell_in_which_nothing_ran_is_an_error(project):
    project.write("t/a.c", "// sanmatrix: skip later\n")
    project.programs()
    record = project.run()
    assert (record.status, record.not_checked) == ("error", ["t/a.c: later"])


def test_bitcode_is_instrumented_and_a_comment_is_no_attribute(project, tools):
    project.copy("programs/ir_use_after_free.ll", "t")
    source = project.root / "t/ir_use_after_free.ll"
    source.write_text(
        '; sanitize_address\n@s = constant [16 x i8] c"sanitize_address"\n' + source.read_text()
    )
    subprocess.run([tools.llvm.tool("llvm-as"), source, "-o", project.root / "t/a.bc"], check=True)
    project.programs(opt="O2")
    assert set(statuses(project.run()).values()) == {"finding"}


def test_ir_whose_producer_chose_keeps_its_choice_and_says_so(project):
    project.write(
        "t/a.ll",
        """
        define void @plain() { ret void }
        define i32 @main() sanitize_address { ret i32 0 }
        """,
    )
    project.programs()
    record = project.run()
    assert record.status == "passed"
    assert "left sanitize_address off plain" in record.not_checked[0]


def test_overrunning_the_budget_fails_the_cell(project):
    project.write("t/a.c", "#include <unistd.h>\nint main(void) { return sleep(1); }")
    project.programs("budget = 0.5")
    record = project.run()
    assert record.status == "failed"
    assert "the budget of 0.5 s was overrun" in why(record)


def test_each_program_has_its_pool_size_and_an_empty_folder(project):
    text = """
        // sanmatrix: stdout 4 4
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
          printf("%s %s\\n", getenv("SANMATRIX_THREADS"), getenv("POOL"));
          return fclose(fopen("mine", "wx"));
        }
        """
    project.write("t/a.c", text)
    project.write("t/b.c", text)
    project.programs('threads_env = "POOL"', threads=4)
    assert project.run().status == "passed"


def test_the_terminal_explains_a_failure_and_its_replay_command_shows_it_again(project):
    project.write("t/a b.c", USE_AFTER_FREE)
    project.programs()
    done = project.nox("-s", "t-asan-O0")
    result = project.record(f"t-asan-O0-t1-{HOST}").cases[0]
    assert done.returncode == 1
    for text in ("heap-use-after-free (asan) at t/a b.c:5", "> 5 |   return bytes[0];", "freed:"):
        assert text in done.stdout
    assert result.replay in done.stdout
    again = subprocess.run(result.replay, shell=True, capture_output=True, text=True)
    assert again.returncode == 1
    assert "AddressSanitizer: heap-use-after-free" in again.stderr


def test_parallel_sessions_each_get_their_record(project):
    project.write("t/a.c", CLEAN)
    project.programs(opt=["O0", "O2"], threads=[1, 2])
    done = project.nox("-j", "4")
    assert done.returncode == 0, done.stdout
    assert project.record("t-asan-O2-t2-*").status == "passed"
    assert len(list(project.root.glob("build/results/*/results.json"))) == 4


@pytest.mark.parametrize("sanitizer", ["asan+ubsan", "tsan", "msan", "lsan"])
def test_a_verbose_runtime_changes_no_verdict(project, sanitizer):
    project.write("t/good.c", CLEAN)
    project.programs("options.verbosity = 2", sanitizer=sanitizer)
    record = project.run()
    assert record.status == "passed", why(record)


def test_a_report_that_cannot_be_logged_is_an_error_whatever_excuses_the_exit_code(project):
    no_files = "struct rlimit none = {0, 0}; setrlimit(RLIMIT_NOFILE, &none); free("
    project.write(
        "t/a.c", "#include <sys/resource.h>\n" + USE_AFTER_FREE.replace("free(", no_files)
    )
    known = 'known = [{ case = "t/*", kind = "memory-leak", flaky = true, reason = "r" }]'
    for excuse in ('tolerate = ["wrong-exit"]', known):
        project.programs(excuse)
        assert statuses(project.run()) == {"t/a.c": "error"}


KNOWN_LEAK = 'known = [{ case = "*", kind = "memory-leak", flaky = true, reason = "r" }]'
REPORTS_ELSEWHERE = "void __sanitizer_set_report_path(const char *);\n" + USE_AFTER_FREE.replace(
    "free(", '__sanitizer_set_report_path("elsewhere"); free('
)


@pytest.mark.parametrize("kind", ["programs", "command"])
def test_a_known_leak_does_not_hide_a_death_whose_report_is_lost(project, kind):
    project.write("t/a.c", REPORTS_ELSEWHERE)
    project.programs(KNOWN_LEAK)
    if kind == "command":
        step = '["sh", "-c", "$CC $CFLAGS t/a.c $LDFLAGS -o a && ./a"]'
        project.matrix(f'[tasks.t]\nkind = "command"\nsteps = [{step}]\n{KNOWN_LEAK}')
    assert "and no report was found" in why(project.run())


@pytest.mark.parametrize(
    "how",
    [
        "options.halt_on_error = 1",
        'flags = ["-fno-sanitize-recover=all"]',
        'flags = ["-fno-sanitize-recover=undefined"]',
        'flags = ["-fno-sanitize-recover=null,signed-integer-overflow"]',
    ],
)
def test_a_known_finding_explains_the_halt_that_the_task_asks_for(project, how):
    project.copy("programs/overflow_exits_zero.c", "t")
    project.programs(
        f"{how}\n{KNOWN_LEAK.replace('memory-leak', 'signed-integer-overflow')}", sanitizer="ubsan"
    )
    assert statuses(project.run()) == {"t/overflow_exits_zero.c": "known"}


OVERFLOWS = "int main(int count, char **words) { volatile %s n = %s; n += count; return 7; }"
SIGNED = ("ubsan", "signed-integer-overflow", OVERFLOWS % ("int", "2147483647"))


@pytest.mark.parametrize(
    ("sanitizer", "kind", "source", "how"),
    [
        (*SIGNED, 'flags = ["-fno-sanitize-recover=null"]'),
        (*SIGNED, 'flags = ["-fno-sanitize-recover=all", "-fsanitize-recover=integer"]'),
        (
            "ubsan",
            "unsigned-integer-overflow",
            OVERFLOWS % ("unsigned", "~0u"),
            'flags = ["-fsanitize=integer", "-fno-sanitize-recover=undefined"]',
        ),
        (
            "valgrind",
            "invalid-read",
            "#include <stdlib.h>\nint main(void) { volatile char *p = malloc(1); free((void *)p); volatile char c = *p; return 7; }",
            "options.halt_on_error = 1",
        ),
    ],
    ids=["another check", "switched back", "outside the group", "a tool without the option"],
)
def test_a_known_finding_that_does_not_halt_excuses_no_exit_code(
    project, sanitizer, kind, source, how
):
    project.write("t/a.c", source)
    project.programs(f"{how}\n{KNOWN_LEAK.replace('memory-leak', kind)}", sanitizer=sanitizer)
    (result,) = project.run().cases
    assert (result.status, [finding.kind for finding in result.findings]) == ("wrong-exit", [kind])


def test_a_namespace_called_core_is_not_rusts(project):
    inside = USE_AFTER_FREE.replace("int main(void)", "namespace core { int parse()") + "}"
    project.write("t/a.cpp", inside + "int main() { return core::parse(); }")
    project.programs()
    (finding,) = project.run().cases[0].findings
    assert (finding.function, finding.line) == ("core::parse()", 5)


def test_ir_that_switches_its_instrumentation_off_is_named(project):
    project.write("t/a.ll", "define i32 @main() disable_sanitizer_instrumentation {\nret i32 0\n}")
    project.programs()
    assert "disable_sanitizer_instrumentation" in project.run().not_checked[0]
