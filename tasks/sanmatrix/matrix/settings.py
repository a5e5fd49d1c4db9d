"""The keys that kinds share. The schema checks their types; this checks their meaning."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sanmatrix.errors import ConfigError, unknown
from sanmatrix.facts.gaps import GapKind
from sanmatrix.matrix import axes, placeholders
from sanmatrix.matrix.keys import Commands, TaskKind, Words, key
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.table import KINDS, VARIABLES

EVENTS = ("pull_request", "nightly", "weekly", "manual", "release")


@dataclass(frozen=True, kw_only=True)
class Known:
    """A finding that is accepted for now."""

    key: str
    reason: str
    fingerprint: str | None = None
    case: str | None = None
    # Whether `case` has turned out to be the exact name of one.
    exact: bool = False
    kind: str | None = None
    flaky: bool = False
    where: axes.Selector = field(default_factory=dict)


def texts(value: Any, at: str) -> Iterator[tuple[str, str]]:
    """Yield every string in a value, with its key."""
    if isinstance(value, str):
        yield value, at
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from texts(item, f"{at}[{index}]")
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from texts(item, f"{at}.{name}")


def check_placeholders(
    table: Mapping[str, Any], allowed: Mapping[str, Collection[str]], at: str
) -> None:
    for name in table.keys() & allowed.keys():
        for text, where in texts(table[name], f"{at}.{name}"):
            placeholders.check(text, allowed[name], where)


def frozen(value: Any) -> Any:
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def environment(table: Mapping[str, Any], at: str) -> dict[str, str]:
    for name in table:
        if name in VARIABLES:
            raise ConfigError(
                f"{at}.{name}: this would hide reports from sanmatrix. Use the task's `options`."
            )
    return {name: str(value) for name, value in table.items()}


def sanitizer_options(table: Mapping[str, Any], at: str) -> dict[str, str]:
    for name in table:
        if problem := options.refusal(name):
            raise ConfigError(f"{at}.{name}: {problem}")
    return {name: str(int(v) if isinstance(v, bool) else v) for name, v in table.items()}


def _known(entry: Mapping[str, Any], at: str) -> Known:
    if "fingerprint" not in entry and not {"kind", "case"} <= entry.keys():
        raise ConfigError(f"{at}: give a `fingerprint`, or both `kind` and `case`.")
    kind = re.sub(r"[\s_]+", "-", entry["kind"].strip().lower()) if "kind" in entry else None
    if kind and kind not in KINDS and "fingerprint" not in entry:
        raise ConfigError(f"{at}.kind: {unknown('kind of finding', kind, KINDS)}")
    own = {k: entry[k] for k in ("reason", "fingerprint", "case", "kind", "flaky") if k in entry}
    own |= {"fingerprint": entry.get("fingerprint", "").lower() or None, "kind": kind}
    return Known(key=at, where=axes.selector(entry, at, besides=own), **own)


def each_of(read: Callable[[Any, str], Any], raw: Any, at: str) -> tuple[Any, ...]:
    """Read each entry of a list."""
    return tuple(read(entry, f"{at}[{index}]") for index, entry in enumerate(raw))


def _gap_kinds(raw: Any, at: str) -> Words:
    names = ["all", *map(str, GapKind)]
    for name in axes.listed(raw):
        if name not in names:
            raise ConfigError(f"{at}: {unknown('kind of gap', name, names)}")
    return tuple(axes.listed(raw))


def _coverage(raw: Any, _at: str) -> bool | Words:
    return raw if isinstance(raw, bool) else tuple(axes.listed(raw))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keys that several kinds of task share, for one cell. A kind adds its own."""

    on: Words = key(EVENTS, "events", title="The CI events that run the task.")
    needs: Words = key((), "texts", title="Tasks whose CI jobs must pass first.")
    job_minutes: int | None = key(None, "count", title="The time limit of its CI jobs.")
    include: Words = key((), "names", title="Globs of the programs or sources.")
    exclude: Words = key((), "texts", title="Globs to take out of `include`.")
    timeout: float = key(10, "seconds", title="The time limit of a program.")
    budget: float | None = key(None, "seconds", title="The cell's time limit, after its set-up.")
    shards: int = key(1, "count", maximum=10_000, title="How many CI jobs share the cell.")
    flags: Words = key((), "words", placeholders=placeholders.IN_FLAGS, title="Flags for clang.")
    rustflags: Words = key(
        (), "words", placeholders=placeholders.IN_FLAGS, title="Flags for rustc."
    )
    sources: Words = key((), "texts", title="Files to link into each program.")
    runtime: str | None = key(None, "text", title="The `runtime` task to link.")
    controls: Words = key((), "texts", title="Globs of your own planted bugs.")
    cwd: str | None = key(
        None, "text", placeholders=placeholders.PROGRAM, title="The programs' working folder."
    )
    env: Mapping[str, str] = key(
        {},
        "env",
        placeholders=placeholders.PROGRAM,
        read=environment,
        title="Variables for builds and runs.",
    )
    threads_env: str | None = key(None, "variable", title="One more variable for `threads`.")
    options: Mapping[str, str] = key(
        {}, "options", read=sanitizer_options, title="The sanitizers' run-time options."
    )
    suppressions: Words = key((), "texts", title="Suppression files.")
    pass_over: Words = key((), "texts", title="Functions and files to hide in stacks.")
    known: tuple[Known, ...] = key(
        (),
        type="array",
        items={"$ref": "#/$defs/known"},
        read=lambda raw, at: each_of(_known, raw, at),
        title="Accepted findings.",
    )
    memory_mib: int | None = key(None, "count", title="The memory limit of a process tree.")
    deny: Words = key((), "texts", read=_gap_kinds, title='Kinds of gap that are errors, or "all".')
    allow: Words = key(
        (), "texts", read=_gap_kinds, title='Kinds of gap that are only counted, or "all".'
    )
    uninstrumented: Words = key((), "texts", title="Files that may lack the sanitizer.")
    intercept: Words = key((), "compilers", title="The compilers and LLVM's tools to stand in for.")
    heaps: Words | None = key(
        None, "texts", read=lambda raw, _: tuple(axes.listed(raw)), title="The heaps, if not all."
    )
    collect_every: int | None = key(None, "count", title="Collect before every Nth allocation.")
    coverage: bool | Words = key(
        False,
        type=["boolean", "string", "array"],
        minItems=1,
        items={"$ref": "#/$defs/text"},
        read=_coverage,
        title="Whether to measure coverage, or globs of the files that count.",
    )
    sysroot: str = key(
        "system",
        enum=["system", "private"],
        title="Whose C library is used: `system` or `private`.",
    )
    min_coverage: float | None = key(
        None,
        type="number",
        minimum=0,
        maximum=100,
        title="The percentage of lines that a cell must reach.",
    )
    tolerate: Words = key((), "tolerated", title="Statuses that do not fail the cell.")
    # The kinds that have these two declare them.
    setup: Commands = key(())
    cases: tuple[Any, ...] = key(())

    @property
    def measures_coverage(self) -> bool:
        return bool(self.coverage) or self.min_coverage is not None

    @property
    def compared_with(self) -> axes.Point:
        """The values of axes under which its cases run a second time, to be compared."""
        return {}

    def problem(self) -> str | None:
        """Return what is wrong with it by a rule that spans several keys."""
        return None


