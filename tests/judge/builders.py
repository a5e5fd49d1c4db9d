"""Attempts that are sound unless a test says otherwise, and a cell to judge them in."""

import inspect
import json
from dataclasses import fields, replace

import pytest

from sanmatrix.facts import CellId, Finding, Shard
from sanmatrix.facts.coverage import FileCoverage
from sanmatrix.facts.extras import Memory, Proof
from sanmatrix.judge import attempts, cell, probe_lines, shards
from sanmatrix.judge.attempts import Answer, Link, Result, Role, Said
from sanmatrix.judge.expected import Excuses, Expected, Suppression, Terms
from sanmatrix.matrix.settings import Known
from sanmatrix.process import Finished
from sanmatrix.run.launch import Expectation, Observation, Sighting
from sanmatrix.sanitizers.table import SANITIZERS
from sanmatrix.stored.record import decode, encode

CELL = CellId(name="t", task="t", opt="O0", platform="linux-x86_64")
LEAK = Finding(tool="lsan", kind="memory-leak", fingerprint="leak")
FREED = Finding(tool="asan", kind="heap-use-after-free", fingerprint="freed")
OVERFLOW = Finding(tool="ubsan", kind="signed-integer-overflow", fingerprint="overflow")
REJECTED = attempts.BuildFailure(message="syntax error", rejected=True)
STEADY, GROWING, UNEVEN = [5] * 40, list(range(40)), [n // 12 for n in range(40)]

RIGHT, WRONG = Answer(said=Said.CORRECT), Answer(said=Said.WRONG, reason="Value mismatch")
SLOW, BROKEN = Answer(said=Said.TIMEOUT, timed_out=True), Answer(said=Said.BROKEN)
LIMITED, OPEN = RIGHT.limited("a loop was cut"), Answer(said=Said.INCONCLUSIVE)
THOROUGH = attempts.BothSides(agreed=9, reached=4, blocks=5)


def table(*rows):
    """Run a test for each row, which gives its last parameters."""

    def apply(test):
        names = list(inspect.signature(test).parameters)[-len(rows[0]) :]
        return pytest.mark.parametrize(names, rows)(test)

    return apply


def _take(cls, given):
    """Remove the fields of a class from `given`, and return them."""
    return {each.name: given.pop(each.name) for each in fields(cls) if each.name in given}


def seen(*findings, stopped=False, **more):
    """One run. `stopped` says that its findings ended it."""
    done = Finished(**{"code": 0} | _take(Finished, more))
    fatal = frozenset(each.identity for each in findings if stopped)
    usual = {"fatal": fatal, "fatal_to_it": fatal, "findings": findings}
    return Observation(finished=done, timeout=1, **usual | more)


def program(*runs, id="a.c", **more):
    """The fields of an expectation stand beside those of the attempt."""
    expected, runs = Expectation(**_take(Expectation, more)), runs or [seen()]
    runs = () if "failure" in more else tuple((each, 1) for each in runs)
    return attempts.ProgramAttempt(id=id, expected=expected, runs=runs, **more)


def rejection(**more):
    return program(**{"failure": REJECTED, "compile_fail": ""} | more)


def reported(name, result="passed", **more):
    return attempts.Test(runner="ctest", name=name, result=Result(result), **more)


def step(*tests, found=(), run=None, id="step-1", **more):
    """`found` holds findings with their tests, and whether each was fatal."""
    run = run or seen(code=int(any(test.result.is_failure for test in tests)))
    sightings = [Sighting(process=None, finding=each, fatal=fatal) for each, _, fatal in found]
    fatal = frozenset(each.finding.identity for each in sightings if each.fatal)
    run = replace(run, sightings=sightings, fatal=fatal, audited=True)
    usual = {"command": ("ctest",), "is_a_runner": True, "kinds": (FREED.kind, OVERFLOW.kind)}
    owners = [owner for _, owner, _ in found]
    return attempts.StepAttempt(id=id, seen=run, tests=tests, owners=owners, **usual | more)


def line(**more):
    """A probe's last line."""
    counts = dict.fromkeys(probe_lines.COUNTERS, 2) | {"live_blocks": 0, "live_bytes": 0}
    return json.dumps(counts | {"cases": {"a": 1, "b": 1}, "final": True} | more)


def probe(*lines, run=None, id="probe", **more):
    read, usual = probe_lines.read(lines or [line()], {}), {"cycles": 2, "duration": 5}
    run = replace(run or seen(), spoke_for=5)
    return attempts.ProbeAttempt(id=id, seen=run, lines=read, **usual | more)


def watch(run, id="watch", **more):
    usual = {"sampled": 10, "worked": 10, "longest_pause": 1}
    return attempts.WatchAttempt(id=id, seen=run, **usual | more)


def growth(samples, id="threads", **more):
    return attempts.GrowthAttempt(id=id, name=id, samples=samples, finding=LEAK, **more)


def resident(mib, limit=8):
    memory = Memory(growth_mib=mib, limit_mib=limit, count=9, samples=())
    return attempts.ResidentAttempt(id="memory", memory=memory, finding=LEAK)


def across(answer, **more):
    return Link(name="IPSCCPPass", across=True, answer=answer, **more)


def function(whole=None, *chain, id="a.c::f", changed=True, alone=False, steps=None, **more):
    """An answer in the chain stands for a step within the function."""
    links = [x if isinstance(x, Link) else Link(name="GVN", across=False, answer=x) for x in chain]
    proving = attempts.Proving(whole=whole, chain=(*links,), steps=steps or len(links), alone=alone)
    proof = Proof(file="a.c", function=id, changed=changed)
    proving = proving if whole or chain else None
    return attempts.FunctionAttempt(id=id, proof=proof, proving=proving, **more)


def lines_reached(*hit, of=4):
    file = FileCoverage.of({*hit}, {*range(1, of + 1)}, ())
    return attempts.Measurement(coverage={"a.c": file})


def known(finding=None, **more):
    fingerprint = finding and finding.fingerprint
    return Known(**{"key": "known[0]", "reason": "accepted", "fingerprint": fingerprint} | more)


def suppression(subject):
    return Suppression(file="a.c", function="f", category="bug", reason="known", subject=subject)


def terms(sanitizer="asan", opt="O0", suppressions=None, **options):
    return Terms(SANITIZERS[sanitizer], opt, {"detect_leaks": "1"} | options, suppressions or {})


CONTROL = program(seen(FREED, stopped=True), id="control", role=Role.CONTROL, finding=FREED.kind)


def judge(expected, given, excuses):
    """Weigh each attempt and conclude, as a journal does."""
    return cell.conclude(expected, [cell.weigh(each, expected, excuses) for each in given], excuses)


def judged(*given, control=CONTROL, **more):
    """Judge a cell that expects these attempts. `more` are fields of `Expected` and `Excuses`."""
    excuses = Excuses(**_take(Excuses, more))
    ids = tuple(each.id for each in given if each.id and each.role is Role.CASE)
    expected = Expected(**{"cell": CELL, "cases": ids} | more)
    return judge(expected, [*given, *filter(None, [control])], excuses)


def case_of(attempt, **more):
    """Return the one case or control of an attempt."""
    record = judged(attempt, control=None, **more)
    (case,) = (*record.cases, *record.controls)
    return case


def statuses(record):
    return {case.id: case.status for case in record.cases}


def gap_kinds(record):
    return sorted(gap.kind for gap in record.gaps)


def part(index, *given, of=2, **more):
    return judged(*given, shard=Shard(index, of), **more)


def merged(*records, planned=()):
    """Merge records as a report does, from their stored form."""
    stored = [decode(json.loads(json.dumps(encode(each)))) for each in records]
    return shards.merge(CELL, stored, planned)
