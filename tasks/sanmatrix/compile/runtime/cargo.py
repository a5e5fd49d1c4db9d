"""Builds a Cargo package as a static library."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sanmatrix import files, freshness
from sanmatrix.compile.build import VARIABLE_READ, Build, BuildError
from sanmatrix.compile.target import Target
from sanmatrix.errors import ConfigError


def manifest_at(given: str, root: Path, key: str) -> Path:
    path = root / given.replace("\\", "/").replace("{root}/", "")
    path = path / "Cargo.toml" if path.is_dir() else path
    if not path.is_file():
        raise ConfigError(f"{key}: there is no {path}.")
    return path


def make(
    build: Build, manifest: Path, arguments: Sequence[str], target: Target, timeout: float
) -> tuple[Path, list[str]]:
    """The archive, and what a program that links it needs besides."""
    profile = "dev" if target.opt == "O0" else "release"
    c_log = build.folder / "clang.log"
    c_log.unlink(missing_ok=True)
    env = {
        f"CARGO_PROFILE_{profile.upper()}_OPT_LEVEL": target.opt[1:],
        "CARGO_TERM_QUIET": "false",
        # A build script need not say which C files it compiles, so clang is asked to.
        **dict.fromkeys(("CC_PRINT_OPTIONS", "CC_PRINT_HEADERS"), "1"),
        **dict.fromkeys(("CC_PRINT_OPTIONS_FILE", "CC_PRINT_HEADERS_FILE"), str(c_log)),
    }

    def cargo(command: str, *words: str) -> Any:
        argv = [str(target.tools.rust.cargo), command, "--manifest-path", str(manifest), *words]
        # We read what it says, whatever the environment or the project's configuration asks for.
        argv.insert(1, "--color=never")
        return build.run(argv, env=env, timeout=timeout, stdout_is_output=True)

    triple = target.platform.rust_target
    metadata = json.loads(
        cargo("metadata", "--format-version=1", "--filter-platform", triple).stdout
    )
    local = [package for package in metadata["packages"] if package["source"] is None]
    # Cargo goes by file times, and would take a changed file with an old time for fresh.
    cargo("clean", "--profile", profile, "--target", triple, *(f"-p{p['id']}" for p in local))
    done = cargo(
        "rustc",
        *("--lib", "--crate-type=staticlib", "--profile", profile, "--target", triple),
        "--message-format=json-render-diagnostics",
        *arguments,
        *("--", "--print=native-static-libs"),
    )
    messages = [json.loads(line) for line in done.stdout.splitlines() if line.startswith(b"{")]
    made = [name for message in messages for name in message.get("filenames", ())]
    archives = [Path(name) for name in made if name.endswith((".a", ".lib"))]
    if not archives:
        raise BuildError("Cargo made no static library", build.log)
    build.read_depfile(archives[-1].with_suffix(".d"))
    for path in (
        *archives[-1].parent.glob("deps/*.d"),
        *archives[-1].parent.glob("build/*/output"),
    ):
        build.variables.update(VARIABLE_READ.findall(files.read_text(path)))
    workspace = Path(metadata["workspace_root"])
    build.depend_on([workspace / "Cargo.toml", *(package["manifest_path"] for package in local)])
    scripted = [
        os.path.dirname(package["manifest_path"])
        for package in local
        if any("custom-build" in each["kind"] for each in package["targets"])
    ]
    build.depend_on(_read_by_clang(c_log, scripted, target.tools.llvm.prefix))
    # A build script may name a folder, or a file of its own making.
    folders = {path for path in build.inputs if os.path.isdir(path)}
    build.inputs -= folders
    # A build script need not say what it reads.
    build.watched |= {*folders, *scripted}
    build.by_lists |= bool(scripted)
    locks = (folder / "Cargo.lock" for folder in manifest.parents)
    build.hashed |= freshness.digests(locks)
    searched = [path.split("=", 1)[-1] for m in messages for path in m.get("linked_paths", ())]
    link = [f"-L{path}" for path in searched] + _native_libraries(
        done.stderr.decode(errors="replace")
    )
    return archives[-1], link


def _read_by_clang(log: Path, packages: list[str], toolchain: Path) -> list[Path]:
    """The log has a line for each header, and one for each command, which ends in its source."""
    lines = os.fsdecode(log.read_bytes()).splitlines() if log.exists() else []
    names = {line.rpartition(' "')[2][:-1] if '" "-cc1' in line else line for line in lines}
    # A build script runs in its package's folder.
    paths = {Path(package, re.sub(r"\\(.)", r"\1", name)) for package in packages for name in names}
    return [path for path in paths if os.path.isfile(path) and not path.is_relative_to(toolchain)]


def _native_libraries(said: str) -> list[str]:
    found = re.search(r"native-static-libs: (.*)", said)
    words = found[1].split() if found else []
    return [
        f"-l{word.removesuffix('.lib')}" if word.endswith(".lib") else word
        for word in words
        if word != "-lc" and not word.startswith("/")
    ]
