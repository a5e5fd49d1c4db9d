"""`plan --stage`: the jobs of a stage that may start, given the records of the earlier ones."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sanmatrix import files
from sanmatrix.judge import gate
from sanmatrix.judge.verdict import CellStatus
from sanmatrix.matrix import Matrix
from sanmatrix.sanitizers.platforms import host_name
from sanmatrix.stored import reading
from sanmatrix.stored.plan import load_plan


def _needed_by(matrix: Matrix, task: str) -> Iterator[str]:
    for need in matrix.tasks[task].settings.needs:
        yield need
        yield from _needed_by(matrix, need)


def ready(
    matrix: Matrix, plan: Path, stage: int, results: Path
) -> tuple[list[dict[str, Any]], list[str]]:
    """The jobs, as the plan has them, and a line for each task that is blocked.

    A needed task has passed only if each of its planned cells has a whole record that says so.
    """
    owed = load_plan(plan, matrix.cells, host_name())
    cells = gate.judge(reading.read([results], matrix.root), owed).cells
    not_passed = {
        each.cell.task for each in cells if each.planned and each.state is not CellStatus.PASSED
    }
    tasks = {cell.name: cell.task for cell in matrix.cells}
    jobs, blocked = [], {}
    for job in json.loads(files.read_text(plan))["include"]:
        if job.get("stage") != stage:
            continue
        task = tasks.get(job["session"])
        if task and (causes := sorted(not_passed.intersection(_needed_by(matrix, task)))):
            blocked[task] = (
                f"{task} does not run: it needs {', '.join(causes)}, which did not pass."
            )
        else:
            jobs.append(job)
    return jobs, list(blocked.values())
