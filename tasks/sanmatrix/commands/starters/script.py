"""A script that runs the tests, such as run-tests.sh."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sanmatrix.commands.starters import survey
from sanmatrix.commands.starters.task import COMPILERS, Lines, Proposal, commands, word

_NAME = r"(?i)(run[-_]?)?(all[-_]?)?(tests?|specs?|checks?|run)([-_]?all)?(\.(sh|bash|py))?"


def propose(root: Path, setup: Lines) -> Iterator[Proposal]:
    """Yield a task for each test script, started from the root or from `{dir}`."""
    scripts = survey.texts_named(root, _NAME)
    starts = [[], *[["sh", "-c", 'cd "$0" && exec "$@"', "{dir}"]] * ("{dir}" in str(setup))]
    for path in sorted(scripts, key=lambda path: len(path.parts)):
        first = scripts[path].partition("\n")[0]
        usual = {"": "", ".py": "python3"}.get(path.suffix, "bash")
        runner = (first[2:] if first.startswith("#!") else usual).split()
        named = len(path.parts) < 3 and survey.looks_like_a_test(str(path).replace("run", ""))
        for start in starts if runner and named else ():
            guess = f"{path} may run the tests: check `setup` and `steps`."
            steps = [[*start, *map(word, runner), f"{{root}}/{word(path)}"]]
            task = commands(f"the script {path}", setup, steps, guess=guess)
            yield replace(task, intercept=COMPILERS)
