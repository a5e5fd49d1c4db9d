"""A cell's status, from its record."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sanmatrix.records import Case, CellStatus, Record, Status, shortfall, tally
from sanmatrix.records.facts import Execution, Rejection

# The case of a cell whose shared sources do not build.
SOURCES = "sources"
_NOTHING_MEASURED = [
    "min_coverage is set, but no line was measured: the task needs `sources`, a `runtime`, a "
    "compiler's `link` or a build of its own, with files that `coverage` matches"
]


def only_rejections_passed(cases: Iterable[Case]) -> bool:
    """Whether cases passed by failing to compile, and none by running."""
    passes = [case.facts for case in cases if case.status.is_evidence]
    ran = any(isinstance(facts, Execution) for facts in passes)
    return not ran and any(isinstance(facts, Rejection) for facts in passes)


def decide(
    record: Record, failures: Sequence[str] = (), errors: Sequence[str] = ()
) -> tuple[CellStatus, list[str]]:
    """The first status that fits, and every reason why it is not `passed`.

    `failures` are evidence against the code that no case holds; `errors` are lacks of evidence.
    """
    against, lacking = list(failures), list(errors)
    if failing := [case for case in record.cases if case.fails]:
        against.insert(0, f"failing cases: {tally(failing)}")
    lacking += [f"control {c.id}: {c.message}" for c in record.controls if c.is_red]
    if erred := [case for case in record.cases if case.status is Status.ERROR]:
        lacking.append(f"{len(erred)} erred, the first {erred[0].id}: {erred[0].message}")
    lacking += [f"the gap {gap.kind} is denied: {gap.message}" for gap in record.denied]
    # If the set-up failed, it goes without saying that no case finished.
    never_began = bool(errors or failing) and all(case.id == SOURCES for case in record.cases)
    if (left := len(record.unfinished)) and not never_began:
        lacking.append(f"{left} case{'s' * (left > 1)} did not finish")
    in_parts = record.shard and record.shard.total > 1
    whole = not (in_parts or record.partial or record.unfinished or errors)
    if whole and record.minimum and record.achieved < record.minimum:
        against.append(shortfall(record.cell.kind, record.achieved, record.minimum))
    if record.coverage and not record.coverage.total:
        lacking += _NOTHING_MEASURED if record.coverage.minimum is not None else []
    elif whole and record.coverage and record.coverage.shortfall:
        against.append(record.coverage.shortfall)
    if not (against or lacking or record.has_evidence):
        unchanged = any(case.status.is_evidence for case in record.cases)
        what = "no function that the optimiser changed" if unchanged else "nothing"
        lacking.append(f"{what} was shown to be right ({tally(record.cases) or 'no case ran'})")
        if record.cases and all(case.status is Status.KNOWN for case in record.cases):
            lacking[-1] += ": a known finding ended every case. Add a program or a step without one"
        elif in_parts:
            lacking[-1] += ". Each shard needs evidence of its own: use fewer"
    meant_to_run = any(case.tolerated or case.status is Status.KNOWN for case in record.cases)
    if meant_to_run and only_rejections_passed(record.cases):
        lacking.append("no program ran and passed: only compile-fail cases did")
    if not (against or lacking or any(c.status.is_evidence for c in record.controls)):
        lacking.append("no control ran, so nothing shows that the cell could fail")
    status = CellStatus.FAILED if against else CellStatus.ERROR if lacking else CellStatus.PASSED
    return status, against + lacking
