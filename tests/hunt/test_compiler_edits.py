"""Edits a compiler, its runtime and its tests at random. No shortcut may change a verdict."""

import functools
import os
import tempfile
from pathlib import Path

from hypothesis import Phase, given
from hypothesis import strategies as st

from support import Project, statuses

# Each is made, or else taken back.
EDITS = [
    ("cellc.py", "import sys\n", "import sys  # A comment.\n"),
    ("cellc.py", "CELLS = 4", "CELLS = 3"),
    ("cellc.py", "warning: the", "note: the"),
    ("cellc.py", "is no number", "is a word"),
    ("show.c", '"%d\\n"', '"%d!\\n"'),
    ("t/one.cell", "1", "5"),
    ("t/one.cell.expected", "1", "5"),
    ("t/word.cell", "x", "2"),
    ("matrix.toml", 'opt = "O0"\n\n', 'opt = "O0"\nenv = { CELLC_OFFSET = "1" }\n\n'),
    ("matrix.toml", 'inputs = ["cellc.py"]', "# It names no inputs."),
]
STEPS = st.tuples(
    st.sets(st.sampled_from(EDITS), max_size=2),
    st.sampled_from(["t-asan-O0", "t-asan+ubsan-O0"]),
    st.booleans(),
)


def edited(project, edits, made):
    for edit in sorted(edits):
        name, old, new = edit
        project.edit(name, *((new, old) if edit in made else (old, new)))
        os.utime(project.root / name, (1e9, 1e9))
    return made ^ edits


def red(cases):
    return {name: status for name, status in cases.items() if status != "passed"}


def test_a_case_is_as_in_a_clean_copy(hunt, tmp_path):
    def fresh():
        return Project(Path(tempfile.mkdtemp(dir=tmp_path)).resolve()).use("cells")

    @functools.cache
    def clean(edits):
        edited(copy := fresh(), edits, frozenset())
        return statuses(copy.run("t-asan-O0"))

    def history(steps):
        project, made = fresh(), frozenset()
        project.run("t-asan-O0")
        for edits, session, whole in steps:
            made = edited(project, edits, made)
            assert red(statuses(project.run(session, "--changed"))) == red(clean(made))
            if whole:
                assert statuses(project.run(session)) == clean(made)

    histories = given(st.lists(STEPS, min_size=3, max_size=8))
    hunt(
        lambda settings: settings(histories(lambda steps: history(steps)))(),
        max_examples=2,
        phases=[Phase.generate],
    )
