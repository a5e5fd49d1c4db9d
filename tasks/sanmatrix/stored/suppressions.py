"""Accepted results. Each names one function and one exact failure, never a category alone."""

from __future__ import annotations

import datetime
import json
from collections.abc import Iterable
from pathlib import Path

from sanmatrix import files, validation
from sanmatrix.errors import ConfigError
from sanmatrix.judge.expected import Suppression
from sanmatrix.llvm.module import Module

BEFORE, AFTER = ".preopt.ll", ".postopt.ll"


def file_id(path: str | Path, root: Path) -> str:
    """Return a file's id. A pair goes by the name of its first half."""
    name = files.relative(root / path, root)
    return name.removesuffix(AFTER) + BEFORE if name.endswith(AFTER) else name


def load(paths: Iterable[Path], root: Path) -> dict[str, Suppression]:
    """Return the entries of all files, by the id of their function."""
    entries: dict[str, Suppression] = {}
    for path in paths:
        name = files.relative(path, root)
        try:
            data = json.loads(files.read_text(path))
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{name}: not valid JSON: {error}.") from None
        if problem := validation.first_problem(data, files.schema("alive2-suppressions")):
            raise ConfigError(f"{name}: {problem}")
        for index, entry in enumerate(data):
            file = file_id(entry["file"].replace("\\", "/"), root)
            case = f"{file}::{entry['function']}"
            if case in entries:
                raise ConfigError(f"{name}: [{index}]: {case} has an entry already. Keep one.")
            entries[case] = Suppression(
                file=file,
                function=entry["function"],
                category=entry["category"],
                reason=entry["reason"],
                subject=entry["alive2_output_hash"],
            )
    return entries


def subject(sides: tuple[Module, Module], name: str, kind: str) -> str:
    """Hash a function's sides and the kind of failure, which no solver's version changes."""
    texts = (side.portable(name) if name in side.functions else "" for side in sides)
    return files.digest(kind, *texts)[:16]


def entry(file: str, function: str, hashed: str) -> str:
    """Return the entry to paste, which fails the schema until its reason is filled in."""
    entry = {
        "function": function,
        "file": file,
        "reason": "",
        "category": "",
        "added": datetime.date.today().isoformat(),
        "alive2_output_hash": hashed,
    }
    return json.dumps(entry)
