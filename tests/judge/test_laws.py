"""The four laws of the judge, over cells of every kind."""

import collections
from dataclasses import dataclass, replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from judge import builders as b
from judge.builders import FREED, LEAK, OVERFLOW, judge, seen
from sanmatrix.facts import Finding, Shard
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.facts.units import Process
from sanmatrix.judge.attempts import (
    BothSides,
    BuildAttempt,
    BuildFailure,
    Comparison,
    FunctionAttempt,
    Inapplicable,
    Obstructed,
    ProbeAttempt,
    ProgramAttempt,
    Role,
    StepAttempt,
    WatchAttempt,
)
from sanmatrix.judge.expected import Excuses, Expected
from sanmatrix.judge.inventory import Inventory
from sanmatrix.process import Ending, Finished
from sanmatrix.run.launch import Expectation, Sighting
from sanmatrix.stored.record import decode, encode

pytestmark = pytest.mark.quick

# No excuse names it, and no case expects it.
NEW = Finding(tool="tsan", kind="data-race", fingerprint="new")
WEAKENED = Unchecked(GapKind.WEAKENED, "a flag switches checks off", "a.c")
STOPPED = Ending.STOPPED


def mostly(usual, *others):
    """Draw from `usual` two times in three, so that whole cells are often green."""
    return st.sampled_from([*usual * -(-2 * len(others) // len(usual)), *others])


def beside(stdout):
    rounds = ((Finished(code=0), Finished(code=0, stdout=stdout)),)
    return Comparison(here="O2", there="O0", rounds=rounds)


RUNS = mostly(
    [seen()],
    *(seen(LEAK), seen(OVERFLOW), seen(FREED, stopped=True, code=1), seen(code=1), seen(code=-11)),
    *(seen(ending=Ending.TIMEOUT), seen(failures=("no shadow memory",)), seen(unnoted="a.out")),
)
PROGRAMS = st.builds(b.program, RUNS) | mostly(
    [b.program(), b.rejection(), b.program(seen(FREED, stopped=True), finding=FREED.kind)],
    *(b.program(seen(), seen(LEAK)), b.program(seen(code=1), seen(code=-6), repeated=True)),
    *(b.program(finding=FREED.kind), b.program(stdout=b"1"), b.program(failure=b.REJECTED)),
    *(b.program(compilations=(seen(LEAK),)), b.program(gaps=(WEAKENED,))),
    *(b.program(comparison=beside(b"")), b.program(comparison=beside(b"1"))),
    *(Inapplicable(why="it needs threads"), Obstructed(why="it has no folder")),
)
BUILDS = mostly(
    [BuildAttempt(), BuildAttempt(gaps=(WEAKENED,))],
    BuildAttempt(failure=b.REJECTED),
    BuildAttempt(failure=BuildFailure(message="it hangs", hung=True)),
    BuildAttempt(failure=BuildFailure(message="not found", lack="cmake is missing")),
)
ENDURANCE = st.builds(b.probe, run=RUNS) | mostly(
    [b.probe(), b.watch(seen(ending=STOPPED)), b.growth(b.STEADY), b.resident(1)],
    *(b.probe(b.line(live_blocks=1)), b.probe(b.line(final=False)), b.probe(duration=9)),
    *(
        b.watch(seen()),
        b.watch(seen(LEAK, ending=STOPPED)),
        b.watch(seen(ending=STOPPED), worked=1),
    ),
    *(b.growth(b.GROWING), b.growth(b.UNEVEN), b.resident(9), b.resident(None)),
)
ANSWERS = mostly([b.RIGHT], b.WRONG, b.SLOW, b.BROKEN, b.LIMITED, b.OPEN)
FUNCTIONS = st.builds(
    b.function, st.sampled_from([b.SLOW, b.LIMITED, b.WRONG]), ANSWERS, ANSWERS.map(b.across)
) | mostly(
    [b.function(b.RIGHT), b.function(ran=b.THOROUGH), b.function(b.LIMITED, ran=b.THOROUGH)],
    *(b.function(b.WRONG), b.function(b.WRONG), b.function(b.SLOW), b.function(b.BROKEN)),
    *(b.function(b.RIGHT, changed=False), b.function(gone=True), b.function(needed="it is used")),
    b.function(b.RIGHT, ran=BothSides(difference="it returns 1, not 2")),
)
CONTROLS = mostly(
    [
        b.CONTROL,
        b.program(seen(code=1), role=Role.WRONG_EXIT),
        b.function(b.WRONG, role=Role.MISCOMPILE),
        b.probe(b.line(live_blocks=1), role=Role.LEAK),
        b.growth(b.GROWING, role=Role.LEAK),
    ],
    b.program(role=Role.CONTROL, finding=FREED.kind),
    b.growth(b.STEADY, role=Role.LEAK),
    b.probe(role=Role.LEAK),
    b.function(b.RIGHT, role=Role.MISCOMPILE),
    Inapplicable(role=Role.CONTROL, why="it needs threads"),
)
# A test's result, what is expected of it, and its finding with whether that was fatal.
USUAL, PLANTED = Expectation(), Expectation(finding=FREED.kind)
TESTS = mostly(
    [("passed", USUAL, None)] * 4
    + [("failed", Expectation(exit=1), None), ("failed", PLANTED, (FREED, True))],
    *((result, USUAL, None) for result in ("failed", "skipped", "timeout")),
    *(("passed", USUAL, (LEAK, False)), ("crash", USUAL, (FREED, True))),
    *(("passed", PLANTED, None), ("failed", Expectation(skip="it is slow"), None)),
)
FAULTS = mostly([{}] * 9, {"obstacle": "its report is torn"}, {"unaccounted": {"ctest": [1]}})


@st.composite
def steps(draw):
    rows = dict(
        zip(("t0", "t1", "t2"), draw(st.lists(TESTS, min_size=2, max_size=3)), strict=False)
    )
    found = [(row[2][0], name, row[2][1]) for name, row in rows.items() if row[2]]
    return b.step(
        *(b.reported(name, row[0]) for name, row in rows.items()),
        found=found + draw(mostly([[]] * 5, [(LEAK, None, False)])),
        expectations={name: row[1] for name, row in rows.items()},
        **draw(FAULTS),
    )


KINDS = {
    "programs": PROGRAMS,
    "steps": steps(),
    "builds": BUILDS,
    "endurance": ENDURANCE,
    "functions": FUNCTIONS,
}


@dataclass(frozen=True)
class Cell:
    expected: Expected
    attempts: list
    excuses: Excuses

    @property
    def record(self):
        return judge(self.expected, self.attempts, self.excuses)

    @property
    def is_green(self):
        return self.record.status == "passed"


@st.composite
def cells(draw, kind):
    prefix, most = ("step", 2) if kind == "steps" else ("case", 3)
    drawn = draw(st.lists(KINDS[kind], min_size=most - 1, max_size=most))
    cases = [replace(each, id=f"{prefix}-{n}") for n, each in enumerate(drawn)]
    drawn = draw(st.lists(CONTROLS, min_size=1, max_size=2))
    controls = [replace(each, id=f"control-{n}") for n, each in enumerate(drawn)]
    ids = tuple(each.id for each in cases)
    entries = [b.known(each, flaky=True) for each in (LEAK, FREED)]
    entries += [b.known(kind=LEAK.kind, case=ids[0], flaky=True), b.known(OVERFLOW, flaky=True)]
    stale = [b.known(LEAK), b.known(LEAK, case=ids[-1]), b.known(LEAK, case="gone.c")]
    accepted = draw(mostly([[], entries, entries[1:3]] * 3, *([each] for each in stale)))
    subjects = draw(st.sampled_from([(), ("Value mismatch",), ("Value mismatch", "partial")]))
    excuses = Excuses(
        known=accepted if kind in ("programs", "steps") else (),
        suppressions=dict(zip(ids, map(b.suppression, subjects), strict=False)),
        tolerate=draw(st.sampled_from([(), ("wrong-exit", "build-error"), ("crash",)])),
        allow=draw(st.sampled_from([(), ("weakened",), ("not-run", "not-measured")])),
        deny=draw(mostly([()] * 4, ("all",))),
    )
    expected = Expected(
        cell=b.CELL,
        cases=ids,
        controls=tuple(each.id for each in controls),
        every=None if kind == "steps" else ids,
        minimum=None if kind == "steps" else draw(mostly([None, None, 1], 2)),
        curated=draw(mostly([False] * 3, True)),
        terms=b.terms(),
    )
    return Cell(expected, [*cases, *controls], excuses)


def law(check):
    """Make a test of a law. It fails too if some verdict is rare among its cells."""

    def test():
        verdicts = collections.Counter()

        @settings(
            max_examples=25,
            deadline=None,
            database=None,
            derandomize=True,
            suppress_health_check=[HealthCheck.too_slow],
        )
        @given(st.tuples(*map(cells, KINDS)), st.data())
        def holds(one_of_each_kind, data):
            for cell in one_of_each_kind:
                verdicts[(record := cell.record).status] += 1
                check(cell, record, data.draw)

        holds()
        assert min(verdicts[each] for each in ("passed", "failed", "error")) > verdicts.total() / 25

    return test


@law
def test_a_cell_that_lacks_an_expected_attempt_is_red(cell, record, draw):
    for gone in cell.attempts:
        rest = [each for each in cell.attempts if each is not gone]
        assert replace(cell, attempts=rest).record.status in ("failed", "error")


def with_a_finding(attempt, fatal):
    """Yield the attempt with a new finding, in each place that can hold one."""
    stopped = {NEW.identity} if fatal else set()

    def plus(run):
        ends = {"fatal": run.fatal | stopped, "fatal_to_it": run.fatal_to_it | stopped}
        return replace(run, findings=(*run.findings, NEW), **ends)

    match attempt:
        case ProgramAttempt(runs=runs):
            yield replace(attempt, compilations=(*attempt.compilations, plus(seen())))
            for at, (run, times) in enumerate(runs):
                yield replace(attempt, runs=(*runs[:at], (plus(run), times), *runs[at + 1 :]))
        case StepAttempt(seen=run):
            sighting = Sighting(process=None, finding=NEW, fatal=fatal)
            run = replace(plus(run), sightings=[*run.sightings, sighting])
            # `skip` excuses all that a test does.
            heeded = [name for name, wanted in attempt.expectations.items() if not wanted.skip]
            for owner in (None, *heeded):
                yield replace(attempt, seen=run, owners=[*attempt.owners, owner])
        case ProbeAttempt() | WatchAttempt():
            yield replace(attempt, seen=plus(attempt.seen))
        case FunctionAttempt(role=Role.CASE):
            yield replace(attempt, ran=BothSides(difference="it returns 3, not 4"))


@law
def test_a_new_finding_never_turns_red_into_green(cell, record, draw):
    fatal = draw(st.booleans())
    for at, attempt in enumerate(cell.attempts):
        # A difference may be the very failure that a suppression has from a proof.
        if isinstance(attempt, FunctionAttempt) and attempt.id in cell.excuses.suppressions:
            continue
        for worse in with_a_finding(attempt, fatal):
            after = replace(cell, attempts=[*cell.attempts[:at], worse, *cell.attempts[at + 1 :]])
            if attempt.role is Role.CASE:
                assert after.record.status == "failed"
            else:
                assert record.status == "passed" or not after.is_green


def without_each_excuse(excuses, record):
    """Yield the other excuses, the cases that the missing one is about, and its kind of gap."""
    every = [*record.cases, *record.controls]
    for entry in excuses.known:
        about = {
            case.id
            for case in every
            for finding in case.findings
            if entry.fingerprint == finding.fingerprint or entry.kind == finding.kind
            if entry.case in (None, attempt_of(case))
        }
        yield replace(excuses, known=[e for e in excuses.known if e is not entry]), about, None
    for name in excuses.suppressions:
        rest = {key: each for key, each in excuses.suppressions.items() if key != name}
        yield replace(excuses, suppressions=rest), {name}, None
    for word in excuses.tolerate:
        # Of several runs, one with a tolerated status may not be the one that speaks.
        about = {c.id for c in every if c.status == word or getattr(c.facts, "bad_runs", 0) > 1}
        yield replace(excuses, tolerate={*excuses.tolerate} - {word}), about, None
    for kind in excuses.allow:
        yield replace(excuses, allow={*excuses.allow} - {kind}), set(), kind


def attempt_of(case):
    return getattr(case, "id", case).partition("::")[0].removesuffix("/known")


@law
def test_taking_away_an_excuse_changes_only_its_subject(cell, record, draw):
    for excuses, about, kind in without_each_excuse(cell.excuses, record):
        # A step and its tests are one subject, since a finding in a test fails both.
        subjects, after = set(map(attempt_of, about)), replace(cell, excuses=excuses).record
        for old, new in ((record.cases, after.cases), (record.controls, after.controls)):
            changed = {attempt_of(c) for c in (*old, *new) if c not in old or c not in new}
            assert changed <= subjects
        if not about:
            assert {gap.kind for gap in {*record.gaps} ^ {*after.gaps}} <= {kind}


def share_of(step, names, first):
    """The step as a shard runs it. What belongs to no test happens in the first shard."""
    tests = [test for test in step.tests if test.name in names]
    found = [
        (each.finding, owner, each.fatal)
        for each, owner in zip(step.seen.sightings, step.owners, strict=True)
        if owner in names or (first and owner is None)
    ]
    left = [f"{step.id}::{test.name}" for test in step.tests if test not in tests]
    kept = {key: getattr(step, key) for key in ("id", "expectations", "obstacle")}
    # The tests that a finding left without a result are in the shard of that finding.
    lost = any(fatal for *_, fatal in found) if step.seen.fatal else first
    kept["unaccounted"] = step.unaccounted if lost else {}
    return b.step(*tests, found=found, left=left, others=left, **kept)


def split(cell, draw):
    """Deal out the cases, or the tests of each step. Every shard runs the controls."""
    cases = [each for each in cell.attempts if each.role is Role.CASE]
    rest = [each for each in cell.attempts if each.role is not Role.CASE]
    by_test = isinstance(cases[0], StepAttempt)
    names = draw(st.permutations(["t0", "t1", "t2"] if by_test else cell.expected.cases))
    total = draw(st.integers(2, len(names)))
    for index in range(total):
        mine = names[index::total]
        if by_test:
            own = [share_of(each, mine, first=not index) for each in cases]
        else:
            own = [each for each in cases if each.id in mine]
        ids = tuple(each.id for each in own)
        expected = replace(cell.expected, shard=Shard(index + 1, total), cases=ids)
        yield Cell(expected, [*own, *rest], cell.excuses).record


@law
def test_any_split_into_shards_gives_the_verdict_of_the_whole(cell, record, draw):
    parts = list(split(cell, draw))
    assert b.merged(record).state == record.status
    assert b.merged(*draw(st.permutations(parts))).state == record.status


def exits(case, **more):
    process = Process(pid=1, program="program", sanitized=True, **more)
    return b.program(id=case, inventory=Inventory(processes=((case, process),)))


RAN, SKIPPED, OTHER = b.reported("t0"), b.reported("t1", "skipped"), b.reported("t1")
LACKS = {
    "all tests of one shard are skipped": (
        [b.step(RAN), b.step(SKIPPED)],
        [b.step(RAN, SKIPPED)],
        {"terms": b.terms()},
    ),
    "all tests of one shard are skipped, and a step without a test is denied": (
        [b.step(RAN), b.step(SKIPPED)],
        [b.step(RAN, SKIPPED)],
        {"terms": b.terms(), "deny": ["no-tests"]},
    ),
    "one shard has only compile-fail cases": (
        [b.program(), b.rejection(id="b.c")],
        None,
        {"deny": ["not-run"]},
    ),
    "no process of one shard reaches the leak check": (
        [exits("a.c", checked_leaks=True), exits("b.c")],
        None,
        {"terms": b.terms("lsan")},
    ),
}


@pytest.mark.parametrize(("name", "state"), [("gone", "failed"), ("t1", "passed")])
def test_shards_know_together_whether_the_test_of_an_entry_exists(name, state):
    keys = {"known": [b.known(LEAK, case=f"step-1::{name}")]}
    first, second = (
        b.step(RAN, left=["step-1::t1"]),
        b.step(OTHER, found=[(LEAK, "t1", False)] * (name == "t1")),
    )
    assert b.merged(b.part(1, first, **keys), b.part(2, second, **keys)).state == state


@pytest.mark.parametrize("name", LACKS)
def test_these_splits_give_the_verdict_of_the_whole_too(name):
    shares, whole, keys = LACKS[name]
    parts = [b.part(index, each, **keys) for index, each in enumerate(shares, 1)]
    assert b.merged(*parts).state == b.judged(*whole or shares, **keys).status == "passed"
    assert b.merged(*(decode(encode(each)) for each in parts)).state == "passed"


@pytest.mark.parametrize("name", LACKS)
def test_what_one_copy_of_each_shard_lacks_stays_an_error(name):
    (has, lacks), _, keys = LACKS[name]
    parts = [b.part(1, replace(lacks, id=has.id), **keys), b.part(2, lacks, **keys)]
    assert b.merged(*parts).state == b.merged(b.part(1, has, **keys), *parts).state == "error"


def test_a_shard_with_none_of_a_steps_tests_calls_no_entry_stale():
    planted = {"found": [(FREED, "t0", True)], "expectations": {"t0": PLANTED}}
    step, keys = b.step(b.reported("t0", "failed"), **planted), {"known": [b.known(LEAK)]}
    parts = b.part(1, step, **keys), b.part(2, b.step(left=["step-1::t0"]), **keys)
    assert b.merged(*parts).state == b.judged(step, **keys).status == "passed"


@pytest.mark.parametrize("case", [None, "step-1", "step-*", "step-1::t0"])
def test_an_entry_is_stale_once_a_test_of_its_step_has_run_without_it(case):
    keys = {"known": [b.known(LEAK, case=case)]}
    parts = b.part(1, b.step(RAN), **keys), b.part(2, b.step(OTHER, left=["step-1::t0"]), **keys)
    assert b.merged(*parts).state == b.judged(b.step(RAN, OTHER), **keys).status == "failed"


def test_another_shard_does_not_lift_what_the_task_denies():
    shares, _, keys = LACKS["no process of one shard reaches the leak check"]
    parts = (b.part(n, each, deny=["no-leak-check"], **keys) for n, each in enumerate(shares, 1))
    assert b.merged(*parts).state == "error"


@law
def test_the_order_of_the_attempts_does_not_matter(cell, record, draw):
    def unordered(each):
        return replace(each, gaps=collections.Counter(each.gaps), reasons=sorted(each.reasons))

    for order in (cell.attempts[::-1], draw(st.permutations(cell.attempts))):
        assert unordered(replace(cell, attempts=order).record) == unordered(record)
