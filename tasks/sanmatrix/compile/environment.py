"""The environment of children. What is inherited must not weaken a run or poison a cache."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping

from sanmatrix import files, process
from sanmatrix.errors import ToolError
from sanmatrix.sanitizers.platforms import Platform

_WEAKENING = re.compile(
    r"\w*SAN_(OPTIONS|SYMBOLIZER_PATH)|ASAN_ACTIVATION_OPTIONS|VALGRIND_OPTS|CCC_OVERRIDE_OPTIONS"
    r"|CLANG_NO_DEFAULT_CONFIG|SANMATRIX_(CONTROL|COLLECT_EVERY)|PYTEST_ADDOPTS"
    r"|(GNU)?MAKEFLAGS|MFLAGS|PYTHONOPTIMIZE|SANMATRIX_CAUGHT"
    r"|GTEST_(FILTER|TOTAL_SHARDS|SHARD_INDEX)|LIT_(OPTS|FILTER(_OUT)?|XFAIL|NUM_SHARDS|RUN_SHARD)"
    r"|(CARGO_ENCODED_|CARGO_BUILD_|CARGO_TARGET_\w+_)?RUST(DOC)?FLAGS|CARGO_PROFILE_\w+"
    r"|(CARGO_BUILD_)?RUSTC(_WORKSPACE)?(_WRAPPER)?|CARGO_BUILD_(TARGET|BUILD_DIR)"
    r"|CARGO_(BUILD_)?TARGET_DIR|CARGO_TARGET_\w+_(LINKER|RUNNER)|CARGO_UNSTABLE_BUILD_STD\w*"
    r"|(TARGET_)?(C|CXX|LD)FLAGS|(C|CXX)FLAGS_\w+|TARGET_(CC|CXX)|(CC|CXX)_(x86_64|aarch64)\S+"
)
# With the first, the symbolizer waits on the network in the middle of a report. With the second,
# `cargo test` prints a dot in place of each test's name.
_SILENTLY_DROPPED = ("DEBUGINFOD_URLS", "CARGO_TERM_QUIET")

# These differ between two runs of the same build, and no compiler's output depends on them.
_VOLATILE = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|STY|INVOCATION_ID|JOURNAL_STREAM|SANMATRIX_TREE"
    r"|(NOX|PYTEST|SSH|TMUX|TERM|ITERM|XDG_SESSION|DBUS|VSCODE|GITHUB|RUNNER|ACTIONS)(_\w+)?"
    r"|TEST_SHARD|TEST_TOTAL_SHARDS"
)
_READ_BY_CLANG = re.compile(
    r"\w*INCLUDE\w*|CPATH|LIB|\w*LIBRARY_PATH|COMPILER_PATH|LD_\w+|SDKROOT|DEVELOPER_DIR"
    r"|SOURCE_DATE_EPOCH|\w+_DEPLOYMENT_TARGET|CLANG_\w+|LLD_\w+"
)


def inherit(environ: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables that children get, and the names of those that were dropped."""
    dropped = sorted(name for name in environ if _WEAKENING.fullmatch(name))
    gone = {*dropped, *_SILENTLY_DROPPED}
    return {name: value for name, value in environ.items() if name not in gone}, dropped


def for_platform(env: Mapping[str, str], platform: Platform | None) -> dict[str, str]:
    """Return `env` with the variables that the platform's compiler needs, unless set."""
    found = dict(env)
    for name, command in platform.asked_env.items() if platform else ():
        with contextlib.suppress(ToolError):
            if not env.get(name) and (done := process.run(command, timeout=60)).ok:
                found[name] = os.fsdecode(done.stdout).strip()
    return found


def key(env: Mapping[str, str]) -> str:
    """Return a cache key for a tool that may read any variable."""
    return files.digest({name: v for name, v in env.items() if not _VOLATILE.fullmatch(name)})


def clang_key(env: Mapping[str, str]) -> str:
    return files.digest({name: v for name, v in env.items() if _READ_BY_CLANG.fullmatch(name)})
