"""Tries a build system's switches until tests appear."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping

from sanmatrix.commands.starters.scratch import NoAnswerError

_MOST_TRIES = 12
_TESTS = re.compile(r"(?i)test|check")


def until_tests(flips: Mapping[str, str], count: Callable[[list[str]], int]) -> list[str]:
    """The words that make tests appear, if any do.

    `flips` gives the word that turns each switch over, and `count` configures with some of those.
    A name only decides what is tried first.
    """
    order = sorted(flips, key=lambda name: (not _TESTS.search(name), len(name)))
    likely = [flips[name] for name in order if _TESTS.search(name)]
    # One switch may have no effect without another.
    tries = [*([word] for word in likely), *([likely] if likely[1:] else [])]
    tries += [[flips[name]] for name in order[len(likely) :]]
    for words in tries[:_MOST_TRIES]:
        with contextlib.suppress(NoAnswerError):
            if count(words):
                return words
    return []
