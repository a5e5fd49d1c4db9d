"""Builds each row of parts.toml by one recipe: compile its units, then link or archive them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from sanmatrix import files, process
from sanmatrix.errors import ToolError
from sanmatrix.process import schedule
from sanmatrix.toolchain import conda
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.toolchain.toolbox import Toolbox

SOURCES = Path(__file__).parent
# For each project, a folder of its headers that shows that they are all there.
_HEADERS = {"llvm": "llvm/IR", "clang": "clang/AST"}


def _headers(project: str, tools: Toolbox) -> Path:
    """Return the include folder of `llvm` or `clang`."""
    llvm, store = tools.llvm, tools.store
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


class Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    # A plugin is made of this folder's C++, and any other form of its C.
    folder: str
    form: Literal["program", "library", "archive", "plugin"]
    output: str
    flags: str
    link: str = ""
    lld: bool = False
    # The other folders whose headers it includes, and the projects whose headers it includes.
    needs: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    # One unit reads LLVM's headers once, which take most of the time, and lets calls be inlined.
    one_unit: bool = False
    # Commands of LLVM that must succeed with the output.
    trials: tuple[str, ...] = ()


PARTS = msgspec.toml.decode((SOURCES / "parts.toml").read_bytes(), type=dict[str, Part])


def units(part: Part, tools: Toolbox) -> dict[Path, list[str]]:
    """Return the command that compiles each unit, by the source that it ends with."""
    compiler, pattern = ("clang++", "*.cpp") if part.form == "plugin" else ("clang", "*.c")
    argv = [str(tools.llvm.tool(compiler)), *part.flags.split()]
    argv += [f"-isystem{_headers(project, tools)}" for project in part.headers]
    sources = sorted((SOURCES / part.folder).glob(pattern))
    while part.one_unit and len(sources) > 1:
        argv.append(f"--include={sources.pop(0)}")
    return {source: [*argv, "-c", str(source)] for source in sources}


def joining(part: Part, llvm: Llvm, objects: Iterable[Path], output: Path) -> list[str | Path]:
    """Return the command that links or archives the objects."""
    if part.form == "archive":
        return [llvm.tool("llvm-ar"), "rcs", output, *objects]
    flags = [] if part.form == "program" else ["-shared"]
    if part.form == "plugin" and "apple" in llvm.triple:
        flags.append("-Wl,-undefined,dynamic_lookup")
    if part.lld and "linux" in llvm.triple and llvm.find("ld.lld"):
        flags.append("-fuse-ld=lld")
    linker = llvm.tool("clang++" if part.form == "plugin" else "clang")
    return [linker, *flags, *objects, *part.link.split(), "-o", output]


def provision(
    name: str, tools: Toolbox, flags: Sequence[str] = (), env: Mapping[str, str] | None = None
) -> Path:
    """Return a part's output with further `flags`, building it unless the machine has it."""
    part, llvm = PARTS[name], tools.llvm

    def run(argv: Sequence[str | Path]) -> None:
        if not (done := process.run(argv, env=env, timeout=1800)).ok:
            raise ToolError(f"cannot build {part.title} with {argv[0]}:\n{done.tail(25)}")

    def build(folder: Path) -> None:
        output = folder / part.output
        objects = {folder / f"{source.stem}.o": argv for source, argv in units(part, tools).items()}
        schedule.mapped(
            run, ([*argv, *flags, "-o", str(o)] for o, argv in objects.items()), os.cpu_count() or 1
        )
        run(joining(part, llvm, objects, output))
        for made in objects:
            made.unlink()
        for tool, *words in map(str.split, part.trials):
            run([llvm.tool(tool), *(word.format(output=output, null=os.devnull) for word in words)])

    def install() -> Path:
        read = [*(SOURCES / part.folder).glob("[!.]*.[ch]*")]
        read += [header for other in part.needs for header in (SOURCES / other).glob("*.h")]
        texts = [files.file_digest(path) for path in sorted(read)]
        digest = files.digest(llvm.identity, texts, part, flags)
        return tools.store.ensure(f"{name}-{digest[:12]}", part.title, build) / part.output

    return tools.once((name, *flags), install)
