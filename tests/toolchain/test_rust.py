import os
import shutil

import pytest

from sanmatrix import process
from sanmatrix.errors import ToolError
from sanmatrix.pins import Pins, RustPin
from sanmatrix.toolchain import rust
from sanmatrix.toolchain.toolbox import Toolbox

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts")

RUSTC = "#!/bin/sh\necho 'release: 1.94.0'\necho 'host: some-host'\n"
# Like rustup, it writes to its home even when it fails.
FAILING = """\
    #!/bin/sh
    echo default > "$RUSTUP_HOME/settings.toml"
    echo 'error: no release found' >&2
    exit 1
"""


@pytest.fixture
def offline(project, store, publish, monkeypatch):
    """A host with no rustup, and a channel that has a stand-in for Rust."""
    publish("1.94.0", {"rust": {"bin/rustc": RUSTC}, "rust-src": {"lib/source": ""}})
    monkeypatch.setenv("PATH", str(project.root / "bin"))
    monkeypatch.setenv("RUSTUP_HOME", str(project.write("home/settings.toml", "mine").parent))


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(
    ("rustup", "cause"), [(None, "rustup is not on PATH"), (FAILING, "no release found")]
)
def test_without_a_nightly_the_fallback_is_taken_and_said(project, events, rustup, cause):
    if rustup:
        project.write("bin/rustup", rustup)
    tools = Toolbox(Pins(), events.append)
    found, used = tools.rust, tools.used
    notes = [event.text for event in events if hasattr(event, "text")]
    assert found.env["RUSTC_BOOTSTRAP"] == "1"
    assert (used["rust"]["source"], used["rust"]["nightly"]) == ("conda-forge", False)
    assert any(cause in note for note in notes)
    assert notes[-1] == "using Rust 1.94.0 (conda-forge, with RUSTC_BOOTSTRAP=1)"
    assert (project.root / "home" / "settings.toml").read_text() == "mine"


@pytest.mark.usefixtures("offline")
def test_a_cached_fallback_needs_no_network_and_is_refused_when_a_nightly_is_demanded(
    store, events, tmp_path
):
    first = rust.provision(RustPin(), store)
    shutil.rmtree(tmp_path / "channel")
    events.clear()
    assert rust.provision(RustPin(), store) == first
    assert events == []
    with pytest.raises(ToolError, match=r"not on PATH\. tools\.rust\.fallback = false demands"):
        rust.provision(RustPin(fallback=None), store)


def test_the_provisioned_rust_takes_nightly_flags_and_shares_clangs_llvm(tools):
    argv = [tools.rust.rustc, "-Zsanitizer=address", "-Zunstable-options", "--print=cfg"]
    done = process.run(argv, env={**os.environ, **tools.rust.env}, timeout=60)
    assert 'sanitize="address"' in done.text
    assert tools.rust.llvm.startswith(f"{tools.llvm.major}.")


@pytest.mark.slow
def test_the_standard_library_is_found_in_cargos_new_layout_of_folders(tools, tmp_path):
    store = Toolbox(Pins(), lambda event: None).store
    store.folder = tmp_path
    env = {**os.environ, **tools.rust.env, "CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT": "true"}
    sysroot = rust.sysroot(store, tools.rust, tools.rust.host, None, env)
    (tmp_path / "a.rs").write_text("fn main() {}")
    argv = [tools.rust.rustc, "--sysroot", sysroot, "a.rs"]
    assert process.run(argv, cwd=tmp_path, env=env, timeout=300).ok
