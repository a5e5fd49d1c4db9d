"""Work that most tests' cells would only repeat. A test that is about it says so by a mark."""

import functools
import os

import pytest

from sanmatrix.cell import controls
from sanmatrix.diagnose import conflicts
from sanmatrix.frontends.described import Described
from sanmatrix.kinds.alive2 import controls as pairs
from sanmatrix.toolchain import llvm

# The settings that can name a project's own files, and those that reach a control otherwise.
_OF_A_PROJECT = ("flags", "rustflags", "sources", "runtime", "suppressions", "cwd", "env")
_PLAIN = ("options", "memory_mib", "intercept", "coverage", "threads_env", "pass_over")
_OF_ONE_TEST = ("PYTEST_CURRENT_TEST", "TRACE")

_behaved = {}
_check_planted, _identify = controls._check_planted, llvm.identify
_run_control = pairs._run_control
_identify_once = functools.cache(_identify)


def _shared_control(harness, planted):
    """One of the package's controls is run once for all cells that give it the same path."""
    settings, front_end = harness.cell.settings, planted.front_end
    own = any(getattr(settings, key) for key in _OF_A_PROJECT) or settings.sysroot != "system"
    if own or isinstance(front_end, Described):
        return _check_planted(harness, planted)
    env = {name: text for name, text in os.environ.items() if name not in _OF_ONE_TEST}
    plain = [getattr(settings, key) for key in _PLAIN]
    cell = [harness.cell.point, harness.executor.options, harness.target.coverage]
    key = repr([planted.id, planted.source, type(front_end), cell, plain, sorted(env.items())])
    done = _behaved.get(key) or _check_planted(harness, planted)
    if harness.judged(done).status == "passed":
        _behaved[key] = done
    return done


def _shared_run(runner, name, folder):
    key = repr(
        [name, runner.flags, runner.seed, runner.target.opt, runner.target.tools.llvm.prefix]
    )
    done = _behaved.get(key) or _run_control(runner, name, folder)
    if done.ran.agreed or done.ran.difference:
        _behaved[key] = done
    return done


def _identify_conda_once(prefix, pin, source):
    return (_identify_once if source == "conda-forge" else _identify)(prefix, pin, source)


@pytest.fixture(autouse=True)
def _share(request, monkeypatch):
    """Hints run a failing case again five times or more, so only tests of hints ask for them."""
    if not request.node.get_closest_marker("hints"):
        monkeypatch.setattr(conflicts, "explain", lambda *_: None)
    if not request.node.get_closest_marker("own_controls"):
        monkeypatch.setattr(controls, "_check_planted", _shared_control)
        monkeypatch.setattr(pairs, "_run_control", _shared_run)
        monkeypatch.setattr(llvm, "identify", _identify_conda_once)
