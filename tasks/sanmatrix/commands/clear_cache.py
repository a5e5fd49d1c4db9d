"""`clear-cache`: removes what this project's runs would reuse. Records and tools stay."""

from __future__ import annotations

from sanmatrix import files, locks
from sanmatrix.commands.arguments import Parser
from sanmatrix.commands.invocation import Invocation
from sanmatrix.compile import cache
from sanmatrix.errors import ToolError
from sanmatrix.folders import cache_folder
from sanmatrix.reports.terminal import Terminal


def main(call: Invocation) -> None:
    Parser("nox -s clear-cache --").read(call.words)
    folders = call.matrix.folders
    in_use = any(map(locks.is_held, folders.working.glob("locks/*")))
    if in_use or not cache.prune(folders.cache, 0):
        raise ToolError(f"{folders.cache} is in use by another run, or cannot be written.")
    for room in ("work", "setup", "runtime"):
        files.fresh_folder(folders.working / room)
    Terminal().say(f"No build or proof will be reused. The tools stay in {cache_folder()}.")
