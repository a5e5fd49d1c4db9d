"""The table of native parts, and the names under which its rows are installed."""

import re
import shutil

import msgspec
import pytest

from sanmatrix.errors import ToolError
from sanmatrix.native import parts, plugins
from sanmatrix.toolchain.toolbox import Toolbox


@pytest.mark.quick
def test_every_folder_of_sources_has_a_row():
    folders = {path.parent.name for path in parts.SOURCES.glob("*/[!.]*.[ch]*")} - {"__pycache__"}
    assert folders == {part.folder for part in parts.PARTS.values()}


@pytest.mark.quick
@pytest.mark.parametrize("name", parts.PARTS)
def test_a_row_needs_the_folders_whose_headers_it_includes(name):
    part = parts.PARTS[name]
    text = "".join(path.read_text() for path in (parts.SOURCES / part.folder).iterdir())
    assert set(re.findall(r'#include "\.\./(\w+)/', text)) == set(part.needs)


@pytest.fixture
def afresh(tools, tmp_path, monkeypatch):
    """Makes the toolbox of a new run, over copies of the sources and an empty cache."""
    monkeypatch.setattr(parts, "SOURCES", shutil.copytree(parts.SOURCES, tmp_path / "native"))

    def toolbox():
        made = Toolbox(tools.pins, lambda event: None)
        made.llvm, made.store.folder = tools.llvm, tmp_path / "cache"
        return made

    return toolbox


def test_an_install_is_named_by_its_sources_headers_and_flags(afresh, monkeypatch):
    row = msgspec.structs.replace(parts.PARTS["ir-runtime"], needs=("driver",))
    monkeypatch.setitem(parts.PARTS, "ir-runtime", row)
    built = [parts.provision("ir-runtime", afresh())]
    (parts.SOURCES / "driver/main.c").write_text("not read")
    assert parts.provision("ir-runtime", afresh()) == built[0]

    for name in ("runtime/report.c", "runtime/runtime.h", "driver/protocol.h"):
        with (parts.SOURCES / name).open("a") as source:
            source.write("\n")
        built.append(parts.provision("ir-runtime", afresh()))
    built.append(parts.provision("ir-runtime", afresh(), ["-DMORE"]))
    monkeypatch.setitem(parts.PARTS, "ir-runtime", msgspec.structs.replace(row, flags="-O1"))
    built.append(parts.provision("ir-runtime", afresh()))
    assert len(set(built)) == len(built)


def test_a_part_that_does_not_compile_is_an_error_with_the_compilers_words(afresh):
    (parts.SOURCES / "runtime/report.c").write_text("#error broken here\n")
    with pytest.raises(ToolError, match=r"(?s)cannot build the runtime for JITs with.*broken here"):
        parts.provision("ir-jit", afresh())


def test_a_plugin_that_opt_cannot_use_is_a_lack(afresh, monkeypatch):
    row = msgspec.structs.replace(parts.PARTS["ir-plugin"], folder="empty", headers=())
    monkeypatch.setitem(parts.PARTS, "ir-plugin", row)
    (parts.SOURCES / "empty").mkdir()
    (parts.SOURCES / "empty/plugin.cpp").write_text("int no_entry_point;\n")
    tools = afresh()
    lack = f"cannot build the plugin for LLVM IR with {tools.llvm.tool('opt')}"
    assert plugins.for_ir(tools) == plugins.Plugin(None, lack)
    with pytest.raises(ToolError, match="proofs need our plugins for opt"):
        plugins.for_proofs(tools)
