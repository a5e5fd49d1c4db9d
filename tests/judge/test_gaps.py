"""What a cell's code and processes leave unchecked."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from judge import builders as b
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.stamps import Input, Stamp, Stamps
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.facts.units import Origin, Process, Unit
from sanmatrix.frontends.base import Product
from sanmatrix.judge import code
from sanmatrix.judge.attempts import Inspection, OwnBuildAttempt, Role
from sanmatrix.judge.inventory import Inventory
from sanmatrix.judge.stale import Today
from sanmatrix.sanitizers.table import SANITIZERS, TOOLS

pytestmark = pytest.mark.quick

ASAN, NONE = frozenset({"asan"}), frozenset()


def unit(**more):
    return Unit(**{"name": "a.c", "origin": Origin.SOURCE} | more)


def process(**more):
    return Process(
        **{"pid": 1, "program": "program", "sanitized": True, "checked_leaks": True, "ended": True}
        | more
    )


def gaps(terms, *runs, excuses=None, **inventory):
    """Return each gap's kind, with its level unless that is `said`."""
    attempt = b.program(*runs, inventory=Inventory(**inventory))
    found = b.judged(attempt, terms=terms, **excuses or {}).gaps
    return " ".join(sorted(f"{gap.kind}:{gap.level.value}".removesuffix(":said") for gap in found))


@b.table(
    ("asan", unit(tools=ASAN, checks=ASAN, unread="it is too new"), ""),
    ("msan", unit(language="c++"), "unchecked-code"),
    ("ubsan", unit(unread="it is too new"), "unchecked-code"),
    ("asan", unit(unstamped=True), "unchecked-code"),
    ("asan", unit(tools=NONE), "unchecked-code"),
    ("lsan", unit(tools=NONE, unstamped=True, unmarked=("f",)), "unchecked-code"),
    ("asan", unit(unmarked=("f",)), "unchecked-code"),
    ("asan", unit(tools=ASAN, checks=NONE), "unchecked-code"),
    ("asan", unit(tools=ASAN, checks=NONE, ran=True), ""),
    ("asan", unit(tools=ASAN, checks=NONE, language="rust"), ""),
    ("asan", unit(flags=("-fcommon", "-fsanitize=address")), "weakened"),
    ("asan", unit(flags=("-fcommon", "-fno-common")), ""),
    ("ubsan", unit(flags=("-fno-sanitize=null", "-fsanitize=undefined")), ""),
    ("ubsan", unit(flags=("-fno-sanitize=null", "-fsanitize=address", "-fno-common")), "weakened"),
    ("asan", unit(switched_off=(("f", 'no_sanitize("address")'),)), "weakened"),
    ("asan", unit(switched_off=(("f", 'no_sanitize("null")'),)), ""),
    ("ubsan", unit(switched_off=(("f", 'no_sanitize("null")'),)), "weakened"),
    ("ubsan", unit(switched_off=(("f", "no_sanitize_address"),)), ""),
    *(("asan", unit(switched_off=(("f", a),)), "weakened") for a in ("", "disable_x", '"all"')),
    ("none", unit(idle_asserts=True, own_allocator=True), "weakened"),
    ("asan", unit(own_allocator=True), "own-allocator"),
    ("asan", unit(constructs=("llvm.memcpy", "new_flag")), ""),
    ("asan", unit(constructs=("llvm.new",)), "unchecked-promise"),
    ("tsan", unit(constructs=("llvm.new",)), ""),
    ("irsan", unit(language="ir", constructs=("nsw", "llvm.va_end")), ""),
    ("irsan", unit(language="ir", constructs=("new_flag",)), "unchecked-promise"),
    ("irsan", unit(language="c"), "unchecked-promise"),
    ("irsan", unit(language="ir", constructs=("llvm.new",)), "unchecked-promise"),
    ("ubsan", unit(flags=("-fno-sanitize=thread,address",)), ""),
)
def test_code_that_the_sanitizer_does_not_see_is_a_gap(sanitizer, built, found):
    assert gaps(b.terms(sanitizer), units=(built,)) == found


@pytest.mark.parametrize("built", [unit(optnone=("f",)), unit(optimised=False)])
def test_code_that_the_opt_level_does_not_reach_is_a_gap(built):
    assert [gaps(b.terms(opt=o), units=(built,)) for o in ("O0", "O2")] == ["", "not-optimised"]


@pytest.mark.parametrize("tools", [NONE, ASAN])
@b.table(("a.o", "unchecked-code:allowed"), ("b.o", "unchecked-code:denied"))
def test_what_excuses_an_object_excuses_only_its_sources_lack_of_checks(tools, pattern, found):
    units = (unit(tools=tools, checks=NONE, aliases=("lib/a.o",), idle_asserts=True),)
    excuses = {"uninstrumented": [pattern], "deny": ["unchecked-code"]}
    assert gaps(b.terms(), units=units, excuses=excuses) == f"{found} weakened"


