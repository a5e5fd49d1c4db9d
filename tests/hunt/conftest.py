import os
import random
import secrets
import shutil
import time

import hypothesis
import pytest

from hunt.owner import Owner


@pytest.fixture
def hunt():
    """Calls a search with its settings: once and seeded, or afresh for HUNT_SECONDS."""

    def hunt(search, **settings):
        seconds = float(os.environ.get("HUNT_SECONDS", 0))
        end = time.monotonic() + seconds
        chosen = hypothesis.settings(
            deadline=None,
            database=None,
            derandomize=not seconds,
            suppress_health_check=list(hypothesis.HealthCheck),
            **settings,
        )
        search(chosen)
        while time.monotonic() < end:
            search(chosen)

    return hunt


@pytest.fixture
def histories(tmp_path):
    """Calls `history(owner, dice, steps)` with one seed, or with fresh ones for HUNT_SECONDS.

    HUNT_SEED repeats a history of a hunt.
    """

    def once(history, seed, steps):
        print(f"HUNT_SEED={seed} repeats this history:")
        dice, folder = random.Random(seed), tmp_path.resolve() / str(seed)
        owner = Owner(folder / "project", dice)
        try:
            history(owner, dice, steps)
        except Exception as error:
            raise AssertionError(f"HUNT_SEED={seed} repeats this failure") from error
        finally:
            shutil.rmtree(owner.folders.working, ignore_errors=True)
        shutil.rmtree(folder)

    def histories(history, *, seed, steps):
        seconds, given = float(os.environ.get("HUNT_SECONDS", 0)), os.environ.get("HUNT_SEED")
        end = time.monotonic() + seconds
        if given or not seconds:
            once(history, int(given or seed), 12 if given else steps)
        while not given and time.monotonic() < end:
            once(history, secrets.randbits(32), 12)

    return histories
