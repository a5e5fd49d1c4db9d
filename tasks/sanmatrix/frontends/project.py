"""A project's own build system, which gets the compiler wrapper and the cell's variables."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from sanmatrix.compile import variables
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.wrapper import install
from sanmatrix.frontends.base import Controls, FrontEnd, Product, Source
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.frontends.registry import BUILT_IN
from sanmatrix.matrix import placeholders

_OTHER_COMPILER = re.compile(
    r"^(?:\S*/)?([\w.+-]+): error: unrecognized command.line option .{1,3}"
    r"-(?:Qunused-arguments|frecord-command-line)",
    re.MULTILINE,
)


class OwnBuild(FrontEnd):
    """It builds into `{dir}`. Its wrapper is still to be installed, unless one is kept."""

    name = "the project's build"

    def __init__(self, config: BuildConfig, *, rust: bool) -> None:
        super().__init__(config)
        cell, target, space, values = config.cell, config.target, config.space, config.values
        self.folder = Path(str(values["dir"]))
        self.languages = ("c", "rust") if rust else ("c",)
        self.wrapper = variables.wrapper_for(cell, target, values)
        # Cargo reads its configuration from where it starts, which is the root.
        cargo_folder = space.root if rust else None
        self.env = variables.instrumented(cell, target, space, values, self.wrapper, cargo_folder)
        # All that decides how the project is built.
        self.identity = [self.env, self.wrapper.config, install.program(target, space)]

    def build(self, source: Source, linkage: Linkage) -> Product:
        """The project's commands build and launch. Its units show only once they have run."""
        argv = placeholders.fill_words(source.command, self.config.values)
        return Product(argv=tuple(argv), env=self.env, linkage=linkage)

    def command(self, words: Sequence[str]) -> Product:
        return self.build(Source(self.space.root, command=tuple(words)), Linkage())

    def controls(self, *, leak: bool) -> Controls:
        parts = [BUILT_IN[name](self.config) for name in self.languages]
        every = (
            part.controls(leak=leak and part is parts[0]).planted
            for part in parts
            if part.tools or not self.target.sanitizer.tools
        )
        return Controls(planted=[each for planted in every for each in planted])


def wrong_compiler(output: str) -> str | None:
    """What to do, if the output shows that our flags reached a compiler which is not ours."""
    if found := _OTHER_COMPILER.search(output):
        return f'the build calls {found[1]}, not CC. Add intercept = ["{found[1]}"] to the task'
    return None
