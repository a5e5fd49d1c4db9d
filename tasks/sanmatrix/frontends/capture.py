"""Takes the IR that a described compiler's `capture` commands leave, for proofs."""

from __future__ import annotations

import contextlib
import shutil
import threading
from collections.abc import Callable

from sanmatrix import freshness
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.frontends.base import Modules
from sanmatrix.matrix import placeholders
from sanmatrix.matrix.model import Capture
from sanmatrix.workspace import Workspace

_TURN = threading.Lock()


def modules(
    capture: Capture,
    values: placeholders.Values,
    run: Callable[[], object],
    build: Build,
    space: Workspace,
) -> Modules:
    """`run` runs the commands. The result names copies, which no later capture overwrites."""
    templates = filter(None, (capture.preopt, capture.postopt))
    paths = [space.root / placeholders.fill(template, values) for template in templates]
    with contextlib.ExitStack() as turn:
        # Two sources or cells may share a path outside {dir}, and would read each other's IR.
        if not all(path.is_relative_to(build.folder) for path in paths):
            turn.enter_context(_TURN)
            turn.enter_context(space.locked("capture", "the capture's files"))
        began = freshness.now()
        run()
        for path in paths:
            if not freshness.written_since(path, began):
                raise BuildError(f"the capture commands did not write {path}", build.log)
        copies = [shutil.copyfile(path, space.new_scratch() / path.name) for path in paths]
    return Modules(copies[0], copies[1] if capture.postopt else None)
