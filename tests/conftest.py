import os
import shutil
import sys
from pathlib import Path

import pytest

from sanmatrix.compile import environment
from sanmatrix.folders import Folders
from sanmatrix.pins import Pins
from sanmatrix.toolchain import conda
from sanmatrix.toolchain.toolbox import Toolbox
from sharing import _share  # noqa: F401
from support import Project


@pytest.fixture(autouse=True)
def _neutral_environment(monkeypatch):
    """A test must not see the shard, the CI files or the sanitizer options of whoever runs it."""
    inherited = [name for name in os.environ if name.startswith(("GITHUB_", "TEST_", "NOX"))]
    for name in {*inherited, *environment.inherit(os.environ)[1], "FORCE_COLOR", "PYTEST_ADDOPTS"}:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _no_toolchain_if_quick(request, monkeypatch, tmp_path):
    if request.node.get_closest_marker("quick"):
        monkeypatch.setenv("SANMATRIX_LLVM", str(tmp_path / "a quick test has no LLVM"))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path.resolve() / "project")
    working = Folders(project.root, project.root / "build").working
    yield project
    shutil.rmtree(working, ignore_errors=True)


@pytest.fixture(scope="session")
def tools():
    """The real toolchain, from the machine's cache."""
    return Toolbox(Pins(), lambda event: None)


@pytest.fixture
def install(tools, monkeypatch):
    """Puts conda-forge's packages on PATH, behind the tools of this Python."""

    def install(*names):
        prefix = conda.environment(tools.store, "-".join(names), names[0], list(names))
        folders = [Path(sys.executable).parent, os.environ["PATH"], prefix / "bin"]
        monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
        return prefix

    return install
