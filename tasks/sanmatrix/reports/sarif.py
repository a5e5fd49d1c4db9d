"""SARIF 2.1.0: a result for each distinct bug or failing case, for code scanning."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import quote

from sanmatrix.errors import some
from sanmatrix.reports import text
from sanmatrix.reports.overview import Overview, clip
from sanmatrix.reports.problems import Problem

# Brackets would make a link, and braces a placeholder.
_MESSAGE = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def _message(*lines: str) -> dict[str, str]:
    return {"text": text.printable("\n".join(filter(None, lines))).translate(_MESSAGE)}


def _uri(file: str) -> str:
    try:
        # A name that is not UTF-8 keeps its bytes.
        return quote(file, errors="surrogateescape")
    except UnicodeEncodeError:
        return quote(file, errors="backslashreplace")


def _result(problem: Problem, tags: list[str], fallback: str) -> dict[str, Any]:
    file, line = problem.location
    physical = {
        "artifactLocation": {"uri": _uri(file or fallback), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": line or 1},
    }
    return {
        "ruleId": text.one_line(problem.kind),
        "level": "error" if problem.is_red else "warning",
        "message": _message(
            f"{problem.title}: {clip(problem.message, 1000)}",
            ", ".join(tags),
            f"cases: {some(problem.cases)}",
            f"cells: {some(problem.cells)}",
            f"rerun: {problem.command}" if problem.command else "",
        ),
        "locations": [{"physicalLocation": physical}],
        "partialFingerprints": {"sanmatrix/v1": text.one_line(problem.fingerprint)},
        "properties": {"cells": list(map(text.printable, problem.cells))},
    }


def render(overview: Overview, fallback: str) -> str:
    """Render SARIF. A result with no place points at `fallback`, or GitHub would drop it."""
    verdict = overview.verdict
    results = [_result(p, overview.tags(p), fallback) for p in overview.ungrouped]
    gaps = [
        f"{merged.cell.name} {merged.state}: {'; '.join(merged.reasons)}"
        for merged in verdict.red_cells
        if not merged.only_its_cases_fail
    ]
    gaps += verdict.faults
    rules = [
        {"id": rule, "shortDescription": _message(rule.replace("-", " "))}
        for rule in sorted({result["ruleId"] for result in results})
    ]
    invocation = {
        # GitHub may refuse a whole run that was not successful, with all its findings.
        "executionSuccessful": True,
        "toolExecutionNotifications": [{"level": "error", "message": _message(g)} for g in gaps],
    }
    run = {
        "tool": {"driver": {"name": "sanmatrix", "rules": rules}},
        "invocations": [invocation],
        "results": results,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"
