"""Stands in for alive-tv in whole cells, with the answers that the real one gave.

With RECORD_FROM set to the real one, it asks that and adds the answer to the recording.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

RECORDING = Path(__file__).parents[2] / "data" / "alive2" / "cell_answers.jsonl"
KEPT = r"Example|Source|Target|SOURCE|\S.* %\S+ = [#pu]|Summary|ERROR|WARNING|  \d+ \w|.*LLVM|Transformation"
GAVE_UP = """ERROR: Timeout
Summary:
  0 correct transformations
  0 incorrect transformations
  1 failed-to-prove transformations
  0 Alive2 errors
"""


def question(words):
    """The options and the IR, less the time limit, comments, and metadata with tools' versions."""
    parts = [
        [line for line in Path(word).read_text().splitlines() if not line.startswith(("!", ";"))]
        if word.endswith(".ll")
        else word
        for word in words
        if not word.startswith("--smt-to")
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def keep(*answer):
    with RECORDING.open("a") as stream:
        stream.write(json.dumps(answer) + "\n")


def main(words):
    asked = question(words)
    if real := os.environ.get("RECORD_FROM"):
        # This stands if both are killed at the time limit.
        keep(asked, 0, GAVE_UP)
        done = subprocess.run([real, *words], capture_output=True, text=True)
        lines = done.stdout.splitlines(keepends=True)
        kept = lines[:3] if words == ["--help"] else [x for x in lines if re.match(KEPT, x)]
        keep(asked, done.returncode, "".join(kept))
    answers = {key: rest for key, *rest in map(json.loads, RECORDING.read_text().splitlines())}
    if asked not in answers:
        sys.exit("a new question: run record_answers.py")
    print(answers[asked][1], end="")
    sys.exit(answers[asked][0])


if __name__ == "__main__":
    main(sys.argv[1:])
