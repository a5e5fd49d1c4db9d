"""Imports never point back up, each room keeps to its job, and only the judge makes a status."""

import ast
import re
from collections import Counter

import pytest

from sanmatrix import files
from sanmatrix.sanitizers.table import SANITIZERS

pytestmark = pytest.mark.quick

# From the top down. A module may import from its own room and from those after it.
ROOMS = [
    *("__init__", "__main__", "sessions", "commands", "reports", "kinds", "diagnose", "cell"),
    *("stored", "judge", "cases", "run", "frontends", "compile", "llvm", "native", "workspace"),
    *("matrix", "toolchain", "sanitizers", "revision", "process", "globs", "validation", "locks"),
    *("events", "pins", "folders", "freshness", "files", "facts", "errors"),
]
NEVER = {
    "reports": {"toolchain", "process"},
    "judge": {"toolchain", "workspace", "native", "llvm", "locks", "folders", "freshness"},
    "matrix": {"toolchain", "process"},
}
ONLY_IN = {
    "nox": {"sessions"},
    "rich": {"reports"},
    "rattler": {"toolchain"},
    "requests": {"toolchain"},
    "concurrent": {"process"},
}
# These run by themselves, in a process of their own.
SCRIPTS = {"replay_script.py", "conda_worker.py", "with_ir.py"}
VERDICTS = {"Status", "CellStatus", "Case", "Record", "Merged", "Verdict", "Claim", "Outcome"}
DECIDING = {"status", "tolerated", "demanded", "state", "reasons"}
TOUCHES = re.compile(
    r"^(open|print|time\..*|process\..*|shutil\..*|os\.(?!path\.basename).*)$"
    r"|\.(read_\w+|write\w*|open|exists|is_file|is_dir|stat|glob|walk|today|file_digest|find_all)$"
)
MODULES = sorted(path.relative_to(files.PACKAGE) for path in files.PACKAGE.rglob("*.py"))


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape this check"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def made_statuses(tree):
    """A status may be compared with, or name a type. A case or a record may only be read."""
    compared = {
        id(inner)
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare)
        for side in (node.left, *node.comparators)
        for inner in getattr(side, "elts", [side])
    }
    for node in ast.walk(tree):
        text = ast.unparse(node) if isinstance(node, ast.Attribute | ast.Call) else ""
        if re.fullmatch(r"(\w+\.)*(Cell)?Status\.[A-Z_]+", text) and id(node) not in compared:
            yield text
        elif isinstance(node, ast.Call):
            name, keywords = (
                ast.unparse(node.func).rpartition(".")[2],
                {k.arg for k in node.keywords},
            )
            if name in VERDICTS or (name == "replace" and keywords & DECIDING):
                yield text
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield from {node.attr} & DECIDING


def touched(tree):
    """The calls by which code reaches a file, a process or the clock."""
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if TOUCHES.search(text := ast.unparse(node.func)):
            yield text


def named_sanitizers(tree):
    """The places that ask for a tool by its name, where they should ask its row."""
    for node in ast.walk(tree):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        table = isinstance(node, ast.Subscript) and ast.unparse(node.value).isupper()
        sides += [node.slice] if table else []
        for each in (inner for side in sides for inner in getattr(side, "elts", [side])):
            if isinstance(each, ast.Constant) and each.value in SANITIZERS.keys() - {"none"}:
                yield ast.unparse(node)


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
    if room == "judge":
        yield from touched(tree)
    else:
        yield from made_statuses(tree)
    if room != "sanitizers":
        yield from named_sanitizers(tree)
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
        ("kinds/a.py", "from concurrent import futures"),
        ("kinds/a.py", "word = Status.PASSED if ok else None"),
        ("kinds/a.py", "Case(id='a', status=word)"),
        ("stored/a.py", "verdict.Status('passed')"),
        ("diagnose/a.py", "replace(case, tolerated=True)"),
        ("cell/a.py", "record.status = other.status"),
        ("judge/a.py", "path.read_text()"),
        ("judge/a.py", "process.run([])"),
        ("run/a.py", "tool.name in ('asan', 'tsan')"),
        ("run/a.py", "TOOLS['asan']"),
    ],
)
def test_each_rule_can_be_broken(module, text):
    assert list(violations(type(MODULES[0])(module), text))


def test_no_two_classes_share_a_name():
    trees = (ast.parse((files.PACKAGE / module).read_text()) for module in MODULES)
    nodes = (node for tree in trees for node in ast.walk(tree))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_live_code_uses_the_types_of_a_stored_record():
    users = [m.as_posix() for m in MODULES if "record_format" in (files.PACKAGE / m).read_text()]
    assert users == ["stored/record.py"]
