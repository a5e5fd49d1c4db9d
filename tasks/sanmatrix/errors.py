"""Every error that sanmatrix raises on purpose. A message says what happened and what to do."""

from __future__ import annotations

import collections
import difflib
import itertools
from collections.abc import Iterable, Sequence


class SanmatrixError(Exception):
    """Shown to the user as one message, without a traceback."""


class ConfigError(SanmatrixError):
    """The matrix, or a file that it names, is wrong."""


class UsageError(SanmatrixError):
    """The command line is wrong."""


class ToolError(SanmatrixError):
    """A tool is missing, broken or not the pinned version."""


class EvidenceError(SanmatrixError):
    """Going on could give a pass that checked nothing."""


class UnsupportedError(SanmatrixError):
    """This host or compiler cannot run the cell."""


class NothingToRunError(UnsupportedError):
    """A narrowed run has no case left, which answers what was asked."""


class StoppedError(SanmatrixError):
    """The run was interrupted, so no more children start."""


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def abridged(lines: Iterable[str], first: int = 5, last: int = 10) -> str:
    """Join the lines, leaving out the middle of a long output and marking the cut."""
    rest = itertools.dropwhile(lambda line: not line, (line.rstrip()[:400] for line in lines))
    head = list(itertools.islice(rest, first))
    tail = collections.deque(enumerate(rest), last)
    left_out = tail[0][0] if tail else 0
    mark = [f"... {left_out} line{'s' * (left_out > 1)} left out ..."] if left_out else []
    return "\n".join([*head, *mark, *(line for _, line in tail)]).rstrip()


def unknown(what: str, word: str, choices: Iterable[str]) -> str:
    """Say that `word` is no known `what`, with the nearest choice or else all of them."""
    names = sorted(set(choices))
    message = f'unknown {what} "{word}".'
    folded = {name.lower(): name for name in names}
    if close := difflib.get_close_matches(word.lower(), folded, n=1):
        return f'{message} Did you mean "{folded[close[0]]}"?'
    if 0 < len(names) <= 40:
        return f"{message} Choose from: {', '.join(names)}."
    return message


def listed(names: Iterable[str], sigil: str = "") -> str:
    shown = list(names)
    return ", ".join(sigil + name for name in shown[:6]) + (", ..." if len(shown) > 6 else "")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
