"""Rust's standard library, rebuilt with a sanitizer.

The precompiled one hides bugs from ASan, and makes a correct `Arc<Mutex>` a race under TSan.
`-Zbuild-std` builds it once a machine, and the result is kept as a sysroot. Cargo projects, doc
tests and single files then share it, at every opt level.
"""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.errors import ToolError
from sanmatrix.toolchain.rust import Rust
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


def sysroot(
    store: Store, rust: Rust, target: str, sanitizer: str | None, env: Mapping[str, str]
) -> Path:
    """A sysroot for `target` with `-Zsanitizer=<sanitizer>`. `env` is one in which Cargo links."""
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
        argv += ["-Zbuild-std=std,panic_abort,panic_unwind,proc_macro,test"]
        done = process.run(argv, cwd=work, env={**env, **settings}, timeout=3600)
        if not done.ok:
            raise ToolError(
                "cannot rebuild Rust's standard library with -Zbuild-std. It needs the crate "
                "registry once; tools.rust.build_std = false does without it, and leaves std "
                f"unchecked.\n{done.tail(8)}"
            )
        libraries = files.fresh_folder(folder / "lib" / "rustlib" / target / "lib")
        for path in (work / "target" / target / "release" / "deps").iterdir():
            if path.suffix in (".rlib", ".rmeta") and "sanmatrix_std" not in path.name:
                path.rename(libraries / path.name)
        shutil.rmtree(work)

    made_of = files.digest(rust.identity, target, flags, _PROFILE)
    name = f"rust-std-{sanitizer or 'plain'}-{made_of[:8]}"
    title = f"Rust's standard library for {sanitizer or target} (it takes minutes)"
    return store.ensure(name, title, build)
