"""Gives the functions whose bodies llvm-reduce took a body that only returns.

A program that calls a mere declaration does not link, so that pass would never succeed. The
predicate judges each result, so a declaration that is misread here costs only one try.
"""

from __future__ import annotations

import re

_NAME = rb'@("[^"]*"|[^\s(]+)\('
_DEFINED = re.compile(rb"^define [^\n]*?" + _NAME, re.MULTILINE)
_DECLARED = re.compile(rb"^declare ([^\n]*?) " + _NAME + rb"[^\n]*", re.MULTILINE)
# What stands before the name ends in the result's type. No attribute has such brackets.
_TYPE = re.compile(rb'([{\[<].*|%"[^"]*"|ptr addrspace\(\d+\)|\S+)$')


def refilled(candidate: bytes, original: bytes) -> bytes:
    defined = set(_DEFINED.findall(original))

    def stub(found: re.Match[bytes]) -> bytes:
        result = _TYPE.search(found[1])
        if found[2] not in defined or not result:
            return found[0]
        value = b"" if result[1] == b"void" else b" zeroinitializer"
        return b"define%s {\n  ret %s%s\n}" % (found[0].removeprefix(b"declare"), result[1], value)

    return _DECLARED.sub(stub, candidate)
