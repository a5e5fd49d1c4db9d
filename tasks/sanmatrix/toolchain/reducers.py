"""The reducers that exist already: llvm-reduce for IR, and shrinkray or C-Vise for any source."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import process
from sanmatrix.errors import ToolError
from sanmatrix.toolchain import conda
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.toolchain.store import Store

# Later releases compile and download a language model.
_SHRINKRAY = "26.4.14.0"
# llvm-reduce's own order starts with functions. A program that must link and run needs each of
# those until the calls are gone, so that order spends minutes on tries that fail.
_COARSE = "instructions,functions,global-variables"
# In the round with this option, a function that loses its body is to get one that only returns.
DROPS_BODIES = "--delta-passes=function-bodies"
_C_FAMILY = (".c", ".cc", ".cpp", ".cxx", ".C")


@dataclass(frozen=True)
class Reducer:
    name: str
    path: Path
    # Whether the predicate links and runs the IR.
    runs: bool = False

    def rounds(self, test: Path, file: Path, jobs: int) -> list[list[str]]:
        """Return the commands to run in turn beside `file`, each on the best result so far."""
        if self.name == "llvm-reduce":
            words = [str(self.path), f"--test={test}", f"-j={jobs}", "-o=reduced.ll", file.name]
            once = [*words, "--max-pass-iterations=1"]
            if not self.runs:
                return [words]
            return [
                [*once, DROPS_BODIES],
                [*once, f"--delta-passes={_COARSE}"],
                # It would call malloc with no size, and the bug would then hang on a register.
                [*words, "--skip-delta-passes=arguments"],
            ]
        if self.name == "cvise":
            words = [f"--n={jobs}", *([] if file.suffix in _C_FAMILY else ["--not-c"])]
        else:
            words = ["--ui=basic", "--formatter=none", "--no-history", "--input-type=arg"]
            words += ["--trivial-is-not-error", "--timeout=0", f"--parallelism={jobs}"]
            # It refuses C and C++ unless C-Reduce is installed too.
            words += ["--no-clang-delta"]
        return [[str(self.path), *words, str(test), file.name]]


def for_ir(llvm: Llvm, *, runs: bool = False) -> Reducer:
    return Reducer("llvm-reduce", llvm.tool("llvm-reduce"), runs)


def _install_shrinkray(store: Store, prefix: Path) -> None:
    # It needs a newer Python than we do.
    conda.install(store, prefix, "Python for shrinkray", ["python 3.12.*", "pip"])
    pip = [str(prefix / "bin" / "python"), "-I", "-m", "pip", "install", "--only-binary=:all:"]
    done = process.run([*pip, f"shrinkray=={_SHRINKRAY}"], timeout=600)
    if not done.ok:
        # What pip says may name an index with its password, and this goes into records.
        raise ToolError(f"pip cannot install shrinkray {_SHRINKRAY}: {done.how}.")


def for_source(store: Store) -> Reducer:
    """Return our own shrinkray if it can be installed, or else a reducer from PATH."""
    try:
        name, title = f"shrinkray-{_SHRINKRAY}", f"shrinkray {_SHRINKRAY}"
        prefix = store.ensure(name, title, lambda folder: _install_shrinkray(store, folder))
    except ToolError as error:
        for name in ("cvise", "shrinkray"):
            if found := shutil.which(name):
                return Reducer(name, Path(found))
        raise ToolError(f"{error} Or put cvise or shrinkray on PATH.") from None
    return Reducer("shrinkray", prefix / "bin" / "shrinkray")
