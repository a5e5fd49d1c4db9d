"""The versions of the tools, as `[tools.*]` sets them. Every pin has a default."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet


@dataclass(frozen=True, kw_only=True)
class LlvmPin:
    version: str = "21.1.8"


@dataclass(frozen=True, kw_only=True)
class RustPin:
    nightly: str = "2026-01-10"
    fallback: str | None = "1.94.0"
    build_std: bool = True


@dataclass(frozen=True, kw_only=True)
class Alive2Pin:
    version: str = "v21.0"
    llvm: str = ">=21"
    path: str | None = None
    archives: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    install: tuple[tuple[str, ...], ...] = ()
    inputs: tuple[str, ...] = ()
    homebrew: bool = False


@dataclass(frozen=True, kw_only=True)
class Pins:
    llvm: LlvmPin = LlvmPin()
    rust: RustPin = RustPin()
    alive2: Alive2Pin = field(default_factory=Alive2Pin)


def version_range(pin: str) -> SpecifierSet:
    """Return the versions that a pin allows, such as `21.1.8`, `21` or `>=21,<23`."""
    if pin[:1].isdigit():
        return SpecifierSet(f"=={pin}" if pin.count(".") >= 2 else f"=={pin}.*")
    return SpecifierSet(pin)
