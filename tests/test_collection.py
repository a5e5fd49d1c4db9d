import subprocess
import sys

import pytest

from support import REPOSITORY, child_environment

COLLECT = """
import sys, time, pytest
now = time.time
time.time = lambda: now() + int(sys.argv[1]) * 86400
sys.exit(pytest.main(["--collect-only", "--quiet", "--snapshot-warn-unused", "-p", "no:cacheprovider"]))
"""


def collected(seed):
    """The test ids, as seen by a process with its own hash seed and a clock `seed` days ahead."""
    done = subprocess.run(
        [sys.executable, "-c", COLLECT, seed],
        cwd=REPOSITORY,
        env=child_environment(PYTHONHASHSEED=seed),
        capture_output=True,
        text=True,
        check=True,
    )
    return [line for line in done.stdout.splitlines() if "::" in line]


@pytest.mark.slow
def test_every_worker_collects_the_same_tests():
    # pytest-xdist runs nothing if two workers disagree on an id, such as one made from gzip bytes.
    first = collected("1")
    assert any("test_every_worker_collects_the_same_tests" in line for line in first)
    assert collected("2") == first
