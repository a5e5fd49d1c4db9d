"""Accepted results. Each names one function and one exact failure, never a category alone."""

from __future__ import annotations

import datetime
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, validation
from sanmatrix.errors import ConfigError
from sanmatrix.kinds.alive2.pairs import Pair
from sanmatrix.kinds.alive2.targets import file_id
from sanmatrix.llvm.portable import portable
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import Proof

Entries = dict[str, Mapping[str, str]]

_NOT_SUPPRESSED = (Status.VERIFIED, Status.TIMEOUT, Status.PASSED, Status.SKIPPED)
# A hash names the kind of a failure. Which input shows a difference, and where, is chance.
BY_RUNNING = "when it is run, it differs"
# The kinds that earlier releases gave a difference. Those that held values cannot be listed.
_FORMERLY = tuple(f"{BY_RUNNING} in {what}" for what in ("memory", "its calls"))
_FAILURES = (
    "Value mismatch",
    *("Source is more defined than target", "Target is more poisonous than source"),
    *("Mismatch in memory", "Target's return value is more undefined"),
)
_KINDS = ("partial", "vacuous", "unsupported", "inlined", "error", *_FAILURES)


def load(paths: Iterable[Path], root: Path) -> Entries:
    """The entries of all files, by the id of their function."""
    entries: Entries = {}
    for path in paths:
        name = files.relative(path, root)
        try:
            data = json.loads(files.read_text(path))
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{name}: not valid JSON: {error}.") from None
        if problem := validation.first_problem(data, files.schema("alive2-suppressions")):
            raise ConfigError(f"{name}: {problem}")
        for index, entry in enumerate(data):
            case = file_id(entry["file"].replace("\\", "/"), root) + "::" + entry["function"]
            if case in entries:
                raise ConfigError(f"{name}: [{index}]: {case} has an entry already. Keep one.")
            entries[case] = entry
    return entries


def output_hash(kind: str, pair: Pair, name: str) -> str:
    """The text of a counterexample changes with the solver; its kind and the function do not."""
    sides = (pair.before, pair.after)
    return files.digest(kind, *(portable(s, name) if name in s.functions else "" for s in sides))[
        :16
    ]


def entry_for(proof: Proof) -> str:
    """The entry to paste. Its empty reason and category do not pass the schema until filled in."""
    entry = {
        "function": proof.function,
        "file": proof.file,
        "reason": "",
        "category": "",
        "added": datetime.date.today().isoformat(),
        "alive2_output_hash": proof.alive2_output_hash,
    }
    return json.dumps(entry)


def apply(case: Case, entries: Entries, pair: Pair) -> Case:
    entry = entries.get(case.id)
    if entry is None or case.proof is None or case.status in _NOT_SUPPRESSED:
        return case
    proof = replace(
        case.proof, suppression_category=entry["category"], unsuppressed=case.status.value
    )
    # An entry for an unchanged function holds for any result that is no worse.
    milder: tuple[str, ...] = () if case.is_red else (*_KINDS, BY_RUNNING, *_FORMERLY)
    # Running comes first, and may show the very failure that the entry has from a proof.
    milder = (*_FAILURES, *_FORMERLY) if case.proof.differs else milder
    hashes = {proof.alive2_output_hash, *(output_hash(k, pair, proof.function) for k in milder)}
    if entry["alive2_output_hash"] in hashes:
        message = f"{entry['category']}: {entry['reason']}"
        return replace(case, status=Status.SUPPRESSED, message=message, facts=proof)
    message = f"it changed since it was suppressed, and is {case.status}: {case.message}"
    return replace(case, status=Status.SUPPRESSION_STALE, message=message, facts=proof)


def unneeded(
    entries: Entries, cases: Iterable[Case], pairs: Mapping[str, Pair], root: Path
) -> list[str]:
    """Why entries could go. One whose function this run did not look at is left alone."""
    verified = {case.id for case in cases if case.status is Status.VERIFIED}
    lines = []
    for case, entry in entries.items():
        file = case.removesuffix(f"::{entry['function']}")
        if case in verified:
            lines.append(f"{case} is verified now")
        elif not (root / file).is_file():
            lines.append(f"{case} names a file that is gone")
        elif file in pairs and entry["function"] not in pairs[file].before.functions:
            lines.append(f"{case} names a function that is gone")
    return lines
