"""Compiles a plugin from the sources in the package. It needs LLVM's headers, and no library."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

from sanmatrix.errors import ToolError
from sanmatrix.toolchain import conda, native
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.toolchain.store import Store

# The folders of each project's headers, and one that shows that they are all there.
_HEADERS = {"llvm": "llvm/IR", "clang": "clang/AST"}


def headers(project: str, llvm: Llvm, store: Store) -> Path:
    """The include folder of `llvm` or `clang`."""
    if (llvm.prefix / "include" / _HEADERS[project]).is_dir():
        return llvm.prefix / "include"
    if llvm.source != "conda-forge":
        raise ToolError(
            f"{llvm.prefix / 'include'} lacks the headers of {project}. Install them (on Debian, "
            f"llvm-{llvm.major}-dev and libclang-{llvm.major}-dev), or unset SANMATRIX_LLVM"
        )
    title = f"the headers of {project} {llvm.version}"

    def install(folder: Path) -> None:
        # The rest is static libraries. A plugin finds its symbols in the tool that loads it.
        conda.install(store, folder / "packages", title, [f"{project}dev =={llvm.version}"])
        for name in (project, f"{project}-c"):
            (folder / "packages" / "include" / name).rename(folder / name)
        shutil.rmtree(folder / "packages")

    return store.ensure(f"headers-{project}-{llvm.version}", title, install)


def as_one_unit(sources: Path) -> list[str | Path]:
    """The words that compile a folder's C++ as one file. LLVM's headers take most of the time."""
    *others, last = sorted(sources.glob("*.cpp"))
    return [*(f"--include={each}" for each in others), last]


def plugin(
    title: str,
    units: Sequence[Sequence[str | Path]],
    output: Path,
    projects: Sequence[str],
    llvm: Llvm,
    store: Store,
) -> None:
    """Each of the `units` is the words that name the sources of one call of clang."""
    cxx: list[str | Path] = [llvm.tool("clang++"), "-std=c++17", "-fPIC", "-fno-rtti", "-DNDEBUG"]
    cxx += [f"-isystem{headers(project, llvm, store)}" for project in projects]
    objects = {output.with_name(f"{number}.o"): unit for number, unit in enumerate(units)}
    with futures.ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda made: native.run(title, [*cxx, "-c", *objects[made], "-o", made]), objects
            )
        )
    late = ["-Wl,-undefined,dynamic_lookup"] if "apple" in llvm.triple else []
    native.run(title, [cxx[0], "-shared", *late, *objects, "-o", output])
    for made in objects:
        made.unlink()
