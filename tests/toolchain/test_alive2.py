import os
import shutil
from pathlib import Path

import pytest

from sanmatrix.errors import ToolError
from sanmatrix.pins import Alive2Pin
from sanmatrix.toolchain import alive2
from sanmatrix.toolchain.llvm import Llvm

pytestmark = pytest.mark.quick

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the fakes are shell scripts")
REAL = os.environ.get("ALIVE_TV") and os.path.abspath(os.environ["ALIVE_TV"])
COMMIT = "913e1556032ee70a9ebf147b5a0c7e10086b7490"
CP, MKDIR = shutil.which("cp"), shutil.which("mkdir")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def fake(path, version="v21.0", llvm="21.1.8"):
    return script(
        path,
        f"""if [ "$1" = --version ]; then echo 'Homebrew LLVM version {llvm}'; exit; fi
        echo 'OVERVIEW: Alive2 stand-alone translation validator:'
        echo 'version {version}'
        echo 'see alive-tv --version for LLVM version info,'""",
    )


@pytest.fixture
def provision(store, tmp_path, monkeypatch):
    monkeypatch.delenv("ALIVE_TV", raising=False)
    monkeypatch.setenv("PATH", os.pathsep.join(str(tmp_path / name) for name in ("one", "two")))

    def fill(command, values):
        return [word.format(**values) for word in command]

    def run(ours="21.1.8", digest="", **keys):
        llvm = Llvm(prefix=tmp_path / "llvm", version=ours, triple="", source="", banner="")
        pin = Alive2Pin(**keys)
        return alive2.Origins(pin, store, tmp_path, llvm, fill, lambda: digest).provision()

    return run


@pytest.fixture
def install(tmp_path):
    fake(tmp_path / "made")
    body = f'echo "$ALIVE2_VERSION $LLVM_PREFIX $1" >> runs; {CP} made "$2/a"'
    script(tmp_path / "get", f'{body}; {CP} "$2/a" "$PREFIX/alive-tv"')
    return (("./get", "{version}", "{dir}"),)


@pytest.mark.skipif(not REAL, reason="ALIVE_TV names no real alive-tv")
def test_real_tool_is_identified(provision, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setenv("ALIVE_TV", REAL)
    found = provision()
    assert (found.path, found.commit, found.source) == (Path(REAL), COMMIT, "ALIVE_TV")
    assert int(found.llvm.partition(".")[0]) >= 21
    with pytest.raises(ToolError, match=r"the pin is v20\.0"):
        provision(version="v20.0")


@pytest.mark.parametrize(
    ("version", "pin", "same"),
    [
        ("21.0", "v21.0", True),
        ("v21.0-dirty", "v21.0", True),
        ("913e155", "v21.0", True),
        ("v20.0-98-g913e1556", "v21.0", True),
        ("v21.0", COMMIT, True),
        ("v21.0-5-gabcdef12", "abcdef1234567890", True),
        ("v22.0", "22.0", True),
        ("v21.0-5-gabcdef12", "v21.0", False),
        ("v21.0.1", "v21.0", False),
        ("v21.0-rc1", "v21.0", False),
        ("v22.01", "v22.0", False),
        ("913e156", "v21.0", False),
        ("913e", "v21.0", False),
    ],
)
def test_only_the_pinned_tag_or_commit_is_the_pin(version, pin, same):
    assert alive2.is_pinned(version, pin) is same


def test_sources_come_in_order(provision, tmp_path, monkeypatch, install):
    fake(tmp_path / "one/alive-tv")
    assert provision(install=install).source == "PATH"
    (tmp_path / "one/alive-tv").unlink()
    script(tmp_path / "one/brew", "exit 1")
    assert provision(install=install, homebrew=True).source == "install"
    fake(tmp_path / "one/alive-tv")
    assert provision(install=install).source == "install"
    own = fake(tmp_path / "own/alive-tv")
    assert provision(install=install, path="own/alive-tv").path == own
    monkeypatch.setenv("ALIVE_TV", str(fake(tmp_path / "named")))
    assert provision(install=install, path="own/alive-tv").source == "ALIVE_TV"


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: None, "there is no file"),
        (lambda path: fake(path, "v20.0"), "is Alive2 v20.0, but the pin is v21.0"),
        (lambda path: fake(path, ""), "gave no version"),
        (lambda path: fake(path, llvm="20.1.0"), "LLVM 20.1.0, but the pin is >=21"),
        (lambda path: fake(path).chmod(0o644), "must be an executable"),
        (
            lambda path: script(path, "echo error while loading shared libraries: z; exit 127"),
            "libLLVM and libz3",
        ),
    ],
)
def test_wrong_named_tool_is_never_passed_over(provision, tmp_path, make, said):
    fake(tmp_path / "one/alive-tv")
    make(tmp_path / "own")
    with pytest.raises(ToolError, match=f"tools.alive2.path: .*{said}"):
        provision(path="own")


