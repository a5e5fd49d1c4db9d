"""`clear-cache`: removes what this project's runs would reuse. Records and tools stay."""

from __future__ import annotations

from sanmatrix.commands.arguments import Parser
from sanmatrix.commands.invocation import Invocation
from sanmatrix.compile import cache
from sanmatrix.errors import ToolError
from sanmatrix.reports.terminal import Terminal
from sanmatrix.toolchain.store import cache_folder


def main(call: Invocation) -> None:
    Parser("nox -s clear-cache --").read(call.words)
    root = call.matrix.root
    if not cache.clear(root):
        raise ToolError(f"{cache.folder_of(root)} is in use by another run, or cannot be written.")
    Terminal().say(f"No build or proof will be reused. The tools stay in {cache_folder()}.")
