"""The keys, options, tools and CI jobs of `reliability`, and what qualifies a release."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sanmatrix import globs
from sanmatrix.cases import discovery
from sanmatrix.cell import request as options
from sanmatrix.cell.kind import Kind, Tools, Workload, tools_for
from sanmatrix.cell.request import Request, count, option
from sanmatrix.errors import ConfigError, EvidenceError, UsageError, unknown
from sanmatrix.facts.extras import PROFILES, Profile
from sanmatrix.judge.probe_lines import FIELDS
from sanmatrix.judge.verdict import Record
from sanmatrix.matrix import Cell, Matrix, placeholders
from sanmatrix.matrix.keys import Words, key
from sanmatrix.matrix.settings import Settings, calls_rust

if TYPE_CHECKING:
    from sanmatrix.cell.running import AnyRun

_ROUND_SECONDS = 1
_BURST_SECONDS = 1
_WATCH_SECONDS = 120
_FILE_OR_COMMAND: dict[str, Any] = {
    "type": ["string", "array"],
    "minLength": 1,
    "minItems": 1,
    "items": {"type": "string"},
}


def _profiles(table: Mapping[str, Any], at: str) -> dict[str, Profile]:
    profiles = dict(PROFILES)
    for name, values in table.items():
        if name not in PROFILES and len(values) < 3:
            raise ConfigError(f"{at}.{name}: a new profile needs seconds, cycles and rounds.")
        counts = {k: value if k == "seconds" else int(value) for k, value in values.items()}
        profiles[name] = replace(PROFILES.get(name, PROFILES["ci"]), **counts)
    return profiles


def _table(types: Mapping[str, str]) -> dict[str, Any]:
    properties = {name: {"$ref": f"#/$defs/{each}"} for name, each in types.items()}
    return {"type": "object", "additionalProperties": False, "properties": properties}


@dataclass(frozen=True, kw_only=True)
class ReliabilitySettings(Settings):
    timeout: float = key(60, "seconds")
    inputs: Words = key((), "texts")
    probe: str | Words = key(
        "",
        placeholders=placeholders.CELL | {"dir"},
        title="A source file or command that reports its own counts.",
        **_FILE_OR_COMMAND,
    )
    watch: str | Words = key(
        "",
        placeholders=placeholders.CELL | {"dir"},
        title="A source file or command that works until it is stopped.",
        **_FILE_OR_COMMAND,
    )
    fields: Mapping[str, str] = key(
        {}, title="The probe's own names for its fields.", **_table(dict.fromkeys(FIELDS, "text"))
    )
    lifecycles: Words = key((), "names", title="Names that the probe's `cases` must have.")
    wrong_workload: str | None = key(None, "text", title="The workload that must be rejected.")
    profiles: Mapping[str, Profile] = key(
        PROFILES,
        read=_profiles,
        type="object",
        additionalProperties=_table({"seconds": "seconds", "cycles": "count", "rounds": "count"}),
        title="`seconds`, `cycles` and `rounds`, by profile.",
    )
    max_growth_mib: float = key(64, "seconds", title="The limit on resident growth.")

    @property
    def subject(self) -> str | Words:
        return self.probe or self.watch

    @property
    def subject_key(self) -> str:
        return "probe" if self.probe else "watch"

    @property
    def uses_rust(self) -> bool:
        return not isinstance(self.subject, str) and calls_rust(None, [self.subject])

    def problem(self) -> str | None:
        if self.watch and (self.probe or self.fields or self.lifecycles):
            return "`watch` takes the place of `probe`, `fields` and `lifecycles`. Remove one side."
        if self.include and not self.wrong_workload:
            return (
                "a task with workloads needs `wrong_workload`: a program that exits 0 but prints a "
                "wrong value, to show that such a workload is rejected."
            )
        return None


@dataclass(frozen=True, kw_only=True)
class ReliabilityRequest(Request):
    profile: str = option("ci", "smoke, ci (the default), soak or one of the task's")
    seconds: float | None = option(
        None, "the duration, in place of the profile's", type=options.seconds
    )
    cycles: int | None = option(None, "the probe's cycles, in place of the profile's", type=count)
    rounds: int | None = option(
        None, "the workloads' rounds, in place of the profile's", type=count
    )
    release: bool = option(False, "fail unless the run qualifies a release")


def is_endurance(matrix: Matrix, cell: Cell) -> bool:
    """Return whether a cell runs for the profile's whole duration."""
    candidates = [
        other
        for other in matrix.cells
        if (other.task, other.platform) == (cell.task, cell.platform)
        and (other.llvm, other.axes) == (cell.llvm, cell.axes)
        and other.sanitizer == "none"
        and other.opt != "O0"
    ]
    return cell in candidates and cell.threads == max(c.threads or 1 for c in candidates)


