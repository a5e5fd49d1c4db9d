"""The axes: their values, and the usual spellings of each."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping
from typing import Any

from sanmatrix.errors import ConfigError, unknown
from sanmatrix.facts import CellId
from sanmatrix.sanitizers.platforms import PLATFORMS
from sanmatrix.sanitizers.table import SANITIZERS, TOOLS

Value = str | int
# One value for each of some axes, and the values that a rule allows for each.
Point = Mapping[str, Value]
Selector = Mapping[str, tuple[Value, ...]]

OPTS = ("O0", "O1", "O2", "O3", "Os", "Oz")
_MAX_THREADS = 4096

_CLANG_NAMES = {tool.clang: tool.name for tool in TOOLS.values() if tool.clang}
_TOOL_SPELLINGS = {
    **_CLANG_NAMES,
    "undefinedbehavior": "ubsan",
    "undefinedbehaviour": "ubsan",
    "memcheck": "valgrind",
    "off": "none",
}
_SYSTEMS = {"darwin": "macos", "osx": "macos", "mac": "macos", "win": "windows"}
_X86 = ("x86_64", "x86-64", "amd64", "x64", "64")


def _sanitizer(text: str) -> str:
    words = re.split(r"[,+]", text.lower().removeprefix("-fsanitize="))
    plain = [re.sub(r"[\s._-]|sanitizer$", "", word.strip()) for word in words]
    name = "+".join(sorted({_TOOL_SPELLINGS.get(word, word) for word in plain}))
    if name in SANITIZERS:
        return name
    if "+" in name and all(part in TOOLS for part in name.split("+")):
        raise ConfigError(
            f'"{text}" cannot be one cell: only asan and ubsan combine. List them apart: '
            f"{name.split('+')}."
        )
    raise ConfigError(unknown("sanitizer", text, [*SANITIZERS, *_CLANG_NAMES]))


def _opt(text: str) -> str:
    name = "O" + text.lower().lstrip("-/").removeprefix("o")
    if name not in OPTS:
        raise ConfigError(unknown("opt level", text, OPTS))
    return name


def _platform(text: str) -> str:
    system, _, machine = re.sub(r"^([a-z]+)[ _/]", r"\1-", text.lower()).partition("-")
    system = _SYSTEMS.get(system, system)
    if machine in ("arm64", "aarch64"):
        machine = "arm64" if system == "macos" else "aarch64"
    name = f"{system}-{'x86_64' if machine in _X86 else machine}"
    for row in PLATFORMS.values():
        if name == row.name or text == row.rust_target:
            return row.name
    raise ConfigError(unknown("platform", text, PLATFORMS))


def _threads(text: str) -> int:
    digits = text.removeprefix("t")
    if not (re.fullmatch(r"[0-9]{1,9}", digits) and 1 <= int(digits) <= _MAX_THREADS):
        raise ConfigError(f"a pool size is a whole number from 1 to {_MAX_THREADS}, got {text}.")
    return int(digits)


def _llvm(text: str) -> str:
    version = re.sub(r"(?i)^llvm[ -]?", "", text)
    if not re.fullmatch(r"[1-9][0-9]{0,2}(\.[0-9]{1,3}){0,2}", version):
        raise ConfigError(
            f'expected a version such as "21" or "21.1.8", got "{text}". A range cannot be part of '
            "a session's name."
        )
    return version


def _own(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]([A-Za-z0-9_.+-]{0,30}[A-Za-z0-9_+])?", text):
        raise ConfigError(
            f'"{text}" cannot be part of a session\'s name. Use up to 32 letters, digits, '
            '"_", ".", "+" and "-", and let `override` or `when` give it its flags.'
        )
    return text


# The built-in axes. Any other is the matrix's own.
AXES: dict[str, Callable[[str], Value]] = {
    "sanitizer": _sanitizer,
    "opt": _opt,
    "threads": _threads,
    "llvm": _llvm,
    "platform": _platform,
}


def listed(value: Any) -> list[Any]:
    """Return a list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]


def read(axis: str, raw: Any, at: str) -> tuple[Value, ...]:
    """Return an axis's values in their own spelling. `at` is the key, for errors."""
    values = []
    for index, item in enumerate(listed(raw)):
        try:
            values.append(AXES.get(axis, _own)(str(item).strip()))
        except ConfigError as error:
            where = f"{at}[{index}]" if isinstance(raw, list) else at
            raise ConfigError(f"{where}: {error}") from None
    return tuple(values)


def selector(
    table: Mapping[str, Any], at: str, besides: Container[str] | None = None
) -> dict[str, tuple[Value, ...]]:
    """Return the axes in a table: all keys `besides` these, or else the built-in ones."""
    names = (k for k in table if (k in AXES if besides is None else k not in besides))
    return {axis: read(axis, table[axis], f"{at}.{axis}") for axis in names}


def holds(where: Selector, point: Point) -> bool:
    return all(point.get(axis) in values for axis, values in where.items())


def matches(where: Selector, cell: CellId) -> bool:
    return holds(where, cell.point)


def spelled(point: Point) -> str:
    """Spell a point for messages, as `O0` or `lanes=narrow, O0`."""
    return ", ".join(str(v) if axis == "opt" else f"{axis}={v}" for axis, v in point.items())