UNCHECKED = process(checked_leaks=False)


@b.table(
    (b.terms(), [process(), process(sanitized=False, own_malloc="heap.c")], ""),
    (b.terms("none"), [process(sanitized=False, tested=True, code=-6)], "cut-short"),
    (b.terms("none"), [process(sanitized=False, code=-6)], ""),
    (b.terms(), [process(fault=11)], "handled-fault"),
    (b.terms(), [process(fault=11, died=True, ended=False)], "handled-fault"),
    (b.terms(), [process(fault=11, died=True)], "handled-fault"),
    (b.terms("ubsan", detect_leaks="0"), [process(ended=False)], "cut-short"),
    (b.terms("ubsan", detect_leaks="0"), [process(ended=False, code=-9)], "cut-short"),
    (b.terms("ubsan", detect_leaks="0"), [process(ended=False, code=0)], ""),
    (b.terms("ubsan", detect_leaks="0"), [process(ended=False, stopped=True)], ""),
    (b.terms("valgrind"), [process(replaced=True)], "cut-short"),
    (b.terms(exitcode="0"), [process(confined=True)], "unwatched:denied"),
    (b.terms(), [process(own_malloc="heap.c"), process()], "own-allocator:denied"),
    (b.terms(), [process(confined=True)], "unwatched"),
    (b.terms(), [process(witnessed=False)], "unwatched"),
    (b.terms(), [process(witnessed=False, sanitized=False)], "unwatched:allowed"),
    (b.terms(), [process(witnessed=False), process()], "cut-short"),
    (b.terms(), [process(witnessed=False, sanitized=False), process()], "cut-short:allowed"),
    (b.terms(), [UNCHECKED], "no-leak-check"),
    (b.terms(), [replace(UNCHECKED, died=True)], ""),
    (b.terms(), [replace(UNCHECKED, replaced=True)], "no-leak-check"),
    (b.terms(), [replace(UNCHECKED, replaced=True, forked=True)], ""),
    (b.terms(detect_leaks="0"), [UNCHECKED], ""),
    (b.terms("valgrind"), [UNCHECKED], ""),
    (b.terms("lsan"), [UNCHECKED], "no-leak-check:denied"),
    (b.terms("lsan"), [UNCHECKED, process()], "no-leak-check"),
    (b.terms(), [process(log=""), process()], "weakened"),
    (b.terms(), [process(hooks=("poison_heap=0",))], "weakened"),
    (b.terms(), [process(options=("poison_heap=0",))], "weakened"),
    (b.terms(), [process(hooks=("report_bugs=0",), options=("report_bugs=1",))], ""),
    (b.terms(poison_heap="0"), [process(options=("poison_heap=0",))], ""),
    (b.terms(), [process(options=("ignore_noninstrumented_modules=no",))], ""),
    (b.terms(), [process(options=("ignore_noninstrumented_modules=1",))], "weakened"),
    (b.terms("ubsan", suppressions={"ubsan": "null:a.c"}), [], "suppressed"),
    (b.terms("tsan", suppressions={"tsan": "race:f"}), [], ""),
    (b.terms(), [replace(UNCHECKED, program="unit")], "no-leak-check"),
    (b.terms(), [replace(UNCHECKED, program="unit")] * 2, "no-leak-check"),
)
def test_a_process_that_could_lose_a_report_is_a_gap(terms, every, found):
    assert gaps(terms, processes=tuple(("a.c", each) for each in every)) == found


def test_the_processes_of_a_failed_case_add_no_gap_and_a_matched_suppression_does():
    held = {"processes": (("a.c", UNCHECKED),), "suppressed": (Counter({"leak:f": 1}),)}
    assert gaps(b.terms(), b.seen(code=1), **held) == "suppressed"


LOOSE = b.seen(processes=[UNCHECKED])
WATCHED = Inventory.of_run("step-1", replace(LOOSE, suppressed={"leak:f": 1}))
PRODUCT = Product(
    path=Path(),
    argv=(),
    units=(unit(tools=NONE),),
    linkage=Linkage(units=(unit(idle_asserts=True),)),
)


@b.table(
    ([b.step(earlier=(b.step(), b.step(inventory=WATCHED)))], ["no-leak-check", "suppressed"]),
    (
        [
            b.step(inventory=WATCHED),
            b.program(b.seen(code=1), inventory=Inventory.of_run("a.c", LOOSE)),
        ],
        ["no-leak-check", "suppressed"],
    ),
    ([b.program(compilations=(LOOSE,))], ["no-leak-check"]),
    ([b.program(compilations=(LOOSE,), stdout=b"1")], []),
    ([b.program(inventory=Inventory.of_product(PRODUCT))], ["unchecked-code", "weakened"]),
)
def test_all_that_was_built_and_ran_is_looked_at(given, kinds):
    assert b.gap_kinds(b.judged(*given, terms=b.terms())) == kinds


