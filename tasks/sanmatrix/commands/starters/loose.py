"""Test programs that no build system runs, and the sources and headers that they need."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from sanmatrix import globs
from sanmatrix.commands.starters import survey
from sanmatrix.commands.starters.task import Proposal, array, word
from sanmatrix.compile.suffixes import HEADERS, SUFFIXES
from sanmatrix.errors import plural

_PROGRAMS = """\
# Each file is built and run. It passes if it exits 0 with no sanitizer report, and prints
# what <file>.expected holds, if there is one.
kind = "programs"
"""
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_NOT_CODE = re.compile(r'//.*|/\*[\s\S]*?\*/|\'\\?.\'|"(?:\\.|[^"\\\n])*"')
_C_MAIN = re.compile(r"\b(?:int|auto)\s+main\s*\([^;{]*\{")
_MAIN = {"c": _C_MAIN, "c++": _C_MAIN, "rust": re.compile(r"\bfn\s+main\s*\(")}
_IR_MAIN = re.compile(r'^define\b[^@\n]*@"?main"?\(', re.MULTILINE)


def _has_main(path: PurePosixPath, text: str) -> bool:
    language = SUFFIXES.get(path.suffix, "")
    if language in _MAIN:
        return "main" in text and bool(_MAIN[language].search(_NOT_CODE.sub(" ", text)))
    return path.suffix == ".ll" and bool(_IR_MAIN.search(text))


def _includes(texts: survey.Texts) -> Iterator[tuple[PurePosixPath, PurePosixPath | None]]:
    """Yield each included file of the project, with the folder that -I must name for it."""
    by_name: dict[str, list[PurePosixPath]] = {}
    for path in texts:
        by_name.setdefault(path.name, []).append(path)
    for path, text in texts.items():
        for quoted, angled in _INCLUDE.findall(text):
            name = PurePosixPath(quoted or angled)
            beside = PurePosixPath(Path(os.path.normpath(path.parent / name)).as_posix())
            if quoted and beside in texts:
                yield beside, None
                continue
            depth = len(name.parts)
            for found in by_name.get(name.name, ()):
                # A stand-in for a system header, such as compat/stdint.h, must not hide that one.
                public = quoted or depth > 1 or found.parent.name in ("include", "inc", "src")
                if public and found.parts[-depth:] == name.parts:
                    yield found, PurePosixPath(*found.parts[:-depth])
                    break


def _literal(path: PurePosixPath) -> str:
    """Return a glob for this path. TOML cannot spell a byte that is not UTF-8."""
    return re.sub(r"[\ud800-\udfff]", "?", globs.escape(str(path)))


def _patterns(root: Path, paths: Sequence[PurePosixPath]) -> list[str]:
    """Return globs for the paths, with a wildcard wherever that matches nothing else."""
    groups: dict[str, list[PurePosixPath]] = {}
    for path in paths:
        wildcard = str(PurePosixPath(_literal(path.parent), f"*{path.suffix}"))
        groups.setdefault(wildcard, []).append(path)
    patterns: list[str] = []
    for wildcard, group in groups.items():
        exact = len(globs.expand(wildcard, root)) == len(group)
        patterns += [wildcard] if exact else map(_literal, group)
    return patterns


def propose(root: Path, *, any_main: bool) -> Proposal:
    """Propose a `programs` task. With `any_main`, a program need not be named like a test."""
    code = survey.texts_named(root, f"(?s).*({'|'.join(map(re.escape, [*SUFFIXES, *HEADERS]))})")
    texts = {path: text for path, text in code.items() if text}
    mains = [path for path, text in texts.items() if _has_main(path, text)]
    programs = [path for path in mains if survey.TEST.search(str(path))] or mains * any_main
    if not programs:
        return Proposal(
            found="no build system and no program with a `main`",
            toml=f'{_PROGRAMS}include = ["tests/*.c"]\n',
            guess="Edit `include` in matrix.toml so that it names your test programs.",
            has_tests=False,
        )
    includes = list(_includes(texts))
    not_library = {*mains, *(path for path, _ in includes)}
    sources = [
        path
        for path in texts
        if SUFFIXES.get(path.suffix) in ("c", "c++")
        and path not in not_library
        and not survey.ASIDE.search(str(path))
    ]
    header_folders = sorted({folder for _, folder in includes if folder})
    toml = _PROGRAMS + array("include", _patterns(root, programs))
    if sources:
        toml += "# Built once a cell, and linked into each program.\n"
        toml += array("sources", _patterns(root, sources))
    flags = [f"-I{PurePosixPath('{root}', word(folder))}" for folder in header_folders]
    flags += ["-lm"] if any("<math.h>" in text for text in texts.values()) else []
    toml += array("flags", flags) if flags else ""
    toml += 'timeout = 10  # seconds a program\n# cwd = "{root}"  # default: a scratch folder\n'
    # UBSan is a part of clang's C and C++ front end.
    only_others = all(path.suffix in (".rs", ".ll") for path in programs)
    return Proposal(
        found=f"{plural(len(programs), 'program')} with a `main`",
        toml=toml,
        sanitizer="asan" if only_others else "asan+ubsan",
        guess="Nothing says how they are built: check `include`, `sources` and `flags`.",
    )