def seconds_of(matrix: Matrix, cell: Cell, whole: float) -> float:
    """Return how long a cell runs, if the profile's duration is `whole`."""
    if is_endurance(matrix, cell):
        return whole
    watched = cell.settings_as(ReliabilitySettings).watch
    return min(whole, PROFILES["ci"].seconds) if watched else _BURST_SECONDS


def one_file(matrix: Matrix, cell: Cell, name: str) -> str | None:
    """Return the file of `probe`, `watch` or `wrong_workload`, if that key names one."""
    pattern = getattr(cell.settings, name)
    if not (pattern and isinstance(pattern, str)):
        return None
    found = globs.find(matrix.root, [pattern], cell.key(name))
    if len(found) > 1:
        raise ConfigError(f"{cell.key(name)}: it must name one file, and matches {len(found)}.")
    return found[0]


class ReliabilityKind(Kind):
    name = "reliability"
    settings = ReliabilitySettings
    shared_keys = (
        *("include", "exclude", "sources", "runtime", "controls", "memory_mib"),
        *("cwd", "env", "threads_env", "options", "suppressions", "pass_over"),
        *("heaps", "collect_every"),
    )
    required_keys = ("probe",)
    instead = "watch"
    request = ReliabilityRequest
    shared_options = ("output",)

    def tools(self, matrix: Matrix, cell: Cell, request: Request) -> Tools:
        keys = ("probe", "watch", "wrong_workload")
        named = filter(None, (one_file(matrix, cell, name) for name in keys))
        sources = [*named, *discovery.program_ids(matrix, cell)]
        return tools_for(
            matrix, cell, sources, cargo=cell.settings_as(ReliabilitySettings).uses_rust
        )

    def workload(
        self, matrix: Matrix, cell: Cell, files: int, event: str, profile: str
    ) -> Workload:
        profiles, lasts = cell.settings_as(ReliabilitySettings).profiles, is_endurance(matrix, cell)
        if profile not in profiles:
            raise UsageError(
                f"--profile: tasks.{cell.task}: {unknown('profile', profile, profiles)}"
            )
        # The workflow splits `args` at spaces, and knows no quoting.
        if not re.fullmatch(r"\w[\w.+-]*", profile):
            raise UsageError(
                f'--profile: rename "{profile}" to one word of letters, digits and dashes.'
            )
        return Workload(
            # A watched program may run twice as long, and then again for its controls.
            seconds=files * profiles[profile].rounds * _ROUND_SECONDS
            + (_WATCH_SECONDS if cell.settings_as(ReliabilitySettings).watch else 0),
            duration=profiles[profile].seconds if lasts else 0,
            profile=profile,
            release=lasts and event == "release",
        )

    def check_plan(self, matrix: Matrix, cells: Sequence[Cell], event: str) -> None:
        soaked = {cell.platform for cell in cells if is_endurance(matrix, cell)}
        lacking = sorted({cell.platform for cell in cells} - soaked)
        if lacking and event == "release":
            raise ConfigError(
                f"{matrix.path.name}: a release would not soak on {', '.join(lacking)}. Give a "
                'reliability task an endurance cell there that is on "release": sanitizer "none", '
                "an opt other than O0, and the largest `threads`."
            )

    def conclude(self, run: AnyRun, record: Record) -> None:
        from sanmatrix.judge.endurance import qualifies

        run.journal.about["facts"] = replace(record.endurance, qualifies_release=qualifies(record))

    def check_session(self, request: ReliabilityRequest, records: Sequence[Record]) -> None:
        if request.release and not any(each.endurance.qualifies_release for each in records):
            raise EvidenceError(
                "no record qualifies a release: an unsanitized, optimised cell must reach the "
                "duration and the counts of the soak profile"
            )
