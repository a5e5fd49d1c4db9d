"""Finds a project's loose test programs, and the sources and headers that they need."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sanmatrix import files
from sanmatrix.compile.suffixes import HEADERS, SUFFIXES

_NOT_THE_PROJECT = re.compile(r"\..*|build|target|node_modules|CMakeFiles|site-packages|venv")
_TEST = re.compile(r"(?<![a-z])(unit)?(test(s|suite|ing)?|specs?|checks?)(?![a-z])|(^|/)t/", re.I)
_ASIDE = re.compile(r"(^|/)(examples?|samples?|demos?|bench\w*|fuzz\w*|docs?|tools)/", re.I)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_NOT_CODE = re.compile(r'//.*|/\*[\s\S]*?\*/|\'\\?.\'|"(?:\\.|[^"\\\n])*"')
_C_MAIN = re.compile(r"\b(?:int|auto)\s+main\s*\([^;{]*\{")
_MAIN = {"c": _C_MAIN, "c++": _C_MAIN, "rust": re.compile(r"\bfn\s+main\s*\(")}
_IR_MAIN = re.compile(r'^define\b[^@\n]*@"?main"?\(', re.MULTILINE)

Texts = Mapping[PurePosixPath, str]


@dataclass(frozen=True, kw_only=True)
class Survey:
    programs: list[PurePosixPath]
    sources: list[PurePosixPath]
    header_folders: list[PurePosixPath]
    needs_libm: bool


def read(path: Path) -> str:
    """The text of a regular file; nothing for what is absent, unreadable or a pipe."""
    try:
        return files.read_text(path) if path.is_file() else ""
    except OSError:
        return ""


def _files(root: Path) -> Iterator[PurePosixPath]:
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if not _NOT_THE_PROJECT.fullmatch(name)]
        for path in (Path(folder, name) for name in names if not name.startswith(".")):
            yield PurePosixPath(path.relative_to(root).as_posix())


def texts_named(root: Path, pattern: str) -> Texts:
    """The project's files whose names match, in any folder."""
    found = (path for path in sorted(_files(root)) if re.fullmatch(pattern, path.name))
    return {path: read(root / path) for path in found}


def looks_like_a_test(path: str) -> bool:
    return bool(_TEST.search(path)) and not _ASIDE.search(path) and "bench" not in path.lower()


def _has_main(path: PurePosixPath, text: str) -> bool:
    language = SUFFIXES.get(path.suffix, "")
    if language in _MAIN:
        return "main" in text and bool(_MAIN[language].search(_NOT_CODE.sub(" ", text)))
    return path.suffix == ".ll" and bool(_IR_MAIN.search(text))


def _includes(texts: Texts) -> Iterator[tuple[PurePosixPath, PurePosixPath | None]]:
    """Each project file that is included, with the folder that must be searched to find it."""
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


def survey(root: Path) -> Survey:
    code = (path for path in sorted(_files(root)) if path.suffix in (*SUFFIXES, *HEADERS))
    texts = {path: text for path in code if (text := read(root / path))}
    mains = [path for path, text in texts.items() if _has_main(path, text)]
    tests = [path for path in mains if _TEST.search(str(path))]
    includes = list(_includes(texts))
    not_library = {*mains, *(path for path, _ in includes)}
    sources = [
        path
        for path in texts
        if SUFFIXES.get(path.suffix) in ("c", "c++")
        and path not in not_library
        and not _ASIDE.search(str(path))
    ]
    return Survey(
        programs=tests or mains,
        sources=sources,
        header_folders=sorted({folder for _, folder in includes if folder}),
        needs_libm=any("<math.h>" in text for text in texts.values()),
    )
