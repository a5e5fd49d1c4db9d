"""What a program or a library of a project's own build is made of, read from the file itself."""

from __future__ import annotations

import collections
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile import flags, opt_outs, stamps
from sanmatrix.compile.stamps import Stamp, Stamps
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.compile.target import Target
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.llvm.preparing import Prepared
from sanmatrix.workspace import Workspace

# An absolute symbol with no address: the name of an object's file, or one of the wrapper's.
_FILE_SYMBOL = re.compile(rb"^0+ (?:a|A(?= sanmatrix-)) (.+)$", re.MULTILINE)
# Cargo answers for rustc's objects. Link-time optimisation merges stamped objects into the last.
_NO_OBJECT_OF_CC = re.compile(r".*-cgu\.\d+(\.rcgu\.o)?|[0-9a-z]{24,26}(\.rcgu\.o)?|ld-temp\.o")
_MERGED = "ld-temp.o"
_OFF = "disable_sanitizer_instrumentation"
# The linker finds these through scripts, or rustc brings a copy.
_HELPERS = ("libc_nonshared.a", "libgcc.a", "libgcc_eh.a")


@dataclass(frozen=True, kw_only=True)
class Contents:
    # Its path from the root.
    name: str
    stamps: Stamps
    # The objects in it that have no stamp and are not the toolchain's. None if it has no symbols.
    unstamped: tuple[str, ...] | None
    # Whether its symbols show that it has no object of the task's `runtime`.
    lacks_runtime: bool = False


def file_symbols(target: Target, paths: Sequence[str | Path]) -> list[str] | None:
    argv = [target.tools.llvm.tool("llvm-nm"), "--debug-syms", "--no-sort", "--quiet", *paths]
    printed = process.run(argv, timeout=600, output_limit=1 << 32).stdout
    return list(map(os.fsdecode, _FILE_SYMBOL.findall(printed))) if printed else None


def _toolchain_files(target: Target, space: Workspace) -> collections.Counter[str]:
    """Return the file symbols of all that clang adds to a link by itself."""
    llvm, given = target.tools.llvm, [*target.link_flags, "-fprofile-instr-generate"]

    def listed(folder: Path) -> None:
        def clang(*words: str) -> process.Finished:
            return process.run([llvm.tool("clang++"), *given, *words], env=space.env, timeout=60)

        link = [word for argv in flags.planned(clang("-###", os.devnull).stderr) for word in argv]
        link += [clang(f"-print-file-name={name}").text.strip() for name in _HELPERS]
        link += map(str, llvm.runtimes("builtins*.a"))
        paths = [w for w in dict.fromkeys(link) if w.endswith((".a", ".o")) and os.path.isfile(w)]
        # GNU ld gives an object that names no source a symbol with its own name.
        names = [*(file_symbols(target, paths) or ()), *map(os.path.basename, paths)]
        files.write_json(folder / "files.json", names)

    name = f"linked-names-{files.digest(llvm.identity, given)[:12]}"
    folder = target.tools.store.ensure(name, "the list of what clang links", listed)
    return collections.Counter(json.loads((folder / "files.json").read_bytes()))


class ContentsReader:
    def __init__(self, target: Target, space: Workspace, beside: Path | None = None) -> None:
        """Make a reader that leaves out the objects of the archive `beside`."""
        self._target, self._space, self._beside = target, space, beside

    @functools.cached_property
    def _beside_files(self) -> list[str]:
        return (file_symbols(self._target, [self._beside]) or []) if self._beside else []

    @functools.cached_property
    def _others(self) -> collections.Counter[str]:
        return _toolchain_files(self._target, self._space) + collections.Counter(self._beside_files)

    @functools.cached_property
    def _of_the_archive(self) -> Stamps:
        return stamps.read(self._beside) if self._beside else Stamps()

    def stamps_of(self, path: Path) -> Stamps:
        found, theirs = stamps.read(path), self._of_the_archive
        own = found.objects - theirs.objects
        tags = (found.tags - theirs.tags) | {each.tag for each in own}
        return replace(found, objects=own, tags=frozenset(tags))

    def read(self, path: Path, name: str) -> Contents:
        found, symbols = self.stamps_of(path), file_symbols(self._target, [path])
        if symbols is None:
            return Contents(name=name, stamps=found, unstamped=None)
        stamped = collections.Counter(each.file for each in found.objects)
        left = collections.Counter(symbols) - self._others - stamped
        left.update(name for each in found.objects for name in each.assembled)
        names = (
            files.relative(each.removeprefix(stamps.ASSEMBLED), self._space.root)
            for each in left
            if not _NO_OBJECT_OF_CC.fullmatch(each)
        )
        lacks = bool(self._beside_files) and {*self._beside_files, _MERGED}.isdisjoint(symbols)
        unstamped = tuple(sorted(names))
        return Contents(name=name, stamps=found, unstamped=unstamped, lacks_runtime=lacks)


def _objects_of(source: str) -> tuple[str, ...]:
    """Return the names that build systems give to the object of a source."""
    name = os.path.basename(source)
    return f"{os.path.splitext(name)[0]}.o", f"{name}.o"


def unstamped_units(contents: Contents) -> Iterator[Unit]:
    for name in contents.unstamped or ():
        aliases = (*_objects_of(name), contents.name)
        yield Unit(name=name, origin=Origin.UNKNOWN, aliases=aliases, unstamped=True)


def of_ir(target: Target, name: str, origin: Origin, given: Sequence[str], facts: Prepared) -> Unit:
    """Return the unit of a module that has been prepared for a sanitizer."""
    return Unit(
        name=name,
        origin=origin,
        language="ir",
        flags=tuple(given),
        unmarked=tuple(facts.unmarked),
        optnone=tuple(facts.optnone),
        switched_off=tuple((f"{name}: {function}", _OFF) for function in facts.switched_off),
        constructs=tuple(facts.constructs),
        unread=target.plugin.lack,
    )


def units(target: Target, space: Workspace, found: Iterable[Stamp], work: Path) -> Iterator[Unit]:
    """Yield a unit for each stamp. What lies in `work` or outside the root is generated."""
    for stamp in found:
        name, path = files.relative(stamp.source, space.root), stamp.source
        if stamp.facts:
            # A module that was caught has only its name to be known by.
            name = path.name if path.is_relative_to(f"{work}.cc") else name
            prepared = Prepared(**json.loads(stamp.facts))
            made = of_ir(target, name, Origin.GENERATED, stamp.flags, prepared)
            yield replace(made, annotations=stamp.symbols)
            continue
        own = path.is_relative_to(space.root) and not path.is_relative_to(work)
        yield replace(
            opt_outs.unit(target, space, path, stamp.flags, stamp.folder, stamp.suspect),
            origin=Origin.SOURCE if own else Origin.GENERATED,
            language=SUFFIXES.get(path.suffix),
            aliases=_objects_of(name),
            annotations=stamp.symbols,
        )
