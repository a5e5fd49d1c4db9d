"""A compiler's `setup`: the commands that build the compiler itself."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, freshness, globs
from sanmatrix.compile import environment
from sanmatrix.compile.build import Build, BuildError, files_named
from sanmatrix.compile.contents import file_symbols
from sanmatrix.compile.suffixes import HEADERS, SUFFIXES
from sanmatrix.compile.target import Target
from sanmatrix.errors import ToolError
from sanmatrix.events import Note
from sanmatrix.facts.gaps import GapKind
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.frontends.unjudged import say_reports
from sanmatrix.matrix import Compiler, placeholders
from sanmatrix.sanitizers import options

_TIMEOUT = 4 * 3600


def _is_sanitized(compiler: Compiler, target: Target) -> bool:
    return compiler.sanitize and bool(target.sanitizer.tools) and not target.emulated


def _place(compiler: Compiler, config: BuildConfig) -> tuple[Path, bool]:
    """Return the compiler's `{setup}` folder, and whether other cells have another."""
    target, space = config.target, config.space
    values = target.placeholders(space)
    used = placeholders.names(word for command in compiler.setup for word in command)
    varies = [
        placeholders.fill(f"{{{name}}}", values)
        for name in sorted(used & {*placeholders.AXIS, *target.axes} - {"root"})
    ]
    # It is built with the cell's clang, and often against its LLVM.
    varies += [config.cell.words["llvm"]] if config.cell.llvm else []
    if _is_sanitized(compiler, target):
        varies += [target.sanitizer.name, target.opt, str(target.coverage)]
    name = compiler.name + (f"-{files.digest(varies)[:8]}" if varies else "")
    return space.folders.working / "setup" / name, bool(varies)


def own_build(compiler: Compiler, config: BuildConfig) -> OwnBuild | None:
    """Return the build of a sanitized compiler, without the task's flags and variables."""
    if not _is_sanitized(compiler, config.target):
        return None
    cell, folder = config.cell, _place(compiler, config)[0]
    cell = replace(cell, settings=replace(cell.settings, flags=(), rustflags=(), env={}))
    values = {**config.values, "dir": str(folder)}
    own = OwnBuild(replace(config, cell=cell, values=values, runtime=None), rust=compiler.uses_rust)
    own.name = f"{compiler.name}-setup"
    return own


def _doubt_its_programs(compiler: Compiler, config: BuildConfig) -> None:
    """Make a gap of a program in the project that is older than its source, or than a header."""
    root = config.space.root
    words = (word.replace("{root}/", "") for command in compiler.build for word in command[:1])
    for program in (each for each in files_named(words, root) if each.is_relative_to(root)):
        names, built = {*(file_symbols(config.target, [program]) or ())}, program.stat().st_mtime_ns
        tree = freshness.tree(root) if names else {}
        is_the_projects = any(Path(name).name in names for name in tree)
        for name, (_, written, _) in tree.items() if is_the_projects else ():
            if (Path(name).name in names or name.endswith(HEADERS)) and written > built:
                what = f"{name} is newer. Have the compiler's `setup` build it whole"
                config.space.not_checked(GapKind.MAYBE_STALE, what, files.relative(program, root))
                break


def run(compiler: Compiler, at: str, config: BuildConfig, own: OwnBuild | None) -> Path:
    """Run the commands unless they are known to be done, and return their folder, `{setup}`."""
    target, space, cache = config.target, config.space, config.cache
    root, values = space.root, target.placeholders(space)
    folder, varies = _place(compiler, config)
    if not compiler.setup:
        _doubt_its_programs(compiler, config)
        return folder
    values = {**values, "dir": str(folder), "setup": str(folder)}
    commands = [placeholders.fill_words(command, values) for command in compiler.setup]
    env = target.plain_environment(space.env, rust=compiler.uses_rust)
    sources = globs.digest(root, compiler.setup_inputs, f"{at}.setup_inputs")
    key: list[object] = [commands, environment.key(env), target.tools.llvm.identity, sources]
    key += [own.identity] if own else []
    # A later cell that reuses the set-up reads them too.
    reports = folder / ".reports"
    env |= own.env | options.unjudged(reports / "log") if own else {}
    key.append("" if compiler.setup_inputs else cache.run)

    log = space.results / f"setup-{compiler.name}.log"

    def make(build: Build) -> Path:
        build.by_lists = True
        space.emit(Note(f"setting up {compiler.name}"))
        files.fresh_folder(reports)
        try:
            for command in commands:
                build.run(command, timeout=_TIMEOUT)
        except BuildError as error:
            raise ToolError(f"{at}.setup: {error}\n{error.kept(log, root)}") from None
        finally:
            files.write_atomic(log, build.log)
        return folder

    with contextlib.ExitStack() as stack:
        lock = f"setup-{compiler.name}"
        # A cell that compares two levels sets the compiler up for each.
        if lock not in space.held:
            stack.enter_context(space.locked(lock, f"the set-up of {compiler.name}"))
        # One stamp for all variants: they may write to the same place outside their folders.
        stamps = folder.with_name(f"{compiler.name}.stamps")
        # A makefile that lacks an input would leave the old compiler in place. Only a narrowed
        # run trusts it, and only to know its sources.
        inputs = globs.inputs(root, compiler.setup_inputs, f"{at}.setup_inputs")
        others = freshness.digests(root / n for n in inputs if Path(n).suffix not in SUFFIXES)
        marks = [folder / f".inputs-{files.digest(each)[:16]}" for each in (sources, others)]
        if not marks[cache.trusting].exists():
            files.fresh_folder(stamps)
            files.fresh_folder(folder)
            for mark in marks:
                mark.touch()
        if own:
            own.wrapper.install(space)
        cache.build_in_place(stamps, key, Build(folder, root, env), make)
        say_reports(space, f"{at}.setup", "", reports)
        _doubt_its_programs(compiler, config)
        if varies or not compiler.setup_inputs:
            # Another cell would run the commands again, and rewrite the compiler under this one.
            space.cleanup.push(stack.pop_all())
            space.held.add(lock)
    return folder
