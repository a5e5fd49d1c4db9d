"""`cargo test`, whose programs are run by Rust's libtest."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import tomli

from sanmatrix import files, process
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.kinds.command.runners.base import Ran, Runner, StepCall
from sanmatrix.matrix.axes import listed
from sanmatrix.matrix.keys import Words
from sanmatrix.run.launch import Trace

_LINE = re.compile(
    r"test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\. (ok|FAILED|ignored)"
    r"(?:, (.*?))?(?: <([\d.]+)s>)?$"
)
_START = re.compile(r"^running (\d{1,9}) tests?$")
_END = re.compile(
    r"test result: \w+\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ignored; (\d{1,9}) measured"
)
_SELECTS = re.compile(
    r"-p|--(package|exclude$|exclude=|manifest-path|lib|bin|test(s|=|$)|doc|example|bench)"
)
_OUTPUT = re.compile(r"---- (.+) stdout ----$")
_STATUSES = {"ok": Result.PASSED, "FAILED": Result.FAILED, "ignored": Result.SKIPPED}
# `#[test]` wraps the function in a closure, which libtest calls through this function.
_ENTRY = re.compile(r"test::__rust_begin_short_backtrace")
_CLOSURE = re.compile(r"(?!core::)\w+::([\w:#]+)::\{(?:\{closure\}|closure#0)\}")


def _has_own_harness(manifest: Path, kinds: Sequence[str]) -> bool:
    """Return whether a target of one of these kinds has `harness = false`."""
    try:
        tables = tomli.loads(files.read_text(manifest))
    except tomli.TOMLDecodeError:
        # Cargo would refuse it too, so it is a template or a test's input.
        return False
    targets = (target for kind in kinds for target in listed(tables.get(kind, [])))
    return any(isinstance(each, dict) and each.get("harness") is False for each in targets)


def _takes_options(call: StepCall) -> bool:
    """Say whether libtest's options can be added, which another harness would refuse."""
    if not call.calls("cargo", "test"):
        return False
    kinds = ["lib", "bin", "test", "example"]
    # `cargo test` runs benchmarks only if it is asked to.
    kinds += ["bench"] if {"--all-targets", "--benches", "--bench"} & {*call.argv} else []
    manifests = (Path(n) for n in files.walk(call.root, call.root) if n.endswith("Cargo.toml"))
    return not any(_has_own_harness(manifest, kinds) for manifest in manifests)


def _left_out(ran: Ran) -> Iterator[str]:
    """Yield the workspace's targets that hold tests, and that a plain `cargo test` did not run."""
    call, started = ran.call, {Path(p.program).name.rpartition("-")[0] for p in ran.seen.processes}
    if not (call.calls("cargo", "test") and started) or any(map(_SELECTS.match, call.argv)):
        return
    argv = [call.argv[0], "metadata", "--no-deps", "--offline", "--format-version=1"]
    done = process.run(argv, cwd=call.root, env=call.environment, timeout=60, output_limit=1 << 28)
    for package in json.loads(done.stdout)["packages"] if done.code == 0 else ():
        for target in package["targets"]:
            if target["test"] and target["name"].replace("-", "_") not in started:
                source = Path(target["src_path"])
                held = source.parent.rglob("*.rs") if source.stem in ("lib", "main") else [source]
                if any(files.find_all(path, rb"#\[(?:\w+::)*test\b") for path in held):
                    yield f"{package['name']}/{target['name']}"


def _pass_on(call: StepCall, words: Sequence[str]) -> None:
    call.argv += [*([] if "--" in call.argv else ["--"]), *words]


class Libtest(Runner):
    name = "libtest"
    isolates = False

    def prepare(self, call: StepCall) -> None:
        if "--" not in call.argv and _takes_options(call):
            _pass_on(call, ["-Zunstable-options", "--report-time"])

    def narrow(self, call: StepCall, selectors: Sequence[Words]) -> None:
        if _takes_options(call):
            exact = [] if "--exact" in call.argv else ["--exact"]
            _pass_on(call, [*exact, *(words[0] for words in selectors)])

    def unaccounted(self, ran: Ran, tests: Sequence[Test]) -> list[int]:
        return ran.unclosed(_START, _END)

    def tests(self, ran: Ran) -> list[Test]:
        if not any(ran.matches(_START)):
            return []
        lines = list(ran.matches(_LINE))
        outputs: dict[str, list[str]] = {}
        open_output: list[str] = []
        for text in ran.lines() if any(line[2] == "FAILED" for line in lines) else ():
            if (head := _OUTPUT.match(text)) or text == "failures:":
                open_output = outputs.setdefault(head[1], []) if head else []
            elif len(open_output) < 1000:
                open_output.append(text)
        tests = [
            self.test(
                line[1],
                _STATUSES[line[2]],
                float(line[4] or 0),
                message=line[3] or "",
                output="\n".join(outputs.get(line[1], ())),
                # rustdoc splits its arguments at the spaces in the name of an example.
                selector=() if " " in line[1] else (line[1],),
            )
            for line in lines
        ]
        # libtest prints nothing for a test that stops its program.
        owners = {self.owner(each, ()) for each in ran.seen.sightings if each.fatal}
        stopped = sorted(filter(None, owners - {test.name for test in tests}))
        tests += [self.test(name, Result.CRASH) for name in stopped]
        why = "cargo did not run this target. Try --workspace or --all-features"
        return tests + [
            self.test(n, Result.SKIPPED, message=why, selector=()) for n in _left_out(ran)
        ]

    def owner(self, trace: Trace, tests: Sequence[Test]) -> str | None:
        names = {test.name for test in tests}
        # libtest names each thread after its test.
        if trace.thread and trace.thread not in ("main", "<unnamed>"):
            return trace.thread
        for stack in trace.stacks:
            entry = next((at for at, function in enumerate(stack) if _ENTRY.match(function)), None)
            # An allocation's stack may be cut off before the entry.
            for function in reversed(stack[:entry]):
                if (found := _CLOSURE.match(function)) and (entry or found[1] in names):
                    return found[1]
        return None
