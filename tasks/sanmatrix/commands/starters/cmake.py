"""CMake, which is asked through its file API and ctest."""

from __future__ import annotations

import functools
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sanmatrix.commands.starters import survey
from sanmatrix.commands.starters.scratch import NoAnswerError, Scratch, until_tests
from sanmatrix.commands.starters.task import NO_TESTS, Proposal, commands, folder, unasked, word
from sanmatrix.errors import plural

FILES = ("CMakeLists.txt",)
_WHY = '# The build type "None" adds no -O flag to the cell\'s.\n'
_BUILD = ["cmake", "--build", "{dir}", "--parallel", "{jobs}"]
_CTEST = ["ctest", "--test-dir", "{dir}", "--output-on-failure", "--parallel", "{jobs}"]


@dataclass(frozen=True)
class _Configured:
    # For each of the project's switches, the word that turns it over.
    flips: dict[str, str]
    tests: int
    # The target that runs its tests, if it has one, and the programs that this one needs.
    check: str | None
    needed: list[str]
    # The programs that look like tests, from the build folder.
    programs: list[str]


def _configure(scratch: Scratch, source: str, words: tuple[str, ...]) -> _Configured:
    build = scratch.folder / "cmake"
    api = build / ".cmake" / "api" / "v1"
    shutil.rmtree(build, ignore_errors=True)
    (api / "query").mkdir(parents=True)
    for kind in ("codemodel-v2", "cache-v2"):
        (api / "query" / kind).touch()
    traced = ["--trace-format=json-v1", f"--trace-redirect={build / 'trace'}"]
    scratch.ask("cmake", "-S", source, "-B", build, "-DCMAKE_BUILD_TYPE=None", *traced, *words)

    def replies(kind: str) -> list[Any]:
        return [json.loads(path.read_bytes()) for path in sorted(api.glob(f"reply/{kind}-*.json"))]

    flips = {
        name: f"-D{name}={'OFF' if each['value'].upper() in ('ON', 'TRUE', 'YES', '1') else 'ON'}"
        for cache in replies("cache")
        for each in cache["entries"]
        if each["type"] == "BOOL" and not (name := each["name"]).startswith("CMAKE_")
    }
    # A switch need not be declared: the project may only ask for it.
    for call in map(json.loads, (build / "trace").read_text("utf-8", "replace").split("\n")[:-1]):
        if call.get("cmd", "").lower() == "if" and Path(call["file"]).is_relative_to(scratch.copy):
            asked = (name for name in call["args"] if re.fullmatch(r"\w*TEST\w*", name))
            flips = {**{name: f"-D{name}=ON" for name in asked}, **flips}
    targets = replies("target")
    programs = {each["id"]: each for each in targets if each["type"] == "EXECUTABLE"}
    checks = [t for t in targets if t["type"] == "UTILITY" and t["name"].startswith("check")]
    check: dict[str, Any] = min(checks, key=lambda each: len(each["name"]), default={})
    needed = (programs.get(each["id"]) for each in check.get("dependencies", ()))
    listed = json.loads(scratch.ask("ctest", "--show-only=json-v1", cwd=build) or "{}")
    return _Configured(
        flips=flips,
        tests=len(listed.get("tests", ())),
        check=check.get("name"),
        needed=[each["name"] for each in needed if each],
        programs=[
            each["artifacts"][0]["path"]
            for each in programs.values()
            if survey.looks_like_a_test(f"{each['paths']['source']}/{each['name']}")
        ],
    )


def propose(scratch: Scratch, source: str) -> Proposal:
    configured = functools.cache(functools.partial(_configure, scratch, source))
    configure = ["cmake", "-S", folder(source), "-B", "{dir}", "-DCMAKE_BUILD_TYPE=None"]

    def count(words: list[str]) -> int:
        """Count the tests. Programs that no runner knows count if the switch added them."""
        now, before = configured(tuple(words)), configured(())
        return now.tests or (now.check != before.check) or len(now.programs) > len(before.programs)

    try:
        words = [] if configured(()).tests else until_tests(configured(()).flips, count)
    except NoAnswerError as error:
        return unasked(commands("a CMake project", [configure, _BUILD], [_CTEST], _WHY), error)
    found, guess = configured(tuple(words)), ""
    setup, steps = [[*configure, *map(word, words)], _BUILD], [_CTEST]
    if found.tests and found.needed:
        # `all` may leave these out.
        setup.append([*_BUILD, "--target", *map(word, found.needed)])
    elif found.check and not found.tests:
        steps = [[*_BUILD, "--target", word(found.check)]]
        guess = f"ctest knows no tests, and the target `{found.check}` may run some: check `steps`."
    elif not found.tests:
        steps = [[f"{{dir}}/{word(path)}"] for path in found.programs]
        guess = "ctest knows no tests. "
        guess += "`steps` runs the programs that are named like tests." if steps else NO_TESTS
    tests = f" with {plural(found.tests, 'test')}" if found.tests else ""
    return commands(f"a CMake project{tests}", setup, steps, _WHY, guess=guess)
