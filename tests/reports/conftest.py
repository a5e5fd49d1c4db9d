"""Records written to disk as cells write them, and the real `report` command run over them."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from sanmatrix import files
from sanmatrix.commands import report
from sanmatrix.commands.invocation import Invocation
from sanmatrix.errors import EvidenceError
from sanmatrix.facts import CellId, Finding, Shard
from sanmatrix.facts.extras import Proof
from sanmatrix.judge.verdict import Case, CellStatus, Record, Status
from sanmatrix.kinds import load
from sanmatrix.stored.record import encode


class Desk:
    def __init__(self, project):
        self.project = project
        self.results = project.root / "build" / "results"
        self.cells = []
        project.programs()

    @staticmethod
    def case(status="passed", id="a.c", **more):
        proof = Proof(file=id, function=id, changed=True)
        more = {"facts": proof, **more} if status == "verified" else more
        return Case(id=id, status=Status(status), **more)

    def bug(self, id="a.c", **more):
        finding = Finding(tool="asan", kind="segv", file=id, line=7, fingerprint="f1")
        return self.case("finding", id, findings=(replace(finding, **more),))

    def add(
        self, *cases, status=None, shard=None, into=None, cell=None, in_the_matrix=True, **more
    ):
        axes = {"task": "t", "sanitizer": "asan", "opt": "O0", "threads": 1, "platform": "linux"}
        axes |= cell or {}
        name = "{task}-{sanitizer}-{opt}-t{threads}-{platform}".format(**axes)
        record = Record(
            cell=CellId(**{"name": name, **axes}),
            status=CellStatus(status or ("failed" if any(c.fails for c in cases) else "passed")),
            shard=shard and Shard(*shard),
            cases=list(cases) or [self.case()],
            controls=[self.case(id="control/clean.c")],
        )
        record = replace(record, **more)
        self.cells += [record.cell] if in_the_matrix else []
        folder = self.results / (into or record.label)
        files.write_json(folder / "results.json", encode(record))
        return record

    def plan(self, *jobs, **more):
        self.project.write("plan.json", json.dumps({"include": jobs, **more}))
        return "--plan=plan.json"

    def passes(self, *words):
        root, green = self.project.root, True
        matrix = load(root / "matrix.toml")
        # The matrix has the cells of the records that were added.
        like = matrix.cells[0]
        matrix = replace(
            matrix, grid=[*matrix.grid, *(replace(like, **vars(c)) for c in self.cells)]
        )
        try:
            report.main(Invocation(matrix=matrix, words=words, cwd=root))
        except EvidenceError:
            green = False
        suites = ElementTree.fromstring(self.read("junit.xml"))
        assert (suites.get("failures") == suites.get("errors") == "0") == green
        assert ("<h1>Passed" in self.read("index.html")) == green
        return green

    def read(self, name):
        return (self.project.root / "build" / "report" / name).read_text(encoding="utf-8")

    @property
    def said(self):
        return self.read("summary.md").replace("\\", "")


@pytest.fixture
def desk(project):
    return Desk(project)
