"""Installs Rust: a dated nightly or else conda-forge's release, and sanitized sysroots for it."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sanmatrix import files, process
from sanmatrix.errors import ToolError
from sanmatrix.events import Note
from sanmatrix.pins import RustPin
from sanmatrix.toolchain import conda
from sanmatrix.toolchain.llvm import EXE
from sanmatrix.toolchain.store import Store

_MANIFEST = """\
[package]
name = "sanmatrix-std"
version = "0.0.0"
edition = "2021"

[lib]
path = "lib.rs"

[workspace]
"""
_PROFILE = {"OPT_LEVEL": "1", "DEBUG": "line-tables-only", "PANIC": "unwind", "LTO": "off"}


@dataclass(frozen=True, kw_only=True)
class RustToolchain:
    bin: Path
    version: str
    llvm: str
    host: str
    nightly: bool
    banner: str

    @property
    def rustc(self) -> Path:
        return self.bin / f"rustc{EXE}"

    @property
    def cargo(self) -> Path:
        return self.bin / f"cargo{EXE}"

    @property
    def identity(self) -> str:
        return files.digest(self.banner, self.bin)

    @property
    def env(self) -> dict[str, str]:
        env = {"RUSTC": str(self.rustc), "RUSTDOC": str(self.bin / f"rustdoc{EXE}")}
        return env if self.nightly else {**env, "RUSTC_BOOTSTRAP": "1"}

    def __str__(self) -> str:
        how = "rustup" if self.nightly else "conda-forge, with RUSTC_BOOTSTRAP=1"
        return f"Rust {self.version} ({how})"

    def describe(self) -> dict[str, object]:
        return {
            "version": self.version,
            "source": "rustup" if self.nightly else "conda-forge",
            "nightly": self.nightly,
            "llvm": self.llvm,
        }


def _identify(folder: Path) -> RustToolchain:
    done = process.run([folder / f"rustc{EXE}", "-vV"], timeout=60)
    facts = dict(re.findall(r"^([\w -]+): (.+?)\r?$", done.text, re.MULTILINE))
    if not (done.ok and {"release", "host"} <= facts.keys()):
        raise ToolError(f"{folder / 'rustc'} -vV did not answer as rustc does: {done.tail(3)}")
    return RustToolchain(
        bin=folder,
        version=facts["release"],
        llvm=facts.get("LLVM version", "unknown"),
        host=facts["host"],
        nightly="nightly" in facts["release"],
        banner=done.text,
    )


def _rustup(toolchain: str, home: Path) -> None:
    rustup = shutil.which("rustup")
    if rustup is None:
        raise ToolError("rustup is not on PATH")
    # With a home of our own, the user's toolchains and default are out of reach.
    env = {**os.environ, "RUSTUP_HOME": str(home), "RUSTUP_TOOLCHAIN": toolchain}
    argv = [rustup, "toolchain", "install", toolchain, "--profile", "minimal"]
    argv += ["--component", "rust-src", "--no-self-update"]
    done = process.run(argv, env=env, cwd=home, timeout=1800)
    if not (done.ok and any(home.glob(f"toolchains/*/bin/rustc{EXE}"))):
        errors = [line for line in done.text.splitlines() if line.startswith("error")]
        raise ToolError(f"rustup says: {(errors[0] if errors else done.tail(1))[:300]}")


def _fallback(version: str) -> tuple[str, list[str]]:
    return f"rust-{version}", [f"rust =={version}", f"rust-src =={version}"]


def _in_rustup_home(home: Path) -> RustToolchain:
    return _identify(next(home.glob("toolchains/*/bin")))


def cached(pin: RustPin, store: Store) -> RustToolchain | None:
    if home := store.find(f"rust-nightly-{pin.nightly}"):
        return _in_rustup_home(home)
    if pin.fallback and (prefix := store.find(conda.install_name(*_fallback(pin.fallback)))):
        return _identify(conda.bin_folder(prefix))
    return None


def provision(pin: RustPin, store: Store) -> RustToolchain:
    if found := cached(pin, store):
        return found
    toolchain = f"nightly-{pin.nightly}"
    try:
        return _in_rustup_home(
            store.ensure(
                f"rust-{toolchain}", f"Rust {toolchain}", lambda to: _rustup(toolchain, to)
            )
        )
    except ToolError as error:
        if pin.fallback is None:
            raise ToolError(
                f"cannot get Rust {toolchain}: {str(error).rstrip('.')}. "
                "tools.rust.fallback = false demands it: make rustup work, or allow the fallback."
            ) from error
        store.emit(Note(f"no Rust {toolchain} ({error}); taking conda-forge's {pin.fallback}"))
    name, specs = _fallback(pin.fallback)
    return _identify(
        conda.bin_folder(conda.environment(store, name, f"Rust {pin.fallback}", specs))
    )


def cargo_messages(printed: bytes) -> list[Any]:
    """Return the JSON messages on Cargo's stdout."""
    return [json.loads(line) for line in printed.splitlines() if line.startswith(b"{")]


def artifacts(said: list[Any]) -> list[Path]:
    """Return the files that Cargo says it made. Its folders differ between releases."""
    return [Path(name) for message in said for name in message.get("filenames", ())]


def sysroot(
    store: Store, rust: RustToolchain, target: str, sanitizer: str | None, env: Mapping[str, str]
) -> Path:
    """Rebuild the standard library with a sanitizer, as a sysroot. Cargo must link in `env`.

    The precompiled one hides bugs from ASan, and makes a correct `Arc<Mutex>` a race under TSan.
    It is built once a machine, and Cargo projects, doc tests and single files share it at every
    opt level.
    """
    # Bitcode lets a project link it with LTO.
    flags = ["-Cforce-frame-pointers=yes", "-Cembed-bitcode=yes"]
    flags += [f"-Zsanitizer={sanitizer}"] if sanitizer else []

    def build(folder: Path) -> None:
        work = files.fresh_folder(folder / "work")
        (work / "Cargo.toml").write_text(_MANIFEST)
        (work / "lib.rs").write_text("")
        settings = {f"CARGO_PROFILE_RELEASE_{key}": value for key, value in _PROFILE.items()}
        settings["CARGO_ENCODED_RUSTFLAGS"] = "\x1f".join(flags)
        settings["CARGO_TARGET_DIR"] = settings["CARGO_BUILD_BUILD_DIR"] = str(work / "target")
        argv = [str(rust.cargo), "build", "--release", "--target", target]
        argv += ["--message-format=json-render-diagnostics"]
        argv += ["-Zbuild-std=std,panic_abort,panic_unwind,proc_macro,test"]
        done = process.run(argv, cwd=work, env={**env, **settings}, timeout=3600)
        if not done.ok:
            raise ToolError(
                "cannot rebuild Rust's standard library with -Zbuild-std. It needs the crate "
                "registry once; tools.rust.build_std = false does without it, and leaves std "
                f"unchecked.\n{done.tail(8)}"
            )
        libraries = files.fresh_folder(folder / "lib" / "rustlib" / target / "lib")
        for path in artifacts(cargo_messages(done.stdout)):
            if path.suffix in (".rlib", ".rmeta") and "sanmatrix_std" not in path.name:
                path.rename(libraries / path.name)
        shutil.rmtree(work)

    made_of = files.digest(rust.identity, target, flags, _PROFILE)
    name = f"rust-std-{sanitizer or 'plain'}-{made_of[:8]}"
    title = f"Rust's standard library for {sanitizer or target} (it takes minutes)"
    return store.ensure(name, title, build)
