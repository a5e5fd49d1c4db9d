"""Reads `[compilers.*]`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sanmatrix.errors import ConfigError
from sanmatrix.matrix import axes, placeholders, settings
from sanmatrix.matrix.model import Capture, Compiler, When

_SETUP = placeholders.AXIS | placeholders.TOOL | {"dir", "setup"}
_BUILD = placeholders.PROGRAM | {"out", "setup", "flags"}
_PLACEHOLDERS = {
    "setup": _SETUP,
    "inputs": {"root", "setup", placeholders.OWN_AXIS},
    "link": placeholders.CELL | {"setup"},
    "flags": _BUILD - {"flags"},
    "pass_limit": {"limit"},
    **dict.fromkeys(("build", "modules", "env", "commands", "preopt", "postopt"), _BUILD),
}
_LISTS = ("suffixes", "setup_inputs", "modules", "inputs", "controls", "audit", "pass_limit")


def _plain(table: Mapping[str, Any], at: str) -> dict[str, Any]:
    settings.check_placeholders(table, _PLACEHOLDERS, at)
    values = {
        key: settings.frozen(axes.listed(raw) if key in _LISTS else raw)
        for key, raw in table.items()
    }
    return {**values, "env": settings.environment(table.get("env", {}), f"{at}.env")}


def _variant(entry: Mapping[str, Any], at: str) -> When:
    given = {key: entry[key] for key in ("flags", "env", "link") if key in entry}
    return When(where=axes.selector(entry, at, besides=given), **_plain(given, at))


def _compiler(name: str, table: Mapping[str, Any], at: str) -> Compiler:
    values = _plain(table, at)
    values["suffixes"] = tuple("." + suffix.lstrip("*.") for suffix in values["suffixes"])
    values["opt"] = {
        axes.read("opt", level, f"{at}.opt.{level}")[0]: tuple(flags)
        for level, flags in table.get("opt", {}).items()
    }
    values["when"] = settings.each_of(_variant, table.get("when", ()), f"{at}.when")
    values["options"] = settings.sanitizer_options(table.get("options", {}), f"{at}.options")
    if "sanitizers" in table:
        values["sanitizers"] = axes.read("sanitizer", table["sanitizers"], f"{at}.sanitizers")
    if "capture" in table:
        values["capture"] = Capture(**_plain(table["capture"], f"{at}.capture"))
    compiler = Compiler(name=name, **values)
    if problem := _problem(compiler, table):
        raise ConfigError(f"{at}{problem}")
    return compiler


def _problem(compiler: Compiler, table: Mapping[str, Any]) -> str | None:
    commands = [*compiler.build, *(compiler.capture.commands if compiler.capture else ())]
    used = placeholders.names(
        [*(word for command in commands for word in command), *compiler.env.values()]
    )
    if not commands:
        return ".build: this key is required."
    if compiler.build and "emits" not in table:
        return '.emits: this key is required. Choose "executable" or "llvm-ir".'
    if not used & placeholders.OF_A_FILE:
        return ".build: no command is given the program. Use {src}."
    if (compiler.flags or any(v.flags for v in compiler.when)) and "flags" not in used:
        return ".build: flags are set, but no command takes them. Use {flags}."
    if compiler.sanitize and not compiler.setup:
        return ".sanitize: this needs a `setup` that builds the compiler with $CC, $CXX or Cargo."
    if compiler.options and not compiler.sanitize:
        return ".options: these are for a compiler with sanitize = true."
    if compiler.pass_limit and not ("flags" in used and placeholders.names(compiler.pass_limit)):
        return ".pass_limit: it must hold {limit}, and a command must take {flags}."
    for key in ("stdout", "modules", "link", "optimised", "pass_limit"):
        given = getattr(compiler, key) or (key == "link" and any(v.link for v in compiler.when))
        if given and compiler.emits != "llvm-ir":
            return f'.{key}: this is only for emits = "llvm-ir", where sanmatrix links.'
    return None


def read(tables: Mapping[str, Any]) -> dict[str, Compiler]:
    compilers = {name: _compiler(name, t, f"compilers.{name}") for name, t in tables.items()}
    owners: dict[str, str] = {}
    for name, compiler in compilers.items():
        for suffix in compiler.suffixes:
            if owners.setdefault(suffix, name) != name:
                raise ConfigError(
                    f'compilers.{name}.suffixes: "{suffix}" belongs to {owners[suffix]} already.'
                )
    return compilers
