"""One question to alive-tv, and what its output says. Its exit code says almost nothing."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.judge.attempts import Answer, Said
from sanmatrix.llvm.tool import Sides
from sanmatrix.process import Ending, Finished

_SUMMARY = re.compile(
    r"^Summary:\n  (\d+) correct transformations\n  (\d+) incorrect transformations\n"
    r"  (\d+) failed-to-prove transformations\n  (\d+) Alive2 errors$",
    re.MULTILINE,
)
_ERROR = re.compile(r"^ERROR: (.*)", re.MULTILINE)
# The name is from native/proofs/results.cpp, which says why such a counterexample is no evidence.
LOCAL_RESULT = re.compile(r"\.from\.callee\S* = .*pointer\(local")
_ALWAYS_UB = "the source is always undefined behaviour"
_OUTPUT_KEPT = 20_000
NO_TIME = Answer(said=Said.TIMEOUT, reason="no time was left", timed_out=True)


def options(name: str, unroll: int, undef: bool) -> list[str]:
    # Without --always-verify, sides that merely print alike count as correct.
    words = ["--always-verify", f"--func={name}"]
    words += [f"--src-unroll={unroll}", f"--tgt-unroll={unroll}"] if unroll else []
    return words if undef else [*words, "--disable-undef-input"]


def _is_starved(done: Finished) -> bool:
    """Say whether alive-tv ran out of memory, or was killed as the system then does."""
    return done.code == -9 or bool(re.search(r"out of memory|bad_alloc", done.text, re.IGNORECASE))


def read(done: Finished) -> Answer:
    if done.ending in (Ending.TIMEOUT, Ending.MEMORY_LIMIT):
        limit = "time" if done.ending is Ending.TIMEOUT else "memory"
        return Answer(said=Said.TIMEOUT, reason=f"alive-tv reached the {limit} limit")
    if done.crashed and not _is_starved(done):
        reason = f"alive-tv crashed on it: {done.how}"
        return Answer(said=Said.INCONCLUSIVE, reason=reason, output=done.tail())
    text = done.stdout.decode(errors="replace").replace("\r\n", "\n")
    summaries = _SUMMARY.findall(text)
    if len(summaries) != 1 or done.code not in (0, 1) or done.ending is Ending.OUTPUT_LIMIT:
        if _is_starved(done):
            return Answer(said=Said.TIMEOUT, reason="alive-tv ran out of memory")
        reason = f"alive-tv gave no verdict (exit code {done.code})"
        return Answer(said=Said.BROKEN, reason=reason, output=done.tail())
    output = text if len(text) <= _OUTPUT_KEPT else "...\n" + text[-_OUTPUT_KEPT:]
    return replace(_verdict(text, *map(int, summaries[0])), output=output)


def _verdict(text: str, correct: int, wrong: int, unproved: int, errors: int) -> Answer:
    if (count := correct + wrong + unproved + errors) != 1:
        return Answer(said=Said.BROKEN, reason=f"alive-tv looked at {count} functions, not at one")
    # "Unsupported attribute" is printed for harmless ones too, so the counts decide.
    reasons = _ERROR.findall(text)
    last = reasons[-1].strip() if reasons else "no reason given"
    if correct:
        always_undefined = "WARNING: Source function is always UB" in text
        return Answer(said=Said.CORRECT, vacuous=_ALWAYS_UB * always_undefined)
    if wrong:
        return Answer(said=Said.WRONG, reason=last, local_result=bool(LOCAL_RESULT.search(text)))
    if errors and "Could not translate" in last:
        cause = " ".join(reasons[-2].split()) if len(reasons) > 1 else last
        return Answer(said=Said.UNTRANSLATABLE, reason=cause[:200])
    if "doesn't reach a return" in last:
        return Answer(said=Said.CUT_OFF, reason=last)
    if re.match(r"Timeout|Out of memory|SMT Error: .*(memory|canceled|timeout)", last):
        return Answer(said=Said.TIMEOUT, reason=f"the solver gave up: {last}")
    return Answer(said=Said.INCONCLUSIVE, reason=last)


@dataclass(frozen=True, kw_only=True)
class AliveTv:
    path: Path
    scratch: Path
    memory_mib: int
    # The answers so far, which a second attempt with more time need not ask for again.
    answers: dict[str, Answer] = field(default_factory=dict)
    # The reason of each question that it had no time for.
    late: list[str] = field(default_factory=list)

    def ask(
        self, sides: Sides, name: str, seconds: float, unroll: int, undef: bool, quiet: bool = False
    ) -> Answer:
        question = options(name, unroll, undef)
        # Its own limits bound one query, not the process.
        words = [*question, f"--smt-to={min(int(seconds * 1000) + 1, 2**31)}"]
        words += [f"--smt-max-mem={self.memory_mib}", *(["--quiet"] if quiet else [])]
        key = files.digest(sides, question)
        answer = self.answers.get(key) or self._run(sides, words, seconds)
        if answer.said is Said.TIMEOUT:
            self.late.append(answer.reason)
        else:
            self.answers[key] = answer
        return answer

    def _run(self, sides: Sides, words: list[str], seconds: float) -> Answer:
        if seconds <= 0:
            return NO_TIME
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            for file, text in zip(("src.ll", "tgt.ll"), sides, strict=True):
                Path(folder, file).write_bytes(text.encode())
            done = process.run(
                [str(self.path), *words, "src.ll", "tgt.ll"],
                cwd=Path(folder),
                timeout=seconds,
                memory_limit=self.memory_mib << 20,
                output_limit=256 << 20,
            )
        return read(done)
