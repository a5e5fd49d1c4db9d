"""Takes small projects through random histories. No history may change a verdict for the better."""

import functools
import os
import shutil
import signal
import tempfile
from dataclasses import fields, replace
from pathlib import Path

import pytest
from hypothesis import Phase
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from hunt.subjects import SYSTEMS, State, tree_of
from sanmatrix.judge.shards import merge
from support import Project, wait_for

SWITCHES = [each.name for each in fields(State)]


def write(project, tree, *, backdated=False):
    for name, text in tree.items():
        path = project.root / name
        if not path.exists() or path.read_text() != text:
            project.write(name, text.encode())
            if backdated:
                os.utime(path, (1e9, 1e9))


class History(RuleBasedStateMachine):
    def __init__(self, system, folder, clean_verdict, monkeypatch):
        super().__init__()
        self.system, self.clean_verdict, self.monkeypatch = system, clean_verdict, monkeypatch
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.project = Project(self.folder / "project")

    def teardown(self):
        self.monkeypatch.delenv("TMPDIR", raising=False)
        tempfile.tempdir = None
        shutil.rmtree(self.folder)

    def judge(self, *words):
        """Run the cell, whole or in the parts that `words` name, and hold it to the rule."""
        records = [self.project.run("t", *each) for each in words or [()]]
        merged = merge(records[0].cell, records)
        print("ran", self.system, merged.state)
        if not merged.is_red:
            assert self.clean_verdict(self.state) == "passed"
            assert not self.state.has_a_bug or any("work.c" in g.message for g in merged.gaps)
        elif self.clean_verdict(self.state) == "passed":
            # A build that did not run again, or left an object stale, is told so.
            told = {each.id for each in merged.controls if each.is_red}
            assert told, merged.reasons
            assert self.system.startswith("make")
            assert self.system == "make-in-tree" or self.state.incremental, merged.reasons

    @initialize(incremental=st.sampled_from([True, True, False]), ccache=st.booleans())
    def begin(self, incremental, ccache):
        self.state = State(incremental=incremental, ccache=ccache)
        write(self.project, tree_of(self.system, self.state))
        self.judge()

    @rule(switch=st.sampled_from(SWITCHES), backdated=st.booleans(), later=st.booleans())
    def edit(self, switch, backdated, later):
        """A file may come back with an old time, as from an archive or by `cp -p`."""
        self.state = replace(self.state, **{switch: not getattr(self.state, switch)})
        write(self.project, tree_of(self.system, self.state), backdated=backdated)
        if not later:
            self.judge()

    @rule(switch=st.sampled_from(SWITCHES[:4]), backdated=st.booleans())
    def mend_all_and_plant(self, switch, backdated):
        """A stale pass needs a green run before it."""
        self.state = replace(self.state, **dict.fromkeys(SWITCHES[:4], False))
        write(self.project, tree_of(self.system, self.state))
        self.judge()
        self.edit(switch, backdated, later=False)

    @rule()
    def run_in_shards(self):
        self.judge(("--shard", "1/2"), ("--shard", "2/2"))

    @rule(only=st.booleans())
    def narrow(self, only):
        test = "step-1" if self.system.startswith("make") else "a"
        assert self.project.run("t", *(["--only", test] if only else ["--failed"])).partial
        self.judge()

    @rule(how=st.sampled_from([signal.SIGINT, signal.SIGTERM]))
    def interrupt(self, how):
        paused = self.folder / "paused"
        paused.unlink(missing_ok=True)
        with self.project.start("run", "t", module="sanmatrix", PAUSE=str(paused)) as child:
            wait_for(lambda: paused.exists() or child.poll() is not None)
            child.send_signal(how)
            child.communicate()
        assert not paused.exists() or self.project.record("*64").status != "passed"
        self.judge()

    @rule(name=st.sampled_from(["plain", "with space", "a:b", "ünï'code", "a,b"]))
    def change_tmpdir(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        self.monkeypatch.setenv("TMPDIR", str(self.folder / name))
        tempfile.tempdir = None
        self.judge()


@pytest.mark.parametrize(
    "system", [s if s == "make" else pytest.param(s, marks=pytest.mark.slow) for s in SYSTEMS]
)
def test_a_run_is_green_only_if_a_clean_copy_is(system, hunt, install, tmp_path, monkeypatch):
    install("cmake", "ninja", "make")
    install("ccache")
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))

    @functools.cache
    def verdict_of(state):
        copy = Project(Path(tempfile.mkdtemp(dir=tmp_path)))
        write(copy, tree_of(system, state))
        status = copy.run().status
        shutil.rmtree(copy.root)
        hidden = state.opt_out and system != "cargo"
        assert status == ("failed" if state.has_a_bug and not hidden else "passed")
        return status

    def clean_verdict(state):
        idle = dict.fromkeys(("comment", "generator", "ccache", "incremental"), False)
        return verdict_of(replace(state, **idle))

    def search(settings):
        machine = functools.partial(History, system, tmp_path, clean_verdict, monkeypatch)
        run_state_machine_as_test(lambda: machine(), settings=settings)

    # A step takes seconds, so a history is not shrunk. The first of each search is the simplest.
    long = "HUNT_SECONDS" in os.environ
    hunt(
        search,
        max_examples=4 if long else 2,
        stateful_step_count=8 if long else 3,
        phases=[Phase.generate],
    )
