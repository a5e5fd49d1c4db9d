"""A script that runs the tests, such as run-tests.sh."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sanmatrix.commands.starters import make, survey
from sanmatrix.commands.starters.task import COMPILERS, Proposal, commands, word

_NAME = r"(?i)(run[-_]?)?(all[-_]?)?(tests?|specs?|checks?|run)([-_]?all)?(\.(sh|bash|py))?"


def propose(root: Path) -> Iterator[Proposal]:
    scripts = survey.texts_named(root, _NAME)
    setup = [make.BUILD] * any((root / name).is_file() for name in make.FILES)
    for path in sorted(scripts, key=lambda path: len(path.parts)):
        first = scripts[path].partition("\n")[0]
        usual = {"": "", ".py": "python3"}.get(path.suffix, "bash")
        runner = (first[2:] if first.startswith("#!") else usual).split()
        if (
            runner
            and len(path.parts) < 3
            and survey.looks_like_a_test(str(path).replace("run", ""))
        ):
            guess = f"{path} may run the tests: check `setup` and `steps`."
            steps = [[*map(word, runner), word(f"./{path}")]]
            task = commands(f"the script {path}", setup, steps, make.WHY * len(setup), guess=guess)
            yield replace(task, intercept=COMPILERS)
