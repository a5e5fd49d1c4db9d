"""Gets a module ready for clang: the sanitizer's attribute, UBSan's checks, and a line for all.

The compiler wrapper loads this for each module, so it imports only the standard library.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_SWITCH = re.compile(r"-f(no-)?sanitize=(.*)")


class Recipe(NamedTuple):
    """What a cell does to each module. An empty text stands for none."""

    opt: str
    triple: str
    plugin: str
    attribute: str
    checks: bool
    # The kinds of finding that stop a program.
    halting: Sequence[str]
    irsan: bool = False
    optimised: bool = True
    # Whether a broken promise is reported even where it only gives poison.
    strict: bool = False


class Prepared(NamedTuple):
    # The functions that their producer left without the attribute, or gave one of the others.
    unmarked: Sequence[str] = ()
    switched_off: Sequence[str] = ()
    optnone: Sequence[str] = ()
    # All that it holds which may be a promise.
    constructs: Sequence[str] = ()


def is_bitcode(data: bytes) -> bool:
    return data.startswith(_BITCODE)


def _skipped(flags: Sequence[str]) -> set[str]:
    skipped: set[str] = set()
    for found in filter(None, map(_SWITCH.fullmatch, flags)):
        names = set(found[2].split(","))
        skipped = (
            skipped | names if found[1] else set() if "undefined" in names else skipped - names
        )
    return skipped


def _without_the_plugin(
    run: Callable[[list[str]], object], opt: list[str], attribute: str, module: Path, to: Path
) -> Prepared:
    """Prepare a module with `opt` alone, finding an attribute by taking it away."""

    def printed(*options: str) -> bytes:
        run([*opt, "-passes=forceattrs", *options, str(module)])
        return to.read_bytes()

    plain = printed()
    optnone = printed("-force-remove-attribute=optnone") != plain
    # If some functions have the sanitizer's attribute, their producer chose.
    if attribute and printed(f"-force-remove-attribute={attribute}") == plain:
        printed(f"-force-attribute={attribute}")
    else:
        to.write_bytes(plain)
    return Prepared(optnone=["some functions"] * optnone)


def prepare(
    run: Callable[[list[str]], object],
    recipe: Recipe,
    module: Path,
    shown: Path,
    to: Path,
    flags: Sequence[str],
    origin: str = "",
    loadable: str = "",
    generated: bool = False,
) -> Prepared:
    """Write the module to `to`, as text. Frames will name `shown`, which is written for bitcode.

    This comes before optimisation: the other order loses most bugs and invents races.
    With an `origin`, the module gets a note of that file and of the result, for its stamp, and
    counts as `generated`: its findings are known by their causes.
    With the path of a `loadable` object, its functions say where a JIT has put them.
    """
    # The triple gives a module without a data layout this platform's.
    opt, data = [recipe.opt, f"-mtriple={recipe.triple}", "-S", "-o", str(to)], module.read_bytes()
    if not recipe.plugin:
        return _without_the_plugin(run, opt, recipe.attribute, module, to)
    answer, skipped = to.with_name(f"{to.name}.json"), _skipped(flags)
    opt += [f"-load-pass-plugin={recipe.plugin}", "-passes=sanmatrix-prepare", "-disable-verify"]
    # Reading would drop debug information that has no version. The second flag allows only text.
    opt += [
        "-disable-auto-upgrade-debug-info",
        *["-disable-upgrade-debug-info"] * (not is_bitcode(data)),
    ]
    options = {
        "answer": answer,
        "text": "" if is_bitcode(data) else module,
        "shown": shown,
        "origin": origin,
        "object": loadable,
        "generated": generated or bool(origin),
        "attribute": recipe.attribute,
        "checks": recipe.checks and not skipped & {"undefined", "all"},
        "irsan": recipe.irsan,
        "optimised": recipe.optimised,
        "strict": recipe.strict,
        "skip": ",".join(sorted(skipped)),
        "halt": ",".join(recipe.halting),
    }
    run([*opt, *(f"-sanmatrix-{name}={value}" for name, value in options.items()), str(module)])
    return Prepared(**json.loads(answer.read_bytes()))
