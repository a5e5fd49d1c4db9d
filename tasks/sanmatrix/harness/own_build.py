"""What a project needs to build itself under a cell: a folder, the wrapper and the variables."""

from __future__ import annotations

import re
from pathlib import Path

from sanmatrix.compile import variables
from sanmatrix.compile.wrapper import install as wrapper
from sanmatrix.evidence.suites import SuiteEvidence
from sanmatrix.harness.programs import Harness
from sanmatrix.matrix import placeholders

_OTHER_COMPILER = re.compile(
    r"^(?:\S*/)?([\w.+-]+): error: unrecognized command.line option .{1,3}"
    r"-(?:Qunused-arguments|frecord-command-line)",
    re.MULTILINE,
)


class OwnBuild:
    """Its wrapper is still to be installed, unless an earlier build goes on."""

    def __init__(
        self,
        harness: Harness,
        values: placeholders.Values,
        *,
        rust: bool,
        audited: tuple[str, ...] = (),
    ) -> None:
        cell, target, space = harness.cell, harness.target, harness.space
        self.wrapper = variables.wrapper_for(cell, target, values)
        # Cargo reads its configuration from where it starts, which is the root.
        cargo_folder = space.root if rust else None
        self.env = variables.instrumented(cell, target, space, values, self.wrapper, cargo_folder)
        # All that decides how the project is built.
        self.identity = [self.env, self.wrapper.config, wrapper.program(target, space)]
        work = Path(str(values["dir"]))
        self.evidence = SuiteEvidence(self.wrapper, space, harness.inventory, work, audited)
        harness.executor.options |= self.evidence.options


def wrong_compiler(output: str) -> str | None:
    """What to do, if the output shows that our flags reached a compiler which is not ours."""
    if found := _OTHER_COMPILER.search(output):
        return f'the build calls {found[1]}, not CC. Add intercept = ["{found[1]}"] to the task'
    return None
