"""Builds the files that a program links: `sources`, a compiler's `link`, and a case's own."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.compile import flags
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.suffixes import LINKED_AS_IS, SUFFIXES
from sanmatrix.errors import ConfigError
from sanmatrix.frontends.clang import Clang, ClangCxx
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.frontends.ir import Ir
from sanmatrix.process import schedule

_COMPILERS = {each.name: each for each in (Clang, ClangCxx, Ir)}


def build(config: BuildConfig, words: Iterable[str], key: str) -> Linkage:
    """Compile the sources among `words` like programs, and pass the rest to the linker."""
    root = config.space.root
    sources: list[tuple[str, Path]] = []
    libraries: list[str] = []
    prebuilt: list[Path] = []
    given: list[str] = []
    for word, is_flag in flags.apart(words):
        if is_flag:
            libraries.append(word)
            given.append(word)
            continue
        for path in globs.find_paths(root, [word], key):
            if (language := SUFFIXES.get(path.suffix, "")) in _COMPILERS:
                sources.append((language, path))
            elif path.suffix in LINKED_AS_IS:
                libraries.append(str(path))
                prebuilt += [] if config.runtime and path == config.runtime.path else [path]
            else:
                raise ConfigError(
                    f"{key}: {files.relative(path, root)} is not C, C++, LLVM IR or a library. "
                    "Build it in a `runtime` task."
                )
    more = flags.without_linker(given)
    compilers = {name: _COMPILERS[name](config).with_flags(more) for name in dict(sources)}
    jobs = config.space.jobs
    built = schedule.mapped(lambda each: compilers[each[0]].build_object(each[1]), sources, jobs)
    return Linkage(
        objects=tuple(str(each.path) for each in built),
        libraries=tuple(libraries),
        cxx="c++" in compilers,
        units=tuple(unit for each in built for unit in each.units),
        languages=tuple(compilers),
        compiles=tuple(argv for each in built for argv in each.compiles),
        prebuilt=tuple(prebuilt),
    )
