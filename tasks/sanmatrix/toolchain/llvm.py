"""LLVM: conda-forge's build, or the user's own prefix held to the same pin."""

from __future__ import annotations

import functools
import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.errors import ToolError, UnsupportedError
from sanmatrix.pins import LlvmPin, version_range
from sanmatrix.sanitizers.table import Sanitizer
from sanmatrix.toolchain import conda
from sanmatrix.toolchain.store import Store

PACKAGES = ("clang", "clangxx", "compiler-rt", "llvm-tools", "lld")
EXE = ".exe" if os.name == "nt" else ""
SYSTEM_ROOT = Path("/")
_PROBE = "#include <pthread.h>\n#include <string>\nint main() { return std::string().size(); }\n"


@dataclass(frozen=True, kw_only=True)
class Llvm:
    prefix: Path
    version: str
    triple: str
    source: str
    banner: str

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    def find(self, name: str) -> Path | None:
        # Its `bin` first on PATH would break the system's gcc, so every tool is called by path.
        path = self.prefix / "bin" / (name + EXE)
        return path if path.is_file() else None

    def tool(self, name: str) -> Path:
        if found := self.find(name):
            return found
        raise ToolError(
            f"{self.prefix / 'bin'} has no {name}. Install LLVM's tools beside clang, or unset "
            "SANMATRIX_LLVM to let sanmatrix provision them."
        )

    def demangled(self, names: Iterable[str]) -> dict[str, str]:
        """Return each symbol's name as its source spells it."""
        plain = {name: name for name in names}
        asked = [name for name in plain if name.isprintable()]
        if tool := self.find("llvm-cxxfilt"):
            with tempfile.TemporaryDirectory() as folder:
                listing = Path(folder, "names")
                listing.write_bytes("\n".join([*asked, ""]).encode())
                done = process.run([tool], stdin=listing, timeout=600, output_limit=1 << 32)
            plain.update(zip(asked, done.text.splitlines() if done.ok else (), strict=False))
        return plain

    @functools.cached_property
    def identity(self) -> str:
        """A hash that changes when the compiler does, even if a rebuild kept its version."""
        if self.source == "conda-forge":
            # Two installs of the same packages are alike, so CI may cache our plugins apart.
            packages = sorted(path.name for path in self.prefix.glob("conda-meta/*.json"))
            return files.digest(self.banner, packages)
        patterns = ("bin/clang*", "bin/*.cfg", "bin/opt*", "bin/*lld*", "lib/libclang-cpp*")
        paths = [p for pattern in (*patterns, "lib/libLLVM.*") for p in self.prefix.glob(pattern)]
        stats = {str(path): path.stat() for path in paths if path.exists()}
        return files.digest(self.banner, {k: (s.st_size, s.st_mtime_ns) for k, s in stats.items()})

    @functools.cached_property
    def resource_folder(self) -> Path:
        guess = self.prefix / "lib" / "clang" / str(self.major)
        if guess.is_dir():
            return guess
        done = process.run([self.tool("clang"), "-print-resource-dir"], timeout=60)
        return Path(done.stdout.decode().strip())

    def runtimes(self, pattern: str) -> list[Path]:
        return sorted((self.resource_folder / "lib").glob(f"*/*clang_rt.{pattern}"))

    @property
    def library_flags(self) -> list[str]:
        """The flags that let a program find libomp and libstdc++, unless a .cfg has them."""
        lacks = self.source == "conda-forge" and not any(self.prefix.glob("bin/*-clang.cfg"))
        return [f"-Wl,-rpath,{self.prefix / 'lib'}"] if lacks and "linux" in self.triple else []

    @property
    def archer(self) -> Path | None:
        """The OpenMP library for TSan, which conda-forge ships under another name."""
        return next(iter(sorted(self.prefix.glob("lib/libarcher.so*"))), None)

    def require_runtimes(self, sanitizer: Sanitizer) -> None:
        for tool in sanitizer.tools:
            if self.major < tool.since:
                raise UnsupportedError(
                    f"{tool.title} needs LLVM {tool.since} or newer, and this is {self.version}."
                )
            if tool.clang and not self.runtimes(f"{tool.name}*"):
                raise ToolError(
                    f"the clang in {self.prefix} has no {tool.title} runtime (clang_rt.{tool.name} "
                    f"under {self.resource_folder}). Install compiler-rt for it (on Debian, "
                    f"libclang-rt-{self.major}-dev), or unset SANMATRIX_LLVM to let sanmatrix "
                    "provision a whole LLVM."
                )

    def describe(self) -> dict[str, object]:
        return {"version": self.version, "source": self.source, "prefix": str(self.prefix)}


def identify(prefix: Path, pin: LlvmPin, source: str) -> Llvm:
    clang = prefix / "bin" / f"clang{EXE}"
    if not clang.is_file():
        raise ToolError(f"{source}: there is no {clang}. Name the folder that holds bin/clang.")
    done = process.run([clang, "--version"], timeout=60)
    version = re.search(r"clang version (\d+\.\d+\.\d+)", done.text)
    triple = re.search(r"Target: (\S+)", done.text)
    if not (done.ok and version and triple):
        raise ToolError(f"{source}: {clang} --version did not answer as clang does: {done.tail(3)}")
    if version[1] not in version_range(pin.version):
        raise ToolError(
            f"{source}: {clang} is version {version[1]}, but the pin is {pin.version}. "
            "Change tools.llvm.version, or unset SANMATRIX_LLVM."
        )
    return Llvm(
        prefix=prefix, version=version[1], triple=triple[1], source=source, banner=done.text
    )


def provision(pin: LlvmPin, store: Store, *, one_of_several: bool = False) -> Llvm:
    """Return the pinned LLVM. On an `llvm` axis, the user's own serves only its version."""
    if own := os.environ.get("SANMATRIX_LLVM"):
        held_to = LlvmPin(version=">=0") if one_of_several else pin
        found = identify(Path(own).expanduser().absolute(), held_to, "SANMATRIX_LLVM")
        if found.version in version_range(pin.version):
            return found
    specs = [conda.spec(name, version_range(pin.version)) for name in PACKAGES]
    prefix = conda.environment(store, f"llvm-{pin.version}", f"LLVM {pin.version}", specs)
    return identify(conda.bin_folder(prefix).parent, pin, "conda-forge")


def system_flags(llvm: Llvm, store: Store) -> list[str]:
    """Return the flags for the system's headers and libraries, if clang can use those."""
    wanted = [f"--sysroot={SYSTEM_ROOT}"]
    if not (header := SYSTEM_ROOT / "usr/include/pthread.h").is_file():
        return []

    def try_out(folder: Path) -> None:
        (folder / "probe.cpp").write_text(_PROBE)
        argv: list[str | Path] = [llvm.tool("clang++"), *wanted, "probe.cpp", "-o", "works"]
        process.run([*argv, *["-fuse-ld=lld"] * bool(llvm.find("ld.lld"))], cwd=folder, timeout=300)

    made_of = files.digest(llvm.identity, SYSTEM_ROOT, os.stat(header).st_ctime_ns)
    folder = store.ensure(f"system-{made_of[:12]}", "a probe of the system's headers", try_out)
    return wanted if (folder / "works").is_file() else []
