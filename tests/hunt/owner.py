"""A project whose owner checks that no command changes a file of theirs."""

import contextlib
import hashlib
import io
import json
import os
import shutil

from sanmatrix.__main__ import main
from sanmatrix.judge.shards import merge
from support import HOST, Project

FOLDERS = ("", "cache/", "partial/", "report/", "results/", f"results/t-asan-O2-t1-{HOST}/")
BELONGINGS = ("build/.gitignore", *(f"build/{folder}notes.txt" for folder in FOLDERS))


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


class Owner(Project):
    def __init__(self, root, dice):
        self.dice, self.tree, self._digests, self._clean = dice, {}, {}, {}
        super().__init__(root)
        for name in BELONGINGS:
            self.write(name, "mine\n")

    def write(self, name, content):
        path = super().write(name, content)
        self._digests[path] = hashlib.sha256(path.read_bytes()).digest()
        return path

    def become(self, tree, **tables):
        """Write the files that differ, some with an old time, and a matrix of these tables."""
        matrix = "".join(f"{key} = {toml(value)}\n" for key, value in tables.items())
        before, self.tree = self.tree, {**tree, "matrix.toml": matrix}
        for name, text in self.tree.items():
            if before.get(name) != text:
                path = self.write(name, text.encode())
                if self.dice.random() < 0.5:
                    os.utime(path, (1e9, 1e9))

    def _check(self):
        for path, digest in self._digests.items():
            assert hashlib.sha256(path.read_bytes()).digest() == digest, f"{path} has changed"

    @contextlib.contextmanager
    def _watched(self):
        self._check()
        yield
        self._check()

    def run(self, session="t", *words):
        with self._watched():
            record = super().run(session, *words)
        print("  run", session, *words, "->", record.status, *record.reasons)
        return record

    def says(self, *words):
        """What a command prints. It runs in this process, which is quicker."""
        with self._watched(), contextlib.redirect_stdout(io.StringIO()) as printed:
            main(["--matrix", str(self.root / "matrix.toml"), *words])
        return printed.getvalue()

    def in_full(self, session, *words, shards=False):
        parts = [("--shard", "1/2"), ("--shard", "2/2")] if shards else [()]
        records = [self.run(session, *words, *part) for part in parts]
        return merge(records[0].cell, records)

    def is_red_when_clean(self, *words):
        """The verdict on a copy that has no history."""
        if (key := (words, *self.tree.items())) not in self._clean:
            copy = Project(self.root.with_name("clean"))
            for name, text in self.tree.items():
                copy.write(name, text.encode())
            self._clean[key] = copy.run(*words).status != "passed"
            for folder in (copy.folders.working, copy.root):
                shutil.rmtree(folder, ignore_errors=True)
        return self._clean[key]
