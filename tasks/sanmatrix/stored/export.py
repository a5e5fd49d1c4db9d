"""The artifact that dashboards read: `build/alive2-results/results.json`, beside the IR pairs."""

from __future__ import annotations

import collections
import contextlib
import shutil
from typing import Any

import jsonschema

from sanmatrix import files
from sanmatrix.facts.extras import Proof
from sanmatrix.judge.verdict import Case, Record, Status
from sanmatrix.workspace import Workspace

FOLDER = "export"

# The artifact has fewer statuses than the record. Nothing becomes `verified` that was not.
_EXPORTED = {
    **dict.fromkeys(("partial", "vacuous", "unsupported", "passed", "skipped"), "suppressed"),
    **dict.fromkeys(("error", "build-error"), "failed"),
}


def _function(case: Case) -> dict[str, Any]:
    proof = case.proof or Proof(file=case.id, function="")
    entry = {
        "file": proof.file,
        "function": proof.function,
        "status": _EXPORTED.get(case.status.value, case.status.value),
        "exact_status": case.status.value,
        "caveats": list(case.caveats),
        "duration_seconds": case.seconds,
    }
    if case.status is not Status.VERIFIED:
        entry["alive2_output"] = proof.alive2_output or case.message
    optional = ("suppression_category", "guilty_pass", "pair")
    return entry | {key: value for key in optional if (value := getattr(proof, key))}


def of(record: Record, mode: str) -> dict[str, Any]:
    functions = [_function(case) for case in record.cases]
    counts = collections.Counter(entry["status"] for entry in functions)
    counts["failed"] += counts["suppression-stale"]
    counts["errors"] = sum(_EXPORTED.get(case.status.value) == "failed" for case in record.cases)
    counts["total"] = len(functions)
    names = ("verified", "failed", "timeout", "suppressed", "inlined", "errors", "total")
    return {
        "version": 1,
        "timestamp": record.started,
        "llvm_version": int(record.tools.get("llvm", {}).get("version", "0").partition(".")[0]),
        "alive2_commit": record.tools.get("alive2", {}).get("commit", "unknown"),
        "mode": mode,
        "cell": record.label,
        "cell_status": record.status.value,
        "narrowed": record.partial,
        "summary": {name: counts[name] for name in names},
        "functions": functions,
    }


def publish(record: Record, mode: str, space: Workspace) -> None:
    """Write the export, also after an error, so that older proofs do not stay up."""
    data = of(record, mode)
    jsonschema.validate(data, files.schema("alive2-results"))
    own, latest = space.results / FOLDER, space.folders.output / "alive2-results"
    files.write_json(own / "results.json", data)
    with space.locked("alive2-results", "the export"):
        files.marked(latest)
        pairs = {path.name for path in own.glob("*.ll")}
        for name in pairs:
            shutil.copyfile(own / name, latest / name)
        files.write_json(latest / "results.json", data)
        for path in latest.glob(f"*-{'[0-9a-f]' * 10}.p*opt.ll"):
            if path.name not in pairs:
                with contextlib.suppress(OSError):
                    path.unlink()
