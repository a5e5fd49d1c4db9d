# /// script
# requires-python = ">=3.10"
# dependencies = [
#   "backports.tarfile>=1.2",
#   "filelock>=3.16",
#   "jinja2>=3.1",
#   "jsonschema>=4.18",
#   "msgspec>=0.19",
#   "nox>=2026.10.20",
#   "packaging>=24",
#   "platformdirs>=4",
#   "psutil>=6",
#   "py-rattler>=0.30,<0.31",
#   "pyelftools>=0.33",
#   "regex>=2024.4.16",
#   "requests>=2.32",
#   "rich>=13.7",
#   "tenacity>=9",
#   "tomli>=2.2",
#   "wcmatch>=10.1",
#   "webencodings>=0.5.1",
# ]
# ///
"""The sessions of matrix.toml, and those for working on sanmatrix itself."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "tasks"))

import sanmatrix

sanmatrix.register("matrix.toml")

# clangd looks for it there.
DATABASE = Path("build/compile_commands.json")


def _install(session: nox.Session, group: str, *, package: bool = True) -> None:
    project = nox.project.load_toml("pyproject.toml")
    needed = project["project"]["dependencies"] if package else []
    session.install(*needed, *nox.project.dependency_groups(project, group))


def _pytest(session: nox.Session, marks: str) -> None:
    _install(session, "test")
    words = ["--numprocesses=auto", "--dist=worksteal", "-m", marks, *session.posargs]
    # Hundreds of child processes import the package, and each would compile it again.
    session.run("pytest", *words, env={"PYTHONDONTWRITEBYTECODE": None})


@nox.session(default=False, reuse_venv=True)
def tests(session: nox.Session) -> None:
    """Run the tests, on the real toolchain. `-- -m quick` runs those that need none."""
    _pytest(session, "not slow")


@nox.session(name="long-tests", default=False, reuse_venv=True)
def long_tests(session: nox.Session) -> None:
    """Run the tests that `tests` leaves out: other LLVMs, other platforms and long searches."""
    _pytest(session, "slow")


@nox.session(default=False, reuse_venv=True)
def hunt(session: nox.Session) -> None:
    """Search for false passes with fresh seeds. `-- MINUTES` is the time for each search."""
    _install(session, "test")
    minutes, *words = session.posargs or ["10"]
    seconds = str(60 * float(minutes))
    session.run("pytest", "tests/hunt", *words, env={"HUNT_SECONDS": seconds})


def _c_and_cpp() -> list[Path]:
    found = (path for top in ("corpus", "tasks", "tests") for path in Path(top).rglob("*"))
    return sorted(path for path in found if path.suffix in (".c", ".cpp", ".h"))


def _write_database() -> set[Path]:
    """Write the command of each unit of C and C++, and return the sources that have one."""
    from msgspec.structs import replace

    from sanmatrix import files
    from sanmatrix.native import parts
    from sanmatrix.pins import Pins
    from sanmatrix.reports.terminal import Terminal
    from sanmatrix.toolchain.toolbox import Toolbox

    tools = Toolbox(Pins(), Terminal())
    # Only LLVM's headers are worth reading once for all files.
    rows = [replace(p, one_unit=p.one_unit and bool(p.headers)) for p in parts.PARTS.values()]
    units = [unit for part in rows for unit in parts.units(part, tools).items()]
    # The corpus, the controls and the tests are programs of one file.
    for source in map(Path.absolute, _c_and_cpp()):
        if source.suffix != ".h" and parts.SOURCES not in source.parents:
            clang = tools.llvm.tool("clang" if source.suffix == ".c" else "clang++")
            folders = ["-Icorpus/runtime/include", f"-I{parts.SOURCES}"]
            units.append((source, [str(clang), *folders, "-c", str(source)]))
    # Another build of clang reads these commands, and needs the sanitizers' headers of this one.
    own = f"-idirafter{tools.llvm.resource_folder / 'include'}"
    entries = [
        {"directory": os.getcwd(), "file": str(source), "arguments": [*argv, own]}
        for source, argv in units
    ]
    files.write_json(DATABASE, entries)
    return {source for source, _ in units}


@nox.session(name="compile-commands", default=False, venv_backend="none")
def compile_commands(session: nox.Session) -> None:
    """Write build/compile_commands.json, for an editor and for clang-tidy."""
    session.log(f"{DATABASE} has commands for {len(_write_database())} files")


@nox.session(default=False, reuse_venv=True)
def lint(session: nox.Session) -> None:
    """Check all Python, the workflows, and C and C++."""
    from sanmatrix.reports.terminal import Terminal
    from sanmatrix.toolchain import conda
    from sanmatrix.toolchain.store import Store

    _install(session, "lint", package=False)
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    specs = ["actionlint ==1.7.12", "shellcheck ==0.11.0"]
    tools = conda.bin_folder(conda.environment(Store(Terminal()), "lint", "actionlint", specs))
    workflows = sorted(Path(".github/workflows").glob("*.yml"))
    session.run(
        tools / "actionlint", "-shellcheck", tools / "shellcheck", *workflows, external=True
    )
    session.run("zizmor", "--offline", "--strict-collection", *workflows)
    specs = [f"{name} ==21.1.8" for name in ("clang", "clangxx", "clang-format", "clang-tools")]
    tools = conda.bin_folder(conda.environment(Store(Terminal()), "tidy", "clang-tidy", specs))
    older = Path(".ci/unchecked-c").read_text().splitlines()
    code = [path for path in _c_and_cpp() if path.as_posix() not in older]
    session.run(tools / "clang-format", "--dry-run", "--Werror", *code, external=True)
    listed = _write_database()
    units = [source for source in code if source.absolute() in listed]

    def tidy(source: Path) -> None:
        words = ["--quiet", "--extra-arg=-w", "-p", DATABASE.parent, source]
        session.run(tools / "clang-tidy", *words, external=True, silent=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(tidy, units))


@nox.session(default=False, reuse_venv=True)
def typecheck(session: nox.Session) -> None:
    """Run strict mypy on the source, as each of the three systems would see it."""
    _install(session, "typecheck")
    for platform in ("linux", "darwin", "win32"):
        session.run("mypy", "--platform", platform)


@nox.session(default=False, venv_backend="none")
def schema(session: nox.Session) -> None:
    """Write the kinds' keys into the JSON Schema that ships."""
    from sanmatrix import files, kinds
    from sanmatrix.matrix.schema import for_kinds

    files.write_json(files.PACKAGE / "schemas/matrix.schema.json", for_kinds(kinds.KINDS.values()))


@nox.session(default=False, reuse_venv=True)
def reference(session: nox.Session) -> None:
    """Write the tables of the manual's reference from the code."""
    _install(session, "test")
    session.run("python", "tests/reference_tables.py", env={"PYTHONPATH": "tasks"})


@nox.session(default=False, reuse_venv=True)
def bench(session: nox.Session) -> None:
    """Time us against lit. `-- NAME` runs tests/benchmarks/NAME_cost.py instead."""
    _install(session, "bench")
    script, words = "speed.py", session.posargs
    if words and not words[0].startswith("-"):
        script, words = f"{words[0]}_cost.py", words[1:]
    session.run("python", f"tests/benchmarks/{script}", *words, env={"PYTHONPATH": "tasks"})
