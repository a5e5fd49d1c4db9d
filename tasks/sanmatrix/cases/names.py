"""Which cases a pattern names, in `cases`, in `known` and after `--only`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from sanmatrix import globs

# What stands between a step's id and the name of one of its tests.
OF_STEP = "::"
Exists = Callable[[str], bool]


def _exact_names(case: str, loosely: bool) -> set[str]:
    """Return the exact names of a case. A step's name also names its tests."""
    step, _, test = case.partition(OF_STEP)
    step = re.sub(r"^(step-\d+)/(known|other shards)$", r"\1", step)
    return {case, step, test} - {""} if loosely else {case, step}


def among(ids: Iterable[str], *, loosely: bool = False) -> Exists:
    """Return a function that says whether a text is the exact name of one of the cases."""
    return {name for case in ids for name in _exact_names(case, loosely)}.__contains__


def _names(case: str, loosely: bool) -> set[str]:
    if not loosely:
        return _exact_names(case, loosely)
    parts = case.split(OF_STEP)
    ends = [OF_STEP.join(parts[start:]).strip() for start in range(len(parts))]
    ends.append(os.path.basename(case))
    return {*ends, *(name.partition(OF_STEP)[0] for name in ends)}


def _glob(plain: str) -> Callable[[str], bool]:
    spellings = {plain, plain.replace("**/", "")}
    # A name may hold braces itself, and a folder names all that is in it.
    tests = [globs.matcher(each, braces=braces) for each in spellings for braces in (False, True)]
    tests.append(globs.matcher(re.sub(r"[*?[]", r"[\g<0>]", plain) + "{,/*}", braces=True))
    return lambda name: any(test(name) for test in tests)


def _fixed_part(plain: str) -> str:
    """Return a text that every match of the glob holds."""
    return max(re.split(r"[\[{].*[\]}]|\*\*/|[*?]", plain), key=len)


class Patterns:
    """Matches patterns to cases. One that is a case's exact name is no folder and no glob.

    With `loosely`, a file's or a test's own name will do too. A case is looked up by its names, so
    its cost does not grow with the number of patterns that are no globs.
    """

    def __init__(self, patterns: Iterable[str], exists: Exists, *, loosely: bool = False) -> None:
        every, self._loosely = set(patterns), loosely
        self.exact = set(filter(exists, every))
        self._plain: dict[str, set[str]] = {}
        self._globs: list[tuple[str, str, Callable[[str], bool]]] = []
        for pattern in every - self.exact:
            plain = pattern.replace("\\", "/").removeprefix("./").rstrip("/")
            for text in (pattern, plain):
                self._plain.setdefault(text, set()).add(pattern)
            if re.search(r"[*?[{]", plain):
                self._globs.append((pattern, _fixed_part(plain), _glob(plain)))

    def naming(self, case: str) -> set[str]:
        found, names = self.exact & _exact_names(case, self._loosely), _names(case, self._loosely)
        for name in names:
            for end in (*(slash.start() for slash in re.finditer("/", name)), None):
                found.update(self._plain.get(name[:end], ()))
        likely = (each for each in self._globs if each[1] in case)
        return found | {pattern for pattern, _, test in likely if any(map(test, names))}

    def named(self, ids: Iterable[str]) -> dict[str, list[str]]:
        """Return the cases of each pattern that names any."""
        found: dict[str, list[str]] = {}
        for case in ids:
            for pattern in self.naming(case):
                found.setdefault(pattern, []).append(case)
        return found


def asked_for(only: Iterable[str], ids: Iterable[str]) -> dict[str, list[str]]:
    """Return the cases that each pattern of `--only` names."""
    ids = list(ids)
    return Patterns(only, among(ids, loosely=True), loosely=True).named(ids)