def test_wrong_tool_on_path_is_said_and_passed_over(provision, tmp_path, events):
    fake(tmp_path / "one/alive-tv", "v19.0")
    right = fake(tmp_path / "two/alive-tv")
    assert provision().path == right
    assert "v19.0" in events[0].text


def test_older_llvm_is_refused_although_its_pin_allows_it(provision, tmp_path):
    fake(tmp_path / "own")
    with pytest.raises(ToolError, match="cannot read the IR of LLVM 22"):
        provision(path="own", ours="22.1.0")


def test_identity_follows_the_content(provision, tmp_path, events):
    own = fake(tmp_path / "own")
    before = provision(path="own").identity
    assert provision(path="own").identity == before
    own.write_text(own.read_text() + "# rebuilt\n")
    assert provision(path="own").identity != before
    assert events == []


def test_install_runs_again_only_when_what_it_depends_on_changes(provision, tmp_path, install):
    def runs(**keys):
        provision(**{"install": install, **keys})
        return (tmp_path / "runs").read_text().splitlines()

    assert runs() == runs() == runs(ours="21.1.0") == [f"v21.0 {tmp_path / 'llvm'} v21.0"]
    assert len(runs(digest="edited")) == 2
    assert len(runs(ours="20.1.0")) == 3
    assert len(runs(version=COMMIT)) == 4
    assert len(runs(install=((*install[0], "more"),))) == 5


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("echo no room >&2; exit 3", r"(?s)exit code 3.*no room"),
        ("true", "left no alive-tv"),
        (f'{CP} old "$1/alive-tv"', "the pin is v21.0"),
    ],
)
def test_failed_install_is_not_cached(provision, tmp_path, store, text, said):
    fake(tmp_path / "old", "v20.0")
    script(tmp_path / "get", text)
    with pytest.raises(ToolError, match=said):
        provision(install=(("./get", "{out}"),))
    assert not [path for path in (store.folder / "tools").iterdir() if path.is_dir()]


@pytest.fixture
def brew(tmp_path):
    script(
        tmp_path / "one/brew",
        f"""cd '{tmp_path}'
        case "$*" in
        '--prefix alive2') echo "$PWD/keg";;
        'install alive2') echo once >> brewed; {MKDIR} -p keg/bin; {CP} bottle keg/bin/alive-tv;;
        esac""",
    )


def test_homebrew_installs_once_and_its_patch_and_llvm_are_said(provision, tmp_path, brew, events):
    fake(tmp_path / "bottle", "v21.0-dirty", "22.1.0")
    with pytest.raises(ToolError, match="homebrew = true"):
        provision()
    assert provision(homebrew=True) == (found := provision(homebrew=True))
    assert (tmp_path / "brewed").read_text() == "once\n"
    expected = {"source": "Homebrew", "commit": COMMIT, "patched": True, "llvm_is_newer": True}
    assert expected.items() <= found.describe().items()
    assert "LLVM 22.1.0, which is newer" in events[-2].text
    assert "built with changes" in events[-1].text


def test_homebrew_is_held_to_the_pin(provision, tmp_path, brew):
    fake(tmp_path / "bottle", "v22.0")
    with pytest.raises(ToolError, match=r"Homebrew: .* the pin is v21\.0"):
        provision(homebrew=True)


def test_no_source_lists_every_way(provision, tmp_path):
    fake(tmp_path / "one/alive-tv", "v19.0")
    elsewhere = {"other-platform": {"url": "", "sha256": ""}}
    with pytest.raises(ToolError) as raised:
        provision(homebrew=True, archives=elsewhere)
    for way in ("ALIVE_TV", ".path", "cache", "PATH", ".archives.", ".install", "no brew", "v19.0"):
        assert way in str(raised.value)
