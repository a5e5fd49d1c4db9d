"""Which language a file is written in."""

from __future__ import annotations

SUFFIXES = {
    ".c": "c",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "c++"),
    **dict.fromkeys((".ll", ".bc"), "ir"),
    ".rs": "rust",
}
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc")
LINKED_AS_IS = (".a", ".o", ".so", ".dylib", ".lib", ".obj")
