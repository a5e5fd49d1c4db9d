"""Reads the input and the results out of alive-tv's counterexample."""

from __future__ import annotations

import re

_VALUE = re.compile(r'^.* %("[^"]*"|\S+) = (.*)$', re.MULTILINE)
_POINTER = re.compile(r"pointer\((non-local|local), block_id=(\d+), offset=(-?\d+)")


def _plain(value: str) -> str:
    """Return one of alive-tv's values in its last and most readable spelling."""
    if number := re.fullmatch(r"#\w+ \((?:.*, )?(.*)\)", value.strip()):
        return number[1]
    if pointer := _POINTER.search(value):
        return "null" if pointer.group(2, 3) == ("0", "0") else f"&block{pointer[2]}[{pointer[3]}]"
    return value.strip()


def brief(output: str) -> str:
    """Return the input and both results, in a few lines."""
    given = output.partition("\nExample:\n")[2].partition("\nSource:\n")[0]
    arguments = [f"%{name} = {_plain(value)}" for name, value in _VALUE.findall(given)]
    lines = [f"input: {', '.join(arguments)}"] if arguments else []
    lines += re.findall(r"(?m)^Mismatch in (?=pointer).*", output)
    ends = re.findall(r"(?m)^(Source|Target) value: (.*)", output)
    lines = [line.replace("Mismatch in", "at") for line in lines]
    lines += [f"{side.lower()}: {_plain(value)}" for side, value in ends]
    undefined = re.findall(r"(?m)^.*UB triggered.*|^.*did not return.*", output)
    return "\n".join([*lines, *(line.strip() for line in undefined[-1:] if not ends)])
