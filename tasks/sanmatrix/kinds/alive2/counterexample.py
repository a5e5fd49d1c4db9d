"""Reads the input and the results out of alive-tv's counterexample."""

from __future__ import annotations

import re

_VALUE = re.compile(r'^.* %("[^"]*"|\S+) = (.*)$', re.MULTILINE)
_NUMBER = re.compile(r"#([xb])([0-9a-f]+)(?: \(.*\))?")
_POINTER = re.compile(r"pointer\((non-local|local), block_id=(\d+), offset=(-?\d+)")


def _parts(output: str) -> tuple[str, str]:
    """The lines of the arguments, and those of the source's instructions."""
    example = output.partition("\nExample:\n")[2]
    arguments, _, rest = example.partition("\nSource:\n")
    return arguments, re.split(r"\n(?:SOURCE MEMORY STATE|Target:)", rest)[0]


def _plain(value: str) -> str:
    """A number is given as bits, and then unsigned and perhaps signed. The last will do."""
    if number := re.fullmatch(r"#\w+ \((?:.*, )?(.*)\)", value.strip()):
        return number[1]
    if pointer := _POINTER.search(value):
        return "null" if pointer.group(2, 3) == ("0", "0") else f"&block{pointer[2]}[{pointer[3]}]"
    return value.strip()


def brief(output: str) -> str:
    """Its input and both results, in a few lines."""
    arguments = [f"%{name} = {_plain(value)}" for name, value in _VALUE.findall(_parts(output)[0])]
    lines = [f"input: {', '.join(arguments)}"] if arguments else []
    lines += re.findall(r"(?m)^Mismatch in (?=pointer).*", output)
    ends = re.findall(r"(?m)^(Source|Target) value: (.*)", output)
    lines = [line.replace("Mismatch in", "at") for line in lines]
    lines += [f"{side.lower()}: {_plain(value)}" for side, value in ends]
    undefined = re.findall(r"(?m)^.*UB triggered.*|^.*did not return.*", output)
    return "\n".join([*lines, *(line.strip() for line in undefined[-1:] if not ends)])


def pins(output: str) -> dict[str, str] | None:
    """Each value of the source's run in hexadecimal, and for a pointer whether it is not null.

    None if a run could not have this input: it has poison or undef, or arguments that overlap.
    """
    arguments, instructions = _parts(output)
    blocks = [found[2] for found in _POINTER.finditer(arguments) if found[2] != "0"]
    given = " ".join(value for _, value in _VALUE.findall(arguments))
    if re.search(r"poison|undef|any", given) or len(blocks) != len(set(blocks)):
        return None
    values = {}
    for name, value in _VALUE.findall(f"{arguments}\n{instructions}"):
        if number := _NUMBER.fullmatch(value.strip()):
            if (whole := int(number[2], 16 if number[1] == "x" else 2)) < 1 << 64:
                values[name.strip('"')] = f"{whole:x}"
        elif pointer := _POINTER.match(value):
            values[name.strip('"')] = "0" if pointer.group(1, 2) == ("non-local", "0") else "1"
    return values
