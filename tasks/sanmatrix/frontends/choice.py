"""Which front end takes a file, and the tools that it needs. Listing sessions loads this."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.matrix import Compiler


@dataclass(frozen=True, kw_only=True)
class Needs:
    rust: bool = False
    # Rust with a standard library for the cell.
    rust_std: bool = False
    # Our plugin for `opt`.
    ir: bool = False


def compiler_for(name: str, compilers: Iterable[Compiler]) -> Compiler | None:
    """A described compiler may take over a built-in suffix. The longest suffix wins."""
    claims = [(len(s), each) for each in compilers for s in each.suffixes if name.endswith(s)]
    return max(claims, key=lambda claim: claim[0])[1] if claims else None


def needs(name: str, compilers: Iterable[Compiler]) -> Needs:
    if compiler := compiler_for(name, compilers):
        return Needs(rust=compiler.uses_rust, ir=compiler.emits == "llvm-ir")
    language = SUFFIXES.get(PurePath(name).suffix)
    return Needs(rust_std=language == "rust", ir=language == "ir")
