"""A task that `init` may write, and the pieces of its TOML."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sanmatrix.matrix import placeholders

Lines = Sequence[Sequence[str]]

_COMMAND = """\
# The commands get the cell's compilers and flags in CC, CXX, CFLAGS, CXXFLAGS, LDFLAGS and
# Cargo's variables. {dir} is a build folder of the cell's own. A report from any process that
# `steps` starts fails the cell, even if the tests pass.
kind = "command"
"""
_INTERCEPT = "# The project calls these tools by name, and the cell's own take their place.\n"
COMPILERS = ("gcc", "cc", "clang")
NO_TESTS = "The test command is missing: fill in `steps`."


@dataclass(frozen=True, kw_only=True)
class Proposal:
    found: str
    toml: str
    sanitizer: str = "asan+ubsan"
    # What is not known, and which key the user must check or fill in for that.
    guess: str = ""
    # Whether it must be tried, although it is no guess.
    doubtful: bool = False
    has_tests: bool = True
    answered: bool = True
    intercept: tuple[str, ...] = ()
    setup: Lines = ()

    @property
    def text(self) -> str:
        """All of its table."""
        guess = f"# This is a guess. {self.guess}\n" * bool(self.guess)
        intercept = (_INTERCEPT + array("intercept", self.intercept)) * bool(self.intercept)
        return guess + self.toml + intercept


def unasked(usual: Proposal, why: Exception) -> Proposal:
    """Return the usual commands of a build system that gave no answer."""
    said = "".join(filter(str.isprintable, str(why))).rstrip(".")
    guess = f"These are the usual commands, since {said}. Check `setup` and `steps`."
    return replace(usual, guess=guess, answered=False)


def string(text: str) -> str:
    # JSON's escapes are TOML's too, but JSON leaves DEL as it is.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _listed(key: str, items: Sequence[str]) -> str:
    line = f"{key} = [{', '.join(items)}]\n"
    tall = "".join([f"{key} = [\n", *(f"  {item},\n" for item in items), "]\n"])
    return line if len(line) <= 100 else tall


def array(key: str, items: Sequence[str]) -> str:
    return _listed(key, list(map(string, items)))


def word(text: object) -> str:
    """Return a name from the project as a word of a command, with its braces escaped."""
    return placeholders.literal(str(text))


def folder(path: object) -> str:
    return word(f"./{path}" if str(path).startswith("-") else path)


def commands(
    found: str, setup: Lines, steps: Lines, why: str = "", more: str = "", guess: str = ""
) -> Proposal:
    """Return a `command` task. `why` is a comment on its commands, and `more` follows them."""
    lists = {"setup": setup, "steps": steps} if setup else {"steps": steps}
    text = _COMMAND + why
    for key, some in lists.items():
        text += _listed(key, [f"[{', '.join(map(string, words))}]" for words in some])
    return Proposal(found=found, toml=text + more, guess=guess, has_tests=bool(steps), setup=setup)
