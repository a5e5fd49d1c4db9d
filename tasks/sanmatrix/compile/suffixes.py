"""Which language a file is written in."""

from __future__ import annotations

IR = (".ll", ".bc")
SUFFIXES = {
    ".c": "c",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "c++"),
    **dict.fromkeys(IR, "ir"),
    ".rs": "rust",
}
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc")
LINKED_AS_IS = (".a", ".o", ".so", ".dylib", ".lib", ".obj")
