"""Runs cells whole, in shards and narrowed while the matrix changes, and asks for the report."""

import re

from support import CLEAN

EDITS = ("break", "mend", "mend", "rename", "cells", "clear-cache", *["nothing"] * 4)
WAYS = ([""], [""], [""], ["1/2", "2/2"], ["1/2"], ["2/2"], ["narrowed"])


def test_the_report_passes_only_if_every_cell_did(histories):
    def history(owner, dice, steps):
        name, levels, broken = "t", ["O0"], None
        # Whether the newest run of each half of a cell was red.
        newest, doubted = {}, set()
        for edit in ["nothing", *(dice.choice(EDITS) for _ in range(2 * steps))]:
            broken = {"break": dice.choice("ab"), "mend": None}.get(edit, broken)
            name = dice.choice(["t", "u", "t2"]) if edit == "rename" else name
            levels = dice.sample(["O0", "O1"], dice.randint(1, 2)) if edit == "cells" else levels
            print(edit, name, levels, broken)
            tree = {f"t/{n}.c": CLEAN.replace("0", str(int(n == broken))) for n in "ab"}
            task = {"kind": "programs", "include": "t/*.c", "sanitizer": "none", "opt": levels}
            owner.become(tree, tasks={name: task})
            if edit == "clear-cache":
                owner.says(edit)
            cells = [f"{name}-none-{level}" for level in levels]
            cell = dice.choice(cells)
            for way in dice.choice(WAYS) if edit not in ("rename", "cells") else ():
                if way == "narrowed":
                    red = owner.run(cell, "--only", f"{dice.choice('ab')}.c").status != "passed"
                else:
                    red = owner.run(cell, *["--shard", way] * bool(way)).status != "passed"
                    assert red == (broken in {"": ("a", "b"), "1/2": ("a",), "2/2": ("b",)}[way])
                    newest |= {(cell, half): red for half in ([way] if way else ["1/2", "2/2"])}
                # The record of one way to run a cell outlasts a run in another way.
                doubted = doubted | {(cell, way)} if red else doubted - {(cell, way)}
            printed = owner.says("report")
            (word,) = re.findall(r"(?m)^(PASSED IN PART|PASSED|FAILED) ", printed)
            halves = [newest.get((each, half)) for each in cells for half in ("1/2", "2/2")]
            assert word == "FAILED" or True not in halves, printed
            assert word != "PASSED" or None not in halves, printed
            if set(halves) == {False} and not any(each in cells for each, _ in doubted):
                assert word == "PASSED" or re.search(r"shard ./2 has no record", printed), printed

    histories(history, seed=184, steps=3)
