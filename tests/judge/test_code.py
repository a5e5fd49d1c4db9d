"""The rules from units to gaps, and from gaps to levels. No tool is needed."""

from dataclasses import replace

import pytest

from sanmatrix.errors import ConfigError
from sanmatrix.facts.gaps import CURES, GapKind, Level, Unchecked
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.judge import code
from sanmatrix.judge.gaps import settle
from sanmatrix.kinds import load
from sanmatrix.sanitizers.table import SANITIZERS, TOOLS
from support import REPOSITORY

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("sanitizer", "flags", "kinds"),
    [
        ("asan", "-fno-sanitize=all", ["unchecked-code"]),
        ("asan", "-fno-sanitize=all -fsanitize=address", []),
        ("asan", "-fno-sanitize=thread,vptr", []),
        ("asan", "-fno-sanitize-recover=all", []),
        ("asan", "-fsanitize-ignorelist=list.txt", ["weakened"]),
        ("asan", "-mllvm -asan-stack=0", ["weakened"]),
        ("asan+ubsan", "-fno-sanitize=undefined", ["unchecked-code"]),
        ("asan+ubsan", "-fno-sanitize=alignment", ["weakened"]),
        ("ubsan", "-fwrapv", ["weakened"]),
        ("ubsan", "-fno-delete-null-pointer-checks", ["weakened"]),
        ("ubsan", "-fno-sanitize=unsigned-integer-overflow,cfi-icall", []),
        ("asan", "-Xclang -disable-lifetime-markers", ["weakened"]),
        ("none", "-fno-sanitize=all", []),
    ],
)
def test_flags_that_switch_a_tool_off(sanitizer, flags, kinds):
    unit = Unit(name="a.c", origin=Origin.SOURCE, language="c", flags=tuple(flags.split()))
    assert [gap.kind for gap in code.gaps(unit, SANITIZERS[sanitizer], "O0")] == kinds
    assert not list(code.gaps(replace(unit, origin=Origin.SYSTEM), SANITIZERS[sanitizer], "O0"))


def test_an_unknown_origin_is_never_evidence():
    unit = Unit(name="f", origin=Origin.UNKNOWN, checks=frozenset({"asan"}))
    assert code.vouching([unit], TOOLS["asan"], list(Origin)) is None
    assert code.vouching([replace(unit, origin=Origin.GENERATED)], TOOLS["asan"], list(Origin))


@pytest.mark.parametrize(
    ("keys", "levels"),
    [
        ({}, ["said", "denied"]),
        ({"deny": "all"}, ["denied", "denied"]),
        ({"allow": "all"}, ["allowed", "allowed"]),
        ({"deny": "all", "allow": ["own-allocator"]}, ["denied", "allowed"]),
        ({"allow": "all", "deny": ["unchecked-code"]}, ["denied", "allowed"]),
        ({"deny": "unchecked-code", "uninstrumented": "*.S"}, ["allowed", "denied"]),
        ({"uninstrumented": "other/*"}, ["said", "denied"]),
    ],
)
def test_a_file_counts_before_a_kind_and_a_kind_before_all(project, keys, levels):
    project.programs(**keys)
    found = [
        Unchecked(GapKind.UNCHECKED_CODE, "it is assembly", "asm/copy.S"),
        Unchecked(GapKind.OWN_ALLOCATOR, "it replaces malloc", "t", Level.DENIED),
    ]
    settings = load(project.root / "matrix.toml").cells[0].settings
    assert [gap.level for gap in settle(found, settings)] == levels


@pytest.mark.parametrize(
    ("keys", "text"),
    [({"deny": "weakend"}, "weakened"), ({"deny": "weakened", "allow": "weakened"}, "both")],
)
def test_a_wrong_kind_is_refused(project, keys, text):
    project.programs(**keys)
    with pytest.raises(ConfigError, match=text):
        load(project.root / "matrix.toml")


def test_every_kind_has_a_cure_and_a_row_in_the_manual():
    page = (REPOSITORY / "docs/reference/gaps.md").read_text()
    assert [kind for kind in GapKind if kind not in CURES or f"| `{kind}` |" not in page] == []
