"""Reads `[heaps.*]`. `native/plugin/heaps.h` has the same two types."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sanmatrix.errors import ConfigError
from sanmatrix.matrix import axes

_CALL = re.compile(r"(!?) *([^(=!]+?) *\(([^()]*)\)(?: *= *(size *\+ *)?(\d{1,9}))?")
_FIXED = {"object", "size", "count", "old_size", "n", "may_move"}
# For each key, the fixed names that its functions must have and those that they may have.
_NAMES = {
    "allocate": ("", "size count"),
    **dict.fromkeys(("reallocate", "resize"), ("object size", "count old_size may_move")),
    **dict.fromkeys(("free", "destroy"), ("object", "size count")),
    **dict.fromkeys(("size_of", "alive"), ("object", "")),
    **dict.fromkeys(("retain", "release"), ("object", "n")),
    **dict.fromkeys(("reset", "settle", "walk", "collect", "ready", "locked"), ("", "")),
}
_ALLOCATING = ("allocate", "reallocate", "resize")
# sanmatrix calls these itself, with the bound arguments of an allocation.
_CALLED = ("collect", "alive", "locked")
_MOST_BOUND, _MOST_ROLES = 4, 63


@dataclass(frozen=True)
class HeapRole:
    """One entry of a heap's key. `extra` is a number of bytes: a size, a header or an offset."""

    key: str
    text: str
    function: str = ""
    arguments: tuple[str, ...] = ()
    more: bool = False
    negated: bool = False
    extra: int = 0
    # Whether it gets the address of a pointer to the object, as a method of a handle does.
    indirect: bool = False

    @property
    def bound(self) -> set[str]:
        return {name for name in self.arguments if name.isidentifier()} - _FIXED - {"_"}


@dataclass(frozen=True)
class Heap:
    name: str
    roles: tuple[HeapRole, ...]
    bound: tuple[str, ...]
    redzone: int
    quarantine: int
    # Such a heap may turn out not to be used, and none of its functions need be.
    built_in: bool = False

    def has(self, key: str) -> bool:
        return any(role.key == key for role in self.roles)


def _role(key: str, text: str, at: str) -> HeapRole:
    if key == "inside":
        return HeapRole(key, text, text.replace("\\", "/").removeprefix("./"))
    if not (call := _CALL.fullmatch(text)):
        raise ConfigError(f'{at}: expected a call such as "pool_alloc(pool, size)", got "{text}".')
    negated, function, listed, beside, number = call.groups()
    indirect = key in ("retain", "release") and "*object" in listed
    listed = listed.replace("*object", "object") if indirect else listed
    given = [name.strip() for name in listed.split(",") if listed.strip()]
    names = given[:-1] if given[-1:] == ["..."] else given
    needed, optional = (set(words.split()) for words in _NAMES[key])
    for name in names:
        if not (name.isidentifier() or (key in _CALLED and re.fullmatch(r"-?\d{1,18}", name))):
            raise ConfigError(f'{at}: "{name}" is no name. Write only names, with no types.')
        if name in _FIXED - needed - optional or (name[0].isalpha() and names.count(name) > 1):
            raise ConfigError(f'{at}: "{name}" has no meaning here, or stands twice. Write _.')
    sized = {"size"} if "count" in names or beside or (key == "allocate" and not number) else set()
    for name in sorted((needed | sized) - {*names}):
        raise ConfigError(f"{at}: it must say which argument is the `{name}`.")
    if number and not (key in _ALLOCATING and bool(beside) == ("size" in names)):
        raise ConfigError(f'{at}: only an allocation has a size, as in "= 32" or "= size + 16".')
    if negated and key not in ("alive", "locked"):
        raise ConfigError(f"{at}: only `alive` and `locked` can be negated.")
    more, extra = names != given, int(number or 0)
    return HeapRole(key, text, function, tuple(names), more, bool(negated), extra, indirect)


def read(name: str, table: Mapping[str, Any]) -> Heap:
    at = f"heaps.{name}"
    roles = [
        _role(key, text.strip(), f"{at}.{key}")
        for key in (*_NAMES, "inside")
        for text in axes.listed(table.get(key, []))
    ]
    if (offset := table.get("count_at")) is not None:
        roles.append(HeapRole("count_at", str(int(offset)), extra=int(offset)))
    bound = sorted({each for role in roles for each in role.bound})
    if not 0 < len(roles) <= _MOST_ROLES or len(bound) > _MOST_BOUND:
        raise ConfigError(
            f"{at}: a heap has 1 to {_MOST_ROLES} entries, and binds at most {_MOST_BOUND} names. "
            "Write _ for an argument that tells no pools apart."
        )
    for role, other in itertools.product(roles, (r for r in roles if r.key in _ALLOCATING)):
        lacking = role.bound - other.bound
        # A reset that shares no name with a pool's allocation would end the objects of all pools.
        resets_all = role.key == "reset" and other.bound and lacking == role.bound
        if lacking and (role.key in _CALLED or resets_all):
            raise ConfigError(
                f'{at}.{role.key}: "{min(lacking)}" is no argument of {other.text}. '
                "Give the same thing the same name in both."
            )
    redzone, quarantine = int(table.get("redzone", 16)), int(table.get("quarantine", 1 << 20))
    return Heap(name, tuple(roles), tuple(bound), redzone, quarantine)


_BOEHM = {
    "allocate": [
        f"GC_malloc{kind}(size)"
        for kind in ("", "_atomic", "_ignore_off_page", "_atomic_ignore_off_page")
    ],
    "reallocate": "GC_realloc(object, size)",
    "free": "GC_free(object)",
    "collect": "GC_gcollect()",
    # The collector takes a freed object back by itself.
    "quarantine": 1 << 40,
}


def with_boehm(heaps: tuple[Heap, ...], words: Iterable[str]) -> tuple[Heap, ...]:
    """Add Boehm's collector if a link may have it: by these flags, or with a compiler's own IR."""
    taken = any(h.name == "boehm" or any(r.function[:3] == "GC_" for r in h.roles) for h in heaps)
    if taken or not any(
        re.fullmatch(r"-lgc|.*libgc\.(a|so)|(opt|ll[ci]|libLLVM)(-.*)?", w) for w in words
    ):
        return heaps
    return (*heaps, replace(read("boehm", _BOEHM), built_in=True))
