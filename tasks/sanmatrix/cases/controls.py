"""Controls: a planted bug must be reported, and a clean program must pass."""

from __future__ import annotations

from dataclasses import replace

from sanmatrix.records import Case, Status


def verdict(case: Case, hint: str = "") -> Case:
    """A control is `passed` if it behaved, and otherwise says what that means for the cell."""
    if case.status in (Status.PASSED, Status.SKIPPED, Status.KNOWN):
        return case
    if case.status is Status.MISSED:
        hint = hint or "Check the task's flags, options and suppressions."
        return replace(case, message=f"the planted bug went unseen: {case.message}. {hint}")
    return replace(case, message=f"it misbehaved: {case.status}: {case.message}")


def judged_as(case: Case, status: Status) -> Case:
    """The verdict on a control that is right only if it ends with `status`."""
    if case.status is status:
        return replace(case, status=Status.PASSED, message=f"{status}, as expected", detail="")
    message = f"it must be {status}, but was {case.status}. {case.message}".strip()
    return replace(case, status=Status.MISSED, message=message)
