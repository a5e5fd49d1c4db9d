"""Measures which lines the sanitized runs reached, with LLVM's source-based coverage."""

from __future__ import annotations

import bisect
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.errors import ToolError
from sanmatrix.facts.coverage import FileCoverage, Function
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.workspace import Workspace

_HAS_COUNTERS = rb"__llvm_covmap|\.lcovmap"


def _run(llvm: Llvm, space: Workspace, tool: str, command: str, words: Iterable[str]) -> bytes:
    # There may be more files than a command line holds.
    listing = space.new_scratch() / "words"
    quoted = (word.replace("\\", "\\\\").replace('"', '\\"') for word in words)
    listing.write_bytes(os.fsencode("".join(f'"{word}"\n' for word in quoted)))
    argv = [str(llvm.tool(tool)), command, f"@{listing}"]
    done = process.run(argv, cwd=space.root, timeout=3600, output_limit=1 << 32)
    if not done.ok:
        raise ToolError(f"cannot measure coverage: {tool} says: {os.fsdecode(done.stderr)[-600:]}")
    return done.stdout


def _parts(llvm: Llvm, space: Workspace, path: Path) -> Iterator[Path]:
    """Yield a file, or an archive's members: llvm-cov skips all if one has no counters."""
    if path.suffix not in (".a", ".lib"):
        yield path
        return
    names = Counter(os.fsdecode(_run(llvm, space, "llvm-ar", "t", [str(path)])).splitlines())
    for copy in range(1, max(names.values(), default=0) + 1):
        folder = space.new_scratch()
        same = [name for name, count in names.items() if count >= copy]
        _run(llvm, space, "llvm-ar", "xN", [f"--output={folder}", str(copy), str(path), *same])
        yield from sorted(folder.iterdir())


def read_lcov(text: str) -> Iterator[tuple[str, FileCoverage]]:
    for section in text.split("end_of_record"):
        rows = [
            (tag, rest) for tag, _, rest in (line.partition(":") for line in section.splitlines())
        ]
        counts = {int(a): b for a, b, *_ in (rest.split(",") for tag, rest in rows if tag == "DA")}
        calls = {b: a for a, b in (rest.split(",", 1) for tag, rest in rows if tag == "FNDA")}
        starts = [(int(a), b) for a, b in (rest.split(",", 1) for tag, rest in rows if tag == "FN")]
        lines, ends = sorted(counts), [*sorted({line for line, _ in starts}), 1 << 32]
        functions = [
            Function(
                # A static function's name follows its file's.
                name=name.replace(";", ":").rpartition(":")[2],
                line=line,
                size=bisect.bisect_left(lines, ends[bisect.bisect(ends, line)])
                - bisect.bisect_left(lines, line),
                reached=calls.get(name, "0") != "0",
            )
            for line, name in starts
        ]
        hit = {line for line, count in counts.items() if count != "0"}
        for path in (rest for tag, rest in rows if tag == "SF" and counts):
            yield path, FileCoverage.of(hit, set(counts), functions)


def measure(
    llvm: Llvm,
    space: Workspace,
    binaries: Sequence[Path],
    folders: Sequence[Path],
    wanted: Callable[[str], bool],
) -> dict[str, FileCoverage]:
    """Return the coverage of `binaries`, from the counts that runs left in `folders`."""
    parts = (part for path in dict.fromkeys(binaries) for part in _parts(llvm, space, path))
    counting = [path for path in parts if files.find_all(path, _HAS_COUNTERS)]
    if not counting:
        return {}
    # With an empty profile first, no counts at all, or a torn file, are no failure.
    empty, merged = (space.new_scratch() / name for name in ("empty.proftext", "all.profdata"))
    empty.touch()
    profiles = [empty, *(path for folder in folders for path in sorted(folder.glob("*.profraw")))]
    words = ["--sparse", "--failure-mode=all", f"--output={merged}", *map(str, profiles)]
    _run(llvm, space, "llvm-profdata", "merge", words)
    words = ["--format=lcov", f"--instr-profile={merged}", *(f"--object={p}" for p in counting)]
    text = os.fsdecode(_run(llvm, space, "llvm-cov", "export", words))
    named = ((files.relative(path, space.root), file) for path, file in read_lcov(text))
    found = {name: file for name, file in named if wanted(name)}
    plain = llvm.demangled(each.name for file in found.values() for each in file.functions)
    return {
        name: replace(file, functions=tuple(replace(f, name=plain[f.name]) for f in file.functions))
        for name, file in found.items()
    }


def of_unbuilt(path: Path) -> FileCoverage | None:
    """Estimate the missed lines of a source with functions that nothing has built."""
    text = files.read_text(path) if SUFFIXES.get(path.suffix) in ("c", "c++", "rust") else ""
    lines = {number for number, line in enumerate(text.split("\n"), 1) if re.search("[;{}]", line)}
    return FileCoverage.of(set(), lines, ()) if re.search(r"\)[^;(){}]*\{", text) else None
