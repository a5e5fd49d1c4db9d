"""A scratch project that tests fill with files and run, in this process or through Nox."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import replace
from pathlib import Path

import jsonschema
import psutil
import pytest

from sanmatrix import files, process
from sanmatrix.cell.harness import front_ends
from sanmatrix.commands import lifecycle
from sanmatrix.commands.arguments import request_for
from sanmatrix.commands.run import cells_named
from sanmatrix.folders import Folders
from sanmatrix.kinds import KINDS, load
from sanmatrix.kinds.alive2.cases import optimiser_of
from sanmatrix.kinds.alive2.pairs import Sources
from sanmatrix.sanitizers.platforms import host_name
from sanmatrix.stored.record import decode

REPOSITORY = Path(__file__).parents[1]
DATA = REPOSITORY / "tests" / "data"
HOST = host_name()
_RESULTS = jsonschema.Draft202012Validator(files.schema("results"))

CLEAN = "int main(void) { return 0; }\n"
USE_AFTER_FREE = """\
#include <stdlib.h>
int main(void) {
  volatile char *volatile bytes = (char *)malloc(4);
  free((void *)bytes);
  return bytes[0];
}
"""


def child_environment(**more):
    """An environment in which a child Python imports this checkout's package."""
    return {**os.environ, "PYTHONPATH": str(REPOSITORY / "tasks"), **more}


def read_record(path):
    """A record from disk, after checking it against the shipped schema."""
    data = json.loads(Path(path).read_text())
    _RESULTS.validate(data)
    return decode(data)


def statuses(record):
    return {case.id: case.status.value for case in record.cases}


def case(record, name):
    return next(each for each in [*record.cases, *record.controls] if each.id == name)


def why(record):
    return "\n".join(record.reasons)


def sources_of(run):
    return Sources(front_ends(run), optimiser_of(run))


def processes_naming(text):
    """The live processes whose command line holds `text`."""
    found = psutil.process_iter(["cmdline", "status"])
    return [
        each
        for each in found
        if each.info["status"] != psutil.STATUS_ZOMBIE
        and str(text) in " ".join(each.info["cmdline"] or ())
    ]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def _heed_ctrl_c():
    """A shell starts its background jobs with Ctrl-C ignored, and children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Project:
    def __init__(self, root):
        self.root = root
        self.folders = Folders(root, root / "build")
        self.events = []
        self._shared = {}
        self.write("noxfile.py", 'import sanmatrix\nsanmatrix.register("matrix.toml")\n')

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)
        return path

    def copy(self, source, to="."):
        """Copy a file or a folder's content from tests/data."""
        (self.root / to).mkdir(parents=True, exist_ok=True)
        if (DATA / source).is_dir():
            shutil.copytree(DATA / source, self.root / to, dirs_exist_ok=True)
        else:
            shutil.copy(DATA / source, self.root / to)

    def use(self, name):
        """Become a copy of a project in tests/projects."""
        shutil.copytree(REPOSITORY / "tests" / "projects" / name, self.root, dirs_exist_ok=True)
        return self

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def matrix(self, text):
        return self.write("matrix.toml", text)

    def programs(self, settings="", include="t/*", **axes):
        """A matrix with one `programs` task, `t`."""
        lines = [f"{axis} = {json.dumps(value)}" for axis, value in axes.items()]
        task = ["[tasks.t]", 'kind = "programs"', f"include = {json.dumps(include)}", *lines]
        self.matrix("\n".join([*task, textwrap.dedent(settings)]))

    def command(self, build, settings="", steps=(["{dir}/t"],), **axes):
        """A matrix with one `command` task, `t`, whose set-up is the shell text `build`."""
        keys = {"setup": [["sh", "-ec", build]], "steps": steps, **axes}
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
        self.matrix("\n".join(['[tasks.t]\nkind = "command"', *lines, textwrap.dedent(settings)]))

    def in_one_nox_run(self):
        """From here on, the cells run as the sessions of one call of Nox do."""
        self._shared = {"run": secrets.token_hex()}
        return self

    def run(self, session="t", *words):
        """Run the one cell behind a session name, and return its record as it is on disk."""
        matrix = load(self.root / "matrix.toml")
        (cell,) = cells_named(matrix, session, "--emulate" in words)
        kind = KINDS[cell.kind]
        self.events.clear()
        request = replace(request_for(kind, words), **self._shared)
        with process.supervised():
            lifecycle.run_cell(matrix, cell, kind, request, self.events.append)
        return read_record(self.events[-1].path)

    def opened(self):
        """The matrix's last cell, ready to run but with no record."""
        matrix = load(self.root / "matrix.toml")
        cell = matrix.cells[-1]
        return lifecycle.unrecorded(matrix, cell, KINDS[cell.kind].request(), self.events.append)

    @property
    def notes(self):
        return "\n".join(event.text for event in self.events if hasattr(event, "text"))

    def start(self, *words, module="nox", **env):
        return subprocess.Popen(
            [sys.executable, "-m", module, *words],
            cwd=self.root,
            env=child_environment(**env),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            preexec_fn=None if os.name == "nt" else _heed_ctrl_c,
        )

    def nox(self, *words, module="nox", **env):
        """Run Nox as a user does. `stdout` holds both streams."""
        with self.start(*words, module=module, **env) as child:
            output = child.communicate(timeout=900)[0]
        return subprocess.CompletedProcess(child.args, child.returncode, output)

    def cli(self, *words, **env):
        return self.nox(*words, module="sanmatrix", **env)

    def record(self, pattern="*", folder="results"):
        (path,) = (self.root / "build" / folder).glob(f"{pattern}/results.json")
        return read_record(path)


def gaps(record):
    """The messages of each kind of gap, as one text."""
    kinds = {gap.kind for gap in record.gaps}
    return {k: "\n".join(gap.message for gap in record.gaps if gap.kind == k) for k in kinds}


def documented(name):
    """The code that the docs show under `<!-- example: name -->`."""
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    return text.split(f"<!-- example: {name} -->\n```")[1].split("```")[0].partition("\n")[2]


def slow(*values, **more):
    """A variant of a test that is left to `nox -s long-tests`."""
    return pytest.param(*values, marks=pytest.mark.slow, **more)
