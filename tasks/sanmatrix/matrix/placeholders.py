"""`{root}` and its kin in commands, paths and variables. A value never becomes shell text."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from sanmatrix.errors import ConfigError, unknown
from sanmatrix.facts import CellId

Values = Mapping[str, str | list[str] | Callable[[], str | list[str]]]

# `${name}` is left for a shell, and `{{name}}` is a literal `{name}`.
_NAME = r"axis\.[\w-]+|[A-Za-z_]\w*"
_PLACEHOLDER = re.compile(rf"\{{\{{({_NAME}|\w+)\}}\}}|(?<!\$)\{{({_NAME})\}}")
# Among the allowed placeholders, it stands for that of any axis.
OWN_AXIS = "axis.NAME"

AXIS = frozenset({"root", "sanitizer", "fsanitize", "opt", "platform", "target", OWN_AXIS})
TOOL = frozenset({"clang", "clangxx", "llvm", "cargo", "rustc", "python", "jobs"})
FLAGS = frozenset({"cflags", "ldflags"})
# Those two are made from the task's flags, which therefore cannot hold them.
IN_FLAGS = AXIS | TOOL | {"threads", "runtime"}
CELL = IN_FLAGS | FLAGS
OF_A_FILE = frozenset({"src", "stem", "case"})
PROGRAM = CELL | OF_A_FILE | {"dir"}


def of_a_file(source: Path, case: str) -> dict[str, str]:
    return {"src": str(source), "stem": source.stem, "case": case}


def of_axes(cell: CellId) -> dict[str, str]:
    own = {**({"llvm": cell.llvm} if cell.llvm else {}), **cell.axes}
    return {f"axis.{name}": value for name, value in own.items()}


def axes_named(texts: Iterable[str]) -> set[str]:
    return {name.removeprefix("axis.") for name in names(texts) if name.startswith("axis.")}


def literal(text: str) -> str:
    """Escape a text, so that `fill` returns it unchanged."""
    return re.sub(rf"(?<!\$)\{{({_NAME})\}}", r"{\g<0>}", text)


def names(texts: Iterable[str]) -> set[str]:
    return {found[2] for text in texts for found in _PLACEHOLDER.finditer(text) if found[2]}


def check(text: str, allowed: Collection[str], at: str) -> None:
    for name in sorted(names([text]) - set(allowed)):
        if name.startswith("axis.") and OWN_AXIS in allowed:
            continue
        problem = unknown("placeholder", f"{{{name}}}", [f"{{{known}}}" for known in allowed])
        raise ConfigError(f"{at}: {problem} For the text itself, write {{{{{name}}}}}.")


def _value(name: str, values: Values) -> str | list[str]:
    if name not in values:
        raise ConfigError(f"the placeholder {{{name}}} has no value in this task.")
    value = values[name]
    return value() if callable(value) else value


def fill(text: str, values: Values) -> str:
    def one(found: re.Match[str]) -> str:
        if found[1]:
            return f"{{{found[1]}}}"
        value = _value(found[2], values)
        return value if isinstance(value, str) else " ".join(value)

    return _PLACEHOLDER.sub(one, text)


def fill_words(words: Iterable[str], values: Values) -> list[str]:
    """Fill an argv. A word that is only a list's placeholder becomes that list's words."""
    filled: list[str] = []
    for word in words:
        whole = _PLACEHOLDER.fullmatch(word)
        if whole and whole[2] and isinstance(value := _value(whole[2], values), list):
            filled += value
        # With no sanitizer the flag goes too: some compilers reject an empty `-fsanitize=`.
        elif values.get("fsanitize") or not re.fullmatch(r"-[\w-]+=\{fsanitize\}", word):
            filled.append(fill(word, values))
    return filled
