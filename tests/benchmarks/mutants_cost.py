"""Changes one instruction in the optimised IR of each function of a task, and counts what is caught.

A mutant that alive-tv verifies behaves as its source does, and does not count. Every other one that
running does not catch counts as missed, although some of those change nothing either.
"""

import argparse
import collections
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import ENV, REPOSITORY

from sanmatrix.cell.harness import front_ends
from sanmatrix.commands import lifecycle
from sanmatrix.errors import SanmatrixError
from sanmatrix.kinds import KINDS, load
from sanmatrix.kinds.alive2.cases import optimiser_of
from sanmatrix.kinds.alive2.pairs import Sources
from sanmatrix.reports.terminal import Terminal

SWAPS = {"add": "sub", "sub": "add", "mul": "add", "and": "or", "or": "and", "xor": "and"}
SWAPS |= {"shl": "lshr", "lshr": "shl", "ashr": "lshr", "zext": "sext", "sext": "zext"}
PREDICATES = {"eq": "ne", "ne": "eq", "ult": "ule", "ugt": "uge", "slt": "sle", "sgt": "sge"}
# What to look for in a line, and what takes its place.
MUTATIONS = [
    # `zext nneg` is left alone, since `sext` gives the same.
    (rf"= ({'|'.join(SWAPS)})( n[su]w| exact| disjoint)* (?=i\d|<)", lambda m: f"= {SWAPS[m[1]]} "),
    (rf"icmp (?:samesign )?({'|'.join(PREDICATES)}) ", lambda m: f"icmp {PREDICATES[m[1]]} "),
    (r"^(  (?:store|ret) i(?:8|16|32|64) )(\d+)", lambda m: f"{m[1]}{int(m[2]) ^ 1}"),
    (r"^  store (?!atomic).*", lambda m: ""),
]


def mutant(cut, name, chance):
    """The cut with one line of the function changed, and that line. None if none can be."""
    lines = cut.splitlines()
    start = next(
        at
        for at, line in enumerate(lines)
        if line.startswith("define") and re.search(rf'@"?{re.escape(name)}"?\(', line)
    )
    choices = [
        (at, re.sub(pattern, new, lines[at], count=1))
        for at in range(start + 1, lines.index("}", start))
        for pattern, new in MUTATIONS
        if re.search(pattern, lines[at])
    ]
    if not choices:
        return None
    at, line = chance.choice(choices)
    return "\n".join([*lines[:at], line, *lines[at + 1 :], ""]), f"{lines[at]} -> {line}".strip()


def write_pairs(matrix, task, folder, seed):
    """One for each function of the task's last run. Returns what was changed, by case."""
    cell = next(each for each in matrix.cells if each.task == task)
    record = json.loads((matrix.root / "build/partial" / cell.name / "results.json").read_text())
    changes, pairs, chance = {}, {}, random.Random(seed)
    with lifecycle.unrecorded(matrix, cell, KINDS["alive2"].request(), lambda event: None) as run:
        sources = Sources(front_ends(run), optimiser := optimiser_of(run))
        for number, case in enumerate(record["cases"]):
            file, name = case["extra"]["file"], case["extra"]["function"]
            if case["status"] in ("inlined", "failed", "suppressed"):
                continue
            pair = pairs.get(file) or pairs.setdefault(file, sources.pair(file))
            pair = pair.with_exported(name) if pair.before.symbols[name].local else pair
            source, target = (
                optimiser.tool.deep_cut(side.text, name) for side in (pair.before, pair.after)
            )
            if target and (made := mutant(target, name, chance)):
                (folder / f"{number}.preopt.ll").write_text(source)
                (folder / f"{number}.postopt.ll").write_text(made[0])
                changes[f"{number}.preopt.ll::{name}"] = made[1]
    return changes


def sanmatrix(folder, *words):
    argv = [sys.executable, "-m", "sanmatrix", "run", *words]
    subprocess.run(argv, cwd=folder, env=ENV, stdout=subprocess.DEVNULL, check=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrix", type=Path, default=REPOSITORY / "matrix.toml")
    parser.add_argument("--task", default="optimiser", help="a task of the alive2 kind")
    parser.add_argument("--seed", type=int, default=1)
    options, terminal = parser.parse_args(), Terminal()
    matrix = load(options.matrix)
    sanmatrix(matrix.root, options.task, "--run-only")
    folder = Path(tempfile.mkdtemp(prefix="mutants-"))
    changes = write_pairs(matrix, options.task, folder, options.seed)
    (folder / "list").write_text("".join(f"{case.replace('::', ' ', 1)}\n" for case in changes))
    prove = json.dumps(bool(os.environ.get("ALIVE_TV")))
    task = f'[tasks.t]\nkind = "alive2"\nlist = "list"\ntimeout = 5\nprove = {prove}\n'
    (folder / "matrix.toml").write_text(task)
    sanmatrix(folder, "t")
    (path,) = folder.glob("build/results/*/results.json")
    cases, counts = json.loads(path.read_text())["cases"], collections.Counter()
    if len(cases) != len(changes):
        raise SanmatrixError(f"only {len(cases)} of {len(changes)} mutants were checked: {path}")
    for case in cases:
        alike = case["status"] == "verified"
        outcome = "caught" if case["extra"]["differs"] else "alike" if alike else "missed"
        counts[outcome] += 1
        if outcome == "missed":
            terminal.say(f"{case['id']}\n  {changes[case['id']]}\n  {case['message']}")
    share = counts["caught"] / (counts["caught"] + counts["missed"])
    terminal.say(f"{dict(counts)}; the pairs are in {folder}")
    terminal.table(
        [["mutants caught", f"{share:.0%}", "95%", "met" if share >= 0.95 else "MISSED"]]
    )


if __name__ == "__main__":
    main()
