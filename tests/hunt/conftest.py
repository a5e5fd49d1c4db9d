import os
import time

import hypothesis
import pytest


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
