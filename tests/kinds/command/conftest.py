import os
import sys
from pathlib import Path

import pytest

from sanmatrix.commands import init
from sanmatrix.toolchain import conda


@pytest.fixture
def install(tools, monkeypatch):
    """Puts conda-forge's packages on PATH, behind the tools of this Python."""

    def install(*names):
        prefix = conda.environment(tools.store, "-".join(names), names[0], list(names))
        folders = [Path(sys.executable).parent, os.environ["PATH"], prefix / "bin"]
        monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
        return prefix

    return install


@pytest.fixture
def suite(project, install, monkeypatch, tmp_path):
    """Becomes one of the projects around `subject.c`, with the task that `init` writes for it."""

    def suite(name, more=""):
        install(
            *(
                ["autoconf", "automake", "make"]
                if name == "automake"
                else ["cmake", "ninja", "make"]
            )
        )
        project.use(name).copy("subject.c")
        project.trace = tmp_path / "trace"
        project.trace.mkdir(exist_ok=True)
        monkeypatch.setenv("TRACE", str(project.trace))
        init.main(project.root)
        project.edit("matrix.toml", '"O0", "O2"', '"O0"')
        project.edit("matrix.toml", "[tasks.sanitize]\n", f"[tasks.t]\n{more}\n")
        return project

    return suite
