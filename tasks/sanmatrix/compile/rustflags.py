"""The flags that rustc gets: the cell's, the task's, and those of Cargo's configuration."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile import flags
from sanmatrix.compile.target import Target
from sanmatrix.errors import ToolError
from sanmatrix.facts.gaps import GapKind
from sanmatrix.matrix import Settings, placeholders
from sanmatrix.sanitizers.table import Trait
from sanmatrix.workspace import Workspace

SEPARATOR = "\x1f"

_PROBE_MANIFEST = (
    '[package]\nname = "probe"\nversion = "0.0.0"\n[lib]\npath = "lib.rs"\n[workspace]\n'
)
_PROBE_SCRIPT = """fn main() {
    let flags = std::env::var("CARGO_ENCODED_RUSTFLAGS").unwrap();
    std::fs::write("flags", flags).unwrap();
    std::process::exit(1);
}
"""


def with_edition(words: list[str]) -> list[str]:
    given = any(word.startswith("--edition") for word in words)
    return words if given else ["--edition=2021", *words]


def sysroot(target: Target, env: Mapping[str, str]) -> Path | None:
    """Return the cell's standard library, built if need be, or None if rustc's will do."""
    tools, triple = target.tools, target.platform.rust_target
    checked = target.sanitizer.rust if tools.pins.rust.build_std else None
    if not checked and triple == tools.rust.host:
        return None
    return tools.rust_sysroot(triple, checked, target.plain_environment(env, rust=True))


def of_cell(target: Target, space: Workspace) -> list[str]:
    tools, sanitizer = target.tools, target.sanitizer.rust
    words = [f"-Copt-level={target.opt[1:]}", "-Cdebuginfo=1", "-Cstrip=none"]
    words += ["-Cforce-frame-pointers=yes", *([f"-Zsanitizer={sanitizer}"] if sanitizer else [])]
    words += ["-Zub-checks=yes"] if target.sanitizer.having(Trait.FRONT_END_CHECKS) else []
    if target.sanitizer.having(Trait.PROMISES) or target.heaps:
        words += _observed(target, space)
    if folder := sysroot(target, space.env):
        words += ["--sysroot", str(folder)]
    if sanitizer:
        tools.used["rust"]["std_instrumented"] = tools.pins.rust.build_std
    if sanitizer and not tools.pins.rust.build_std:
        space.not_checked(
            GapKind.UNCHECKED_CODE, "tools.rust.build_std is false", "Rust's standard library"
        )
        words.append("-Cunsafe-allow-abi-mismatch=sanitizer")
    # clang's sanitizer runtime serves all languages; two runtimes in one program do not link.
    words += ["-Zexternal-clangrt"] if sanitizer else []
    if target.platform.system == "windows":
        return words + [f"-Clink-arg={word}" for word in _clangs_asan(target, space)]
    if target.platform.system == "macos" and target.sanitizer.tools:
        # Otherwise rustc passes -nodefaultlibs, with which clang adds no runtime there.
        words.append("-Cdefault-linker-libraries=yes")
    words += [f"-Clinker={tools.llvm.tool('clang')}"]
    return words + [f"-Clink-arg={flag}" for flag in target.link_flags]


def _observed(target: Target, space: Workspace) -> list[str]:
    """Return the flags that load our plugin into rustc, if their LLVMs are the same."""
    rust, llvm = target.tools.rust, target.tools.llvm
    said = process.run([rust.rustc, "-vV"], env={**space.env, **rust.env}, timeout=60).text
    if f"LLVM version: {llvm.major}." in said:
        # rustc would inline a heap's functions before any pass sees them.
        return [f"-Zllvm-plugins={target.plugin.path}", *["-Zinline-mir=no"] * bool(target.heaps)]
    blind = "the described heaps do" if target.heaps else "irsan does"
    what = f"{blind} not see what it does, since rustc's LLVM is not {llvm.major}"
    space.not_checked(GapKind.UNCHECKED_PROMISE, what, "Rust")
    return []


def _clangs_asan(target: Target, space: Workspace) -> list[str]:
    """Return clang's words for linking ASan on Windows, where rustc would ask for MSVC's."""
    if not target.sanitizer.having(Trait.SHARED_RUNTIME):
        return []
    clang = [str(target.tools.llvm.tool("clang")), f"--target={target.platform.rust_target}"]
    done = process.run([*clang, *target.link_flags, "-###"], env=space.env, timeout=60)
    link = [word for command in flags.planned(done.stderr) for word in command[1:]]
    if not (words := [word for word in link if re.search(r"clang_rt\.asan|:_+asan_", word)]):
        raise ToolError(f"clang does not say how it links ASan: {done.tail(3)}")
    return words


def for_coverage(target: Target) -> list[str]:
    if not target.coverage:
        return []
    # clang's profile runtime serves all languages. A release would change its names of functions
    # for coverage, and with them the fingerprints.
    names = (
        []
        if target.tools.rust.nightly
        else ["-Zunstable-options", "-Csymbol-mangling-version=legacy"]
    )
    return ["-Cinstrument-coverage", "-Zno-profiler-runtime", *names]


def of_task(settings: Settings, values: placeholders.Values) -> list[str]:
    in_env = settings.env.get("RUSTFLAGS", settings.env.get("CARGO_BUILD_RUSTFLAGS", "")).split()
    in_env += settings.env.get("CARGO_ENCODED_RUSTFLAGS", "").split(SEPARATOR)
    return placeholders.fill_words([*settings.rustflags, *filter(None, in_env)], values)


def cargo_configs(folder: Path, env: Mapping[str, str]) -> list[Path]:
    homes = [parent / ".cargo" for parent in (folder, *folder.parents)]
    homes.append(Path(env.get("CARGO_HOME") or Path.home() / ".cargo"))
    return [
        path
        for home in homes
        for name in ("config.toml", "config")
        if (path := home / name).is_file()
    ]


def of_project(target: Target, space: Workspace, folder: Path) -> list[str]:
    """Return the rustflags that Cargo's configuration gives a build in `folder`.

    Ours go in a variable, which would discard these. Which tables apply depends on `cfg`
    expressions and on precedence, so Cargo is asked: a build script is told the result.
    """
    if not any("rustflags" in files.read_text(path) for path in cargo_configs(folder, space.env)):
        return []
    probe = space.new_scratch()
    for name, text in {
        "Cargo.toml": _PROBE_MANIFEST,
        "build.rs": _PROBE_SCRIPT,
        "lib.rs": "",
    }.items():
        (probe / name).write_text(text)
    argv: list[str | Path] = [target.tools.rust.cargo, "check", "--offline", "--target-dir", probe]
    argv += ["--manifest-path", probe / "Cargo.toml", "--target", target.platform.rust_target]
    done = process.run(
        argv, cwd=folder, env=target.plain_environment(space.env, rust=True), timeout=300
    )
    if not (probe / "flags").exists():
        raise ToolError(f"Cargo cannot use its configuration for {folder}:\n{done.tail(8)}")
    return list(filter(None, (probe / "flags").read_text().split(SEPARATOR)))
