"""Which language a file is written in."""

from __future__ import annotations

from collections.abc import Iterable

from sanmatrix.matrix import Compiler

SUFFIXES = {
    ".c": "c",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "c++"),
    **dict.fromkeys((".ll", ".bc"), "ir"),
    ".rs": "rust",
}
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc")
LINKED_AS_IS = (".a", ".o", ".so", ".dylib", ".lib", ".obj")


def compiler_for(name: str, compilers: Iterable[Compiler]) -> Compiler | None:
    """A described compiler may take over a built-in suffix. The longest suffix wins."""
    claims = [(len(s), each) for each in compilers for s in each.suffixes if name.endswith(s)]
    return max(claims, key=lambda claim: claim[0])[1] if claims else None
