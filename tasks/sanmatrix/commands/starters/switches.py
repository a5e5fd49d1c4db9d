"""Tells from its name whether a build system's option is the one that builds the tests."""

from __future__ import annotations

import re

_TESTS = re.compile(r"(^|[_-])((build|enable|with)[_-]?)?(unit[_-]?)?test(s|ing|[_-]?suite)?$")
_OTHERWISE = re.compile(
    r"(^|[_-])(no|disable|skip|without|install\w*|fuzz\w*|bench\w*|perf\w*|valgrind|coverage|cuda"
    r"|integration|network|external|system|long|slow|stress|large|extended|extra|manual|use)[_-]"
)


def builds_tests(option: str) -> bool:
    name = option.lower()
    return bool(_TESTS.search(name)) and not _OTHERWISE.search(name)
