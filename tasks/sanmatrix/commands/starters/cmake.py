"""CMake."""

from __future__ import annotations

import re
from pathlib import Path

from sanmatrix.commands.starters import survey, switches
from sanmatrix.commands.starters.task import NO_TESTS, Task, commands, word

_WHY = '# The build type "None" adds no -O flag to the cell\'s.\n'
_CHECK = r"(?:add_lit_testsuite|add_custom_target)\s*\(\s*(check[\w-]*)\s"


def _code(text: str) -> str:
    return re.sub(r"(?m)^\s*#.*", "", text)


def propose(root: Path) -> Task | None:
    if not (top := _code(survey.read(root / "CMakeLists.txt"))):
        return None
    top += "".join(_code(survey.read(path)) for path in sorted(root.glob("[cC][mM]ake/*.cmake")))
    every = top + _code("\n".join(survey.texts_named(root, r"CMakeLists\.txt").values()))
    options = re.findall(r"(?i)\b(?:cmake_dependent_)?option\s*\(\s*(\w+)", top)
    options += re.findall(r"\bBUILD_TESTING\b", top)
    configure = ["cmake", "-S", ".", "-B", "{dir}", "-DCMAKE_BUILD_TYPE=None"]
    configure += [f"-D{name}=ON" for name in dict.fromkeys(options) if switches.builds_tests(name)]
    build = ["cmake", "--build", "{dir}", "--parallel", "{jobs}"]
    ctest = ["ctest", "--test-dir", "{dir}", "--output-on-failure", "--parallel", "{jobs}"]
    enabled = re.search(r"(?i)enable_testing|include\s*\(\s*CTest", top)
    targets = re.findall(_CHECK, every)
    # Such a target builds the tests that `all` leaves out, or runs a lit suite.
    own = ("check" in targets and "EXCLUDE_FROM_ALL" in every) or survey.texts_named(
        root, r"lit\.site\.cfg.*\.in"
    )
    steps, guess = [ctest], ""
    if targets and (own or not enabled):
        target = min(targets, key=len)
        steps = [[*build, "--target", word(target)]]
        guess = "" if own else f"The target `{target}` may not be the tests: check `steps`."
    elif not enabled:
        steps, guess = [], f"CMakeLists.txt does not call enable_testing(). {NO_TESTS}"
    toml = commands([configure, build], steps, _WHY)
    return Task(found="a CMake project", toml=toml, guess=guess, has_tests=bool(steps))