_RUNTIME_FLAGS = placeholders.AXIS | placeholders.TOOL
_RUNTIME = _RUNTIME_FLAGS | placeholders.FLAGS | {"dir", "out"}


@dataclass(frozen=True, kw_only=True)
class RuntimeSettings(Settings):
    """How a runtime is built. A task of any kind may name one, so these are shared too."""

    timeout: float = key(3600, "seconds", title="The time limit of a command.")
    flags: Words = key((), "words", placeholders=_RUNTIME_FLAGS)
    rustflags: Words = key((), "words", placeholders=_RUNTIME_FLAGS)
    env: Mapping[str, str] = key({}, "env", placeholders=_RUNTIME, read=environment)
    rust: bool | None = key(
        None, type="boolean", title="Whether the commands need Rust, if that is not detected."
    )
    manifest: str | None = key(None, "text", title="The `Cargo.toml` to build.")
    cargo_args: Words = key(
        (), "words", placeholders=_RUNTIME_FLAGS, title="More arguments for `cargo rustc`."
    )
    build: Commands = key(
        (), "commands", placeholders=_RUNTIME, minItems=1, title="Commands, in place of `manifest`."
    )
    artifact: str | None = key(
        None, "text", placeholders=_RUNTIME, title="The archive that `build` makes."
    )
    install_as: str | None = key(
        None,
        "text",
        placeholders=placeholders.AXIS,
        title="The archive's name, in place of `lib<task>_<sanitizer>.a`.",
    )
    inputs: Words = key((), "texts", title="Further files that the result depends on.")
    link: Words = key(
        (), "words", placeholders=_RUNTIME_FLAGS, title="What programs must link besides."
    )

    @property
    def uses_rust(self) -> bool:
        return bool(self.manifest) or calls_rust(self.rust, self.build)

    def problem(self) -> str | None:
        if bool(self.manifest) == bool(self.build):
            return "give either `manifest` (a Cargo.toml) or `build` (commands)."
        if self.build and not self.artifact:
            return "`build` needs `artifact`, the archive that the commands make."
        return None


def calls_rust(said: bool | None, commands: Iterable[Sequence[str]]) -> bool:
    """Say whether commands need Rust, by the `rust` key or else by what they call."""
    if said is not None:
        return said
    words = {word for command in commands for word in command}
    return bool({"cargo", "rustc"} & (words | placeholders.names(words)))


def read(kind: TaskKind, table: Mapping[str, Any], at: str) -> dict[str, Any]:
    """Return the fields of the kind's settings that `table` sets."""
    allowed = {name: each.placeholders for name, each in kind.keys.items() if each.placeholders}
    check_placeholders(table, allowed, at)
    values: dict[str, Any] = {}
    for name, raw in table.items():
        if name not in kind.keys:
            continue
        if reader := kind.keys[name].read:
            values[name] = reader(raw, f"{at}.{name}")
        elif isinstance(raw, float) and raw.is_integer():
            values[name] = int(raw)
        else:
            many = kind.settings.__dataclass_fields__[name].type == "Words"
            values[name] = frozen(axes.listed(raw) if many else raw)
    return values
