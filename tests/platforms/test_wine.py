"""Runs the tests that need no clang under Windows' own Python, where Wine is found."""

import asyncio
import os
import re
import shutil
import subprocess
import sys

import nox.project
import pytest
import rattler

from sanmatrix import files
from support import HOST, REPOSITORY

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        HOST != "linux-x86_64" or not shutil.which("wine"), reason="there is no Wine"
    ),
]

# pip reads environment markers for this host, so what only Windows needs is named.
NEEDED = nox.project.load_toml(REPOSITORY / "pyproject.toml")["project"]["dependencies"]
NEEDED += ["colorama", "pytest", "pyyaml", "syrupy"]
# Later builds import bcryptprimitives.dll, which Wine 8 lacks.
NEEDED += ["rpds-py<0.18"]


async def install_python(prefix):
    channel = os.environ.get("SANMATRIX_CONDA_CHANNEL") or "conda-forge"
    windows = rattler.Subdir("win-64")
    records = await rattler.solve([channel], ["python 3.12.*"], platforms=[windows, "noarch"])
    await rattler.install(records, prefix, platform=windows, show_progress=False)


def install(prefix):
    asyncio.run(install_python(prefix))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    pip += ["--platform=win_amd64", "--python-version=3.12", "--no-compile"]
    subprocess.run([*pip, "--target", prefix / "Lib" / "site-packages", *NEEDED], check=True)
    # Wine 8 lacks this too, and shutil can do without it.
    (prefix / "Lib" / "sitecustomize.py").write_text("import _winapi\ndel _winapi.CopyFile2\n")


def test_the_process_layer_and_the_commands_on_windows(tools, tmp_path):
    prefix = tools.store.ensure(
        f"windows-python-{files.digest(NEEDED)[:8]}", "Python for Windows", install
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("PY")}
    # Without Mono and Gecko, Wine has nothing to download.
    env |= {"WINEPREFIX": str(tmp_path / "wine"), "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe="}
    env |= {"WINEDEBUG": "-all", "WINEPATH": f"Z:{prefix};Z:{prefix}/Library/bin"}
    tests = ["tests/process/test_runner.py", "tests/platforms/test_windows.py", "tests/matrix"]
    tests += ["tests/reports", "tests/cell", "-m", "quick"]
    argv = ["wine", prefix / "python.exe", "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    # Python takes no Unix file for a standard stream, and a lingering wineserver holds pipes open.
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, stdout=(tmp_path / "log").open("w")
    ) as cat:
        try:
            streams = {"input": b"", "stdout": cat.stdin, "stderr": cat.stdin}
            done = subprocess.run(argv, cwd=REPOSITORY, env=env, timeout=900, **streams)
        finally:
            subprocess.run(["wineserver", "--kill"], env=env, check=False)
    said = (tmp_path / "log").read_text(errors="replace")
    # Wine may exit 0 after a crash.
    assert (done.returncode, bool(re.search(r"^\d+ passed", said, re.MULTILINE))) == (0, True), said
    assert "not Windows" not in said
