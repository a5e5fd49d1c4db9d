import hashlib
import http.server
import io
import os
import stat
import tarfile
import threading
import zipfile

import pytest

from sanmatrix.errors import ToolError
from sanmatrix.events import Note, Progress
from sanmatrix.pins import Alive2Pin
from sanmatrix.sanitizers.platforms import host_name
from sanmatrix.toolchain import alive2, download
from sanmatrix.toolchain.llvm import Llvm

pytestmark = pytest.mark.quick

posix = pytest.mark.skipif(os.name == "nt", reason="needs links, modes and shell scripts")
BODY = bytes(range(256)) * 4096
SCRIPT = (
    "#!/bin/sh\necho 'OVERVIEW: Alive2 stand-alone translation validator:'\n"
    "echo 'version {}'\necho 'LLVM version 21.1.8'\n"
)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        answer = server.answers[min(server.asked, len(server.answers) - 1)]
        server.asked += 1
        if answer == "hang up":
            return
        self.send_response(answer if isinstance(answer, int) else 200)
        if answer != "no length":
            self.send_header("Content-Length", str(len(server.body)))
        if answer == "called gzip":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        if not isinstance(answer, int):
            self.wfile.write(server.body[:1000] if answer == "cut" else server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(store, monkeypatch):
    monkeypatch.setattr(download, "FIRST_PAUSE", 0.001)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.asked, server.body = ["whole"], 0, BODY
        server.url = f"http://127.0.0.1:{server.server_port}/tool"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def sha(data):
    return hashlib.sha256(data).hexdigest()


def tar(*members, mode="w:gz"):
    """Each member is a name, a tar type, and its text or the target of its link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, kind, text in members:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = kind, 0o4755 if "bin/" in name else 0o600
            if kind == tarfile.REGTYPE:
                entry.size = len(text)
            else:
                entry.linkname = text
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(*members):
    kinds = {tarfile.REGTYPE: stat.S_IFREG, tarfile.SYMTYPE: stat.S_IFLNK}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, kind, text in members:
            entry = zipfile.ZipInfo(name)
            mode = kinds.get(kind, stat.S_IFCHR) | (0o4755 if "bin/" in name else 0o600)
            entry.external_attr = mode << 16
            archive.writestr(entry, text)
    return packed.getvalue()


def file(name, text="text"):
    return name, tarfile.REGTYPE, text


def link(name, target):
    return name, tarfile.SYMTYPE, target


def unpack(tmp_path, data):
    (tmp_path / "archive").write_bytes(data)
    download.unpack(tmp_path / "archive", tmp_path / "deep" / "out")
    return tmp_path / "deep" / "out"


def test_download_reports_progress_up_to_the_whole(server, tmp_path, events):
    download.fetch(server.url, sha(BODY).upper(), tmp_path / "got", "it", events.append)
    assert (tmp_path / "got").read_bytes() == BODY
    assert len(events) > 1
    assert events[-1] == Progress("downloading it", len(BODY), len(BODY))


@pytest.mark.parametrize("answer", ["no length", "called gzip"])
def test_odd_headers_do_not_change_the_bytes(server, tmp_path, events, answer):
    server.answers, server.body = [answer], tar(file("a"))
    download.fetch(server.url, sha(server.body), tmp_path / "got", "it", events.append)
    assert (tmp_path / "got").read_bytes() == server.body


@pytest.mark.parametrize("fault", [500, 429, "cut", "hang up"])
def test_passing_fault_is_retried_after_longer_pauses(server, tmp_path, events, fault):
    server.answers = [fault, fault, "whole"]
    download.fetch(server.url, sha(BODY), tmp_path / "got", "it", events.append)
    assert (tmp_path / "got").read_bytes() == BODY
    notes = [event.text for event in events if isinstance(event, Note)]
    assert [note.rpartition(" in ")[2] for note in notes] == ["0.001 s", "0.003 s"]


@pytest.mark.parametrize(
    ("answer", "tries", "said"),
    [
        (404, 1, "HTTP 404"),
        (503, 4, "4 tries: HTTP 503"),
        ("cut", 4, "cut short"),
        ("hang up", 4, "connection failed"),
        ("whole", 1, f"has the SHA-256 {sha(BODY)}"),
    ],
)
def test_failed_download_leaves_no_file_and_no_token(server, tmp_path, events, answer, tries, said):
    server.answers = [answer]
    with pytest.raises(ToolError, match=said) as raised:
        download.fetch(f"{server.url}?t=hush", "0" * 64, tmp_path / "got", "it", events.append)
    assert server.asked == tries
    assert not (tmp_path / "got").exists()
    assert "hush" not in f"{raised.value} {events}"


@posix
@pytest.mark.parametrize("pack", [tar, zipped, lambda *members: tar(*members, mode="w:xz")])
def test_unpacking_keeps_exec_bits_and_inner_links_but_not_setuid(tmp_path, pack):
    out = unpack(tmp_path, pack(link("lib/z", "../data"), file("./bin/tool"), file("data", "d")))
    assert stat.S_IMODE((out / "bin/tool").stat().st_mode) == 0o755
    assert stat.S_IMODE((out / "data").stat().st_mode) == 0o600
    assert (out / "lib/z").read_text() == "d"


def test_hard_link_inside_a_tar_is_unpacked(tmp_path):
    out = unpack(tmp_path, tar(file("a", "same"), ("b", tarfile.LNKTYPE, "a")))
    assert (out / "b").read_text() == "same"


ESCAPING = [
    [file("../escaped")],
    [file("a/../../escaped")],
    [link("a", "..")],
    [link("a", "{tmp}/deep")],
    [link("a", ".."), file("a/escaped")],
    [link("a", ".."), link("a/escaped", "b")],
]
ONLY_IN_A_TAR = [
    [("a", tarfile.LNKTYPE, "../../archive")],
    [("a", tarfile.CHRTYPE, "")],
    [("a", tarfile.FIFOTYPE, "")],
]


@posix
@pytest.mark.parametrize(
    ("pack", "members"),
    [*((tar, each) for each in ESCAPING + ONLY_IN_A_TAR), *((zipped, each) for each in ESCAPING)],
)
def test_unsafe_member_is_refused_and_nothing_lands_outside(tmp_path, pack, members):
    filled = [(n.format(tmp=tmp_path), k, t.format(tmp=tmp_path)) for n, k, t in members]
    (tmp_path / "deep" / "out").mkdir(parents=True)
    with pytest.raises(ToolError, match="the archive is unsafe"):
        unpack(tmp_path, pack(*filled))
    assert os.listdir(tmp_path / "deep") == ["out"]


@posix
@pytest.mark.parametrize("pack", [tar, zipped])
@pytest.mark.parametrize("name", ["..\\escaped", "C:escaped", "{tmp}/deep/escaped"])
def test_an_absolute_or_foreign_path_stays_inside(tmp_path, pack, name):
    out = unpack(tmp_path, pack(file(name.format(tmp=tmp_path))))
    assert os.listdir(tmp_path / "deep") == ["out"]
    assert len(list(out.rglob("*escaped"))) == 1


@pytest.mark.parametrize(
    "data",
    [b"<html>", tar(file("a"))[:60], zipped(file("a"))[:40]],
    ids=["web page", "cut tar", "cut zip"],
)
def test_what_is_no_whole_archive_is_an_error(tmp_path, data):
    with pytest.raises(ToolError, match="cannot be read"):
        unpack(tmp_path, data)


@pytest.fixture
def from_archive(server, store, tmp_path, monkeypatch):
    monkeypatch.delenv("ALIVE_TV", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    llvm = Llvm(prefix=tmp_path, version="21.1.8", triple="", source="", banner="")

    def provision(body, sha256=None):
        server.body = body
        archives = {host_name(): {"url": server.url, "sha256": sha256 or sha(body)}}
        pin = Alive2Pin(archives=archives, install=(("never-run",),))
        return alive2.Origins(pin, store, tmp_path, llvm, lambda c, _: list(c), str).provision()

    return provision


@posix
@pytest.mark.parametrize("pack", [tar, zipped])
@pytest.mark.parametrize("name", ["alive-tv", "bin/alive-tv", "alive2-21/bin/alive-tv"])
def test_archive_is_downloaded_once_and_comes_before_install(from_archive, server, pack, name):
    body = pack(file(name, SCRIPT.format("v21.0")))
    found = from_archive(body)
    assert (found.source, found.version) == ("archive", "v21.0")
    assert from_archive(body) == found
    assert server.asked == 1


@posix
@pytest.mark.parametrize(
    ("member", "sha256", "said"),
    [
        (file("README"), None, "holds no alive-tv"),
        (file("alive-tv", SCRIPT.format("v20.0")), None, "the pin is v21.0"),
        (file("alive-tv", SCRIPT.format("v21.0")), "0" * 64, "SHA-256"),
        (file("alive-tv", "\x7fELF"), None, "must be an executable for"),
        (file("../alive-tv"), None, "unsafe"),
    ],
)
def test_bad_archive_is_an_error_and_is_not_cached(from_archive, store, member, sha256, said):
    with pytest.raises(ToolError, match=said):
        from_archive(tar(member), sha256)
    assert [path for path in (store.folder / "tools").iterdir() if path.suffix != ".lock"] == []