@b.table(
    (b.FREED, process(), "own-allocator own-allocator:denied"),
    (b.FREED, process(own_malloc="heap.c"), "own-allocator own-allocator:denied"),
    (replace(b.FREED, kind="use-after-poison"), None, "own-allocator own-allocator:denied"),
    (replace(b.FREED, kind="use-after-poison", file="a.rs"), None, ""),
    (replace(b.FREED, report="in __rust_dealloc"), None, ""),
)
def test_only_a_bug_that_is_caught_in_a_heap_lifts_that_heaps_gap(finding, where, found):
    others = replace(b.LEAK, report="in __rust_alloc"), replace(b.FREED, fingerprint="other")
    run = b.seen(finding, *others, found_in={"freed": where})
    caught = vars(Inventory.of_control(run, finding.kind))
    heaps = {"units": (unit(own_allocator=True),), "unseen_rust_heaps": ("runtime",)}
    assert gaps(b.terms(), **caught | heaps) == found


CHECKED = unit(origin=Origin.RUNTIME, tools=ASAN, checks=ASAN)
PLAIN = unit(name="copy.S", origin=Origin.RUNTIME)


@b.table(
    ([CHECKED], "asan", [], False),
    ([unit(tools=ASAN, checks=ASAN)], "none", [], True),
    ([PLAIN], "none", [], False),
    ([PLAIN], "asan", ["*.S"], True),
    ([CHECKED, PLAIN], "asan", [], True),
    ([CHECKED, PLAIN], "asan", ["*.S"], False),
)
def test_a_runtime_needs_checks_in_each_member_that_is_not_excused(members, name, excused, refused):
    assert bool(code.refusal(members, SANITIZERS[name], excused)) == refused


ROOT, TAG = Path("/project"), "asan-O0/1"
INPUTS = [Input(name * 4, ROOT / name) for name in ("a.c", "b.c")]
READ = tuple(each.short for each in INPUTS)
EMPTY = {"file": "", "folder": ROOT, "suspect": False, "facts": "", "flags": ()}
STAMPS = [Stamp(tag=TAG, source=each.path, inputs=READ, **EMPTY) for each in INPUTS]
DIGESTS = {each.path: each.digest for each in INPUTS}
EDITED = {"digests": dict.fromkeys(DIGESTS, "edited")}


def own_build(*units, unread=(), **now):
    """A build with ASan as its main tool, and without UBSan."""
    lack = Unchecked(GapKind.WEAKENED, "no UBSan")
    main = Inspection(tool=TOOLS["asan"], units=units)
    own = OwnBuildAttempt(
        role=Role.CONTROL,
        stamps=[("tests", Stamps(objects={*STAMPS}, inputs={*INPUTS}, tags={TAG}))],
        today=Today(**{"tag": TAG, "root": ROOT, "digests": DIGESTS} | now),
        inspections=(main, replace(main, tool=TOOLS["ubsan"], needed=False, otherwise=lack), main),
        units=units,
        unread=unread,
    )
    return b.judged(b.program(), own, terms=b.terms("asan+ubsan"))


@b.table(
    ({}, "passed", ["weakened"]),
    ({"tag": "tsan-O0/1"}, "error", []),
    ({"left_over": dict.fromkeys(STAMPS, "Makefile")}, "error", []),
    (EDITED, "error", []),
    (EDITED | {"compiled": {*INPUTS}}, "passed", ["weakened"]),
    (EDITED | {"rewritten": {*DIGESTS}}, "passed", ["maybe-stale", "weakened"]),
    ({"digests": dict.fromkeys(DIGESTS)}, "passed", ["maybe-stale", "weakened"]),
)
def test_a_projects_own_build_must_be_fresh(now, status, found):
    record = own_build(unit(tools=ASAN, checks=ASAN), unit(name="b.c"), **now)
    assert (record.status, b.gap_kinds(record)) == (status, found)


def test_a_projects_own_build_needs_the_main_tool_and_a_unit_without_it_is_a_gap():
    plain, checked = unit(name="b.c", tools=NONE), unit(tools=ASAN, checks=ASAN)
    assert own_build(plain).status == "error"
    assert b.gap_kinds(own_build(plain, checked)) == ["unchecked-code", "weakened"]


def test_what_could_not_be_read_of_a_projects_own_build_is_a_gap():
    unread = (Unchecked(GapKind.UNWATCHED, "it is stripped"),)
    assert "unwatched" in b.gap_kinds(own_build(unit(tools=ASAN, checks=ASAN), unread=unread))
