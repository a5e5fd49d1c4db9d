"""Imports never point back up, and each room keeps to its job."""

import ast

import pytest

from sanmatrix import files

pytestmark = pytest.mark.quick

# From the top down. A module may import from its own room and from those after it.
ROOMS = [
    *("__init__", "__main__", "sessions", "commands", "kinds", "diagnose", "harness", "cell"),
    *(
        "evidence",
        "cases",
        "run",
        "frontends",
        "compile",
        "reports",
        "llvm",
        "native",
        "workspace",
        "matrix",
        "toolchain",
    ),
    *("sanitizers", "revision", "process", "globs", "validation", "locks", "events", "pins"),
    *("stored", "folders"),
    *("files", "records", "errors"),
]
NEVER = {
    "reports": {"toolchain", "process"},
    "matrix": {"toolchain", "process"},
}
ONLY_IN = {
    "nox": {"sessions"},
    "rich": {"reports"},
    "rattler": {"toolchain"},
    "requests": {"toolchain"},
}
# These run by themselves, in a process of their own.
SCRIPTS = {"replay_script.py", "conda_worker.py", "with_ir.py"}
MODULES = sorted(path.relative_to(files.PACKAGE) for path in files.PACKAGE.rglob("*.py"))


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape this check"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def violations(module, text):
    room, tree = module.parts[0].removesuffix(".py"), ast.parse(text)
    for name in imports(tree):
        if name[0] == "sanmatrix":
            upwards = ROOMS.index(name[1]) < ROOMS.index(room)
            other_kind = room == name[1] == "kinds" and module.parts[1] not in (
                name[2],
                "__init__.py",
            )
            if (
                upwards
                or other_kind
                or name[1] in NEVER.get(room, ())
                or (module.name in SCRIPTS and name[1] != "llvm")
            ):
                yield ".".join(name)
        elif room not in ONLY_IN.get(name[0], {room}):
            yield name[0]
    if room != "process" and module.name not in SCRIPTS:
        starts = {"subprocess.run", "subprocess.Popen", "subprocess.call", "os.system", "os.popen"}
        yield from (
            text
            for node in ast.walk(tree)
            if isinstance(node, ast.Call) and (text := ast.unparse(node.func)) in starts
        )


def test_the_package_keeps_the_rules():
    found = {str(m): list(violations(m, (files.PACKAGE / m).read_text())) for m in MODULES}
    assert {module: broken for module, broken in found.items() if broken} == {}


@pytest.mark.parametrize(
    ("module", "text"),
    [
        ("cell/a.py", "def f():\n    from sanmatrix import kinds"),
        ("matrix/a.py", "import sanmatrix.toolchain.llvm"),
        ("kinds/programs/run.py", "from sanmatrix.kinds.command import run"),
        ("commands/a.py", "import nox"),
        ("toolchain/a.py", "subprocess.run([])"),
    ],
)
def test_each_rule_can_be_broken(module, text):
    assert list(violations(type(MODULES[0])(module), text))
