"""Weighs the checked functions of an executable whose compiler added the checks itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sanmatrix.cases.controls import verdict
from sanmatrix.errors import some
from sanmatrix.evidence import rules
from sanmatrix.records import Case, Status
from sanmatrix.records.inventory import Origin, Unit
from sanmatrix.sanitizers.table import Tool


def checked(units: Sequence[Unit], tool: Tool) -> Unit | None:
    return rules.vouching(units, tool, [Origin.GENERATED])


def no_evidence(compiler: str, tool: Tool, *, has_controls: bool) -> str:
    useless = " Its controls are of kinds that are reported even without checks." * has_controls
    or_audit = ", or set `audit`" if tool.marker else ""
    return (
        f"nothing shows that {tool.title} checks what {compiler} emits.{useless} "
        f'Add a program with "sanmatrix: finding {tool.control}" to its `controls`{or_audit}.'
    )


def missed_by_the_audit(units: Sequence[Unit]) -> str:
    """A hint, if functions that `audit` does not name have checks and may be generated."""
    if any(unit.origin in (Origin.GENERATED, Origin.UNKNOWN) for unit in units):
        return "Other functions have some: `audit` must match the names that llvm-nm prints."
    return ""


def caught_elsewhere(control: Case, tool: Tool, units: Sequence[Unit], cause: str) -> Case:
    """The verdict on a planted bug that was missed, or was caught outside generated code."""
    if checked(units, tool):
        return verdict(control, "Its code has checks, so the optimiser may have removed the bug.")
    if unknown := [unit.name for unit in units if unit.origin is Origin.UNKNOWN]:
        cause = (
            f"Nothing says where {some(unknown)} came from. If the compiler generated them, "
            f"emit debug information, or name them in its `audit`. Otherwise: {cause}"
        )
    if control.status is Status.MISSED:
        return verdict(control, cause)
    places = some([finding.place for finding in control.findings])
    where = f"it was caught at {places}, in a runtime or an intercepted call"
    return replace(control, status=Status.MISSED, message=f"{where}. {cause}")
